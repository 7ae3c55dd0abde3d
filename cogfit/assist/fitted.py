"""`fitted_partners`: partners who act as a fitted model of people says that they would."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.game import Learning, Partners
from cogfit.errors import CogfitError, ModelError, listed
from cogfit.inference.result import Fit
from cogfit.learning.encoding import centre_and_scale
from cogfit.model.base import check_free, check_model
from cogfit.model.compiled import Model
from cogfit.model.kernel import as_recorded
from cogfit.model.priors import Params
from cogfit.model.spaces import Binary, Choice, Integer, Real, Space
from cogfit.model.vectors import with_elements
from cogfit.report import tables

PEOPLE = 4096


class _Types:
    """Parameter sets as vectors of numbers near 1 in size, and back. The arcsinh draws in a long tail."""

    def __init__(self, model: Model, people: Params) -> None:
        self._model, self._people = model, {name: people[name] for name in model.priors}
        values = np.hstack([it.reshape(len(it), -1) for it in self._people.values()]).astype(float)
        self._centre, self._scale = centre_and_scale(values)
        self._range = values.min(axis=0), values.max(axis=0)
        self.table = np.arcsinh((values - self._centre) / self._scale).astype(np.float32)

    def params(self, kind: Any) -> Params:
        """Return the parameters of a type, with the fixed ones. They are kept within those that were drawn."""
        values = jnp.clip(self._centre + self._scale * jnp.sinh(kind), *self._range)
        params, start = {name: jnp.asarray(value) for name, value in self._model.fixed.items()}, 0
        for name, draws in self._people.items():
            own, start = values[start : start + draws[0].size].reshape(draws.shape[1:]), start + draws[0].size
            params[name] = jnp.round(own).astype(int) if name in self._model.priors.discrete else own
        return params


@dataclass(frozen=True)
class _Person:
    """A model's trial as a step of a game. The fields after `types` are the arguments of `fitted_partners`."""

    model: Model
    types: _Types
    action: str | Callable[[Params], Any]
    design: Callable[[jax.Array], Mapping[str, Any]] | None
    reward: str | None

    def start(self, kind: jax.Array) -> Any:
        params = self.types.params(kind)
        first = self.model.kernel.init(params)
        if self.model.independent_trials:
            return first
        # A state that starts as 0 and becomes a fraction must be carried in the wider type.
        spaces = self.model.designs, self.model.outcomes
        blanks = [{name: as_recorded(space, jnp.zeros(())) for name, space in part.items()} for part in spaces]
        later = jax.eval_shape(self.model.kernel.update, first, params, *blanks)
        return jax.tree.map(lambda value, like: value.astype(jnp.result_type(value, like)), first, later)

    def turn(self, key: jax.Array, kind: jax.Array, observation: jax.Array, state: Any) -> tuple[jax.Array, Learning]:
        model, params, design = self.model, self.types.params(kind), self._design(observation)
        codes = model.kernel.sample(key, params, design, state)
        outcome = {name: as_recorded(model.outcomes[name], code) for name, code in codes.items()}

        def learn(reward: jax.Array) -> Any:
            felt = {self.reward: as_recorded(model.outcomes[self.reward], reward)} if self.reward else {}
            following = model.kernel.update(state, params, design, outcome | felt)
            return jax.tree.map(lambda new, old: new.astype(old.dtype), following, state)

        if callable(self.action):
            return jnp.asarray(self.action(outcome)).astype(int), learn
        return _position(model.outcomes[self.action], outcome[self.action]), learn

    def _design(self, observation: jax.Array) -> Params:
        given = with_elements(self.model.vectors, self.design(observation), xp=jnp) if self.design else {}
        if not isinstance(given, Mapping) or set(given) != set(self.model.designs):
            raise ModelError(f"design(observation) must return a dict with exactly: {listed(self.model.designs)}.")
        return {name: as_recorded(space, jnp.asarray(given[name])) for name, space in self.model.designs.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPartners(Partners):
    """`Partners` whose type stands for a model's parameters, and whose memory is its state."""

    person: _Person

    def start(self, kind: jax.Array) -> Any:
        """Return the model's first state."""
        return self.person.start(kind)

    def turn(self, key: jax.Array, kind: jax.Array, observation: jax.Array, memory: Any) -> tuple[jax.Array, Learning]:
        """Return one trial's action, and how the model learns from its reward."""
        return self.person.turn(key, kind, observation, memory)

    def parameters(self, kind: Any) -> dict[str, Any]:
        """Return the free parameters, in natural units, for which a type stands, such as a teammate's `partner`."""
        params = self.person.types.params(np.asarray(kind))
        return {name: np.asarray(params[name])[()] for name in self.person.model.priors}


def fitted_partners(
    people: Fit | Model,
    *,
    action: str | Callable[[Params], Any],
    design: Callable[[jax.Array], Mapping[str, Any]] | None = None,
    reward: str | None = None,
    participant: str | int | None = None,
) -> FittedPartners:
    """Make partners from a model of people. Each step of a game is one of the model's trials.

    Args:
        people: a `Fit`, for a draw from the posterior of any of its participants; or a JAX `Model`, for a draw from
            its prior, such as `model.with_priors(fit.population_prior())`.
        action: the outcome that is the partner's action, with its values counted from 0; or a function of the outcomes.
        design: `design(observation)`, the trial's designs from what the partner sees, with labels as their positions.
        reward: for a model that learns, the outcome in whose place it gets the game's reward.
        participant: take only this person of the fit.

    Returns:
        `Partners`, for a `Game` or for `train`. Their `parameters(type)` turns a type into the model's parameters.
    """
    model = people.model if isinstance(people, Fit) else people
    if model is None:
        raise CogfitError("A saved fit holds no code, so load it with its model: Fit.load(path, model).")
    check_model(model)
    check_free(model)
    if not isinstance(model, Model) or model.regression:
        raise CogfitError("A partner needs a JAX Model with no formula. Give a BlackBox a learned likelihood first.")
    if not callable(action) and not _is_countable(model.outcomes.get(action)):
        usable = [name for name, space in model.outcomes.items() if _is_countable(space)]
        raise ModelError(
            f"action must be a function, or an outcome with a few values ({listed(usable)}), not {action!r}."
        )
    if reward is not None and (
        model.independent_trials or not isinstance(model.outcomes.get(reward), Real | Binary | Integer)
    ):
        raise ModelError(f"reward must be a numeric outcome of a model that learns, and {reward!r} is not.")
    person = _Person(model, _Types(model, _people(people, model, participant)), action, design, reward)
    return FittedPartners(
        draw=lambda key: jax.random.choice(key, person.types.table),
        act=lambda key, kind, observation: person.turn(key, kind, observation, person.start(kind))[0],
        person=person,
    )


def _people(source: Fit | Model, model: Model, participant: str | int | None) -> Params:
    """Parameter sets, with as many for each participant."""
    rng = np.random.default_rng(0)
    if not isinstance(source, Fit):
        if participant is not None:
            raise CogfitError("participant chooses among the people of a Fit, and this is a model.")
        return model.priors.sample(rng, PEOPLE)
    everyone = range(len(tables.people_of(source.tree)))
    places = everyone if participant is None else [tables.place_of(source.tree, participant)]
    parts = []
    for place in places:
        draws = tables.draws_of(source.tree, place)
        rows = rng.integers(len(next(iter(draws.values()))), size=-(-PEOPLE // len(places)))
        parts.append({name: values[rows] for name, values in draws.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in model.priors}


def _is_countable(space: Space | None) -> bool:
    return isinstance(space, Choice | Binary | Integer) and bool(np.isfinite(space.low))


def _position(space: Space, code: jax.Array) -> jax.Array:
    if isinstance(space, Choice):
        return abs(code - space.codes).argmin()
    return code - int(space.low)
