"""Checks that fit simulated people, whose true parameters are known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from cogfit.diagnostics.coverage import coverage, span
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import listed
from cogfit.evaluation.digests import (
    HIGH,
    LOW,
    MEAN,
    MODE,
    RANK,
    digest,
    digest_table,
    draws_in,
    is_choice_of_model,
    numbers_of,
    true_values,
)
from cogfit.evaluation.replicas import from_prior, refitted, replica, sessions
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.model.base import BaseModel
from cogfit.report.check import Check

PARTICIPANTS = 200
RECOVERED, FALSE_ALARMS = 0.7, 0.01
FEW = 50
FAULTS = {
    "low": "too low",
    "high": "too high",
    "narrow": "too narrow",
    "wide": "too wide",
    "shape": "of the wrong shape",
}


def recovery(
    model: BaseModel,
    data: Any = None,
    method: FittingMethod | None = None,
    *,
    trials: int | None = None,
    participants: int = PARTICIPANTS,
    seed: int = 0,
    verbose: bool = True,
    **options: Any,
) -> Check:
    """Whether the estimates of people drawn from the priors follow their true values.

    Args:
        data: a study whose trials the simulated people get. Or give `trials`, for random ones.
        method: how to fit them. By default, as `cogfit.fit` would.
        options: how to read the data; see `ReadOptions`.

    Returns:
        A `Check`, whose `table` has each parameter's rank correlation with the truth, bias and root mean squared error.
        The choice of model in a `one_of` has an `accuracy` instead. Its `details` have each
        simulated person's truth and estimate.
    """
    return recovered(study(model, data, method, trials, participants, Run(seed, None, False, verbose), options))


def calibration(
    model: BaseModel,
    data: Any = None,
    method: FittingMethod | None = None,
    *,
    trials: int | None = None,
    participants: int = PARTICIPANTS,
    seed: int = 0,
    verbose: bool = True,
    **options: Any,
) -> Check:
    """Simulation-based calibration (Talts et al., 2018): whether the truth's rank among the draws is uniform.

    It takes `recovery`'s arguments. A method that is right fails it once in a hundred times.

    Returns:
        A `Check`, whose `table` has each parameter's `coverage` by 90% credible intervals, the `offset` and `spread` of
        its ranks' normal scores (0 and 1 if calibrated), a `p` value and any `fault`.
    """
    return calibrated(study(model, data, method, trials, participants, Run(seed, None, False, verbose), options))


def study(
    model: BaseModel,
    data: Any,
    method: FittingMethod | None,
    trials: int | None,
    participants: int,
    run: Run,
    options: Mapping[str, Any],
) -> pd.DataFrame:
    """A row for each simulated person and parameter: the truth, the estimate, its interval, and the truth's rank."""
    model, templates = sessions(model, data, trials, options, run.seed)
    made = replica(model, templates, from_prior(model, participants, run.seed), run.seed)
    fit, truth = refitted(model, made.data, method, run), true_values(model, made.truth)
    digests = digest(model, draws_in(model, fit), truth, np.random.default_rng(run.seed).random(truth.shape))
    choices = [name for name in numbers_of(model) if is_choice_of_model(model, name)]
    for column in map(numbers_of(model).index, choices):
        digests[:, column, MEAN] = digests[:, column, MODE]
    fields = {"estimate": MEAN, "low": LOW, "high": HIGH, "rank": RANK}
    details = digest_table(model, made.people + 1, truth, digests, fields).dropna(subset="truth")
    by_number = np.argsort(details["parameter"].map(numbers_of(model).index), kind="stable")
    details = details.iloc[by_number].reset_index(drop=True).assign(method=fit.method)
    details.attrs["choices"] = choices
    warnings = list(made.data.warnings)
    if model.learned and not model.source:
        warnings.append(Diagnostic("self_simulated"))
    details.attrs["warnings"] = warnings
    return details


def recovered(details: pd.DataFrame) -> Check:
    """`recovery`, from a `study`."""
    rows = {
        name: {
            "correlation": own["truth"].rank().corr(own["estimate"].rank()),
            "bias": (own["estimate"] - own["truth"]).mean(),
            "rmse": np.sqrt(((own["estimate"] - own["truth"]) ** 2).mean()),
            "true_sd": own["truth"].std(),
        }
        for name, own in details.groupby("parameter", sort=False)
    }
    table = pd.DataFrame(rows).T.rename_axis("parameter")
    scores, measure = table["correlation"].copy(), "rank correlation"
    for name in details.attrs["choices"]:
        # The members of a `one_of` are in no order, so what counts is how often the right one is the likeliest.
        own = details[details["parameter"] == name]
        table.loc[name] = np.nan
        table.loc[name, "accuracy"] = scores[name] = (own["estimate"] == own["truth"]).mean()
        measure = "rank correlation, or a share of models named rightly,"
    poor = table.index[~(scores >= RECOVERED)]
    verdict = (
        f"{_whose(details)} hardly follow the truth for {listed(poor)} (a {measure} under {RECOVERED}). Do not "
        "interpret differences between people in that."
        if len(poor)
        else f"{_whose(details)} follow the truth, each with a {measure} of {scores.min():.2f} or more."
    )
    return Check("recovery", not len(poor), verdict, table, details, details.attrs["warnings"])


def calibrated(details: pd.DataFrame) -> Check:
    """`calibration`, from a `study`. The ranks' normal scores are tested for their mean, spread and shape."""
    rows, faults = {}, []
    for name, ranks in details.groupby("parameter", sort=False)["rank"]:
        scores, count = special.ndtri(ranks.to_numpy()), len(ranks)
        variance = stats.chi2(count - 1).cdf(count * scores.var())
        chances = {
            "low" if scores.mean() > 0 else "high": 2 * stats.t.sf(abs(scores.mean()) / stats.sem(scores), count - 1),
            "narrow" if variance > 0.5 else "wide": 2 * min(variance, 1 - variance),
            "shape": stats.kstest(ranks, "uniform").pvalue,
        }
        fault = min(chances, key=chances.__getitem__)
        chance = min(1.0, chances[fault] * len(chances) * details["parameter"].nunique())
        rows[name] = {
            "coverage": coverage(ranks.to_numpy()),
            "offset": scores.mean(),
            "spread": scores.std(),
            "p": chance,
            "fault": fault if chance < FALSE_ALARMS else "",
        }
        if chance < FALSE_ALARMS:
            faults.append(f"{FAULTS[fault]} for {name}")
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("parameter")
    verdict = f"{_whose(details, 'posteriors')} are {listed(faults) if faults else 'calibrated'}. "
    verdict += f"Their 90% intervals held {span(table['coverage'])} of the truths."
    count = int(details["parameter"].value_counts().min())
    few = [Diagnostic("few_simulated", people=count, needed=FEW)] if count < FEW and not faults else []
    return Check("calibration", not faults, verdict, table, details, details.attrs["warnings"] + few)


def _whose(details: pd.DataFrame, what: str = "estimates") -> str:
    return f"{details['method'][0]}'s {what} for {details['participant'].nunique():,} simulated people"
