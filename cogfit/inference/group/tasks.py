"""`fit_tasks`: one population behind several tasks, so that their models' parameters can be correlated."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg

from cogfit.data.dataset import Data
from cogfit.data.reading import with_data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning, listed
from cogfit.inference.group.hierarchy import MOST_CONTINUOUS, MOST_KINDS, Hierarchy
from cogfit.inference.group.likelihoods import Exactly, identity_of
from cogfit.inference.group.method import FEWEST_PEOPLE, Group
from cogfit.inference.group.results import Pairs, Population, correlations, correlations_group, named_correlations
from cogfit.inference.group.running import Convergence, Stranded
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.group.sampling import impossible
from cogfit.inference.group.structure import Kinds, Structure
from cogfit.inference.group.twins import twin_starts
from cogfit.inference.likelihood import obstacle
from cogfit.inference.protocol import Run
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel, check_model
from cogfit.progress import say
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Checkpoint, fingerprint, in_stages


def fit_tasks(
    tasks: Mapping[str, tuple[BaseModel, Any]],
    method: Group | None = None,
    *,
    seed: int = 0,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> dict[str, Fit]:
    """Fit a model to each of several tasks that the same people did, with one covariance over all their parameters.

    People are matched by their labels, and anyone may have missed a task.

    Args:
        tasks: by name, a model with a likelihood and its data. Use `cogfit.vary` for formulas, and `cogfit.read` for
            data that need options.
        method: `Group()`, or one with other settings.

    Returns:
        A group `Fit` for each task. The `correlations()` of each are those of the whole study, with labels such as
        "stroop: drift".
    """
    method = Group() if method is None else method
    pairs = isinstance(tasks, Mapping) and all(isinstance(it, tuple | list) and len(it) == 2 for it in tasks.values())
    if not (pairs and len(tasks) > 1 and isinstance(method, Group)):
        raise CogfitError("Give two tasks or more, as in {'stroop': (model, data), ...}, and any method as Group().")
    run = Run(seed, None, checkpoint, verbose)
    study = _Study([_task(str(name), model, data, method, verbose) for name, (model, data) in tasks.items()])
    method = method.sized([dataset for task in study.tasks for dataset in task.data.datasets], exact=True)
    sampler = Sampler(study.structure, study.log_likelihood, method.spread, method.accept)
    identity, fits = fingerprint([(task.name, task.identity) for task in study.tasks], study.places), {}
    with in_stages():
        try:
            found, sweeps = method.sampling(run).chains(
                sampler, identity, lambda kept: _Joined(study, kept, method.spread)
            )
        except Stranded as error:
            raise study.impossible(error.person) from None
        for task, population in zip(study.tasks, found.populations, strict=True):
            doubts = task.likelihood.warnings
            if twin_starts(task.hierarchy.own.priors, len(task.data.datasets), task.likelihood.of_person):
                doubts.append(Diagnostic("missed_mode"))
            data = method.noted(population, Convergence.of(found.named), sweeps, task.data, doubts)
            named = {name: draws for name, draws in population.named.items() if name not in found.own_pairs}
            fits[task.name] = method.with_likelihood(population, named | named_correlations(found.pairs), data, run)
            tree = fits[task.name].tree
            del tree["person_log_likelihood"]
            tree["correlations"] = xr.DataTree(correlations_group(found.pairs))
            tree.attrs["description"] += (
                f" The tasks ({listed(tasks)}) were fitted jointly, with one covariance matrix."
            )
    for name, fit in fits.items():
        for warning in fit.warnings:
            warnings.warn(warning.about(name), CogfitWarning, stacklevel=2)
    return fits


@dataclass
class _Task:
    name: str
    data: Data
    hierarchy: Hierarchy
    identity: str
    likelihood: Exactly


def _task(name: str, model: BaseModel, table: Any, method: Group, verbose: bool) -> _Task:
    check_model(model)
    model, data = with_data(model, table, {})
    if verbose:
        say("\n".join([f"{name}:", *data.notes]))
    if reason := next(filter(None, (obstacle(model, dataset) for dataset in data.datasets)), None):
        raise CogfitError(
            f"A joint fit needs likelihoods, but {reason}. cogfit.learn_likelihood gives a simulator one."
        )
    hierarchy = method.hierarchy(model, data)
    if hierarchy.groupings:
        raise CogfitError(
            f"A joint fit takes no effects of items, and {name} has those of {listed(hierarchy.groupings)}."
        )
    return _Task(name, data, hierarchy, identity_of(hierarchy, data), Exactly(hierarchy))


class _Study:
    """The tasks' points, typical people and random effects, laid end to end. `places` has each task's people."""

    def __init__(self, tasks: list[_Task]) -> None:
        self.tasks, self.parts = tasks, [task.hierarchy.structure for task in tasks]
        labels = [[str(label) for label in task.hierarchy.positions] for task in tasks]
        people = {label: index for index, label in enumerate(dict.fromkeys(it for own in labels for it in own))}
        self.places = [np.array([people[label] for label in own]) for own in labels]
        for task, own in zip(tasks, labels, strict=True):
            if len({it for other in labels if other is not own for it in other}.intersection(own)) < FEWEST_PEOPLE:
                raise CogfitError(
                    f"Under {FEWEST_PEOPLE} of the people in {task.name} did another task. People are matched by their "
                    f"labels, and these have {listed(own, 3)}."
                )
        self.columns = _slices([part.kinds.points.shape[1] for part in self.parts])
        self.typical = _slices([part.slopes.shape[2] for part in self.parts])
        self.counts = [len(part.kinds.points) for part in self.parts]
        if sum(len(part.continuous) for part in self.parts) > MOST_CONTINUOUS or math.prod(self.counts) > MOST_KINDS:
            raise CogfitError(
                f"A joint fit takes up to {MOST_CONTINUOUS} parameters and effects for each person, and {MOST_KINDS} "
                "combinations of discrete values."
            )
        # Someone who missed a task takes the first person's place in its design.
        rows = [np.zeros(len(people), int) for _ in tasks]
        for own_rows, places in zip(rows, self.places, strict=True):
            own_rows[places] = np.arange(len(places))
        placed = list(zip(self.parts, rows, strict=True))
        blocks = [
            [f"{number} {it}" if it != "" else "" for it in part.blocks] for number, part in enumerate(self.parts)
        ]
        self.structure = Structure(
            np.hstack([part.offsets[own] for part, own in placed]),
            np.array([linalg.block_diag(*(part.slopes[own[it]] for part, own in placed)) for it in range(len(people))]),
            linalg.block_diag(*(part.loadings for part in self.parts)),
            np.array([block for own in blocks for block in own], str),
            np.concatenate([part.continuous + at.start for part, at in zip(self.parts, self.columns, strict=True)]),
            self._kinds(),
            (),
            self._log_prior,
        )

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        total = np.zeros(points.shape[:2])
        for task, places, columns in zip(self.tasks, self.places, self.columns, strict=True):
            total[:, places] += task.likelihood(points[:, places, columns])
        return total

    def impossible(self, person: int) -> CogfitError:
        """The error for the task in which this person's data are least often possible."""

        def possible(pair: tuple[_Task, np.ndarray]) -> float:
            task, places = pair
            points = task.hierarchy.own.priors.pilot_points()[:64, None].repeat(len(places), axis=1)
            return np.isfinite(task.likelihood(points)[:, places == person]).mean() if person in places else 2.0

        task, places = min(zip(self.tasks, self.places, strict=True), key=possible)
        return impossible(task.hierarchy, int(np.argmax(places == person)))

    def _log_prior(self, typical: np.ndarray) -> np.ndarray:
        return np.sum([part.log_prior(typical[:, at]) for part, at in zip(self.parts, self.typical, strict=True)], 0)

    def _kinds(self) -> Kinds:
        kinds = [part.kinds for part in self.parts]
        chosen = list(zip(kinds, np.unravel_index(np.arange(math.prod(self.counts)), self.counts), strict=True))
        return Kinds(
            np.hstack([own.points[rows] for own, rows in chosen]),
            np.hstack([own.values[rows] for own, rows in chosen]),
            np.concatenate([own.parameters * len(kinds) + number for number, own in enumerate(kinds)]),
            np.concatenate([own.concentrations for own in kinds]),
        )


@dataclass
class _Joined:
    """Draws of the whole study, and each task's part of them."""

    study: _Study
    draws: Arrays
    spread: float

    @cached_property
    def populations(self) -> list[Population]:
        return [
            Population(task.hierarchy, own, self.spread)
            for task, own in zip(self.study.tasks, self._parts(), strict=True)
        ]

    @cached_property
    def pairs(self) -> Pairs:
        labels = [f"{task.name}: {label}" for task in self.study.tasks for label in task.hierarchy.labels]
        return correlations(labels, self.study.structure.blocks, self.draws["root 0"])

    @cached_property
    def own_pairs(self) -> set[str]:
        """The names that each task gives its own correlations, which `pairs` has too."""
        return {name for population in self.populations for name in named_correlations(population.correlations)}

    @cached_property
    def named(self) -> Arrays:
        each = zip(self.study.tasks, self.populations, strict=True)
        own = {f"{task.name}: {name}": draws for task, population in each for name, draws in population.named.items()}
        return own | named_correlations(self.pairs)

    def _parts(self) -> Iterator[Arrays]:
        study, draws = self.study, self.draws
        effects = _slices([len(part.blocks) for part in study.parts])
        values = _slices([len(part.kinds.parameters) for part in study.parts])
        kinds = np.unravel_index(draws["kinds"], study.counts)
        for number, places in enumerate(study.places):
            rows = draws["root 0"][..., effects[number], :]
            yield {
                "typical": draws["typical"][..., study.typical[number]],
                "shares": draws["shares"][..., values[number]],
                "kinds": kinds[number][..., places],
                "root 0": np.linalg.qr(rows.mT).R.mT,
                "deviations 0": draws["deviations 0"][..., places, effects[number]],
            }


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]
