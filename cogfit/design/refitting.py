"""Fitting trials that a policy chose: by its own estimator, by a likelihood, or by simulating through it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cogfit.data.dataset import Data, Dataset
from cogfit.data.logs import DesignSource
from cogfit.data.reading import read
from cogfit.design.base import BasePolicy, past_horizon
from cogfit.design.filter import Filter
from cogfit.design.guessing import flags
from cogfit.design.histories import history_of
from cogfit.design.long_sessions import joined_posterior
from cogfit.design.sessions import Sessions
from cogfit.design.values import widened
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import AdaptiveDataError, DataError, listed
from cogfit.inference.calls import record_policy_call
from cogfit.inference.each import fit_each
from cogfit.inference.fitting import choose_method, fit
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import FittingMethod, Posterior, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import by_row
from cogfit.model.spaces import without_range
from cogfit.model.trained import as_shown
from cogfit.simulation.lapses import ONE_IN

RUN_OPTIONS = ("seed", "workers", "checkpoint", "verbose")


def refit(policy: BasePolicy, data: Any, method: FittingMethod | None, **options: Any) -> Fit:
    """See `Policy.fit`."""
    policy.check_model()
    run = {name: options.pop(name) for name in RUN_OPTIONS if name in options}
    result = _refitted(policy, data, method, run, options)
    record_policy_call(result.tree, method, result.tree.attrs["seed"], **options)
    return result


def _refitted(policy: BasePolicy, data: Any, method: FittingMethod | None, run: Any, options: Any) -> Fit:
    model = policy.model
    data = data if isinstance(data, Data) and not options else read(model, data, **options)
    if policy.own_filter and model.with_options(data.model_options) is not model:
        needed = listed(f"{name}={value}" for name, value in data.model_options.items())
        raise DataError(f"These data need the model's options to be {needed}, and this policy's model has others.")
    if method is None and policy.own_filter:
        method = OwnEstimator(policy)
    elif method is None:
        method, data = choose_method(model, data)
    try:
        return fit(model, data, method, **run)
    except AdaptiveDataError:
        if data.policies != (DesignSource(policy.label),):
            raise AdaptiveDataError(
                f"These trials are marked {listed(data.policies, 3)}, so simulating through {policy.label} would not "
                "give designs like theirs. Use Exact, or the estimator of the policy that chose them."
            ) from None
    datasets = tuple(_designs_as_outcomes(policy, dataset) for dataset in data.datasets)
    through = policy.through = policy.through or ThroughPolicy(policy)
    note = f"Simulated people get their designs from {policy.label}, so the designs count as outcomes."
    tree = fit(through, replace(data, datasets=datasets, policies=(), notes=(*data.notes, note)), method, **run).tree
    # Predictions are for designs that the user gives, so they come from the plain model.
    return Fit(tree.drop_nodes("replay", errors="ignore"), model)


@dataclass(frozen=True)
class OwnEstimator:
    """A policy's own filter, or another `source`, as a fitting method."""

    policy: BasePolicy = field(repr=False)
    source: Filter | None = field(default=None, repr=False)

    @property
    def filter(self) -> Filter:
        """The filter that gives the posterior."""
        found = self.source or self.policy.own_filter
        assert found
        return found

    @property
    def name(self) -> str:
        """The method's name in a fit."""
        return self.filter.name

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        if self.policy.network and not self.source:
            return described_network(diagnostics)
        sentence = "Posteriors under the model's exact likelihood were found by sequential Monte Carlo, trial by trial."
        if self.filter.lapses:
            sentence += (
                f" The likelihood allowed for lapses: with prior probability 1/{ONE_IN}, a participant answered at "
                f"random on {self.filter.lapses:.0%} of trials."
            )
        return sentence

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """See `FittingMethod`."""
        policy = self.policy
        is_trained = policy.bounded and not self.source
        if is_trained and not chose_all(policy, data):
            doubt = Diagnostic("other_policy", policy=policy.label)
            data = replace(data, warnings=(*data.warnings, doubt))
        for dataset in data.datasets:
            _check_one_session(policy, dataset)
            if is_trained and (reason := beyond_training(policy, dataset)):
                raise DataError(
                    f"This policy's estimator does not apply: {reason}. Name a method, such as Exact or Bolfi."
                )
        return fit_by_filter(self, policy, model, data, run, self.filter)


def fit_by_filter(
    method: object, policy: BasePolicy, model: BaseModel, data: Data, run: Run, source: Filter | None = None
) -> Fit:
    """Return the `Fit` that a policy's own filter gives, for a `method` which has found that it suits these data.

    If a `source` is named, that is the filter, and anyone who seems to be guessing is flagged.
    """
    data = replace(data, policies=(), warnings=(*data.warnings, *policy.training.warnings))
    return fit_each(method, model, data, replace(run, checkpoint=False), partial(_filtered, policy, source))


def described_network(diagnostics: list[dict[str, Any]]) -> str:
    """Return sentences for a paper on a policy's neural estimator, given each data set's diagnostics."""
    sentence = (
        "Posteriors were estimated by a recurrent neural network that had been trained on simulated participants "
        "(amortised inference, after Keurulainen et al., 2023)."
    )
    if any("Parts" in found for found in diagnostics):
        sentence += (
            " Sessions longer than those of training were split into parts, whose approximate likelihoods were "
            "multiplied and tempered to allow for their shared error."
        )
    return sentence


def _filtered(policy: BasePolicy, named: Filter | None, problem: Problem) -> Posterior:
    source = named or policy.own_filter
    assert source
    if problem.dataset.schedule.trials > policy.trials:
        return joined_posterior(policy, problem)
    history = history_of(policy.model, problem.dataset, policy.trials)
    seed = int(problem.rng.integers(2**32))
    draws, doubts = source.posterior(history, seed)
    if doubts.impossible:
        raise problem.impossible(draws)
    warnings = flags(source, history, seed, doubts) if named else []
    return Posterior(draws, diagnostics={"Policy": policy.label}, warnings=warnings)


def beyond_training(policy: BasePolicy, dataset: Dataset) -> str | None:
    """What a session has that a learned policy never met in training."""
    model = policy.model
    if planned := _other_blocks(policy, dataset):
        return f"it was trained on sessions of {planned}"
    for name, space in model.designs.items():
        codes = dataset.schedule.designs[name][dataset.scored]
        if (outside := codes[~as_shown(space).contains(codes)]).size:
            return f"it was trained where {name} is {space}, and {name} = {outside[0]:g} is outside that"
    return None


def _other_blocks(policy: BasePolicy, dataset: Dataset) -> str | None:
    """The blocks that a policy plans, in words, if the session has others."""
    trials = dataset.schedule.trials
    planned = np.ones(trials, int) if policy.blocks is None else policy.blocks[:trials]
    if not policy.model.block_column or np.array_equal(np.cumsum(dataset.schedule.fresh), planned):
        return None
    return "one block" if policy.blocks is None else f"blocks of {(policy.blocks == 1).sum()} trials"


class ThroughPolicy(BaseModel):
    """A person and the policy together, as one simulator of designs and outcomes."""

    independent_trials = False

    def __init__(self, policy: BasePolicy) -> None:
        model = policy.model
        own: Any = model.summaries

        def summaries(outcomes: Columns, designs: Columns) -> Any:
            return own(*({n: outcomes[n] for n in names if n in outcomes} for names in (model.outcomes, model.designs)))

        arguments = model.declaration.arguments(
            designs={},
            outcomes={name: without_range(space) for name, space in model.designs.items()} | model.outcomes,
            summaries=summaries if callable(own) else own,
            discrepancy=model.discrepancy if callable(own) else None,
            # These belong to the person alone, on designs that are given.
            allowed=None,
            cost=None,
            from_data=None,
            policies={},
            method=None,
        )
        super().__init__(model.simulator, **arguments)
        self.sessions, self._person = Sessions(policy), model

    def functions(self) -> list[Any]:
        """See `BaseModel.functions`."""
        return self._person.functions()

    def refresh(self) -> None:
        """See `BaseModel.refresh`."""
        self._person.refresh()

    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """See `BaseModel.run`."""
        seeds = np.array([np.random.SeedSequence([seed, int(index)]).generate_state(1)[0] for index in indices])
        histories = self.sessions.run(params, seeds, schedule.lost)
        codes, worked = histories.designs | histories.outcomes, histories.seen[:, : schedule.trials] | schedule.lost
        return {
            n: np.where(by_row(worked, codes[n]), widened(s, codes[n][:, : schedule.trials]), np.nan)
            for n, s in self.outcomes.items()
        }

    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """There is no likelihood. A method that has one needs no policy."""
        raise AdaptiveDataError("A method cannot both simulate adaptive trials and use their likelihood.")


def chose_all(policy: BasePolicy, data: Data) -> bool:
    """Whether this policy chose every trial, in this order. A design that was only rounded still counts as its own."""
    if any(source.replaced or source.rearranged for source in data.policies):
        return False
    return {source.label for source in data.policies} == {policy.label}


def is_whole(model: BaseModel, dataset: Dataset) -> bool:
    """Whether these are one person's trials, with every outcome that a policy sees and with none left out."""
    complete = set(dataset.outcomes) >= set(model.recorded) and (dataset.scored | dataset.schedule.lost).all()
    return bool(complete) and dataset.people == 1


def _check_one_session(policy: BasePolicy, dataset: Dataset) -> None:
    if not is_whole(policy.model, dataset):
        raise DataError(
            "A policy fits whole sessions, one person at a time: no aggregates, pooling, missing outcomes or "
            "trials left out. For those, use cogfit.fit with Exact, which needs a likelihood."
        )
    if dataset.schedule.trials > policy.trials:
        raise past_horizon(policy)


def _designs_as_outcomes(policy: BasePolicy, dataset: Dataset) -> Dataset:
    _check_one_session(policy, dataset)
    if planned := _other_blocks(policy, dataset):
        raise AdaptiveDataError(
            f"People simulated through {policy.label} have sessions of {planned}, and this session has others. Use "
            "Exact, or a policy with the right blocks=."
        )
    dataset = dataset.as_run()
    designs = {name: dataset.schedule.designs[name] for name in policy.model.designs}
    return replace(dataset, schedule=dataset.schedule._replace(designs={}), outcomes=designs | dataset.outcomes)
