"""A contestant: a design method with an inference method."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cogfit.design.policy import DesignMethod, Policy
from cogfit.errors import CogfitError, whole_number
from cogfit.inference.protocol import FittingMethod

MOST_CONTESTANTS = 50


@dataclass(frozen=True)
class Contestant:
    """`design` may be a policy that is trained already. With no `inference`, the harness chooses one."""

    name: str
    design: DesignMethod | Policy
    inference: FittingMethod | None = None
    budget: int | None = None

    @property
    def title(self) -> str:
        """The name, with the budget in a sweep."""
        return self.name if self.budget is None else f"{self.name} ({self.budget:,})"


def contestants_of(given: object, budgets: Sequence[int] | Mapping[str, Sequence[int]] | None) -> list[Contestant]:
    """Check `compare`'s argument. In a sweep, each budget of a contestant is a contestant."""
    if not isinstance(given, Mapping) or not 0 < len(given) <= MOST_CONTESTANTS:
        raise CogfitError(
            f"contestants must be a dict of 1 to {MOST_CONTESTANTS} names and methods, such as "
            "{'analyst': cogfit.Analyst(), 'abc': (cogfit.Random(), cogfit.Bolfi())}."
        )
    found = []
    for name, entry in given.items():
        design, inference = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None)
        if isinstance(design, type) or not isinstance(design, DesignMethod | Policy):
            raise CogfitError(
                f"The contestant {name!r} must be a design method such as cogfit.Analyst(), with the brackets, or a "
                f"pair such as (cogfit.Random(), cogfit.Bolfi()), not {entry!r}."
            )
        check_fitting_method(f"The second part of {name!r}", inference)
        found += _swept(Contestant(str(name), design, inference), budgets)
    swept = {contestant.name for contestant in found if contestant.budget is not None}
    if budgets is not None and (not swept or (isinstance(budgets, Mapping) and set(budgets) - swept)):
        raise CogfitError("budgets must be for contestants that have a budget, as Bolfi, SmcAbc and Analyst do.")
    return found


def check_fitting_method(role: str, method: object) -> None:
    """Refuse anything but a fitting method or None."""
    if method is not None and (isinstance(method, type | Policy) or not isinstance(method, FittingMethod)):
        raise CogfitError(f"{role} must be a fitting method such as cogfit.Exact(), with the brackets, not {method!r}.")


def _swept(contestant: Contestant, budgets: Any) -> list[Contestant]:
    """The budget is the inference method's if that has one, and otherwise the design method's."""
    budgets = budgets.get(contestant.name) if isinstance(budgets, Mapping) else budgets
    for part in ("inference", "design") if budgets is not None else ():
        method: Any = getattr(contestant, part)
        if "budget" in getattr(method, "__dataclass_fields__", ()) and getattr(method, "table", None) is None:
            if not isinstance(budgets, list | tuple | range):
                raise CogfitError(f"budgets must be a list of numbers, not {budgets!r}.")
            sizes = sorted({whole_number("A budget", budget, 1, 10**11) for budget in budgets})
            changes: list[dict[str, Any]] = [
                {part: dataclasses.replace(method, budget=it), "budget": it} for it in sizes
            ]
            return [dataclasses.replace(contestant, **change) for change in changes]
    return [contestant]
