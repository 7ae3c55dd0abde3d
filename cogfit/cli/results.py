"""How commands print and save their results."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import cogfit
from cogfit.errors import StorageError
from cogfit.progress import say
from cogfit.storage.atomic import PathLike
from cogfit.storage.kinds import CHECK_REPORT, CHECK_TABLE, FIT_FILES, FIT_TABLE, METHODS_TEXT, TRAINED_FILES
from cogfit.storage.receipts import receipt_kind, write_receipt

MOST_WARNINGS = 12
FIT_TABLES = "summary", "population", "contrasts"


@contextmanager
def running(folder: Path, files: Mapping[str, str], inputs: Iterable[PathLike] = ()) -> Iterator[None]:
    """Claim a folder for a run that will write `files`, and keep its checkpoints until the block has saved them."""
    from cogfit.storage.checkpoint import in_stages
    from cogfit.storage.folder import claimed

    with claimed(folder, files, inputs), in_stages():
        yield


def fitting(folder: Path, inputs: Iterable[PathLike] = ()) -> AbstractContextManager[None]:
    """Return `running` for a fit."""
    _recognise_tables(folder)
    return running(folder, FIT_FILES, inputs)


def checking(name: str, folder: Path, inputs: Iterable[PathLike] = ()) -> AbstractContextManager[None]:
    """Return `running` for the check of this name."""
    return running(folder, _check_files(name), inputs)


@contextmanager
def training(out: Path, kind: str, inputs: Iterable[PathLike] = ()) -> Iterator[None]:
    """The same for a run that will write one file."""
    from cogfit.storage.checkpoint import in_stages
    from cogfit.storage.ownership import check_output

    check_output(out, kind, inputs)
    with in_stages():
        yield


@contextmanager
def saving() -> Iterator[None]:
    """Add what to do next to the error of a save that fails after a run with checkpoints."""
    try:
        yield
    except StorageError as error:
        raise StorageError(f"{error} Nothing was replaced. Mend that, and run the same command to resume.") from error


def write_results(
    fit: Any,
    folder: Path,
    checks: Callable[[], list[Any]] | None = None,
    trained: Mapping[str, Any] | None = None,
    every_draw: bool = False,
) -> None:
    """Print a fit, save it with its tables, report and any networks `trained` for it, and then add any checks."""
    try:
        print(fit.table(), flush=True)
        warnings = fit.warnings
        _say_warnings(warnings[:MOST_WARNINGS])
        if len(warnings) > MOST_WARNINGS:
            say(f"{len(warnings) - MOST_WARNINGS} more warnings are in the report and in diagnostics.csv.")
    finally:
        # A closed pipe must not lose the fit.
        _save_fit(fit, folder, trained or {}, every_draw)
    found = checks() if checks else []
    for check in found:
        print(f"{check.name.replace('_', ' ').capitalize()}{'' if check.passed else ' (read this)'}: {check.verdict}")
        _say_warnings(check.warnings)
    if found:
        say(f"Added the checks to {fit.report(folder / 'report.html', found)}")


def write_trained(trained: Any, out: Path) -> None:
    """Save a policy, an estimator or a likelihood, and print its warnings."""
    with saving():
        trained.save(out)
    _say_warnings(trained.training.warnings)
    say(f"Wrote {out}")


def write_check(check: Any, folder: Path) -> None:
    """Print a finding, and write its table and its page."""
    from cogfit.storage.folder import replacing_results
    from cogfit.storage.spreadsheet import write_table

    try:
        print(check, flush=True)
    finally:
        with replacing_results(folder, _check_files(check.name)):
            write_table(folder / f"{check.name}.csv", check.table.reset_index(), CHECK_TABLE)
            report = check.report(folder / f"{check.name}.html")
    say(f"Wrote {check.name}.csv and the report, {report}")


def _say_warnings(warnings: Iterable[str]) -> None:
    from cogfit.diagnostics.diagnostic import as_lines

    for line in as_lines(warnings):
        say(line)


def _check_files(name: str) -> dict[str, str]:
    return {f"{name}.csv": CHECK_TABLE, f"{name}.html": CHECK_REPORT}


def _save_fit(fit: Any, folder: Path, trained: Mapping[str, Any], every_draw: bool) -> None:
    from cogfit.storage.folder import replacing_results
    from cogfit.storage.ownership import write_file
    from cogfit.storage.spreadsheet import write_table

    tables = _tables(fit)
    fault = None
    with saving(), replacing_results(folder, FIT_FILES | {name: TRAINED_FILES[name] for name in trained}):
        fit.save(folder / "posterior.nc", quick=not every_draw)
        for name, table in tables.items():
            write_table(folder / name, table, FIT_TABLE)
        text = f"{fit.methods()}\n".encode("utf-8", "backslashreplace")
        write_file(folder / "methods.txt", METHODS_TEXT, text, receipt=True)
        for name, network in trained.items():
            network.save(folder / name)
        try:
            fit.report(folder / "report.html")
        except StorageError:
            raise
        except Exception as error:
            # A report that cannot be drawn would fail on every rerun, so the fit is saved without one.
            fault = error
    if fault:
        raise fault
    say(f"Wrote {', '.join(['posterior.nc', *tables, 'methods.txt'])} and the report, {folder / 'report.html'}")


def _tables(fit: Any) -> dict[str, Any]:
    tables = {"summary.csv": fit.summary().reset_index(), "diagnostics.csv": fit.diagnostics()}
    for name in ("population", "contrasts"):
        if name in fit.tree:
            tables[f"{name}.csv"] = getattr(fit, name)().reset_index()
    if "correlations" in fit.tree and len(correlations := fit.correlations()):
        tables["correlations.csv"] = correlations
    if "cells" in fit.tree:
        tables["cell_means.csv"] = fit.cell_means().reset_index()
    if "probabilities" in fit.tree:
        tables["probabilities.csv"] = fit.probabilities()
    if "latents" in fit.tree:
        tables["latents.csv"] = fit.latents()
    return tables


def _recognise_tables(folder: Path) -> None:
    """A table with no receipt, as release 0.3.0 left, is cogfit's if the fit beside it gives the same bytes."""
    from cogfit.storage.spreadsheet import as_csv

    with suppress(StorageError, OSError, KeyError, ValueError):
        paths = [folder / f"{name}.csv" for name in FIT_TABLES]
        unknown = [path for path in paths if path.is_file() and receipt_kind(path) is None]
        tables = _tables(cogfit.Fit.load(folder / "posterior.nc")) if unknown else {}
        for path in unknown:
            content = path.read_bytes()
            if path.name in tables and content == as_csv(tables[path.name]).encode("utf-8"):
                write_receipt(path, FIT_TABLE, content)
