"""`read`: from files or DataFrames to data that have been checked against a model."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.aggregates import Aggregates
from cogfit.data.cells import Cells
from cogfit.data.columns import check_options, known_names, match, missing_column, person_column, reported_columns
from cogfit.data.dataset import Data
from cogfit.data.numbers import text_of
from cogfit.data.options import ReadOptions
from cogfit.data.tables import Source, plain, read_table
from cogfit.data.trials import Trials
from cogfit.errors import DataError, counted, listed, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PEOPLE = 8


def read(model: BaseModel, data: Source | Sequence[Source], **options: Any) -> Data:
    """Read a trial table or an aggregate table, from a DataFrame, CSV, TSV or xlsx, or a list of them.

    Several files without a participant column are one person each. See `ReadOptions` for the options.
    """
    known = [item.name for item in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise DataError(
                f"There is no option {name!r}.{suggestion(name, known)} Those for reading are: {listed(known)}."
            )
    reader = _Reader(model, ReadOptions(**options))
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or not all(isinstance(source, pd.DataFrame | str | os.PathLike) for source in sources):
        raise DataError(f"data must be a DataFrame, a file's path, or a list of them, not {type(data).__name__}.")
    return reader.finish([reader.part(source, name) for source, name in zip(sources, _names(sources), strict=True)])


class _Reader:
    """Reads one source after another, and keeps the account."""

    def __init__(self, model: BaseModel, options: ReadOptions) -> None:
        check_options(model, options)
        self.model, self.options = model, options
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.left_out = 0
        self.recorded: list[str] | None = None

    def part(self, source: Source, default_person: str) -> Trials | Aggregates:
        model, options = self.model, self.options
        table = read_table(source, [*known_names(model), *options.columns.values()], options.sheet)
        table, positions = match(table, model, options)
        cells = Cells(table, positions, options, self.notes)
        aggregate = self._shape(cells)
        wanted, looked_at = cells.selected()
        self.left_out += int((~wanted).sum())
        chosen_by = [name for name in model.outcomes if positions.get(name) in looked_at]
        if chosen_by and not wanted.all():
            self.warnings.append(
                f"Rows were left out by their {listed(chosen_by)}, but the model does not know of that cut, so "
                "the estimates may be biased. Prefer a model that can produce such trials."
            )
        if "participant" not in positions:
            found = person_column(table.take(wanted), set(positions.values()), options.pool)
            positions |= {} if found is None else {"participant": found}
        self._note_columns(cells.take(wanted), looked_at)
        if aggregate or model.independent_trials:
            cells, wanted = cells.take(wanted), wanted[wanted]
        people = (
            cells.labels("participant", wanted)
            if "participant" in positions
            else np.full(len(wanted), default_person, object)
        )
        return Aggregates.read(cells, model, people) if aggregate else Trials.read(cells, model, people, wanted)

    def finish(self, parts: list[Any]) -> Data:
        model, table = self.model, type(parts[0]).join(parts)
        if not table.usable.any():
            reason = (
                f"--where {self.options.where!r} leaves no rows"
                if self.left_out
                else "Every trial was lost, which leaves nothing"
            )
            raise DataError(f"{reason} to fit.")
        groups = {
            str(label): np.asarray(rows)
            for label, rows in pd.Series(table.people).groupby(table.people, sort=False).indices.items()
        }
        usable = table.usable
        empty = [label for label, rows in groups.items() if not usable[rows].any()]
        people = {label: rows for label, rows in sorted(groups.items(), key=lambda it: it[1][0]) if label not in empty}
        pooled = self.options.pool and len(people) > 1
        lead = [
            f"Read {table.account()}"
            + (
                f" of {len(people):,} people, {'pooled' if pooled else 'each fitted alone'}."
                if len(people) > 1
                else "."
            )
        ]
        kept = (
            ""
            if model.independent_trials or isinstance(table, Aggregates)
            else " Those that are trials still update the state."
        )
        lead.append(
            f"Rows left out: {self.left_out:,}, by {self.options.where}.{kept}"
            if self.left_out
            else "Rows left out: none."
        )
        if empty:
            lead.append(f"No trials are left to fit for: {listed(empty)}.")
        if pooled and len(people) < FEW_PEOPLE:
            self.warnings.append(
                f"Only {len(people)} people are pooled. That says little about how people differ, so the "
                "intervals may be too narrow."
            )
        if isinstance(table, Aggregates) and not model.independent_trials:
            order = "each row as a block of its own" if model.reset_on else "the rows one after another"
            text = f"An aggregate table does not give the order of trials, so the model runs {order}."
            (self.warnings if isinstance(model, Model) else self.notes).append(text)
        numbered = all(
            label.lstrip("-").isdecimal() and len(label) < 19 and str(int(label)) == label for label in people
        )
        named: dict[str | int | None, np.ndarray] = {
            int(label) if numbered else label: rows for label, rows in people.items()
        }
        datasets = table.datasets(
            model, {None: np.concatenate(list(people.values()))} if pooled or len(people) == 1 else named
        )
        for dataset in datasets if model.trained_range else []:
            model.trained_range.check_values(dataset.schedule.designs)  # type: ignore[union-attr]
        notes = tuple(dict.fromkeys(lead + self.notes))
        return Data(tuple(datasets), notes, tuple(dict.fromkeys(self.warnings)), frozenset(self.options.units))

    def _shape(self, cells: Cells) -> bool:
        """Check that the needed columns are there, and say whether the table is an aggregate one."""
        model, table, positions = self.model, cells.table, cells.positions
        reported = reported_columns(model)
        recorded = [name for name in model.outcomes if name in positions]
        statistics = [name for name in reported if name in positions and name not in model.designs]
        aggregate = not recorded or any(name in self.options.columns for name in statistics)
        if aggregate and not statistics:
            first = next(iter(model.outcomes))
            what = f"an outcome ({listed(model.outcomes)}), or for a statistic of one such as {next(iter(reported))}"
            raise missing_column(table, what, first, list(positions.values()))
        block = [model.reset_on] if model.reset_on and not aggregate else []
        for name in [*model.designs, *block]:
            if name not in positions:
                raise missing_column(
                    table,
                    f"the {'design' if name in model.designs else 'block'} {name!r}",
                    name,
                    list(positions.values()),
                )
        used = [column for name in statistics for column in (name, f"{name}_se")] + ["n"] if aggregate else recorded
        for name in set(positions) - {"participant", *model.designs, *block, *used}:
            if not (aggregate and name.endswith("_se")):
                del positions[name]
        outcomes = (
            [name for name in model.outcomes if any(reported[s].outcome == name for s in statistics)]
            if aggregate
            else recorded
        )
        shape = ["aggregates"] if aggregate else recorded
        if self.recorded not in (None, shape):
            raise DataError(
                f"{table.source} holds {listed(shape)}, but an earlier file holds {listed(self.recorded or [])}."
            )
        self.recorded = shape
        if absent := [name for name in model.outcomes if name not in outcomes]:
            self.notes.append(f"Outcomes not in the data, and so not fitted: {listed(absent)}.")
        return aggregate

    def _note_columns(self, cells: Cells, looked_at: set[int]) -> None:
        table, ignored = cells.table, []
        held = {plain(name): name for name in self.model.fixed}
        renamed = [f"{name} from {table.header[i]!r}" for name, i in cells.positions.items() if table.header[i] != name]
        self.notes += [f"Columns taken: {listed(renamed, 40)}."] if renamed else []
        self.notes += [f"Constant {name} = {value}." for name, value in self.options.constants.items()]
        for position, name in enumerate(table.header):
            if position in cells.positions.values() or position in looked_at:
                continue
            values = {text_of(cell) for cell in pd.unique(table.columns[position]).tolist()}
            if plain(name) in held and len(values) > 1:
                raise DataError(
                    f"The model holds {held[plain(name)]} fixed, but the column {name!r} of {table.source} has "
                    f"{len(values)} values. Fit one value's rows at a time with --where and --fix, or make it a design."
                )
            if name or values != {""}:
                ignored.append(f"{name or 'one with no name'} ({counted(len(values), 'value')})")
        self.notes.append(f"Columns ignored: {listed(ignored, 40)}.")


def _names(sources: list[Source]) -> list[str]:
    """Whose data each source holds, if it does not say."""
    paths = [Path(source).resolve() for source in sources if not isinstance(source, pd.DataFrame)]
    if len(set(paths)) < len(paths):
        raise DataError(f"The file {next(path for path in paths if paths.count(path) > 1)} is given twice.")
    stems = [str(i + 1) if isinstance(source, pd.DataFrame) else Path(source).stem for i, source in enumerate(sources)]
    return (
        stems
        if len(set(stems)) == len(stems)
        else [stem if isinstance(s, pd.DataFrame) else str(s) for s, stem in zip(sources, stems, strict=True)]
    )
