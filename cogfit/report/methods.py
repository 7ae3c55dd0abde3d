"""A fit's methods paragraph. Every sentence is made from what the fit recorded."""

from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from cogfit.diagnostics import stored
from cogfit.errors import counted, listed
from cogfit.report import tables

LIBRARIES = {"jax": "JAX", "numpyro": "NumPyro", "numpy": "NumPy", "scipy": "SciPy", "arviz-base": "ArviZ"}
ABOUT_THE_FIT = ("Simulations", "Failed", "Highest R-hat")
"""Among each data set's diagnostics, those that other sentences give."""


def paragraph(tree: xr.DataTree) -> str:
    """Return the text of `Fit.methods`."""
    parts = _data, _agent, _formulas, _priors, _method, _draws, _diagnostics, _predictions, _warnings, _software, _call
    return " ".join(sentence for part in parts if (sentence := part(tree)))


def _optional(tree: xr.DataTree, name: str) -> Any:
    return tables.about(tree, name) if name in tree.attrs else {}


def _data(tree: xr.DataTree) -> str:
    model, people = f"the model \u201c{tree.attrs['model']}\u201d", len(tables.people_of(tree))
    if options := _optional(tree, "options"):
        model += f" (with {', '.join(f'{name} = {value}' for name, value in options.items())})"
    if "observed_data" not in tree:
        return f"There were no trials, so these are the priors of {model}."
    sizes = tree["constant_data"].sizes
    count = next(iter(sizes.values()))
    data = counted(count, "summary statistic" if "entry" in sizes else "trial")
    if "population" in tree and people == 1:
        return f"We fitted {model} hierarchically to {data} of a sample of participants."
    if "population" in tree:
        return f"We fitted {model} hierarchically to {data} from {people:,} participants."
    if people > 1:
        return f"We fitted {model} to {data} from {people:,} participants, with parameters for each."
    pooled = ", pooled over participants" if tree.attrs.get("pooled") else ""
    return f"We fitted {model} to {data}{pooled}, with one set of parameters."


def _agent(tree: xr.DataTree) -> str:
    return tree.attrs.get("user_policy", "")


def _formulas(tree: xr.DataTree) -> str:
    if formulas := _optional(tree, "regression").get("formulas"):
        return (
            f"Parameters followed the formula{'s' if len(formulas) > 1 else ''} {'; '.join(formulas)}. Effects were "
            "added on the scale of the link function named, or else on the parameter's unconstrained scale."
        )
    return (
        "Names with ~ are effects of a formula, on the parameter's unconstrained scale." if "contrasts" in tree else ""
    )


def _priors(tree: xr.DataTree) -> str:
    units = {name: f" {unit}" for name, unit in tables.about(tree, "units").items()}
    priors = tables.about(tree, "priors") | _optional(tree, "between")
    whose = " of the typical participant's parameters" if "population" in tree else ""
    stated = "; ".join(f"{name}: {prior}{units.get(name, '')}" for name, prior in priors.items())
    drawn = tree["shared"].data_vars if "shared" in tree else ()
    fixed = [
        f"{name} at {_number(value)}{units.get(name, '')}"
        for name, value in tables.about(tree, "fixed").items()
        if name not in drawn and name not in priors
    ]
    return f"The priors{whose} were {stated}." + (f" We fixed {listed(fixed, len(fixed))}." if fixed else "")


def _method(tree: xr.DataTree) -> str:
    if "observed_data" not in tree:
        return ""
    learned = (
        f" The likelihood was learned by a neural network. {tree.attrs['learned']}" if tree.attrs.get("learned") else ""
    )
    if description := tree.attrs.get("description"):
        return description + learned
    settings = [f"{name} = {value}" for name, value in tables.about(tree, "settings").items() if value is not None]
    stated = f" ({', '.join(settings)})" if settings else ""
    return f"The posterior was estimated by the method {tree.attrs['method']}{stated}.{learned}"


def _draws(tree: xr.DataTree) -> str:
    sizes = tree["posterior"].sizes
    if "observed_data" not in tree:
        return ""
    if sizes["chain"] == 1:
        return f"We kept {sizes['draw']:,} posterior draws{' for each participant' if 'participant' in sizes else ''}."
    others = [tables.effects(tree, "population"), tables.labelled_rows(tree, "correlations")]
    rows = [table for table in (tables.summary(tree), *others) if len(table)]
    r_hat, ess = (np.concatenate([table[name].dropna() for table in rows]) for name in ("r_hat", "ess"))
    kept = f"We kept {sizes['draw']:,} draws from each of {sizes['chain']} chains."
    if not len(r_hat):
        return kept
    # Each is rounded away from the flattering side.
    highest, lowest = np.ceil(1000 * r_hat.max()) / 1000, np.floor(ess.min())
    text = f"{kept} Over all parameters, R-hat was at most {highest:.3f}, and the bulk effective sample size at least "
    text += f"{lowest:,.0f}."
    if "sample_stats" in tree and "diverging" in tree["sample_stats"]:
        text += f" The sampler had {counted(int(tree['sample_stats']['diverging'].sum()), 'divergent transition')}."
    return text


def _diagnostics(tree: xr.DataTree) -> str:
    """Each number that the method reported, or its range over people; and its words, unless it describes itself."""
    people, parts = tables.about(tree, "diagnostics"), []
    for name in dict.fromkeys(name for own in people for name in own if name not in ABOUT_THE_FIT):
        values = [own[name] for own in people if name in own]
        if all(isinstance(value, int | float) for value in values):
            ends = dict.fromkeys(map(_number, (min(values), max(values))))
            some = f" (for {counted(len(values), 'participant')})" if len(values) < len(people) else ""
            parts.append(f"{name}: {' to '.join(ends)}{some}")
        elif "description" not in tree.attrs and len(words := Counter(map(str, values))) <= 3:
            parts.append(f"{name}: {' or '.join(words)}")
    text = f"The method's diagnostics were as follows. {'; '.join(parts)}." if parts else ""
    if failed := sum(own.get("Failed", 0) for own in people):
        text += (
            f" {counted(failed, 'simulation or evaluation', 'simulations or evaluations')} failed and were left out."
        )
    return text.strip()


def _predictions(tree: xr.DataTree) -> str:
    table = tables.predictions(tree).dropna(subset="observed")
    if table.empty:
        return ""
    checked = f"A posterior predictive check of {counted(table['measure'].nunique(), 'measure')}"
    shared = [it.details["worst"] for it in stored.of_fit(tree.attrs) if it.details.get("shared")]
    missed, found = table[table["missed"]], []
    if shared:
        measures = listed(dict.fromkeys(summary["measure"] for summary in shared[0]))
        found.append(f"a misfit that participants shared, in {measures}")
    if len(missed):
        whose = f" for {counted(missed['participant'].nunique(), 'participant')}" if "participant" in missed else ""
        found.append(f"a misfit{whose} in {listed(missed['measure'].str.removeprefix('misfit in ').unique(), 5)}")
    return f"{checked} found {', and '.join(found) or 'no misfit'}."


def _warnings(tree: xr.DataTree) -> str:
    others = [warning for warning in stored.as_read(tree.attrs) if warning.code not in ("misfit", "no_trials")]
    return " ".join(["The software warned as follows.", *others]) if others else ""


def _software(tree: xr.DataTree) -> str:
    versions = tables.about(tree, "versions")
    libraries = ", ".join(f"{LIBRARIES.get(name, name)} {it}" for name, it in versions.items() if name != "cogfit")
    return f"We used cogfit {versions['cogfit']}, with {libraries}."


def _call(tree: xr.DataTree) -> str:
    command = f"The command was: {tree.attrs['command']}" if "command" in tree.attrs else ""
    if "call" not in tree.attrs:
        return command or f"The random seed was {tree.attrs['seed']}."
    call = f"With that model and those data, this call repeats the fit: {tree.attrs['call']}"
    return f"{call}. {command}" if command else call


def _number(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_number, value))}]"
    return f"{value:,.0f}" if abs(value) >= 1000 and value % 1 == 0 else f"{value:g}"
