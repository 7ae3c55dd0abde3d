"""`compare`: the harness. Every contestant meets the same simulated people."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from cogfit import __version__
from cogfit.design.sessions import checked_total_cost
from cogfit.design.stopping import Precision, StoppingRule
from cogfit.design.training import check_sessions
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning, cause, checked_seed, whole_number
from cogfit.evaluation.behaviour import behaviour_of
from cogfit.evaluation.comparison import Comparison, gathered
from cogfit.evaluation.contestants import check_fitting_method, contestants_of
from cogfit.evaluation.metrics import Scorer
from cogfit.evaluation.people import SimulatedPeople
from cogfit.evaluation.study import Result, Study
from cogfit.inference.protocol import FittingMethod
from cogfit.model.base import BaseModel
from cogfit.model.fingerprint import Fingerprint
from cogfit.progress import say
from cogfit.simulation.probe import Probe
from cogfit.simulation.workers import Workers, opened
from cogfit.storage.checkpoint import Checkpoint, Journal, checkpoint_folder, fingerprint, finish

MOST_PARTICIPANTS = 100_000
MOST_POSTERIORS = 5_000_000
"""Participants times trials times the model's numbers."""


def compare(
    model: BaseModel,
    contestants: Mapping[str, Any],
    *,
    trials: int,
    participants: int = 500,
    seed: int = 0,
    seeds: int = 3,
    people: Any = None,
    lapses: float = 0.0,
    precision: Precision | None = None,
    total_cost: float | None = None,
    at: Sequence[int] | None = None,
    budgets: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    reference: FittingMethod | None = None,
    contrastive: int | None = None,
    behaviour: bool = False,
    workers: Workers = 1,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> Comparison:
    """Score design and inference methods on simulated people.

    Args:
        contestants: by name, a design method or trained policy, alone or paired with a fitting method. Alone, it
            uses its own estimator, or else the exact posterior, or else the method that `fit` would choose.
        seeds: how many times a method that learns is trained.
        people: where the people come from, if not the prior: another model, or a pilot's `Fit`.
        lapses: the share of everyone's answers that are replaced by random ones, to test robustness.
        precision: a stopping rule, as in `Experiment`. The results then say how many trials reach it.
        total_cost: the most that a session may cost, as in `Experiment`. Later trials are not run.
        at: the trial counts after which a fitting method is run, besides the last. With `precision`, each
            quarter of the session by default. An estimator or an exact posterior is scored after every trial.
        budgets: budgets to sweep, for every contestant that has one, or by contestant.
        reference: a fitting method whose posterior, on the same data, the others' are measured against.
        contrastive: how many contrastive samples from the prior the information bounds take, as in published tables.
        behaviour: also show how each outcome changes with each parameter, on random designs.
        workers: where methods are trained and people are fitted: a number of processes, a Dask scheduler's address, or
            a `distributed.Client`. Time limits and reported times are then those of the workers.
        checkpoint: a folder for finished work, so that the same call resumes after an interruption or a
            failure. True means the user's cache folder, and False keeps nothing.

    Returns:
        A `Comparison`, with each contestant's metrics after each trial, and their standard errors.
    """
    check_sessions(model, trials)
    most = min(MOST_PARTICIPANTS, MOST_POSTERIORS // (trials * model.priors.size))
    whole_number("participants", participants, 2, most)
    check_fitting_method("reference", reference)
    entries = contestants_of(contestants, budgets)
    rule = None if precision is None else StoppingRule.of(model, precision)
    total_cost = checked_total_cost(model, total_cost)
    if at is None:
        at = [-(-trials * quarter // 4) for quarter in (1, 2, 3)] if rule else []
    given = at if np.iterable(at) else [at]
    counts = sorted({trials, *(whole_number("A trial count in at", count, 1, trials) for count in given)})
    if contrastive is not None:
        whole_number("contrastive", contrastive, 1, 10**8)
    drawn = SimulatedPeople.drawn(model, people, participants, checked_seed(seed)).lapsing(lapses)
    drawn.model.refresh()
    models = [Probe.at_random(it, trials).identity for it in dict.fromkeys((model, drawn.model))]
    known = Fingerprint.at_random(model, trials)
    job = "compare", models, known.digest, trials, drawn.params, drawn.seeds, drawn.lapses, __version__
    folder = checkpoint_folder(checkpoint, fingerprint(*job))
    study = Study(
        model,
        known,
        trials,
        drawn,
        seed,
        whole_number("seeds", seeds, 1, 100),
        counts,
        reference,
        contrastive,
        rule,
        total_cost,
        verbose,
        Journal(folder),
    )
    if study.journal.resumed and verbose:
        say("Resuming an unfinished comparison.")

    results: dict[int, list[Result]] = {}
    failures: dict[str, str] = {}
    with opened(1 if workers is None else workers) as study.workers, ExitStack() as stack:
        stack.callback(study.journal.write)
        study.train_ahead(entries)
        for index, contestant in enumerate(entries):
            try:
                results[index] = study.run(contestant)
            except Exception as error:
                failures[contestant.title] = str(error) if isinstance(error, CogfitError) else cause(error)
                failed = Diagnostic("contestant_failed", contestant=contestant.title, reason=failures[contestant.title])
                warnings.warn(failed, CogfitWarning, stacklevel=2)
    if not results:
        raise CogfitError("Every contestant failed. " + " ".join(f"{name}: {why}" for name, why in failures.items()))

    comparison = gathered(study, Scorer(model, study.truth, rule), entries, results, failures)
    if behaviour:
        comparison = replace(comparison, behaviour=behaviour_of(drawn, trials))
    if not failures:
        finish(folder, study.journal.write)
    return comparison
