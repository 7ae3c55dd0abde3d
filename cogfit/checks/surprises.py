"""Checks of a fit against its own predictions: measure by measure, and person by person."""

import pandas as pd
import xarray as xr
from scipy import special

from cogfit.errors import CogfitError, listed
from cogfit.inference.predictive import SHAPE
from cogfit.inference.result import Fit
from cogfit.inference.verdict import by_measure
from cogfit.report import tables
from cogfit.report.check import Check

ODD_SHAPE = 0.04
"""The flag is a screen, so it takes a weaker sign than a fit's warning does. Fitting makes the real chance lower."""


def posterior_predictive(fit: Fit) -> Check:
    """Whether the fitted model reproduces each measure. Small errors that people share add up here.

    Returns:
        A `Check`, whose `table` has each summary statistic's observed and predicted means, and whether it `failed`.
    """
    details = _observed(fit)
    table = by_measure(details)
    failed = table.index[table["failed"]]
    verdict = (
        f"The fitted model does not reproduce: {listed(failed)}."
        if len(failed)
        else "The fitted model reproduces every measure."
    )
    return Check("posterior_predictive", not len(failed), verdict, table, details)


def misfit(fit: Fit) -> Check:
    """A flag for each person whose data are unlike anything that the model produces, even at their best parameters.

    Returns:
        A `Check`, whose `table` says whether each participant is `flagged`, with their `worst_measure` and its `z`.
    """
    details = _observed(fit)
    shaped = details["summary"].str.endswith(SHAPE)
    surprise, tests = details["z"].abs().where(~shaped, details["z"]), max(1, details["summary"][shaped].nunique())
    details = details.assign(missed=details["missed"] | (shaped & (surprise > -special.ndtri(ODD_SHAPE / tests))))
    ordered = details.assign(surprise=surprise).sort_values(["missed", "surprise"], ascending=False)
    worst = ordered.drop_duplicates("participant").set_index("participant").loc[details["participant"].unique()]
    words = worst["measure"] + worst["condition"].map(lambda it: it and f" at {it}")
    table = pd.DataFrame({"flagged": worst["missed"], "worst_measure": words, "z": worst["surprise"]})
    flagged = table.index[table["flagged"]]
    verdict = (
        f"The model cannot produce the data of {len(flagged):,} of {len(table):,} people: {listed(flagged, 40)}. "
        "Chance alone flags up to 5%."
        if len(flagged)
        else "Nobody's data are unlike what the model produces."
    )
    return Check("misfit", not len(flagged), verdict, table, details[details["missed"]])


def fit_tree(fit: Fit) -> xr.DataTree:
    """Refuse anything else where a fit is wanted."""
    if not isinstance(fit, Fit):
        raise CogfitError(f"This check takes what cogfit.fit gives, not {type(fit).__name__}.")
    return fit.tree


def _observed(fit: Fit) -> pd.DataFrame:
    table = tables.predictions(fit_tree(fit)).dropna(subset="observed")
    if table.empty:
        raise CogfitError("This fit has no trials, so there is nothing to check.")
    return table if "participant" in table else table.assign(participant=1)
