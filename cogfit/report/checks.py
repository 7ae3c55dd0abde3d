"""How each kind of `Check` is explained and drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
from matplotlib.figure import Figure

from cogfit.report.finding import Finding
from cogfit.report.plots import BLUE, GREY, INK, RED, legend, log_scale, panels, png, shortened

MOST_BARS = 40


def _prior_predictive(check: Finding) -> Figure:
    figure, grid = panels(list(check.table.index))
    for name, axes in grid.items():
        rows = check.details[check.details["measure"] == name].sort_values("observed").reset_index()
        width = min(12, 170 / len(rows))
        axes.vlines(
            rows.index, rows["low"], rows["high"], color=GREY, alpha=0.5, linewidth=width, label="priors, 90% interval"
        )
        for missed, colour, label in ((False, INK, "observed"), (True, RED, "observed, and beyond the priors")):
            if len(part := rows[rows["missed"] == missed]):
                axes.plot(part.index, part["observed"], "o", color=colour, markersize=3, label=label)
        axes.set(title=shortened(name, 40), xticks=[], xlabel="people and conditions, in order")
    legend(figure)
    return figure


def _prior_sensitivity(check: Finding) -> Figure:
    names = list(check.table.index)[:MOST_BARS]
    figure = Figure(figsize=(7, 1 + 0.3 * len(names)))
    axes = figure.subplots()
    axes.axvspan(-0.25, 0.25, color=GREY, alpha=0.25, linewidth=0)
    for place, name in enumerate(names):
        shifts = check.details.loc[check.details["parameter"] == name, "shift"]
        axes.plot(shifts, np.full(len(shifts), -place), "o", color=BLUE, alpha=max(0.15, len(shifts) ** -0.3))
    axes.set_yticks(-np.arange(len(names)), [shortened(name, 44) for name in names])
    axes.set(xlabel="shift when the priors' weight is doubled, in posterior SDs", ylim=(0.5 - len(names), 0.5))
    return figure


def _recovery(check: Finding) -> Figure:
    figure, grid = panels(list(check.table.index))
    for name, axes in grid.items():
        rows = check.details[check.details["parameter"] == name]
        axes.vlines(rows["truth"], rows["low"], rows["high"], color=BLUE, alpha=0.15)
        axes.plot(rows["truth"], rows["estimate"], "o", color=BLUE, markersize=2.5)
        ends = [rows["truth"].min(), rows["truth"].max()]
        axes.plot(ends, ends, color=INK, linewidth=1)
        if 0 < 100 * ends[0] < ends[1] and rows["low"].min() > 0 and scipy.stats.skew(rows["truth"]) > 2.5:
            log_scale(axes)
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:,.12g}")
        axes.set(title=shortened(name, 40), xlabel="true", ylabel="estimated")
    return figure


def _calibration(check: Finding) -> Figure:
    figure, grid = panels(list(check.table.index), height=2.2)
    for name, axes in grid.items():
        ranks = check.details.loc[check.details["parameter"] == name, "rank"]
        axes.hist(
            ranks, np.linspace(0, 1, 11), color=RED if check.table["p"][name] < 0.01 else BLUE, rwidth=0.9, alpha=0.8
        )
        axes.axhspan(*scipy.stats.binom.interval(0.99, len(ranks), 0.1), color=GREY, alpha=0.3, linewidth=0, zorder=0)
        axes.set(title=shortened(name, 40), xlabel="rank of the truth", ylabel="people")
    return figure


def _models(check: Finding) -> Figure:
    table, people = check.table, check.details
    figure = Figure(figsize=(9 if len(people) > 1 else 6, 1.2 + 0.45 * len(table)))
    first, *second = np.atleast_1d(figure.subplots(1, 1 + (len(people) > 1), sharey=True))
    places = -np.arange(len(table))
    first.errorbar(-table["behind"], places, xerr=2 * table["se"].fillna(0), fmt="o", color=BLUE)
    first.set_yticks(places, [shortened(name, 30) for name in table.index])
    first.set(xlabel="log density against the best, ± 2 SE", ylim=(0.5 - len(table), 0.5))
    for axes in second:
        for place, name in zip(places[1:], table.index[1:], strict=True):
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(people))
            axes.plot(people[name] - people[table.index[0]], place + jitter, "o", color=BLUE, alpha=0.5, markersize=3.5)
        axes.set(xlabel="the same for each person")
    for axes in figure.axes:
        axes.axvline(0, color=GREY, linewidth=1, zorder=0)
    return figure


def _confusion(check: Finding) -> Figure:
    shares, names = check.table.to_numpy(), [shortened(name, 20) for name in check.table.index]
    figure = Figure(figsize=(2.4 + 0.9 * len(names), 1.4 + 0.8 * len(names)))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else INK)
    axes.set_xticks(range(len(names)), names, rotation=20, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted best by", ylabel="simulated from")
    return figure


def _plan(check: Finding) -> Figure:
    figure, table = Figure(figsize=(6, 3)), check.table
    axes = figure.subplots()
    axes.fill_between(table.index, table["low"], table["high"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(table.index, table["power"], "o-", color=BLUE, markersize=3)
    axes.axvline(check.details["participants"]["needed"], color=GREY, linewidth=1)
    axes.set(xlabel="participants", ylabel="power", ylim=(0, 1.02))
    return figure


class Kind(NamedTuple):
    """A section's heading, what it tells a reader, and its picture."""

    title: str
    help: str
    draw: Callable[[Finding], Figure] | None = None


KINDS = {
    "prior_predictive": Kind(
        "Prior predictive check",
        "Before seeing the data, the model was run on the same trials with parameters from the priors. Observed values "
        "should mostly lie in the grey range, and none far outside it.",
        _prior_predictive,
    ),
    "prior_sensitivity": Kind(
        "Prior sensitivity",
        "How far each estimate moves if the priors count twice as much. Inside the grey band the data decide.",
        _prior_sensitivity,
    ),
    "posterior_predictive": Kind(
        "Posterior predictive check",
        "Each measure, averaged over people and conditions, beside what the fitted model gives. z is an error "
        "in SDs of "
        "the prediction. A measure fails if it is missed for many people, or if their errors lean the same way.",
    ),
    "misfit": Kind(
        "People whom the model cannot produce",
        "A flagged person has a measure, or a shape of distribution, that the model misses at their best parameters. "
        "Guessing and not following the instructions look like this. Those with the largest z come first.",
    ),
    "recovery": Kind(
        "Parameter recovery",
        "People with known parameters were simulated from the priors, and fitted. Dots should follow the line. Real "
        "people often differ less than the priors do, and are then harder to tell apart.",
        _recovery,
    ),
    "calibration": Kind(
        "Simulation-based calibration",
        "Where each simulated person's true value falls in their posterior. The bars should be level, within the grey "
        "band. A U means intervals that are too narrow, a hump too wide, and a slope a bias. Coverage should be near "
        "0.9, the offset near 0 and the spread near 1.",
        _calibration,
    ),
    "models": Kind(
        "Model comparison",
        "Each part of the data was predicted from the rest. elpd is the log density of those predictions, so higher is "
        "better, and extra parameters gain nothing unless they predict. A lead is clear if it is over 4 and over two "
        "standard errors. The best of several models may still be a poor one.",
        _models,
    ),
    "confusion": Kind(
        "Model recovery",
        "People were simulated from each model, and every model was fitted to each. The diagonal is how often "
        "the right "
        "one won for a single person.",
        _confusion,
    ),
    "plan": Kind(
        "Participants needed",
        "The chance that a t test on people's estimates shows the effect. The band is the simulation's own noise.",
        _plan,
    ),
}


def picture(check: Finding) -> bytes | None:
    """A check's plot, if its kind has one."""
    draw: Any = KINDS[check.name].draw
    return png(draw(check)) if draw else None
