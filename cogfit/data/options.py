"""How a table's columns and values correspond to a model's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from cogfit.errors import DataError, listed, suggestion


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword arguments of `cogfit.read` and `cogfit.fit` that concern the table.

    Attributes:
        columns: the file's column for a model's name, as in `{"participant": "subject"}`.
        units: the unit that the file uses for a design or outcome, as in `{"rt": "ms"}`.
        maps: the model's value for a file's value, as in `{"correct": {"yes": 1, "no": 0}}`.
        constants: one value for a column that the file lacks, as in `{"n": 100}`.
        if_missing: the outcomes of a trial on which one is missing, as in `{"rt": {"response": "timeout"}}`.
        where: a condition for the rows to fit, as in `"phase == 'test'"`.
        file_names: where a file's name says whose it is, as in `"{participant}_run*"`.
        blocks: whether a block's label that comes back will `"resume"` its state or `"restart"` it.
        pool: fit one parameter set to everyone.
        allow_lost: count a row with an empty outcome as a lost trial, instead of refusing it.
        decimal: `"."` or `","`, for a file that does not show which.
        sheet: the workbook's sheet, or the R file's data frame, where several hold data.
        encoding: a text file's encoding, such as `"cp1250"`, where the one that was found is wrong.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    maps: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    if_missing: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    where: str | None = None
    file_names: str | None = None
    blocks: str | None = None
    pool: bool = False
    allow_lost: bool = False
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.blocks not in (None, "resume", "restart"):
            raise DataError(f"blocks must be 'resume' or 'restart', not {self.blocks!r}.")
        for name in ("where", "file_names", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise DataError(f"{name} must be text, not {getattr(self, name)!r}.")
        for name in ("columns", "units", "maps", "constants", "if_missing"):
            if not isinstance(getattr(self, name), Mapping):
                raise DataError(f"{name} must be a dict by the model's names, not {getattr(self, name)!r}.")
        if not all(isinstance(pairs, Mapping) for pairs in self.maps.values()):
            raise DataError("maps must hold a dict for each name, such as {'correct': {'yes': 1, 'no': 0}}.")
        if not all(isinstance(pairs, Mapping) for pairs in self.if_missing.values()):
            raise DataError("if_missing must hold a dict for each name, such as {'rt': {'response': 'timeout'}}.")


def checked_options(options: Mapping[str, Any]) -> ReadOptions:
    """The options as a record. One that there is not is refused."""
    known = [item.name for item in fields(ReadOptions)]
    for name in options:
        if name not in known:
            raise DataError(
                f"There is no option {name!r}.{suggestion(name, known)} Those for reading are: {listed(known, 20)}."
            )
    return ReadOptions(**options)
