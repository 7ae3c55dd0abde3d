"""Simulated people going through a policy's sessions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.base import BasePolicy, TraceablePolicy
from cogfit.design.filter import over_people
from cogfit.design.values import checked, design_codes, to_values, widened
from cogfit.errors import DataError, ModelError
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.schedule import Schedule
from cogfit.simulation.stepping import History, Stepper, blanks, narrowed

PERSON = 2**31 - 1
"""Folded into a session's seed for the person's own noise, which is then the same under every policy."""


class Sessions:
    """Runs people simulated by `people`, a model with the policy's designs and outcomes.

    A session with a seed has the designs that an `Experiment` with that seed would give. A trial whose
    simulation fails is lost.
    """

    def __init__(self, policy: BasePolicy, people: BaseModel | None = None) -> None:
        self.policy, self.people = policy, people or policy.model
        self._whole = isinstance(self.people, BlackBox) and not policy.adaptive
        blocks = 1 if policy.blocks is None else len(set(policy.blocks.tolist()))
        self._stepper: Any = None if self._whole else Stepper(self.people, blocks)
        self._many = over_people(self._session, getattr(policy, "in_step", True))
        self._start = compiled_32(lambda params: self._stepper.start(params))
        self._trial = compiled_32(self._respond)

    def run(self, params: Params, seeds: np.ndarray, lost: np.ndarray | None = None) -> History:
        """Each person's history, shaped (people, trials). Everyone loses the trials marked in `lost`."""
        policy, seeds = self.policy, np.asarray(seeds, np.uint32)
        kept = np.ones(policy.trials, bool) if lost is None else ~np.pad(lost, (0, policy.trials - len(lost)))
        if isinstance(policy, TraceablePolicy):
            histories = self._many((seeds, jax.tree.map(narrowed, params)), kept)
        else:
            rows = [{name: narrowed(values[row]) for name, values in params.items()} for row in range(len(seeds))]
            each = [self._by_hand(seed, row, kept) for seed, row in zip(seeds, rows, strict=True)]
            histories = jax.tree.map(lambda *parts: np.stack(parts), *each)
        return self._called(params, seeds, histories, kept) if self._whole else histories

    def _respond(self, seed: jax.Array, trial: jax.Array, person: Any, design: Params, kept: jax.Array) -> Any:
        if self._whole:
            return person, blanks(self.people.outcomes), jnp.array(False)
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), PERSON), trial)
        outcome, valid = self._stepper.respond(key, person, design)
        return self._stepper.advance(person, design, outcome, valid & kept), outcome, valid & kept

    def _session(self, row: tuple[jax.Array, Params], kept: jax.Array) -> History:
        policy, (seed, params) = self.policy, row
        assert isinstance(policy, TraceablePolicy)

        def trial(carry: Any, kept: jax.Array) -> tuple[Any, History]:
            state, person = carry
            design = policy.next_design(state)
            person, outcome, seen = self._respond(seed, state.trial, person, design, kept)
            return (policy.next_state(state, design, outcome, seen), person), History(design, outcome, seen)

        person = None if self._whole else self._stepper.start(params)
        return jax.lax.scan(trial, (policy.first_state(seed), person), kept)[1]

    def _by_hand(self, seed: Any, params: Params, kept: np.ndarray) -> History:
        policy, model = self.policy, self.policy.model
        state, person, trials = policy.start(int(seed)), None if self._whole else self._start(params), []
        for trial in range(policy.trials):
            design = proposed(policy, state)
            if model.block_column and policy.blocks is not None:
                design[model.block_column] = int(policy.blocks[trial])
            codes = design_codes(model, design)
            person, outcome, seen = self._trial(seed, np.int32(trial), person, codes, kept[trial])
            state = policy.observe(state, design, to_values(model.recorded, outcome) if seen else None)
            trials.append(History(codes, outcome, seen))
        return jax.tree.map(lambda *parts: np.stack(parts), *trials)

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
    """A policy's next design, checked if the policy is not one of cogfit's."""
    design = policy.propose(state)
    try:
        return design if isinstance(policy, TraceablePolicy) else checked("design", policy.model.designs, design)
    except DataError as error:
        raise ModelError(f"{policy.training.method} proposed an invalid design. {error}") from error
