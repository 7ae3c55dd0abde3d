"""Signal detection with confidence ratings, which may weigh the stimulus's visibility (Hellmann et al., 2023)."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.special import erfc
from numpyro.distributions.transforms import OrderedTransform

import cogfit

Values = Mapping[str, Any]
LOWEST, HIGHEST, MOST_RATINGS = 1, 4, 11
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)
FAR, RAREST = 30.0, 1e-10


def answer(lowest: int, key: jax.Array, params: Values, design: Values) -> Values:
    """The response is the evidence's side of the criterion. The rating counts the criteria that confidence passes."""
    evidence_noise, confidence_noise = jax.random.normal(key, (2,))
    evidence = (design["stimulus"] - 0.5) * params["sensitivity"] + evidence_noise
    response = evidence > params["criterion"]
    support = jnp.where(response, evidence, -evidence)
    confidence = _mean_confidence(params, support) + params["noise"] * confidence_noise
    criteria = jnp.where(response, params["criteria_1"], params["criteria_0"])
    return {"correct": response == design["stimulus"], "rating": lowest + (confidence > criteria).sum()}


def log_likelihood(lowest: int, outcome: Values, params: Values, design: Values) -> jax.Array:
    """The evidence and the confidence are jointly normal, so a response and its rating are a strip of their plane."""
    response = outcome["correct"] == design["stimulus"]
    support = (outcome["correct"] - 0.5) * params["sensitivity"]
    margin = support - jnp.where(response, 1, -1) * params["criterion"]
    criteria = jnp.where(response, params["criteria_1"], params["criteria_0"])
    shared = 1 - params["visibility"]
    passed = (_mean_confidence(params, support) - criteria) / jnp.hypot(shared, params["noise"])
    passed = jnp.concatenate([jnp.array([FAR]), passed, jnp.array([-FAR])])
    angle, rank = jnp.arctan2(params["noise"], shared), outcome["rating"] - lowest
    chance = both_below(margin, passed[rank], angle) - both_below(margin, passed[rank + 1], angle)
    return jnp.log(jnp.maximum(chance, RAREST))


def both_below(first: jax.Array, second: jax.Array, angle: jax.Array) -> jax.Array:
    """The chance that two standard normal numbers, whose correlation is cos(`angle`), are below these.

    Its derivative by the correlation is their joint density (Plackett, 1954). That changes quickly at small angles, so
    it is integrated over the angle's logarithm.
    """
    span = jnp.log(jnp.pi / 2 / jnp.maximum(angle, 1e-4))
    angles = jnp.pi / 2 * jnp.exp(-span * (NODES + 1) / 2)
    apart, together = 1 / (2 * jnp.sin(angles) ** 2), 1 / (1 + jnp.cos(angles))
    density = jnp.exp(-apart * (first - second) ** 2 - together * first * second)
    independent = erfc(-first / 2**0.5) * erfc(-second / 2**0.5) / 4
    return independent + (density * angles) @ WEIGHTS * span / (4 * jnp.pi)


def _mean_confidence(params: Values, support: jax.Array) -> jax.Array:
    return (1 - params["visibility"]) * support + params["visibility"] * params["sensitivity"]


def infer(given: Values, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """The ends of the rating scale."""
    if "rating" not in trials or not trials["rating"].count():
        return {}
    least, most = int(trials["rating"].min()), int(trials["rating"].max())
    found = {"lowest": least} if given["lowest"] is None and least != LOWEST else {}
    found |= {"highest": most} if given["highest"] is None and most != HIGHEST else {}
    if found and not 0 < most - least < MOST_RATINGS:
        raise cogfit.DataError(
            f"The ratings run from {least} to {most}, but the model takes 2 to {MOST_RATINGS} levels. Put those of a "
            "continuous scale into a few bins, or give a short scale's ends as the options lowest and highest."
        )
    return found


def complete(trials: pd.DataFrame) -> dict[str, Any]:
    """Whether each answer was correct, where the table records the responses."""
    if "correct" in trials or "response" not in trials:
        return {}
    if not trials["response"].dropna().isin([0, 1]).all():
        raise cogfit.DataError(
            "response must be 0 or 1, as stimulus is. Recode it with --map response:VALUE=1 (maps=)."
        )
    return {"correct": 1 - abs(trials["response"] - trials["stimulus"])}


def signal_detection(lowest: int | None = None, highest: int | None = None, visibility: bool = False) -> cogfit.Model:
    """Telling two stimuli apart, and rating one's confidence from a noisier look at the same evidence.

    Args:
        lowest: the lowest rating, by default 1 or the data's.
        highest: the highest rating, by default 4 or the data's.
        visibility: whether confidence also weighs the stimulus's strength, by the share `visibility`. To infer that,
            the sensitivity must vary between trials.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    given = {"lowest": lowest, "highest": highest}
    ratings = cogfit.Integer(LOWEST if lowest is None else lowest, HIGHEST if highest is None else highest)
    count = int(ratings.high - ratings.low)
    if not 0 < count < MOST_RATINGS:
        raise cogfit.ModelError(f"There must be 2 to {MOST_RATINGS} ratings from lowest to highest, not {count + 1}.")
    # The first criterion is normal, and the gaps after it are log-normal.
    centres, spreads = np.append(0.3, np.full(count - 1, np.log(1.5 / count))), np.append(1.5, np.ones(count - 1))
    criteria = dist.TransformedDistribution(dist.Normal(centres, spreads).to_event(1), OrderedTransform())
    priors = {
        "sensitivity": dist.Normal(1.5, 2.0),
        "criterion": dist.Normal(0.0, 0.7),
        "noise": dist.LogNormal(-0.4, 0.7),
    }
    priors |= {"visibility": dist.Uniform(0.0, 1.0)} if visibility else {}
    return cogfit.Model(
        partial(answer, int(ratings.low)),
        priors=priors | {"criteria_0": criteria, "criteria_1": criteria},
        fixed={} if visibility else {"visibility": 0.0},
        designs={"stimulus": cogfit.Binary()},
        outcomes={"correct": cogfit.Binary(), "rating": ratings},
        log_likelihood=partial(log_likelihood, int(ratings.low)),
        from_data=cogfit.FromData(
            options=given,
            remake=partial(signal_detection, visibility=visibility),
            infer=partial(infer, given),
            complete=complete,
            columns={"response": cogfit.Real()},
        ),
        name="signal-detection",
    )
