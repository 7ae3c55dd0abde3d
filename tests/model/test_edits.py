"""Compiled code follows a function as it now is, and randomness that compiling would freeze is refused."""

import random
import threading
import types
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit.model.program import likelihood_program, simulator_program
from cogfit.model.schedule import Schedule
from cogfit.model.snapshot import Snapshot
from cogfit.simulation.stepping import Stepper

OFFSET, TABLE, SETTINGS = 0.0, np.zeros(3), {"deep": [0.0]}
FRAME = pd.DataFrame({"cost": [0.0, 0.0]})
LAB = types.ModuleType("lab")
LAB.offset = 0.0
GENERATOR = np.random.default_rng(0)
DECLARED = {"priors": {"mu": dist.Normal()}, "outcomes": {"y": cogfit.Real()}}


def helper():
    return 0.0


@jax.jit
def jitted(value):
    return value + OFFSET


class Person:
    __slots__ = ("own",)
    shared = 0.0

    def __init__(self):
        self.own = 0.0

    def __call__(self):
        return self.own + self.shared


def edit_global(name, value, monkeypatch):
    monkeypatch.setitem(globals(), name, value)


def test_a_snapshot_changes_with_anything_that_a_function_reads(monkeypatch):
    person, weights, held = Person(), np.zeros(2), 0.0

    def read(given, default=weights):
        return [OFFSET, TABLE, SETTINGS, FRAME, LAB.offset, given(), held, default, [helper() for _ in "a"]]

    def digest():
        return Snapshot(partial(read, person)).digest()

    def rebind():
        nonlocal held
        held = 1.0

    for name, copy in (("TABLE", TABLE.copy()), ("SETTINGS", {"deep": [0.0]}), ("FRAME", FRAME.copy())):
        edit_global(name, copy, monkeypatch)
    edits = [
        lambda: edit_global("OFFSET", 1.0, monkeypatch),
        lambda: edit_global("helper", lambda: 1.0, monkeypatch),
        lambda: TABLE.put(2, 1e-12),
        lambda: SETTINGS["deep"].append(1),
        lambda: FRAME.update(pd.DataFrame({"cost": [0.0, 1.0]})),
        lambda: monkeypatch.setattr(LAB, "offset", 1.0),
        lambda: setattr(person, "own", 1.0),
        lambda: monkeypatch.setattr(Person, "shared", 1.0),
        lambda: weights.fill(1),
        rebind,
    ]
    for edit in edits:
        before = digest()
        monkeypatch.setattr(LAB, "unread", before, raising=False)
        assert digest() == before
        edit()
        assert digest() != before


def test_a_model_its_variants_and_a_new_one_follow_an_edit_behind_a_jitted_helper(monkeypatch):
    def make():
        return cogfit.Model(lambda key, params, design: {"y": jitted(params["mu"])}, **DECLARED)

    model = make()
    variant = model.fix(mu=1.0)
    assert variant.simulate(trials=1)["y"][0] == 1
    edit_global("OFFSET", 2.0, monkeypatch)
    assert variant.simulate(trials=1)["y"][0] == 3
    edit_global("OFFSET", 4.0, monkeypatch)
    assert make().simulate({"mu": 1.0}, trials=1)["y"][0] == 5


def test_a_function_that_counts_its_own_calls_is_not_compiled_again():
    traces = []

    def simulator(key, params, design):
        traces.append(1)
        return {"y": params["mu"]}

    model = cogfit.Model(simulator, **DECLARED).fix(mu=1.0)
    for seed in range(3):
        model.simulate(trials=1, seed=seed)
    assert len(traces) == 1


def test_a_program_differs_with_any_constant_however_rarely_it_matters():
    def programs(last=0.0, limit=99, name="a"):
        table = np.append(np.zeros(999), last)
        state = cogfit.State(lambda params: 0, lambda count, *_: jnp.minimum(count + 1, limit))
        model = cogfit.Model(
            lambda key, params, design, count: {"y": jax.jit(lambda at: jnp.asarray(table)[at])(count)},
            log_likelihood=lambda outcome, params, design, count: outcome["y"] * count,
            state=state,
            name=name,
            **DECLARED,
        )
        schedule = Schedule.of({}, 2)
        return simulator_program(model, schedule), likelihood_program(model, schedule, {"y": np.zeros(2)})

    first = programs()
    assert programs(name="b") == first
    assert np.not_equal(programs(last=1.0), first).tolist() == [True, False]
    assert np.not_equal(programs(limit=98), first).tolist() == [True, True]


def seeded():
    np.random.seed(0)
    return np.random.normal()


def imported():
    from random import gauss

    return gauss(0, 1)


DRAWS = {
    "imported inside": imported,
    "global": lambda: np.random.normal(),
    "python": lambda: random.random() < 1e-9,
    "kept": lambda: GENERATOR.normal(),
    "new": lambda: np.random.default_rng().integers(1),
    "new and seeded": lambda: np.random.default_rng(0).normal(),
    "seeded": seeded,
    "scipy": lambda: stats.norm.rvs(),
    "jitted": jax.jit(lambda: np.random.normal()),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_a_draw_that_compiling_would_freeze_is_refused(kind):
    draw = DRAWS[kind]
    draw()
    model = cogfit.Model(lambda key, params, design: {"y": params["mu"] + draw()}, **DECLARED)
    with pytest.raises(cogfit.ModelError, match=r"simulator.* draws from np\.random"):
        jax.eval_shape(lambda: model.kernel.sample(jax.random.key(0), {"mu": 0.0}, {}))


def test_another_threads_draws_are_not_blamed_on_the_model():
    asked, drawn = threading.Semaphore(0), threading.Semaphore(0)

    def draw_when_asked():
        asked.acquire()
        random.random()
        drawn.release()

    def simulator(key, params, design):
        asked.release()
        drawn.acquire()
        return {"y": params["mu"]}

    model = cogfit.Model(simulator, **DECLARED)
    threading.Thread(target=draw_when_asked, daemon=True).start()
    assert model.kernel.sample(jax.random.key(0), {"mu": 2.0}, {})["y"] == 2


def test_a_likelihood_or_a_state_that_draws_is_refused_too():
    model = cogfit.Model(
        lambda key, params, design, state: {"y": state},
        log_likelihood=lambda outcome, params, design, state: np.random.normal(),
        state=cogfit.State(lambda params: 0.0, lambda state, *_: state + random.random()),
        **DECLARED,
    )
    with pytest.raises(cogfit.ModelError, match=r"log_likelihood.* draws"):
        model.kernel.log_prob({"y": 0.0}, {"mu": 0.0}, {}, 0.0)
    with pytest.raises(cogfit.ModelError, match=r"update.* draws"):
        Stepper(model).start({"mu": 0.0})


def test_constants_that_were_drawn_beforehand_are_allowed():
    class Task:
        def __init__(self):
            self.rng = np.random.default_rng(0)
            self.stimulus = self.rng.normal()

        def trial(self, key, params, design):
            return {"y": self.stimulus + np.pi * jax.random.normal(key) * params["mu"]}

    model = cogfit.Model(Task().trial, **DECLARED)
    assert model.simulate({"mu": 0.0}, trials=1)["y"][0] == np.random.default_rng(0).normal()
