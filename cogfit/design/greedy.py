"""`Greedy`: the design that is expected to tell the most on the next trial alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design import catch_trials
from cogfit.design.base import Progress, drop_defaults
from cogfit.design.blocks import checked_blocks
from cogfit.design.coding import Action, Coding, Used
from cogfit.design.filter import Doubts
from cogfit.design.interest import (
    cells_of,
    checked_interest,
    information_from_listed,
    information_from_simulated,
    interest_setting,
)
from cogfit.design.optimising import PilotSimulations
from cogfit.design.particle_filter import PARTICLES, ParticleBelief, particle_filter, require_likelihood, resample
from cogfit.design.policy import CompiledPolicy, Policy
from cogfit.errors import whole_number
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import options
from cogfit.model.absence import with_stand_ins
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import USUAL_RATE, checked_rate
from cogfit.simulation.stepping import Person, narrowed

BEST, MOST_ENUMERATED, MOST_OUTCOMES = 4, 2000, 16
FEWEST_PARTICLES = 128
TOGETHER = 16
"""So many designs are judged at once, where outcomes are listed. One alone is too little work for a compiled step."""


class Effort(NamedTuple):
    """How hard the search for a design is.

    Attributes:
        thinning: designs are chosen from one in so many of the particles that were asked for.
        candidates: how many designs a round of the search tries.
        most_rounds: how many rounds refine the best.
        imagined: how many particles judge a design, if its outcomes have to be simulated.
        compared: how many of those are set against each other, in groups.
        weighed: how many judge it, if its outcomes can be listed.
        weighed_in_cells: how many do then, if some parameters are nuisances.
        a_half: with nuisances and simulated outcomes, how many are in each of two halves.
    """

    thinning: int
    candidates: int
    most_rounds: int
    imagined: int
    compared: int
    weighed: int
    weighed_in_cells: int
    a_half: int


THOROUGH, QUICK = Effort(1, 32, 12, 96, 96, 512, 2048, 256), Effort(8, 8, 6, 32, 8, 256, 256, 32)
"""The second is for a likelihood that is a network, which is a hundred times as slow as a formula."""
ALONG_A_LINE = THOROUGH._replace(candidates=16)
"""A single design leaves less to search."""


@dataclass(frozen=True, kw_only=True)
class Greedy:
    """One-step information gain under a particle posterior. It needs a likelihood, and no training.

    Attributes:
        particles: how many particles hold the posterior. With a learned likelihood, an eighth as many choose designs.
        interest: the parameters that the designs should reveal. The posterior covers the others too. With `["model"]`,
            the designs tell the members of a `one_of` apart.
        lapses: the posterior allows that one person in four answers at random on this share of trials. With 0, it
            takes every answer as the model's own.
        blocks: how many equal blocks a session has, if the model is of a learner who starts afresh in each.
    """

    particles: int = PARTICLES
    interest: Sequence[str] | None = None
    lapses: float = USUAL_RATE
    blocks: int = 1

    def __post_init__(self) -> None:
        whole_number("particles", self.particles, FEWEST_PARTICLES, 100_000)
        object.__setattr__(self, "interest", interest_setting(self.interest))
        object.__setattr__(self, "lapses", checked_rate(self.lapses))
        checked_blocks(self.blocks)
        drop_defaults(self, "interest", "lapses", "blocks")

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        require_likelihood("Greedy", model)
        interest = checked_interest(model, self.interest)
        coding = PilotSimulations(model, trials, "Greedy").coding
        effort = QUICK if model.learned else ALONG_A_LINE if len(model.designs) == 1 else THOROUGH
        return GreedyPolicy(coding, trials, self.particles, interest, self.lapses, effort)


class GreedyPolicy(CompiledPolicy):
    """Its memory is the particles and the items spent.

    Where there are few enough designs it tries them all. Otherwise it starts from random designs and from those
    of earlier trials, which are as sharp as the posterior has needed, and refines the best at mixed scales.
    """

    def __init__(
        self, coding: Coding, trials: int, particles: int, interest: list[str], lapses: float, effort: Effort
    ) -> None:
        super().__init__(coding.model, trials, in_step=False)
        self.coding, self.interest, self.lapses = coding, interest, lapses
        self.particles, self.effort = particles, effort
        # Only release 0.3.0's own rounding gives its logs the same designs, and those have no lapses.
        self.own_filter, self.filter = (
            particle_filter(coding.model, trials, count, lapses, as_released=not lapses)
            for count in (particles, max(particles // effort.thinning, FEWEST_PARTICLES))
        )
        levels: list[Any] = [options(space) for space in coding.model.outcomes.values()]
        listable = all(codes is not None for codes in levels) and math.prod(map(len, levels)) <= MOST_OUTCOMES
        self._outcomes: Any = _grid(dict(zip(coding.model.outcomes, levels, strict=True))) if listable else None

    def with_lapses(self, lapses: float) -> "GreedyPolicy":
        """See `Policy`. Only release 0.3.0's logs need this, and its search was always thorough."""
        if lapses == self.lapses:
            return self
        other = GreedyPolicy(self.coding, self.trials, self.particles, self.interest, lapses, THOROUGH)
        other.training, other.label, other.blocks = self.training, self.label, self.blocks
        return other

    def doubts(self, state: Progress) -> Doubts | None:
        """See `Policy`."""
        return Doubts(guessing=float(state.memory[0].guessing)) if self.filter.lapses else None

    def begin(self, key: jax.Array) -> tuple[ParticleBelief, Used]:
        """See `CompiledPolicy`."""
        return self.filter.begin(key), self.coding.unused(1)

    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return self.filter.update(key, memory[0], design, outcome, seen), self.coding.spend(memory[1], design)

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        (particles, used), coding = memory, self.coding
        people_key, outcome_key, start_key, search_key = jax.random.split(key, 4)
        if self._outcomes is None:
            gain = self._gain_from_simulated(people_key, outcome_key, particles)
        else:
            gain = self._gain_from_listed(people_key, particles, trial)
        # Without lapses it may be a log of release 0.3.0, whose rounding is that of one design at a time.
        together = TOGETHER if self._outcomes is not None and self.lapses else None

        def gains(actions: Action) -> jax.Array:
            designs = coding.design(actions)
            values = jax.lax.map(lambda design: gain(design | self.block_of(trial)), designs, batch_size=together)
            if coding.rules.cost:
                values = jnp.maximum(values, 0.0) / coding.rules.costs(designs)
            values = jnp.nan_to_num(values, nan=-1.0, posinf=-1.0, neginf=-1.0)
            for name, spent in used.items():
                values = jnp.where(spent[actions.positions[name], 0], -jnp.inf, values)
            return values

        def refine(best: tuple[Action, jax.Array], key: jax.Array) -> tuple[Any, None]:
            actions = self._varied(key, _taken(best[0], np.arange(self.effort.candidates) % BEST), best[0])
            return _best(*_joined(best, (actions, gains(actions)))), None

        sizes = {name: np.arange(len(codes)) for name, codes in coding.lists.items()}
        if not coding.numbers and math.prod(map(len, sizes.values())) <= MOST_ENUMERATED:
            positions = jax.tree.map(jnp.asarray, _grid(sizes))
            actions = Action(jnp.zeros((0, len(next(iter(positions.values()))))), positions)
            chosen = _taken(actions, gains(actions).argmax()[None])
        else:
            actions, rounds = (
                self._first(start_key, particles, used),
                min(4 * len(self.model.designs) - 2, self.effort.most_rounds),
            )
            best, _ = jax.lax.scan(refine, _best(actions, gains(actions)), jax.random.split(search_key, rounds))
            chosen = best[0]
        return {name: codes[0] for name, codes in coding.design(chosen).items()}

    def _gain_from_listed(
        self, key: jax.Array, belief: ParticleBelief, trial: jax.Array
    ) -> Callable[[Params], jax.Array]:
        """A design's expected information gain, or its worth as a catch trial if one is due."""
        information: Callable[[jax.Array], jax.Array] = _information
        if len(self.interest) < len(self.model.priors):
            keys, count = jax.random.split(key, 4), min(self.effort.weighed_in_cells, len(belief.log_weights))
            people = _people(belief, resample(keys[0], belief.log_weights, count))
            information = partial(
                information_from_listed, cells=cells_of(keys[3], self.model, self.interest, people.params)
            )
        else:
            people = _people(belief, resample(key, belief.log_weights, self.effort.weighed))

        def gain(design: Params) -> jax.Array:
            is_distinct = self._distinct_outcomes(design)
            logs = jnp.where(is_distinct[:, None], self._log_likelihoods(people, design, self._outcomes), -1e30)
            if not self.filter.lapses or self.trials < catch_trials.SHORTEST_SESSION:
                return information(logs)
            log_guesses = jax.vmap(Guesses.of(self.model).log_density, (None, 0))(design, self._outcomes)
            log_guesses = jnp.where(is_distinct, log_guesses, -jnp.inf)
            is_due = catch_trials.is_due(trial, self.trials, belief.guessing)
            return jax.lax.cond(is_due, lambda: catch_trials.worth(logs, log_guesses), lambda: information(logs))

        return gain

    def _distinct_outcomes(self, design: Params) -> jax.Array:
        """Which listed outcomes can be recorded. Where a value is absent, only the row with its stand-in can."""
        recorded = with_stand_ins(self.model.absences, self._outcomes, design, jnp)
        return jnp.array([recorded[name] == codes for name, codes in self._outcomes.items()]).all(axis=0)

    def _gain_from_simulated(
        self, key: jax.Array, outcome_key: jax.Array, belief: ParticleBelief
    ) -> Callable[[Params], jax.Array]:
        """A design's expected information gain. Every design meets the same particles and the same noise."""
        if len(self.interest) < len(self.model.priors):
            return self._gain_with_nuisances(key, outcome_key, belief)
        people = _people(belief, resample(key, belief.log_weights, self.effort.imagined))

        def within(group: Person, design: Params, outcomes: Params) -> jax.Array:
            log_posteriors = jax.nn.log_softmax(self._log_likelihoods(group, design, outcomes, outcome_axis=1), axis=0)
            return (jnp.exp(log_posteriors) * log_posteriors).sum(axis=0).mean() + math.log(self.effort.compared)

        def grouped(leaf: jax.Array) -> jax.Array:
            return leaf.reshape(self.effort.compared, -1, *leaf.shape[1:])

        def gain(design: Params) -> jax.Array:
            outcomes = self._simulated(outcome_key, people, design)
            if self.effort.compared == self.effort.imagined:
                return within(people, design, outcomes)
            groups, outcomes = jax.tree.map(grouped, (people, outcomes))
            return jax.vmap(within, (1, None, 1))(groups, design, outcomes).mean()

        return gain

    def _gain_with_nuisances(
        self, key: jax.Array, outcome_key: jax.Array, belief: ParticleBelief
    ) -> Callable[[Params], jax.Array]:
        keys = jax.random.split(key, 4)

        def third(index: int, wanted: int) -> jax.Array:
            """The two halves, and the particles whose outcomes are simulated, have none in common."""
            return index + 3 * resample(keys[index], belief.log_weights[index::3], wanted)

        people = _people(belief, jnp.concatenate([third(0, self.effort.a_half), third(1, self.effort.a_half)]))
        responding = _people(belief, third(2, self.effort.imagined))
        cells = cells_of(keys[3], self.model, self.interest, people.params)

        def gain(design: Params) -> jax.Array:
            outcomes = self._simulated(outcome_key, responding, design)
            return information_from_simulated(self._log_likelihoods(people, design, outcomes), cells)

        return gain

    def _simulated(self, key: jax.Array, people: Person, design: Params) -> Params:
        return jax.vmap(self.filter.stepper.respond, (0, 0, None))(
            jax.random.split(key, self.effort.imagined), people, design
        )[0]

    def _log_likelihoods(self, people: Person, design: Params, outcomes: Params, outcome_axis: int = 0) -> jax.Array:
        """Of each outcome under each particle. One that is impossible or undefined is very low, but finite."""
        over_outcomes, over_people = (None, None, 0), (0, None, None)
        outer, inner = (over_people, over_outcomes) if outcome_axis else (over_outcomes, over_people)
        logs = jax.vmap(jax.vmap(self.filter.stepper.score, inner), outer)(people, design, outcomes)
        return jnp.nan_to_num(logs, nan=-1e30, neginf=-1e30)

    def _first(self, key: jax.Array, particles: ParticleBelief, used: Used) -> Action:
        coding, wanted, keys = self.coding, self.effort.candidates, jax.random.split(key, 4)
        random = coding.action(coding.rules.random(keys[0], wanted))
        # Half are uniform over the whole range, which the design's own distribution may hardly reach.
        uniform = jax.random.uniform(keys[1], random.numbers.shape, minval=coding.low, maxval=coding.high)
        random = random._replace(numbers=jnp.where(np.arange(wanted) % 2, random.numbers, uniform))
        for name, spent in used.items():
            random.positions[name] = jax.random.categorical(keys[2], -1e9 * spent[:, 0], shape=(wanted,))
        earlier = coding.action({name: particles.history.designs[name] for name in self.model.designs})
        earlier = _taken(earlier, (particles.trials - 1 - np.arange(wanted)) % jnp.maximum(particles.trials, 1))
        repeated = np.arange(wanted) >= particles.trials
        earlier = jax.tree.map(
            lambda new, old: jnp.where(repeated, new, old), self._varied(keys[3], earlier, random), earlier
        )
        return _joined(random, earlier)

    def _varied(self, key: jax.Array, actions: Action, others: Action) -> Action:
        """Each action with some of its parts changed: by steps of very different sizes, or along a ridge."""
        coding, wanted, count = self.coding, self.effort.candidates, len(self.coding.numbers)
        normal_key, uniform_key = jax.random.split(key)
        uniforms = jax.random.uniform(uniform_key, (3 + count + 2 * len(coding.lists), wanted))
        by_size, by_partner, by_ridge = uniforms[:3]
        by_number, by_list = uniforms[3 : 3 + count], uniforms[3 + count :][::-1]
        normals = jax.random.normal(normal_key, (count + 1, wanted))

        changed = by_number < jnp.maximum(0.7, by_number.min(axis=0, initial=1.0) + 1e-6)
        steps = 10 ** (-2.7 * by_size) * normals[1:] * changed
        ridge = others.numbers[:, (by_partner * BEST).astype(int)] - actions.numbers
        numbers = jnp.clip(actions.numbers + steps + (by_ridge < 0.3) * normals[0] * ridge, coding.low, coding.high)
        positions = {}
        for index, (name, codes) in enumerate(coding.lists.items()):
            chance, place = by_list[2 * index], by_list[2 * index + 1]
            redrawn = (place * len(codes)).astype(int) % len(codes)
            positions[name] = jnp.where(chance < 0.4, redrawn, actions.positions[name])
        return Action(numbers, positions)


def _information(log_likelihoods: jax.Array) -> jax.Array:
    """The mutual information of particle and outcome, from log likelihoods shaped (every outcome, particle)."""
    joint = jnp.exp(log_likelihoods) / log_likelihoods.shape[1]
    return (joint * log_likelihoods).sum() + jax.scipy.special.entr(joint.sum(axis=1)).sum()


def _people(belief: ParticleBelief, rows: jax.Array) -> Person:
    return jax.tree.map(lambda leaf: leaf[rows], belief.people)


def _joined(first: Any, second: Any) -> Any:
    return jax.tree.map(lambda *both: jnp.concatenate(both, axis=-1), first, second)


def _taken(actions: Action, rows: Any) -> Action:
    return jax.tree.map(lambda part: part[..., rows], actions)


def _best(actions: Action, gains: jax.Array) -> tuple[Action, jax.Array]:
    top, rows = jax.lax.top_k(gains, BEST)
    return _taken(actions, rows), top


def _grid(levels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    columns = zip(*product(*levels.values()), strict=True)
    return {name: narrowed(np.array(column)) for name, column in zip(levels, columns, strict=True)}
