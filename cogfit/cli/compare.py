"""`cogfit compare`."""

import sys
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli.results import check_writable
from cogfit.cli.study import read_study
from cogfit.progress import say


def compare(study: Path, /, *, out: Path, workers: str | None = None) -> None:
    """Compare methods on simulated people. After Ctrl-C or a failure, the same command resumes.

    Args:
        study: A TOML file with the arguments of cogfit.compare, or of cogfit.assist.compare.
        out: The folder for results.csv, estimates.csv and report.html.
        workers: Processes to train and fit in, or a Dask scheduler's address.
    """
    check_writable(out)
    arguments: Any = read_study(study) | ({"workers": workers} if workers else {})
    comparison = (cogfit.assist.compare if "task" in arguments else cogfit.compare)(**arguments, checkpoint=out)
    report = comparison.save(out)
    print(comparison, flush=True)
    say(f"Wrote results.csv, {'curves' if 'task' in arguments else 'estimates'}.csv and the report, {report}")
    if isinstance(comparison, cogfit.Comparison) and comparison.failures:
        sys.exit(1)
