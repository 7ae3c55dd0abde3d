"""`cogfit fit`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_fitting_method, load_model
from cogfit.cli.results import check_writable, write_results
from cogfit.errors import CogfitError


def fit(
    model: str,
    /,
    *data: Path,
    out: Path,
    method: str | None = None,
    budget: int | None = None,
    policy: str | None = None,
    workers: int | None = None,
    seed: int = 0,
    column: Repeated = (),
    unit: Repeated = (),
    map: Repeated = (),
    constant: Repeated = (),
    where: str | None = None,
    pool: bool = False,
    fix: Repeated = (),
    prior: Repeated = (),
    option: Repeated = (),
    allow_lost: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> None:
    """Fit a model to a trial table or an aggregate table. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        data: CSV, TSV, xlsx or JSON files, or logs. Several files with no participant column are one person each.
        out: The folder for posterior.nc, summary.csv and report.html.
        method: exact, bolfi, bolfi-discrepancy, bolfi-likelihood, smc-abc, pretrained, or file.py:name. By default
            a sound one is chosen.
        budget: Simulated data sets for each participant.
        policy: The file of the policy that chose these trials, or its name if it comes with the model.
            Its own estimator is then the default method, and
            any other simulates through it.
        workers: Processes for a black box. By default, every core if it is slow.
        seed: The random seed.
        column: The file's column for one of the model's names, as model_name=file_column.
        unit: The unit that the file uses, as name=ms.
        map: A recoding, as name:file_value=model_value.
        constant: One value for a column that the file lacks, as name=value.
        where: The rows to fit, as "block > 1 and phase == 'test'".
        pool: Fit one parameter set to everyone.
        fix: Hold a parameter, as name=value.
        prior: A parameter's prior, as "name=Uniform(0, 1)".
        option: One of the model's options, as name=value.
        allow_lost: Count a row with an empty outcome as a lost trial, instead of refusing it.
        decimal: The decimal mark, where the file does not show it.
        sheet: The workbook's sheet, where several hold data.
    """
    from cogfit.inference.fitting import choose_method

    if not data:
        raise CogfitError("Name at least one data file: cogfit fit MODEL DATA --out DIR.")
    check_writable(out)
    loaded = load_model(model, option, prior, fix)
    chosen = load_fitting_method(method, {} if budget is None else {"budget": budget}) if method else None
    table = cogfit.read(
        loaded,
        list(data),
        columns=arguments.pairs("--column", column),
        units=arguments.pairs("--unit", unit),
        maps=arguments.maps(map),
        constants=arguments.pairs("--constant", constant),
        where=where,
        pool=pool,
        allow_lost=allow_lost,
        decimal=decimal,
        sheet=sheet,
    )
    chooser = None if policy is None else cogfit.load(policy, loaded)
    if chosen is None and (chooser is None or budget is not None):
        chosen, reason = choose_method(loaded, table, budget)
        table = replace(table, notes=(*table.notes, reason))
    run = chooser.fit if chooser else partial(cogfit.fit, loaded)
    write_results(run(table, chosen, seed=seed, workers=workers, checkpoint=out), out)
