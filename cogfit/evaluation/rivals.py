"""`compare_models`: which of several fitted models predicts the same data best."""

import json
import warnings
from collections.abc import Mapping
from typing import Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning, listed, one_of
from cogfit.evaluation.loo import Predicted, predicted
from cogfit.inference.result import Fit
from cogfit.report import tables
from cogfit.report.check import Check

LeaveOut = Literal["auto", "trials", "blocks", "people"]
UNSOUND = {
    "not_converged",
    "participant_not_converged",
    "missed_mode",
    "many_modes",
    "particles_stuck",
    "likelihood_mismatch",
    "other",
}
"""Warnings that put a fit's draws or its likelihood in doubt. One from a user's own method, "other", may do so."""
FEWEST_BLOCKS, FEWEST_PEOPLE = 4, 5


def compare_models(fits: Mapping[str, Fit], leave_out: LeaveOut = "auto") -> Check:
    """Rank fits of the same data by their expected log predictive density (elpd). The best is the table's first row.

    Args:
        fits: by the models' names. Their parameters may be unrelated. Each needs a likelihood, exact or learned, unless
            all are group fits. Those are then compared by how well they predict each person's summary statistics.
        leave_out: what is held out and predicted. By default trials, if every model's are independent; or else blocks,
            if the models' states start again in each; or else whole people. It is people too if the models differ in an
            effect between them.

    Returns:
        A `Check`, which passes if one model is clearly best. Its `table` has each model's `elpd`, how far it is
        `behind` the best, and the `se` of that difference. Its `details` have each participant's elpd.

    Example:
        >>> model = cogfit.catalog.retention()
        >>> trials = model.simulate({"a": 0.9, "b": 0.6}, trials=400)
        >>> models = {"forgetting": model, "hardly any": model.fix(b=0.01)}
        >>> fits = {name: cogfit.fit(rival, trials, verbose=False) for name, rival in models.items()}
        >>> cogfit.compare_models(fits).table.index[0]
        'forgetting'
    """
    unit, found = held_out(fits, leave_out)
    by_person = pd.DataFrame({name: np.bincount(it.person, it.elpd * it.counts) for name, it in found.items()})
    by_person.index = pd.Index(tables.people_of(next(iter(fits.values())).tree), name="participant")
    names = list(by_person.sum().sort_values(ascending=False, kind="stable").index)
    table = pd.DataFrame({"elpd": by_person.sum(), "behind": by_person.sum().max() - by_person.sum()}).loc[names]
    table["se"] = [_error(found[names[0]], found[name]) for name in names]
    if len(by_person) > 1:
        table["people_best"] = by_person.idxmax(axis=1).value_counts().reindex(names, fill_value=0)
    table["doubted"] = [int(found[name].doubted.sum()) for name in names]
    close = [name for name in names[1:] if not table["behind"][name] > np.fmax(2 * table["se"][name], 4)]
    rival = close[0] if close else names[1]
    margin = f"{table['behind'][rival]:,.1f}" + f" ± {table['se'][rival]:,.1f}" * bool(np.isfinite(table["se"][rival]))
    verdict = f"{names[0]} predicts held-out {unit} best, ahead of {rival} by {margin} in log density."
    verdict += f" That is too little to rule out {listed(close)}." if close else ""
    doubts = [
        Diagnostic("high_pareto_k", model=name, count=count, total=len(found[name].elpd), unit=unit)
        for name, count in zip(names, table["doubted"], strict=True)
        if count > 0.01 * len(found[name].elpd)
    ]
    for name, fit in fits.items():
        if codes := sorted(UNSOUND.intersection(warning.code for warning in fit.warnings)):
            doubts.append(Diagnostic("unsound_fit", model=name, codes=codes))
    for doubt in doubts:
        warnings.warn(doubt, CogfitWarning, stacklevel=2)
    return Check("models", not close, verdict, table.rename_axis("model"), by_person, [*doubts])


def held_out(fits: Mapping[str, Fit], leave_out: str) -> tuple[str, dict[str, Predicted]]:
    """What is left out, and how well each fit predicts it."""
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(it, Fit) for it in fits.values()):
        raise CogfitError("Give at least two fits by name, as in {'power': first, 'exponential': second}.")
    one_of("leave_out", leave_out, get_args(LeaveOut))
    trees = {name: fit.tree for name, fit in fits.items()}
    _check_comparable(trees)
    if without := [name for name, tree in trees.items() if "likelihood_units" not in tree]:
        if leave_out not in ("auto", "people"):
            raise CogfitError(f"{listed(without)} has no likelihood of each trial, so only people can be left out.")
        from cogfit.evaluation.by_simulation import predicted_by_simulation  # It imports the group sampler.

        return "people's summary statistics", predicted_by_simulation(fits)
    dependent = [name for name, tree in trees.items() if not tree.attrs["independent_trials"]]
    blocks = [trees[name]["likelihood_units"].dataset["block"].values for name in dependent]
    person = next(iter(trees.values()))["likelihood_units"].dataset["person"].values
    shared = bool(blocks) and all(np.array_equal(np.diff(it) != 0, np.diff(blocks[0]) != 0) for it in blocks)
    if leave_out == "auto":
        enough = shared and pd.Series(blocks[0]).groupby(person).nunique().median() >= FEWEST_BLOCKS
        leave_out = "blocks" if enough else "people" if dependent else "trials"
        # A person's own parameter takes up a difference between groups, so only a new person can show it.
        between = {frozenset(json.loads(tree.attrs.get("between", "{}"))) for tree in trees.values()}
        leave_out = "people" if len(between) > 1 else leave_out
    if leave_out == "people" and (joint := [name for name in trees if "person_log_likelihood" not in trees[name]]):
        raise CogfitError(f"The people of {listed(joint)} were fitted with other tasks, so leave out trials or blocks.")
    if leave_out == "trials" and dependent:
        raise CogfitError(f"The trials of {listed(dependent)} depend on each other, so leave out blocks or people.")
    if leave_out == "blocks" and not shared:
        raise CogfitError("To leave out blocks, every model with a state must start it again at the same trials.")
    return leave_out, {name: predicted(tree, leave_out, blocks[0] if blocks else None) for name, tree in trees.items()}


def _check_comparable(trees: Mapping[str, xr.DataTree]) -> None:
    for name, tree in trees.items():
        if "likelihood_units" not in tree and "newcomers" not in tree:
            raise CogfitError(
                f"The fit of {name} holds no likelihood to compare by. Fit it again with Exact or Group. A simulator "
                "gets a likelihood from cogfit.learn_likelihood, or --learn. Or fit cogfit.one_of the models, which "
                "needs none."
            )
        if tree.attrs["pooled"]:
            raise CogfitError(f"The fit of {name} pools people, whose trials are not independent. Fit with Group().")
    (first, one), *others = trees.items()
    for name, other in others:
        seen, also = (tree["observed_data"].dataset for tree in (one, other))
        if set(seen) != set(also):
            difference = f"one is of {listed(seen)}, and the other of {listed(also)}"
        elif tables.people_of(one) != tables.people_of(other) or any(seen[it].shape != also[it].shape for it in seen):
            difference = "they have different people, or different numbers of trials"
        elif changed := [it for it in seen if not _same(seen[it], also[it])]:
            difference = f"their {listed(changed)} differs, in its values or its unit"
        else:
            continue
        raise CogfitError(f"The fits of {first} and {name} are not of the same data: {difference}.")


def _same(first: xr.DataArray, second: xr.DataArray) -> bool:
    """Two models may code the same responses differently, so whole numbers need only correspond one to one."""
    if first.dtype.kind == second.dtype.kind == "i":
        pairs = np.unique(np.column_stack([first.values.ravel(), second.values.ravel()]), axis=0)
        return len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1]))
    return np.allclose(first.values, second.values, rtol=1e-9, atol=0, equal_nan=True)


def _error(best: Predicted, other: Predicted) -> float:
    """The standard error of the difference: over the units or over people, whichever is the larger."""
    differences, count = best.elpd - other.elpd, best.counts
    if len(differences) < 2:
        return 0.0 if best is other else np.nan
    spread = np.average((differences - np.average(differences, weights=count)) ** 2, weights=count)
    people = np.bincount(best.person, differences * count)
    across = len(people) * people.var(ddof=1) if len(people) >= FEWEST_PEOPLE else 0.0
    return float(np.sqrt(max(spread * count.sum() ** 2 / (count.sum() - 1), across)))
