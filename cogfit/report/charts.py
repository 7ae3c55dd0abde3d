"""Drawing a statistic of the data over the model's band for it."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cogfit.report import plots
from cogfit.report.plots import BLUE, GREY, INK, RED

COLOURS = [BLUE, RED, "#15803d", "#7e22ce", "#ca8a04", "#0891b2", "#db2777", "#57534e"]
COLOURS += ["#65a30d", "#1e1b4b", "#fb923c", "#a78bfa"]
MARKERS = "oX^sDvP*"
BAND = (0.05, 0.95)


class Curve(NamedTuple):
    """One condition's statistic.

    Attributes:
        colour: its place among the `COLOURS`, which a label has in every panel.
        across: shaped (point,), or like `up`. For a histogram, the bins' edges.
        up: shaped (set, point), with the observed data first and then each simulated set.
        response, marker: where one condition has several curves, this one's name and its place among the `MARKERS`.
    """

    label: str
    colour: int
    across: np.ndarray
    up: np.ndarray
    response: str = ""
    marker: int = 0


class Panel(NamedTuple):
    """One pair of axes. The style is lines, histogram or columns. `whole` asks for whole numbers along the bottom."""

    title: str
    across: str
    up: str
    curves: list[Curve]
    style: str = "lines"
    log: bool = False
    whole: bool = False
    zero: bool = False


def chart(panels: list[Panel]) -> Figure:
    """Return the figure of these panels, under one legend."""
    panels = panels[: plots.MOST_PANELS]
    figure, grid = plots.panels([str(place) for place in range(len(panels))], 3.6 if len(panels) == 1 else 2.9)
    styles = {"lines": _lines, "histogram": _histogram, "columns": _columns}
    for panel, axes in zip(panels, grid.values(), strict=True):
        for curve in panel.curves:
            styles[panel.style](axes, curve, COLOURS[curve.colour % len(COLOURS)])
        width = 60 if len(panels) == 1 else 30
        axes.set(title=plots.wrapped(panel.title, width), xlabel=plots.wrapped(panel.across, width))
        axes.set_ylabel(plots.wrapped(panel.up, 40 if len(panels) == 1 else 28))
        axes.locator_params(axis="x", integer=panel.whole, nbins=6 if len(panels) == 1 else 4)
        axes.locator_params(axis="y", nbins=5)
        if panel.log:
            plots.log_scale(axes)
        if panel.zero:
            axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        if panel.style == "columns":
            _join_quantiles(axes, panel.curves)
    if panels[0].style == "histogram":
        top = max(axes.get_ylim()[1] for axes in grid.values())
        for axes in grid.values():
            axes.set_ylim(0, top)
    plots.legend(figure, _legend(panels))
    return figure


def mean_of_present(values: np.ndarray) -> np.ndarray:
    """Return the mean along the first axis of the values that are not NaN, or NaN where there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0)


def band(values: np.ndarray) -> np.ndarray:
    """Return the predictions' mean and the ends of their 90% interval, for values shaped (set, point)."""
    ordered = np.sort(values[1:], axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    if not len(ordered):
        return np.full((3, values.shape[1]), np.nan)
    # The k-th of n simulated values has a share k / (n + 1) of the distribution below it.
    places = np.clip(np.rint(np.array(BAND)[:, None] * (counts + 1)) - 1, 0, np.maximum(counts - 1, 0)).astype(int)
    return np.vstack([mean_of_present(ordered), np.take_along_axis(ordered, places, axis=0)])


def _lines(axes: Any, curve: Curve, colour: str) -> None:
    across = np.broadcast_to(curve.across, curve.up.shape)
    predicted, (mean, low, high) = mean_of_present(across[1:]), band(curve.up)
    axes.fill_between(predicted, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.plot(predicted, mean, color=colour, linewidth=1.3)
    axes.plot(
        across[0],
        curve.up[0],
        "o:",
        color=colour,
        linewidth=0.7,
        markersize=6,
        markeredgecolor="white",
        markeredgewidth=0.6,
    )


def _histogram(axes: Any, curve: Curve, colour: str) -> None:
    centres, (mean, low, high) = (curve.across[1:] + curve.across[:-1]) / 2, band(curve.up)
    axes.fill_between(centres, low, high, color=colour, alpha=0.22, linewidth=0)
    axes.plot(centres, mean, color=colour, linewidth=0.7, alpha=0.7)
    axes.plot(np.repeat(curve.across, 2), np.pad(np.repeat(curve.up[0], 2), 1), color=colour, linewidth=1.4)


def _columns(axes: Any, curve: Curve, colour: str) -> None:
    (share, least, most), (mean, low, high) = band(curve.across), band(curve.up)
    look = {"color": colour, "alpha": 0.3, "capstyle": "butt"}
    axes.vlines(share, low, high, linewidth=6, **look)
    axes.hlines(mean, least, most, linewidth=1.5, **look)
    marker = MARKERS[curve.marker % len(MARKERS)]
    axes.plot(
        curve.across[0], curve.up[0], marker, color=colour, markersize=7, markeredgecolor="white", markeredgewidth=0.6
    )


def _join_quantiles(axes: Any, curves: list[Curve]) -> None:
    """The model's line for each quantile of each response, through the conditions."""
    for response in dict.fromkeys(curve.response for curve in curves):
        own = [(band(it.across)[0], band(it.up)[0]) for it in curves if it.response == response]
        across, up = zip(*sorted(own, key=lambda pair: pair[0][0]), strict=True)
        axes.plot(np.array(across), np.array(up), color=GREY, linewidth=0.8, zorder=0)
    axes.set_xlim(-0.03, 1.03)


def _legend(panels: list[Panel]) -> dict[str, Any]:
    curves = [curve for panel in panels for curve in panel.curves]
    single = COLOURS[0] if len({curve.colour for curve in curves}) == 1 else INK
    dots: dict[str, Any] = {"color": single, "linestyle": ""}
    entries: dict[str, Any] = {}
    if panels[0].style == "histogram":
        entries["observed"] = Line2D([], [], color=single, linewidth=1.4)
    for curve in curves if panels[0].style != "histogram" else ():
        label = f"observed, {curve.response}" if curve.response else "observed"
        entries[label] = Line2D([], [], marker=MARKERS[curve.marker % len(MARKERS)], **dots)
    entries["model, 90% interval"] = Patch(color=single, alpha=0.22, linewidth=0)
    return entries | {it.label: Patch(color=COLOURS[it.colour % len(COLOURS)]) for it in curves if it.label}
