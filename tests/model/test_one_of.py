"""`one_of`, against each member's evidence by quadrature or in closed form."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from tests import toys

TASK = {"designs": {"x": cogfit.Real(-1, 1)}, "outcomes": {"y": cogfit.Real()}}


def member(mean, **declared):
    """A response with unit normal noise."""
    return cogfit.Model(
        lambda key, *given: {"y": mean(*given) + jax.random.normal(key)},
        log_likelihood=lambda outcome, *given: dist.Normal(mean(*given)).log_prob(outcome["y"]),
        **TASK | declared,
    )


NOISE = member(lambda params, design: 0.0, designs={})
LEVEL = member(lambda params, design: params["w"], priors={"w": dist.Normal(0.0, 0.5)})
SLOPE = member(lambda params, design: params["w"] * design["x"], priors={"w": dist.Normal(0.0, 2.0)})
ECHO = member(
    lambda params, design, last: params["w"] * last,
    priors={"w": dist.Normal(0.0, 0.3)},
    state=cogfit.State(lambda params: 0.0, lambda last, params, design, outcome: outcome["y"]),
)
SLOPE_BOX = cogfit.BlackBox(
    lambda rng, params, designs: {"y": rng.normal(params["w"] * designs["x"])},
    log_likelihood=lambda outcomes, params, designs: (
        -((outcomes["y"] - params["w"] * designs["x"]) ** 2 + np.log(2 * np.pi)) / 2
    ),
    priors=dict(SLOPE.priors),
    independent_trials=True,
    **TASK,
)
ALL = cogfit.one_of({"noise": NOISE, "level": LEVEL, "slope": SLOPE, "echo": ECHO}, [0.1, 0.2, 0.3, 0.4])
TRIALS = SLOPE.simulate({"w": 0.6}, trials=30)


def conjugate(name, trials=TRIALS):
    """A member's log evidence, and the mean and SD of its posterior."""
    y = trials["y"].to_numpy()
    predictors = {"noise": (0 * y, 1), "level": (1 + 0 * y, 0.5), "slope": (trials["x"].to_numpy(), 2)}
    x, sd = (predictors | {"echo": (np.append(0, y[:-1]), 0.3)})[name]
    precision = x @ x + sd**-2
    evidence = stats.multivariate_normal.logpdf(y, cov=np.eye(len(y)) + sd**2 * np.outer(x, x))
    return evidence, x @ y / precision, precision**-0.5


def assert_right(fit, priors, tolerance, effective, trials=TRIALS):
    found = fit.probabilities().set_index("value")["probability"]
    assert list(found.index) == list(priors)
    truth = special.softmax([np.log(prior) + conjugate(name, trials)[0] for name, prior in priors.items()])
    np.testing.assert_allclose(found, truth, atol=tolerance)
    for name in set(priors) - {"noise"}:
        toys.assert_close(toys.draws(fit, f"{name}.w"), *conjugate(name, trials)[1:], effective)
    return np.log(found / truth)


def test_each_member_has_its_probability_and_its_own_posterior():
    fit = toys.fit(ALL, TRIALS)
    errors = assert_right(fit, {"noise": 0.1, "level": 0.2, "slope": 0.3, "echo": 0.4}, 0.03, 1000)
    assert abs(errors).max() < 0.1
    assert toys.draws(fit, "model").dtype.kind == "i"


def test_a_member_that_is_ruled_out_is_estimated_by_exact_and_blank_by_other_samplers():
    trials = SLOPE.simulate({"w": 4.0}, trials=30)
    fit = toys.fit(ALL, trials)
    assert (
        abs(assert_right(fit, {"noise": 0.1, "level": 0.2, "slope": 0.3, "echo": 0.4}, 1e-6, 1000, trials)).max() < 0.1
    )
    rough = toys.fit(ALL, trials, cogfit.Exact(sampler="particles", draws=400))
    assert toys.warned(rough, "member_unestimated") and not toys.warned(fit, "member_unestimated")
    assert rough.summary()["mean"].isna().to_dict() == {
        "model": False,
        "level.w": True,
        "slope.w": False,
        "echo.w": True,
    }


def test_a_simulation_follows_the_member_that_is_named():
    designs = TRIALS[["x"]]
    expected = SLOPE.simulate({"w": 2.0}, designs=designs)["y"]
    np.testing.assert_allclose(ALL.simulate({"model": "slope", "w": 2.0}, designs=designs)["y"], expected)
    held = ALL.fix(model="slope")
    assert list(held.priors) == ["slope.w"]
    np.testing.assert_allclose(held.simulate({"slope.w": 2.0}, designs=designs)["y"], expected)
    changed = ALL.with_priors(w=dist.Normal(1.0, 1.0), model=dist.Categorical(np.full(4, 0.25)))
    assert changed.priors["model"].names == tuple(ALL.members) and changed.priors["echo.w"].loc == 1


@pytest.mark.slow
def test_the_compiled_likelihood_is_the_chosen_members():
    params = ALL.priors.pilot(16)
    schedule, outcomes = ALL.schedule(TRIALS), {"y": TRIALS["y"].to_numpy()}
    whole = cogfit.Model.score(ALL, params, schedule, outcomes)
    np.testing.assert_allclose(whole, ALL.score(params, schedule, outcomes))


@pytest.mark.slow
def test_members_may_be_black_boxes():
    model = cogfit.one_of({"level": LEVEL, "slope": SLOPE_BOX})
    assert isinstance(model, cogfit.BlackBox) and model.independent_trials
    assert model.simulate({"model": "level", "w": 3.0}, trials=30)["y"].mean() > 2
    assert_right(toys.fit(model, TRIALS), {"level": 0.5, "slope": 0.5}, 0.03, 1000)


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda: cogfit.one_of([LEVEL, SLOPE]), "by name"),
        (lambda: cogfit.one_of({"a.b": LEVEL, "c": SLOPE}), "member's name"),
        (lambda: cogfit.one_of({"a": ALL, "b": SLOPE}), "itself a one_of"),
        (lambda: cogfit.one_of({"a": LEVEL, "b": SLOPE}, {"a": 1, "b": 3}), "add up to 1"),
        (lambda: cogfit.one_of({"a": LEVEL, "b": member(min, outcomes={"z": cogfit.Real()})}), "same outcomes"),
        (lambda: cogfit.one_of({"a": LEVEL, "b": member(min, designs={"x": cogfit.Real(0, 9)})}), "the design x"),
        (lambda: ALL.fix(model="slop"), "slope"),
        (lambda: ALL.with_priors(model=dist.Bernoulli(0.5)), "over all of"),
    ],
)
def test_mistakes_are_named(make, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        make()


def test_formulas_that_a_combined_model_would_ignore_are_refused():
    table = toys.line().simulate(trials=4, participants=4)
    table["patient"] = pd.factorize(table["participant"])[0] % 2
    members = {"flat": toys.normal(), "line": cogfit.vary(toys.line(), "a ~ patient", table)}
    with pytest.raises(cogfit.ModelError, match="patient differs only between people"):
        toys.fit(cogfit.one_of(members), table)
    with pytest.raises(cogfit.ModelError, match="takes no formulas as a whole"):
        cogfit.vary(cogfit.one_of({"a": toys.box(), "b": toys.box()}), "a.mu ~ patient", table)
