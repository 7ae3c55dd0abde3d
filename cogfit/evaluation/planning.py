"""`plan_group`: how many people a study needs to show a difference in a parameter."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cogfit.errors import CogfitError, listed, suggestion, whole_number
from cogfit.evaluation.replicas import from_prior, refitted, replica, sessions
from cogfit.inference.protocol import FittingMethod, Run
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.report.check import Check

MOST_PEOPLE, RESAMPLES, LEVEL = 100_000, 200, 0.05
SHOWN = (5, 10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 320, 500, 1000, 2000, 5000)


def plan_group(
    model: BaseModel,
    effect: Mapping[str, float],
    data: Any = None,
    *,
    people: Mapping[str, Any] | None = None,
    trials: int | None = None,
    paired: bool = False,
    effect_sd: float = 0.0,
    power: float = 0.8,
    participants: int = 200,
    method: FittingMethod | None = None,
    seed: int = 0,
    verbose: bool = True,
    **options: Any,
) -> Check:
    """Simulate people with and without an effect, fit them, and work out the power of a t test on their estimates.

    The people needed, in each group or in all if `paired`, are `plan.details["participants"]["needed"]`.

    Args:
        effect: one parameter and the difference to detect, in natural units, as in `{"drift": 0.3}`.
        data: a pilot study, whose trials the simulated people get. Or give `trials`, for random ones.
        people: how the people without the effect differ: a distribution or one value for any parameter. The others
            follow their priors, which are usually wider than a real population.
        paired: each person does the trials twice, once with the effect. Otherwise there are two groups.
        effect_sd: how much the effect itself differs between people.
        power: the chance wanted of a two-sided result at the 5% level, in the effect's direction.
        participants: how many people to simulate on each side.

    Returns:
        A `Check`, whose `table` has the power at each number of participants, with a 90% interval from `low` to `high`.
    """
    model, templates = sessions(model, data, trials, options, seed)
    name, size = _checked(model, effect, effect_sd, power)
    run, base = Run(seed, None, False, verbose), _people(model, people or {}, participants, seed)
    shifts = size + effect_sd * stats.zscore(np.random.default_rng(seed).standard_normal(participants))
    changed = base | {name: base[name] + shifts}
    low, high = model.priors.bounds(name)
    if (outside := np.mean([(it[name] < low) | (it[name] > high) for it in (base, changed)])) > 0.01:
        raise CogfitError(
            f"{outside:.0%} of these people would have {name} outside its prior. Say how people differ with people=."
        )
    changed[name] = np.clip(changed[name], low, high)
    # With the same noise on both sides, few people measure how far the effect moves an estimate.
    sides = [(base, seed), (changed, seed), *([(base, seed + 1)] if paired else [])]
    estimates = pd.concat(
        [_estimates(model, name, replica(model, templates, *it), method, run) for it in sides], axis=1
    )
    estimates.insert(0, "shift", pd.Series(shifts))
    values, rng = estimates.dropna().to_numpy(), np.random.default_rng(seed)
    sizes = [_standardised(values[rows], size) for rows in rng.integers(len(values), size=(RESAMPLES, len(values)))]
    best, (worse, better) = _standardised(values, size), np.quantile(sizes, [0.05, 0.95])
    needed, fewest, most = (_needed(it, paired, power) for it in (best, better, worse))
    counts = np.array(sorted({needed, *(it for it in SHOWN if it <= max(3 * needed, 20))}))
    curves = {label: _power(it, counts, paired) for label, it in (("power", best), ("low", worse), ("high", better))}
    verdict = (
        f"A difference of {size:g} in {name} needs {needed:,} people{'' if paired else ' in each group'} for a "
        "power of "
        f"{power:.0%}. Given the simulation's own noise, that is {fewest:,} to {most:,}."
        if most < MOST_PEOPLE
        else f"These trials hardly show a difference of {size:g} in {name}: it may need over {MOST_PEOPLE:,} people."
    )
    table = pd.DataFrame(curves, pd.Index(counts, name="participants"))
    details = pd.DataFrame({"participants": [needed, fewest, most]}, ["needed", "low", "high"])
    return Check("plan", most < MOST_PEOPLE, verdict, table, details)


def _checked(model: BaseModel, effect: Any, effect_sd: float, power: float) -> tuple[str, float]:
    if not isinstance(effect, Mapping) or len(effect) != 1:
        raise CogfitError(f"effect must name one parameter and a difference, as in {{'drift': 0.3}}, not {effect!r}.")
    ((name, size),) = effect.items()
    if model.priors.shapes.get(name) != ():
        known = [it for it, shape in model.priors.shapes.items() if not shape]
        raise CogfitError(f"effect takes one of {listed(known)}, not {name!r}.{suggestion(name, known)}")
    if not all(isinstance(it, int | float) and np.isfinite(it) for it in (size, effect_sd, power)) or size == 0:
        raise CogfitError("The effect must be a number other than 0, and effect_sd and power must be numbers.")
    if effect_sd < 0 or not LEVEL < power < 1:
        raise CogfitError(f"effect_sd cannot be negative, and power must be between {LEVEL} and 1, such as 0.8.")
    return name, float(size)


def _people(model: BaseModel, people: Mapping[str, Any], count: int, seed: int) -> Params:
    whole_number("participants", count, 50, 10_000)
    spread = {name: it for name, it in people.items() if hasattr(it, "sample")}
    held = model.fix({name: it for name, it in people.items() if name not in spread}).fixed
    drawn = from_prior(model.with_priors(spread), count, seed)
    return {name: np.broadcast_to((drawn | held)[name], drawn[name].shape).copy() for name in drawn}


def _estimates(model: BaseModel, name: str, made: Any, method: FittingMethod | None, run: Run) -> pd.Series:
    return pd.Series(refitted(model, made.data, method, run).estimate[name], made.people)


def _standardised(values: np.ndarray, size: float) -> float:
    """The effect on the estimates, over the SD of one difference between two of them."""
    shifts, base, changed, *again = values.T
    variance = (changed - again[0]).var(ddof=1) if again else base.var(ddof=1) + changed.var(ddof=1)
    # The shifts average `size` exactly, so their own spread must not count as the simulation's noise.
    return float(np.sign(size) * (size + (changed - base - shifts).mean()) / np.sqrt(variance))


def _power(effect: float, people: np.ndarray, paired: bool) -> np.ndarray:
    freedom = (people - 1) * (1 if paired else 2)
    return stats.nct.sf(stats.t.isf(LEVEL / 2, freedom), freedom, np.minimum(effect * np.sqrt(people), 30))


def _needed(effect: float, paired: bool, power: float) -> int:
    return 2 + bisect_left(
        range(2, MOST_PEOPLE), True, key=lambda it: bool(_power(effect, np.array(it), paired) >= power)
    )
