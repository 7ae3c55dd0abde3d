"""The verdict on a whole study's predictions: which measures the fitted model misses, and for whom.

A miss that is too small to show in any one person still biases every estimate if it has the same sign for all of them.
So each summary statistic's quantile residual, the normal score of its rank among the predictions, is averaged over
people.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.diagnostics.messages import MOST_NAMED
from cogfit.inference.predictive import FALSE_ALARMS, SHAPE, Prediction

FEWEST_PEOPLE = 3
SHARED_SIZE, SHARED_SIGN, TOLERATED = 0.5, 0.6, 0.3
"""A shared miss must average this many predictive SDs, have that sign for this share of people, and be significantly
over `TOLERATED`. A true model's residuals average 0 only over its prior: people who are alike are shrunk alike."""
MISSED_SHARE = 0.1
"""A measure also fails if this share of people have a miss of their own in it."""
FLAGGED_BY_CHANCE = 1.5 * FALSE_ALARMS
"""The share of a true model's people who have a miss of their own, in a summary statistic or a shape."""


class Pool(NamedTuple):
    """The rows of a table of predictions that measure the same thing in different people."""

    measure: str
    condition: str
    rows: pd.DataFrame


def study_warnings(predictions: pd.DataFrame) -> list[Diagnostic]:
    """Return one warning that names the misses which people share, if there are any."""
    misses = shared_misses(predictions)
    if not misses:
        return []
    return [Diagnostic("misfit", worst=misses[:MOST_NAMED], count=len(misses), shared=True)]


def missed_by_chance(predictions: Sequence[Prediction]) -> list[int]:
    """Return the places of the people whose own misses are no more than a true model gives in a study of this size.

    There are none if too many people have a miss. Otherwise they are all those whose miss is not extreme.
    """
    people = len(predictions)
    flagged = [place for place, prediction in enumerate(predictions) if prediction.table["missed"].any()]
    if not flagged or special.bdtrc(len(flagged) - 1, people, FLAGGED_BY_CHANCE) < FALSE_ALARMS:
        return []
    return [place for place in flagged if not predictions[place].is_missed_among(people)]


def by_measure(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each measure: its observed and predicted means, its mean error, and whether it `failed`."""
    people = predictions.groupby(["measure", "participant"], sort=False).agg(z=("z", "mean"), missed=("missed", "any"))
    each = people.groupby("measure", sort=False)
    table = predictions.groupby("measure", sort=False)[["observed", "predicted"]].mean()
    table = table.assign(mean_z=each["z"].mean(), people_missed=each["missed"].sum())
    shared = table.index.isin([miss["measure"] for miss in shared_misses(predictions)])
    return table.assign(failed=shared | (table["people_missed"] > MISSED_SHARE * each.size()))


def shared_misses(predictions: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the measures that are off in one direction across people, the worst first.

    A measure that is off in all its conditions is named once. `predictions` is what `Fit.predictions` gives.
    """
    if "participant" not in predictions:
        return []
    table = predictions[predictions["z"].notna() & ~predictions["summary"].str.endswith(SHAPE)]
    if "residual" not in table:
        # Release 0.3.0 stored only standardised errors.
        table = table.assign(residual=table["z"].clip(-3, 3))
    pools = [pool for pool in _pools(table) if pool.rows["participant"].nunique() >= FEWEST_PEOPLE]
    missed = [pool for pool in pools if _is_missed(pool.rows, FALSE_ALARMS / len(pools))]
    throughout = {pool.measure for pool in missed if not pool.condition}
    named = [_described(pool) for pool in missed if not pool.condition or pool.measure not in throughout]
    return sorted(named, key=lambda miss: -abs(miss["z"]))


def _pools(table: pd.DataFrame) -> Iterator[Pool]:
    """Each measure over all its conditions, and in each. An error in one condition may be undone in another."""
    for measure, rows in table.groupby("measure", sort=False):
        yield Pool(str(measure), "", rows)
        if rows["condition"].nunique() == 1:
            continue
        common = rows.groupby("condition")["participant"].transform("size") >= FEWEST_PEOPLE
        for condition, same in rows[common & (rows["condition"] != "")].groupby("condition", sort=False):
            yield Pool(str(measure), str(condition), same)
        # Where people had different trials, each has bins of their own, which correspond in order.
        people = rows.groupby("participant", sort=False)
        for _, alike in rows.groupby([people["condition"].transform("size"), people.cumcount()]):
            if alike["condition"].nunique() > 1:
                yield Pool(str(measure), f"about {alike['condition'].iloc[0]}", alike)


def _is_missed(rows: pd.DataFrame, limit: float) -> bool:
    """Whether people's residuals are off by too much, with a chance under `limit`."""
    person = pd.factorize(rows["participant"])[0]
    residuals = np.bincount(person, rows["residual"]) / np.bincount(person)
    people, mean = len(residuals), residuals.mean()
    if abs(mean) < SHARED_SIZE or (np.sign(residuals) == np.sign(mean)).mean() < SHARED_SIGN:
        return False
    # A person's mean residual has an SD of at most 1, which serves for a few people. With more, a t test is sharper.
    size, spread = (abs(mean) - TOLERATED) * np.sqrt(people), max(residuals.std(ddof=1), TOLERATED)
    return bool(4 * min(special.ndtr(-size), special.stdtr(people - 1, -size / spread)) < limit)


def _described(pool: Pool) -> dict[str, Any]:
    rows = pool.rows
    residuals = rows.groupby("participant")["residual"].mean()
    return {
        "summary": str(rows["summary"].iloc[0]),
        "measure": pool.measure,
        "condition": pool.condition,
        "unit": str(rows["unit"].iloc[0]),
        "observed": float(rows["observed"].mean()),
        "predicted": float(rows["predicted"].mean()),
        "z": float(residuals.mean()),
        "shape_of": None,
        "people": int((np.sign(residuals) == np.sign(residuals.mean())).sum()),
        "of": len(residuals),
    }
