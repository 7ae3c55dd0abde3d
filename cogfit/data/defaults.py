"""The summaries of a model that declares none: statistics by condition, and how trials depend on each other."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, pairwise, product

import numpy as np

from cogfit.data.angles import angle_statistics, angles_among
from cogfit.data.dataset import Dataset
from cogfit.data.statistics import (
    Condition,
    Series,
    Statistic,
    compute,
    condition_label,
    outcome_statistic,
    presence,
    where_present,
)
from cogfit.data.trends import Regressors, spreads, trends
from cogfit.model.base import BaseModel
from cogfit.model.schedule import Columns
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Binary, Choice, Integer, Real, Space
from cogfit.model.unknown import given_outcomes, history

MOST_CONDITIONS = 128
MOST_BY_CONDITION = 900
MOST_LEVELS = 12
TRIALS_A_CONDITION = 4
TRIALS_A_BIN = 25
MOST_BINS = 6
FEW_CONDITIONS = 4
TRIALS_FOR = {"mean": 1, "sd": 5, "median": 20, "q10": 20, "q30": 20, "q70": 20, "q90": 20, "iqr": 12}
LEAST_CHANGE = 0.2
"""Of a design's variance. One that is drawn afresh on each trial has changes with twice its variance."""


def default_statistics(model: BaseModel, dataset: Dataset) -> list[Statistic]:
    """The statistics of a trial table. Conditions and scales come from the observed trials."""
    groups = conditions(model, dataset)
    chosen = model.summaries if isinstance(model.summaries, list | tuple) else None
    measures = sum(len(_measures(model.outcomes[name], chosen or ["mean", "sd"])) for name in _numbers(model, dataset))
    if measures * len(groups) > MOST_BY_CONDITION:
        groups = [Condition("", np.flatnonzero(dataset.scored))]
    statistics: list[Statistic] = []
    for name in _numbers(model, dataset):
        space = model.outcomes[name]
        quantiles = ["q10", "median"] if isinstance(space, Real) and len(groups) <= FEW_CONDITIONS else []
        statistics += by_condition(name, space, groups, chosen or ["mean", "sd", *quantiles])
        if chosen is None and isinstance(space, Real) and len(groups) > FEW_CONDITIONS:
            statistics += by_condition(name, space, [Condition("", np.flatnonzero(dataset.scored))], ["q10", "median"])
    statistics += by_step(model, dataset, chosen or ["mean", "sd"])
    statistics += _of_angles(model, dataset)
    if chosen is None:
        statistics += _joint(model, dataset)
    if not model.independent_trials:
        statistics += _learning_curve(model, dataset)
        statistics += _lagged(model, dataset)
    return list(_where_observed(model, dataset, statistics))


def fitted_statistics(model: BaseModel, dataset: Dataset) -> list[Statistic] | None:
    """Return the statistics that a method should fit, or None if they are those by which predictions are checked."""
    return regression_statistics(model, dataset) or _with_robust_spreads(model, dataset)


def _with_robust_spreads(model: BaseModel, dataset: Dataset) -> list[Statistic] | None:
    """The default statistics with interquartile ranges, since a long tail leaves an SD mostly noise."""
    groups = conditions(model, dataset) if model.summaries is None and not dataset.entries else []
    if not 0 < len(groups) <= FEW_CONDITIONS or model.discrepancy is not None:
        return None
    names = [name for name in _numbers(model, dataset) if isinstance(model.outcomes[name], Real)]
    names = [name for name in names if _is_long_tailed(model, dataset, name)]
    ranges = [it for name in names for it in by_condition(name, model.outcomes[name], groups, ["iqr"])]
    found = [*default_statistics(model, dataset), *_where_observed(model, dataset, ranges)] if ranges else []
    return found if 0 < len(found) <= MOST_BY_CONDITION else None


def _is_long_tailed(model: BaseModel, dataset: Dataset, name: str) -> bool:
    """Whether an outcome's SD passes its interquartile range. A normal one's is three quarters of it.

    Otherwise the range says nothing new, and one more statistic's noise, which is estimated, would blur the fit.
    """
    counted = dataset.scored
    if absence := model.absences.get(name):
        counted = counted & ~absence.holds(dataset.schedule.designs | dataset.outcomes)
    values = dataset.outcomes[name][counted]
    return len(values) > 0 and bool(values.std() > np.ptp(np.quantile(values, [0.25, 0.75])))


def regression_statistics(model: BaseModel, dataset: Dataset) -> list[Statistic] | None:
    """The statistics to fit in place of the default ones, where bins would serve badly.

    That is where the same trials would be binned by several designs, or a continuous outcome into a few wide bins.
    Returns None elsewhere, and where the model asks for other statistics than means and SDs.
    """
    chosen = model.summaries
    is_open = chosen is None or (isinstance(chosen, list | tuple) and "mean" in chosen and {*chosen} <= {"mean", "sd"})
    regressed = [name for name in _numbers(model, dataset) if name not in model.absences]
    if dataset.entries or not is_open or not regressed or model.discrepancy is not None:
        return None
    groups = conditions(model, dataset)
    binned_twice = sum(len(group.rows) for group in groups) > dataset.scored.sum()
    continuous = all(isinstance(model.outcomes[name], Real) for name in regressed)
    if not (binned_twice or (continuous and _are_coarse(model, dataset, groups))):
        return None
    terms = Regressors(model, dataset)
    early = [] if model.independent_trials else [it.name for it in _learning_curve(model, dataset)]
    statistics = [it for it in default_statistics(model, dataset) if it.outcome not in regressed or it.name in early]
    for name in regressed:
        space = model.outcomes[name]
        shape = chosen is None and isinstance(space, Real) and len(terms.rows) >= TRIALS_FOR["q10"]
        has_spread = not _categorical(space) and len(terms.rows) >= 2 * TRIALS_FOR["sd"]
        for mean in by_condition(name, space, [Condition("", terms.rows)], ["mean"]):
            statistics += [mean, *trends(terms, mean)]
            if has_spread and (not isinstance(chosen, list | tuple) or "sd" in chosen):
                statistics += spreads(terms, mean, shape)
    return statistics if len(statistics) <= MOST_BY_CONDITION else None


def _are_coarse(model: BaseModel, dataset: Dataset, groups: Sequence[Condition]) -> bool:
    """Whether the conditions are a few wide bins, within which a continuous outcome's trend would pass for noise."""
    designs = [dataset.schedule.designs[name] for name in model.designs]
    return len(groups) <= FEW_CONDITIONS and any(np.ptp(codes[it.rows]) > 0 for codes in designs for it in groups)


def _where_observed(model: BaseModel, dataset: Dataset, statistics: Sequence[Statistic]) -> Iterator[Statistic]:
    """A statistic of an outcome that may be absent is of the trials that have it, and needs enough observed ones.

    A simulated data set with too few gets the observed value, so that only their number counts against it.
    """
    observed = {name: codes[None] for name, codes in dataset.outcomes.items()}
    for statistic in statistics:
        statistic = where_present(model, dataset.schedule, statistic, np.nan)
        if statistic.present is None:
            yield statistic
        elif statistic.present(observed)[0, statistic.condition.rows].sum() >= max(TRIALS_FOR[statistic.kind], 3):
            yield replace(statistic, otherwise=compute([statistic], observed).item())


def by_condition(name: str, space: Space, groups: Sequence[Condition], kinds: Sequence[str]) -> Iterator[Statistic]:
    """One outcome's statistics in each condition that has trials enough for them."""
    for kind, level in _measures(space, kinds):
        for group in groups:
            if len(group.rows) >= TRIALS_FOR[kind]:
                yield outcome_statistic(name, space, kind, group, level)


def by_step(model: BaseModel, dataset: Dataset, kinds: Sequence[str]) -> Iterator[Statistic]:
    """The statistics of each sequence's first value, its last, and its average. An empty one counts as its padding."""
    everything = Condition("", np.flatnonzero(dataset.scored))
    for name, space in sequences(model.outcomes).items():
        for part, kind in product(("first", "average", "last") if name in dataset.outcomes else (), kinds):
            if len(everything.rows) >= TRIALS_FOR[kind]:
                statistic = outcome_statistic(f"{part} {name}", space, kind, everything)
                series = partial(_of_sequence, name, space.length, part)
                yield replace(statistic, measure=f"{name}_{part}_{kind}", series=series)


def _of_sequence(name: str, length: str, part: str, outcomes: Columns) -> np.ndarray:
    codes, count = outcomes[name], np.maximum(outcomes[length], 1).astype(int)[..., None]
    if part == "average":
        return codes.mean(axis=-1, where=np.arange(codes.shape[-1]) < count)
    return np.take_along_axis(codes, (count - 1) * (part == "last"), axis=-1)[..., 0]


def _numbers(model: BaseModel, dataset: Dataset) -> list[str]:
    """The recorded outcomes that a simulation predicts, but for sequences and angles."""
    others = {*angles_among(model.outcomes), *given_outcomes(dataset.schedule.designs)}
    return [name for name, codes in dataset.outcomes.items() if codes.ndim == 1 and name not in others]


def _of_angles(model: BaseModel, dataset: Dataset) -> list[Statistic]:
    """An angle of the design is what an outcome is measured from, so it makes no condition."""
    if not angles_among(model.outcomes):
        return []
    straight = copy.copy(model)
    straight.designs = {name: space for name, space in model.designs.items() if name not in angles_among(model.designs)}
    return angle_statistics(model, dataset, conditions(straight, dataset), _following(model, dataset))


def _following(model: BaseModel, dataset: Dataset) -> np.ndarray | None:
    """The trials that may depend on the one before, if there are enough. None does if each is predicted by itself."""
    if model.independent_trials or history(dataset.schedule.designs):
        return None
    rows = np.flatnonzero(dataset.scored & ~dataset.schedule.fresh & ~np.roll(dataset.schedule.lost, 1))
    return rows if len(rows) >= 2 * TRIALS_A_CONDITION else None


def conditions(model: BaseModel, dataset: Dataset) -> list[Condition]:
    """Each distinct design, if designs repeat. Otherwise each design's levels or bins, and pairs' corners."""
    rows = np.flatnonzero(dataset.scored)
    designs = {name: dataset.schedule.designs[name][rows] for name in model.designs}
    varying = {name: codes for name, codes in designs.items() if np.ptp(codes) > 0}
    if not varying:
        return [Condition("", rows)]
    cells, which = np.unique(np.column_stack(list(varying.values())), axis=0, return_inverse=True)
    ordered = any(isinstance(model.designs[name], Real | Integer) for name in varying)
    repeats = len(rows) / len(cells)
    if (
        len(cells) <= MOST_CONDITIONS
        and (repeats >= TRIALS_A_CONDITION or (not ordered and len(varying) == 1))
        and (not ordered or len(cells) <= MOST_LEVELS or repeats >= TRIALS_A_BIN)
    ):
        members = [which.ravel() == index for index in range(len(cells))]
        return [Condition(_cell_label(model, designs, varying, mask.argmax()), rows[mask]) for mask in members]
    count = int(np.clip(len(rows) // TRIALS_A_BIN, 3, MOST_BINS))
    found = [part for name in varying for part in _split_present(model, name, designs, count)]
    # One corner of each pair of designs shows whether they interact.
    for first, second in list(combinations(varying, 2))[:MOST_LEVELS]:
        (label_1, mask_1), (label_2, mask_2) = (_split_present(model, n, designs, 2)[0] for n in (first, second))
        found.append((f"{label_1}, {label_2}", mask_1 & mask_2))
    distinct = {mask.tobytes(): Condition(label, rows[mask]) for label, mask in found if mask.any()}
    return list(distinct.values())


def _cell_label(model: BaseModel, designs: Columns, names: Iterable[str], trial: int) -> str:
    """One trial's values of these designs, but for any that it does not have."""
    codes = {name: column[trial] for name, column in designs.items()}
    present = [name for name in names if name not in model.absences or not model.absences[name].holds(codes)]
    return condition_label(model.designs, {name: codes[name] for name in present})


def _split_present(model: BaseModel, name: str, designs: Columns, count: int) -> list[tuple[str, np.ndarray]]:
    """`_split` of the trials that have this design."""
    if name not in model.absences:
        return _split(model, name, designs[name], count)
    present = np.flatnonzero(~model.absences[name].holds(designs))
    parts = _split(model, name, designs[name][present], count)
    return [(label, np.isin(np.arange(len(designs[name])), present[mask])) for label, mask in parts]


def _split(model: BaseModel, name: str, codes: np.ndarray, count: int) -> list[tuple[str, np.ndarray]]:
    """One design's levels, or about `count` bins that are narrower at the ends, where curves bend most."""
    space, levels = model.designs[name], np.unique(codes)
    if len(levels) <= (MOST_CONDITIONS if isinstance(space, Choice) and space.labelled else count):
        return [(condition_label(model.designs, {name: level}), codes == level) for level in levels]
    shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
    edges = np.unique(np.quantile(codes, shares, method="lower"))
    bins = np.searchsorted(edges[edges < levels[-1]] if edges[0] < levels[-1] else levels[-2:-1], codes)
    masks = [bins == index for index in np.unique(bins)]
    digits = next(d for d in range(3, 18) if len({f"{codes[mask].min():.{d}g}" for mask in masks}) == len(masks))
    return [
        (f"{name}={float(f'{codes[m].min():.{digits}g}'):.15g} to {float(f'{codes[m].max():.{digits}g}'):.15g}", m)
        for m in masks
    ]


def _categorical(space: Space) -> bool:
    return isinstance(space, Binary) or (
        isinstance(space, Choice) and (space.labelled or len(space.options) <= MOST_BINS)
    )


def _measures(space: Space, kinds: Sequence[str]) -> list[tuple[str, float | None]]:
    """A categorical outcome has the share of each level but the first; any other has the kinds asked for."""
    if _categorical(space):
        return [("mean", code) for code in (space.codes[1:] if isinstance(space, Choice) else [1])]
    return [(kind, None) for kind in kinds]


def _centred(space: Space, observed: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Map codes into [-1, 1] around the observed ones, so that a product of two has no long tail."""
    if _categorical(space):
        values, counts = np.unique(observed, return_counts=True)
        commonest, share = values[counts.argmax()], counts.max() / len(observed)
        return lambda codes: (abs(codes - commonest) <= 1e-6 * abs(commonest)) - share
    centre, scale = np.median(observed), observed.std() or 1.0
    return lambda codes: np.tanh((codes - centre) / scale)


def _outcome_series(model: BaseModel, dataset: Dataset) -> dict[str, Series]:
    def series(name: str) -> Series:
        if name not in model.absences:
            centred = _centred(model.outcomes[name], dataset.outcomes[name][dataset.scored])
            return lambda outcomes: centred(outcomes[name])
        present = presence(model, dataset.schedule, name)
        observed = dataset.scored & present(dataset.outcomes)
        centred = _centred(model.outcomes[name], dataset.outcomes[name][observed if observed.any() else dataset.scored])
        return lambda outcomes: centred(outcomes[name]) * present(outcomes)

    return {name: series(name) for name in _numbers(model, dataset)}


def _product(name: str, words: str, first: Series, second: Series, rows: np.ndarray) -> Statistic:
    """The mean product of two centred series, which follows their correlation. Users' code may hold its `name`."""
    return Statistic(name.replace(" ", "_"), words, "mean", first, Condition("", rows), times=second)


def _joint(model: BaseModel, dataset: Dataset) -> list[Statistic]:
    """How outcomes go together within a trial, such as errors being slow."""
    series, rows = _outcome_series(model, dataset), np.flatnonzero(dataset.scored)
    pairs = list(combinations(series, 2))[:MOST_LEVELS]
    return [
        _product(f"link of {a} with {b}", f"correlation of {a} with {b}", series[a], series[b], rows) for a, b in pairs
    ]


def _learning_curve(model: BaseModel, dataset: Dataset) -> list[Statistic]:
    """Means over the early trials of each block. With the means by condition they fix the later ones too."""
    position, groups = dataset.schedule.places, []
    edges = np.unique(np.ceil(np.array([0, 0.125, 0.375]) * (position.max() + 1)).astype(int))
    for start, end in pairwise(edges):
        rows = np.flatnonzero(dataset.scored & (position >= start) & (position < end))
        if TRIALS_A_CONDITION <= len(rows) < dataset.scored.sum():
            groups.append(Condition(f"trials {start + 1} to {end}" + (" of a block" if model.reset_on else ""), rows))
    return [s for name in _numbers(model, dataset) for s in by_condition(name, model.outcomes[name], groups, ["mean"])]


def _changes_by_trial(codes: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a design's value before these trials says more than its value on them. A block's number does not."""
    return bool(np.var(codes[rows] - codes[rows - 1]) > LEAST_CHANGE * np.var(codes) > 0)


def _lagged(model: BaseModel, dataset: Dataset) -> list[Statistic]:
    """How each outcome depends on the trial before: repetition, win-stay, and autocorrelation."""
    if (rows := _following(model, dataset)) is None:
        return []
    series = _outcome_series(model, dataset)
    for name in model.designs:
        if _changes_by_trial(codes := dataset.schedule.designs[name], rows):
            values = _centred(model.designs[name], codes)(codes)
            series[name] = lambda outcomes, values=values: values[None]  # type: ignore[misc]

    @cache
    def previous(name: str) -> Series:
        return lambda outcomes: np.roll(series[name](outcomes), 1, axis=1)

    @cache
    def repeated(name: str) -> Series:
        def same(outcomes: Columns) -> np.ndarray:
            return (outcomes[name] == np.roll(outcomes[name], 1, axis=1)) - 0.5

        return same

    statistics = []
    for name in _numbers(model, dataset):
        discrete = _categorical(model.outcomes[name])
        if discrete:
            words = f"tendency to repeat {name}"
            statistics.append(
                Statistic(
                    words.replace(" ", "_"), words, "mean", repeated(name), Condition("", rows), step=1 / len(rows)
                )
            )
        for other in series:
            if discrete and other != name and other in dataset.outcomes:
                key = f"link of repeating {name} with the last {other}"
                words = f"correlation of repeating {name} with the previous {other}"
                statistics.append(_product(key, words, repeated(name), previous(other), rows))
            elif not discrete or other != name:
                key = f"link of {name} with the last {other}"
                words = f"correlation of {name} with the previous {other}"
                if other == name:
                    words = f"lag-1 autocorrelation of {name}"
                statistics.append(_product(key, words, series[name], previous(other), rows))
    return statistics
