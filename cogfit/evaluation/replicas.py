"""A simulated study: people with known parameters, put through real people's trials or random ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cogfit.data.dataset import Data, Dataset
from cogfit.data.reading import with_data
from cogfit.errors import AdaptiveDataError, CogfitError, whole_number
from cogfit.inference.fitting import check_method, choose_method
from cogfit.inference.group.method import Group
from cogfit.inference.practice.plans import MOST_TRIALS, RANDOM_SESSIONS
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel, check_free, check_model
from cogfit.model.between_people import one_person
from cogfit.model.priors import Params
from cogfit.model.spaces import typed
from cogfit.simulation.failures import Failures
from cogfit.simulation.simulator import Simulator

MOST_PARTICIPANTS = 10_000


class Replica(NamedTuple):
    """Simulated data, with each person's true parameters and number. Those whose simulation failed are gone."""

    data: Data
    truth: Params
    people: np.ndarray


def sessions(
    model: BaseModel, data: Any, trials: int | None, options: Mapping[str, Any], seed: int
) -> tuple[BaseModel, list[Dataset]]:
    """The model of one person, and data sets whose trials simulated people get. Random ones have no outcomes."""
    check_model(model)
    if (data is None) == (trials is None):
        raise CogfitError("Give either the data whose trials to simulate, or a number of random ones as trials=.")
    if data is None:
        count = whole_number("trials", trials, 1, MOST_TRIALS)
        seeds = np.random.default_rng(seed).integers(2**32, size=RANDOM_SESSIONS if model.designs else 1)
        schedules = [model.schedule(model.random_designs(count, int(it))) for it in seeds]
        return model, [Dataset(None, it, {}, np.ones(count, bool), np.arange(count) + 1) for it in schedules]
    model, read = with_data(model, data, options)
    if read.aggregate or read.datasets[0].people > 1:
        raise CogfitError("This simulates people one by one, so it needs their trials, and not aggregates or a pool.")
    if read.adaptive:
        raise AdaptiveDataError(
            "These trials were chosen for each person from their answers, and would suit no simulated one. "
            "Give trials= "
            "for random ones, or put simulated people through the policy with cogfit.compare."
        )
    return one_person(model, [dataset.schedule for dataset in read.datasets]), list(read.datasets)


def replica(model: BaseModel, templates: list[Dataset], params: Params, seed: int) -> Replica:
    """Person number i does the trials of template number i, and round again. The same seed gives the same noise.

    A learned model's people come from its original, or a check would compare the network with itself.
    """
    count, failures, datasets = len(next(iter(params.values()))), Failures(), {}
    held = model.with_fixed({}, count)
    for index, template in enumerate(templates[:count]):
        own_seed, rows = np.random.default_rng([seed, index]).integers(2**32), np.arange(index, count, len(templates))
        simulator = Simulator(model.source or model, template.schedule, int(own_seed), shared=failures)
        outcomes, returned = simulator.outcomes(
            {name: values[rows] for name, values in (held | params).items()}, fewest=0
        )
        for place, person in enumerate(rows[returned].tolist()):
            own = {
                name: typed(model.outcomes[name], outcomes[name][place]) for name in template.outcomes or model.recorded
            }
            datasets[person] = replace(template, participant=person + 1, outcomes=own)
    failures.check()
    people = np.array(sorted(datasets))
    stated = frozenset([*model.designs, *model.outcomes])
    data = Data(tuple(datasets[it] for it in people), ("Simulated people.",), tuple(failures.warnings()), stated)
    return Replica(data, {name: values[people] for name, values in params.items()}, people)


def from_prior(model: BaseModel, participants: int, seed: int) -> Params:
    """The parameters of simulated people."""
    check_free(model)
    count = whole_number("participants", participants, 12, MOST_PARTICIPANTS)
    return model.priors.sample(np.random.default_rng([seed, 6]), count)


def refitted(model: BaseModel, data: Data, method: FittingMethod | None, run: Run) -> Fit:
    """Fit simulated people. Their warnings are about nobody real, so none is raised."""
    check_method(method)
    if isinstance(method, Group):
        raise CogfitError("These simulated people are drawn independently and fitted alone, so leave out Group().")
    if method is None:
        method, data = choose_method(model, data)
    return method.fit(model, data, run)
