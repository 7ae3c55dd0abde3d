"""`cogfit compare`."""

import sys
from pathlib import Path

import cogfit
from cogfit.cli.results import check_writable
from cogfit.cli.study import read_study
from cogfit.progress import say


def compare(study: Path, /, *, out: Path) -> None:
    """Compare methods on simulated people. After Ctrl-C or a failure, the same command resumes.

    Args:
        study: A TOML file with cogfit.compare's arguments.
        out: The folder for results.csv, estimates.csv and report.html.
    """
    check_writable(out)
    comparison = cogfit.compare(**read_study(study), checkpoint=out)
    report = comparison.save(out)
    print(comparison, flush=True)
    say(f"Wrote results.csv, estimates.csv and the report, {report}")
    if comparison.failures:
        sys.exit(1)
