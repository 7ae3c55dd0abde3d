import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.evaluation import replicas
from cogfit.model.schedule import Schedule
from cogfit.simulation.failures import Failures
from cogfit.simulation.simulator import Simulator
from cogfit.simulation.workers import worker_count
from tests import toys

DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(0.4, 1, 50)})
METHODS = [cogfit.Bolfi(100), cogfit.SmcAbc(2000)]


def failing(when):
    def simulator(rng, params, designs):
        if when(rng, params):
            raise ValueError("no solution")
        return {"y": rng.normal(params["mu"], 1.0, len(designs["trial"]))}

    return toys.box(simulator)


def test_the_number_of_workers_changes_nothing():
    model = failing(lambda rng, params: rng.random() < 0.1)
    one, two = (toys.fit(model, DATA, cogfit.Bolfi(60), workers=workers) for workers in (1, 2))
    np.testing.assert_array_equal(toys.draws(one, "mu"), toys.draws(two, "mu"))
    assert one.to_arviz()["failures"]["simulation_index"].equals(two.to_arviz()["failures"]["simulation_index"])


def test_workers_are_other_processes_and_are_used_only_when_they_pay():
    model = toys.box(lambda rng, params, designs: {"y": np.full(2, os.getpid())})
    schedule = Schedule.of({}, 2)
    outcomes, _ = Simulator(model, schedule, 0, workers=2).outcomes({"mu": np.zeros(8)})
    assert os.getpid() not in outcomes["y"]
    assert worker_count(None, 1e-4, 10**6, model.call(schedule, 0)) == 1
    lock = threading.Lock()
    locked = toys.box(lambda rng, params, designs: lock)
    assert worker_count(None, 1.0, 200, locked.call(schedule, 0)) == 1
    with pytest.raises(cogfit.SimulationError, match="workers=1"):
        Simulator(locked, schedule, 0, workers=2).outcomes({"mu": np.zeros(8)})


def test_a_worker_that_dies_is_explained():
    model = toys.box(lambda rng, params, designs: os._exit(1))
    with pytest.raises(cogfit.SimulationError, match="worker process died"):
        Simulator(model, Schedule.of({}, 2), 0, workers=2).outcomes({"mu": np.zeros(4)})


def test_a_simulation_does_not_depend_on_its_batch():
    params, schedule = {"mu": np.linspace(-1, 1, 300)}, Schedule.of({}, 20)
    whole, _ = Simulator(toys.normal(), schedule, 5).outcomes(params)
    simulator = Simulator(toys.normal(), schedule, 5)
    parts = [simulator.outcomes({"mu": part})[0]["y"] for part in np.split(params["mu"], [3, 50])]
    np.testing.assert_allclose(np.concatenate(parts), whole["y"], rtol=1e-12)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_rare_failures_are_recorded_and_can_be_repeated(method):
    model = failing(lambda rng, params: rng.random() < 0.1)
    result = toys.fit(model, DATA, method)
    (warning,) = toys.warnings(result, "simulations_failed")
    assert "ValueError: no solution" in warning.details["example"] and not toys.warned(result, "failures_not_random")
    assert abs(result.estimate["mu"] - DATA["y"].mean()) < 0.1
    first = result.to_arviz()["failures"].isel(failure=0)
    with pytest.raises(cogfit.ModelError, match="no solution"):
        model.run(
            {"mu": first["mu"].values[None]},
            Schedule.of({}, 50),
            int(first["simulation_seed"]),
            [int(first["simulation_index"])],
        )


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_failures_that_depend_on_the_parameters_are_named(method):
    model = cogfit.Model(
        lambda key, params, design: {
            "y": jnp.where(params["mu"] > 0.8, jnp.nan, params["mu"] + jax.random.normal(key))
        },
        priors={"mu": dist.Uniform(0.0, 1.0)},
        outcomes={"y": cogfit.Real()},
    )
    (warning,) = toys.warnings(toys.fit(model, DATA, method), "failures_not_random")
    assert warning.parameter == "mu" and 0.8 <= warning.details["low"] < 0.9


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_common_failures_stop_the_fit(method):
    with pytest.raises(cogfit.SimulationError, match=r"too many.*mu=.*seed.*no solution"):
        toys.fit(failing(lambda rng, params: params["mu"] > 0.3), DATA, method)


@pytest.mark.parametrize(
    ("simulator", "phrase"),
    [
        (lambda rng, params, designs: {"y": np.full(50, np.nan)}, "failed at each of 8 draws.*NaN"),
        (lambda rng, params, designs: {"y": np.random.default_rng(1).normal(params["mu"], 1, 50)}, "no noise"),
        (
            lambda rng, params, designs: {"y": np.random.default_rng().normal(params["mu"], 1, 50)},
            "two answers for one seed",
        ),
        (lambda rng, params, designs: {"y": rng.normal(size=7)}, "each of the 50 trials"),
        (lambda params, designs: {}, r"simulator\(rng, params, designs\)"),
    ],
)
def test_a_broken_black_box_is_explained_within_a_few_calls(simulator, phrase):
    calls = []
    with pytest.raises(cogfit.ModelError, match=phrase):
        toys.fit(toys.box(lambda *given: calls.append(1) or simulator(*given)), DATA)
    assert len(calls) <= 17


def test_a_thousandfold_error_is_refused_with_the_flag_that_mends_it(retention):
    model = toys.box(
        lambda rng, params, designs: {"rt": params["mu"] + rng.exponential(0.3, len(designs["trial"]))},
        outcomes={"rt": cogfit.Real(0, unit="s")},
    )
    table = model.simulate({"mu": 0.4}, trials=100) * 1000
    for data in (table, pd.DataFrame({"n": [100], "rt_mean": [700]})):
        with pytest.raises(cogfit.DataError, match="--unit rt=ms"):
            toys.fit(model, data)
    assert toys.fit(model, table, units={"rt": "ms"}).estimate["mu"] == pytest.approx(0.4, abs=0.04)
    with pytest.raises(cogfit.DataError, match="--unit lag=ms"):
        toys.fit(retention, pd.DataFrame({"lag": [1000, 9000, 18000], "recalled": 1}))


def test_an_unlucky_first_batch_does_not_stop_a_simulated_study():
    def flaky(rng, params, designs):
        return {"y": rng.normal(params["mu"], 1, 5) if params["mu"] > 0.5 else np.full(5, np.nan)}

    model, templates = replicas.sessions(toys.box(flaky), None, 5, {}, 0)
    assert len(replicas.replica(model, templates * 12, {"mu": np.array([0.1] + [0.9] * 11)}, 0).people) == 11
    with pytest.raises(cogfit.SimulationError, match="6 of 12"):
        replicas.replica(model, templates * 12, {"mu": np.array([0.1, 0.9] * 6)}, 0)


def test_failures_are_not_blamed_on_a_parameter_that_was_only_tried_alongside_their_cause():
    rng, failures = np.random.default_rng(0), Failures()
    for width, count in ((3.0, 500), (0.1, 2000)):
        params = {name: rng.normal(centre, width, count) for name, centre in (("slope", 0), ("sd", 2), ("both", 2))}
        failing = np.flatnonzero((params["sd"] < 0) & (params["both"] < 2))
        failures.record(params, 0, np.arange(count), dict.fromkeys(failing.tolist(), "NaN"))
    assert [warning.parameter for warning in failures.warnings()[1:]] == ["sd", "both"]
