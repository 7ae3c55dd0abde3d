"""The posteriors of simulated people who have been through a policy's sessions."""

import time
import warnings

import numpy as np

from cogfit.data.dataset import Data
from cogfit.data.logs import DesignSource
from cogfit.design.filter import Filter
from cogfit.design.following import RunningPosterior
from cogfit.design.histories import dataset_of
from cogfit.design.policy import Policy
from cogfit.design.pretrained import Pretrained
from cogfit.design.stopping import StoppingRule
from cogfit.errors import CogfitWarning
from cogfit.evaluation.digests import digest, draws_in, given_members
from cogfit.inference.amortised.estimator import Estimator
from cogfit.inference.bolfi.method import Bolfi
from cogfit.inference.exact import Exact
from cogfit.inference.protocol import FittingMethod
from cogfit.inference.smc_abc import SmcAbc
from cogfit.report import tables
from cogfit.simulation.stepping import History
from cogfit.storage.archive import Arrays

DRAWS = 400


def by_filter(source: Filter, histories: History, seeds: np.ndarray, truth: np.ndarray) -> Arrays:
    """Return each person's digest after each trial, their last posterior as points, and their cost once compiled."""
    if DRAWS not in source.compiled:
        source.courses(histories.take(slice(2)), seeds[:2], DRAWS)
    started = time.perf_counter()
    course = source.courses(histories, seeds, DRAWS)
    seconds = np.full(len(seeds), (time.perf_counter() - started) / len(seeds))
    digests = digest(source.model, given_members(source.model, course.draws), truth[:, None])
    return {"digest": digests.astype(np.float32), "points": course.last, "seconds": seconds, "calls": 0 * seconds}


def stops(source: Filter, rule: StoppingRule, histories: History, seeds: np.ndarray) -> Arrays:
    """Return whether an `Experiment` with this rule would be done after each trial, shaped (people, trials)."""
    reached = np.zeros(histories.seen.shape, bool)
    for row, seed in enumerate(seeds):
        posterior, history = RunningPosterior.before_any_trial(source, seed), histories.take(row)
        for trial in range(reached.shape[1]):
            posterior = posterior.after(history.take(trial))
            if rule.is_met(posterior.draws()):
                reached[row, trial:] = True
                break
    return {"reached": reached}


def fits_people_apart(method: FittingMethod) -> bool:
    """Return whether a person's posterior is known not to depend on who else is fitted in the same call."""
    return type(method) in (Exact, Bolfi, SmcAbc, Pretrained, Estimator)


def by_method(
    policy: Policy,
    method: FittingMethod,
    rule: StoppingRule | None,
    workers: int | None,
    histories: History,
    rows: np.ndarray,
    truth: np.ndarray,
    seed: int,
) -> list[Arrays]:
    """Fit some people in one call, and return each one's digest and share of the cost.

    `rows` are their places among all the people. With the seed, those decide their random numbers.
    """
    started = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CogfitWarning)
        data = as_data(policy, histories, rows)
        fit = policy.fit(data, method, seed=seed, workers=workers, verbose=False, checkpoint=False)
    seconds = (time.perf_counter() - started) / len(rows)

    draws, attributes = draws_in(policy.model, fit), fit.tree.attrs
    digests = digest(policy.model, draws, truth)
    own_calls = np.array([person.get("Simulations", 0) for person in tables.about(fit.tree, "diagnostics")])
    calls = own_calls + (attributes["simulations"] - own_calls.sum()) / len(rows)
    warned = fit.diagnostics()["participant"]
    everyone_is_warned = warned.isna().any()
    found = []
    for place, dataset in enumerate(data.datasets):
        person = {
            "seconds": seconds,
            "calls": calls[place],
            "warned": everyone_is_warned or (warned == dataset.participant).any(),
            "reached": bool(rule and rule.is_met({name: values[place] for name, values in draws.items()})),
        }
        found.append({"digest": digests[place]} | {name: np.array(value) for name, value in person.items()})
    return found


def as_data(policy: Policy, histories: History, rows: np.ndarray) -> Data:
    """Return simulated people's sessions, as `read` would give them from their logs. They are numbered from 1."""
    model = policy.model
    return Data(
        tuple(dataset_of(model, histories.take(place), int(row) + 1) for place, row in enumerate(rows)),
        stated_units=frozenset([*model.designs, *model.outcomes]),
        policies=(DesignSource(policy.label),) if policy.adaptive else (),
    )
