"""Small models whose posteriors are known, shared by the tests."""

from contextlib import contextmanager
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit.design.sessions import Sessions
from cogfit.report import tables


def fit(*arguments, **options):
    return cogfit.fit(*arguments, **{"verbose": False, **options})


def sampler_of(result):
    return tables.about(result.tree, "diagnostics")[0]["Sampler"].split(",")[0]


def draws(result, name, **coords):
    values = result.to_arviz()["posterior"][name].sel(coords).values
    return values.reshape(-1, *values.shape[2:])


@contextmanager
def warns(*codes):
    with pytest.warns(cogfit.CogfitWarning) as raised:
        yield
    assert set(codes) <= {getattr(item.message, "code", None) for item in raised}


def missed(result, column):
    """That column of each summary statistic that a fit's misfit warnings name."""
    return [summary[column] for warning in warnings(result, "misfit") for summary in warning.details["worst"]]


def warnings(result, code):
    """The warnings with this code."""
    return [warning for warning in result.warnings if warning.code == code]


def warned(result, code, **fields):
    """Whether a fit has a warning with this code, and with any participant or parameter that is named."""
    rows = result.diagnostics().to_dict("records")
    return any(row == row | fields for row in rows if row["code"] == code)


@cache
def normal(scale=1.0):
    """y ~ N(mu / scale, 1), with mu / scale ~ N(0, 2^2)."""
    return cogfit.Model(
        lambda key, params, design: {"y": params["mu"] / scale + jax.random.normal(key)},
        priors={"mu": dist.Normal(0.0, 2.0 * scale)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design: dist.Normal(params["mu"] / scale, 1.0).log_prob(outcome["y"]),
    )


def normal_posterior(y):
    precision = len(y) + 1 / 4
    return np.sum(y) / precision, precision**-0.5


@cache
def coin():
    """heads ~ Bernoulli(p), with p ~ U(0, 1)."""
    return cogfit.Model(
        lambda key, params, design: {"heads": jax.random.bernoulli(key, params["p"])},
        priors={"p": dist.Uniform(0.0, 1.0)},
        outcomes={"heads": cogfit.Binary()},
        log_likelihood=lambda outcome, params, design: jnp.log(
            jnp.where(outcome["heads"], params["p"], 1 - params["p"])
        ),
    )


def noisy_mean(rng, params, designs):
    return {"y": rng.normal(params["mu"], 1.0, len(designs["trial"]))}


def box(simulator=noisy_mean, **declared):
    """A black box with mu ~ U(0, 1)."""
    defaults = {"priors": {"mu": dist.Uniform(0.0, 1.0)}, "outcomes": {"y": cogfit.Real()}, "independent_trials": True}
    return cogfit.BlackBox(simulator, **defaults | declared)


@cache
def learner():
    """A two-armed bandit with a delta rule, whose values start again in each block."""

    def logit(params, values):
        return 5.0 * (values[1] - values[0])

    def choose(key, params, design, values):
        first, second = jax.random.split(key)
        choice = jax.random.bernoulli(first, jax.nn.sigmoid(logit(params, values)))
        return {"choice": choice, "reward": jax.random.bernoulli(second, jnp.where(choice, 0.7, 0.3))}

    def update(values, params, design, outcome):
        return values.at[outcome["choice"]].add(params["rate"] * (outcome["reward"] - values[outcome["choice"]]))

    def log_likelihood(outcome, params, design, values):
        return jax.nn.log_sigmoid((2 * outcome["choice"] - 1) * logit(params, values))

    return cogfit.Model(
        choose,
        priors={"rate": dist.Uniform(0.0, 1.0)},
        outcomes={"choice": cogfit.Binary(), "reward": cogfit.Binary()},
        log_likelihood=log_likelihood,
        state=cogfit.State(lambda params: jnp.full(2, 0.5), update, reset_on="block"),
    )


def learner_scores(table, rates):
    """The learner's log likelihood in plain NumPy, shaped (trials, rates). An empty choice is a lost trial."""
    scores, block = [], None
    for row in table.itertuples():
        if row.block != block:
            values, block = np.full((2, len(rates)), 0.5), row.block
        if np.isnan(row.choice):
            scores.append(np.zeros(len(rates)))
            continue
        choice = int(row.choice)
        scores.append(-np.logaddexp(0, -(2 * choice - 1) * 5 * (values[1] - values[0])))
        values[choice] += rates * (row.reward - values[choice])
    return np.array(scores)


def moments(grid, log_density):
    """The mean and SD by quadrature."""
    weights = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights))


def assert_close(sample, mean, sd, effective):
    """Centre and spread, each within four standard errors of `effective` independent draws."""
    assert abs(sample.mean() - mean) < 4 * sd / np.sqrt(effective)
    assert abs(np.log(sample.std() / sd)) < 4 / np.sqrt(2 * effective)


def train(*arguments, **options):
    return cogfit.train(*arguments, **{"verbose": False, **options})


def gaussian(mean, sd, likelihood=True, **declared):
    """y ~ N(mean(params, design, *state), sd(design, *state)^2)."""

    def simulate(key, params, design, *state):
        return {"y": mean(params, design, *state) + sd(design, *state) * jax.random.normal(key)}

    def log_likelihood(outcome, params, design, *state):
        return jax.scipy.stats.norm.logpdf(outcome["y"], mean(params, design, *state), sd(design, *state))

    return cogfit.Model(
        simulate, outcomes={"y": cogfit.Real()}, log_likelihood=log_likelihood if likelihood else None, **declared
    )


@cache
def line(likelihood=True):
    """y ~ N(a + b x, 0.5^2), with standard normal a and b."""
    return gaussian(
        lambda params, design: params["a"] + params["b"] * design["x"],
        lambda design: 0.5,
        likelihood,
        priors={"a": dist.Normal(0.0, 1.0), "b": dist.Normal(0.0, 1.0)},
        designs={"x": cogfit.Real(-1, 1)},
    )


def line_posterior(x, y):
    """The mean and covariance of a and b."""
    rows = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(np.eye(2) + rows.T @ rows / 0.25)
    return covariance @ rows.T @ np.asarray(y) / 0.25, covariance


@cache
def rasch():
    return cogfit.catalog.rasch()


@cache
def rasch_policy(kind):
    """A policy for ten items. The Analyst's training is a fraction of the default."""
    # The exact posteriors that judge these allow for no lapses.
    analyst, greedy = cogfit.Analyst(budget=100_000, lapses=0), cogfit.Greedy(lapses=0)
    methods = {"analyst": analyst, "greedy": greedy, "random": cogfit.Random()}
    return train(rasch(), methods[kind], trials=10, checkpoint=False)


def rasch_moments(difficulty, correct):
    """The posterior mean and variance of ability by quadrature, for trials along the last axis."""
    grid = np.linspace(-10, 10, 201)
    logits = (grid - np.asarray(difficulty)[..., None]) * (2 * np.asarray(correct)[..., None] - 1)
    weights = np.exp(-np.logaddexp(0, -logits).sum(axis=-2) - grid**2 / 8)
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights @ grid, weights @ grid**2 - (weights @ grid) ** 2


def sessions(policy, people, seed=0):
    """Simulated people from the prior, and their histories."""
    params = policy.model.priors.sample(np.random.default_rng(seed), people)
    return params, Sessions(policy).run(params, seed + np.arange(people))


def answer_all(experiment, ability=1.0):
    """A person who gets exactly the items below their ability."""
    while not experiment.done:
        experiment.tell({"correct": experiment.ask()["difficulty"] < ability})
    return experiment


class Staircase:
    """A design method from outside the package, in plain Python."""

    def __init__(self, step=1.0):
        self.step = step

    def train(self, model, trials, run):
        return Stairs(model, trials, self.step)

    def restore(self, model, trials, arrays):
        return Stairs(model, trials, float(arrays["step"]))


class Stairs(cogfit.Policy):
    def __init__(self, model, trials, step):
        super().__init__(model, trials)
        self.step = step

    def start(self, seed):
        return 0.0

    def propose(self, state):
        return {"difficulty": state}

    def observe(self, state, design, outcome):
        move = 0 if outcome is None else self.step * (2 * outcome["correct"] - 1)
        return float(np.clip(design["difficulty"] + move, -6, 6))

    def arrays(self):
        return {"step": np.array(self.step)}


def race(rng, params, designs):
    """A choice, then a time that depends on it and is cut at a deadline, and a count."""
    right = rng.random(len(designs["ease"])) < 1 / (1 + np.exp(-params["skill"] * designs["ease"]))
    time = np.exp(params["pace"] - 0.4 * right + 0.5 * rng.standard_normal(len(right)))
    return {"right": right, "time": np.minimum(time, 2.0), "blinks": rng.poisson(1 + params["skill"], len(right))}


@cache
def racer():
    return cogfit.BlackBox(
        race,
        priors={"skill": dist.Uniform(0.0, 3.0), "pace": dist.Normal(0.0, 0.3)},
        designs={"ease": cogfit.Real(0, 1)},
        outcomes={"right": cogfit.Binary(), "time": cogfit.Real(0, 2, unit="s"), "blinks": cogfit.Integer(0)},
        independent_trials=True,
    )
