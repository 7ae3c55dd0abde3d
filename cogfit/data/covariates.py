"""A first look at the columns that a formula names, to give each a space."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.columns import known_names, match, missing_column
from cogfit.data.dataset import Data
from cogfit.data.numbers import TRUTH, AmbiguousNumber, Labelled, is_missing, text_of, unwrapped
from cogfit.data.options import checked_options
from cogfit.data.people import person_column
from cogfit.data.selection import Selection
from cogfit.data.sources import read_table, sources_of
from cogfit.data.tables import plain
from cogfit.errors import CogfitError, DataError, listed
from cogfit.model.base import RESERVED, BaseModel
from cogfit.model.effects import PARTICIPANT
from cogfit.model.spaces import Binary, Choice, Real, Space, decoded, without_range

MOST_LEVELS, MOST_ITEMS = 50, 5000


class Covariate(NamedTuple):
    """A column's codes in the rows to be fitted, and if it is categorical the code of each level by its label."""

    space: Space
    codes: np.ndarray
    levels: dict[str, float]

    @property
    def numeric(self) -> bool:
        """Whether its codes are the numbers in the table, and not the positions of labels."""
        return not (isinstance(self.space, Choice) and self.space.labelled)


def names_people(grouping: str, given: Mapping[str, Any]) -> bool:
    """Return whether the name after a bar is the participant, or the column that says who is who."""
    column = checked_options(given).columns.get(PARTICIPANT, PARTICIPANT)
    return plain(grouping) in (PARTICIPANT, plain(text_of(column)))


def covariates(
    model: BaseModel, forced: Mapping[str, bool], groupings: Sequence[str], data: Any, given: Mapping[str, Any]
) -> dict[str, Covariate]:
    """Text has levels, as has a grouping, a column with two values, or one that is `forced` to."""
    forced = {**forced, **dict.fromkeys(groupings, True)}
    if not forced:
        return {}
    if isinstance(data, Data):
        raise CogfitError(
            "vary needs the tables themselves, since data that have been read lack the formula's columns."
        )
    for name in forced:
        if name in model.outcomes or name in RESERVED:
            raise CogfitError(f"A formula's columns must be known before the trial, so {name} cannot be one.")
    options, wider = checked_options(given), model.with_priors()
    wider.designs = dict.fromkeys(forced, Real(0, 1)) | model.designs
    parts = []
    for source in sources_of(data):
        table = read_table(source, known_names(wider), options)
        cells = Cells(*match(table, wider, options), options)
        for name in forced:
            if name not in cells.positions:
                raise missing_column(cells.table, f"the formula's {name!r}", name, list(cells.positions.values()))
        if groupings and PARTICIPANT not in cells.positions and options.file_names is None:
            # It raises if a grouping is really the column of people, as in (1 | subject).
            others = {position for name, position in cells.positions.items() if name not in groupings}
            person_column(cells.table, others, pool=False, aggregate=False)
        parts.append((cells, Selection(options.where).apply(cells)[0]))
    wanted = np.concatenate([rows for _, rows in parts])
    if not wanted.any():
        raise DataError(f"--where {options.where!r} leaves no rows to fit.")
    if model.independent_trials:
        parts, wanted = [(cells.take(rows), rows[rows]) for cells, rows in parts], wanted[wanted]
    found = {}
    for name, categorical in forced.items():
        space = model.designs.get(name) or _space(name, parts)
        absence = model.absences.get(name)
        codes = np.concatenate([cells.codes(name, without_range(space), rows, bool(absence)) for cells, rows in parts])
        codes = np.nan_to_num(codes, nan=absence.stand_in) if absence else codes
        distinct = np.unique(codes[wanted])
        if len(distinct) < 2:
            raise DataError(f"{name} has only one value in the rows to be fitted, so it can have no effect.")
        if categorical or len(distinct) == 2 or (isinstance(space, Choice) and space.labelled):
            if name in groupings:
                distinct = np.unique(codes[~np.isnan(codes)])
            if len(distinct) > (most := MOST_ITEMS if name in groupings else MOST_LEVELS):
                raise DataError(f"{name} has {len(distinct):,} levels, and a formula takes up to {most:,}.")
            levels = dict(zip(map(text_of, decoded(space, distinct).tolist()), distinct.tolist(), strict=True))
        else:
            levels = {}
        if isinstance(space, Real) and name not in model.designs:
            # Rows that only teach a learner must stay valid too.
            every = np.unique(codes[~np.isnan(codes)])
            space = Choice(every.tolist()) if levels else replace(space, low=every[0], high=every[-1])
        found[name] = Covariate(space, codes[wanted], levels)
    return found


def _space(name: str, parts: list[tuple[Cells, np.ndarray]]) -> Space:
    texts: dict[str, str] = {}
    numbers, says_none = set(), False
    for cells, _ in parts:
        position, recoding = cells.positions[name], cells.recoding(name)
        read = cells.reader(position)
        for cell in map(unwrapped, pd.unique(cells.table.columns[position]).tolist()):
            value = next((recoding.pairs[key] for key in recoding.matches(cell)), cell)
            says_none |= text_of(value) == "none"
            if not is_missing(value):
                text = texts.setdefault(text_of(value).casefold(), text_of(value))
                try:
                    numbers |= {text} if read(value) is not None and not isinstance(value, Labelled) else set()
                except AmbiguousNumber:
                    numbers.add(text)
    if set(texts) <= set(TRUTH):
        return Binary()
    if words := sorted(set(texts.values()) - numbers):
        if len(numbers) > max(len(words), 10):
            raise DataError(f"{name} is mostly numbers, but also has {listed(words, 3)}. Mend those, or use --map.")
        # Among words, "none" is one more, as in a cue that is valid, invalid or none.
        return Choice(sorted([*texts.values(), *(["none"] if says_none else [])], key=str.casefold))
    return Real()
