"""`Filter`: a posterior that is kept up to date, trial by trial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32, in_chunks
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.stepping import History

DRAWS, LAST_DRAWS = 4000, 1024


class Course(NamedTuple):
    """Many people's posteriors.

    Attributes:
        draws: (people, trials, draws, ...), each parameter after each trial.
        last: (people, draws, size), unconstrained parameters after the last.
    """

    draws: Params
    last: np.ndarray


class Doubts(NamedTuple):
    """What a filter has found amiss in a person's trials. The last two need a filter with `lapses`.

    Attributes:
        impossible: how many were passed over, because no parameters could have produced them.
        guessing: the log Bayes factor for guessing on every trial, against the model.
        lapsing: the probability that this is one of the people who lapse.
    """

    impossible: Any = 0
    guessing: Any = 0.0
    lapsing: Any = 0.0


class Filter(ABC):
    """Pure functions of one person's belief, and compiled ways to run them.

    Attributes:
        name: the fitting method, in a `Fit`.
        in_step: whether many people run faster together than in turn. They do not if a step has loops that end
            when they are ready.
        lapses: the lapse rate that its likelihood allows for.
    """

    name: str
    in_step = True
    lapses = 0.0

    def __init__(self, model: BaseModel) -> None:
        self.model = model
        self.compiled: dict[Any, Any] = {}

    @abstractmethod
    def begin(self, key: jax.Array) -> Any:
        """The belief before any trial."""

    @abstractmethod
    def update(self, key: jax.Array, belief: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """The belief after a trial, which was lost unless `seen`."""

    @abstractmethod
    def sample(self, key: jax.Array, belief: Any, count: int) -> jax.Array:
        """Equally weighted points, shaped (count, size)."""

    def doubts(self, belief: Any) -> Doubts:
        """What is amiss in the trials so far."""
        return Doubts()

    def log_likelihoods(self, histories: History) -> Callable[[np.ndarray], np.ndarray]:
        """From points to their log likelihoods, up to constants, for each of several histories: (point, history)."""
        raise NotImplementedError(f"{self.name} takes one history at a time.")

    def follow(self, key: jax.Array, history: History, each: Callable[..., Any] = lambda key, belief: None) -> Any:
        """The belief after a history, and `each(key, belief)` after every trial."""

        def step(belief: Any, row: tuple[jax.Array, History]) -> tuple[Any, Any]:
            belief = self.update(row[0][0], belief, *row[1])
            return belief, each(row[0][1], belief)

        keys = jax.random.split(key, (len(history.seen) + 1, 2))
        return jax.lax.scan(step, self.begin(keys[0, 0]), (keys[1:], history))

    def posterior(self, history: History, seed: int) -> tuple[Params, Doubts]:
        """Draws after one person's history, and what is amiss in it."""

        def final(seed: jax.Array, history: History) -> tuple[jax.Array, Doubts]:
            follow_key, sample_key = jax.random.split(jax.random.key(seed))
            belief, _ = self.follow(follow_key, history)
            return self.sample(sample_key, belief, DRAWS), self.doubts(belief)

        points, doubts = self.compiled.setdefault("final", compiled_32(final))(np.uint32(seed), history)
        return self.model.priors.from_points(np.asarray(points, float)), Doubts(*(it.item() for it in doubts))

    def courses(self, histories: History, seeds: np.ndarray, count: int) -> Course:
        """Return many people's posteriors, with `count` draws after each trial."""
        natural = self.model.priors.traceable()

        def draws(key: jax.Array, belief: Any) -> Params:
            return jax.vmap(natural)(self.sample(key, belief, count))[0]

        def course(person: tuple[jax.Array, History]) -> tuple[Params, jax.Array]:
            seed, history = person
            key = jax.random.key(seed)
            belief, found = self.follow(key, history, draws)
            return found, self.sample(jax.random.fold_in(key, 2**31 - 2), belief, LAST_DRAWS)

        found, last = self.compiled.setdefault(count, over_people(course, self.in_step))((seeds, histories))
        return Course({name: found[name] for name in self.model.priors}, last)


def over_people(function: Callable[..., Any], in_step: bool) -> Callable[..., Any]:
    """Compile `function(row, *shared)` for any number of rows, to be run together or in turn."""

    def together(rows: Any, *shared: Any) -> Any:
        return jax.vmap(lambda row: function(row, *shared))(rows)

    def alone(rows: Any, *shared: Any) -> Any:
        result = function(jax.tree.map(lambda leaf: leaf[0], rows), *shared)
        return jax.tree.map(lambda leaf: leaf[None], result)

    batched = compiled_32(together if in_step else alone)

    def call(rows: Any, *shared: Any) -> Any:
        many = len(jax.tree.leaves(rows)[0]) > 1
        return in_chunks(batched, rows, 64 if in_step and many else 1, *shared)

    return call


def relabelled(key: jax.Array, symmetry: Symmetry, points: jax.Array) -> jax.Array:
    """Return points shaped (count, size), each under random labels."""
    if len(symmetry.orders) == 1:
        return points
    labels = jax.random.randint(key, (1, 1, len(points)), 0, len(symmetry.orders))
    return jnp.take_along_axis(jnp.stack(symmetry.images(points.T)), labels, axis=0)[0].T


def aligned(symmetry: Symmetry, scales: np.ndarray, points: Any, reference: Any, xp: Any = np) -> tuple[Any, Any]:
    """Return each point under the labels that bring it nearest to `reference`, and whether it had those already.

    `scales` are those of the priors' standardisation, and `xp` is NumPy or jax.numpy.
    """
    images = xp.stack(symmetry.images(points.T))
    distances = (((images - reference[:, None]) * scales[:, None]) ** 2).sum(axis=1)
    nearest = distances.argmin(axis=0)
    return xp.take_along_axis(images, nearest[None, None], axis=0)[0].T, nearest == 0
