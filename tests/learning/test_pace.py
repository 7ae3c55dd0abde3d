import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from cogfit.learning import loop, pace
from cogfit.learning.mixture import Mixture


def run(monkeypatch, score, seconds=1e9, iterations=10**6, stop_at=None, checkpoint=False):
    """Training whose every step takes one second of a made-up clock."""
    clock, rates = [0.0], []
    monkeypatch.setattr(pace.time, "monotonic", lambda: clock[0])
    timer = pace.Pace(seconds, iterations, 0.0, 80)

    def step(state, iteration):
        if iteration == stop_at:
            raise KeyboardInterrupt
        clock[0] += 1
        rates.append(timer.rate)
        return state + timer.rate, {"score": score(iteration)} | timer.record()

    total, history = loop.train(
        np.zeros(()), step, iterations, identity="a", checkpoint=checkpoint, verbose=False, done=timer.done
    )
    return timer.reason, len(history), float(total), rates


def test_training_stops_when_it_levels_off_and_not_while_it_improves(monkeypatch):
    reason, count, *_ = run(monkeypatch, lambda step: 1 - np.exp(-step / 100), iterations=9000)
    assert reason == "levelling off" and 1000 < count < 3000
    assert run(monkeypatch, lambda step: np.log1p(step), iterations=900)[:2] == ("its budget", 900)


def test_a_time_limit_holds_and_the_same_budget_repeats_the_run(monkeypatch):
    reason, count, _, rates = run(monkeypatch, float, seconds=300)
    assert reason == "its time limit" and 280 < count <= 300 and rates[0] == 1 and rates[-1] < 0.02
    assert run(monkeypatch, float, iterations=count)[3] == rates


@pytest.mark.parametrize("stop_at", [50, 250])
def test_an_interrupted_run_ends_as_if_it_had_never_stopped(stop_at, monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(monkeypatch, float, seconds=300, stop_at=stop_at, checkpoint=tmp_path)
    resumed, whole = (run(monkeypatch, float, seconds=300, checkpoint=it) for it in (tmp_path, False))
    assert resumed[:3] == pytest.approx(whole[:3]) and len(resumed[3]) == whole[1] - stop_at


def test_a_mixtures_density_marginal_draws_and_moments_agree_with_scipy():
    rng, zeros = np.random.default_rng(0), jnp.zeros((3, 1))
    mixture = Mixture.around(jnp.asarray(0.6 * rng.standard_normal((2 * Mixture.outputs(3), 1))), zeros, zeros)
    weights, means, roots = (
        np.exp(mixture.log_weights[:, 0]),
        np.asarray(mixture.means[..., 0]),
        np.tile(np.eye(3), (2, 1, 1)),
    )
    roots[:, [1, 2, 2], [0, 0, 1]] = mixture.shears[..., 0]
    roots *= np.exp(mixture.log_scales)
    covariances, points = roots @ roots.transpose(0, 2, 1), rng.standard_normal((3, 5))
    for size in (2, 3):
        parts = [
            stats.multivariate_normal(m[:size], c[:size, :size]).pdf(points[:size].T)
            for m, c in zip(means, covariances, strict=True)
        ]
        np.testing.assert_allclose(mixture.log_density(jnp.asarray(points), size), np.log(weights @ parts), rtol=1e-4)
    draws = np.asarray(mixture.sample(rng.random(20_000), rng.standard_normal((3, 20_000))))
    centre = weights @ means
    sd = np.sqrt(weights @ (np.diagonal(covariances, axis1=1, axis2=2) + (means - centre) ** 2))
    np.testing.assert_allclose(np.hstack(mixture.moments()).T, [centre, np.log(sd)], atol=1e-5)
    np.testing.assert_allclose(
        [draws.mean(axis=1) / sd, draws.std(axis=1) / sd], [centre / sd, np.ones(3)], atol=4 / 20_000**0.5
    )
