"""Aggregate tables, as papers print them: one row a condition."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.cells import Cells, Invalid
from cogfit.data.columns import PEOPLE_COUNT, Reported, count_column, reported_columns
from cogfit.data.dataset import Data, Dataset, Entry
from cogfit.data.numbers import is_missing, text_of
from cogfit.data.statistics import MOST_SUMMARIES, Condition, condition_label, outcome_statistic, where_present
from cogfit.data.units import unit_advice
from cogfit.errors import DataError, counted, flag
from cogfit.model.absence import Absence
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Schedule
from cogfit.model.simulated_tables import MOST_ROWS
from cogfit.model.spaces import Space, decoded, typed, without_range

# Where standard errors set a row's weight and trials are independent, it is simulated with this many trials.
FEWEST_STAND_INS, MOST_STAND_INS = 1000, 5000

MOST_PARTICIPANTS = 2000
ONE_SAMPLE = (
    "A table of SDs across people must be of the same people in every row. Fit each sample alone, with --where."
)

Mix = tuple[tuple[float, float], ...]
"""The codes that a row averages over, each with its share."""


@dataclass(frozen=True)
class AcrossPeople(Entry):
    """The mean of a statistic over so many `participants`, with its `sd` across them, or NaN if that is not given."""

    sd: float
    participants: int


def of_a_sample(data: Data) -> bool:
    """Return whether the data are a table of means and SDs across people."""
    return any(isinstance(entry, AcrossPeople) for dataset in data.datasets for entry in dataset.entries)


@dataclass(frozen=True)
class Row:
    """One condition. `values` holds each statistic with its standard error, which may be NaN, as may `n`.

    If they are means over some `participants`, then `sds` has their SDs across them, and `n` is one person's trials.
    """

    designs: tuple[Mix, ...]
    n: float
    values: dict[Reported, tuple[float, float]]
    place: int
    participants: int = 0
    sds: dict[Reported, float] = field(default_factory=dict)

    def trials(self, model: BaseModel) -> int:
        """How many trials to simulate. A learner's statistics depend on how long it runs, so it gets exactly `n`."""
        if self.participants or not model.independent_trials or any(math.isnan(se) for _, se in self.values.values()):
            return int(self.n)
        return int(np.clip(np.nan_to_num(self.n), FEWEST_STAND_INS, MOST_STAND_INS))


@dataclass(frozen=True)
class Aggregates:
    """The coded rows of any number of people."""

    rows: list[Row]
    people: np.ndarray

    @classmethod
    def read(cls, cells: Cells, model: BaseModel, people: np.ndarray) -> "Aggregates":
        """Code a table."""
        count, table = len(people), cells.table
        if not cells.options.pool and (most := pd.Series(people).value_counts().max()) > MOST_SUMMARIES:
            raise _too_many(most)
        designs = [
            cells.each(name, _mix_reader(cells, name, space, model.absences.get(name)))
            for name, space in model.designs.items()
        ]
        n = _numbers(
            cells,
            count_column(model),
            1,
            lambda value: 1 <= value <= MOST_ROWS and value.is_integer(),
            f"a whole number of trials from 1 to {MOST_ROWS:,}",
        )
        values: list[dict[Reported, tuple[float, float]]] = [{} for _ in range(count)]
        sds: list[dict[Reported, float]] = [{} for _ in range(count)]
        participants = _participants(cells, model, n)
        for name, reported in reported_columns(model).items():
            if name not in cells.positions:
                for column in {f"{name}_se", f"{name}_sd"} & set(cells.positions):
                    raise DataError(f"{table.source} has a column for {column} but none for {name}.")
                continue
            value, se, sd = _statistic(cells, name, reported, model.outcomes[reported.outcome], n)
            key = replace(reported, statistic="mean") if reported.statistic == "count" else reported
            for row in np.flatnonzero(~np.isnan(value)).tolist():
                if not math.isnan(sd[row]):
                    sds[row][key], se[row] = sd[row], sd[row] / math.sqrt(participants) or math.nan
                if math.isnan(se[row]) and not n[row] > (reported.statistic == "sd"):
                    raise DataError(
                        f"{table.place(row)}: {name} needs the number of trials behind it"
                        f"{' (at least 2)' if reported.statistic == 'sd' else ''}, or a standard error. Add a "
                        f"column {count_column(model)} or {name}_se, or --constant {count_column(model)}=100 "
                        "(constants=)."
                    )
                if abs(values[row].setdefault(key, (value[row], se[row]))[0] - value[row]) > 0.01:
                    raise DataError(f"{table.place(row)}: {name} divided by n is not the proportion beside it.")
                if not math.isnan(se[row]):
                    values[row][key] = value[row], se[row]
            if blank := int(np.isnan(value).sum()):
                cells.notes.append(f"{name} is not given in {counted(blank, 'row')}.")
        for row in range(count):
            if not values[row]:
                raise DataError(f"{table.place(row)} has no statistic in it. Remove it, or leave it out with --where.")
            if math.isnan(n[row]) and not model.independent_trials:
                raise DataError(
                    f"{table.place(row)} needs {count_column(model)}, one person's number of trials, since this "
                    "model's "
                    "trials may depend on earlier ones. If they do not, give the model independent_trials=True."
                )
            for name in model.outcomes:
                shares = [it[0] for key, it in values[row].items() if key.outcome == name and key.level is not None]
                if sum(shares) > 1 + 0.005 * len(shares):
                    raise DataError(f"{table.place(row)}: the proportions of {name} sum to {sum(shares):.3g}, above 1.")
        mixes = [tuple(design[row] for design in designs) for row in range(count)]
        return cls(
            [Row(mixes[i], n[i], values[i], table.numbers[i], participants, sds[i]) for i in range(count)], people
        )

    @classmethod
    def join(cls, parts: list["Aggregates"]) -> "Aggregates":
        """One table after another."""
        return cls([row for part in parts for row in part.rows], np.concatenate([part.people for part in parts]))

    @property
    def usable(self) -> np.ndarray:
        """The rows that will be fitted."""
        return np.ones(len(self.rows), bool)

    def frame(self, model: BaseModel) -> pd.DataFrame:
        """The table as `FromData.infer` takes it, with a row for each design that a condition averages over."""
        names = {reported: name for name, reported in reported_columns(model).items()}
        records = []
        for person, row in zip(self.people, self.rows, strict=True):
            statistics = {names[key]: value for key, (value, _) in row.values.items()}
            for cell in product(*row.designs):
                pairs = zip(model.designs.items(), cell, strict=True)
                designs = {name: decoded(space, np.asarray(code)).item() for (name, space), (code, _) in pairs}
                share = math.prod(share for _, share in cell)
                records.append({"participant": person, **designs, "n": row.n * share, **statistics})
        return pd.DataFrame(records)

    def account(self) -> str:
        """What was read."""
        numbers = sum(len(row.values) for row in self.rows)
        errors = sum(not math.isnan(se) for row in self.rows for _, se in row.values.values())
        rows, statistics = counted(len(self.rows), "row"), counted(numbers, "statistic")
        if participants := self.rows[0].participants:
            spread = sum(len(row.sds) for row in self.rows)
            return f"a table of {rows}, with {statistics} averaged over {participants:,} people ({spread} with an SD)"
        return f"an aggregate table of {rows}, with {statistics} ({errors} with a standard error)"

    def datasets(self, model: BaseModel, groups: dict[str | int | None, np.ndarray]) -> list[Dataset]:
        """A data set for each group of rows."""
        found = []
        for participant, indices in groups.items():
            rows = [self.rows[index] for index in indices]
            if len({row.participants for row in rows}) > 1 or (rows[0].participants and len(set(self.people)) > 1):
                raise DataError(ONE_SAMPLE)
            if len(set(self.people[indices])) > 1:
                rows = _across_people(model, rows, self.people[indices])
            found.append(_dataset(model, participant, rows))
        return found


def _numbers(
    cells: Cells,
    name: str,
    factor: float,
    valid: Callable[[float], bool],
    allowed: str,
    advice: Callable[[float], str] = lambda value: "",
    percent: bool = False,
) -> np.ndarray:
    """A column of numbers that may have gaps, or be absent."""
    if name not in cells.positions:
        return np.full(len(cells.table.numbers), np.nan)
    read = cells.reader(cells.positions[name])

    def one(cell: Any) -> float:
        if is_missing(cell):
            return math.nan
        hundredths = percent and text_of(cell).endswith("%")
        value = read(text_of(cell)[:-1] if hundredths else cell)
        value = value if value is None else float(f"{value * factor / (100 if hundredths else 1):.15g}")
        if value is None or not math.isfinite(value) or not valid(value):
            raise Invalid(
                f"{text_of(cell)!r} is not allowed: {name} must be {allowed}.{advice(value) if value else ''}"
            )
        return value

    return cells.each(name, one).astype(float)


def _participants(cells: Cells, model: BaseModel, n: np.ndarray) -> int:
    """How many people the table's statistics are means over, or 0 if it does not describe a sample."""
    source, reported = cells.table.source, [name for name in reported_columns(model) if name in cells.positions]
    spread = [f"{name}_sd" for name in reported if f"{name}_sd" in cells.positions]
    allowed = f"a whole number of people from 3 to {MOST_PARTICIPANTS:,}"
    if not spread:
        if (_numbers(cells, PEOPLE_COUNT, 1, lambda value: True, allowed) > 1).any():
            name = reported[0]
            given = next((it for it in reported if it.endswith("_sd")), "COLUMN")
            raise DataError(
                f"{source} counts {PEOPLE_COUNT}, so it needs to say how they differ. Name the SD of {name} across "
                f"people with {flag('--column', f'{name}_sd={given}')}, or give its standard error as {name}_se."
            )
        return 0
    counts = _numbers(cells, PEOPLE_COUNT, 1, lambda it: 3 <= it <= MOST_PARTICIPANTS and it.is_integer(), allowed)
    if np.isnan(counts).any() or np.isnan(n).any():
        raise DataError(
            f"{spread[0]} is an SD across people, so each row of {source} needs {PEOPLE_COUNT}, the number of people, "
            f"and {count_column(model)}, one person's number of trials. Add the columns, or --constant "
            f"{PEOPLE_COUNT}=16 (constants=)."
        )
    if np.ptp(counts):
        raise DataError(ONE_SAMPLE)
    return int(counts[0])


def _statistic(cells: Cells, name: str, reported: Reported, space: Space, n: np.ndarray) -> tuple[np.ndarray, ...]:
    """A statistic, its standard errors and its SDs across people, in the model's unit. A count becomes a proportion."""
    share, count = reported.level is not None, reported.statistic == "count"
    factor = 1.0 if share else cells.factor(name, reported.outcome, space)
    if count:
        averaged = f"{name}_sd" in cells.positions
        value = _numbers(
            cells, name, 1, lambda it: it >= 0 and (averaged or it % 1 == 0), "a whole number of at least 0"
        )
    elif share:
        value = _numbers(
            cells,
            name,
            1,
            lambda it: 0 <= it <= 1,
            "a proportion from 0 to 1, or a percentage with its % sign",
            percent=True,
        )
    else:
        low, high = (0, space.high - space.low) if reported.statistic == "sd" else (space.low, space.high)

        def advice(found: float) -> str:
            unstated = space.unit and reported.outcome not in cells.options.units
            return " " + unit_advice(reported.outcome, space.unit, found > high) if unstated and found > 0 else ""

        value = _numbers(
            cells, name, factor, lambda it: low <= it <= high, f"a number from {low:g} to {high:g}", advice
        )
    se = _numbers(cells, f"{name}_se", factor, lambda it: it > 0, "a number above 0", percent=share and not count)
    sd = _numbers(
        cells, f"{name}_sd", factor, lambda it: it >= 0, "a number of at least 0", percent=share and not count
    )
    if count and (wrong := np.flatnonzero(~np.isnan(value) & ~(value <= n))).size:
        raise DataError(
            f"{cells.table.place(wrong[0])}: {name} is {value[wrong[0]]:g}, so the row needs an n at least as "
            "large. Add a column n, or --constant n=100 (constants=)."
        )
    return (value / n, se / n, sd / n) if count else (value, se, sd)


def _mix_reader(cells: Cells, name: str, space: Space, absence: Absence | None) -> Callable[[Any], Mix]:
    """Reads `5`, an equal mix `5|10`, or a weighted one `5:1|10:3`."""
    code, read = cells.coder(name, without_range(space)), cells.reader(cells.positions[name])

    def mix(cell: Any) -> Mix:
        parts: list[tuple[Any, float | None]] = [(cell, 1.0)]
        if isinstance(cell, str) and "|" in cell and cell not in getattr(space, "options", ()):
            pieces = [piece.partition(":") for piece in cell.split("|")]
            parts = [(value, read(weight) if colon else 1.0) for value, colon, weight in pieces]
        pairs = [(code(value), weight or 0.0) for value, weight in parts]
        if absence and len(pairs) == 1 and math.isnan(pairs[0][0]):
            return ((absence.stand_in, 1.0),)
        if any(math.isnan(value) or weight <= 0 for value, weight in pairs):
            raise Invalid(
                f"{name} must be {without_range(space)}, or a mix such as 5|10 or 5:1|10:3, not {text_of(cell)!r}."
            )
        return tuple((value, weight / sum(w for _, w in pairs)) for value, weight in pairs)

    return mix


def _across_people(model: BaseModel, rows: list[Row], people: np.ndarray) -> list[Row]:
    """Average each condition over people, whose differences give the standard errors."""
    conditions: dict[tuple[Mix, ...], list[tuple[str, Row]]] = {}
    for person, row in zip(people, rows, strict=True):
        conditions.setdefault(row.designs, []).append((person, row))
    pooled = []
    for designs, same in conditions.items():
        total, place, values = sum(row.n for _, row in same), same[0][1].place, {}
        for key in dict.fromkeys(key for _, row in same for key in row.values):
            given = [(person, row.values[key][0]) for person, row in same if key in row.values]
            means = pd.DataFrame(given).groupby(0)[1].mean()
            if len(means) < 2:
                raise DataError(
                    f"The condition of row {place} has only one person, so pooling cannot tell how much people "
                    "differ there. Leave it out with --where."
                )
            # People can agree by chance, but a proportion is no surer than its trials make it.
            mean = float(means.mean())
            least = 0.0 if key.level is None or math.isnan(total) else math.sqrt(mean * (1 - mean) / total)
            values[key] = mean, max(float(means.std()) / math.sqrt(len(means)), least) or math.nan
        n = total if model.independent_trials else round(total / len({person for person, _ in same}))
        pooled.append(Row(designs, FEWEST_STAND_INS if math.isnan(n) else n, values, place))
    return pooled


def _too_many(count: int) -> DataError:
    return DataError(
        f"This table has {count:,} statistics or more for one fit, and the limit is {MOST_SUMMARIES:,}. Merge rows "
        "with like designs, or give the trials."
    )


def _dataset(model: BaseModel, participant: str | int | None, rows: list[Row]) -> Dataset:
    total = sum(row.trials(model) for row in rows)
    if total > MOST_ROWS:
        raise DataError(
            f"The table stands for {total:,} trials, and the limit is {MOST_ROWS:,}. Give standard errors in "
            "place of n."
        )
    if (count := sum(len(row.values) for row in rows)) > MOST_SUMMARIES:
        raise _too_many(count)
    entries, blocks, labels, start = [], [], [], 0
    for index, row in enumerate(rows):
        cells = list(product(*row.designs))
        edges = np.round(np.cumsum([0, *(math.prod(share for _, share in cell) for cell in cells)]) * row.trials(model))
        codes = np.array([[code for code, _ in cell] for cell in cells]).reshape(len(cells), len(model.designs))
        blocks.append(np.repeat(codes, np.diff(edges).astype(int), axis=0))
        label = ", ".join(
            f"{name}=" + "|".join(condition_label(model.designs, {name: code})[len(name) + 1 :] for code, _ in mix)
            for name, mix in zip(model.designs, row.designs, strict=True)
        )
        labels.append(label)
        repeat = labels.count(label)
        condition = Condition(
            label if repeat == 1 else f"{label} (repeat {repeat})".strip(), np.arange(start, start + row.trials(model))
        )
        start += row.trials(model)
        for key, (value, se) in row.values.items():
            statistic = outcome_statistic(key.outcome, model.outcomes[key.outcome], key.statistic, condition, key.level)
            spread = AcrossPeople(statistic, value, se, index, row.sds.get(key, math.nan), row.participants)
            entries.append(spread if row.participants else Entry(statistic, value, se, index))
    columns = np.concatenate(blocks).T
    designs = {name: typed(space, column) for (name, space), column in zip(model.designs.items(), columns, strict=True)}
    conditions = np.repeat(np.arange(len(rows)), [row.trials(model) for row in rows])
    schedule = Schedule.of(designs, total, blocks=conditions if model.reset_on else None)
    places = np.array([row.place for row in rows])[conditions]
    entries = [replace(it, statistic=where_present(model, schedule, it.statistic, it.value)) for it in entries]
    return Dataset(participant, schedule, {}, np.ones(total, bool), places, tuple(entries), conditions)
