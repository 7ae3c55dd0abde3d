"""`read`: from files or DataFrames to data that have been checked against a model."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.aggregates import Aggregates
from cogfit.data.cells import Cells
from cogfit.data.columns import check_options, known_names, match
from cogfit.data.dataset import Data
from cogfit.data.logs import POLICY_COLUMN, TRIAL_COLUMN, is_log, policies_in
from cogfit.data.numbers import text_of
from cogfit.data.options import ReadOptions
from cogfit.data.people import person_column
from cogfit.data.selection import Selection
from cogfit.data.shape import shape_of
from cogfit.data.tables import Source, plain, read_table
from cogfit.data.trials import Trials
from cogfit.errors import CogfitError, DataError, counted, listed, suggestion
from cogfit.model.base import BaseModel
from cogfit.model.compiled import Model

FEW_PEOPLE = 8


def read(model: BaseModel, data: Source | Sequence[Source], **options: Any) -> Data:
    """Read a trial table or an aggregate table, from a DataFrame, CSV, TSV, xlsx or JSON, or a list of them.

    Several files without a participant column are one person each. See `ReadOptions` for the options.
    """
    reader, sources = _Reader(model, checked_options(options)), sources_of(data)
    return reader.finish([reader.part(source, name) for source, name in zip(sources, _names(sources), strict=True)])


def checked_options(options: Mapping[str, Any]) -> ReadOptions:
    """Refuse an option that there is not."""
    known = [item.name for item in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise DataError(
                f"There is no option {name!r}.{suggestion(name, known)} Those for reading are: {listed(known)}."
            )
    return ReadOptions(**options)


def sources_of(data: Source | Sequence[Source]) -> list[Source]:
    """One source or several, as a list."""
    sources: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or not all(isinstance(source, pd.DataFrame | str | os.PathLike) for source in sources):
        raise DataError(f"data must be a DataFrame, a file's path, or a list of them, not {type(data).__name__}.")
    return sources


def as_data(model: BaseModel, data: Source | Sequence[Source] | Data, options: Mapping[str, Any]) -> Data:
    """Read data, unless they have been read."""
    if not isinstance(data, Data):
        return read(model, data, **options)
    if checked_options(options) != ReadOptions():
        raise CogfitError(f"These data have been read already, so give {', '.join(options)} to cogfit.read.")
    return data


class _Reader:
    """Reads one source after another, and keeps the account."""

    def __init__(self, model: BaseModel, options: ReadOptions) -> None:
        check_options(model, options)
        self.model, self.options = model, options
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.selection = Selection(options.where)
        self.empty = 0
        self.held: list[str] = []
        self.policies: list[str] = []

    def part(self, source: Source, default_person: str) -> Trials | Aggregates:
        model = self.model
        table = read_table(source, [*known_names(model), *self.options.columns.values()], self.options.sheet)
        # Where an experiment wrote the table, an empty outcome is a lost trial and no mistake.
        logged = is_log(source) or {POLICY_COLUMN, TRIAL_COLUMN} <= set(map(plain, table.header))
        options = replace(self.options, allow_lost=True) if logged else self.options
        table, positions = match(table, model, options)
        self.empty += table.empty
        cells = Cells(table, positions, options, self.notes)
        aggregate, outcomes = shape_of(cells, model)
        held = ["aggregates"] if aggregate else [name for name in outcomes if name not in model.optional] or outcomes
        if self.held not in ([], held):
            raise DataError(f"{table.source} holds {listed(held)}, but an earlier file holds {listed(self.held)}.")
        self.held = held
        if absent := [name for name in model.outcomes if name not in outcomes]:
            self.notes.append(f"Outcomes not in the data, and so not fitted: {listed(absent)}.")
        if len(table.header) == 1 and (gaps := int((np.diff(table.numbers) > 1).sum())):
            self.warnings.append(
                f"{table.source} has {counted(gaps, 'gap')} in its one column, taken as empty rows and not as "
                "lost trials."
            )
        wanted, looked_at = self.selection.apply(cells)
        chosen_by = [name for name in model.outcomes if positions.get(name) in looked_at]
        if chosen_by and not wanted.all():
            self.warnings.append(
                f"Rows were left out by their {listed(chosen_by)}, but the model does not know of that cut, so "
                "the estimates may be biased. Prefer a model that can produce such trials."
            )
        marks = {plain(name): i for i, name in enumerate(table.header) if plain(name) in (POLICY_COLUMN, TRIAL_COLUMN)}
        looked_at = looked_at | set(marks.values())
        if "participant" not in positions:
            found = person_column(table.take(wanted), set(positions.values()), options.pool, aggregate)
            positions |= {} if found is None else {"participant": found}
        self._note_columns(cells.take(wanted), looked_at)
        if aggregate or model.independent_trials:
            cells, wanted = cells.take(wanted), wanted[wanted]
        people = (
            cells.labels("participant", wanted)
            if "participant" in positions
            else np.full(len(wanted), default_person, object)
        )
        if POLICY_COLUMN in marks:
            texts = {name: [text_of(cell) for cell in cells.table.columns[i][wanted]] for name, i in marks.items()}
            self.policies += policies_in(texts[POLICY_COLUMN], texts.get(TRIAL_COLUMN), people[wanted].tolist())
        return Aggregates.read(cells, model, people) if aggregate else Trials.read(cells, model, people, wanted)

    def finish(self, parts: list[Any]) -> Data:
        model, table, left_out = self.model, type(parts[0]).join(parts), self.selection.account()
        if isinstance(table, Trials) and (patchy := table.patchy(model)):
            self.notes.append(f"Optional outcomes that only some trials have, and so not fitted: {listed(patchy)}.")
            table = replace(table, outcomes={n: codes for n, codes in table.outcomes.items() if n not in patchy})
        usable = table.usable
        if not usable.any():
            lost = "Every trial was lost, which leaves nothing to fit."
            raise DataError(
                f"--where {self.options.where!r} leaves no rows to fit." if self.selection.left_out else lost
            )
        rows_of = pd.Series(table.people).groupby(table.people, sort=False).indices
        everyone = {str(label): np.asarray(rows_of[label]) for label in pd.unique(table.people)}
        people = {label: rows for label, rows in everyone.items() if usable[rows].any()}
        if len(people) < len(everyone):
            self.notes.append(
                f"No trials are left to fit for: {listed(label for label in everyone if label not in people)}."
            )
        self._note_assumptions(table, len(people))
        if self.options.pool or len(people) == 1:
            datasets = table.datasets(model, {None: np.concatenate(list(people.values()))})
        else:
            numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in people)
            datasets = table.datasets(
                model, {int(label) if numbered else label: rows for label, rows in people.items()}
            )
        if model.trained_range:
            for dataset in datasets:
                model.trained_range.check_schedule(dataset.schedule)
        whose = f" of {len(people):,} people, {'pooled' if self.options.pool else 'each fitted alone'}"
        self.notes += [f"Designs chosen by: {listed(dict.fromkeys(self.policies))}."] if self.policies else []
        gaps = [
            *([f"Empty rows passed over: {self.empty:,}."] * bool(self.empty)),
            *(table.gaps() if isinstance(table, Trials) else []),
        ]
        notes = [f"Read {table.account()}{whose if len(people) > 1 else ''}.", left_out, *gaps, *self.notes]
        return Data(
            tuple(datasets),
            tuple(dict.fromkeys(notes)),
            tuple(dict.fromkeys(self.warnings)),
            frozenset(self.options.units),
            tuple(dict.fromkeys(self.policies)),
        )

    def _note_assumptions(self, table: Trials | Aggregates, people: int) -> None:
        if self.options.pool and people == 1:
            self.warnings.append(
                "Pooling was asked for, but nothing tells people apart, so the data count as one person's. If they "
                "are not, the intervals are too narrow: say who is who with --column participant=COLUMN."
            )
        elif self.options.pool and people < FEW_PEOPLE:
            self.warnings.append(
                f"Only {people} people are pooled. That says little about how people differ, so the intervals may "
                "be too narrow."
            )
        if self.model.independent_trials:
            return
        if isinstance(table, Aggregates):
            order = "with each row as a block of n trials" if self.model.reset_on else "as one session, row after row"
            text = f"An aggregate table does not give the order of trials, so it is run {order}."
            (self.warnings if isinstance(self.model, Model) else self.notes).append(text)
            return
        if teaching := int((~table.wanted & ~table.lost).sum()):
            self.notes.append(f"{teaching:,} of the rows left out are trials, which still update the state.")
        if partial := int(table.partial.sum()):
            self.warnings.append(
                f"{counted(partial, 'trial')} had some outcomes but not all, and could not update the state. If "
                "the person learned from them, fill in the missing values with --map and leave the rows out with "
                "--where."
            )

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
