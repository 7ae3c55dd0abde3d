"""A fit's report: one HTML file that needs nothing else."""

import base64
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from cogfit.diagnostics import stored
from cogfit.diagnostics.diagnostic import coded
from cogfit.errors import CogfitError
from cogfit.report import methods, plots, probabilities, tables
from cogfit.report.checks import KINDS, picture
from cogfit.report.figures import KINDS as EVERY_KIND
from cogfit.report.figures import MOST_CURVES, Figures
from cogfit.report.finding import Finding
from cogfit.report.tables import with_unit
from cogfit.storage import kinds
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import write_file
from cogfit.storage.seal import sealed

MOST_CHECKS = 300
MOST_FAILURES, MOST_COLUMNS = 10, 6
QUANTITIES = {"typical": "", "sd": "SD between people", "share": "share of people"}
FILE_KINDS = {
    "fit.html": kinds.FIT_REPORT,
    "checks.html": kinds.CHECK_REPORT,
    "comparison.html": kinds.COMPARISON_REPORT,
    "assist.html": kinds.ASSIST_REPORT,
}


def write_report(tree: xr.DataTree, path: PathLike, extra: Sequence[Finding] = ()) -> None:
    """Render the report and write it atomically."""
    people, figures = tables.people_of(tree), Figures(tree)
    summary, checks = figures.summary, figures.checks
    with drawing():
        images = _images(figures) | _effect_images(tree)
        sections = _sections(extra, images)
    shown = checks if len(people) == 1 else checks[checks["missed"]]
    render(
        "fit.html",
        path,
        images,
        sections=sections,
        population=_effects(tree, "population"),
        correlations=tables.labelled_rows(tree, "correlations").to_dict("records"),
        cells=_cells(tree),
        contrasts=_effects(tree, "contrasts"),
        discrete=probabilities.sections(tree),
        attrs=tree.attrs,
        methods=methods.paragraph(tree),
        one_trial_ahead="posterior_predictive" in tree and tree["posterior_predictive"].attrs.get("one_trial_ahead"),
        warnings=stored.as_read(tree.attrs),
        people=people,
        several=len(people) > 1,
        estimates=summary.to_dict("records"),
        checks=shown.head(MOST_CHECKS).to_dict("records"),
        more_checks=max(0, len(shown) - MOST_CHECKS),
        diagnostics=_diagnostics(tree),
        failures=_failures(tree),
        cut=summary["parameter"].nunique() > plots.MOST_PAIRED
        or checks["label"].nunique() > plots.MOST_PANELS
        or len(people) > MOST_CURVES,
        **{name: tables.about(tree, name) for name in ("notes", "priors", "fixed", "units")},
    )


def write_checks(checks: Sequence[Finding], path: PathLike) -> None:
    """A page of checks alone."""
    images: dict[str, bytes] = {}
    with drawing():
        sections = _sections(checks, images)
    render("checks.html", path, images, sections=sections)


@contextmanager
def drawing() -> Iterator[None]:
    """The context in which a report's plots are made."""
    with plots.styled(), warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes in a plot, and whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render(template: str, path: PathLike, images: dict[str, bytes], /, **values: Any) -> None:
    """Fill a template, with every value escaped, and write it atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cogfit.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = number
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    html = environment.get_template(template).render(images=encoded, **values)
    kind = FILE_KINDS[template]
    write_file(path, kind, sealed(html.encode("utf-8", "backslashreplace"), kind))


def number(value: float, uncertainty: float | None = None) -> str:
    """A number to the second digit of its uncertainty, or else to three digits."""
    if not math.isfinite(value):
        return ""
    size, digits = (uncertainty, 2) if uncertainty and math.isfinite(uncertainty) else (abs(value), 3)
    decimals = digits - 1 - math.floor(math.log10(size)) if size else 0
    return f"{value:,.{max(decimals, 0)}f}" if decimals < 9 and abs(value) < 1e12 else f"{value:.4g}"


def _sections(checks: Sequence[Finding], images: dict[str, bytes]) -> list[dict[str, Any]]:
    """What the template needs of each check. Their pictures are added to `images`."""
    sections = []
    for index, check in enumerate(checks):
        if not isinstance(check, Finding):
            raise CogfitError(f"A report takes a list of checks, and {type(check).__name__} is not one.")
        key, table, kind = f"check-{index}", check.table, KINDS[check.name]
        images |= {key: image} if (image := picture(check)) else {}
        table = table.sort_values(["flagged", "z"], ascending=False) if check.name == "misfit" else table
        shown = table.head(MOST_CHECKS).reset_index(allow_duplicates=True)
        words = {name: name if check.name == "confusion" else name.replace("_", " ") for name in map(str, shown)}
        sections.append(
            {
                "key": key,
                "title": kind.title,
                "help": kind.help,
                "columns": [(words[str(name)], dtype.kind in "fi") for name, dtype in shown.dtypes.items()],
                "rows": [[_cell(value) for value in row] for row in shown.itertuples(index=False)],
                "more": len(table) - len(shown),
                "passed": check.passed,
                "verdict": check.verdict,
                "warnings": coded(check.warnings),
            }
        )
    return sections


def _cell(value: Any) -> str:
    return (
        ("yes" if value else "")
        if isinstance(value, bool)
        else number(value)
        if isinstance(value, float)
        else str(value)
    )


def _effects(tree: xr.DataTree, group: str) -> list[Any]:
    rows: list[Any] = tables.effects(tree, group).reset_index().to_dict("records")
    for row in rows:
        quantity, share = row.get("quantity", "typical"), row["p_positive"]
        words = QUANTITIES.get(quantity, quantity.replace("sd over", "SD between values of"))
        row["what"] = ", ".join(filter(None, [row["contrast"], words])) or "typical person"
        row["chance"] = (
            "" if math.isnan(share) else "> 0.999" if share > 0.999 else "< 0.001" if share < 0.001 else f"{share:.3f}"
        )
    return rows


def _diagnostics(tree: xr.DataTree) -> list[tuple[list[str], list[tuple[Any, list[Any]]]]]:
    """The method's diagnostics as tables that are narrow enough for the page: headings, and each person's row."""
    people = list(zip(tables.people_of(tree), tables.about(tree, "diagnostics"), strict=False))
    names, found = list(dict.fromkeys(name for _, own in people for name in own)), []
    for start in range(0, len(names), MOST_COLUMNS):
        some = names[start : start + MOST_COLUMNS]
        rows = [(person, [own.get(name, "") for name in some]) for person, own in people if set(some) & set(own)]
        found.append((some, rows))
    return found


def _failures(tree: xr.DataTree) -> list[dict[str, Any]]:
    """The first failed simulations, with their parameters in one cell."""
    if "failures" not in tree:
        return []
    table = tree["failures"].to_dataset().to_dataframe().head(MOST_FAILURES)
    others = table.filter(["participant", "simulation_seed", "simulation_index", "failure_cause"])
    values = table.drop(columns=others.columns).to_dict("records")
    words = [", ".join(f"{name} = {number(value)}" for name, value in row.items()) for row in values]
    rows: list[Any] = others.assign(parameters=words).to_dict("records")
    return rows


def _cells(tree: xr.DataTree) -> list[Any]:
    """Each cell's mean, for a population or for one person."""
    table = tables.labelled_rows(tree, "cells")
    rows: list[Any] = [] if "participant" in table else table.to_dict("records")
    for row in rows:
        row["what"] = ", ".join(f"{column} = {level}" for column, level in json.loads(row["cell"]).items())
    return rows


def _effect_images(tree: xr.DataTree) -> dict[str, bytes]:
    images = {}
    for group in {"population" if "population" in tree else "contrasts"} & set(tree.children):
        array = tree[group].dataset["value"]
        labels = [
            with_unit(f"{name}: {words}" if words else name, unit)
            for name, words, unit in zip(*(array[it].values for it in ("parameter", "contrast", "unit")), strict=True)
        ]
        if "participant" in array.dims:
            table = (
                tables.effects(tree, group)
                .reset_index()
                .rename(columns={"mean": "estimate", "5%": "low", "95%": "high"})
            )
            images[group] = plots.png(plots.intervals(table.assign(label=np.resize(labels, len(table)))))
        else:
            rows = np.flatnonzero(array["quantity"] == "typical") if "quantity" in array.coords else range(len(labels))
            differences = [labels[row] for row in rows if array["contrast"].values[row]]
            if draws := {labels[row]: array.values[..., row] for row in rows}:
                images[group] = plots.png(plots.effects(draws, differences))
    return images


def _images(figures: Figures) -> dict[str, bytes]:
    """Each kind of plot that applies, but for those that would only repeat a table or show one person of many."""
    tree = figures.tree
    left_out = {
        "forest": not figures.several,
        "trace": figures.several and "population" not in tree,
        # A learner's behaviour follows what it has seen, more than the designs.
        "psychometric": not tree.attrs.get("independent_trials", 1),
    }
    drawings = figures.applicable([kind for kind in EVERY_KIND if not left_out.get(kind)])
    images = {kind: plots.png(draw()) for kind, draw in drawings.items()}
    if histories := [history for history in tables.about(tree, "history")[:MOST_CURVES] if len(history) > 1]:
        images["progress"] = plots.png(plots.progress(histories))
    return images
