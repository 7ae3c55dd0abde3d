"""An adaptive questionnaire in PsychoPy, against a running `cogfit serve`. docs/live.md has the commands.

PsychoPy's Python needs no JAX and no cogfit: copy cogfit/live/client.py beside this script as cogfit_client.py.
Run it with a participant's name and the server's address. After a crash, the same name resumes. Escape stops it.
"""

import sys

from cogfit_client import ServerError, Session
from psychopy import core, event, visual

IDLE_SECONDS = 60

name, url = sys.argv[1:3]
window = visual.Window(units="height")
text = visual.TextStim(window, height=0.04)


def show(message):
    text.text = message
    text.draw()
    window.flip()


def ask(message, keys, seconds=float("inf")):
    """Return the key that was pressed, or None if none was in time."""
    # The pause keeps a double press from answering this screen too: waitKeys drops the keys pressed before it.
    show("")
    core.wait(0.5)
    show(message)
    pressed = event.waitKeys(maxWait=seconds, keyList=[*keys, "escape"])
    if pressed and pressed[0] == "escape":
        sys.exit("Stopped. The same name resumes this session.")
    return pressed[0] if pressed else None


def begin():
    ask(f"You are taking part as {name}. Choose the offer that you would rather have.\n\nSpace: begin", ["space"])


def wait(reason):
    show(f"{reason}\n\nTrying again...")


def check_same_person(session):
    question = f"{name} has answered {session.answered} of {session.trials} questions. Are you {name}?"
    if ask(f"{question}\n\nY: yes\n\nN: no", ["y", "n"]) == "n":
        sys.exit(f"This is the session of {name}. Run the script with the new person's name.")


def take_part():
    session = Session(url, name, keep=f"sessions/{name}.json", begin=begin, on_wait=wait)
    if session.done:
        sys.exit(f"{name} has finished already. Run the script with the new person's name.")
    if session.answered:
        check_same_person(session)
    while not session.done:
        shown = {key: round(value) for key, value in session.design.items()}
        offers = f"F: ${shown['amount_now']} today\n\nJ: ${shown['amount_later']} in {shown['delay']} days"
        key = ask(offers, ["f", "j"], IDLE_SECONDS)
        if key is None:
            check_same_person(session)
        else:
            show("")
            session.tell({"waited": int(key == "j")}, shown)
    ask(f"Thank you, {name}. Your answers are saved.\n\nSpace: close", ["space"], IDLE_SECONDS)


try:
    take_part()
except ServerError as error:
    sys.exit(f"{error} The session is not finished. The same name resumes it.")
finally:
    window.close()
