"""The estimator's algebra, against SciPy and NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import optax
import pytest
from scipy import integrate, special, stats

import cogfit
from cogfit.learning.coordinates import Coordinates
from cogfit.learning.mixture import Mixture
from cogfit.learning.posterior import Frame, Posterior
from cogfit.learning.predictor import Prediction
from cogfit.learning.soap import soap

CENTRE, FACTOR = np.array([0.5, -1.0, 2.0]), np.array([[0.5, 0, 0], [0.9, 0.01, 0], [-0.3, 0.2, 0.7]])
FRAME = Frame(jnp.float32(CENTRE[:, None]), jnp.float32(FACTOR[:, :, None]))


def test_a_measurement_updates_a_frame_as_the_kalman_filter_does():
    slope = np.array([3.0, -0.5, 40.0])
    after = jax.jit(Frame.measured)(FRAME, jnp.ones((3, 1)), jnp.float32(slope[:, None]))
    covariance = FACTOR @ np.linalg.inv(np.eye(3) + np.outer(slope, slope)) @ FACTOR.T
    np.testing.assert_allclose(after.factor[..., 0], np.linalg.cholesky(covariance), atol=1e-5)
    np.testing.assert_allclose(after.centre[:, 0], CENTRE + FACTOR.sum(axis=1), atol=1e-6)


def test_a_posteriors_density_draws_and_moments_are_those_of_its_gaussians():
    joint, count = np.array([[0.1, 0.3], [0.5, 0.1]]), 20_000
    output = np.random.default_rng(0).normal(0, 0.5, (2 * Mixture.outputs(3), 1)).astype("f")
    point = CENTRE + FACTOR @ [0.3, -0.4, 0.5]

    @jax.jit
    def found(output, uniforms, normals):
        mixture = Mixture.around(output, jnp.zeros((3, 1)), jnp.zeros((3, 1)))
        mixture = mixture._replace(log_weights=jnp.log(joint.sum(axis=0))[:, None])
        posterior = Posterior(FRAME, mixture, jnp.log(joint)[:, :, None])
        marginal = posterior.log_density(jnp.float32(point[:2, None]), jnp.array([[False], [True]]))
        moments = FRAME.then(posterior.moments())
        return mixture.means, mixture.factors(), marginal, moments, posterior.sample(uniforms, normals)

    rng = np.random.default_rng(1)
    means, factors, marginal, moments, (draws, cells) = found(output, rng.random(count), rng.normal(size=(3, count)))
    means, factors = CENTRE + np.asarray(means[..., 0]) @ FACTOR.T, FACTOR @ np.asarray(factors[..., 0])
    covariances = factors @ factors.transpose(0, 2, 1)
    densities = [stats.multivariate_normal(means[i, :2], covariances[i, :2, :2]).pdf(point[:2]) for i in (0, 1)]
    assert marginal[0] == pytest.approx(np.log(joint[1] @ densities), abs=1e-3)

    mean = joint.sum(axis=0) @ means
    total = np.tensordot(joint.sum(axis=0), covariances + (means - mean)[:, :, None] * (means - mean)[:, None], 1)
    np.testing.assert_allclose(moments.centre[:, 0], mean, atol=1e-5)
    np.testing.assert_allclose(moments.factor[..., 0], np.linalg.cholesky(total), atol=1e-3)
    assert abs(cells.mean() - 0.6) < 4.5 * np.sqrt(0.24 / count)
    own = np.asarray(draws)[:, cells == 1]
    assert (abs(own.mean(axis=1) - joint[1] @ means / 0.6) < 4.5 * stats.sem(own, axis=1)).all()


def test_a_point_comes_back_from_its_numbers_and_its_cell():
    priors = {"a": dist.Normal(), "few": dist.Categorical(jnp.array([0.2, 0.5, 0.3])), "many": dist.Poisson(30.0)}
    model = cogfit.BlackBox(lambda *_: {}, priors=priors | {"flag": dist.Bernoulli(0.1)}, outcomes={"y": cogfit.Real()})
    coordinates, points = Coordinates(model, ["flag"]), np.random.default_rng(0).normal(size=(200, 4))
    again = jax.jit(lambda points: coordinates.joined(*coordinates.split(points)))(points.T)
    before, after = (model.priors.from_points(np.asarray(it, float)) for it in (points, again.T))
    for name in before:
        np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    np.testing.assert_allclose(np.exp(coordinates.log_prior), np.outer([0.9, 0.1], [0.2, 0.5, 0.3]).ravel(), rtol=1e-4)
    assert coordinates.wanted == 0 and (coordinates.agree == np.kron(np.eye(2), np.ones((3, 3)))).all()


@pytest.mark.parametrize("ends", [(0.0, 0.0), (-1.0, 2.0), (-np.inf, np.inf)])
def test_the_predicted_information_matches_quadrature(ends):
    means, scales, repeats = np.array([-1.0, 0.5, 2.0]), np.array([0.5, 1.0, 0.4]), 200
    noises = stats.logistic(means, scales)

    def information(chances):
        return special.entr(chances.mean()) - special.entr(chances).mean()

    exact = information(noises.cdf(ends[0])) + information(noises.sf(ends[1]))
    exact += integrate.quad(lambda value: information(noises.pdf(value)), *np.clip(ends, -30, 30))[0]
    prediction = Prediction(*(jnp.tile(it, repeats)[None, :, None] for it in (means / scales, np.log(scales))))
    assert jax.jit(lambda it: it.information([ends]))(prediction)[0] == pytest.approx(exact, abs=0.005)


@pytest.mark.slow
def test_soap_solves_an_ill_conditioned_regression_that_adam_does_not():
    rng = np.random.default_rng(0)
    inputs = stats.ortho_group.rvs(8, random_state=rng) * np.logspace(0, -3, 8)
    truth = rng.normal(size=(4, 8))

    def error(optimiser):
        def step(state, rate):
            gradient = jax.grad(lambda weight: (((weight - truth) @ inputs) ** 2).sum())(state[0])
            change, moments = optimiser.update(gradient, state[1])
            return (state[0] + rate * change, moments), None

        first = jnp.zeros((4, 8))
        (last, _), _ = jax.lax.scan(step, (first, optimiser.init(first)), jnp.linspace(1, 0, 600))
        return np.square((last - truth) @ inputs).sum()

    assert error(soap(0.05)) < error(optax.adam(0.05)) / 10
