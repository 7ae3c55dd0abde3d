"""An experiment's log as a trial table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cogfit.errors import DataError, StorageError
from cogfit.storage.log import EXPERIMENT_LOG, MOST_BYTES, Log, Transcript

POLICY_COLUMN, TRIAL_COLUMN = "design_policy", "policy_trial"
"""The policy that chose a trial, and the trial's number then. They stay with the data in any export."""

CHANGED, REPLACED, NOT_ADAPTIVE = " (changed)", " (replaced)", " (not adaptive)"
"""What may follow a policy's label in its column. Users' files hold these, so they are a format and never change."""


@dataclass(frozen=True)
class DesignSource:
    """How some trials got their designs.

    Attributes:
        label: that of the policy which chose them.
        adaptive: whether its designs depended on earlier outcomes.
        changed: whether the designs shown were only near those that it asked for, as when they are rounded.
        replaced: whether they were other designs altogether.
        rearranged: whether rows of an adaptive session are missing or have moved.
    """

    label: str
    adaptive: bool = True
    changed: bool = False
    replaced: bool = False
    rearranged: bool = False

    @classmethod
    def from_cell(cls, cell: str) -> "DesignSource":
        """Return the source that a cell of the policy's column records."""
        label = cell.replace(CHANGED, "").replace(REPLACED, "").replace(NOT_ADAPTIVE, "")
        return cls(label, adaptive=NOT_ADAPTIVE not in cell, changed=CHANGED in cell, replaced=REPLACED in cell)

    def cell(self) -> str:
        """Return the text for the policy's column."""
        text = self.label
        if self.replaced:
            text += REPLACED
        elif self.changed:
            text += CHANGED
        return text if self.adaptive else text + NOT_ADAPTIVE

    def __str__(self) -> str:
        return f"{self.cell()} (rows missing or moved)" if self.rearranged else self.cell()


def is_named_as_log(source: object) -> bool:
    """Whether a source is a path with a log's ending."""
    return not isinstance(source, pd.DataFrame) and Path(str(source)).suffix.lower() == ".jsonl"


def is_log(source: Any) -> bool:
    """Whether a source is to be read as a log: any `.jsonl` file, unless its first line is another program's."""
    if not is_named_as_log(source):
        return False
    try:
        with open(source, "rb") as file:
            first = file.readline(MOST_BYTES)
    except OSError:
        return True
    return not first or json.dumps(EXPERIMENT_LOG.name).encode() in first


def told(log: Transcript) -> list[dict[str, Any]]:
    """The records of finished trials, in order."""
    records = [record for record in log.records if "outcome" in record]
    for number, record in enumerate(records, 1):
        if record.get("trial") != number or not isinstance(record.get("design"), dict):
            raise StorageError(f"{log.path} is damaged: trial {number} is missing, incomplete or out of place.")
    return records


def log_table(header: Mapping[str, Any], records: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """`log_rows` as a table."""
    rows = log_rows(header, records)
    return pd.DataFrame(rows, columns=None if rows else [*header["designs"], *header["outcomes"]])


def log_rows(header: Mapping[str, Any], records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """One row for each finished trial. A lost trial's outcomes are empty.

    An optional outcome is there only if every trial has it, since a gap in it would pass for a lost trial.
    """
    rows, answers = [], [record["outcome"] for record in records if record["outcome"]]
    names = [name for name in answers[0] if all(name in it for it in answers)] if answers else header["outcomes"]
    for record in records:
        row = {} if header["participant"] is None else {"participant": header["participant"]}
        row |= (
            record.get("block", {}) | record["design"] | {name: (record["outcome"] or {}).get(name) for name in names}
        )
        row |= {f"context_{name}": value for name, value in dict(record.get("context", {})).items()}
        source = DesignSource(
            header["policy"], header["adaptive"], changed="asked" in record, replaced=bool(record.get("replaced"))
        )
        marked = header["adaptive"] or header["bounded"]
        rows.append(row | ({POLICY_COLUMN: source.cell(), TRIAL_COLUMN: record["trial"]} if marked else {}))
    return rows


def read_log(path: Path) -> pd.DataFrame:
    """The trial table in a log."""
    log = Log(path, EXPERIMENT_LOG)
    if log.header is None or not told(log):
        raise DataError(f"{path} holds no trials." if path.exists() else f"There is no file {path}.")
    try:
        return log_table(log.header, told(log))
    except (KeyError, TypeError) as error:
        raise EXPERIMENT_LOG.unreadable(path, error) from error


def policies_in(labels: Sequence[str], trials: Sequence[str] | None, people: Sequence[str]) -> list[DesignSource]:
    """The distinct sources in a policy's column, each marked if a person's trials do not count up from 1."""
    expected = (pd.Series(people).groupby(list(people)).cumcount() + 1).astype(str).tolist()
    whole = trials is None or all(not label or a == b for label, a, b in zip(labels, trials, expected, strict=True))
    sources = [DesignSource.from_cell(label) for label in dict.fromkeys(labels) if label]
    return [replace(source, rearranged=source.adaptive and not whole) for source in sources]
