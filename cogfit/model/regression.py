"""Parameters that vary with columns of the data.

A parameter keeps its name and prior, and is now the intercept. Each effect is a new parameter, added on the scale of a
link function, so that no trial's value leaves the prior's support.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import ModelError
from cogfit.model.base import BaseModel
from cogfit.model.effects import PARTICIPANT, Effect, Predictor, RandomEffect
from cogfit.model.links import LINKS, link_of, under_link
from cogfit.model.priors import Params, Priors
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Spaces

MOST_CELLS = 256
CLIPPED = 0.02
"""A fit warns if a larger share of trials would pass a prior's bound, and are held at it."""


@dataclass(frozen=True)
class Regression:
    """Formulas, as they apply to one model.

    Attributes:
        priors: those of the model before anything varied.
        predictors: by the name of each parameter that has a formula.
        effects: all that have a coefficient for each person.
        items: for each grouping but the participant, its levels' codes by their labels, in rising order.
        spaces: of the columns that were not among the model's designs.
        alone: whether this is one person's part of a hierarchical model, and so needs no other people.
    """

    priors: Priors
    formulas: tuple[str, ...]
    predictors: dict[str, Predictor]
    effects: tuple[Effect, ...]
    random: tuple[RandomEffect, ...] = ()
    items: dict[str, dict[str, float]] = field(default_factory=dict)
    spaces: Spaces = field(default_factory=dict)
    alone: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that the formulas use."""
        effects = [*self.effects, *(term.effect for term in self.random)]
        return list(dict.fromkeys([*(factor.column for effect in effects for factor in effect.factors), *self.items]))

    @property
    def of_items(self) -> list[RandomEffect]:
        """The random effects of groupings other than the participant."""
        return [term for term in self.random if term.grouping != PARTICIPANT]

    @cached_property
    def linked(self) -> Priors:
        """The priors whose unconstrained scale is each formula's link."""
        changes = {name: under_link(self.priors, name, self.predictors[name].link) for name in self._clipped}
        return Priors({**self.priors, **changes}) if changes else self.priors

    def coefficients(self, parameter: str) -> list[Effect]:
        """Return the effects on a parameter, with any intercept first."""
        intercept = [Effect(parameter, (), parameter)] if self.predictors[parameter].intercept else []
        return [*intercept, *(effect for effect in self.effects if effect.parameter == parameter)]

    def width(self, effect: Effect) -> float:
        """Return the SD of an effect's prior. It may be as large as the parameter's own uncertainty."""
        scale = self.linked.standardisation[1][self.linked.coordinates(effect.parameter)]
        return float(f"{scale / effect.size:.1g}")

    def check_priors(self, priors: Priors) -> None:
        """Effects are added on a scale that a parameter's bounds set, so those must stay."""
        cells = {effect.name: effect.parameter for effect in self.effects if effect.cell}
        for name, parameter in ({name: name for name in self.predictors} | cells).items():
            if name in priors and link_of(priors, name) != link_of(self.linked, parameter):
                raise ModelError(
                    f"{name} varies, so its bounds and link are set. Change its prior first, and then call vary."
                )

    def at(self, params: Params, design: Params) -> Params:
        """The parameters on one trial. A column that `design` lacks rests, and an item that it lacks is typical."""
        values = self.unclipped(params, design)
        for name in self._clipped:
            values[name] = jnp.clip(values[name], *self.limits(name))
        return params | values

    def limits(self, name: str) -> tuple[float, float]:
        """Return the values between which a parameter is held, since a chosen link may reach past its prior."""
        low, high = map(float, self.priors.bounds(name))
        margin = 1e-6 * min(high - low, 1.0) if name in self._clipped else 0.0
        return low + margin, high - margin

    def unclipped(self, params: Params, design: Params) -> Params:
        """The value of each parameter that has a formula. Under a chosen link it may be past the prior's bounds."""
        values = {}
        for name, predictor in self.predictors.items():
            link = self.linked.supports[name].link
            total = link.inv(params[name]) if predictor.intercept else 0.0
            for effect in self.effects:
                if effect.parameter == name:
                    coefficient = link.inv(params[effect.name]) if effect.cell else params[effect.name]
                    total = total + effect.at(design) * coefficient
            for term in self.of_items:
                if term.effect.parameter == name and term.grouping in design:
                    position = self.position(term.grouping, design[term.grouping])
                    total = total + term.effect.at(design) * jnp.asarray(params[term.name])[..., position]
            values[name] = link(total)
        return values

    def position(self, grouping: str, code: Any) -> Any:
        """Return which of a grouping's levels each code is."""
        codes = np.array(list(self.items[grouping].values()))
        edges = (codes[1:] + codes[:-1]) / 2
        if isinstance(code, np.ndarray | float):
            return np.searchsorted(edges, code)
        if (np.diff(codes) == 1).all():
            return jnp.round(code - float(codes[0])).astype(int)
        return jnp.searchsorted(jnp.array(edges.tolist()), code, method="scan_unrolled")

    def contrast(self, effect: Effect, params: Params, item: Params | None = None) -> Any:
        """An effect in natural units, where the other columns rest. An interaction is a difference of differences.

        For an intercept or a cell it is the parameter's value. `item` has the code of any item that it is for.
        """
        base = {factor.column: factor.level for factor in effect.factors if factor.nested} | (item or {})
        moving = [factor for factor in effect.factors if not factor.nested]
        total = 0.0
        for ends in product((0, 1), repeat=len(moving)):
            design = base | {factor.column: factor.ends[end] for factor, end in zip(moving, ends, strict=True)}
            total = total + (-1) ** ends.count(0) * self.at(params, design)[effect.parameter]
        return total / math.prod(factor.per for factor in moving)

    def uncentred(self, parameters: Collection[str]) -> "Regression":
        """Return the regression in which these parameters are their values where each plain number is 0."""

        def moved(effect: Effect) -> Effect:
            if effect.parameter not in parameters:
                return effect
            factors = (replace(it, reference=0.0, automatic=False) if it.automatic else it for it in effect.factors)
            return replace(effect, factors=tuple(factors))

        return replace(self, effects=tuple(map(moved, self.effects)))

    @property
    def _clipped(self) -> list[str]:
        """The parameters whose chosen link is not the one of their prior."""
        chosen = {name: LINKS[predictor.link] for name, predictor in self.predictors.items() if predictor.link}
        return [name for name, link in chosen.items() if link != link_of(self.priors, name)]


def contrasts(model: BaseModel, draws: Params) -> dict[tuple[str, ...], np.ndarray]:
    """Each free effect's contrast, by its parameter and words, for draws with any leading axes."""
    if (regression := model.regression) is None:
        return {}
    with jax.enable_x64(True):
        params = jax.tree.map(jnp.asarray, model.fixed | draws)
        free = [effect for effect in regression.effects if effect.name in model.priors and effect.words]
        return {(it.parameter, it.words): np.asarray(regression.contrast(it, params)) for it in free}


def cell_values(model: BaseModel, draws: Params) -> dict[tuple[str, tuple[tuple[str, str], ...]], np.ndarray]:
    """Each varying parameter in each combination of its columns' levels, with any number at its mean.

    A key is the parameter, with pairs of a column and a level. One with over `MOST_CELLS` cells is left out.
    """
    if model.regression is None:
        return {}
    found = {}
    with jax.enable_x64(True):
        params = jax.tree.map(jnp.asarray, model.fixed | draws)
        for name, predictor in model.regression.predictors.items():
            levels = predictor.levels
            if not 1 < math.prod(map(len, levels.values())) <= MOST_CELLS:
                continue
            for labels in product(*levels.values()):
                cell = dict(zip(levels, labels, strict=True))
                value = model.regression.at(params, {column: levels[column][label] for column, label in cell.items()})
                found[name, tuple(pair for pair in cell.items() if pair[1])] = np.asarray(value[name])
    return found


def strays(model: BaseModel, designs: Columns, draws: Mapping[str, np.ndarray]) -> list[Diagnostic]:
    """Warnings if effects or pooling took parameters past their priors, or outside what a model was trained on."""
    regression, trained = model.regression, model.trained_range
    if regression is None or not (trained or regression._clipped):
        return trained.strays(draws) if trained else []
    with jax.enable_x64(True):
        some = model.fixed | {name: values[:: -(-len(values) // 50), None] for name, values in draws.items()}
        found = trained.strays(jax.tree.map(np.asarray, regression.at(some, designs))) if trained else []
        values = jax.tree.map(np.asarray, regression.unclipped(some, designs))
    for name in regression._clipped:
        low, high = map(float, regression.priors.bounds(name))
        for end, bound, beyond in (("lower", low, values[name] < low), ("upper", high, values[name] > high)):
            if beyond.mean() > CLIPPED:
                found.append(Diagnostic("prior_bound", parameter=name, end=end, bound=bound, share=beyond.mean()))
    return found
