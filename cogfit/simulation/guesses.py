"""`Guesses`: what someone answers who is not attending to the trial."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.absence import with_stand_ins
from cogfit.model.base import BaseModel
from cogfit.model.batching import RUN_ONCE, compiled_32
from cogfit.model.compiled import Model
from cogfit.model.design_rules import DesignRules
from cogfit.model.kernel import as_recorded
from cogfit.model.priors import Params
from cogfit.model.sequences import code_shape, sequences
from cogfit.model.spaces import Binary, Choice, Real, Space
from cogfit.simulation.stepping import Stepper, narrowed

PILOT_TRIALS, BLACK_BOX_TRIALS = 2048, 256
RATIO_CAP = 20
MOST_ATOMS, LEAST_ATOM, ATOMS_SHARE = 8, 0.02, 1 / 3
"""A value that this share of simulated answers has exactly, such as a slider's end, is an atom."""


class Options(NamedTuple):
    """Guesses at an outcome that is one of some codes, which are all as likely."""

    codes: np.ndarray

    def sample(self, uniforms: jax.Array) -> jax.Array:
        """Return guesses, from two uniform numbers each along the first axis."""
        return jnp.array(self.codes.tolist())[_position(uniforms[0], len(self.codes))]

    def log_density(self, codes: jax.Array) -> jax.Array:
        """Return the log probability of each code."""
        return jnp.full(jnp.shape(codes), -math.log(len(self.codes)))

    def distance(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """Return 0 where two codes are the same, and otherwise more than any two usual numbers are apart."""
        return 2.0 * (first != second)


class Numbers(NamedTuple):
    """Guesses at a number: half are uniform over its `usual` values, and half over its `widest`.

    Attributes:
        whole: whether it is a whole number. The ranges then reach half a unit past their ends.
        atoms: the values that a real number often has exactly.
    """

    usual: tuple[float, float]
    widest: tuple[float, float]
    whole: bool
    atoms: tuple[float, ...]

    @classmethod
    def like(cls, space: Space, simulated: np.ndarray) -> "Numbers":
        """Return the guesses at an outcome of which these are some simulated values."""
        whole = not isinstance(space, Real)
        simulated = simulated if len(simulated) else np.clip([0.0], space.low, space.high)
        low, high = map(float, np.quantile(simulated, [0.002, 0.998], method="nearest"))
        reach = (high - low) or max(abs(low), 1.0)
        if math.isfinite(space.high - space.low):
            widest = space.low, space.high
        else:
            widest = max(space.low, low - reach), min(space.high, high + reach)
        usual = (low, high) if low < high else widest
        if whole:
            return cls((usual[0] - 0.5, usual[1] + 0.5), (widest[0] - 0.5, widest[1] + 0.5), True, ())
        values, counts = np.unique(simulated, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_ATOMS]
        atoms = values[commonest][counts[commonest] > max(1, LEAST_ATOM * len(simulated))]
        return cls(usual, widest, False, tuple(atoms.tolist()))

    def sample(self, uniforms: jax.Array) -> jax.Array:
        """Return guesses, from two uniform numbers each along the first axis."""
        by_kind, by_place = uniforms
        is_usual = by_kind < (1 + self._atoms_share) / 2
        low, high = (jnp.where(is_usual, *ends) for ends in zip(self.usual, self.widest, strict=True))
        values = jnp.clip(low + by_place * (high - low), low, high)
        if self.whole:
            return jnp.clip(jnp.round(values), low + 0.5, high - 0.5)
        if self.atoms:
            atoms = jnp.array(self.atoms)[_position(by_place, len(self.atoms))]
            return jnp.where(by_kind < self._atoms_share, atoms, values)
        return values

    def log_density(self, codes: jax.Array) -> jax.Array:
        """Return the log density of each value, or an atom's log probability. It stays level beyond the widest."""
        is_usual = (codes >= self.usual[0]) & (codes <= self.usual[1])
        density = is_usual / (self.usual[1] - self.usual[0]) + 1 / (self.widest[1] - self.widest[0])
        density *= (1 - self._atoms_share) / 2
        for atom in self.atoms:
            density = jnp.where(codes == atom, self._atoms_share / len(self.atoms), density)
        return jnp.log(density)

    def distance(self, first: jax.Array, second: jax.Array) -> jax.Array:
        """Return how far apart two values are, as a share of the usual range."""
        return abs(first - second) / (self.usual[1] - self.usual[0])

    @property
    def _atoms_share(self) -> float:
        return ATOMS_SHARE if self.atoms else 0.0


class Guesses:
    """Random answers, which depend on neither the person nor the design. Each recorded outcome is guessed apart.

    Make it outside compiled code, since it simulates. Its methods are pure functions of one trial.

    Attributes:
        is_comparable: whether `log_density` can be set against the model's likelihood. It cannot if that leaves out a
            factor such as n choose k, or every answer would pass for a lapse.
    """

    def __init__(self, model: BaseModel) -> None:
        self.model, self.is_comparable = model, False
        designs, outcomes, scores = _pilot(model)
        self._parts: dict[str, Options | Numbers] = {}
        for name, space in model.recorded.items():
            if isinstance(space, Choice | Binary):
                self._parts[name] = Options(space.codes if isinstance(space, Choice) else np.arange(2))
            else:
                present = self._present(name, designs | outcomes, np)
                self._parts[name] = Numbers.like(space, outcomes[name][present])
        if scores is not None:
            densities = compiled_32(jax.vmap(self.log_density), RUN_ONCE)(designs, outcomes)
            self.is_comparable = _is_whole(np.asarray(densities) - scores)

    @classmethod
    def of(cls, model: BaseModel) -> "Guesses":
        """Return a model's guesses, which are made once."""
        if "guesses" not in model.compiled or model.compiled["guesses"].model is not model:
            model.compiled["guesses"] = cls(model)
        return model.compiled["guesses"]

    def now_and_then(self, key: jax.Array, rate: Any, design: Params, outcome: Params) -> Params:
        """Return the outcome, or with probability `rate` a guess in its place."""
        shapes = {name: code_shape(self.model.outcomes[name]) for name in self._parts}
        sizes = [2 * math.prod(shape) for shape in shapes.values()]
        by_chance, *by_outcome = jnp.split(jax.random.uniform(key, (1 + sum(sizes),)), np.cumsum([1, *sizes[:-1]]))
        guess = dict(outcome)
        for (name, shape), uniforms in zip(shapes.items(), by_outcome, strict=True):
            guess[name] = self._parts[name].sample(uniforms.reshape(2, *shape))
        for name, space in sequences(self.model.recorded).items():
            guess[name] = jnp.where(jnp.arange(space.most) < guess[space.length], guess[name], space.padding)
        guess = with_stand_ins(self.model.absences, guess, design, jnp)
        return {
            name: jnp.where(by_chance[0] < rate, as_recorded(self.model.outcomes[name], guess[name]), codes)
            for name, codes in outcome.items()
        }

    def log_density(self, design: Params, outcome: Params) -> jax.Array:
        """Return the log likelihood of an outcome as a guess."""
        total = jnp.zeros(())
        for name, part in self._parts.items():
            total += jnp.where(self._present(name, design | outcome, jnp), part.log_density(outcome[name]), 0.0).sum()
        return total

    def distance(self, first: Params, second: Params) -> jax.Array:
        """Return how unlike two outcomes are: their largest difference, with each over its usual range."""
        return jnp.array([part.distance(first[name], second[name]).max() for name, part in self._parts.items()]).max()

    def _present(self, name: str, trials: Params, xp: Any) -> Any:
        """Which of an outcome's codes are real values, and neither padding nor a stand-in."""
        if space := sequences(self.model.recorded).get(name):
            return xp.arange(space.most) < trials[space.length][..., None]
        if absence := self.model.absences.get(name):
            return ~absence.holds(trials, xp)
        return xp.ones(xp.shape(trials[name]), bool)


def _pilot(model: BaseModel) -> tuple[Params, Params, np.ndarray | None]:
    """Valid first trials of people from the prior, on random designs: designs, outcomes and any log likelihoods."""
    stepper, rules = Stepper(model), DesignRules.of(model)
    count = PILOT_TRIALS if isinstance(model, Model) else BLACK_BOX_TRIALS
    has_scores = isinstance(model, Model) and model.log_likelihood is not None

    def simulate(params: Params) -> Any:
        design_key, outcome_key = jax.random.split(jax.random.key(0))
        people, designs = jax.vmap(stepper.start)(params), rules.random(design_key, count)
        outcomes, valid = jax.vmap(stepper.respond)(jax.random.split(outcome_key, count), people, designs)
        return valid, (designs, outcomes, jax.vmap(stepper.score)(people, designs, outcomes) if has_scores else None)

    params = jax.tree.map(narrowed, model.priors.sample(np.random.default_rng(0), count))
    valid, found = jax.tree.map(np.asarray, compiled_32(simulate, RUN_ONCE)(params))
    return jax.tree.map(lambda column: column[valid], found)


def _is_whole(log_ratios: np.ndarray) -> bool:
    """Whether a likelihood has all its factors, given how much likelier its own answers are as guesses.

    If it has, that ratio's mean is at most 1. With the cap, the margin is four standard errors.
    """
    ratios = np.exp(np.minimum(log_ratios[np.isfinite(log_ratios)], math.log(RATIO_CAP)))
    return bool(len(ratios)) and ratios.mean() < 1 + 4 * math.sqrt(RATIO_CAP / len(ratios))


def _position(uniform: jax.Array, count: int) -> jax.Array:
    return jnp.minimum((uniform * count).astype(int), count - 1)
