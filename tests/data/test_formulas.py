"""Parameters that vary with columns, against a design matrix and a conjugate posterior."""

import copy
import json

import formulaic
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import cogfit
from cogfit.data.formula_syntax import parse
from cogfit.model.effects import design_matrix
from cogfit.model.varied import from_record, to_record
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


@pytest.mark.parametrize("start", [lambda it: it.get("mu", 0.0), lambda it: 2 * it["mu"] if "mu" in it else 0.0])
def test_a_formula_is_refused_however_the_start_of_a_state_reads_its_parameter(start):
    priors, state = {"mu": dist.Normal()}, cogfit.State(start)
    model = toys.gaussian(lambda params, design, mu: mu, lambda *_: 1.0, priors=priors, state=state)
    with pytest.raises(cogfit.ModelError, match="mu cannot vary between trials"):
        cogfit.vary(model, "mu ~ cue", TABLE)


def test_a_fixed_discrete_parameter_stays_an_integer_in_a_derived_model():
    pair = cogfit.one_of({"low": toys.normal(), "high": toys.normal()}).fix(model="high")
    varied = cogfit.vary(pair, "high.mu ~ cue", TABLE)
    assert varied.fixed["model"].dtype.kind == "i" and len(varied.simulate(designs=TABLE[["cue"]])) == len(TABLE)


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
        ("mu ~ 0", "leaves nothing to fit"),
        ("mu ~ cue + 1 | mood", "brackets of its own"),
        ("mu ~ cue + (1 | mood", "brackets do not match"),
        ("mu ~ (1 | participant:mood)", "name of one column"),
        ("mu ~ (1 + cue + twin | participant)", "cannot tell the effect of twin"),
        ("mu ~ log(cue)", "numbers above 0"),
        ("mu ~ scale(mood)", "needs numbers"),
        ("mu ~ dose + log(dose)", "in the same way"),
        ("log(mu) ~ cue", "needs a prior from 0"),
        ("sqrt(mu) ~ cue", "link in .* must be one of"),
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
    with pytest.raises(cogfit.ModelError, match="its bounds and link are set"):
        varied.with_priors(rate=dist.Uniform(0.0, 2.0))


def test_levels_that_are_dates_stay_apart_and_named_summaries_stay():
    days = np.array([20240101, 20240115, 20240129, 20240143])
    model = copy.copy(toys.normal())
    model.summaries = ["median"]
    varied = cogfit.vary(model, "mu ~ C(day)", pd.DataFrame({"day": days.repeat(5), "y": np.arange(20.0)}))
    assert [it.factors[0].at(days).tolist() for it in varied.regression.effects] == np.eye(4)[1:].tolist()
    assert list(varied.summaries) == ["median"]


def matrix_of(formula, table=TABLE):
    model = cogfit.vary(toys.normal(), formula, table)
    effects = model.regression.coefficients("mu")
    return [effect.name for effect in effects], design_matrix(effects, model.schedule(table).designs)


def test_each_coding_gives_the_columns_that_r_does():
    dose, mood = TABLE["dose"], TABLE["mood"]
    calm, glad, sad = (1.0 * (mood == label) for label in ("calm", "glad", "Sad"))
    expected = {
        "mu ~ 0 + dose": {"mu~dose": dose},
        "mu ~ dose + (1 | participant)": {"mu": 1, "mu~dose": dose},
        "mu ~ scale(dose)": {"mu": 1, "mu~scale(dose)": (dose - dose.mean()) / dose.std()},
        "mu ~ center(log(dose))": {"mu": 1, "mu~center(log(dose))": np.log(dose) - np.log(dose).mean()},
        "mu ~ log(dose) - 1": {"mu~log(dose)": np.log(dose)},
        "mu ~ C(mood, contr.sum)": {"mu": 1, "mu~mood[calm]": calm - sad, "mu~mood[glad]": glad - sad},
        "mu ~ C(mood, Treatment('sad'))": {"mu": 1, "mu~mood[calm]": calm, "mu~mood[glad]": glad},
        "mu ~ 0 + mood": {"mu@mood[calm]": calm, "mu@mood[glad]": glad, "mu@mood[Sad]": sad},
    }
    for formula, columns in expected.items():
        names, matrix = matrix_of(formula)
        assert names == list(columns)
        np.testing.assert_allclose(matrix, pd.DataFrame(columns, TABLE.index), atol=1e-9)


def test_bars_say_which_effects_are_random_and_which_are_correlated():
    def blocks(formula, **options):
        found = {}
        for term in cogfit.vary(toys.normal(), formula, TABLE.assign(who=TABLE.index % 9), **options).regression.random:
            found.setdefault((term.grouping, term.block), []).append(term.name)
        return list(found.values())

    assert blocks("mu ~ cue * dose + (1 + cue | participant)") == [["mu", "mu~cue"]]
    assert blocks("mu ~ cue + (cue || participant)") == [["mu"], ["mu~cue"]]
    assert blocks("mu ~ cue + (1 | participant) + (0 + cue | participant)") == [["mu"], ["mu~cue"]]
    assert blocks("mu ~ (1 | who) + (cue | mood)", columns={"participant": "who"}) == [
        ["mu"],
        ["mu | mood", "mu~cue | mood"],
    ]
    with pytest.raises(cogfit.DataError, match="looks like a person's id"):
        cogfit.vary(toys.normal(), "mu ~ (1 | subject)", TABLE.assign(subject=TABLE.index % 9))


def test_a_drift_can_be_proportional_to_coherence():
    table = pd.DataFrame({"coh": [0, 0.1, 0.2, 0.4, 0.5, 0.6], "y": 0.0})
    coherences = {"coh": np.array([0, 0.3, 0.6])}
    through_zero = cogfit.vary(toys.normal(), "mu ~ 0 + coh", table)
    assert list(through_zero.priors) == ["mu~coh"]
    np.testing.assert_allclose(through_zero.regression.at({"mu~coh": 2.0}, coherences)["mu"], [0, 0.6, 1.2], atol=1e-6)
    held = cogfit.vary(toys.normal(), "mu ~ coh", table).fix(mu=0)
    means = held.simulate({"mu~coh": 2.0}, designs={"coh": [0, 0.22] * 200}).groupby("coh")["y"].mean()
    np.testing.assert_allclose(means, [0, 2], atol=4 / np.sqrt(200))


def test_a_chosen_link_adds_effects_on_its_scale_and_keeps_the_bounds():
    table = pd.DataFrame({"heads": [1] * 40 + [0] * 30 + [1] * 10, "cue": np.repeat([1, 0], 40)})
    params, cues = {"p": 0.3, "p~cue[1]": 0.4}, {"cue": np.array([0, 1])}
    for link, expected in (
        ("identity", 0.7),
        ("log", 0.3 * np.exp(0.4)),
        ("logit", special.expit(0.4 - np.log(7 / 3))),
        ("probit", special.ndtr(0.4 + special.ndtri(0.3))),
    ):
        model = cogfit.vary(toys.coin(), f"{link}(p) ~ cue", table)
        np.testing.assert_allclose(model.regression.at(params, cues)["p"], [0.3, expected], rtol=1e-5)
    fit = toys.fit(toys.coin(), table, QUICK, vary="identity(p) ~ cue")
    assert fit.cell_means()["95%"].max() <= 1 and toys.warned(fit, "prior_bound")


def test_under_the_probit_link_a_uniform_prior_stays_and_people_are_normal_on_that_scale():
    table = pd.DataFrame({"heads": [0, 1], "cue": [0, 1]})
    model = cogfit.vary(toys.coin(), "probit(p) ~ cue", table)
    points = np.column_stack([np.linspace(-3, 3, 7), np.zeros(7)])
    np.testing.assert_allclose(special.ndtri(model.priors.from_points(points)["p"]), points[:, 0], atol=0.3)
    assert abs(np.diff(special.ndtri(model.priors.from_points(points)["p"]), 2)).max() < 1e-9
    np.testing.assert_allclose(np.diff(model.priors.log_density(points), 2), -1, rtol=0.15)
    with pytest.raises(cogfit.ModelError, match="its bounds and link are set"):
        model.with_priors(p=dist.Beta(2.0, 2.0))


def with_arrays(rng, params, designs):
    return {"y": params["mu"] + 0 * designs["trial"]}


def with_numbers(rng, params, designs):
    return {"y": [float(params["mu"]) for _ in designs["trial"]]}


def by_position(rng, params, designs):
    return {"y": np.full(len(designs["trial"]), float(params["mu"]))[designs["trial"]]}


@pytest.mark.parametrize("simulator", [with_arrays, with_numbers, by_position])
@pytest.mark.parametrize("formula", ["mu ~ mood + dose", "probit(mu) ~ 0 + mood", "identity(mu) ~ cue + (1 | mood)"])
def test_a_black_box_is_given_each_trials_parameters(simulator, formula):
    def log_likelihood(outcomes, params, designs):
        return outcomes["y"] - simulator(None, params, designs)["y"]

    model = cogfit.vary(toys.box(simulator, log_likelihood=log_likelihood), formula, TABLE)
    model = model.fix({term.name: [0.1, -0.2, 0.9] for term in model.regression.of_items})
    params, schedule = model.priors.from_points(np.full((1, model.priors.size), 0.4)), model.schedule(TABLE)
    expected = model.regression.at(model.values(params, 0), schedule.designs)["mu"]
    assert np.ptp(expected) > 0 or "0 +" in formula
    np.testing.assert_allclose(model.run(params, schedule, 0, np.zeros(1))["y"][0], expected, rtol=1e-5)
    scores = model.score(params, schedule, {"y": TABLE["y"].to_numpy()})[0]
    np.testing.assert_allclose(scores, TABLE["y"] - np.asarray(expected), atol=1e-5)


def test_a_black_box_that_learns_must_take_arrays_only_for_what_changes_within_a_session():
    model = cogfit.vary(toys.box(with_numbers, independent_trials=False), "mu ~ cue", TABLE)
    params = {"mu": 0.5, "mu~cue[1]": 1.0}
    assert model.simulate(params, designs={"cue": [1, 1]})["y"].tolist() == pytest.approx([special.expit(1.0)] * 2)
    with pytest.raises(cogfit.ModelError, match="broadcast_to"):
        model.simulate(params, designs={"cue": [0, 1]})


def test_cell_means_simple_effects_and_contrasts_match_the_conjugate_posterior():
    fit = toys.fit(toys.normal(), TABLE, QUICK, vary="mu ~ 0 + mood:C(cue)")
    cells = TABLE.groupby(["mood", "cue"])["y"].agg(["sum", "size"])
    variance = 1 / (cells["size"] + 1 / 4)
    mean = cells["sum"] * variance

    def check(row, centre, spread):
        assert abs(row["mean"] - centre) < 4 * spread / 30 and abs(np.log(row["sd"] / spread)) < 0.1

    check(fit.cell_means().loc[("mu", "mood=Sad, cue=1")], mean["Sad", 1], variance["Sad", 1] ** 0.5)
    simple = fit.simple_effects("mu", "cue").loc[("mu", "cue 1 vs 0 at mood=glad")]
    check(simple, mean["glad", 1] - mean["glad", 0], variance["glad"].sum() ** 0.5)
    found = fit.contrast("mu", {"mood=sad": 1, "mood=calm, cue=0": -1}).iloc[0]
    check(found, mean["Sad"].mean() - mean["calm", 0], (variance["Sad"].sum() / 4 + variance["calm", 0]) ** 0.5)
    with pytest.raises(cogfit.CogfitError, match="no level 'odd'"):
        fit.contrast("mu", {"mood=odd": 1})


def test_a_record_gives_the_same_model_back():
    model = cogfit.vary(toys.normal(), "mu ~ C(cue, Sum) * log(dose) + (1 | participant) + (1 | mood)", TABLE)
    again = from_record(toys.normal(), json.loads(json.dumps(to_record(model))))
    assert again.describe() == model.describe() and again.regression.effects == model.regression.effects


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"~+*:|()01-`' ,", "||", "x", "mu", "C(", "log(", "(1|g)"]), max_size=9).map("".join))
def test_any_text_is_read_as_a_formula_or_refused_in_words(text):
    try:
        assert parse(f"mu ~ {text}").links == {"mu": ""}
    except cogfit.CogfitError as error:
        assert str(error)
