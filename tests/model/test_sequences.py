"""Outcomes that are sequences, from a simulator to a table and back."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from cogfit.design.values import checked_outcome, outcome_codes, to_values
from cogfit.storage.spreadsheet import write_table
from tests import toys

DECLARED = {
    "priors": {"centre": dist.Normal(0.0, 1.0)},
    "designs": {"gain": cogfit.Real(0.5, 1.5)},
    "outcomes": {"taps": cogfit.Integer(0, 4), "gaps": cogfit.Sequence(unit="s", length="taps")},
}
ROWS = [[0.5, -1.25], [], [1234.5], [0.001, 2.0, 3.0, 4e-7]]


def tapping(key, params, design):
    taps = jax.random.randint(jax.random.fold_in(key, 0), (), 0, 5)
    gaps = params["centre"] * design["gain"] + jax.random.normal(key, (4,))
    return {"taps": taps, "gaps": jnp.where(jnp.arange(4) < taps, gaps, jnp.nan)}


def score(outcome, params, design):
    each = jax.scipy.stats.norm.logpdf(outcome["gaps"], params["centre"] * design["gain"])
    return jnp.where(jnp.arange(4) < outcome["taps"], each, 0).sum()


def tapping_by_hand(rng, params, designs):
    gaps = [list(rng.normal(params["centre"] * gain, 1, rng.integers(5))) for gain in designs["gain"]]
    return {"taps": [len(it) for it in gaps], "gaps": gaps}


MODEL = cogfit.Model(tapping, log_likelihood=score, **DECLARED)
BOX = cogfit.BlackBox(tapping_by_hand, independent_trials=True, **DECLARED)


def conjugate(table):
    precision = 1 + (table["gaps"].map(len) * table["gain"] ** 2).sum()
    return (table["gaps"].map(sum) * table["gain"]).sum() / precision, precision**-0.5


def lists(source, **options):
    outcomes = cogfit.read(MODEL, source, **options).datasets[0].outcomes
    return [row[:count].tolist() for row, count in zip(outcomes["gaps"], outcomes["taps"], strict=True)]


def test_the_exact_posterior_is_the_conjugate_one_and_the_fit_keeps_each_step(tmp_path):
    table = MODEL.simulate({"centre": 0.7}, trials=30)
    assert table["gaps"].map(len).tolist() == table["taps"].tolist() and set(table["taps"]) == set(range(5))
    result = toys.fit(MODEL, table, cogfit.Exact())
    toys.assert_close(toys.draws(result, "centre"), *conjugate(table), 300)
    result.save(tmp_path / "fit.nc")
    tree = cogfit.Fit.load(tmp_path / "fit.nc").to_arviz()
    assert [row[~np.isnan(row)].tolist() for row in tree["observed_data"]["gaps"].values] == table["gaps"].tolist()
    simulated = tree["posterior_predictive"]
    assert (simulated["gaps"].notnull().sum("taps_step") == simulated["taps"]).all()
    means = result.predictions().set_index("summary")["observed"]
    assert means["gaps_last_mean"] == pytest.approx(np.mean([(it or [0])[-1] for it in table["gaps"]]))
    assert means["gaps_average_mean"] == pytest.approx(np.mean([np.mean(it or [0]) for it in table["gaps"]]))


def test_a_black_box_gives_lists_and_is_fitted_from_the_default_summaries():
    table = BOX.simulate({"centre": -0.8}, trials=40)
    draws, (mean, sd) = toys.draws(toys.fit(BOX, table), "centre"), conjugate(table)
    assert abs(draws.mean() - mean) < 1.5 * draws.std() and sd < draws.std() < 2 * sd


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx"])
def test_a_saved_table_reads_as_it_was(tmp_path, ending):
    write_table(tmp_path / f"taps.{ending}", pd.DataFrame({"gain": 1.0, "gaps": ROWS}))
    assert lists(tmp_path / f"taps.{ending}") == ROWS


@given(
    st.lists(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=4), min_size=1, max_size=3),
    st.sampled_from(["[{}]", "({})", "{}"]),
    st.sampled_from([(", ", "."), (",", "."), (" ", "."), (";", "."), ("; ", ","), (" ", ","), ("|", ",")]),
)
def test_a_list_reads_the_same_however_it_is_written(rows, brackets, marks):
    rows = [[0.5, 1.0], *rows]
    cells = [brackets.format(marks[0].join(f"{it:.4f}".replace(".", marks[1]) for it in row)) for row in rows]
    assert lists(pd.DataFrame({"gain": 1.0, "gaps": cells})) == [[float(f"{it:.4f}") for it in row] for row in rows]


@given(st.lists(st.floats(-1e6, 1e6, width=32, allow_subnormal=False), max_size=4))
def test_a_told_list_survives_its_code(gaps):
    outcome = checked_outcome(MODEL, {"gaps": np.array(gaps)})
    assert outcome == {"taps": len(gaps), "gaps": gaps}
    assert np.float32(to_values(MODEL.outcomes, outcome_codes(MODEL, outcome))["gaps"]).tolist() == gaps


def test_arrays_keep_every_digit_and_units_are_converted():
    table = pd.DataFrame({"gain": 1.0, "gaps": [np.array([1000 / 3, 2.0]), None]})
    assert lists(table, allow_lost=True) == [[1000 / 3, 2.0]]
    assert lists(table[:1], units={"gaps": "ms"}) == [pytest.approx([1 / 3, 0.002])]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"gaps": ["[1, 2]", "[1]"], "taps": 2}, "row 2, column 'gaps': gaps has 1 values.*2 taps"),
        ({"gaps": ["[1, 2, 3, 4, 5]"]}, "at most 4"),
        ({"gaps": ["[1, nan]"]}, "'nan' is not allowed"),
        ({"gaps": [[1.0, np.nan]]}, "'nan' is not allowed"),
        ({"gaps": ["[1, ]"]}, "not allowed"),
        ({"gaps": ["[1, 2]", "[3,5]"]}, "one number or two"),
        ({"gaps": ["[1, 2"]}, "not allowed"),
        ({"gaps": ["[1]", ""]}, "missing.*allow-lost"),
        ({"gaps": ["[1, 2]", "3,5"]}, "one number or two"),
        ({"gaps": [0.1, 0.2]}, "one number a cell"),
    ],
)
def test_a_faulty_column_is_refused_with_the_cause(columns, message):
    with pytest.raises(cogfit.DataError, match=message):
        lists(pd.DataFrame({"gain": 1.0} | columns))


def test_a_faulty_model_is_refused_with_the_cause():
    with pytest.raises(cogfit.ModelError, match="needs length="):
        cogfit.Model(tapping, outcomes={"taps": cogfit.Integer(0), "gaps": cogfit.Sequence(length="taps")})
    with pytest.raises(cogfit.ModelError, match="not the length"):
        cogfit.Model(tapping, optional="taps", **DECLARED)
    with pytest.raises(cogfit.ModelError, match="array of 4 values"):
        cogfit.Model(lambda *_: {"taps": 2, "gaps": jnp.ones(2)}, **DECLARED).simulate(trials=1)
    with pytest.raises(cogfit.ModelError, match="as long as its 'taps'"):
        cogfit.BlackBox(lambda *_: {"taps": [2], "gaps": [[1.0]]}, **DECLARED).simulate(trials=1)


@pytest.mark.slow
def test_an_estimator_reads_sequences_and_joins_the_parts_of_a_long_session(tmp_path):
    policy = cogfit.train(MODEL, cogfit.RandomAnalyst(budget=150_000, width=32), trials=4, verbose=False)
    policy.save(tmp_path / "taps.cogfit")
    for trials, widest in ((3, 1.2), (18, 1.5)):
        table = MODEL.simulate(trials=trials, participants=8, seed=trials)
        found = toys.fit(MODEL, table, cogfit.Pretrained(tmp_path / "taps.cogfit")).summary()
        means, sds = np.array([conjugate(rows) for _, rows in table.groupby("participant")]).T
        assert np.median(abs(found["mean"] - means) / sds) < 0.3 and 0.85 < np.median(found["sd"] / sds) < widest
    for refused, message in [(MODEL.simulate(trials=21), "up to 20"), (table.assign(gain=1.5), "keep to one end")]:
        with pytest.raises(cogfit.CogfitError, match=message):
            toys.fit(MODEL, refused, cogfit.Pretrained(tmp_path / "taps.cogfit"))
