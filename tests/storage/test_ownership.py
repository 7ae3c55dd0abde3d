"""No save destroys a file that is not cogfit's, and a folder's results change together."""

import os
import threading
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import cogfit
from cogfit.report.check import Check
from cogfit.storage.archive import Format, write_archive
from cogfit.storage.checkpoint import fingerprint, journal
from cogfit.storage.folder import claimed, replacing_results
from cogfit.storage.netcdf import write_tree
from cogfit.storage.ownership import write_file
from cogfit.storage.spreadsheet import write_table
from tests import toys

OLD_FIT = Path(__file__).parents[1] / "inference" / "format_1.nc"
WRITERS = {
    "a.csv": lambda path, value: write_table(path, pd.DataFrame({"x": [value]})),
    "a.xlsx": lambda path, value: write_table(path, pd.DataFrame({"x": [value]})),
    "a.cogfit": lambda path, value: write_archive(path, Format("policy", 1), {"x": value}, {}),
    "a.nc": lambda path, value: write_tree(path, Format("fit", 2), xr.DataTree(xr.Dataset({"x": ("n", [value])}))),
    "a.html": lambda path, value: Check("note", True, str(value), pd.DataFrame({"x": [value]})).report(path),
}
FILES = dict.fromkeys(["a.csv", "b.csv", "c.csv"], "table")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("cogfit.report.page._sections", lambda checks, images: [])
    monkeypatch.setattr("jinja2.Template.render", lambda self, **values: f"<html>{os.urandom(8).hex()}</html>")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def write_all(folder, names, value):
    with replacing_results(folder, FILES):
        for name in names:
            WRITERS["a.csv"](folder / name, value)


@pytest.mark.parametrize("name", WRITERS)
def test_a_writer_replaces_its_own_file(tmp_path, name):
    (tmp_path / name).touch()
    WRITERS[name](tmp_path / name, 1)
    first = contents(tmp_path)
    WRITERS[name](tmp_path / name, 2)
    assert list(contents(tmp_path)) == [name] and contents(tmp_path) != first


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("what", ["data", "edited", "link", "dangling link", "read-only", "another kind"])
def test_a_writer_replaces_nothing_else(tmp_path, name, what):
    path, other = tmp_path / name, tmp_path / f"other-{name}"
    WRITERS[name](other if what == "link" else path, 1)
    if what == "data":
        path.write_text("participant,y\np1,3\n")
    elif what == "edited" and name == "a.cogfit":
        with zipfile.ZipFile(path, "a") as file:
            file.writestr("notes.txt", "mine")
    elif what == "edited":
        path.write_bytes(path.read_bytes() + b"mine")
    elif what == "read-only":
        path.chmod(0o444)
    else:
        path.unlink(missing_ok=True)
        if what == "another kind":
            write_file(path, "item bank", b"y\n3\n", receipt=True)
        else:
            path.symlink_to(other)
    before = contents(tmp_path)
    with pytest.raises(cogfit.StorageError, match=f"{name} .* It is not replaced"):
        WRITERS[name](path, 2)
    assert contents(tmp_path) == before and path.is_symlink() == ("link" in what)


def test_the_python_interface_spares_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr("cogfit.report.page._images", lambda *arguments: {})
    fit, policy = cogfit.Fit.load(OLD_FIT), toys.rasch_policy("random")
    bank = cogfit.Bank(pd.DataFrame({"item": ["a", "b"], "difficulty": [0.0, 1.0]}))
    (path := tmp_path / "data.csv").write_text("y\n1\n")
    for save in (fit.save, fit.report, policy.save, bank.save):
        with pytest.raises(cogfit.StorageError, match="data.csv is not a cogfit"):
            save(path)
    assert contents(tmp_path) == {"data.csv": b"y\n1\n"}


def test_a_fit_with_no_checksum_is_kept_when_it_is_replaced_and_refused_if_it_has_been_added_to(tmp_path):
    fit = cogfit.Fit.load(OLD_FIT)
    for name in ("plain.nc", "added.nc"):
        (tmp_path / name).write_bytes(OLD_FIT.read_bytes())
    xr.Dataset({"mine": ("n", [1.0])}).to_netcdf(tmp_path / "added.nc", "a", group="mine", engine="h5netcdf")
    with pytest.raises(cogfit.StorageError, match="not replaced"):
        fit.save(tmp_path / "added.nc")
    fit.save(tmp_path / "plain.nc")
    assert [path.read_bytes() for path in tmp_path.glob("plain.*.nc")] == [OLD_FIT.read_bytes()]


def test_a_rerun_deletes_the_results_that_it_does_not_write_again(tmp_path):
    write_all(tmp_path, FILES, 1)
    (tmp_path / "notes.txt").write_text("mine")
    write_all(tmp_path, ["a.csv"], 2)
    assert contents(tmp_path) == {"a.csv": f"x{os.linesep}2{os.linesep}".encode(), "notes.txt": b"mine"}


@pytest.mark.parametrize("error", [PermissionError(13, "Permission denied"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing", range(1, 9))
def test_results_are_replaced_together_whichever_step_fails(tmp_path, monkeypatch, error, failing):
    write_all(tmp_path, ["a.csv", "b.csv"], 1)
    before, calls, replace = contents(tmp_path), [], Path.replace

    def fail_once(path, target):
        calls.append(path)
        if len(calls) == failing:
            raise error
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises((cogfit.StorageError, KeyboardInterrupt)):
        write_all(tmp_path, FILES, 2)
    assert contents(tmp_path) == before
    write_all(tmp_path, FILES, 3)


def test_a_file_that_is_edited_during_a_run_is_spared(tmp_path):
    write_all(tmp_path, FILES, 1)
    with pytest.raises(cogfit.StorageError, match="a.csv"), replacing_results(tmp_path, FILES):
        WRITERS["a.csv"](tmp_path / "a.csv", 2)
        (tmp_path / "a.csv").write_text("mine")
        before = {name: (tmp_path / name).read_bytes() for name in FILES}
    assert contents(tmp_path) == before


def test_two_runs_cannot_share_a_folder_and_one_that_writes_nothing_leaves_nothing(tmp_path):
    folder, refusals = tmp_path / "new" / "out", []

    def second_run():
        with pytest.raises(cogfit.StorageError, match="Another run") as refusal:
            write_all(folder, FILES, 2)
        refusals.append(refusal)

    with claimed(folder, FILES):
        thread = threading.Thread(target=second_run)
        thread.start()
        thread.join()
    assert refusals and not list(tmp_path.iterdir())
    write_all(folder, FILES, 2)


def test_a_finished_run_removes_only_its_own_checkpoint_files(tmp_path):
    with journal(tmp_path, fingerprint("run")) as kept:
        kept.put("key", {"x": [1]})
        kept.write()
        (kept.folder / "notes.txt").write_text("mine")
    assert contents(kept.folder) == {"notes.txt": b"mine"}


def test_work_that_its_folder_cannot_take_is_kept_in_the_cache(tmp_path):
    (tmp_path / "blocked").write_text("not a folder")
    with pytest.raises(KeyboardInterrupt), journal(tmp_path / "blocked", "run") as kept:
        kept.put("key", {"x": [1]})
        raise KeyboardInterrupt
    with journal(tmp_path / "blocked", "run") as kept:
        assert kept.get("key")["x"].tolist() == [1]
    assert not list(tmp_path.rglob("*.npz"))
