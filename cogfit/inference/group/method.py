"""`Group`: everyone fitted together, so that people borrow strength from each other."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from cogfit.data.aggregates import of_a_sample
from cogfit.data.dataset import Data, Dataset
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, listed, positive_number, whole_number
from cogfit.inference.each import fit_each
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import identity_of
from cogfit.inference.group.newcomers import newcomers_group
from cogfit.inference.group.results import DRAWS, Population
from cogfit.inference.group.running import USUAL_DRAWS, Convergence
from cogfit.inference.group.sampling import Sampled, Sampling
from cogfit.inference.likelihood import obstacle
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import CHAINS, Posterior, Run
from cogfit.inference.result import Fit
from cogfit.inference.scores import person_group
from cogfit.model.base import BaseModel, check_free
from cogfit.model.priors import describe_prior
from cogfit.model.structure import prior_structure
from cogfit.storage.archive import Arrays

FEWEST_PEOPLE, MOST_VALUES = 3, 200_000_000
"""The most is of people times parameters times draws."""
SMALL_STUDY = 10_000
LEARNED = (
    " Each participant's likelihood was learned from simulations by sequential neural likelihood (Papamakarios et al., "
    "2019), and tested on held-out ones."
)
SHARED = (
    " The network for the likelihood of a trial was trained on simulations from the prior, and then again on simulated "
    "participants like those that a first fit found."
)


@dataclass(frozen=True, kw_only=True)
class Group:
    """A hierarchical model. It gives each person's posterior, `fit.population()` and `fit.correlations()`.

    It needs no gradient, and with no likelihood it learns one from simulations. Four chains run until every parameter
    of the population has an R-hat of at most 1.01 and 400 effective draws, and are then thinned.

    Attributes:
        draws: how many posterior draws to keep, over the chains. By default 4,000, or 2,000 past 10,000 trials or with
            no likelihood. With under 2,000, convergence is judged more loosely.
        spread: the scale of the half-normal prior on each SD between people, in SDs of the parameter's own prior.
        correlated: whether random effects may be correlated. If not, it is as if every bar were `||`.
        sweeps: the most steps that each chain takes after its warm-up. The fit warns if they were too few.
        accept: the share of proposals for the covariance that its step size is tuned to have accepted.
        budget: with no likelihood, the simulated data sets for each person. Where they share a network, it learns from
            all of those. For a table of means and SDs across people, the simulated studies.
    """

    draws: int | None = None
    spread: float = 1.0
    correlated: bool = True
    sweeps: int = 10_000
    accept: float = 0.8
    budget: int | None = None

    def __post_init__(self) -> None:
        if self.draws is not None:
            whole_number("draws", self.draws, 400, 20_000)
        whole_number("sweeps", self.sweeps, 100, 1_000_000)
        positive_number("spread", self.spread)
        if self.budget is not None:
            whole_number("budget", self.budget, 50, 200_000)
        if not isinstance(self.correlated, bool):
            raise CogfitError(f"correlated must be True or False, not {self.correlated!r}.")
        if not 0.5 <= positive_number("accept", self.accept) < 1:
            raise CogfitError(f"accept must be from 0.5 to under 1, not {self.accept!r}.")

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        exact = not any(obstacle(model, dataset) for dataset in data.datasets)
        if self.draws is None:
            return self.sized(data.datasets, exact).fit(model, data, run)
        started, hierarchy = time.monotonic(), self.hierarchy(model, data)
        if of_a_sample(data):
            fit = self._from_a_table(hierarchy, data, run)
        elif not exact:
            fit = self._from_simulations(hierarchy, data, run)
        elif self.budget is not None:
            raise CogfitError(f"{model.name} has a likelihood for these data, so Group needs no budget of simulations.")
        else:
            found = self.sampling(run).exactly(hierarchy, identity_of(hierarchy, data))
            fit = self._from_a_likelihood(found, data, run)
        fit.tree.attrs["seconds"] = round(time.monotonic() - started, 2)
        return fit

    def sized(self, datasets: Sequence[Dataset], exact: bool) -> "Group":
        """Return the method with its number of draws settled, for data that have an `exact` likelihood or not."""
        small = exact and sum(dataset.schedule.trials for dataset in datasets) <= SMALL_STUDY
        return replace(self, draws=self.draws or (2 * USUAL_DRAWS if small else USUAL_DRAWS))

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return some sentences for a paper on the hierarchical model and its sampler."""
        correlations = (
            "and each correlation a uniform one (Barnard, McCulloch and Meng, 2000)"
            if self.correlated
            else "and the random effects were uncorrelated"
        )
        return (
            "Participants were fitted together in a hierarchical model, with random effects that were normal on the "
            "unconstrained scale. The typical participant had the model's priors, each SD had a half-normal prior "
            f"whose scale was {self.spread:g} times the SD of its parameter's prior, {correlations}. The posterior was "
            "sampled by Metropolis-within-Gibbs, with centred and non-centred moves interwoven (Yu and Meng, 2011)."
        ) + (LEARNED if any("Rounds" in found for found in diagnostics) else "")

    def hierarchy(self, model: BaseModel, data: Data) -> Hierarchy:
        """Return the model of the whole study, or refuse one that a group fit cannot take."""
        if len(data.datasets) < FEWEST_PEOPLE and not of_a_sample(data):
            raise CogfitError(
                f"A group fit needs the trials of at least {FEWEST_PEOPLE} people, told apart and not pooled, "
                "or a table of means and SDs across people."
            )
        check_free(model)
        if model.exchangeable and set(model.exchangeable) <= set(model.priors):
            names = listed(model.exchangeable)
            raise CogfitError(f"The labels of {names} are arbitrary, so people have no typical value.")
        if len(data.datasets) * model.priors.size * (self.draws or USUAL_DRAWS) > MOST_VALUES:
            raise CogfitError(
                f"A group fit keeps up to {MOST_VALUES:,} values, which is people times parameters times draws. Ask "
                "for fewer draws, or fit each person alone."
            )
        return Hierarchy(model, data.datasets, self.correlated)

    def sampling(self, run: Run) -> Sampling:
        """Return what runs the chains."""
        return Sampling(self.draws or USUAL_DRAWS, self.sweeps, self.spread, self.accept, run)

    def noted(
        self, population: Population, found: Convergence, sweeps: int, data: Data, warnings: Sequence[Diagnostic]
    ) -> Data:
        """Return the data with the notes and warnings about the population."""
        doubts = list(warnings)
        if found.disagreement > 1:
            advice = f"Group(sweeps={4 * self.sweeps:_}), or fixing or sharing what the data say little about"
            doubts.append(Diagnostic("not_converged", r_hat=found.r_hat, advice=advice))
        elif found.shortfall > 1:
            doubts.append(Diagnostic("low_ess", ess=found.effective))
        notes = (
            *data.notes,
            "The participants are fitted as a group, by a hierarchical model.",
            f"The population's chains took {sweeps:,} sweeps. Highest R-hat: {found.r_hat:.3f}. Fewest effective "
            f"draws: {found.effective:.0f}, for {found.slowest}.",
            *(f"The prior of {name}, on the link's scale, is {it}." for name, it in _between(population).items()),
        )
        return replace(data, notes=notes, warnings=(*data.warnings, *doubts, *population.warnings))

    def with_likelihood(self, population: Population, named: Arrays, data: Data, run: Run) -> Fit:
        """Return each person's results and checks, with the population's."""
        shared = {name: values.reshape(-1, values.shape[-1]) for name, values in population.item_effects.items()}
        own, infer = population.hierarchy.own, partial(_posterior, population)
        fit = fit_each(self, own, data, replace(run, checkpoint=False), infer, likelihood=True, shared=shared)
        return _with_population(fit, population, named)

    def _from_a_likelihood(self, found: Sampled, data: Data, run: Run) -> Fit:
        population = found.population
        data = self.noted(population, found.convergence, found.sweeps, data, found.warnings)
        fit = self.with_likelihood(population, population.named, data, run)
        for name, group in {"person_log_likelihood": person_group(found.integrated), **newcomers_group(found)}.items():
            fit.tree[name] = xr.DataTree(group)
        return fit

    def _from_a_table(self, hierarchy: Hierarchy, data: Data, run: Run) -> Fit:
        from cogfit.inference.group.samples import fit_sample  # Its methods are slow to import.

        fit, population = fit_sample(hierarchy, data, run, self.spread, self.draws, self.budget)
        return _with_population(fit, population, population.named)

    def _from_simulations(self, hierarchy: Hierarchy, data: Data, run: Run) -> Fit:
        from cogfit.inference.group import network  # The networks are slow to import.

        if not network.suits(hierarchy, data):
            return self._from_surrogates(hierarchy, data, run)
        found = network.sampled_by_network(hierarchy, data, self.sampling(run), self.budget)
        tree = self._from_a_likelihood(found, data, run).tree
        # It is the network's, and a later prediction is the simulator's.
        del tree["replay"]
        tree.attrs["model"] = hierarchy.model.name
        tree.attrs["description"] += SHARED
        return Fit(tree, hierarchy.own)

    def _from_surrogates(self, hierarchy: Hierarchy, data: Data, run: Run) -> Fit:
        from cogfit.inference.group.surrogates import Surrogates

        surrogates, sampled = Surrogates(hierarchy, self.budget), []

        def together(problems: list[Problem]) -> Data:
            surrogates.learn(problems, run.verbose)
            found = self.sampling(replace(run, checkpoint=False)).of(hierarchy, surrogates, surrogates.of_person, "")
            sampled.append(found)
            return self.noted(found.population, found.convergence, found.sweeps, data, found.warnings)

        def infer(problem: Problem) -> Posterior:
            person, population = hierarchy.positions[problem.dataset.participant], sampled[0].population
            return surrogates.judged(person, _posterior(population, problem), population.person(person))

        quietly = replace(run, verbose=False)
        fit = fit_each(self, hierarchy.own, data, quietly, infer, budget=surrogates.budget, together=together)
        for name, group in newcomers_group(sampled[0]).items():
            fit.tree[name] = xr.DataTree(group)
        return _with_population(fit, sampled[0].population, sampled[0].population.named)


def _posterior(population: Population, problem: Problem) -> Posterior:
    points = population.person(population.hierarchy.positions[problem.dataset.participant])
    r_hat = _highest_r_hat(points[..., population.hierarchy.structure.continuous])
    return Posterior(
        problem.model.priors.from_points(points.reshape(-1, points.shape[-1])),
        CHAINS,
        warnings=[Diagnostic("participant_not_converged", r_hat=r_hat)] if r_hat > 1.05 else [],
        diagnostics={"Highest R-hat": round(r_hat, 3)},
        log_evidence=np.nan,
    )


def _between(population: Population) -> dict[str, str]:
    """The priors of the effects that belong to no one person."""
    model, own = population.hierarchy.model, population.hierarchy.own
    return {name: describe_prior(prior) for name, prior in model.priors.items() if name not in own.priors}


def _with_population(fit: Fit, population: Population, named: Arrays) -> Fit:
    tree, groups, hierarchy = fit.tree, population.groups(), population.hierarchy
    groups["posterior"] = tree["posterior"].to_dataset().assign({name: (DRAWS, it) for name, it in named.items()})
    groups["log_prior"] = groups["population"][["log_prior"]].rename(log_prior="population")
    for name, group in groups.items():
        tree[name] = xr.DataTree(group)
    model, items = hierarchy.model, list(population.item_effects)
    attrs = {
        "between": _between(population),
        "common": [*(name for name in hierarchy.own.priors if not hierarchy.varies(name)), *items],
        "prior_structure": {name: prior_structure(prior) for name, prior in model.priors.items()},
        "fixed": {name: value.tolist() for name, value in model.fixed.items() if name not in items},
    }
    tree.attrs |= {name: json.dumps(value) for name, value in attrs.items()}
    return fit


def _highest_r_hat(points: np.ndarray) -> float:
    return float(np.max(array_stats.rhat(points.transpose(2, 0, 1)))) if points.size else 1.0
