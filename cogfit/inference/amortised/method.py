"""`amortise` trains an estimator, and `Amortised` trains one on the data's own trials and fits them."""

import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.data.dataset import Data
from cogfit.data.reading import with_data
from cogfit.diagnostics.coverage import coverage, span, undercovers
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError, CogfitWarning
from cogfit.inference.amortised.estimator import Estimator, check_sessions
from cogfit.inference.amortised.flattening import Flattening
from cogfit.inference.amortised.locating import where_people_lie
from cogfit.inference.amortised.network import Batch, Network, prepared
from cogfit.inference.each import draws_each, refuse_adaptive, refuse_between
from cogfit.inference.practice.people import FEWEST, People, TrainingSimulations, budget_for, check_limits
from cogfit.inference.practice.plans import Plans
from cogfit.inference.protocol import Run
from cogfit.inference.result import Fit
from cogfit.inference.snl import method as snl
from cogfit.learning.encoding import options
from cogfit.model.base import BaseModel, check_model
from cogfit.model.priors import scalars
from cogfit.model.symmetry import Symmetry, in_order
from cogfit.progress import say
from cogfit.simulation.probe import Probe
from cogfit.simulation.workers import Workers, opened
from cogfit.storage.checkpoint import Checkpoint, in_stages, journal

MOST_PARAMETERS, EPOCHS = 32, 60
"""The smallest budget is gone through so many times. The number of updates grows as the root of the budget."""
ON_A_BUDGET = {"rate": 0.012, "decay": 0.1}
"""Such training is short, and needs larger steps than that on ever new people."""
OWN_ROUNDS, LOCATING_SHARE = 2000, 0.3


@dataclass(frozen=True)
class Amortised:
    """Trains a network on simulated people with the data's own trials, and then fits everyone at once.

    The first simulations find the part of the prior where the real people lie, and the network learns that part. If
    the budget is for one person, or has 2,000 simulations for each, sharing them gains nothing. Each person then gets
    rounds of their own, as with `Snl`.

    Attributes:
        budget: how many people to simulate, in all. By default a compiled model gives new ones until training levels
            off, and a `BlackBox` gives 10,000.
        seconds: a time limit for training a shared network, compilation included. A `BlackBox`'s simulations come
            on top. By default it trains for a set amount, which a busy machine does not change.
        draws: posterior draws for each participant. By default 4,000, or 1,000 past 100 people.
    """

    budget: int | None = None
    seconds: float | None = None
    draws: int | None = None

    def __post_init__(self) -> None:
        check_limits(self.budget, self.seconds)
        snl.check_draws(self.draws)

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        _check(model, data)
        budget, draws = budget_for(model, self.budget), self.draws or draws_each(data)
        if budget and (len(data.datasets) == 1 or budget >= OWN_ROUNDS * len(data.datasets)):
            each = min(budget // len(data.datasets), snl.MOST_BUDGET)
            return snl.Snl(each, draws).fit_for(self, model, data, run)
        run = replace(run, probe=run.probe_of(model, data))
        spare = budget and min(int(LOCATING_SHARE * budget), budget - FEWEST)
        narrowed, calls = where_people_lie(model, data, spare, run)
        estimator = replace(self, budget=budget and budget - calls)._trained(narrowed, data, None, run)
        if narrowed is not model:
            estimator.training.verdict += f" It covered only where the people lie, found by {calls:,} simulations."
        return estimator.fit_unchecked(model, data, run, draws, narrowed is not model, self)

    def describe(self, diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        return snl.Snl().describe(diagnostics) if any(diagnostics) else Estimator.describe(diagnostics)

    def estimator(self, model: BaseModel, data: Data | None, trials: Any, run: Run) -> Estimator:
        """Return a trained `Estimator`; see `amortise`."""
        _check(model, data)
        if data:
            Probe.of(model, data, needs_noise=True)
        return self._trained(model, data, trials, run)

    def _trained(self, model: BaseModel, data: Data | None, trials: Any, run: Run) -> Estimator:
        shown = model.recording(data.datasets[0].outcomes) if data else model
        simulations = TrainingSimulations(shown, Plans(shown, data, trials), self.budget, run)
        with journal(run.checkpoint, simulations.identity) as kept:
            simulations.simulate(kept)
            encoding, symmetry, flattening = simulations.encoding(), Symmetry.of(model), Flattening(model.priors)

            def score(network: Network, batch: Batch) -> jax.Array:
                posterior = network(encoding, batch)
                images = [flattening.forward(it.T, jnp).T for it in symmetry.images(batch.people.points.T)]
                return jax.nn.logsumexp(jnp.stack([posterior.log_density(it) for it in images]), axis=0)

            network, record = simulations.fit_network(
                Network(np.random.default_rng(run.seed), encoding),
                score,
                partial(prepared, encoding),
                epochs=EPOCHS * (FEWEST / (simulations.budget or FEWEST)) ** 0.5,
                seconds=self.seconds,
                label="Training Amortised",
                learning=ON_A_BUDGET if simulations.budget else None,
            )
        estimator = Estimator(encoding, network, _ranges(simulations.plans), record, simulations.fingerprint)
        _judge(estimator, simulations)
        record.seconds = time.monotonic() - simulations.started
        return estimator


def amortise(
    model: BaseModel,
    data: Any = None,
    *,
    trials: int | tuple[int, int] | None = None,
    budget: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: Workers = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
    **options: Any,
) -> Estimator:
    """Train an estimator once, over the whole prior, to give to `cogfit.fit` as its method for any number of people.

    Args:
        data: a study whose designs the simulated people get. With none, designs are random.
        trials: the fewest and the most trials that a person may have. By default, those of the data.
        budget, seconds: see `Amortised`.
        options: how to read the data; see `ReadOptions`.

    Returns:
        An `Estimator`. Its `training` says how well its credible intervals covered new simulated people.
    """
    check_model(model)
    method = Amortised(budget, seconds)
    model, table = (model, None) if data is None else with_data(model, data, options)
    with opened(workers) as where, in_stages():
        estimator = method.estimator(model, table, trials, Run(seed, where, checkpoint, verbose))
    if verbose:
        say(estimator.training.verdict)
    for sentence in estimator.training.warnings:
        warnings.warn(sentence, CogfitWarning, stacklevel=2)
    return estimator


def _unlisted(model: BaseModel, data: Data) -> str | None:
    """A design that the network knows as a list, and that has other values in the data."""
    for name, space in model.designs.items():
        if options(space) is not None and not all(
            space.contains(it.schedule.designs[name]).all() for it in data.datasets
        ):
            return name
    return None


def _check(model: BaseModel, data: Data | None) -> None:
    """Find now what would otherwise stop the fit after its training."""
    if model.priors.size > MOST_PARAMETERS:
        raise CogfitError(f"Amortised takes up to {MOST_PARAMETERS} parameters, not {model.priors.size}.")
    if data is None:
        return
    check_sessions(data)
    refuse_between(model, data)
    refuse_adaptive("Amortised", data)
    if name := _unlisted(model, data):
        raise CogfitError(
            f"Amortised needs {name} to be {model.designs[name]}, and the data go beyond that. Widen its space."
        )


def _ranges(plans: Plans) -> dict[str, np.ndarray]:
    outlines, spaces = plans.outlines(), plans.model.designs
    codes = {name: np.concatenate([plan.schedule.designs[name] for plan in plans.sessions]) for name in spaces}
    # Random designs come close to the ends of their space, unless they have a distribution of their own.
    whole = [name for name, it in spaces.items() if not plans.real and getattr(it, "distribution", None) is None]
    ends = [(it.low, it.high) if n in whole else (codes[n].min(), codes[n].max()) for n, it in spaces.items()]
    return {
        "trials": np.array([plans.low, plans.high]),
        "designs": np.array(ends, float).reshape(-1, 2).T,
        "outlines": np.array([outlines.min(axis=0), outlines.max(axis=0)]),
    }


def _judge(estimator: Estimator, simulations: TrainingSimulations) -> None:
    """Add to the estimator's record how often its intervals held the truth, for people whom it has not seen."""
    model, rng, rows = estimator.model, np.random.default_rng(0), np.arange(simulations.plans.high)
    people = People.join([_lengthened(group, rows) for group in simulations.held_out.values()])
    truth = scalars(in_order(model, model.priors.from_points(people.points.astype(float))))
    posteriors = estimator.posteriors(estimator._recorded(people))
    draws = [scalars(in_order(model, estimator.draws(posterior, rng, 256))) for posterior in posteriors]
    shares = {}
    for name, values in truth.items():
        drawn = np.array([own[name] for own in draws])
        below, tied = (drawn < values[:, None]).mean(axis=1), (drawn == values[:, None]).mean(axis=1)
        ranks = below + rng.random(len(values)) * tied
        shares[name] = coverage(ranks)
        if undercovers(shares[name], len(draws)):
            estimator.training.warnings.append(Diagnostic("estimator_coverage", parameter=name, coverage=shares[name]))
    estimator.training.verdict += (
        f" For {len(draws):,} held-out simulated people, 90% intervals held {span(shares.values())} of the truths."
    )


def _lengthened(people: People, rows: np.ndarray) -> People:
    length = people.seen.shape[1]
    longer = People(people.points, *jax.tree.map(lambda it: it[:, np.minimum(rows, length - 1)], people[1:]))
    return longer.cut(np.full(len(people.points), length))
