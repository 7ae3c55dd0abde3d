"""A few simulations before any long work, to explain a mistake in the simulator or in the data's units."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cogfit.data.dataset import Data, Dataset
from cogfit.data.units import unit_advice
from cogfit.errors import CogfitError, DataError, ModelError, flag, listed
from cogfit.model.base import BaseModel
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.latents import Replay
from cogfit.model.priors import describe_values
from cogfit.model.program import simulator_program
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import firsts
from cogfit.model.snapshot import Snapshot
from cogfit.model.spaces import Circular, Integer, Real
from cogfit.model.structure import structure_of, values_of
from cogfit.model.unknown import unknown_designs
from cogfit.simulation.cost import timed
from cogfit.storage.checkpoint import fingerprint

TRIES = 8
FEWEST_TRIALS, FEWEST_CONTINUOUS = 32, 16
"""A shorter session is repeated, so that noise shows. Any session is padded to 16, so that costs no compilation."""


@dataclass
class Probe:
    """Simulations at a few draws from the prior, on the data's own trials.

    `datasets` are those whose units it has checked.
    """

    model: BaseModel
    schedule: Schedule
    datasets: tuple[Dataset, ...] = ()
    calls: int = 0
    seconds_a_call: float = np.inf
    results: dict[int, Columns | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.params = self.model.priors.pilot(TRIES)

    @classmethod
    def of(cls, model: BaseModel, data: Data, needs_noise: bool) -> "Probe":
        """Probe a model, and raise if it or the data's units are wrong."""
        schedule = data.datasets[0].schedule
        if needs_noise and (unknown := unknown_designs(schedule.designs)):
            raise CogfitError(
                f"This method simulates the experiment, which needs {listed(unknown)} on every trial, and the data "
                "lack that. Add it, or use Exact or Group, which need only the likelihood."
            )
        fewest = FEWEST_TRIALS if _is_discrete(model) else FEWEST_CONTINUOUS
        if model.independent_trials and schedule.trials < fewest and not isinstance(model, BlackBox):
            schedule = schedule.take(np.arange(fewest) % schedule.trials)
        probe = cls(model, schedule, data.datasets)
        probe._check_randomness(needs_noise)
        probe._check_units(data)
        probe._check_latents(data.datasets[0])
        return probe

    @classmethod
    def at_random(cls, model: BaseModel, trials: int) -> "Probe":
        """Probe a model on random trials, where there are no data."""
        return cls.on(model, model.schedule(model.random_designs(trials)))

    @classmethod
    def on(cls, model: BaseModel, schedule: Schedule) -> "Probe":
        """Probe a model on these trials, with no data to compare."""
        probe = cls(model, schedule)
        probe._check_randomness(needs_noise=False)
        return probe

    @property
    def identity(self) -> str:
        """A digest that changes when the model's code, its declaration or its compiled simulator does."""
        model = self.model
        if isinstance(model, Model):
            program = simulator_program(model, self.schedule)
        else:
            # A black box is replayed, since its values may include a count of its calls.
            program = "" if isinstance(model, BlackBox) else Snapshot(*model.functions()).digest()
        # An edit may change only what the probe's draws do not reach, so the code counts too.
        code = Snapshot(*model.functions(), read_arrays=False).code_digest()
        return fingerprint(self.results, self.params, values_of(structure_of(model)), program, code)

    def seconds_a_session(self, data: Data) -> float:
        """Return what it costs to simulate the longest of these sessions."""
        longest = max(dataset.schedule.trials for dataset in data.datasets)
        return self.seconds_a_call * max(1, longest / self.schedule.trials)

    def time_again(self) -> None:
        """Repeat a simulation a few times, since the least of many timings depends least on the machine's other work.

        These are not among the `calls`, so a fit with the method named has the same budget left.
        """
        draw = next(draw for draw, result in self.results.items() if not isinstance(result, str))
        for _ in range(TRIES):
            self._timed(draw, draw)

    def _simulate(self, draw: int, index: int) -> Columns | str:
        self.calls += 1
        return self._timed(draw, index)

    def _timed(self, draw: int, index: int) -> Columns | str:
        model = self.model
        if isinstance(model, BlackBox):
            result, seconds = timed(partial(model.call(self.schedule, 0), model.values(self.params, draw), index), True)
        else:
            # A whole batch costs little more than one does, and it is the size that a fit compiles anyway.
            batch, seconds = timed(partial(model.run, self.params, self.schedule, 0, np.full(TRIES, index)), False)
            result = {name: codes[draw] for name, codes in batch.items()}
            seconds /= model.sets_simulated(TRIES, self.schedule.trials)
        if isinstance(result, str):
            return result
        self.seconds_a_call = min(self.seconds_a_call, seconds)
        return model.faults({name: codes[None] for name, codes in result.items()}).get(0, result)

    def _result(self, draw: int) -> Columns | str:
        if draw not in self.results:
            self.results[draw] = self._simulate(draw, draw)
        return self.results[draw]

    def _check_randomness(self, needs_noise: bool) -> None:
        source = self.model.noise_source
        unchanged = 0
        for draw in range(TRIES):
            first = self._result(draw)
            if isinstance(first, str):
                continue
            again = first if unchanged else self._simulate(draw, draw)
            if not isinstance(again, str) and not _same(first, again):
                raise ModelError(
                    "The simulator gave two answers for one seed, so a fit could not be repeated. Draw every random "
                    f"number from {source} that it is given, not from np.random or random, and keep nothing "
                    "between calls."
                )
            if not needs_noise or not _same(first, self._simulate(draw, draw + TRIES)):
                return
            unchanged += 1
        if not unchanged:
            at = describe_values({name: values[0] for name, values in self.params.items()})
            advice = self.model.call_advice
            raise ModelError(
                f"The simulator failed at each of {TRIES} draws from the prior. At {at}, {self.results[0]}.{advice}"
            )
        # A few discrete trials can agree by chance.
        if not _is_discrete(self.model) or unchanged * self.schedule.trials >= 2 * FEWEST_TRIALS:
            raise ModelError(
                f"The simulator gives the same data whatever its seed, so it has no noise. Draw from {source} "
                "that it is given, and do not seed a generator inside it. If it is meant to have none, use Exact."
            )

    def _check_latents(self, dataset: Dataset) -> None:
        """They are worked out last, so a mistake in them would otherwise cost the whole fit."""
        if self.model.latents and not dataset.entries:
            replay = Replay(self.model, dataset.schedule, dataset.outcomes)
            replay.values(
                {name: values[:1] for name, values in self.params.items()}, dataset.schedule, dataset.outcomes
            )

    def _check_units(self, data: Data) -> None:
        settled = {*data.stated_units, *unknown_designs(self.schedule.designs)}
        for name, space in (self.model.designs | self.model.outcomes).items():
            if isinstance(space, Circular) and name not in settled:
                _check_not_radians(self.model, data, name, space)
                settled.add(name)
        for name, space in self.model.designs.items():
            if isinstance(space, Real | Integer) and space.unit and name not in settled:
                sizes = abs(np.concatenate([_present(self.model, name, it.schedule.designs) for it in data.datasets]))
                if not len(sizes):
                    continue
                top = max(abs(space.low), abs(space.high))
                large, small = (
                    np.median(sizes) > (10 if sizes.min() > top else 30) * top,
                    0 < sizes.max() < min(top / 500, max(space.low, 0) / 30),
                )
                if large or small:
                    raise _wrong_unit(
                        name, space.unit, float(np.median(sizes)), f"the model's range ends at {top:g}", bool(large)
                    )
        for name, space in self.model.outcomes.items():
            if data.policies and space.low < 0:
                # In an experiment's log, a huge signed error is more likely someone who did not aim than another unit.
                continue
            observed = _typical(self.model, data, name)
            if isinstance(space, Real | Integer) and space.unit and name not in settled and observed > 0:
                sizes = np.array([self._size(draw, name) for draw in self.results])
                if not (abs(np.log10(observed / sizes[sizes > 0])) < 1).any():
                    sizes = np.array([self._size(draw, name) for draw in range(TRIES)])
                ratios = np.log10(observed / sizes[sizes > 0])
                if len(ratios) and abs(ratios).min() > 1 and abs(np.median(ratios)) > 2:
                    expected = f"the model's is near {np.median(sizes[sizes > 0]):.3g}"
                    raise _wrong_unit(name, space.unit, observed, expected, bool(np.median(ratios) > 0))

    def _size(self, draw: int, name: str) -> float:
        result = self._result(draw)
        if isinstance(result, str):
            return 0.0
        values = _present(self.model, name, self.schedule.designs | result)
        return float(np.median(np.abs(values))) if len(values) else 0.0


def _is_discrete(model: BaseModel) -> bool:
    return not any(isinstance(space, Real) for space in model.outcomes.values())


def _same(first: Columns, second: Columns | str) -> bool:
    return not isinstance(second, str) and all(
        np.allclose(first[name], second[name], rtol=1e-12, atol=0) for name in first
    )


def _present(model: BaseModel, name: str, trials: Columns, among: Any = True) -> np.ndarray:
    """A design's or outcome's values on the trials that have one."""
    values = firsts(trials[name])
    absent = model.absences[name].holds(trials) if name in model.absences else np.zeros(len(values), bool)
    return values[among & ~absent]


def _typical(model: BaseModel, data: Data, name: str) -> float:
    """The usual size of an observed outcome, or 0 if it was not recorded."""
    values = [
        _present(model, name, it.schedule.designs | it.outcomes, it.scored)
        for it in data.datasets
        if name in it.outcomes
    ]
    for dataset in data.datasets:
        entries = [entry for entry in dataset.entries if entry.statistic.outcome == name]
        # A mean near zero says nothing of the unit unless the spread is as small.
        values += [np.array([max(abs(entry.value) for entry in entries)])] if entries else []
    return float(np.median(abs(np.concatenate(values)))) if sum(map(len, values)) else 0.0


def _check_not_radians(model: BaseModel, data: Data, name: str, space: Circular) -> None:
    """Radians are valid degrees, so only their small range gives them away."""
    if space.period < 90 or not space.unit:
        return
    tables = [(it.schedule.designs | it.outcomes, it.scored) for it in data.datasets]
    parts = [_present(model, name, trials, scored) for trials, scored in tables if name in trials]
    sizes = abs(space.difference(np.concatenate([np.zeros(0), *parts]), 0))
    if len(sizes) >= FEWEST_CONTINUOUS and 0 < sizes.max() <= 2 * np.pi + 1e-3:
        raise DataError(
            f"Every {name} is within {sizes.max():.3g} {space.unit} of 0, as it would be if the file were in radians. "
            f"If it is, add {flag('--unit', f'{name}=rad')} (units=). If it really is in {space.unit}, say so with "
            f"{flag('--unit', f'{name}={space.unit}')}."
        )


def _wrong_unit(name: str, unit: str, observed: float, expected: str, too_large: bool) -> DataError:
    return DataError(
        f"The data's {name} is near {observed:.4g}, but {expected} {unit}. That looks like a mistake in the unit. "
        f"{unit_advice(name, unit, too_large)} If it really is in {unit}, say so with --unit {name}={unit}."
    )
