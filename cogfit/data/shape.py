"""Telling a trial table from an aggregate one, and checking that it has the columns which its shape needs."""

import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.columns import PEOPLE_COUNT, count_column, missing_column, optional_columns, reported_columns
from cogfit.data.gaps import derivable
from cogfit.data.spare import spared
from cogfit.data.tables import plain
from cogfit.errors import DataError, flag, listed
from cogfit.model.base import BaseModel
from cogfit.model.sequences import sequences


def shape_of(cells: Cells, model: BaseModel) -> tuple[bool, list[str]]:
    """Whether the table is an aggregate one, and the outcomes that it holds. Unused columns are unmatched."""
    table, positions, reported = cells.table, cells.positions, reported_columns(model)
    recorded = [name for name in model.outcomes if name in positions]
    statistics = [name for name in reported if name in positions and name not in {*model.designs, *model.outcomes}]
    aggregate = not recorded or any(name in cells.options.columns for name in statistics)
    if aggregate and not statistics:
        what = f"an outcome ({listed(model.outcomes)})"
        what += f", or for a statistic of one such as {next(iter(reported))}" if reported else ""
        raise missing_column(table, what, next(iter(model.outcomes)), list(positions.values()))
    block = [model.reset_on] if model.reset_on and not aggregate else []
    supplied = model.from_data.supplies if model.from_data and not aggregate else ()
    lacking = [name for name in model.designs if name not in (*positions, *supplied)]
    spare = () if aggregate else spared(model, lacking).designs
    for name in [*model.designs, *block]:
        if name not in (*positions, *supplied, *spare):
            what = f"the {'design' if name in model.designs else 'block'} {name!r}"
            raise missing_column(table, what, name, list(positions.values()))
    if aggregate:
        _refuse_stray_errors(cells, model)
        used = [*statistics, *(f"{name}_{kind}" for name in reported for kind in ("se", "sd")), count_column(model)]
        # With standard errors and no SDs across people, or with several values, it is not a count that is needed.
        has = {kind: any(f"{name}_{kind}" in positions for name in statistics) for kind in ("se", "sd")}
        constant = PEOPLE_COUNT in positions and len(pd.unique(table.columns[positions[PEOPLE_COUNT]])) == 1
        used += [PEOPLE_COUNT] if has["sd"] or (constant and not has["se"]) else []
        recorded = [name for name in model.outcomes if any(reported[it].outcome == name for it in statistics)]
    else:
        _refuse_hidden_aggregates(cells, model, recorded, statistics)
        used = recorded
        lengths = {space.length for name, space in sequences(model.outcomes).items() if name in recorded}
        derived = {cause for cause, name in derivable(model).items() if name in used}
        recorded = [name for name in model.outcomes if name in {*used, *lengths, *derived}]
        for name, absence in model.absences.items():
            if name in recorded and absence.cause not in (*recorded, *model.designs):
                what = f"{absence.cause}, which says when there is no {name}"
                raise missing_column(table, what, absence.cause, list(positions.values()))
    for name in set(positions) - {"participant", *model.designs, *optional_columns(model), *block, *used}:
        del positions[name]
    return aggregate, recorded


def _refuse_hidden_aggregates(cells: Cells, model: BaseModel, recorded: list[str], statistics: list[str]) -> None:
    """A column `rt` beside `n` or `rt_sd` is more likely a mean than a trial."""
    signs, count = list(statistics), count_column(model)
    if count in cells.positions:
        values = pd.to_numeric(pd.Series(cells.table.columns[cells.positions[count]]), errors="coerce")
        numbers_the_trials = values.min() <= 1 and (values.diff() == 1).mean() >= 0.5
        signs += [count] if values.max() > 1 and not numbers_the_trials else []
    name = recorded[0]
    header = cells.table.header[cells.positions[name]]
    if signs and plain(cells.options.columns.get(name, "")) != plain(name):
        raise DataError(
            f"{cells.table.source} has {header!r}, as a table of trials would, but also {listed(signs)}, as an "
            f"aggregate table would. If each row is a condition, put its mean or proportion under the name {name}_mean "
            f"({flag('--column', f'{name}_mean={header}')}). If each row is one trial, "
            + (
                f"confirm that with {flag('--column', f'{name}={name}')}."
                if plain(header) == plain(name)
                else f"remove {listed(signs)}."
            )
        )


def _refuse_stray_errors(cells: Cells, model: BaseModel) -> None:
    """Ignoring a standard error would leave `n` to set the weight, and the intervals too narrow."""
    for position, header in enumerate(cells.table.header):
        for name in model.outcomes:
            stray = plain(header) in {plain(f"{name}_se"), plain(f"{name}_sem"), plain(f"{name}_mean_sem"), "se", "sem"}
            unclaimed = position not in cells.positions.values() and f"{name}_mean_se" not in cells.positions
            if stray and unclaimed and f"{name}_mean" in cells.positions:
                raise DataError(
                    f"The column {header!r} of {cells.table.source} looks like a standard error. Say whose, as in "
                    f"{flag('--column', f'{name}_mean_se={header}')}, or remove it."
                )
