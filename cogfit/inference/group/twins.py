"""Whether the whole population could as well lie somewhere else, as when a parameter's sign is arbitrary.

A sampler that moves one person at a time cannot take everyone there, and its chains would agree on one side.
"""

from contextlib import suppress

import numpy as np

from cogfit.errors import SimulationError
from cogfit.inference.group.results import Population
from cogfit.inference.modes import VALLEY, find_modes
from cogfit.inference.problem import Problem
from cogfit.simulation.simulator import Simulator

PEOPLE, STARTS, MOST_PARAMETERS = 3, 512, 16
AS_GOOD = 4.0
"""A mode is a twin of another if its log mass is at most this much lower."""


def has_twin(population: Population) -> bool:
    """Return whether each of the first few people has a mode that no chain visited, as good as one that they did."""
    priors = population.hierarchy.own.priors
    if priors.discrete or not 0 < priors.size <= MOST_PARAMETERS:
        return False
    with suppress(SimulationError):
        return all(_missed_a_twin(population, person) for person in range(PEOPLE))
    return False


def _missed_a_twin(population: Population, person: int) -> bool:
    model, dataset = population.hierarchy.own, population.hierarchy.datasets[person]
    problem = Problem(model, dataset, np.random.default_rng(0), Simulator(model, dataset.schedule, 0))

    def log_density(points: np.ndarray) -> np.ndarray:
        return model.priors.log_density(points) + problem.at_points(points)

    starts = model.priors.pilot_points()[:STARTS]
    heights = log_density(starts)
    if not (possible := np.isfinite(heights)).any():
        return False
    modes = find_modes(log_density, starts[possible], heights[possible])
    draws = population.person(person).reshape(-1, model.priors.size)
    visits = np.bincount(modes.proposal().log_components(draws).argmax(axis=0), minlength=len(modes))
    home, steps = visits.argmax(), np.linspace(0, 1, 17)[:, None]
    for other in np.flatnonzero((visits == 0) & (modes.log_masses > modes.log_masses[home] - AS_GOOD)):
        between = log_density((1 - steps) * modes.centres[home] + steps * modes.centres[other])
        if between.min() < min(between[0], between[-1]) - VALLEY:
            return True
    return False
