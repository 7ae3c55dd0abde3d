"""How a table's columns and values correspond to a model's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cogfit.errors import DataError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword arguments of `cogfit.read` and `cogfit.fit` that concern the table.

    Attributes:
        columns: the file's column for a model's name, as in `{"participant": "subject"}`.
        units: the unit that the file uses for a design or outcome, as in `{"rt": "ms"}`.
        maps: the model's value for a file's value, as in `{"correct": {"yes": 1, "no": 0}}`.
        constants: one value for a column that the file lacks, as in `{"n": 100}`.
        where: a pandas expression for the rows to fit, as in `"phase == 'test'"`.
        pool: fit one parameter set to everyone.
        allow_lost: count a row with an empty outcome as a lost trial, instead of refusing it.
        decimal: `"."` or `","`, for a file that does not show which.
        sheet: the workbook's sheet, where several hold data.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    maps: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    where: str | None = None
    pool: bool = False
    allow_lost: bool = False
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        for name in ("columns", "units", "maps", "constants"):
            if not isinstance(getattr(self, name), Mapping):
                raise DataError(f"{name} must be a dict by the model's names, not {getattr(self, name)!r}.")
        if not all(isinstance(pairs, Mapping) for pairs in self.maps.values()):
            raise DataError("maps must hold a dict for each name, such as {'correct': {'yes': 1, 'no': 0}}.")
