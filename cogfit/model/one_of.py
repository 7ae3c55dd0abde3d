"""`one_of`: several models as one, in which a discrete parameter says which of them a person follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from numpyro.distributions import Distribution

from cogfit.errors import ModelError, listed, suggestion
from cogfit.model.base import BaseModel, check_model
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.kernel import State
from cogfit.model.members import MODEL, ModelChoice, members_of, own
from cogfit.model.priors import Params, Priors
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.shared_declaration import shared_declaration, shared_reset

MOST_MEMBERS = 32
Probabilities = Mapping[str, float] | Sequence[float] | None


def one_of(
    models: Mapping[str, BaseModel], probabilities: Probabilities = None, *, name: str | None = None
) -> BaseModel:
    """Combine rival models, or strategies, so that a fit says how probable each is for each person.

    The members need the same outcomes. They may differ in their parameters, priors and states, and any of them may be
    a `BlackBox` or lack a likelihood.

    Args:
        models: the members, by name.
        probabilities: each member's prior probability, by name or in order. By default they are equal.
        name: shown in messages and reports.

    Returns:
        A model with the discrete parameter "model", whose value is a member's position, and with each member's
        parameters as `member.parameter`. It has a likelihood if every member has one, and is a `BlackBox` if any
        member is, and then has no latents. A fit's `probabilities()` has each member's posterior probability, and its
        `summary()` has each member's parameters given that member.

    Example:
        >>> forms = {form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")}
        >>> model = cogfit.one_of(forms)
        >>> list(model.priors)
        ['model', 'power.a', 'power.b', 'exponential.a', 'exponential.b']
        >>> trials = model.simulate({"model": "power", "a": 0.9, "b": 0.4}, trials=600)
        >>> cogfit.fit(model, trials, verbose=False).probabilities().set_index("value")["probability"].idxmax()
        'power'
    """
    members = _checked_members(models)
    choice = _choice(list(members), probabilities)
    declared = shared_declaration(members, choice, partial(one_of, probabilities=choice.probs.tolist(), name=name))
    declared["name"] = name or " or ".join(members)
    if all(isinstance(member, Model) for member in members.values()):
        return OneOfModels(members, declared)
    return OneOfBlackBoxes(members, declared)


class OneOf(BaseModel):
    """What both kinds of combined model share.

    Wherever a parameter is named, a member's own name for it stands for that parameter in every member that has it.
    """

    members: dict[str, Any]

    def with_priors(self, priors: Mapping[str, Distribution] | None = None, /, **named: Distribution) -> Self:
        """Return a copy with these priors. That of "model" is over the members' positions."""
        changes = {**(priors or {}), **named}
        if MODEL in changes:
            found = Priors({MODEL: changes[MODEL]}).discrete.get(MODEL)
            if found is None or found.probabilities.ndim > 1 or found.values.tolist() != list(range(len(self.members))):
                raise ModelError(f"The prior of model must be a Categorical over all of: {listed(self.members)}.")
            if MODEL in self.fixed:
                raise ModelError("model has been fixed, and the other members with it. Call cogfit.one_of again.")
            changes[MODEL] = ModelChoice(list(self.members), found.probabilities)
        return super().with_priors(changes)

    def fix(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Return a copy with these parameters held. Once "model" is, only that member's parameters are free."""
        changes = self._given({**(values or {}), **named})
        if MODEL in changes:
            if MODEL in self.fixed:
                raise ModelError("model has been fixed, and the other members with it. Call cogfit.one_of again.")
            groups = members_of(self.priors).values()
            idle = [name for code, names in enumerate(groups) if code != changes[MODEL] for name in names]
            changes = {name: self.priors.medians[name][0] for name in idle} | changes
        return super().fix(changes)

    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """Return each trial's log likelihood, as `BaseModel.score` does. Only the chosen member's is worked out."""
        count = len(next(iter(params.values())))
        params = self.with_fixed(params, count)
        scores = np.full((count, schedule.trials), np.nan)
        for code, (label, member) in enumerate(self.members.items()):
            if len(rows := np.flatnonzero(params[MODEL] == code)):
                given = {name: values[rows] for name, values in _for_member(label, params).items()}
                scores[rows] = member.score(given, schedule, outcomes)
        return scores

    def refresh(self) -> None:
        """See `BaseModel.refresh`."""
        for member in self.members.values():
            member.refresh()
        super().refresh()

    def _known(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        known = [*self.priors, *self.fixed]
        by_full_name: dict[str, Any] = {}
        by_own_name: dict[str, Any] = {}
        for name, value in changes.items():
            sharing = [f"{member}.{name}" for member in self.members if f"{member}.{name}" in known]
            if name in known or not sharing:
                by_full_name[name] = value
            else:
                by_own_name |= dict.fromkeys(sharing, value)
        return super()._known(by_own_name | by_full_name)

    def _given(self, values: Mapping[str, Any]) -> Params:
        if MODEL not in values:
            return super()._given(values)
        chosen, labels = values[MODEL], list(self.members)
        if isinstance(chosen, str) and chosen in labels:
            chosen = labels.index(chosen)
        if isinstance(chosen, str) or np.ndim(chosen) or chosen not in range(len(labels)):
            raise ModelError(f"model must be one of {listed(labels)}, not {chosen!r}.{suggestion(str(chosen), labels)}")
        # With the member named, its own names are for it alone.
        known, member = [*self.priors, *self.fixed], labels[int(chosen)]
        others = {name: value for name, value in values.items() if name != MODEL}
        named = {f"{member}.{name}" if f"{member}.{name}" in known else name: value for name, value in others.items()}
        return super()._given(named | {MODEL: chosen})


class OneOfModels(OneOf, Model):
    """Compiled members. The state holds that of each."""

    def __init__(self, members: Mapping[str, Any], declared: dict[str, Any]) -> None:
        self.members = dict(members)
        trial = _Trial(self.members)
        states = [member.state for member in members.values() if member.state]
        learns = any(state.update for state in states)
        super().__init__(
            trial.simulator,
            log_likelihood=trial.log_likelihood if all(it.log_likelihood for it in members.values()) else None,
            latents=trial.latents if any(member.latents for member in members.values()) else None,
            state=State(trial.start, trial.update if learns else None, shared_reset(members)) if states else None,
            **declared,
        )


class OneOfBlackBoxes(OneOf, BlackBox):
    """Members of which some are black boxes. Each call goes to the chosen one, so it has no functions of its own."""

    def __init__(self, members: Mapping[str, Any], declared: dict[str, Any]) -> None:
        self.members = dict(members)
        first, *_ = everyone = list(members.values())
        super().__init__(
            first.simulator,
            log_likelihood=first.log_likelihood if all(member.log_likelihood for member in everyone) else None,
            independent_trials=all(member.independent_trials for member in everyone),
            **declared,
        )
        self.reset_on = shared_reset(members)

    def functions(self) -> list[Any]:
        """Return all the members' functions."""
        return [function for member in self.members.values() for function in member.functions()]

    def call(self, schedule: Schedule, seed: int) -> Any:
        """Return the simulators bound to a schedule, as `BlackBox.call` does."""
        calls = {}
        for label, member in self.members.items():
            bind = member.call if isinstance(member, BlackBox) else partial(_CompiledCall, member)
            calls[label] = bind(schedule, seed)
        return _ChosenCall(calls)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One trial of whichever member is chosen."""

    members: dict[str, Model]

    def simulator(self, key: jax.Array, params: Params, design: Params, state: Any = None) -> Params:
        def sample(member: Model, *given: Any) -> Params:
            return {name: code.astype(float) for name, code in member.kernel.sample(key, *given).items()}

        return jax.lax.switch(params[MODEL], self._each(sample, params, design, state))

    def log_likelihood(self, outcome: Params, params: Params, design: Params, state: Any = None) -> jax.Array:
        def log_prob(member: Model, *given: Any) -> jax.Array:
            return member.kernel.log_prob(outcome, *given).astype(float)

        return jax.lax.switch(params[MODEL], self._each(log_prob, params, design, state))

    def latents(self, outcome: Params, params: Params, design: Params, state: Any = None) -> Params:
        parts = self._each(lambda member, *given: member.kernel.latents(outcome, *given), params, design, state)
        by_member = zip(self.members, parts, strict=True)
        return {f"{label}.{name}": value for label, part in by_member for name, value in part().items()}

    def start(self, params: Params) -> list[Any]:
        return [member.kernel.init(own(label, params)) for label, member in self.members.items()]

    def update(self, state: list[Any], params: Params, design: Params, outcome: Params) -> list[Any]:
        def following(member: Model, own_params: Params, own_design: Params, before: Any) -> Any:
            return member.kernel.update(before, own_params, own_design, outcome)

        return [part() for part in self._each(following, params, design, state)]

    def _each(self, work: Callable[..., Any], params: Params, design: Params, state: Any) -> list[Callable[[], Any]]:
        """`work(member, params, design, state)` for each member, bound to that member's part of each."""
        states = [None] * len(self.members) if state is None else state
        return [
            partial(work, member, own(label, params), design, own_state)
            for (label, member), own_state in zip(self.members.items(), states, strict=True)
        ]


@dataclass(frozen=True)
class _ChosenCall:
    calls: Mapping[str, Callable[..., Columns | str]]

    def __call__(self, params: Params, index: int) -> Columns | str:
        label = list(self.calls)[int(params[MODEL])]
        return self.calls[label](own(label, params), index)


@dataclass(frozen=True)
class _CompiledCall:
    """A compiled member, called as a black box is."""

    member: Model
    schedule: Schedule
    seed: int

    def __call__(self, params: Params, index: int) -> Columns:
        batch = {name: np.asarray(value)[None] for name, value in params.items()}
        outcomes = self.member.run(batch, self.schedule, self.seed, np.array([index]))
        return {name: codes[0].astype(float) for name, codes in outcomes.items()}


def _for_member(label: str, params: Params) -> Params:
    """A member with no parameters still needs to know the size of the batch."""
    return own(label, params) or {MODEL: params[MODEL]}


def _checked_members(models: object) -> dict[str, BaseModel]:
    if not isinstance(models, Mapping) or not 2 <= len(models) <= MOST_MEMBERS:
        raise ModelError(
            f"one_of takes from 2 to {MOST_MEMBERS} models by name, as in {{'power': first, 'exponential': second}}."
        )
    for label, member in models.items():
        if not isinstance(label, str) or not label.strip() or "." in label or "/" in label:
            raise ModelError(f"{label!r} cannot be a member's name: use text without '.' or '/'.")
        check_model(member)
        if isinstance(member, OneOf) or members_of(member.priors):
            raise ModelError(f"{label} is itself a one_of. List its members beside the others.")
    return dict(models)


def _choice(labels: list[str], probabilities: Probabilities) -> ModelChoice:
    given: Any = [1 / len(labels)] * len(labels) if probabilities is None else probabilities
    if isinstance(given, Mapping):
        given = [given[label] for label in labels] if set(given) == set(labels) else []
    shares = np.asarray(given)
    valid = shares.shape == (len(labels),) and shares.dtype.kind in "iuf"
    if not (valid and (shares > 0).all() and abs(shares.sum() - 1) < 0.02):
        raise ModelError(
            f"probabilities needs a number above 0 for each of {listed(labels)}, and they must add up to 1, but it is "
            f"{probabilities!r}."
        )
    return ModelChoice(labels, shares / shares.sum())
