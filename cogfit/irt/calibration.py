"""Estimating items from people's answers, by marginal maximum likelihood (Bock and Lieberman, 1970)."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy import optimize, special

from cogfit.data.tables import Source
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning, DataError, listed
from cogfit.irt.bank import Bank
from cogfit.irt.responses import read_responses

NODES = np.linspace(-6, 6, 121)
LOG_PRIOR = special.log_softmax(-(NODES**2) / 2)
INTERCEPT_SD, SLOPE_SD = 10.0, 5.0
"""Priors so wide that they matter only where the likelihood has no peak, as for an item that everyone gets right."""
FLAT, FEW_ANSWERS, FEWEST_PEOPLE = 0.2, 30, 10


def calibrate(
    responses: Source,
    kind: Literal["2pl", "rasch"] = "2pl",
    *,
    items: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Bank:
    """Estimate a bank of items from a table with one row a person and one column an item.

    Args:
        responses: a DataFrame or file whose cells are 1 (right), 0 (wrong) or empty (not given).
        kind: `"2pl"` gives each item a slope, on a scale where ability has SD 1. `"rasch"` gives every item the
            slope 1, and estimates the SD of ability.
        items: the columns that are items, if there are others besides an id.
        encoding: a text file's, if it is found wrongly.

    Returns:
        A `Bank`, with each item's difficulty and slope, the marginal `log_likelihood`, and any `warnings`.
    """
    if str(kind).lower() not in ("2pl", "rasch"):
        raise CogfitError(f"kind must be '2pl' or 'rasch', not {kind!r}.")
    answers, rasch = read_responses(responses, items, encoding), kind.lower() == "rasch"
    counts, shares = answers.notna().sum(), answers.mean()
    if (counts == 0).any():
        raise DataError(f"Nobody answered {listed(answers.columns[counts == 0])}. Name the other items with items=.")
    if (answers.notna().sum(axis=1) >= 2).sum() < FEWEST_PEOPLE or (not rasch and answers.shape[1] < 3):
        raise DataError(
            f"Calibration needs {FEWEST_PEOPLE} people who each answered two items, and for 2PL three items."
        )
    slopes, intercepts, log_likelihood, converged = _maximised(answers.to_numpy(), rasch)
    table = pd.DataFrame(
        {
            "item": answers.columns,
            "difficulty": -intercepts if rasch else -intercepts / slopes,
            "slope": 1.0 if rasch else slopes,
            "ability_sd": abs(slopes[0]) if rasch else 1.0,
        }
    )
    # A common slope says nothing of any one item, so the check always gives each its own.
    flat = (_maximised(answers.to_numpy(), False)[0] if rasch else slopes) < FLAT
    doubts = []
    if extreme := answers.columns[np.asarray(shares.isin([0, 1]))].tolist():
        doubts.append(Diagnostic("extreme_items", items=extreme))
    if rare := answers.columns[np.asarray(counts < FEW_ANSWERS)].tolist():
        doubts.append(Diagnostic("few_answers", items=rare, needed=FEW_ANSWERS))
    if flat.any():
        doubts.append(Diagnostic("flat_items", items=answers.columns[flat].tolist()))
    if not converged:
        doubts.append(Diagnostic("items_not_converged"))
    for doubt in doubts:
        warnings.warn(doubt, CogfitWarning, stacklevel=2)
    bank = Bank(table)
    bank.log_likelihood, bank.warnings = log_likelihood, doubts
    return bank


def rasch_difficulties(answers: np.ndarray) -> np.ndarray:
    """Return each item's estimated difficulty, from answers shaped (people, items) that need no checks."""
    return -_maximised(answers, True)[1]


def _maximised(answers: np.ndarray, common_slope: bool) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """Slopes and intercepts for standard normal abilities, with the log likelihood there."""
    right, wrong, count = (answers == 1).astype(float), (answers == 0).astype(float), answers.shape[1]

    def marginal(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = values[:count, None] + values[count:, None] * NODES
        joint = right @ special.log_expit(logits) + wrong @ special.log_expit(-logits) + LOG_PRIOR
        each = special.logsumexp(joint, axis=1, keepdims=True)
        posterior = np.exp(joint - each)
        residuals = (right.T @ posterior) * special.expit(-logits) - (wrong.T @ posterior) * special.expit(logits)
        by_slope = residuals @ NODES
        return float(each.sum()), np.append(residuals.sum(axis=1), by_slope.sum() if common_slope else by_slope)

    slopes = np.ones(1 if common_slope else count)
    centre = np.append(np.zeros(count), slopes)
    precision = np.append(np.full(count, INTERCEPT_SD), SLOPE_SD * slopes) ** -2.0

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = marginal(values)
        return precision @ (values - centre) ** 2 / 2 - value, precision * (values - centre) - gradient

    first = np.append(np.log((right.sum(axis=0) + 0.5) / (wrong.sum(axis=0) + 0.5)), slopes)
    found = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options={"maxiter": 2000, "ftol": 1e-12})
    converged = bool(found.success or abs(found.jac).max() < 1e-2)
    return np.broadcast_to(found.x[count:], count), found.x[:count], marginal(found.x)[0], converged
