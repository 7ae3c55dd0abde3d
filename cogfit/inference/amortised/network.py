"""From a person's trials to their posterior.

Each trial is encoded as the Analyst encodes it. The Analyst then updates a belief trial by trial, and over hundreds of
trials its errors would add up. Here the trials are pooled instead, twice: the second reading knows the first's result.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.inference.practice.people import People
from cogfit.learning.encoding import Encoding, options
from cogfit.learning.mixture import Mixture
from cogfit.learning.networks import Dense
from cogfit.learning.relations import OUTPUTS, Relations
from cogfit.model.spaces import Real

COMPONENTS, SLOW = 16, 0.1
GLANCE, READING, MEMORY = 16, 48, 32
LEVELS = np.array([0.5, 0.1, 0.9, 0.02, 0.05, 0.25, 0.75, 0.97, 1.0])
MOST_LEVELS, LOWEST = 6, 3
"""A continuous outcome is also given by these quantiles and its few lowest values, which no average shows well."""


class Batch(NamedTuple):
    """People, with each continuous outcome's quantiles shaped (outcomes, levels, people)."""

    people: People
    quantiles: np.ndarray


def continuous(encoding: Encoding) -> list[str]:
    """The outcomes that have quantiles."""
    return [name for name, space in encoding.model.recorded.items() if type(space) is Real]


def prepared(encoding: Encoding, people: People) -> Batch:
    """Add the quantiles. NumPy sorts twenty times as fast as XLA does."""
    last, found = np.maximum(people.scored.sum(axis=1, keepdims=True) - 1, 0), []
    places = np.hstack([np.round(last * LEVELS).astype(int), np.minimum(np.arange(LOWEST), last)])
    for name in continuous(encoding):
        values = np.where(people.scored, encoding.scaled(name, people.outcomes[name], np), np.inf)
        found.append(np.nan_to_num(np.take_along_axis(np.sort(values, axis=1), places, axis=1).T, posinf=0.0))
    return Batch(people, np.array(found, np.float32).reshape(len(found), *places.T.shape))


class Network(eqx.Module):
    """The last axis of every array inside counts people. The posterior is on the scale of `Flattening`."""

    relations: tuple[Relations, ...]
    memory: tuple[Dense, ...]
    glance: Dense
    impression: Dense
    hint: Dense
    reading: tuple[Dense, Dense]
    gathering: Dense
    blocks: tuple[tuple[Dense, Dense], ...]
    head: Dense
    log_haste: jax.Array

    def __init__(self, rng: np.random.Generator, encoding: Encoding, width: int | None = None) -> None:
        """Up to two parameters need only half the `width`, at which an update takes a third of the time."""
        model, reals = encoding.model, len(continuous(encoding))
        width = width or (64 if model.priors.size <= 2 else 128)
        counts = [encoding.step_features(names) for names, _ in encoding.steps.values()]
        self.relations = tuple(Relations(rng, count, encoding.flat) for count in counts)
        features, overall = encoding.flat + OUTPUTS * len(counts) + 3 * reals, reals * 2 * (len(LEVELS) + LOWEST) + 1
        overall += sum(map(len, _levels(encoding).values())) * (1 + 3 * reals)
        ordered = not model.independent_trials
        self.memory = (Dense(rng, features, 2 * MEMORY, 1.0), Dense(rng, MEMORY, 2 * MEMORY, 0.7)) * ordered
        features += MEMORY * ordered
        self.glance = Dense(rng, features, GLANCE, bias=0.5)
        self.impression = Dense(rng, GLANCE + overall, width, bias=0.3)
        self.hint = Dense(rng, width, READING, 0.5)
        self.reading = Dense(rng, features, READING, bias=0.5), Dense(rng, READING, READING)
        self.gathering = Dense(rng, READING + width + overall, width, 1.0)
        self.blocks = tuple((Dense(rng, width, width), Dense(rng, width, width, 0.3)) for _ in range(2))
        self.head = Dense(
            rng, width, COMPONENTS * Mixture.outputs(model.priors.size) + 3 * model.priors.size, 0.05, 0.3
        )
        self.log_haste = jnp.zeros((1, 1), jnp.float32)

    def __call__(self, encoding: Encoding, batch: Batch) -> Mixture:
        """Each person's posterior."""
        people = batch.people
        trials, known = self._features(encoding, batch)
        count = people.scored.sum(axis=1)
        weights, shape = people.scored.T / jnp.maximum(count, 1), people.scored.T.shape
        overall = jnp.concatenate([*known, jnp.log1p(count)[None] / 2 - 2])

        def pooled(values: jax.Array) -> jax.Array:
            return (jax.nn.relu(values).reshape(-1, *shape) * weights).sum(axis=1)

        impression = jax.nn.silu(self.impression(jnp.concatenate([pooled(self.glance(trials)), overall])))
        read = jax.nn.relu(self.reading[0](trials).reshape(-1, *shape) + self.hint(impression)[:, None])
        read = pooled(self.reading[1](read.reshape(READING, -1)))
        hidden = self.gathering(jnp.concatenate([read, impression, overall]))
        for first, second in self.blocks:
            hidden += second(jax.nn.silu(first(hidden)))
        size = encoding.model.priors.size
        centre, log_spread, log_size, output = jnp.split(self.head(hidden), size * np.arange(1, 4))
        mixture = Mixture.around(output, centre, jnp.minimum(log_spread, 1.0))
        # Weights that move as fast as the rest let a few components win early, and the others then learn nothing.
        # So they start slow, and gain speed, which they need to switch off a component that lies between two modes.
        log_weights = jax.nn.log_softmax(SLOW * jnp.exp(1.5 * self.log_haste) * mixture.log_weights, axis=0)
        return mixture._replace(log_weights=log_weights, log_scales=jnp.clip(mixture.log_scales + log_size - 1, -10, 2))

    def _features(self, encoding: Encoding, batch: Batch) -> tuple[jax.Array, list[jax.Array]]:
        """Each trial's features, shaped (features, trials * people), and each person's."""
        people = batch.people
        designs, outcomes = jax.tree.map(
            lambda it: it.swapaxes(0, 1).reshape(-1, *it.shape[2:]), (people.designs, people.outcomes)
        )
        numbers, sequences = encoding.parts(encoding.features(designs, outcomes))
        rows = [numbers, *(network(*it, numbers) for network, it in zip(self.relations, sequences, strict=True))]
        overall, relative = [], []
        for name, quantiles in zip(continuous(encoding), batch.quantiles, strict=True):
            # Seen against the person's own centre and spread, a shape looks the same at every scale.
            median, low, high = quantiles[:3]
            spread, values = (high - low) / 2.5 + 1e-3, encoding.scaled(name, people.outcomes[name].T, jnp)
            relative += [
                _squashed(it / spread, knee)
                for it, knee in ((values - median, 3.0), (values - low, 0.3), (values - high, 1.0))
            ]
            overall += [
                _tamed(quantiles),
                jnp.log(spread)[None] / 2,
                jnp.arcsinh(2 * (quantiles[1:] - low) / spread),
            ]
        for name, codes in _levels(encoding).items():
            # A rare response is lost in an average, so each also has its own count and means.
            mine = (abs(people.outcomes[name].T - codes[:, None, None]) <= 1e-6 * abs(codes).max()) & people.scored.T
            count = mine.sum(axis=1)
            overall += [jnp.log((count + 0.5) / (people.scored.sum(axis=1) + 1)) / 2 + 1]
            overall += [(mine * it).sum(axis=1) / (count + 1) for it in relative]
        trials = jnp.concatenate([*rows, *(it.reshape(1, -1) for it in relative)])
        return (jnp.concatenate([trials, self._remembered(trials, people)]) if self.memory else trials), overall

    def _remembered(self, trials: jax.Array, people: People) -> jax.Array:
        """What a gated recurrent layer holds before each trial. It starts again with the model's state."""

        def step(held: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
            heard, fresh, seen = row
            held = jnp.where(fresh, 0.0, held)
            gate, new = jnp.split(jnp.tanh(heard + self.memory[1](held)), 2)
            return held + seen * (gate + 1) / 2 * (new - held), held

        heard = self.memory[0](trials).reshape(-1, *people.seen.T.shape).swapaxes(0, 1)
        first = jnp.zeros((MEMORY, len(people.seen)), jnp.float32)
        return jax.lax.scan(step, first, (heard, people.fresh.T, people.seen.T))[1].swapaxes(0, 1).reshape(MEMORY, -1)


def _levels(encoding: Encoding) -> dict[str, np.ndarray]:
    """The codes of each outcome that has a few."""
    found = {name: options(space) for name, space in encoding.model.recorded.items()}
    return {name: codes for name, codes in found.items() if codes is not None and len(codes) <= MOST_LEVELS}


def _tamed(values: Any) -> jax.Array:
    """Exactly linear within ±3, and logarithmic beyond."""
    return jnp.clip(values, -3, 3) + jnp.arcsinh(values - jnp.clip(values, -3, 3))


def _squashed(values: jax.Array, knee: float) -> jax.Array:
    """Linear up to about `knee`, and never beyond ±2.5."""
    return 2.5 * values / (knee + abs(values))
