"""`Batches`: a black box answering one trial for each of many people, as compiled code asks it to."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import CogfitError
from cogfit.model.blackbox import BlackBox
from cogfit.model.calling import Call
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Items, typed
from cogfit.simulation.black_box_calls import one_by_one
from cogfit.simulation.workers import Workers, run_jobs, worker_count

TRIED = 64
"""So many people test whether a simulator broadcasts over its parameters."""
JOBS_ON_A_CLUSTER = 32


class Batches:
    """By default each person is one call, with their own random numbers, in this process.

    Attributes:
        broadcasts: whether a whole batch is one call, in which each parameter has a value for each trial.
        workers: where the calls are made otherwise.
    """

    def __init__(self, model: BlackBox, broadcasts: bool = False, workers: Workers = 1) -> None:
        self.model, self.broadcasts, self.workers = model, broadcasts, workers

    @classmethod
    def quickest(cls, model: BlackBox, workers: Workers) -> "Batches":
        """Return the quickest way to simulate for training, where a person's noise may depend on their batch."""
        schedule = model.schedule(model.random_designs(min([TRIED, *_pool_sizes(model)])))
        schedule = schedule.take(np.arange(TRIED) % schedule.trials)
        params = model.priors.sample(np.random.default_rng(0), TRIED)
        if _broadcasts(model, model.call(schedule, 0), params):
            return cls(model, broadcasts=True)
        call, started = model.call(schedule.take(np.arange(1)), 0), time.monotonic()
        for row in range(4):
            call(model.values(params, row), row)
        seconds = (time.monotonic() - started) / 4
        return cls(model, workers=worker_count(workers, seconds, 10**6, call))

    def sample(self, key: jax.Array, params: Params, design: Params) -> Params:
        """Return one trial's outcome codes, or NaN if it failed. Under `jax.vmap`, all the people make one batch."""
        shapes = {n: jax.ShapeDtypeStruct(code_shape(space), jnp.float32) for n, space in self.model.outcomes.items()}
        seed = jax.random.bits(key, dtype=jnp.uint32)
        return jax.pure_callback(self._answer, shapes, seed, params, design, vmap_method="broadcast_all")

    def _answer(self, seeds: Any, params: Params, design: Params) -> Columns:
        model, shape = self.model, np.shape(seeds)

        def flat(values: Any) -> np.ndarray:
            values = np.asarray(values)
            values = values.reshape(-1, *values.shape[len(shape) :])
            return values.astype(float if values.dtype.kind == "f" else np.int64)

        seeds, params = flat(seeds), {name: flat(values) for name, values in params.items()}
        codes = {name: typed(space, flat(design[name])) for name, space in model.designs.items()}
        call = model.call(Schedule.of(codes, len(seeds)), int(seeds[0]))
        found = call(_by_trial(model, params), 0) if self.broadcasts else None
        if not isinstance(found, dict):
            found = self._apart(call, params, seeds)
        return {n: found[n].astype(np.float32).reshape(*shape, *code_shape(it)) for n, it in model.outcomes.items()}

    def _apart(self, call: Call, params: Params, seeds: np.ndarray) -> Columns:
        model, designs = self.model, call.runs[0][0]
        if "trial" not in model.designs:
            designs = designs | {"trial": np.zeros(len(seeds), int)}
        count = 1 if self.workers == 1 else 2 * self.workers if isinstance(self.workers, int) else JOBS_ON_A_CLUSTER
        parts = np.array_split(np.arange(len(seeds)), min(count, len(seeds)))
        columns = designs, call.design_codes, params
        jobs = ((*({n: it[rows] for n, it in each.items()} for each in columns), seeds[rows]) for rows in parts)
        found = {name: np.full((len(seeds), *code_shape(it)), np.nan) for name, it in model.outcomes.items()}
        # A worker keeps a function that it has been sent before, so this one holds no trials.
        plain = replace(call, runs=(), seed=0, design_codes={})
        with closing(run_jobs(partial(one_by_one, plain), jobs, self.workers)) as results:
            for rows, result in zip(parts, results, strict=True):
                for name, column in (result or {}).items():
                    found[name][rows] = column
        return found


def _pool_sizes(model: BlackBox) -> list[int]:
    return [len(space.options) for space in model.designs.values() if isinstance(space, Items)]


def _by_trial(model: BlackBox, params: Params) -> Params:
    """The free parameters with people along the last axis, as trials are, and the fixed ones as they are."""
    return model.fixed | {name: np.moveaxis(params[name], 0, -1) for name in model.priors}


def _broadcasts(model: BlackBox, call: Call, params: Params) -> bool:
    """Whether each trial of one call with everyone's parameters is just what a call with that person's gives."""
    with suppress(CogfitError):
        together = call(_by_trial(model, params), 0)
        if isinstance(together, str):
            return False
        for row in range(TRIED):
            alone = call(model.values(params, row), 0)
            if isinstance(alone, str):
                return False
            if not all(np.allclose(alone[n][row], together[n][row], 1e-9, 0, equal_nan=True) for n in alone):
                return False
        return True
    return False
