"""How a network's output becomes a design.

The last axis of every array counts people.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from cogfit.learning.encoding import Encoding, Scaling, logged
from cogfit.model.base import BaseModel
from cogfit.model.design_rules import DesignRules
from cogfit.model.priors import Params
from cogfit.model.spaces import Items, Real, Space

NEIGHBOURS, HALVINGS = 256, 7

Used = dict[str, jax.Array]
"""For each pool, which of its items are spent, shaped (items, people)."""


class Action(NamedTuple):
    """A design as a policy chose it: standardised numbers, not yet cut to their ranges, and positions in lists."""

    numbers: jax.Array
    positions: dict[str, jax.Array]


class ActionDistribution(NamedTuple):
    """A distribution of actions: a Gaussian for each number, and log probabilities for each list."""

    mean: jax.Array
    log_sd: jax.Array
    lists: dict[str, jax.Array]

    def sample(self, normals: jax.Array, uniforms: jax.Array) -> Action:
        """An action, from a standard normal for each number and a uniform for each list."""
        positions = {}
        for name, uniform in zip(sorted(self.lists), uniforms, strict=True):
            cumulative = jnp.cumsum(jnp.exp(self.lists[name]), axis=0)
            position = (uniform * cumulative[-1] >= cumulative[:-1]).sum(axis=0)
            # Rounding in the sum must not bring back an item that is spent.
            possible = jnp.take_along_axis(self.lists[name], position[None], axis=0)[0] > -1e4
            positions[name] = jnp.where(possible, position, self.lists[name].argmax(axis=0))
        return Action(self.mean + jnp.exp(self.log_sd) * normals, positions)

    def log_probability(self, action: Action, counted: Any = 1.0) -> jax.Array:
        """The log probability of an action, up to a constant. `counted` weighs each number."""
        z = (action.numbers - self.mean) * jnp.exp(-self.log_sd)
        total = (counted * (-(z**2) / 2 - self.log_sd)).sum(axis=0)
        for name, logs in self.lists.items():
            total += jnp.where(jnp.arange(len(logs))[:, None] == action.positions[name], logs, 0.0).sum(axis=0)
        return total

    def entropy(self, counted: Any = 1.0) -> jax.Array:
        """The entropy, up to a constant."""
        return (counted * self.log_sd).sum(axis=0) - sum(
            (jnp.exp(logs) * logs).sum(axis=0) for logs in self.lists.values()
        )


class Coding(Encoding):
    """An `Encoding` that also reads designs off a network's output.

    Attributes:
        outputs: how many outputs make a design.
    """

    def __init__(self, model: BaseModel, scaling: Scaling) -> None:
        super().__init__(model, scaling)
        self.rules = DesignRules.of(model)
        self.pools = {name: len(space.options) for name, space in model.designs.items() if isinstance(space, Items)}
        ends = [[self.scaled(name, end, np) for end in _ends(model.designs[name])] for name in self.numbers]
        self.low, self.high = np.array(ends, np.float32).reshape(-1, 2).T[:, :, None]
        self.outputs = 2 * len(self.numbers) + sum(self._terms(name).shape[1] for name in self.lists)

    def spread(self, rng: np.random.Generator, trials: int) -> jax.Array:
        """An output for each trial, with the numbers scattered. Trials that start alike would stay alike."""
        output = np.zeros((self.outputs, trials), np.float32)
        output[: len(self.numbers)] = np.clip(
            0.5 * rng.standard_normal((len(self.numbers), trials)), self.low, self.high
        )
        return jax.device_put(output)

    def distribution(self, output: jax.Array, used: Used) -> ActionDistribution:
        """Read a network's output. At zero, numbers are spread about as random designs are."""
        count = len(self.numbers)
        lists, start = {}, 2 * count
        for name in self.lists:
            terms = self._terms(name)
            logits = terms @ output[start : start + terms.shape[1]]
            lists[name] = jax.nn.log_softmax(jnp.where(used[name], -1e9, logits) if name in used else logits, axis=0)
            start += terms.shape[1]
        # The SD starts near 0.7 and stays between 0.001 and 1.4.
        return ActionDistribution(output[:count], 0.35 - 7.0 * jax.nn.sigmoid(-2.2 - output[count : 2 * count]), lists)

    def overshoot(self, numbers: jax.Array) -> jax.Array:
        """How far numbers lie beyond their ranges, squared. No reward pulls them back from there, so a loss must."""
        return ((numbers - jnp.clip(numbers, self.low, self.high)) ** 2).sum(axis=0)

    def design(self, action: Action) -> Params:
        """An action's design codes. One that the model does not allow gives way to a near one that it does."""
        design = self._decoded(action)
        if not self.rules.allowed:
            return design
        permitted, nearest = self.rules.permits(design), self._nearest_allowed(stop_gradient(action))
        return {name: _moved(codes, jnp.where(permitted, codes, nearest[name])) for name, codes in design.items()}

    def relative_costs(self, designs: Params) -> jax.Array:
        """The costs of designs shaped (trials, people), over that of the average random design."""
        return jax.vmap(self.rules.costs)(designs) / self.rules.usual_cost

    def _nearest_allowed(self, action: Action) -> Params:
        """From the nearest of some allowed designs, go toward the action for as long as that is allowed."""
        stock = self.rules.stocked(NEIGHBOURS)
        known, wanted = self.action(stock), jnp.clip(action.numbers, self.low, self.high)
        distances = ((known.numbers[:, :, None] - wanted[:, None]) ** 2).sum(axis=0)
        for name, positions in known.positions.items():
            distances += positions[:, None] != action.positions[name]
        rows = distances.argmin(axis=0)
        start = jax.tree.map(lambda part: part[..., rows], known)

        def halve(_: int, carry: Any) -> Any:
            inside, outside, design = carry
            middle = (inside + outside) / 2
            tried = self._decoded(Action(middle, start.positions))
            permitted = self.rules.permits(tried)
            design = {name: jnp.where(permitted, tried[name], codes) for name, codes in design.items()}
            return jnp.where(permitted, middle, inside), jnp.where(permitted, outside, middle), design

        first = start.numbers, wanted, {name: codes[rows] for name, codes in stock.items()}
        return jax.lax.fori_loop(0, HALVINGS if self.numbers else 0, halve, first)[2]

    def _decoded(self, action: Action) -> Params:
        design = {name: jnp.asarray(codes)[action.positions[name]] for name, codes in self.lists.items()}
        for name, number in zip(self.numbers, jnp.clip(action.numbers, self.low, self.high), strict=True):
            space, (centre, scale) = self.model.designs[name], self.scaling[name]
            value = centre + scale * number.astype(float)
            value = jnp.clip(jnp.exp(value) if logged(space) else value, space.low, space.high)
            if isinstance(space, Real):
                design[name] = _moved(value, space.snapped(value, jnp)) if space.step else value
            else:
                design[name] = jnp.round(value).astype(int)
        return design

    def action(self, design: Params) -> Action:
        """The inverse of `design`."""
        numbers = jnp.array([self.scaled(name, design[name], jnp) for name in self.numbers], jnp.float32)
        positions = {name: self.position(name, design[name]) for name in self.lists}
        return Action(numbers.reshape(len(self.numbers), len(next(iter(design.values())))), positions)

    def unused(self, people: int) -> Used:
        """Every pool, whole."""
        return {name: jnp.zeros((size, people), bool) for name, size in self.pools.items()}

    def spend(self, used: Used, design: Params) -> Used:
        """The pools after a trial."""
        return {name: spent | (jnp.arange(len(spent))[:, None] == design[name]) for name, spent in used.items()}

    def _terms(self, name: str) -> np.ndarray:
        """Logits are linear in these, so a list with numeric traits can peak at any value of them."""
        traits, space = self.traits[name], self.model.designs[name]
        if isinstance(space, Items) and space.features:
            return 3 * np.hstack([traits, traits**2])
        return 2 * traits


def _ends(space: Space) -> tuple[float, float]:
    margin = 0.0 if isinstance(space, Real) else 0.49
    return space.low - margin, space.high + margin


def _moved(codes: jax.Array, to: jax.Array) -> jax.Array:
    """Exactly `to`, with the gradient of `codes`, so that a design can still learn which way to go."""
    return stop_gradient(to) + (codes - stop_gradient(codes))
