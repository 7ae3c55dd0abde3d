"""Where commands put their results."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cogfit.errors import StorageError
from cogfit.progress import say

MOST_WARNINGS = 12


def check_writable(folder: Path) -> None:
    """Find out before a fit, and not after it, that its results have nowhere to go."""
    try:
        existing = next(place for place in (folder, *folder.resolve().parents) if place.exists())
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise StorageError(f"Cannot write into {folder}: {error.strerror}.") from error


def check_replaceable(file: Path, kind: str) -> None:
    """The same for a file, which may replace only one of its own kind."""
    from cogfit.storage.archive import format_name

    if file.is_dir():
        raise StorageError(f"{file} is a folder. --out takes a file, such as {file / f'{kind}.cogfit'}.")
    if file.exists() and file.stat().st_size and format_name(file) != kind:
        raise StorageError(f"{file} is not a cogfit {kind}. It is not replaced: delete it, or choose another --out.")
    check_writable(file.parent)


def write_results(fit: Any, folder: Path, checks: Callable[[], list[Any]] | None = None) -> None:
    """Save the fit first, so that nothing later can lose it; then print it, make its report, and add any checks."""
    from cogfit.storage.spreadsheet import write_table

    fit.save(folder / "posterior.nc")
    write_table(folder / "summary.csv", fit.summary().reset_index())
    written = ["posterior.nc", "summary.csv"]
    for name in ("population", "contrasts"):
        if name in fit.tree:
            write_table(folder / f"{name}.csv", getattr(fit, name)().reset_index())
            written.append(f"{name}.csv")
        else:
            # An earlier fit's would pass for this one's.
            (folder / f"{name}.csv").unlink(missing_ok=True)
    print(fit.table(), flush=True)
    for sentence in fit.warnings[:MOST_WARNINGS]:
        say(f"Warning: {sentence}")
    if len(fit.warnings) > MOST_WARNINGS:
        say(f"{len(fit.warnings) - MOST_WARNINGS} more warnings are in the report.")
    say(f"Wrote {', '.join(written)} and the report, {fit.report(folder / 'report.html')}")
    found = checks() if checks else []
    for check in found:
        print(f"{check.name.replace('_', ' ').capitalize()}{'' if check.passed else ' (read this)'}: {check.verdict}")
    if found:
        say(f"Added the checks to {fit.report(folder / 'report.html', found)}")


def write_trained(trained: Any, out: Path) -> None:
    """Save a policy, an estimator or a likelihood, and print its warnings."""
    trained.save(out)
    for sentence in trained.training.warnings:
        say(f"Warning: {sentence}")
    say(f"Wrote {out}")


def write_check(check: Any, folder: Path) -> None:
    """Print a finding, and write its table and its page."""
    from cogfit.storage.spreadsheet import write_table

    write_table(folder / f"{check.name}.csv", check.table.reset_index())
    print(check, flush=True)
    say(f"Wrote {check.name}.csv and the report, {check.report(folder / f'{check.name}.html')}")
