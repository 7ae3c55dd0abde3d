"""Knowing a model again: by what it declares, and by what it makes of some stored people."""

from dataclasses import dataclass

import jax
import numpy as np

from cogfit.model.base import BaseModel
from cogfit.model.batching import same_random_numbers
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import describe_prior
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import code_shape
from cogfit.storage.archive import Arrays

PEOPLE, BLACK_BOX_PEOPLE, MOST_TRIALS = 128, 8, 32


@dataclass(frozen=True)
class Witness:
    """`arrays` holds the people and trials, and their prior density, outcomes and any likelihood."""

    declared: dict[str, str]
    arrays: Arrays
    trials: int
    jax_version: str = jax.__version__

    @classmethod
    def of(cls, model: BaseModel, trials: int, likelihood: bool = True) -> "Witness":
        """Try a model. With `likelihood=False` its likelihood is never called."""
        designs = model.schedule(model.random_designs(min(trials, MOST_TRIALS))).designs
        arrays = {f"design/{name}": codes for name, codes in designs.items()}
        count = BLACK_BOX_PEOPLE if isinstance(model, BlackBox) else PEOPLE
        arrays["points"] = model.priors.sample_points(np.random.default_rng(0), count)
        arrays["standardisation"] = np.array(model.priors.standardisation)
        return cls(declarations(model), arrays | _behaviour(model, arrays, trials, likelihood), trials)

    def as_then(self, model: BaseModel) -> BaseModel:
        """The model with points that mean what they did, even if another JAX would standardise them differently."""
        variant = model.with_priors()
        variant.priors.standardisation = tuple(self.arrays["standardisation"])
        return variant

    def sessions(self, model: BaseModel) -> tuple[Schedule, Columns]:
        """The stored trials, and the outcomes of two stored people whose simulations did not fail."""
        outcomes = {name: self.arrays[f"outcome/{name}"] for name in model.outcomes}
        rows = np.resize(np.setdiff1d(np.arange(len(self.arrays["points"])), list(model.faults(outcomes))), 2)
        designs = {name: self.arrays[f"design/{name}"] for name in model.designs}
        return Schedule.of(designs, min(self.trials, MOST_TRIALS)), {name: it[rows] for name, it in outcomes.items()}

    def difference(self, model: BaseModel) -> str | None:
        """How a model differs from the one witnessed, if it does."""
        declared = declarations(model)
        for part in self.declared | declared:
            then, now = (it.get(part, "absent") for it in (self.declared, declared))
            if then != now:
                return f"{part} was {then[:200]}, and in the model given it is {now[:200]}"
        found = _behaviour(self.as_then(model), self.arrays, self.trials, "exact/likelihood" in self.arrays)
        for name, values in found.items():
            if not self._same(name, self.arrays[name], values):
                what = "simulator" if name.startswith("outcome/") else name.removeprefix("exact/")
                return f"its {what} gives other values for the same people"
        return None

    def _same(self, name: str, then: np.ndarray, now: np.ndarray) -> bool:
        # Rounding differs between processors, and now and then it tips a draw.
        size = np.median(abs(np.append(then[np.isfinite(then) & (then != 0)], np.zeros(1))))
        if np.isclose(now, then, rtol=1e-4, atol=1e-6 * size, equal_nan=True).mean() >= 0.998:
            return True
        redrawn = "exact/likelihood" in self.arrays or not same_random_numbers(self.jax_version)
        if not redrawn or not name.startswith("outcome/"):
            return False
        # Another JAX, or another sampler of the same likelihood, draws other numbers, so only averages can be compared.
        gaps = np.nan_to_num(now - then).reshape(len(now), -1).mean(axis=1)
        return bool(abs(gaps.mean()) <= 5 * gaps.std() / np.sqrt(len(gaps)))


def declarations(model: BaseModel) -> dict[str, str]:
    """All that a model declares, as text that survives a number's trip through a spreadsheet."""
    found = {f"the prior of {name}": describe_prior(prior) for name, prior in model.priors.items()}
    found |= {f"the fixed value of {name}": str(_rounded(value)) for name, value in model.fixed.items()}
    for role, spaces in (("design", model.designs), ("outcome", model.outcomes)):
        for name, space in spaces.items():
            found[f"the {role} {name}"] = str(space) + " on a log scale" * getattr(space, "log", False)
            found[f"the {role} {name}"] += " (optional)" * (name in model.optional)
            features = {key: _rounded(values) for key, values in getattr(space, "features", {}).items()}
            found[f"the list of {name}"] = str([getattr(space, "options", None), features or None])
    found |= {f"the rule for when {name} is absent": str(absence) for name, absence in model.absences.items()}
    found["the order of names"] = str([list(names) for names in (model.priors, model.designs, model.outcomes)])
    return found | {"what is exchangeable": str(model.exchangeable), "what resets the state": str(model.reset_on)}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.8g}") for value in np.ravel(values)]


def _behaviour(model: BaseModel, stored: Arrays, trials: int, likelihood: bool) -> Arrays:
    designs = {name: stored[f"design/{name}"] for name in model.designs}
    points, schedule = stored["points"], Schedule.of(designs, min(trials, MOST_TRIALS))
    params = model.priors.from_points(points)
    if isinstance(model, BlackBox):
        results = [model.call(schedule, 0)(model.values(params, row), row) for row in range(len(points))]
        failed = {n: np.full((schedule.trials, *code_shape(space)), np.nan) for n, space in model.outcomes.items()}
        outcomes = {n: np.stack([(failed if isinstance(it, str) else it)[n] for it in results]) for n in failed}
    else:
        outcomes = model.run(params, schedule, 0, np.arange(len(points)))
    found = {"exact/prior": model.priors.log_density(points)}
    found |= {f"outcome/{name}": codes.astype(np.float32) for name, codes in outcomes.items()}
    # The likelihood is of the first stored session that is valid.
    scored = {name: stored.get(f"outcome/{name}", found[f"outcome/{name}"]).astype(float) for name in outcomes}
    valid = sorted(set(range(len(points))) - set(model.faults(scored)))
    if likelihood and model.log_likelihood and valid:
        first = {name: codes[valid[0]].astype(outcomes[name].dtype) for name, codes in scored.items()}
        found["exact/likelihood"] = model.score(params, schedule, first).astype(np.float32)
    return found
