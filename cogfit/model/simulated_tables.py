"""Simulated people's trials, as the table that `cogfit.fit` reads."""

from typing import Protocol

import numpy as np
import pandas as pd

from cogfit.errors import ModelError, checked_seed, whole_number
from cogfit.model.absence import Absence, with_gaps
from cogfit.model.priors import Params, Priors, describe_prior, describe_values, scalars
from cogfit.model.schedule import Columns, Schedule, block_by_block
from cogfit.model.sequences import as_columns
from cogfit.model.spaces import Space, decoded

MOST_ROWS = 5_000_000


class Simulated(Protocol):
    """What a table needs of a model. `BaseModel` describes each part."""

    priors: Priors
    designs: dict[str, Space]
    outcomes: dict[str, Space]
    absences: dict[str, Absence]
    reset_on: str | None

    def random_designs(self, trials: int, seed: int = 0) -> pd.DataFrame:
        """Return a table of random trials."""

    def schedule(self, table: pd.DataFrame) -> Schedule:
        """Return the schedule for a table of designs."""

    def run(self, params: Params, schedule: Schedule, seed: int, indices: np.ndarray) -> Columns:
        """Return outcome codes shaped (batch, trials)."""

    def faults(self, outcomes: Columns) -> dict[int, str]:
        """Return what is wrong with each simulated data set."""


def simulated_table(
    model: Simulated,
    given: Params,
    trials: int | None,
    designs: pd.DataFrame | None,
    participants: int | None,
    seed: int,
) -> pd.DataFrame:
    """Return what `BaseModel.simulate` does. The parameters that are not `given` are drawn from the prior."""
    _check_within_priors(model.priors, given)
    people = 1 if participants is None else whole_number("participants", participants, 1, MOST_ROWS)
    rng = np.random.default_rng(checked_seed(seed))
    if designs is None and trials is None:
        raise ModelError("Say how many trials to simulate with trials=, or give them as designs=.")
    if designs is not None and trials not in (None, len(designs)):
        raise ModelError(f"designs has {len(designs)} rows, but trials is {trials}. Give only one of them.")
    count = whole_number("trials", trials if designs is None else len(designs), 1, MOST_ROWS // people)

    unset = [name for name in model.priors if name not in given]
    drawn = model.priors.sample(rng, people) if unset else {}
    frames = []
    for person in range(people):
        plan = model.random_designs(count, int(rng.integers(2**32))) if designs is None else designs
        own = {name: drawn[name][person : person + 1] for name in unset}
        frame = _one_person(model, {name: value[None] for name, value in given.items()} | own, plan, seed, person)
        frame = frame.assign(**{f"true_{name}": column[0] for name, column in scalars(own).items()})
        if participants is not None:
            frame.insert(0, "participant", person + 1)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _check_within_priors(priors: Priors, given: Params) -> None:
    for name in set(given) & set(priors):
        low, high = priors.bounds(name)
        outside = (given[name] < low) | (given[name] > high)
        if outside.any():
            raise ModelError(
                f"{name} = {given[name][outside][0]:g} is outside its prior, {describe_prior(priors[name])}. "
                "If that is meant, widen the prior first."
            )


def _one_person(model: Simulated, params: Params, plan: pd.DataFrame, seed: int, person: int) -> pd.DataFrame:
    order = block_by_block(plan[model.reset_on].to_numpy()) if model.reset_on in plan else None
    if order is not None:
        table = _one_person(model, params, plan.iloc[order], seed, person)
        return table.iloc[np.argsort(order)].reset_index(drop=True)
    schedule = model.schedule(plan)
    outcomes = model.run(params, schedule, seed, np.array([person]))
    if faults := model.faults(outcomes):
        at = describe_values({name: value[0] for name, value in params.items()})
        raise ModelError(f"The simulator failed at {at}: {faults[0]}.")
    codes = {name: batch[0] for name, batch in outcomes.items()}
    columns = {model.reset_on: plan[model.reset_on].to_numpy()} if model.reset_on else {}
    columns |= {name: decoded(space, schedule.designs[name]) for name, space in model.designs.items()}
    columns |= as_columns(model.outcomes, codes)
    return pd.DataFrame(with_gaps(model.absences, columns, schedule.designs | codes))
