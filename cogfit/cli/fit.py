"""`cogfit fit`."""

from functools import partial
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli.arguments import Repeated, command_line
from cogfit.cli.loading import load_fitting_method, load_trained
from cogfit.cli.paths import data_files
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import fitting, write_results
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.errors import CogfitError
from cogfit.progress import say
from cogfit.storage.kinds import TRAINED_FILES

ESTIMATOR, LIKELIHOOD = "estimator.cogfit", "likelihood.cogfit"
USES = {
    ESTIMATOR: "--method takes for other people with such trials",
    LIKELIHOOD: "--likelihood takes in place of --learn",
}


def fit(
    model: str,
    /,
    *data: Path,
    out: Path,
    method: str | None = None,
    group: bool = False,
    vary: Repeated = (),
    check: bool = False,
    check_participants: int = 200,
    every_draw: bool = False,
    learn: bool = False,
    likelihood: Path | None = None,
    budget: int | None = None,
    policy: str | None = None,
    workers: str | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
    reading: Reading = PLAIN,
) -> None:
    """Fit a model to a trial table or an aggregate table. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        data: CSV, TSV, xlsx, JSON, Parquet, SPSS, Stata, SAS or R files, or logs. Several files with no participant
            column are one person each.
        out: The folder for posterior.nc, summary.csv, diagnostics.csv, methods.txt and report.html.
        method: exact, group, snl, amortised, bolfi, bolfi-discrepancy, bolfi-likelihood, smc-abc, pretrained, a
            saved estimator's .cogfit file, or file.py:name. By default a sound one is chosen.
        group: Fit everyone together, with partial pooling. It is short for --method group.
        vary: A formula by which a parameter depends on columns, as "drift ~ congruent".
        check: Add the checks of the priors, the predictions, recovery and calibration to the report.
        check_participants: How many simulated people the last two of those fit.
        every_draw: Keep a simulated data set at every posterior draw, as ArviZ's loo_pit needs.
        learn: Learn a likelihood from the simulator first, fit with it, and keep it as likelihood.cogfit.
        likelihood: The file of a likelihood that was learned earlier.
        budget: Simulated data sets for each participant; or in all, for amortised and --learn.
        policy: The file of the policy that chose these trials, or its name if it comes with the model.
            Its own estimator is then the default method, and any other simulates through it.
        workers: Processes for a black box, or a Dask scheduler's address. By default, every core if it is slow.
        seed: The random seed.
    """
    command = command_line(fit, locals())
    if not data:
        raise CogfitError("Name at least one data file: cogfit fit MODEL DATA --out DIR.")
    if (group and method not in (None, "group")) or (learn and likelihood):
        raise CogfitError("Give only one of --group and --method, and only one of --learn and --likelihood.")
    files = data_files(data)
    options = reading.options()

    from cogfit.data.reading import with_data
    from cogfit.inference.calls import record_call
    from cogfit.inference.fitting import as_trained, choose_method
    from cogfit.storage.ownership import check_replaceable

    run: Any = {"seed": seed, "workers": workers, "checkpoint": out}
    method, saved = "group" if group else method, method is not None and method.endswith(".cogfit")
    settings = {} if budget is None or learn else {"budget": budget}
    if saved and settings:
        raise CogfitError("A saved estimator takes no --budget, since it is already trained.")
    trained = {}
    with fitting(out, [*files, *variant.files()]):
        chosen = load_fitting_method(method, settings) if method and not saved else None
        loaded = variant.of(model, likelihood)
        if learn:
            check_replaceable(out / LIKELIHOOD, TRAINED_FILES[LIKELIHOOD])
            loaded = trained[LIKELIHOOD] = _learned(loaded, files, options, list(vary), budget, run)
        loaded = cogfit.vary(loaded, vary, files, **options) if vary else loaded
        chosen = load_trained(Path(str(method)), loaded, "Estimator") if saved else chosen
        chooser = None if policy is None else load_trained(policy, loaded, "Policy")
        loaded, table = with_data(as_trained(loaded, chooser or chosen), files, options)
        if chosen is None and (chooser is None or settings):
            chosen, table = choose_method(loaded, table, settings.get("budget"))
        # Naming Amortised imports the network libraries, which the first test spares a small fit.
        if not isinstance(chosen, cogfit.Exact) and isinstance(chosen, cogfit.Amortised) and chooser is None:
            check_replaceable(out / ESTIMATOR, TRAINED_FILES[ESTIMATOR])
            chosen = cogfit.amortise(loaded, table, budget=chosen.budget, seconds=chosen.seconds, **run)
            trained[ESTIMATOR] = chosen
        if check and chosen is None:
            raise CogfitError(
                "--check needs a --method, since a policy's own estimator fits only the trials that it chose."
            )
        result = (chooser.fit if chooser else partial(cogfit.fit, loaded))(table, chosen, **run)
        result.tree.attrs["command"] = command
        if chooser is None:
            record_call(result.tree, chosen, seed, vary=list(vary), **options)

        def checks() -> list[Any]:
            return cogfit.checks.every(loaded, table, result, chosen, participants=check_participants, seed=seed)

        write_results(result, out, checks if check else None, trained, every_draw)
    for name in trained:
        say(f"Wrote {out / name}, which {USES[name]}.")


def _learned(model: Any, data: list[Path], options: Any, formulas: list[str], budget: int | None, run: Any) -> Any:
    from cogfit.data.columns import known_names

    if formulas:
        # A mistake in a formula should show before the training. Its columns mean nothing to the model as yet.
        declared = model.declaration.arguments(from_data=None)
        cogfit.vary(cogfit.Model(model.simulator, **declared), formulas, data, **options)
        for kind in ("columns", "units", "maps", "constants"):
            options = options | {kind: {n: it for n, it in options[kind].items() if n in known_names(model)}}
    return cogfit.learn_likelihood(model, data, budget=budget, **run, **options)
