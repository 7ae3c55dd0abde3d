"""Calling a black box whose parameters follow formulas. Worker processes import this, so it must not import JAX."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

FORMULAS = "/formulas"
"""Where a `Session` lies among the designs. No design's name has a slash."""


class Link(NamedTuple):
    """The identity with no bounds, the logarithm with one, and the logit or the probit between two."""

    low: float
    high: float
    probit: bool = False

    def linear(self, value: Any) -> Any:
        """Return a value in natural units on the link's scale."""
        if math.isfinite(self.high - self.low):
            return (special.ndtri if self.probit else special.logit)((value - self.low) / (self.high - self.low))
        if math.isfinite(self.low):
            return np.log(value - self.low)
        return np.log(self.high - value) if math.isfinite(self.high) else value

    def natural(self, value: Any) -> Any:
        """Return the inverse of `linear`."""
        if math.isfinite(self.high - self.low):
            return self.low + (self.high - self.low) * (special.ndtr if self.probit else special.expit)(value)
        if math.isfinite(self.low):
            return self.low + np.exp(value)
        return self.high - np.exp(value) if math.isfinite(self.high) else value


class Term(NamedTuple):
    """A coefficient, and what it is multiplied by on each trial.

    Attributes:
        natural: whether it is in natural units, as an intercept is, and not on the link's scale.
        items: if it has a value for each item, which of those each trial has.
    """

    name: str
    column: np.ndarray
    natural: bool = False
    items: np.ndarray | None = None


class Formula(NamedTuple):
    """One parameter's, on some trials. Its value is held between the `limits`."""

    terms: list[Term]
    link: Link
    limits: tuple[float, float]

    def values(self, params: Mapping[str, Any]) -> np.ndarray:
        """Return the parameter on each trial."""
        total: Any = 0.0
        for term in self.terms:
            coefficient = params[term.name] if term.items is None else params[term.name][term.items]
            total = total + term.column * (self.link.linear(coefficient) if term.natural else coefficient)
        return np.clip(self.link.natural(total), *self.limits)


@dataclass(frozen=True)
class Session:
    """The formulas on one call's trials.

    Attributes:
        changing: the parameters that differ between those trials.
        cells: the trials that share all their values, if each such set needs a call of its own.
    """

    formulas: dict[str, Formula]
    changing: frozenset[str]
    cells: list[np.ndarray]


def with_formulas(function: Callable[..., Any], first: Any, params: dict[str, Any], designs: dict[str, Any]) -> Any:
    """Return a black box's `function(first, params, designs)`, given each parameter's value on these trials.

    `first` is a simulator's generator, or else the recorded outcomes.
    """
    session: Session = designs.pop(FORMULAS)
    values = {name: formula.values(params) for name, formula in session.formulas.items()}
    if not session.cells:
        given = {name: own if name in session.changing else float(own[0]) for name, own in values.items()}
        return function(first, params | given, designs)
    parts = []
    for rows in session.cells:
        given = params | {name: float(own[rows[0]]) for name, own in values.items()}
        own_first = _take(first, rows) if isinstance(first, Mapping) else first
        try:
            parts.append(function(own_first, given, _take(designs, rows)))
        except IndexError:
            # The trials keep their numbers, in case those matter, unless the function takes them for positions.
            parts.append(function(own_first, given, _take(designs, rows) | {"trial": np.arange(len(rows))}))
    return _joined(parts, np.argsort(np.concatenate(session.cells)))


def _take(columns: Mapping[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def _joined(parts: list[Any], order: np.ndarray) -> Any:
    """The cells' answers as one, in the order of the trials."""
    if isinstance(parts[0], Mapping):
        return {name: _joined([part[name] for part in parts], order) for name in parts[0]}
    entries = [entry for part in parts for entry in (part if isinstance(part, list) else np.atleast_1d(part))]
    return [entries[index] for index in order] if len(entries) == len(order) else entries
