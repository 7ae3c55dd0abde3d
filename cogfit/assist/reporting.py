"""The report of a comparison of helpers or teammates."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.colors import is_color_like

from cogfit.assist.helping import HelpTask
from cogfit.assist.scoring import Results, levels_of
from cogfit.errors import cause
from cogfit.report.comparison import COLOURS, DASHES
from cogfit.report.page import drawing, render
from cogfit.report.plots import GREY, MOST_PANELS, legend, panels, png
from cogfit.storage.archive import part_of
from cogfit.storage.atomic import PathLike

SECTIONS = {
    "Scores": {
        "return": "Mean return",
        "length": "Mean episode length",
        "length_ratio": "Length over that of {versus}",
        "last_reward": "Reward at the last step",
        "gap_closed": "Share of the gap from {versus} to {towards}",
        "best_choice": "Share of best choices",
        "goal_accuracy": "Goal read rightly",
        "type_error": "Squared error of the type",
    },
    "Paired differences": {
        "return_difference": "Return minus that of {versus}",
        "length_difference": "Length minus that of {versus}",
    },
    "The partners, each with a copy of itself": {
        "partner_steps": "Steps of self-play",
        "partner_return": "Mean return",
        "partner_length": "Mean episode length",
    },
    "Cost": {"training_seconds": "Seconds to train one seed"},
}


def write_report(
    path: PathLike,
    table: pd.DataFrame,
    curves: pd.DataFrame,
    warnings: Sequence[str],
    about: Mapping[str, Any],
    tasks: Mapping[str, Any],
    results: Mapping[str, Results],
) -> None:
    """Render the report from the fields of an `Outcome`, and write it atomically."""
    with drawing():
        images = {
            "learning": _learning(table, curves),
            "embedding": _embeddings(tasks, results),
            "episode": _episodes(tasks, results),
        }
    # Differences are in results.csv for every pair. Those between two learners are the ones in doubt.
    learners = curves["contestant"].unique()
    table = table[
        ~table["metric"].str.endswith("_difference")
        | (table["contestant"].isin(learners) & table["versus"].isin(learners))
    ]
    render(
        "assist.html",
        path,
        {name: image for name, image in images.items() if image},
        title="; ".join(dict.fromkeys(task.name for task in tasks.values())),
        about=about,
        warnings=warnings,
        sheets={heading: sheet for heading, labels in SECTIONS.items() if (sheet := _sheet(table, labels))},
    )


def _sheet(table: pd.DataFrame, labels: dict[str, str]) -> dict[str, Any] | None:
    rows = table[table["metric"].isin(labels)]
    rows = rows.assign(label=[labels[str(it["metric"])].format(**it) for _, it in rows.iterrows()])
    rows = rows.sort_values("metric", key=lambda it: it.map(list(labels).index), kind="stable")
    cells: dict[Any, dict[str, Any]] = {}
    for row in table[table["metric"].isin(labels)].itertuples():
        cells.setdefault((row.condition, row.partner, row.contestant), {})
    for row in rows.itertuples():
        cells[row.condition, row.partner, row.contestant][str(row.label)] = row.value, row.se
    return {"columns": list(rows["label"].unique()), "rows": cells} if cells else None


def _named(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _learning(table: pd.DataFrame, curves: pd.DataFrame) -> bytes | None:
    names = zip(curves["condition"], curves["contestant"], strict=True)
    curves = curves.assign(panel=[_named(it, "self-play" * (name == "self-play")) for it, name in names])
    if curves.empty:
        return None
    figure, grid = panels(list(curves["panel"].unique()), 3.6)
    colours = dict(zip(curves["contestant"].unique(), COLOURS * 20, strict=False))
    returns = table[(table["metric"] == "return") & ~table["contestant"].isin(colours)]
    told = set(table.loc[table["metric"] == "type_error", "contestant"])
    for panel, axes in grid.items():
        own = curves[curves["panel"] == panel]
        for name, rows in own.groupby("contestant", sort=False):
            steps = np.unique(rows["steps"]) / 1e6
            each = pd.DataFrame([np.interp(steps, it["steps"] / 1e6, it["return"]) for _, it in rows.groupby("seed")])
            mean, error = each.mean(), each.sem().fillna(0)
            axes.plot(steps, mean, color=colours[name], label=f"{name}{', told the type' * (name in told)}")
            axes.fill_between(steps, mean - error, mean + error, color=colours[name], alpha=0.18, linewidth=0)
        plain = returns[returns["condition"] == own["condition"].iloc[0]].groupby("contestant", sort=False)["value"]
        for index, (name, value) in enumerate(plain.mean().items()):
            axes.axhline(value, color=GREY, linestyle=DASHES[index % len(DASHES)], linewidth=1.2, label=name, zorder=0)
        axes.set(title=panel, xlabel="millions of steps", ylabel="mean return in training")
    legend(figure)
    return png(figure)


def _embeddings(tasks: Any, results: Any) -> bytes | None:
    runs = {_named(c, name): (tasks[c], it[0]) for c in tasks for name, it in results[c].items() if "points" in it[0]}
    if not runs:
        return None
    figure, grid = panels(list(runs), 3.4)
    for title, axes in grid.items():
        task, run = runs[title]
        for index, goal in enumerate(task.goals):
            # A goal that is named for a colour would mislead in any other.
            colour = goal if all(map(is_color_like, task.goals)) and len(goal) > 2 else COLOURS[index % len(COLOURS)]
            axes.plot(*run["points"][run["goals"] == index].T, "o", color=colour, markersize=3, alpha=0.45, label=goal)
        axes.set(title=title, xlabel="first", ylabel="second")
    legend(figure)
    return png(figure)


def _episodes(tasks: Any, results: Any) -> bytes | None:
    drawn = {
        _named(condition, name): (task, arguments)
        for condition, task in tasks.items()
        if task.draw
        for name, arguments in _shown(task, results[condition]).items()
    }
    if not drawn:
        return None
    figure, grid = panels(list(drawn)[:MOST_PANELS], 3.0)
    for title, axes in grid.items():
        try:
            drawn[title][0].draw(axes, *drawn[title][1])
        except Exception as error:
            # The trainings are done, so a mistake in a picture must not cost the report.
            axes.clear()
            axes.text(0, 0.5, textwrap.fill(f"The task's draw failed: {cause(error)}", 40))
            axes.set_axis_off()
        axes.set_title(title)
    return png(figure)


def _shown(task: Any, results: Results) -> dict[str, tuple[Any, ...]]:
    """The arguments of the task's `draw`, by title."""
    found: dict[str, tuple[Any, ...]] = {}
    if isinstance(task, HelpTask):
        for index, option in enumerate(task.options):
            if choosers := [name for name, runs in results.items() if runs[0]["option"] == index]:
                run = results[choosers[0]][0]
                title = "\n".join(textwrap.wrap(f"“{option}”, chosen by {', '.join(choosers)}", 44))
                found[title] = {n: it.item() for n, it in part_of(run, "shown/").items()}, int(run["goal"]), index
        return found
    structure = jax.tree.structure(jax.eval_shape(task.reset, jax.random.key(0)))
    for name, (run, *_) in results.items():
        for index, level in enumerate(levels_of(task) if part_of(run, "shown/") else ()):
            leaves = [
                np.asarray(it[index][: run["score/length"][index, 0] + 1]) for it in part_of(run, "shown/").values()
            ]
            found[_named(name, level and f"{level} partner")] = (jax.tree.unflatten(structure, leaves),)
    return found
