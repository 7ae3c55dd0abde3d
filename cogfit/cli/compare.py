"""`cogfit compare`."""

import sys
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli.results import running, saving
from cogfit.cli.study import files_in, read_study
from cogfit.progress import say
from cogfit.storage.kinds import ASSIST_FILES, COMPARISON_FILES


def compare(study: Path, /, *, out: Path, workers: str | None = None) -> None:
    """Compare methods on simulated people. After Ctrl-C or a failure, the same command resumes.

    Args:
        study: A TOML file with the arguments of cogfit.compare, or of cogfit.assist.compare.
        out: The folder for results.csv, estimates.csv and report.html.
        workers: Processes to train and fit in, or a Dask scheduler's address.
    """
    arguments: Any = read_study(study) | ({"workers": workers} if workers else {})
    assisting = "task" in arguments
    with running(out, ASSIST_FILES if assisting else COMPARISON_FILES, files_in(study)):
        comparison = (cogfit.assist.compare if assisting else cogfit.compare)(**arguments, checkpoint=out)
        try:
            print(comparison, flush=True)
        finally:
            with saving():
                report = comparison.save(out)
    say(f"Wrote results.csv, {'curves' if assisting else 'estimates'}.csv and the report, {report}")
    if isinstance(comparison, cogfit.Comparison) and comparison.failures:
        sys.exit(1)
