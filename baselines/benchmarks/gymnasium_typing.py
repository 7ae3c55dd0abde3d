"""A typing task that was written both as a Gymnasium environment and in JAX.

FOLDER holds `typing_env.py`, with `TypingEnv`, and `typing_task.py`, with the `task` in JAX. They are not ours to
distribute. Run this in the peers' environment.

    python -m baselines.benchmarks.gymnasium_typing FOLDER COMMAND

    port                  check the port, and compare the returns of the two policies
    phases                train a policy and an Analyst, run an experiment, and fit a group
    tune                  give each of some settings of Stable-Baselines3's PPO the same CPU time
    cogfit STEPS SEED     print the whole process's CPU time to train for so many steps, and the return
    sb3 STEPS SEED        the same for Stable-Baselines3, on the settings that `tune` found best

cogfit and PyTorch are imported where they are first needed, so that neither one's time includes the other's imports.
"""

import importlib
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

EPISODES, TUNING_SECONDS = 4000, 10.0
SB3: dict[str, Any] = {
    "environments": 64,
    "normalise": True,
    "relu": True,
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 4,
    "rate": 3e-3,
    "gae_lambda": 0.8,
    "ent_coef": 0.01,
}
TRIED: list[dict[str, Any]] = [
    {},
    {
        "environments": 8,
        "n_steps": 256,
        "batch_size": 64,
        "n_epochs": 10,
        "rate": 3e-4,
        "gae_lambda": 0.95,
        "relu": False,
    },
    {"normalise": False},
    {"environments": 256, "n_steps": 16},
    {"n_epochs": 8},
    {"batch_size": 256, "n_steps": 16},
    {"rate": 8e-3},
    {"gae_lambda": 0.5},
    {"ent_coef": 0.05},
]
BEST = {"environments": 256, "n_steps": 16}


class Reporting(gymnasium.Wrapper):
    """The one change to the environment: its last step's info has the outcomes."""

    def __init__(self) -> None:
        super().__init__(importlib.import_module("typing_env").TypingEnv())

    def step(self, action: Any) -> Any:
        env: Any = self.env
        observation, reward, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            info = {"time": env.time, "looks": env.looks, "backspaces": env.backspaces, "errors": env.text.count(False)}
        return observation, reward, terminated, truncated, info


def tasks(make_env: Any = Reporting, **options: Any) -> tuple[Any, Any]:
    """The Gymnasium task and its port, with the same declarations."""
    import cogfit

    port = importlib.import_module("typing_task").task
    declared = {"priors": port.priors, "designs": port.designs, "outcomes": port.outcomes}
    return cogfit.Pomdp.from_gymnasium(make_env, **declared, **options), port


def score(task: Any, policy: Any) -> str:
    """The mean undiscounted return over the prior. Every policy gets the same people and designs."""
    from cogfit.rational.playing import drawn_people

    undiscounted = replace(task, discount=1.0)
    player, (original, _) = undiscounted.player(), tasks()
    people = drawn_people(player.declared, EPISODES, np.random.default_rng(99))
    designs = original.player().drawn_designs(EPISODES, 99)
    return f"{player.sample(undiscounted._behaviour(policy), people, 99, designs).returns.mean():.4f}"


def sb3_trained(seed: int, steps: int = 10**9, seconds: float = np.inf, **changes: Any) -> Any:
    """A model whose learning rate fell to zero over so many steps or CPU seconds."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    settings, started = SB3 | changes, time.process_time()
    rate, normalise, relu = settings.pop("rate"), settings.pop("normalise"), settings.pop("relu")
    vector = DummyVecEnv([Reporting] * settings.pop("environments"))
    scaled = VecNormalize(vector, norm_obs=normalise, norm_reward=normalise)

    def time_left() -> float:
        return max(0.0, 1 - (time.process_time() - started) / seconds)

    model = PPO(
        "MlpPolicy",
        scaled if normalise else vector,
        learning_rate=lambda remaining: rate * max(0.0, min(remaining, time_left())),
        gamma=1.0,
        policy_kwargs={"activation_fn": torch.nn.ReLU if relu else torch.nn.Tanh},
        seed=seed,
        **settings,
    )
    model.learn(steps, ConvertCallback(lambda *_: time_left() > 0))

    class Deployed:
        steps = model.num_timesteps

        def predict(self, observation: np.ndarray, deterministic: bool) -> Any:
            return model.predict(scaled.normalize_obs(observation), deterministic=deterministic)

    return Deployed()


def race(contestant: str, steps: int, seed: int) -> None:
    """Print the process's CPU time when training ends, and the return of the policy's best actions."""
    if contestant == "sb3":
        policy = sb3_trained(seed, steps, np.inf, **BEST)
    else:
        task, _ = tasks(discount=1.0, decisive=True)
        policy = task.train(steps=steps, seed=seed, points=0, checkpoint=False, verbose=False)
    seconds = time.process_time()
    print(
        f"{contestant}, {steps:,} steps, seed {seed}: {seconds:.1f} s, return {score(tasks(decisive=True)[0], policy)}"
    )


def tune() -> None:
    """Print the return that each setting reaches in the same time."""
    task, _ = tasks(decisive=True)
    for changes in TRIED:
        policy = sb3_trained(0, seconds=TUNING_SECONDS, **changes)
        print(f"{changes}: {policy.steps:,} steps, return {score(task, policy)}", flush=True)


def trained(task: Any, name: str) -> Any:
    """The policy on the default settings, with every step if it is Gymnasium's. It is kept between runs."""
    import cogfit

    path, started = Path(tempfile.gettempdir()) / f"cogfit-typing-{name}.policy", time.process_time()
    if not path.exists():
        task.train(stop_early=name == "jax").save(path)
        print(f"Trained the {name} policy in {time.process_time() - started:.0f} s", flush=True)
    return cogfit.UserPolicy.load(path)


def compare_port() -> None:
    """Print both policies' returns, and the check of the port."""
    original, port = tasks()
    ours, theirs = trained(original, "gymnasium"), trained(port, "jax")
    print(f"Return: Gymnasium {score(original, ours)}, JAX {score(port, theirs)}")
    print(original.check_port(port, ours))


def phases() -> None:
    """Print what each phase costs, and its estimates beside the truth."""
    import cogfit

    task, _ = tasks()
    model, started = task.model(trained(task, "gymnasium")), time.process_time()

    def lap(what: str) -> None:
        nonlocal started
        print(f"{what}: {time.process_time() - started:.1f} s", flush=True)
        started = time.process_time()

    policy = cogfit.train(model, cogfit.Analyst(budget=10_000, seconds=1200), trials=10)
    lap("An Analyst")
    truth, experiment = {"noise": 1.9, "look": 0.5, "cost": 4.0}, cogfit.Experiment(policy, seed=1)
    for trial in range(10):
        design = {name: [value] for name, value in experiment.ask().items()}
        row = model.simulate(truth, designs=design, seed=trial)
        experiment.tell({name: row[name].iloc[0] for name in model.outcomes})
    print(truth, experiment.posterior(), sep="\n")
    lap("An experiment")
    people = model.simulate(designs={"length": [10] * 15, "key": [4.0, 6.0, 8.0] * 5}, participants=10, seed=5)
    started = time.process_time()
    model.simulate(designs={"length": [10] * 60, "key": [4.0, 6.0, 8.0] * 20}, participants=100)
    lap("6,000 episodes")
    print(people.filter(like="true_").mean(), cogfit.fit(model, people, cogfit.Group(budget=200)), sep="\n")
    lap("A group's fit")


if __name__ == "__main__":
    folder, command, *numbers = sys.argv[1:]
    sys.path.insert(0, folder)
    if command in ("cogfit", "sb3"):
        race(command, *map(int, numbers))
    else:
        {"port": compare_port, "phases": phases, "tune": tune}[command]()
