"""The parts of a regression formula, once its columns have been looked up in the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

PARTICIPANT = "participant"


@dataclass(frozen=True)
class Factor:
    """One column of a design matrix: an indicator of a `level`, or else a number in `scale`s from its `reference`.

    Attributes:
        ends: the codes between which its contrast is measured. None stands for where the column rests.
        per: what that difference is divided by, so that a slope is per unit.
        log: whether the number is the column's logarithm.
        automatic: whether the number is centred by default, and not because the formula says so.
        opposite: in sum coding, the level that counts as -1.
        nested: whether the level is no contrast, but says where the effect's other factors apply.
        resting: its value where its column rests: at the reference level, or between the levels in sum coding.
        gap: how far apart the closest two levels are.
    """

    column: str
    ends: tuple[float | None, float]
    per: float = 1.0
    reference: float = 0.0
    scale: float = 1.0
    log: bool = False
    automatic: bool = False
    level: float | None = None
    opposite: float | None = None
    nested: bool = False
    resting: float = 0.0
    gap: float = 1e9

    def at(self, code: Any) -> Any:
        """Return its value for these codes of its column, or for None where the column rests."""
        if code is None:
            return self.resting
        if self.level is None:
            logarithm = np.log if isinstance(code, np.ndarray | float) else jnp.log
            return ((logarithm(code) if self.log else code) - self.reference) / self.scale
        return self._is(code, self.level) - (0.0 if self.opposite is None else self._is(code, self.opposite))

    def _is(self, code: Any, level: float) -> Any:
        return 1.0 * (abs(code - level) <= min(1e-6 * abs(level), self.gap / 3))


@dataclass(frozen=True)
class Effect:
    """A product of factors, acting on a parameter. With no factor it is an intercept.

    Attributes:
        name: its coefficient's.
        words: its contrast's.
        size: how large its column of the design matrix typically is. Its prior is the narrower for a large one.
        cell: whether its coefficient is the parameter's own value in one condition, in natural units.
        averages_zero: whether it is only among the random effects, so that the typical person's is 0.
    """

    parameter: str
    factors: tuple[Factor, ...]
    name: str
    words: str = ""
    size: float = 1.0
    cell: bool = False
    averages_zero: bool = False

    def at(self, design: Mapping[str, Any]) -> Any:
        """Return its column of the design matrix. A column that `design` lacks is where it rests."""
        return math.prod(factor.at(design.get(factor.column)) for factor in self.factors)


@dataclass(frozen=True)
class RandomEffect:
    """An effect that differs between the levels of a `grouping`. Those of one `block` may be correlated."""

    effect: Effect
    grouping: str
    block: str

    @property
    def name(self) -> str:
        """The label of its SD and correlations. For items, it is also the parameter that holds their effects."""
        return self.effect.name if self.grouping == PARTICIPANT else f"{self.effect.name} | {self.grouping}"


@dataclass(frozen=True)
class Predictor:
    """What a formula says of one parameter, apart from its effects.

    Attributes:
        link: "identity", "log" or "logit"; or "" for the one that the prior's bounds set.
        intercept: whether the parameter itself is the intercept. If not, it is no longer a parameter.
        mixed: whether the formula lists what differs between people. If not, everything does.
        levels: each column's codes by their labels. A number has one, its mean, labelled "".
    """

    link: str
    intercept: bool
    mixed: bool
    levels: dict[str, dict[str, float]]


def design_matrix(effects: list[Effect], designs: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each effect's column, shaped (row, effect). With no designs there is one row."""
    rows = max(map(len, designs.values()), default=1)
    return np.array([np.broadcast_to(effect.at(designs), rows) for effect in effects], float).reshape(-1, rows).T


def in_terms_of(effects: list[Effect], target: Effect, designs: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Return the weights by which these effects add up to `target` on these trials, or None if they cannot."""
    for position, effect in enumerate(effects):
        if set(effect.factors) == set(target.factors):
            return np.eye(len(effects))[position]
    matrix, wanted = design_matrix(effects, designs), design_matrix([target], designs)[:, 0]
    weights = np.linalg.lstsq(matrix, wanted)[0]
    if np.linalg.norm(matrix @ weights - wanted) > 1e-6 * np.linalg.norm(wanted):
        return None
    return np.where(abs(weights) > 1e-9 * abs(weights).max(initial=0), weights, 0.0)
