"""A fit's `DataTree` as tables."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError
from cogfit.model.priors import scalars


def about(tree: xr.DataTree, name: str) -> Any:
    """One of the root's attributes that hold JSON."""
    return json.loads(tree.attrs[name])


def people_of(tree: xr.DataTree) -> list[Any]:
    """The participants' labels, or `[None]` for a fit of one data set."""
    posterior = tree.children["posterior"].dataset
    return posterior["participant"].values.tolist() if "participant" in posterior.dims else [None]


def elements(tree: xr.DataTree, group: str, person: Any = None) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each scalar parameter's name, unit and values shaped (chain, draw), in the order declared."""
    units = about(tree, "units")
    for name in about(tree, "priors"):
        array = tree.children[group].dataset[name]
        array = array.sel(participant=person) if "participant" in array.dims else array
        values = array.values if "draw" in array.dims else array.values[None, None]
        for label, column in scalars({name: values.reshape(-1, *values.shape[2:])}).items():
            yield label, units.get(name, ""), column.reshape(values.shape[:2])


def summary(tree: xr.DataTree, interval: float = 0.9) -> pd.DataFrame:
    """One row for each parameter, and each participant if there are several."""
    if not 0 < interval < 1:
        raise CogfitError(f"interval must be above 0 and below 1, such as 0.95, not {interval!r}.")
    ends = (1 - interval) / 2, (1 + interval) / 2
    rows = []
    for person in people_of(tree):
        estimates = {name: values.item() for name, _, values in elements(tree, "point_estimate", person)}
        for name, unit, draws in elements(tree, "posterior", person):
            row = {
                "participant": person,
                "parameter": name,
                "estimate": estimates[name],
                "mean": draws.mean(),
                "sd": draws.std(ddof=1),
            }
            row |= (
                {"median": np.median(draws)}
                | {f"{100 * end:.6g}%": np.quantile(draws, end) for end in ends}
                | {"unit": unit}
            )
            if len(draws) > 1:
                from arviz_stats.base import array_stats  # Slow to import, and only chains need it.

                row |= {"r_hat": float(array_stats.rhat(draws)), "ess": float(array_stats.ess(draws))}
            rows.append(row)
    table = pd.DataFrame(rows)
    return (
        table.drop(columns="participant").set_index("parameter")
        if people_of(tree) == [None]
        else table.set_index(["participant", "parameter"])
    )


def predictions(tree: xr.DataTree) -> pd.DataFrame:
    """Each summary's observed value beside the fitted model's."""
    order = [
        "participant",
        "summary",
        "measure",
        "condition",
        "unit",
        "observed",
        "se",
        "predicted",
        "low",
        "high",
        "z",
        "missed",
    ]
    if "predictive_check" not in tree:
        return pd.DataFrame(columns=order[1:]).astype({"missed": bool})
    table = tree["predictive_check"].to_dataset().to_dataframe().reset_index(drop=True)
    return table[[name for name in order if name in table]]


def titled(table: pd.DataFrame, name: str = "contestant", budget: str = "budget") -> pd.Series:
    """Each row's contestant, with the budget in a sweep."""
    return table[name] + table[budget].astype(object).map(lambda it: "" if pd.isna(it) else f" ({int(it):,})")


def headline(table: pd.DataFrame, trials: int) -> Any:
    """A comparison's values and errors after the last trial, with a column for each contestant."""
    rows = table[(table["versus"] == "") & (table["trial"].fillna(trials) == trials)].assign(title=titled)
    order = rows[["metric", "parameter"]].drop_duplicates()
    order = order.sort_values("metric", key=lambda it: pd.Series(pd.factorize(it)[0]), kind="stable")
    wide: Any = rows.set_index(["metric", "parameter", "title"])[["value", "se"]].unstack()
    columns = pd.MultiIndex.from_product([["value", "se"], rows["title"].unique()])
    return wide.reindex(index=pd.MultiIndex.from_frame(order), columns=columns)
