"""`serve` as a process: how it starts and how it stops."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cogfit
from cogfit.live.client import Session
from cogfit.live.export import export
from cogfit.live.store import Store
from tests import toys

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals")

SERVE_IN_A_LOOP = """
import asyncio, signal, sys, cogfit
from tests import toys

async def notebook():
    for folder in sys.argv[1:]:
        cogfit.serve(policy, folder, port=0)

signal.signal(signal.SIGHUP, lambda *_: None)
policy = toys.train(toys.rasch(), toys.Staircase(), trials=4)
asyncio.run(notebook())
"""


def test_serve_runs_inside_an_event_loop_alone_in_its_folder_and_any_stop_leaves_one_file(tmp_path):
    stops = {tmp_path / stop.name: stop for stop in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)}
    policy = toys.train(toys.rasch(), toys.Staircase(), trials=4)
    command = [sys.executable, "-c", SERVE_IN_A_LOOP, *stops]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        try:
            for folder, stop in stops.items():
                address, _ = (process.stdout.readline().split()[-1] for _ in range(2))
                Session(address).tell({"correct": 1})
                with pytest.raises(cogfit.StorageError, match="Another run is writing"):
                    cogfit.serve(policy, folder, port=0)
                process.send_signal(stop)
            assert process.wait(120) == -signal.SIGTERM
        finally:
            process.kill()
    for folder in stops:
        assert [path.name for path in folder.glob("study.sqlite*")] == ["study.sqlite"]
        shutil.copy(folder / "study.sqlite", tmp_path)
        assert export(Store(tmp_path))["correct"].tolist() == [1]
