"""A stored file with a flipped bit never gives another answer."""

from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

import cogfit
from cogfit.storage.archive import Format, read_archive, write_archive
from cogfit.storage.log import EXPERIMENT_LOG, Log
from cogfit.storage.netcdf import read_tree, write_tree
from cogfit.storage.spreadsheet import write_table

FIT = Format("fit", 2)
TREE = xr.DataTree.from_dict({"posterior": xr.Dataset({"a": ("participant", [0.5, 1.5])}, {"participant": [81, 82]})})


def flipped(content, bit):
    damaged = bytearray(content)
    damaged[bit // 8] ^= 1 << bit % 8
    return damaged


@pytest.fixture(scope="module")
def saved_fit(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "posterior.nc"
    write_tree(path, FIT, TREE)
    return path


@given(st.data())
def test_any_flipped_bit_in_a_fit_is_refused(saved_fit, data):
    content = saved_fit.read_bytes()
    in_seal = st.integers(8 * (len(content) - 100), 8 * len(content) - 1)
    bit = data.draw(st.integers(0, 8 * len(content) - 1) | in_seal)
    (path := saved_fit.with_name("damaged.nc")).write_bytes(flipped(content, bit))
    with pytest.raises(cogfit.StorageError, match="damaged"):
        read_tree(path, FIT)


def test_a_sealed_fit_is_ordinary_netcdf(saved_fit):
    with xr.open_datatree(saved_fit) as opened:
        assert opened["posterior"].to_dataset().identical(TREE["posterior"].to_dataset())
    assert read_tree(saved_fit, FIT)[0].identical(TREE)


@pytest.mark.parametrize("compressed", [False, True])
def test_no_flip_in_an_arrays_own_header_changes_the_array(tmp_path, compressed):
    kind, array = Format("thing", 1, compressed), np.zeros(3000)
    write_archive(tmp_path / "file", kind, {}, {"x": array})
    content = (tmp_path / "file").read_bytes()
    for bit in range(8 * 130):
        (tmp_path / "file").write_bytes(flipped(content, bit))
        with suppress(cogfit.StorageError):
            np.testing.assert_array_equal(read_archive(tmp_path / "file", kind)[1]["x"], array, strict=True)


@pytest.fixture
def log(tmp_path):
    made = Log(tmp_path / "p.jsonl", EXPERIMENT_LOG)
    made.begin({"participant": "Łukasz"})
    made.append({"trial": 1, "outcome": {"rt": 0.53}})
    return made.path


def test_no_flipped_bit_changes_a_log(log):
    content, whole = log.read_bytes(), Log(log, EXPERIMENT_LOG)
    for bit in range(8 * len(content)):
        log.write_bytes(flipped(content, bit))
        with suppress(cogfit.StorageError):
            found = Log(log, EXPERIMENT_LOG)
            assert (found.header, found.records) == (whole.header, whole.records)


def test_only_a_line_that_cogfit_left_unfinished_is_written_over(log):
    content = log.read_bytes()
    for unfinished in (b'{"che', b'{"checksum": "0123abcd", "tri', b'{"checks\0\0\0', b"\0\0"):
        log.write_bytes(content + unfinished)
        Log(log, EXPERIMENT_LOG).append({"trial": 2})
        assert len(Log(log, EXPERIMENT_LOG).records) == 2
    for mine in (content + b"she sneezed", b'{"format": "my notes", '):
        log.write_bytes(mine)
        with pytest.raises(cogfit.StorageError, match="damaged"):
            Log(log, EXPERIMENT_LOG)


def test_a_workbook_holds_control_characters_as_excel_writes_them(tmp_path):
    texts = ["a\x1bb", "\x00", "Łukasz\uffff"]
    write_table(tmp_path / "table.xlsx", pd.DataFrame({"name\x07": texts}))
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "table.xlsx").active["A"]]
    assert [unescape(cell) for cell in cells] == ["name\x07", *texts]
