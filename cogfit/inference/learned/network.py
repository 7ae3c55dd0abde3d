"""One trial's distribution, given the parameters, the design and any state.

The categorical outcomes are drawn together, and then each numeric one given those before it. The trunk sees no outcome,
so trials that share a design share its work.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from cogfit.errors import CogfitError, listed
from cogfit.inference.learned.numbers import Mixture, Number, picked
from cogfit.learning.encoding import Encoding, options
from cogfit.learning.networks import Dense
from cogfit.model.priors import Params

WIDTH, MOST_CELLS, MOST_BRANCHES = 64, 1024, 4
"""With few combinations of the categorical outcomes, each has its own output layer for the numeric ones."""


class Weights(NamedTuple):
    """`later` has a hidden layer for each numeric outcome that needs one, and `heads` its output layer."""

    trunk: tuple[Dense, ...]
    cells: Dense
    later: tuple[Dense, ...]
    heads: tuple[Dense, ...]


class Trial:
    """Pure functions of one trial.

    Attributes:
        inputs: the centre and scale of the parameters' values and the state's, shaped (2, numbers).
    """

    def __init__(self, encoding: Encoding, numbers: dict[str, Number], inputs: np.ndarray) -> None:
        self.encoding, self.numbers, self.inputs = encoding, numbers, inputs.astype(np.float32)
        self.lists = categorical(encoding.model.recorded)
        self.shape = tuple(len(codes) for codes in self.lists.values())
        self.cells = math.prod(self.shape)
        self.branches = self.cells if self.cells <= MOST_BRANCHES else 1
        self._point = encoding.model.priors.traceable_inverse()

    def weights(self, rng: np.random.Generator) -> Weights:
        """Weights to start from."""
        encoding = self.encoding
        first = Dense(rng, self.inputs.shape[1] + encoding.model.priors.size + encoding.design_size, WIDTH, 1.5, 0.5)
        known = [index + sum(self.shape) * (self.branches < self.cells) for index in range(len(self.numbers))]
        return Weights(
            (first, *(Dense(rng, WIDTH, WIDTH, 1.0, 0.2) for _ in range(2))),
            Dense(rng, WIDTH, self.cells, 0.05),
            tuple(Dense(rng, WIDTH + count, WIDTH, 1.5, 0.2) for count in known if count),
            tuple(Dense(rng, WIDTH, self.branches * it.outputs, 0.05) for it in self.numbers.values()),
        )

    def log_likelihood(self, weights: Weights, outcome: Params, params: Params, design: Params, *state: Any) -> Any:
        """The log probability of the categorical outcomes, plus the log density of the numeric ones."""
        hidden, cell = self._trunk(weights, params, design, state), jnp.zeros((), int)
        for name, codes in self.lists.items():
            cell = cell * len(codes) + abs(outcome[name] - codes).argmin()
        total = _chosen(jax.nn.log_softmax(_layer(weights.cells, hidden)), cell)
        values = {name: jnp.asarray(outcome[name], float) for name in self.numbers}
        outputs = self._outputs(weights, hidden, cell, lambda name, output: values[name])
        return total + sum(it.log_probability(outputs[name], values[name]) for name, it in self.numbers.items())

    def simulate(self, weights: Weights, key: jax.Array, params: Params, design: Params, *state: Any) -> Params:
        """One trial's outcomes."""
        uniforms = jax.random.uniform(key, (1 + len(self.numbers), 2), jnp.float32, minval=2**-24)
        hidden = self._trunk(weights, params, design, state)
        cell = picked(jax.nn.log_softmax(_layer(weights.cells, hidden)), uniforms[0, 0])
        places = jnp.unravel_index(cell, self.shape)
        outcome = {name: jnp.asarray(it)[at] for (name, it), at in zip(self.lists.items(), places, strict=True)}

        def draw(name: str, output: Mixture) -> jax.Array:
            outcome[name] = self.numbers[name].sample(output, uniforms[1 + list(self.numbers).index(name)])
            return outcome[name]

        self._outputs(weights, hidden, cell, draw)
        return outcome

    def _trunk(self, weights: Weights, params: Params, design: Params, state: tuple[Any, ...]) -> jax.Array:
        values = (flat(self.encoding, params, state) - self.inputs[0]) / self.inputs[1]
        designs = self.encoding.design_features({name: jnp.asarray(code)[None] for name, code in design.items()})
        # Some effects are straight in a bounded parameter, and others in its logit.
        rows = [4 * jnp.arcsinh(values / 4), jnp.clip(self._point(params), -8, 8), *(it[:, 0] for it in designs)]
        hidden = _bent(_layer(weights.trunk[0], jnp.concatenate(rows)))
        for layer in weights.trunk[1:]:
            hidden += _bent(_layer(layer, hidden)) - 0.5
        return hidden

    def _outputs(
        self, weights: Weights, hidden: jax.Array, cell: jax.Array, value_of: Callable[[str, Mixture], jax.Array]
    ) -> dict[str, Mixture]:
        """Each numeric outcome's distribution, given `value_of(name, output)` for those before it."""
        places = jnp.unravel_index(cell, self.shape) if self.branches < self.cells else ()
        known = [jax.nn.one_hot(place, count) for place, count in zip(places, self.shape, strict=False)]
        later, outputs = iter(weights.later), {}
        for (name, number), head in zip(self.numbers.items(), weights.heads, strict=True):
            own = hidden + _bent(_layer(next(later), jnp.concatenate([hidden, *known]))) if known else hidden
            each = jax.vmap(number.mixture)(_layer(head, own).reshape(self.branches, -1))
            outputs[name] = Mixture(*(_chosen(part, cell % self.branches) for part in each))
            known.append(3 * jnp.arcsinh(number.standard(value_of(name, outputs[name]))[0] / 3)[None])
        return outputs


def categorical(spaces: Any) -> dict[str, np.ndarray]:
    """The codes of each outcome that has few enough to list."""
    lists = {name: codes for name, space in spaces.items() if (codes := options(space)) is not None}
    if math.prod(map(len, lists.values())) > MOST_CELLS:
        raise CogfitError(f"{listed(lists)} have over {MOST_CELLS:,} combinations, the most for a learned likelihood.")
    return lists


def flat(encoding: Encoding, params: Params, state: Any) -> jax.Array:
    """The free parameters' values and the state's, as one vector."""
    given = [params[name] for name in encoding.model.priors], state
    return ravel_pytree(jax.tree.map(lambda it: jnp.asarray(it, float), given))[0]


def _layer(layer: Dense, values: jax.Array) -> jax.Array:
    """In the precision of the moment, since a sampler's finite differences need 64 bits."""
    return jnp.asarray(layer.weight, float) @ values + layer.bias[:, 0]


def _bent(values: jax.Array) -> jax.Array:
    """Like a ReLU, but smooth, which NUTS needs."""
    return (values + jnp.sqrt(values * values + 1)) / 2


def _chosen(rows: jax.Array, index: jax.Array) -> jax.Array:
    """`rows[index]`. For a few rows this is much quicker to differentiate."""
    if len(rows) > MOST_BRANCHES:
        return rows[index]
    return sum(
        (jnp.where(index == place, rows[place], 0) for place in range(1, len(rows))), jnp.where(index, 0, rows[0])
    )
