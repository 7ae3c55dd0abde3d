"""Each kind of plot that a fit has, by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from cogfit.errors import CogfitError, listed, suggestion
from cogfit.report import behaviour, plots, probabilities, tables
from cogfit.report.charts import Panel, chart
from cogfit.report.tables import with_unit
from cogfit.report.trials import Choices, NotApplicable, Trials

MOST_CURVES = 60
BEHAVIOUR: dict[str, Callable[[Trials, Choices], list[Panel]]] = {
    "distribution": behaviour.distribution,
    "quantile_probability": behaviour.quantile_probability,
    "delta": behaviour.delta,
    "conditional_accuracy": behaviour.conditional_accuracy,
    "learning": behaviour.learning,
    "psychometric": behaviour.psychometric,
}
KINDS = (*BEHAVIOUR, "predicted", "forest", "posterior", "pairs", "trace")

Drawing = Callable[[], Figure]


def plot(tree: xr.DataTree, kind: str, participant: Any, parameters: Sequence[str], choices: Choices) -> Figure:
    """Return the figure of `Fit.plot`."""
    tree = tree if participant is None else _alone(tree, participant)
    figures, name = Figures(tree, parameters, choices), str(kind).lower().replace("-", "_").replace(" ", "_")
    if name not in KINDS:
        others = listed(Figures(tree).applicable())
        raise CogfitError(f"There is no plot {kind!r}.{suggestion(name, KINDS)} This fit has: {others}.")
    try:
        drawing = figures.prepared(name)
    except NotApplicable as reason:
        others = listed(Figures(tree).applicable())
        raise CogfitError(f"The {name} plot does not apply, since {reason}. This fit has: {others}.") from None
    with plots.styled():
        return drawing()


def _alone(tree: xr.DataTree, participant: Any) -> xr.DataTree:
    own = tables.of_participant(tree, participant)
    return own.drop_nodes("population") if "population" in own else own


class Figures:
    """A fit's plots. Preparing one is quick, and says whether it applies; drawing it is slow."""

    def __init__(self, tree: xr.DataTree, parameters: Sequence[str] = (), choices: Choices | None = None) -> None:
        self.tree, self.choices, self.parameters = tree, choices or Choices(), tuple(parameters)
        self.several = len(tables.people_of(tree)) > 1
        known = [*tables.about(tree, "priors"), *(name for name, _, _ in tables.everyone(tree, "point_estimate"))]
        for name in self.parameters:
            if name not in known:
                raise CogfitError(f"This fit has no parameter {name!r}. It has: {listed(dict.fromkeys(known))}.")

    def prepared(self, kind: str) -> Drawing:
        """Return the function that draws a kind of plot, or raise `NotApplicable`."""
        if kind in BEHAVIOUR:
            return partial(chart, BEHAVIOUR[kind](self._trials, self.choices))
        return getattr(self, f"_{kind}")()

    def applicable(self, kinds: Sequence[str] = KINDS) -> dict[str, Drawing]:
        """Return the function that draws each of these kinds that applies."""
        found = {}
        for kind in kinds:
            with suppress(NotApplicable):
                found[kind] = self.prepared(kind)
        return found

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The fit's summary, with the columns low, high and label, and without a `one_of`'s choice of member."""
        table = tables.summary(self.tree).reset_index().rename(columns={"5%": "low", "95%": "high"})
        table = table[~table["parameter"].isin(["model"] if probabilities.members(self.tree) else [])]
        return table.assign(label=list(map(with_unit, table["parameter"], table["unit"])))

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The fit's predictions, with the column label."""
        table = tables.predictions(self.tree)
        return table.assign(label=list(map(with_unit, table["measure"], table["unit"])))

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self.tree)

    def _is_wanted(self, name: str) -> bool:
        return not self.parameters or name in self.parameters or name.rpartition("[")[0] in self.parameters

    def _continuous(self, group: str) -> list[dict[str, np.ndarray]]:
        """The first people's draws of each continuous parameter, shaped (chain, draw)."""
        discrete = probabilities.discrete_names(self.tree)
        found = {
            with_unit(name, unit): values[:MOST_CURVES]
            for name, unit, values in tables.everyone(self.tree, group)
            if name not in discrete and self._is_wanted(name)
        }
        if not found:
            raise NotApplicable("no parameter is continuous. See fit.probabilities()")
        return [dict(zip(found, person, strict=True)) for person in zip(*found.values(), strict=True)]

    def _typical(self) -> Iterator[tuple[str, np.ndarray]]:
        """The label of each of a population's typical values, with its draws shaped (chain, draw)."""
        if "population" not in self.tree:
            return
        array = self.tree["population"].dataset["value"]
        labels = zip(*(array[it].values for it in ("parameter", "contrast", "quantity", "unit")), strict=True)
        for row, (name, contrast, quantity, unit) in enumerate(labels):
            if quantity == "typical" and self._is_wanted(name):
                yield with_unit(f"{name}: {contrast}" if contrast else name, unit), array.values[..., row]

    def _predicted(self) -> Drawing:
        checks = self.checks.dropna(subset="observed") if self.several else self.checks
        if checks.empty:
            raise NotApplicable("the fit has no trials")
        return partial(plots.agreement if self.several else plots.predicted, checks)

    def _forest(self) -> Drawing:
        table = self.summary[self.summary["parameter"].map(self._is_wanted).astype(bool)]
        if table.empty:
            raise NotApplicable("the fit has only probabilities of models. See fit.probabilities()")
        typical = dict(self._typical())
        return partial(plots.intervals, table if self.several else table.assign(participant=""), typical)

    def _posterior(self) -> Drawing:
        return partial(plots.densities, self._continuous("prior")[0], self._continuous("posterior"))

    def _pairs(self) -> Drawing:
        values = self._continuous("posterior")[0]
        if self.several:
            estimates = self.summary.groupby("label", sort=False)["estimate"]
            values = {label: estimates.get_group(label).to_numpy() for label in values}
        values = {name: it for name, it in values.items() if np.ptp(it) > 0}
        if len(values) < 2:
            raise NotApplicable("it needs two continuous parameters")
        return partial(plots.pairs, values)

    def _trace(self) -> Drawing:
        if self.tree["posterior"].sizes["chain"] == 1:
            raise NotApplicable("the draws are not Markov chains, and so have no order")
        if typical := {f"typical {label}": draws for label, draws in self._typical()}:
            return partial(plots.traces, typical)
        chains = self._continuous("posterior")[0]
        if self.several:
            worst = self.summary["participant"].iloc[self.summary["r_hat"].fillna(0).argmax()]
            own = Figures(tables.of_participant(self.tree, worst), self.parameters)._continuous("posterior")[0]
            chains = {f"{label}, participant {plots.shortened(worst, 16)}": draws for label, draws in own.items()}
        return partial(plots.traces, chains)
