"""What a fit says about discrete parameters, and about the members of a `one_of`, whichever method found the draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError
from cogfit.inference.protocol import Posterior
from cogfit.model.members import MODEL, members_of
from cogfit.model.priors import Params, Priors, scalars

FEWEST_DRAWS = 40
"""Fewer distinct draws of a member say too little about its parameters."""
PLAUSIBLE = 0.05
UNMOVED = 0.05
"""The most probability that may have shifted between values in a posterior that is still like its prior."""


def settled(priors: Priors, posterior: Posterior, method: str) -> Posterior:
    """Return the posterior with integers for discrete parameters, and with each member's parameters given that member.

    A draw that chooses one member holds only the prior for the others' parameters. Those values have no effect, so they
    are replaced by those of draws that do choose their member.
    """
    if not priors.discrete:
        return posterior
    draws = dict(posterior.draws)
    for name, discrete in priors.discrete.items():
        if not np.isin(draws[name], discrete.values).all():
            raise CogfitError(f"{method} must give draws of {name} among its prior's values, as from_points does.")
        draws[name] = draws[name].astype(int)
    warnings, rng = list(posterior.warnings), np.random.default_rng(0)
    unknown: list[str] = []
    for code, (member, names) in enumerate(members_of(priors).items()):
        if posterior.given_member or not names:
            continue
        is_chosen = draws[MODEL] == code
        values = np.column_stack(list(scalars({name: draws[name] for name in names}).values()))
        distinct = len(np.unique(values[is_chosen], axis=0)) if set(names) - set(priors.discrete) else is_chosen.sum()
        # A member near the lead is reported however few its draws are, as any model's are.
        if distinct < FEWEST_DRAWS and 2 * is_chosen.sum() < np.bincount(draws[MODEL]).max():
            warnings.append(Diagnostic("member_unestimated", member=member))
            unknown += names
            continue
        rows = np.arange(len(is_chosen))
        rows[~is_chosen] = np.resize(rng.permutation(rows[is_chosen]), np.count_nonzero(~is_chosen))
        draws |= {name: draws[name][rows] for name in names}
    posterior = replace(posterior, draws=draws, warnings=warnings, given_member=True, estimate=None)
    blank = {name: np.full(priors.shapes[name], np.nan) for name in unknown}
    return replace(posterior, estimate=point_estimate(priors, posterior) | blank)


def point_estimate(priors: Priors, posterior: Posterior) -> Params:
    """Return the method's own, or else the posterior mean. A discrete parameter's is its most probable value."""
    if posterior.estimate:
        return posterior.estimate
    estimate = {name: draws.mean(axis=0) for name, draws in posterior.draws.items()}
    for name, found in probabilities_of(priors, posterior).items():
        estimate[name] = priors.discrete[name].values[found.argmax(axis=-1)]
    return estimate


def probabilities_of(priors: Priors, posterior: Posterior) -> dict[str, np.ndarray]:
    """Return each discrete parameter's, shaped (*shape, value): the method's own, or else the shares of the draws."""
    return _shares(priors, posterior.draws) | posterior.probabilities


def probability_group(priors: Priors, posteriors: list[Posterior], people: list[Any]) -> dict[str, xr.Dataset]:
    """Return the fit's group `probabilities`, with a row for each value of each discrete parameter, if it has any."""
    if not priors.discrete:
        return {}
    before = _by_element({name: discrete.probabilities for name, discrete in priors.discrete.items()})
    values = _by_element({n: np.broadcast_to(it.values, it.probabilities.shape) for n, it in priors.discrete.items()})
    parameters = np.repeat(list(values), [len(row) for row in values.values()])
    codes, members = np.concatenate(list(values.values())), list(members_of(priors))
    labels = [members[code] if members and name == MODEL else "" for name, code in zip(parameters, codes, strict=True)]
    found = [np.concatenate(list(_by_element(probabilities_of(priors, it)).values())) for it in posteriors]
    coordinates: dict[str, Any] = {"row": np.arange(len(codes))}
    coordinates |= {"parameter": ("row", parameters), "value": ("row", codes), "label": ("row", np.array(labels))}
    variables: dict[str, Any] = {"probability": ("row", found[0])}
    variables["prior"] = "row", np.concatenate(list(before.values()))
    if people != [None]:
        variables["probability"] = ("participant", "row"), np.array(found)
        coordinates["participant"] = np.array(people)
    return {"probabilities": xr.Dataset(variables, coordinates)}


def with_discrete_warnings(priors: Priors, draws: Params, warnings: list[Diagnostic]) -> list[Diagnostic]:
    """Return these warnings about continuous parameters, and one for each discrete one that the data say nothing of.

    Those about an implausible member's parameters are left out, since nobody will interpret them.
    """
    shares = _shares(priors, draws)
    shifts = _by_element({name: abs(found - priors.discrete[name].probabilities) for name, found in shares.items()})
    unmoved = [name for name, shift in shifts.items() if shift.sum() / 2 < UNMOVED]
    warnings = [*warnings, *(Diagnostic("prior_unchanged", parameter=name) for name in unmoved)]
    members = members_of(priors)
    implausible = tuple(f"{member}." for code, member in enumerate(members) if shares[MODEL][code] < PLAUSIBLE)
    return [warning for warning in warnings if not (warning.parameter or "").startswith(implausible)]


def _shares(priors: Priors, draws: Params) -> dict[str, np.ndarray]:
    return {name: (draws[name][..., None] == it.values).mean(axis=0) for name, it in priors.discrete.items()}


def _by_element(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays shaped (*shape, value) as one row for each element."""
    return scalars({name: np.moveaxis(array, -1, 0) for name, array in arrays.items()})
