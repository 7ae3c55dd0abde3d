"""The flags that say how to read a table, which several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated


@dataclass(frozen=True, kw_only=True)
class Flags:
    """How to read the data.

    Attributes:
        column: The file's column for one of the model's names, as model_name=file_column.
        unit: The unit that the file uses, as name=ms.
        map: A recoding, as name:file_value=model_value.
        constant: One value for a column that the file lacks, as name=value.
        where: The rows to fit, as "block > 1 and phase == 'test'".
        pool: Fit one parameter set to everyone.
        allow_lost: Count a row with an empty outcome as a lost trial, instead of refusing it.
        decimal: The decimal mark, where the file does not show it.
        sheet: The workbook's sheet, where several hold data.
    """

    column: Repeated = ()
    unit: Repeated = ()
    map: Repeated = ()
    constant: Repeated = ()
    where: str | None = None
    pool: bool = False
    allow_lost: bool = False
    decimal: str | None = None
    sheet: str | None = None

    def options(self) -> dict[str, Any]:
        """The same as `cogfit.read`'s keyword arguments."""
        return {
            "columns": arguments.pairs("--column", self.column),
            "units": arguments.pairs("--unit", self.unit),
            "maps": arguments.maps(self.map),
            "constants": arguments.pairs("--constant", self.constant),
        } | {name: getattr(self, name) for name in ("where", "pool", "allow_lost", "decimal", "sheet")}


Reading = Annotated[Flags, Parameter(name="*", group="Reading the data")]
PLAIN = Flags()
