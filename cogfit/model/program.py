"""A digest of the program that JAX traces from a model's function, with every constant in it."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from cogfit.model.batching import traced_afresh
from cogfit.model.compiled import Model
from cogfit.model.dependence import parameter_shapes
from cogfit.model.schedule import Columns, Schedule
from cogfit.storage.checkpoint import fingerprint


def simulator_program(model: Model, schedule: Schedule) -> str:
    """Return a digest of all that the simulator and state do on trials with such designs."""

    def simulate(seed: jax.Array, *given: Any) -> Any:
        return model.run_one(jax.random.key(seed), *given)

    return _digest(model, "simulator", simulate, np.uint32(0), _any_params(model), schedule.take(np.zeros(1, int)))


def likelihood_program(model: Model, schedule: Schedule, outcomes: Columns) -> str:
    """Return a digest of all that the likelihood and state do on such trials."""
    first = {name: codes[:1] for name, codes in outcomes.items()}
    return _digest(model, "likelihood", model.score_one, _any_params(model), schedule.take(np.zeros(1, int)), first)


def _any_params(model: Model) -> Columns:
    return {name: np.zeros(like.shape, like.dtype) for name, like in parameter_shapes(model).items()}


def _digest(model: Model, role: str, function: Callable[..., Any], *arguments: Any) -> str:
    key = role, fingerprint(jax.tree.map(lambda leaf: (leaf.dtype.str, leaf.shape), arguments))
    if key not in model.edits.cache:
        with jax.enable_x64(True):
            parts, _ = traced_afresh(lambda: _plain(jax.make_jaxpr(lambda *given: function(*given))(*arguments), {}))
        model.edits.cache[key] = fingerprint(parts)
    return model.edits.cache[key]


def _plain(value: Any, known: dict[int, str]) -> Any:
    """`known` has the digests of the inner programs met so far. One that is called twice is read once."""
    if hasattr(value, "eqns") or hasattr(value, "consts"):
        if id(value) not in known:
            equations = _equations(getattr(value, "jaxpr", value), known)
            known[id(value)] = fingerprint(equations, _plain(list(getattr(value, "consts", ())), known))
        return known[id(value)]
    if isinstance(value, list | tuple):
        return [_plain(item, known) for item in value]
    if value is None or isinstance(value, str | int | float | np.dtype | Enum):
        return value
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(value))
    # Any other setting is JAX's own, and its text may hold an address.
    return np.asarray(value) if hasattr(value, "__array__") else type(value).__name__


def _equations(program: Any, known: dict[int, str]) -> list[Any]:
    numbers = {variable: number for number, variable in enumerate([*program.constvars, *program.invars])}

    def operand(atom: Any) -> Any:
        return np.asarray(atom.val) if isinstance(atom, Literal) else numbers[atom]

    found: list[Any] = []
    for equation in program.eqns:
        settings = {name: _plain(value, known) for name, value in sorted(equation.params.items())}
        found.append((equation.primitive.name, list(map(operand, equation.invars)), settings))
        for variable in equation.outvars:
            numbers.setdefault(variable, len(numbers))
    return [*found, list(map(operand, program.outvars))]
