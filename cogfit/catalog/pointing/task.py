"""The pointing POMDP, in the thesis's parts: motor, perception, memory and utility.

A position is measured from the target's centre, `along` the line from the start and `across` it, in half screens. The
person sees only distances, so they know nothing of those axes, and the target's direction changes nothing.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

DEGREES = 11.68 / 0.5
"""Degrees of visual angle in half a screen (published)."""
SACCADE_SLOPE = 2.7 * DEGREES
MOST_SUBMOVEMENTS = 20
ACROSS = 0.4
"""Motor noise across a movement, as a share of that along it (ours)."""
TIME_NOISE = 0.05
TINY = 1e-6

Values = Mapping[str, Any]


class Belief(NamedTuple):
    """Where the person thinks that the target is. The precision is 0 until they have seen it."""

    mean: jax.Array
    precision: jax.Array


class Trial(NamedTuple):
    """Where the eye or cursor is, the belief, and a row for each submovement: along, across and duration."""

    position: jax.Array
    belief: Belief
    moves: jax.Array
    record: jax.Array


def motor(position: jax.Array, aim: jax.Array, normals: jax.Array, params: Values) -> jax.Array:
    """The landing point. Its error grows with the amplitude."""
    move = aim - position
    sideways = jnp.stack([-move[1], move[0]])
    return aim + params["motor_noise"] * (normals[0] * move + ACROSS * normals[1] * sideways)


def perception(position: jax.Array, normals: jax.Array, params: Values) -> Belief:
    """One look. Its error grows with the eccentricity, of which the person knows only what they see."""
    seen = params["perceptual_noise"] * _length(position) * normals
    return Belief(seen, (params["perceptual_noise"] * _length(seen - position) + TINY) ** -2)


def detection(position: jax.Array, design: Values) -> jax.Array:
    """The chance of seeing the target at all, which is lower for a small, far one (ours)."""
    return 0.5 + 0.5 * jnp.exp(-_length(position) / (20 * design["width"]))


def memory(belief: Belief, look: Belief) -> Belief:
    """Bayes' rule for two Gaussians."""
    precision = belief.precision + look.precision
    return Belief(belief.mean + look.precision / jnp.maximum(precision, TINY) * (look.mean - belief.mean), precision)


def utility(duration: jax.Array, missed: jax.Array, params: Values) -> jax.Array:
    """Minus the time in seconds. A miss costs as much as `preference` more seconds."""
    return -duration / 1000 - missed * params.get("preference", 0.0)


def reset(gaze: bool, key: jax.Array, params: Values, design: Values) -> Trial:
    """The person takes a first look from the start."""
    start = jnp.stack([-design["distance"], 0.0])
    belief = _looked(
        gaze, Belief(start, jnp.zeros(())), start, jax.random.normal(key, (3,), jnp.float32), params, design
    )
    return Trial(start, belief, jnp.asarray(0), jnp.zeros((MOST_SUBMOVEMENTS, 3)))


def step(
    gaze: bool, key: jax.Array, trial: Trial, action: jax.Array, params: Values, design: Values
) -> tuple[Trial, jax.Array, jax.Array]:
    """One submovement, and a look from where it lands.

    The action says how far to aim, as a share of the way to the believed target. Landing on the target ends the
    trial, unless the person has a `preference`: they then say beforehand whether to select wherever they land.
    """
    normals = jax.random.normal(key, (6,), jnp.float32)
    aim = trial.position + action[0] * (trial.belief.mean - trial.position)
    position = motor(trial.position, aim, normals[:2], params)
    duration = params["slope"] * _length(position - trial.position) + params["intercept"]
    row = jnp.append(position, duration * jnp.exp(TIME_NOISE * normals[2]))
    record = jnp.where(jnp.arange(MOST_SUBMOVEMENTS)[:, None] == trial.moves, row, trial.record)
    belief, hit = _looked(gaze, trial.belief, position, normals[3:], params, design), _on_target(position, design)
    done = (action[1] > 0 if "preference" in params else hit) | (trial.moves + 1 == MOST_SUBMOVEMENTS)
    return Trial(position, belief, trial.moves + 1, record), utility(duration, done & ~hit, params), done


def observe(trial: Trial, params: Values, design: Values) -> jax.Array:
    """How far the target seems, how wide it is, and how sure the person is of its place and of their aim."""
    far, seen = _length(trial.belief.mean - trial.position), trial.belief.precision > 0
    doubt = jax.lax.rsqrt(trial.belief.precision + 1)
    scatter = jnp.hypot(doubt, params["motor_noise"] * far)
    sizes = jnp.log(jnp.stack([far, doubt, scatter]) / design["width"] + 0.02)
    known = [2.0 * seen - 1, 2 * far, jnp.log(10 * design["width"])]
    if "preference" in params:
        # When to stop turns on a miss's cost in submovements, a ratio that a small network is slow to learn.
        known.append(jnp.log(1000 * params["preference"] / params["intercept"]) - 1.5)
    return jnp.concatenate([seen * (sizes / 2 + 0.3), jnp.stack(known)])


def outcome(trial: Trial, params: Values, design: Values) -> dict[str, jax.Array]:
    """All that could be recorded. Each study declares its own part."""
    along, across, duration = trial.record.T
    return {
        "time": duration.sum(),
        "submovements": trial.moves,
        "along": trial.position[0],
        "across": trial.position[1],
        "hit": _on_target(trial.position, design),
        "fixation_along": along,
        "fixation_across": across,
        "fixation_time": duration,
    }


def _looked(
    gaze: bool, belief: Belief, position: jax.Array, normals: jax.Array, params: Values, design: Values
) -> Belief:
    look = perception(position, normals[:2], params)
    seen = jax.scipy.special.ndtr(normals[2]) < detection(position, design) if gaze else True
    return memory(belief, look._replace(precision=seen * look.precision))


def _on_target(position: jax.Array, design: Values) -> jax.Array:
    return _length(position) < design["width"] / 2


def _length(vector: jax.Array) -> jax.Array:
    return jnp.sqrt(vector[0] ** 2 + vector[1] ** 2)


def _task(gaze: bool, actions: list[cogfit.Real], priors: Values, outcomes: Values) -> cogfit.Pomdp:
    noises = dict.fromkeys(["motor_noise", "perceptual_noise"], dist.Uniform(0.01, 0.2))
    return cogfit.Pomdp(
        reset=partial(reset, gaze),
        step=partial(step, gaze),
        observe=observe,
        outcome=outcome,
        actions=actions,
        max_steps=MOST_SUBMOVEMENTS,
        deadline=True,
        discount=1.0,
        decisive=True,
        priors=noises | {"intercept": dist.Uniform(50.0, 300.0), **priors},
        fixed={"slope": SACCADE_SLOPE} if gaze else {},
        designs={"distance": cogfit.Real(0.1, 0.9), "width": cogfit.Real(0.01, 0.3)},
        outcomes={"time": cogfit.Real(0, unit="ms"), "submovements": cogfit.Integer(1, MOST_SUBMOVEMENTS), **outcomes},
    )


REACH, SELECT = cogfit.Real(0.5, 1.5), cogfit.Real(-1, 1)
FIXATIONS = {
    "fixation_along": cogfit.Sequence(length="submovements"),
    "fixation_across": cogfit.Sequence(length="submovements"),
    "fixation_time": cogfit.Sequence(0, unit="ms", length="submovements"),
}
HAND = {"intercept": dist.LogUniform(50.0, 800.0), "slope": dist.Uniform(0.0, 600.0)}
"""A hand's time includes reacting and clicking, so real people need longer intercepts than an eye's."""
TASKS = {
    "mouse-pointing": _task(False, [REACH], HAND, {"along": cogfit.Real(), "across": cogfit.Real()}),
    "gaze-pointing": _task(True, [REACH], {}, FIXATIONS),
    "gaze-tradeoff": _task(
        True, [REACH, SELECT], {"preference": dist.LogUniform(0.2, 3.0)}, {"hit": cogfit.Binary(), **FIXATIONS}
    ),
}
TRAINING = {
    name: cogfit.Ppo(steps=steps, hidden=(32, 32), environments=2048, horizon=8, entropy=0.02)
    for name, steps in zip(TASKS, (6_000_000, 6_000_000, 60_000_000), strict=True)
}
