"""`Random` and `Fixed`: designs that do not depend on any answer."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from cogfit.data.designs import read_designs
from cogfit.design import dad
from cogfit.design.analyst.agent import Agent
from cogfit.design.analyst.filter import EstimatingNetwork, LearnedFilter
from cogfit.design.analyst.method import MEASURES, Analyst
from cogfit.design.base import Progress, Training, drop_defaults
from cogfit.design.blocks import block_labels, checked_blocks
from cogfit.design.coding import Action
from cogfit.design.interest import checked_interest, interest_setting
from cogfit.design.optimising import LEAST_BUDGET, MOST_BUDGET, Limits, Trainer
from cogfit.design.particle_filter import has_filter
from cogfit.design.policy import CompiledPolicy, Policy
from cogfit.design.rollout import weights_as_arrays
from cogfit.design.searching import CANDIDATES, best_table, by_bayesian_optimisation, exchanged
from cogfit.design.values import Values, widened
from cogfit.errors import CogfitError, DataError, one_of, whole_number
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.design_rules import DesignRules
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Items, Real, decoded
from cogfit.simulation.lapses import USUAL_RATE
from cogfit.simulation.stepping import narrowed
from cogfit.storage.archive import Arrays, part_of

CONTRASTIVE, ROUNDS, MOST_SEARCHED = 512, 100, 200
Found = tuple[Trainer, Training, Action, str]
"""What a search leaves: its trainer and record, the table, and the name of its score."""


@dataclass(frozen=True)
class Random:
    """Each person gets their own random trials, from the design spaces' distributions.

    Attributes:
        blocks: how many equal blocks a session has, if the model is of a learner who starts afresh in each.
        interest: it changes nothing here, and lets every design method be given the same settings.
    """

    blocks: int = field(default=1, kw_only=True)
    interest: Sequence[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checked_blocks(self.blocks)
        object.__setattr__(self, "interest", interest_setting(self.interest))
        drop_defaults(self, "blocks", "interest")

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        checked_interest(model, self.interest)
        return RandomPolicy(model, trials)


class TablePolicy(CompiledPolicy):
    """Its memory is the person's table of trials, and their place in it."""

    adaptive = False

    def estimate_by(self, agent: EstimatingNetwork, weights: Any) -> None:
        """Take on an estimator that was trained on such tables."""
        self.own_filter, self.network, self.bounded = LearnedFilter(agent, weights), (agent, weights), True

    def arrays(self) -> Arrays:
        """See `Policy`."""
        return weights_as_arrays(*self.network) if self.network else {}

    def choose(self, key: jax.Array, memory: Any, trial: jax.Array) -> Params:
        """See `CompiledPolicy`."""
        return {name: codes[trial] for name, codes in memory[0].items()}

    def update(self, key: jax.Array, memory: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `CompiledPolicy`. An item shown out of turn changes places with the one that was due."""
        table, trial = memory
        for name in (name for name, space in self.model.designs.items() if isinstance(space, Items)):
            table = table | {name: jnp.where(table[name] == design[name], table[name][trial], table[name])}
        return table, trial + 1


class RandomPolicy(TablePolicy):
    """If the block is a design, each block's trials are together."""

    def __init__(self, model: BaseModel, trials: int) -> None:
        super().__init__(model, trials)
        self.design_rules = DesignRules.of(model)

    def begin(self, key: jax.Array) -> Any:
        """See `CompiledPolicy`."""
        table = self.design_rules.session(key, self.trials)
        if (block := self.model.reset_on) in table:
            order = jnp.argsort(table[block])
            # A rule may tie the other designs to the block.
            table = {name: it[order] if name == block or self.model.allowed else it for name, it in table.items()}
        return table, jnp.zeros((), int)


@dataclass(frozen=True, eq=False)
class Fixed(Limits):
    """The same trials for everyone: your own `table` (a DataFrame or a file), or else the best that a search finds.

    With a likelihood they are found as `Dad` finds a policy. Without one they are found as the Analyst does with
    masked outcomes, and the policy has its estimator. The search takes `seconds` and `budget`.

    Attributes:
        objective: `"error"`, the squared error of the estimates against their priors' variance; `"information"`,
            which may put every trial at one design and leave unusual people poorly measured; or `"critic"`, MINEBED's
            neural bound on the information, which uses no likelihood.
        search: `"gradients"`, or with the critic `"bayesian"`, which is Bayesian optimisation of whole tables.
        interest: the parameters that the search's objective counts. The others are nuisances.
        lapses: the rate that its sessions allow for. Simulated people lapse only where the Analyst does the search.
    """

    table: Any = field(default=None, repr=False)
    objective: Literal["error", "information", "critic"] = field(default="error", kw_only=True)
    search: Literal["gradients", "bayesian"] = field(default="gradients", kw_only=True)
    interest: Sequence[str] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "interest", interest_setting(self.interest))
        one_of("objective", self.objective, dad.MEASURES)
        one_of("search", self.search, ("gradients", "bayesian"))
        if self.table is not None and self.blocks != 1:
            raise CogfitError("Your own table gives its blocks in a column, so it takes no blocks setting.")
        if self.search == "bayesian" and self.objective != "critic":
            raise CogfitError("search='bayesian' goes with objective='critic'.")
        if self.search == "bayesian" and self.budget is not None:
            whole_number("The budget of a Bayesian search", self.budget, 10 * LEAST_BUDGET, MOST_BUDGET)

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        checked_interest(model, self.interest)
        if self.table is not None:
            return FixedPolicy(model, trials, read_designs(model, self.table, trials), self.lapses)
        deadline = time.monotonic() + 0.95 * self.seconds
        search = self._bayesian if self.search == "bayesian" else self._by_gradients
        trainer, training, table, measure = search(model, trials, run, deadline)
        codes = compiled_32(trainer.policy_network.coding.design)(table)
        columns = {name: widened(space, np.asarray(codes[name])) for name, space in model.designs.items()}
        if (blocks := block_labels(model, trials, self.blocks)) is not None:
            columns[str(model.block_column)] = blocks
        policy = FixedPolicy(model, trials, columns, self.lapses)
        if isinstance(trainer.policy_network, Agent):
            policy.estimate_by(trainer.policy_network, trainer.weights)
        policy.training = trainer.judge(training, measure, table, tuned=self.search == "bayesian")
        return policy

    @property
    def _shared(self) -> dict[str, Any]:
        """The settings that the method which does the search is given as they are."""
        return {"blocks": self.blocks, "interest": self.interest}

    def _by_gradients(self, model: BaseModel, trials: int, run: Run, deadline: float) -> Found:
        limits: dict[str, Any] = self._shared | {"seconds": 0.8 * self.seconds, "budget": self.budget}
        if has_filter(model) or self.objective == "critic":
            measure = dad.MEASURES[self.objective]
            trainer, training = dad.Dad(contrastive=CONTRASTIVE, **limits).learn(
                model, trials, run, self.objective, False
            )
        else:
            reward: Any = "l2" if self.objective == "error" else "information"
            analyst = Analyst(adaptive=False, reward=reward, lapses=self.lapses, **limits)
            measure, (trainer, training) = MEASURES[analyst.reward], analyst.learn(model, trials, run, "Fixed")
        trainer.score_by(deadline, CANDIDATES + 4)
        return trainer, training, exchanged(trainer, best_table(trainer), deadline), measure

    def _bayesian(self, model: BaseModel, trials: int, run: Run, deadline: float) -> Found:
        """A third of the limits goes to a critic of random designs, from which each table's own critic starts."""
        if trials * len(model.designs) > MOST_SEARCHED:
            raise CogfitError(
                f"Bayesian optimisation takes a table of up to {MOST_SEARCHED} values, and {trials} trials have "
                f"{trials * len(model.designs):,}. Use search='gradients'."
            )
        budget = self.budget and self.budget // 3
        limits: dict[str, Any] = self._shared | {"seconds": self.seconds / 3, "budget": budget}
        first = dad.Dad(contrastive=CONTRASTIVE, gradients="score", **limits)
        trainer, training = first.learn(model, trials, run, "critic", False, random=1.0)
        rounds = min(ROUNDS, (self.budget - training.sessions) // trainer.tuning if self.budget else ROUNDS)
        table, tried = by_bayesian_optimisation(trainer, rounds, deadline)
        training.sessions += tried * trainer.tuning
        training.verdict = f"Bayesian optimisation tried {tried} tables, with {training.sessions:,} simulated people."
        return trainer, training, table, dad.MEASURES["critic"]

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """Return the policy whose `arrays` were saved."""
        policy = FixedPolicy(model, trials, part_of(arrays, "table/"), self.lapses)
        if "scaling" in arrays:
            policy.estimate_by(*Analyst(adaptive=False, interest=self.interest).restored(model, trials, arrays))
        return policy


class FixedPolicy(TablePolicy):
    """Everyone has one table of codes, which may also have a column of blocks."""

    def __init__(self, model: BaseModel, trials: int, codes: Columns, lapses: float = USUAL_RATE) -> None:
        super().__init__(model, trials)
        if refusal := self.design_rules.refusal(codes):
            raise DataError(f"Trial {refusal[0] + 1} of the table cannot be run: {refusal[1]}.")
        self.codes, self.lapses = codes, lapses
        self.blocks = codes.get(model.block_column or "")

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
