"""`vary`: from a formula such as `drift ~ congruent` to a model whose parameters follow the data's columns.

Formulaic parses the formula and chooses a coding of full rank. No part of a formula is ever run as code.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cogfit.data.covariates import Covariate, covariates
from cogfit.errors import CogfitError, ModelError, listed, suggestion
from cogfit.model.base import BaseModel, check_model
from cogfit.model.compiled import Model
from cogfit.model.regression import Effect, Factor, varied

MOST_EFFECTS = 100
CATEGORICAL = re.compile(r"""C\(\s*`?([^`,()]+?)`?\s*(?:,\s*(?:reference\s*=\s*)?['"]?([^'"()]*?)['"]?\s*)?\)""")
EXAMPLE = '"drift ~ congruent"'


class Column(NamedTuple):
    """A column as a formula names it: plainly, or as `C(name)` or `C(name, reference)`."""

    name: str
    categorical: bool = False
    reference: str | None = None


def vary(model: BaseModel, formulas: str | Sequence[str], data: Any, **options: Any) -> Model:
    """Return the model in which parameters depend on columns of the data. `cogfit.fit(..., vary=)` makes it for you.

    Args:
        formulas: one or more, such as `"drift ~ congruent * dose"` or `"drift + boundary ~ C(session)"`.
        data: the tables, from which each column gets its levels or its mean.
        options: how to read them; see `ReadOptions`.
    """
    check_model(model)
    if not isinstance(model, Model):
        raise ModelError(
            "A BlackBox takes one value of each parameter for a whole session, so none can vary between trials. Make a "
            "Model of it first, with cogfit.learn_likelihood or --learn."
        )
    if model.regression:
        raise ModelError("This model's parameters vary already. Give all the formulas at once, as a list.")
    terms: dict[str, list[list[Column]]] = {}
    for formula in [formulas] if isinstance(formulas, str) else formulas:
        for parameter, found in _parsed(model, formula):
            if terms.setdefault(parameter, found) is not found:
                raise CogfitError(f"{parameter} has two formulas. Join them with +, as in {parameter} ~ a + b.")
    columns = list(dict.fromkeys(column for each in terms.values() for term in each for column in term))
    if len(names := [column.name for column in columns]) > len(set(names)):
        raise CogfitError(f"Write {max(names, key=names.count)} in the same way in every formula.")
    known = covariates(model, {column.name: column.categorical for column in columns}, data, options)
    factors = {column: _factors(column, known[column.name]) for column in columns}
    effects = [effect for name, each in terms.items() for effect in _effects(name, each, factors, known)]
    if len(effects) > MOST_EFFECTS:
        raise CogfitError(f"These formulas have {len(effects):,} effects, and the limit is {MOST_EFFECTS}.")
    return varied(model, effects, {name: it.space for name, it in known.items() if name not in model.designs})


def _parsed(model: Model, text: object) -> list[tuple[str, list[list[Column]]]]:
    from formulaic import Formula  # Slow to import.

    if not isinstance(text, str) or text.count("~") != 1:
        raise CogfitError(f"A formula has a parameter, a tilde and columns, as in {EXAMPLE}, and {text!r} does not.")
    if "|" in text:
        raise CogfitError(f"Leave the bar out of {text!r}. Group() or --group lets every effect differ between people.")
    try:
        formula: Any = Formula(text)
    except Exception as error:
        raise CogfitError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from error
    if not any(str(term) == "1" for term in formula.rhs):
        raise CogfitError(f"{text!r} needs its intercept, which is the parameter itself. Leave out the 0 or -1.")
    terms = [[_column(factor, text) for factor in term.factors] for term in formula.rhs if str(term) != "1"]
    names = [str(term) for term in formula.lhs]
    if not terms or not names:
        raise CogfitError(f"{text!r} needs a parameter on its left and a column on its right, as in {EXAMPLE}.")
    for name in names:
        if name not in model.priors:
            raise CogfitError(
                f"{name} is not one of the free parameters, {listed(model.priors)}.{suggestion(name, model.priors)}"
            )
        if model.priors.shapes[name]:
            raise CogfitError(f"Only a parameter that is one number can vary, and {name} is not.")
    return [(name, terms) for name in names]


def _column(factor: Any, text: str) -> Column:
    if factor.eval_method.value == "lookup":
        return Column(factor.expr)
    if found := CATEGORICAL.fullmatch(factor.expr):
        return Column(found[1], True, found[2])
    raise CogfitError(
        f"A formula takes columns, C(column), + and interactions, but not {factor.expr} as in {text!r}. Put that in a "
        "column of its own. A name with spaces goes in backticks."
    )


def _factors(column: Column, covariate: Covariate) -> dict[str, Factor]:
    """Each level's factor by its label, with the reference's first; or a number's one factor."""
    if not covariate.levels:
        scale = float(f"{covariate.codes.std():.2g}")
        centre = round(float(covariate.codes.mean()), 1 - int(np.floor(np.log10(scale))))
        return {"": Factor(column.name, centre, scale=scale)}
    wanted = [label for label in covariate.levels if label.casefold() == (column.reference or label).casefold()]
    if not wanted:
        raise CogfitError(f"{column.name} has no level {column.reference!r}. It has: {listed(covariate.levels)}.")
    ordered = {wanted[0]: covariate.levels[wanted[0]]} | covariate.levels
    gap = float(np.diff(sorted(ordered.values())).min(initial=10**9))
    return {label: Factor(column.name, ordered[wanted[0]], code, gap=gap) for label, code in ordered.items()}


def _effects(
    parameter: str, terms: list[list[Column]], factors: dict[Column, dict[str, Factor]], known: dict[str, Covariate]
) -> list[Effect]:
    from formulaic import model_matrix

    columns = {f"x{index}": column for index, column in enumerate(factors)}
    stand_in = {column: name for name, column in columns.items()}
    frame = pd.DataFrame({n: ["a", "b"] if known[it.name].levels else [0.0, 1.0] for n, it in columns.items()})
    formula = " + ".join(":".join(stand_in[column] for column in term) for term in terms)
    effects = []
    for term in (scoped for part in model_matrix(formula, frame).model_spec.structure for scoped in part.scoped_terms):
        choices = [_levels(factors[columns[it.factor.expr]], it.reduced) for it in term.factors]
        for chosen in product(*choices) if choices else ():
            parts, names, words = zip(*chosen, strict=True)
            effects.append(
                Effect(parameter, parts, f"{parameter}~{':'.join(names)}".replace("/", "_"), " by ".join(words))
            )
            if len(effects) > MOST_EFFECTS:
                return effects
    _check_rank(effects, known)
    return effects


def _levels(factors: dict[str, Factor], reduced: bool) -> list[tuple[Factor, str, str]]:
    """The factors of one column in one term, each with its name and its words."""
    (reference, first), *others = factors.items()
    name = first.column
    if first.level is None:
        return [(first, name, f"{name}, per unit at {first.reference:g}")]
    if reduced:
        return [(factor, f"{name}[{label}]", f"{name} {label} vs {reference}") for label, factor in others]
    return [(replace(it, nested=True), f"{name}[{label}]", f"{name} at {label}") for label, it in factors.items()]


def _check_rank(effects: list[Effect], known: dict[str, Covariate]) -> None:
    """An effect that the others add up to would be set by its prior alone, and would blur theirs."""
    rows = pd.DataFrame({name: it.codes for name, it in known.items()}).drop_duplicates()
    matrix = [np.ones(len(rows))]
    matrix += [np.prod([it.at(rows[it.column].to_numpy()) for it in effect.factors], axis=0) for effect in effects]
    products = np.array(matrix) @ np.array(matrix).T
    for count, effect in enumerate(effects, 2):
        if np.linalg.matrix_rank(products[:count, :count], rtol=1e-10, hermitian=True) < count:
            raise CogfitError(
                f"These data cannot tell the effect of {effect.words} on {effect.parameter} from the others: its "
                "columns go together, or a combination of levels has no trials. Simplify the formula."
            )
