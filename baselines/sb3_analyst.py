"""The Analyst as Keurulainen (2024) describes it, on Stable-Baselines3's PPO.

The agent sees the designs and outcomes so far, side by side. Its action is the next design and an estimate of the
parameters, and its reward is minus that estimate's absolute error.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import cogfit

REACH = 3.0
"""An estimate may lie this many prior SDs from the prior's mean."""


@dataclass(frozen=True)
class Sb3Analyst:
    """PPO with `MlpPolicy`, actions from -1 to 1, and `VecNormalize` on the rewards, as the library's docs advise.

    Attributes:
        people: how many environments run side by side.
        steps, batch: PPO's `n_steps` and `batch_size`.
        watch: `watch(policy, seconds)` is called before each rollout, off the clock, and ends training if it is true.
    """

    seconds: float = 1200.0
    people: int = 16
    steps: int = 2048
    batch: int = 64
    watch: Callable[["Sb3Policy", float], bool] = lambda policy, seconds: False

    def train(self, model: Any, trials: int, run: cogfit.Run) -> cogfit.Policy:
        """See `cogfit.DesignMethod`."""
        real = all(type(space) is cogfit.Real for space in model.designs.values())
        binary = all(isinstance(space, cogfit.Binary) for space in model.outcomes.values())
        if not (real and binary and isinstance(model, cogfit.Model) and model.state is None):
            raise cogfit.CogfitError("Sb3Analyst needs a Model with Real designs, Binary outcomes and no state.")
        policy = Sb3Policy(model, trials)
        sessions = VecNormalize(_Sessions(policy, self.people, run.seed), norm_obs=False)
        policy.ppo = PPO("MlpPolicy", sessions, n_steps=self.steps, batch_size=self.batch, seed=run.seed, device="cpu")
        policy.ppo.learn(10**12, _Clock(self, policy))
        policy.training.sessions = policy.ppo.num_timesteps // (trials + 1)
        return policy


class Sb3Policy(cogfit.Policy):
    """Its state is a history shaped (trials, 1 + designs + outcomes), with zeros for the trials to come.

    `act`, `extended` and `blank` work on a batch of such histories. It takes the mean action.
    """

    simulator_only = True

    ppo: PPO

    def __init__(self, model: Any, trials: int) -> None:
        super().__init__(model, trials)
        self._low, self._high = np.array([(it.low, it.high) for it in model.designs.values()]).T

    def blank(self, people: int) -> np.ndarray:
        """Histories with no trial."""
        return np.zeros((people, self.trials, 1 + len(self.model.designs) + len(self.model.outcomes)), np.float32)

    def decoded(self, actions: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The designs, and the estimates as points."""
        count = len(self._low)
        designs = self._low + (actions[:, :count] + 1) / 2 * (self._high - self._low)
        return dict(zip(self.model.designs, designs.T, strict=True)), REACH * actions[:, count:]

    def act(self, histories: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The next designs, and the estimates so far."""
        return self.decoded(self.ppo.predict(histories, deterministic=True)[0])

    def extended(self, histories: np.ndarray, designs: Any, outcomes: Any) -> np.ndarray:
        """The histories after one more trial."""
        shares = (np.column_stack([designs[name] for name in self.model.designs]) - self._low) / (
            self._high - self._low
        )
        row = np.column_stack([np.ones(len(shares)), shares, *(outcomes[name] for name in self.model.outcomes)])
        longer = histories.copy()
        longer[:, int(histories[0, :, 0].sum())] = 2 * row - 1
        return longer

    def start(self, seed: int) -> np.ndarray:
        """See `cogfit.Policy`."""
        return self.blank(1)

    def propose(self, state: np.ndarray) -> dict[str, Any]:
        """See `cogfit.Policy`."""
        return {name: values.item() for name, values in self.act(state)[0].items()}

    def observe(self, state: np.ndarray, design: dict[str, Any], outcome: dict[str, Any] | None) -> np.ndarray:
        """See `cogfit.Policy`."""
        return state if outcome is None else self.extended(state, design, outcome)


class _Sessions(VecEnv):
    """People in step, simulated in one call. A session has one step more than it has trials, for the last estimate."""

    def __init__(self, policy: Sb3Policy, people: int, seed: int) -> None:
        self.policy, self.rng = policy, np.random.default_rng(seed)
        model: Any = policy.model
        self._respond = jax.jit(
            jax.vmap(lambda seed, free, design: model.kernel.sample(jax.random.key(seed), model.fixed | free, design))
        )
        shapes = policy.blank(1).shape[1:], (len(model.designs) + model.priors.size,)
        super().__init__(people, *(spaces.Box(-1.0, 1.0, shape) for shape in shapes))

    def reset(self) -> np.ndarray:
        priors = self.policy.model.priors
        self.points, self.trial = priors.sample_points(self.rng, self.num_envs), 0
        self.params, self.histories = priors.from_points(self.points), self.policy.blank(self.num_envs)
        return self.histories

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        designs, estimates = self.policy.decoded(self.actions)
        rewards, over = -abs(estimates - self.points).sum(axis=1), self.trial == self.policy.trials
        if over:
            self.reset()
        else:
            outcomes = self._respond(self.rng.integers(2**31, size=self.num_envs), self.params, designs)
            self.histories, self.trial = self.policy.extended(self.histories, designs, outcomes), self.trial + 1
        return self.histories, rewards, np.full(self.num_envs, over), [{} for _ in rewards]

    def get_attr(self, *given: Any, **named: Any) -> list[Any]:
        return [None] * self.num_envs

    def close(self, *given: Any, **named: Any) -> Any:
        """`VecEnv` asks for these, and PPO needs nothing of them."""

    set_attr = env_method = env_is_wrapped = close


class _Clock(BaseCallback):
    def __init__(self, method: Sb3Analyst, policy: Sb3Policy) -> None:
        super().__init__()
        self.method, self.policy, self.started, self.over = method, policy, time.perf_counter(), False

    def _on_rollout_start(self) -> None:
        seconds = time.perf_counter() - self.started
        self.over = self.method.watch(self.policy, seconds) or seconds >= self.method.seconds
        self.started = time.perf_counter() - seconds

    def _on_step(self) -> bool:
        return not self.over
