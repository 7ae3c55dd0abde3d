"""Bounds on the information that a policy's sessions hold about the parameters (Foster et al., 2021).

For a history h made by parameters t0, let w(t) = p(h | t) prior(t) / q(t), with contrastive samples t1 to tL drawn
from q. The lower bound, sPCE, is the mean of ln p(h | t0) - ln mean(w(t0), ..., w(tL)). The upper, sNMC, leaves
w(t0) out.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.filter import over_people
from cogfit.design.particle_filter import ParticleFilter, resample
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.simulation.stepping import History, Stepper, narrowed

SAMPLES_AT_ONCE = 10_000
PROPOSED, CENTRES = 4096, 32
WIDTHS = (0.05, 0.2, 0.6, 1.5)
"""The proposal is a mixture of Gaussians at some particles, with these multiples of the particles' SD."""


class Bounds:
    """Each person's term of the lower and upper bound, in nats.

    With `contrastive` samples from the prior, the lower bound cannot exceed ln(contrastive + 1), as in published
    tables. By default q is fitted to the history alone, and both bounds are tight with far fewer.
    """

    def __init__(self, model: BaseModel, trials: int, contrastive: int | None = None) -> None:
        self.model, self.contrastive, self.stepper = model, contrastive, Stepper(model)
        self.filter = ParticleFilter(model, trials, 1024)
        self._own = over_people(lambda row: self._likelihood(*row), True)
        self._against = over_people(lambda history, samples: jax.nn.logsumexp(self._many(samples, history)), False)
        self._proposed = over_people(self._by_proposal, False)

    def __call__(self, params: Params, histories: History, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms for people with these parameters and histories."""
        own = self._own((jax.tree.map(narrowed, params), histories)).astype(float)
        if count := self.contrastive:
            rng, weight, others = np.random.default_rng(seeds[0]), own, np.full(len(own), -np.inf)
            for start in range(0, count, SAMPLES_AT_ONCE):
                samples = self.model.priors.sample(rng, min(SAMPLES_AT_ONCE, count - start))
                others = np.logaddexp(others, self._against(histories, jax.tree.map(narrowed, samples)))
        else:
            points = narrowed(self.model.priors.to_points(params))
            count, (ratio, others) = PROPOSED, self._proposed((np.asarray(seeds, np.uint32), points, histories))
            weight = own + ratio
        return own - np.logaddexp(weight, others) + math.log(count + 1), own - others + math.log(count)

    def _likelihood(self, params: Params, history: History) -> jax.Array:
        return self.stepper.replay(params, history)[1].sum()

    def _many(self, params: Params, history: History) -> jax.Array:
        scores = jax.vmap(lambda it: self.stepper.replay(it, history)[1], out_axes=1)(params).sum(axis=0)
        return jnp.where(jnp.isnan(scores), -jnp.inf, scores)

    def _by_proposal(self, row: tuple[jax.Array, jax.Array, History]) -> tuple[jax.Array, jax.Array]:
        """ln(prior / q) at the truth, and the log of the samples' summed weights."""
        (seed, truth, history), tracker = row, self.filter
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), 2**31 - 2), 4)
        particles, _ = tracker.follow(keys[0], history)
        points = particles.points[resample(keys[1], particles.log_weights, 8 * CENTRES)]
        points = tracker.sampler.aligned(points, particles.points[particles.log_density.argmax()])[0]
        # The last component is as wide as the prior, in case the particles have missed a mode.
        centres = jnp.concatenate([points[::8], 0 * points[:1]])
        widths = jnp.resize(jnp.array(WIDTHS), (CENTRES,))[:, None] * (points.std(axis=0) + 1e-5)
        widths = jnp.concatenate([widths, 2 + 0 * widths[:1]])
        which = jax.random.randint(keys[2], (PROPOSED,), 0, CENTRES + 1)
        samples = centres[which] + widths[which] * jax.random.normal(keys[3], (PROPOSED, len(truth)))
        everyone = jnp.concatenate([truth[None], samples])
        # Weights are the same under any relabelling, so samples need not be shuffled to match this density.
        images = jnp.stack(tracker.sampler.symmetry.images(everyone.T))[:, None]
        terms = jax.scipy.stats.norm.logpdf(images, centres[..., None], widths[..., None]).sum(axis=2)
        params, prior = jax.vmap(tracker.natural)(everyone)
        prior = jnp.nan_to_num(prior, nan=-jnp.inf) + np.log(self.model.priors.standardisation[1]).sum().item()
        ratios = prior - jax.nn.logsumexp(terms, axis=(0, 1), b=1 / (len(images) * len(centres)))
        return ratios[0], jax.nn.logsumexp((ratios + self._many(params, history))[1:])
