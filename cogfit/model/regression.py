"""Parameters that vary with columns of the data.

A parameter keeps its name and prior, and is now the intercept. Each effect is a new parameter, added on the scale of a
link function, so that no trial's value leaves the prior's support.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.effects import PARTICIPANT, Effect, Factor, Predictor, RandomEffect, in_terms_of
from cogfit.model.links import LINKS, link_of, under_link
from cogfit.model.priors import Params, Priors
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Binary, Choice, Real, Spaces
from cogfit.model.varied_box import check_links, session_of
from cogfit.model.varied_calls import FORMULAS, with_formulas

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

    def start(params: Params) -> Any:
        assert model.state
        try:
            return model.state.start({name: value for name, value in params.items() if name not in changing})
        except KeyError as error:
            if error.args[0] not in changing:
                raise
            raise ModelError(
                f"{error.args[0]} cannot vary between trials, since State's start(params) uses it."
            ) from None

    found = VariedModel(**model.kernel.adapted(given, start=start), **declared)
    found.costly_designs = model.costly_designs
    return found


def _box(model: Any, regression: Regression, declared: dict[str, Any]) -> Varied:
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


def between_people(model: BaseModel, schedules: list[Schedule]) -> dict[Effect, tuple[Factor, ...]]:
    """The free effects that involve a column which never changes within a person, each with those factors."""
    effects = [it for it in model.regression.effects if it.name in model.priors] if model.regression else []
    columns = {factor.column for effect in effects for factor in effect.factors} if len(schedules) > 1 else set()
    constant = {name for name in columns if not any(np.ptp(it.designs[name]) for it in schedules)}
    found = {effect: tuple(it for it in effect.factors if it.column in constant) for effect in effects}
    return {effect: factors for effect, factors in found.items() if factors}


def needs_group(model: BaseModel, schedules: list[Schedule]) -> str | None:
    """Return why these people must be fitted together, if they must."""
    if model.regression is None or model.regression.alone:
        return None
    if between := between_people(model, schedules):
        return f"{next(iter(between.values()))[0].column} differs only between people"
    if any(predictor.mixed for predictor in model.regression.predictors.values()):
        return "a formula says what differs between people and what they share"
    return None


def pooled_designs(model: BaseModel, schedules: list[Schedule]) -> Columns:
    """Return everyone's codes of the formulas' columns, end to end."""
    columns = model.regression.columns if model.regression else []
    return {name: np.concatenate([schedule.designs[name] for schedule in schedules]) for name in columns}


def absorbed(model: BaseModel, schedules: list[Schedule]) -> dict[str, tuple[np.ndarray, dict[str, float]]]:
    """Return the effects between people that, for any one person, only add to that person's other coefficients.

    Each has its size for each person, and the weight with which it adds to each of those coefficients.
    """
    between, found = between_people(model, schedules), {}
    designs = pooled_designs(model, schedules) if between else {}
    for effect, factors in between.items():
        own = [it for it in model.regression.coefficients(effect.parameter) if it.name in model.priors]
        own = [it for it in own if it not in between]
        rest = replace(effect, factors=tuple(factor for factor in effect.factors if factor not in factors))
        if not effect.cell and (weights := in_terms_of(own, rest, designs)) is not None:
            sizes = [math.prod(it.at(schedule.designs[it.column][:1]) for it in factors) for schedule in schedules]
            found[effect.name] = np.ravel(sizes), dict(zip([it.name for it in own], weights, strict=True))
    return found


def one_person(model: BaseModel, schedules: list[Schedule]) -> BaseModel:
    """Return the model of any one of these people, whose parameters include the effects of their group."""
    if model.regression is None:
        return model
    own = model.fix(dict.fromkeys(absorbed(model, schedules), 0.0))
    own.regression = replace(own.regression, alone=True)
    return own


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
