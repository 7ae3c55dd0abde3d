"""Parameters that vary with columns of the data.

A parameter keeps its name and prior, and is now its value where every column is at its reference. Each effect is a new
parameter, added on the parameter's unbounded scale, so that no trial's value leaves the prior's support.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model, State
from cogfit.model.priors import Params, Priors
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Spaces


@dataclass(frozen=True)
class Factor:
    """One level of a column, against its `reference` level; or a number, in `scale`s from its `reference`.

    A `nested` level is not a contrast, but says where the effect's other factors apply.
    """

    column: str
    reference: float
    level: float | None = None
    scale: float = 1.0
    nested: bool = False
    gap: float = math.inf
    """How far apart the closest two levels are."""

    def at(self, code: Any) -> Any:
        """Its column of the design matrix."""
        if self.level is None:
            return (code - self.reference) / self.scale
        return 1.0 * (abs(code - self.level) <= min(1e-6 * abs(self.level), self.gap / 3))

    @property
    def moved(self) -> float:
        """The code at which it is 1."""
        return self.reference + self.scale if self.level is None else self.level


@dataclass(frozen=True)
class Effect:
    """A product of factors, acting on a parameter. `name` is its coefficient's, and `words` its contrast's."""

    parameter: str
    factors: tuple[Factor, ...]
    name: str
    words: str


@dataclass(frozen=True)
class Regression:
    """Effects, with the priors of the parameters that they act on."""

    priors: Priors
    effects: tuple[Effect, ...]

    @property
    def columns(self) -> list[str]:
        """The columns that the effects use."""
        return list(dict.fromkeys(factor.column for effect in self.effects for factor in effect.factors))

    def check_priors(self, priors: Priors) -> None:
        """Effects are added on a scale that a parameter's bounds set, so those must stay."""
        for name in {effect.parameter for effect in self.effects} & set(priors):
            if not np.array_equal(priors.bounds(name), self.priors.bounds(name)):
                raise ModelError(f"{name} varies, so its bounds are set. Change its prior first, and then call vary.")

    def at(self, params: Params, design: Params) -> Params:
        """The parameters on one trial."""
        shifts: dict[str, Any] = {}
        for effect in self.effects:
            size = math.prod(factor.at(design[factor.column]) for factor in effect.factors)
            shifts[effect.parameter] = shifts.get(effect.parameter, 0.0) + size * params[effect.name]
        links = {name: self.priors.supports[name].link for name in shifts}
        return params | {name: links[name](links[name].inv(params[name]) + shift) for name, shift in shifts.items()}

    def contrast(self, effect: Effect, params: Params) -> Any:
        """An effect in natural units, with other columns at their reference. An interaction is a difference of them."""
        base = {it.column: it.reference for each in self.effects for it in each.factors}
        base |= {it.column: it.moved for it in effect.factors if it.nested}
        moving, total = [it for it in effect.factors if not it.nested], 0.0
        for count in range(len(moving) + 1):
            for some in combinations(moving, count):
                value = self.at(params, base | {it.column: it.moved for it in some})[effect.parameter]
                total += (-1) ** (len(moving) - count) * value
        return total / math.prod(it.scale for it in moving)


def varied(model: Model, effects: list[Effect], columns: Spaces) -> Model:
    """The model with these effects, and with these `columns` as further designs."""
    regression, (_, scales) = Regression(model.priors, tuple(effects)), model.priors.standardisation
    names = {effect.parameter for effect in effects}

    def given(params: Params, design: Params) -> tuple[Params, Params]:
        return regression.at(params, design), design

    def start(params: Params) -> Any:
        assert model.state
        try:
            return model.state.start({name: value for name, value in params.items() if name not in names})
        except KeyError as error:
            if error.args[0] not in names:
                raise
            raise ModelError(
                f"{error.args[0]} cannot vary between trials, since State's start(params) uses it."
            ) from None

    def remade(**options: Any) -> Model:
        other = model.with_options({name: value for name, value in options.items() if value is not None})
        assert isinstance(other, Model)
        return varied(other, effects, columns)

    # An effect may be as large as the parameter's own uncertainty.
    effect_priors = {
        effect.name: dist.Normal(0.0, float(f"{scales[model.priors.coordinates(effect.parameter)]:.1g}"))
        for effect in effects
    }
    hooks = model.from_data
    update, score = model.state.update if model.state else None, model.log_likelihood
    found = Model(
        lambda key, params, design, *state: model.simulator(key, *given(params, design), *state),
        log_likelihood=score and (lambda seen, params, design, *state: score(seen, *given(params, design), *state)),
        state=model.state
        and State(
            start,
            update and (lambda now, params, design, seen: update(now, *given(params, design), seen)),
            model.reset_on,
        ),
        **model.declaration.arguments(
            priors={**model.priors, **effect_priors},
            designs=model.designs | dict(columns),
            # A function of the user's knows nothing of the new columns, and nor does anything trained.
            summaries=None if callable(model.summaries) else model.summaries,
            discrepancy=None,
            policies={},
            method=None,
            from_data=hooks and replace(hooks, remake=hooks.remake and remade),
        ),
    )
    if names & set(model.exchangeable):
        raise ModelError(f"{listed(model.exchangeable)} has arbitrary labels, so it cannot vary.")
    found.regression, found.costly_designs = regression, model.costly_designs
    source = model.source
    if isinstance(source, Model) and (source.state is None) == (model.state is None):
        found.source = varied(source, effects, columns)
    return found


def contrasts(model: BaseModel, draws: Params) -> dict[tuple[str, ...], np.ndarray]:
    """Each free effect's contrast, by its parameter and words, for draws with any leading axes."""
    if (regression := model.regression) is None:
        return {}
    with jax.enable_x64(True):
        params = jax.tree.map(jnp.asarray, model.fixed | draws)
        free = [effect for effect in regression.effects if effect.name in model.priors]
        return {(it.parameter, it.words): np.asarray(regression.contrast(it, params)) for it in free}


def between_people(model: BaseModel, schedules: list[Schedule]) -> dict[Effect, tuple[Factor, ...]]:
    """The free effects that involve a column which never changes within a person, each with those factors."""
    effects = [it for it in model.regression.effects if it.name in model.priors] if model.regression else []
    columns = {factor.column for effect in effects for factor in effect.factors} if len(schedules) > 1 else set()
    constant = {name for name in columns if not any(np.ptp(it.designs[name]) for it in schedules)}
    found = {effect: tuple(it for it in effect.factors if it.column in constant) for effect in effects}
    return {effect: factors for effect, factors in found.items() if factors}


def strays(model: BaseModel, designs: Columns, draws: Mapping[str, np.ndarray]) -> list[Diagnostic]:
    """Warnings if effects or pooling took a trained model's parameters outside what it was trained on."""
    if model.trained_range is None:
        return []
    if model.regression is None:
        return model.trained_range.strays(draws)
    with jax.enable_x64(True):
        some = {name: values[:: -(-len(values) // 50), None] for name, values in draws.items()}
        return model.trained_range.strays(jax.tree.map(np.asarray, model.regression.at(model.fixed | some, designs)))
