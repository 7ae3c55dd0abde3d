"""A built-in model takes a lab's file, works out what it leaves out, and refuses what would mislead."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit import catalog

RNG = np.random.default_rng(0)
TIMES = {"rt": [0.5, 0.9, 0.7, 0.6]}
FEEDBACK = TIMES | {"correct": 1, "block": 1, "better": 2, "worse": 1, "feedback_better": 50, "feedback_worse": 40}
GAMBLES = {"gain": [20, 30], "loss": [-10, -20], "accept": [1, 0]}
PLACES = {"set_size": 2, "target": [3.0, -1.0, 0.5], "lure1": [-3.0, 1.0, 1.5]}
PULLS = {"block": 1, "choice": [1, 2, 3] * 40}


def read(model, table, **reading):
    """The options that the table settles, and its one person's designs and outcomes."""
    data = cogfit.read(model, pd.DataFrame(table), **reading)
    return dict(data.model_options), data.datasets[0].schedule.designs | data.datasets[0].outcomes


@pytest.mark.parametrize("accuracy", [{"correct": [1, 0, 1, 0]}, {"error": [0, 1, 0, 1]}])
def test_a_column_of_accuracy_stands_for_the_response_but_for_time_outs(accuracy):
    table = accuracy | {"rt": [0.5, 0.9, 0.7, None]}
    _, found = read(catalog.linear_ballistic(deadline=2), table, if_missing={"rt": {"response": "timeout"}})
    assert found["response"].tolist() == [1, 0, 1, 2] and found["rt"][-1] == 2
    assert read(catalog.diffusion(), accuracy | TIMES)[1]["response"].tolist() == [1, 0, 1, 0]
    conflict = read(catalog.conflict_diffusion(), accuracy | {"compatible": 1, "rt": [400, 500, 600, 3200]})
    assert conflict[0] == {"longest": 4000} and conflict[1]["correct"].tolist() == [1, 0, 1, 0]


def test_a_response_is_not_replaced_by_its_accuracy():
    table = TIMES | {"response": "upper", "correct": [1, 0, -1, 0]}
    assert read(catalog.diffusion(), table)[1]["response"].tolist() == [1, 1, 1, 1]


def test_a_learner_that_timed_out_needs_no_reward():
    table = {"pair": ["AB", "CD"] * 2, "correct": [1, 0, 1, 0], "reward": [10, -10, 10, None], "rt": [1, 1, 1, None]}
    options, found = read(catalog.learning_diffusion(deadline=2), table, if_missing={"rt": {"response": "timeout"}})
    assert options == {"deadline": 2, "rewards": [-10, 10]}
    assert found["response"].tolist() == [1, 1, 0, 2] and found["reward"].tolist() == [10, 10, -10, -10]


def test_places_on_the_circle_become_distances_from_the_target():
    table = PLACES | {"response": [-3.1, -1.2, 0.6]}
    options, found = read(catalog.continuous_report(swaps=True), table, columns={"error": "response"})
    assert options == {"items": 2, "absolute": "all"}
    np.testing.assert_allclose([found["error"], found["lure1"]], [[2 * np.pi - 6.1, -0.2, 0.1], [2 * np.pi - 6, 2, 1]])
    assert read(catalog.continuous_report(), PLACES | {"error": 0.1})[1]["error"].tolist() == [0.1] * 3


def test_what_only_simulations_need_is_worked_out():
    table = {"cue": ["a", "b"] * 2, "win": 1, "go": [1, 1, 0, 0], "better_outcome": [1, 0, 0, 1]}
    assert read(catalog.pavlovian_go_no_go(), table)[1]["go_is_correct"].tolist() == [1, 1, 0, 0]
    found = read(catalog.prospect_theory(), GAMBLES)[1]
    assert found["chance"].tolist() == [0.5, 0.5] and found["sure"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("make", "table", "expected"),
    [
        (lambda: catalog.bandit(arms=3), PULLS | {"reward": [40, 50, 60] * 40}, {"start": 50, "scale": 8.2}),
        (lambda: catalog.learning_diffusion("fontanesi"), FEEDBACK | {"better": 6}, {"options": 6}),
        (catalog.prospect_theory, GAMBLES | {"gain": 500}, {"max_amount": 500}),
        (catalog.signal_detection, {"stimulus": 1, "response": [0, 1], "rating": [0, 5]}, {"lowest": 0, "highest": 5}),
        (lambda: catalog.psychometric(sigmoid="weibull"), {"level": [0, 2, 8], "correct": 1}, {"low": 2, "high": 8}),
    ],
)
def test_an_open_option_comes_from_the_data(make, table, expected):
    assert read(make(), table)[0].items() >= expected.items()


@pytest.mark.parametrize(
    ("make", "table", "advice"),
    [
        (catalog.diffusion, TIMES | {"correct": [1, 0, -1, 0]}, "--map correct:-1="),
        (lambda: catalog.learning_diffusion("fontanesi"), FEEDBACK | {"worse": 0}, "from 1"),
        (lambda: catalog.learning_diffusion("fontanesi"), FEEDBACK | {"feedback_better": -39}, "start="),
        (catalog.prospect_theory, GAMBLES | {"p_win": 0.3}, "chance=p_win"),
        (catalog.prospect_theory, GAMBLES | {"chance": 30}, "from 0 to 1"),
        (lambda: catalog.continuous_report(swaps=True), PLACES | {"error": 0.1}, "absolute=lures"),
        (lambda: catalog.continuous_report(swaps=True), {"set_size": 3, "error": [0.1], "lure1": 1}, "lure2"),
        (catalog.continuous_report, {"error": RNG.uniform(-90, 90, 50)}, "deg"),
        (catalog.signal_detection, {"stimulus": 1, "correct": 1, "rating": [0, 100]}, "bins"),
        (catalog.stop_signal, {"stop": [0, 1, 1], "delay": [None, 0.2, 0.3], "rt": [0.5, -1, -1]}, "--map rt:-1="),
        (lambda: catalog.psychometric(sigmoid="weibull"), {"level": [-2, -1], "correct": 1}, "sigmoid=gumbel"),
    ],
)
def test_a_file_that_would_mislead_is_refused_with_the_remedy(make, table, advice):
    with pytest.raises(cogfit.DataError, match=advice):
        read(make(), table)


def test_listing_the_models_imports_none_of_them():
    code = "import sys; from cogfit.cli import main; main(['models']); assert 'jax' not in sys.modules"
    listing = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "two-step              Choosing twice" in listing
