"""A model whose parameters follow a `Regression`, and its record in a saved fit."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np
import numpyro.distributions as dist

from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.dependence import parameter_shapes, sources, traced_in_64_bits
from cogfit.model.effects import Effect, Factor, Predictor, RandomEffect
from cogfit.model.members import member_names
from cogfit.model.priors import Params
from cogfit.model.regression import Regression
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Binary, Choice, Real
from cogfit.model.varied_box import check_links, session_of
from cogfit.model.varied_calls import FORMULAS, with_formulas


class Varied(BaseModel):
    """A model whose parameters follow formulas. `plain` is the one that it was made from."""

    plain: Any

    def fix(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Return a copy with these parameters held at these values. A fixed intercept is where each number is 0."""
        held = {**(values or {}), **named}
        uncentred = self.regression.uncentred(held)
        if uncentred.effects == self.regression.effects:
            return super().fix(held)
        remade: Any = varied(self.plain, uncentred)
        return remade._variant(dict(self.priors), self.fixed).fix(held)

    def describe(self) -> str:
        """Return the model's formulas, parameters, designs and outcomes, as text."""
        return "\n".join(["Formulas", *(f"  {text}" for text in self.regression.formulas), super().describe()])


class VariedModel(Varied, Model):
    """Compiled code works out each trial's parameters."""


class VariedBox(Varied, BlackBox):
    """Its functions are given an array for a parameter that changes, or else are called for each of its values."""

    takes_arrays: dict[frozenset[str], bool]

    def _designs(self, schedule: Schedule, rows: np.ndarray) -> Columns:
        session: Any = session_of(self.plain, self.regression, schedule.take(rows), self.takes_arrays)
        return super()._designs(schedule, rows) | {FORMULAS: session}


def varied(model: BaseModel, regression: Regression) -> Any:
    """Return the model with these effects, and with their columns as further designs."""
    regression = replace(regression, priors=model.priors)
    if set(regression.predictors) & set(model.exchangeable):
        raise ModelError(f"{listed(model.exchangeable)} has arbitrary labels, so it cannot vary.")
    declared = _declared(model, regression)
    found = (
        _varied_model(model, regression, declared) if isinstance(model, Model) else _box(model, regression, declared)
    )
    found.plain, found.regression = model, regression
    source = model.source
    if source and (getattr(source, "state", None) is None) == (getattr(model, "state", None) is None):
        found.source = varied(source.with_priors(dict(model.priors)), regression)
    return found


def _varied_model(model: Model, regression: Regression, declared: dict[str, Any]) -> Varied:
    changing = {effect.parameter for effect in [*regression.effects, *(term.effect for term in regression.of_items)]}

    def given(params: Params, design: Params) -> tuple[Params, Params]:
        return regression.at(params, design), design

    shapes = parameter_shapes(model)
    if model.state:
        used = frozenset().union(*jax.tree.leaves(traced_in_64_bits(lambda: sources(model.kernel.init, shapes))))
        if refused := sorted(used & changing):
            raise ModelError(f"{refused[0]} cannot vary between trials, since State's start(params) uses it.")

    def start(params: Params) -> Any:
        unused = {name: np.zeros(shapes[name].shape, shapes[name].dtype) for name in changing}
        return model.kernel.init(params | unused)

    found = VariedModel(**model.kernel.adapted(given, start=start), **declared)
    found.costly_designs = model.costly_designs
    return found


def _box(model: Any, regression: Regression, declared: dict[str, Any]) -> Varied:
    if member_names(model):
        raise ModelError(
            f"{model.name} has a BlackBox among its members, so it takes no formulas as a whole. Give each member its "
            "own with cogfit.vary, and then call cogfit.one_of."
        )
    check_links(model, regression)
    functions = {role: getattr(model, role) for role in ("simulator", "log_likelihood", "latents")}
    wrapped: Any = {role: function and partial(with_formulas, function) for role, function in functions.items()}
    found = VariedBox(**wrapped, independent_trials=model.independent_trials, **declared)
    found.takes_arrays = {}
    return found


def _declared(model: BaseModel, regression: Regression) -> dict[str, Any]:
    """The varied model's arguments, but for its functions."""

    def remade(**options: Any) -> BaseModel:
        other = model.with_options({name: value for name, value in options.items() if value is not None})
        return varied(other, regression)

    dropped = {name for name, predictor in regression.predictors.items() if not predictor.intercept}
    priors = {name: prior for name, prior in regression.linked.items() if name not in dropped}
    units = {name: unit for name, unit in model.units.items() if name not in dropped}
    for effect in regression.effects:
        own = regression.linked[effect.parameter]
        priors[effect.name] = own if effect.cell else dist.Normal(0.0, regression.width(effect))
        if effect.cell and effect.parameter in model.units:
            units[effect.name] = model.units[effect.parameter]
    typical_items = {term.name: np.zeros(len(regression.items[term.grouping])) for term in regression.of_items}
    hooks = model.from_data
    return model.declaration.arguments(
        priors=priors,
        fixed=model.fixed | typical_items,
        units=units,
        designs=model.designs | dict(regression.spaces),
        # A function of the user's knows nothing of the new columns, and nor does anything trained.
        summaries=None if callable(model.summaries) else model.summaries,
        discrepancy=None,
        policies={},
        method=None,
        from_data=hooks and replace(hooks, remake=hooks.remake and remade),
    )


def underlying(model: BaseModel) -> BaseModel:
    """Return the model without its formulas, but with any later change to a parameter that has none."""
    if not isinstance(model, Varied):
        return model
    others = {*model.plain.priors, *model.plain.fixed} - set(model.regression.predictors)
    priors = {name: prior for name, prior in model.priors.items() if name in others}
    return model.plain.with_priors(priors).fix({name: value for name, value in model.fixed.items() if name in others})


def with_formulas_of(model: BaseModel, plain: BaseModel) -> BaseModel:
    """Return what `model` would be, if `plain` took the place of its `underlying` one."""
    return varied(plain, model.regression)._variant(dict(model.priors), model.fixed) if model.regression else plain


def units_of(model: BaseModel) -> dict[str, str]:
    """Return the units of a model's parameters, with those of any that a formula with no intercept has replaced."""
    return model.plain.units | model.units if isinstance(model, Varied) else model.units


def to_record(model: BaseModel) -> dict[str, Any]:
    """Return a model's formulas, with all that they took from the data, in a form that JSON can hold."""
    regression = model.regression
    spaces: dict[str, Any] = {}
    for name, space in regression.spaces.items():
        if isinstance(space, Choice):
            spaces[name] = {"options": list(space.options)}
        else:
            spaces[name] = {"low": float(space.low), "high": float(space.high)} if isinstance(space, Real) else {}
    return {
        "formulas": list(regression.formulas),
        "predictors": {name: asdict(predictor) for name, predictor in regression.predictors.items()},
        "effects": [asdict(effect) for effect in regression.effects],
        "random": [asdict(term) for term in regression.random],
        "items": regression.items,
        "spaces": spaces,
        "alone": regression.alone,
    }


def from_record(model: BaseModel, record: Mapping[str, Any]) -> BaseModel:
    """Return the model that `to_record` described, given the one that it was made from."""

    def effect(fields: Mapping[str, Any]) -> Effect:
        factors = tuple(Factor(**factor | {"ends": tuple(factor["ends"])}) for factor in fields["factors"])
        return Effect(**{**fields, "factors": factors})

    if missing := [name for name in record["predictors"] if name not in model.priors]:
        raise ModelError(f"The fit's formulas need {listed(missing)} to be free in this model.")
    spaces = {
        name: Choice(**fields) if "options" in fields else Real(**fields) if fields else Binary()
        for name, fields in record["spaces"].items()
    }
    regression = Regression(
        model.priors,
        tuple(record["formulas"]),
        {name: Predictor(**fields) for name, fields in record["predictors"].items()},
        tuple(map(effect, record["effects"])),
        tuple(RandomEffect(effect(term["effect"]), term["grouping"], term["block"]) for term in record["random"]),
        record["items"],
        spaces,
        record["alone"],
    )
    return varied(model, regression)
