"""One declaration for several models of the same task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import pandas as pd

from cogfit.errors import DataError, ModelError, listed
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model
from cogfit.model.design_rules import Advised
from cogfit.model.from_data import FromData
from cogfit.model.members import MODEL, ModelChoice, own, prefixed
from cogfit.model.structure import same, structure_of
from cogfit.model.trained import TrainedRange

Members = Mapping[str, BaseModel]


def shared_declaration(members: Members, choice: ModelChoice, combine: Callable[[Members], Any]) -> dict[str, Any]:
    """Return the arguments of a model that stands for any of these. `combine` makes such a model from members."""
    _check_same_task(members)
    everyone = list(members.values())
    codes = ", ".join(f"{code} = {label}" for code, label in enumerate(members))
    discrepancies = {member.discrepancy for member in everyone}
    return everyone[0].declaration.arguments(
        priors={MODEL: choice} | _by_member(members, lambda member: member.priors),
        fixed=_by_member(members, lambda member: member.fixed),
        fixed_discrete=list(_by_member(members, lambda member: dict.fromkeys(member.fixed_discrete))),
        units={MODEL: f"({codes})"} | _by_member(members, lambda member: member.units),
        designs={name: space for member in everyone for name, space in member.designs.items()},
        absent={name: rule for member in everyone for name, rule in member.absent.items()},
        optional=[name for name in everyone[0].outcomes if all(name in member.optional for member in everyone)],
        summaries=_summaries(everyone),
        discrepancy=discrepancies.pop() if len(discrepancies) == 1 else None,
        exchangeable=list(_by_member(members, lambda member: dict.fromkeys(member.exchangeable))),
        allowed=_allowed(everyone),
        cost=next((member.cost for member in everyone if member.cost), None),
        from_data=_from_data(members, combine),
        trained_range=_trained_range(members),
        caveats=list(dict.fromkeys(caveat for member in everyone for caveat in member.caveats)),
        learned=" ".join(f"For {label}: {member.learned}" for label, member in members.items() if member.learned),
        user_policy=" ".join(f"For {label}: {it.user_policy}" for label, it in members.items() if it.user_policy),
        policies={},
        method=None,
        after_edit=None,
    )


def shared_reset(members: Members) -> str | None:
    """Return the column on which the states start again."""
    compiled = {label: member for label, member in members.items() if isinstance(member, Model)}
    columns = {label: member.reset_on for label, member in compiled.items() if not member.independent_trials}
    if len(set(columns.values())) > 1:
        each = ", ".join(f"{label} on {column or 'none'}" for label, column in columns.items())
        raise ModelError(f"The members' states must start again on the same column, but they do so: {each}.")
    return next(iter(columns.values()), None)


def _by_member(members: Members, values: Callable[[BaseModel], Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for label, it in members.items() for name, value in prefixed(label, values(it)).items()}


def _check_same_task(members: Members) -> None:
    """A member may ignore a design. Apart from that, they must agree on what a trial is."""
    (first, model), *others = members.items()
    for label, member in others:
        if set(member.outcomes) != set(model.outcomes):
            raise ModelError(
                f"The members must have the same outcomes, but {first} has {listed(model.outcomes)} and {label} has "
                f"{listed(member.outcomes)}."
            )
    seen: dict[str, tuple[str, Any]] = {}
    for label, member in members.items():
        for key, part in structure_of(member).items():
            if key.partition("/")[0] in ("design", "outcome", "absent"):
                other, theirs = seen.setdefault(key, (label, part))
                if not same(theirs.value, part.value):
                    raise ModelError(
                        f"The members must agree on {part.title}, but in {other} it is {theirs.text}, and in {label} "
                        f"{part.text}. Declare it alike in both, with the same unit and scale."
                    )
    for name in {name for member in members.values() for name in member.absences}:
        having = [label for label, member in members.items() if name in member.designs or name in member.outcomes]
        if lacking := [label for label in having if name not in members[label].absences]:
            raise ModelError(f"The members must agree on when {name} is absent, but {listed(lacking)} has no rule.")


def _allowed(members: list[BaseModel]) -> Callable[..., Any] | None:
    """A design must be one that every member allows."""
    rules = list(dict.fromkeys(member.allowed for member in members if member.allowed))
    if not rules:
        return None

    def by_all(design: Any) -> Any:
        return reduce(and_, [rule(design) for rule in rules])

    return Advised(by_all) if all(isinstance(rule, Advised) for rule in rules) else by_all


def _summaries(members: list[BaseModel]) -> Any:
    """All that any member asks for. The defaults serve where the members ask in different ways, or one does not ask."""
    each: list[Any] = [member.summaries for member in members]
    if all(map(callable, each)):
        return each[0] if len(set(each)) == 1 else _AllSummaries(each)
    if all(isinstance(named, list | tuple) for named in each):
        return list(dict.fromkeys(statistic for named in each for statistic in named))
    return None


@dataclass(frozen=True, eq=False)
class _AllSummaries:
    """Members that give a summary the same name are taken to mean the same by it."""

    functions: list[Callable[..., Mapping[str, Any]]]

    def __call__(self, outcomes: Any, designs: Any) -> dict[str, Any]:
        return {name: value for function in self.functions for name, value in function(outcomes, designs).items()}


def _trained_range(members: Members) -> TrainedRange | None:
    ranges = {label: member.trained_range for label, member in members.items() if member.trained_range}
    if not ranges:
        return None
    limits: dict[str, tuple[Any, Any]] = {}
    for label, found in ranges.items():
        for name, (low, high) in found.limits.items():
            key = name if name in members[label].designs else f"{label}.{name}"
            lowest, highest = limits.get(key, (low, high))
            limits[key] = np.maximum(low, lowest), np.minimum(high, highest)
    longest = min((found.longest for found in ranges.values() if found.longest is not None), default=None)
    return TrainedRange(limits, next(iter(ranges.values())).trained, longest)


def _from_data(members: Members, combine: Callable[[Members], Any]) -> FromData | None:
    """Each member suits itself to the data, and its options are called `member.option`."""
    hooks = {label: member.from_data for label, member in members.items() if member.from_data}
    if not hooks:
        return None

    def remake(**options: Any) -> Any:
        given = {name: value for name, value in options.items() if value is not None}
        return combine({label: member.with_options(own(label, given)) for label, member in members.items()})

    def infer(trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
        found = [prefixed(label, hook.infer(trials, others)) for label, hook in hooks.items()]
        return {name: value for part in found for name, value in part.items()}

    def complete(trials: pd.DataFrame) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for label, hook in hooks.items():
            for name, values in (hook.complete(trials) if hook.complete else {}).items():
                if not pd.Series(columns.setdefault(name, values)).equals(pd.Series(values)):
                    raise DataError(f"{label} works out other values of {name} from these data than another member.")
        return columns

    return FromData(
        options={name: it for label, hook in hooks.items() for name, it in prefixed(label, hook.options).items()},
        remake=remake,
        infer=infer,
        complete=complete if any(hook.complete for hook in hooks.values()) else None,
        columns={name: space for hook in hooks.values() for name, space in hook.columns.items()},
        supplies=tuple(dict.fromkeys(name for hook in hooks.values() for name in hook.supplies)),
    )
