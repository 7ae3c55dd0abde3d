"""`Random` and `Fixed`: designs that do not depend on any answer."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from cogfit.data.designs import read_designs
from cogfit.design import dad
from cogfit.design.analyst.agent import Agent, LearnedTracker
from cogfit.design.analyst.method import MEASURES, Analyst
from cogfit.design.coding import Action
from cogfit.design.filtering import has_filter
from cogfit.design.optimising import Limits, Trainer
from cogfit.design.policy import CompiledPolicy, Policy, Progress
from cogfit.design.rollout import weights_as_arrays
from cogfit.design.values import Values, widened
from cogfit.errors import CogfitError
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Items, Real, decoded, sample_session
from cogfit.simulation.stepping import narrowed
from cogfit.storage.archive import Arrays

CANDIDATES, EXCHANGES, RIVALS = 8, 40, 512


@dataclass(frozen=True)
class Random:
    """Each person gets their own random trials, from the design spaces' distributions."""

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """See `DesignMethod`."""
        return RandomPolicy(model, trials)


class TablePolicy(CompiledPolicy):
    """Its memory is the person's table of trials, and their place in it."""

    adaptive = False

    def estimate_by(self, agent: Agent, weights: Any) -> None:
        """Take on an estimator that was trained on such tables."""
        self.tracker, self.network, self.bounded = LearnedTracker(agent, weights), (agent, weights), True

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return weights_as_arrays(*self.network) if self.network else {}

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        return {name: codes[trial] for name, codes in memory[0].items()}

    def absorb(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`. An item shown out of turn changes places with the one that was due."""
        table, trial = memory
        for name in (name for name, space in self.model.designs.items() if isinstance(space, Items)):
            table = table | {name: jnp.where(table[name] == design[name], table[name][trial], table[name])}
        return table, trial + 1


class RandomPolicy(TablePolicy):
    """If the block is a design, each block's trials are together."""

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        table = sample_session(self.model.designs, key, self.trials)
        table = {name: jnp.sort(codes) if name == self.model.reset_on else codes for name, codes in table.items()}
        return table, jnp.zeros((), int)


@dataclass(frozen=True, eq=False)
class Fixed(Limits):
    """The same trials for everyone: your own `table` (a DataFrame or a file), or else the best that a search finds.

    With a likelihood they are found as `Dad` finds a policy. Without one they are found as the Analyst does with
    masked outcomes, and the policy has its estimator. The search takes `seconds` and `budget`.

    Attributes:
        objective: `"error"`, the squared error of the estimates against their priors' variance; or
            `"information"`, which may put every trial at one design and leave unusual people poorly measured.
    """

    table: Any = field(default=None, repr=False)
    objective: Literal["error", "information"] = field(default="error", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective not in dad.MEASURES:
            raise CogfitError(f"objective must be 'error' or 'information', not {self.objective!r}.")

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """See `DesignMethod`."""
        if self.table is not None:
            return FixedPolicy(model, trials, read_designs(model, self.table, trials))
        limits: dict[str, Any] = {"seconds": 0.8 * self.seconds, "budget": self.budget}
        deadline = time.monotonic() + 0.95 * self.seconds
        if has_filter(model):
            measure = dad.MEASURES[self.objective]
            trainer, training = dad.Dad(contrastive=RIVALS, **limits).learn(model, trials, run, "Fixed", self.objective)
        else:
            analyst = Analyst(adaptive=False, reward="l2" if self.objective == "error" else "information", **limits)
            measure, (trainer, training) = MEASURES[analyst.reward], analyst.learn(model, trials, run, "Fixed")
        table = _exchanged(trainer, _best_table(trainer), deadline)
        codes = compiled_32(trainer.player.coding.design)(table)
        policy = FixedPolicy(model, trials, {n: widened(s, np.asarray(codes[n])) for n, s in model.designs.items()})
        if isinstance(trainer.player, Agent):
            policy.estimate_by(trainer.player, trainer.weights)
        policy.training = trainer.judge(training, measure, table)
        return policy

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """See `DesignMethod`."""
        policy = FixedPolicy(model, trials, {n.removeprefix("table/"): a for n, a in arrays.items() if "/" in n})
        if "scaling" in arrays:
            policy.estimate_by(*Analyst(adaptive=False).restored(model, trials, arrays))
        return policy


class FixedPolicy(TablePolicy):
    """Everyone has one table of codes, which may also have a column of blocks."""

    def __init__(self, model: BaseModel, trials: int, codes: Columns) -> None:
        super().__init__(model, trials)
        self.codes = codes
        self.blocks = codes.get(model.reset_on or "") if model.reset_on not in model.designs else None

    @property
    def table(self) -> pd.DataFrame:
        """The trials."""
        spaces = self.model.designs
        return pd.DataFrame({n: decoded(spaces[n], codes) if n in spaces else codes for n, codes in self.codes.items()})

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        return {name: jnp.asarray(narrowed(codes)) for name, codes in self.codes.items()}, jnp.zeros((), int)

    def propose(self, state: Progress) -> Values:
        """See `Policy`. A user's numbers come back with every digit."""
        design, spaces = super().propose(state), self.model.designs
        return design | {n: float(self.codes[n][int(state.trial)]) for n in spaces if isinstance(spaces[n], Real)}

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return {f"table/{name}": codes for name, codes in self.codes.items()} | super().arrays()


def _best_table(trainer: Trainer) -> Action:
    """The best of some tables drawn from the schedule, and its mode. The mode alone can be far worse than a draw."""
    player = trainer.player

    def draw(weights: Any, seed: jax.Array, noise: jax.Array) -> Action:
        memory = player.begin(weights, 1)

        def trial(used: Any, row: Any) -> tuple[Any, Action]:
            odds = player.decide(weights, memory, used, *row)[0]
            mode = Action(odds.mean, {name: logs.argmax(axis=0) for name, logs in odds.lists.items()})
            action = jax.tree.map(lambda it, other: jnp.where(noise, it, other), player.taken(odds, row[1]), mode)
            return player.coding.spend(used, player.coding.design(action)), action

        rows = jnp.arange(player.trials), player.luck(jax.random.key(seed), player.trials, 1)
        return jax.tree.map(lambda it: it[..., 0].T, jax.lax.scan(trial, player.coding.unused(1), rows)[1])

    drawn = compiled_32(draw)
    count = CANDIDATES if player.noisy.any() or player.coding.lists else 1
    tables = [drawn(trainer.weights, np.uint32(index), np.bool_(index > 0)) for index in range(count)]
    return max(tables, key=lambda table: np.nanmean(trainer.gains(table=table, batch=1))) if count > 1 else tables[0]


def _exchanged(trainer: Trainer, table: Action, deadline: float) -> Action:
    """Try copying one trial's design over another's. No gradient carries a trial from one peak to the next."""
    trials, table = trainer.player.trials, jax.tree.map(np.asarray, table)
    if trainer.player.coding.pools:
        return table
    gains = trainer.gains(table=table, batch=2)
    for pair in np.random.default_rng(trainer.run.seed).permutation(trials**2)[:EXCHANGES]:
        if time.monotonic() > deadline:
            break
        rows = np.where(np.arange(trials) == pair // trials, pair % trials, np.arange(trials))
        other = jax.tree.map(lambda it, rows=rows: it[..., rows], table)
        gaps = trainer.gains(table=other, batch=2) - gains
        if np.nanmean(gaps) > 3 * np.nanstd(gaps) / np.sqrt(len(gaps)):
            table, gains = other, gains + gaps
    return table
