"""`cogfit serve`, `cogfit try` and `cogfit export`."""

from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_trained
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.errors import CogfitError, counted
from cogfit.progress import say

QUESTIONS = 25


def serve(
    policy: str,
    /,
    *,
    data_dir: Path,
    model: str | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    origin: Repeated = (),
    pages: Path | None = None,
    show_estimates: bool = False,
    precision: Repeated = (),
    total_cost: float | None = None,
    enrolments_a_minute: int = 600,
    likelihood: Path | None = None,
    variant: Variant = UNCHANGED,
) -> None:
    """Run a policy's sessions for real people, over HTTP. The same command resumes them all.

    Args:
        policy: A policy's file, or the name of one that comes with the model, such as analyst.
        data_dir: The folder for the study's data.
        model: A built-in model, or file.py:name. By default, the built-in model that the policy names.
        port: The port. 0 takes any that is free.
        host: The address to listen on. By default only this machine can connect.
        origin: Another site whose pages may use the study, or this one's public address, as https://lab.example.org.
        pages: A folder of your own pages to serve.
        show_estimates: Let each participant see their own estimates.
        precision: End a session when a parameter's posterior SD is this small, as name=value. Or give
            name=relative_sd:0.1, name=log_sd:0.2, name=width:1 or model=probability:0.95.
        total_cost: End a session before the costs of its trials add up to more than this.
        enrolments_a_minute: The most people who may join in any minute.
        likelihood: The file of the learned likelihood that the policy was trained on.
    """
    from cogfit.design.saving import POLICY
    from cogfit.live.serving import check_installed
    from cogfit.storage.archive import read_archive

    check_installed()
    if model is None:
        header, _ = read_archive(policy, POLICY)
        model = str(header.get("source_model", header["model"]))
        if model not in cogfit.catalog.MODELS:
            raise CogfitError(f"{policy} is for your own model, {model}. Name it with --model file.py:name.")
    cogfit.serve(
        load_trained(policy, variant.of(model, likelihood), "Policy"),
        data_dir,
        port=port,
        host=host,
        origins=origin,
        pages=pages,
        show_estimates=show_estimates,
        precision=_targets(precision) or None,
        total_cost=total_cost,
        enrolments_a_minute=enrolments_a_minute,
    )


def _targets(flags: Repeated) -> dict[str, dict[str, Any]]:
    """`Experiment`'s `precision`, from flags such as `a=0.1` and `b=log_sd:0.2`."""
    targets: dict[str, dict[str, Any]] = {}
    for flag in flags:
        ((name, text),) = arguments.pairs("--precision", [flag]).items()
        measure, _, limit = text.rpartition(":")
        targets.setdefault(name, {}).update(arguments.values("--precision", [f"{measure or 'sd'}={limit}"]))
    return targets


def try_it(experiment: Literal["pointing", "choices"], /, *, data_dir: Path | None = None, port: int = 8000) -> None:
    """Take part in an adaptive experiment in your browser, and see your estimates. Nothing is trained.

    Args:
        experiment: pointing, which finds the smallest button that suits you; or choices, between money now and later.
        data_dir: The folder for the data. By default cogfit-pointing or cogfit-choices.
        port: The port. 0 takes any that is free.
    """
    from cogfit.live.serving import check_installed

    check_installed()
    from cogfit.live.api import PAGES
    from cogfit.live.debrief import pointing_debrief

    estimating: dict[str, Any] = {"show_estimates": True}
    if experiment == "pointing":
        policy = cogfit.load("analyst", cogfit.catalog.clicking())
        # A small window changes the designs, and the exact posterior holds for any.
        estimating |= {"method": cogfit.Exact(), "debrief": pointing_debrief}
    else:
        policy = cogfit.train(cogfit.catalog.intertemporal_choice(), cogfit.Greedy(), trials=QUESTIONS)
    cogfit.serve(policy, data_dir or f"cogfit-{experiment}", port=port, pages=PAGES / experiment, **estimating)


def export(data_dir: Path, /, *, out: Path, skip_damaged: bool = False) -> None:
    """Write a live study's answers as a trial table, for cogfit fit. The server may be running.

    Args:
        data_dir: The folder that was cogfit serve's --data-dir.
        out: The file to write: CSV, TSV or xlsx. It replaces only an unchanged export of the same study.
        skip_damaged: Export a damaged study all the same, without the people whose data fail their checksums.
    """
    from cogfit.live import export as exporting
    from cogfit.live.store import Store
    from cogfit.storage.spreadsheet import write_table

    with closing(Store(data_dir, skip_damaged=skip_damaged)) as store:
        table = exporting.export(store)
        lost = sum(store.lost(person) for person in store.latest(-1))
    write_table(out, table, exporting.export_kind(store))
    people = counted(table["participant"].nunique(), "person", "people")
    say(f"Wrote {counted(len(table), 'trial')} of {people} to {out}")
    if lost:
        say(f"{counted(lost, 'trial was', 'trials were')} lost. A lost trial's row has no outcome.")
    if store.damage:
        say(f"Warning: the study is damaged, and the table holds only what is intact. {' '.join(store.damage)}")
