import jax
import numpy as np
from scipy import stats

from cogfit.learning.mixture import Mixture

DRAWS = 20_000


def test_density_marginal_draws_moments_and_entropy_agree_with_scipy():
    rng, zeros = np.random.default_rng(0), np.zeros((3, 1))
    mixture = jax.jit(Mixture.around)(0.6 * rng.standard_normal((2 * Mixture.outputs(3), 1)), zeros, zeros)
    log_weights, means, log_scales, shears = (np.asarray(part, float)[..., 0] for part in mixture)
    weights, roots = np.exp(log_weights), np.tile(np.eye(3), (2, 1, 1))
    roots[:, [1, 2, 2], [0, 0, 1]] = shears
    roots *= np.exp(log_scales)[..., None]
    covariances = roots @ roots.transpose(0, 2, 1)
    draws = np.asarray(jax.jit(Mixture.sample)(mixture, rng.random(DRAWS), rng.standard_normal((3, DRAWS))))

    for size in (2, 3):
        parts = [stats.multivariate_normal(m[:size], c[:size, :size]) for m, c in zip(means, covariances, strict=True)]
        expected = np.log(weights @ [part.pdf(draws[:size].T) for part in parts])
        np.testing.assert_allclose(jax.jit(Mixture.log_density)(mixture, draws[:size]), expected, atol=1e-3)
        entropy = np.mean(np.asarray(jax.jit(Mixture.entropy)(mixture, rng.standard_normal((size, DRAWS)))))
        assert abs(entropy + expected.mean()) < 4 * stats.sem(expected)

    centre = weights @ means
    sd = np.sqrt(weights @ (np.diagonal(covariances, axis1=1, axis2=2) + (means - centre) ** 2))
    np.testing.assert_allclose(np.hstack(jax.jit(Mixture.moments)(mixture)).T, [centre, np.log(sd)], atol=1e-5)
    np.testing.assert_allclose(
        [draws.mean(axis=1) / sd, draws.std(axis=1) / sd], [centre / sd, np.ones(3)], atol=4 / DRAWS**0.5
    )
