"""Learning to go or to hold back, with a Pavlovian pull toward going for gains (Zorowitz et al., 2023)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts

Values = Mapping[str, Any]


def by_valence(name: str, params: Values, design: Values) -> jax.Array:
    """A parameter's value for this trial's cue, which is about winning or about losing."""
    return jnp.where(design["win"] == 1, params[f"{name}_win"], params[f"{name}_loss"])


def learn(values: jax.Array, params: Values, design: Values, outcome: Values) -> jax.Array:
    """The value of the action taken, no-go or go, moves toward 1 after the better outcome and toward 0 otherwise."""
    return parts.delta_rule(values, outcome["go"], outcome["better_outcome"], by_valence("rate", params, design))


def complete(trials: pd.DataFrame) -> dict[str, pd.Series]:
    """Which action is right for each cue, where the table does not say. Only simulations use it."""
    if "go_is_correct" in trials or not {"go", "better_outcome"} <= set(trials):
        return {}
    speaks_for_go = (2 * trials["go"] - 1) * (2 * trials["better_outcome"] - 1)
    return {"go_is_correct": speaks_for_go.groupby([trials["participant"], trials["cue"]]).transform("sum") >= 0}


def pavlovian_go_no_go(reliability: float = 0.8) -> cogfit.Model:
    """Learning for each cue whether to press, with a bias toward pressing that differs for winning and losing cues.

    Args:
        reliability: the chance of the better outcome after the right action, and of the worse one after the wrong
            action. Only simulations use it.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not 0.5 <= reliability <= 1:
        raise cogfit.ModelError(f"reliability must be from 0.5 to 1, not {reliability!r}.")

    def trial(params: Values, design: Values, values: jax.Array) -> None:
        bias = jnp.array([0, 1]) * by_valence("go_bias", params, design)
        choice = parts.Softmax(values, by_valence("sensitivity", params, design), bias=bias, lapse=params["lapse"])
        go = numpyro.sample("go", choice)
        chance = jnp.where(go == design["go_is_correct"], reliability, 1 - reliability)
        better = numpyro.sample("better_outcome", dist.Bernoulli(chance).mask(False))
        numpyro.deterministic("value_no_go", values[0])
        numpyro.deterministic("value_go", values[1])
        numpyro.deterministic("prediction_error", better - values[go])

    each = {"sensitivity": dist.LogNormal(2.0, 0.8), "go_bias": dist.Normal(0.0, 2.0), "rate": dist.Uniform(0.0, 1.0)}
    priors = {f"{name}_{valence}": prior for name, prior in each.items() for valence in ("win", "loss")}
    return cogfit.Model.from_numpyro(
        trial,
        priors=priors | {"lapse": dist.Beta(1.0, 15.0)},
        designs={"win": cogfit.Binary(), "go_is_correct": cogfit.Binary()},
        outcomes={"go": cogfit.Binary(), "better_outcome": cogfit.Binary()},
        state=cogfit.State(lambda params: jnp.full(2, 0.5), learn, reset_on="cue"),
        from_data=cogfit.FromData(complete=complete, supplies=("go_is_correct",)),
        name="pavlovian-go-no-go",
    )
