"""`Diagnostic`: one warning, with its code."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cogfit.diagnostics.messages import sentence_for

COLUMNS = ["code", "participant", "parameter", "message"]


class Diagnostic(str):
    """A reason to distrust a result. Programs read its code, and people its sentence, which is made from the code.

    It is a string, so a list of them prints and joins as sentences do. The wording may change in any release.

    Attributes:
        code: the kind of warning, as the manual's page on warnings lists them.
        participant: whom it concerns, or None if it is not about one participant among several.
        parameter: the parameter that it concerns, if any.
        details: the names and numbers behind the sentence.
        sentence: the message, without the participant's label in front.

    Example:
        >>> warning = cogfit.Diagnostic("prior_unchanged", parameter="decay")
        >>> warning.code, warning.parameter
        ('prior_unchanged', 'decay')
        >>> print(warning)
        The posterior of decay has hardly moved from its prior, so this fit says little about it.
    """

    code: str
    participant: str | int | None
    parameter: str | None
    details: dict[str, Any]
    sentence: str

    def __new__(
        cls, code: str, *, participant: str | int | None = None, parameter: str | None = None, **details: Any
    ) -> "Diagnostic":
        details = {name: _plain(value) for name, value in details.items()}
        sentence = sentence_for(code, details | {"participant": participant, "parameter": parameter})
        record = {"code": code, "participant": participant, "parameter": parameter, "details": details}
        return cls.from_record(record | {"sentence": sentence})

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Diagnostic":
        """Return the diagnostic that `record()` described, in the words that it had then."""
        message = record["sentence"]
        if record["participant"] is not None:
            message = f"Participant {record['participant']}: {message}"
        diagnostic = str.__new__(cls, message)
        vars(diagnostic).update(record)
        return diagnostic

    def record(self) -> dict[str, Any]:
        """Return the attributes as a dict that JSON can hold."""
        return dict(vars(self))

    def replace_fields(self, **fields: Any) -> "Diagnostic":
        """Return a copy with other values of these attributes."""
        return self.from_record(self.record() | fields)

    def about(self, subject: str) -> "Diagnostic":
        """Return a copy that names its subject, such as a contestant, at its start and in its details."""
        return self.replace_fields(details=self.details | {"subject": subject}, sentence=f"{subject}: {self.sentence}")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_record, (self.record(),)


def coded(warnings: Iterable[str]) -> list[Diagnostic]:
    """Return the warnings as diagnostics. A plain sentence, as a user's method may give, gets the code "other"."""
    return [item if isinstance(item, Diagnostic) else Diagnostic("other", text=str(item)) for item in warnings]


def to_records(warnings: Iterable[str]) -> list[dict[str, Any]]:
    """Return the warnings in a form that JSON can hold with their codes."""
    return [diagnostic.record() for diagnostic in coded(warnings)]


def from_records(records: Iterable[Mapping[str, Any]]) -> list[Diagnostic]:
    """Return the diagnostics that `to_records` was given."""
    return [Diagnostic.from_record(record) for record in records]


def as_table(warnings: Iterable[str]) -> pd.DataFrame:
    """Return a row for each warning: its code, participant, parameter and message."""
    rows = [(item.code, item.participant, item.parameter, str(item)) for item in coded(warnings)]
    # As objects, participants' numbers stay whole beside a None.
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object)


def as_lines(warnings: Iterable[str]) -> list[str]:
    """Return the warnings as a terminal shows them, each with the code to look up."""
    return [f"Warning: {diagnostic} [{diagnostic.code}]" for diagnostic in coded(warnings)]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
