"""`Experiment`: one person's session with a policy."""

import secrets
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit import __version__
from cogfit.data.logs import is_named_as_log, log_table, told
from cogfit.design.base import past_horizon
from cogfit.design.filter import Filter
from cogfit.design.following import RunningPosterior, filter_of
from cogfit.design.guessing import Watch, flags, shows_lapses
from cogfit.design.histories import logged_history, shown_in
from cogfit.design.policy import CompiledPolicy, Policy
from cogfit.design.replaying import as_begun, check_replay, code_of, is_edited
from cogfit.design.sessions import affordable, checked_total_cost, proposed
from cogfit.design.stopping import Precision, StoppingRule
from cogfit.design.values import (
    Values,
    check_absences,
    checked,
    checked_context,
    checked_outcome,
    to_codes,
    to_values,
    trial_codes,
    without_gaps,
)
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning, DataError, StorageError, checked_seed, counted
from cogfit.inference.assembly import prior_only
from cogfit.inference.discrete import probability_group
from cogfit.inference.protocol import FittingMethod, Posterior
from cogfit.inference.result import Fit
from cogfit.model.spaces import Integer, Items, Real, Spaces, without_range
from cogfit.model.trained import as_shown
from cogfit.progress import say
from cogfit.report import probabilities
from cogfit.simulation.stepping import History, blanks
from cogfit.storage.atomic import PathLike
from cogfit.storage.log import EXPERIMENT_LOG, Log, Transcript

NEAR = 0.1
"""A share of a design's range."""
MOST_FILTERED = 200
"""Past so many trials, a particle filter takes far longer than a fit, whose own checks notice outliers."""


class Experiment:
    """`ask` for a design, show it, and `tell` the outcome, until `done`.

    The posterior allows for lapses, and `flag` says if the person seems to be answering at random.

    Args:
        log: a `.jsonl` file for this person alone. Each trial is on disk before `tell` returns, and an existing
            log resumes on its pending trial.
        seed: decides any randomness in the designs. By default it is new for each person, and kept in the log.
        participant: the person's name in the log.
        precision: a stopping rule. It is a posterior SD for any parameters, as in `{"ability": 0.5}`; or for each a
            dict with `sd`, `relative_sd`, `log_sd`, `width` or `probability`; or a function that takes the posterior
            draws and returns True to stop. The session is `done` when all are reached, or else at the horizon.
        total_cost: if the model has a `cost`, the session is also `done` when its next trial would take it past this.

    Example:
        >>> policy = cogfit.train(cogfit.catalog.rasch(), cogfit.Random(), trials=2)
        >>> experiment = cogfit.Experiment(policy, seed=0)
        >>> while not experiment.done:
        ...     design = experiment.ask()
        ...     experiment.tell({"correct": design["difficulty"] < 1})
        >>> experiment.table().columns.tolist()
        ['difficulty', 'correct']
    """

    def __init__(
        self,
        policy: Policy,
        log: PathLike | Transcript | None = None,
        *,
        seed: int | None = None,
        participant: str | int | None = None,
        precision: Precision | None = None,
        total_cost: float | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise CogfitError(f"Experiment takes a policy from cogfit.train or cogfit.load, not {policy!r}.")
        policy.check_model()
        self.policy, model = policy, policy.model
        if not isinstance(log, Transcript | None) and not is_named_as_log(log):
            raise CogfitError(f"A log's name must end in .jsonl, so that cogfit.fit knows it, and {log} does not.")
        self._log = log if isinstance(log, Transcript | None) else Log(log, EXPERIMENT_LOG)
        self._header: dict[str, Any] = {
            "policy": policy.label,
            "adaptive": policy.adaptive,
            "bounded": policy.bounded,
            "model": model.name,
            "designs": list(model.designs),
            "outcomes": list(model.recorded),
            "participant": None if participant is None else str(participant),
            "seed": None if seed is None else checked_seed(seed),
            "lapses": policy.lapses,
            "cogfit": __version__,
        }
        if self._log and self._log.header:
            self._header = self._same_session(self._log, self._log.header)
        self.seed = self._header["seed"] = (
            secrets.randbits(32) if self._header["seed"] is None else self._header["seed"]
        )
        self._lapses = self._header.get("lapses", 0.0)
        self.policy = policy = as_begun(policy, self._header)
        model = policy.model
        self._rule = None if precision is None else StoppingRule.of(model, precision)
        self._running, self._reached = self._running_posterior(), False
        self._state = policy.start(self.seed)
        self._records: list[dict[str, Any]] = []
        self._pending: Values | None = None
        self._upcoming: Values | None = None
        self._total_cost, self._costs = checked_total_cost(model, total_cost), list[float]()
        if isinstance(policy, CompiledPolicy) and not policy.warm:
            # A trial that is thrown away, so that nothing is left to compile when a person is waiting.
            policy.observe(self._state, policy.propose(self._state), to_values(model.outcomes, blanks(model.outcomes)))
            policy.warm = True
        if model.allowed or model.cost:
            policy.design_rules.judged(blanks(model.designs))
        if self._watch:
            self._watch.prepare(self._state)
        if self._log and self._log.header:
            then = self._header.get("code")
            self._resume(self._log, replay=then is not None and is_edited(then, code_of(policy)))
        elif self._log:
            self._log.begin(self._header | {"code": code_of(policy)})

    @property
    def trials(self) -> int:
        """How many trials have been told, lost ones included."""
        return len(self._records)

    @property
    def done(self) -> bool:
        """Whether the horizon, the target precision or the total cost has been reached."""
        if self.trials >= self.policy.trials or self._reached:
            return True
        if self._total_cost is None or self._pending is not None:
            return False
        return not affordable(np.array([*self._costs, self._cost_of(self._next_design())]), self._total_cost)[-1]

    @property
    def block(self) -> int:
        """The block that the next trial is in, if the model is of a learner who starts afresh in each. Otherwise 1."""
        policy, name = self.policy, self.policy.model.block_column
        if policy.blocks is not None:
            return int(policy.blocks[min(self.trials, policy.trials - 1)])
        return self._records[-1]["block"][name] if name and self._records else 1

    @property
    def flag(self) -> Diagnostic | None:
        """The `Diagnostic` with the code "guessing", if the answers so far look random, and otherwise None.

        It needs a JAX likelihood, or a policy with an estimator.
        """
        if not self._records or self._filter is None:
            return None
        return next(iter(flags(self._filter, self._history(), self.seed, self.policy.doubts(self._state))), None)

    def ask(self) -> Values:
        """Return the design to show next. It is the same until `tell`."""
        if self._pending is None:
            if self.trials >= self.policy.trials:
                raise past_horizon(self.policy)
            design = self._next_design()
            self._check_new(design)
            self._write({"trial": self.trials + 1, "pending": design})
            self._pending = design
        return dict(self._pending)

    def tell(
        self,
        outcome: Values | None,
        *,
        design: Values | None = None,
        trial: int | None = None,
        context: Values | None = None,
    ) -> None:
        """Record the pending trial. If this raises, nothing has changed.

        Args:
            outcome: a value for each outcome, and a list for a sequence; or None if the trial was lost. A lost trial
                counts toward the horizon.
            design: what was really shown, where that differs from what `ask` gave. It may also give a
                new block's number, if the model's state resets on a column that is not a design.
            trial: the trial's number, from 1. With it, telling the same thing twice is harmless.
            context: other facts to keep with the trial, such as the screen's size, as numbers or short texts by name.
                No policy or fit uses them. `table` has each as `context_<name>`.
        """
        if design is not None and not isinstance(design, Mapping):
            raise DataError(f"design must be a dict of what was shown, not {design!r}.")
        outcome = None if outcome is None else checked_outcome(self.policy.model, outcome)
        context = None if context is None else checked_context(context)
        if trial is not None and trial != self.trials + 1:
            return self._repeated(trial, outcome, design or {})
        if self._pending is None:
            raise CogfitError("No trial is pending. Call ask() before each tell().")
        given, pending = dict(design or {}), self._pending
        block = self._block(given)
        shown = self._shown(without_gaps(self.policy.model, pending | given), outcome is not None) if given else pending
        self._check_new(shown)
        if outcome:
            check_absences(self.policy.model, shown, outcome)
        record: dict[str, Any] = {"trial": self.trials + 1, "design": shown, "outcome": outcome}
        record |= {"block": block} if block else {}
        record |= {"context": context} if context else {}
        if shown != pending:
            record |= {"asked": pending, "replaced": _far(self.policy.model.designs, shown, pending)}
        record["time"] = datetime.now(UTC).isoformat(timespec="milliseconds")
        if outcome and self.policy.network and not any(it["outcome"] for it in self._records):
            for sentence in self.policy.network[0].coding.unit_doubts(outcome):
                warnings.warn(sentence, CogfitWarning, stacklevel=2)
        state = self.policy.observe(self._state, shown_in(record), outcome and dict(outcome))
        self._advance(record, state, write=True)
        self._log_flag()
        return None

    def table(self) -> pd.DataFrame:
        """Return the trials so far, as `cogfit.fit` reads them. A lost trial's outcomes are empty."""
        table, model = log_table(self._header, self._records), self.policy.model
        for name, absence in model.absences.items():
            if name in model.designs and self._records:
                table[name] = table[name].mask(table[absence.cause].isin(absence.values))
        return table

    def posterior(self, method: FittingMethod | None = None) -> Fit:
        """Return the `Fit` of the trials so far, by the policy's own estimator or else by a sound method.

        Without an estimator that is the one which `cogfit.fit` would choose, unless the session shows lapses.
        """
        if not any(record["outcome"] for record in self._records):
            return Fit(prior_only(self.policy.model, self.seed), self.policy.model)
        method = method or self._method_for_lapses()
        return self.policy.fit(self.table(), method, seed=self.seed, allow_lost=True, verbose=False, checkpoint=False)

    def probabilities(self) -> pd.DataFrame:
        """Return the table of `Fit.probabilities` for the trials so far, such as each rival model's probability.

        It takes milliseconds if the policy has an estimator or the model a JAX likelihood, so it can follow each trial.
        """
        model = self.policy.model
        if not model.priors.discrete or self._running is None:
            return self.posterior().probabilities()
        self._running = self._caught_up(self._records)
        group = probability_group(model.priors, [Posterior(self._running.draws())], [None])
        return probabilities.table(xr.DataTree.from_dict(group))

    def _next_design(self) -> Values:
        if self._upcoming is None:
            design = proposed(self.policy, self._state)
            if self._watch:
                design = self._watch.varied(design, self._state, self._records, self.seed)
            self._upcoming = design
        return self._upcoming

    @cached_property
    def _filter(self) -> Filter | None:
        return filter_of(self.policy, self._lapses)

    @cached_property
    def _watch(self) -> Watch | None:
        return Watch.over(self.policy, self._filter) if self._lapses and self.policy.adaptive else None

    def _history(self) -> History:
        return logged_history(self.policy.model, self._records, self.policy.trials)

    def _log_flag(self) -> None:
        """The trial is on the disk by now, and must stand even if this cannot follow it."""
        if isinstance(self._log, Log) and self._watch:
            with suppress(CogfitError):
                if self.done and (flag := self.flag):
                    self._log.append({"flag": flag.record()})

    def _method_for_lapses(self) -> FittingMethod | None:
        """The particle filter, if the session shows lapses or guessing and the policy has no estimator for those."""
        from cogfit.design.refitting import OwnEstimator  # The fitting methods are slow to import.

        source = self._filter
        if self.policy.own_filter or source is None or not source.lapses or self.trials > MOST_FILTERED:
            return None
        return OwnEstimator(self.policy, source) if shows_lapses(source, self._history(), self.seed) else None

    def _cost_of(self, design: Values) -> float:
        return float(self.policy.design_rules.judged(to_codes(self.policy.model.designs, design))[1])

    def _caught_up(self, records: list[dict[str, Any]]) -> RunningPosterior:
        running = self._running
        assert running
        for record in records[running.trials :]:
            running = running.after(trial_codes(self.policy.model, shown_in(record), record["outcome"]))
        return running

    def _write(self, record: dict[str, Any]) -> None:
        if self._log:
            self._log.append(record)

    def _advance(self, record: dict[str, Any], state: Any, write: bool = False) -> None:
        """Nothing changes until all that may raise has been done."""
        running, reached = self._running, False
        if self._rule:
            running = self._caught_up([*self._records, record])
            reached = self._rule.is_met(running.draws())
        costs = [] if self._total_cost is None else [self._cost_of(record["design"])]
        if write:
            self._write(record)
        self._state, self._running, self._reached = state, running, reached
        self._pending = self._upcoming = None
        self._costs += costs
        self._records.append(record)

    def _running_posterior(self) -> RunningPosterior | None:
        """The posterior trial by trial, if a stopping rule or `probabilities` may want it."""
        source = self._filter if self._rule or self.policy.model.priors.discrete else None
        if self._rule and source is None:
            raise CogfitError(
                f"A target precision needs a posterior after each trial. {self.policy.training.method} has no "
                "estimator, and the model no compiled likelihood. Use Analyst()."
            )
        return RunningPosterior.before_any_trial(source, self.seed) if source else None

    def _shown(self, design: Values, answered: bool) -> Values:
        spaces = self.policy.model.designs
        shown = checked("design", {name: without_range(space) for name, space in spaces.items()}, design)
        try:
            if self.policy.bounded and answered:
                checked("design", {name: as_shown(space) for name, space in spaces.items()}, shown)
        except DataError as error:
            raise DataError(f"{error} The policy was trained on nothing else, so tell this trial as lost.") from None
        return shown

    def _check_new(self, design: Values) -> None:
        for name in (name for name, space in self.policy.model.designs.items() if isinstance(space, Items)):
            if any(record["design"][name] == design[name] for record in self._records):
                raise DataError(f"This person has had {name} {design[name]} already, and no item may repeat.")

    def _block(self, given: Values) -> Values:
        """The pending trial's block, if blocks are not a design. It is taken out of `given`."""
        policy, name = self.policy, self.policy.model.block_column
        if not name:
            return {}
        block = checked("design", {name: Integer(0, 10**6)}, {name: given.pop(name, self.block)})
        if policy.bounded and (self._records or policy.blocks is not None) and block[name] != self.block:
            raise DataError(
                f"This policy was trained on sessions in which trial {self.trials + 1} is in {name} {self.block}. "
                "Train one with other blocks=, or use Greedy, Random or Fixed(table)."
            )
        return block

    def _repeated(self, trial: int, outcome: Values | None, design: Mapping[str, Any]) -> None:
        if trial not in range(1, self.trials + 1):
            raise CogfitError(f"The next trial is {self.trials + 1}, not {trial!r}.")
        record = self._records[int(trial) - 1]
        shown = shown_in(record)
        if record["outcome"] != outcome or without_gaps(self.policy.model, shown | dict(design)) != shown:
            raise DataError(
                f"Trial {trial} has been told already, with another outcome or design: {record['outcome']}."
            )

    def _same_session(self, log: Transcript, found: dict[str, Any]) -> dict[str, Any]:
        for name, word in (("policy", "the policy"), ("participant", "participant"), ("seed", "the seed")):
            if self._header[name] not in (None, found.get(name)):
                raise StorageError(
                    f"{log.path} is a session with {word} {found.get(name)}, not {self._header[name]}. Resume it with "
                    "the same, or give this person a new log."
                )
        return found

    def _resume(self, log: Transcript, replay: bool) -> None:
        """With `replay`, the policy must choose again the designs that it chose then."""
        model = self.policy.model
        for record in told(log):
            try:
                design = self._shown(record["design"], False)
                outcome = None if record["outcome"] is None else checked_outcome(model, record["outcome"])
            except DataError as error:
                raise StorageError(f"Trial {record['trial']} of {log.path} is damaged. {error}") from error
            if replay:
                check_replay(log, model.designs, self._next_design(), record.get("asked", design))
            self._advance(record, self.policy.observe(self._state, design | record.get("block", {}), outcome))
        if log.records and "pending" in log.records[-1]:
            self._pending = self._shown(log.records[-1]["pending"], False)
            if replay:
                check_replay(log, model.designs, self._next_design(), self._pending)
        if self._records and isinstance(log, Log):
            whose = f" of {self._header['participant']}" if self._header["participant"] else ""
            say(f"Resuming the session{whose} in {log.path}, after {counted(self.trials, 'trial')}.")


def _far(spaces: Spaces, shown: Values, asked: Values) -> bool:
    """Whether a design is another one altogether, and not the one asked for but rounded."""
    return any(
        abs(shown[name] - asked[name]) > NEAR * (space.high - space.low)
        if isinstance(space, Real | Integer)
        else shown[name] != asked[name]
        for name, space in spaces.items()
    )
