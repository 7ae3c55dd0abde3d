"""Bounds on the information that a policy's sessions hold about the parameters (Foster et al., 2021).

For a history h made by parameters t0, let w(t) = p(h | t) prior(t) / q(t), with contrastive samples t1 to tL drawn
from q. The lower bound, sPCE, is the mean of ln p(h | t0) - ln mean(w(t0), ..., w(tL)). The upper, sNMC, leaves
w(t0) out.
"""

import math

import jax
import numpy as np
from scipy import special

from cogfit.design.filter import aligned, over_people
from cogfit.design.particle_filter import particle_filter
from cogfit.inference.proposal import Proposal, log_sum
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32, in_chunks
from cogfit.model.priors import Params
from cogfit.model.symmetry import Symmetry
from cogfit.simulation.stepping import History, Stepper, narrowed

SAMPLES_AT_ONCE = 10_000
PROPOSED, PARTICLES = 4096, 1024
WIDENED, SHARES = 3.0, (0.8, 0.17, 0.03)
"""q is a mixture fitted to the posterior, the same made wider, and one as wide as the prior in case a mode is lost."""


class Bounds:
    """Each person's term of the lower and upper bound, in nats.

    With `contrastive` samples from the prior, the lower bound cannot exceed ln(contrastive + 1), as in published
    tables. By default q is fitted to the history alone, and both bounds are tight with far fewer.
    """

    def __init__(self, model: BaseModel, trials: int, contrastive: int | None = None) -> None:
        self.model, self.trials, self.contrastive = model, trials, contrastive
        self._stepper, self._symmetry = Stepper(model), Symmetry.of(model)
        self._own = over_people(lambda row: self._stepper.replay(*row)[1].sum(), True)
        self._many = compiled_32(self._log_likelihoods)

    def __call__(
        self, params: Params, histories: History, seeds: np.ndarray, posteriors: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms for people with these parameters and histories.

        `posteriors` are draws of their exact posteriors as points, shaped (people, draws, size), if those are at hand.
        """
        if self.contrastive:
            count = self.contrastive
            own, own_weight, others = self._from_prior(params, histories, int(seeds[0]), count)
        else:
            count = PROPOSED - 1
            own, own_weight, others = self._from_proposals(params, histories, np.asarray(seeds, np.uint32), posteriors)
        return own - np.logaddexp(own_weight, others) + math.log(count + 1), own - others + math.log(count)

    def _from_prior(self, params: Params, histories: History, seed: int, count: int) -> np.ndarray:
        """Each person's ln p(h | t0), ln w(t0), and the log of the samples' summed weights, shaped (3, people)."""
        own = self._own((jax.tree.map(narrowed, params), histories)).astype(float)
        rng, others = np.random.default_rng(seed), np.full(len(own), -np.inf)
        for start in range(0, count, SAMPLES_AT_ONCE):
            samples = self.model.priors.sample(rng, min(SAMPLES_AT_ONCE, count - start))
            samples = jax.device_put(jax.tree.map(narrowed, samples))
            sums = [_log_total(np.asarray(self._many(samples, histories.take(row)))) for row in range(len(own))]
            others = np.logaddexp(others, sums)
        return np.array([own, own, others])

    def _from_proposals(
        self, params: Params, histories: History, seeds: np.ndarray, posteriors: np.ndarray | None
    ) -> np.ndarray:
        """As `_from_prior`."""
        priors = self.model.priors
        if posteriors is None:
            posteriors = particle_filter(self.model, self.trials, PARTICLES).courses(histories, seeds, 1).last
        terms = []
        for row, truth in enumerate(priors.to_points(params)):
            rng = np.random.default_rng([seeds[row], 2])
            proposal = self._proposal(rng, posteriors[row].astype(float))
            own_params = {name: values[row] for name, values in params.items()}
            points = np.vstack(
                [self._anywhere_in_cell(rng, truth, own_params), proposal.sample_points(rng, PROPOSED - 1)]
            )
            # Weights are the same under any relabelling, so samples need not be shuffled to match this density.
            densities = np.array([proposal.log_density(image.T) for image in self._symmetry.images(points.T)])
            log_proposal = log_sum(densities) - math.log(len(densities))
            samples, log_prior = priors.evaluate(points)
            log_likelihoods = in_chunks(self._many, jax.tree.map(narrowed, samples), PROPOSED, histories.take(row))
            log_weights = log_likelihoods + log_prior - log_proposal
            terms.append([log_likelihoods[0], log_weights[0], _log_total(log_weights[1:])])
        return np.array(terms).T

    def _proposal(self, rng: np.random.Generator, points: np.ndarray) -> Proposal:
        size, scales = points.shape[1], self.model.priors.standardisation[1]
        points, _ = aligned(self._symmetry, scales, points, points[0])
        points, _ = aligned(self._symmetry, scales, points, points.mean(axis=0))
        fitted = Proposal.fitted(rng, points, np.ones(len(points)))
        broad = Proposal(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
        return Proposal.mixed([fitted, fitted.widened(WIDENED), broad], SHARES)

    def _anywhere_in_cell(self, rng: np.random.Generator, point: np.ndarray, params: Params) -> np.ndarray:
        """The truth must be a draw from the prior, and `to_points` puts a discrete parameter in its cell's middle."""
        point = point.copy()
        for name, discrete in self.model.priors.discrete.items():
            value = np.asarray(params[name])[..., None]
            below = (discrete.probabilities * (discrete.values < value)).sum(axis=-1)
            own = (discrete.probabilities * (discrete.values == value)).sum(axis=-1)
            point[self.model.priors.coordinates(name)] = special.ndtri(below + own * rng.uniform(size=own.shape))
        return point

    def _log_likelihoods(self, samples: Params, history: History) -> jax.Array:
        return jax.vmap(lambda params: self._stepper.replay(params, history)[1], out_axes=1)(samples).sum(axis=0)


def _log_total(log_weights: np.ndarray) -> float:
    """A weight that is undefined counts as 0."""
    counted = log_weights[log_weights > -np.inf]
    return float(log_sum(counted)) if len(counted) else -np.inf
