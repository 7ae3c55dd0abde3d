"""The posterior of a model with discrete parameters, by fitting each combination of their values in turn.

No value can then be missed, however narrow its posterior. Each combination's probability follows from its marginal
likelihood, so even a very small one is known. A `one_of` has the combinations of each member, and not their product.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from cogfit.inference.gradient_free import Draws, Target
from cogfit.inference.importance import MOST_SEARCHED, Survey, Weighted
from cogfit.inference.particles import Impossible, resample
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior
from cogfit.model.members import MODEL, members_of
from cogfit.model.priors import Params, Priors

MOST_STRATA, MOST_ENUMERATED = 256, 2**16
"""The most combinations for a member with continuous parameters too, and for one with none."""
COMBINATIONS = "Combinations of discrete values"
NEGLIGIBLE = 1e-6
"""A combination with less of its member's probability, by the first estimate, keeps that estimate."""


@dataclass(frozen=True)
class Member:
    """The parameters that have an effect together: those of one member of a `one_of`, or all of another model's.

    Attributes:
        values: each discrete parameter's value in each combination, shaped (combination, *shape).
        log_priors: (combination,).
        continuous: the priors of the others.
    """

    values: Params
    log_priors: np.ndarray
    continuous: Priors


@dataclass(frozen=True)
class Fitted:
    """A member's posterior, with the log of each combination's prior probability times its marginal likelihood."""

    draws: Params
    log_masses: np.ndarray
    samplers: list[Draws]


def members_in(priors: Priors) -> list[Member] | None:
    """Return the members with their combinations, or None if there are too many to fit in turn."""
    groups = members_of(priors)
    shared = [name for name in priors if not any(name in names for names in groups.values())]
    found = []
    for code, names in enumerate(groups.values() or [[]]):
        used = [name for name in priors if name in shared or name in names]
        continuous = Priors({name: priors[name] for name in used if name not in priors.discrete}, like=priors)
        options = {name: _options(priors, name, code if groups else None) for name in used if name in priors.discrete}
        count = math.prod(len(element) for elements in options.values() for element in elements)
        if count > (MOST_STRATA if continuous else MOST_ENUMERATED) or continuous.size > MOST_SEARCHED:
            return None
        found.append(_combined(priors, options, continuous))
    return found


def posterior(problem: Problem, members: Sequence[Member], count: int, particles: int | None) -> Posterior:
    """Return `count` draws, with each value's probability. Raises `Impossible` if no combination can give the data."""
    priors, rng = problem.model.priors, problem.rng
    fitted = []
    for index, member in enumerate(members):
        fitted.append(_fitted(problem, member, count, particles))
        problem.report((index + 1) / len(members))
    evidences = np.array([special.logsumexp(it.log_masses) for it in fitted])
    if not np.isfinite(evidences).any():
        raise Impossible
    chosen = resample(rng, evidences, count)
    # A member that cannot give the data has no posterior, and keeps draws from its prior.
    draws = {} if np.isfinite(evidences).all() else priors.sample(rng, count)
    for code, found in enumerate(fitted):
        for name, values in found.draws.items():
            is_shared = all(name in member.values or name in member.continuous for member in members)
            mask = (chosen == code).reshape(-1, *[1] * (values.ndim - 1))
            draws[name] = np.where(mask, values, draws.get(name, values)) if is_shared else values
    samplers = [sampler for found in fitted for sampler in found.samplers]
    return Posterior(
        draws,
        warnings=list(dict.fromkeys(warning for sampler in samplers for warning in sampler.warnings)),
        diagnostics=_diagnostics(samplers, sum(len(member.log_priors) for member in members)),
        log_evidence=float(special.logsumexp(evidences)),
        probabilities=_probabilities(priors, members, fitted, evidences),
        given_member=bool(np.isfinite(evidences).all()),
    )


def _options(priors: Priors, name: str, member: int | None) -> list[list[tuple[int, float]]]:
    """For each element of a parameter, its possible values with their prior probabilities."""
    discrete = priors.discrete[name]
    allowed = discrete.values == member if name == MODEL and member is not None else True
    rows = discrete.probabilities.reshape(-1, len(discrete.values)) * allowed
    return [list(zip(discrete.values[row > 0], row[row > 0], strict=True)) for row in rows]


def _combined(priors: Priors, options: dict[str, list[list[tuple[int, float]]]], continuous: Priors) -> Member:
    table = np.array(list(product(*(element for elements in options.values() for element in elements))))
    ends = np.cumsum([len(elements) for elements in options.values()])
    columns = np.split(table[..., 0].astype(int), ends[:-1], axis=1)
    values = {name: part.reshape(-1, *priors.shapes[name]) for name, part in zip(options, columns, strict=True)}
    return Member(values, np.log(table[..., 1]).sum(axis=1), continuous)


def _fitted(problem: Problem, member: Member, count: int, particles: int | None) -> Fitted:
    if not member.continuous:
        log_masses = member.log_priors + _log_likelihood(problem, member.values)
        rows = resample(problem.rng, log_masses, count) if np.isfinite(log_masses).any() else None
        return Fitted({} if rows is None else {n: it[rows] for n, it in member.values.items()}, log_masses, [])

    surveys: dict[int, tuple[Target, Survey]] = {}
    log_masses = np.full(len(member.log_priors), -np.inf)
    for row, log_prior in enumerate(member.log_priors):
        target = _target(problem, member, row, particles)
        with suppress(Impossible):
            surveys[row] = target, target.survey()
            log_masses[row] = log_prior + surveys[row][1].pooled.log_evidence
    if not surveys:
        return Fitted({}, log_masses, [])

    shares, samplers = special.softmax(log_masses), []
    samples: dict[int, Weighted] = {}
    for row, (target, survey) in surveys.items():
        samples[row] = survey.pooled
        if shares[row] > NEGLIGIBLE:
            found = target.by_importance(survey, count, shares[row])
            samplers.append(found or target.by_ensemble(survey, count, shares[row]))
            samples[row] = samplers[-1].weighted
            log_masses[row] = member.log_priors[row] + samples[row].log_evidence

    rows = resample(problem.rng, log_masses, count)
    points = np.empty((count, member.continuous.size))
    for row in np.unique(rows).tolist():
        own = rows == row
        points[own] = samples[row].points[resample(problem.rng, samples[row].log_weights, int(own.sum()))]
    draws = {name: values[rows] for name, values in member.values.items()} | member.continuous.from_points(points)
    return Fitted(draws, log_masses, samplers)


def _target(problem: Problem, member: Member, row: int, particles: int | None) -> Target:
    """The posterior of the continuous parameters, given one combination."""

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        held = {name: values[np.full(len(points), row)] for name, values in member.values.items()}
        return _log_likelihood(problem, held | member.continuous.from_points(points))

    return Target(member.continuous, log_likelihood, problem.rng, particles)


def _log_likelihood(problem: Problem, params: Params) -> np.ndarray:
    """The other members' parameters have no effect, so any value will do for them."""
    priors, count = problem.model.priors, len(next(iter(params.values())))
    idle = {name: np.broadcast_to(value, (count, *value.shape[1:])) for name, value in priors.medians.items()}
    return problem.log_likelihood(idle | params)


def _probabilities(
    priors: Priors, members: Sequence[Member], fitted: Sequence[Fitted], evidences: np.ndarray
) -> dict[str, np.ndarray]:
    """Those of a member's own parameter are given that member, as its draws are."""
    found = {}
    for name, discrete in priors.discrete.items():
        having = [code for code, member in enumerate(members) if name in member.values]
        if np.isfinite(evidences[having]).any():
            shares = special.softmax(np.concatenate([fitted[code].log_masses for code in having]))
            values = np.concatenate([members[code].values[name] for code in having])
            found[name] = np.tensordot(shares, values[..., None] == discrete.values, axes=1)
    return found


def _diagnostics(samplers: list[Draws], combinations: int) -> dict[str, Any]:
    names = sorted({sampler.diagnostics["Sampler"] for sampler in samplers}, reverse=True)
    found = {"Sampler": " and ".join(names) or "enumeration", COMBINATIONS: combinations}
    if shapes := [sampler.diagnostics["Pareto k"] for sampler in samplers if "Pareto k" in sampler.diagnostics]:
        found["Pareto k"] = max(shapes)
    return found
