"""Group fits against a normal hierarchy, whose posterior is a quadrature."""

from functools import cache

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import Exactly
from cogfit.inference.group.results import Population
from tests import toys

COUNTS = np.array([2, 30, 5, 12, 3, 20, 8, 4, 15, 6, 1, 9])
ILL = np.arange(12) % 2


@cache
def study():
    rng = np.random.default_rng(0)
    means = 0.5 + 1.5 * ILL + 0.6 * rng.standard_normal(12)
    table = pd.DataFrame({"participant": np.repeat(range(12), COUNTS), "y": rng.normal(np.repeat(means, COUNTS), 1)})
    table["group"] = np.repeat(np.where(ILL, "patient", "control"), COUNTS)
    return table, toys.fit(toys.normal(), table, vary="mu ~ group")


def quadrature(means):
    """The grid, and the log posterior on it: mu and the effect are N(0, 2^2), and the SD half-normal with scale 2."""
    mu, effect, sd = np.meshgrid(
        np.linspace(-3, 4, 71), np.linspace(-3, 6, 91), np.linspace(0.0125, 4, 160), indexing="ij"
    )
    each = stats.norm.logpdf(means, mu[..., None] + effect[..., None] * ILL, np.sqrt(sd[..., None] ** 2 + 1 / COUNTS))
    return mu, effect, sd, each, each.sum(axis=-1) - (mu**2 + effect**2 + sd**2) / 8


def test_the_population_and_a_shrunken_person_match_quadrature():
    table, fit = study()
    means = table.groupby("participant")["y"].mean().to_numpy()
    mu, effect, sd, _, logs = quadrature(means)
    assert fit.method == "Group" and not toys.warned(fit, "not_converged")
    assert not toys.warned(fit, "participant_not_converged")
    values = fit.to_arviz()["population"]["value"].values.reshape(-1, 3)
    assert list(fit.population().index) == [
        ("mu", "", "typical"),
        ("mu", "", "sd"),
        ("mu", "group patient vs control", "typical"),
    ]
    for draws, grid in zip(values.T, (mu, sd, effect), strict=True):
        toys.assert_close(draws, *toys.moments(grid, logs), 400)
    # Person 10 has one trial, so their group says most about them.
    variance = 1 / (1 + sd**-2)
    centre, spread = toys.moments(variance * (means[10] + mu / sd**2), logs)
    spread = np.sqrt(spread**2 + toys.moments(variance, logs)[0])
    toys.assert_close(toys.draws(fit, "mu", participant=10), centre, spread, 600)


def test_leaving_out_a_person_matches_quadrature():
    table, fit = study()
    people = table.groupby("participant")["y"]
    *_, each, logs = quadrature(people.mean().to_numpy())
    # A person's trials around their own mean, which no parameter changes.
    within = -(COUNTS - 1) / 2 * np.log(2 * np.pi) - np.log(COUNTS) / 2 - people.var(ddof=0).to_numpy() * COUNTS / 2
    exact = special.logsumexp(logs) - special.logsumexp(logs[..., None] - each, axis=(0, 1, 2)) + within
    alone = toys.fit(toys.normal(), table)
    found = cogfit.compare_models({"group": fit, "alone": alone}).details
    assert abs(found["group"] - exact).mean() < 0.12
    marginal = stats.norm.logpdf(people.mean(), 0, np.sqrt(4 + 1 / COUNTS)) + within
    np.testing.assert_allclose(found["alone"], marginal, atol=0.06)


def test_a_group_fit_is_saved_whole_reported_and_checked(tmp_path):
    table, fit = study()
    fit.save(tmp_path / "group.nc")
    loaded = cogfit.Fit.load(tmp_path / "group.nc")
    pd.testing.assert_frame_equal(loaded.population(), fit.population())
    check = cogfit.checks.prior_sensitivity(cogfit.vary(toys.normal(), "mu ~ group", table), loaded)
    page = loaded.report(tmp_path / "report.html", [check]).read_text("utf-8")
    assert "group patient vs control" in page and "SD between people" in page and "Prior sensitivity" in page
    assert "Held fixed" not in page and "The prior of mu~group[patient]" in page
    with pytest.raises(cogfit.CogfitError, match="other priors"):
        cogfit.checks.every(toys.normal(), table, loaded)


@pytest.mark.parametrize("kind", ["alike", "apart", "learner"])
def test_rows_hold_each_persons_likelihood(kind):
    rng = np.random.default_rng(0)
    model = toys.learner() if kind == "learner" else toys.line()
    designs = {"block": np.arange(90) // 25, "x": rng.choice([-1.0, 1.0], 90) if kind == "alike" else rng.random(90)}
    table = model.simulate(designs=designs, participants=3).iloc[:-37].assign(keep=lambda it: it.index % 7 > 0)
    data, params = cogfit.read(model, table, where="keep"), model.priors.sample(rng, 3)
    expected = [
        model.score({name: it[[index]] for name, it in params.items()}, own.schedule, own.outcomes)[0, own.scored].sum()
        for index, own in enumerate(data.datasets)
    ]
    found = Exactly(Hierarchy(model, data.datasets))(model.priors.to_points(params)[None])[0]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_what_a_group_fit_needs_is_named():
    table, _ = study()
    with pytest.raises(cogfit.CogfitError, match="differs only between people"):
        toys.fit(toys.normal(), table, cogfit.Exact(), vary="mu ~ group")
    with pytest.raises(cogfit.CogfitError, match="at least 3 people"):
        toys.fit(toys.normal(), table, cogfit.Group(), pool=True)
    with pytest.raises(cogfit.CogfitError, match="needs no budget"):
        toys.fit(toys.normal(), table, cogfit.Group(budget=2000))


@pytest.mark.slow
def test_a_likelihood_with_a_wall_is_sampled():
    model = cogfit.catalog.diffusion().fix(bias=0.5, lapse=0.0, drift=1.0, boundary=1.5)
    table = model.with_priors(non_decision=dist.Uniform(0.3, 0.5)).simulate(trials=64, participants=8)
    found = toys.fit(model, table, cogfit.Group(draws=400)).summary()
    truth = table.groupby("participant")["true_non_decision"].first().to_numpy()
    assert (abs(found["mean"] - truth) < 4 * found["sd"]).all() and (found["sd"] < 0.03).all()


@pytest.mark.slow
def test_the_cavanagh_boundary_is_hddms(real_data):
    model = cogfit.catalog.diffusion().fix(bias=0.5, lapse=0.05)
    options = {"columns": {"participant": "subj_idx"}, "maps": {"response": {0: "lower", 1: "upper"}}}
    fit = toys.fit(model, real_data / "diffusion/cavanagh_theta_nn.csv", cogfit.Group(draws=400), **options)
    boundary = fit.population().loc[("boundary", "", "typical")]
    assert abs(boundary["mean"] - 1.975) < 0.094 and 0.07 < boundary["sd"] < 0.13


def test_the_sds_of_a_log_normal_parameter_and_of_its_contrast_are_exact():
    table = pd.DataFrame({"participant": [1, 1, 2, 2, 3, 3], "dose": [0, 1] * 3, "y": 0.0})
    model = cogfit.vary(toys.normal().with_priors(mu=dist.LogNormal(0.0, 1.0)), "mu ~ dose", table)
    hierarchy, (centre, scale) = Hierarchy(model, cogfit.read(model, table).datasets), model.priors.standardisation
    # The log of mu, and the effect on that scale, have SDs of 2 and 0.5, and a correlation of -0.6.
    mean, covariance = np.array([-4, 0.3]), np.array([[4, -0.6], [-0.6, 0.25]])
    draw = {"typical": (mean - centre) / scale, "root 0": np.linalg.cholesky(covariance) / scale[:, None], "shares": []}
    found = Population(hierarchy, {name: np.array([[values]]) for name, values in draw.items()}, 1.0).named

    def moment(*powers):
        return np.exp(mean @ powers + powers @ covariance @ powers / 2)

    variance = moment(2, 2) - 2 * moment(2, 1) + moment(2, 0) - (moment(1, 1) - moment(1, 0)) ** 2
    assert found["mean(mu)"].item() == pytest.approx(moment(1, 0), rel=1e-6)
    assert found["sd(mu)"].item() == pytest.approx(np.sqrt(moment(2, 0) - moment(1, 0) ** 2), rel=1e-6)
    assert found["sd(mu: dose 1 vs 0)"].item() == pytest.approx(variance**0.5, rel=0.01)
    assert found["cor(mu, mu~dose[1])"].item() == pytest.approx(-0.6)
