"""What a trial would tell about the parameters of interest, when the others are nuisances.

Particles are sorted into cells that agree on the parameters of interest. The information about the cell then stands for
the information about those parameters, and is exactly that if they are discrete.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.special import entr

from cogfit.errors import CogfitError, listed, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.symmetry import in_order

MOST_CELLS, HALVINGS_A_NUMBER = 64, 4
FEWEST_A_CELL = 16
DOUBT = 0.05
"""The share of a posterior over cells that is left at the prior, so that one far outcome cannot outweigh the rest."""


def interest_setting(interest: object) -> tuple[str, ...] | None:
    """Return a design method's `interest`, which may be given as one name."""
    if interest is None:
        return None
    if not isinstance(interest, str | list | tuple | set):
        raise CogfitError(f"interest must be a list of parameters' names, such as ['model'], not {interest!r}.")
    if isinstance(interest, set):
        # A set's order differs between processes, and a policy's label must not.
        return tuple(sorted(interest, key=str))
    return (interest,) if isinstance(interest, str) else tuple(interest)


def checked_interest(model: BaseModel, interest: Sequence[str] | None) -> list[str]:
    """Return the parameters of interest in the model's order. By default they are all."""
    names = list(model.priors if interest is None else interest)
    for name in names or [""]:
        if name not in model.priors:
            raise CogfitError(
                f"interest must name free parameters ({listed(model.priors)}), not {name!r}."
                + suggestion(name, model.priors)
            )
    return [name for name in model.priors if name in names]


def cells_of(key: jax.Array, model: BaseModel, interest: Sequence[str], params: Params) -> jax.Array:
    """Return the cell of each equally weighted particle, as ones and zeros shaped (particle, cell).

    Each value of a discrete parameter gets cells of its own, if there is room. Other parameters take turns, in a random
    order, to halve every cell at its median.
    """
    params = in_order(model, params, jnp)
    particles = len(params[interest[0]])
    most = min(MOST_CELLS, particles // FEWEST_A_CELL)
    cells, count, halved_by = jnp.zeros(particles, int), 1, []
    for name in interest:
        discrete = model.priors.discrete.get(name)
        for column in params[name].reshape(particles, -1).T:
            if discrete is not None and count * len(discrete.values) <= MOST_CELLS:
                cells = cells * len(discrete.values) + jnp.searchsorted(jnp.asarray(discrete.values), column)
                count *= len(discrete.values)
            else:
                halved_by.append(column.astype(float))
    halvings = min(HALVINGS_A_NUMBER * len(halved_by), int(math.log2(max(most / count, 1))))
    if halvings:
        columns = jax.random.permutation(key, jnp.stack(halved_by))
        for turn in range(halvings):
            cells = 2 * cells + _is_above_median(columns[turn % len(columns)], cells, count)
            count *= 2
    return jax.nn.one_hot(cells, count)


def information_from_listed(log_likelihoods: jax.Array, cells: jax.Array) -> jax.Array:
    """Return the mutual information of cell and outcome, from log likelihoods shaped (every outcome, particle)."""
    joint = jnp.exp(log_likelihoods) @ cells
    joint /= joint.sum()
    return entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()


def information_from_simulated(log_likelihoods: jax.Array, cells: jax.Array) -> jax.Array:
    """Return an estimate of the same, from log likelihoods shaped (simulated outcome, particle).

    An outcome that pins down a nuisance picks out a few particles, whose cells then seem to be known. So each half of
    the particles gives a posterior over the cells, and is scored by the other half's.
    """
    halves = list(zip(jnp.split(log_likelihoods, 2, axis=1), jnp.split(cells, 2), strict=True))
    posteriors = [jax.nn.softmax(logs, axis=1) @ own for logs, own in halves]
    priors = [own.mean(axis=0) for _, own in halves]
    gains = [
        jnp.log(DOUBT + (1 - DOUBT) * jnp.where(prior > 0, posterior / jnp.where(prior > 0, prior, 1.0), 1.0))
        for posterior, prior in zip(posteriors, priors, strict=True)
    ]
    return (posteriors[0] * gains[1] + posteriors[1] * gains[0]).sum(axis=1).mean() / 2


def _is_above_median(values: jax.Array, cells: jax.Array, count: int) -> jax.Array:
    """Whether each value is above the median of its own cell. Equal values stay together."""
    ordered = values[jnp.lexsort([values, cells])]
    sizes = jnp.bincount(cells, length=count)
    medians = ordered[jnp.cumsum(sizes) - sizes + (sizes - 1) // 2]
    return values > medians[cells]
