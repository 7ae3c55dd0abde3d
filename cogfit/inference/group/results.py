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

NEW_PEOPLE = 128
DRAWS_A_CHAIN, TRIES, DEGREES = 100, 24, 10


def population_group(hierarchy: Hierarchy, typical: np.ndarray, sds: np.ndarray, log_prior: np.ndarray) -> xr.Dataset:
    """The typical person's values and contrasts, and their SDs between people, from draws shaped (chain, draw, ...)."""
    sobol = stats.qmc.Sobol(sds.shape[-1], seed=0).random(NEW_PEOPLE)
    normals = stats.zscore(special.ndtri(sobol))
    means = np.asarray(
        [hierarchy.means(point, hierarchy.reference) for point in typical.reshape(-1, typical.shape[-1])]
    )
    people = _values(hierarchy.own, means.reshape(sds.shape)[:, :, None] + sds[:, :, None] * normals)
    rows: dict[tuple[str, ...], np.ndarray] = {}
    for key, values in _values(hierarchy.model, typical).items():
        rows[*key, "typical"] = values
        if key in people:
            rows[*key, "sd"] = people[key].std(axis=-1)
    rows = dict(sorted(rows.items(), key=lambda row: [key[0] for key in rows].index(row[0][0])))
    return effects_group(hierarchy.model, rows, [None]).assign(log_prior=(["chain", "draw"], log_prior))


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
