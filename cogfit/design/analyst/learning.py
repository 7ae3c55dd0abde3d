"""The Analyst's loss: maximum likelihood for the estimator, and a policy gradient with a critic for the actor.

Every update has new people, so PPO's clipping would have nothing to do.
"""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from cogfit.design.analyst.agent import Agent, Decision, Networks, View
from cogfit.design.analyst.guidance import can_be_guided, foreseen_information
from cogfit.design.coding import Action
from cogfit.design.contrasts import ContrastiveSamples
from cogfit.design.optimising import Scores
from cogfit.design.rollout import Mode, Rollout, average, priced, roll_out
from cogfit.learning.advantages import advantages
from cogfit.learning.posterior import Posterior
from cogfit.model.priors import Params

TRACE_DECAY, DISCOUNT = 0.7, 0.5
"""The discount is for information from independent trials, where looking far ahead adds little but noise."""
EXPLORATION = 0.1
"""The entropy bonus, as a share of what a trial gains. Less lets a policy narrow too soon, and more keeps it blunt."""
UNGUIDED_WEIGHT = 0.2
"""The weight that is left to the policy gradient, where the predictor guides the actor."""
LEAST_SCATTER = 0.35
"""Early in training, designs scatter by this share of the posterior's reach, if the model has exchangeable labels."""
SURPRISE = 10.0
"""Past this many nats, a truth that the posterior has missed counts for less, so that it cannot swamp an update."""

Course = Annotated[jax.Array, "trials+1 people"]
"""A value before each trial and after the last."""


class Sessions(NamedTuple):
    """A batch of training sessions, with what `Agent.decide` recorded before each trial and after the last."""

    rollout: Rollout
    posteriors: Posterior
    views: View
    kinds: jax.Array

    @property
    def valid(self) -> Annotated[jax.Array, "people"]:
        """Whose simulations all worked."""
        return self.rollout.history.seen.all(axis=0)


class Progress(NamedTuple):
    """How good each posterior is.

    Attributes:
        score: as judged by the truth.
        guess: the score that is to be expected from the posterior alone.
        discrete_score: a part of the score that is kept apart: the log probability of the discrete parameters.
        discrete_gains: the rise in that part which is to be expected from each trial.
    """

    score: Course
    guess: Course
    discrete_score: Course | float = 0.0
    discrete_gains: Annotated[jax.Array, "trials people"] | float = 0.0


def loss(
    agent: Agent,
    reward: str,
    samples: ContrastiveSamples | None,
    weights: Networks,
    key: jax.Array,
    points: jax.Array,
    params: Params,
    mode: Mode,
    rate: jax.Array,
) -> tuple[jax.Array, Scores]:
    """See `optimising.Loss`. With `samples`, the score is sPCE."""
    session_key, score_key, guide_key = jax.random.split(key, 3)
    sessions = _sessions(agent, weights, session_key, params, mode)
    estimating, fit = _estimator_loss(agent, weights, sessions, points)
    sessions = stop_gradient(sessions)
    if samples:
        score = samples.information_so_far(score_key, params, sessions.rollout.history)
        progress = Progress(score, score)
    elif reward == "information":
        progress = _information(agent, score_key, sessions.posteriors, points, stop_gradient(fit))
    else:
        progress = _errors(agent, 1 if reward == "l1" else 2, sessions.posteriors, points)
    total = progress.score + progress.discrete_score
    charges, gain = priced(agent.coding, sessions.rollout, total[-1] - total[0])
    acting = _actor_loss(agent, reward, weights, sessions, progress, charges, rate, guide_key)
    return estimating + acting, Scores(gain, sessions.rollout.obeyed.all(axis=0), sessions.valid)


def estimator_loss(
    agent: Agent, weights: Networks, key: jax.Array, points: jax.Array, params: Params, mode: Mode, rate: jax.Array
) -> tuple[jax.Array, Scores]:
    """The estimator's part of `loss` alone."""
    sessions = _sessions(agent, weights, key, params, mode)
    estimating, fit = _estimator_loss(agent, weights, sessions, points)
    return estimating, Scores(fit[-1] - fit[0], sessions.valid, sessions.valid)


def _sessions(agent: Agent, weights: Networks, key: jax.Array, params: Params, mode: Mode) -> Sessions:
    rollout, final = roll_out(agent, weights, key, params, mode)
    records = jax.tree.map(lambda past, end: jnp.concatenate([past, end[None]]), rollout.record, final)
    return Sessions(rollout._replace(record=None), *records)


def _estimator_loss(agent: Agent, weights: Networks, sessions: Sessions, points: jax.Array) -> tuple[jax.Array, Course]:
    """The loss of the posteriors and of the predictor, and the truth's log density under each posterior."""
    history, estimator = stop_gradient(sessions.rollout.history), agent.estimator
    fit = _log_densities(agent, sessions.posteriors, points, wanted=False)
    features = jax.vmap(agent.coding.features, out_axes=1)(history.designs, history.outcomes)
    quick = weights.estimator._replace(predictor=weights.quick_predictor)
    predicted = estimator.prediction_score(quick, points, agent.coding.reading(features))
    # Plain gradient descent on this is a moving average.
    gaps = jax.tree.map(
        lambda slow, fast: ((slow - stop_gradient(fast)) ** 2).sum(), weights.predictor, quick.predictor
    )
    return sum(jax.tree.leaves(gaps)) / 2 - average(fit, sessions.valid) - average(predicted, sessions.valid), fit


def _log_densities(agent: Agent, posteriors: Posterior, points: jax.Array, wanted: bool) -> Course:
    size = agent.estimator.coordinates.wanted if wanted else agent.estimator.size

    def softened(posterior: Posterior) -> jax.Array:
        density = agent.estimator.log_density(posterior, points, wanted)
        usual = stop_gradient(-posterior.frame.log_volume(size) - 1.5 * size)
        excess = jnp.maximum(usual - density - SURPRISE, 0.0)
        return jnp.where(excess > 0, usual - SURPRISE * (1 + jnp.log1p(excess / SURPRISE)), density)

    return jax.vmap(softened)(posteriors)


def _information(agent: Agent, key: jax.Array, posteriors: Posterior, points: jax.Array, fit: Course) -> Progress:
    """The log posterior density of the parameters of interest."""
    coordinates = agent.estimator.coordinates
    if coordinates.has_nuisances:
        fit = _log_densities(agent, posteriors, points, wanted=True)
    normals = jax.random.normal(key, (coordinates.wanted, points.shape[1]))
    guess = -jax.vmap(lambda posterior: posterior.entropy(normals))(posteriors)
    if coordinates.agree.all():
        return Progress(fit, guess)
    # The divergence of one posterior from the last has the mean of the fall in entropy, and far less noise.
    log_cells = jax.vmap(lambda posterior: posterior.log_cells)(posteriors)
    log_wanted = jax.nn.logsumexp(jnp.where(coordinates.agree[:, :, None], log_cells[:, None], -1e30), axis=2)
    divergences = (jnp.exp(log_cells[1:]) * (log_wanted[1:] - log_wanted[:-1])).sum(axis=1)
    true_cell = jnp.arange(coordinates.cells)[:, None] == coordinates.split(points)[1]
    discrete_score = jnp.where(true_cell, log_wanted, 0.0).sum(axis=1)
    return Progress(fit - discrete_score if coordinates.wanted else guess, guess, discrete_score, divergences)


def _errors(agent: Agent, power: int, posteriors: Posterior, points: jax.Array) -> Progress:
    """Minus the absolute or squared error of the posterior's mean. A cell's error is the chance of the others."""
    coordinates = agent.estimator.coordinates
    frames = jax.vmap(lambda posterior: posterior.frame.then(posterior.moments()))(posteriors)
    centre, spread = (it[:, : coordinates.wanted] for it in (frames.centre, jax.vmap(lambda it: it.spread)(frames)))
    chances = jnp.exp(jax.vmap(lambda posterior: posterior.log_cells)(posteriors))
    wrong = (~coordinates.agree[:, :, None] * chances[:, None]).sum(axis=2)
    errors = []
    for image in coordinates.symmetry.images(points):
        numbers, cell = coordinates.split(image)
        missed = jnp.where(jnp.arange(coordinates.cells)[:, None] == cell, wrong, 0.0).sum(axis=1)
        errors.append((abs(centre - numbers[: coordinates.wanted]) ** power).sum(axis=1) + missed)
    expected = (0.8 if power == 1 else 1.0) * (spread**power).sum(axis=1) + (chances * wrong).sum(axis=1)
    return Progress(-jnp.stack(errors).min(axis=0), -expected)


def _actor_loss(
    agent: Agent,
    reward: str,
    weights: Networks,
    sessions: Sessions,
    progress: Progress,
    charges: jax.Array,
    rate: jax.Array,
    key: jax.Array,
) -> jax.Array:
    """The losses of the actor and its critic."""
    rollout = sessions.rollout
    counted = rollout.obeyed & sessions.valid
    decisions = jax.vmap(lambda view, kind: agent.act(weights.actor, view, kind))(sessions.views, sessions.kinds)
    advantage, usual_gain, critic_loss = _criticised(agent, reward, sessions, decisions.critic, progress, charges)
    advantage -= average(advantage, counted)
    noise = jnp.sqrt(average(advantage**2, counted) + 1e-10)
    bonus = rate * jnp.clip(EXPLORATION * usual_gain / len(agent.coding.model.designs) / noise, 0.01, 0.2)

    is_guided = reward == "information" and can_be_guided(agent)
    weight = UNGUIDED_WEIGHT if is_guided else 1.0

    def one_trial(decision: Decision, action: Action, advantage: jax.Array) -> jax.Array:
        distribution, kind, log_kinds, _ = decision
        log_kind = jnp.where(jnp.arange(len(log_kinds))[:, None] == kind, log_kinds, 0.0).sum(axis=0)
        log_probability = distribution.log_probability(action, weight) + weight * log_kind
        entropy = distribution.entropy() - weight * (jnp.exp(log_kinds) * log_kinds).sum(axis=0)
        return agent.coding.overshoot(distribution.mean) - advantage * log_probability - bonus * entropy

    decisions = jax.tree.map(lambda part: part[:-1], decisions)
    total = critic_loss + average(jax.vmap(one_trial)(decisions, rollout.action, advantage / noise), counted)
    if agent.adaptive and agent.estimator.labels > 1:
        total += average(_too_narrow(decisions.distribution.log_sd, sessions.views.reach[:-1], rate), counted)
    if is_guided:
        foreseen = foreseen_information(agent, weights, rollout, sessions.posteriors, decisions.distribution, key)
        total -= (1 - weight) * foreseen / noise
    return total


def _too_narrow(log_sd: jax.Array, reach: jax.Array, rate: jax.Array) -> Annotated[jax.Array, "trials people"]:
    """A penalty on designs that are far more precise than the label which they are meant for is known.

    Such an actor is going back to the label that it found first. That pays at first, and the estimator would then
    never see the trials from which to learn the others. The penalty fades once the learning rate starts to fall.
    """
    least = jnp.log(LEAST_SCATTER * rate**4 * reach + 1e-9)
    return (jax.nn.relu(least - log_sd) ** 2).sum(axis=1)


def _criticised(
    agent: Agent, reward: str, sessions: Sessions, critic: jax.Array, progress: Progress, charges: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each design's advantage, the mean gain of a trial, and the critic's loss.

    The critic learns what score to expect given the history, and that stands in for the score in the rewards. It has
    the same mean, and none of the noise that comes from where in the posterior the truth happens to lie.
    """
    valid = sessions.valid
    # The critic's outputs are in this unit, so that their noise is small beside any task's gains.
    unit = jnp.clip(average(abs(jnp.diff(progress.guess, axis=0) + progress.discrete_gains), valid), 1e-4, 1.0)
    expected, later = progress.guess + unit * critic[:, 0], 4 * unit * critic[:-1, 1]
    smooth = stop_gradient(expected)
    gains = jnp.diff(smooth, axis=0) + progress.discrete_gains
    rewards = smooth[1:] * 3 / agent.trials if reward == "l1" else gains
    is_myopic = reward == "information" and agent.adaptive and agent.coding.model.independent_trials
    discount = DISCOUNT if is_myopic else 1.0
    errors = stop_gradient(rewards - charges + discount * jnp.concatenate([later[1:], 0 * later[:1]]) - later)
    advantage = advantages(errors, TRACE_DECAY * discount)

    score_loss = optax.huber_loss(expected, progress.score, delta=5.0)
    later_loss = optax.huber_loss(later / unit, (stop_gradient(later) + advantage) / unit, delta=3.0)
    # While all designs are random the critic learns from those, or the actor's first steps would be short-sighted.
    obeyed = sessions.rollout.obeyed
    critic_loss = average(score_loss, valid) + average(later_loss, (obeyed | ~obeyed.any()) & valid) / 10
    return advantage, average(gains, valid), critic_loss
