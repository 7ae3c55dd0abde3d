"""Is this the same model? It is if it declares the same, and replaying some stored people's sessions agrees."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import StorageError
from cogfit.model.base import BaseModel
from cogfit.model.batching import same_random_numbers
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.format_1 import declarations_1
from cogfit.model.priors import Priors
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.structure import Part, Structure, difference, structure_of, values_of
from cogfit.progress import say
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import fingerprint

PEOPLE, SESSIONS = 128, 8
"""So many people share the sessions of a compiled model. Each session of a black box is one person, and one call."""
SHORT_SESSION = 32
"""Enough trials where the simulator cannot tell one from another. Version 1 of the files kept no more for any model."""
MOST_TIPPED, MOST_TIPPED_A_TRIAL = 0.002, 0.03
"""Rounding differs between processors, and now and then it tips a draw in a network or in 32-bit code."""


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What a model declared, and what it made of some people.

    Attributes:
        arrays: the people's `points`; `design/...` and `fresh`, with a row for each session; and `exact/prior`,
            `outcome/...` and any `exact/likelihood`, with a row for each person.
        leaky: as in `Priors`.
        version_1: whether it is from such a file, whose structure is text and whose one session may be cut short.
        options: the model's `settled_options`, which a model that leaves them open takes on to be the same.
    """

    structure: Structure
    arrays: Arrays
    leaky: bool = False
    jax_version: str = jax.__version__
    version_1: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: BaseModel, sessions: Sequence[Schedule], likelihood: bool = True) -> "Fingerprint":
        """Try a model on sessions of one length. With `likelihood=False` its likelihood is never called."""
        if isinstance(model, Model) and model.independent_trials:
            sessions = [session.take(np.arange(min(session.trials, SHORT_SESSION))) for session in sessions]
        arrays = {f"design/{name}": np.stack([it.designs[name] for it in sessions]) for name in sessions[0].designs}
        arrays["fresh"] = np.stack([session.fresh for session in sessions])
        people = len(sessions) * (1 if isinstance(model, BlackBox) else PEOPLE // len(sessions))
        arrays["points"] = model.priors.sample_points(np.random.default_rng(0), people)
        arrays["standardisation"] = np.array(model.priors.standardisation)
        arrays |= _replayed(model, arrays, likelihood)
        found = cls(structure_of(model), arrays, model.priors.leaky, options=model.settled_options)
        found._remember(model)
        return found

    @classmethod
    def at_random(cls, model: BaseModel, trials: int, likelihood: bool = True, count: int = SESSIONS) -> "Fingerprint":
        """Try a model on `count` sessions of random designs."""
        trials = min(trials, (model.trained_range and model.trained_range.longest) or trials)
        sessions = [model.schedule(model.random_designs(trials, seed)) for seed in range(count)]
        return cls.of(model, sessions, likelihood)

    @classmethod
    def restored(cls, declared: dict[str, Any], arrays: Arrays) -> "Fingerprint":
        """Return the fingerprint that a file holds: see `declared`."""
        if "text" not in declared:
            structure = {key: Part(*part) for key, part in declared["structure"].items()}
            return cls(structure, arrays, declared["leaky"], declared["jax"], options=declared["options"])
        session = {f"design/{name}": codes[None] for name, codes in part_of(arrays, "design/").items()}
        session["fresh"] = np.arange(min(declared["trials"], SHORT_SESSION))[None] == 0
        return cls(_from_text(declared["text"]), arrays | session, True, declared["jax"], version_1=True)

    @property
    def declared(self) -> dict[str, Any]:
        """What a file holds beside the arrays."""
        assert not self.version_1
        options = {name: np.asarray(value).tolist() for name, value in self.options.items()}
        return {"structure": dict(self.structure), "leaky": self.leaky, "jax": self.jax_version, "options": options}

    @property
    def digest(self) -> str:
        """Text that is the same for the same model on the same machine, by which unfinished work is found."""
        return fingerprint(values_of(self.structure), self.arrays)

    def difference(self, model: BaseModel) -> str | None:
        """Return a phrase on how the model, as it is now, differs from the one that was tried, if it does."""
        model.refresh()
        declared = _from_text(declarations_1(model)) if self.version_1 else structure_of(model)
        if phrase := difference(self.structure, declared):
            return phrase
        if self._key(model) in model.findings:
            return None
        for name, now in _replayed(self.as_then(model), self.arrays, "exact/likelihood" in self.arrays).items():
            if not self._agrees(model, name, now):
                what = "simulator" if name.startswith("outcome/") else name.removeprefix("exact/")
                return f"its {what} gives other values for the same people"
        self._remember(model)
        return None

    def as_then(self, model: BaseModel) -> BaseModel:
        """Return the model with points that mean what they did, though another JAX may standardise them otherwise."""
        variant = model.with_priors()
        if self.leaky and any(support.corrected for support in model.priors.supports.values()):
            variant.priors = Priors(model.priors, leaky=True)
        variant.priors.standardisation = tuple(self.arrays["standardisation"])
        return variant

    def current(self, model: BaseModel, trials: int) -> "Fingerprint":
        """Return it in the form that is written today."""
        if not self.version_1:
            return self
        if phrase := self.difference(model):
            raise StorageError(f"The model has been edited since this was loaded, so it cannot be saved: {phrase}.")
        return self.at_random(model, trials, "exact/likelihood" in self.arrays)

    def say_if_cut_short(self, path: PathLike, model: BaseModel, trials: int) -> None:
        """Say so if an edit that shows only late in a session of so many trials would go unseen."""
        positional = isinstance(model, BlackBox) or not model.independent_trials
        if self.version_1 and positional and trials > SHORT_SESSION:
            say(
                f"{path} is in version 1 of its format, so only the first {SHORT_SESSION} of {trials} trials could be "
                "checked against the model. If the model is unchanged, save it again to have all of them checked."
            )

    def example(self, model: BaseModel) -> tuple[Schedule, Columns]:
        """Return the first session's trials, and the outcomes of two stored people whose simulations did not fail."""
        outcomes = {name: self.arrays[f"outcome/{name}"] for name in model.outcomes}
        rows = np.resize(np.setdiff1d(np.arange(len(self.arrays["points"])), list(model.faults(outcomes))), 2)
        designs = {name: self.arrays[f"design/{name}"][0] for name in model.designs}
        return Schedule.of(designs, self.arrays["fresh"].shape[1]), {name: it[rows] for name, it in outcomes.items()}

    def _key(self, model: BaseModel) -> tuple[object, str]:
        return self, fingerprint(values_of(structure_of(model)))

    def _remember(self, model: BaseModel) -> None:
        """A black box may read files or run programs, so it is replayed every time."""
        model.findings[self._key(model)] = True

    def _agrees(self, model: BaseModel, name: str, now: np.ndarray) -> bool:
        then = self.arrays[name]
        size = np.median(abs(np.append(then[np.isfinite(then) & (then != 0)], np.zeros(1))))
        differs = ~np.isclose(now, then, rtol=1e-4, atol=1e-6 * size, equal_nan=True)
        if isinstance(model, BlackBox):
            return not differs.any()
        if differs.mean() <= MOST_TIPPED and differs.mean(axis=0).max() <= MOST_TIPPED_A_TRIAL:
            return True
        # Another JAX, or another sampler of the same likelihood, draws other numbers, so only averages can be compared.
        redrawn = "exact/likelihood" in self.arrays or not same_random_numbers(self.jax_version)
        return redrawn and name.startswith("outcome/") and _same_on_average(then, now, self.arrays["points"])


def with_leaks(warnings: Sequence[str], model: BaseModel) -> list[str]:
    """Return a network's warnings, with one for each parameter whose bounds it was trained without."""
    leaking = [name for name, support in model.priors.supports.items() if model.priors.leaky and support.corrected]
    return list(dict.fromkeys([*warnings, *(Diagnostic("trained_unbounded", parameter=name) for name in leaking)]))


def _from_text(declared: dict[str, str]) -> Structure:
    return {title: Part(text, title, text) for title, text in declared.items()}


def _same_on_average(then: np.ndarray, now: np.ndarray, points: np.ndarray) -> bool:
    """Whether each half of a session has the same level and spread, and they follow the parameters as they did."""
    weights = np.column_stack([np.ones(len(points)), np.tanh(points)])
    for before, after in zip(np.array_split(then, 2, axis=1), np.array_split(now, 2, axis=1), strict=True):
        if not before.size:
            continue
        before, after = (np.nan_to_num(half.astype(float)).reshape(len(points), -1) for half in (before, after))
        for change in (after.mean(axis=1) - before.mean(axis=1), after.std(axis=1) - before.std(axis=1)):
            terms = change[:, None] * weights
            if (abs(terms.mean(axis=0)) > 5 * terms.std(axis=0) / np.sqrt(len(terms))).any():
                return False
    return True


def _replayed(model: BaseModel, stored: Arrays, likelihood: bool) -> Arrays:
    """The people's prior density, their outcomes, and any likelihood of the outcomes that are stored."""
    points, designs = stored["points"], part_of(stored, "design/")
    params, sessions = model.priors.from_points(points), []
    for number, rows in enumerate(np.split(np.arange(len(points)), len(stored["fresh"]))):
        fresh = stored["fresh"][number]
        schedule = Schedule.of({name: codes[number] for name, codes in designs.items()}, len(fresh))
        schedule = schedule._replace(fresh=fresh)
        own = {name: values[rows] for name, values in params.items()}
        outcomes = model.run_or_nan(own, schedule, 0, rows)
        session = {f"outcome/{name}": codes.astype(np.float32) for name, codes in outcomes.items()}
        if likelihood and model.log_likelihood:
            kept = {key: stored[key][rows] if key in stored else codes for key, codes in session.items()}
            session["exact/likelihood"] = _scores(model, own, schedule, part_of(kept, "outcome/"), outcomes)
        sessions.append(session)
    joined = {name: np.concatenate([session[name] for session in sessions]) for name in sessions[0]}
    return {"exact/prior": model.priors.log_density(points)} | joined


def _scores(model: BaseModel, params: Columns, schedule: Schedule, kept: Columns, like: Columns) -> np.ndarray:
    """Each person's log likelihood of the first valid session among those `kept`, in the types that `like` has."""
    people = len(next(iter(kept.values())))
    faults = model.faults({name: codes.astype(float) for name, codes in kept.items()})
    valid = [row for row in range(people) if row not in faults]
    if not valid:
        return np.full((people, schedule.trials), np.nan, np.float32)
    first = {name: codes[valid[0]].astype(like[name].dtype) for name, codes in kept.items()}
    return model.score(params, schedule, first).astype(np.float32)
