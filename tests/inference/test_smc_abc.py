"""What `SmcAbc` does beyond the contract: its test on the closest simulations, and many summary statistics."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit.inference.smc_abc import _Corrected, _tested
from tests import toys


@pytest.mark.parametrize(("closest_sd", "low", "high"), [(1.0, 1.0, 1.0), (1.6, 1.5, 2.8)])
def test_draws_are_widened_only_if_the_closest_simulations_lie_wider(closest_sd, low, high):
    points = np.random.default_rng(0).standard_normal((4000, 1))
    points[:400] *= closest_sd
    corrected = _Corrected(points, np.zeros_like(points), np.zeros(len(points)), 0.0)
    assert low <= _tested(toys.normal().priors, corrected, np.arange(len(points))).temperature <= high


@pytest.mark.slow
def test_a_noisy_person_gets_intervals_as_wide_as_their_own_noise_asks():
    names = [f"x{index}" for index in range(5)]

    def rate(key, params, design):
        mean = sum(params["w"][index] * design[name] for index, name in enumerate(names))
        return {"y": mean + params["noise"] * jax.random.normal(key)}

    model = cogfit.Model(
        rate,
        priors={"w": dist.Normal(0.0, 1.0).expand([5]), "noise": dist.Uniform(0.2, 2.0)},
        designs=dict.fromkeys(names, cogfit.Real(-1, 1)),
        outcomes={"y": cogfit.Real()},
    )
    table = model.simulate({"w": [0.5, -1.0, 0.0, 1.0, -0.5], "noise": 1.9}, trials=200)
    draws = toys.fit(model, table, cogfit.SmcAbc()).tree["posterior"]["w"].values.reshape(-1, 5)
    # With 200 trials the noise is all but known, and the weights are then conjugate.
    inputs, y = table[names].to_numpy(), table["y"].to_numpy()
    variance = np.linalg.lstsq(inputs, y)[1][0] / 195
    covariance = np.linalg.inv(np.eye(5) + inputs.T @ inputs / variance)
    means, sds = covariance @ inputs.T @ y / variance, np.sqrt(np.diag(covariance))
    assert 0.85 < np.median(draws.std(axis=0) / sds) < 1.35
    assert np.median(abs(draws.mean(axis=0) - means) / sds) < 0.4
