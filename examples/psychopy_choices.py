"""An adaptive questionnaire in PsychoPy, against a running `cogfit serve`. docs/live.md has the commands.

PsychoPy's Python needs no JAX and no cogfit: copy cogfit/live/client.py beside this script as cogfit_client.py.
Run it with a participant's name and the server's address. After a crash, the same name resumes.
"""

import sys

from cogfit_client import Session
from psychopy import event, visual

name, url = sys.argv[1:3]
session = Session(url, name, keep=f"sessions/{name}.json")
window = visual.Window(units="height")
text = visual.TextStim(window, height=0.04)

while not session.done:
    shown = {key: round(value) for key, value in session.design.items()}
    text.text = f"F: ${shown['amount_now']} today\n\nJ: ${shown['amount_later']} in {shown['delay']} days"
    text.draw()
    window.flip()
    key = event.waitKeys(keyList=["f", "j", "escape"])[0]
    if key == "escape":
        break
    window.flip()
    session.tell({"waited": int(key == "j")}, shown)

window.close()
