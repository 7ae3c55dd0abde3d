"""Which designs and outcomes each of a model's functions uses, found by tracing them."""

from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any

import jax

from cogfit.model.base import BaseModel
from cogfit.model.dependence import code_shapes, parameter_shapes, sources, traced_in_64_bits
from cogfit.model.kernel import Kernel
from cogfit.model.priors import Params
from cogfit.model.spaces import Real, Spaces

STATE, PARAMETERS = "/state", "/parameters"
"""They stand for those among the names of designs and outcomes, which cannot hold a slash."""

Names = frozenset[str]


class Needs:
    """What a model's functions depend on. It may count too much, where values pass through a loop, but never less."""

    def __init__(self, model: BaseModel, kernel: Kernel, further: Collection[str] = ()) -> None:
        """`further` names the numbers that are passed among the designs without being declared."""
        self.model, self.kernel = model, kernel
        self._designs: Spaces = dict.fromkeys(further, Real()) | model.designs

    def of_likelihood(self) -> Names:
        """Return the names that one trial's log likelihood uses."""
        return self._traced("log_prob", self.kernel.log_prob)

    def of_update(self) -> Names:
        """Return the names that the state learns from."""

        def update(outcome: Params, params: Params, design: Params, state: Any) -> Any:
            return self.kernel.update(state, params, design, outcome)

        return frozenset().union(*jax.tree.leaves(self._traced("update", update))) - {STATE}

    def of_outcomes(self) -> dict[str, Names]:
        """Return the designs that each simulated outcome follows from, within one trial."""

        def sample(outcome: Params, params: Params, design: Params, state: Any) -> Any:
            return self.kernel.sample(jax.random.key(0), params, design, state)

        return self._traced("sample", sample)

    def of_latents(self) -> dict[str, Names]:
        """Return the names that each latent uses, with `STATE` if it uses the state."""
        return self._traced("latents", self.kernel.latents)

    def _traced(self, role: str, function: Callable[[Params, Params, Params, Any], Any]) -> Any:
        """The names that reach each result of `function(outcome, params, design, state)`."""

        def on_named(inputs: dict[str, Any]) -> Any:
            outcome = {name: inputs[name] for name in self.model.outcomes}
            design = {name: inputs[name] for name in self._designs}
            results = function(outcome, inputs[PARAMETERS], design, inputs[STATE])
            # JAX sorts a plain dict's keys, and the user's order is the one to show.
            return OrderedDict(results) if isinstance(results, dict) else results

        def trace() -> Any:
            params = parameter_shapes(self.model)
            person = {PARAMETERS: params, STATE: jax.eval_shape(lambda given: self.kernel.init(given), params)}
            return sources(on_named, code_shapes(self._designs) | code_shapes(self.model.outcomes) | person)

        known, key = self.kernel.edits.cache, ("needs", role, tuple(self._designs))
        if key not in known:
            known[key] = traced_in_64_bits(trace)
        return known[key]
