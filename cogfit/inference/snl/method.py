"""`Snl`: sequential neural likelihood (Papamakarios et al., 2019), on statistics that it learns as it goes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, whole_number
from cogfit.inference.calibration import Calibration
from cogfit.inference.each import draws_each, fit_each
from cogfit.inference.exporting import SURROGATE
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.inference.snl.statistics import Simulations
from cogfit.inference.snl.surrogate import Region, Surrogate
from cogfit.model.base import BaseModel, check_free
from cogfit.model.compiled import Model

FEWEST, MOST_BUDGET, MOST_DRAWS, MOST_PARAMETERS = 1000, 200_000, 100_000, 32
USUAL_BUDGET = 20_000
ROUND, ROUND_A_PARAMETER, LAST_ROUNDS, MOST_ROUNDS = 1200, 150, 4, 16
"""With no budget: a round's simulations, how many rounds' worth follow once they have closed in, and their limit."""
ROUNDS_IN_A_BUDGET, FEWEST_A_ROUND = 12, 120
MOST_RETRIES = 2
TEMPERATURE, EXPLORING, WIDER = 3.0, 0.15, 1.4
"""A round comes from a posterior tempered by so much, but for a share that comes from one so many times wider still."""
HELD_OUT = 7
"""One simulation in so many."""
EARLY_UPDATES, LAST_UPDATES = 1000, 12_000
DRAWS_A_ROUND = 1000
QUICK = 0.001


@dataclass(frozen=True)
class Snl:
    """Likelihood-free inference for a simulator that can run thousands of times, one participant at a time.

    Each round simulates near the posterior so far, learns which statistics of the data matter there, and fits a
    network to their distribution. The result is tested on held-out simulations.

    Attributes:
        budget: simulated data sets for each participant. By default it simulates until the rounds have closed in and
            the test is passed, which takes 10,000 to 30,000. With a budget, a posterior that fails is widened.
        draws: posterior draws for each participant. By default 4,000, or 1,000 past 100 people.
    """

    budget: int | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        if self.budget is not None:
            whole_number("Snl's budget (use Bolfi for a smaller one)", self.budget, FEWEST, MOST_BUDGET)
        check_draws(self.draws)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        if model.priors.size > MOST_PARAMETERS:
            raise CogfitError(
                f"Snl fits at most {MOST_PARAMETERS} parameters, not {model.priors.size}. Fix some, or use SmcAbc."
            )
        return self.fit_for(self, model, data, run)

    def fit_for(self, method: object, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the same `Fit` under the name of a `method` that hands its work over."""
        infer = partial(self._posterior, draws=self.draws or draws_each(data))
        check_free(model)
        # Two people at a time use two cores better than threads within these small matrices would. Ctrl-C has to wait
        # for them, so they must be quick.
        quick = False
        if len(data.datasets) > 2 and isinstance(model, Model):
            run = replace(run, probe=(probe := run.probe_of(model, data)))
            quick = probe.seconds_a_session(data) < QUICK
        with threadpool_limits(1):
            return fit_each(method, model, data, run, infer, budget=self.budget or USUAL_BUDGET, quick=quick)

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        return (
            "Posteriors were estimated from simulations alone, by sequential neural likelihood (Papamakarios et al., "
            "2019), with summary statistics learned by regression in each round (Fearnhead and Prangle, 2012). The "
            "coverage of credible intervals was tested on held-out simulations near each posterior."
        )

    def _posterior(self, problem: Problem, draws: int) -> Posterior:
        surrogate, calibration, history, warnings = self.learn(problem)
        points = surrogate.sample(problem.rng, draws)
        return Posterior(
            problem.model.priors.from_points(points),
            warnings=warnings,
            diagnostics={"Rounds": len(history["Simulations"]), **calibration.diagnostics},
            sample_stats={SURROGATE: surrogate.log_likelihood(points)},
            history=history,
        )

    def learn(self, problem: Problem) -> "Learned":
        """Return one data set's learned likelihood, with the record of how it was found."""
        with threadpool_limits(1):
            return _in_rounds(problem, problem.budget if self.budget else None)


def check_draws(draws: int | None) -> None:
    """Refuse a number of posterior draws that is too few to summarise, or too many to hold."""
    if draws is not None:
        whole_number("draws", draws, 100, MOST_DRAWS)


class Learned(NamedTuple):
    """A likelihood that has been tested, and widened if it had to be."""

    surrogate: Surrogate
    calibration: Calibration
    history: dict[str, list[float]]
    warnings: list[Diagnostic]


class _Round(NamedTuple):
    """What one round leaves: its likelihood, the points that it simulated, and draws from its tempered posterior."""

    surrogate: Surrogate
    batch: np.ndarray
    draws: np.ndarray

    def has_closed_in(self, leniency: float = 1.0) -> bool:
        """Whether its batch was about as likely as the next would be."""
        before, after = (self.surrogate.log_likelihood(points) for points in (self.batch[:DRAWS_A_ROUND], self.draws))
        top = np.quantile(after, 0.99)
        return bool(top - np.median(before) <= leniency * (2 * (top - np.median(after)) + 1))

    def proposed(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, Region]:
        """The next round's points, and the region that holds them."""
        priors = self.surrogate.priors
        draws = self.surrogate.sample(rng, count, TEMPERATURE) if count > len(self.draws) else self.draws
        wider = Region.around(rng, draws).mixture.widened(WIDER).sample_points(rng, len(draws))
        # A long tail must not lead where the prior hardly goes, since a simulator need not work there.
        plausible = priors.log_density(wider) > priors.log_density(draws).min() - 2
        points = np.where((plausible & (rng.random(len(draws)) < EXPLORING))[:, None], wider, draws)
        return points[:count], Region.around(rng, points)


def _in_rounds(problem: Problem, budget: int | None) -> Learned:
    priors, rng, simulations = problem.model.priors, problem.rng, Simulations(problem)
    spent: list[float] = []
    widths: list[float] = []
    size = ROUND + ROUND_A_PARAMETER * priors.size
    if budget:
        size = min(max(budget // ROUNDS_IN_A_BUDGET, FEWEST_A_ROUND), 2 * size)

    def run(batch: np.ndarray, region: Region, most_updates: int) -> _Round:
        simulations.add(batch, np.arange(len(batch)) % HELD_OUT == 0)
        spent.append(float(simulations.count))
        widths.append(float(np.exp(np.log(batch.std(axis=0)).mean())))
        surrogate = Surrogate(priors, simulations, region, most_updates, rng)
        return _Round(surrogate, batch, surrogate.sample(rng, DRAWS_A_ROUND, TEMPERATURE))

    def can_go_on() -> bool:
        """The last round needs a third of a budget."""
        return simulations.count + size <= budget * 2 / 3 if budget else len(spent) < MOST_ROUNDS

    first = priors.sample_points(rng, max(size, 2 * FEWEST_A_ROUND))
    latest = run(first, Region(Region.around(rng, first).mixture, -np.inf), EARLY_UPDATES)
    while not latest.has_closed_in() and can_go_on():
        latest = run(*latest.proposed(rng, size), EARLY_UPDATES)
    last_size = budget - simulations.count if budget else LAST_ROUNDS * size
    for retry in range(1 if budget else 1 + MOST_RETRIES):
        latest = run(*latest.proposed(rng, last_size * 2**retry), LAST_UPDATES)
        calibration, closed_in = latest.surrogate.calibration(rng), latest.has_closed_in(leniency=2.0)
        if calibration.passed and closed_in:
            break
    latest.surrogate.temperature = calibration.temperature
    history = {"Simulations": spent, "Width of the region, as a share of the prior's": widths}
    warnings = [] if closed_in else [Diagnostic("sparse_simulations")]
    return Learned(latest.surrogate, calibration, history, warnings + calibration.warnings)
