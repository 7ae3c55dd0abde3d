"""How a network sees a trial. The Analyst, `Amortised` and learned likelihoods all use this.

The last axis of every array counts people.
"""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Items, Real, Space

MOST_LISTED = 16
"""An `Integer` with more values than this counts as a number."""
STEP_FEATURES, PATH_FEATURES = 3, 4

Scaling = dict[str, list[float]]


class Encoding:
    """A model's designs and recorded outcomes as numbers near 1 in size, whatever their units.

    Attributes:
        scaling: the centre and scale of each numeric design and outcome in simulated trials. If it also names
            the column of blocks, a design's features say whether its block is odd or even, which shows a new one.
        numbers: the designs that are a number.
        lists: the codes of each design that is one of a list.
        steps: for each outcome that counts the steps of some sequences, their names and greatest length.
        design_size: how many features a design has.
        flat: how many of a trial's features are not of a sequence. They come first.
        size: how many features a trial has.
    """

    def __init__(self, model: BaseModel, scaling: Scaling) -> None:
        self.model, self.scaling = model, scaling
        self.lists = {name: codes for name, space in model.designs.items() if (codes := options(space)) is not None}
        self.numbers = [name for name in model.designs if name not in self.lists]
        self.traits = {name: _traits(model.designs[name], codes) for name, codes in self.lists.items()}
        self.steps: dict[str, tuple[list[str], int]] = {}
        for name, space in sequences(model.recorded).items():
            self.steps.setdefault(space.length, ([], space.most))[0].append(name)
        self._scalars = {name: it for name, it in model.recorded.items() if name not in sequences(model.recorded)}
        widths = [len(space.options) if isinstance(space, Choice) else 1 for space in self._scalars.values()]
        self._angles = {name: it for name, it in (model.designs | self._scalars).items() if isinstance(it, Circular)}
        self._directions = [name for name in self._angles if name in model.designs]
        # An angle is its cosine and sine, and an outcome has those of its distance from each angle of the design too.
        reported = len(self._angles) - len(self._directions)
        widths.append(reported * (1 + 2 * len(self._directions)))
        listed = sum(traits.shape[1] for traits in self.traits.values())
        self._block = model.block_column if model.block_column in scaling else None
        self.design_size = len(self.numbers) + listed + 2 * len(self._directions) + bool(self._block)
        self.flat = self.design_size + sum(widths)
        self.size = self.flat + sum((self.step_features(names) + 1) * most for names, most in self.steps.values())

    @classmethod
    def measured(cls, model: BaseModel, sample: Columns) -> Self:
        """Take the scaling from simulated trials."""
        scaling = {}
        for name, it in sequences(model.outcomes).items():
            real = np.arange(it.most) < np.maximum(sample[it.length], 1)[:, None]
            sample = sample | {name: sample[name][real.ravel()]}
        for name, space in (model.designs | model.outcomes).items():
            values = np.log(sample[name]) if logged(space) else sample[name].astype(float)
            scaling[name] = [float(it) for it in centre_and_scale(values)]
        return cls(model, scaling)

    @classmethod
    def from_array(cls, model: BaseModel, scaling: np.ndarray) -> Self:
        """Take a saved scaling back."""
        names = [*(model.designs | model.outcomes), str(model.block_column)]
        return cls(model, dict(zip(names, scaling.tolist(), strict=False)))

    def step_features(self, names: list[str]) -> int:
        """How many features one step of these sequences has."""
        return STEP_FEATURES * len(names) + PATH_FEATURES * bool(self._path(names))

    def _path(self, names: list[str]) -> list[str]:
        """The sequences that may be the coordinates of a path: two or more, unbounded, and in one unit."""
        spaces = self.model.outcomes
        found = [name for name in names if np.isinf([spaces[name].low, spaces[name].high]).all()]
        return found if len(found) > 1 and len({spaces[name].unit for name in found}) == 1 else []

    def unit_doubts(self, outcome: Mapping[str, Any]) -> list[Diagnostic]:
        """A warning for each outcome that is a hundred times off those of training."""
        doubts = []
        for name, space in self.model.recorded.items():
            sized = isinstance(space, Real) and space.unit and not logged(space) and name not in self._angles
            if sized and outcome[name] not in (None, []):
                size, (centre, scale) = abs(np.ravel(outcome[name])).max(), np.abs(self.scaling[name])
                if size > 100 * (centre + scale) or 0 < size < (centre - scale) / 100:
                    value = str(outcome[name])
                    doubts.append(
                        Diagnostic("suspect_unit", outcome=name, value=value, mean=centre, sd=scale, unit=space.unit)
                    )
        return doubts

    def design_features(self, design: Params) -> list[jax.Array]:
        """The first rows of `features`."""
        rows = [self.scaled(name, design[name], jnp)[None] for name in self.numbers]
        rows += [jnp.asarray(self.traits[name]).T[:, self.position(name, design[name])] for name in self.lists]
        if self._block:
            labels = design.get(self._block, jnp.ones(jnp.shape(design[next(iter(self.model.designs))]), int))
            rows.append(2.0 * (labels[None] % 2) - 1)
        return rows + [_on_circle(self._angles[name].radians(design[name])) for name in self._directions]

    def features(self, design: Params, outcome: Params) -> jax.Array:
        """A trial, shaped (features, people)."""
        rows = self.design_features(design)
        for name, space in self._scalars.items():
            if isinstance(space, Binary):
                rows.append(2.0 * outcome[name][None] - 1)
            elif isinstance(space, Choice):
                rows.append(jnp.isclose(outcome[name], space.codes[:, None], rtol=1e-6, atol=0))
            elif isinstance(space, Circular):
                origins = [0.0, *(self._angles[other].radians(design[other]) for other in self._directions)]
                rows += [_on_circle(space.radians(outcome[name]) - origin) for origin in origins]
            else:
                # Nearly linear where most outcomes fall, and logarithmic in a long tail.
                rows.append(3 * jnp.arcsinh(self.scaled(name, outcome[name], jnp)[None] / 3))
        for length, (names, most) in self.steps.items():
            real = jnp.arange(most)[:, None] < outcome[length]
            for name in names:
                # Steps may shrink a hundredfold, as corrections do, so their sizes are given in logarithms too.
                values, scale = outcome[name].T, self.scaling[name][1]
                scaled, size = (values - self.scaling[name][0]) / scale, jnp.log1p(abs(values) * (100 / scale))
                rows += [
                    real * it for it in (scaled / (1 + abs(scaled) / 4), jnp.sign(values) * size / 4, size / 1.5 - 2.5)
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

    def position(self, name: str, codes: jax.Array) -> jax.Array:
        """Where codes stand in a design's list."""
        listed = self.lists[name]
        if np.array_equal(listed, np.arange(len(listed))):
            return codes.astype(int)
        return abs(codes - listed[:, None]).argmin(axis=0)

    def scaled(self, name: str, value: Any, xp: Any) -> Any:
        """A numeric design or outcome, standardised. `xp` is NumPy or jax.numpy."""
        space, (centre, scale) = (self.model.designs | self.model.outcomes)[name], self.scaling[name]
        return ((xp.log(value) if logged(space) else value) - centre) / scale


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median along the first axis, and an SD that a long tail does not sway. It is never 0."""
    low, centre, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, (high - low) / 2, values.std(axis=0))
    return centre, np.where(spread > 0, spread, 1.0)


def options(space: Space) -> np.ndarray | None:
    """The codes of a space that has few enough to list."""
    if isinstance(space, Choice):
        return space.codes
    few = isinstance(space, Integer | Binary) and space.high - space.low < MOST_LISTED
    return np.arange(int(space.low), int(space.high) + 1) if few else None


def rescaled(model: BaseModel, scaling: np.ndarray, factors: Mapping[str, float]) -> np.ndarray:
    """A saved scaling, for designs and outcomes that are now so many times as large."""
    rows = []
    for (name, space), (centre, scale) in zip((model.designs | model.outcomes).items(), scaling, strict=False):
        factor = factors.get(name, 1.0)
        rows.append([centre + np.log(factor), scale] if logged(space) else [centre * factor, scale * factor])
    return np.array([*rows, *scaling[len(rows) :]])


def _on_circle(radians: jax.Array) -> jax.Array:
    """Scaled so that each has an SD of 1 when all directions are alike."""
    return 2**0.5 * jnp.stack([jnp.cos(radians), jnp.sin(radians)])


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


def logged(space: Space) -> bool:
    """Whether a space is on a log scale."""
    return type(space) is Real and space.log
