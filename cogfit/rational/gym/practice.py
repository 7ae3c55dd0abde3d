"""PPO's iterations on a Gymnasium environment: steps are collected in NumPy, and the update is compiled."""

from typing import Any

import jax
import numpy as np

from cogfit.learning import ppo
from cogfit.model.batching import compiled_32
from cogfit.model.priors import Params
from cogfit.rational.behaviour import Seen, Strategy
from cogfit.rational.gym.environments import Options, seeded
from cogfit.rational.gym.stage import SEEDS, Stage, options_of
from cogfit.rational.playing import count_of, taken


class HostedPractice:
    """The `Practice` of a Gymnasium task. An environment cannot be saved, so a resumed run starts new episodes."""

    def __init__(
        self, stage: Stage, designs: list[Options], deadline: bool, strategy: Strategy, settings: ppo.Ppo, seed: int
    ) -> None:
        """Each episode gets one of `designs`."""
        self.actions, self.discount = stage.pool.interface.space.head, stage.discount
        self._stage, self._designs, self._deadline = stage, designs, deadline
        self._strategy, self._settings, self._seed = strategy, settings, seed
        self._paired = ppo.in_pairs(self.actions, settings)
        self._improve = compiled_32(self._update)

        count = settings.environments
        self._environments, self._rows = stage.pool.environments(count), list(range(count))
        self._person, self._steps = np.zeros(count, int), np.zeros(count, int)
        self._previous = np.zeros((count, self.actions.features), np.float32)
        self._memory: Any = np.zeros((count, strategy.memory_size), np.float32)
        self._inputs: Any = None

    def begin(self, learner: ppo.Learner, people: Params) -> ppo.Learner:
        """See `Practice.begin`. The episodes start at the next `step`."""
        self._inputs = None
        return learner

    def step(self, learner: ppo.Learner, people: Params, iteration: int, remaining: float) -> Any:
        """See `Practice.step`."""
        rng, actor = np.random.default_rng([self._seed, 2, iteration]), jax.device_get(learner.actor)
        with seeded(int(rng.integers(SEEDS))):
            if self._inputs is None:
                self._inputs = self._restart(np.array(self._rows), people, rng)
            first_memory = self._memory.copy()
            steps = [self._one_step(actor, people, rng) for _ in range(self._settings.horizon)]
        rollout, outputs = jax.tree.map(lambda *arrays: np.stack(arrays), *steps)
        if learner.memory is not None:
            learner = learner._replace(memory=first_memory)
        learner, loss = self._improve(learner, rollout, outputs, iteration, remaining)
        return learner, loss, rollout.reward, rollout.ended

    def _one_step(self, actor: Any, people: Params, rng: np.random.Generator) -> tuple[ppo.Rollout, np.ndarray]:
        """The step, with no log probability yet, and the actor's output."""
        head, inputs, before = self.actions, self._inputs, self._memory
        memory, output = actor.step(before, inputs)
        uniforms = self._shared(rng.random((len(inputs), head.features)))
        if self._paired:
            uniforms[1::2, head.options :] = 1 - uniforms[1::2, head.options :]
        raw = head.likeliest(head.perturbed(output, uniforms))
        action = head.applied(raw)
        reward, terminated, truncated = self._environments.step(self._rows, action)
        self._steps += 1
        ended = terminated | truncated | (self._steps >= self._stage.max_steps)
        if self._strategy.memory_size:
            self._previous = head.encoded(action)
        following = self._seen(self._rows, people, ended)
        self._inputs, self._memory = following.copy(), memory.copy()
        if ended.any():
            self._inputs[ended] = self._restart(np.flatnonzero(ended), people, rng)
        found: Any = inputs, raw.astype(np.float32), None, reward.astype(np.float32), following
        ends: Any = ended if self._deadline else terminated, ended
        memories: Any = (before, memory) if self._strategy.memory_size else None
        return ppo.Rollout._make([*found, *ends, memories]), output

    def _restart(self, rows: np.ndarray, people: Params, rng: np.random.Generator) -> np.ndarray:
        """Start new episodes, and return the actor's first inputs."""
        limits = count_of(people), len(self._designs), SEEDS
        person, design, seed = self._shared(rng.integers(limits, size=(len(self._rows), 3)))[rows].T
        persons = options_of(taken(people, person), {})
        options = [values | self._designs[row] for values, row in zip(persons, design.tolist(), strict=True)]
        self._environments.reset(rows.tolist(), seed.tolist(), options)
        self._person[rows], self._steps[rows], self._previous[rows], self._memory[rows] = person, 0, 0, 0
        return self._seen(rows.tolist(), people, False)

    def _seen(self, rows: list[int], people: Params, ended: Any) -> np.ndarray:
        observation, mask = self._environments.observations(rows), self._environments.masks(rows, ended)
        return self._strategy.inputs(Seen(observation, taken(people, self._person[rows]), self._previous[rows], mask))

    def _shared(self, numbers: np.ndarray) -> np.ndarray:
        """Random numbers with a row for each environment, in which the two of a pair have the same."""
        return np.repeat(numbers[::2], 2, axis=0) if self._paired else numbers

    def _update(
        self, learner: ppo.Learner, rollout: ppo.Rollout, outputs: Any, iteration: int, remaining: float
    ) -> Any:
        chances = jax.vmap(jax.vmap(self.actions.log_probability))(outputs, rollout.action)
        key = jax.random.fold_in(jax.random.key(self._seed), iteration)
        rollout = rollout._replace(log_probability=chances)
        return ppo.improve(self, self._settings, learner, rollout, key, iteration, remaining)
