"""A fit's report: one HTML file that needs nothing else."""

import base64
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from cogfit.report import plots, tables
from cogfit.storage.atomic import PathLike, replacing

MOST_CURVES = 60
MOST_CHECKS = 300
MOST_FAILURES = 10


def write_report(tree: xr.DataTree, path: PathLike) -> None:
    """Render the report and write it atomically."""
    people = tables.people_of(tree)
    summary = tables.summary(tree).reset_index().rename(columns={"5%": "low", "95%": "high"})
    summary["label"] = list(map(_with_unit, summary["parameter"], summary["unit"]))
    checks = tables.predictions(tree)
    checks["label"] = list(map(_with_unit, checks["measure"], checks["unit"]))
    with drawing():
        images = _images(tree, people, summary, checks)
    shown = checks if len(people) == 1 else checks[checks["missed"]]
    failures = (
        tree["failures"].to_dataset().to_dataframe().head(MOST_FAILURES) if "failures" in tree else pd.DataFrame()
    )
    diagnostics = pd.DataFrame(tables.about(tree, "diagnostics"), dtype=object).fillna("")
    render(
        "fit.html",
        path,
        images,
        attrs=tree.attrs,
        people=people,
        several=len(people) > 1,
        estimates=summary.to_dict("records"),
        checks=shown.head(MOST_CHECKS).to_dict("records"),
        more_checks=max(0, len(shown) - MOST_CHECKS),
        diagnostics=diagnostics.to_dict("records"),
        failures=failures.to_dict("records"),
        cut=summary["parameter"].nunique() > plots.MOST_PAIRED
        or checks["label"].nunique() > plots.MOST_PANELS
        or len(people) > MOST_CURVES,
        **{
            name: tables.about(tree, name)
            for name in ("warnings", "notes", "priors", "fixed", "units", "settings", "versions")
        },
    )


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
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8")


def number(value: float, uncertainty: float | None = None) -> str:
    """A number to the second digit of its uncertainty, or else to three digits."""
    if not math.isfinite(value):
        return ""
    size, digits = (uncertainty, 2) if uncertainty and math.isfinite(uncertainty) else (abs(value), 3)
    decimals = digits - 1 - math.floor(math.log10(size)) if size else 0
    return f"{value:,.{max(decimals, 0)}f}" if decimals < 9 and abs(value) < 1e12 else f"{value:.4g}"


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _images(tree: xr.DataTree, people: list[Any], summary: pd.DataFrame, checks: pd.DataFrame) -> dict[str, bytes]:
    def draws(group: str, person: Any = None) -> dict[str, np.ndarray]:
        return {_with_unit(name, unit): values for name, unit, values in tables.elements(tree, group, person)}

    posteriors = [draws("posterior", person) for person in people[:MOST_CURVES]]
    images = {"densities": plots.densities(draws("prior"), posteriors)}
    if len(people) == 1:
        images |= {"predicted": plots.predicted(checks)} if len(checks) else {}
        paired = posteriors[0]
        if tree["posterior"].sizes["chain"] > 1:
            images["traces"] = plots.traces(paired)
    else:
        images["intervals"] = plots.intervals(summary)
        images["predicted"] = plots.agreement(checks.dropna(subset="observed"))
        paired = {str(label): rows["estimate"].to_numpy() for label, rows in summary.groupby("label", sort=False)}
    paired = {name: values for name, values in paired.items() if np.ptp(values) > 0}
    if len(paired) > 1:
        images["pairs"] = plots.pairs(paired)
    if histories := [history for history in tables.about(tree, "history")[:MOST_CURVES] if len(history) > 1]:
        images["progress"] = plots.progress(histories)
    return images
