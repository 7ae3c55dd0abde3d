"""`where` selects what pandas would, and runs nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from tests import toys

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": np.arange(40.0),
        "a": RNG.integers(-3, 4, 40),
        "b": RNG.choice([0.5, 1.5, 2.0, np.nan], 40),
        "cue": RNG.choice(["left", "right", "none"], 40),
        "key.name": RNG.choice(np.array(["f", "j", None]), 40),
    }
)


def kept(where, table=TABLE):
    return cogfit.read(toys.box(), table, where=where).datasets[0].outcomes["y"].tolist()


numbers = st.recursive(
    st.sampled_from(["a", "b", "a", "1", "-2", "0.5"]),
    lambda parts: st.builds("({} {} {})".format, parts, st.sampled_from("+-*"), parts),
    max_leaves=3,
)
tests = st.one_of(
    st.builds("{} {} {}".format, st.sampled_from("ab"), st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), numbers),
    st.sampled_from(["b.isna()", "b.notna()", "a in [1, -2]", "cue not in ['left']", "cue == 'none'", "-1 < a <= 2"]),
    st.sampled_from(["`key.name`.notna()", "`key.name` == 'f'", "a.between(0, 2)", "cue.str.startswith('l')"]),
)
conditions = st.recursive(
    tests,
    lambda parts: (
        st.builds("({}) {} ({})".format, parts, st.sampled_from(["and", "or", "&", "|"]), parts)
        | st.builds("not ({})".format, parts)
    ),
    max_leaves=4,
)


@given(conditions)
def test_a_condition_selects_the_rows_that_pandas_does(where):
    if expected := TABLE.query(where, engine="python")["y"].tolist():
        assert kept(where) == expected
    else:
        with pytest.raises(cogfit.DataError):
            kept(where)


@pytest.mark.parametrize(
    "where",
    [
        "a.to_csv('written')",
        "a > 0 and a.to_csv('written') == 1",
        "__import__('os').mkdir('written')",
        "a.apply(lambda x: open('written', 'w'))",
        "@pd.DataFrame().to_csv('written')",
        "a.__class__ == 1",
        "[x for x in a]",
        "(" * 500 + "a > 0" + ")" * 500,
        "a",
        "a = 1",
    ],
)
def test_anything_else_is_refused_and_not_run(where, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cogfit.DataError, match="--where"):
        kept(where)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mark", ["", "NA", "NaN", "null", "None"])
def test_every_missing_mark_is_missing_in_a_column_of_text(tmp_path, mark):
    (tmp_path / "a.csv").write_text(f"y,key\n1,f\n2,{mark}\n3,j\n")
    assert kept("key.notna()", tmp_path / "a.csv") == [1, 3]
