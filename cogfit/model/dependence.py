"""Which of a function's inputs reach each of its results, found by tracing it without running it."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from cogfit.model.base import BaseModel
from cogfit.model.batching import traced_afresh
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Spaces, typed

Shapes = dict[str, jax.ShapeDtypeStruct]


def sources(function: Callable[..., Any], inputs: Mapping[str, Any]) -> Any:
    """Return the results of `function(inputs)`, each as the set of the names of the inputs that it may depend on.

    An input is any nest of arrays or of their shapes. All that enters a loop counts for all that leaves it.
    """
    program, results = jax.make_jaxpr(lambda given: function(given), return_shape=True)(dict(inputs))
    names = [frozenset([name]) for name in sorted(inputs) for _ in jax.tree.leaves(inputs[name])]
    return jax.tree.unflatten(jax.tree.structure(results), _reached(program, names))


def _reached(program: Any, inputs: list[frozenset[str]]) -> list[frozenset[str]]:
    """Follow the names through a traced program, and into its calls and branches."""
    program = getattr(program, "jaxpr", program)
    known = dict(zip(program.invars, inputs, strict=True))

    def of(atom: Any) -> frozenset[str]:
        return frozenset() if isinstance(atom, Literal) else known.get(atom, frozenset())

    for equation in program.eqns:
        given = [of(atom) for atom in equation.invars]
        if equation.primitive.name == "jit":
            found = _reached(equation.params["jaxpr"], given)
        elif equation.primitive.name == "cond":
            branches = [_reached(branch, given[1:]) for branch in equation.params["branches"]]
            found = [given[0].union(*parts) for parts in zip(*branches, strict=True)]
        else:
            found = [frozenset().union(*given)] * len(equation.outvars)
        known.update(zip(equation.outvars, found, strict=True))
    return [of(atom) for atom in program.outvars]


def traced_in_64_bits(trace: Callable[[], Any]) -> Any:
    """Return what `trace` does at a fit's precision, leaving no trace of a user's constants behind."""
    with jax.enable_x64(True):
        return traced_afresh(trace)[0]


def parameter_shapes(model: BaseModel) -> Shapes:
    """Return the shape and type of each parameter, free or fixed."""
    free = {
        name: jax.ShapeDtypeStruct(shape, "int64" if name in model.priors.discrete else "float64")
        for name, shape in model.priors.shapes.items()
    }
    return free | {name: jax.ShapeDtypeStruct(value.shape, value.dtype) for name, value in model.fixed.items()}


def code_shapes(spaces: Spaces) -> Shapes:
    """Return the shape and type of one trial's codes."""
    return {
        name: jax.ShapeDtypeStruct(code_shape(space), typed(space, np.zeros(1)).dtype) for name, space in spaces.items()
    }
