"""Accepting or rejecting a gamble, by prospect theory (Tversky and Kahneman, 1992)."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts

Values = Mapping[str, Any]
MAX_AMOUNT, TOLERATED = 40.0, 2.0
USUAL = {"chance": 0.5, "sure": 0.0}
"""The designs that a table may leave out."""
LOOKALIKES = {"chance": re.compile(r"prob|chance|^p([\W_]|win|gain|$)"), "sure": re.compile(r"sure|cert|safe")}


def infer(max_amount: float | None, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """The largest amount, if the default is far off. A column that may be one of the `USUAL` designs is asked about."""
    for name, pattern in LOOKALIKES.items():
        for column in (column for column in others if name not in trials and pattern.search(column.casefold())):
            raise cogfit.DataError(
                f'The column {column!r} looks like the design {name}. If it is, add --column "{name}={column}" '
                f"(columns=). If not, add --constant {name}={USUAL[name]:g}."
            )
    if "chance" in trials and not trials["chance"].dropna().between(0, 1).all():
        raise cogfit.DataError("chance is the probability of the gain, so it must be from 0 to 1.")
    largest = float(trials.filter(["gain", "loss", "sure"]).abs().max().max())
    suits = not largest > 0 or 1 / TOLERATED < largest / MAX_AMOUNT < TOLERATED
    return {} if max_amount is not None or suits else {"max_amount": largest}


def complete(trials: pd.DataFrame) -> dict[str, Any]:
    """An even gamble against nothing, unless the table says otherwise."""
    return {name: np.full(len(trials), value) for name, value in USUAL.items() if name not in trials}


def prospect_theory(max_amount: float | None = None, weighting: str | None = None) -> cogfit.Model:
    """Accepting a gamble that may win or lose, or taking a sure amount, with losses that loom larger than gains.

    Args:
        max_amount: the largest amount, by default 40 or the data's. Values are worked out in this unit.
        weighting: tversky-kahneman or prelec, to infer how probabilities are weighted. By default they are not.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if weighting not in (None, "tversky-kahneman", "prelec"):
        raise cogfit.ModelError(f"weighting must be tversky-kahneman or prelec, not {weighting!r}.")
    largest = MAX_AMOUNT if max_amount is None else max_amount

    def trial(params: Values, design: Values) -> None:
        shape = params["curvature"], params["loss_aversion"]
        # Files write a loss with either sign.
        amounts = jnp.stack([design["gain"], -abs(design["loss"])]) / largest
        chances = jnp.stack([design["chance"], 1 - design["chance"]])
        if weighting:
            gamble = parts.prospect_value(amounts, chances, *shape, params["weighting"], form=weighting)
        else:
            gamble = (chances * parts.utility(amounts, *shape)).sum()
        values = jnp.stack([parts.utility(design["sure"] / largest, *shape), gamble])
        bias = jnp.array([0, 1]) * params["bias"]
        numpyro.sample("accept", parts.Softmax(values, params["sensitivity"], bias=bias, lapse=params["lapse"]))
        numpyro.deterministic("value", values[1] - values[0])

    priors = {
        "loss_aversion": dist.LogNormal(0.4, 0.8),
        "curvature": dist.LogNormal(-0.2, 0.4),
        "sensitivity": dist.LogNormal(3.2, 1.0),
        "bias": dist.Normal(0.0, 3.0),
        "lapse": dist.Beta(1.0, 30.0),
    }
    chances = dist.Uniform(0.05, 0.95) if weighting else dist.Delta(USUAL["chance"])
    return cogfit.Model.from_numpyro(
        trial,
        priors=priors | ({"weighting": dist.Uniform(0.3, 2.0)} if weighting else {}),
        designs={
            "gain": cogfit.Real(0, largest),
            "loss": cogfit.Real(0, largest),
            "chance": cogfit.Real(0, 1, distribution=chances),
            "sure": cogfit.Real(-largest, largest, distribution=dist.Delta(USUAL["sure"])),
        },
        outcomes={"accept": cogfit.Binary()},
        from_data=cogfit.FromData(
            options={"max_amount": max_amount},
            remake=partial(prospect_theory, weighting=weighting),
            infer=partial(infer, max_amount),
            complete=complete,
            supplies=tuple(USUAL),
        ),
        name="prospect-theory",
    )
