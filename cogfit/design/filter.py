"""`Filter`: a posterior that is kept up to date, trial by trial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32, in_chunks
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry, in_order
from cogfit.simulation.stepping import History

DRAWS, SPREAD_DRAWS = 4000, 4096


class Filter(ABC):
    """Pure functions of one person's belief, and compiled ways to run them.

    Attributes:
        name: the fitting method, in a `Fit`.
        in_step: whether many people run faster together than in turn. They do not if a step has loops that end
            when they are ready.
    """

    name: str
    in_step = True

    def __init__(self, model: BaseModel) -> None:
        self.model = model
        self.compiled: dict[Any, Callable[..., Any]] = {}

    @abstractmethod
    def begin(self, key: jax.Array) -> Any:
        """The belief before any trial."""

    @abstractmethod
    def update(self, key: jax.Array, belief: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """The belief after a trial, which was lost unless `seen`."""

    @abstractmethod
    def sample(self, key: jax.Array, belief: Any, count: int) -> jax.Array:
        """Equally weighted points, shaped (count, size)."""

    def impossible(self, belief: Any) -> jax.Array:
        """How many trials were passed over, because no parameters could have produced them."""
        return jnp.zeros((), int)

    def log_likelihood(self, histories: History) -> Callable[[np.ndarray], np.ndarray]:
        """The log likelihood of points, up to a constant, given several histories of a person's independent trials."""
        raise NotImplementedError(f"{self.name} takes one history at a time.")

    def spread(self, belief: Any) -> Params:
        """Each parameter's posterior SD. It always uses the same random numbers, since with new ones after each
        trial some estimate would dip under a target early."""
        points = self.sample(jax.random.key(0), belief, SPREAD_DRAWS)
        draws = in_order(self.model, jax.vmap(self.model.priors.traceable())(points)[0], jnp)
        return {name: values.std(axis=0) for name, values in draws.items()}

    def follow(self, key: jax.Array, history: History, each: Callable[..., Any] = lambda key, belief: None) -> Any:
        """The belief after a history, and `each(key, belief)` after every trial."""

        def step(belief: Any, row: tuple[jax.Array, History]) -> tuple[Any, Any]:
            belief = self.update(row[0][0], belief, *row[1])
            return belief, each(row[0][1], belief)

        keys = jax.random.split(key, (len(history.seen) + 1, 2))
        return jax.lax.scan(step, self.begin(keys[0, 0]), (keys[1:], history))

    def posterior(self, history: History, seed: int) -> tuple[Params, int]:
        """Draws after one person's history, and the number of impossible trials in it."""

        def final(seed: jax.Array, history: History) -> tuple[jax.Array, jax.Array]:
            follow_key, sample_key = jax.random.split(jax.random.key(seed))
            belief, _ = self.follow(follow_key, history)
            return self.sample(sample_key, belief, DRAWS), self.impossible(belief)

        points, impossible = self.compiled.setdefault("final", compiled_32(final))(np.uint32(seed), history)
        return self.model.priors.from_points(np.asarray(points, float)), int(impossible)

    def courses(self, histories: History, seeds: np.ndarray, count: int) -> Params:
        """Many people's draws after each trial, shaped (people, trials, count, ...)."""
        natural = self.model.priors.traceable()

        def draws(key: jax.Array, belief: Any) -> Params:
            return jax.vmap(natural)(self.sample(key, belief, count))[0]

        return self._after_each(count, draws, histories, seeds)

    def spreads(self, histories: History, seeds: np.ndarray) -> Params:
        """Many people's `spread` after each trial, shaped (people, trials, ...)."""
        return self._after_each("spread", lambda key, belief: self.spread(belief), histories, seeds)

    def _after_each(self, name: Any, each: Callable[..., Params], histories: History, seeds: np.ndarray) -> Params:
        function = over_people(lambda row: self.follow(jax.random.key(row[0]), row[1], each)[1], self.in_step)
        found = self.compiled.setdefault(name, function)((seeds, histories))
        return {name: found[name] for name in self.model.priors}


def over_people(function: Callable[..., Any], in_step: bool) -> Callable[..., Any]:
    """Compile `function(row, *shared)` for any number of rows, to be run together or in turn."""
    if in_step:
        batched = compiled_32(lambda rows, *shared: jax.vmap(lambda row: function(row, *shared))(rows))
    else:
        batched = compiled_32(lambda rows, *shared: jax.lax.map(lambda row: function(row, *shared), rows))

    def call(rows: Any, *shared: Any) -> Any:
        alone = len(jax.tree.leaves(rows)[0]) == 1
        return in_chunks(batched, rows, 1 if alone else 64 if in_step else 4, *shared)

    return call


def relabelled(key: jax.Array, symmetry: Symmetry, points: jax.Array) -> jax.Array:
    """Return points shaped (count, size), each under random labels."""
    if len(symmetry.orders) == 1:
        return points
    labels = jax.random.randint(key, (1, 1, len(points)), 0, len(symmetry.orders))
    return jnp.take_along_axis(jnp.stack(symmetry.images(points.T)), labels, axis=0)[0].T
