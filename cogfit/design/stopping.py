"""`StoppingRule`: when a person's posterior says enough, so that their session can end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cogfit.errors import CogfitError, cause, listed, positive_number, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.members import MODEL, in_use, members_of
from cogfit.model.priors import Params

Precision = Mapping[str, float | Mapping[str, float]] | Callable[[Params], Any]
"""A target for each of some parameters, or a function of the posterior draws."""

FEWEST_DRAWS = 40
"""With fewer draws of a member of a `one_of`, the precision of its parameters is not known."""


def _width(draws: np.ndarray) -> np.ndarray:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return high - low


def _largest_probability(draws: np.ndarray) -> np.ndarray:
    return np.max([(draws == value).mean(axis=0) for value in np.unique(draws)], axis=0)


class Measure(NamedTuple):
    """A number for each element of a parameter, from draws along the first axis."""

    words: str
    of: Callable[[np.ndarray], np.ndarray]
    rises: bool = False


MEASURES = {
    "sd": Measure("a posterior SD", lambda draws: draws.std(axis=0)),
    "relative_sd": Measure("a posterior SD over the mean", lambda draws: draws.std(axis=0) / abs(draws.mean(axis=0))),
    "log_sd": Measure("a posterior SD of the natural logarithm", lambda draws: np.log(draws).std(axis=0)),
    "width": Measure("a 90% credible interval's width", _width),
    "probability": Measure("a likeliest value's probability", _largest_probability, rises=True),
}


class Target(NamedTuple):
    """The limit that one of the `MEASURES` of a parameter must reach."""

    parameter: str
    measure: str
    limit: float

    def is_met(self, draws: np.ndarray) -> bool:
        """Return whether every element of the parameter has reached it."""
        measure = MEASURES[self.measure]
        with np.errstate(divide="ignore", invalid="ignore"):
            found = measure.of(draws)
        return bool(np.all(found >= self.limit if measure.rises else found <= self.limit))

    def __str__(self) -> str:
        measure = MEASURES[self.measure]
        return f"{measure.words} of at {'least' if measure.rises else 'most'} {self.limit:g} for {self.parameter}"


@dataclass(frozen=True)
class StoppingRule:
    """Some targets that must all be met, or else a user's function."""

    model: BaseModel
    targets: tuple[Target, ...] = ()
    function: Callable[[Params], Any] | None = None

    @classmethod
    def of(cls, model: BaseModel, precision: object) -> "StoppingRule":
        """Return the rule that a `precision` argument describes. A function is tried on the prior."""
        if callable(precision):
            rule = cls(model, function=precision)
            rule.is_met(model.priors.pilot(1000))
            return rule
        if not isinstance(precision, Mapping) or not precision:
            raise CogfitError(
                f"precision must give a posterior SD by parameter, as in {{{next(iter(model.priors))!r}: 0.5}}, or be "
                "a function of the posterior draws."
            )
        return cls(model, tuple(target for pair in precision.items() for target in _targets(model, *pair)))

    def is_met(self, draws: Params) -> bool:
        """Return whether a session with these posterior draws may end."""
        if self.function:
            return self._by_function(self.function, draws)
        counted = in_use(self.model.priors, draws)
        for target in self.targets:
            own = draws[target.parameter][counted.get(target.parameter, slice(None))]
            if len(own) < FEWEST_DRAWS or not target.is_met(own):
                return False
        return True

    def record(self) -> dict[str, Any] | str:
        """Return the rule as plain data, which a live study stores. An SD alone is a number."""
        if self.function:
            return f"the function {getattr(self.function, '__name__', type(self.function).__name__)}"
        found: dict[str, dict[str, float]] = {}
        for parameter, measure, limit in self.targets:
            found.setdefault(parameter, {})[measure] = limit
        return {name: limits["sd"] if list(limits) == ["sd"] else limits for name, limits in found.items()}

    def __str__(self) -> str:
        return " and ".join(map(str, self.targets)) or f"a posterior that satisfies {self.record()}"

    @staticmethod
    def _by_function(function: Callable[[Params], Any], draws: Params) -> bool:
        try:
            answer = np.asarray(function({name: values.copy() for name, values in draws.items()}))
        except Exception as error:
            raise CogfitError(
                f"Your precision function failed: {cause(error)}. It takes a dict with an array of draws for each of "
                f"{listed(draws)}."
            ) from error
        if answer.shape or answer.dtype != bool:
            found = f"an array shaped {answer.shape}" if answer.shape else repr(answer.item())
            raise CogfitError(f"Your precision function must return True or False, not {found}.")
        return bool(answer)


def _targets(model: BaseModel, name: str, given: object) -> list[Target]:
    if name not in model.priors:
        raise CogfitError(
            f"precision names {name!r}, not one of {listed(model.priors)}.{suggestion(name, model.priors)}"
        )
    limits = given if isinstance(given, Mapping) and given else {"sd": given}
    targets = []
    for measure, limit in limits.items():
        if measure not in MEASURES:
            raise CogfitError(
                f"The precision of {name} takes {listed(MEASURES)}, not {measure!r}.{suggestion(measure, MEASURES)}"
            )
        targets.append(Target(name, measure, positive_number(f"The precision of {name}", limit)))
        _check_applies(model, targets[-1])
    return targets


def _check_applies(model: BaseModel, target: Target) -> None:
    name, measure, limit = target
    is_discrete = name in model.priors.discrete
    lowest, _ = model.priors.bounds(name)
    if measure == "probability" and not is_discrete:
        raise CogfitError(f"{name} is continuous, so no value of it has a probability. Give an sd or a width.")
    if measure == "probability" and not 0.5 <= limit < 1:
        raise CogfitError(f"The probability for {name} must be from 0.5 to under 1, such as 0.95, not {limit:g}.")
    if measure != "probability" and name == MODEL and members_of(model.priors):
        raise CogfitError(
            f"{name} is a choice of model, so give it a probability: {{'{name}': {{'probability': 0.95}}}}."
        )
    if measure == "log_sd" and np.any(lowest <= 0 if is_discrete else lowest < 0):
        raise CogfitError(f"{name} is not always above 0, so it has no logarithm. Give an sd or a width.")
