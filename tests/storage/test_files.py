import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import cogfit
from cogfit.learning import loop
from cogfit.storage.archive import Format, read_archive, write_archive
from cogfit.storage.atomic import replacing
from cogfit.storage.checkpoint import fingerprint, in_stages, journal
from cogfit.storage.spreadsheet import write_table

KIND = Format("thing", 2)
ARRAYS = hnp.arrays(
    st.sampled_from([np.float32, np.float64, np.int64, np.bool_]), hnp.array_shapes(min_dims=0, min_side=0)
)


@given(st.dictionaries(st.text(), st.text() | st.integers()), st.dictionaries(st.text(), ARRAYS, max_size=4))
def test_an_archive_returns_what_was_written(tmp_path_factory, header, arrays):
    path = tmp_path_factory.mktemp("archive") / "file"
    write_archive(path, KIND, header, arrays)
    found_header, found = read_archive(path, KIND)
    assert found_header == header and list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@given(st.floats(0, 0.99), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, cut):
    path = tmp_path_factory.mktemp("archive") / "file"
    write_archive(path, KIND, {"a": 1}, {"x": np.arange(200.0)})
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0xFF
    path.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        header, arrays = read_archive(path, KIND)
    except cogfit.StorageError:
        return
    assert not cut and header == {"a": 1} and arrays["x"].tolist() == list(range(200))


def test_another_kind_a_later_version_and_a_pickle_are_refused(tmp_path):
    write_archive(tmp_path / "file", KIND, {}, {})
    with pytest.raises(cogfit.StorageError, match="holds a cogfit thing, not a cogfit other"):
        read_archive(tmp_path / "file", Format("other", 2))
    with pytest.raises(cogfit.StorageError, match="Upgrade cogfit"):
        read_archive(tmp_path / "file", Format("thing", 1))
    np.savez(tmp_path / "pickled.npz", cogfit=np.array([{}], object))
    with pytest.raises(cogfit.StorageError, match="not a cogfit thing"):
        read_archive(tmp_path / "pickled.npz", KIND)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_journal_outlives_an_interruption_and_not_a_finish(tmp_path):
    with pytest.raises(KeyboardInterrupt), journal(tmp_path, "run") as kept:
        kept.put("key", {"x": np.arange(3)})
        raise KeyboardInterrupt
    with journal(tmp_path, "another run") as kept:
        assert kept.get("key") is None
    with journal(tmp_path, "run") as kept:
        assert kept.get("key")["x"].tolist() == [0, 1, 2]
    assert not list(tmp_path.iterdir())


def test_a_fingerprint_sees_every_element_and_the_nesting():
    long = np.zeros(10_000)
    changed = np.where(np.arange(10_000) == 5000, 1.0, long)
    assert len({fingerprint(long), fingerprint(changed), fingerprint([1], 2), fingerprint([1, 2])}) == 4


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"participant": ["=1+1", "@x"], "mean": [-1.5, 2.0]})
    write_table(tmp_path / "table.csv", table)
    assert (tmp_path / "table.csv").read_text().splitlines()[1:] == ["'=1+1,-1.5", "'@x,2.0"]
    write_table(tmp_path / "table.xlsx", table)
    cell = openpyxl.load_workbook(tmp_path / "table.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_a_finished_stage_is_kept_until_the_whole_job_ends(tmp_path):
    steps = []

    def job(stop):
        def step(state, iteration):
            steps.append(iteration)
            return state + 1, {}

        with in_stages():
            with in_stages(), journal(tmp_path, "first") as kept:
                first = kept.remember("key", lambda: steps.append("first") or {"value": np.array(4)})
            state, _ = loop.train(first["value"], step, 3, identity="second", checkpoint=tmp_path, verbose=False)
            if stop:
                raise KeyboardInterrupt
        return state

    with pytest.raises(KeyboardInterrupt):
        job(stop=True)
    assert job(stop=False) == 7 and steps == ["first", 0, 1, 2] and not list(tmp_path.iterdir())


@pytest.mark.parametrize("blocked", ["checkpoint-it", "checkpoint-it/state.npz"])
def test_training_outlives_a_checkpoint_that_is_damaged_or_cannot_be_written(blocked, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    (tmp_path / blocked).parent.mkdir(exist_ok=True)
    (tmp_path / blocked).write_text("not an archive")
    assert loop.train(np.array(0), lambda state, _: (state + 1, {}), 3, identity="it", checkpoint=tmp_path)[0] == 3
