"""Checks of the priors: whether they allow the data, and how much the answers lean on them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cogfit.checks.surprises import fit_tree
from cogfit.data.dataset import Dataset
from cogfit.data.defaults import default_statistics
from cogfit.data.reading import with_data
from cogfit.data.summaries import from_statistics, summaries_of
from cogfit.errors import CogfitError, checked_seed, listed, whole_number
from cogfit.inference.predictive import FALSE_ALARMS, compare
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel, check_model
from cogfit.model.format_1 import prior_1
from cogfit.model.priors import scalars
from cogfit.model.structure import prior_structure, same
from cogfit.report import tables
from cogfit.report.check import Check
from cogfit.simulation.simulator import Simulator

SIMULATIONS, TOLERATED = 200, 0.1
SENSITIVE = 0.25
"""An estimate leans on the priors if doubling their weight moves it by this many posterior SDs."""


def prior_predictive(model: BaseModel, data: Any, *, participants: int = 40, seed: int = 0, **options: Any) -> Check:
    """Simulate the data's own trials 200 times from the priors, and see whether the data are among the results.

    Args:
        participants: the most people to check, evenly spaced through the data.
        options: how to read the data; see `ReadOptions`.

    Returns:
        A `Check`, whose `table` has each summary statistic's observed range, its range under the priors, and how many
        values lie `beyond` that.
    """
    check_model(model)
    model, data = with_data(model, data, options)
    datasets, rng = data.datasets, np.random.default_rng(checked_seed(seed))
    some = datasets[:: -(-len(datasets) // whole_number("participants", participants, 1, 10_000))]
    details = pd.concat([_from_the_prior(model, dataset, rng) for dataset in some], ignore_index=True)
    table = details.groupby("measure", sort=False).agg(
        lowest=("observed", "min"), highest=("observed", "max"), prior_low=("low", "min"), prior_high=("high", "max")
    )
    table["beyond"] = details.groupby("measure", sort=False)["missed"].sum()
    people = details["participant"][details["missed"]].unique()
    whose = f" for {len(people)} of {len(some)} people" * (len(some) > 1)
    verdict = (
        f"The data lie beyond all that the priors produce{whose}, in: {listed(table.index[table['beyond'] > 0])}."
        if len(people)
        else "Every summary of the data is among those that the priors produce."
    )
    return Check("prior_predictive", len(people) <= TOLERATED * len(some), verdict, table, details)


def prior_sensitivity(model: BaseModel, fit: Fit) -> Check:
    """How far each estimate would move if the priors had twice their weight, or half, in posterior SDs.

    This is power-scaling (Kallioinen et al., 2024) to first order, so nothing is refitted. For a group fit it concerns
    the population.

    Returns:
        A `Check`, whose `table` has each parameter's shift, or for several people its median and largest size.
    """
    check_model(model)
    tree = fit_tree(fit)
    model = model.with_options(tables.about(tree, "options") if "options" in tree.attrs else {})
    if not _same_priors(model, tree):
        raise CogfitError("This fit was made under other priors. With vary=, give the model that cogfit.vary makes.")
    if "population" in tree:
        population = tree["population"].dataset
        labels = [
            " ".join(filter(None, row))
            for row in zip(*(population[it].values for it in ("quantity", "parameter", "contrast")), strict=True)
        ]
        people = [
            (
                None,
                dict(zip(labels, population["value"].values.reshape(-1, len(labels)).T, strict=True)),
                population["log_prior"].values.ravel(),
            )
        ]
    else:
        people = []
        for person in tables.people_of(tree):
            own = tree["posterior"].dataset.sel({} if person is None else {"participant": person})
            draws = {name: own[name].values.reshape(-1, *shape) for name, shape in model.priors.shapes.items()}
            people.append((person, scalars(draws), model.priors.log_density(model.priors.to_points(draws))))
    details = pd.DataFrame(
        [(person, name, _shift(draws, density)) for person, own, density in people for name, draws in own.items()],
        columns=["participant", "parameter", "shift"],
    )
    sizes = details["shift"].abs().groupby(details["parameter"], sort=False)
    table = pd.DataFrame({"median_shift": sizes.median(), "largest_shift": sizes.max()})
    table = table if len(people) > 1 else details.set_index("parameter")[["shift"]]
    leaning = table.index[table.iloc[:, 0].abs() > SENSITIVE]
    verdict = (
        f"These move by over {SENSITIVE} posterior SDs if the priors' weight is doubled or halved: {listed(leaning)}. "
        "Give the reasons for their priors."
        if len(leaning)
        else f"Doubling or halving the priors' weight moves no {'typical ' * (len(people) > 1)}estimate by over "
        f"{SENSITIVE} posterior SDs."
    )
    return Check("prior_sensitivity", not len(leaning), verdict, table, details)


def _shift(draws: np.ndarray, log_prior: np.ndarray) -> float:
    """A mean's slope in the prior's power is its covariance with the log prior. Doubling is a step of log 2."""
    usable = np.isfinite(log_prior)
    return float(np.log(2) * np.cov(draws[usable], log_prior[usable])[0, 1] / (draws.std() or 1.0))


def _from_the_prior(model: BaseModel, dataset: Dataset, rng: np.random.Generator) -> pd.DataFrame:
    simulator = Simulator(model, dataset.schedule, int(rng.integers(2**32)))
    outcomes, _ = simulator.outcomes(model.priors.sample(rng, SIMULATIONS))
    summaries = (
        summaries_of(model, dataset)
        if dataset.entries
        else from_statistics(dataset, default_statistics(model, dataset))
    )
    table = compare(summaries, outcomes, FALSE_ALARMS / len(summaries.names), rng)
    return pd.DataFrame(table).assign(participant=dataset.participant)


def _same_priors(model: BaseModel, tree: xr.DataTree) -> bool:
    if "prior_structure" in tree.attrs:
        now = {name: prior_structure(prior) for name, prior in model.priors.items()}
        return same(tables.about(tree, "prior_structure"), now)
    # A fit in version 1 of the format has only their text.
    then = tables.about(tree, "priors") | (tables.about(tree, "between") if "between" in tree.attrs else {})
    return then == {name: prior_1(prior) for name, prior in model.priors.items()}
