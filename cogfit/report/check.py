"""`Check`: a finding that can stand alone, or as a section of a fit's report."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cogfit.diagnostics.diagnostic import as_lines, as_table
from cogfit.report.finding import Finding
from cogfit.report.tables import as_text
from cogfit.storage.atomic import PathLike


@dataclass(frozen=True, repr=False)
class Check(Finding):
    """The result of a check, a comparison of models, or a plan.

    Attributes:
        name: which of those it is, such as `"calibration"`.
        passed: whether all is well. For a comparison, whether one model clearly won.
        verdict: the finding, in a sentence or two.
        table: its numbers.
        details: the rows behind the table, such as each simulated person's.
        warnings: reasons to distrust the finding itself.
    """

    def diagnostics(self) -> pd.DataFrame:
        """Return the warnings as `Fit.diagnostics` does, with the columns code, participant, parameter and message."""
        return as_table(self.warnings)

    def report(self, path: PathLike) -> Path:
        """Write a self-contained HTML page, and return its path."""
        from cogfit.report.page import write_checks  # Plotting is slow to import.

        write_checks([self], path)
        return Path(path)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, as_text(self.table), *as_lines(self.warnings)])
