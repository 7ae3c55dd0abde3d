"""All the checks of one fit."""

from typing import Any

from cogfit.checks.priors import prior_predictive, prior_sensitivity
from cogfit.checks.refits import PARTICIPANTS, calibrated, recovered, study
from cogfit.checks.surprises import fit_tree, misfit, posterior_predictive
from cogfit.data.reading import with_data
from cogfit.errors import CogfitError
from cogfit.inference.group.method import Group
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel, check_model
from cogfit.progress import say
from cogfit.report.check import Check


def every(
    model: BaseModel,
    data: Any,
    fit: Fit,
    method: FittingMethod | None = None,
    *,
    participants: int = PARTICIPANTS,
    seed: int = 0,
    verbose: bool = True,
    **options: Any,
) -> list[Check]:
    """The six checks. Recovery and calibration share their simulated people, and need trials that can be replayed.

    Args:
        method: the one that made the fit, unless that was `Exact` or `Group`. A group's people are refitted alone.
        participants: how many people to simulate.
        options: how to read the data; see `ReadOptions`.

    Returns:
        A `Check` for each, to give to `Fit.report`. Recovery and calibration are left out where they cannot apply.
    """
    check_model(model)
    model, data = with_data(model, data, options)
    if method is None and fit_tree(fit).attrs["method"] not in ("Exact", "Group"):
        raise CogfitError(f"Give the method that made this fit, {fit.method}, so that it is the one to be checked.")
    method = None if isinstance(method, Group) else method
    found = [
        prior_predictive(model, data, seed=seed),
        prior_sensitivity(model, fit),
        posterior_predictive(fit),
        misfit(fit),
    ]
    if data.aggregate or data.adaptive or data.datasets[0].people > 1:
        if verbose:
            say("Recovery and calibration are left out: they need single people's trials that no policy chose.")
        return found
    details = study(model, data, method, None, participants, Run(seed, None, False, verbose), {})
    return [*found, recovered(details), calibrated(details)]
