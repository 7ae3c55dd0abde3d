"""The peers through the public protocol. They need the environment of baselines/requirements.txt."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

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

    result = toys.fit(model(), DATA, ElfiBolfi(budget=60, draws=200))
    assert result.estimate["mu"] == pytest.approx(0.3, abs=0.1) and result.to_arviz().attrs["simulations"] == 60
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
