"""From a hierarchy and its likelihood to draws of the population, over all of its modes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from cogfit import __version__
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import Exactly, Imprecise, problem_of
from cogfit.inference.group.results import Population
from cogfit.inference.group.running import Convergence, Result, Runner, Stranded
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.group.structure import LogLikelihood
from cogfit.inference.group.tuning import Start
from cogfit.inference.group.twins import MOST_MODES, log_mass, twin_starts
from cogfit.inference.protocol import CHAINS, Run
from cogfit.progress import progress, say
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import fingerprint, journal

LEFT_OUT_DRAWS, TRIES = 100, 4
"""Each person is integrated out at so many draws of each chain, with so many points."""
NOTABLE = 0.02
"""A mode with a smaller share of the posterior is not worth a warning."""


class Sampled(NamedTuple):
    """A population's draws, with how they went.

    Attributes:
        places: some of each chain's draws.
        integrated: (chain, place, person), each person's log likelihood given the population alone.
    """

    population: Population
    convergence: Convergence
    sweeps: int
    places: np.ndarray
    integrated: np.ndarray
    warnings: list[Diagnostic]


@dataclass(frozen=True)
class Sampling:
    """The settings are `Group`'s."""

    draws: int
    sweeps: int
    spread: float
    accept: float
    run: Run

    def chains(
        self, sampler: Sampler, identity: str, result_of: Callable[[Arrays], Result], near: Start | None = None
    ) -> tuple[Result, int]:
        """Return what `Runner.run` does, and how many sweeps it took."""
        run, settings = self.run, (self.draws, self.sweeps, self.spread, self.accept)
        together = [level.prior.together for level in sampler.levels]
        job = fingerprint(identity, settings, together, near, run.seed, sampler.STATE, __version__)
        with journal(run.checkpoint, job) as kept, progress("Sampling the group", run.verbose) as report:
            if kept.resumed and run.verbose:
                say("Resuming an interrupted fit.")
            runner = Runner(sampler, run.seed, kept, report, near=near)
            if isinstance(sampler.log_likelihood, Exactly):
                runner.audit = sampler.log_likelihood.check_precision
            return runner.run(self.draws, self.sweeps, result_of), runner.sweeps

    def exactly(self, hierarchy: Hierarchy, identity: str) -> Sampled:
        """Return the draws under the model's own likelihood, in 32 bits if that is enough."""
        likelihood = Exactly(hierarchy, may_be_rough=True)
        try:
            found = self.of(hierarchy, likelihood, likelihood.of_person, identity)
        except Imprecise:
            likelihood = Exactly(hierarchy)
            found = self.of(hierarchy, likelihood, likelihood.of_person, f"{identity} in 64 bits")
        return found._replace(warnings=[*likelihood.warnings, *found.warnings])

    def of(
        self,
        hierarchy: Hierarchy,
        likelihood: LogLikelihood,
        of_person: Callable[[int, np.ndarray], np.ndarray],
        identity: str,
    ) -> Sampled:
        """Return the draws under any likelihood. `of_person` is the same one, as `twin_starts` takes it."""
        starts = twin_starts(hierarchy.own.priors, len(hierarchy.datasets), of_person)
        if not starts:
            return self._of_mode(hierarchy, likelihood, identity, None)[1]
        modes = [self._of_mode(hierarchy, likelihood, identity, start) for start in starts[:MOST_MODES]]
        masses = [log_mass(chains, it.population.draws, it.places, it.integrated) for chains, it in modes]
        found = _mixed([mode for _, mode in modes], special.softmax(masses), np.random.default_rng([self.run.seed, 5]))
        if len(starts) > MOST_MODES:
            return found._replace(warnings=[*found.warnings, Diagnostic("missed_mode")])
        return found

    def _of_mode(
        self, hierarchy: Hierarchy, likelihood: LogLikelihood, identity: str, near: Start | None
    ) -> tuple[Sampler, Sampled]:
        sampler = Sampler(hierarchy.structure, likelihood, self.spread, self.accept)
        try:
            population, sweeps = self.chains(sampler, identity, lambda it: Population(hierarchy, it, self.spread), near)
        except Stranded as error:
            raise impossible(hierarchy, error.person) from None
        rng, count, integrated = np.random.default_rng(0), population.draws["typical"].shape[1], []
        places = np.arange(0, count, max(1, count // LEFT_OUT_DRAWS))
        for place in places:
            sampler.go_to({name: values[:, place] for name, values in population.draws.items()})
            integrated.append(sampler.integrated(rng, TRIES))
        return sampler, Sampled(
            population, Convergence.of(population.named), sweeps, places, np.stack(integrated, 1), []
        )


def impossible(hierarchy: Hierarchy, person: int) -> CogfitError:
    """Return the error for a person whose data have no likelihood anywhere that the chains looked."""
    return problem_of(hierarchy, person).impossible(hierarchy.own.priors.sample(np.random.default_rng(0), 64))


def _mixed(modes: list[Sampled], shares: np.ndarray, rng: np.random.Generator) -> Sampled:
    """Each draw is taken from a random mode. That would hide a slow chain, so the worst mode's convergence is kept."""
    first, notable = modes[0], np.flatnonzero(shares > NOTABLE)
    chosen = rng.choice(len(modes), first.population.draws["typical"].shape[:2], p=shares)

    def mixed(arrays: list[np.ndarray], which: np.ndarray) -> np.ndarray:
        return np.array(arrays)[which, np.arange(CHAINS)[:, None], np.arange(which.shape[1])]

    draws = {name: mixed([it.population.draws[name] for it in modes], chosen) for name in first.population.draws}
    typical = np.array([modes[index].population.draws["typical"] for index in notable])
    # Chains that can cross between people's modes by themselves all end in the same place.
    are_apart = (np.ptp(typical.mean(axis=(1, 2)), axis=0) > 2 * typical.std(axis=(1, 2)).max(axis=0)).any()
    return Sampled(
        Population(first.population.hierarchy, draws, first.population.spread),
        max((modes[index].convergence for index in notable), key=lambda found: found.needed),
        sum(mode.sweeps for mode in modes),
        first.places,
        mixed([mode.integrated for mode in modes], chosen[:, first.places]),
        [Diagnostic("population_modes", count=len(notable), largest=float(shares.max()))] if are_apart else [],
    )
