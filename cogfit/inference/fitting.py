"""`fit`: read the data, choose a method if none is named, and run it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cogfit.data import formulas
from cogfit.data.aggregates import of_a_sample
from cogfit.data.dataset import Data
from cogfit.data.reading import with_data
from cogfit.data.tables import Source
from cogfit.errors import CogfitError, CogfitWarning
from cogfit.inference.calls import record_call
from cogfit.inference.exact import Exact
from cogfit.inference.likelihood import obstacle
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel, check_free, check_model
from cogfit.model.between_people import check_inner_formulas, needs_group
from cogfit.progress import say
from cogfit.simulation.probe import Probe
from cogfit.simulation.workers import Workers, opened
from cogfit.storage.checkpoint import Checkpoint, in_stages

CHEAP, AFFORDABLE = 0.02, 0.25
"""Seconds a simulation: under the first it runs as often as is needed, and under the second `SMALL_BUDGET` times."""
SMALL_BUDGET, MANY = 2000, 100
CALLS_FOR_PEOPLE, CALLS_IF_POOLED = 60, 160
"""`Bolfi`'s simulations a parameter for a table or for pooled people, and for pooled people if they are affordable."""
NEAR_A_LIMIT = 2.0
"""A simulator whose cost is within this factor of a limit is timed again."""
EXTENDED = 3
"""A `Bolfi` that was not given a budget may spend so many times its usual one, while its calibration test fails."""


class _Choice(NamedTuple):
    """A method, why it was chosen, and the probe that timed the simulator, if one had to."""

    method: FittingMethod
    reason: str
    probe: Probe | None = None


def fit(
    model: BaseModel,
    data: Source | Sequence[Source] | Data,
    method: FittingMethod | None = None,
    *,
    vary: str | Sequence[str] = (),
    seed: int = 0,
    workers: Workers = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
    **options: Any,
) -> Fit:
    """Fit a model to each participant of a table, or to all of them pooled.

    Args:
        data: a DataFrame, the path of a data file, a list of those, or what `read` returned.
        method: `Exact()`, `Group()`, `Snl()`, `Amortised()`, `Bolfi()`, `SmcAbc()`, a trained estimator, or your own.
            With none, it is chosen by what the model can do and what a simulation costs.
        vary: formulas by which parameters depend on columns, such as `"drift ~ congruent"`; see `cogfit.vary`.
        workers: where a `BlackBox` runs: a number of processes, a Dask scheduler's address, or a `distributed.Client`.
            By default, every core if the simulator is slow.
        checkpoint: a folder for unfinished work, so that the same call resumes after an interruption.
            True means the user's cache folder, and False keeps nothing.
        verbose: say what was read, and show progress, on standard error.
        options: how to read the table; see `ReadOptions`.

    Returns:
        A `Fit`, with each participant's posterior in natural units. Read its `warnings` before its estimates.

    Example:
        >>> model = cogfit.catalog.retention()
        >>> trials = model.simulate({"a": 0.9, "b": 0.4}, trials=200)
        >>> fit = cogfit.fit(model, trials, verbose=False)
        >>> fit.method, fit.summary().index.tolist()
        ('Exact', ['a', 'b'])
    """
    check_model(model)
    check_method(method)
    model = formulas.vary(model, vary, data, **options) if vary else model
    model, data = with_data(as_trained(model, method), data, options)
    check_inner_formulas(model, [dataset.schedule for dataset in data.datasets])
    probe = None
    if method is None:
        method, reason, probe = _sound_method(model, data, None)
        data = replace(data, notes=(*data.notes, reason))
    if verbose:
        say("\n".join(data.notes))
    with opened(workers) as where, in_stages():
        result = method.fit(model, data, Run(seed, where, checkpoint, verbose, probe))
    record_call(result.tree, method, seed, vary=vary, **options)
    for sentence in result.warnings:
        warnings.warn(sentence, CogfitWarning, stacklevel=2)
    return result


def as_trained(model: BaseModel, trained: object) -> BaseModel:
    """Return the model with any open options set as they were for an estimator or a policy that was trained on it."""
    theirs = getattr(trained, "model", None)
    return model.with_options(theirs.settled_options) if isinstance(theirs, BaseModel) else model


def check_method(method: object) -> None:
    """Refuse anything but a fitting method or None."""
    if method is not None and (isinstance(method, type) or not isinstance(method, FittingMethod)):
        raise CogfitError(f"method must be a fitting method such as cogfit.Bolfi(), with the brackets, not {method!r}.")


def choose_method(model: BaseModel, data: Data, budget: int | None = None) -> tuple[FittingMethod, Data]:
    """Return the method for a fit that names none, and the data with a note that says why it was chosen."""
    method, reason, _ = _sound_method(model, data, budget)
    return method, replace(data, notes=(*data.notes, reason))


def _sound_method(model: BaseModel, data: Data, budget: int | None) -> _Choice:
    """A method that is sound and quick here, and a sentence that says why.

    Each method is imported only if it may be needed, since some take longer to import than a small fit takes to run.
    """
    reason = next(filter(None, (obstacle(model, dataset) for dataset in data.datasets)), None)
    schedules = [dataset.schedule for dataset in data.datasets]
    together = "the table has SDs across people" if of_a_sample(data) else needs_group(model, schedules)
    if together:
        from cogfit.inference.group.method import Group

        return _Choice(Group(budget=budget), f"Method: Group, since {together}.")
    if reason is None and budget is None:
        return _Choice(Exact(), "Method: Exact, since the model has a likelihood for these data.")
    if model.method is not None and budget is None:
        if (unfit := model.method.obstacle(model, data)) is None:
            return _Choice(model.method, f"Method: the estimator that comes with the model, since {reason}.")
        reason = f"{reason}, and its own estimator does not apply ({unfit})"

    method, why, probe = _likelihood_free(model, data, budget)
    reason = f"{reason}{why}" if budget is None else "a budget of simulations was given"
    with_budget = f" with a budget of {given}" if (given := getattr(method, "budget", None)) else ""
    return _Choice(method, f"Method: {type(method).__name__}{with_budget}, since {reason}.", probe)


def _likelihood_free(model: BaseModel, data: Data, budget: int | None) -> _Choice:
    """The method that makes most of the simulations that can be afforded, and why. The number of people has no say."""
    from cogfit.inference import smc_abc
    from cogfit.inference.bolfi import method as bolfi
    from cogfit.inference.snl import method as snl

    check_free(model)
    size, of_people = model.priors.size, data.aggregate or data.datasets[0].people > 1
    if size > snl.MOST_PARAMETERS or (budget or 0) > snl.MOST_BUDGET:
        return _Choice(smc_abc.SmcAbc(budget or smc_abc.SmcAbc.budget), ", and the job is too large for Snl")
    if size > bolfi.MOST_PARAMETERS or (budget or 0) > bolfi.MOST_BUDGET:
        return _Choice(snl.Snl(budget), "")
    if budget is not None:
        return _Choice(bolfi.Bolfi(budget) if of_people or budget < snl.FEWEST else snl.Snl(budget), "")

    def extensible(calls_a_parameter: int) -> FittingMethod:
        usual = min(max(bolfi.Bolfi.budget, calls_a_parameter * size), bolfi.MOST_BUDGET)
        return bolfi.Bolfi(usual, up_to=min(EXTENDED * usual, bolfi.MOST_BUDGET))

    if data.aggregate:
        return _Choice(extensible(CALLS_FOR_PEOPLE), "")
    probe = Probe.of(model, data, needs_noise=True)
    if any(
        limit / NEAR_A_LIMIT < probe.seconds_a_session(data) < limit * NEAR_A_LIMIT for limit in (CHEAP, AFFORDABLE)
    ):
        probe.time_again()
    seconds = probe.seconds_a_session(data)
    if of_people:
        speed, calls = ("under", CALLS_IF_POOLED) if seconds < AFFORDABLE else ("over", CALLS_FOR_PEOPLE)
        return _Choice(extensible(calls), f", and a simulation takes {speed} {AFFORDABLE:g} s", probe)
    if seconds < CHEAP:
        advice = (
            ". It takes some seconds a person, and Amortised() would be quicker" if len(data.datasets) > MANY else ""
        )
        return _Choice(snl.Snl(), f", and a simulation takes under {CHEAP:g} s{advice}", probe)
    if seconds < AFFORDABLE:
        return _Choice(snl.Snl(SMALL_BUDGET), f", and a simulation takes {CHEAP:g} to {AFFORDABLE:g} s", probe)
    return _Choice(extensible(bolfi.CALLS_A_PARAMETER), f", and a simulation takes over {AFFORDABLE:g} s", probe)
