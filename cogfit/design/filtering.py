"""`ParticleFilter`: the exact posterior after each trial, fast enough for a live experiment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.tracking import Filter
from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.stepping import History, Person, Stepper, blanks

PARTICLES = 2048
MOST_STAGES, MOST_SWEEPS = 30, 12


class Particles(NamedTuple):
    """Weighted points. `known` is the log prior plus the log likelihood of the first `trials` of `history`."""

    points: jax.Array
    log_weights: jax.Array
    known: jax.Array
    people: Person
    history: History
    trials: jax.Array
    impossible: jax.Array


class _Moving(NamedTuple):
    """Particles while a trial is taken in. `new` is its log likelihood."""

    points: jax.Array
    known: jax.Array
    new: jax.Array


def has_filter(model: BaseModel) -> bool:
    """Whether a model has the compiled likelihood that a filter needs."""
    return isinstance(model, Model) and model.log_likelihood is not None


def require_likelihood(
    method: str, model: BaseModel, advice: str = "Use Analyst, Fixed or Random, which need only the simulator."
) -> None:
    """Refuse a model that has no compiled likelihood."""
    if not has_filter(model):
        lack = "has none" if model.log_likelihood is None else "is a BlackBox"
        raise CogfitError(f"{method} needs a cogfit.Model with a log_likelihood, and {model.name} {lack}. {advice}")


class ParticleFilter(Filter):
    """Reweights its particles on each trial. When too few count, it resamples them and makes Metropolis moves.

    A trial that is too sharp to take at once is taken in stages, by raising an inverse temperature.
    """

    name = "ParticleFilter"
    in_step = False

    def __init__(self, model: BaseModel, trials: int, particles: int = PARTICLES) -> None:
        super().__init__(model)
        self.trials, self.particles = trials, particles
        self.stepper, self.symmetry = Stepper(model), Symmetry.of(model)
        self.natural = model.priors.traceable()
        self._stock = model.priors.sample_points(np.random.default_rng(0), 16 * particles).astype(np.float32)
        self._stock = self._stock[np.argsort(self._stock[:, 0])]

    def begin(self, key: jax.Array) -> Particles:
        """See `Filter`."""
        points = jnp.asarray(self._stock)[16 * jnp.arange(self.particles) + jax.random.randint(key, (), 0, 16)]
        params, prior = jax.vmap(self.natural)(points)
        blank = blanks(self.model.designs), blanks(self.model.outcomes), False
        history = History(*jax.tree.map(lambda code: jnp.full(self.trials, code), blank))
        if block := self.model.reset_on:
            history.designs.setdefault(block, jnp.zeros(self.trials, int))
        zero = jnp.zeros((), int)
        prior = _finite(prior)
        weights = jnp.where(prior > -jnp.inf, 0.0, prior)
        return Particles(points, weights, prior, jax.vmap(self.stepper.start)(params), history, zero, zero)

    def update(self, key: jax.Array, belief: Particles, design: Params, outcome: Params, seen: jax.Array) -> Particles:
        """See `Filter`."""
        stepper, index = self.stepper, jnp.arange(self.trials)
        design = {name: design.get(name, codes[-1]) for name, codes in belief.history.designs.items()}
        # Trials still to come repeat this one, so that replaying them starts no new block.
        trials = jax.tree.map(
            lambda old, new: jnp.where(index >= belief.trials, new, old), belief.history[:2], (design, outcome)
        )
        past = History(trials[0], trials[1], belief.history.seen)

        def evaluate(point: jax.Array) -> tuple[Person, jax.Array, jax.Array]:
            params, prior = self.natural(point)
            person, scores = stepper.replay(params, past)
            return person, _finite(prior + scores.sum()), _finite(stepper.score(person, design, outcome))

        def stage(carry: Any) -> Any:
            key, moving, log_weights, inverse_temperature, stages = carry
            key, resample_key, move_key = jax.random.split(key, 3)
            step = self._largest_step(log_weights, moving.new, 1 - inverse_temperature)
            rows = resample(resample_key, log_weights + step * moving.new, self.particles)
            moving = self._move(
                move_key, jax.tree.map(lambda it: it[rows], moving), inverse_temperature + step, evaluate
            )
            return key, moving, jnp.zeros_like(log_weights), inverse_temperature + step, stages + 1

        def too_few(carry: Any) -> jax.Array:
            _, moving, log_weights, inverse_temperature, stages = carry
            return (_effective(log_weights + _raised(moving.new, 1 - inverse_temperature)) < self.particles / 2) & (
                stages < MOST_STAGES
            )

        if block := self.model.block_column:
            # Particles hold the state of one block, so that of a block which comes back is replayed.
            labels = past.designs[block]
            returns = (labels[belief.trials - 1] != design[block]) & (past.seen & (labels == design[block])).any()
            replayed = jax.lax.cond(returns, lambda: jax.vmap(evaluate)(belief.points)[0], lambda: belief.people)
            belief = belief._replace(people=replayed)
        new = _finite(jax.vmap(lambda person: stepper.score(person, design, outcome))(belief.people))
        possible = (belief.log_weights + new).max() > -jnp.inf
        first = (
            key,
            _Moving(belief.points, belief.known, jnp.where(seen & possible, new, 0.0)),
            belief.log_weights,
            0.0,
            0,
        )
        _, moving, log_weights, inverse_temperature, stages = jax.lax.while_loop(too_few, stage, first)
        people = jax.lax.cond(stages > 0, lambda: jax.vmap(evaluate)(moving.points)[0], lambda: belief.people)
        log_weights += _raised(moving.new, 1 - inverse_temperature)
        return Particles(
            moving.points,
            log_weights - log_weights.max(),
            moving.known + moving.new,
            jax.vmap(lambda person: stepper.advance(person, design, outcome, seen))(people),
            past._replace(seen=past.seen | ((index == belief.trials) & seen & possible)),
            belief.trials + 1,
            belief.impossible + (seen & ~possible),
        )

    def sample(self, key: jax.Array, belief: Particles, count: int) -> jax.Array:
        """See `Filter`."""
        resample_key, label_key = jax.random.split(key)
        return relabelled(label_key, self.symmetry, belief.points[resample(resample_key, belief.log_weights, count)])

    def impossible(self, belief: Particles) -> jax.Array:
        """See `Filter`."""
        return belief.impossible

    def aligned(self, points: jax.Array, reference: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each point under the labels that bring it nearest to `reference`, and whether it had those already."""
        images = jnp.stack(self.symmetry.images(points.T))
        distances = (
            ((images - reference[:, None]) * self.model.priors.standardisation[1].astype("f")[:, None]) ** 2
        ).sum(axis=1)
        nearest = distances.argmin(axis=0)
        return jnp.take_along_axis(images, nearest[None, None], axis=0)[0].T, nearest == 0

    def _largest_step(self, log_weights: jax.Array, new: jax.Array, most: jax.Array) -> jax.Array:
        """About the largest rise in inverse temperature that leaves 40% of the particles counting."""
        steps = most * 0.6 ** jnp.arange(28.0)
        enough = jax.vmap(lambda step: _effective(log_weights + step * new))(steps) >= 0.4 * self.particles
        return steps[jnp.where(enough.any(), enough.argmax(), -1)]

    def _move(self, key: jax.Array, moving: _Moving, inverse_temperature: jax.Array, evaluate: Any) -> _Moving:
        """Add the difference of two particles, at mixed scales, to some or all of a particle's coordinates.

        Under a symmetry they stay in one of its mirror images, or the differences would be far too large.
        """
        count, size = moving.points.shape
        reference, symmetric = (
            moving.points[(moving.known + inverse_temperature * moving.new).argmax()],
            len(self.symmetry.orders) > 1,
        )
        moving = moving._replace(points=self.aligned(moving.points, reference)[0]) if symmetric else moving

        def sweep(carry: Any) -> Any:
            key, moving, made, sweeps = carry
            key, draw_key = jax.random.split(key)
            u = jax.random.uniform(draw_key, (5 + size, count))
            first, second = (moving.points[(row * count).astype(int) % count] for row in u[:2])
            scale = jnp.where(u[2] < 0.1, 1.0, 1.7 / size**0.5 * 0.05 ** (u[2] ** 2))
            touched = (u[5:] < jnp.maximum(2 * u[3], u[5:].min(axis=0) + 1e-6)).T
            # The jitter lets particles that have collapsed onto one point spread out again.
            jitter = 10 ** (-2 - 4 * u[3])[:, None] * (u[5:].T * 1024 % 1 - 0.5)
            points = moving.points + touched * (scale[:, None] * (first - second) + jitter)
            proposed = _Moving(points, *jax.vmap(evaluate)(points)[1:])
            accepted = jnp.log(u[4]) < proposed.known - moving.known + inverse_temperature * (proposed.new - moving.new)
            accepted &= self.aligned(points, reference)[1] if symmetric else True
            moving = jax.tree.map(lambda new, old: jnp.where(accepted, new.T, old.T).T, proposed, moving)
            return key, moving, made + accepted.mean(), sweeps + 1

        def more(carry: Any) -> jax.Array:
            return (carry[2] < 2 + size / 2) & (carry[3] < MOST_SWEEPS * max(1, size // 4))

        return jax.lax.while_loop(more, sweep, (key, moving, 0.0, 0))[1]


def resample(key: jax.Array, log_weights: jax.Array, count: int) -> jax.Array:
    """Systematic resampling: each row about as often as its weight asks."""
    cumulative = jnp.cumsum(jnp.exp(log_weights - log_weights.max()))
    places = (jax.random.uniform(key, minval=0.001, maxval=0.999) + jnp.arange(count)) / count * cumulative[-1]
    return jnp.minimum(jnp.searchsorted(cumulative, places), len(cumulative) - 1)


def relabelled(key: jax.Array, symmetry: Symmetry, points: jax.Array) -> jax.Array:
    """Points shaped (count, size), each under random labels."""
    if len(symmetry.orders) == 1:
        return points
    labels = jax.random.randint(key, (1, 1, len(points)), 0, len(symmetry.orders))
    return jnp.take_along_axis(jnp.stack(symmetry.images(points.T)), labels, axis=0)[0].T


def _effective(log_weights: jax.Array) -> jax.Array:
    weights = jnp.exp(log_weights - log_weights.max())
    return weights.sum() ** 2 / (weights**2).sum()


def _raised(log_likelihood: jax.Array, inverse_temperature: Any) -> jax.Array:
    return jnp.where(inverse_temperature > 0, inverse_temperature * log_likelihood, 0.0)


def _finite(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(values), values, -jnp.inf)
