"""`Greedy`: the design that is expected to tell the most on the next trial alone."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import Action, Coding, Used
from cogfit.design.optimising import PilotSimulations
from cogfit.design.particle_filter import PARTICLES, ParticleBelief, particle_filter, require_likelihood, resample
from cogfit.design.policy import CompiledPolicy, Policy
from cogfit.errors import whole_number
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import options
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.spaces import sample_design
from cogfit.simulation.stepping import Person, narrowed

CANDIDATES, BEST = 32, 4
IMAGINED, WEIGHED = 96, 512
"""How many particles judge a design: if its outcomes have to be simulated, and if they can be listed."""
MOST_ENUMERATED, MOST_OUTCOMES = 2000, 16


@dataclass(frozen=True, kw_only=True)
class Greedy:
    """One-step information gain under a particle posterior. It needs a likelihood, and no training.

    Attributes:
        particles: how many particles hold the posterior.
    """

    particles: int = PARTICLES

    def __post_init__(self) -> None:
        whole_number("particles", self.particles, 128, 100_000)

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        require_likelihood("Greedy", model)
        return GreedyPolicy(PilotSimulations(model, trials, "Greedy").coding, trials, self.particles)


class GreedyPolicy(CompiledPolicy):
    """Its memory is the particles and the items spent.

    Where there are few enough designs it tries them all. Otherwise it starts from random designs and from those
    of earlier trials, which are as sharp as the posterior has needed, and refines the best at mixed scales.
    """

    def __init__(self, coding: Coding, trials: int, particles: int) -> None:
        super().__init__(coding.model, trials, in_step=False)
        self.coding = coding
        self.own_filter = self.filter = particle_filter(coding.model, trials, particles)
        levels: list[Any] = [options(space) for space in coding.model.outcomes.values()]
        listable = all(codes is not None for codes in levels) and math.prod(map(len, levels)) <= MOST_OUTCOMES
        self._outcomes: Any = _grid(dict(zip(coding.model.outcomes, levels, strict=True))) if listable else None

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
        rows = resample(people_key, particles.log_weights, IMAGINED if self._outcomes is None else WEIGHED)
        few = jax.tree.map(lambda it: it[rows], particles.people)

        def gains(actions: Action) -> jax.Array:
            def gain(design: Params) -> jax.Array:
                return self._imagined(outcome_key, few, design) if self._outcomes is None else self._exact(few, design)

            values = jnp.nan_to_num(jax.lax.map(gain, coding.design(actions)), nan=-1.0, posinf=-1.0, neginf=-1.0)
            for name, spent in used.items():
                values = jnp.where(spent[actions.positions[name], 0], -jnp.inf, values)
            return values

        def refine(best: tuple[Action, jax.Array], key: jax.Array) -> tuple[Any, None]:
            actions = self._varied(key, _taken(best[0], np.arange(CANDIDATES) % BEST), best[0])
            return _best(
                *jax.tree.map(lambda *both: jnp.concatenate(both, axis=-1), best, (actions, gains(actions)))
            ), None

        sizes = {name: np.arange(len(codes)) for name, codes in coding.lists.items()}
        if not coding.numbers and math.prod(map(len, sizes.values())) <= MOST_ENUMERATED:
            positions = jax.tree.map(jnp.asarray, _grid(sizes))
            actions = Action(jnp.zeros((0, len(next(iter(positions.values()))))), positions)
            chosen = _taken(actions, gains(actions).argmax()[None])
        else:
            actions, rounds = self._first(start_key, particles, used), min(4 * len(self.model.designs) - 2, 12)
            best, _ = jax.lax.scan(refine, _best(actions, gains(actions)), jax.random.split(search_key, rounds))
            chosen = best[0]
        return {name: codes[0] for name, codes in coding.design(chosen).items()}

    def _exact(self, people: Person, design: Params) -> jax.Array:
        """The mutual information between the particles and an outcome that can be listed."""
        score = jax.vmap(jax.vmap(self.filter.stepper.score, (0, None, None)), (None, None, 0))
        logs = jnp.nan_to_num(score(people, design, self._outcomes), nan=-1e30, neginf=-1e30)
        weighted = jnp.exp(logs) / WEIGHED
        return (weighted * logs).sum() + jax.scipy.special.entr(weighted.sum(axis=1)).sum()

    def _imagined(self, key: jax.Array, people: Person, design: Params) -> jax.Array:
        """The same from one simulated outcome for each of a few particles. Every design meets the same noise."""
        stepper = self.filter.stepper
        outcomes, _ = jax.vmap(stepper.respond, (0, 0, None))(jax.random.split(key, IMAGINED), people, design)
        logs = jax.vmap(jax.vmap(stepper.score, (None, None, 0)), (0, None, None))(people, design, outcomes)
        shares = jax.nn.log_softmax(jnp.nan_to_num(logs, nan=-1e30, neginf=-1e30), axis=0)
        return (jnp.exp(shares) * shares).sum(axis=0).mean() + math.log(IMAGINED)

    def _first(self, key: jax.Array, particles: ParticleBelief, used: Used) -> Action:
        coding, keys = self.coding, jax.random.split(key, 4)
        drawn = jax.vmap(lambda key: sample_design(self.model.designs, key))(jax.random.split(keys[0], CANDIDATES))
        random = coding.action(drawn)
        # Half are uniform over the whole range, which the design's own distribution may hardly reach.
        uniform = jax.random.uniform(keys[1], random.numbers.shape, minval=coding.low, maxval=coding.high)
        random = random._replace(numbers=jnp.where(np.arange(CANDIDATES) % 2, random.numbers, uniform))
        for name, spent in used.items():
            random.positions[name] = jax.random.categorical(keys[2], -1e9 * spent[:, 0], shape=(CANDIDATES,))
        earlier = coding.action({name: particles.history.designs[name] for name in self.model.designs})
        earlier = _taken(earlier, (particles.trials - 1 - np.arange(CANDIDATES)) % jnp.maximum(particles.trials, 1))
        repeated = np.arange(CANDIDATES) >= particles.trials
        earlier = jax.tree.map(
            lambda new, old: jnp.where(repeated, new, old), self._varied(keys[3], earlier, random), earlier
        )
        return jax.tree.map(lambda *both: jnp.concatenate(both, axis=-1), random, earlier)

    def _varied(self, key: jax.Array, actions: Action, others: Action) -> Action:
        """Each action with some of its parts changed: by steps of very different sizes, or along a ridge."""
        coding, (normal_key, uniform_key) = self.coding, jax.random.split(key)
        count = len(coding.numbers)
        u = jax.random.uniform(uniform_key, (3 + count + 2 * len(coding.lists), CANDIDATES))
        normals = jax.random.normal(normal_key, (count + 1, CANDIDATES))
        steps = (
            10 ** (-2.7 * u[0])
            * normals[1:]
            * (u[3 : 3 + count] < jnp.maximum(0.7, u[3 : 3 + count].min(axis=0, initial=1.0) + 1e-6))
        )
        ridge = others.numbers[:, (u[1] * BEST).astype(int)] - actions.numbers
        numbers = jnp.clip(actions.numbers + steps + (u[2] < 0.3) * normals[0] * ridge, coding.low, coding.high)
        positions = {
            name: jnp.where(
                u[-1 - 2 * i] < 0.4, (u[-2 - 2 * i] * len(codes)).astype(int) % len(codes), actions.positions[name]
            )
            for i, (name, codes) in enumerate(coding.lists.items())
        }
        return Action(numbers, positions)


def _taken(actions: Action, rows: Any) -> Action:
    return jax.tree.map(lambda it: it[..., rows], actions)


def _best(actions: Action, gains: jax.Array) -> tuple[Action, jax.Array]:
    top, rows = jax.lax.top_k(gains, BEST)
    return _taken(actions, rows), top


def _grid(levels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    columns = zip(*product(*levels.values()), strict=True)
    return {name: narrowed(np.array(column)) for name, column in zip(levels, columns, strict=True)}
