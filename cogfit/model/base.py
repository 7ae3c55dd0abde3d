"""What `Model` and `BlackBox` share: their declarations, variants, and `simulate`."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from cogfit.errors import CogfitError, DataError, ModelError, flag, listed, suggestion
from cogfit.model.declaration import Declaration
from cogfit.model.design_rules import DesignRules
from cogfit.model.design_tables import design_table, random_table, schedule_of
from cogfit.model.discrete import as_integer
from cogfit.model.edits import LocalCache
from cogfit.model.from_data import FromData
from cogfit.model.priors import Params, Priors, describe_prior
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import sequences
from cogfit.model.simulated_tables import simulated_table
from cogfit.model.space_arguments import checked_absences, checked_spaces
from cogfit.model.spaces import Space, Spaces, Vector
from cogfit.model.trained import TrainedRange
from cogfit.model.vectors import as_elements, vectors_among
from cogfit.storage.atomic import PathLike

STATISTICS = ("mean", "sd", "median", "q10", "q90")
RESERVED = ("participant", "chain", "draw")


class BaseModel(ABC):
    """A simulator with its priors, designs and outcomes. Build a `Model` or a `BlackBox`.

    Attributes:
        caveats: reasons to distrust the model itself, which every fit repeats.
        learned: if the simulator and likelihood are a network, a sentence on how well it matches the original.
        user_policy: if a trained policy chooses the person's actions, a sentence on its training.
        after_edit: raises if a network inside the model was trained for functions that have since been edited.
    """

    reset_on: str | None = None
    conversion: tuple["BaseModel", dict[str, float]] | None = None
    """If this is another model in other units: that model, and the factor for each design or outcome."""
    source: "BaseModel | None" = None
    """If the model is learned: the original, where it can simulate this model's people."""
    regression: Any = None
    """If parameters vary with columns of the data, how: a `Regression`."""
    noise_source = "the key"
    """What the simulator must draw from, for messages."""
    call_advice = ""
    """What to add when every simulation fails, if a wrong signature would show only so."""
    why_no_likelihood = ""
    """If the model is a NumPyro program that gives none, the reason."""
    independent_trials: bool

    def __init__(
        self,
        simulator: Callable[..., Any],
        *,
        priors: Mapping[str, Distribution] | None = None,
        outcomes: Mapping[str, Space | Vector] | None = None,
        designs: Mapping[str, Space | Vector] | None = None,
        log_likelihood: Callable[..., Any] | None = None,
        latents: Callable[..., Mapping[str, Any]] | None = None,
        summaries: Callable[..., Mapping[str, Any]] | Sequence[str] | None = None,
        discrepancy: Callable[..., Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        fixed_discrete: Sequence[str] = (),
        units: Mapping[str, str] | None = None,
        name: str | None = None,
        exchangeable: Sequence[str] = (),
        optional: Sequence[str] = (),
        absent: Mapping[str, Mapping[str, Any]] | None = None,
        allowed: Callable[..., Any] | None = None,
        cost: Callable[..., Any] | None = None,
        from_data: FromData | None = None,
        policies: Mapping[str, PathLike] | None = None,
        method: Any = None,
        trained_range: TrainedRange | None = None,
        caveats: Sequence[str] = (),
        learned: str = "",
        user_policy: str = "",
        after_edit: Callable[[], None] | None = None,
        **unknown: Any,
    ) -> None:
        for word in unknown:
            known = inspect.signature(BaseModel.__init__).parameters
            raise ModelError(f"{type(self).__name__} takes no argument {word!r}.{suggestion(word, known)}")
        functions = {
            "simulator": simulator,
            "log_likelihood": log_likelihood,
            "latents": latents,
            "discrepancy": discrepancy,
            "allowed": allowed,
            "cost": cost,
        }
        for role, function in functions.items():
            if not callable(function) and (function is not None or role == "simulator"):
                raise ModelError(f"The {role} must be a function, not {function!r}.")
        if not callable(summaries) and summaries is not None:
            named = isinstance(summaries, list | tuple) and summaries and set(summaries) <= set(STATISTICS)
            if not named:
                raise ModelError(f"summaries must be a function, or a list from: {listed(STATISTICS)}.")
        self.simulator = simulator
        self.priors = Priors({} if priors is None else priors)
        self.designs = checked_spaces("design", {} if designs is None else designs)
        self.outcomes = checked_spaces("outcome", outcomes)
        self.log_likelihood = log_likelihood
        self.latents = latents
        self.summaries = summaries
        self.discrepancy = discrepancy
        self.allowed, self.cost = allowed, cost
        self.fixed = {key: self._value(key, value) for key, value in (fixed or {}).items()}
        self.fixed |= {key: as_integer(key, value) for key, value in self.fixed.items() if key in fixed_discrete}
        self.units = dict(units or {})
        self.name = name or getattr(simulator, "__name__", "model")
        self.trained_range = trained_range
        self.exchangeable = (exchangeable,) if isinstance(exchangeable, str) else tuple(exchangeable)
        self.vectors = vectors_among(map(str, [*self.designs, *self.outcomes]))
        self.optional = tuple(as_elements(self.vectors, [optional] if isinstance(optional, str) else optional))
        self.policies, self.method = dict(policies or {}), method
        self.caveats, self.learned, self.user_policy, self.after_edit = caveats, learned, user_policy, after_edit
        # Where a method keeps what it has compiled for this model, for other participants and later fits.
        self.compiled = LocalCache()
        self._check_names()
        self.absent = {} if absent is None else absent
        self.absences = checked_absences(self.absent, self.designs, self.recorded)
        if not isinstance(from_data, FromData | None):
            raise ModelError(f"from_data must be a cogfit.FromData, not {from_data!r}.")
        self.from_data, self._declared_priors = from_data, dict(self.priors)
        self._check_trained_range()

    @property
    def declaration(self) -> Declaration:
        """All that a model which is made from this one keeps, unless it says otherwise."""
        return Declaration.of(self)

    @property
    def recorded(self) -> Spaces:
        """The outcomes that an experiment must record, which are all that a policy sees."""
        return {name: space for name, space in self.outcomes.items() if name not in self.optional}

    @property
    def block_column(self) -> str | None:
        """The column on which the state starts again, if it is not a design."""
        return None if self.reset_on in self.designs else self.reset_on

    @abstractmethod
    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Simulate a batch of parameter sets, and return outcome codes shaped (batch, trials).

        A data set's randomness depends on `seed` and its entry in `indices` alone.
        """

    @abstractmethod
    def score(self, params: Params, schedule: Schedule, outcomes: Columns) -> np.ndarray:
        """Return the log likelihood of each trial under a batch of parameter sets, shaped (batch, trials)."""

    def sets_simulated(self, count: int, trials: int) -> int:
        """Return how many data sets `run` works through when it is asked for `count`, with any padding."""
        return count

    def run_or_nan(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return what `run` does, but with NaN for a simulation that raised."""
        return self.run(params, schedule, seed, indices)

    @property
    def findings(self) -> dict[Any, Any]:
        """Where to keep what holds until the functions are edited. Nothing is kept unless an edit would be noticed."""
        return {}

    def functions(self) -> list[Any]:
        """Return the functions that the model was given, with None for any that it lacks."""
        rules = filter(None, [self.allowed, self.cost])
        return [self.simulator, self.log_likelihood, self.summaries, self.discrepancy, self.latents, *rules]

    def watched_parts(self) -> dict[str, Any]:
        """Return what a `Snapshot` follows when another model's function refers to this one."""
        return {"functions": self.functions(), "fixed": self.fixed}

    def refresh(self) -> None:
        """Drop whatever was made from the model's functions before an edit to them. Each call by a user starts so."""
        self.compiled.clear()

    def with_priors(self, priors: Mapping[str, Distribution] | None = None, /, **named: Distribution) -> Self:
        """Return a copy with these priors. Giving a fixed parameter a prior frees it."""
        changes = self._known({**(priors or {}), **named})
        variant = self._variant({**self.priors, **changes}, {n: v for n, v in self.fixed.items() if n not in changes})
        for name in changes:
            if variant.priors.shapes[name] != self._shape(name):
                raise ModelError(
                    f"{name} has shape {self._shape(name)}, but its new prior has shape "
                    f"{variant.priors.shapes[name]}. Repeat a prior with .expand({list(self._shape(name))})."
                )
        return variant

    def fix(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Return a copy with these parameters held at these values."""
        changes = self._given({**(values or {}), **named})
        return self._variant({n: p for n, p in self.priors.items() if n not in changes}, self.fixed | changes)

    @property
    def fixed_discrete(self) -> list[str]:
        """The fixed parameters that are discrete, whose values reach the model's functions as integers."""
        return [name for name, value in self.fixed.items() if value.dtype.kind == "i"]

    def with_fixed(self, params: Params, count: int) -> Params:
        """Return a batch of `count` parameter sets, with the fixed parameters too."""
        return {name: np.broadcast_to(value, (count, *value.shape)) for name, value in self.fixed.items()} | params

    @property
    def settled_options(self) -> dict[str, Any]:
        """Those options of its `from_data` that have a value, whether given or taken from data."""
        return self.from_data.settled if self.from_data else {}

    def with_options(self, values: Mapping[str, Any]) -> "BaseModel":
        """Return the model, with any changes made to it, at these values of the options that `from_data` left open.

        It is the model itself if it has no such options.
        """
        options = self.from_data.options if self.from_data else {}
        settled = {name: value for name, value in values.items() if name in options and options[name] is None}
        if not self.from_data or not settled:
            return self
        if self.from_data.remake is None:
            flags = " ".join(flag("--option", f"{name}={value}") for name, value in settled.items())
            raise DataError(f"These data need {flags}, and {self.name} was trained without that. Train it again so.")
        other = self.from_data.remake(**{**options, **settled})
        unchanged = [name for name, prior in self.priors.items() if prior is self._declared_priors.get(name)]
        for name in [*other.fixed, *other.priors]:
            is_users = name in self.fixed or (name in self.priors and name not in unchanged)
            if is_users and self._shape(name) != other._shape(name):
                raise ModelError(
                    f"These data need {name} to have shape {other._shape(name)}, and its value or prior has shape "
                    f"{self._shape(name)}. Make the model with {listed(f'{key}={it}' for key, it in settled.items())}."
                )
        return other._variant({**self.priors} | {name: other.priors[name] for name in unchanged}, self.fixed)

    def recording(self, outcomes: Iterable[str]) -> Self:
        """Return the model of a study that recorded only these outcomes.

        If it recorded all that matter, the model itself.
        """
        optional = tuple(name for name in self.outcomes if name not in outcomes or name in self.optional)
        if set(optional) in (set(self.optional), set(self.outcomes)):
            return self
        variant = self.with_priors()
        variant.optional = optional
        return variant

    def simulate(
        self,
        params: Mapping[str, Any] | None = None,
        *,
        trials: int | None = None,
        designs: pd.DataFrame | Mapping[str, Any] | None = None,
        participants: int | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Simulate a table with one row a trial.

        Give `trials` for random designs, or `designs`, a table of the trials to run. Parameters left out
        of `params` are drawn from the prior for each simulated participant, and written as `true_<name>`.

        Returns:
            A DataFrame that `cogfit.fit` reads, with a column for each design and outcome.
        """
        self.refresh()
        table = None if designs is None else design_table(self.designs, designs)
        return simulated_table(self, self._given(params or {}), trials, table, participants, seed)

    def random_designs(self, trials: int, seed: int = 0) -> pd.DataFrame:
        """Return a table of random trials. If the block is a design, each block's trials are together."""
        return random_table(DesignRules.of(self), self.reset_on, trials, seed)

    def schedule(self, table: pd.DataFrame) -> Schedule:
        """Return the schedule for a clean table of designs."""
        schedule = schedule_of(self.designs, self.absences, self.reset_on, table)
        if self.trained_range:
            self.trained_range.check_schedule(schedule)
        return schedule

    def faults(self, outcomes: Columns) -> dict[int, str]:
        """Return what is wrong with each simulated data set that holds a value outside its space."""
        found: dict[int, str] = {}
        for name, space in self.outcomes.items():
            codes = outcomes[name].reshape(len(outcomes[name]), -1)
            valid = space.contains(codes)
            for index in np.flatnonzero(~valid.all(axis=1)):
                value = float(codes[index, np.argmin(valid[index])])
                text = "NaN" if np.isnan(value) else f"{value:g}"
                found.setdefault(int(index), f"it returned {name} = {text}, which must be {space}")
        return found

    def describe(self) -> str:
        """Return the model's parameters, designs and outcomes, as text."""
        units = {name: f" {unit}" for name, unit in self.units.items()}
        lines = ["Parameters"]
        lines += [f"  {n} ~ {describe_prior(prior)}{units.get(n, '')}" for n, prior in self.priors.items()]
        lines += [f"  {n} = {value}{units.get(n, '')} (fixed)" for n, value in self.fixed.items()]
        for title, spaces in (("Designs", self.designs), ("Outcomes", self.outcomes)):
            described = (
                f"  {name}: {space}"
                + (" (optional)" if name in self.optional else "")
                + (f" (absent where {self.absences[name]})" if name in self.absences else "")
                for name, space in spaces.items()
            )
            lines += [title, *described] if spaces else []
        lines += [f"Trained policies: {listed(self.policies)}"] if self.policies else []
        reason = f", since {self.why_no_likelihood}" if self.why_no_likelihood else ""
        return "\n".join([*lines, f"Likelihood: {'yes' if self.log_likelihood else 'no'}{reason}"])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {listed(self.priors)}>"

    def _variant(self, priors: Mapping[str, Distribution], fixed: Params) -> Self:
        variant = copy.copy(self)
        variant.priors, variant.fixed, variant.compiled = Priors(priors, like=self.priors), fixed, LocalCache()
        if self.conversion:
            variant.conversion = self.conversion[0]._variant(priors, fixed), self.conversion[1]
        variant._check_trained_range()
        if self.regression:
            self.regression.check_priors(variant.priors)
        return variant

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.priors.shapes[name] if name in self.priors else self.fixed[name].shape

    def _known(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        known = [*self.priors, *self.fixed]
        for name in changes:
            if name not in known:
                advice = suggestion(name, known)
                if "~" in name and not self.regression:
                    advice = " That is an effect, so first give the model its formulas, by cogfit.vary."
                raise ModelError(f"{self.name} has no parameter {name!r}. It has: {listed(known)}.{advice}")
        return dict(changes)

    def _given(self, values: Mapping[str, Any]) -> Params:
        given = {name: self._value(name, value) for name, value in self._known(values).items()}
        for name, value in given.items():
            if value.shape != self._shape(name):
                raise ModelError(f"{name} needs shape {self._shape(name)}, not {value.shape}.")
            if name in self.priors.discrete or name in self.fixed_discrete:
                given[name] = as_integer(name, value)
        if self.trained_range:
            self.trained_range.check_values(given)
        return given

    @staticmethod
    def _value(name: str, value: Any) -> np.ndarray:
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ModelError(f"The value of {name} must be a finite number, not {value!r}.")
        return array.astype(float)

    def _check_names(self) -> None:
        if not self.outcomes:
            raise ModelError("A model needs at least one outcome.")
        for names in ([*self.priors, *self.fixed], [*self.designs, *self.outcomes]):
            for name in names:
                if not isinstance(name, str) or not name.strip() or "/" in name or name in RESERVED:
                    raise ModelError(f"{name!r} cannot be a name: use text without '/', and not {listed(RESERVED)}.")
                if names.count(name) > 1:
                    raise ModelError(f"The name {name!r} is declared twice.")
        self._known(dict.fromkeys([*self.units, *self.exchangeable]))
        lengths = {space.length for space in sequences(self.recorded).values()}
        if set(self.optional) - (set(self.outcomes) - lengths) or not self.recorded:
            raise ModelError(
                f"optional takes some of the outcomes ({listed(self.outcomes)}), but not all, and not the length of "
                "a sequence that is needed."
            )
        if self.optional and self.log_likelihood:
            raise ModelError("A likelihood needs every outcome, so a model that has one cannot have optional ones.")

    def _check_trained_range(self) -> None:
        if self.trained_range:
            self.trained_range.check_values(self.fixed)
            self.trained_range.check_priors(self.priors)


def check_free(model: BaseModel) -> None:
    """Refuse a model with no free parameter."""
    if not model.priors:
        raise CogfitError(f"Every parameter of {model.name} is fixed, so there is nothing to fit or find out.")


def check_model(model: object) -> None:
    """Refuse anything else where a model is wanted, and bring a model up to date with any edit to its functions."""
    if not isinstance(model, BaseModel):
        hint = " A built-in model is a function: call it, as in cogfit.catalog.retention()." if callable(model) else ""
        raise CogfitError(f"model must be a cogfit.Model or cogfit.BlackBox, not {model!r}.{hint}")
    model.refresh()
