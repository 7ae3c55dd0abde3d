"""`read`: from files or DataFrames to data that have been checked against a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data import account
from cogfit.data.aggregates import Aggregates
from cogfit.data.columns import check_options, optional_columns
from cogfit.data.dataset import Data, Dataset
from cogfit.data.logs import POLICY_COLUMN, TRIAL_COLUMN, policies_in
from cogfit.data.options import ReadOptions, checked_options
from cogfit.data.people import people_of_files, refuse_shared_id, refuse_twins
from cogfit.data.selection import Selection
from cogfit.data.sheets import Sheet
from cogfit.data.sources import sources_of
from cogfit.data.spare import Spared, spared
from cogfit.data.tables import Source
from cogfit.data.trials import Trials
from cogfit.data.vectors import by_element
from cogfit.errors import CogfitError, DataError, flag, listed
from cogfit.model.base import BaseModel


def read(model: BaseModel, data: Source | Sequence[Source], **options: Any) -> Data:
    """Read a trial table or an aggregate table, from a DataFrame, a file, or a list of them.

    Several files without a participant column are one person each. See `ReadOptions` for the options.

    Returns:
        The data, checked against the model, with `notes` on what was read. `fit` takes them in place of the table.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"who": ["Ann", "Ann", "Bo"], "lag": [1, 9, 3], "recalled": [1, 0, 1]})
        >>> data = cogfit.read(cogfit.catalog.retention(), table, columns={"participant": "who"})
        >>> [dataset.participant for dataset in data.datasets]
        ['Ann', 'Bo']
    """
    reader = _Reader(model, sources_of(data), checked_options(options))
    return reader.data(reader.aggregates() if reader.aggregate else reader.trials())


def with_data(
    model: BaseModel, data: Source | Sequence[Source] | Data, options: Mapping[str, Any]
) -> tuple[BaseModel, Data]:
    """The model with any options that the data settle, and the data, which are read unless they have been."""
    if not isinstance(data, Data):
        data = read(model, data, **options)
    elif checked_options(options) != ReadOptions():
        raise CogfitError(f"These data have been read already, so give {', '.join(options)} to cogfit.read.")
    return model.with_options(data.model_options), data


class _Reader:
    """Reads the sources, and keeps the account. Its `model` takes on the options that they settle."""

    def __init__(self, model: BaseModel, sources: list[Source], options: ReadOptions) -> None:
        options = by_element(model.vectors, options)
        check_options(model, options)
        self.model, self.options = model, options
        self.notes: list[str] = []
        self.spared = Spared()
        self.selection = Selection(options.where)
        self.sheets = [Sheet.of(model, source, options, self.selection, self.notes) for source in sources]
        self.left_out = self.selection.account()
        if not any(sheet.wanted.any() for sheet in self.sheets):
            raise DataError(f"--where {options.where!r} leaves no rows to fit.")
        self._check_alike()
        self.aggregate = self.sheets[0].aggregate
        self.people = self._people(sources)
        self.policies = [
            label
            for sheet, people in zip(self.sheets, self.people, strict=True)
            if (labels := sheet.texts(POLICY_COLUMN))
            for label in policies_in(labels, sheet.texts(TRIAL_COLUMN), people[sheet.wanted].tolist())
        ]

    def trials(self) -> Trials:
        trials = Trials.read(self.model, self.sheets, np.concatenate(self.people))
        if self.model.from_data:
            self._settle_options(trials.take(trials.wanted).frame(self.model))
        model, notes = self.model, self.notes
        trials = self._without_spare(trials.completed(model, notes)).checked(model, notes)
        if patchy := trials.patchy(model):
            notes.append(f"Optional outcomes that only some trials have, and so not fitted: {listed(patchy)}.")
            trials = replace(trials, outcomes={n: codes for n, codes in trials.outcomes.items() if n not in patchy})
        return trials.with_numbered_blocks(model, self.options.blocks, notes)

    def aggregates(self) -> Aggregates:
        def read_for(model: BaseModel) -> Aggregates:
            pairs = zip(self.sheets, self.people, strict=True)
            return Aggregates.join([Aggregates.read(sheet.cells, model, people) for sheet, people in pairs])

        if self.model.from_data:
            wider = self.model.with_priors()
            columns = optional_columns(wider).items()
            present = {name: it for name, it in columns if all(name in sheet.cells.positions for sheet in self.sheets)}
            wider.designs = wider.designs | present
            self._settle_options(read_for(wider).frame(wider))
        return read_for(self.model)

    def data(self, table: Trials | Aggregates) -> Data:
        usable = table.usable
        if not usable.any():
            raise DataError("Every trial was lost, which leaves nothing to fit.")
        rows_of = pd.Series(table.people).groupby(table.people, sort=False).indices
        everyone = {str(label): np.asarray(rows_of[label]) for label in pd.unique(table.people)}
        people = {label: rows for label, rows in everyone.items() if usable[rows].any()}
        if len(people) < len(everyone):
            self.notes.append(f"No trials are left to fit for: {listed(it for it in everyone if it not in people)}.")
        datasets = self._datasets(table, people)

        whose = f" of {len(people):,} people, {'pooled' if self.options.pool else 'each with their own parameters'}"
        notes, warnings = account.of_reading(self.model, self.sheets, table, len(people))
        first = [f"Read {table.account()}{whose if len(people) > 1 else ''}.", self.left_out]
        policies = tuple(dict.fromkeys(self.policies))
        last = [f"Designs chosen by: {listed(policies)}."] if policies else []
        return Data(
            tuple(datasets),
            tuple(dict.fromkeys([*first, *account.of_gaps(self.sheets, table), *self.notes, *notes, *last])),
            tuple(dict.fromkeys(warnings)),
            frozenset(self.options.units),
            policies,
            self.model.settled_options,
        )

    def _datasets(self, table: Trials | Aggregates, people: dict[str, np.ndarray]) -> list[Dataset]:
        groups: dict[str | int | None, np.ndarray]
        if self.options.pool or len(people) == 1:
            groups = {None: np.concatenate(list(people.values()))}
        else:
            numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in people)
            groups = {int(label) if numbered else label: rows for label, rows in people.items()}
        datasets = [self.spared.marked(dataset) for dataset in table.datasets(self.model, groups)]
        for dataset in datasets if self.model.trained_range else ():
            self.model.trained_range.check_schedule(dataset.schedule)  # type: ignore[union-attr]
        return datasets

    def _without_spare(self, trials: Trials) -> Trials:
        """The trials with a stand-in for each design that they lack in whole or in part, if a fit can do without it."""
        model, designs = self.model, trials.designs
        gaps = [name for name in designs if name not in model.absences and np.isnan(designs[name][trials.wanted]).any()]
        lacking = [name for name in model.designs if name not in designs or name in gaps]
        if not lacking or set(trials.outcomes) != set(model.outcomes):
            return trials
        self.spared = spared(model, lacking, further=[name for name in designs if name not in model.designs])
        self.notes += self.spared.notes()
        stand_ins = self.spared.stand_ins(model, len(trials.wanted))
        for name in set(stand_ins) & set(model.absences):
            if model.absences[name].cause in designs:
                stand_ins[name][model.absences[name].holds(designs)] = np.nan
        return replace(trials, designs=designs | stand_ins)

    def _check_alike(self) -> None:
        """Every table must be of the same kind, and hold the same outcomes but for optional ones."""

        def held(sheet: Sheet) -> list[str]:
            needed = [name for name in sheet.outcomes if name not in self.model.optional]
            return ["aggregates"] if sheet.aggregate else needed or sheet.outcomes

        for sheet in self.sheets:
            if held(sheet) != held(self.sheets[0]):
                raise DataError(
                    f"{sheet.cells.table.source} holds {listed(held(sheet))}, but an earlier file holds "
                    f"{listed(held(self.sheets[0]))}."
                )

    def _people(self, sources: list[Source]) -> list[np.ndarray]:
        """Each row's person, sheet by sheet."""
        pattern = self.options.file_names
        if pattern is not None and "participant" in {*self.options.columns, *self.options.constants}:
            raise DataError("Say who is who in one way: by --file-names, or by a column or constant for participant.")
        unnamed = [it for it, sheet in enumerate(self.sheets) if pattern or "participant" not in sheet.cells.positions]
        if pattern is None:
            refuse_shared_id([self.sheets[it].cells.table for it in unnamed])
        names = people_of_files(sources, pattern) if unnamed else []
        if len(set(names)) < len(names) or pattern:
            self.notes.append(f"People, from the files' names: {listed(dict.fromkeys(names[it] for it in unnamed))}.")

        found = []
        for number, sheet in enumerate(self.sheets):
            table = sheet.cells.table
            if number not in unnamed:
                found.append(sheet.cells.labels("participant", sheet.wanted))
            elif table.parts is None or pattern:
                sheet.cells.positions.pop("participant", None)
                found.append(np.full(len(sheet.wanted), names[number], object))
            else:
                self.notes.append(
                    f"{table.source} holds several results, one after another, and each counts as a person. If they "
                    "are one person's, add --constant participant=NAME."
                )
                found.append(np.array([f"{names[number]}-{part + 1}" for part in table.parts], object))
        refuse_twins(pd.Series(np.concatenate(found)).dropna().unique(), "The list of participants")
        return found

    def _settle_options(self, table: pd.DataFrame) -> None:
        """An experiment's model is the one that it was run with, so its log settles nothing."""
        hooks = self.model.from_data
        assert hooks
        others = list(dict.fromkeys(name for sheet in self.sheets for name in sheet.other_numbers()))
        found = {} if self.policies else dict(hooks.infer(table, others))
        if found:
            self.model = self.model.with_options(found)
            flags = " ".join(flag("--option", f"{name}={value}") for name, value in found.items())
            self.notes.append(f"Options taken from the data: {flags}.")
