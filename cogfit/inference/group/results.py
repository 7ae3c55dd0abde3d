"""What a group fit adds to each person's results: the population in natural units, and its correlations."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.assembly import PRIOR_DRAWS, effects_group
from cogfit.inference.checks import PriorView
from cogfit.inference.group.covariance import log_sd_density
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.moments import Key, mean_and_sd, natural_moments, normal_rule
from cogfit.inference.population import cells_group
from cogfit.model.base import BaseModel
from cogfit.model.effects import PARTICIPANT
from cogfit.model.priors import Params, scalars
from cogfit.model.regression import contrasts
from cogfit.model.varied import units_of
from cogfit.storage.archive import Arrays

DRAWS = ["chain", "draw"]
Pairs = dict[tuple[str, str], np.ndarray]


@dataclass
class Population:
    """A hierarchy with draws of it, as `Runner.run` gives them."""

    hierarchy: Hierarchy
    draws: Arrays
    spread: float

    def person(self, index: int) -> np.ndarray:
        """Return one person's points, shaped (chain, draw, size)."""
        structure = self.hierarchy.structure
        continuous = structure.offsets[index] + self.draws["typical"] @ structure.slopes[index].T
        continuous += self.draws["deviations 0"][:, :, index] @ structure.loadings.T
        return structure.points(continuous, self.draws["kinds"][:, :, index])

    @cached_property
    def item_effects(self) -> Params:
        """The parameters that hold the items' effects, shaped (chain, draw, item)."""
        count = len(self.hierarchy.groupings)
        return self.hierarchy.item_effects([self.draws[f"deviations {n + 1}"].astype(float) for n in range(count)])

    @cached_property
    def correlations(self) -> Pairs:
        """Between each pair of random effects that may be correlated."""
        hierarchy = self.hierarchy
        found = correlations(hierarchy.labels, hierarchy.structure.blocks, self.draws["root 0"])
        for number, terms in enumerate(hierarchy.groupings.values()):
            blocks = hierarchy.structure.items[number].blocks
            found |= correlations([term.name for term in terms], blocks, self.draws[f"root {number + 1}"])
        return found

    @cached_property
    def rows(self) -> dict[Key, np.ndarray]:
        """The table of the population, by parameter, contrast and quantity."""
        hierarchy, rows = self.hierarchy, {}
        regression = hierarchy.model.regression
        effects: dict[Key, str] = {(it.parameter, it.words): it.name for it in regression.effects} if regression else {}
        effects = {key: name for key, name in effects.items() if key[1]}
        for key, values in _values(hierarchy.model, hierarchy.whole(self.draws["typical"])).items():
            name = effects.get(key, key[0])
            if name not in hierarchy.held:
                rows[*key, "typical"] = values
            # Under a curved link, a common effect's size in natural units follows the intercept. That is no SD of it.
            if key in self._moments and (key not in effects or hierarchy.varies(name)):
                rows[*key, "sd"] = self._moments[key][1]
        rows |= self._item_sds()
        rows |= {(*value, "share"): self.draws["shares"][..., at] for at, value in enumerate(hierarchy.values)}
        parameters, named = [key[0] for key in rows], [key[:2] for key in rows]
        return dict(sorted(rows.items(), key=lambda row: (parameters.index(row[0][0]), named.index(row[0][:2]))))

    @cached_property
    def named(self) -> Arrays:
        """Every parameter of the population, under a name for ArviZ."""
        found = {_name(quantity, *key): values for (*key, quantity), values in self.rows.items()}
        found |= {_name("mean", *key): moments[0] for key, moments in self._moments.items() if not key[1]}
        regression = self.hierarchy.model.regression
        for effect in regression.effects if regression else ():
            if effect.name in self._typical and effect.name not in self.hierarchy.held:
                found[_name("typical", effect.name)] = self._typical[effect.name]
        return found | named_correlations(self.correlations)

    @property
    def log_prior(self) -> np.ndarray:
        """The log density of the typical person and the log SDs, for the check of prior sensitivity."""
        hierarchy, typical = self.hierarchy, self.draws["typical"]
        points = hierarchy.whole(typical).reshape(-1, hierarchy.model.priors.size)
        density = hierarchy.model.priors.log_density(points).reshape(typical.shape[:2])
        for number in range(len(hierarchy.groupings) + 1):
            sds = np.linalg.norm(self.draws[f"root {number}"], axis=-1)
            density = density + log_sd_density(sds, self.spread).sum(axis=-1)
        return density

    @property
    def warnings(self) -> list[Diagnostic]:
        """Those that compare the typical person with the priors."""
        priors = self.hierarchy.model.priors
        draws = {name: values.reshape(-1, *priors.shapes[name]) for name, values in self._typical.items()}
        prior, unfitted = priors.pilot(PRIOR_DRAWS), {*priors.discrete, *self.hierarchy.held}
        # The typical person has no value of those, so the prior's draws stand in.
        draws |= {name: np.resize(prior[name], draws[name].shape) for name in unfitted}
        doubts = PriorView(priors, prior).warnings(draws)
        kept = [it for it in doubts if it.parameter not in unfitted and str(it.parameter).split("[")[0] not in unfitted]
        return [doubt.about("The typical person") for doubt in kept]

    def groups(self) -> dict[str, xr.Dataset]:
        """Return the groups that a fit's `DataTree` gains."""
        model = self.hierarchy.model
        table = effects_group(model, self.rows, [None])
        units = units_of(model)
        table = table.assign_coords(unit=("row", np.array([units.get(key[0].split("[")[0], "") for key in self.rows])))
        groups = {"population": table.assign(log_prior=(DRAWS, self.log_prior)), "new_person": self._new_person()}
        groups["correlations"] = correlations_group(self.correlations)
        groups |= cells_group(model, self._typical, [None])
        if self.item_effects:
            groups["items"] = self._items()
        return groups

    @cached_property
    def _typical(self) -> Params:
        return _params(self.hierarchy.model, self.hierarchy.whole(self.draws["typical"]))

    @cached_property
    def _normal(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of a person's point, with no spread in the discrete coordinates."""
        structure, size = self.hierarchy.structure, self.hierarchy.own.priors.size
        loadings = np.zeros((size, structure.loadings.shape[1]))
        loadings[structure.continuous] = structure.loadings
        roots = loadings @ self.draws["root 0"]
        return structure.points(self.hierarchy.expected(self.draws["typical"]), 0), roots @ roots.mT

    @cached_property
    def _moments(self) -> dict[Key, tuple[np.ndarray, ...]]:
        return natural_moments(partial(_values, self.hierarchy.own), *self._normal)

    def _item_sds(self) -> dict[Key, np.ndarray]:
        """How much the typical person's value or contrast differs between items."""
        model, (nodes, weights) = self.hierarchy.model, normal_rule(1)
        rows: dict[Key, np.ndarray] = {}
        for number, (grouping, terms) in enumerate(self.hierarchy.groupings.items(), 1):
            item = {grouping: next(iter(model.regression.items[grouping].values()))}
            for position, term in enumerate(terms):
                sds = np.linalg.norm(self.draws[f"root {number}"][..., position, :], axis=-1)
                effects = model.regression.width(term.effect) * sds[..., None, None] * nodes
                params = model.fixed | {name: values[:, :, None] for name, values in self._typical.items()}
                with jax.enable_x64(True):
                    values = model.regression.contrast(term.effect, params | {term.name: effects}, item)
                key = (term.effect.name, "") if term.effect.cell else (term.effect.parameter, term.effect.words)
                rows[*key, f"sd over {grouping}"] = mean_and_sd(np.asarray(values), weights)[1]
        return rows

    def _items(self) -> xr.Dataset:
        """Each item's effects, on the scale of the link."""
        regression = self.hierarchy.model.regression
        dims = {term.name: term.grouping for term in regression.of_items}
        dataset = xr.Dataset({name: ([*DRAWS, dims[name]], values) for name, values in self.item_effects.items()})
        labels = {grouping: np.array(list(levels)) for grouping, levels in regression.items.items()}
        return dataset.assign_coords({dim: np.arange(dataset.sizes[dim]) for dim in DRAWS} | labels)

    def _new_person(self) -> xr.Dataset:
        """The t distribution that has the first four moments of a new person's unconstrained parameters.

        Their group and age, say, are unknown, so each draw takes those of one of the study's people.
        """
        priors, structure = self.hierarchy.own.priors, self.hierarchy.structure
        centre, scale = (part[structure.continuous] for part in priors.standardisation)
        typical, roots = (np.concatenate(list(self.draws[name])) for name in ("typical", "root 0"))
        people, roots = np.arange(len(typical)) * len(structure.offsets) // len(typical), structure.loadings @ roots
        means = structure.offsets[people] + np.einsum("dij,dj->di", structure.slopes[people], typical)
        covariances = roots @ roots.mT
        gaps, variances = means - means.mean(axis=0), np.diagonal(covariances, axis1=1, axis2=2)
        covariance = covariances.mean(axis=0) + gaps.T @ gaps / len(gaps)
        fourth = (gaps**4 + 6 * gaps**2 * variances + 3 * variances**2).mean(axis=0) / np.diag(covariance) ** 2
        degrees = 4 + 6 / max(float(np.median(fourth)) - 3 if len(fourth) else 0, 0.01)
        variables = {
            "centre": ("coordinate", centre + scale * means.mean(axis=0)),
            "scale_matrix": (["coordinate", "other"], covariance * np.outer(scale, scale) * (degrees - 2) / degrees),
            "shares": ("value", self.draws["shares"].mean(axis=(0, 1))),
        }
        names = [name for name in priors if name not in priors.discrete]
        return xr.Dataset(variables, attrs={"degrees": degrees, "names": json.dumps(names)})


def correlations(labels: Sequence[str], blocks: np.ndarray, roots: np.ndarray) -> Pairs:
    """Return the correlation of each pair in a block, from Cholesky factors shaped (chain, draw, effect, effect)."""
    unit = roots / np.linalg.norm(roots, axis=-1, keepdims=True)
    matrices, pairs = unit @ unit.mT, zip(*np.nonzero(np.triu(blocks[:, None] == blocks, 1)), strict=True)
    return {(labels[first], labels[second]): matrices[..., first, second] for first, second in pairs}


def named_correlations(pairs: Pairs) -> Arrays:
    """Return correlations under their names for ArviZ."""
    return {_name("cor", f"{first}, {second}"): values for (first, second), values in pairs.items()}


def correlations_group(pairs: Pairs) -> xr.Dataset:
    """Return the group that `Fit.correlations` reads. It is empty if there is no pair."""
    if not pairs:
        return xr.Dataset()
    dataset = xr.Dataset({"value": ([*DRAWS, "row"], np.stack(list(pairs.values()), axis=-1))})
    first, second = np.array(list(pairs)).T
    labels = {"first": ("row", first), "second": ("row", second)}
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()} | labels)


def _name(quantity: str, parameter: str, contrast: str = "") -> str:
    return f"{quantity}({parameter}{': ' if contrast else ''}{contrast})".replace("/", "_")


def _params(model: BaseModel, points: np.ndarray) -> Params:
    params = model.priors.from_points(points.reshape(-1, points.shape[-1]))
    return {name: values.reshape(*points.shape[:-1], *values.shape[1:]) for name, values in params.items()}


def _values(model: BaseModel, points: np.ndarray) -> dict[Key, np.ndarray]:
    """Each continuous parameter and contrast, and the value in each cell that has a random effect of its own."""
    params, regression = model.priors.from_points(points.reshape(-1, points.shape[-1])), model.regression
    hidden = {*model.priors.discrete, *(it.name for it in (regression.effects if regression else ()) if it.words)}
    plain = scalars({name: values for name, values in params.items() if name not in hidden})
    found = {(name, ""): values for name, values in plain.items()} | contrasts(model, params)
    for term in regression.random if regression else ():
        if term.grouping == PARTICIPANT and term.name not in params and term.name not in model.fixed:
            key = (term.effect.parameter, term.effect.words) if term.effect.words else (term.name, "")
            with jax.enable_x64(True):
                found[key] = np.asarray(
                    regression.contrast(term.effect, jax.tree.map(jnp.asarray, model.fixed | params))
                )
    return {key: values.reshape(points.shape[:-1]) for key, values in found.items()}
