"""Plots of a posterior, and what all plots share. They leave matplotlib's settings and open figures as they were."""

import io
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations_with_replacement
from typing import Any

import matplotlib.rcsetup
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import LogFormatter, MaxNLocator

BLUE, GREY, RED, INK = "#1f6fb2", "#9aa3ad", "#c2410c", "#1c2430"
MOST_PANELS, MOST_PAIRED, MOST_LABELLED = 12, 6, 40
DPI = 150
DENSITY_BINS, TRACED_DRAWS = 512, 500
LEGEND_LETTERS_AN_INCH, DIGITS_AN_INCH = 13, 11.5
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "font.size": 9.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=[BLUE, RED, "#15803d", "#7e22ce"]),
    # A participant or unit with dollar signs in it is text, not a formula.
    "text.parse_math": False,
}


class Plot(Figure):
    """A figure that pyplot does not hold, and that a notebook still shows."""

    def _repr_png_(self) -> bytes:
        return png(self)


class RoomyTicks(MaxNLocator):
    """Ticks along the bottom: no more than asked for, and fewer if their numbers are too long to stand side by side."""

    def __init__(self, most: int) -> None:
        super().__init__(most, steps=[1, 2, 2.5, 5, 10])

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        axes = getattr(self.axis, "axes", None)
        if axes is None or len(ticks) < 2 or vmin == vmax:
            return ticks
        step = ticks[1] - ticks[0]
        decimals = len(np.format_float_positional(step, 2, fractional=False).partition(".")[2])
        letters = min(max(len(f"{tick:.{decimals}f}") for tick in ticks), 10) + 1
        inches_apart = step / abs(vmax - vmin) * axes.bbox.width / axes.figure.dpi
        every = int(np.ceil(letters / DIGITS_AN_INCH / inches_apart))
        return ticks[np.argmax(ticks >= min(vmin, vmax)) % every :: every]


@contextmanager
def styled() -> Iterator[None]:
    """The context in which to call the functions below."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def densities(prior: Mapping[str, np.ndarray], people: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """Each parameter's prior, under one posterior for each person."""
    figure, grid = panels(list(prior))
    for name, axes in grid.items():
        ends = np.array([np.quantile(draws[name], [0.01, 0.99]) for draws in [prior, *people]])
        low, high = ends.min() - 0.05 * np.ptp(ends), ends.max() + 0.05 * np.ptp(ends)
        axes.fill_between(*_density(prior[name], low, high), color=GREY, alpha=0.45, linewidth=0, label="prior")
        for index, draws in enumerate(people):
            faint = {"alpha": 0.45, "linewidth": 1} if len(people) > 1 else {"linewidth": 2}
            axes.plot(*_density(draws[name], low, high), color=BLUE, label=None if index else "posterior", **faint)
        axes.set(xlabel=wrapped(name, 30), yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    legend(figure)
    return figure


def intervals(table: pd.DataFrame, typical: Mapping[str, np.ndarray] | None = None) -> Figure:
    """Everyone's estimates, over the band of any `typical` person's draws, by label.

    `table` has the columns participant, label, estimate, low and high.
    """
    people = table["participant"].unique()
    figure, grid = panels(list(table["label"].unique()), height=1.0 + 0.19 * min(len(people), MOST_LABELLED))
    for name, axes in grid.items():
        rows = table[table["label"] == name]
        rows = rows if len(people) <= MOST_LABELLED else rows.sort_values("estimate")
        places = -np.arange(len(rows))
        axes.hlines(places, rows["low"], rows["high"], color=BLUE, alpha=0.6, label="90% credible interval")
        axes.plot(rows["estimate"], places, "o", color=BLUE, markersize=4 if len(people) <= MOST_LABELLED else 2)
        if typical and name in typical:
            ends = np.quantile(typical[name], [0.05, 0.95])
            axes.axvspan(*ends, color=GREY, alpha=0.3, linewidth=0, zorder=0, label="the typical person's")
        axes.set(xlabel=wrapped(name, 30), yticks=[], ylim=(0.3 - len(rows), 0.7))
        if 1 < len(people) <= MOST_LABELLED:
            axes.set_yticks(places, [shortened(person, 16) for person in rows["participant"]])
        axes.spines["left"].set_visible(len(people) > 1)
    legend(figure)
    return figure


def pairs(values: Mapping[str, np.ndarray]) -> Figure:
    """Each pair of parameters, under each one's histogram."""
    names = list(values)[:MOST_PAIRED]
    stride = -(-values[names[0]].size // 1500)
    draws = [values[name].ravel()[::stride] for name in names]
    dots: dict[str, Any] = (
        {"alpha": 0.25, "markersize": 3} if values[names[0]].size > 500 else {"alpha": 0.8, "markersize": 5}
    )
    side = min(9.0, 2.4 * len(names))
    # Fixed margins, in inches, spare a layout that measures every tick.
    figure = Plot(figsize=(side, 0.85 * side))
    figure.set_layout_engine("none")
    margins = {"left": 1.1 / side, "bottom": 0.9 / side, "right": 0.98, "top": 0.99}
    grid = figure.add_gridspec(len(names), len(names), wspace=0.3, hspace=0.12, **margins)
    for column, row in combinations_with_replacement(range(len(names)), 2):
        axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
        if row == column:
            axes.stairs(*np.histogram(draws[row], min(25, 2 + len(draws[row]) // 5)), color=BLUE, linewidth=1.5)
        else:
            axes.plot(draws[column], draws[row], "o", color=BLUE, markeredgewidth=0, **dots)
        if row == len(names) - 1:
            axes.xaxis.set_major_locator(RoomyTicks(3))
            axes.set_xlabel(wrapped(names[column], 18))
        if column == 0 < row:
            axes.yaxis.set_major_locator(MaxNLocator(3))
            axes.set_ylabel(wrapped(names[row], 18))
    return figure


def traces(chains: Mapping[str, np.ndarray]) -> Figure:
    """Each chain's path. The draws are shaped (chain, draw)."""
    figure, grid = panels(list(chains), height=2.2)
    for name, axes in grid.items():
        step = -(-chains[name].shape[1] // TRACED_DRAWS)
        axes.plot(np.arange(chains[name].shape[1])[::step], chains[name].T[::step], linewidth=0.5, alpha=0.7)
        axes.set(title=wrapped(name, 30), xlabel="draw")
    return figure


def predicted(checks: pd.DataFrame) -> Figure:
    """One data set's summaries, condition by condition: a panel for each measure that has several."""
    labels = checks["label"][checks["label"].duplicated(keep=False)].unique()
    if not len(labels):
        return _overall(checks.head(MOST_LABELLED))
    figure, grid = panels(list(labels))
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
        axes.set(title=wrapped(name, 30), xlim=(-0.6, len(rows) - 0.4))
    legend(figure)
    return figure


def _overall(checks: pd.DataFrame) -> Figure:
    """Measures that have no conditions, on one scale: the width of each one's interval."""
    figure = Plot(figsize=(6.5, 1.1 + 0.26 * len(checks)))
    axes, places = figure.subplots(), -np.arange(len(checks))
    reach = ((checks["high"] - checks["low"]) / 2).replace(0, 1)
    centre = (checks["high"] + checks["low"]) / 2
    observed, missed = ((checks["observed"] - centre) / reach).clip(-4, 4).to_numpy(), checks["missed"].to_numpy()
    axes.axvspan(-1, 1, color=BLUE, alpha=0.2, linewidth=0, label="model, 90% interval")
    for rows, colour, label in ((~missed, INK, "observed"), (missed, RED, "observed, and missed")):
        if rows.any():
            axes.plot(observed[rows], places[rows], "o", color=colour, label=label)
    axes.set_yticks(places, [shortened(label, 44) for label in checks["label"]])
    axes.set_xticks([-4, 0, 4], ["far below", "as predicted", "far above"])
    axes.set(xlim=(-4.3, 4.3), ylim=(0.4 - len(checks), 0.6))
    legend(figure)
    return figure


def agreement(checks: pd.DataFrame) -> Figure:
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
        axes.set(title=wrapped(name, 30), xlabel="observed", ylabel="predicted")
    legend(figure)
    return figure


def effects(draws: Mapping[str, np.ndarray], contrasts: Collection[str]) -> Figure:
    """The posterior of each of a population's values. A contrast is shown beside zero."""
    figure, grid = panels(list(draws), height=2.0)
    for name, axes in grid.items():
        axes.fill_between(*_density(draws[name], *np.quantile(draws[name], [0.001, 0.999])), color=BLUE, alpha=0.5)
        if name in contrasts:
            axes.axvline(0, color=INK, linewidth=1)
        axes.set(xlabel=wrapped(name, 40), yticks=[], ylim=(0, None))
        axes.spines["left"].set_visible(False)
    return figure


def progress(histories: Sequence[Mapping[str, Sequence[float]]]) -> Figure:
    """How each fit's search narrowed."""
    figure = Plot(figsize=(6, 2.9))
    axes = figure.subplots()
    for history in histories:
        axes.plot(*list(history.values())[:2], "o-", color=BLUE, markersize=3, alpha=1 if len(histories) == 1 else 0.4)
    across, up = list(histories[0])[:2]
    axes.set(xlabel=across, ylabel=wrapped(up, 32), ylim=(0, None))
    return figure


def panels(names: list[str], height: float = 2.7) -> tuple[Figure, dict[str, Any]]:
    """A figure with a panel for each name."""
    names = names[:MOST_PANELS]
    columns = 2 if len(names) == 4 else min(3, len(names))
    rows = -(-len(names) // columns)
    figure = Plot(figsize=(min(9.5, 3 + 3 * columns), height * rows))
    grid = {name: figure.add_subplot(rows, columns, index + 1) for index, name in enumerate(names)}
    for axes in grid.values():
        # Ticks take most of a plot's time to draw.
        axes.xaxis.set_major_locator(RoomyTicks(4))
        axes.locator_params(axis="y", nbins=4)
        axes.spines[:].set_in_layout(False)
    return figure, grid


def _density(draws: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The density in view. Draws far out in a long tail would flatten the estimate, so they are left out."""
    inside = draws[(draws >= low) & (draws <= high)].ravel()
    if len(np.unique(inside)) < 3:
        return np.repeat(np.median(draws), 2), np.array([0.0, 1 / (high - low or 1)])
    counts, edges = np.histogram(inside, DENSITY_BINS)
    # A Gaussian kernel of Silverman's width, reflected at the ends, since a parameter may pile up at a bound.
    spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75])) / 1.34 or np.inf)
    width = 0.9 * spread * inside.size**-0.2 / (edges[1] - edges[0])
    kernel = np.exp(-(np.linspace(-4, 4, 2 * round(4 * max(width, 1.0)) + 1) ** 2) / 2)
    smooth = np.convolve(np.pad(counts, len(kernel) // 2, "symmetric"), kernel / kernel.sum(), "valid")
    return (edges[:-1] + edges[1:]) / 2, smooth / (edges[1] - edges[0]) / draws.size


def legend(figure: Figure, entries: Mapping[str, Any] | None = None) -> None:
    """One legend above all the panels, in as many columns as fit. By default it has all that is labelled in them."""
    entries = entries or {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    labels, (width, height) = [wrapped(label, 36) for label in entries], figure.get_size_inches()
    letters = [8 + max(map(len, label.splitlines() or [""])) for label in labels]
    # Entries fill one column after another.
    needed = {count: sum(map(max, np.array_split(letters, count))) for count in range(1, min(len(labels), 5) + 1)}
    columns = max((count for count in needed if needed[count] <= LEGEND_LETTERS_AN_INCH * width), default=1)
    lines = max(sum(label.count("\n") + 1 for label in part) for part in np.array_split(labels, columns))
    figure.set_size_inches(width, height + 0.2 * max(lines - 1, 0))
    figure.legend(entries.values(), labels, loc="outside upper center", ncols=columns)


def log_scale(axes: Any) -> None:
    """A logarithmic horizontal axis, labelled with plain numbers."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.12g}")
    axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.4)))


def wrapped(text: str, width: int) -> str:
    """A label on up to three lines."""
    return "\n".join(textwrap.wrap(shortened(text, 3 * width - 8), width))


def shortened(text: object, most: int) -> str:
    """A label that fits."""
    return str(text) if len(str(text)) <= most else f"{str(text)[: most - 1]}\u2026"


def png(figure: Figure) -> bytes:
    """A finished figure."""
    # `savefig` would draw it twice, and spend as long again on compression.
    dpi, canvas, buffer = figure.dpi, FigureCanvasAgg(figure), io.BytesIO()
    figure.set_dpi(DPI)
    canvas.draw()
    imsave(buffer, np.asarray(canvas.buffer_rgba()), format="png", pil_kwargs={"compress_level": 2})
    figure.set_dpi(dpi)
    return buffer.getvalue()
