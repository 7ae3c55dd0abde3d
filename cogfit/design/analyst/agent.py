"""The Analyst's networks, and what they do on one trial. The last axis of every array counts people."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from cogfit.design.analyst.filter import EstimatingNetwork
from cogfit.design.coding import ActionDistribution, Coding, Used
from cogfit.design.filter import relabelled
from cogfit.design.rollout import BaseNoise
from cogfit.learning.estimator import Belief, Estimator, Reading, Recurrence, Targets, Weights
from cogfit.learning.mixture import contracted
from cogfit.learning.networks import Dense
from cogfit.learning.posterior import Posterior, drawn
from cogfit.learning.predictor import Latents, Links, Predictor
from cogfit.model.priors import Params

ACTOR_WIDTH, KINDS = 64, 4
"""The actor has so many kinds of design to choose among. One Gaussian could not move from an easy trial to a hard one,
if those between them told little."""


class CodingWithLatents(Coding):
    """A trial's features are followed by its latent variables' values, and then their sides."""

    def __init__(self, coding: Coding) -> None:
        super().__init__(coding.model, coding.scaling)
        self._plain, self._links = self.size, Links(self)
        self.size += 2 * len(self._links)

    def features(self, design: Params, outcome: Params) -> jax.Array:
        """See `Encoding`."""
        return jnp.concatenate([super().features(design, outcome), *self._links.latents(outcome)], dtype=jnp.float32)

    def reading(self, features: jax.Array) -> Reading:
        """Return the features as the estimator takes them."""
        return Reading(features[: self._plain], Latents(*jnp.split(features[self._plain :], 2)))


class View(NamedTuple):
    """What the actor sees.

    Attributes:
        aim: the design that matches the posterior's mean.
        offset: how far from that the design lies that matches one draw from the posterior.
        reach: how far such designs usually lie.
        uniform: a random number, with which to choose a kind of design.
    """

    context: Annotated[jax.Array, "context people"]
    aim: Annotated[jax.Array, "designs people"]
    offset: Annotated[jax.Array, "designs people"]
    reach: Annotated[jax.Array, "designs people"]
    uniform: Annotated[jax.Array, "people"]
    trial: jax.Array
    used: Used


class Decision(NamedTuple):
    """The actor's output.

    Attributes:
        distribution: that of the next design, given the `kind` that was drawn.
        log_kinds: the chance of each kind.
        critic: a correction to the posterior's own score, and the gain that is still to come.
    """

    distribution: ActionDistribution
    kind: Annotated[jax.Array, "people"]
    log_kinds: Annotated[jax.Array, "kinds people"]
    critic: Annotated[jax.Array, "2 people"]


class Actor(eqx.Module):
    """From a view to a decision.

    `log_floor` is a tenth of the log of the least reach that it allows for. `schedule` has an output for each trial,
    and takes the head's place when outcomes are masked.
    """

    first: Dense
    second: Dense
    head: Dense
    critic: Dense
    log_floor: jax.Array
    schedule: jax.Array


class Networks(NamedTuple):
    """All that training changes. Each part has its own optimiser.

    The `predictor` is a moving average of the `quick_predictor`, which learns at a rate too high to be steady.
    """

    recurrence: Recurrence
    predictor: Predictor
    aim: Dense
    actor: Actor
    quick_predictor: Predictor

    @property
    def estimator(self) -> Weights:
        """The estimator's parts."""
        return Weights(self.recurrence, self.predictor, self.aim)


class Agent(EstimatingNetwork):
    """The Analyst as a policy network. Its memory is a belief.

    A good design often has to match the parameters to more digits than a perceptron holds. So each number in it is a
    blend of the perceptron's own output, and of a place near the estimator's aim that is given in units of the
    posterior's width. An untrained actor therefore starts out much as Thompson sampling does.
    """

    version = 2
    coding: CodingWithLatents

    def __init__(self, coding: Coding, trials: int, adaptive: bool, interest: Sequence[str], width: int) -> None:
        super().__init__(CodingWithLatents(coding), trials, adaptive)
        self.estimator = Estimator(self.coding, interest, width)
        self._kinds = KINDS if adaptive and coding.numbers else 1
        self._outputs = [coding.outputs, *3 * [len(coding.numbers)], 1]

    def weights(self, rng: np.random.Generator) -> Networks:
        """See `PolicyNetwork`."""
        estimator = self.estimator
        width, aims = ACTOR_WIDTH, (estimator.labels + 1) * estimator.designs + estimator.labels
        actor = Actor(
            Dense(rng, estimator.memory + estimator.summary + aims + 2, width, 1.0),
            Dense(rng, width, width),
            self._head(rng),
            Dense(rng, width, 2, 0.0),
            jnp.full((estimator.designs, 1), -0.1, jnp.float32),
            self.coding.spread(rng, self.trials) / 5,
        )
        own = estimator.weights(rng)
        return Networks(*own, actor, own.predictor)

    def begin(self, weights: Networks, people: int) -> Belief:
        """See `PolicyNetwork`."""
        return self.estimator.start(weights.estimator, people)

    def decide(
        self, weights: Networks, memory: Belief, used: Used, trial: jax.Array, base_noise: BaseNoise
    ) -> tuple[ActionDistribution, Any]:
        """See `PolicyNetwork`. The record is the posterior, the view and the kind. No gradient reaches the design."""
        weights, belief = stop_gradient((weights, memory))
        view = self._view(belief, self.estimator.targets(weights.estimator, belief), used, trial, base_noise)
        decision = self.act(weights.actor, view)
        return decision.distribution, (memory.posterior, view, decision.kind)

    def update(self, weights: Networks, memory: Belief, features: jax.Array) -> Belief:
        """See `PolicyNetwork`."""
        return self.estimator.update(weights.estimator, memory, self.coding.reading(features))

    def act(self, actor: Actor, view: View, kind: jax.Array | None = None) -> Decision:
        """Return the decision. A `kind` that was drawn before may be given again."""
        hidden = jax.nn.relu(actor.second(jax.nn.relu(actor.first(view.context)))) - 0.3
        outputs, critic = actor.head(hidden).reshape(self._kinds, sum(self._outputs), -1), actor.critic(hidden)
        log_kinds = jax.nn.log_softmax(outputs[:, -1], axis=0)
        kind = drawn(jnp.exp(log_kinds), view.uniform) if kind is None else kind
        own = contracted(jnp.arange(self._kinds)[:, None, None] == kind, outputs, axis=0)
        output, gate, place, follow, _ = jnp.split(own, np.cumsum(self._outputs)[:-1])
        if not self.adaptive:
            output = 5 * actor.schedule[:, jnp.minimum(view.trial, self.trials - 1), None] + jnp.zeros_like(output)
            return Decision(self.coding.distribution(output, view.used), kind, log_kinds, critic)
        free = self.coding.distribution(output, view.used)
        reach = jnp.minimum(jnp.sqrt(view.reach**2 + jnp.exp(20 * actor.log_floor)), 1.0)
        aimed = view.aim + (0.5 + follow) * view.offset + reach * place
        share = jax.nn.sigmoid(3 * gate)
        mean, log_sd = free.mean + share * (aimed - free.mean), free.log_sd + share * jnp.log(reach)
        return Decision(free._replace(mean=mean, log_sd=log_sd), kind, log_kinds, critic)

    def posterior(self, memory: Belief) -> Posterior:
        """See `EstimatingNetwork`."""
        return memory.posterior

    def sample(self, posterior: Posterior, key: jax.Array, count: int) -> jax.Array:
        """See `EstimatingNetwork`."""
        estimator, keys = self.estimator, jax.random.split(key, 4)
        normals = jax.random.normal(keys[1], (estimator.size, count))
        numbers, cell = posterior.sample(jax.random.uniform(keys[0], (count,)), normals)
        within = jax.random.uniform(keys[2], (len(estimator.coordinates.listed), count), minval=0.001, maxval=0.999)
        return relabelled(
            keys[3], estimator.coordinates.symmetry, estimator.coordinates.joined(numbers, cell, within).T
        )

    def log_density(self, posterior: Posterior, points: jax.Array) -> jax.Array:
        """See `EstimatingNetwork`."""
        return self.estimator.log_density(posterior, points)

    def _head(self, rng: np.random.Generator) -> Dense:
        """The kinds start apart, in their free means and in their places. Kinds that start alike would stay alike."""
        head, numbers = Dense(rng, ACTOR_WIDTH, self._kinds * sum(self._outputs), 0.0), len(self.coding.numbers)
        apart = rng.permuted(np.tile(np.linspace(-1.2, 1.2, self._kinds)[:, None], numbers), axis=0)
        bias = np.zeros((self._kinds, sum(self._outputs)), np.float32)
        for start in (0, self.coding.outputs + numbers):
            bias[:, start : start + numbers] = apart
        return eqx.tree_at(lambda layer: layer.bias, head, jax.device_put(bias.reshape(-1, 1)))

    def _view(self, belief: Belief, targets: Targets, used: Used, trial: jax.Array, base_noise: BaseNoise) -> View:
        draw, _ = belief.posterior.sample(base_noise.uniforms[0], base_noise.point[: self.estimator.size])
        offset = contracted(targets.slopes, jnp.clip(belief.frame.whitened(draw), -4.0, 4.0), axis=2)
        clock = jnp.stack([2 * belief.trials / self.trials - 1, 1 / (self.trials + 1 - belief.trials)])
        log_reach = jnp.log(targets.reach) / 2
        # Of exchangeable labels, the vaguer is the likelier to be aimed at. If the actor chose, it would keep to the
        # label that the estimator happened to learn first, and neither network would ever learn the others.
        chances = jax.nn.softmax(log_reach.sum(axis=1) / max(self.estimator.designs, 1), axis=0)
        label = drawn(chances, base_noise.uniforms[1])
        chosen = jnp.arange(len(chances))[:, None] == label
        aim, offset, reach = (contracted(chosen[:, None], it, axis=0) for it in (targets.centre, offset, targets.reach))
        reaches = [*log_reach, jnp.log(reach) / 2]
        context = jnp.concatenate([belief.hidden, belief.summary, *reaches, chosen, clock])
        # The later digits of a uniform number are another one.
        return View(context, aim, offset, reach, base_noise.uniforms[1] * 256 % 1, trial, used)
