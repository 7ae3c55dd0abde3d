"""`Group`: everyone fitted together, so that people borrow strength from each other."""

import json
import time
import zlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from cogfit import __version__
from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, listed, positive_number, whole_number
from cogfit.inference import importance
from cogfit.inference.assembly import PRIOR_DRAWS
from cogfit.inference.checks import PriorView
from cogfit.inference.each import fit_each
from cogfit.inference.group.hierarchy import Hierarchy, Study
from cogfit.inference.group.results import left_out, population_group
from cogfit.inference.likelihood import obstacle
from cogfit.inference.nuts import Chains, Nuts, convergence
from cogfit.inference.particles import Impossible
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import CHAINS, Posterior, Run
from cogfit.inference.result import Fit
from cogfit.inference.scores import person_group
from cogfit.model.base import BaseModel, check_free
from cogfit.model.batching import compiled, in_chunks
from cogfit.model.compiled import Model
from cogfit.model.priors import describe_prior
from cogfit.model.program import likelihood_program
from cogfit.model.structure import prior_structure
from cogfit.progress import progress, say
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Journal, fingerprint, journal

WARMUP, MOST_TURNS = 240, 3
FEWEST_PEOPLE, MOST_COORDINATES = 3, 20_000
LEARN = "cogfit.learn_likelihood(model), or --learn, gives a simulator one."


@dataclass(frozen=True, kw_only=True)
class Group:
    """A hierarchical model, sampled by NumPyro's NUTS. It gives each person's posterior, and `fit.population()`.

    Attributes:
        draws: how many posterior draws to keep, over four chains. If they have not converged, the chains run up to
            three times as long, and are thinned.
        spread: the scale of the half-normal prior on each SD between people, in SDs of the parameter's own prior.
        accept: the share of steps that NUTS aims to accept. Raise it if steps diverge.
    """

    draws: int = 2000
    spread: float = 1.0
    accept: float = 0.85

    def __post_init__(self) -> None:
        whole_number("draws", self.draws, 400, 20_000)
        positive_number("spread", self.spread)
        if not 0.5 <= positive_number("accept", self.accept) < 1:
            raise CogfitError(f"accept must be from 0.5 to under 1, not {self.accept!r}.")

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        started, hierarchy = time.monotonic(), Hierarchy(_checked(model, data), data.datasets, self.spread)
        probe, trials = (
            Probe.of(model, data, needs_noise=False),
            [(it.schedule, it.outcomes, it.scored) for it in data.datasets],
        )
        program = likelihood_program(hierarchy.model, data.datasets[0].schedule, data.datasets[0].outcomes)
        with journal(run.checkpoint, fingerprint(probe.identity, program, trials, self, run.seed, __version__)) as kept:
            if kept.resumed and run.verbose:
                say("Resuming an interrupted fit.")
            sample = self._sample(hierarchy, _first_guess(hierarchy, run, kept), run, kept)
            own, people = hierarchy.own, {it.participant: index for index, it in enumerate(data.datasets)}

            def infer(problem: Problem) -> Posterior:
                points = sample.people[:, :, people[problem.dataset.participant]]
                r_hat = float(np.max(array_stats.rhat(points.transpose(2, 0, 1))))
                return Posterior(
                    own.priors.from_points(points.reshape(-1, points.shape[-1])),
                    CHAINS,
                    warnings=[Diagnostic("participant_not_converged", r_hat=r_hat)] if r_hat > 1.05 else [],
                    diagnostics={"Highest R-hat": round(r_hat, 3)},
                    log_evidence=np.nan,
                )

            notes = (*data.notes, "The participants are fitted as a group, by a hierarchical model.", sample.note)
            between = {name: describe_prior(prior) for name, prior in model.priors.items() if name not in own.priors}
            notes += tuple(
                f"The prior of {name}, on the unbounded scale, is {prior}." for name, prior in between.items()
            )
            data = replace(data, notes=notes, warnings=(*data.warnings, *sample.warnings))
            tree = fit_each(self, own, data, replace(run, checkpoint=False), infer, likelihood=True).tree
            tree["population"] = xr.DataTree(population_group(hierarchy, *sample.population))
            tree["person_log_likelihood"] = xr.DataTree(person_group(left_out(hierarchy, sample.study, sample.points)))
        steps = {name: (["chain", "draw"], values) for name, values in sample.arrays.items() if name != "point"}
        tree["sample_stats"] = xr.DataTree(
            xr.Dataset(steps, {dim: tree["posterior"][dim] for dim in ("chain", "draw")})
        )
        tree.attrs["between"] = json.dumps(between)
        tree.attrs["prior_structure"] = json.dumps({name: prior_structure(it) for name, it in model.priors.items()})
        tree.attrs["fixed"] = json.dumps({name: value.tolist() for name, value in model.fixed.items()})
        tree.attrs["seconds"] = round(time.monotonic() - started, 2)
        return Fit(tree)

    def _sample(self, hierarchy: Hierarchy, study: Study, run: Run, kept: Journal) -> "_Sample":
        rng = np.random.default_rng([run.seed, 4])
        starts = 0.5 * rng.standard_normal((CHAINS, hierarchy.size + study.natural_means.size))
        starts = in_chunks(compiled(jax.vmap(hierarchy.feasible, (0, None))), starts, CHAINS, study)
        with progress("Sampling the group", run.verbose) as report:
            chains = Chains(hierarchy.potential, WARMUP, self.accept)
            for turn, arrays in enumerate(chains.run(starts, study, rng, kept, self.draws // CHAINS, report), 1):
                sample = _Sample(hierarchy, study, {name: values[:, ::turn] for name, values in arrays.items()})
                if turn == MOST_TURNS or sample.converged:
                    break
        return sample


@dataclass
class _Sample:
    """The chains, shaped (chains, draws, ...)."""

    hierarchy: Hierarchy
    study: Study
    arrays: Arrays

    @property
    def points(self) -> np.ndarray:
        return self.arrays["point"]

    @cached_property
    def population(self) -> tuple[np.ndarray, ...]:
        return self._each_draw(self.hierarchy.population)

    @cached_property
    def people(self) -> np.ndarray:
        return self._each_draw(self.hierarchy.people)[0]

    @property
    def converged(self) -> bool:
        return not self._convergence(np.zeros_like(self.arrays["diverging"]))[0]

    @property
    def note(self) -> str:
        found = self._convergence(self.arrays["diverging"])[1]
        return "The population's chains. " + " ".join(f"{name}: {value}." for name, value in found.items())

    @property
    def warnings(self) -> list[Diagnostic]:
        priors, typical = self.hierarchy.model.priors, self.population[0]
        view = PriorView(priors, priors.pilot(PRIOR_DRAWS))
        doubts = view.warnings(priors.from_points(typical.reshape(-1, priors.size)))
        return [
            *self._convergence(self.arrays["diverging"])[0],
            *(doubt.about("The typical person") for doubt in doubts),
        ]

    def _convergence(self, diverging: np.ndarray) -> tuple[list[Diagnostic], dict[str, object]]:
        advice = "Group(accept=0.95), or fixing a parameter that the data say little about"
        return convergence(self.points[..., : self.hierarchy.size], diverging, advice)

    def _each_draw(self, function: Any) -> tuple[np.ndarray, ...]:
        flat = self.points.reshape(-1, self.points.shape[-1])
        found = in_chunks(compiled(jax.vmap(function, (0, None))), flat, 50, self.study)
        return tuple(values.reshape(*self.points.shape[:2], *values.shape[1:]) for values in found)


def _checked(model: BaseModel, data: Data) -> Model:
    if data.aggregate or len(data.datasets) < FEWEST_PEOPLE:
        raise CogfitError(
            f"A group fit needs the trials of at least {FEWEST_PEOPLE} people, told apart and not pooled."
        )
    if reason := next(filter(None, (obstacle(model, dataset) for dataset in data.datasets)), None):
        raise CogfitError(f"A group fit needs a likelihood, but {reason}. {LEARN}")
    if not isinstance(model, Model):
        raise CogfitError(f"A group fit needs a likelihood with a gradient, which a BlackBox's lacks. {LEARN}")
    check_free(model)
    if model.exchangeable and set(model.exchangeable) <= set(model.priors):
        raise CogfitError(f"The labels of {listed(model.exchangeable)} are arbitrary, so people have no typical value.")
    if len(data.datasets) * model.priors.size > MOST_COORDINATES:
        raise CogfitError(f"A group fit takes up to {MOST_COORDINATES:,} people times parameters. Fit each alone.")
    return model


def _first_guess(hierarchy: Hierarchy, run: Run, kept: Journal) -> Study:
    """Fit each person roughly, alone."""
    model = hierarchy.own
    moments: list[Arrays] = []
    with progress("Fitting each person alone", run.verbose) as report:
        for dataset in hierarchy.datasets:
            rng = np.random.default_rng([run.seed, 5, zlib.crc32(str(dataset.participant).encode())])
            problem = Problem(model, dataset, rng, Simulator(model, dataset.schedule, 0))
            moments.append(kept.remember(fingerprint(dataset.participant), partial(_moments, problem)))
            if len(moments) == 1 and not Nuts.of(model).has_gradient(problem, moments[0]["mean"]):
                raise CogfitError(f"A group fit needs a likelihood with a useful gradient, and this has none. {LEARN}")
            report(len(moments) / len(hierarchy.datasets))
    return hierarchy.study(*(np.array([it[name] for it in moments]) for name in ("mean", "covariance")))


def _moments(problem: Problem) -> Arrays:
    priors = problem.model.priors
    try:
        found = importance.sample(priors, problem.at_points, problem.rng, 200)
    except Impossible:
        raise problem.impossible(priors.sample(problem.rng, 64)) from None
    weights = np.exp(found.log_weights - found.log_weights.max())
    covariance = np.atleast_2d(np.cov(found.points.T, aweights=weights, ddof=0)) + 1e-10 * np.eye(priors.size)
    return {"mean": np.average(found.points, axis=0, weights=weights), "covariance": covariance}
