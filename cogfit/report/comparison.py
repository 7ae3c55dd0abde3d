"""A comparison's report."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cogfit.report.page import drawing, render
from cogfit.report.plots import GREY, MOST_PANELS, legend, log_scale, panels, png
from cogfit.report.standings import headline, titled
from cogfit.storage.atomic import PathLike

COLOURS = ["#1f6fb2", "#c2410c", "#15803d", "#7e22ce", "#ca8a04", "#0e7490", "#be185d", "#4b5563"]
DASHES = ["-", "--", ":", "-."]
MOST_ROWS, MOST_COLUMNS, MOST_POINTS, MOST_BARS = 8, 4, 1000, 40
METRICS = {
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
    "bias": "Bias",
    "r2": "Recovery, R²",
    "coverage": "Coverage of 90% intervals",
    "posterior_variance": "Mean posterior variance",
    "relative_error": "Squared error over prior variance",
    "accuracy": "Share whose likeliest value is the true one",
    "true_probability": "Posterior probability of the true value",
    "entropy_fall": "Information about it (nats)",
    "reference_distance": "Distance to the reference, in its SDs",
    "reference_sd_ratio": "SD over the reference's",
    "information_lower": "Information, lower bound (nats)",
    "information_upper": "Information, upper bound (nats)",
    "reached_precision": "Share who reach the precision",
    "trials_to_precision": "Trials until half reach it",
    "trials_to_precision_90": "Trials until 90% reach it",
    "warned": "Share of fits with a warning",
    "session_cost": "Cost of a session",
    "session_trials": "Trials in a session",
    "lost_trials": "Failed simulated trials, each person",
}
COSTS = {
    "training_seconds": "Up front: seconds",
    "training_simulations": "Up front: simulated sessions",
    "seconds_a_person": "Each person: seconds to fit",
    "simulations_a_person": "Each person: simulated sessions",
    "latency_ms": "Each trial: median ms",
    "latency_p99_ms": "Each trial: 99th percentile, ms",
}


def write_comparison(comparison: Any, path: PathLike) -> None:
    """Render the report and write it atomically."""
    about, table = comparison.about, comparison.table.assign(title=titled)
    titles = list(about["methods"])
    styles = {
        title: {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i // len(COLOURS) % len(DASHES)]}
        for i, title in enumerate(titles)
    }
    final = table[(table["trial"] == about["trials"]).fillna(False)]
    overall = "relative_error" if (table["metric"] == "relative_error").any() else "posterior_variance"
    with drawing():
        images = {
            "error": _by_trial(table, styles),
            "truth": _true_probability(table[table["metric"] == "true_probability"], styles),
            "behaviour": _behaviour(comparison.behaviour),
            "precision": _reached(table[table["metric"] == "reached_precision"], styles),
            "recovery": _recovery(comparison.estimates.dropna(subset="truth"), styles),
            "designs": _designs(comparison.designs, about["logged"], styles),
            "learning": _learning(comparison.curves, styles),
            "budgets": _budgets(final[final["budget"].notna()], overall),
        }
    wide = headline(comparison.table, about["trials"])
    differences = final[(final["metric"] == "relative_error_difference")].assign(
        other=lambda it: titled(it, "versus", "versus_budget")
    )
    render(
        "comparison.html",
        path,
        {name: image for name, image in images.items() if image},
        about=about,
        titles=titles,
        discrete=bool(images["truth"]),
        scores=_rows(wide, METRICS),
        costs=_rows(wide, COSTS),
        differences={(row.title, row.other): (row.value, row.se) for row in differences.itertuples()},
        warnings=[f"{name} failed: {why}" for name, why in comparison.failures.items()] + comparison.warnings,
        cut=len(titles) > MOST_ROWS
        or max(table["parameter"].nunique() - 1, comparison.designs.shape[1]) > MOST_COLUMNS,
    )


def _rows(wide: pd.DataFrame, labels: dict[str, str]) -> list[dict[str, Any]]:
    return [
        {"label": label, "parameter": key[1], "cells": list(zip(row["value"], row["se"], strict=True))}
        for metric, label in labels.items()
        for key, row in wide.iterrows()
        if isinstance(key, tuple) and key[0] == metric
    ]


def _band(axes: Any, rows: pd.DataFrame, across: str, label: str, style: dict[str, str], root: bool = False) -> None:
    x, value, se = (rows[name].to_numpy(float) for name in (across, "value", "se"))
    low, middle, high = (np.sqrt(np.maximum(it, 0)) if root else it for it in (value - se, value, value + se))
    if across == "trial" and (np.diff(x) > 1).any():
        # Nothing was measured between these points, so no line joins them.
        axes.errorbar(
            x, middle, [middle - low, high - middle], fmt="o", markersize=4, color=style["color"], label=label
        )
    else:
        axes.plot(x, middle, marker="o" if len(x) < 8 else "", markersize=3.5, label=label, **style)
        axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)


def _by_trial(table: pd.DataFrame, styles: dict[str, Any]) -> bytes | None:
    """The error of a parameter that the people have, and the posterior SD of one that they do not."""
    if not (table["metric"] == "posterior_variance").any():
        return None
    known = set(table.loc[table["metric"] == "mse", "parameter"])
    figure, grid = panels(
        list(table.loc[table["metric"] == "posterior_variance", "parameter"].unique())[:MOST_PANELS], 3.1
    )
    for name, axes in grid.items():
        rows = table[
            (table["parameter"] == name) & (table["metric"] == ("mse" if name in known else "posterior_variance"))
        ]
        for title, style in styles.items():
            _band(axes, rows[rows["title"] == title], "trial", title, style, root=True)
        axes.set(
            title=name,
            xlabel="trials",
            ylabel="root mean squared error" if name in known else "posterior SD",
            ylim=(0, None),
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    return png(figure)


def _true_probability(rows: pd.DataFrame, styles: dict[str, Any]) -> bytes | None:
    if rows.empty:
        return None
    figure, grid = panels(list(rows["parameter"].unique())[:MOST_PANELS], 3.1)
    for name, axes in grid.items():
        for title, style in styles.items():
            _band(axes, rows[(rows["parameter"] == name) & (rows["title"] == title)], "trial", title, style)
        axes.set(title=name, xlabel="trials", ylabel="probability of the true value", ylim=(0, 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    return png(figure)


def _behaviour(table: pd.DataFrame | None) -> bytes | None:
    if table is None:
        return None
    outcomes, parameters = table["outcome"].unique()[:MOST_ROWS], table["parameter"].unique()[:MOST_COLUMNS]
    # With one parameter, the outcomes go across.
    shape = (len(outcomes), len(parameters)) if len(parameters) > 1 else (-(-len(outcomes) // 4), min(len(outcomes), 4))
    figure = Figure(figsize=(min(9.5, 3.1 * shape[1]), 2.2 * shape[0]))
    first: dict[str, Any] = {}
    for index, (outcome, parameter) in enumerate(product(outcomes, parameters)):
        axes = figure.add_subplot(*shape, index + 1, sharey=first.get(outcome), xlabel=parameter)
        if first.setdefault(outcome, axes) is axes:
            axes.set_ylabel(f"mean {outcome}")
        rows = table[(table["outcome"] == outcome) & (table["parameter"] == parameter)]
        _band(axes, rows, "at", outcome, {"color": COLOURS[0]})
    return png(figure)


def _reached(rows: pd.DataFrame, styles: dict[str, Any]) -> bytes | None:
    if rows.empty:
        return None
    figure, grid = panels([""], 3.1)
    for title, style in styles.items():
        _band(grid[""], rows[rows["title"] == title], "trial", title, style)
    grid[""].set(xlabel="trials", ylabel="share who have reached it", ylim=(-0.02, 1.02))
    grid[""].xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    return png(figure)


def _grid(titles: list[str], names: list[str]) -> tuple[Figure, list[tuple[str, str, Any]]]:
    """A panel for each contestant and name. With one name, contestants go across."""
    titles, names = titles[:MOST_ROWS], names[:MOST_COLUMNS]
    columns = len(names) if len(names) > 1 else min(len(titles), MOST_COLUMNS)
    pairs = [(title, name) for title in titles for name in names]
    figure = Figure(figsize=(min(9.5, 3.1 * columns), 2.3 * -(-len(pairs) // columns)))
    first: dict[str, Any] = {}
    cells = []
    for index, (title, name) in enumerate(pairs):
        axes = figure.add_subplot(-(-len(pairs) // columns), columns, index + 1, sharex=first.get(name), title=title)
        first.setdefault(name, axes)
        cells.append((title, name, axes))
    return figure, cells


def _recovery(estimates: pd.DataFrame, styles: dict[str, Any]) -> bytes | None:
    if estimates.empty:
        return None
    figure, cells = _grid(list(styles), list(estimates["parameter"].unique()))
    for title, name, axes in cells:
        rows = estimates[(estimates["contestant"] == title) & (estimates["parameter"] == name)]
        rows = rows[rows["seed"] == rows["seed"].iloc[0]].head(MOST_POINTS)
        axes.plot(
            [rows["truth"].min(), rows["truth"].max()],
            [rows["truth"].min(), rows["truth"].max()],
            color=GREY,
            linewidth=1,
        )
        axes.plot(rows["truth"], rows["mean"], "o", color=styles[title]["color"], markersize=2.2, alpha=0.5)
        axes.set(xlabel=f"true {name}", ylabel="posterior mean")
    return png(figure)


def _designs(designs: pd.DataFrame, logged: list[str], styles: dict[str, Any]) -> bytes | None:
    if designs.empty:
        return None
    figure, cells = _grid(list(styles), list(designs.columns))
    for title, name, axes in cells:
        everyone, values, colour = designs[name], designs.loc[[title], name], styles[title]["color"]
        if pd.api.types.is_numeric_dtype(everyone) and everyone.nunique() > 16:
            edges = (np.geomspace if name in logged else np.linspace)(everyone.min(), everyone.max(), MOST_BARS)
            axes.hist(values, edges, weights=np.full(len(values), 1 / len(values)), color=colour)
            if name in logged:
                log_scale(axes)
        else:
            shares = values.value_counts(normalize=True).reindex(sorted(everyone.unique()), fill_value=0)
            labels = [str(label)[:12] for label in shares.index]
            axes.bar(range(len(shares)), shares, color=colour)
            labels = labels if len(labels) <= 12 else []
            axes.set_xticks(range(len(labels)), labels, rotation=45 * (sum(map(len, labels)) > 24))
        axes.set(xlabel=name, ylabel="share of trials")
    return png(figure)


def _learning(curves: pd.DataFrame, styles: dict[str, Any]) -> bytes | None:
    if curves.empty:
        return None
    figure, grid = panels(list(curves["contestant"].unique()))
    for title, axes in grid.items():
        for _, rows in curves[curves["contestant"] == title].groupby("seed"):
            axes.plot(rows["sessions"] / 1000, rows["score"], color=styles[title]["color"], linewidth=1.2)
        axes.set(title=title, xlabel="simulated people, thousands", ylabel="training score")
    return png(figure)


def _budgets(final: pd.DataFrame, overall: str) -> bytes | None:
    if final.empty:
        return None
    rows = final[final["metric"].isin([overall, "reference_distance"])]
    rows = rows.assign(panel=rows["metric"].map(METRICS) + rows["parameter"].map(lambda it: it and f":\n{it}"))
    figure, grid = panels(list(rows["panel"].unique()), 3.1)
    for panel, axes in grid.items():
        for index, (name, part) in enumerate(rows[rows["panel"] == panel].groupby("contestant", sort=False)):
            _band(axes, part, "budget", str(name), {"color": COLOURS[index % len(COLOURS)]})
        axes.set(title=panel, xlabel="budget, in simulated sessions", ylim=(0, None))
        log_scale(axes)
    legend(figure)
    return png(figure)
