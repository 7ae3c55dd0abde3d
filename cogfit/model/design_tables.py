"""Tables of trials to run: drawn at random, or a user's own turned into codes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from cogfit.errors import ModelError, listed
from cogfit.model.absence import Absences
from cogfit.model.design_rules import DesignRules, exact_codes
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.spaces import Choice, Circular, Space, Spaces, decoded, typed, without_range
from cogfit.model.vectors import numbered_columns, vectors_among


def random_table(rules: DesignRules, reset_on: str | None, trials: int, seed: int) -> pd.DataFrame:
    """Return random trials. If the block is a design, each block's trials are together."""
    with jax.enable_x64(True):
        codes = rules.session(jax.random.key(seed), trials)
    columns = {name: decoded(space, exact_codes(space, codes[name])) for name, space in rules.spaces.items()}
    if rules.allowed and reset_on in columns:
        # The rule may tie a design to its block, so whole trials are sorted.
        order = np.argsort(columns[str(reset_on)], kind="stable")
        columns = {name: values[order] for name, values in columns.items()}
    elif reset_on:
        columns[reset_on] = np.sort(columns.get(reset_on, np.ones(trials, int)))
    return pd.DataFrame(columns, index=range(trials))


def design_table(spaces: Spaces, designs: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Return a user's designs as a table with a column for each element of a vector.

    A vector may be given as an array with a row for each trial, as a list in each cell, or as numbered columns.
    """
    vectors = vectors_among(spaces)
    if isinstance(designs, Mapping):
        designs = {name: list(values) if name in vectors else values for name, values in designs.items()}
    table = pd.DataFrame(designs)
    for name, elements in vectors.items():
        if all(element in table for element in elements):
            continue
        if name in table:
            table = table.assign(**_split(name, elements, table[name]))
        else:
            positions = numbered_columns(name, elements, list(map(str, table.columns)))
            table = table.assign(**{element: table.iloc[:, position] for element, position in positions.items()})
    return table


def schedule_of(spaces: Spaces, absences: Absences, reset_on: str | None, table: pd.DataFrame) -> Schedule:
    """Return the schedule for a clean table of designs."""
    table = design_table(spaces, table)
    for name in [*spaces, *([reset_on] if reset_on else [])]:
        if name not in table:
            raise ModelError(f"designs has no column {name!r}. It has: {listed(table.columns)}.")
    designs: Columns = {}
    # A design that may be absent comes after the one that says when.
    for name, space in sorted(spaces.items(), key=lambda pair: pair[0] in absences):
        codes = _codes(space, table[name])
        if absence := absences.get(name):
            codes = np.where(absence.holds(designs), absence.stand_in, codes)
        valid = without_range(space).contains(codes)
        if not valid.all():
            row = int(np.argmin(valid))
            raise ModelError(
                f"Row {row + 1} of designs has {name} = {table[name].iloc[row]}, but it must be {without_range(space)}."
            )
        designs[name] = typed(space, codes)
    designs = {name: designs[name] for name in spaces}
    return Schedule.of(designs, len(table), blocks=table[reset_on].to_numpy() if reset_on else None)


def _codes(space: Space, column: pd.Series) -> np.ndarray:
    if isinstance(space, Choice) and space.labelled:
        column = column.astype(str).map({label: code for code, label in enumerate(space.options)})
    codes = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return space.recorded(codes) if isinstance(space, Circular) else codes


def _split(name: str, elements: tuple[str, ...], column: pd.Series) -> dict[str, list[Any]]:
    """A short list leaves its last elements empty, as they are where they are absent."""
    rows = []
    for number, cell in enumerate(column, 1):
        if np.ndim(cell) != 1 or len(cell) > len(elements):
            raise ModelError(f"Row {number} of designs has {name} = {cell}, but it must be {len(elements)} values.")
        rows.append([*np.asarray(cell).tolist(), *[None] * (len(elements) - len(cell))])
    return {element: [row[index] for row in rows] for index, element in enumerate(elements)}
