"""The folder that `fit` and `demo` write."""

import tempfile
from pathlib import Path
from typing import Any

from cogfit.errors import StorageError
from cogfit.progress import say


def check_writable(folder: Path) -> None:
    """Find out before a fit, and not after it, that its results have nowhere to go."""
    try:
        existing = next(place for place in (folder, *folder.resolve().parents) if place.exists())
        with tempfile.TemporaryFile(dir=existing):
            pass
    except OSError as error:
        raise StorageError(f"Cannot write into {folder}: {error.strerror}.") from error


def write_results(fit: Any, folder: Path) -> None:
    """Save the fit first, so that nothing later can lose it; then print it and make its report."""
    from cogfit.storage.spreadsheet import write_table

    fit.save(folder / "posterior.nc")
    write_table(folder / "summary.csv", fit.summary().reset_index())
    print(fit.table(), flush=True)
    for sentence in fit.warnings:
        say(f"Warning: {sentence}")
    say(f"Wrote posterior.nc, summary.csv and the report, {fit.report(folder / 'report.html')}")
