"""`Dad`: deep adaptive design (Foster et al., 2021), a network trained on a contrastive bound on the information."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from cogfit.design.coding import Coding, Odds, Used
from cogfit.design.filtering import require_likelihood
from cogfit.design.optimising import Limits, Scores, Survey, Trainer
from cogfit.design.policy import Policy, Training
from cogfit.design.rollout import Luck, Mode, NetworkPolicy, Player, average, play, weights_from_arrays
from cogfit.errors import CogfitError, whole_number
from cogfit.inference.protocol import Run
from cogfit.learning.networks import Dense
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, sample_design
from cogfit.model.symmetry import in_order
from cogfit.model.witness import Witness
from cogfit.simulation.stepping import History, Stepper
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import fingerprint

WIDTH, POOLED = 128, 32
RATE, ENTROPY = 1e-3, 0.01
STOCK = 2**16
MEASURES = {"information": "bound on the information, in nats,", "error": "fall in squared error"}


class Layers(NamedTuple):
    """An encoder of trials and an emitter of designs, or else an output for each trial."""

    encoder: list[Dense]
    emitter: list[Dense]
    schedule: jax.Array


class Weights(NamedTuple):
    """All that training changes."""

    layers: Layers


class Emitter(Player):
    """It sums an encoding of each trial. Designs that are real numbers are not sampled, so gradients pass them."""

    def __init__(self, coding: Coding, trials: int, adaptive: bool, pathwise: bool = False) -> None:
        super().__init__(coding, trials, adaptive)
        self.pathwise = pathwise
        self.noisy[[isinstance(coding.model.designs[name], Real) for name in coding.numbers]] = 0

    def weights(self, rng: np.random.Generator) -> Weights:
        """See `Player`."""
        coding = self.coding
        if not self.adaptive:
            return Weights(Layers([], [], coding.spread(rng, self.trials) / 20))
        encoder = [Dense(rng, coding.size + 1, WIDTH, bias=0.5), Dense(rng, WIDTH, POOLED, 1.0)]
        emitter = [Dense(rng, POOLED + coding.size, WIDTH), Dense(rng, WIDTH, coding.outputs, 0.1)]
        return Weights(Layers(encoder, emitter, coding.spread(rng, self.trials) / 5))

    def begin(self, weights: Weights, people: int) -> Any:
        """See `Player`."""
        return jnp.zeros((POOLED, people)), jnp.zeros((self.coding.size, people)), jnp.zeros((1, people))

    def decide(self, weights: Weights, memory: Any, used: Used, trial: jax.Array, luck: Luck) -> tuple[Odds, Any]:
        """See `Player`. The record is the odds."""
        (pooled, last, count), layers = memory, weights.layers
        output = layers.schedule[:, jnp.minimum(trial, self.trials - 1), None] + 0 * count
        if self.adaptive:
            seen = jnp.concatenate([pooled / jnp.sqrt(1 + count), last])
            output = 5 * output + layers.emitter[1](jax.nn.relu(layers.emitter[0](seen)))
        odds = self.coding.odds(output if self.adaptive else 20 * output, used)
        return odds, odds

    def absorb(self, weights: Weights, memory: Any, features: jax.Array) -> Any:
        """See `Player`. A trial's place is part of it, since order matters to a model with state."""
        if not self.adaptive:
            return memory
        (pooled, _, count), encoder = memory, weights.layers.encoder
        encoded = encoder[1](jax.nn.relu(encoder[0](jnp.concatenate([features, count / self.trials]))))
        return pooled + encoded, features, count + 1

    def taken(self, odds: Odds, luck: Luck) -> Any:
        """See `Player`."""
        action = super().taken(odds, luck)
        return action._replace(numbers=jnp.where(self.noisy > 0, stop_gradient(action.numbers), action.numbers))

    def responding(self, tree: Any) -> Any:
        """See `Player`."""
        return tree if self.pathwise else stop_gradient(tree)


@dataclass(frozen=True, kw_only=True)
class Dad(Limits):
    """An adaptive policy trained on sPCE. It needs a likelihood, and also takes `seconds` and `budget`.

    Attributes:
        contrastive: how many rival parameter sets the bound has in training. It cannot exceed their logarithm.
        gradients: `"pathwise"` differentiates the simulator, and `"score"` the likelihood alone. `"auto"` takes
            the first if a test finds that it gives the right gradient.
    """

    contrastive: int = 1024
    gradients: Literal["auto", "pathwise", "score"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("contrastive", self.contrastive, 8, 16_384)
        if self.gradients not in ("auto", "pathwise", "score"):
            raise CogfitError(f"gradients must be 'auto', 'pathwise' or 'score', not {self.gradients!r}.")

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """See `DesignMethod`."""
        trainer, training = self.learn(model, trials, run)
        policy = NetworkPolicy(trainer.player, trainer.weights)
        policy.training = trainer.judge(training, MEASURES["information"])
        return policy

    def learn(
        self, model: BaseModel, trials: int, run: Run, name: str = "Dad", objective: str = "information"
    ) -> tuple[Trainer, Training]:
        """Train the network or, for `Fixed`, a schedule."""
        require_likelihood(name, model)
        survey = Survey(model, trials, name)
        survey.identity = fingerprint(survey.identity, Witness.of(model, trials).arrays)
        pathwise = self.gradients != "score" and has_pathwise_gradient(model)
        if self.gradients == "pathwise" and not pathwise:
            raise CogfitError(f"The outcomes of {model.name} are not smooth in its designs. Use gradients='score'.")
        player = Emitter(survey.coding, trials, name == "Dad", pathwise)
        rivals = in_order(model, model.priors.sample(np.random.default_rng(run.seed), STOCK))
        places = model.priors.to_points(rivals).T if objective == "error" else None
        trainer = Trainer(player, partial(_loss, player, rivals, places, self.contrastive), (RATE,), run)
        training = trainer.train(survey, self, name, objective, lambda *_: (0.0, 0.0, False))
        training.verdict = f"The gradients were {'pathwise' if pathwise else 'by the score'}. {training.verdict}"
        return trainer, training

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """See `DesignMethod`."""
        player = Emitter(Coding.from_array(model, arrays["scaling"]), trials, True)
        return NetworkPolicy(player, weights_from_arrays(player, arrays))


def has_pathwise_gradient(model: BaseModel) -> bool:
    """Whether differentiating the simulator gives the slope of an outcome's mean that the likelihood does.

    It does not if an outcome is discrete, or if the design sways a discrete draw inside the simulator.
    """
    smooth = [name for name, space in model.designs.items() if isinstance(space, Real)]
    if not smooth or not all(type(space) is Real for space in model.outcomes.values()):
        return False
    stepper = Stepper(model)

    def gaps(key: jax.Array, params: Params) -> jax.Array:
        person, (design_key, outcome_key) = stepper.start(params), jax.random.split(key)
        design = sample_design(model.designs, design_key)
        numbers, found = {name: design[name] for name in smooth}, []
        outcome, other = (stepper.respond(key, person, design)[0] for key in jax.random.split(outcome_key))
        paths = jax.jacrev(lambda it: stepper.respond(jax.random.split(outcome_key)[0], person, design | it)[0])(
            numbers
        )
        scores = jax.grad(lambda it: stepper.score(person, design | it, outcome))(numbers)
        for name in model.outcomes:
            for it in smooth:
                gap = paths[name][it] - (outcome[name] - other[name]) * scores[it]
                # Errors on the two sides of a range could cancel.
                found += [gap, gap * (2 * design[it] > model.designs[it].low + model.designs[it].high)]
        return jnp.stack(found)

    def repeated(params: Params) -> jax.Array:
        return jax.vmap(gaps)(jax.random.split(jax.random.key(0), 8192), params)

    try:
        errors = np.asarray(compiled_32(repeated)(model.priors.sample(np.random.default_rng(0), 8192)), float)
    except (ValueError, NotImplementedError):
        return False  # JAX cannot differentiate a while loop in reverse.
    return bool((abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / np.sqrt(len(errors)) + 1e-12).all())


def _loss(
    player: Emitter,
    rivals: Params,
    places: np.ndarray | None,
    count: int,
    weights: Weights,
    key: jax.Array,
    points: jax.Array,
    params: Params,
    mode: Mode,
    rate: jax.Array,
) -> tuple[jax.Array, Scores]:
    """Given a history, the true parameters are just one of the rivals. So the bound is the mean divergence of
    the weights over them from uniform, which is far less noisy than the truth's own log weight.

    Given the rivals' `places`, as points, the gain is instead the fall in their variance.
    """
    play_key, rival_key = jax.random.split(key)
    steps, _ = play(player, weights, play_key, params, mode)
    stepper, valid = Stepper(player.coding.model), steps.valid.all(axis=0)
    start = jax.random.randint(rival_key, (), 0, STOCK - count)
    rivals = jax.tree.map(lambda it: jax.lax.dynamic_slice_in_dim(jnp.asarray(it, float), start, count), rivals)

    def bound(truth: Params, history: History) -> tuple[jax.Array, jax.Array]:
        others = jax.vmap(lambda it: stepper.replay(it, history)[1], out_axes=1)(rivals).sum(axis=0)
        scores = jnp.append(others, stepper.replay(truth, history)[1].sum())
        scores = jnp.where(scores > -1e30, scores, -1e30)
        if places is not None:
            weights, near = (
                jax.nn.softmax(scores[:-1]),
                jax.lax.dynamic_slice_in_dim(places.astype("f"), start, count, 1),
            )
            fall = float(places.var(axis=1).sum()) - (near**2 @ weights - (near @ weights) ** 2).sum()
            return fall, jax.nn.logsumexp(scores)
        logs = jax.nn.log_softmax(scores)
        return (jnp.exp(logs) * logs).sum() + np.log(count + 1.0).item(), jax.nn.logsumexp(scores)

    histories = jax.tree.map(jnp.transpose, History(steps.design, steps.outcome, steps.valid))
    gain, evidence = jax.lax.map(lambda row: jax.checkpoint(bound)(*row), (params, histories), batch_size=4)
    chance, entropy, overshoot = jax.vmap(
        lambda it, action: (
            it.log_probability(action, player.noisy),
            it.entropy(player.noisy),
            player.coding.overshoot(it.mean),
        )
    )(steps.record, stop_gradient(steps.action))
    surprise = stop_gradient(gain - average(gain, valid))
    objective = gain + surprise * (chance.sum(axis=0) + (0.0 if player.pathwise else evidence))
    objective += (ENTROPY * rate * entropy - overshoot).mean(axis=0)
    return -average(objective, valid), Scores(gain, steps.obeyed.all(axis=0), valid)
