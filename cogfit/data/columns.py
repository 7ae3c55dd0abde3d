"""Matching a table's header to the names that a model knows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cogfit.data.numbers import text_of
from cogfit.data.options import ReadOptions
from cogfit.data.tables import Table, plain
from cogfit.data.vectors import find_vector
from cogfit.errors import DataError, flag, listed, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.sequences import code_shape, sequences
from cogfit.model.spaces import Binary, Choice, Circular, Space

PEOPLE_COUNT = "participants"
"""The column of an aggregate table that says how many people its SDs across people are of."""


@dataclass(frozen=True)
class Reported:
    """A statistic that an aggregate table may hold. `level` is the code whose share or count it gives."""

    outcome: str
    statistic: str
    level: float | None = None


def reported_columns(model: BaseModel) -> dict[str, Reported]:
    """Every statistic's column name."""
    names: dict[str, Reported] = {}
    for name, space in model.outcomes.items():
        if isinstance(space, Binary):
            names |= {f"{name}_{kind}": Reported(name, kind, 1) for kind in ("mean", "count")}
            names[f"{name}_sd"] = Reported(name, "sd")
        elif not (isinstance(space, Choice) and space.labelled) and not (
            code_shape(space) or isinstance(space, Circular)
        ):
            names |= {f"{name}_{kind}": Reported(name, kind) for kind in ("mean", "sd", "median")}
        if isinstance(space, Choice):
            for option, code in zip(space.options, space.codes, strict=True):
                names |= {f"{name}_{option}_{kind}": Reported(name, kind, code) for kind in ("mean", "count")}
    return names


def count_column(model: BaseModel) -> str:
    """The name of an aggregate table's trial counts: `n`, unless the model has one of its own, as n-back has."""
    return "n_trials" if "n" in {*model.designs, *model.outcomes} else "n"


def known_names(model: BaseModel) -> list[str]:
    """Every column name that means something to this model."""
    statistics = [column for name in reported_columns(model) for column in (name, f"{name}_se", f"{name}_sd")]
    block = [model.reset_on] if model.reset_on else []
    variables = [*model.designs, *optional_columns(model), *model.outcomes]
    return list(dict.fromkeys(["participant", *block, *variables, count_column(model), PEOPLE_COUNT, *statistics]))


def optional_columns(model: BaseModel) -> dict[str, Space]:
    """The columns that a table may have, and that are not among the model's designs as it stands."""
    columns = model.from_data.columns if model.from_data else {}
    return {name: space for name, space in columns.items() if name not in model.designs}


def check_options(model: BaseModel, options: ReadOptions) -> None:
    """Refuse an option for a name that the model lacks, which would otherwise do nothing."""
    variables = [*model.designs, *optional_columns(model), *model.outcomes]
    numbers = [name for name in model.outcomes if name not in sequences(model.outcomes)]
    for option, given, known in (
        ("--column", options.columns, [*known_names(model), *model.vectors]),
        ("--constant", options.constants, known_names(model)),
        ("--unit", options.units, variables),
        ("--map", options.maps, [name for name in variables if name not in sequences(model.outcomes)]),
        ("--if-missing", [it for name, rule in options.if_missing.items() for it in (name, *rule)], numbers),
    ):
        for name in given:
            if name not in known:
                raise DataError(
                    f"{option} names {name!r}, but it takes the model's name first, one of: {listed(known)}."
                    + suggestion(name, known)
                )


def match(table: Table, model: BaseModel, options: ReadOptions) -> tuple[Table, dict[str, int]]:
    """The table with any constants added, and the position of each of the model's names in it."""
    found = {}
    for name, column in options.columns.items():
        if name in model.vectors:
            continue
        position = find(table, text_of(column), set(), exactly=False)
        if position is None:
            raise DataError(
                f"{table.source} has no column {column!r}. It has: {listed(table.header, 40)}."
                + suggestion(str(column), table.header)
            )
        found[name] = position
    for name, elements in model.vectors.items():
        if found.keys().isdisjoint(elements):
            # A column with another of the model's names, as x1 may be, is not one of x's.
            others = set(known_names(model)) - set(elements)
            taken = {*found.values(), *(place for place, text in enumerate(table.header) if text in others)}
            table, positions = find_vector(table, name, elements, options.columns.get(name), taken)
            found |= positions
    for exactly in (True, False):
        for name in known_names(model):
            position = None if name in found else find(table, name, set(found.values()), exactly)
            if position is not None:
                found[name] = position
    for name, value in options.constants.items():
        if name in found:
            raise DataError(f"{table.source} already has a column for {name}, so it cannot also be a constant.")
        # A flag's number is not written the way that the file's are.
        with suppress(ValueError, TypeError):
            value = float(value)
        found[name] = len(table.header)
        table = table.with_column(name, np.full(len(table.numbers), value, object))
    for elements in model.vectors.values():
        # A vector's last columns may be left out where they are absent on every trial, which is checked later.
        for name in elements if elements[0] in found else ():
            if name not in found and name in model.absences:
                found[name] = len(table.header)
                table = table.with_column(name, np.full(len(table.numbers), "", object))
    return table, found


def missing_column(table: Table, what: str, name: str, used: Sequence[int]) -> DataError:
    """The error for a column that a fit needs."""
    others = [header for position, header in enumerate(table.header) if position not in used]
    return DataError(
        f"{table.source} has no column for {what}. It has: {listed(table.header, 40)}.{suggestion(name, others)} "
        f"Name the column with {flag('--column', f'{name}=COLUMN')} (columns=), or give one value with "
        f"{flag('--constant', f'{name}=VALUE')} (constants=)."
    )


def find(table: Table, name: str, taken: set[int], exactly: bool) -> int | None:
    """The position of the one column with this name, if there is one."""
    free = [position for position in range(len(table.header)) if position not in taken]
    matches = [position for position in free if table.header[position] == name]
    if not matches and not exactly:
        matches = [position for position in free if plain(table.header[position]) == plain(name)]
    if len(matches) > 1:
        raise DataError(f"{table.source} has {len(matches)} columns called {name!r}. Rename all but one.")
    return matches[0] if matches else None
