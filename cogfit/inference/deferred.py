"""Arrays that are worked out only if someone reads them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


def deferred(make: Callable[[], xr.Dataset], like: xr.Dataset, draws: np.ndarray) -> xr.Dataset:
    """Return what `make` does, without calling it yet. It is `like` that data set, but at these `draws`."""
    once, variables = cache(make), {}
    for name, variable in like.data_vars.items():
        shape = tuple(len(draws) if dim == "draw" else size for dim, size in variable.sizes.items())
        array = indexing.LazilyIndexedArray(_Deferred(once, str(name), shape, variable.dtype))
        variables[name] = xr.Variable(variable.dims, array, variable.attrs)
    return xr.Dataset(variables, {**like.drop_vars("draw").coords, "draw": draws}, like.attrs)


class _Deferred(BackendArray):
    def __init__(self, make: Callable[[], xr.Dataset], name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._make, self._name, self.shape, self.dtype = make, name, shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process has no model, so it gets the numbers.
        return indexing.NumpyIndexingAdapter, (self._read(...),)

    def __deepcopy__(self, memo: object) -> "_Deferred":
        return self

    def _read(self, key: Any) -> np.ndarray:
        return np.array(self._make()[self._name].values[key], self.dtype)
