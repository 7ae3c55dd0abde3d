"""The Analyst's networks, and what they do on one trial. The last axis of every array counts people."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import ActionDistribution, Coding, Used
from cogfit.design.filter import Filter, relabelled
from cogfit.design.rollout import BaseNoise, PolicyNetwork
from cogfit.learning.estimator import Belief, Estimator
from cogfit.learning.mixture import Mixture
from cogfit.learning.networks import Dense
from cogfit.learning.relations import OUTPUTS
from cogfit.model.batching import compiled_32, in_chunks
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.stepping import History

ACTOR_WIDTH = 64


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
    """All that training changes."""

    estimator: Estimator
    actor: Actor


class Agent(PolicyNetwork):
    """The Analyst as a policy network. Its memory is a belief, and the last trial's features.

    The estimator's coordinates are a point's in another `order`, with the `wanted` ones, of interest, first.
    """

    def __init__(self, coding: Coding, trials: int, adaptive: bool, interest: Sequence[str], width: int) -> None:
        super().__init__(coding, trials, adaptive)
        priors = coding.model.priors
        self.width, self.size, self.interest = width, priors.size, list(interest)
        places = [priors.coordinates(name).ravel() for name in sorted(priors, key=lambda name: name not in interest)]
        self.order, self.wanted = np.concatenate(places), sum(priors.coordinates(name).size for name in interest)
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
        """See `PolicyNetwork`. The record is the posterior and the view. No gradient reaches the design."""
        belief, last = jax.lax.stop_gradient(memory)
        view = self._view(belief, last, used, trial, base_noise)
        return self.act(jax.lax.stop_gradient(weights.actor), view)[0], (memory[0].posterior, view)

    def update(self, weights: Networks, memory: Any, features: jax.Array) -> tuple[Belief, jax.Array]:
        """See `PolicyNetwork`."""
        trial = weights.estimator.encode(*self.coding.parts(features))
        return weights.estimator.update(memory[0], trial, self.symmetry), trial

    def act(self, actor: Actor, view: View, linear: Any = False) -> tuple[ActionDistribution, jax.Array]:
        """The next design's distribution, and the critic's outputs. If `linear`, only the direct path learns means."""
        outputs, numbers = self.coding.outputs, len(self.coding.numbers)
        hidden = jax.nn.relu(actor.second(jax.nn.relu(actor.first(view.context))))
        output, gate, critic = jnp.split(actor.head(hidden), [outputs, outputs + numbers])
        if self.adaptive:
            means = output[:numbers] * jax.nn.sigmoid(2 * gate - 1)
            output = jnp.concatenate([jnp.where(linear, jax.lax.stop_gradient(means), means), output[numbers:]])
            output += 6 * actor.direct(view.estimate)
        else:
            output = 5 * actor.schedule[:, jnp.minimum(view.trial, self.trials - 1), None] + jnp.zeros_like(output)
        return self.coding.distribution(output, view.used), critic

    def log_density(self, posterior: Mixture, points: jax.Array, first: int | None = None) -> jax.Array:
        """The posterior's log density, averaged over the model's relabellings."""
        densities = [posterior.log_density(image, first) for image in self.symmetry.images(points)]
        return jax.nn.logsumexp(jnp.stack(densities), axis=0, b=1 / len(densities)) if densities[1:] else densities[0]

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


class LearnedFilter(Filter):
    """The Analyst's own estimator."""

    name = "Analyst"

    def __init__(self, agent: Agent, weights: Networks) -> None:
        super().__init__(agent.coding.model)
        self.agent, self.weights = agent, weights

    def begin(self, key: jax.Array) -> Belief:
        """See `Filter`."""
        return self.weights.estimator.start(1)

    def update(self, key: jax.Array, belief: Belief, design: Params, outcome: Params, seen: jax.Array) -> Belief:
        """See `Filter`."""
        features = self.agent.coding.features(*jax.tree.map(lambda code: code[None], (design, outcome)))
        updated, _ = self.agent.update(self.weights, (belief, None), features)
        return jax.tree.map(lambda new, old: jnp.where(seen, new, old), updated, belief)

    def sample(self, key: jax.Array, belief: Belief, count: int) -> jax.Array:
        """See `Filter`."""
        agent, keys = self.agent, jax.random.split(key, 3)
        points = belief.posterior.sample(
            jax.random.uniform(keys[0], (count,)), jax.random.normal(keys[1], (agent.size, count))
        )
        return relabelled(keys[2], agent.symmetry, points.T)[:, np.argsort(agent.order)]

    def log_likelihood(self, histories: History) -> Callable[[np.ndarray], np.ndarray]:
        """See `Filter`.

        Each posterior is divided by the network's own prior, so that the errors which they share cancel.
        """
        agent = self.agent

        def posteriors(histories: History) -> Mixture:
            return jax.vmap(lambda history: self.follow(jax.random.key(0), history)[0].posterior)(histories)

        def total(points: jax.Array, posteriors: Mixture) -> jax.Array:
            points = points.T[agent.order]
            prior = agent.log_density(self.begin(jax.random.key(0)).posterior, points)
            ratios = jax.vmap(lambda posterior: agent.log_density(posterior, points) - prior)(posteriors)
            # Far out in the prior, the ratio of two thin tails means nothing.
            return jnp.where(prior > -12 - 2 * agent.size, ratios.sum(axis=0), -jnp.inf)

        found = self.compiled.setdefault("posteriors", compiled_32(posteriors))(histories)
        function = self.compiled.setdefault("total", compiled_32(total))
        return lambda points: in_chunks(function, points.astype(np.float32), 1000, found).astype(float)
