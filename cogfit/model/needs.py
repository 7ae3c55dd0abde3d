"""Which designs and outcomes each of a model's functions uses, found by tracing them."""

from collections.abc import Callable, Collection
from typing import Any

import jax

from cogfit.model.compiled import Model
from cogfit.model.dependence import code_shapes, parameter_shapes, sources, traced_in_64_bits
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, Spaces

STATE = "/state"
"""Stands for the state among the names of designs and outcomes, which cannot hold a slash."""

Names = frozenset[str]


class Needs:
    """What a model's functions depend on. It may count too much, where values pass through a loop, but never less."""

    def __init__(self, model: Model, further: Collection[str] = ()) -> None:
        """`further` names the numbers that are passed among the designs without being declared."""
        self.model = model
        self._designs: Spaces = dict.fromkeys(further, Real()) | model.designs

    def of_likelihood(self) -> Names:
        """Return the names that one trial's log likelihood uses."""
        return self._traced("log_prob", self.model.kernel.log_prob)

    def of_update(self) -> Names:
        """Return the names that the state learns from."""

        def update(outcome: Params, params: Params, design: Params, state: Any) -> Any:
            return self.model.kernel.update(state, params, design, outcome)

        return frozenset().union(*jax.tree.leaves(self._traced("update", update))) - {STATE}

    def of_outcomes(self) -> dict[str, Names]:
        """Return the designs that each simulated outcome follows from, within one trial."""

        def sample(outcome: Params, params: Params, design: Params, state: Any) -> Any:
            return self.model.kernel.sample(jax.random.key(0), params, design, state)

        return self._traced("sample", sample)

    def of_latents(self) -> dict[str, Names]:
        """Return the names that each latent uses, with `STATE` if it uses the state."""
        return self._traced("latents", self.model.kernel.latents)

    def _traced(self, role: str, function: Callable[[Params, Params, Params, Any], Any]) -> Any:
        model, found = self.model, []
        key = "needs", role, tuple(self._designs)

        def trace(params: Params) -> None:
            def on_named(inputs: dict[str, Any]) -> Any:
                outcome = {name: inputs[name] for name in model.outcomes}
                design = {name: inputs[name] for name in self._designs}
                results = function(outcome, params, design, inputs[STATE])
                # JAX sorts a dict's keys, and the user's order is the one to show.
                found.append(list(results) if isinstance(results, dict) else None)
                return results

            inputs = code_shapes(self._designs) | code_shapes(model.outcomes) | {STATE: model.kernel.init(params)}
            reach = sources(on_named, inputs)
            found.append(reach if found[-1] is None else {name: reach[name] for name in found[-1]})

        if key not in model.edits.cache:
            traced_in_64_bits(lambda: jax.eval_shape(trace, parameter_shapes(model)))
            model.edits.cache[key] = found[-1]
        return model.edits.cache[key]
