"""The report's plots, as PNG bytes. Drawing them leaves matplotlib's settings and open figures as they were."""

import io
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import arviz_plots
import matplotlib.pyplot as plt
import matplotlib.style
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

BLUE, GREY, RED, INK = "#1f6fb2", "#9aa3ad", "#c2410c", "#1c2430"
MOST_PANELS, MOST_PAIRED, MOST_LABELLED = 12, 6, 40
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": plt.cycler(color=[BLUE, RED, "#15803d", "#7e22ce"]),
    # A participant or unit with dollar signs in it is text, not a formula.
    "text.parse_math": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """The context in which to call the functions below."""
    with matplotlib.style.context(["default", STYLE]), plt.ioff():
        yield


def densities(prior: Mapping[str, np.ndarray], people: Sequence[Mapping[str, np.ndarray]]) -> bytes:
    """Each parameter's prior, under one posterior for each person."""
    figure, grid = panels(list(prior))
    for name, axes in grid.items():
        ends = np.array([np.quantile(draws[name], [0.01, 0.99]) for draws in [prior, *people]])
        low, high = ends.min() - 0.05 * np.ptp(ends), ends.max() + 0.05 * np.ptp(ends)
        axes.fill_between(*_density(prior[name], low, high), color=GREY, alpha=0.45, linewidth=0, label="prior")
        for index, draws in enumerate(people):
            faint = {"alpha": 0.45, "linewidth": 1} if len(people) > 1 else {"linewidth": 2}
            axes.plot(*_density(draws[name], low, high), color=BLUE, label=None if index else "posterior", **faint)
        axes.set(xlabel=name, yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    legend(figure)
    return png(figure)


def intervals(table: pd.DataFrame) -> bytes:
    """Everyone's estimates. `table` has the columns participant, label, estimate, low and high."""
    people = table["participant"].unique()
    figure, grid = panels(list(table["label"].unique()), height=1.0 + 0.19 * min(len(people), MOST_LABELLED))
    for name, axes in grid.items():
        rows = table[table["label"] == name]
        rows = rows if len(people) <= MOST_LABELLED else rows.sort_values("estimate")
        places = -np.arange(len(rows))
        axes.hlines(places, rows["low"], rows["high"], color=BLUE, alpha=0.6)
        axes.plot(rows["estimate"], places, "o", color=BLUE, markersize=4 if len(people) <= MOST_LABELLED else 2)
        axes.set(xlabel=name, yticks=[])
        if len(people) <= MOST_LABELLED:
            axes.set_yticks(places, [shortened(person, 16) for person in rows["participant"]])
    return png(figure)


def pairs(values: Mapping[str, np.ndarray]) -> bytes:
    """Each pair of parameters, by ArviZ."""
    names = list(values)[:MOST_PAIRED]
    stride = -(-values[names[0]].size // 1500)
    size = min(9.0, 2.4 * len(names))
    dots = {"alpha": 0.25, "size": 8} if values[names[0]].size > 500 else {"alpha": 0.8, "size": 25}
    plot = arviz_plots.plot_pair(
        _tree({name: values[name].ravel()[None, ::stride] for name in names}),
        backend="matplotlib",
        marginal=True,
        marginal_kind="hist",
        visuals={"scatter": dots},
        figure_kwargs={"figsize": (size, 0.85 * size), "figsize_units": "inches"},
    )
    # ArviZ labels the first histogram's density axis as if it were the parameter's.
    for index, axes in enumerate(np.diag(plot.viz["plot"].values)):
        axes.set(yticks=[], ylim=(0, None))
        axes.set_ylabel("" if index == 0 else axes.get_ylabel())
    return png(plot.viz["figure"].item())


def traces(chains: Mapping[str, np.ndarray]) -> bytes:
    """Each chain's path, by ArviZ."""
    names = list(chains)[:MOST_PANELS]
    plot = arviz_plots.plot_trace(
        _tree({name: chains[name] for name in names}),
        backend="matplotlib",
        col_wrap=2,
        visuals={"trace": {"width": 0.5, "alpha": 0.7}},
        figure_kwargs={"figsize": (9, 2.2 * -(-len(names) // 2)), "figsize_units": "inches"},
    )
    return png(plot.viz["figure"].item())


def predicted(checks: pd.DataFrame) -> bytes:
    """One data set's summaries, condition by condition: a panel for each measure."""
    figure, grid = panels(list(checks["label"].unique()))
    for name, axes in grid.items():
        rows = checks[checks["label"] == name].reset_index()
        axes.vlines(
            rows.index,
            rows["low"],
            rows["high"],
            color=BLUE,
            alpha=0.3,
            linewidth=min(12, 120 / len(rows)),
            label="model, 90% interval",
        )
        axes.plot(
            rows.index, rows["predicted"], "_", color=BLUE, markersize=min(12, 120 / len(rows)), markeredgewidth=2
        )
        for part, colour, label in (
            (rows[~rows["missed"]], INK, "observed"),
            (rows[rows["missed"]], RED, "observed, and missed"),
        ):
            if part["observed"].notna().any():
                axes.errorbar(
                    part.index, part["observed"], part["se"].fillna(0), fmt="o", color=colour, markersize=4, label=label
                )
        step = -(-len(rows) // 10)
        slant = {"rotation": 35, "ha": "right"} if rows["condition"].str.len().sum() > 28 else {}
        axes.set_xticks(rows.index[::step], [shortened(text, 28) for text in rows["condition"][::step]], **slant)
        axes.set(title=textwrap.fill(name, 36), xlim=(-0.6, len(rows) - 0.4))
    legend(figure)
    return png(figure)


def agreement(checks: pd.DataFrame) -> bytes:
    """Everyone's observed summaries against the predicted ones: a panel for each measure."""
    figure, grid = panels(list(checks["label"].unique()))
    for name, axes in grid.items():
        rows = checks[checks["label"] == name]
        for part, colour, label in (
            (rows[~rows["missed"]], BLUE, "one person in one condition"),
            (rows[rows["missed"]], RED, "missed"),
        ):
            if len(part):
                axes.vlines(part["observed"], part["low"], part["high"], color=colour, alpha=0.25)
                axes.plot(part["observed"], part["predicted"], "o", color=colour, markersize=3.5, label=label)
        axes.axline((rows["observed"].mean(),) * 2, slope=1, color=GREY, linewidth=1, zorder=0)
        axes.set(title=textwrap.fill(name, 36), xlabel="observed", ylabel="predicted")
    legend(figure)
    return png(figure)


def effects(draws: Mapping[str, np.ndarray], contrasts: Collection[str]) -> bytes:
    """The posterior of each of a population's values. A contrast is shown beside zero."""
    figure, grid = panels(list(draws), height=2.0)
    for name, axes in grid.items():
        axes.fill_between(*_density(draws[name], *np.quantile(draws[name], [0.001, 0.999])), color=BLUE, alpha=0.5)
        if name in contrasts:
            axes.axvline(0, color=INK, linewidth=1)
        axes.set(xlabel=textwrap.fill(name, 40), yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    return png(figure)


def progress(histories: Sequence[Mapping[str, Sequence[float]]]) -> bytes:
    """How each fit's search narrowed."""
    figure = Figure(figsize=(6, 2.9))
    axes = figure.subplots()
    for history in histories:
        axes.plot(*list(history.values())[:2], "o-", color=BLUE, markersize=3, alpha=1 if len(histories) == 1 else 0.4)
    across, up = list(histories[0])[:2]
    axes.set(xlabel=across, ylabel=textwrap.fill(up, 32), ylim=(0, None))
    return png(figure)


def panels(names: list[str], height: float = 2.7) -> tuple[Figure, dict[str, Any]]:
    """A figure with a panel for each name."""
    names = names[:MOST_PANELS]
    columns = 2 if len(names) == 4 else min(3, len(names))
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(min(9.5, 3 + 3 * columns), height * rows))
    return figure, {name: figure.add_subplot(rows, columns, index + 1) for index, name in enumerate(names)}


def _density(draws: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The density in view. Draws far out in a long tail would flatten the estimate, so they are left out."""
    inside = draws[(draws >= low) & (draws <= high)].ravel()
    if len(np.unique(inside)) < 3:
        return np.repeat(np.median(draws), 2), np.array([0.0, 1 / (high - low or 1)])
    grid, density, _ = array_stats.kde(inside)
    return grid, density * inside.size / draws.size


def legend(figure: Figure) -> None:
    """One legend above all the panels."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=min(len(entries), 4))


def log_scale(axes: Any) -> None:
    """A logarithmic horizontal axis, labelled with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.12g}")
    axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.4)))


def _tree(values: Mapping[str, np.ndarray]) -> xr.DataTree:
    # A DataTree takes a slash in a name, as in a unit of 1/s, for a path.
    dataset = xr.Dataset({name.replace("/", "\u2215"): (["chain", "draw"], array) for name, array in values.items()})
    return xr.DataTree.from_dict(
        {"posterior": dataset.assign_coords({d: np.arange(n) for d, n in dataset.sizes.items()})}
    )


def shortened(text: object, most: int) -> str:
    """A label that fits."""
    return str(text) if len(str(text)) <= most else f"{str(text)[: most - 1]}\u2026"


def png(figure: Figure) -> bytes:
    """A finished figure."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    plt.close(figure)
    return buffer.getvalue()
