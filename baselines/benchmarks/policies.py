"""How good trained policies are: the shipped menu policy against specialists, and PPO against value iteration."""

import time

import jax
import numpy as np
import pandas as pd

import cogfit
from cogfit.catalog import grid, menu

POINTS = pd.DataFrame(
    [(280, 290, 0.69, 0.93), (150, 100, 0.1, 0.93), (450, 600, 0.3, 0.93), (200, 300, 0.9, 0.5), (400, 300, 0.05, 0.1)],
    columns=["f_dur", "d_sel", "p_rec", "p_sem"],
)
SPECIALIST = cogfit.Ppo(steps=10_000_000, environments=1024)
SEARCHES = 200_000


def menu_policy() -> None:
    """Print search time and error rate at each point, for the shipped policy and for one trained there alone."""
    general = cogfit.catalog.menu_search()
    for point in POINTS.to_dict("records"):
        values = {str(name): value for name, value in point.items()}
        task = menu.TASK.fix(**values)
        models = general, task.model(task.train(SPECIALIST, verbose=False))
        ours, theirs = (model.simulate(values, trials=SEARCHES) for model in models)
        absent = [table.query("present == 0")["time"].mean() for table in (ours, theirs)]
        print(
            f"{values}: time {ours['time'].mean():.1f} and {theirs['time'].mean():.1f} ms "
            f"({ours['time'].mean() / theirs['time'].mean() - 1:+.2%}); absent {absent[0]:.0f} and {absent[1]:.0f} ms; "
            f"errors {1 - ours['correct'].mean():.2%} and {1 - theirs['correct'].mean():.2%}",
            flush=True,
        )


def exact_return(task: cogfit.Mdp, params: dict[str, np.ndarray], policy: np.ndarray) -> float:
    """A tabular policy's expected discounted return within the step limit, over the starts."""
    chances, rewards = map(np.asarray, task.tables(params))
    values = np.zeros(task.states)
    for _ in range(task.max_steps):
        values = (policy * (chances * (rewards + task.discount * values[task.successors][:, None])).sum(axis=2)).sum(
            axis=1
        )
        values[task.terminals] = 0
    return float(values[task.designs["start"].codes].mean())


def grid_policy(layout: int) -> None:
    """Print the share of the gap from random to optimal that one policy closes, over draws from the prior."""
    task, started = grid.task(layout=layout), time.perf_counter()
    policy = task.as_pomdp().train(cogfit.Ppo(), seed=layout, verbose=False)
    seconds, rows = time.perf_counter() - started, []
    for weights in task.priors.sample(np.random.default_rng(0), 20)["weights"]:
        params = {"weights": weights}
        with jax.enable_x64(True):
            ends = [
                exact_return(task, params, table)
                for table in (np.full((task.states, 4), 0.25), np.asarray(task.solve(params).policy))
            ]
        rows.append((*ends, task.as_pomdp().returns(policy, params, 20_000).mean()))
    random, optimal, learned = np.array(rows).T
    shares = (learned - random) / (optimal - random)
    print(
        f"Grid layout {layout}: {shares.mean():.1%} of the gap closed (worst {shares.min():.1%}), trained in "
        f"{seconds:.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    for layout in range(3):
        grid_policy(layout)
    menu_policy()
