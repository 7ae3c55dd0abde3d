"""The account of a reading: what was taken, ignored and assumed, as notes and warnings."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from cogfit.data.aggregates import Aggregates
from cogfit.data.numbers import text_of
from cogfit.data.recoding import is_for_missing
from cogfit.data.sheets import Sheet
from cogfit.data.tables import plain
from cogfit.data.trials import Trials
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import DataError, counted, flag, listed
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PEOPLE = 8


def of_gaps(sheets: Sequence[Sheet], table: Trials | Aggregates) -> list[str]:
    """Notes on empty rows and lost trials."""
    empty = sum(sheet.cells.table.empty for sheet in sheets)
    notes = [f"Empty rows passed over: {empty:,}."] if empty else []
    return notes + (table.losses() if isinstance(table, Trials) else [])


def of_reading(
    model: BaseModel, sheets: Sequence[Sheet], table: Trials | Aggregates, people: int
) -> tuple[list[str], list[Diagnostic]]:
    """The other notes, and the warnings."""
    notes: list[str] = []
    warnings = [warning for sheet in sheets for warning in _doubts(model, sheet)]
    if encodings := dict.fromkeys(sheet.cells.table.encoding for sheet in sheets if sheet.cells.table.encoding):
        guessed = set(encodings) - {"utf-8", "utf-16", "utf-32", sheets[0].cells.options.encoding}
        advice = " If letters look wrong, name another with --encoding (encoding=)." if guessed else ""
        notes.append(f"Text encoding: {listed(encodings)}.{advice}")
    for sheet in sheets:
        notes += _columns(model, sheet, table.outcomes if isinstance(table, Trials) else ())
    warnings += _idle_options(model, sheets, notes)
    warnings += _pooling(people) if sheets[0].cells.options.pool else []
    if model.independent_trials:
        return notes, warnings

    if isinstance(table, Aggregates):
        order = "with each row as a block of n trials" if model.reset_on else "as one session, row after row"
        unordered = Diagnostic("trial_order_unknown", order=order)
        if isinstance(model, Model):
            warnings.append(unordered)
        else:
            notes.append(str(unordered))
        return notes, warnings
    if teaching := int((~table.wanted & ~table.lost).sum()):
        notes.append(f"{teaching:,} of the rows left out are trials, which still update the state.")
    if partial := int(table.partial.sum()):
        warnings.append(Diagnostic("partial_trials", count=partial))
    return notes, warnings


def _doubts(model: BaseModel, sheet: Sheet) -> Iterator[Diagnostic]:
    table, positions = sheet.cells.table, sheet.cells.positions
    if len(table.header) == 1 and not sheet.left_out and (gaps := int((np.diff(table.numbers) > 1).sum())):
        yield Diagnostic("column_gaps", source=str(table.source), count=gaps)
    chosen_by = [name for name in model.outcomes if positions.get(name) in sheet.looked_at]
    if chosen_by and sheet.left_out:
        yield Diagnostic("selected_on_outcome", outcomes=chosen_by)


def _columns(model: BaseModel, sheet: Sheet, completed: Iterable[str]) -> Iterator[str]:
    """`completed` has the outcomes once the model has worked out any that it can."""
    cells, table = sheet.cells, sheet.cells.table
    if absent := [name for name in model.outcomes if name not in {*sheet.outcomes, *completed}]:
        yield f"Outcomes not in the data, and so not fitted: {listed(absent)}."
    if renamed := [
        f"{name} from {table.header[it]!r}" for name, it in cells.positions.items() if table.header[it] != name
    ]:
        yield f"Columns taken: {listed(renamed, 40)}."
    yield from (f"Constant {name} = {value}." for name, value in cells.options.constants.items())
    held, ignored = {plain(name): name for name in model.fixed}, []
    for position in sheet.unused():
        name = table.header[position]
        values = {text_of(cell) for cell in pd.unique(table.columns[position][sheet.wanted]).tolist()}
        if plain(name) in held and len(values) > 1:
            raise DataError(
                f"The model holds {held[plain(name)]} fixed, but the column {name!r} of {table.source} has "
                f"{len(values)} values. Fit one value's rows at a time with --where and --fix, or make it a design."
            )
        if name or values != {""}:
            ignored.append(f"{name or 'one with no name'} ({counted(len(values), 'value')})")
    yield f"Columns ignored: {listed(ignored, 40)}."


def _idle_options(model: BaseModel, sheets: Sequence[Sheet], notes: list[str]) -> Iterator[Diagnostic]:
    """A warning for each option that changed nothing. A map for missing values that has none to fill gets a note."""
    options = sheets[0].cells.options
    for name, pairs in options.maps.items():
        matched = set().union(*(sheet.cells.matched.get(name, ()) for sheet in sheets))
        for key in (key for key in pairs if key not in matched):
            option = flag("--map", f"{name}:{text_of(key)}={text_of(pairs[key])}")
            if is_for_missing(key):
                notes.append(f"{option} matches no cell of {name}.")
            else:
                yield Diagnostic("unmatched_map", option=option, column=name)
    for name, unit in options.units.items():
        if not any(name in {*sheet.cells.positions, *sheet.outcomes} for sheet in sheets):
            option = flag("--unit", f"{name}={unit}")
            yield Diagnostic("unused_option", option=option, reason=f"the data have no column for {name}")
    if options.if_missing and sheets[0].aggregate:
        yield Diagnostic("unused_option", option="--if-missing", reason="an aggregate table has no trials")
    if options.blocks and not model.reset_on:
        reason = f"{model.name} has no state that starts again in each block"
        yield Diagnostic("unused_option", option="--blocks", reason=reason)
    if options.sheet is not None and all(sheet.cells.table.encoding for sheet in sheets):
        yield Diagnostic("unused_option", option="--sheet", reason="a text file has no sheets")


def _pooling(people: int) -> Iterator[Diagnostic]:
    if people == 1:
        yield Diagnostic("pooled_as_one")
    elif people < FEW_PEOPLE:
        yield Diagnostic("few_pooled", people=people)
