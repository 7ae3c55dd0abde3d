"""A psychometric function, with the threshold and width of Schütt et al. (2016)."""

from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import cogfit
from cogfit import parts
from cogfit.catalog.binary import Values, binary_model

WIDTH_IN_SDS = 2 * 1.6448536269514722
"""The sigmoid rises from 5% to 95% over one width."""
LINEAR = ("normal", "logistic", "gumbel", "reverse-gumbel", "cauchy")
LOGARITHMIC = ("weibull", "log-normal", "log-logistic")
LEEWAY = 0.1
"""Levels may lie beyond `low` and `high` by this share of their span, and must cover as much of a default one."""
DOUBTFUL, CONVINCING = 3.0, 10.0
"""The Bayes factors at which a function may fall, so that the user must say, and at which it is taken to."""


def chance(sigmoid: str, direction: int, params: Values, design: Values) -> jax.Array:
    """From the guess rate up to 1 - lapse, and halfway there at the threshold. `direction` is -1 if it falls."""
    shape = params["threshold"], direction * params["width"], params["guess"], params["lapse"]
    return parts.psychometric(design["level"], *shape, sigmoid).clip(1e-6, 1 - 1e-6)


def infer(given: Values, choices: int, logarithmic: bool, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """The range of levels if the default one does not suit them, and whether the function falls."""
    if logarithmic:
        if (trials["level"] < 0).any() or not (trials["level"] > 0).any():
            raise cogfit.DataError(
                "This sigmoid takes the level's logarithm, so levels must be positive. If they are logarithms already, "
                "use --option sigmoid=gumbel for a Weibull function, or normal or logistic for the other two."
            )
        trials = trials[trials["level"] > 0]
    least, most = float(trials["level"].min()), float(trials["level"].max())
    low, high = _range(given["low"], given["high"], logarithmic)
    margin, found = LEEWAY * (high - low), {}
    for name, end, beyond in (("low", least, least < low - margin), ("high", most, most > high + margin)):
        if beyond and given[name] is not None:
            raise cogfit.DataError(
                f"The levels run from {least:g} to {most:g}, but the option {name} is {given[name]:g}, and bounds the "
                f"threshold. Give --option {name}={end:g} ({name}={end:g}), or leave it out."
            )
    if least < most and (least < low or most > high or most - least < margin):
        found = {name: end for name, end in (("low", least), ("high", most)) if given[name] is None}
    log_odds = log_odds_of_falling(trials, choices) if given["falling"] is None and least < most else 0.0
    if log_odds > np.log(CONVINCING):
        return found | {"falling": True}
    if log_odds > np.log(DOUBTFUL):
        raise cogfit.DataError(
            "Answers seem to get worse as the level rises, but these data are too few to be sure. Say whether a higher "
            "level is harder, with --option falling=true or --option falling=false (falling=)."
        )
    return found


def log_odds_of_falling(trials: pd.DataFrame, choices: int) -> float:
    """The log Bayes factor of a falling function over a rising one, each person's on a coarse grid of their own."""
    outcome = trials.filter(["correct", "correct_mean"])
    if outcome.empty:
        return 0.0
    count = trials["n"].fillna(1) if "n" in trials else 1.0
    place = (trials["level"] - trials["level"].min()) / np.ptp(trials["level"].dropna())
    cells = pd.DataFrame({"right": count * outcome.iloc[:, 0], "wrong": count * (1 - outcome.iloc[:, 0])})
    counts = cells.groupby([trials["participant"], (40 * place).round()]).sum()
    right, wrong = (counts[name].unstack(fill_value=0) for name in ("right", "wrong"))

    thresholds, widths = (it.ravel() for it in np.meshgrid(np.linspace(0, 1, 41), np.geomspace(0.03, 3, 12)))
    z = WIDTH_IN_SDS * (right.columns.to_numpy()[:, None] / 40 - thresholds) / widths
    guess, lapse, evidence = 1 / choices if choices else 0.03, 0.03, []
    for direction in (-1, 1):
        chances = guess + (1 - guess - lapse) * special.ndtr(direction * z)
        scores = right.to_numpy() @ np.log(chances) + wrong.to_numpy() @ np.log1p(-chances)
        evidence.append(special.logsumexp(scores, axis=1).sum())
    return float(evidence[0] - evidence[1])


def psychometric(
    low: float | None = None,
    high: float | None = None,
    choices: int = 2,
    falling: bool | None = None,
    sigmoid: str = "normal",
) -> cogfit.Model:
    """Detecting a stimulus, more often the higher its level. A fit takes any open option from the data.

    Args:
        low: the lowest level, by default 0, or 0.01 for a sigmoid of the level's logarithm.
        high: the highest level, by default 1. The threshold's prior spans these two.
        choices: the alternatives in a forced choice, which fix the guess rate. With 0, for yes or no, it is inferred.
        falling: whether a higher level is harder, as more noise is.
        sigmoid: normal, logistic, gumbel, reverse-gumbel or cauchy; or weibull, log-normal or log-logistic, whose
            `width` is in natural logarithms of the level.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if not isinstance(choices, int) or choices < 0 or choices == 1:
        raise cogfit.ModelError(f"choices must be 2 or more, or 0 for a yes-or-no task, not {choices!r}.")
    if sigmoid not in (*LINEAR, *LOGARITHMIC):
        raise cogfit.ModelError(f"sigmoid must be one of {', '.join((*LINEAR, *LOGARITHMIC))}, not {sigmoid!r}.")
    logarithmic = sigmoid in LOGARITHMIC
    given = {"low": low, "high": high, "falling": falling}
    low, high = _range(low, high, logarithmic)
    levels, rare = cogfit.Real(low, high, log=logarithmic), dist.Beta(1.0, 30.0)
    span = float(np.log(high / low)) if logarithmic else high - low
    priors = {
        "threshold": dist.LogUniform(low, high) if logarithmic else dist.Uniform(low, high),
        "width": dist.LogUniform(span / 1000, 3.0 * span),
    }
    return binary_model(
        partial(chance, sigmoid, -1 if falling else 1),
        "correct",
        priors=priors | {"lapse": rare} | ({} if choices else {"guess": rare}),
        fixed={"guess": 1 / choices} if choices else {},
        designs={"level": levels},
        from_data=cogfit.FromData(
            options=given,
            remake=partial(psychometric, choices=choices, sigmoid=sigmoid),
            infer=partial(infer, given, choices, logarithmic),
        ),
        name="psychometric",
    )


def _range(low: float | None, high: float | None, logarithmic: bool) -> tuple[float, float]:
    if high is None:
        high = 1.0 if low is None or low < 1 else 10.0 * low
    lowest = high / 100 if logarithmic else 0.0
    return lowest if low is None else low, high
