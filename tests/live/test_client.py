"""The Python client, and the PsychoPy example that uses it."""

import ast
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import cogfit
from cogfit.live import client
from cogfit.live.client import ServerError, Session
from cogfit.live.export import export
from tests import toys
from tests.live.lab import Server, untrusted_server

EXAMPLE = Path(__file__).parents[2] / "examples/psychopy_choices.py"


def test_the_python_client_needs_no_jax():
    code = "import sys, cogfit.live.client; sys.exit(bool({'jax', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_python_client_keeps_to_python_3_8():
    tree = ast.parse(Path(client.__file__).read_text("utf-8"), feature_version=(3, 8))
    unions = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)]
    assert not [union.lineno for union in unions if any(isinstance(node, ast.Dict) for node in ast.walk(union))]


def test_a_fault_that_waiting_cannot_mend_is_not_retried(tmp_path, monkeypatch):
    with untrusted_server(tmp_path) as url, pytest.raises(ServerError, match="certificate"):
        Session(url, on_wait=pytest.fail)
    with pytest.raises(ServerError, match="port"):
        Session("http://127.0.0.1:80a", on_wait=pytest.fail)

    def unknown_name(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown_name)
    with pytest.raises(ServerError, match="Name not known"):
        Session("http://localhost", on_wait=pytest.fail)


def test_a_server_that_is_down_is_waited_for():
    def stop_waiting(reason):
        raise InterruptedError(reason)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InterruptedError, match="Cannot reach"):
            Session(f"http://127.0.0.1:{closed.getsockname()[1]}", on_wait=stop_waiting)


@pytest.mark.parametrize("content", ["my,table\n", '{"name": ""}', "[]", ""])
def test_keep_replaces_no_other_file(tmp_path, content):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(ValueError, match="not a session's file"):
        Session("http://127.0.0.1:8000", keep=tmp_path / "mine.json", begin=pytest.fail)
    assert (tmp_path / "mine.json").read_text() == content


@pytest.fixture
def server(tmp_path):
    with Server(toys.train(cogfit.catalog.intertemporal_choice(), cogfit.Random(), trials=3), tmp_path) as running:
        yield running


@pytest.fixture
def psychopy(server, tmp_path, monkeypatch):
    """Runs the example against a stand-in for PsychoPy. It gives each screen that took a key, and any exit message."""
    monkeypatch.setitem(sys.modules, "cogfit_client", client)
    monkeypatch.setattr(sys, "argv", ["script", "p01", server.url])
    monkeypatch.chdir(tmp_path)

    def run(*keys):
        unpressed, screens = list(keys), []
        stimulus = SimpleNamespace(draw=list)

        def wait_keys(maxWait, keyList):
            screens.append(stimulus.text)
            key = unpressed.pop(0)
            assert key in keyList or (key is None and maxWait < float("inf"))
            return key and [key]

        window = SimpleNamespace(flip=list, close=list)
        visual = SimpleNamespace(Window=lambda units: window, TextStim=lambda window, height: stimulus)
        event, core = SimpleNamespace(waitKeys=wait_keys), SimpleNamespace(wait=float)
        monkeypatch.setitem(sys.modules, "psychopy", SimpleNamespace(visual=visual, event=event, core=core))
        try:
            runpy.run_path(str(EXAMPLE))
        except SystemExit as stop:
            screens.append(stop.code)
        assert not unpressed
        return screens

    return run


def test_the_psychopy_example_enrols_on_beginning_and_asks_before_it_resumes(server, psychopy):
    store = server.sessions.store
    psychopy("escape")
    assert store.enrolled() == 0
    first = psychopy("space", "f", "j", "escape")
    assert "Are you p01?" in psychopy("n")[0]
    assert "Are you p01?" in psychopy("y", None, "n")[2]
    last = psychopy("y", "j", "space")
    assert last[1] == first[3] and "answers are saved" in last[2]
    assert psychopy() == ["p01 has finished already. Run the script with the new person's name."]
    table = export(store)
    assert table["waited"].tolist() == [0, 1, 1] and store.enrolled() == 1
    assert f"${table['amount_now'][0]:g} today" in first[1]


def test_the_psychopy_example_thanks_nobody_whose_last_answer_was_refused(server, psychopy):
    psychopy("space", "f", "j", "escape")
    server.sessions.store._connection.execute("PRAGMA query_only = ON")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "PASSING", ())
        assert "could not use its disk" in psychopy("y", "j")[-1]
    server.sessions.store._connection.execute("PRAGMA query_only = OFF")
    psychopy()
    assert export(server.sessions.store)["waited"].tolist() == [0, 1, 1]
