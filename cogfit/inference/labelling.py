"""Arrays and tables as xarray data sets, labelled as a fit's groups are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr


def labelled(variables: dict[str, tuple[list[str], np.ndarray]], people: Sequence[Any] = ()) -> xr.Dataset:
    """Return a data set whose dimensions count from 0, but for that of these participants."""
    sizes = {dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)}
    labels = {
        dim: np.array(people) if dim == "participant" and people else np.arange(size) for dim, size in sizes.items()
    }
    return xr.Dataset(variables, labels)


def stacked(tables: list[Any], people: list[Any], dimension: str) -> xr.Dataset:
    """Return everyone's rows along one dimension. A table is a DataFrame or its columns."""
    parts = [{name: np.asarray(table[name]) for name in table} for table in tables]
    counts = [len(next(iter(part.values()))) for part in parts]
    parts = [part for part, count in zip(parts, counts, strict=True) if count]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns |= {} if people[0] is None else {"participant": np.repeat(people, counts)}
    return xr.Dataset(
        {
            name: (dimension, values.astype(str) if values.dtype == object else values)
            for name, values in columns.items()
        },
        {dimension: np.arange(sum(counts))},
    )
