"""What a group fit adds to each person's results: the population in natural units, and each person's predictability."""

import jax
import numpy as np
import xarray as xr
from scipy import special, stats

from cogfit.inference.assembly import effects_group
from cogfit.inference.group.hierarchy import Hierarchy, Study
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled, in_chunks
from cogfit.model.priors import scalars
from cogfit.model.regression import contrasts

NODES = {1: 40, 2: 18, 3: 7, 4: 4}
"""Gauss-Hermite nodes on each axis, by the number of unconstrained parameters that a value depends on."""
SOBOL_POINTS = 256
DRAWS_A_CHAIN, TRIES, DEGREES = 100, 24, 10


def population_group(hierarchy: Hierarchy, typical: np.ndarray, sds: np.ndarray, log_prior: np.ndarray) -> xr.Dataset:
    """The typical person's values and contrasts, and their SDs between people, from draws shaped (chain, draw, ...)."""
    means = np.asarray(
        [hierarchy.means(point, hierarchy.reference) for point in typical.reshape(-1, typical.shape[-1])]
    )
    between = natural_sds(hierarchy.own, means.reshape(sds.shape), sds)
    rows: dict[tuple[str, ...], np.ndarray] = {}
    for key, values in _values(hierarchy.model, typical).items():
        rows[*key, "typical"] = values
        if key in between:
            rows[*key, "sd"] = between[key]
    rows = dict(sorted(rows.items(), key=lambda row: [key[0] for key in rows].index(row[0][0])))
    return effects_group(hierarchy.model, rows, [None]).assign(log_prior=(["chain", "draw"], log_prior))


def natural_sds(model: BaseModel, means: np.ndarray, sds: np.ndarray) -> dict[tuple[str, ...], np.ndarray]:
    """Return each parameter's and contrast's SD in natural units, among people whose points are independent normals.

    `means` and `sds` are shaped (..., size). It takes quadrature, since a sample of people would miss the long tail
    that makes up most of a log-normal parameter's variance.
    """
    size = means.shape[-1]
    somewhere = np.random.default_rng(0).uniform(0.2, 0.8, size)
    moved = _values(model, somewhere + np.vstack([np.zeros(size), np.eye(size)]))
    axes_of = {key: tuple(np.flatnonzero(~np.isclose(it[1:], it[0], 1e-9, 0))) for key, it in moved.items()}
    # The values that depend on one axis each share a pass, in which all the axes move together.
    passes = {key: axes if len(axes) > 1 else () for key, axes in axes_of.items()}
    found = {}
    for axes in set(passes.values()):
        nodes, weights = _normal_rule(max(len(axes), 1))
        steps = np.zeros((len(nodes), size))
        steps[:, list(axes) or slice(None)] = nodes
        values = _values(model, means[..., None, :] + sds[..., None, :] * steps)
        for key in (key for key in passes if passes[key] == axes):
            residuals = values[key] - (values[key] @ weights)[..., None]
            found[key] = np.sqrt(residuals**2 @ weights)
    return found


def _normal_rule(axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes shaped (node, axes), and weights, for a mean over standard normals."""
    if axes not in NODES:
        sobol = stats.qmc.Sobol(axes, seed=0).random(SOBOL_POINTS)
        return stats.zscore(special.ndtri(sobol)), np.full(SOBOL_POINTS, 1 / SOBOL_POINTS)
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES[axes])
    grid = np.indices([len(nodes)] * axes).reshape(axes, -1).T
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


def _values(model: BaseModel, points: np.ndarray) -> dict[tuple[str, ...], np.ndarray]:
    params = model.priors.from_points(points.reshape(-1, points.shape[-1]))
    effects = {effect.name for effect in model.regression.effects} if model.regression else set()
    plain = {(name, ""): values for name, values in scalars(params).items() if name not in effects}
    return {key: values.reshape(points.shape[:-1]) for key, values in (plain | contrasts(model, params)).items()}


def left_out(hierarchy: Hierarchy, study: Study, points: np.ndarray) -> np.ndarray:
    """Each person's log likelihood given the population alone, at some of the draws, shaped (chain, draw, person).

    Their own parameters are integrated out by importance sampling, from a t distribution like their draws.
    """
    rng, (people, size) = np.random.default_rng(0), study.natural_means.shape
    own = points[..., hierarchy.size :].reshape(-1, people, size)
    centres = own.mean(axis=0)
    roots = np.linalg.cholesky(np.einsum("npi,npj->pij", own - centres, own - centres) / len(own))
    some, standard = (
        points[:, :: max(1, points.shape[1] // DRAWS_A_CHAIN)],
        stats.multivariate_t(np.zeros(size), df=DEGREES),
    )
    each, found = compiled(lambda rows, given: jax.lax.map(lambda point: hierarchy.each(point, given), rows)), []
    with jax.enable_x64(True):
        study = jax.device_put(study)
    for point in some.reshape(-1, some.shape[-1]):
        steps = standard.rvs(TRIES // 2 * people, random_state=rng).reshape(-1, people, size)
        steps = np.concatenate([steps, -steps])
        tried = (centres + np.einsum("pij,npj->npi", roots, steps)).reshape(TRIES, -1)
        target = in_chunks(each, np.hstack([np.tile(point[: hierarchy.size], (TRIES, 1)), tried]), TRIES, study)
        proposed = standard.logpdf(steps.reshape(-1, size)).reshape(TRIES, people) - np.linalg.slogdet(roots)[1]
        found.append(special.logsumexp(np.nan_to_num(target, nan=-np.inf) - proposed, axis=0) - np.log(TRIES))
    return np.reshape(found, (*some.shape[:2], people))
