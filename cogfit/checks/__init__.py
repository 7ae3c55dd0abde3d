"""Evidence that a fit can be trusted. Each check is one call, and gives a `Check` for `fit.report(path, checks)`."""

from cogfit.checks.priors import prior_predictive, prior_sensitivity
from cogfit.checks.refits import calibration, recovery
from cogfit.checks.suite import every
from cogfit.checks.surprises import misfit, posterior_predictive

__all__ = [
    "calibration",
    "every",
    "misfit",
    "posterior_predictive",
    "prior_predictive",
    "prior_sensitivity",
    "recovery",
]
