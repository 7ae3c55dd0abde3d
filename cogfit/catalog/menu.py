"""Rational menu search (Chen et al., 2015; Kangasrääsiö et al., 2017).

The task and its constants are the published ones. The variability of durations from trial to trial is ours.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import cogfit

ITEMS, GROUP = 8, 4
QUIT = ITEMS
MAX_ACTIONS = 15
PRIZE = 10_000.0
P_LENGTH_FIXATED, P_LENGTH_NEIGHBOUR = 0.95, 0.89
SACCADE_MS, SACCADE_MS_A_SLOT = 37.0, 2.7 * 0.75
TARGET = 3  # the level of relevance above low, medium and high

# The chance that relevance is below 1/3 and below 2/3: in the target's group, the other, and an absent menu.
RELEVANCE = np.array(
    [stats.beta.cdf([1 / 3, 2 / 3], *shape) for shape in [(3.1625, 1.2766), (5.3665, 18.8826), (2.1422, 13.4426)]]
)

POLICY = Path(__file__).with_name("menu_search.policy")
MEAN_FIXATION = dist.TruncatedNormal(230.0, 30.0, low=0.0, high=600.0)
"""A prior for a sample's mean `f_dur`. A fixation on a word lasts about 225 ms (Rayner, 1998). The SD is ours."""
TRAINING = cogfit.Ppo(steps=60_000_000, environments=1024, minibatches=8)

Values = Mapping[str, Any]


class Search(NamedTuple):
    """The menu, what has been seen of it, and the search so far."""

    relevance: jax.Array
    same_length: jax.Array
    relevance_seen: jax.Array
    length_seen: jax.Array
    gaze: jax.Array
    time: jax.Array
    fixations: jax.Array
    correct: jax.Array


def reset(key: jax.Array, params: Values, design: Values) -> Search:
    """Draw a menu. The eyes start one slot above its first item."""
    draws = jax.random.uniform(key, (2 * ITEMS + 1,), jnp.float32)
    slots, target, present = jnp.arange(ITEMS), jnp.floor(draws[-1] * ITEMS), design["present"] == 1
    kind = jnp.where(present, jnp.where(slots // GROUP == target // GROUP, 0, 1), 2)
    level = (draws[:ITEMS, None] > jnp.asarray(RELEVANCE)[kind]).sum(axis=1)
    is_target = present & (slots == target)
    unseen = jnp.zeros(ITEMS, bool)
    same_length = is_target | (draws[ITEMS:-1] < 1 / 3)
    start = jnp.asarray(-1), jnp.asarray(0.0), jnp.asarray(0), jnp.asarray(False)
    return Search(jnp.where(is_target, TARGET, level), same_length, unseen, unseen, *start)


def step(
    key: jax.Array, search: Search, action: jax.Array, params: Values, design: Values
) -> tuple[Search, jax.Array, jax.Array]:
    """Fixate an item, which selects it if it is the target, or quit."""
    draws = jax.random.uniform(key, (6,), jnp.float32)
    looks, offset = action != QUIT, jnp.arange(ITEMS) - action
    fixated, neighbour, below = offset == 0, abs(offset) == 1, offset > 0
    recalled = (search.fixations == 0) & (draws[0] < params["p_rec"])
    relevance = fixated | (neighbour & (jnp.where(below, draws[1], draws[2]) < params["p_sem"]))
    length = fixated & (draws[3] < P_LENGTH_FIXATED)
    length |= neighbour & (jnp.where(below, draws[4], draws[5]) < P_LENGTH_NEIGHBOUR)

    found = jnp.any(fixated & (search.relevance == TARGET))
    correct = found | (~looks & (design["present"] == 0))
    looking = looks * (SACCADE_MS + SACCADE_MS_A_SLOT * abs(action - search.gaze) + params["f_dur"])
    search = search._replace(
        relevance_seen=search.relevance_seen | (looks & (recalled | relevance)),
        length_seen=search.length_seen | (looks & (recalled | length)),
        gaze=jnp.where(looks, action, search.gaze),
        time=search.time + looking + found * params["d_sel"],
        fixations=search.fixations + looks,
        correct=correct,
    )
    # The published policy does not depend on the time that selecting takes, so the reward leaves it out.
    reward = jnp.where(correct, PRIZE, jnp.where(looks, 0.0, -PRIZE)) - looking
    return search, reward, found | ~looks


def observe(search: Search, params: Values, design: Values) -> list[jax.Array]:
    """What has been seen of each item, and where the eyes are. An unseen feature is all zeros."""
    return [
        jax.nn.one_hot(jnp.where(search.relevance_seen, search.relevance, -1), TARGET + 1),
        jax.nn.one_hot(jnp.where(search.length_seen, search.same_length.astype(int), -1), 2),
        jax.nn.one_hot(search.gaze + 1, ITEMS + 1),
    ]


def outcome(search: Search, params: Values, design: Values) -> dict[str, jax.Array]:
    """What an experimenter can record."""
    return {"time": search.time, "fixations": search.fixations, "correct": search.correct}


def discrepancy(simulated: Values, observed: Values) -> float:
    """Over present and absent targets: the squared difference in mean time, plus the difference in SD."""
    powers = {"time_mean": 2, "time_sd": 1}
    return sum(
        abs(simulated[name] - value) ** power
        for name, value in observed.items()
        for statistic, power in powers.items()
        if name.startswith(statistic)
    )


TASK = cogfit.Pomdp(
    reset=reset,
    step=step,
    observe=observe,
    outcome=outcome,
    actions=cogfit.Integer(0, QUIT),
    max_steps=MAX_ACTIONS,
    deadline=True,
    discount=1.0,
    priors={
        "f_dur": dist.TruncatedNormal(300.0, 100.0, low=0.0, high=600.0),
        "d_sel": dist.TruncatedNormal(300.0, 300.0, low=0.0, high=1000.0),
        "p_rec": dist.Uniform(0.0, 1.0),
        "p_sem": dist.Uniform(0.0, 1.0),
    },
    policy_inputs=["f_dur", "p_rec", "p_sem"],
    designs={"present": cogfit.Binary(probability=0.9)},
    outcomes={"time": cogfit.Real(0, unit="ms"), "fixations": cogfit.Integer(0), "correct": cogfit.Binary()},
)


def with_variable_durations(
    simulator: Callable[..., Values], key: jax.Array, params: Values, design: Values
) -> dict[str, jax.Array]:
    """Simulate a search in which each fixation, and the selection, takes a log-normal time around its mean.

    The person minimises the expected time, which this leaves as it was. So the published policy is still the best.
    """
    search_key, duration_key = jax.random.split(key)
    search = simulator(search_key, params, design)
    log_variance = jnp.log1p(params["variability"] ** 2)
    normals = jax.random.normal(duration_key, (MAX_ACTIONS + 1,), jnp.float32)
    excess = jnp.expm1(jnp.sqrt(log_variance) * normals - log_variance / 2)
    fixated = jnp.arange(MAX_ACTIONS) < search["fixations"]
    selected = search["correct"] & (design["present"] == 1)
    extra_time = params["f_dur"] * (fixated * excess[:-1]).sum() + params["d_sel"] * selected * excess[-1]
    return {**search, "time": search["time"] + extra_time}


def menu_search(policy: str | None = None, published: bool = False) -> cogfit.Model:
    """Searching an eight-item menu as quickly as memory and peripheral vision allow.

    Args:
        policy: a policy file to use in place of the one that comes with cogfit.
        published: give the paper's model, in which every fixation takes the same time, and so does every selection.
            By default they vary from trial to trial, with the coefficient of variation `variability`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not isinstance(published, bool):
        raise cogfit.ModelError(f"published must be True or False, not {published!r}.")
    model = TASK.model(
        cogfit.UserPolicy.load(policy or POLICY),
        name="menu-search",
        units={"f_dur": "ms", "d_sel": "ms"},
        summaries=["mean", "sd"],
        discrepancy=discrepancy,
    )
    if not published:
        priors = {**model.priors, "variability": dist.Uniform(0.0, 1.0)}
        simulator = partial(with_variable_durations, model.simulator)
        model = cogfit.Model(simulator, **model.declaration.arguments(priors=priors))
    return model.fix(p_sem=0.93)


def menu_times(model: cogfit.Model) -> cogfit.Data:
    """Return the demo's data: the search times of 18 people (Bailly et al., 2014), as an aggregate table."""
    columns = ["present", "n", "time_mean", "time_mean_se", "time_sd", "time_sd_se"]
    rows = [(1, 2344, 967.1, 37, 357.6, 12), (0, 279, 484.8, 52, 298.5, 41)]
    data = cogfit.read(model, pd.DataFrame(rows, columns=columns))
    credit = (
        "The data are from 18 people (Bailly et al., 2014, as processed by Moon et al., 2023). The standard errors "
        "come from resampling people, and the SDs include differences between people as well as between "
        "trials. The people averaged 2.28 fixations with the target present and 2.01 with it absent."
    )
    return replace(data, notes=(*data.notes, credit))
