"""Mixed-effects fits of a normal model, against the posterior that its marginal likelihood gives in closed form."""

from functools import cache
from types import SimpleNamespace

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from cogfit.inference.group import tuning
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.running import Runner
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.group.structure import Kinds, Structure
from cogfit.storage.checkpoint import Journal
from tests import toys

EFFECTIVE = 300
"""A fit has at least 400 effective draws by its own estimate, which has an error too."""
GROUP = cogfit.Group(draws=2000)
ROOT = {"root": dist.Normal(0.0, 1.0)}


def indicators(labels):
    return 1.0 * (np.asarray(labels)[:, None] == np.asarray(labels))


def closed_form(y, fixed, widths, covariances):
    """Each draw's weight, with the coefficients' posterior mean and variance, given draws of the rows' covariance."""
    logs, means, variances = [], [], []
    for covariance in covariances:
        total = np.eye(len(y)) + covariance + (fixed * widths**2) @ fixed.T
        solved = np.linalg.solve(total, np.column_stack([y, fixed * widths**2]))
        logs.append(-(y @ solved[:, 0] + np.linalg.slogdet(total)[1]) / 2)
        means.append(y @ solved[:, 1:])
        variances.append(widths**2 - np.diag((fixed * widths**2).T @ solved[:, 1:]))
    return np.array(logs), np.array(means), np.array(variances)


def assert_coefficient(draws, logs, means, variances):
    centre, spread = toys.moments(means, logs)
    toys.assert_close(draws, centre, np.sqrt(spread**2 + toys.moments(variances, logs)[0]), EFFECTIVE)


def assert_same_distribution(draws, grid, logs):
    """By the share of draws below each quartile, since an SD's posterior is far from normal."""
    order = np.argsort(grid)
    below = np.cumsum(special.softmax(logs)[order])
    for share in (0.25, 0.5, 0.75):
        assert abs((draws < np.interp(share, below, grid[order])).mean() - share) < 4 * 0.5 / np.sqrt(EFFECTIVE)


def prior_draws(count, size):
    """Even draws of half-normal SDs with scale 1, and then of a uniform correlation."""
    even = stats.qmc.Sobol(size + 1, seed=0).random(count)
    return stats.halfnorm.ppf(even[:, :size]), 2 * even[:, size] - 1


def named(fit, name):
    return fit.tree["posterior"][name].values.ravel()


def line_sampler(means, noise):
    """Each person's two coordinates are seen with normal noise, and the typical person's are standard normal."""
    people, no_kinds = len(means), Kinds(np.zeros((1, 2)), np.zeros((1, 0)), np.zeros(0), np.zeros(0))
    slopes, log_prior = np.tile(np.eye(2), (people, 1, 1)), lambda typical: -(typical**2).sum(axis=1) / 2
    structure = Structure(np.zeros((people, 2)), slopes, np.eye(2), np.zeros(2), np.arange(2), no_kinds, (), log_prior)
    return Sampler(structure, lambda points: -(((points - means) / noise) ** 2).sum(axis=-1) / 2, 1.0, 0.8)


def run(sampler, journal=None, report=lambda share: None, draws=2000):
    runner = Runner(sampler, 0, journal or Journal(), report)
    result = runner.run(draws, 10_000, lambda kept: SimpleNamespace(kept=kept, named={"": kept["typical"][..., 0]}))
    return result.kept, runner.sweeps


@pytest.mark.parametrize(
    ("people", "spread", "noise"),
    [(3, 0.7, 0.1), pytest.param(12, 0.0, 0.3, marks=pytest.mark.slow), (12, 0.5, 2.0)],
    ids=["three people", "no spread", "weak data"],
)
def test_the_sampler_mixes_where_a_centred_or_a_non_centred_one_would_not(people, spread, noise):
    rng = np.random.default_rng(0)
    means = 0.3 + spread * rng.standard_normal((people, 1)) + noise * rng.standard_normal((people, 2))
    shares = []
    draws, sweeps = run(line_sampler(means, noise), report=shares.append)
    assert sweeps <= 2000 and (np.diff(shares) >= 0).all() and 0.8 < shares[-1] < 1

    # The SDs are drawn a quarter as wide as their prior where the posterior is narrow, and weighted to make up for it.
    (sds, correlations), width = prior_draws(4096, 2), 1.0 if spread else 0.25
    sds, off = width * sds, 1 - np.eye(2)
    matrices = sds[:, :, None] * sds[:, None] * (np.eye(2) + correlations[:, None, None] * off) / noise**2
    covariances = (np.kron(np.eye(people), matrix) for matrix in matrices)
    logs, centres, variances = closed_form(
        means.ravel() / noise, np.tile(np.eye(2), (people, 1)) / noise, np.ones(2), covariances
    )
    logs += (sds**2).sum(axis=1) * (width**-2 - 1) / 2
    found = draws["root 0"] @ draws["root 0"].mT
    assert_coefficient(draws["typical"][..., 0], logs, centres[:, 0], variances[:, 0])
    assert_same_distribution(np.sqrt(found[..., 1, 1]), sds[:, 1], logs)
    assert_same_distribution(found[..., 0, 1] / np.sqrt(found[..., 0, 0] * found[..., 1, 1]), correlations, logs)


def test_the_gibbs_step_keeps_the_prior_and_the_gradient_is_that_of_its_density():
    rng, prior = np.random.default_rng(0), Covariance(np.array([0, 1, 0, 0]), 0.5)
    root = np.tile(0.4 * np.eye(4), (2000, 1, 1))
    for _ in range(60):
        effects = rng.standard_normal((2000, 1, 4)) @ root.mT
        root = prior.given(rng, root, np.linalg.inv(root @ root.mT), effects)
    sds, matrices = np.linalg.norm(root, axis=2), root @ root.mT
    assert (
        stats.kstest(sds[:, 2], stats.halfnorm(scale=0.5).cdf).statistic < 0.06 and not matrices[:, 1, [0, 2, 3]].any()
    )
    assert stats.kstest(matrices[:, 3, 2] / sds[:, 3] / sds[:, 2], stats.uniform(-1, 2).cdf).statistic < 0.06

    def density(coordinates):
        own = prior.root(coordinates)
        normal = stats.multivariate_normal(cov=own @ own.T).logpdf(effects[:5, 0]).sum()
        return normal + prior.log_prior(coordinates, own, np.linalg.inv(own @ own.T))

    at = rng.normal(0, 0.5, 7)
    found = prior.gradient(at, prior.root(at), np.linalg.inv(prior.root(at)), effects[:5, 0].T @ effects[:5, 0], 5)
    expected = [(density(at + step) - density(at - step)) / 2e-6 for step in 1e-6 * np.eye(7)]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_an_interrupted_run_resumes_to_the_same_draws(tmp_path):
    means, journal = np.arange(8.0).reshape(4, 2) / 8, Journal(tmp_path)

    def interrupt(share):
        if share > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(line_sampler(means, 0.2), journal, interrupt, 400)
    journal.write()
    resumed, whole = (run(line_sampler(means, 0.2), kept, draws=400)[0] for kept in (Journal(tmp_path), None))
    assert Journal(tmp_path).resumed
    np.testing.assert_array_equal(resumed["root 0"], whole["root 0"])


@cache
def crossed():
    """Six people see eight items, half of which are hard. Its effect is common to everyone."""
    rng = np.random.default_rng(1)
    person, item = (labels.ravel() for labels in np.indices((6, 8)))
    y = 0.8 * (item % 2) + 0.7 * rng.standard_normal(6)[person] + 0.9 * rng.standard_normal(8)[item]
    table = pd.DataFrame({"participant": person, "item": 10 + item**2, "hard": item % 2, "y": rng.normal(y, 1)})
    return table, toys.fit(toys.normal(), table, vary="mu ~ hard + (1 | participant) + (1 | item)")


def assert_two_groupings(fit, table, grouping, fixed):
    sds = 2 * prior_draws(1024, 2)[0]
    covariances = (
        first**2 * indicators(table["participant"]) + second**2 * indicators(table[grouping]) for first, second in sds
    )
    logs, means, variances = closed_form(table["y"].to_numpy(), fixed, np.full(fixed.shape[1], 2.0), covariances)
    assert_coefficient(named(fit, "typical(mu)"), logs, means[:, 0], variances[:, 0])
    assert_same_distribution(named(fit, "sd(mu)"), sds[:, 0], logs)
    assert_same_distribution(named(fit, f"sd over {grouping}(mu)"), sds[:, 1], logs)
    assert not toys.warned(fit, "not_converged") and not toys.warned(fit, "low_ess")
    return logs, means, variances


@pytest.mark.slow
def test_crossed_items_and_a_common_effect_match_the_closed_form():
    table, fit = crossed()
    logs, means, variances = assert_two_groupings(fit, table, "item", np.column_stack([np.ones(48), table["hard"]]))
    assert_coefficient(named(fit, "typical(mu: hard 1 vs 0)"), logs, means[:, 1], variances[:, 1])
    assert fit.method == "Group" and ("mu", "hard 1 vs 0", "sd") not in fit.population().index
    assert fit.population().index.get_level_values("quantity")[:3].tolist() == ["typical", "sd", "sd over item"]
    typical = fit.predict({"hard": [0]}, average=True)["y"].item()
    assert typical == pytest.approx(toys.draws(fit, "mu").mean(), abs=0.08)
    easy = fit.predict({"hard": [0], "item": [10]}, average=True)["y"].item()
    assert easy - typical == pytest.approx(float(next(iter(fit.tree["items"].values()))[..., 0].mean()), abs=0.08)
    assert list(fit.tree["items"]["item"].values[:3]) == ["10", "11", "14"]
    with pytest.raises(cogfit.CogfitError, match="Use Group"):
        toys.fit(toys.normal(), table, cogfit.Exact(), vary="mu ~ hard + (1 | participant)")


@pytest.mark.slow
def test_people_within_sites_match_the_closed_form():
    rng, person = np.random.default_rng(2), np.repeat(np.arange(12), 6)
    y = 2 * rng.standard_normal(4)[person // 3] + 1.5 * rng.standard_normal(12)[person]
    table = pd.DataFrame({"participant": person, "site": person // 3, "y": rng.normal(y, 1)})
    fit = toys.fit(toys.normal(), table, GROUP, vary="mu ~ (1 | participant) + (1 | site)")
    assert_two_groupings(fit, table, "site", np.ones((72, 1)))


@cache
def retest(shuffled):
    rng = np.random.default_rng(0)
    levels = rng.multivariate_normal([0, 0.5], [[1, 0.8], [0.8, 1]], 60)
    if shuffled:
        levels[:, 1] = rng.permutation(levels[:, 1])
    person, session, _ = (labels.ravel() for labels in np.indices((60, 2, 4)))
    table = pd.DataFrame({"participant": person, "session": session + 1, "y": rng.normal(levels[person, session], 1)})
    formula = "mu ~ C(session) + (0 + C(session) | participant)"
    return np.corrcoef(levels.T)[0, 1], table, toys.fit(toys.normal(), table, GROUP, vary=formula)


@pytest.mark.parametrize("shuffled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_reliability_is_free_of_trial_noise_and_is_lost_when_sessions_are_shuffled(shuffled):
    truth, _, fit = retest(shuffled)
    ((_, row),) = fit.correlations().iterrows()
    assert (row["first"], row["second"]) == ("mu@session[1]", "mu@session[2]")
    assert abs(row["mean"] - truth) < 2.5 * row["sd"] < 0.45 and row["r_hat"] <= 1.01 and row["ess"] >= 400
    names = ["sd(mu@session[2])", "cor(mu@session[1], mu@session[2])"]
    assert list(arviz_stats.summary(fit.to_arviz(), var_names=names).index) == names


def test_the_population_is_the_next_persons_prior_with_its_correlations():
    _, table, fit = retest(False)
    model = cogfit.vary(toys.normal(), "mu ~ C(session)", table).with_priors(fit.population_prior())
    people = model.priors.sample(np.random.default_rng(0), 20_000)
    first, second = people["mu"], people["mu"] + people["mu~session[2]"]
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(fit.correlations()["mean"][0], abs=0.04)
    typical, sd = named(fit, "typical(mu@session[2])"), named(fit, "sd(mu@session[2])")
    assert second.mean() == pytest.approx(typical.mean(), abs=0.04)
    assert second.var() == pytest.approx(np.mean(sd**2) + typical.var(), rel=0.06)


@pytest.mark.slow
def test_the_next_persons_prior_covers_the_studys_ages_and_is_not_that_of_a_newborn():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    ages = np.linspace(20, 70, 40)
    levels = 0.05 * ages + 0.3 * rng.standard_normal(40)
    table = pd.DataFrame({"participant": person, "age": ages[person], "y": rng.normal(levels[person], 1)})
    fit = toys.fit(toys.normal(), table, GROUP, vary="mu ~ age + (1 | participant)")
    people = toys.normal().with_priors(fit.population_prior()).priors.sample(rng, 20_000)["mu"]
    assert people.mean() == pytest.approx(levels.mean(), abs=0.2)
    assert people.std() == pytest.approx(levels.std(), rel=0.2)


@pytest.mark.slow
def test_the_shares_of_a_discrete_parameter_match_quadrature():
    """y ~ N(mu + 1.5 side, 1), where mu is common to everyone, and each person's side is 0 or 1."""
    priors = {"mu": dist.Normal(0.0, 1.0), "side": dist.Bernoulli(0.5)}
    model = toys.gaussian(lambda params, design: params["mu"] + 1.5 * params["side"], lambda design: 1.0, priors=priors)
    means = np.random.default_rng(0).normal(1.5 * (np.arange(20) < 6), 0.5)
    table = pd.DataFrame({"participant": np.repeat(range(20), 4), "y": np.repeat(means, 4) + np.tile([-1, 1], 40)})
    fit = toys.fit(model, table, vary="mu ~ 1")
    mu, share = (grid.ravel() for grid in np.meshgrid(np.linspace(-2.5, 2, 300), np.linspace(0.0025, 0.9975, 200)))
    each = [
        weight[:, None] * stats.norm.pdf(means, mu[:, None] + shift, 0.5)
        for weight, shift in ((1 - share, 0), (share, 1.5))
    ]
    logs = np.log(each[0] + each[1]).sum(axis=1) - mu**2 / 2
    assert_same_distribution(named(fit, "share(side: 1)"), share, logs)
    assert_same_distribution(named(fit, "typical(mu)"), mu, logs)
    expected = special.softmax(logs) @ (each[1] / (each[0] + each[1]))
    np.testing.assert_allclose(fit.probabilities().query("value == 1")["probability"], expected, atol=0.1)
    assert fit.population_prior()["side"].probs[1] == pytest.approx(toys.moments(share, logs)[0], abs=0.03)


def test_an_item_that_changes_what_is_learned_is_refused():
    table = toys.learner().simulate(trials=24, participants=3).assign(item=lambda rows: rows.index % 4)
    with pytest.raises(cogfit.CogfitError, match="change what a person learns"):
        toys.fit(toys.learner(), table, vary="rate ~ (1 | participant) + (1 | item)")


@pytest.mark.slow
def test_two_tasks_are_correlated_as_two_sessions_are():
    table = retest(False)[1]
    first, second = (rows.drop(columns="session") for _, rows in table.groupby("session"))
    second = second.query("participant >= 5").iloc[::-1]
    fits = cogfit.fit_tasks({"a": (toys.normal(), first), "b": (toys.normal(100), second)}, GROUP, verbose=False)
    means = np.column_stack([rows.groupby("participant")["y"].mean().reindex(range(60)) for rows in (first, second)])
    seen = ~np.isnan(means.ravel())
    even = stats.qmc.Sobol(3, seed=0).random(2048)
    sds, correlations = 0.5 + 1.2 * even[:, :2], 2 * even[:, 2] - 1
    matrices = 4 * sds[:, :, None] * sds[:, None] * (np.eye(2) + correlations[:, None, None] * (1 - np.eye(2)))
    covariances = (np.kron(np.eye(60), matrix)[seen][:, seen] for matrix in matrices)
    logs, centres, variances = closed_form(
        2 * means.ravel()[seen], np.tile(2 * np.eye(2), (60, 1))[seen], np.full(2, 2.0), covariances
    )
    logs -= (sds**2).sum(axis=1) / 8
    toys.assert_close(named(fits["b"], "cor(a: mu, b: mu)"), *toys.moments(correlations, logs), 150)
    assert_coefficient(named(fits["b"], "typical(mu)") / 100, logs, centres[:, 1], variances[:, 1])
    assert len(fits["b"].summary()) == 55 and fits["a"].correlations()["second"].tolist() == ["b: mu"]
    with pytest.raises(cogfit.CogfitError, match="did another task"):
        cogfit.fit_tasks(
            {"a": (toys.normal(), first), "b": (toys.normal(), first.eval("participant = participant + 99"))}
        )


def assert_population(fit, table, fixed, names):
    """A random intercept and common coefficients, where the likelihood is learned and so a little off."""
    sds = np.linspace(0.01, 5, 200)
    covariances = (sd**2 * indicators(table["participant"]) for sd in sds)
    logs, means, variances = closed_form(table["y"].to_numpy(), fixed, np.full(len(names), 2.0), covariances)
    logs -= sds**2 / 8
    for name, mean, variance in zip(names, means.T, variances.T, strict=True):
        centre, spread = toys.moments(mean, logs)
        toys.assert_close(named(fit, name), centre, np.sqrt(spread**2 + toys.moments(variance, logs)[0]), 100)
    toys.assert_close(named(fit, "sd(mu)"), *toys.moments(sds, logs), 60)


@pytest.mark.slow
def test_a_black_box_gives_the_population_of_the_closed_form_and_is_compared_with_other_models(tmp_path):
    rng, person = np.random.default_rng(3), np.repeat(np.arange(8), 6)
    table = pd.DataFrame({"participant": person, "y": rng.normal(rng.normal(1, 0.8, 8)[person], 1)})
    box = toys.box(priors={"mu": dist.Normal(0.0, 2.0)}, independent_trials=False)
    fit = toys.fit(box, table, cogfit.Group(budget=2000), workers=1)
    assert_population(fit, table, np.ones((48, 1)), ["typical(mu)"])

    noisy = toys.gaussian(lambda params, design: params["mu"], lambda design: 3.0, priors=dict(box.priors))
    fits = {name: toys.fit(it, table, GROUP) for name, it in {"same": toys.normal(), "noisy": noisy}.items()}
    fit.save(tmp_path / "box.nc")
    with pytest.raises(cogfit.CogfitError, match="with its model"):
        cogfit.compare_models(fits | {"box": cogfit.Fit.load(tmp_path / "box.nc")})
    found = cogfit.compare_models(fits | {"box": cogfit.Fit.load(tmp_path / "box.nc", box)}).table["elpd"]
    # A normal model's mean and SD are sufficient, so its statistics tell the models apart as its trials do.
    exact = cogfit.compare_models(fits, "people").table["elpd"]
    assert abs(found["box"] - found["same"]) < 4
    assert 0.5 < (found["box"] - found["noisy"]) / (exact["same"] - exact["noisy"]) < 1.5


@pytest.mark.slow
def test_many_people_share_a_network_on_which_formulas_act():
    rng, (person, trial) = np.random.default_rng(4), (labels.ravel() for labels in np.indices((12, 16)))
    table = pd.DataFrame({"participant": person, "x": trial % 2})
    table["y"] = rng.normal(rng.normal(1, 0.8, 12)[person] + 0.7 * table["x"], 1)
    box, formula = toys.box(priors={"mu": dist.Normal(0.0, 2.0)}), "mu ~ x + (1 | participant)"
    fit = toys.fit(box, table, cogfit.Group(budget=400, draws=2000), vary=formula, workers=1)
    assert_population(fit, table, np.column_stack([np.ones(192), table["x"]]), ["typical(mu)", "typical(mu~x)"])
    exact = toys.fit(toys.normal(), table, GROUP, vary=formula)
    assert cogfit.compare_models({"learned": fit, "exact": exact}).table["behind"].max() < 3
    assert isinstance(fit.model, cogfit.BlackBox) and len(fit.predict({"x": [0, 1]}, participant=0)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("moving", [[1.0, 0.0], [0.0, 1.0]], ids=["mostly Gaussian", "mostly in a pool"])
def test_people_with_two_modes_match_quadrature_under_the_costlier_moves(moving):
    """Each person's data fit two values, one of them narrowly. No single Gaussian can propose both."""
    rng, sds = np.random.default_rng(0), np.array([0.25, 0.12])
    modes = np.linspace(-2, 2, 8)[:, None] + [-0.5, 0.5]
    kinds = Kinds(np.zeros((1, 1)), np.zeros((1, 0)), np.zeros(0), np.zeros(0))
    ones, log_prior = np.ones((8, 1, 1)), lambda typical: -(typical[:, 0] ** 2) / 2
    structure = Structure(np.zeros((8, 1)), ones, np.eye(1), np.zeros(1), np.arange(1), kinds, (), log_prior)

    def log_likelihood(points):
        return np.logaddexp.reduce(-(((points - modes) / sds) ** 2) / 2 - np.log(sds), axis=-1)

    sampler = Sampler(structure, log_likelihood, 1.0, 0.8)
    tuning.try_harder(
        sampler, rng, {name: values.swapaxes(0, 1) for name, values in run(sampler, draws=400)[0].items()}
    )
    sampler.moving, kept = np.array(moving), []
    for _ in range(800):
        sampler.sweep(rng)
        kept.append((sampler.typical.ravel(), sampler.people.root.ravel()))
    typical, roots = np.swapaxes(kept, 0, 1)
    mu, sd = (grid.ravel() for grid in np.meshgrid(np.linspace(-2.5, 2.5, 300), np.linspace(0.005, 3, 300)))
    each = stats.norm.pdf(modes, mu[:, None, None], np.hypot(sd[:, None, None], sds)).sum(axis=-1)
    logs = np.log(each + 1e-300).sum(axis=1) - (mu**2 + sd**2) / 2
    assert_same_distribution(typical, mu, logs)
    assert_same_distribution(roots, sd, logs)


@pytest.mark.slow
def test_a_likelihood_that_32_bits_would_spoil_is_scored_in_64():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(4), 400)
    y = rng.normal(np.array([-1.0, 0.0, 0.5, 1.5])[person], 1)
    far = toys.gaussian(lambda params, design: 3e7 + params["mu"], lambda design: 1.0, priors={"mu": dist.Normal(0, 2)})
    found = toys.fit(far, pd.DataFrame({"participant": person, "y": 3e7 + y}), cogfit.Group(draws=400)).summary()
    np.testing.assert_allclose(found["mean"], y.reshape(4, 400).mean(axis=1), atol=0.03)
    np.testing.assert_allclose(found["sd"], 0.05, rtol=0.3)


@pytest.mark.slow
def test_one_of_gives_the_share_who_use_each_strategy():
    def noise(sd):
        return toys.gaussian(lambda params, design: params["mu"], lambda design: sd, priors={"mu": dist.Normal(0, 1)})

    rng, person = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    table = pd.DataFrame({"participant": person, "y": rng.normal(0.3, np.where(person < 9, 0.5, 2.0))})
    fit = toys.fit(cogfit.one_of({"calm": noise(0.5), "wild": noise(2.0)}), table, GROUP)
    toys.assert_close(named(fit, "share(model: calm)"), stats.beta(10, 4).mean(), stats.beta(10, 4).std(), EFFECTIVE)
    assert fit.correlations().empty and fit.population_prior()["model"].names == ("calm", "wild")


@pytest.mark.slow
@pytest.mark.parametrize("centre", [0.0, 0.25])
def test_a_population_that_could_as_well_have_the_other_sign_has_both_by_their_mass(centre):
    """The data say only that the square of each person's root is about 4. The prior makes one sign likelier."""
    model = toys.gaussian(lambda params, design: params["root"] ** 2, lambda design: 1.0, priors=ROOT)
    table = model.simulate({"root": 2.0}, trials=40, participants=8)
    fit = toys.fit(model.with_priors(root=dist.Normal(centre, 1.0)), table, GROUP)
    draws = named(fit, "typical(root)")
    assert abs((draws > 0).mean() - special.expit(4 * centre)) < 0.09 and abs(abs(draws) - 2).max() < 0.5
    assert toys.warned(fit, "population_modes") and not toys.warned(fit, "not_converged")
    assert ((toys.draws(fit, "root") > 0) == (draws > 0)[:, None]).mean() > 0.99
    if not centre:
        sound = toys.fit(model.with_priors(root=dist.HalfNormal(2.0)), table, cogfit.Group(draws=400))
        assert not toys.warned(sound, "population_modes")


@pytest.mark.slow
def test_two_components_whose_labels_can_switch_do_so_for_everyone_together():
    def log_likelihood(outcome, params, design):
        return jnp.logaddexp(*(-(((outcome["y"] - params[name]) / 0.3) ** 2) / 2 for name in "ab"))

    def simulate(key, params, design):
        side, noise = jax.random.normal(key, (2,))
        return {"y": jnp.where(side > 0, params["a"], params["b"]) + 0.3 * noise}

    priors, outcomes = dict.fromkeys("ab", dist.Normal(0.0, 2.0)), {"y": cogfit.Real()}
    model = cogfit.Model(simulate, priors=priors, outcomes=outcomes, log_likelihood=log_likelihood)
    table = model.with_priors(a=dist.Normal(-1.0, 0.2), b=dist.Normal(2.0, 0.2)).simulate(trials=40, participants=12)
    fit = toys.fit(model, table, GROUP)
    assert abs((named(fit, "typical(a)") < named(fit, "typical(b)")).mean() - 0.5) < 0.12
    assert named(fit, "sd(a)").mean() < 0.4 and toys.warned(fit, "population_modes")
