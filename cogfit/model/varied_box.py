"""What a black box is given when its parameters follow formulas."""

from typing import Any

import jax
import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.model.blackbox import BlackBox
from cogfit.model.links import link_of
from cogfit.model.schedule import Schedule
from cogfit.model.varied_calls import Formula, Session, Term

TRIALS_TRIED = 30


def session_of(plain: BlackBox, regression: Any, schedule: Schedule, known: dict[Any, Any]) -> Session:
    """Return a `Regression` as it applies to one call's trials. `known` keeps what is found out about the model."""
    formulas = {name: _formula(regression, name, schedule) for name in regression.predictors}
    columns = {
        name: np.column_stack(
            [part for term in formula.terms for part in (term.column, term.items) if part is not None]
        )
        for name, formula in formulas.items()
    }
    changing = frozenset(name for name, own in columns.items() if np.ptp(own, axis=0).any())
    if changing and changing not in known:
        known[changing] = _takes_arrays(plain, changing, schedule)
    if not changing or known[changing]:
        return Session(formulas, changing, [])
    if not plain.independent_trials:
        name = min(changing)
        raise ModelError(
            f"{listed(sorted(changing))} would change within a session of {plain.name}, whose trials may depend on "
            f"each other. Its functions must then take an array with a value for each trial, as well as one number: "
            f"use np.broadcast_to(params[{name!r}], len(designs['trial']))[t] on trial t. If no trial depends on an "
            "earlier one, give it independent_trials=True instead."
        )
    cells = schedule._replace(designs=dict(enumerate(np.hstack(list(columns.values())).T))).cells()  # type: ignore[arg-type]
    return Session(formulas, changing, cells)


def check_links(plain: BlackBox, regression: Any) -> None:
    """Refuse a parameter whose prior has an unconstrained scale of its own, such as one with a gap."""
    for name in regression.predictors:
        with jax.enable_x64(True):
            values = np.linspace(-4, 4, 9)
            expected = np.asarray(regression.linked.supports[name].link(values))
        if not np.allclose(link_of(regression.linked, name).natural(values), expected):
            raise ModelError(f"{name} cannot vary in {plain.name}, since its prior's values are not one interval.")


def _formula(regression: Any, name: str, schedule: Schedule) -> Formula:
    def column(effect: Any) -> np.ndarray:
        return np.broadcast_to(effect.at(schedule.designs), schedule.trials).astype(float)

    terms = [Term(it.name, column(it), it.cell or it.name == name) for it in regression.coefficients(name)]
    for random in regression.of_items:
        if random.effect.parameter == name:
            items = regression.position(random.grouping, schedule.designs[random.grouping])
            terms.append(Term(random.name, column(random.effect), items=items))
    return Formula(terms, link_of(regression.linked, name), regression.limits(name))


def _takes_arrays(plain: BlackBox, names: frozenset[str], schedule: Schedule) -> bool:
    """Whether each of the model's functions makes the same of a number and of an array that repeats it."""
    schedule = schedule.take(np.arange(min(schedule.trials, TRIALS_TRIED)))
    schedule = schedule._replace(lost=np.zeros(schedule.trials, bool), person=np.zeros(schedule.trials, int))
    numbers = plain.priors.medians
    arrays = numbers | {name: np.repeat(numbers[name][:, None], schedule.trials, axis=1) for name in names}

    def answers(params: Any) -> list[np.ndarray]:
        outcomes = plain.run(params, schedule, 0, np.zeros(1, int))
        first, found = {name: codes[0] for name, codes in outcomes.items()}, list(outcomes.values())
        found += [plain.score(params, schedule, first)] if plain.log_likelihood else []
        return found + (list(plain.latent_values(params, schedule, first).values()) if plain.latents else [])

    expected = answers(numbers)
    try:
        pairs = zip(answers(arrays), expected, strict=True)
    except ModelError:
        return False
    return all(given.shape == own.shape and np.allclose(given, own, equal_nan=True) for given, own in pairs)
