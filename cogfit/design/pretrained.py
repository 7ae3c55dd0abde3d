"""`Pretrained`: an estimator trained on random designs, as a fitting method for trials that it did not choose."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import stats

from cogfit.data.dataset import Data, Dataset
from cogfit.design.loading import OtherModelError, load
from cogfit.design.long_sessions import MOST_PARTS
from cogfit.design.policy import Policy
from cogfit.design.refitting import (
    OwnEstimator,
    beyond_training,
    chose_all,
    described_network,
    fit_by_filter,
    is_whole,
)
from cogfit.errors import CogfitError, StorageError, listed
from cogfit.inference.protocol import Run
from cogfit.inference.result import Fit
from cogfit.model.absence import with_gaps
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32
from cogfit.model.design_rules import DesignRules
from cogfit.model.spaces import Real
from cogfit.storage.atomic import PathLike

UNUSUAL_GAP, UNUSUAL_CHANCE = 0.5, 1e-6
"""Designs are unlike random ones if their distribution is this far from it, and by no chance."""

Distributions = dict[str, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class Pretrained:
    """Fits each person in a fraction of a second, with no simulation but the check against predictions.

    Attributes:
        policy: the file of a `RandomAnalyst` policy, or its name among the model's `policies`.
    """

    policy: PathLike = "estimator"

    def obstacle(self, model: BaseModel, data: Data) -> str | None:
        """Return why the estimator cannot fit these data, if it cannot."""
        try:
            policy = _loaded(model, self.policy)
            if _chooser(model, data):
                return None
        except OtherModelError as error:
            return error.reason
        except StorageError as error:
            return str(error).removesuffix(".")
        if policy.training.method != "RandomAnalyst":
            return f"it was made by {policy.training.method}, and not by RandomAnalyst"
        if data.adaptive:
            return "the trials were chosen adaptively"
        random = _random_designs(model)
        for dataset in data.datasets:
            if reason := _obstacle(policy, dataset, random):
                return reason + (f" (participant {dataset.participant})" if len(data.datasets) > 1 else "")
        return None

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        return described_network(diagnostics)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit`. Trials that one of the model's own policies chose are fitted by that policy's estimator."""
        if reason := self.obstacle(model, data):
            raise CogfitError(f"The pretrained estimator does not apply: {reason}. Use Bolfi, or policy.fit.")
        if chooser := _chooser(model, data):
            return OwnEstimator(chooser).fit(model, data, run)
        return fit_by_filter(self, _loaded(model, self.policy), model, data, run)


def _loaded(model: BaseModel, path: PathLike) -> Policy:
    if (key := f"policy {path}") not in model.compiled or path not in model.policies:
        model.compiled[key] = load(path, model)
    return model.compiled[key]


def _chooser(model: BaseModel, data: Data) -> Policy | None:
    """The policy that chose these trials, if it comes with the model."""
    policies = (_loaded(model, name) for name in model.policies) if data.adaptive else ()
    return next((policy for policy in policies if policy.own_filter and chose_all(policy, data)), None)


def _random_designs(model: BaseModel) -> Distributions:
    """The distribution function of each `Real` design, when it is drawn at random."""
    if "random designs" not in model.compiled:
        drawn = compiled_32(partial(DesignRules.of(model).random, count=2000))(jax.random.key(0))
        smooth = [name for name, space in model.designs.items() if isinstance(space, Real) and not space.step]
        drawn = with_gaps(model.absences, drawn, drawn)
        model.compiled["random designs"] = {name: stats.ecdf(_present(drawn[name])).cdf.evaluate for name in smooth}
    return model.compiled["random designs"]


def _obstacle(policy: Policy, dataset: Dataset, random: Distributions) -> str | None:
    model, schedule = policy.model, dataset.schedule
    if not is_whole(model, dataset):
        return f"it needs one person's trials, each with {listed(model.recorded)}"
    if schedule.trials > (most := policy.trials * (MOST_PARTS if model.independent_trials else 1)):
        return f"it takes up to {most} trials a person"
    if reason := beyond_training(policy, dataset):
        return reason
    designs = with_gaps(model.absences, schedule.designs, schedule.designs)
    for name, distribution in random.items():
        if len(shown := _present(designs[name][dataset.scored])) and _unusual(distribution(shown)):
            return f"it was trained on trials from the whole range of {name}, and these keep to one end"
    return None


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _unusual(quantiles: np.ndarray) -> bool:
    """Whether the Kolmogorov-Smirnov test finds that these designs' quantiles among random ones are not uniform."""
    count, ordered = len(quantiles), np.sort(quantiles)
    steps = np.arange(count + 1) / count
    gap = max((steps[1:] - ordered).max(), (ordered - steps[:-1]).max())
    return bool(gap > UNUSUAL_GAP and stats.kstwo.sf(gap, count) < UNUSUAL_CHANCE)
