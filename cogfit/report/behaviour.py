"""The field's plots of behaviour, as numbers. Each statistic is taken alike of the data and of every simulated set."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cogfit.report.charts import Curve, Panel, mean_of_present
from cogfit.report.trials import Choices, Column, NotApplicable, Part, Trials, binned

QUANTILES, DECILES = np.linspace(0.1, 0.9, 5), np.linspace(0.1, 0.9, 9)
FEWEST_TRIALS, TRIALS_FOR_DECILES, TRIALS_A_BIN = 5, 50, 20
SPEED_BINS, MOST_POINTS, MOST_DESIGNS = 5, 20, 3
MOSTLY = 0.75
"""A response that is this common is taken for the correct one, whose times a delta plot shows."""


def distribution(trials: Trials, choices: Choices) -> list[Panel]:
    """Return a histogram of the time or another number for each response. A condition's areas sum to 1."""
    _refuse_table(trials)
    # A learner's later outcomes, such as its rewards, come from the task more than from the person.
    outcomes = list(trials.outcomes.values())[: None if trials.place_in_block is None else 1]
    column = trials.time(choices) or next((it for it in outcomes if not it.is_categorical), None)
    if column is None or not len(column.levels):
        raise NotApplicable("no outcome is a time or a rating. For another number, give outcome=")
    responses = trials.responses(choices)
    conditions = trials.conditions(trials.factors(choices))
    edges = _edges(column, len(trials.person) // len(conditions))
    bins = np.where(np.isnan(column.values), -1, np.searchsorted(edges, column.values, side="right") - 1)
    panels = []
    for condition in conditions:
        curves = []
        for colour, response in enumerate(responses):
            counts = _sums(np.where(condition.mask & response.mask, bins, -1), len(edges) - 1)
            if counts.any():
                curves.append(Curve(response.label, colour, edges, counts / condition.mask.sum() / np.diff(edges)))
        panels.append(Panel(condition.label, column.title, "density", curves, style="histogram"))
    return panels


def quantile_probability(trials: Trials, choices: Choices) -> list[Panel]:
    """Return five quantiles of each response's times, against that response's probability, in each condition."""
    time, _ = _time_and_response(trials, choices)
    curves = []
    for colour, condition in enumerate(trials.conditions(trials.factors(choices))):
        for marker, response in enumerate(trials.responses(choices)):
            times = np.where(response.mask, time.values, np.nan)
            if np.count_nonzero(condition.mask & ~np.isnan(times[0])) >= FEWEST_TRIALS:
                share = _over_people(trials, condition, lambda chosen: chosen.mean(axis=1), response.mask)
                quantiles = _over_people(trials, condition, partial(_quantiles, shares=QUANTILES), times)
                across = np.broadcast_to(share[:, None], quantiles.shape)
                curves.append(Curve(condition.label, colour, across, quantiles, response.label, marker))
    if not curves:
        raise NotApplicable(f"no response has {FEWEST_TRIALS} timed trials in a condition")
    return [Panel("", "probability of the response", f"quantiles of {time.title}", curves, style="columns")]


def delta(trials: Trials, choices: Choices) -> list[Panel]:
    """Return the difference between two conditions at each quantile of the time, against their mean."""
    _refuse_table(trials)
    if (time := trials.time(choices)) is None:
        raise NotApplicable("no outcome is a time. For another number, give outcome=")
    factors = trials.factors(choices)
    factors = factors if choices.by else sorted(factors, key=lambda design: len(design.levels) != 2)[:1]
    levels = trials.conditions(factors[:1])
    if len(levels) < 2:
        raise NotApplicable("no design has conditions to compare. Name one with by=, or fit with vary=")
    times, which = time.values, ""
    if response := trials.response(choices):
        accuracy = trials.accuracy(response, choices)
        if accuracy.known or mean_of_present(accuracy.values[0]) > MOSTLY:
            times = np.where(accuracy.values == 1, times, np.nan)
            which = "correct responses" if accuracy.known else f"trials {accuracy.words}"
    each = len(trials.person) / (trials.person.max() + 1) / len(trials.conditions(factors))
    statistic = partial(_quantiles, shares=DECILES if each >= TRIALS_FOR_DECILES else QUANTILES)
    # Effects are shown as slowing, from the fastest condition.
    base = min(levels, key=lambda level: np.nan_to_num(mean_of_present(times[0, level.mask]), nan=np.inf))
    curves: list[Curve] = []
    for other in trials.conditions(factors[1:]):
        for level in levels:
            parts = [Part("", it.mask & other.mask) for it in (level, base)]
            if level is not base and all(np.isfinite(times[0, it.mask]).sum() >= FEWEST_TRIALS for it in parts):
                slow, fast = (_over_people(trials, part, statistic, times) for part in parts)
                label = f"{level.label} minus {base.label}"
                label = f"{label}, {other.label}" if other.label else label
                curves.append(Curve(label, len(curves), (slow + fast) / 2, slow - fast))
    if not curves:
        raise NotApplicable(f"no two conditions have {FEWEST_TRIALS} timed trials each")
    return [
        Panel(which, f"mean of the two quantiles of {time.title}", f"difference in {time.title}", curves, zero=True)
    ]


def conditional_accuracy(trials: Trials, choices: Choices) -> list[Panel]:
    """Return the proportion correct in each fifth of a person's times, from the fastest."""
    time, response = _time_and_response(trials, choices)
    accuracy = trials.accuracy(response, choices)
    times = np.where(np.isnan(accuracy.values), np.nan, time.values)
    if len(np.unique(accuracy.values[~np.isnan(times)])) < 2:
        raise NotApplicable(f"only one {response.name} has times")
    curves = []
    for colour, condition in enumerate(trials.conditions(trials.factors(choices))):
        if np.isfinite(times[0, condition.mask]).sum() >= 2 * SPEED_BINS:
            across, up = _over_people(trials, condition, _by_speed, times, accuracy.values)
            curves.append(Curve(condition.label, colour, across, up))
    if not curves:
        raise NotApplicable(f"no condition has {2 * SPEED_BINS} timed trials")
    return [Panel("", f"mean {time.title} in each fifth of the trials", f"proportion {accuracy.words}", curves)]


def learning(trials: Trials, choices: Choices) -> list[Panel]:
    """Return each outcome's mean over the trials of a block."""
    _refuse_table(trials)
    places = trials.place_in_block
    if places is None or places.max() < 2:
        raise NotApplicable("the fit records no state that carries from one trial to the next")
    title = "trial of the block" if trials.constant.attrs["block"] else "trial"
    across = Column(title, "integer", "", (), (1, np.inf), False, places.astype(float))
    conditions = trials.conditions(trials.factors(choices, besides=title))
    response, panels = trials.response(choices), []
    for outcome in [trials.outcome(choices.outcome)] if choices.outcome else _averageable(trials):
        accuracy = trials.accuracy(outcome, choices) if outcome is response else None
        # Among several options of which none is the best, the commonest says too little.
        if accuracy and (accuracy.known or accuracy.best or len(outcome.levels) <= 2):
            panels.append(_curves(across, conditions, f"proportion {accuracy.words}", accuracy.values))
        else:
            panels.append(_outcome_curves(across, conditions, outcome))
    if not panels:
        raise NotApplicable("no outcome is a number or a choice")
    return panels


def psychometric(trials: Trials, choices: Choices) -> list[Panel]:
    """Return the response's proportion, or an outcome's mean, against each design that is a number."""
    designs = [it for it in trials.designs.values() if it.kind != "items" and not it.labels and len(it.levels) > 2]
    designs = [it for it in designs if it.name != trials.constant.attrs.get("block") and it.name not in choices.by]
    designs = [trials.design(choices.design)] if choices.design else designs[:MOST_DESIGNS]
    if not designs or designs[0].labels:
        raise NotApplicable("no design is a number with at least three values")
    if trials.is_table:
        return [panel for design in designs for panel in _table_curves(trials, choices, design)]
    main = [trials.response(choices), trials.time(choices)]
    outcomes = [trials.outcome(choices.outcome)] if choices.outcome else [it for it in main if it]
    if not (outcomes := outcomes or _averageable(trials)[:1]):
        raise NotApplicable("no outcome is a number or a choice")
    panels = []
    for outcome in outcomes:
        for design in designs:
            factors = [it for it in trials.factors(choices, design.name) if choices.by or it not in designs]
            conditions = trials.conditions(factors)
            if outcome.is_categorical and choices.correct is not None:
                panels.append(
                    _curves(design, conditions, "proportion correct", trials.accuracy(outcome, choices).values)
                )
            else:
                panels.append(_outcome_curves(design, conditions, outcome))
    return panels


def _refuse_table(trials: Trials) -> None:
    if trials.is_table:
        raise NotApplicable("it needs trials, and this fit is to a table of statistics")


def _time_and_response(trials: Trials, choices: Choices) -> tuple[Column, Column]:
    _refuse_table(trials)
    time, response = trials.time(choices), trials.response(choices)
    if time is None or response is None:
        raise NotApplicable("it needs one outcome that is a response and one that is a time")
    return time, response


def _averageable(trials: Trials) -> list[Column]:
    return [it for it in trials.outcomes.values() if it.kind != "circular"][:MOST_DESIGNS]


def _edges(column: Column, trials: int) -> np.ndarray:
    """Bins over all but the far tails, in whole steps if the values are rounded."""
    observed, count = column.values[0], int(np.clip(np.sqrt(trials), 8, 30))
    if column.kind == "circular":
        return np.linspace(*column.ends, count // 2 * 2 + 2)
    low, high = np.nanquantile(observed, [0.002, 0.995])
    step = np.diff(column.levels).min() if len(column.levels) > 1 else 1.0
    if step < (high - low) / count / 4 and (tick := _tick(observed, (high - low) / count)):
        step, phase = tick
        low = phase + step * np.round((low - phase) / step)
    width = step * max(np.ceil((high - low) / count / step), 1)
    return np.arange(low - (step / 2 if step > width / 8 else width / 2), high + width, width)


def _tick(values: np.ndarray, width: float) -> tuple[float, float] | None:
    """The period and phase of a clock that the values cluster on, as times do on a screen's frames.

    Bins of about this `width` would hold one tick or two in turn, and so look jagged.
    """
    some = values[~np.isnan(values)][:: -(-len(values) // 300)]
    periods = width / np.arange(0.7, 4, 0.005)
    strengths = np.exp(2j * np.pi * some / periods[:, None]).mean(axis=1)
    best = abs(strengths).argmax()
    if len(some) < 100 or abs(strengths[best]) < 0.5 or periods[best] > np.ptp(np.quantile(some, [0.25, 0.75])):
        return None
    return periods[best], np.angle(strengths[best]) * periods[best] / (2 * np.pi)


def _sums(bins: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Each set's sum in each bin, for `bins` shaped (set, trial). Those outside 0 to `count` are left out."""
    inside = (bins >= 0) & (bins < count)
    places = (bins + count * np.arange(len(bins))[:, None])[inside]
    return np.bincount(places, None if weights is None else weights[inside], count * len(bins)).reshape(-1, count)


def _means(bins: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    bins = np.where(np.isnan(values), -1, bins)
    with np.errstate(invalid="ignore"):
        return _sums(bins, count, values) / _sums(bins, count)


def _over_people(trials: Trials, part: Part, statistic: Callable[..., np.ndarray], *series: np.ndarray) -> np.ndarray:
    """A statistic of each person's trials in a condition, averaged over the people who have it (Vincentising)."""
    rows = np.flatnonzero(part.mask)
    people = np.split(rows, np.flatnonzero(np.diff(trials.person[rows])) + 1)
    return mean_of_present(np.array([statistic(*(values[:, own] for values in series)) for own in people]))


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each set's quantiles of the values that are not NaN, shaped (set, share)."""
    ordered = np.sort(values, axis=1)
    places = np.maximum(np.count_nonzero(~np.isnan(values), axis=1) - 1, 0)[:, None] * shares
    below, above = (np.take_along_axis(ordered, it(places).astype(int), axis=1) for it in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)


def _by_speed(times: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The mean time and accuracy in equal bins of time, shaped (2, set, bin)."""
    order = np.argsort(times, axis=1)
    times, right = np.take_along_axis(times, order, axis=1), np.take_along_axis(right, order, axis=1)
    counts = np.count_nonzero(~np.isnan(times), axis=1)[:, None]
    bins = np.where(counts >= SPEED_BINS, np.arange(times.shape[1]) * SPEED_BINS // np.maximum(counts, 1), -1)
    return np.array([_means(bins, SPEED_BINS, times), _means(bins, SPEED_BINS, right)])


def _outcome_curves(across: Column, conditions: Sequence[Part], outcome: Column) -> Panel:
    """A number's mean or one of two responses' share, by condition; or else each response's share."""
    if outcome.kind == "circular":
        raise NotApplicable(f"{outcome.name} is an angle, which has no ordinary mean")
    if not outcome.is_categorical:
        return _curves(across, conditions, f"mean {outcome.title}", outcome.values)
    absent = np.where(np.isnan(outcome.values), np.nan, 0.0)
    if outcome.kind == "binary":
        return _curves(across, conditions, f"proportion {outcome.name}", outcome.values)
    words = {code: f"{outcome.name} = {outcome.word(code)}" for code in outcome.levels}
    if len(words) <= 2:
        code = outcome.levels[-1]
        return _curves(across, conditions, f"proportion with {words[code]}", (outcome.values == code) + absent)
    everything = np.ones(len(across.values), bool)
    each = [
        _curves(across, [Part(words[it], everything)], "proportion", (outcome.values == it) + absent) for it in words
    ]
    return each[0]._replace(curves=[panel.curves[0]._replace(colour=-1 - at) for at, panel in enumerate(each)])


def _curves(across: Column, conditions: Sequence[Part], title: str, values: np.ndarray) -> Panel:
    """A series' mean over everyone's trials, at each of a design's values or in bins of them."""
    curves = []
    for colour, condition in enumerate(conditions):
        places = np.where(condition.mask, across.values, np.nan)
        present = ~np.isnan(places)
        if not present.any():
            continue
        levels = np.unique(places[present])
        if len(levels) <= MOST_POINTS and present.sum() >= FEWEST_TRIALS * len(levels):
            bins = np.where(present, np.searchsorted(levels, places), -1)
        else:
            bins = binned(places, int(np.clip(present.sum() // TRIALS_A_BIN, 3, MOST_POINTS * 0.6)))
        count = bins.max() + 1
        curves.append(
            Curve(condition.label, colour, _means(bins[None], count, places[None])[0], _means(bins, count, values))
        )
    return Panel("", across.title, title, curves, log=_is_logarithmic(across), whole=across.kind == "integer")


def _is_logarithmic(design: Column) -> bool:
    return design.levels[0] > 0 and design.log and design.levels[-1] > 10 * design.levels[0]


def _table_curves(trials: Trials, choices: Choices, design: Column) -> Iterator[Panel]:
    """An aggregate table's own numbers, a panel for each measure."""
    measures, values = trials.constant["measure"].values, trials.outcomes["statistic"].values
    conditions = trials.conditions(trials.factors(choices, design.name))
    for measure in pd.unique(measures)[:MOST_DESIGNS]:
        curves = []
        for colour, condition in enumerate(conditions):
            present = condition.mask & (measures == measure) & ~np.isnan(design.values)
            if len(levels := np.unique(design.values[present])):
                bins = np.where(present, np.searchsorted(levels, design.values), -1)
                curves.append(Curve(condition.label, colour, levels, _means(bins, len(levels), values)))
        yield Panel("", design.title, str(measure), curves, log=_is_logarithmic(design))
