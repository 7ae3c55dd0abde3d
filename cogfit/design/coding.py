"""How a network sees designs and outcomes, and how its output becomes a design.

The last axis of every array counts people.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Binary, Choice, Integer, Items, Real, Space

MOST_LISTED = 16
"""An `Integer` design with more values than this is chosen as a number and rounded."""
STEP_FEATURES, PATH_FEATURES = 3, 4

Scaling = dict[str, list[float]]
Used = dict[str, jax.Array]
"""For each pool, which of its items are spent, shaped (items, people)."""


class Action(NamedTuple):
    """A design as a policy chose it: standardised numbers, not yet cut to their ranges, and positions in lists."""

    numbers: jax.Array
    positions: dict[str, jax.Array]


class Odds(NamedTuple):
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


class Coding:
    """A model's designs and outcomes as numbers near 1 in size, whatever their units.

    Attributes:
        scaling: the centre and scale of each numeric design and outcome under random designs.
        numbers: the designs that are chosen as a number.
        lists: the codes of each design that is chosen from a list.
        steps: for each outcome that counts the steps of some sequences, their names and greatest length.
        flat: how many of a trial's features are not of a sequence. They come first.
        size, outputs: how many features a trial has, and how many outputs make a design.
    """

    def __init__(self, model: BaseModel, scaling: Scaling) -> None:
        self.model, self.scaling = model, scaling
        self.lists = {name: codes for name, space in model.designs.items() if (codes := options(space)) is not None}
        self.numbers = [name for name in model.designs if name not in self.lists]
        self.pools = {name: len(space.options) for name, space in model.designs.items() if isinstance(space, Items)}
        self._traits = {name: _traits(model.designs[name], codes) for name, codes in self.lists.items()}
        ends = [[self._scaled(name, end, np) for end in _ends(model.designs[name])] for name in self.numbers]
        self.low, self.high = np.array(ends, np.float32).reshape(-1, 2).T[:, :, None]
        self.outputs = 2 * len(self.numbers) + sum(self._terms(name).shape[1] for name in self.lists)
        self.steps: dict[str, tuple[list[str], int]] = {}
        for name, space in sequences(model.recorded).items():
            self.steps.setdefault(space.length, ([], space.most))[0].append(name)
        self._scalars = {name: it for name, it in model.recorded.items() if name not in sequences(model.recorded)}
        widths = [len(space.options) if isinstance(space, Choice) else 1 for space in self._scalars.values()]
        self.flat = len(self.numbers) + sum(traits.shape[1] for traits in self._traits.values()) + sum(widths)
        self.size = self.flat + sum((self.step_features(names) + 1) * most for names, most in self.steps.values())

    def step_features(self, names: list[str]) -> int:
        """How many features one step of these sequences has."""
        return STEP_FEATURES * len(names) + PATH_FEATURES * bool(self._path(names))

    def _path(self, names: list[str]) -> list[str]:
        """The sequences that may be the coordinates of a path: two or more, unbounded, and in one unit."""
        spaces = self.model.outcomes
        found = [name for name in names if np.isinf([spaces[name].low, spaces[name].high]).all()]
        return found if len(found) > 1 and len({spaces[name].unit for name in found}) == 1 else []

    @classmethod
    def measured(cls, model: BaseModel, sample: Columns) -> "Coding":
        """Take the scaling from simulated random trials."""
        scaling = {}
        for name, it in sequences(model.outcomes).items():
            real = np.arange(it.most) < np.maximum(sample[it.length], 1)[:, None]
            sample = sample | {name: sample[name][real.ravel()]}
        for name, space in (model.designs | model.outcomes).items():
            values = np.log(sample[name]) if _logged(space) else sample[name].astype(float)
            low, centre, high = np.quantile(values, [0.16, 0.5, 0.84])
            scaling[name] = [float(centre), float((high - low) / 2 or values.std() or 1.0)]
        return cls(model, scaling)

    @classmethod
    def from_array(cls, model: BaseModel, scaling: np.ndarray) -> "Coding":
        """Take a saved scaling back."""
        return cls(model, dict(zip(model.designs | model.outcomes, scaling.tolist(), strict=True)))

    def spread(self, rng: np.random.Generator, trials: int) -> jax.Array:
        """An output for each trial, with the numbers scattered. Trials that start alike would stay alike."""
        output = np.zeros((self.outputs, trials), np.float32)
        output[: len(self.numbers)] = np.clip(
            0.5 * rng.standard_normal((len(self.numbers), trials)), self.low, self.high
        )
        return jax.device_put(output)

    def unit_doubts(self, outcome: Mapping[str, Any]) -> list[str]:
        """A sentence for each outcome that is a hundred times off those of training."""
        sentences = []
        for name, space in self.model.recorded.items():
            if isinstance(space, Real) and space.unit and not _logged(space) and np.size(outcome[name]):
                size, (centre, scale) = abs(np.ravel(outcome[name])).max(), np.abs(self.scaling[name])
                if size > 100 * (centre + scale) or 0 < size < (centre - scale) / 100:
                    sentences.append(
                        f"{name} is {outcome[name]}, but simulated people's is near {centre:.3g} ± {scale:.2g} "
                        f"{space.unit}. Check its unit, since the next designs depend on it."
                    )
        return sentences

    def features(self, design: Params, outcome: Params) -> jax.Array:
        """A trial, shaped (features, people)."""
        rows = [self._scaled(name, design[name], jnp)[None] for name in self.numbers]
        rows += [jnp.asarray(self._traits[name]).T[:, self.position(name, design[name])] for name in self.lists]
        for name, space in self._scalars.items():
            if isinstance(space, Binary):
                rows.append(2.0 * outcome[name][None] - 1)
            elif isinstance(space, Choice):
                rows.append(jnp.isclose(outcome[name], space.codes[:, None], rtol=1e-6, atol=0))
            else:
                # Nearly linear where most outcomes fall, and logarithmic in a long tail.
                rows.append(3 * jnp.arcsinh(self._scaled(name, outcome[name], jnp)[None] / 3))
        for length, (names, most) in self.steps.items():
            real = jnp.arange(most)[:, None] < outcome[length]
            for name in names:
                # Steps may shrink a hundredfold, as corrections do, so their sizes are given in logarithms too.
                values, scale = outcome[name].T, self.scaling[name][1]
                scaled, logged = (values - self.scaling[name][0]) / scale, jnp.log1p(abs(values) * (100 / scale))
                rows += [
                    real * it
                    for it in (scaled / (1 + abs(scaled) / 4), jnp.sign(values) * logged / 4, logged / 1.5 - 2.5)
                ]
            if path := self._path(names):
                points = jnp.stack([outcome[name].T for name in path]) / self.scaling[path[0]][1]
                rows += [real * it for it in _turns(points)]
            rows.append(real)
        return jnp.concatenate([row.astype(jnp.float32) for row in rows])

    def parts(self, features: jax.Array) -> tuple[jax.Array, list[tuple[jax.Array, jax.Array]]]:
        """A trial's numbers, and each sequence's features, shaped (features, steps, people), with its real steps."""
        found, start = [], self.flat
        for names, most in self.steps.values():
            count = self.step_features(names) + 1
            rows = features[start : start + count * most].reshape(count, most, -1)
            found.append((rows[:-1], rows[-1]))
            start += count * most
        return features[: self.flat], found

    def odds(self, output: jax.Array, used: Used) -> Odds:
        """Read a network's output. At zero, numbers are spread about as random designs are."""
        count = len(self.numbers)
        lists, start = {}, 2 * count
        for name in self.lists:
            terms = self._terms(name)
            logits = terms @ output[start : start + terms.shape[1]]
            lists[name] = jax.nn.log_softmax(jnp.where(used[name], -1e9, logits) if name in used else logits, axis=0)
            start += terms.shape[1]
        # The SD starts near 0.7 and stays between 0.001 and 1.4.
        return Odds(output[:count], 0.35 - 7.0 * jax.nn.sigmoid(-2.2 - output[count : 2 * count]), lists)

    def overshoot(self, numbers: jax.Array) -> jax.Array:
        """How far numbers lie beyond their ranges, squared. No reward pulls them back from there, so a loss must."""
        return ((numbers - jnp.clip(numbers, self.low, self.high)) ** 2).sum(axis=0)

    def design(self, action: Action) -> Params:
        """An action's design codes."""
        design = {name: jnp.asarray(codes)[action.positions[name]] for name, codes in self.lists.items()}
        for name, number in zip(self.numbers, jnp.clip(action.numbers, self.low, self.high), strict=True):
            space, (centre, scale) = self.model.designs[name], self.scaling[name]
            value = centre + scale * number.astype(float)
            value = jnp.clip(jnp.exp(value) if _logged(space) else value, space.low, space.high)
            design[name] = value if isinstance(space, Real) else jnp.round(value).astype(int)
        return design

    def action(self, design: Params) -> Action:
        """The inverse of `design`."""
        numbers = jnp.array([self._scaled(name, design[name], jnp) for name in self.numbers], jnp.float32)
        positions = {name: self.position(name, design[name]) for name in self.lists}
        return Action(numbers.reshape(len(self.numbers), len(next(iter(design.values())))), positions)

    def position(self, name: str, codes: jax.Array) -> jax.Array:
        """Where codes stand in a design's list."""
        listed = self.lists[name]
        if np.array_equal(listed, np.arange(len(listed))):
            return codes.astype(int)
        return abs(codes - listed[:, None]).argmin(axis=0)

    def unused(self, people: int) -> Used:
        """Every pool, whole."""
        return {name: jnp.zeros((size, people), bool) for name, size in self.pools.items()}

    def spend(self, used: Used, design: Params) -> Used:
        """The pools after a trial."""
        return {name: spent | (jnp.arange(len(spent))[:, None] == design[name]) for name, spent in used.items()}

    def _scaled(self, name: str, value: Any, xp: Any) -> Any:
        space, (centre, scale) = (self.model.designs | self.model.outcomes)[name], self.scaling[name]
        return ((xp.log(value) if _logged(space) else value) - centre) / scale

    def _terms(self, name: str) -> np.ndarray:
        """Logits are linear in these, so a list with numeric traits can peak at any value of them."""
        traits, space = self._traits[name], self.model.designs[name]
        if isinstance(space, Items) and space.features:
            return 3 * np.hstack([traits, traits**2])
        return 2 * traits


def options(space: Space) -> np.ndarray | None:
    """The codes of a space that has few enough to list."""
    if isinstance(space, Choice):
        return space.codes
    few = isinstance(space, Integer | Binary) and space.high - space.low < MOST_LISTED
    return np.arange(int(space.low), int(space.high) + 1) if few else None


def rescaled(model: BaseModel, scaling: np.ndarray, factors: Mapping[str, float]) -> np.ndarray:
    """A saved scaling, for designs and outcomes that are now so many times as large."""
    rows = []
    for (name, space), (centre, scale) in zip((model.designs | model.outcomes).items(), scaling, strict=True):
        factor = factors.get(name, 1.0)
        rows.append([centre + np.log(factor), scale] if _logged(space) else [centre * factor, scale * factor])
    return np.array(rows)


def _turns(points: jax.Array) -> list[jax.Array]:
    """Each point's size, and its parts along and across the point before, as shares of that one's size.

    These do not change when a path is rotated, which a small network cannot learn. Points are shaped
    (coordinates, steps, people).
    """
    before = jnp.pad(points[:, :-1], ((0, 0), (1, 0), (0, 0)))
    squared, later = (before**2).sum(axis=0) + 1e-12, jnp.arange(points.shape[1])[:, None] > 0
    along = (points * before).sum(axis=0) / squared
    across = jnp.sqrt(((points - along * before) ** 2).sum(axis=0) / squared)
    shares = [jnp.arcsinh(5 * along), *(jnp.log(jnp.minimum(abs(it), 3) + 0.005) + 2.5 for it in (along, across))]
    return [jnp.log((points**2).sum(axis=0) + 1e-4) / 3 + 1, *(jnp.where(later, it, 0) for it in shares)]


def _traits(space: Space, codes: np.ndarray) -> np.ndarray:
    """What a network knows of each option, shaped (options, traits)."""
    described = isinstance(space, Items) and bool(space.features)
    columns = [] if described else list(np.eye(len(codes)))
    numeric = list(space.features.values()) if isinstance(space, Items) else []
    numeric += [] if isinstance(space, Binary) or (isinstance(space, Choice) and space.labelled) else [codes.tolist()]
    columns += [(np.array(values) - np.mean(values)) / (np.std(values) or 1.0) for values in numeric]
    return np.array(columns, np.float32).T


def _ends(space: Space) -> tuple[float, float]:
    margin = 0.0 if isinstance(space, Real) else 0.49
    return space.low - margin, space.high + margin


def _logged(space: Space) -> bool:
    return type(space) is Real and space.log
