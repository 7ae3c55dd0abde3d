"""`recover_models`: whether a comparison would name the model that really made the data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cogfit.data.dataset import Data, Dataset
from cogfit.errors import CogfitError, listed
from cogfit.evaluation.replicas import from_prior, refitted, replica, sessions
from cogfit.evaluation.rivals import LeaveOut, held_out
from cogfit.inference.exact import Exact
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel, check_model
from cogfit.report.check import Check

RECOVERED = 0.7


def recover_models(
    models: Mapping[str, BaseModel],
    data: Any = None,
    *,
    trials: int | None = None,
    participants: int = 50,
    leave_out: LeaveOut = "auto",
    seed: int = 0,
    verbose: bool = True,
    **options: Any,
) -> Check:
    """Simulate people from each model's prior, fit every model to each, and count which one predicts them best.

    Args:
        models: by name, each with a likelihood and the same outcomes.
        data: a study whose trials the simulated people get. Or give `trials`, for random ones.
        participants: how many people each model makes.
        leave_out: as in `compare_models`.
        options: how to read the data; see `ReadOptions`.

    Returns:
        A `Check`, whose `table` is the confusion matrix: for each simulated model, the share of people whom each model
        predicted best.
    """
    run, own = Run(seed, None, False, verbose), _sessions(models, data, trials, options, seed)
    made: list[tuple[int, Dataset]] = []
    makers: list[str] = []
    for index, (name, (model, templates)) in enumerate(own.items()):
        found = replica(model, templates, from_prior(model, participants, seed + index), seed + index)
        made += zip(found.people, found.data.datasets, strict=True)
        makers += [name] * len(found.people)
    fits = {}
    for name, (model, templates) in own.items():
        datasets = tuple(
            replace(templates[person % len(templates)], participant=number, outcomes=dataset.outcomes)
            for number, (person, dataset) in enumerate(made, 1)
        )
        stated = frozenset([*model.designs, *model.outcomes])
        fits[name] = refitted(model, Data(datasets, stated_units=stated), Exact(draws=1000), run)
    leave_out, scores = held_out(fits, leave_out)  # type: ignore[assignment]
    details = pd.DataFrame({name: np.bincount(it.person, it.elpd) for name, it in scores.items()})
    winners = pd.Categorical(details.idxmax(axis=1), list(own))
    table = pd.crosstab(pd.Categorical(makers, list(own)), winners, normalize="index", dropna=False)
    table = pd.DataFrame(table.to_numpy(), pd.Index(list(own), name="simulated"), pd.Index(list(own), name="best"))
    shares = dict(zip(own, np.diag(table), strict=True))
    verdict = f"By held-out {leave_out}, the model that made a simulated person won for "
    verdict += f"{listed(f'{share:.0%} of {name}' for name, share in shares.items())} people."
    if weak := [name for name, share in shares.items() if share < RECOVERED]:
        verdict += f" So one person's trials often cannot show that {listed(weak)} is right. A whole study's may."
    return Check("confusion", not weak, verdict, table, details.set_axis(pd.Index(makers, name="simulated")))


def _sessions(
    models: Mapping[str, BaseModel], data: Any, trials: int | None, options: Mapping[str, Any], seed: int
) -> dict[str, tuple[BaseModel, list[Dataset]]]:
    """Each model's view of the same trials."""
    if not isinstance(models, Mapping) or len(models) < 2:
        raise CogfitError("Give at least two models by name, as in {'power': first, 'exponential': second}.")
    if isinstance(data, Data):
        raise CogfitError("Each model has to read the tables itself, so give those, and not what cogfit.read made.")
    shown = set()
    for name, model in models.items():
        check_model(model)
        if model.log_likelihood is None:
            raise CogfitError(f"{name} has no likelihood to compare by. cogfit.learn_likelihood gives it one.")
        spaces = model.outcomes | (model.designs if data is None else {})
        shown.add(frozenset((key, str(space), getattr(space, "options", ())) for key, space in spaces.items()))
    if len(shown) > 1:
        raise CogfitError(f"The models must declare the same outcomes{', and the same designs' * (data is None)}.")
    own = {name: sessions(model, data, trials, options, seed) for name, model in models.items()}
    if data is None:
        # Two models may draw the same designs differently, or in another order.
        drawn = next(iter(own.values()))[1]
        return {name: (model, drawn) for name, (model, _) in own.items()}
    places = {tuple(it.places.tobytes() for it in templates) for _, templates in own.values()}
    if len(places) > 1:
        raise CogfitError(
            "The models keep different rows: one with a state learns from rows that are left out or lost. Remove those "
            "rows from the table first."
        )
    return own
