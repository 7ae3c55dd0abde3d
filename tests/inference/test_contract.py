"""Every method against posteriors that are known exactly.

Each is held to four standard errors of the number of independent draws that it should be worth.
"""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from tests import toys


class Learned:
    """`Exact` on a likelihood that is learned from the simulator alone."""

    def fit(self, model, data, run):
        learned = cogfit.learn_likelihood(model, data, budget=6000, seed=run.seed, verbose=False, checkpoint=False)
        return cogfit.Exact().fit(learned, data, run)


class Shared:
    """An estimator that is trained once, as `Amortised` trains one for many people."""

    def fit(self, model, data, run):
        return cogfit.amortise(model, data, budget=12_000, seed=run.seed, verbose=False, checkpoint=False).fit(
            model, data, run
        )


class Alike:
    """`Group` on one person's trials, dealt to three people who can hardly differ. Each has the whole posterior."""

    def fit(self, model, data, run):
        (whole,), people = data.datasets, []
        for person in range(3):
            rows = np.arange(person, whole.schedule.trials, 3)
            outcomes = {name: codes[rows] for name, codes in whole.outcomes.items()}
            own = {"outcomes": outcomes, "scored": whole.scored[rows], "places": whole.places[rows]}
            people.append(replace(whole, participant=person, schedule=whole.schedule.take(rows), **own))
        tree = cogfit.Group(spread=1e-3).fit(model, replace(data, datasets=tuple(people)), run).to_arviz()
        for group in ("posterior", "point_estimate"):
            tree[group] = tree[group].to_dataset().isel(participant=0, drop=True)
        return cogfit.Fit(tree)


WORTH = {
    cogfit.Exact(sampler="nuts"): 600,
    cogfit.Exact(sampler="particles"): 600,
    cogfit.Exact(): 1000,
    cogfit.Bolfi(surrogate="likelihood"): 400,
    cogfit.SmcAbc(20_000): 300,
    cogfit.Bolfi(): 80,
}
NAMES = ["nuts", "particles", "importance", "algorithm 1", "smc-abc", "bolfi"]
QUICK = [pytest.param(method, id=name) for method, name in zip(WORTH, NAMES, strict=True)]
AMORTISED, LEARNED, GROUP = Shared(), Learned(), Alike()
SNL = pytest.param(cogfit.Snl(), id="snl", marks=pytest.mark.slow)
WORTH |= {cogfit.Snl(): 60, AMORTISED: 60, LEARNED: 60, GROUP: 200}
NETWORKS = [
    SNL,
    pytest.param(AMORTISED, id="amortised", marks=pytest.mark.slow),
    pytest.param(LEARNED, id="learned", marks=pytest.mark.slow),
]

every_method = pytest.mark.parametrize(
    "method", [*QUICK, *NETWORKS, pytest.param(GROUP, id="group", marks=pytest.mark.slow)]
)
every_method_for_one_person = pytest.mark.parametrize("method", [*QUICK, *NETWORKS])
every_method_for_summaries = pytest.mark.parametrize("method", [*QUICK, SNL])


@every_method
def test_a_normal_mean(method):
    y = np.random.default_rng(0).normal(1.0, 1, 40)
    result = toys.fit(toys.normal(), pd.DataFrame({"y": y}), method)
    toys.assert_close(toys.draws(result, "mu"), *toys.normal_posterior(y), WORTH[method])
    assert result.warnings == []


@every_method
def test_a_skewed_posterior(method):
    assert_skewed(toys.fit(toys.coin(), pd.DataFrame({"heads": [1] * 3 + [0] * 27}), method), WORTH[method])


@every_method_for_summaries
def test_a_skewed_posterior_from_a_count(method):
    assert_skewed(toys.fit(toys.coin(), pd.DataFrame({"heads_count": [3], "n": [30]}), method), WORTH[method])


def assert_skewed(result, effective):
    sample, truth = toys.draws(result, "p"), stats.beta(4, 28)
    toys.assert_close(sample, truth.mean(), truth.std(), effective)
    assert stats.skew(sample) > 0.3 and sample.min() > 0


@every_method
def test_the_prior_counts(method):
    model = toys.coin().with_priors(p=dist.Beta(20.0, 5.0))
    truth = stats.beta(20 + 12, 5 + 8)
    sample = toys.draws(toys.fit(model, pd.DataFrame({"heads": [1] * 12 + [0] * 8}), method), "p")
    toys.assert_close(sample, truth.mean(), truth.std(), WORTH[method])


@every_method_for_summaries
def test_a_standard_error_sets_the_weight_in_place_of_n(method):
    table = pd.DataFrame({"heads_mean": [0.4], "heads_mean_se": [0.05], "n": [100_000]})
    sample = toys.draws(toys.fit(toys.coin(), table, method), "p")
    toys.assert_close(sample, 0.4, 0.05, min(WORTH[method], 300))


@every_method_for_summaries
def test_pooled_people_are_as_uncertain_as_their_means(method):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"subject": np.repeat(range(20), 30), "y": rng.normal(np.repeat(rng.normal(0, 1, 20), 30), 1)})
    model = cogfit.Model(
        toys.normal().simulator,
        priors=toys.normal().priors,
        outcomes={"y": cogfit.Real()},
        log_likelihood=toys.normal().log_likelihood,
        summaries=["mean"],
    )
    means = table.groupby("subject")["y"].mean()
    toys.assert_close(toys.draws(toys.fit(model, table, method, pool=True), "mu"), means.mean(), means.sem(), 80)


@every_method
def test_a_change_of_units_leaves_the_posterior_unchanged(method):
    table = pd.DataFrame({"y": np.random.default_rng(0).normal(1.0, 1, 40)})
    plain, scaled = (toys.draws(toys.fit(toys.normal(scale), table, method), "mu") / scale for scale in (1.0, 1e4))
    toys.assert_close(scaled, plain.mean(), plain.std(), WORTH[method] / 2)


@every_method_for_one_person
def test_someone_who_always_picks_one_option_disturbs_nobody(method):
    ordinary = pd.DataFrame({"participant": "b", "heads": [1, 0, 0] * 10})
    others = [pd.DataFrame({"participant": "a", "heads": heads}) for heads in ([1] * 30, [0, 1] * 15)]
    first, second = (toys.fit(toys.coin(), pd.concat([other, ordinary]), method) for other in others)
    np.testing.assert_array_equal(toys.draws(first, "p", participant="b"), toys.draws(second, "p", participant="b"))
    truth = stats.beta(31, 1)
    # The posterior is nearly exponential, and such a distribution's SD is four times as hard to estimate.
    toys.assert_close(toys.draws(first, "p", participant="a"), truth.mean(), truth.std(), WORTH[method] / 4)


@every_method_for_one_person
def test_two_modes_are_both_kept(method):
    normal = toys.normal()
    model = cogfit.Model(
        lambda key, params, design: normal.simulator(key, {"mu": params["root"] ** 2}, design),
        priors={"root": dist.Uniform(-3.0, 3.0)},
        outcomes=normal.outcomes,
        log_likelihood=lambda outcome, params, design: normal.log_likelihood(
            outcome, {"mu": params["root"] ** 2}, design
        ),
    )
    y, grid = np.random.default_rng(0).normal(3.0, 1, 30), np.linspace(0, 3, 3000)
    result = toys.fit(model, pd.DataFrame({"y": y}), method)
    sample = toys.draws(result, "root")
    if method == cogfit.Exact(sampler="nuts"):
        # A chain cannot pass between the modes, so NUTS has to say that it failed.
        assert toys.warned(result, "not_converged") or toys.warned(result, "missed_mode")
    else:
        assert 0.3 < (sample > 0).mean() < 0.7
    centre, spread = toys.moments(grid, -15 * (grid**2 - y.mean()) ** 2)
    if method is AMORTISED:
        # With most seeds a network leaves a few draws in a thousand between the modes, and those would decide the SD.
        is_stray = abs(abs(sample) - centre) > 5 * spread
        assert is_stray.mean() < 0.015
        sample = sample[~is_stray]
    toys.assert_close(abs(sample), centre, spread, min(WORTH[method], 100))


@every_method
def test_a_vector_parameter_with_names_in_the_order_declared(method):
    def mean(params, design):
        return params["z_weights"][design["arm"]] + params["a_shift"] * (design["arm"] == 2)

    model = cogfit.Model(
        lambda key, params, design: {"y": mean(params, design) + jax.random.normal(key)},
        priors={"z_weights": dist.Normal(0.0, 2.0).expand([2]), "a_shift": dist.Normal(0.0, 2.0)},
        designs={"arm": cogfit.Integer(0, 1)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: dist.Normal(mean(params, design), 1.0).log_prob(outcome["y"]),
        summaries=["mean"],
    )
    table = model.simulate({"z_weights": [-1.0, 2.0], "a_shift": 0.0}, trials=60)
    result = toys.fit(model, table, method)
    assert list(result.summary().index) == ["z_weights[0]", "z_weights[1]", "a_shift"]
    for arm, rows in table.groupby("arm"):
        toys.assert_close(
            toys.draws(result, "z_weights")[:, arm], *toys.normal_posterior(rows["y"]), min(WORTH[method], 200)
        )
    assert toys.warned(result, "prior_unchanged", parameter="a_shift")
    assert not any("z_weights" in warning for warning in result.warnings)
