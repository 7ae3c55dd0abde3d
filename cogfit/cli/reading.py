"""The flags that say how to read a table, which several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated

AS_GIVEN = ("where", "file_names", "blocks", "pool", "allow_lost", "decimal", "sheet", "encoding")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """How to read the data.

    Attributes:
        column: The file's column for one of the model's names, as model_name=file_column.
        unit: The unit that the file uses, as name=ms.
        map: A recoding, as name:file_value=model_value.
        constant: One value for a column that the file lacks, as name=value.
        if_missing: An outcome's value on trials that lack another, as rt:response=timeout.
        where: The rows to fit, as "block > 1 and phase == 'test'".
        file_names: Where a file's name says whose it is, as "{participant}_run*".
        blocks: Whether a block's label that comes back should resume its state, or restart it.
        pool: Fit one parameter set to everyone.
        allow_lost: Count a row with an empty outcome as a lost trial, instead of refusing it.
        decimal: The decimal mark, where the file does not show it.
        sheet: The workbook's sheet, or the R file's data frame, where several hold data.
        encoding: A text file's encoding, such as cp1250, where the one that was found is wrong.
    """

    column: Repeated = ()
    unit: Repeated = ()
    map: Repeated = ()
    constant: Repeated = ()
    if_missing: Repeated = ()
    where: str | None = None
    file_names: str | None = None
    blocks: str | None = None
    pool: bool = False
    allow_lost: bool = False
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def options(self) -> dict[str, Any]:
        """The same as `cogfit.read`'s keyword arguments."""
        return {
            "columns": arguments.pairs("--column", self.column),
            "units": arguments.pairs("--unit", self.unit),
            "maps": arguments.maps(self.map),
            "constants": arguments.pairs("--constant", self.constant),
            "if_missing": arguments.maps(
                self.if_missing, "--if-missing", "name:other=value, such as rt:response=timeout"
            ),
        } | {name: getattr(self, name) for name in AS_GIVEN}


Reading = Annotated[Flags, Parameter(name="*", group="Reading the data")]
PLAIN = Flags()
