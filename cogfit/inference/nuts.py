"""NumPyro's No-U-Turn sampler, compiled once for all participants and run in pieces that can be resumed."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats
from numpyro.infer.hmc import hmc

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.likelihood import Terms
from cogfit.inference.particles import resample
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import CHAINS
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import ONE_THREAD, compiled
from cogfit.model.compiled import Model
from cogfit.progress import Report
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Journal, fingerprint

WARMUP, PIECE = 500, 20
CANDIDATES = 512
HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.01, 400


class Chains:
    """The compiled sampler for one `potential(point, data)`."""

    def __init__(self, potential: Callable[[jax.Array, Any], jax.Array], warmup: int, accepted: float) -> None:
        self.warmup, self._accepted = warmup, accepted
        self._init, self._kernel = hmc(potential_fn_gen=lambda data: lambda point: potential(point, data))
        self._start, self._advance = compiled(self._first_state), compiled(self._piece, ONE_THREAD)

    def run(
        self, starts: np.ndarray, data: Any, rng: np.random.Generator, kept: Journal, draws: int, report: Report
    ) -> Iterator[Arrays]:
        """Each draw's `point` and statistics, shaped (chains, draws, ...). Each further turn gives as many more."""
        seeds = rng.integers(2**31, size=len(starts))
        parts: list[Arrays] = []
        with jax.enable_x64(True):
            data = jax.device_put(data)
            states = [self._start(at, jax.random.PRNGKey(seed), data) for at, seed in zip(starts, seeds, strict=True)]

        def advance(state: Any) -> Any:
            with jax.enable_x64(True):
                return jax.block_until_ready(self._advance(state, data))

        def compute() -> Arrays:
            # The first chain goes alone in the first piece, so that one thread compiles.
            first = [] if parts else [advance(states[0])]
            with ThreadPoolExecutor(min(len(states), os.cpu_count() or 1)) as pool:
                following, records = zip(*first, *pool.map(advance, states[len(first) :]), strict=True)
            return to_arrays(following) | jax.tree.map(lambda *chains: np.stack(chains), *records)

        for turn in count(1):
            while len(parts) * PIECE < (total := self.warmup + turn * draws):
                arrays = kept.remember(fingerprint(seeds, "nuts", len(parts)), compute)
                with jax.enable_x64(True):
                    states = from_arrays(states, arrays)
                parts.append({name: values for name, values in arrays.items() if not name.startswith("leaf")})
                report(min(1.0, len(parts) * PIECE / total))
            yield {n: np.concatenate([part[n] for part in parts], axis=1)[:, self.warmup : total] for n in parts[0]}

    def _first_state(self, point: jax.Array, key: jax.Array, data: Any) -> Any:
        state = self._init(
            point,
            self.warmup,
            target_accept_prob=self._accepted,
            trajectory_length=None,
            model_args=(data,),
            rng_key=key,
        )
        # Weakly typed leaves would make the first piece compile apart from the rest.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)

    def _piece(self, state: Any, data: Any) -> tuple[Any, dict[str, jax.Array]]:
        def one(state: Any, _: None) -> tuple[Any, dict[str, jax.Array]]:
            state = self._kernel(state, model_args=(data,))
            record = {
                "point": state.z,
                "diverging": state.diverging,
                "energy": state.energy,
                "n_steps": state.num_steps,
            }
            return state, record

        return jax.lax.scan(one, state, length=PIECE)


def convergence(points: np.ndarray, diverging: np.ndarray, advice: str) -> tuple[list[Diagnostic], dict[str, Any]]:
    """Warnings and diagnostics for points shaped (chains, draws, size). `advice` says what else to try."""
    by_chain, diverged, warnings = points.transpose(2, 0, 1), int(diverging.sum()), []
    r_hat, effective = float(np.max(array_stats.rhat(by_chain))), float(np.min(array_stats.ess(by_chain)))
    if not r_hat <= HIGHEST_R_HAT:
        warnings.append(Diagnostic("not_converged", r_hat=r_hat, advice=advice))
    if effective < min(FEWEST_EFFECTIVE, diverging.size / 10):
        warnings.append(Diagnostic("low_ess", ess=effective))
    if diverged:
        warnings.append(Diagnostic("divergences", count=diverged, advice=advice))
    found = {"Highest R-hat": round(r_hat, 3), "Effective draws": round(effective), "Divergences": diverged}
    return warnings, {"Sampler": "NUTS"} | found


class Nuts:
    """The sampler for one person of one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._at = model.priors.traceable()
        self._gradient = compiled(jax.value_and_grad(self._potential))
        self._chains = Chains(self._potential, WARMUP, 0.9)

    @classmethod
    def of(cls, model: Model) -> "Nuts":
        """The model's sampler, which is compiled once."""
        if "nuts" not in model.compiled:
            model.compiled["nuts"] = cls(model)
        return model.compiled["nuts"]

    def has_gradient(self, problem: Problem) -> bool:
        """Whether the likelihood's gradient exists, and says how the likelihood really changes.

        It is tried at draws from the prior.
        """
        priors, rng = self.model.priors, np.random.default_rng(0)
        points, direction = priors.sample_points(rng, 16), rng.standard_normal((16, priors.size))
        try:
            with jax.enable_x64(True):
                slopes = np.array([self._gradient(point, problem.terms.padded())[1] for point in points])
        except (ValueError, NotImplementedError, TypeError):
            return False  # JAX cannot reverse a while loop or a callback.

        def central(function: Any, step: np.ndarray) -> np.ndarray:
            return function(points + step) - function(points - step)

        likelihood = problem.at_points
        with np.errstate(invalid="ignore"):
            predicted = -(slopes * direction).sum(axis=1)
            seen = (central(likelihood, 1e-4 * direction) + central(priors.log_density, 1e-4 * direction)) / 2e-4
            # A staircase is flat wherever one looks closely, and yet changes over a longer step.
            for axis in np.eye(priors.size):
                flat, changes = central(likelihood, 1e-7 * axis) == 0, central(likelihood, 0.5 * axis) != 0
                if (flat & changes).mean() > 0.5:
                    return False
            return bool(np.isfinite(slopes).all() and np.isclose(predicted, seen, rtol=0.01, atol=0.01).all())

    def sample(self, problem: Problem, draws: int) -> Arrays:
        """See `Chains.run`."""
        candidates = self.model.priors.sample_points(problem.rng, CANDIDATES)
        scores = problem.at_points(candidates)
        # Starts are spread over the better half of the prior, so that chains in different modes disagree.
        starts = candidates[resample(problem.rng, np.where(scores >= np.median(scores), 0.0, -np.inf), CHAINS)]
        terms, kept = problem.terms.padded(), problem.simulator.journal
        return next(self._chains.run(starts, terms, problem.rng, kept, draws, problem.report))

    def _potential(self, point: jax.Array, terms: Terms) -> jax.Array:
        params, density = self._at(point)
        return -density - terms.total(self.model, params)
