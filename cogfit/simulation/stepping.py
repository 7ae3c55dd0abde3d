"""A model run one trial at a time, so that each design can depend on the last outcome."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import CogfitError
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.kernel import as_recorded
from cogfit.model.priors import Params
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Binary, Choice, Integer, Real, Space, Spaces, typed
from cogfit.simulation.batches import Batches

MOST_BLOCKS = 2000
"""No session has more trials than this, so none has more blocks."""


class History(NamedTuple):
    """Trials in the order run, as 32-bit codes, padded to the session's length.

    The arrays are shaped (trial, ...) for one person, and (person, trial, ...) for many. One trial alone has neither
    axis. Trials that are not `seen` are lost, or still to come, and hold valid codes that nothing counts.
    """

    designs: Params
    outcomes: Params
    seen: Any

    def take(self, rows: Any) -> "History":
        """Return some rows along the first axis: people of many histories, or trials of one."""
        designs = {name: codes[rows] for name, codes in self.designs.items()}
        outcomes = {name: codes[rows] for name, codes in self.outcomes.items()}
        return History(designs, outcomes, self.seen[rows])


def run_trials(
    choose: Callable[[Any, Any], tuple[Params, Any]],
    respond: Callable[[Any, Params, Any], tuple[Any, Params, Any]],
    update: Callable[[Any, History, Any], Any],
    first: tuple[Any, Any],
    inputs: Any,
    scan: Callable[..., Any] = jax.lax.scan,
) -> tuple[Any, History, Any]:
    """Put a simulated person through a policy's session, whether in training or in a comparison.

    Args:
        choose: `(state, input) -> (design, note)`, the policy's choice and anything that it keeps about it.
        respond: `(person, design, input) -> (person, outcome, seen)`.
        update: `(state, trial, note) -> state`.
        first: the policy's state and the person, before any trial.
        inputs: whatever else each trial needs, such as random numbers, along the first axis.
        scan: `python_scan`, if JAX cannot trace the policy.

    Returns:
        The policy's last state, the trials, and the notes.
    """

    def step(carry: tuple[Any, Any], given: Any) -> tuple[tuple[Any, Any], tuple[History, Any]]:
        state, person = carry
        design, note = choose(state, given)
        person, outcome, seen = respond(person, design, given)
        trial = History(design, outcome, seen)
        return (update(state, trial, note), person), (trial, note)

    (state, _), (history, notes) = scan(step, first, inputs)
    return state, history, notes


def python_scan(step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any) -> tuple[Any, Any]:
    """Return what `jax.lax.scan` would, by a plain loop."""
    results = []
    for row in zip(*inputs, strict=True):
        carry, result = step(carry, row)
        results.append(result)
    return carry, stacked(results)


def stacked(trees: list[Any]) -> Any:
    """Return like nests of arrays as one, with a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


class Person(NamedTuple):
    """One parameter set with the fixed parameters, and its state at the start of a block and in each block so far.

    `states` has a first axis with a place for each block that may come back. `blocks` has each place's label, or NaN
    while it is free. A model with no state has None for both states. Only a `LapsingStepper` gives a `lapse_rate`.
    """

    params: Params
    first: Any
    states: Any
    blocks: jax.Array
    lapse_rate: Any = None


class Stepper:
    """Pure functions of one person, to be mapped over many."""

    def __init__(self, model: BaseModel, blocks: int = 1, batches: Batches | None = None) -> None:
        """`blocks` is how many a session has, if they are not a design and some of them come back.

        `batches` says how a black box is called, if not once for each person.
        """
        if not isinstance(model, Model) and not model.independent_trials:
            raise CogfitError(
                f"{model.name} is a BlackBox whose trials may depend on each other, so it cannot be run one trial at "
                "a time. Use Random() or Fixed(table), give it independent_trials=True if that is so, or write it "
                "as a cogfit.Model with a State."
            )
        self.model = model
        self._batches = batches or (Batches(model) if isinstance(model, BlackBox) else None)
        labels = model.designs.get(model.reset_on or "")
        if isinstance(labels, Choice):
            blocks = len(labels.options)
        elif isinstance(labels, Integer | Binary):
            blocks = int(labels.high - labels.low) + 1
        self._places = min(blocks, MOST_BLOCKS) if model.reset_on else 1

    def start(self, free: Params) -> Person:
        """A person with these free parameters, before their first trial."""
        given = self.model.fixed | free
        params = {name: jnp.asarray(value, int if _is_whole(value) else float) for name, value in given.items()}
        if not isinstance(self.model, Model) or self.model.state is None:
            return Person(params, None, None, jnp.zeros(1))
        first = self.model.kernel.init(params)
        # A state that starts as 0 and becomes a fraction must be carried in the wider type.
        blank = jax.tree.map(jnp.asarray, (blanks(self.model.designs), blanks(self.model.outcomes)))
        later = jax.eval_shape(lambda: self._updated(first, params, *blank))
        first = jax.tree.map(lambda value, like: value.astype(like.dtype), first, later)
        states = jax.tree.map(lambda value: jnp.broadcast_to(value, (self._places, *value.shape)), first)
        return Person(params, first, states, jnp.full(self._places, jnp.nan))

    def respond(self, key: jax.Array, person: Person, design: Params) -> tuple[Params, jax.Array]:
        """A simulated outcome, and whether it is valid. An invalid one is replaced by a blank."""
        if isinstance(self.model, Model):
            codes = self.model.kernel.sample(key, person.params, self._declared(design), self._now(person, design))
        else:
            assert self._batches
            codes = self._batches.sample(key, person.params, self._declared(design))
        spaces, blank = self.model.outcomes, blanks(self.model.outcomes)
        valid = jnp.array([_contains(space, codes[name]).all() for name, space in spaces.items()]).all()
        return {n: jnp.where(valid, as_recorded(space, codes[n]), blank[n]) for n, space in spaces.items()}, valid

    def score(self, person: Person, design: Params, outcome: Params) -> jax.Array:
        """The log likelihood of an outcome on the person's next trial."""
        assert isinstance(self.model, Model)
        return self.model.kernel.log_prob(outcome, person.params, self._declared(design), self._now(person, design))

    def advance(self, person: Person, design: Params, outcome: Params, seen: Any = True) -> Person:
        """The person after a trial. One that was lost teaches them nothing."""
        if self.model.independent_trials:
            return person
        now = self._now(person, design)
        updated = self._updated(now, person.params, design, outcome)
        state = jax.tree.map(lambda new, old: jnp.where(seen, new, old).astype(old.dtype), updated, now)
        block, place = self._block(person, design), self._place(person, design)
        states = jax.tree.map(lambda states, new: states.at[place].set(new), person.states, state)
        return person._replace(states=states, blocks=person.blocks.at[place].set(block))

    def replay(self, free: Params, history: History) -> tuple[Person, jax.Array]:
        """The person after a history, and each trial's log likelihood, which is 0 where it was not seen."""
        person = self.start(free)
        if self.model.independent_trials:
            scores = jax.vmap(lambda design, outcome: self.score(person, design, outcome))(*history[:2])
            return person, jnp.where(history.seen, scores, 0.0)
        order = jnp.arange(len(history.seen))
        if (labels := history.designs.get(self.model.block_column or "")) is not None:
            # Block by block, so that one place serves them all. The last trial's block comes last, and stays.
            order = jnp.lexsort([labels, labels == labels[-1]])
        person, scores = jax.lax.scan(
            lambda now, trial: (self.advance(now, *trial), self.score(now, *trial[:2])),
            person,
            jax.tree.map(lambda column: jnp.asarray(column)[order], history),
        )
        return person, jnp.where(history.seen, scores[jnp.argsort(order)], 0.0)

    def replay_first(self, free: Params, history: History, count: Any) -> tuple[Person, jax.Array]:
        """The person after the first `count` trials, which include all that were seen, and their log likelihood.

        For many particles it is several times as quick as `replay`, but it has no gradient.
        """
        return self.summed(free, history, count, lambda score, trial: score)

    def summed(
        self, free: Params, history: History, count: Any, terms: Callable[[jax.Array, History], Any]
    ) -> tuple[Person, Any]:
        """As `replay_first`, but it sums `terms(log likelihood, trial)`, which may be any nest of numbers."""

        def counted(score: jax.Array, trial: History) -> Any:
            return jax.tree.map(lambda term: jnp.where(trial.seen, term, 0.0), terms(score, trial))

        if self.model.block_column:
            person, scores = self.replay(free, history)
            return person, jax.tree.map(jnp.sum, jax.vmap(counted)(scores, history))

        def add(row: jax.Array, carry: tuple[Person, Any, Any]) -> tuple[Person, Any, Any]:
            # XLA does not vectorise a result that overwrites an input. So terms get a shape of their own, which shares
            # no input's memory, and are added to the totals a step later.
            (person, totals, last), trial = carry, history.take(row)
            found = jax.tree.map(jnp.atleast_1d, counted(self.score(person, trial.designs, trial.outcomes), trial))
            return self.advance(person, *trial), jax.tree.map(jnp.add, totals, last), found

        zeros = jax.tree.map(lambda term: jnp.zeros(1, term.dtype), counted(jnp.zeros(()), history.take(0)))
        person, totals, last = jax.lax.fori_loop(0, count, add, (self.start(free), zeros, zeros))
        return person, jax.tree.map(lambda total, term: (total + term)[0], totals, last)

    def _declared(self, design: Params) -> Params:
        return {name: design[name] for name in self.model.designs}

    def _block(self, person: Person, design: Params) -> jax.Array:
        """A trial that names no block is in the first one."""
        return jnp.asarray(design.get(self.model.reset_on or "", jnp.nan_to_num(person.blocks[0])), float)

    def _place(self, person: Person, design: Params) -> Any:
        """Where the trial's block has its state, or else the first free place."""
        if self._places == 1:
            return 0
        return (2 * (person.blocks == self._block(person, design)) + jnp.isnan(person.blocks)).argmax()

    def _now(self, person: Person, design: Params) -> Any:
        place = self._place(person, design)
        states = jax.tree.map(lambda states: states[place], person.states)
        if not self.model.reset_on:
            return states
        fresh = self._block(person, design) != person.blocks[place]
        return jax.tree.map(lambda first, state: jnp.where(fresh, first, state), person.first, states)

    def _updated(self, state: Any, params: Params, design: Params, outcome: Params) -> Any:
        assert isinstance(self.model, Model)
        return self.model.kernel.update(state, params, self._declared(design), outcome)


def blanks(spaces: Spaces) -> Params:
    """Valid 32-bit codes, to stand where there is no trial or no outcome."""
    codes = {
        name: space.codes[0] if isinstance(space, Choice) else np.clip(1, space.low, space.high)
        for name, space in spaces.items()
    }
    return {name: narrowed(typed(space, np.full(code_shape(space), codes[name]))) for name, space in spaces.items()}


def narrowed(codes: np.ndarray) -> np.ndarray:
    """Codes in 32 bits."""
    return np.asarray(codes, np.float32 if np.asarray(codes).dtype.kind == "f" else np.int32)


def _contains(space: Space, code: jax.Array) -> jax.Array:
    code = code.astype(float)
    if isinstance(space, Choice):
        return jnp.isclose(code, jnp.asarray(space.codes), rtol=1e-6, atol=0).any()
    inside = jnp.isfinite(code) & (code >= space.low) & (code <= space.high)
    return inside if isinstance(space, Real) else inside & (code == jnp.floor(code))


def _is_whole(value: Any) -> bool:
    """Whether a value is a discrete parameter's, which a simulator may use as an index."""
    return jnp.issubdtype(jnp.result_type(value), jnp.integer)
