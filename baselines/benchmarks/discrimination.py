"""Telling power-law from exponential forgetting in ten stages of ten items, against an exact one-step grid.

python -m baselines.benchmarks.discrimination --participants 64
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special, stats

import cogfit
from cogfit.design.sessions import Sessions
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params

STAGES, ITEMS, LONGEST_LAG = 10, 10, 100
SHAPES = {"power": ((2, 1), (1, 4)), "exponential": ((2, 1), (1, 80))}
"""The two Beta priors of each model."""
LAGS = np.append(0, np.geomspace(0.25, LONGEST_LAG, 30))
COUNTS = np.arange(ITEMS + 1)
LOG_WAYS = np.log(special.comb(ITEMS, COUNTS))


def recall(form: str, a: Any, b: Any, lag: Any, xp: Any = np) -> Any:
    """The chance of recalling one item."""
    return xp.clip(a * xp.exp(-b * (xp.log1p(lag) if form == "power" else lag)), 1e-6, 1 - 1e-6)


def member(form: str) -> cogfit.Model:
    """One of the two models."""

    def simulate(key: jax.Array, params: Params, design: Params) -> Params:
        chance = recall(form, params["a"], params["b"], design["lag"], jnp)
        return {"recalled": jax.random.bernoulli(key, chance, (ITEMS,)).sum()}

    def log_likelihood(outcome: Params, params: Params, design: Params) -> jax.Array:
        chance, count = recall(form, params["a"], params["b"], design["lag"], jnp), outcome["recalled"]
        return jnp.array(LOG_WAYS.tolist())[count] + count * jnp.log(chance) + (ITEMS - count) * jnp.log1p(-chance)

    return cogfit.Model(
        simulate,
        log_likelihood=log_likelihood,
        priors={name: dist.Beta(*map(float, shape)) for name, shape in zip("ab", SHAPES[form], strict=True)},
        designs={"lag": cogfit.Real(0, LONGEST_LAG)},
        outcomes={"recalled": cogfit.Integer(0, ITEMS)},
    )


def forgetting() -> BaseModel:
    """Either of them."""
    return cogfit.one_of({form: member(form) for form in SHAPES})


class Grid:
    """The exact posterior at evenly spaced quantiles of each prior. Weights are shaped (model, point)."""

    def __init__(self, side: int = 40) -> None:
        levels = (np.arange(side) + 0.5) / side
        self.points = {
            form: [axis.ravel() for axis in np.meshgrid(*(stats.beta.ppf(levels, *shape) for shape in shapes))]
            for form, shapes in SHAPES.items()
        }
        self.prior = np.full((2, side**2), 0.5 / side**2)
        self.on_grid = np.stack([self.likelihoods(lag) for lag in LAGS])

    def likelihoods(self, lag: float) -> np.ndarray:
        """Each count's probability, shaped (model, point, count)."""
        chance = np.array([recall(form, a, b, lag) for form, (a, b) in self.points.items()])[..., None]
        return np.exp(LOG_WAYS + COUNTS * np.log(chance) + (ITEMS - COUNTS) * np.log1p(-chance))

    def gains(self, weights: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
        """The expected information about the model, at each of some lags."""
        joint = (weights[:, None] @ likelihoods)[..., 0, :]
        margins = special.entr(joint.sum(axis=-1)).sum(axis=-1) + special.entr(joint.sum(axis=-2)).sum(axis=-1)
        return margins - special.entr(joint).sum(axis=(-1, -2))

    def after(self, weights: np.ndarray, likelihoods: np.ndarray, count: int) -> np.ndarray:
        """The posterior after one more stage."""
        weights = weights * likelihoods[..., count]
        return weights / weights.sum()

    def judged(self, lags: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The gain expected of a session's lags, the most that was to be had, and the first model's probability."""
        weights, own, best = self.prior, 0.0, 0.0
        for lag, count in zip(lags, counts, strict=True):
            likelihoods = self.likelihoods(lag)
            own += self.gains(weights, likelihoods)
            best += self.gains(weights, self.on_grid).max()
            weights = self.after(weights, likelihoods, count)
        return np.array([own, best, weights[0].sum()])

    def own_session(self, rng: np.random.Generator) -> float:
        """The gain expected of the best lag at each stage, for someone from the prior."""
        weights, total = self.prior, 0.0
        person = rng.integers(2), rng.integers(self.prior.shape[1])
        for _ in range(STAGES):
            gains = self.gains(weights, self.on_grid)
            likelihoods = self.on_grid[gains.argmax()]
            weights = self.after(weights, likelihoods, rng.choice(COUNTS, p=likelihoods[person]))
            total += gains.max()
        return total


def main() -> None:
    """Print each method's information about the model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--participants", type=int, default=64)
    parser.add_argument("--budget", type=int, help="also train an Analyst, on so many simulated people")
    given = parser.parse_args()
    people = given.participants
    model, grid, rng = forgetting(), Grid(), np.random.default_rng(0)
    exact = np.array([grid.own_session(rng) for _ in range(4 * people)])
    print(f"exact grid: {exact.mean():.3f} ± {stats.sem(exact):.3f} nats")
    methods: dict[str, Any] = {"Greedy": cogfit.Greedy(interest=["model"]), "Random": cogfit.Random()}
    if given.budget:
        methods["Analyst"] = cogfit.Analyst(interest=["model"], budget=given.budget, seconds=3600)
    for name, method in methods.items():
        policy = cogfit.train(model, method, trials=STAGES)
        people = given.participants * (1 if name == "Greedy" else 8)
        histories = Sessions(policy).run(model.priors.sample(rng, people), np.arange(people))
        own, best, _ = np.array(list(map(grid.judged, histories.designs["lag"], histories.outcomes["recalled"]))).T
        share = own.mean() / best.mean()
        print(
            f"{name}: {own.mean():.3f} ± {stats.sem(own):.3f} nats; {share:.1%} ± "
            f"{stats.sem(own - share * best) / best.mean():.1%} of what the best lag would gain after the same answers"
        )


if __name__ == "__main__":
    main()
