"""The hierarchical model, in coordinates where NUTS needs few steps.

On the unbounded scale, each person's parameters are normal around the typical person's, plus any effects of columns
that differ between people. The typical person has the model's priors, and each SD a half-normal one.

Centred coordinates suit people whose data say much, and non-centred ones those whose data say little. Here each person
has coordinates of their own, which are standard normal if a Gaussian approximation to their likelihood holds. The
approximation only sets the coordinates. The posterior that is sampled is exact.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from cogfit.data.dataset import Dataset
from cogfit.errors import CogfitError
from cogfit.inference.group.rows import Rows
from cogfit.model.compiled import Model
from cogfit.model.regression import Effect, Factor, between_people


class Study(NamedTuple):
    """What the posterior depends on.

    Attributes:
        between: how each of the typical person's coordinates adds to each of a person's, shaped (people, own, all).
        precisions, natural_means: the natural parameters of a Gaussian that approximates each person's likelihood. Its
            log is `natural_mean @ z - z @ precision @ z / 2`, for their unconstrained parameters z.
        centre, scale: a first guess at the population's coordinates, and at how far off it is.
        alone: each person's posterior mean when fitted alone.
    """

    rows: Rows
    between: np.ndarray
    precisions: np.ndarray
    natural_means: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    alone: np.ndarray


class Hierarchy:
    """A point holds the typical person's point, the log SDs, and then each person's coordinates.

    Attributes:
        own: the model of one person, whose parameters include any effects of their group.
        size: how many of a point's coordinates are the population's.
    """

    def __init__(self, model: Model, datasets: tuple[Dataset, ...], spread: float) -> None:
        self.model, self.datasets, self.spread = model, datasets, spread
        self._shared = between_people(model, [dataset.schedule for dataset in datasets])
        self.own = model.fix({effect.name: 0.0 for effect in self._shared}) if self._shared else model
        self.size = model.priors.size + self.own.priors.size
        self._typical, self._person = model.priors.traceable(), self.own.priors.traceable()
        self.between = np.zeros((len(datasets), self.own.priors.size, model.priors.size))
        for name in self.own.priors:
            self.between[:, self.own.priors.coordinates(name), model.priors.coordinates(name)] = 1
        self.reference = self.between[0].copy()
        for effect, factors in self._shared.items():
            sizes = [np.prod([it.at(d.schedule.designs[it.column][0]) for it in factors]) for d in datasets]
            place = self.own.priors.coordinates(self._modified(effect, factors))
            self.between[:, place, model.priors.coordinates(effect.name)] = sizes

    def study(self, means: np.ndarray, covariances: np.ndarray) -> Study:
        """From the moments of each person's posterior when fitted alone, as points."""
        people, own = means.shape
        values, vectors = np.linalg.eigh(np.linalg.inv(covariances))
        # The prior is close to a standard normal.
        precisions = (vectors * np.maximum(values - 1, 0)[:, None]) @ vectors.swapaxes(1, 2)
        natural_means = means + np.einsum("pij,pj->pi", precisions, means)
        offsets = np.asarray(self.means(np.zeros(self.model.priors.size), self.between))
        slopes = self.between * self.model.priors.standardisation[1] / self.own.priors.standardisation[1][:, None]
        variances = np.full(own, self.spread**2 / 4)
        for _ in range(30):
            # Expectation and maximisation, in the approximate model.
            within = np.linalg.inv(precisions + np.diag(1 / variances))
            kept = np.diag(1 / variances) @ within
            spread = np.linalg.inv(
                np.eye(slopes.shape[2]) + (slopes.swapaxes(1, 2) @ kept @ precisions @ slopes).sum(axis=0)
            )
            typical = spread @ (
                slopes.swapaxes(1, 2) @ kept @ (natural_means[..., None] - precisions @ offsets[..., None])
            ).sum(axis=0)
            residuals = within @ (natural_means[..., None] - precisions @ (offsets[..., None] + slopes @ typical))
            variances = (
                (residuals[..., 0] ** 2 + np.diagonal(within, axis1=1, axis2=2)).sum(axis=0) + variances
            ) / people
            variances = np.minimum(variances, 4 * self.spread**2)
        learned = 1 - np.diagonal(kept, axis1=1, axis2=2)
        centre = np.append(typical, np.log(variances) / 2)
        scale = np.append(np.diag(spread), 1 / (1 + 2 * (learned**2).sum(axis=0))) ** 0.5
        return Study(Rows.of(self.own, self.datasets), self.between, precisions, natural_means, centre, scale, means)

    def means(self, typical: jax.Array | np.ndarray, between: np.ndarray) -> jax.Array | np.ndarray:
        """Where each person's point is expected, given the typical person's."""
        (centre, scale), (own_centre, own_scale) = self.model.priors.standardisation, self.own.priors.standardisation
        return (between @ (typical * scale + centre) - own_centre) / own_scale

    def population(self, point: jax.Array, study: Study) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The typical person's point, the SDs, and their log prior density."""
        typical, logs = jnp.split(study.centre + study.scale * point[: self.size], [self.model.priors.size])
        density = self._typical(typical)[1] + (dist.HalfNormal(self.spread).log_prob(jnp.exp(logs)) + logs).sum()
        return typical, jnp.exp(logs), density

    def people(self, point: jax.Array, study: Study) -> tuple[jax.Array, jax.Array]:
        """Each person's point, and the log density of their coordinates given the population."""
        typical, sds, _ = self.population(point, study)
        means = self.means(typical, study.between)
        roots = jnp.linalg.cholesky(jnp.eye(len(sds)) + sds[:, None] * study.precisions * sds)
        natural_means = sds * (study.natural_means - (study.precisions * means[:, None]).sum(axis=2))
        half = jax.scipy.linalg.solve_triangular(roots, natural_means[..., None], lower=True)
        half += point[self.size :].reshape(half.shape)
        steps = jax.scipy.linalg.solve_triangular(roots, half, lower=True, trans=1)[..., 0]
        density = dist.Normal().log_prob(steps) - jnp.log(jnp.diagonal(roots, axis1=1, axis2=2))
        return means + sds * steps, density.sum(axis=1)

    def each(self, point: jax.Array, study: Study) -> jax.Array:
        """Each person's term of the log posterior."""
        points, density = self.people(point, study)
        return density + study.rows.log_likelihoods(self.own, jax.vmap(self._person)(points)[0])

    def feasible(self, point: jax.Array, study: Study) -> jax.Array:
        """A start for a chain. Anyone whose data are nearly impossible at `point` moves to their own fit."""
        points, own = self.people(point, study)[0], point[self.size :].reshape(study.alone.shape)
        # People's points are linear in their own coordinates, so one pass for each of those gives all the slopes.
        steps = jnp.pad(jnp.tile(jnp.eye(own.shape[1]), len(own)), ((0, 0), (self.size, 0)))
        slopes = jax.vmap(lambda step: self.people(point + step, study)[0] - points, out_axes=2)(steps)
        moved = own + jnp.linalg.solve(slopes, (study.alone - points)[..., None])[..., 0]
        gain = jnp.subtract(
            *jax.vmap(lambda it: self.each(point.at[self.size :].set(it.ravel()), study))(jnp.stack([moved, own]))
        )
        return point.at[self.size :].set(jnp.where((gain < 20)[:, None], own, moved).ravel())

    def potential(self, point: jax.Array, study: Study) -> jax.Array:
        """Minus the log posterior."""
        return -self.population(point, study)[2] - self.each(point, study).sum()

    def _modified(self, effect: Effect, shared: tuple[Factor, ...]) -> str:
        """The person's own parameter or effect that a difference between people adds to."""
        rest = set(effect.factors) - set(shared)
        names = [
            it.name
            for it in self.model.regression.effects
            if (it.parameter, set(it.factors)) == (effect.parameter, rest)
        ]
        name = next(iter(names), "") if rest else effect.parameter
        if name not in self.own.priors:
            raise CogfitError(
                f"{effect.name} needs {effect.parameter} to be free and to have its main effects. Write * in "
                "place of :."
            )
        return name
