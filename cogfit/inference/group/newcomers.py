"""What a group fit keeps to be compared by simulation: for each person, new people to stand in their place."""

import numpy as np
import xarray as xr
from scipy import special

from cogfit.data.dataset import Dataset
from cogfit.inference.group.sampling import Sampled
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns, Schedule

NEWCOMERS, MOST_PEOPLE = 512, 300
FLAGS = "fresh", "lost", "scored"


def newcomers_group(sampled: Sampled) -> dict[str, xr.Dataset]:
    """Return the group `newcomers`, with each person's trials, unless there are too many people or only tables.

    A person's newcomers come from the population that the others' data give, by truncated importance sampling
    (Ionides, 2008). They have that person's value of any column that differs between people.
    """
    population, rng = sampled.population, np.random.default_rng(0)
    hierarchy, structure = population.hierarchy, population.hierarchy.structure
    if len(hierarchy.datasets) > MOST_PEOPLE or hierarchy.datasets[0].entries:
        return {}
    draws = {
        name: np.concatenate(population.draws[name][:, sampled.places]) for name in ("typical", "root 0", "shares")
    }
    weights = special.softmax(-np.concatenate(sampled.integrated), axis=0)
    weights, points = np.minimum(weights, len(weights) ** -0.5), []
    for person, own in enumerate(weights.T):
        rows = rng.choice(len(own), NEWCOMERS, p=own / own.sum())
        deviations = np.matvec(draws["root 0"][rows], rng.standard_normal((NEWCOMERS, len(structure.blocks))))
        expected = structure.offsets[person] + draws["typical"][rows] @ structure.slopes[person].T
        logits = np.log(draws["shares"][rows]) @ structure.kinds.values.T
        kinds = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        points.append(structure.points(expected + deviations @ structure.loadings.T, kinds))
    arrays = {}
    for name, values in hierarchy.own.priors.from_points(np.concatenate(points)).items():
        axes = [f"parameter {name} {axis}" for axis in range(1, values.ndim)]
        arrays[f"parameter {name}"] = (
            ["person", "set", *axes],
            values.reshape(len(points), NEWCOMERS, *values.shape[1:]),
        )
    for name, values in population.item_effects.items():
        arrays[f"items {name}"] = [f"items {name} 0"], values.mean(axis=(0, 1))
    each = [_columns(person, dataset) for person, dataset in enumerate(hierarchy.datasets)]
    for name, first in each[0].items():
        axes = [f"{name} {axis}" for axis in range(1, first.ndim)]
        arrays[name] = ["step", *axes], np.concatenate([columns[name] for columns in each])
    return {"newcomers": xr.Dataset(arrays)}


def newcomers_of(tree: xr.DataTree, person: int) -> tuple[Dataset, Params]:
    """Return a person's data set, and the parameters of their newcomers along the first axis."""
    stored = tree["newcomers"].dataset
    steps = stored["whose"].values == person

    def part(prefix: str) -> Columns:
        names = [str(name) for name in stored.data_vars if str(name).startswith(prefix)]
        return {name.removeprefix(prefix): stored[name].values for name in names}

    designs, outcomes = ({name: it[steps] for name, it in part(prefix).items()} for prefix in ("design ", "outcome "))
    fresh, lost, scored = (stored[name].values[steps] > 0 for name in FLAGS)
    schedule, order = Schedule(designs, fresh, lost, np.zeros(len(fresh), int)), stored["order"].values[steps]
    params = {name: values[person] for name, values in part("parameter ").items()}
    params |= {name: np.tile(values, (NEWCOMERS, 1)) for name, values in part("items ").items()}
    return Dataset(person, schedule, outcomes, scored, order + 1, order=order), params


def _columns(person: int, dataset: Dataset) -> Columns:
    schedule, trials = dataset.schedule, dataset.schedule.trials
    flags = schedule.fresh, schedule.lost, dataset.scored
    return {
        **{f"design {name}": codes for name, codes in schedule.designs.items()},
        **{f"outcome {name}": codes for name, codes in dataset.outcomes.items()},
        **{name: flag.astype(np.int8) for name, flag in zip(FLAGS, flags, strict=True)},
        "whose": np.full(trials, person),
        "order": np.arange(trials) if dataset.order is None else dataset.order,
    }
