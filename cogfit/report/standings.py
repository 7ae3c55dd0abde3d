"""A comparison's table, by contestant."""

from typing import Any

import pandas as pd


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
