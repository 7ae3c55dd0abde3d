"""The log likelihood that a posterior implies, for a method that has none of its own.

It is the posterior's density over the prior's. That density is estimated from the draws, by a Gaussian copula, which is
enough to say how much the estimates lean on the data.
"""

from typing import Annotated

import numpy as np
import xarray as xr
from scipy import special


def implied_log_likelihood(posterior: xr.Dataset, log_prior: xr.Dataset) -> xr.DataArray:
    """Return a value for each draw of each participant, up to a constant."""
    total = sum(log_prior.data_vars.values())
    assert isinstance(total, xr.DataArray)
    count, people = posterior.sizes["chain"] * posterior.sizes["draw"], posterior.sizes.get("participant", 1)
    parts = [posterior[name].values.reshape(count, people, -1) for name in log_prior.data_vars]
    densities = [_log_density([part[:, person].T for part in parts]) for person in range(people)]
    return total.copy(data=np.transpose(densities).reshape(total.shape) - total.values)


def _log_density(parts: list[Annotated[np.ndarray, "element draw"]]) -> Annotated[np.ndarray, "draw"]:
    count = parts[0].shape[1]
    places, reach = np.arange(count), int(count**0.5)
    normal = special.ndtri((places + 0.5) / count)
    low, high = np.maximum(places - reach, 0), np.minimum(places + reach, count - 1)
    total, scores = np.zeros(count), []
    for values in (values for part in parts for values in part):
        order = np.argsort(values)
        spans = values[order][high] - values[order][low]
        if values.dtype.kind == "i" or not spans.any():
            _, which, repeats = np.unique(values, return_inverse=True, return_counts=True)
            total += np.log(repeats)[which]
        else:
            total[order] += np.log((normal[high] - normal[low]) / np.maximum(spans, spans[spans > 0].min()))
            scores.append(normal[np.argsort(order)])
    if not scores:
        return total
    white = np.array(scores)
    return total - (white * (np.linalg.pinv(white @ white.T / count, 1e-6) @ white)).sum(axis=0) / 2
