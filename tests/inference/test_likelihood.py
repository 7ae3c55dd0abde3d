import numpy as np
import pytest

import cogfit
from cogfit.inference import likelihood


@pytest.mark.parametrize("groups", [None, np.zeros(400), np.arange(400) // 100], ids=["trials", "total", "people"])
def test_repeated_trials_are_scored_once_and_counted_each_time(groups):
    model, rng = cogfit.catalog.retention(), np.random.default_rng(0)
    lags, recalled, weights = rng.integers(4, size=400) * 10.0, rng.integers(2, size=400), rng.integers(2, size=400)
    terms = likelihood.Terms(likelihood.Schedule.of({"lag": lags}, 400), {"recalled": recalled}, weights.astype(float))
    params = {"a": np.array([0.9, 0.5]), "b": np.array([0.4, 0.1])}
    chances = params["a"][:, None] * (lags + 1) ** -params["b"][:, None]
    truth = weights * np.log(np.where(recalled, chances, 1 - chances))
    truth = truth if groups is None else truth.reshape(2, len(set(groups)), -1).sum(axis=2)
    np.testing.assert_allclose(likelihood.evaluate(model, terms, params, groups), truth, rtol=1e-6)
