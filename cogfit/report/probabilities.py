"""The probabilities of discrete values and of a `one_of`'s members: as a table, as text and in the report."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.errors import CogfitError

NEGLIGIBLE = 0.0005
"""Of many values, those that are this improbable for everyone are not shown."""
MOST_SHOWN = 12


def table(tree: xr.DataTree) -> pd.DataFrame:
    """Return the table of `Fit.probabilities`."""
    if "probabilities" not in tree:
        raise CogfitError(
            "This fit has no discrete parameter. Give one a prior such as dist.DiscreteUniform(1, 7), or combine "
            "models with cogfit.one_of."
        )
    group = tree["probabilities"].dataset
    probabilities = np.atleast_2d(group["probability"].values)
    rows = pd.DataFrame({"parameter": group["parameter"].values.tolist(), "value": _values(group)})
    rows = pd.concat([rows] * len(probabilities), ignore_index=True).assign(probability=probabilities.ravel())
    if "participant" in group.dims:
        rows.insert(0, "participant", np.repeat(group["participant"].values, probabilities.shape[1]).tolist())
    return rows


def discrete_names(tree: xr.DataTree) -> list[str]:
    """Return the discrete parameters, with an array's elements as the summary names them."""
    return list(dict.fromkeys(_labels(tree, "parameter")))


def members(tree: xr.DataTree) -> list[str]:
    """Return the names of a `one_of`'s members. Another model has none."""
    return [label for label in _labels(tree, "label") if label]


def by_parameter(tree: xr.DataTree) -> dict[str, pd.DataFrame]:
    """Return a table for each discrete parameter, with a column for each likely value.

    Its rows are the prior, and then the posterior or each participant's.
    """
    if "probabilities" not in tree:
        return {}
    group, found = tree["probabilities"].dataset, {}
    people = group["participant"].values.tolist() if "participant" in group.dims else ["posterior"]
    numbers = np.vstack([group["prior"].values, group["probability"].values])
    values = np.array(_values(group), object)
    for name in discrete_names(tree):
        likely = (numbers[1:].max(axis=0) > NEGLIGIBLE) | (group["label"].values != "")
        own = group["parameter"].values == name
        columns = np.flatnonzero(own & likely if own.sum() > MOST_SHOWN else own)
        found[name] = pd.DataFrame(numbers[:, columns], ["prior", *people], values[columns])
    return found


def as_text(tree: xr.DataTree) -> list[str]:
    """Return a paragraph for a terminal on each discrete parameter."""
    paragraphs = []
    for name, rows in by_parameter(tree).items():
        text = rows.to_string(float_format=chance, max_rows=120, max_cols=MOST_SHOWN)
        what = "model" if _is_choice(tree, name) else f"value of {name}"
        paragraphs.append(f"The probability of each {what}:\n{text}")
    if members(tree):
        paragraphs.append("Each model's parameters are estimated given that model, however improbable it is.")
    return paragraphs


def sections(tree: xr.DataTree) -> list[dict[str, Any]]:
    """Return what the report's template needs of each discrete parameter."""
    return [
        {
            "name": name,
            "is_choice": _is_choice(tree, name),
            "values": rows.columns.tolist(),
            "rows": [(label, [(chance(share), share) for share in row]) for label, *row in rows.itertuples()],
        }
        for name, rows in by_parameter(tree).items()
    ]


def chance(probability: float) -> str:
    """Return a probability to three decimals, without claiming certainty."""
    return "<0.001" if probability < 0.001 else ">0.999" if probability > 0.999 else f"{probability:.3f}"


def _labels(tree: xr.DataTree, name: str) -> list[str]:
    return tree["probabilities"].dataset[name].values.tolist() if "probabilities" in tree else []


def _is_choice(tree: xr.DataTree, name: str) -> bool:
    group = tree["probabilities"].dataset
    return bool((group["label"].values[group["parameter"].values == name] != "").any())


def _values(group: xr.Dataset) -> list[Any]:
    """A member's name, or else the number."""
    labels, codes = group["label"].values.tolist(), group["value"].values.tolist()
    return [label or code for label, code in zip(labels, codes, strict=True)]
