"""`Replay`: a model's latent variables on recorded trials, under a batch of parameter sets."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.errors import ModelError
from cogfit.model.base import BaseModel
from cogfit.model.batching import TRIALS_A_CALL, compiled, in_chunks, padded, padded_length
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.needs import STATE, Needs
from cogfit.model.priors import Params, scalars
from cogfit.model.schedule import Columns, Schedule
from cogfit.model.sequences import code_shape
from cogfit.model.spaces import Choice, Real, Space, stand_in, typed
from cogfit.model.unknown import unknown_designs, unmarked

IDENTIFIERS = ("participant", "trial", "file", "source_row", "scored")
MOST_LATENTS = 200
SETS_A_CALL = 256


class Replay:
    """The latents that can be worked out from data with the same columns as these. A mistake in them shows at once.

    One that uses a design or an outcome which the data lack is left out.

    Attributes:
        costly: whether each parameter set takes a call of Python, or set-up of its own.
    """

    def __init__(self, model: BaseModel, schedule: Schedule, outcomes: Columns) -> None:
        self.model = model
        self.costly = True
        self._lacking = [name for name in model.outcomes if name not in outcomes]
        self._uses: dict[str, frozenset[str]] = {}
        if isinstance(model, Model):
            self.costly = model.state is not None and model.independent_trials
            needs = Needs(
                model, model.kernel, [name for name in unmarked(schedule.designs) if name not in model.designs]
            )
            unknown = {*self._lacking, *unknown_designs(schedule.designs)}
            if self._lacking and not model.independent_trials and needs.of_update() & unknown:
                unknown.add(STATE)
            self._uses = {name: uses for name, uses in needs.of_latents().items() if not uses & unknown}
            _check_names(self._uses)

    def values(self, params: Params, schedule: Schedule, outcomes: Columns) -> Columns:
        """Return each latent, or each element of one, shaped (batch, trials). It is NaN where the trial cannot say."""
        if isinstance(self.model, BlackBox) and not self._lacking:
            found = self.model.latent_values(params, schedule, outcomes)
        elif isinstance(self.model, Model) and self._uses:
            found = self._compiled_values(self.model, params, schedule, outcomes)
        else:
            return {}
        batch = len(next(iter(params.values())))
        flat = scalars({name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()})
        _check_names(flat)
        return {name: values.reshape(batch, -1) for name, values in flat.items()}

    def _compiled_values(self, model: Model, params: Params, schedule: Schedule, outcomes: Columns) -> Columns:
        if "latents" not in model.findings:
            model.findings["latents"] = compiled(jax.vmap(lambda *given: _one_set(model, *given), (0, None, None)))
        for name in self._lacking:
            space = model.outcomes[name]
            blank = np.full((schedule.trials, *code_shape(space)), stand_in(space, is_design=False))
            outcomes = outcomes | {name: typed(space, blank)}
        length = padded_length(schedule.trials)
        size = 8 if self.costly else int(np.clip(TRIALS_A_CALL // length, 1, SETS_A_CALL))
        rows = model.with_fixed(params, len(next(iter(params.values()))))
        values = in_chunks(model.findings["latents"], rows, size, *padded((schedule, outcomes), length))
        found = {name: values[name][:, : schedule.trials] for name in self._uses}
        for name, uses in self._uses.items():
            if uses.intersection(model.outcomes):
                found[name][:, schedule.lost] = np.nan
        return found


def _one_set(model: Model, params: Params, schedule: Schedule, outcomes: Columns) -> dict[str, jax.Array]:
    """Each latent on each trial. One that moves with an absent value's stand-in has no value on that trial."""
    spaces = model.designs | model.outcomes

    def with_other_stand_ins(codes: Params, trial: Params) -> Params:
        moved = {
            name: jnp.where(absence.holds(trial, jnp), _another(spaces[name], absence.stand_in), codes[name])
            for name, absence in model.absences.items()
            if name in codes
        }
        return codes | moved

    def trial(outcome: Params, design: Params, state: Any) -> tuple[Params, Any]:
        latents = model.kernel.latents(outcome, params, design, state)
        if model.absences:
            both = design | outcome
            again = model.kernel.latents(
                with_other_stand_ins(outcome, both), params, with_other_stand_ins(design, both), state
            )
            agrees = jax.tree.map(lambda one, other: jnp.isclose(one, other, 1e-12, 0), latents, again)
            latents = {name: jnp.where(agrees[name], value, jnp.nan) for name, value in latents.items()}
        return outcome, latents

    return model.over_trials(trial, outcomes, params, schedule)


def _another(space: Space, code: float) -> float:
    """A valid code that differs from this one, if there is one."""
    if isinstance(space, Choice):
        return space.codes[-1].item()
    step = min(1, (space.high - space.low) / 4) if isinstance(space, Real) else int(space.high > space.low)
    return code + step if code + step <= space.high else code - step


def _check_names(names: Collection[str]) -> None:
    if len(names) > MOST_LATENTS:
        raise ModelError(
            f"The model has {len(names):,} latents, counting each element, and the limit is {MOST_LATENTS}."
        )
    for name in names:
        if name in IDENTIFIERS or (name.endswith("_sd") and name.removesuffix("_sd") in names):
            raise ModelError(f"The table of latents has another column called {name!r}, so rename that latent.")
