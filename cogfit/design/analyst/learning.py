"""The Analyst's loss: maximum likelihood for the estimator, and a policy gradient with a critic for the actor.

Simulation is cheap, so every update has new people, and PPO's clipping would have nothing to do.
"""

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from cogfit.design.analyst.agent import Agent, Networks, View
from cogfit.design.coding import ActionDistribution
from cogfit.design.contrasts import ContrastiveSamples
from cogfit.design.optimising import Scores
from cogfit.design.rollout import Mode, Rollout, average, priced, roll_out
from cogfit.learning.advantages import advantages
from cogfit.learning.mixture import Mixture
from cogfit.model.priors import Params

TRACE_DECAY = 0.7
EXPLORATION = 0.1
"""The entropy bonus, as a share of what a trial gains. Less lets a policy narrow too soon, and more keeps it blunt."""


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
    session_key, score_key = jax.random.split(key)
    rollout, posteriors, views, fit = _sessions(agent, weights, session_key, points, params, mode)
    points, valid = points[agent.order], rollout.history.seen.all(axis=0)
    if samples:
        score = guess = stop_gradient(samples.information_so_far(score_key, params, stop_gradient(rollout.history)))
    else:
        score, guess = _scores(agent, reward, score_key, stop_gradient(posteriors), points, stop_gradient(fit))
    charges, gain = priced(agent.coding, rollout, score[-1] - score[0])
    acting = _actor_loss(agent, reward, weights, rollout, views, score, guess, charges, mode, rate)
    return acting - average(fit, valid), Scores(gain, rollout.obeyed.all(axis=0), valid)


def estimator_loss(
    agent: Agent, weights: Networks, key: jax.Array, points: jax.Array, params: Params, mode: Mode, rate: jax.Array
) -> tuple[jax.Array, Scores]:
    """The estimator's part of `loss` alone."""
    rollout, _, _, fit = _sessions(agent, weights, key, points, params, mode)
    valid = rollout.history.seen.all(axis=0)
    return -average(fit, valid), Scores(fit[-1] - fit[0], valid, valid)


def _sessions(
    agent: Agent, weights: Networks, key: jax.Array, points: jax.Array, params: Params, mode: Mode
) -> tuple[Rollout, Mixture, View, jax.Array]:
    """The sessions, and before each trial and after the last: the posterior, the view, and the truth's log density."""
    rollout, final = roll_out(agent, weights, key, params, mode)
    posteriors, views = jax.tree.map(lambda past, end: jnp.concatenate([past, end[None]]), rollout.record, final)
    return rollout, posteriors, views, jax.vmap(lambda it: agent.log_density(it, points[agent.order]))(posteriors)


def _scores(
    agent: Agent, reward: str, key: jax.Array, posteriors: Mixture, points: jax.Array, fit: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """How good each posterior is, and a guess at that from the posterior alone."""
    wanted = agent.wanted
    if reward != "information":
        power, ratio = (1, 0.8) if reward == "l1" else (2, 1.0)
        centre, log_spread = (it[:, :wanted] for it in jax.vmap(Mixture.moments)(posteriors))
        errors = [(abs(centre - image[:wanted]) ** power).sum(axis=1) for image in agent.symmetry.images(points)]
        return -jnp.stack(errors).min(axis=0), -ratio * jnp.exp(power * log_spread).sum(axis=1)
    normals = jax.random.normal(key, points[:wanted].shape)
    if wanted < agent.size:
        fit = jax.vmap(lambda posterior: agent.log_density(posterior, points, wanted))(posteriors)
    return fit, -jax.vmap(lambda posterior: posterior.entropy(normals))(posteriors)


def _actor_loss(
    agent: Agent,
    reward: str,
    weights: Networks,
    rollout: Rollout,
    views: View,
    score: jax.Array,
    guess: jax.Array,
    charges: jax.Array,
    mode: Mode,
    rate: jax.Array,
) -> jax.Array:
    """The critic learns what score to expect given the history, and that stands in for the score in the rewards.

    It has the same mean, and none of the noise that comes from where in the posterior the truth happens to lie.
    """
    distribution, critic = jax.vmap(lambda view: agent.act(weights.actor, view, mode.linear))(views)
    expected, later = guess + critic[:, 0], 2 * critic[:-1, 1]
    smooth = stop_gradient(expected)
    rewards = smooth[1:] * 3 / agent.trials if reward == "l1" else smooth[1:] - smooth[:-1]
    errors = stop_gradient(rewards - charges + jnp.concatenate([later[1:], 0 * later[:1]]) - later)
    advantage = advantages(errors, TRACE_DECAY)
    valid = rollout.history.seen.all(axis=0)
    counted = rollout.obeyed & valid
    critic_loss = average(optax.huber_loss(expected, score, delta=5.0), valid)
    critic_loss += average(optax.huber_loss(later, stop_gradient(later) + advantage), counted)

    advantage -= average(advantage, counted)
    noise = jnp.sqrt(average(advantage**2, counted) + 1e-8)
    gain_a_design = average(score[-1] - score[0], valid) / agent.trials / len(agent.coding.model.designs)
    advantage, bonus = advantage / noise, rate * jnp.clip(EXPLORATION * gain_a_design / noise, 0.01, 0.2)
    chosen_from = jax.tree.map(lambda part: part[:-1], distribution)
    log_probability = jax.vmap(ActionDistribution.log_probability)(chosen_from, rollout.action)
    entropy = jax.vmap(ActionDistribution.entropy)(chosen_from)
    overshoot = jax.vmap(agent.coding.overshoot)(chosen_from.mean)
    return critic_loss + average(overshoot - advantage * log_probability - bonus * entropy, counted)
