"""`cogfit solve`, `cogfit episodes` and `cogfit check-port`."""

from pathlib import Path
from typing import Any

from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_task
from cogfit.cli.results import saving, training
from cogfit.errors import CogfitError, counted
from cogfit.progress import say

EPISODES = "table of simulated episodes"


def solve(
    task: str,
    /,
    *,
    out: Path,
    steps: int | None = None,
    setting: Repeated = (),
    points: int = 3,
    seed: int = 0,
    option: Repeated = (),
) -> None:
    """Train a rational person's policy for a Pomdp or a Gymnasium task. After Ctrl-C, the same command resumes.

    Args:
        task: The task, as file.py:name.
        out: The policy's file, for task.model(FILE).
        steps: The most environment steps. Training also stops when the return levels off.
        setting: Any other setting of PPO, as name=value.
        points: At how many parameter sets to compare it with a policy for that person alone.
        seed: The random seed.
        option: An argument of a function that makes the task, as name=value.
    """
    from cogfit.diagnostics.diagnostic import as_lines
    from cogfit.storage.trained import USER_POLICY

    with training(out, USER_POLICY.name):
        settings = arguments.values("--setting", setting) | arguments.stated({"steps": steps})
        if reserved := {"settings", "seed", "points", "checkpoint", "verbose"} & set(settings):
            raise CogfitError(f"--setting takes PPO's settings, and {reserved.pop()} is not one.")
        loaded = _loaded(task, option)
        policy = loaded.train(seed=seed, points=points, **settings)
        with saving():
            policy.save(out)
    for line in as_lines(loaded.model(policy).caveats):
        say(line)
    say(f"Wrote {out}")


def episodes(
    task: str,
    /,
    *,
    policy: Path,
    out: Path,
    set: Repeated = (),
    count: int = 10,
    seed: int = 0,
    option: Repeated = (),
) -> None:
    """Write the states, actions and rewards of a rational person's episodes, a row a step.

    Args:
        task: The task, as file.py:name.
        policy: The file that cogfit solve wrote.
        out: The file to write: CSV, TSV or xlsx.
        set: A parameter's value, as name=value. Others are drawn from the prior for each episode.
        count: How many episodes.
        seed: The random seed.
        option: An argument of a function that makes the task, as name=value.
    """
    from cogfit.storage.spreadsheet import check_table, write_table

    check_table(out, EPISODES, [policy])
    table = _loaded(task, option).episodes(policy, arguments.values("--set", set), count=count, seed=seed)
    write_table(out, table, EPISODES)
    say(f"Wrote {counted(count, 'simulated episode')} to {out}")


def check_port(
    task: str, port: str, /, *, policy: Path | None = None, episodes: int = 4000, seed: int = 0, option: Repeated = ()
) -> None:
    """Test whether a Pomdp in JAX behaves as the Gymnasium environment that it was written from.

    Args:
        task: The Gymnasium task, as file.py:name.
        port: The Pomdp, as file.py:name.
        policy: A policy of the Gymnasium task, whose actions half of the episodes repeat.
        episodes: How many episodes of each to compare.
        seed: The random seed.
        option: An argument of the functions that make the tasks, as name=value.
    """
    original = _loaded(task, option)
    if not hasattr(original, "check_port"):
        raise CogfitError(f"Give the Gymnasium task first, and {task} is not one.")
    found = original.check_port(_loaded(port, option), policy, episodes=episodes, seed=seed)
    print(found)
    if not found.passed:
        raise SystemExit(1)


def _loaded(name: str, options: Repeated) -> Any:
    from cogfit.rational.task import Task

    if ".py" not in name:
        raise CogfitError(f"Give the task as file.py:name, not {name!r}.")
    task = load_task(name, arguments.values("--option", options))
    if not isinstance(task, Task):
        raise CogfitError(f"{name} is a {type(task).__name__}, not a cogfit.Pomdp or a task from Pomdp.from_gymnasium.")
    return task
