"""Simulated people going through a policy's sessions."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.base import BasePolicy, Progress, Steps
from cogfit.design.filter import over_people
from cogfit.design.values import Values, checked, design_codes, to_codes, trial_values, widened
from cogfit.errors import CogfitError, DataError, ModelError, positive_number
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.schedule import Schedule
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import LAPSE
from cogfit.simulation.stepping import History, Stepper, blanks, narrowed, python_scan, run_trials, stacked

PERSON = 2**31 - 1
"""Folded into a session's seed for the person's own noise, which is then the same under every policy."""


class Sessions:
    """Runs people simulated by `people`, a model with the policy's designs and outcomes.

    A session with a seed has the designs that an `Experiment` with that seed would give. A trial whose
    simulation fails is lost. Everyone answers at random on a share `lapses` of trials.
    """

    def __init__(self, policy: BasePolicy, people: BaseModel | None = None, lapses: float = 0.0) -> None:
        self.policy, self.people = policy, people or policy.model
        self._lapses, self._guesses = lapses, Guesses.of(self.people) if lapses else None
        self._whole = isinstance(self.people, BlackBox) and not policy.adaptive and not lapses
        blocks = 1 if policy.blocks is None else len(set(policy.blocks.tolist()))
        self._stepper: Any = None if self._whole else Stepper(self.people, blocks)
        self._steps = policy.compiled_steps or _python_steps(policy)
        self._many = over_people(self._session, self._steps.in_step)
        self._start: Callable[..., Any] = self._first_person
        self._respond: Callable[..., Any] = self._response
        if not policy.compiled_steps:
            self._start, self._respond = compiled_32(self._first_person), compiled_32(self._response)

    def run(self, params: Params, seeds: np.ndarray, lost: np.ndarray | None = None) -> History:
        """Return each person's history, shaped (people, trials). Everyone loses the trials marked in `lost`."""
        policy, seeds = self.policy, np.asarray(seeds, np.uint32)
        kept = np.ones(policy.trials, bool) if lost is None else ~np.pad(lost, (0, policy.trials - len(lost)))
        people = seeds, jax.tree.map(narrowed, params)
        if policy.compiled_steps:
            histories = self._many(people, kept)
        else:
            each = (jax.tree.map(itemgetter(row), people) for row in range(len(seeds)))
            histories = stacked([self._session(person, kept) for person in each])
        return self._called(params, seeds, histories, kept) if self._whole else histories

    def _session(self, person: tuple[jax.Array, Params], kept: Any) -> History:
        steps, (seed, params) = self._steps, person
        scan = jax.lax.scan if self.policy.compiled_steps else python_scan
        first = steps.start(seed), self._start(params)
        inputs = np.arange(len(kept), dtype=np.int32), kept
        return run_trials(steps.choose, partial(self._respond, seed), steps.update, first, inputs, scan)[1]

    def _first_person(self, params: Params) -> Any:
        return None if self._whole else self._stepper.start(params)

    def _response(self, seed: jax.Array, person: Any, design: Params, given: tuple[jax.Array, jax.Array]) -> Any:
        if self._whole:
            return person, blanks(self.people.outcomes), jnp.array(False)
        trial, kept = given
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), PERSON), trial)
        outcome, valid = self._stepper.respond(key, person, design)
        if self._guesses:
            outcome = self._guesses.now_and_then(jax.random.fold_in(key, LAPSE), self._lapses, design, outcome)
        return self._stepper.advance(person, design, outcome, valid & kept), outcome, valid & kept

    def _called(self, params: Params, seeds: np.ndarray, histories: Any, kept: np.ndarray) -> History:
        """A black box takes a whole session at once, which it can if no design waits on an outcome."""
        model = self.people
        assert isinstance(model, BlackBox)
        for row, seed in enumerate(seeds):
            designs = {name: widened(space, histories.designs[name][row]) for name, space in model.designs.items()}
            result = model.call(Schedule.of(designs, len(kept)), int(seed))(model.values(params, row), 0)
            if not isinstance(result, str) and not model.faults({name: it[None] for name, it in result.items()}):
                histories.seen[row] = kept
                for name, codes in result.items():
                    histories.outcomes[name][row] = codes
        return histories


def proposed(policy: BasePolicy, state: Any) -> dict[str, Any]:
    """Return a policy's next design, checked if the policy is not one of cogfit's or if some are not allowed."""
    design, spaces = policy.propose(state), policy.model.designs
    if policy.compiled_steps and not policy.design_rules.is_binding:
        return design
    try:
        design = checked("design", spaces, design)
    except DataError as error:
        raise ModelError(f"{policy.training.method} proposed an invalid design. {error}") from error
    if refusal := policy.design_rules.refusal(to_codes(spaces, design)):
        raise ModelError(f"{policy.training.method} proposed an invalid design: {refusal[1]}.")
    return design


def checked_total_cost(model: BaseModel, total_cost: object) -> float | None:
    """Return the most that a session may cost, if there is a limit."""
    if total_cost is not None and model.cost is None:
        raise CogfitError(f"total_cost needs a model with cost=, a function of the design, and {model.name} has none.")
    return None if total_cost is None else positive_number("total_cost", total_cost)


def affordable(costs: np.ndarray, total_cost: float) -> np.ndarray:
    """Return which trials are run, given their costs along the last axis. The first always is."""
    within = np.cumsum(costs, axis=-1) <= total_cost * (1 + 1e-6)
    return within | (np.arange(costs.shape[-1]) == 0)


def _python_steps(policy: BasePolicy) -> Steps:
    """The steps of a policy that is written in plain Python. Its note on a trial is the design, with every digit."""
    model = policy.model

    def start(seed: Any) -> Progress:
        return Progress(seed, 0, policy.start(int(seed)))

    def choose(state: Progress, given: Any) -> tuple[Params, Values]:
        design = proposed(policy, state.memory)
        if model.block_column and policy.blocks is not None:
            design[model.block_column] = int(policy.blocks[state.trial])
        return design_codes(model, design), design

    def update(state: Progress, trial: History, design: Values) -> Progress:
        _, outcome = trial_values(model, trial)
        return Progress(state.seed, state.trial + 1, policy.observe(state.memory, design, outcome))

    return Steps(start, choose, update)
