"""A study's files: damage, read-only folders, other people's files, and the old format."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cogfit.cli import main
from cogfit.errors import StorageError
from cogfit.live.store import Store

FORMAT_1 = Path(__file__).with_name("format_1.sqlite")
HEADER = {"policy": "Stairs", "adaptive": True, "designs": ["difficulty"], "outcomes": ["correct"]}
ABOUT = {"header": HEADER, "precision": None}


def filled(folder):
    """An open store in which Ann and Bob have three trials each, of which the last is lost."""
    store = Store(folder, ABOUT)
    for number, name in enumerate(["Ann", "Bob"], 1):
        store.enrol(name, name, number, {"difficulty": 0})
        for trial, outcome in enumerate([{"correct": 1}, {"correct": 0}, None], 1):
            record = {"trial": trial, "design": {"difficulty": trial}, "outcome": outcome, "time": "noon"}
            store.answer(number, record, {"difficulty": trial + 1})
    return store


def contents(folder):
    with closing(Store(folder)) as store:
        return store.about, [(person, store.records(person)) for person in store.latest(-1)]


def files(folder):
    """SQLite's `-shm` is left out: it is an index to the log, which any reader may rebuild."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


@pytest.fixture
def stopped(tmp_path):
    filled(tmp_path / "stopped").close()
    return tmp_path / "stopped"


@pytest.fixture
def killed(tmp_path):
    """The folder as a killed server leaves it, with all of the data in the log."""
    with closing(filled(tmp_path / "running")):
        return shutil.copytree(tmp_path / "running", tmp_path / "killed")


@settings(max_examples=15)
@given(st.text(max_size=20), st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4))
def test_the_store_gives_back_what_it_was_given(tmp_path_factory, name, values):
    folder = tmp_path_factory.mktemp("store")
    store, records = Store(folder, {}), [{"trial": trial, "outcome": it} for trial, it in enumerate(values, 1)]
    store.enrol("token", name, 2**32 - 1, {})
    for record in records:
        store.answer(1, record, {"x": record["outcome"]})
    store.close()
    person = (again := Store(folder)).by_token("token")
    assert (person.name, person.seed, again.records(person)) == (name, 2**32 - 1, records)
    again.close()


@pytest.mark.parametrize(
    ("state", "name", "step"), [("stopped", "study.sqlite", 7), ("killed", "study.sqlite-wal", 97)]
)
def test_a_flipped_bit_is_refused_or_changes_nothing(request, state, name, step):
    folder = request.getfixturevalue(state)
    expected, whole, refused = contents(folder), (folder / name).read_bytes(), 0
    used = [place for place, byte in enumerate(whole) if byte]
    for place in used[::step]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << place % 8
        (folder / name).write_bytes(flipped)
        try:
            assert contents(folder) == expected, place
        except StorageError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE trials SET record = replace(record, '\"correct\": 0', '\"correct\": 1') WHERE participant = 1",
        "UPDATE trials SET participant = 3 WHERE participant = 1 AND trial = 3",
        "UPDATE participants SET name = 'Amn' WHERE number = 1",
        "DELETE FROM participants WHERE number = 1",
    ],
)
def test_a_damaged_study_is_refused_and_the_intact_people_can_be_saved(stopped, tmp_path, change, capsys):
    with closing(sqlite3.connect(stopped / "study.sqlite")) as connection, connection:
        connection.execute(change)
    for about in (None, ABOUT):
        with pytest.raises(StorageError, match="not as they were written: 1\\..*--skip-damaged"):
            Store(stopped, about)
    main(["export", str(stopped), "--out", str(tmp_path / "trials.csv"), "--skip-damaged"])
    assert pd.read_csv(tmp_path / "trials.csv")["participant_name"].tolist() == ["Bob"] * 3
    said = capsys.readouterr().err
    assert "1 trial was lost" in said and "the study is damaged" in said


@pytest.mark.parametrize("name", ["study.sqlite", "study.sqlite-wal"])
def test_a_folder_that_lacks_part_of_the_study_is_refused_and_kept(killed, name):
    (killed / name).unlink()
    before = files(killed)
    for about in (None, ABOUT):
        with pytest.raises(StorageError, match="missing"):
            Store(killed, about)
    assert files(killed) == before


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")
def test_export_reads_a_read_only_folder(stopped, killed, tmp_path):
    without_index = shutil.copytree(killed, tmp_path / "without index", ignore=shutil.ignore_patterns("*-shm"))
    old = tmp_path / "old"
    old.mkdir()
    shutil.copy(FORMAT_1, old / "study.sqlite")
    rows = {stopped: 6, killed: 6, without_index: 6, old: 2}
    script = """
import os, sys, cogfit.cli
for folder in sys.argv[1:]:
    assert not os.access(folder, os.W_OK)
    cogfit.cli.main(["export", folder, "--out", folder + ".csv"])
"""
    command = [sys.executable, "-c", script, *rows]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and there is no setpriv to stop that")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    for folder in rows:
        for path in folder.iterdir():
            path.chmod(0o400)
        folder.chmod(0o500)
    subprocess.run(command, check=True)
    assert {folder: len(pd.read_csv(f"{folder}.csv")) for folder in rows} == rows


def test_export_replaces_only_an_unchanged_export_of_the_same_study(stopped, killed, tmp_path):
    out = tmp_path / "trials.csv"
    for _ in range(2):
        main(["export", str(stopped), "--out", str(out)])
    for folder, content in ((killed, out.read_bytes()), (stopped, out.read_bytes() + b"my note")):
        out.write_bytes(content)
        with pytest.raises(SystemExit):
            main(["export", str(folder), "--out", str(out)])
        assert out.read_bytes() == content


def test_reading_changes_no_file(stopped, killed):
    for folder in (stopped, killed):
        before = files(folder)
        contents(folder)
        assert files(folder) == before


@pytest.mark.parametrize(
    "name", ["study.sqlite", "study.sqlite-wal", "study.sqlite-shm", "study.sqlite-journal", "study.sqlite-tally"]
)
def test_serving_replaces_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("my notes")
    with pytest.raises(StorageError, match="study.sqlite"):
        Store(tmp_path, ABOUT)
    assert (tmp_path / name).read_text() == "my notes"


def test_serving_leaves_another_programs_database_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as connection:
        connection.execute("CREATE TABLE study (mine)")
    before = files(tmp_path)
    with pytest.raises(StorageError, match="not a cogfit live study"):
        Store(tmp_path, ABOUT)
    assert files(tmp_path) == before


def test_version_1_gains_checksums_only_when_it_is_served(tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "study.sqlite")
    about, people = contents(tmp_path)
    with pytest.raises(StorageError, match="holds a study with the policy"):
        Store(tmp_path, ABOUT)
    assert path.read_bytes() == FORMAT_1.read_bytes()
    Store(tmp_path, about).close()
    assert contents(tmp_path) == (about, people) and b'"version": 2' in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b'"correct": 1', b'"correct": 0'))
    with pytest.raises(StorageError, match="damaged"):
        Store(tmp_path)
