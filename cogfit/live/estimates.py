"""What is known of each participant: their estimates now, and how those narrowed."""

import threading
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from cogfit.design.experiment import Experiment
from cogfit.design.following import filter_of
from cogfit.design.guessing import flags
from cogfit.design.histories import logged_history
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitWarning
from cogfit.evaluation.digests import HIGH, LOW, MEDIAN, digest, given_members, is_choice_of_model, numbers_of
from cogfit.inference.checks import IN_THE_TAIL
from cogfit.inference.protocol import FittingMethod
from cogfit.inference.result import Fit
from cogfit.live.sessions import Sessions
from cogfit.live.store import Participant
from cogfit.model.members import MODEL, members_of

KEPT, DRAWS, MOST_PARAMETERS = 256, 512, 8

Debrief = Callable[[Fit], dict[str, Any]]


class Estimates:
    """Fits take turns, so that they never hold more than a core while people are answering."""

    def __init__(self, sessions: Sessions, method: FittingMethod | None = None, debrief: Debrief | None = None) -> None:
        self._method, self._debrief = method, debrief
        self._sessions, self._turn, policy = sessions, threading.Lock(), sessions.policy
        self._filter = filter_of(policy, sessions.lapses)
        self._estimate, self._course = lru_cache(KEPT)(self._fitted), lru_cache(KEPT)(self._followed)
        self._flag = lru_cache(KEPT)(self._judged)

    def estimate(self, person: Participant) -> dict[str, Any]:
        """Return the counts of `trials` and of those `lost`, the `parameters`, any `warnings`, and two flags.

        The flags are `guessing`, and `unlike_model`, which is also set by any other sign that the model does not apply.

        Each parameter has an estimate and a 90% credible interval. There are none until a trial has an outcome.
        `probabilities` has the rows of `Fit.probabilities`, if any parameter is discrete, and `debrief` is what that
        function gives, if there is one.
        """
        with self._turn:
            return self._estimate(person.number, person.trials)

    def course(self, person: Participant) -> dict[str, list[list[float]]]:
        """Each parameter's 5th, 50th and 95th percentile, from the prior on, if that is cheap to know.

        Each member of a `one_of` has its probability, three times over.
        """
        with self._turn:
            return self._course(person.number, person.trials) if self._filter else {}

    def flag(self, person: Participant) -> dict[str, str] | None:
        """Return the `code` and `message` of the warning that a person's answers look random, if they do."""
        with self._turn:
            return self._flag(person.number, person.trials) if self._filter and person.trials else None

    def prepare(self) -> None:
        """Compile what an estimate needs, on a simulated session."""
        policy = self._sessions.policy
        experiment, model = Experiment(policy, seed=0), policy.model
        params = {name: values[0] for name, values in model.priors.sample(np.random.default_rng(0), 1).items()}
        while not experiment.done:
            design = experiment.ask() | ({model.block_column: 1} if model.block_column else {})
            row = model.simulate(
                params, designs={name: [it] for name, it in design.items()} or None, trials=1, seed=experiment.trials
            )
            experiment.tell({name: row[name][0] for name in model.recorded})
        self._described(experiment)

    def _fitted(self, number: int, trials: int) -> dict[str, Any]:
        person = self._sessions.store.by_number(number)
        assert person
        lost = self._sessions.store.lost(person)
        counts = {"trials": person.trials, "lost": lost}
        if lost == person.trials:
            warning = "No trial has an outcome, so there is nothing to estimate from."
            unflagged = {"guessing": False, "unlike_model": False}
            return counts | unflagged | {"parameters": [], "probabilities": [], "warnings": [warning]}
        return counts | self._described(self._sessions.experiment(person))

    def _judged(self, number: int, trials: int) -> dict[str, str] | None:
        policy, person = self._sessions.policy, self._sessions.store.by_number(number)
        assert self._filter and person
        history = logged_history(policy.model, self._sessions.store.records(person), policy.trials)
        found = flags(self._filter, history, person.seed)
        return {"code": found[0].code, "message": str(found[0])} if found else None

    def _followed(self, number: int, trials: int) -> dict[str, list[list[float]]]:
        policy, person = self._sessions.policy, self._sessions.store.by_number(number)
        assert self._filter and person
        model, records = policy.model, self._sessions.store.records(person)
        draws = {name: values[None, None] for name, values in model.priors.pilot(DRAWS).items()}
        if records:
            history = logged_history(model, records, policy.trials).take(np.newaxis)
            later = self._filter.courses(history, np.array([person.seed], np.uint32), DRAWS).draws
            draws = {name: np.concatenate([draws[name], later[name][:, : len(records)]], axis=1) for name in draws}
        digests = digest(model, given_members(model, draws), np.full(1, np.nan))[0]
        found = {
            f"P({member})": np.repeat((draws[MODEL][0] == code).mean(axis=1, keepdims=True), 3, axis=1)
            for code, member in enumerate(members_of(model.priors))
        }
        for column, name in enumerate(numbers_of(model)):
            if not is_choice_of_model(model, name):
                found[name] = digests[:, column, [LOW, MEDIAN, HIGH]]
        return {name: found[name].tolist() for name in list(found)[:MOST_PARAMETERS]}

    def _described(self, experiment: Experiment) -> dict[str, Any]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CogfitWarning)
            fit = experiment.posterior(self._method)
        return _estimates_of(fit, experiment) | ({"debrief": self._debrief(fit)} if self._debrief else {})


def _estimates_of(fit: Fit, experiment: Experiment) -> dict[str, Any]:
    table = fit.summary().reset_index().rename(columns={"5%": "low", "95%": "high"})
    # A member of a `one_of` that is too improbable has no estimates, and JSON has no NaN.
    table = table[["parameter", "estimate", "median", "low", "high", "unit"]].dropna()
    is_discrete = bool(experiment.policy.model.priors.discrete)
    return {
        "parameters": table.to_dict("records"),
        "probabilities": fit.probabilities().to_dict("records") if is_discrete else [],
        "guessing": any(warning.code == "guessing" for warning in fit.warnings),
        "unlike_model": any(map(_is_unlike_model, fit.warnings)),
        "warnings": fit.warnings,
    }


def _is_unlike_model(warning: Diagnostic) -> bool:
    """Whether a summary statistic is missed, the answers look random, or a posterior is at one end of its prior."""
    if warning.code in ("prior_tail", "prior_bound"):
        return warning.details["share"] > IN_THE_TAIL
    return warning.code in ("misfit", "guessing")
