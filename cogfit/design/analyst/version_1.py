"""The Analyst's first network, which files of release 0.3.0 hold. It is run, and no longer trained.

Weights are stored by position and logs are replayed, so nothing here may change. The last axis of every array counts
people.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.analyst.filter import EstimatingNetwork
from cogfit.design.coding import ActionDistribution, Coding, Used
from cogfit.design.filter import relabelled
from cogfit.design.rollout import BaseNoise
from cogfit.learning.mixture import Mixture
from cogfit.learning.networks import Dense
from cogfit.learning.relations import OUTPUTS, Relations
from cogfit.model.symmetry import Symmetry

COMPONENTS, SURPRISES, ACTOR_WIDTH = 4, 8, 64


class Belief(NamedTuple):
    """What the trials so far have shown. `centre` and `log_spread` are the posterior's mean and log SD."""

    hidden: jax.Array
    posterior: Mixture
    centre: jax.Array
    log_spread: jax.Array
    trials: jax.Array


class Estimator(eqx.Module):
    """The network. Its posterior is over points: see `Priors`."""

    first: jax.Array
    observed: Dense
    expected: jax.Array
    log_floor: jax.Array
    reading: Dense
    writing: Dense
    thinking: Dense
    head: Dense
    relations: tuple[Relations, ...]

    def __init__(
        self, rng: np.random.Generator, features: int, size: int, width: int, images: int, steps: Sequence[int] = ()
    ) -> None:
        """`steps` has the number of features in one step of each of a trial's sequences."""
        self.relations = tuple(Relations(rng, count, features) for count in steps)
        features += OUTPUTS * len(steps)
        self.first = jnp.zeros((width, 1), jnp.float32)
        self.observed = Dense(rng, features, SURPRISES, 1.0)
        self.expected = Dense(rng, size, SURPRISES, 1.0).weight
        self.log_floor = jnp.full((SURPRISES, 1), -2.0, jnp.float32)
        self.reading = Dense(rng, width + features + 2 * SURPRISES * images + 2 * size + 1, width)
        self.writing = Dense(rng, width, 2 * width, 1.0)
        self.thinking = Dense(rng, width, width)
        self.head = Dense(rng, width, COMPONENTS * Mixture.outputs(size), 0.05, bias=0.2)

    def start(self, people: int) -> Belief:
        """The belief before any trial."""
        zeros = jnp.zeros((self.expected.shape[1], people), jnp.float32)
        return self._belief(self.first + zeros[:1], zeros, zeros, zeros[0])

    def encode(self, numbers: jax.Array, sequences: Sequence[tuple[jax.Array, jax.Array]]) -> jax.Array:
        """A trial's features: its numbers, and what the relation networks make of its sequences."""
        related = [network(*it, numbers) for network, it in zip(self.relations, sequences, strict=True)]
        return jnp.concatenate([numbers, *related])

    def update(self, belief: Belief, trial: jax.Array, symmetry: Symmetry) -> Belief:
        """The belief after a trial, given as features shaped (features, people)."""
        # Like a Kalman filter's innovations: how far the trial is from the estimate, against the estimate's spread.
        observed, variance, surprise = self.observed(trial), jnp.exp(2 * belief.log_spread), []
        for centre, order in zip(symmetry.images(belief.centre), symmetry.orders, strict=True):
            miss = observed - self.expected @ centre
            reach = miss**2 + 4 * (self.expected**2 @ variance[order] + jnp.exp(2 * self.log_floor))
            surprise += [2 * miss * jax.lax.rsqrt(reach), jnp.log(reach) / 4]
        known = [belief.centre, belief.log_spread / 2, jnp.log1p(belief.trials)[None] / 2]
        read = jax.nn.relu(self.reading(jnp.concatenate([belief.hidden, trial, *surprise, *known])))
        gate, new = jnp.split(jnp.tanh(self.writing(read)), 2)
        hidden = belief.hidden + (gate + 1) / 2 * (new - belief.hidden)
        return self._belief(hidden, belief.centre, belief.log_spread, belief.trials + 1)

    def _belief(self, hidden: jax.Array, centre: jax.Array, log_spread: jax.Array, trials: jax.Array) -> Belief:
        posterior = Mixture.around(self.head(jax.nn.relu(self.thinking(hidden))), centre, log_spread)
        centre, log_spread = posterior.moments()
        return Belief(hidden, posterior, jnp.clip(centre, -30.0, 30.0), jnp.minimum(log_spread, 1.0), trials)


class View(NamedTuple):
    """What the actor sees. `estimate` holds the posterior's mean, and one draw's offset from it."""

    context: jax.Array
    estimate: jax.Array
    trial: jax.Array
    used: Used


class Actor(eqx.Module):
    """From a view to the distribution of each design, with the critic's two outputs.

    A good design is often a linear function of the estimate, to more digits than a perceptron holds. So the
    estimate has a direct path, and a gate can shut the perceptron out. `schedule` has an output for each
    trial, and takes the place of both when outcomes are masked.
    """

    first: Dense
    second: Dense
    head: Dense
    direct: Dense
    schedule: jax.Array


class Networks(NamedTuple):
    """The weights."""

    estimator: Estimator
    actor: Actor


class FirstAgent(EstimatingNetwork):
    """The Analyst as a policy network. Its memory is a belief, and the last trial's features.

    The estimator's coordinates are a point's in another `order`, with those of interest first.
    """

    def __init__(self, coding: Coding, trials: int, adaptive: bool, interest: Sequence[str], width: int) -> None:
        super().__init__(coding, trials, adaptive)
        priors = coding.model.priors
        self.width, self.size = width, priors.size
        places = [priors.coordinates(name).ravel() for name in sorted(priors, key=lambda name: name not in interest)]
        self.order = np.concatenate(places)
        orders, scales, shifts = (part[:, self.order] for part in Symmetry.of(coding.model))
        self.symmetry = Symmetry(np.argsort(self.order)[orders], scales, shifts)
        self.features = coding.flat + OUTPUTS * len(coding.steps)
        # Of exchangeable values, the direct path has those of the first label. Given all, it settles on their mean.
        self.direct = np.flatnonzero(self.symmetry.orders.min(axis=0) == np.arange(self.size))

    def weights(self, rng: np.random.Generator) -> Networks:
        """See `PolicyNetwork`."""
        coding = self.coding
        actor = Actor(
            Dense(rng, self.width + self.features + 3 * self.size + 2, ACTOR_WIDTH),
            Dense(rng, ACTOR_WIDTH, ACTOR_WIDTH),
            Dense(rng, ACTOR_WIDTH, coding.outputs + len(coding.numbers) + 2, 0.0),
            Dense(rng, 2 * len(self.direct), coding.outputs, 0.0),
            coding.spread(rng, self.trials) / 5,
        )
        steps = [coding.step_features(names) for names, _ in coding.steps.values()]
        return Networks(Estimator(rng, coding.flat, self.size, self.width, len(self.symmetry.orders), steps), actor)

    def begin(self, weights: Networks, people: int) -> tuple[Belief, jax.Array]:
        """See `PolicyNetwork`."""
        return weights.estimator.start(people), jnp.zeros((self.features, people))

    def decide(
        self, weights: Networks, memory: Any, used: Used, trial: jax.Array, base_noise: BaseNoise
    ) -> tuple[ActionDistribution, Any]:
        """See `PolicyNetwork`."""
        belief, last = memory
        return self._act(weights.actor, self._view(belief, last, used, trial, base_noise)), None

    def update(self, weights: Networks, memory: Any, features: jax.Array) -> tuple[Belief, jax.Array]:
        """See `PolicyNetwork`."""
        trial = weights.estimator.encode(*self.coding.parts(features))
        return weights.estimator.update(memory[0], trial, self.symmetry), trial

    def posterior(self, memory: Any) -> Mixture:
        """See `EstimatingNetwork`."""
        return memory[0].posterior

    def sample(self, posterior: Mixture, key: jax.Array, count: int) -> jax.Array:
        """See `EstimatingNetwork`."""
        keys = jax.random.split(key, 3)
        points = posterior.sample(jax.random.uniform(keys[0], (count,)), jax.random.normal(keys[1], (self.size, count)))
        return relabelled(keys[2], self.symmetry, points.T)[:, np.argsort(self.order)]

    def log_density(self, posterior: Mixture, points: jax.Array) -> jax.Array:
        """See `EstimatingNetwork`."""
        densities = [posterior.log_density(image) for image in self.symmetry.images(points[self.order])]
        return jax.nn.logsumexp(jnp.stack(densities), axis=0, b=1 / len(densities))

    def _act(self, actor: Actor, view: View) -> ActionDistribution:
        outputs, numbers = self.coding.outputs, len(self.coding.numbers)
        hidden = jax.nn.relu(actor.second(jax.nn.relu(actor.first(view.context))))
        output, gate, _ = jnp.split(actor.head(hidden), [outputs, outputs + numbers])
        if self.adaptive:
            output = jnp.concatenate([output[:numbers] * jax.nn.sigmoid(2 * gate - 1), output[numbers:]])
            output += 6 * actor.direct(view.estimate)
        else:
            output = 5 * actor.schedule[:, jnp.minimum(view.trial, self.trials - 1), None] + jnp.zeros_like(output)
        return self.coding.distribution(output, view.used)

    def _view(self, belief: Belief, last: jax.Array, used: Used, trial: jax.Array, base_noise: BaseNoise) -> View:
        draw, symmetry = belief.posterior.sample(base_noise.uniforms[0], base_noise.point), self.symmetry
        # Arbitrary labels are shuffled, so that one rule serves whichever of them comes first.
        count = len(symmetry.orders)
        label = jnp.minimum((base_noise.uniforms[1] * count).astype(int), count - 1)
        choices = symmetry.images(belief.centre), symmetry.images(draw), [belief.log_spread[o] for o in symmetry.orders]
        centre, draw, log_spread = (jax.lax.select_n(jnp.broadcast_to(label, draw.shape), *it) for it in choices)
        offset = jnp.clip((draw - centre) * jnp.exp(-log_spread), -4.0, 4.0)
        clock = jnp.stack([2 * belief.trials / self.trials - 1, 1 / (self.trials + 1 - belief.trials)])
        context = jnp.concatenate([belief.hidden, last, centre, log_spread / 2, offset / 2, clock])
        return View(context, jnp.concatenate([centre[self.direct], (draw - centre)[self.direct]]), trial, used)
