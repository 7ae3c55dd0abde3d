"""NumPyro's No-U-Turn sampler, compiled once for all participants and run in pieces that can be resumed."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

from cogfit.inference.likelihood import Terms
from cogfit.inference.particles import resample
from cogfit.inference.problem import Problem
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.batching import compiled
from cogfit.model.compiled import Model
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import fingerprint

WARMUP = 500
PIECE = 100
CANDIDATES = 512


class Nuts:
    """The compiled sampler for one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._at = model.priors.traceable()
        self._init, self._kernel = hmc(potential_fn_gen=lambda terms: lambda point: self._potential(point, terms))
        self._gradient = compiled(jax.value_and_grad(self._potential))
        self._start = compiled(self._first_state)
        self._advance = compiled(self._piece)

    def has_gradient(self, problem: Problem) -> bool:
        """Whether the likelihood's gradient exists, and says how the likelihood really changes."""
        priors, rng = self.model.priors, np.random.default_rng(0)
        points, direction = priors.sample_points(rng, 16), rng.standard_normal((16, priors.size))
        try:
            with jax.enable_x64(True):
                slopes = np.array([self._gradient(point, problem.terms.padded())[1] for point in points])
        except (ValueError, NotImplementedError, TypeError):
            return False  # JAX cannot reverse a while loop or a callback.

        def central(function: Any, step: np.ndarray) -> np.ndarray:
            return function(points + step) - function(points - step)

        def likelihood(where: np.ndarray) -> np.ndarray:
            return problem.log_likelihood(priors.from_points(where))

        with np.errstate(invalid="ignore"):
            predicted = -(slopes * direction).sum(axis=1)
            seen = (central(likelihood, 1e-4 * direction) + central(priors.log_density, 1e-4 * direction)) / 2e-4
            # A staircase is flat wherever one looks closely, and yet changes over a longer step.
            for axis in np.eye(priors.size):
                flat, changes = central(likelihood, 1e-7 * axis) == 0, central(likelihood, 0.5 * axis) != 0
                if (flat & changes).mean() > 0.5:
                    return False
            return bool(np.isfinite(slopes).all() and np.isclose(predicted, seen, rtol=0.01, atol=0.01).all())

    def sample(self, problem: Problem, chains: int, draws: int) -> tuple[np.ndarray, Arrays]:
        """Points shaped (chains * draws, size), and each one's sampler statistics."""
        priors, terms = self.model.priors, problem.terms.padded()
        candidates = priors.sample_points(problem.rng, CANDIDATES)
        scores = problem.log_likelihood(priors.from_points(candidates))
        # Starts are spread over the better half of the prior, so that chains in different modes disagree.
        starts = candidates[resample(problem.rng, np.where(scores >= np.median(scores), 0.0, -np.inf), chains)]
        pieces, records = -(-(WARMUP + draws) // PIECE), []
        with jax.enable_x64(True):
            for chain, start in enumerate(starts):
                state = self._start(start, jax.random.PRNGKey(problem.rng.integers(2**31)), terms)
                parts = []
                for piece in range(pieces):

                    def compute(state: Any = state) -> Arrays:
                        following, record = self._advance(state, terms)
                        return to_arrays(following) | {name: np.asarray(values) for name, values in record.items()}

                    arrays = problem.simulator.journal.remember(
                        fingerprint(problem.simulator.seed, "nuts", chain, piece), compute
                    )
                    state = from_arrays(state, arrays)
                    parts.append({name: values for name, values in arrays.items() if not name.startswith("leaf")})
                    problem.report((chain + (piece + 1) / pieces) / chains)
                records.append(
                    {name: np.concatenate([part[name] for part in parts])[WARMUP : WARMUP + draws] for name in parts[0]}
                )
        stats = {name: np.concatenate([record[name] for record in records]) for name in records[0]}
        return stats.pop("point"), stats

    def _potential(self, point: jax.Array, terms: Terms) -> jax.Array:
        params, density = self._at(point)
        return -density - terms.total(self.model, params)

    def _first_state(self, point: jax.Array, key: jax.Array, terms: Terms) -> Any:
        state = self._init(
            point, WARMUP, target_accept_prob=0.9, trajectory_length=None, model_args=(terms,), rng_key=key
        )
        # Weakly typed leaves would make the first piece compile apart from the rest.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.asarray(leaf).dtype), state)

    def _piece(self, state: Any, terms: Terms) -> tuple[Any, dict[str, jax.Array]]:
        def one(state: Any, _: None) -> tuple[Any, dict[str, jax.Array]]:
            state = self._kernel(state, model_args=(terms,))
            return state, {
                "point": state.z,
                "diverging": state.diverging,
                "energy": state.energy,
                "n_steps": state.num_steps,
            }

        return jax.lax.scan(one, state, length=PIECE)
