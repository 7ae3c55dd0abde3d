"""`learn_likelihood`: from a simulator to a `Model` with a likelihood."""

import time
import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.data.dataset import Data
from cogfit.data.reading import with_data
from cogfit.errors import CogfitError, CogfitWarning, listed
from cogfit.inference.learned.match import PEOPLE, judge
from cogfit.inference.learned.model import LearnedModel
from cogfit.inference.learned.network import Trial, Weights, categorical, flat
from cogfit.inference.learned.numbers import Number
from cogfit.inference.practice.people import People, TrainingSimulations, check_limits
from cogfit.inference.practice.plans import Plans
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import Encoding, centre_and_scale
from cogfit.model.base import BaseModel, check_model
from cogfit.model.batching import compiled_32
from cogfit.model.compiled import Model, as_recorded
from cogfit.model.priors import Params
from cogfit.model.schedule import Schedule
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Items
from cogfit.model.trained import covered
from cogfit.progress import say
from cogfit.simulation.probe import Probe
from cogfit.simulation.workers import Workers, opened
from cogfit.storage.archive import Arrays
from cogfit.storage.checkpoint import Checkpoint, in_stages, journal

UPDATES, EPOCHS, ENDLESS = 10_000, 30, 1e9
TRIALS, USUAL_TRIALS, MOST_INPUTS = 32, 200, 256


def learn_likelihood(
    model: BaseModel,
    data: Any = None,
    *,
    trials: int | None = None,
    budget: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    workers: Workers = None,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
    **options: Any,
) -> LearnedModel:
    """Train a network on a model's simulator, and give a `Model` with its likelihood and its fast sampler.

    Args:
        data: a study whose designs and blocks are among those simulated, and whose outcomes are the ones learned.
        trials: a session's length, at which the match is judged, and up to which a state is learned. By default, the
            data's, or else 200.
        budget: how many people to simulate. Where trials are independent, each does 32. By default a compiled model
            gives new ones throughout, and a `BlackBox` gives 10,000.
        seconds: a time limit for training. A `BlackBox`'s simulations come on top. By default it trains for a set
            amount, which a busy machine does not change.
        options: how to read the data; see `ReadOptions`.

    Returns:
        A `LearnedModel`, which `Exact`, `Group` and `Greedy` take. Its `training` says how well it matches the
        simulator.
    """
    check_model(model)
    check_limits(budget, seconds)
    model, table = (model, None) if data is None else with_data(model, data, options)
    model = model.recording(table.datasets[0].outcomes) if table else model
    with opened(workers) as where, in_stages():
        run = Run(seed, where, checkpoint, verbose)
        learned = train_on(model, table, run, trials=trials, budget=budget, seconds=seconds)
    if verbose:
        say(learned.training.verdict)
    for sentence in learned.training.warnings:
        warnings.warn(sentence, CogfitWarning, stacklevel=2)
    return learned


def train_on(
    model: BaseModel,
    data: Data | None,
    run: Run,
    *,
    trials: int | None = None,
    budget: int | None = None,
    seconds: float | None = ENDLESS,
    epochs: int = EPOCHS,
    points: np.ndarray | None = None,
    earlier: LearnedModel | None = None,
    judged: bool = True,
) -> LearnedModel:
    """Return what `learn_likelihood` does, for data that have been read.

    Args:
        points: unconstrained parameters to draw people from, in place of the prior. They do only the data's trials.
        earlier: a network for the same model, to train further.
        judged: whether to test the result on new people.
    """
    if reason := obstacle(model):
        raise CogfitError(f"{reason} Amortised, Bolfi and SmcAbc can fit it.")
    categorical(model.recorded)
    if data:
        Probe.of(model, data, needs_noise=True)
    pool = min([len(it.options) for it in model.designs.values() if isinstance(it, Items)], default=10**6)
    sessions = Plans(model, data, trials or (None if data else min(USUAL_TRIALS, pool)))
    plans = Plans(model, data, min(TRIALS, pool) if model.independent_trials else sessions.high)
    if points is None:
        plans.broaden()
    simulations = TrainingSimulations(model, plans, budget, run, PEOPLE, points)
    with journal(run.checkpoint, simulations.identity) as kept:
        simulations.simulate(kept)
        trial = earlier._trial if earlier else _measured(simulations)
        weights, record = simulations.fit_network(
            earlier._weights if earlier else trial.weights(np.random.default_rng(run.seed)),
            partial(_score, trial),
            lambda people: people,
            epochs=epochs,
            updates=UPDATES,
            seconds=seconds,
            label="Learning the likelihood",
        )
        longest = min(plans.high, max(plan.schedule.longest for plan in plans.sessions))
        learned = LearnedModel(trial, weights, _limits(plans), longest, record, simulations.fingerprint)
        if judged:
            judge(learned, simulations, sessions)
        learned.learned = record.verdict
    record.seconds = time.monotonic() - simulations.started
    return learned


def obstacle(model: BaseModel) -> str | None:
    """Return why one trial of this model has no likelihood to learn, if it has none."""
    if not model.independent_trials and not isinstance(model, Model):
        return (
            f"{model.name} is a BlackBox whose trials may depend on each other, so one trial has no likelihood of its "
            "own. Give it independent_trials=True if that is so, or write it as a cogfit.Model with a State."
        )
    if not model.independent_trials and model.optional:
        return f"The state cannot be followed without {listed(model.optional)}."
    if lists := sequences(model.recorded):
        return f"A learned likelihood takes no sequence, and {listed(lists)} is one."
    return None


def _over_trials(encoding: Encoding, function: Any, people: People) -> jax.Array:
    """`function(outcome, params, design, *state)` for every trial of every person."""
    model: Any = encoding.model
    natural = model.priors.traceable()

    def person(own: People) -> jax.Array:
        params: Params = model.fixed | jax.tree.map(lambda it: it.astype(float), natural(own.points)[0])
        outcomes = {name: as_recorded(space, own.outcomes[name]) for name, space in model.recorded.items()}
        if model.independent_trials:
            return jax.vmap(lambda outcome, design: function(outcome, params, design))(outcomes, own.designs)
        states = model.states(params, Schedule(own.designs, own.fresh, ~own.seen, own.fresh), outcomes)
        return jax.vmap(lambda outcome, *given: function(outcome, params, *given))(outcomes, own.designs, states)

    return jax.vmap(person)(people)


def _score(trial: Trial, weights: Weights, people: People) -> jax.Array:
    scores = _over_trials(trial.encoding, partial(trial.log_likelihood, weights), people)
    return jnp.where(people.seen, scores, 0.0).mean(axis=1)


def _measured(simulations: TrainingSimulations) -> Trial:
    encoding, (people,) = simulations.encoding(), simulations.held_out.values()
    spaces = {n: it for n, it in simulations.model.recorded.items() if n not in categorical(simulations.model.recorded)}
    numbers = {name: Number.measured(space, people.outcomes[name][people.seen]) for name, space in spaces.items()}
    inputs = compiled_32(partial(_over_trials, encoding, lambda _, params, __, *state: flat(encoding, params, state)))
    values = np.asarray(inputs(people.take(slice(256))))[people.seen[:256]]
    if values.shape[1] > MOST_INPUTS:
        raise CogfitError(f"The parameters and state hold {values.shape[1]:,} numbers, and the limit is {MOST_INPUTS}.")
    return Trial(encoding, numbers, np.array(centre_and_scale(values)))


def _limits(plans: Plans) -> Arrays:
    model = plans.model
    limits = {name: np.array([value, value]) for name, value in model.fixed.items()}
    draws = model.priors.sample(np.random.default_rng(0), 2**15)
    limits |= {name: covered(model.priors, name, values, 0.02) for name, values in draws.items()}
    for name, space in model.designs.items():
        codes = np.concatenate([[space.low, space.high], *(plan.schedule.designs[name] for plan in plans.sessions)])
        limits[name] = np.array([codes.min(), codes.max()])
    return limits
