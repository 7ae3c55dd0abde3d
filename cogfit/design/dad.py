"""`Dad`: deep adaptive design (Foster et al., 2021), a network trained on a bound on the information."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from cogfit.design.base import Training
from cogfit.design.coding import ActionDistribution, Coding, Used
from cogfit.design.contrasts import ContrastiveSamples, Critic, info_nce, nwj
from cogfit.design.interest import interest_setting
from cogfit.design.optimising import Limits, PilotSimulations, Scores, Trainer
from cogfit.design.particle_filter import require_likelihood
from cogfit.design.pathwise import has_pathwise_gradient
from cogfit.design.policy import Policy
from cogfit.design.rollout import (
    BaseNoise,
    Mode,
    NetworkPolicy,
    PolicyNetwork,
    average,
    priced,
    roll_out,
    weights_from_arrays,
)
from cogfit.errors import CogfitError, one_of, whole_number
from cogfit.inference.protocol import Run
from cogfit.learning.networks import Dense
from cogfit.learning.optimiser import optimiser
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.spaces import Real
from cogfit.storage.archive import Arrays

WIDTH, POOLED = 128, 32
RATE, CRITIC_RATE, ENTROPY = 1e-3, 3e-3, 0.01
RANDOM_SHARE = 1 / 8
"""A critic that had never met random designs could not say whether the policy beats them."""
MEASURES = {
    "error": "fall in squared error",
    "information": "bound on the information, in nats,",
    "critic": "critic's bound on the information, in nats,",
}


class Layers(NamedTuple):
    """An encoder of trials and an emitter of designs, or else an output for each trial."""

    encoder: list[Dense]
    emitter: list[Dense]
    schedule: jax.Array


class Weights(NamedTuple):
    """All that training changes."""

    layers: Layers
    critic: Critic | tuple[()] = ()


class Emitter(PolicyNetwork):
    """It sums an encoding of each trial.

    Real designs are sampled only if no gradient can reach them, through the simulator or through a likelihood.
    """

    def __init__(
        self, coding: Coding, trials: int, adaptive: bool, pathwise: bool = False, critic: bool = False
    ) -> None:
        super().__init__(coding, trials, adaptive)
        self.pathwise, self.critic = pathwise, critic
        if pathwise or not critic:
            self.noisy[[isinstance(coding.model.designs[name], Real) for name in coding.numbers]] = 0

    def weights(self, rng: np.random.Generator) -> Weights:
        """See `PolicyNetwork`."""
        return Weights(self._layers(rng), Critic.untrained(rng, self.coding) if self.critic else ())

    def _layers(self, rng: np.random.Generator) -> Layers:
        coding = self.coding
        if not self.adaptive:
            return Layers([], [], coding.spread(rng, self.trials) / 20)
        encoder = [Dense(rng, coding.size + 1, WIDTH, bias=0.5), Dense(rng, WIDTH, POOLED, 1.0)]
        emitter = [Dense(rng, POOLED + coding.size, WIDTH), Dense(rng, WIDTH, coding.outputs, 0.1)]
        return Layers(encoder, emitter, coding.spread(rng, self.trials) / 5)

    def begin(self, weights: Weights, people: int) -> Any:
        """See `PolicyNetwork`."""
        return jnp.zeros((POOLED, people)), jnp.zeros((self.coding.size, people)), jnp.zeros((1, people))

    def decide(
        self, weights: Weights, memory: Any, used: Used, trial: jax.Array, base_noise: BaseNoise
    ) -> tuple[ActionDistribution, Any]:
        """See `PolicyNetwork`. The record is the distribution."""
        (pooled, last, count), layers = memory, weights.layers
        output = layers.schedule[:, jnp.minimum(trial, self.trials - 1), None] + 0 * count
        if self.adaptive:
            seen = jnp.concatenate([pooled / jnp.sqrt(1 + count), last])
            output = 5 * output + layers.emitter[1](jax.nn.relu(layers.emitter[0](seen)))
        distribution = self.coding.distribution(output if self.adaptive else 20 * output, used)
        return distribution, distribution

    def update(self, weights: Weights, memory: Any, features: jax.Array) -> Any:
        """See `PolicyNetwork`. A trial's place is part of it, since order matters to a model with state."""
        if not self.adaptive:
            return memory
        (pooled, _, count), encoder = memory, weights.layers.encoder
        encoded = encoder[1](jax.nn.relu(encoder[0](jnp.concatenate([features, count / self.trials]))))
        return pooled + encoded, features, count + 1

    def taken(self, distribution: ActionDistribution, base_noise: BaseNoise) -> Any:
        """See `PolicyNetwork`."""
        action = super().taken(distribution, base_noise)
        return action._replace(numbers=jnp.where(self.noisy > 0, stop_gradient(action.numbers), action.numbers))

    def responding(self, tree: Any) -> Any:
        """See `PolicyNetwork`."""
        return tree if self.pathwise else stop_gradient(tree)


class EmitterPolicy(NetworkPolicy):
    """A trained emitter."""

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return super().arrays() | {"noisy": self.policy_network.noisy}


@dataclass(frozen=True, kw_only=True)
class Dad(Limits):
    """An adaptive policy trained on a bound on the information. It also takes `seconds` and `budget`.

    Attributes:
        objective: `"information"` is sPCE, which needs a likelihood. `"critic"` is iDAD (Ivanova et al., 2021), in
            which a second network stands in for the likelihood.
        contrastive: how many contrastive samples the bound has in training. It cannot exceed their logarithm.
        gradients: `"pathwise"` differentiates the simulator. `"score"` differentiates the likelihood, or with a
            critic samples the designs. `"auto"` takes the first if a test finds that it gives the right gradient.
        interest: the parameters that the designs should reveal, as for `Greedy`.
        lapses: none by default, as published.
    """

    lapses: float = 0.0
    interest: Sequence[str] | None = None
    objective: Literal["information", "critic"] = "information"
    contrastive: int = 1024
    gradients: Literal["auto", "pathwise", "score"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("objective", self.objective, ("information", "critic"))
        whole_number("contrastive", self.contrastive, 8 if self.interest is None else 128, 16_384)
        object.__setattr__(self, "interest", interest_setting(self.interest))
        one_of("gradients", self.gradients, ("auto", "pathwise", "score"))

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        trainer, training = self.learn(model, trials, run, self.objective, True)
        trained = trainer.policy_network
        assert isinstance(trained, Emitter)
        network = Emitter(trained.coding, trials, True, trained.pathwise)
        network.noisy = trained.noisy
        policy = EmitterPolicy(network, Weights(trainer.weights.layers))
        policy.training = trainer.judge(training, MEASURES[self.objective])
        return policy

    def learn(
        self, model: BaseModel, trials: int, run: Run, objective: str, adaptive: bool, random: float = RANDOM_SHARE
    ) -> tuple[Trainer, Training]:
        """Train the network or, for `Fixed`, a schedule, and return the trainer and its record.

        A critic also learns from a share of `random` designs.
        """
        name, critic = "Dad" if adaptive else "Fixed", objective == "critic"
        if not critic:
            require_likelihood(name, model)
        pilot = PilotSimulations(model, trials, name, likelihood=not critic)
        pathwise = self.gradients != "score" and has_pathwise_gradient(model)
        if self.gradients == "pathwise" and not pathwise:
            raise CogfitError(f"The outcomes of {model.name} are not smooth in its designs. Use gradients='score'.")
        network = Emitter(pilot.coding, trials, adaptive, pathwise, critic)
        samples = ContrastiveSamples(model, self.contrastive, run.seed, self.lapses, self.interest)
        loss = partial(_loss, network, samples, objective)
        trainer = Trainer(network, loss, [optimiser(RATE), optimiser(CRITIC_RATE)], run)
        training = trainer.train(pilot, self, name, f"{objective} {random}", lambda *_: (random * critic, 0.0))
        training.verdict = f"The gradients were {'pathwise' if pathwise else 'by the score'}. {training.verdict}"
        return trainer, training

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """Return the policy whose `arrays` were saved."""
        network = Emitter(Coding.from_array(model, arrays["scaling"]), trials, True)
        network.noisy = arrays.get("noisy", network.noisy)
        return EmitterPolicy(network, weights_from_arrays(network, arrays))


def _loss(
    network: Emitter,
    samples: ContrastiveSamples,
    objective: str,
    weights: Weights,
    key: jax.Array,
    points: jax.Array,
    params: Params,
    mode: Mode,
    rate: jax.Array,
) -> tuple[jax.Array, Scores]:
    """See `optimising.Loss`. Whatever no gradient passes through is credited with the advantage."""
    session_key, contrast_key = jax.random.split(key)
    rollout, _ = roll_out(network, weights, session_key, params, mode)
    valid, own = rollout.history.seen.all(axis=0), rollout.obeyed.all(axis=0)
    if weights.critic:
        truths, others = samples.hidden(points), samples.points(contrast_key)
        scores = weights.critic.scores(network.coding, rollout.history, truths, others)
        gain, evidence = (info_nce if network.adaptive else nwj)(*scores), jnp.zeros(())
    else:
        measure = samples.error if objective == "error" else samples.information
        gain, evidence = measure(contrast_key, params, rollout.history)
    distributions = rollout.record
    log_probability = jax.vmap(ActionDistribution.log_probability, (0, 0, None))(
        distributions, stop_gradient(rollout.action), network.noisy
    )
    entropy = jax.vmap(ActionDistribution.entropy, (0, None))(distributions, network.noisy)
    overshoot = jax.vmap(network.coding.overshoot)(distributions.mean)
    charges, score = priced(network.coding, rollout, gain)
    gain -= charges.sum(axis=0)
    advantage = stop_gradient(gain - average(gain, valid & own))
    acting = advantage * (log_probability.sum(axis=0) + (0.0 if network.pathwise else evidence))
    acting += (ENTROPY * rate * entropy - overshoot).mean(axis=0)
    return -average(gain + own * acting, valid), Scores(score, own, valid)
