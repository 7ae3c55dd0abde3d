"""A fit's `DataTree` as tables."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError, listed
from cogfit.model.priors import scalars


def about(tree: xr.DataTree, name: str) -> Any:
    """One of the root's attributes that hold JSON."""
    return json.loads(tree.attrs[name])


def with_unit(name: str, unit: str) -> str:
    """Return a name as an axis shows it."""
    return f"{name} ({unit})" if unit else name


def is_from_format_1(tree: xr.DataTree) -> bool:
    """Whether release 0.3.0 made the fit, which then lacks its predictions' draws and its variables' kinds."""
    return "log_prior" not in tree


def people_of(tree: xr.DataTree) -> list[Any]:
    """The participants' labels, or `[None]` for a fit of one data set."""
    posterior = tree.children["posterior"].dataset
    return posterior["participant"].values.tolist() if "participant" in posterior.dims else [None]


def place_of(tree: xr.DataTree, participant: Any) -> int:
    """A participant's position in the fit. A number may be given as text."""
    labels = [str(person) for person in people_of(tree)]
    if people_of(tree) == [None]:
        raise CogfitError("This fit is of one data set, so it has no participants to choose from.")
    if str(participant) not in labels:
        raise CogfitError(f"This fit has no participant {participant!r}. It has: {listed(labels)}.")
    return labels.index(str(participant))


def draws_of(tree: xr.DataTree, place: int) -> dict[str, np.ndarray]:
    """One person's draws with the chains end to end, and those of any parameter that everyone shares."""
    own = tree["posterior"].to_dataset()[list(about(tree, "priors"))]
    own = own.isel(participant=place) if "participant" in own.dims else own
    arrays = {**own.data_vars, **(tree["shared"].dataset.data_vars if "shared" in tree else {})}
    return {str(name): array.values.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}


def of_participant(tree: xr.DataTree, participant: Any) -> xr.DataTree:
    """The tree with one person's parameters, trials and checks, as if they had been fitted alone."""
    place = place_of(tree, participant)
    label, groups = people_of(tree)[place], {"/": tree.to_dataset()}
    whose = tree["constant_data"].dataset["participant"]
    for name, node in tree.children.items():
        group = node.to_dataset()
        if "participant" in group.dims:
            group = group.isel(participant=place, drop=True)
        elif "participant" in group:
            own = group["participant"]
            group = group.isel({own.dims[0]: own.values == label}).drop_vars("participant")
        elif whose.dims[0] in group.dims:
            group = group.isel({whose.dims[0]: whose.values == label})
        groups[name] = group
    return xr.DataTree.from_dict(groups)


def everyone(tree: xr.DataTree, group: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each scalar parameter's name, unit and values shaped (person, chain, draw), in the order declared."""
    units = about(tree, "units")
    for name in about(tree, "priors"):
        array = tree.children[group].dataset[name]
        array = array.expand_dims([dim for dim in ("participant", "chain", "draw") if dim not in array.dims])
        values = array.transpose("participant", "chain", "draw", ...).values
        for label, column in scalars({name: values.reshape(-1, *values.shape[3:])}).items():
            yield label, units.get(name, ""), column.reshape(values.shape[:3])


def summary(tree: xr.DataTree, interval: float = 0.9) -> pd.DataFrame:
    """One row for each parameter, and each participant if there are several."""
    ends = ends_of(interval)
    people, parts = people_of(tree), []
    for (name, unit, draws), (_, _, estimate) in zip(
        everyone(tree, "posterior"), everyone(tree, "point_estimate"), strict=True
    ):
        parts.append(pd.DataFrame({"participant": people, "parameter": name, "estimate": estimate.ravel()}))
        # A member of a `one_of` that could not be estimated has only draws from its prior.
        columns = {key: np.where(np.isnan(estimate.ravel()), np.nan, it) for key, it in described(draws, ends).items()}
        parts[-1] = parts[-1].assign(**columns, unit=unit, **convergence(draws))
    table = pd.concat(parts).sort_index(kind="stable")
    return (
        table.drop(columns="participant").set_index("parameter")
        if people == [None]
        else table.set_index(["participant", "parameter"])
    )


def described(draws: np.ndarray, ends: tuple[float, float]) -> dict[str, np.ndarray]:
    """The usual columns, for draws shaped (rows, chain, draw)."""
    flat = draws.reshape(len(draws), -1)
    # A discrete parameter's interval ends at values that it can take.
    found = np.quantile(flat, [0.5, *ends], axis=1, method="inverted_cdf" if flat.dtype.kind == "i" else "linear")
    quantiles = zip(["median", *(f"{100 * end:.6g}%" for end in ends)], found, strict=True)
    return {"mean": flat.mean(axis=1), "sd": flat.std(axis=1, ddof=1), **dict(quantiles)}


def convergence(draws: np.ndarray) -> dict[str, np.ndarray]:
    """R-hat and the effective size, if the draws are chains."""
    if draws.shape[1] == 1:
        return {}
    from arviz_stats.base import array_stats  # Slow to import, and only chains need it.

    # A discrete parameter may have one value in every draw, and then has no R-hat.
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"r_hat": array_stats.rhat(draws), "ess": array_stats.ess(draws)}


def ends_of(interval: float) -> tuple[float, float]:
    """The quantiles at which a central interval ends."""
    if not 0 < interval < 1:
        raise CogfitError(f"interval must be above 0 and below 1, such as 0.95, not {interval!r}.")
    return (1 - interval) / 2, (1 + interval) / 2


def effects(tree: xr.DataTree, group: str, interval: float = 0.9) -> pd.DataFrame:
    """The table of a fit's `contrasts` or its `population`. It is empty if the fit has none."""
    if group not in tree:
        return pd.DataFrame()
    array = tree[group].dataset["value"]
    draws, labels = array.transpose(..., "chain", "draw").values, array.isel(chain=0, draw=0, drop=True).to_dataframe()
    draws = draws.reshape(-1, *draws.shape[-2:])
    table = labels.reset_index().drop(columns=["value", "row"]).assign(**described(draws, ends_of(interval)))
    table = table.assign(p_positive=(draws > 0).mean(axis=(1, 2)), unit=table.pop("unit"), **convergence(draws))
    if group == "population":
        table["p_positive"] = table["p_positive"].where(table["contrast"].ne("") & table["quantity"].eq("typical"))
    return table.set_index([name for name in ("participant", "parameter", "contrast", "quantity") if name in table])


def labelled_rows(tree: xr.DataTree, group: str) -> pd.DataFrame:
    """Each row of a fit's `correlations` or `cells`, with its labels. It is empty if the fit has none."""
    if group not in tree or "value" not in tree[group]:
        return pd.DataFrame()
    array = tree[group].dataset["value"]
    draws = array.transpose(..., "chain", "draw").values.reshape(-1, array.sizes["chain"], array.sizes["draw"])
    labels = array.isel(chain=0, draw=0, drop=True).to_dataframe().reset_index().drop(columns=["value", "row"])
    return labels.assign(**described(draws, ends_of(0.9)), **convergence(draws))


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
        "residual",
        "missed",
    ]
    if "predictive_check" not in tree:
        return pd.DataFrame(columns=order[1:]).astype({"missed": bool})
    table = tree["predictive_check"].to_dataset().to_dataframe().reset_index(drop=True)
    return table[[name for name in order if name in table]]


def as_text(table: pd.DataFrame) -> str:
    """A table for a terminal."""
    return table.to_string(float_format=lambda value: f"{value:.4g}", max_rows=120, na_rep="")
