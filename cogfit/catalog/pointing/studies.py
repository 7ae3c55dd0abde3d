"""The thesis's three studies as models, each with its trained user policy, Analyst and estimator."""

from functools import partial
from pathlib import Path
from typing import Any

import numpyro.distributions as dist

import cogfit
from cogfit.catalog.pointing.summaries import gaze_summaries, mouse_summaries
from cogfit.catalog.pointing.task import DEGREES, TASKS

TRAINED = Path(__file__).with_name("trained")
PERCEPTION = {"low": 0.02, "medium": 0.09, "high": 0.18}
TIMING = {"intercept": 175.0, "slope": 300.0}
LENGTHS = ("distance", "width", "along", "across", "fixation_along", "fixation_across")
UNITS = {"intercept": "ms", "slope": "ms per half screen", "preference": "s"}


def mouse_pointing(
    perception: str = "medium",
    free: bool = False,
    unit: str = "",
    scale: float | None = None,
    policy: str | None = None,
) -> cogfit.Model:
    """Moving a cursor onto a disc, seen only as the time taken and the last landing point.

    Args:
        perception: the perceptual noise that is held fixed: low (0.02), medium (0.09) or high (0.18).
        free: infer the perceptual noise, intercept and slope too, as a real person needs. Study 1 holds them fixed.
        unit: px or deg, for lengths. By default they are in half screens.
        scale: how many of that unit make half a screen. For deg it is 23.36 by default.
        policy: a user policy's file, to use in place of the one that comes with cogfit.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if perception not in PERCEPTION:
        raise cogfit.ModelError(f"perception must be low, medium or high, not {perception!r}.")
    if not isinstance(free, bool):
        raise cogfit.ModelError(f"free must be True or False, not {free!r}.")
    declared = {"summaries": partial(mouse_summaries, None if free else TIMING), "optional": ["submovements"]}
    model = _model("mouse-pointing", f"mouse-pointing-{'free' if free else perception}", unit, scale, policy, declared)
    return model if free else model.fix(perceptual_noise=PERCEPTION[perception], **TIMING)


def gaze_pointing(unit: str = "", scale: float | None = None, policy: str | None = None) -> cogfit.Model:
    """Looking at a disc that may go unseen, with every fixation recorded.

    Args:
        unit: px or deg, for lengths. By default they are in half screens of 23.36 degrees.
        scale: for px, how many pixels make 23.36 degrees.
        policy: a user policy's file, to use in place of the one that comes with cogfit.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    return _gaze("gaze-pointing", unit, scale, policy)


def gaze_tradeoff(unit: str = "", scale: float | None = None, policy: str | None = None) -> cogfit.Model:
    """Gaze pointing in which the person chooses when to select, and so trades speed against misses.

    Args:
        unit: px or deg, for lengths. By default they are in half screens of 23.36 degrees.
        scale: for px, how many pixels make 23.36 degrees.
        policy: a user policy's file, to use in place of the one that comes with cogfit.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    # The user was trained on more of the low preferences, where behaviour changes fastest.
    return _gaze("gaze-tradeoff", unit, scale, policy).with_priors(preference=dist.Uniform(0.2, 3.0))


def _gaze(name: str, unit: str, scale: float | None, policy: str | None) -> cogfit.Model:
    if unit == "deg" and scale not in (None, DEGREES):
        raise cogfit.ModelError("A saccade's time is set in degrees, so a gaze model in deg takes no scale.")
    declared = {"summaries": partial(gaze_summaries, "preference" in TASKS[name].priors), "optional": ["time"]}
    return _model(name, name, unit, scale, policy, declared)


def _model(name: str, stem: str, unit: str, scale: float | None, policy: str | None, declared: Any) -> cogfit.Model:
    if unit not in ("", "px", "deg"):
        raise cogfit.ModelError(f"unit must be px or deg, not {unit!r}.")
    if (unit == "px" and scale is None) or (not unit and scale is not None):
        span = "half a screen" if name == "mouse-pointing" else f"{DEGREES} degrees of visual angle"
        raise cogfit.ModelError(f"Give a unit and a scale together, as unit=px and scale=1280: the pixels in {span}.")
    task = TASKS[name]
    model = task.model(
        cogfit.UserPolicy.load(policy or TRAINED / f"{name}.policy"),
        name=name,
        units={key: it for key, it in UNITS.items() if key in {*task.priors, *task.fixed}},
        policies={role: TRAINED / f"{stem}-{role}.cogfit" for role in ("analyst", "estimator")},
        method=cogfit.Pretrained("estimator"),
        **declared,
    )
    lengths = [length for length in LENGTHS if length in {*task.designs, *task.outcomes}]
    return model.in_units(unit, DEGREES if scale is None else scale, lengths) if unit else model
