"""Parameters that vary with columns, against a design matrix and a conjugate posterior."""

import copy

import formulaic
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import cogfit
from tests import toys

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"mood": RNG.choice(["calm", "Sad", "glad"], 90), "cue": RNG.integers(2, size=90), "dose": RNG.normal(50, 10, 90)}
).assign(y=lambda it: RNG.normal((it["mood"] == "Sad") + 0.05 * (it["dose"] - 50), 1))
QUICK = cogfit.Exact(sampler="importance")


def test_contrasts_match_the_conjugate_posterior():
    fit = toys.fit(toys.normal(), TABLE, QUICK, vary="mu ~ mood + dose")
    found, scale = fit.contrasts(), float(f"{TABLE['dose'].std(ddof=0):.2g}")
    centre = float(found.index[2][1].split()[-1])
    assert [it[1] for it in found.index][:2] == ["mood glad vs calm", "mood Sad vs calm"]
    rows = np.column_stack(
        [np.ones(90), TABLE["mood"] == "glad", TABLE["mood"] == "Sad", (TABLE["dose"] - centre) / scale]
    )
    covariance = np.linalg.inv(rows.T @ rows + np.eye(4) / 4)
    means, sds = (it[1:] / [1, 1, scale] for it in (covariance @ rows.T @ TABLE["y"], np.sqrt(np.diag(covariance))))
    for draws, mean, sd in zip(fit.to_arviz()["contrasts"]["value"].values[0].T, means, sds, strict=True):
        toys.assert_close(draws, mean, sd, 1000)
    assert found["p_positive"].iloc[1] > 0.99


def test_a_bounded_parameters_contrast_is_in_its_own_unit():
    table = pd.DataFrame({"heads": [1] * 54 + [0] * 6 + [1] * 18 + [0] * 42, "coin": ["a"] * 60 + ["b"] * 60})
    fit = toys.fit(toys.coin(), table, QUICK, vary="p ~ C(coin, 'b')")
    base, effect = np.meshgrid(np.linspace(-3, 1, 300), np.linspace(0, 6, 300))
    logs = 19 * special.log_expit(base) + 43 * special.log_expit(-base) - effect**2 / 8
    logs += 54 * special.log_expit(base + effect) + 6 * special.log_expit(-base - effect)
    truth = toys.moments(special.expit(base + effect) - special.expit(base), logs)
    toys.assert_close(fit.to_arviz()["contrasts"]["value"].values, *truth, 1000)
    assert fit.contrasts().index[0] == ("p", "coin a vs b")


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(["mood", "cue", "dose", "mood:cue", "mood*dose", "cue*dose*mood"]), min_size=1, max_size=3)
)
def test_the_effects_span_what_the_formula_does(terms):
    model = cogfit.vary(toys.normal(), "mu ~ " + " + ".join(terms), TABLE)
    designs = model.schedule(TABLE).designs
    ours = [
        np.ones(90),
        *(np.prod([it.at(designs[it.column]) for it in each.factors], axis=0) for each in model.regression.effects),
    ]
    theirs = formulaic.model_matrix(" + ".join(terms), TABLE.astype({"cue": "category", "mood": "category"})).to_numpy()
    assert len(ours) == theirs.shape[1] == np.linalg.matrix_rank(np.column_stack([*ours, theirs]))


def test_an_interaction_is_a_difference_of_differences():
    model = cogfit.vary(toys.coin(), "p ~ cue * mood", TABLE.assign(heads=1))
    params = dict.fromkeys(model.priors, 0.0) | {"p": 0.5, "p~cue[1]": 1.0, "p~mood[glad]": 2.0}
    effect = next(it for it in model.regression.effects if it.name == "p~cue[1]:mood[glad]")
    expected = (special.expit(3) - special.expit(2)) - (special.expit(1) - 0.5)
    assert model.regression.contrast(effect, params) == pytest.approx(expected, abs=1e-5)


def test_a_learners_rate_may_vary_but_not_what_it_starts_from():
    model = toys.learner()
    table = model.simulate({"rate": 0.3}, designs={"block": np.arange(20) // 10}).assign(late=np.arange(20) // 10)
    varied = cogfit.vary(model, "rate ~ late", table)
    own = cogfit.read(varied, table).datasets[0]
    scores = varied.score({"rate": np.array([0.5]), "rate~late[1]": np.array([1.0])}, own.schedule, own.outcomes)[0]
    expected = toys.learner_scores(table, np.array([0.5, special.expit(1)]))
    np.testing.assert_allclose(scores, np.append(expected[:10, 0], expected[10:, 1]))
    set_up = toys.gaussian(
        lambda params, design, mu: mu,
        lambda *_: 1.0,
        priors={"mu": dist.Normal()},
        state=cogfit.State(lambda it: it["mu"]),
    )
    with pytest.raises(cogfit.ModelError, match="mu cannot vary between trials"):
        toys.fit(set_up, TABLE, vary="mu ~ cue")


def test_a_formulas_columns_are_read_as_people_save_them(tmp_path):
    untidy = TABLE.assign(mood=np.where(TABLE.index % 2, TABLE["mood"].str.upper(), TABLE["mood"])).rename(
        columns={"dose": "Dose"}
    )
    untidy.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    clean, other = (
        cogfit.read(cogfit.vary(toys.normal(), "mu ~ mood + dose", it), it).datasets[0]
        for it in (TABLE, tmp_path / "a.csv")
    )
    for name in ("mood", "dose"):
        np.testing.assert_allclose(other.schedule.designs[name], clean.schedule.designs[name])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("mu", "a tilde"),
        ("nu ~ cue", "Did you mean|free parameters"),
        ("mu ~ cues", "Did you mean 'cue'"),
        ("mu ~ y", "known before the trial"),
        ("mu ~ cue +", "Cannot read the formula"),
        ("mu ~ exit(1)", "but not exit"),
        ("mu ~ C(mood, 'odd')", "no level 'odd'"),
        ("mu ~ cue + twin", "cannot tell the effect of twin"),
        ("mu ~ same", "only one value"),
        ("mu ~ typo", "mostly numbers, but also has 5o"),
    ],
)
def test_a_bad_formula_is_explained(formula, words):
    table = TABLE.assign(twin=1 - TABLE["cue"], same=1, typo=["5o", *TABLE["dose"][1:]])
    with pytest.raises(cogfit.CogfitError, match=words):
        cogfit.vary(toys.normal(), formula, table)


def test_no_teaching_trial_is_dropped_for_a_blank_column_and_no_bound_moves_under_an_effect():
    table = toys.learner().simulate(trials=12).assign(cue=[None] * 4 + ["a", "b"] * 4, test=np.arange(12) >= 4)
    varied = cogfit.vary(toys.learner(), "rate ~ cue", table, where="test")
    with pytest.raises(cogfit.DataError, match="row 1, column 'cue'.*still learns"):
        cogfit.read(varied, table, where="test")
    assert cogfit.read(varied, table, where="test", maps={"cue": {"": "a"}}).datasets[0].schedule.trials == 12
    with pytest.raises(cogfit.ModelError, match="its bounds are set"):
        varied.with_priors(rate=dist.Uniform(0.0, 2.0))


def test_levels_that_are_dates_stay_apart_and_named_summaries_stay():
    days = np.array([20240101, 20240115, 20240129, 20240143])
    model = copy.copy(toys.normal())
    model.summaries = ["median"]
    varied = cogfit.vary(model, "mu ~ C(day)", pd.DataFrame({"day": days.repeat(5), "y": np.arange(20.0)}))
    assert [it.factors[0].at(days).tolist() for it in varied.regression.effects] == np.eye(4)[1:].tolist()
    assert list(varied.summaries) == ["median"]
