"""`fit_each`: everything that surrounds a method's own work, the same for every method."""

import dataclasses
import math
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from cogfit import __version__
from cogfit.data.averaging import averaged_summaries
from cogfit.data.dataset import Data, Dataset
from cogfit.data.defaults import default_statistics, fitted_statistics
from cogfit.data.summaries import UndefinedSummary, from_statistics, summaries_of
from cogfit.diagnostics.diagnostic import Diagnostic, coded
from cogfit.errors import AdaptiveDataError, CogfitError, listed
from cogfit.inference.assembly import PRIOR_DRAWS, Outcome, assemble
from cogfit.inference.calls import record_call
from cogfit.inference.checks import PriorView
from cogfit.inference.discrete import settled
from cogfit.inference.likelihood import check_likelihood
from cogfit.inference.matching import Matcher
from cogfit.inference.predictive import Prediction, predict
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.inference.resuming import job_identity, replay_or_discard
from cogfit.inference.scores import Scores, scores_of
from cogfit.inference.thinning import scored_rows, spaced_rows
from cogfit.model.base import BaseModel, check_free
from cogfit.model.between_people import needs_group
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.regression import strays
from cogfit.model.sequences import code_shape
from cogfit.model.settings import settings_of
from cogfit.model.snapshot import Snapshot
from cogfit.model.symmetry import in_order
from cogfit.progress import progress, say
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.simulation.workers import Workers, worker_count
from cogfit.storage.checkpoint import fingerprint, journal

PREDICTIONS, FEWEST_PREDICTIONS = 200, 4
BLACK_BOX_STUDY, BLACK_BOX_PREDICTIONS = 2000, (20, 100)
"""With no budget, a black box's check makes about this many calls in all, within this range for each person."""
PREDICTIONS_OF_MANY, MOST_PREDICTED = 32, 4_000_000
"""A large study's check simulates about this many trials in all, but at least so many data sets for each person."""


def fit_each(
    method: object,
    model: BaseModel,
    data: Data,
    run: Run,
    infer: Callable[[Problem], Posterior],
    *,
    budget: int | None = None,
    likelihood: bool = False,
    scores: bool = True,
    quick: bool = False,
    shared: Params | None = None,
    together: Callable[[list[Problem]], Data] | None = None,
) -> Fit:
    """Probe the model, call `infer` on each data set, check each result, and gather them into a `Fit`.

    `budget` is the method's, in simulations for each data set. With `likelihood=True` the fit also holds
    each trial's log likelihood, unless `scores=False` spares the thousands of evaluations that it takes. With
    `quick=True`, `infer` takes no time and may be called from two threads. If the method has a
    `describe(diagnostics)`, it is given each posterior's diagnostics, and its sentences go into `Fit.methods`.
    `shared` has a value of some fixed parameters for each draw, such as the effects of items, for the checks.
    `together` is given everyone's problem before `infer` is given any, and returns `data` with any further notes.

    Returns:
        A `Fit` of every data set, with its posterior predictive check and its warnings.
    """
    check_free(model)
    refuse_between(model, data)
    if not likelihood:
        refuse_adaptive(type(method).__name__, data)
    if likelihood:
        # Data that have no likelihood are refused before anything is simulated.
        for dataset in data.datasets:
            check_likelihood(model, dataset)
    started, name, settings = time.monotonic(), getattr(method, "name", type(method).__name__), _settings(method)
    before = Snapshot(*model.functions()) if run.checkpoint and isinstance(model, BlackBox) else None
    probe = Probe.of(model, data, needs_noise=False) if likelihood else run.probe_of(model, data)
    trials = sum(dataset.schedule.trials for dataset in data.datasets)
    budget, predictions, workers = _allowance(probe, budget, len(data.datasets), run)
    widest = max(math.prod(code_shape(space)) for space in model.outcomes.values())
    predictions = min(predictions, max(PREDICTIONS_OF_MANY, MOST_PREDICTED // (trials * widest) // 32 * 32))
    prior = in_order(model, model.priors.pilot(PRIOR_DRAWS))
    view, problems = PriorView(model.priors, prior), []
    for dataset in data.datasets:
        rng = np.random.default_rng([run.seed, 1, _own_seed(dataset, by_data=budget is not None)])
        simulator = Simulator(model, dataset.schedule, int(rng.integers(2**32)), workers)
        problems.append(Problem(model, dataset, rng, simulator, budget))
    _settle_summaries(problems, needed=not likelihood, fitted=budget is not None)
    known = (job_identity(probe, problems, likelihood, before), settings_of(method)) if run.checkpoint else None
    job = fingerprint(known, name, run.seed, __version__)

    outcomes: list[Outcome] = []
    with journal(run.checkpoint, job) as kept, progress(f"Fitting with {name}", run.verbose) as report:
        if before:
            replay_or_discard(kept, problems, before, run.verbose)
        if kept.resumed and run.verbose:
            say("Resuming an interrupted fit.")
        for problem in problems:
            problem.simulator.journal = kept
        data = together(problems) if together else data

        def finished(problem: Problem) -> Outcome:
            problem.report = lambda share: report((len(outcomes) + share) / len(data.datasets))
            posterior = _posterior(problem, infer, name)
            draws = posterior.draws | (shared or {})
            total, chains = len(next(iter(draws.values()))), posterior.chains
            scored = likelihood and scores
            rows = scored_rows(total, chains, trials) if scored and not data.aggregate else np.arange(total)
            prediction = predict(problem, draws, rows[spaced_rows(len(rows), chains, predictions)])
            kept_scores = scores_of(problem, dataclasses.replace(posterior, draws=draws), rows) if scored else None
            return _outcome(problem, view, posterior, prediction, kept_scores)

        for outcome in _in_turn(finished, problems, quick and not isinstance(model, BlackBox)):
            outcomes.append(outcome)
            report(len(outcomes) / len(data.datasets))
    seconds = round(time.monotonic() - started, 2)
    about = {"method": name, "settings": settings, "seed": run.seed, "seconds": seconds, "probe_calls": probe.calls}
    if callable(describe := getattr(method, "describe", None)):
        about["description"] = str(describe([outcome.posterior.diagnostics for outcome in outcomes]))
    tree = assemble(model, data, prior, outcomes, about, shared or {})
    record_call(tree, method, run.seed)
    if "log_likelihood" not in tree:
        return Fit(tree, model)
    return Fit(tree, model, Matcher(model, data.datasets, tuple(outcome.prediction.seed for outcome in outcomes)))


def refuse_adaptive(method: str, data: Data) -> None:
    """A method that simulates cannot take trials whose designs depended on the answers."""
    if data.adaptive:
        raise AdaptiveDataError(
            f"These trials were chosen by an adaptive policy ({listed(data.policies, 3)}). {method} "
            "would simulate them as if they were fixed, and its intervals would be wrong. Use Exact if there is a "
            "likelihood, or the policy itself: policy.fit(data, method), or --policy FILE."
        )


def refuse_between(model: BaseModel, data: Data) -> None:
    """An effect between people, or a formula with a bar, needs them fitted together."""
    if reason := needs_group(model, [dataset.schedule for dataset in data.datasets]):
        raise CogfitError(f"These people cannot be fitted one by one, since {reason}. Use Group(), or --group.")


def draws_each(data: Data) -> int:
    """How many draws a quick method keeps for each person."""
    return 4000 if len(data.datasets) <= 100 else 1000


def _own_seed(dataset: Dataset, by_data: bool) -> int:
    """A number that does not depend on who else is in the study.

    A person alone has no label. Simulating methods have errors large enough to show that, so they go `by_data`.
    """
    if not by_data or dataset.entries:
        return zlib.crc32(str(dataset.participant).encode())
    scored = [np.asarray(codes[dataset.scored], np.float32).tobytes() for _, codes in sorted(dataset.outcomes.items())]
    return zlib.crc32(b"".join(scored))


def _in_turn(work: Callable[[Problem], Outcome], problems: list[Problem], overlap: bool) -> Iterator[Outcome]:
    """With `overlap`, one person's simulations run while Python checks another's. Finished problems are let go."""
    with ThreadPoolExecutor(2) as pool:
        # The first person goes alone, so that one thread compiles.
        yield work(problems.pop(0))
        while problems:
            some, problems[: 1 + 31 * overlap] = problems[: 1 + 31 * overlap], []
            yield from pool.map(work, some) if overlap else map(work, some)


def _allowance(probe: Probe, budget: int | None, people: int, run: Run) -> tuple[int | None, int, Workers]:
    """The simulations left to the method, the number of predictions, and the workers."""
    if not isinstance(probe.model, BlackBox):
        return budget, PREDICTIONS, 1
    # Its calls are costly, so its budget also pays for the probe and the check against predictions.
    shared = int(np.clip(BLACK_BOX_STUDY // people, *BLACK_BOX_PREDICTIONS))
    predictions = min(PREDICTIONS, max(FEWEST_PREDICTIONS, budget // 10)) if budget else shared
    call = probe.model.call(probe.schedule, 0)
    workers = worker_count(run.workers, probe.seconds_a_call, (budget or predictions) * people, call)
    if budget and (budget := budget - probe.calls - predictions) < 10:
        raise CogfitError(f"The budget is too small: checking the simulator took {probe.calls} calls of it.")
    return budget, predictions, workers


def _outcome(
    problem: Problem, prior: PriorView, posterior: Posterior, prediction: Prediction, scores: Scores | None
) -> Outcome:
    records = problem.simulator.failures, problem.undefined
    warnings = [
        *problem.warnings,
        *posterior.warnings,
        *prediction.warnings(problem.dataset.participant),
        *prior.warnings(posterior.draws),
        *strays(problem.model, problem.dataset.schedule.designs, posterior.draws),
        *(warning for record in records for warning in record.warnings()),
    ]
    diagnostics = [warning.replace_fields(participant=problem.dataset.participant) for warning in coded(warnings)]
    failures = [failure for record in records for failure in record.found]
    return Outcome(problem.dataset, posterior, prediction, scores, failures, problem.simulator.calls, diagnostics)


def _settings(method: object) -> dict[str, Any]:
    """A method's public attributes that are plain values."""
    values = (
        {f.name: getattr(method, f.name) for f in dataclasses.fields(method)}
        if dataclasses.is_dataclass(method)
        else getattr(method, "__dict__", {})
    )
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
    return {
        name: value
        for name, value in plain.items()
        if not name.startswith("_") and isinstance(value, str | int | float | None)
    }


def _settle_summaries(problems: list[Problem], needed: bool, fitted: bool) -> None:
    """Find a mistake in the summaries before any long work, but let no extreme person stop the others' fits.

    `fitted` says that the method fits the summaries, and does not only check its predictions by them.
    """
    undefined = []
    for problem in problems:
        try:
            problem.summaries = summaries_of(problem.model, problem.dataset)
        except UndefinedSummary as error:
            undefined.append(error)
            problem.summaries = from_statistics(problem.dataset, default_statistics(problem.model, problem.dataset))
            if needed:
                problem.warnings.append(Diagnostic("default_summaries", reason=str(error)))
        if fitted and (averaged := averaged_summaries(problem.model, problem.dataset)):
            problem.summaries = averaged
        elif fitted and (statistics := fitted_statistics(problem.model, problem.dataset)):
            problem.by_condition = problem.summaries
            problem.summaries = from_statistics(problem.dataset, statistics)
    if needed and len(undefined) == len(problems):
        raise undefined[0]


def _posterior(problem: Problem, infer: Callable[[Problem], Posterior], method: str) -> Posterior:
    """A data set's posterior, kept whole so that resuming a large study skips the people who were done."""
    simulator, key = problem.simulator, fingerprint(problem.simulator.seed, problem.dataset.participant, "posterior")
    if kept := simulator.journal.get(key):
        simulator.calls = simulator.failures.total = int(kept["calls"])
        return Posterior.from_arrays(kept)
    posterior = _checked(infer(problem), problem.model, method)
    if simulator.journal.folder and not (simulator.failures.found or problem.undefined.found):
        simulator.journal.put(key, posterior.to_arrays() | {"calls": np.array(simulator.calls)})
    return posterior


def _checked(posterior: Posterior, model: BaseModel, method: str) -> Posterior:
    """Refuse draws that do not match the model, and put them in the order declared."""
    count = len(np.atleast_1d(next(iter(posterior.draws.values()), [])))
    draws = {name: np.asarray(posterior.draws.get(name, []), float) for name in model.priors}
    for name, shape in model.priors.shapes.items():
        if draws[name].shape != (count, *shape) or count < 2 or not np.isfinite(draws[name]).all():
            raise CogfitError(
                f"{method} must give finite draws of {name} shaped {('draws', *shape)}, not {draws[name].shape}."
            )
    # Sorted, a parameter with arbitrary labels has a mean and an interval that say something.
    estimate = posterior.estimate and in_order(model, posterior.estimate)
    unlabelled = {name: it for name, it in posterior.probabilities.items() if name not in model.exchangeable}
    ordered = dataclasses.replace(posterior, draws=in_order(model, draws), estimate=estimate, probabilities=unlabelled)
    return settled(model.priors, ordered, method)
