"""The peers through the public protocol. They need the environment of baselines/requirements.txt."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import cogfit
from baselines import diffusion
from tests import toys

pytestmark = pytest.mark.filterwarnings("ignore")
DATA = pd.DataFrame({"y": np.linspace(-1.7, 1.7, 400) + 0.3})


def model():
    return toys.box(
        summaries=["mean"], log_likelihood=lambda outcomes, params, designs: -0.5 * (outcomes["y"] - params["mu"]) ** 2
    )


def test_elfi():
    pytest.importorskip("elfi", reason="the peers have an environment of their own")
    from baselines.elfi_bolfi import ElfiBolfi

    result = toys.fit(model(), DATA, ElfiBolfi(budget=50, draws=100))
    # The peer has its whole budget, and the probe and 100 predictions come on top.
    assert result.tree.attrs["simulations"] - result.tree.attrs["probe_calls"] == 50 + 100
    assert result.estimate["mu"] == pytest.approx(0.3, abs=0.1)
    assert toys.draws(result, "mu").mean() == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("objective", ["likelihood", "discrepancy"])
def test_scikit_optimize(objective):
    pytest.importorskip("skopt", reason="the peers have an environment of their own")
    from baselines.skopt_minimize import GpMinimize

    result = toys.fit(model(), DATA, GpMinimize(40, objective))
    assert result.estimate["mu"] == pytest.approx(0.3, abs=0.1)
    assert toys.draws(result, "mu").mean() == pytest.approx(0.3, abs=0.1)


def test_the_diffusion_simulator_has_the_known_accuracy_and_mean_time():
    table = diffusion.diffusion().simulate({"drift": 1.5, "boundary": 1.2, "delay": 0.3}, trials=50_000)
    assert integrate.trapezoid(diffusion.EXIT_DENSITY, diffusion.TIMES) == pytest.approx(1, abs=1e-3)
    assert abs(table["rt"].mean() - 0.3 - 1.2 / 3 * np.tanh(0.9)) < 4 * table["rt"].sem()
    assert abs(table["correct"].mean() - (1 + np.tanh(0.9)) / 2) < 4 * table["correct"].sem()


def test_pyro_asks_for_an_item_near_the_posterior_mean():
    pytest.importorskip("pyro", reason="the peers have an environment of their own")
    from baselines.pyro_oed import PyroOed

    policy = toys.train(toys.rasch(), PyroOed(), trials=6)
    _, histories = toys.sessions(policy, 6)
    difficulty, correct = histories.designs["difficulty"], histories.outcomes["correct"]
    # A random item is 3.3 away on average.
    assert abs(difficulty[:, -1] - toys.rasch_moments(difficulty[:, :-1], correct[:, :-1])[0]).mean() < 0.8


def test_sbi(tmp_path, monkeypatch):
    pytest.importorskip("sbi", reason="the peers have an environment of their own")
    from baselines.sbi_npe import SbiNpe

    monkeypatch.chdir(tmp_path)
    draws = toys.draws(toys.fit(model(), DATA, SbiNpe(budget=400), checkpoint=False), "mu")
    assert draws.mean() == pytest.approx(0.3, abs=0.04) and draws.std() == pytest.approx(0.05, rel=0.4)
    assert not list(tmp_path.iterdir())


def test_adopy_asks_for_an_item_near_the_posterior_mean():
    if not importlib.util.find_spec("adopy"):
        pytest.skip("the peers have an environment of their own")
    from baselines.adopy_engine import AdoPy

    _, histories = toys.sessions(toys.train(toys.rasch(), AdoPy(), trials=6), 6)
    difficulty, correct = histories.designs["difficulty"], histories.outcomes["correct"]
    assert abs(difficulty[:, -1] - toys.rasch_moments(difficulty[:, :-1], correct[:, :-1])[0]).mean() < 0.3


def test_stable_baselines_learns_to_estimate():
    pytest.importorskip("stable_baselines3", reason="the peers have an environment of their own")
    from baselines.sb3_analyst import Sb3Analyst

    method = Sb3Analyst(people=64, steps=64, batch=256, watch=lambda policy, _: policy.ppo.num_timesteps > 30_000)
    policy = toys.train(toys.rasch(), method, trials=3)
    low, high = (toys.answer_all(cogfit.Experiment(policy), it).table() for it in (-7, 7))
    states = [policy.start(0)] * 2
    for trial in range(3):
        rows = [it.iloc[trial].to_dict() for it in (low, high)]
        states = [policy.observe(state, row, row) for state, row in zip(states, rows, strict=True)]
    assert policy.act(states[0])[1] < -0.3 < 0.3 < policy.act(states[1])[1]
