"""`vary`: from a formula such as `drift ~ congruent` to a model whose parameters follow the data's columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from cogfit.data.covariates import Covariate, covariates, names_people
from cogfit.data.formula_syntax import Column, Formula, Terms, parse
from cogfit.errors import CogfitError, DataError, ModelError, listed, suggestion
from cogfit.model.base import BaseModel, check_model
from cogfit.model.effects import PARTICIPANT, Effect, Factor, Predictor, RandomEffect, design_matrix, in_terms_of
from cogfit.model.regression import Regression
from cogfit.model.varied import varied

MOST_EFFECTS = 100
Kind = TypeVar("Kind", bound=BaseModel)


class Named(NamedTuple):
    """A factor, with its part of an effect's name and of its contrast's words, and how large it typically is."""

    factor: Factor
    name: str
    words: str
    size: float = 1.0


class Coding(NamedTuple):
    """A column's factors where the lower terms are in the formula, and where they are not. See `Predictor.levels`."""

    reduced: list[Named]
    full: list[Named]
    levels: dict[str, float]


def vary(model: Kind, formulas: str | Sequence[str], data: Any, **options: Any) -> Kind:
    """Return the model in which parameters depend on columns of the data. `cogfit.fit(..., vary=)` makes it for you.

    Args:
        formulas: one or more, such as `"drift ~ congruent * dose"`, `"drift ~ 0 + coherence"` or
            `"log(boundary) ~ scale(theta) + (1 + scale(theta) | participant) + (1 | item)"`.
        data: the tables, from which each column gets its levels or its mean.
        options: how to read them; see `ReadOptions`.
    """
    check_model(model)
    if model.regression:
        raise ModelError("This model's parameters vary already. Give all the formulas at once, as a list.")
    texts = (formulas,) if isinstance(formulas, str) else tuple(formulas)
    parsed: dict[str, Formula] = {}
    for formula in map(parse, texts):
        bars = [
            bar._replace(grouping=PARTICIPANT) if names_people(bar.grouping, options) else bar for bar in formula.bars
        ]
        for name in formula.links:
            _check_parameter(model, name)
            if name in parsed:
                raise CogfitError(f"{name} has two formulas. Join them with +, as in {name} ~ a + b.")
            parsed[name] = formula._replace(bars=bars)
    columns = [column for formula in parsed.values() for column in formula.columns]
    groupings = list(dict.fromkeys(bar.grouping for formula in parsed.values() for bar in formula.bars))
    groupings = [name for name in groupings if name != PARTICIPANT]
    categorical = {column.name for column in columns if column.coding}
    known = covariates(model, {it.name: it.name in categorical for it in columns}, groupings, data, options)

    predictors, effects, random = {}, [], []
    for name, formula in parsed.items():
        predictors[name], own_effects, own_random = _of_parameter(name, formula, known)
        effects += own_effects
        random += own_random
    _check_count(len(effects) + len(random))
    items = {name: dict(sorted(known[name].levels.items(), key=lambda level: level[1])) for name in groupings}
    spaces = {name: covariate.space for name, covariate in known.items() if name not in model.designs}
    return varied(model, Regression(model.priors, texts, predictors, tuple(effects), tuple(random), items, spaces))


def _check_parameter(model: BaseModel, name: str) -> None:
    if name not in model.priors:
        raise CogfitError(
            f"{name} is not one of the free parameters, {listed(model.priors)}.{suggestion(name, model.priors)}"
        )
    if model.priors.shapes[name]:
        raise CogfitError(f"Only a parameter that is one number can vary, and {name} is not.")
    if name in model.priors.discrete:
        raise CogfitError(f"{name} is discrete, so no effect can be added to it. Fit each condition apart.")


def _check_count(count: int) -> None:
    if count > MOST_EFFECTS:
        raise CogfitError(f"These formulas have {count:,} effects or more, and the limit is {MOST_EFFECTS}.")


def _of_parameter(
    name: str, formula: Formula, known: Mapping[str, Covariate]
) -> tuple[Predictor, list[Effect], list[RandomEffect]]:
    """What a formula makes of one parameter."""
    if len(used := [column.name for column in formula.columns]) > len(set(used)):
        raise CogfitError(f"Write {max(used, key=used.count)} in the same way throughout the formula of {name}.")
    # With a bar or with no intercept, numbers are taken as they are, as in lme4.
    literal = bool(formula.bars) or not formula.fixed.intercept
    codings = {column: _coding(column, known[column.name], literal) for column in formula.columns}
    rows = pd.DataFrame({column.name: known[column.name].codes for column in codings}).drop_duplicates()
    designs = {str(column): codes.to_numpy() for column, codes in rows.items()}
    intercept = [Effect(name, (), name)] if formula.fixed.intercept else []
    effects = _effects(name, formula.fixed, codings)
    _check_rank([*intercept, *effects], designs)

    random: list[RandomEffect] = []
    for number, bar in enumerate(formula.bars):
        terms = [Effect(name, (), name)] if bar.terms.intercept else []
        terms += _effects(name, bar.terms, codings)
        # A parameter's first bar is correlated with every other parameter's.
        earlier = [term.effect for term in random if term.grouping == bar.grouping]
        block = bar.label or (f"{name} {number}" if earlier else "")
        _check_rank([*earlier, *terms], designs)
        for effect in terms:
            random.append(RandomEffect(effect, bar.grouping, block if bar.correlated else effect.name + " alone"))
            if bar.grouping == PARTICIPANT and in_terms_of([*intercept, *effects], effect, designs) is None:
                own_name = effect.name if effect.factors else f"{name}~1"
                effects.append(replace(effect, name=own_name, cell=False, averages_zero=True))
    levels = {column.name: coding.levels for column, coding in codings.items()}
    return Predictor(formula.links[name], formula.fixed.intercept, formula.mixed, levels), effects, random


def _coding(column: Column, covariate: Covariate, literal: bool) -> Coding:
    transformed = column.log or bool(column.shift)
    if transformed and not covariate.numeric:
        raise DataError(f"{column.label} needs numbers, and {column.name} holds {listed(covariate.levels, 3)}.")
    two_levels = len(covariate.levels) == 2 and not (literal or transformed)
    if column.coding or two_levels or not covariate.numeric:
        return _of_levels(column, covariate.levels)
    named = [_of_number(column, covariate.codes, literal)]
    middle = np.exp(np.log(covariate.codes).mean()) if column.log else covariate.codes.mean()
    return Coding(named, named, {"": float(middle)})


def _of_levels(column: Column, levels: dict[str, float]) -> Coding:
    name = column.name
    wanted = [label for label in levels if label.casefold() == (column.reference or label).casefold()]
    if not wanted:
        raise CogfitError(f"{name} has no level {column.reference!r}. It has: {listed(levels)}.")
    summed, (reference, last) = column.coding == "sum", (wanted[0], list(levels)[-1])
    ordered = {reference: levels[reference]} | levels
    gap = float(np.diff(sorted(levels.values())).min())
    reduced, full = [], []
    for label, code in ordered.items():
        factor, effect = Factor(name, (None, code), level=code, gap=gap), f"{name}[{label}]"
        resting = 1 / len(levels) if summed else float(label == reference)
        full.append(Named(replace(factor, nested=True, resting=resting), effect, f"{name} at {label}"))
        if summed and label != last:
            reduced.append(Named(replace(factor, opposite=levels[last]), effect, f"{name} {label} vs the mean"))
        elif not summed and label != reference:
            reduced.append(Named(factor, effect, f"{name} {label} vs {reference}"))
    return Coding(reduced, full, ordered)


def _of_number(column: Column, codes: np.ndarray, literal: bool) -> Named:
    """A slope. Its contrast is measured over one SD up from the mean, or between the values if there are two."""
    if column.log and codes.min() <= 0:
        raise DataError(f"{column.label} needs numbers above 0, and {column.name} has {codes.min():g}.")
    values, label = np.log(codes) if column.log else codes, column.label
    step = float(f"{values.std():.2g}")
    start = round(float(values.mean()), 1 - int(np.floor(np.log10(step))))
    words = f"{label}, per unit at {start:g}"
    reference, scale = (0.0, 1.0) if literal else (start, step)
    if column.shift:
        reference, scale = float(values.mean()), float(values.std(ddof=1)) if column.shift == "scale" else 1.0
    if len(distinct := np.unique(values)) == 2:
        start, step = float(distinct[0]), float(distinct[1] - distinct[0])
        words = f"{label} 1 vs 0" if (start, step) == (0, 1) else f"{label}, per unit"
    per = step
    if column.shift == "scale":
        per, words = step / scale, f"{label}, per SD"
    ends = (math.exp(start), math.exp(start + step)) if column.log else (start, start + step)
    factor = Factor(column.name, ends, per, reference, scale, column.log, automatic=not (literal or column.shift))
    return Named(factor, label, words, 1.0 if factor.automatic else step / scale)


def _effects(parameter: str, terms: Terms, codings: Mapping[Column, Coding]) -> list[Effect]:
    """Formulaic chooses a coding of full rank, for stand-ins with two levels each."""
    if not terms.products:
        return []
    from formulaic import model_matrix

    columns = {f"x{index}": column for index, column in enumerate(codings)}
    stand_in = {column: name for name, column in columns.items()}
    frame = pd.DataFrame({n: ["a", "b"] if len(codings[it].levels) > 1 else [0.0, 1.0] for n, it in columns.items()})
    products = [":".join(stand_in[column] for column in term) for term in terms.products]
    structure = model_matrix(" + ".join([str(int(terms.intercept)), *products]), frame).model_spec.structure
    effects: list[Effect] = []
    for term in (scoped for part in structure for scoped in part.scoped_terms if scoped.factors):
        own = [(codings[columns[factor.factor.expr]], factor.reduced) for factor in term.factors]
        choices = [coding.reduced if reduced else coding.full for coding, reduced in own]
        for chosen in islice(product(*choices), MOST_EFFECTS + 1):
            factors, names, words, sizes = zip(*chosen, strict=True)
            cell = all(factor.nested for factor in factors)
            name = f"{parameter}{'@' if cell else '~'}{':'.join(names)}".replace("/", "_")
            effects.append(Effect(parameter, factors, name, "" if cell else " by ".join(words), math.prod(sizes), cell))
        _check_count(len(effects))
    return effects


def _check_rank(effects: list[Effect], designs: Mapping[str, np.ndarray]) -> None:
    """An effect that the others add up to would be set by its prior alone, and would blur theirs."""
    matrix = design_matrix(effects, designs)
    matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    products = matrix.T @ matrix
    for count, effect in enumerate(effects, 1):
        if np.linalg.matrix_rank(products[:count, :count], rtol=1e-10, hermitian=True) < count:
            raise CogfitError(
                f"These data cannot tell the effect of {effect.words or effect.name} on {effect.parameter} from the "
                "others: its columns go together, or a combination of levels has no trials. Simplify the formula."
            )
