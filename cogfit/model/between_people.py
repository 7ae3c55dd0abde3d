"""Effects of columns that differ only between people, such as a diagnosis, and what is left for one person."""

import math
from dataclasses import replace

import numpy as np

from cogfit.errors import ModelError
from cogfit.model.base import BaseModel
from cogfit.model.effects import Effect, Factor, in_terms_of
from cogfit.model.schedule import Columns, Schedule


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


def check_inner_formulas(model: BaseModel, schedules: list[Schedule]) -> None:
    """Refuse formulas about people that lie inside a `one_of` or a learned likelihood, where no fit sees them."""
    plain = getattr(model, "plain", model)
    for part in [*getattr(plain, "members", {}).values(), *([plain.source] if plain.source else [])]:
        if reason := needs_group(part, schedules):
            raise ModelError(
                f"In {part.name}, {reason}, and {model.name} would ignore that. Make {model.name} from models without "
                "formulas, and give those to the fit with vary=."
            )
        check_inner_formulas(part, schedules)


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
