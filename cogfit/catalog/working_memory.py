"""Reporting a remembered colour or direction on a circle: mixtures of memory, swaps and guesses."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit

Values = Mapping[str, Any]
ITEMS, MOST_ITEMS = 6, 16
MEMORY, SWAP, GUESS = range(3)
TRIES = 10
"""Two proposals in three or more are accepted, so all of these fail on at most one trial in 45,000."""
ANGLES = ("error", *(f"lure{number}" for number in range(1, MOST_ITEMS)))


def shares(params: Values, design: Values) -> jax.Array:
    """The chances that a report comes from the target's memory, from another item's, or from none."""
    remembered = params["memory"]
    if "capacity" in params:
        remembered = remembered * jnp.minimum(params["capacity"] / design["set_size"], 1)
    swap = params["swap"] * (design["set_size"] > 1) if "swap" in params else 0.0
    return jnp.stack([remembered * (1 - swap), remembered * swap, 1 - remembered])


def von_mises(precision: jax.Array, draws: jax.Array) -> jax.Array:
    """An angle around 0, as the first of `TRIES` wrapped Cauchy proposals to be accepted (Best and Fisher, 1979).

    NumPyro's sampler loops until every trial has one, which takes several times as long to compile and to run.
    """
    proposals, tests = draws.reshape(2, TRIES)
    least = (0.5 + 0.25 / (jnp.sqrt(precision**2 + 0.25) + precision)).astype(draws.dtype)
    precision = jnp.asarray(precision, draws.dtype)
    tangents = jnp.sqrt(least / (least + 2 * precision)) * jnp.tan(jnp.pi * (proposals - 0.5))
    height = least + 2 * precision * tangents**2 / (1 + tangents**2)
    return 2 * jnp.arctan(tangents[jnp.argmax(tests < height * jnp.exp(1 - height))])


def report(circle: cogfit.Circular, lures: list[str], key: jax.Array, params: Values, design: Values) -> Values:
    """One report's distance from the target."""
    draws = jax.random.uniform(key, (2 + 2 * TRIES,), jnp.float32)
    source = (draws[0] >= shares(params, design).cumsum()[:-1]).sum()
    recalled = von_mises(params["precision"], draws[2:]).astype(float) * circle.period / (2 * math.pi)
    if lures:
        lure = (draws[1] * (design["set_size"] - 1)).astype(int)
        recalled = recalled + (source == SWAP) * jnp.stack([design[name] for name in lures])[lure]
    return {"error": jnp.where(source == GUESS, circle.low + circle.period * draws[1].astype(float), recalled)}


def densities(circle: cogfit.Circular, lures: list[str], outcome: Values, params: Values, design: Values) -> list[Any]:
    """The density of this report jointly with each of its three sources."""
    precision = params["precision"]
    log_scale = jnp.log(jax.scipy.special.i0e(precision))

    def around(item: jax.Array | float) -> jax.Array:
        """The von Mises density, over the uniform one. XLA would work a cosine out again for every parameter set."""
        tangent = jnp.tan(circle.radians(outcome["error"] - item) / 2)
        return jnp.exp(-2 * precision * (tangent**2 / (1 + tangent**2)) - log_scale)

    swapped: Any = 0.0
    for number, name in enumerate(lures, start=1):
        swapped += (number < design["set_size"]) * around(design[name]) / jnp.maximum(design["set_size"] - 1, 1)
    weights = shares(params, design) / circle.period
    return [weights[MEMORY] * around(0.0), weights[SWAP] * swapped, weights[GUESS]]


def continuous_report(
    swaps: bool = False,
    slots: bool = False,
    degrees: float | None = None,
    items: int | None = None,
    absolute: str | None = None,
) -> cogfit.Model:
    """Reporting a remembered feature on a circle, from a noisy memory of it, from another item's, or by guessing.

    Args:
        swaps: whether another item may be reported. Their places are the designs `lure1`, `lure2` and so on.
        slots: whether only `capacity` items, a whole number, are remembered.
        degrees: for a file in degrees, how many make the circle: 360, or 180 for orientations. By default, radians.
        items: the largest `set_size`, by default 6 or the data's.
        absolute: the columns that hold places on the circle, from which a column `target` is to be subtracted: none,
            lures or all. With all, the column for `error` holds the responses.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    most = ITEMS if items is None else items
    if not isinstance(most, int) or not 2 <= most <= MOST_ITEMS:
        raise cogfit.ModelError(f"items must be a whole number from 2 to {MOST_ITEMS}, not {items!r}.")
    if absolute not in (None, "none", "lures", "all"):
        raise cogfit.ModelError(f"absolute must be none, lures or all, not {absolute!r}.")
    circle = cogfit.Circular() if degrees is None else cogfit.Circular(-degrees / 2, degrees / 2, "deg")
    lures = list(ANGLES[1:most]) if swaps else []

    def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
        return jnp.log(sum(densities(circle, lures, outcome, params, design)))

    def latents(outcome: Values, params: Values, design: Values) -> Values:
        joint = densities(circle, lures, outcome, params, design)
        sources = {"p_memory": MEMORY, "p_guess": GUESS} | ({"p_swap": SWAP} if swaps else {})
        return {name: joint[source] / sum(joint) for name, source in sources.items()}

    priors = {"precision": dist.LogNormal(2.3, 1.0), "memory": dist.Beta(10.0 if slots else 2.0, 1.0)}
    priors |= {"swap": dist.Beta(1.0, 4.0)} if swaps else {}
    priors |= {"capacity": dist.DiscreteUniform(1, most)} if slots else {}
    given = {"items": items, "absolute": absolute}
    return cogfit.Model(
        partial(report, circle, lures),
        priors=priors,
        designs=({"set_size": cogfit.Integer(1, most)} if swaps or slots else {}) | dict.fromkeys(lures, circle),
        outcomes={"error": circle},
        absent={name: {"set_size": list(range(1, number + 1))} for number, name in enumerate(lures, start=1)},
        log_likelihood=log_likelihood,
        latents=latents,
        from_data=cogfit.FromData(
            options=given,
            remake=partial(continuous_report, swaps, slots, degrees),
            infer=partial(infer, given, circle, swaps, slots),
            complete=partial(complete, absolute, circle, lures),
            columns=dict.fromkeys(["target", *(ANGLES[1:] if swaps else ())], circle),
            supplies=tuple(lures),
        ),
        name="continuous-report",
    )


def infer(
    given: Values, circle: cogfit.Circular, swaps: bool, slots: bool, trials: pd.DataFrame, others: list[str]
) -> dict[str, Any]:
    """The largest set size, and whether the table holds responses in place of errors."""
    found: dict[str, Any] = {}
    if swaps or slots:
        least, most = trials["set_size"].min(), trials["set_size"].max()
        if least < 1 or most > (given["items"] or MOST_ITEMS):
            allowed = f"the option items, {given['items']}" if given["items"] else MOST_ITEMS
            raise cogfit.DataError(f"set_size must be from 1 to {allowed}, but it runs from {least:g} to {most:g}.")
        found |= {"items": max(int(most), 2)} if given["items"] is None and most != ITEMS else {}
    if "target" not in trials or "error" not in trials:
        if given["absolute"] in ("lures", "all"):
            raise cogfit.DataError("The option absolute needs the target's place. Give --column target=COLUMN.")
        return found

    def closeness(angles: pd.Series) -> float:
        return float(np.cos(circle.radians(angles)).mean())

    are_responses = closeness(trials["error"] - trials["target"]) > closeness(trials["error"])
    if given["absolute"] is None and are_responses:
        return found | {"absolute": "all"}
    if given["absolute"] is None and swaps:
        raise cogfit.DataError(
            "The table has the target's place, so the lures' may be places too. If they are, add --option "
            "absolute=lures. If they are distances from the target, add --option absolute=none."
        )
    return found


def complete(absolute: str | None, circle: cogfit.Circular, lures: list[str], trials: pd.DataFrame) -> dict[str, Any]:
    """Places on the circle as distances from the target."""
    names = {"all": ["error", *lures], "lures": lures}.get(absolute or "none", [])
    return {name: circle.difference(trials[name], trials["target"]) for name in names if name in trials}
