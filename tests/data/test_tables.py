"""A file as people really save it gives the clean file's result, or a message that names the cause."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.data.numbers import AmbiguousNumber, number

MODEL = cogfit.BlackBox(
    print,
    priors={"x": dist.Normal(0.0, 1.0)},
    designs={"lag": cogfit.Real(0, 100, "s"), "side": cogfit.Choice(["left", "right"])},
    outcomes={"correct": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
    independent_trials=True,
)
TRIALS = [
    ["participant", "lag", "side", "correct", "rt"],
    ["p1", 0.5, "left", 1, 1.234],
    ["p1", 12, "right", 0, 0.75],
    ["p2", 3.25, "left", 1, 2.5],
]
AGGREGATES = [
    ["lag", "side", "n", "correct_mean", "rt_mean", "rt_sd"],
    [0.5, "left", 40, 0.925, 1.234, 0.25],
    [12, "right", 1200, 0.5, 0.75, 0.125],
]


def content(source, **options):
    return [
        (
            d.participant,
            {n: c.tolist() for n, c in (d.schedule.designs | d.outcomes).items()},
            [(e.statistic.name, e.value) for e in d.entries],
        )
        for d in cogfit.read(MODEL, source, **options).datasets
    ]


def frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def read_text(tmp_path, text, **options):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8")
    return content(tmp_path / "data.csv", **options)


def test_the_clean_tables_are_read_rightly():
    assert content(frame(TRIALS)) == [
        ("p1", {"lag": [0.5, 12], "side": [0, 1], "correct": [1, 0], "rt": [1.234, 0.75]}, []),
        ("p2", {"lag": [3.25], "side": [0], "correct": [1], "rt": [2.5]}, []),
    ]
    ((_, designs, entries),) = content(frame(AGGREGATES))
    assert designs["lag"] == [0.5] * 40 + [12] * 1200
    assert entries[:2] == [("correct_mean[lag=0.5, side=left]", 0.925), ("rt_mean[lag=0.5, side=left]", 1.234)]


@pytest.mark.parametrize("rows", [TRIALS, AGGREGATES], ids=["trials", "aggregates"])
@given(
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    case=st.sampled_from([str, str.upper, str.title]),
    title=st.sampled_from([[], ["Study 2, by lag; final"], ["sep=;"], ["rt", ""], ["Exported", "", "lag"]]),
    gap=st.sampled_from([None, "", "separators"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    pad=st.sampled_from(["", " "]),
    quote=st.booleans(),
    bom=st.booleans(),
    margin=st.booleans(),
)
def test_any_way_of_saving_text_gives_the_same(
    tmp_path_factory, rows, separator, mark, case, title, gap, newline, pad, quote, bom, margin
):
    def cell(value):
        text = (
            str(value).replace(".", mark)
            if isinstance(value, float)
            else value
            if value in ("p1", "p2")
            else case(str(value))
        )
        return pad + (f'"{text}"' if quote or separator in text else text)

    lines = list(title)
    for row in rows:
        lines.append(separator * margin + separator.join(map(cell, row)) + separator * margin)
        lines += [] if gap is None else [separator * len(row) * bool(gap)]
    path = tmp_path_factory.mktemp("text") / "data.csv"
    path.write_bytes(newline.join(lines).encode("utf-8-sig" if bom else "utf-8"))
    assert content(path) == content(frame(rows))


@pytest.mark.parametrize("rows", [TRIALS, AGGREGATES], ids=["trials", "aggregates"])
def test_a_workbook_with_notes_and_a_title_gives_the_same(tmp_path, rows):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        pd.DataFrame([["Collected in spring"]]).to_excel(writer, sheet_name="notes", header=False, index=False)
        sheet = [["Table 1"], [], [name.upper() for name in rows[0]], rows[1], [], *rows[2:]]
        pd.DataFrame([row + [None] * (len(rows[0]) - len(row)) for row in sheet]).to_excel(
            writer, sheet_name="data", header=False, index=False, startcol=1
        )
    assert content(tmp_path / "data.xlsx") == content(frame(rows))


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        frame(TRIALS).to_excel(writer, sheet_name="one", index=False)
        frame(TRIALS[:2]).to_excel(writer, sheet_name="two", index=False)
    with pytest.raises(cogfit.DataError, match="one, two .* --sheet"):
        content(tmp_path / "data.xlsx")
    assert content(tmp_path / "data.xlsx", sheet="two") == content(frame(TRIALS[:2]))


@pytest.mark.parametrize(("rt", "mark"), [("1,234", ","), ("1.234", ".")])
def test_an_ambiguous_number_is_not_guessed(tmp_path, rt, mark):
    text = f"lag;side;correct;rt\n1;left;1;{rt}\n"
    with pytest.raises(cogfit.DataError, match="line 2, column 'rt': .* could be .* --decimal"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, decimal=mark)[0][1]["rt"] == [1.234]


def test_thousands_are_read_where_the_table_shows_its_decimal_mark(tmp_path):
    assert len(read_text(tmp_path, 'lag,side,n,rt_mean\n1,left,"2,344",0.5\n')[0][1]["lag"]) == 2344


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "no rows"),
        ("lag,side,correct,rt\n", "no rows"),
        ("lag,side,correct,rt\n1,left,1,0,5\n", "line 2 has more cells .* decimal comma"),
        ("lag,side,correct,rt,RT \n1,left,1,2,3\nTotal,,1,2\n", "line 3, column 'lag': 'Total'"),
        ("lag,side,rt,rt\n1,left,1,2\n", "2 columns called 'rt'"),
        ("lags,side,rt\n1,left,1\n", "no column for the design 'lag'.*Did you mean 'lags'"),
        ('lag,side,rt,note\n1,left,1,"oops\n2,left,1,fine\n', "line 2.*quotation mark"),
    ],
)
def test_a_broken_table_is_explained(tmp_path, text, phrase):
    with pytest.raises(cogfit.DataError, match=phrase):
        read_text(tmp_path, text)


def test_an_unreadable_file_is_explained(tmp_path):
    for name, data, phrase in [
        ("a.csv", "lag".encode("utf-16-le"), "--encoding"),
        ("b.xlsx", b"lag", "not an xlsx"),
        ("c.xls", b"", "Excel 97-2003"),
        ("d.csv", b"%PDF-1.7", "a PDF document"),
        ("e.csv.gz", b"lag", "Cannot read"),
        ("f.parquet", b"lag", "not in Parquet format"),
        ("g.sav", b"lag", "not in SPSS format"),
        ("h.rds", b"lag", "not in R format"),
        ("cut.json", b'[{"rt": 1', "not valid JSON"),
        ("columns.json", b'{"rt": [1, 2]}', "an object for each trial"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(cogfit.DataError, match=phrase):
            content(tmp_path / name)
    with pytest.raises(cogfit.DataError, match="No such file"):
        content(tmp_path / "missing.csv")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(600_000_000)
    with pytest.raises(cogfit.DataError, match="the limit is 500 MB"):
        content(tmp_path / "huge.csv")


@given(st.integers(-(10**9), 10**9), st.integers(0, 4), st.sampled_from(["", ",", " "]), st.booleans())
def test_a_written_number_is_read_back_or_called_ambiguous(digits, decimals, grouping, european):
    value = digits / 10**decimals
    text = f"{value:,.{decimals}f}".replace(",", grouping)
    text = text.translate(str.maketrans(".,", ",.")) if european else text
    assert number(text, "," if european else ".") == value
    try:
        assert number(text, [], ";") == value
    except AmbiguousNumber:
        assert text[-4] in ".,"


def test_a_constant_says_nothing_of_the_files_decimal_mark(tmp_path):
    with pytest.raises(cogfit.DataError, match="could be"):
        read_text(tmp_path, "side;rt\nleft;1,234\n", constants={"lag": "0.5"})


@given(st.lists(st.none() | st.integers(100, 1999), min_size=1, max_size=6), st.booleans())
def test_jspsych_json_keeps_its_trials_and_their_time_outs(tmp_path_factory, times, wrapped):
    trials = [{"task": "response", "rt": it, "response": it and "j", "extra": {"a": [1]}} for it in times]
    records, path = [{"trial_type": "preload"}, *trials], tmp_path_factory.mktemp("json") / "p01.json"
    path.write_text(json.dumps({"trials": records} if wrapped else records))
    options = {"maps": {"response": {"j": "upper", "": "timeout"}, "rt": {"": 2}}, "units": {"rt": "ms"}}
    model = cogfit.catalog.diffusion(2, go_no_go=False)
    found = cogfit.read(model, path, where="task == 'response'", **options).datasets[0].outcomes
    assert found["rt"].tolist() == [it / 1000 if it else 2 for it in times]
    assert found["response"].tolist() == [1 if it else 2 for it in times]


def test_a_psychopy_export_is_read_with_options_alone(real_data):
    path, columns = real_data / "exports/psychopy_stroop_1.csv", {"rt": "keyResp_test_run.rt"}
    options = {"columns": columns | {"response": "keyResp_test_run.corr"}, "maps": {"response": {1: "upper"}}}
    data = cogfit.read(cogfit.catalog.diffusion(), path, where="`trials_test.thisN` >= 0", **options)
    assert data.datasets[0].outcomes["rt"] == pytest.approx(pd.read_csv(path)[columns["rt"]].dropna().to_numpy())


@pytest.mark.parametrize(
    ("file", "flags", "trials", "timeouts"),
    [
        (
            "jspsych_simple_rt.json",
            {"where": "task == 'response'", "maps": {"response": {"f": "lower", "j": "upper"}}},
            10,
            0,
        ),
        (
            "jspsych_image_keyboard.csv",
            {"where": "trial_index > 12", "maps": {"response": {"y": "upper", "": "timeout"}, "rt": {"": 2}}},
            4,
            1,
        ),
        (
            "jspsych_expfactory_choice_rt_3subj.csv",
            {
                "where": "exp_stage == 'test'",
                "columns": {"participant": "worker_id", "response": "key_press"},
                "maps": {"response": {77: "upper", 90: "lower", -1: "timeout"}, "rt": {-1: 2}},
            },
            450,
            2,
        ),
    ],
)
def test_jspsych_exports_are_read_with_options_alone(real_data, file, flags, trials, timeouts):
    data = cogfit.read(cogfit.catalog.diffusion(2), real_data / "exports" / file, units={"rt": "ms"}, **flags)
    responses, times = (np.concatenate([it.outcomes[name] for it in data.datasets]) for name in ("response", "rt"))
    assert len(times) == trials and (responses == 2).sum() == (times == 2).sum() == timeouts


def test_every_row_left_out_is_counted_with_its_reason(tmp_path):
    rows = [
        "phase,lag,recalled",
        "practice,1,1",
        "practice,90,1",
        "",
        "test,90,0",
        "test,2,",
        "test,3,1",
        "and or,4,0",
        "",
    ]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    where = "phase in ['test', 'and or'] and (lag < 50 or lag > 95)"
    notes = cogfit.read(cogfit.catalog.retention(), tmp_path / "a.csv", where=where, allow_lost=True).notes
    assert notes[:4] == (
        "Read 2 trials (and 1 lost trial, not scored).",
        "Rows left out: 3, of which 2 by phase in ['test', 'and or'], then 1 by (lag < 50 or lag > 95).",
        "Empty rows passed over: 1.",
        "Lost trials: 1 with no recalled.",
    )
