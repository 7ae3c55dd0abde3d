"""Every format and encoding gives the clean table."""

import bz2
import gzip
import json
import lzma
import subprocess
import sys
import unicodedata

import pandas as pd
import pyreadstat
import pytest
import rdata
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.data import files
from cogfit.data.sources import read_table
from tests.data.test_tables import MODEL, TRIALS, content, frame, read_text

CLEAN = frame(TRIALS)
CSV = CLEAN.to_csv(index=False)
FOR_R = CLEAN.astype({"participant": object, "side": object}).astype({"side": "category"})

WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "a.tsv.bz2": lambda path: path.write_bytes(bz2.compress(CSV.replace(",", "\t").encode())),
    "a.json.xz": lambda path: path.write_bytes(lzma.compress(CLEAN.to_json(orient="records").encode())),
    "a.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "a.parquet": lambda path: CLEAN.astype({"side": "category"}).to_parquet(path),
    "a.feather": CLEAN.to_feather,
    "a.sav": lambda path: pyreadstat.write_sav(CLEAN, str(path)),
    "a.dta": lambda path: CLEAN.to_stata(path, write_index=False),
    "a.rds": lambda path: rdata.write_rds(path, FOR_R),
    "a.RData": lambda path: rdata.write_rda(path, {"seed": 1, "trials": FOR_R}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_clean_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert content(tmp_path / name) == content(CLEAN)


def test_an_spss_cell_is_both_its_label_and_its_number(tmp_path):
    coded = CLEAN.assign(side=[1, 2, 1])
    labels = {"side": {1: "left", 2: "right"}, "correct": {0: "wrong", 1: "right"}}
    pyreadstat.write_sav(coded, str(tmp_path / "a.sav"), variable_value_labels=labels)
    assert content(tmp_path / "a.sav") == content(CLEAN)
    for where in ("side == 1", "side == 'left'", "correct == 'right'"):
        assert content(tmp_path / "a.sav", where=where) == content(CLEAN, where="side == 'left'")


@pytest.mark.parametrize(
    "text",
    [
        '"participant","lag","side","correct","rt"\n"1","p1",0.5,"left",1,1.234\n"2","p1",12,"right",0,0.75\n'
        '"3","p2",3.25,"left",1,2.5\n',
        '"participant" "lag" "side" "correct" "rt"\n"1" "p1" 0.5 "left" 1 1.234\n"2" "p1" 12 "right" 0 0.75\n'
        '"3" "p2" 3.25 "left" 1 2.5\n',
        CLEAN.to_csv(),
        f"```csv\n{CSV}```\n",
        CLEAN.assign(rt=["[1.234]", "[0.75]", "[2.5]"], side=["['left']", "['right']", "['left']"]).to_csv(index=False),
        CLEAN.assign(track=["1," * 100_000, "two\nlines", ""]).to_csv(index=False),
    ],
    ids=["R with commas", "R with spaces", "an index", "fenced", "brackets", "long cells"],
)
def test_other_programs_habits_give_the_clean_table(tmp_path, text):
    assert read_text(tmp_path, text) == content(CLEAN)


def test_columns_of_a_file_with_no_header_are_given_by_number(tmp_path):
    text = CLEAN.to_csv(index=False, header=False)
    with pytest.raises(cogfit.DataError, match="--column rt=3"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, columns={name: at + 1 for at, name in enumerate(CLEAN)}) == content(CLEAN)


def test_each_result_of_a_jatos_export_is_a_person(tmp_path):
    results = [
        json.dumps(own.drop(columns="participant").to_dict("records")) for _, own in CLEAN.groupby("participant")
    ]
    (tmp_path / "jatos.txt").write_text("\n".join(results))
    assert [person[1] for person in content(tmp_path / "jatos.txt")] == [person[1] for person in content(CLEAN)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@given(name=st.text("äöüßéèçñåøÉÅœ", min_size=1, max_size=4).map("R{}n".format))
def test_a_name_survives_each_encoding_which_is_said(tmp_path_factory, encoding, name):
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    path.write_bytes(CSV.replace("p1", name).encode(encoding))
    text, found = files.read_text(path, None)
    # A few pairs of Windows-1252 letters are one letter in UTF-8, and no reader could tell.
    if encoding != "cp1252" or "\ufffd" in name.encode(encoding).decode("utf-8", "replace"):
        assert (text, found) == (CSV.replace("p1", name), encoding.removesuffix("-sig"))


def test_an_encoding_is_noted_and_can_be_given(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.replace("p1", "Łukasz").encode("cp1250"))
    assert "cp1252" in " ".join(cogfit.read(MODEL, tmp_path / "a.csv").notes)
    assert content(tmp_path / "a.csv", encoding="cp1250")[0][0] == "Łukasz"
    with pytest.raises(cogfit.DataError, match="--encoding"):
        content(tmp_path / "a.csv", encoding="utf-8")


def test_an_accent_typed_in_two_ways_is_one_person():
    names = [unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD")] + ["Al"]
    assert [person[0] for person in content(CLEAN.assign(participant=names))] == ["Zoë", "Al"]


@given(
    st.lists(st.text('ab ,;"\n', min_size=1).map("x{}y".format), min_size=2, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_cell_that_pandas_writes_is_read_back(tmp_path_factory, notes, separator, ending):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    table = pd.DataFrame({"trial": range(len(notes)), "note": notes, "rt": 0.5})
    table.to_csv(path, sep=separator, lineterminator=ending, index=False)
    assert read_table(path, ["trial", "rt"]).columns[1].tolist() == notes


@pytest.mark.parametrize("name", ["a.csv.gz", "a.json.xz", "a.parquet", "a.feather", "a.sav", "a.rds"])
def test_the_limit_on_rows_holds_in_each_format(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(files, "MOST_LINES", 2)
    with pytest.raises(cogfit.DataError, match="more than 2 rows"):
        content(tmp_path / name)


def test_a_command_refuses_a_file_past_the_limit_before_it_imports_jax(tmp_path):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"rt\n" + b"1\n" * 5_001_000, 1))
    program = "import sys, atexit, cogfit.cli; atexit.register(lambda: print('jax' in sys.modules)); cogfit.cli.main()"
    arguments = ["fit", "diffusion", tmp_path / "big.csv.gz", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (1, "False") and "5,000,000" in done.stderr
