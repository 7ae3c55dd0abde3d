"""How well group fits predict each held-out person's summary statistics, where some model has no likelihood.

Every model simulates new people on that person's trials, and the same statistics are taken of them all. Each statistic
becomes a normal score, by its rank among all the models' simulations. A model's density is then that of a t
distribution fitted to its own scores: a synthetic likelihood (Wood, 2010).
"""

from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from cogfit.data.dataset import Dataset
from cogfit.data.defaults import default_statistics
from cogfit.data.statistics import Statistic, compute
from cogfit.errors import CogfitError, listed
from cogfit.evaluation.loo import Predicted
from cogfit.inference.group.newcomers import MOST_PEOPLE, newcomers_of
from cogfit.inference.replay import check_replays
from cogfit.inference.result import Fit
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.simulation.simulator import Simulator

DEGREES, RIDGE, FEWEST_SETS = 20, 0.01, 100
MOST_STATISTICS = 40
"""Past so many, only their leading principal components are used, since a covariance needs many simulations."""


def predicted_by_simulation(fits: Mapping[str, Fit]) -> dict[str, Predicted]:
    """Return each fit's log density for each person. Only the differences between the fits mean anything."""
    models = {name: _model_of(name, fit) for name, fit in fits.items()}
    people, elpd = next(iter(fits.values())).tree["newcomers"].sizes["person"], []
    for person in range(people):
        stored = {name: newcomers_of(fit.tree, person) for name, fit in fits.items()}
        observed = [_as_run(dataset, dataset.outcomes) for dataset, _ in stored.values()]
        if any(not np.allclose(codes, observed[0][name]) for own in observed for name, codes in own.items()):
            raise CogfitError(f"To be compared by simulation, {listed(fits)} must code each outcome in the same way.")
        simulated = [_simulated(name, models[name], *stored[name], person) for name in fits]
        everyone = {
            name: np.concatenate([*(it[name] for it in simulated), it[None]]) for name, it in observed[0].items()
        }
        values = _statistics([(models[name], stored[name][0]) for name in fits], everyone)
        counts = [len(next(iter(outcomes.values()))) for outcomes in simulated]
        *scores, seen = np.split(_normal_scores(values, np.random.default_rng(person)), np.cumsum(counts))
        elpd.append([_log_density(own, seen[0]) for own in scores])
    units = np.ones(people), np.arange(people), np.zeros(people, bool)
    return {name: Predicted(own, *units) for name, own in zip(fits, np.array(elpd).T, strict=True)}


def _model_of(name: str, fit: Fit) -> BaseModel:
    if "newcomers" not in fit.tree:
        raise CogfitError(
            f"Some of these fits have no likelihood, so all must be group fits of the trials of up to {MOST_PEOPLE} "
            f"people, and that of {name} is not. Fit it with Group(). Or fit cogfit.one_of the models."
        )
    if fit.model is None:
        raise CogfitError(
            f"Some of these fits have no likelihood, so each model must simulate. Load the fit of {name} with its "
            "model: Fit.load(path, model), or one --model for each fit."
        )
    fit.model.refresh()
    check_replays(fit.tree, fit.model)
    return fit.model


def _scored_as_run(dataset: Dataset) -> np.ndarray:
    """The scored trials in the order run. Models differ in which others they keep, and in how they order blocks."""
    rows = np.argsort(np.asarray(dataset.order))
    return rows[dataset.scored[rows]]


def _as_run(dataset: Dataset, outcomes: Columns) -> Columns:
    return {name: outcomes[name][_scored_as_run(dataset)] for name in dataset.outcomes}


def _simulated(name: str, model: BaseModel, dataset: Dataset, params: Params, seed: int) -> Columns:
    outcomes, done = Simulator(model, dataset.schedule, seed).outcomes(params, fewest=0)
    if len(done) < FEWEST_SETS:
        raise CogfitError(f"The simulator of {name} failed for most of the new people whom its fit predicts.")
    return {outcome: outcomes[outcome][:, _scored_as_run(dataset)] for outcome in dataset.outcomes}


def _statistics(views: list[tuple[BaseModel, Dataset]], outcomes: Columns) -> np.ndarray:
    """Every statistic that any of the models would be checked by, shaped (data set, statistic)."""
    count, known, parts = len(next(iter(outcomes.values()))), set(), []  # type: ignore[var-annotated]
    for model, dataset in views:
        statistics: list[Statistic] = [it for it in default_statistics(model, dataset) if it.name not in known]
        known |= {statistic.name for statistic in statistics}
        own = {name: np.repeat(codes[None], count, axis=0).astype(float) for name, codes in dataset.outcomes.items()}
        for name, codes in own.items():
            codes[:, _scored_as_run(dataset)] = outcomes[name]
        parts += [compute(statistics, own)] if statistics else []
    values = np.hstack(parts)
    return np.nan_to_num(values[:, np.isfinite(values[-1])], nan=-np.inf)


def _normal_scores(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ties are broken at random, so that a statistic with few values has a density too."""
    ranks = np.lexsort([rng.random(values.shape), values], axis=0).argsort(axis=0)
    scores = special.ndtri((ranks + 0.5) / len(ranks))
    return scores @ np.linalg.eigh(scores.T @ scores)[1][:, -MOST_STATISTICS:]


def _log_density(scores: np.ndarray, observed: np.ndarray) -> float:
    covariance = np.atleast_2d(np.cov(scores.T)) + RIDGE * np.eye(len(observed))
    shape = covariance * (DEGREES - 2) / DEGREES
    return float(stats.multivariate_t(scores.mean(axis=0), shape, DEGREES).logpdf(observed))
