"""`ParticleFilter`: the exact posterior after each trial, fast enough for a live experiment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.filter import Doubts, Filter, aligned, relabelled
from cogfit.errors import CogfitError
from cogfit.inference.particles import Evaluate, Particles, Sampler, Tempering, effective_size, systematic
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import stepper_with, usable_rate
from cogfit.simulation.stepping import History, Person, blanks

PARTICLES = 2048
MOST_STAGES, MOST_SWEEPS = 30, 12
STRATUM = 16
"""The first particles are every 16th of a sorted stock of draws from the prior."""


class ParticleBelief(NamedTuple):
    """A posterior after some trials.

    Attributes:
        points: (particle, size), unconstrained parameters.
        log_weights: (particle,).
        log_density: (particle,), the log prior plus the log likelihood of the trials so far.
        people: each particle as a simulated person, with any state that the trials have left.
        history: the first `trials` of it have been run.
        impossible: how many of those no particle could have produced.
        guessing: see `Doubts`.
    """

    points: jax.Array
    log_weights: jax.Array
    log_density: jax.Array
    people: Person
    history: History
    trials: jax.Array
    impossible: jax.Array
    guessing: jax.Array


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


class CompiledSampler(Sampler):
    """The sampler in JAX. A live session is replayed from its log, so its use of random numbers must not change."""

    xp = jnp

    def __init__(self, model: BaseModel, count: int) -> None:
        size = model.priors.size
        super().__init__(count, 2 + size / 2, MOST_SWEEPS * max(1, size // 4), MOST_STAGES, model.priors)
        self.symmetry = Symmetry.of(model)
        self._scales = model.priors.standardisation[1].astype(np.float32)

    def split(self, key: Any, count: int) -> Any:
        """See `Sampler`."""
        return jax.random.split(key, count)

    def uniform(self, key: Any, shape: tuple[int, ...]) -> Any:
        """See `Sampler`."""
        return jax.random.uniform(key, shape)

    def resample(self, key: Any, log_weights: Any) -> Any:
        """See `Sampler`."""
        return resample(key, log_weights, self.count)

    def loop(self, unfinished: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        """See `Sampler`."""
        return jax.lax.while_loop(unfinished, step, state)

    def largest_step(self, state: Tempering) -> Any:
        """See `Sampler`. It tries a ladder of steps at once."""
        steps = (1 - state.inverse_temperature) * 0.6 ** jnp.arange(28.0)
        sizes = jax.vmap(lambda step: effective_size(state.log_weights + step * state.particles.likelihood, jnp))(steps)
        enough = sizes >= 0.4 * self.count
        return steps[jnp.where(enough.any(), enough.argmax(), -1)]

    def move(
        self, key: Any, particles: Particles, inverse_temperature: Any, evaluate: Evaluate
    ) -> tuple[Particles, Any]:
        """See `Sampler`. Under a symmetry they stay in one mirror image, or their differences would be too large."""
        if len(self.symmetry.orders) == 1:
            return super().move(key, particles, inverse_temperature, evaluate)
        reference = particles.points[(particles.prior + inverse_temperature * particles.likelihood).argmax()]

        def evaluate_within(points: jax.Array) -> Particles:
            found = evaluate(points)
            _, within = aligned(self.symmetry, self._scales, points, reference, jnp)
            return found._replace(prior=jnp.where(within, found.prior, -jnp.inf))

        points, _ = aligned(self.symmetry, self._scales, particles.points, reference, jnp)
        return super().move(key, particles._replace(points=points), inverse_temperature, evaluate_within)


class ParticleFilter(Filter):
    """Sequential Monte Carlo that takes in one trial at a time. Most trials only reweight the particles."""

    name = "ParticleFilter"
    in_step = False

    def __init__(
        self, model: BaseModel, trials: int, particles: int = PARTICLES, lapses: float = 0.0, as_released: bool = False
    ) -> None:
        """`as_released` adds up log likelihoods as release 0.3.0 did, which is slower and rounds otherwise."""
        super().__init__(model)
        self._as_released = as_released
        self.trials, self.lapses = trials, usable_rate(model, lapses)
        self.stepper, self.sampler = stepper_with(model, lapses), CompiledSampler(model, particles)
        self._guesses = Guesses.of(model) if self.lapses else None
        self.natural = model.priors.traceable()
        stock = model.priors.sample_points(np.random.default_rng(0), STRATUM * particles).astype(np.float32)
        self._stock = stock[np.argsort(stock[:, 0])]

    def begin(self, key: jax.Array) -> ParticleBelief:
        """See `Filter`."""
        rows = STRATUM * jnp.arange(self.sampler.count) + jax.random.randint(key, (), 0, STRATUM)
        points = jnp.asarray(self._stock)[rows]
        params, prior = jax.vmap(self.natural)(points)
        prior = _finite(prior)
        log_weights = jnp.where(prior > -jnp.inf, 0.0, prior)
        blank = blanks(self.model.designs), blanks(self.model.outcomes), False
        history = History(*jax.tree.map(lambda code: jnp.full(self.trials, code), blank))
        if block := self.model.reset_on:
            history.designs.setdefault(block, jnp.zeros(self.trials, int))
        people, zero = jax.vmap(self.stepper.start)(params), jnp.zeros((), int)
        return ParticleBelief(points, log_weights, prior, people, history, zero, zero, jnp.zeros(()))

    def update(
        self, key: jax.Array, belief: ParticleBelief, design: Params, outcome: Params, seen: jax.Array
    ) -> ParticleBelief:
        """See `Filter`."""
        stepper, index = self.stepper, jnp.arange(self.trials)
        design = {name: design.get(name, codes[-1]) for name, codes in belief.history.designs.items()}
        # Trials still to come repeat this one, so that replaying them starts no new block.
        designs, outcomes = jax.tree.map(
            lambda old, new: jnp.where(index >= belief.trials, new, old), belief.history[:2], (design, outcome)
        )
        past = History(designs, outcomes, belief.history.seen)

        @jax.vmap
        def replay(point: jax.Array) -> tuple[Person, jax.Array]:
            params, prior = self.natural(point)
            if self._as_released:
                person, log_likelihoods = stepper.replay(params, past)
            else:
                person, log_likelihoods = stepper.replay_first(params, past, belief.trials)
            return person, _finite(prior + log_likelihoods.sum())

        @jax.vmap
        def log_likelihood(person: Person) -> jax.Array:
            return _finite(stepper.score(person, design, outcome))

        def evaluate(points: jax.Array) -> Particles:
            people, log_density = replay(points)
            return Particles(points, log_density, log_likelihood(people))

        people = belief.people
        if block := self.model.block_column:
            # Particles hold the state of one block, so that of a block which comes back is replayed.
            labels = past.designs[block]
            returns = (labels[belief.trials - 1] != design[block]) & (past.seen & (labels == design[block])).any()
            people = jax.lax.cond(returns, lambda: replay(belief.points)[0], lambda: belief.people)
        latest = log_likelihood(people)
        possible = (belief.log_weights + latest).max() > -jnp.inf
        counts = seen & possible
        guessing = belief.guessing
        if self._guesses:
            predicted = jax.nn.logsumexp(jax.nn.log_softmax(belief.log_weights) + latest)
            guessing += jnp.where(counts, self._guesses.log_density(design, outcome) - predicted, 0.0)
        particles = Particles(belief.points, belief.log_density, jnp.where(counts, latest, 0.0))
        state = self.sampler.temper(Tempering(key, particles, belief.log_weights), evaluate)

        moved, log_weights = state.particles, self.sampler.final_weights(state)
        before = jax.lax.cond(state.stages > 0, lambda: replay(moved.points)[0], lambda: people)
        return ParticleBelief(
            moved.points,
            log_weights - log_weights.max(),
            moved.prior + moved.likelihood,
            jax.vmap(lambda person: stepper.advance(person, design, outcome, seen))(before),
            past._replace(seen=past.seen | ((index == belief.trials) & counts)),
            belief.trials + 1,
            belief.impossible + (seen & ~possible),
            guessing,
        )

    def sample(self, key: jax.Array, belief: ParticleBelief, count: int) -> jax.Array:
        """See `Filter`."""
        resample_key, label_key = jax.random.split(key)
        points = belief.points[resample(resample_key, belief.log_weights, count)]
        return relabelled(label_key, self.sampler.symmetry, points)

    def doubts(self, belief: ParticleBelief) -> Doubts:
        """See `Filter`."""
        if not self.lapses:
            return Doubts(belief.impossible)
        weights = jax.nn.softmax(belief.log_weights)
        lapse_rate = jnp.where(weights > 0, weights * belief.people.lapse_rate, 0.0).sum()
        return Doubts(belief.impossible, belief.guessing, lapse_rate / self.lapses)


def particle_filter(
    model: BaseModel, trials: int, particles: int = PARTICLES, lapses: float = 0.0, as_released: bool = False
) -> ParticleFilter:
    """Return the model's filter, which is compiled once."""
    name = f"filter {trials} {particles} {lapses:g} {as_released}"
    if name not in model.compiled or model.compiled[name].model is not model:
        model.compiled[name] = ParticleFilter(model, trials, particles, lapses, as_released)
    return model.compiled[name]


def resample(key: jax.Array, log_weights: jax.Array, count: int) -> jax.Array:
    """Return the rows of systematic resampling. The offset keeps clear of the ends, where 32 bits would round."""
    return systematic(jax.random.uniform(key, minval=0.001, maxval=0.999), log_weights, count, jnp)


def _finite(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(values), values, -jnp.inf)
