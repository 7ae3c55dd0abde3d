"""What a session showed, judged by setting the true parameters against contrastive samples from the prior.

The last axis of every array counts people, and the first axis of some `sessions` counts trials.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.coding import Coding
from cogfit.design.interest import cells_of, checked_interest, information_from_simulated
from cogfit.learning.networks import Dense
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.symmetry import in_order
from cogfit.simulation.lapses import stepper_with
from cogfit.simulation.stepping import History, narrowed

STOCK = 2**16
WIDTH, EMBEDDED = 128, 32
HIGHEST = 12.0
"""A critic's scores level off here, so that their exponential cannot swamp an update. Any scores give a bound."""


class ContrastiveSamples:
    """A stock of draws from the prior, of which each update takes `count`.

    Given a history, the true parameters are just one of the samples. So sPCE is the mean divergence of the weights
    over them from uniform, which is far less noisy than the truth's own log weight.

    With an `interest` in only some parameters, the samples are sorted into cells by those, as `Greedy`'s particles are.
    """

    def __init__(
        self, model: BaseModel, count: int, seed: int, lapses: float = 0.0, interest: Sequence[str] | None = None
    ) -> None:
        self.count, self._stepper = count, stepper_with(model, lapses)
        points = model.priors.sample_points(np.random.default_rng(seed), STOCK)
        self._params = in_order(model, model.priors.from_points(points))
        self._model, self._interest = model, checked_interest(model, interest)
        self._points, self._targets = points.T, _targets(model, self._interest, self._params)
        self._wanted = np.zeros((model.priors.size, 1), np.float32)
        for name in self._interest:
            self._wanted[model.priors.coordinates(name).ravel()] = 1

    def points(self, key: jax.Array) -> jax.Array:
        """Some samples as points, with any arbitrary labels in no order, and with nuisances `hidden`."""
        return self.hidden(self._some(key, self._points, 1))

    def hidden(self, points: jax.Array) -> jax.Array:
        """Points shaped (size, people), with 0 for each parameter that is not of interest."""
        return points * self._wanted

    def information(self, key: jax.Array, params: Params, sessions: History) -> tuple[jax.Array, jax.Array]:
        """Each person's term of sPCE, or of the information about the cells, and their outcomes' log evidence."""
        if len(self._interest) == len(self._model.priors):
            return self._each(key, params, sessions, lambda scores: _scored(scores.sum(axis=0), _divergence))
        even = self.count // 2 * 2
        samples = {name: self._some(key, stock)[:even] for name, stock in self._params.items()}
        cells = cells_of(key, self._model, self._interest, samples)

        def about_cells(scores: jax.Array) -> jax.Array:
            return information_from_simulated(scores[None, :even], cells)

        return self._each(key, params, sessions, lambda scores: _scored(scores.sum(axis=0), about_cells))

    def information_so_far(self, key: jax.Array, params: Params, sessions: History) -> jax.Array:
        """That term before the first trial and after each."""
        terms = self._each(
            key, params, sessions, lambda scores: jax.vmap(_divergence)(_floored(jnp.cumsum(scores, axis=0)))
        )
        return jnp.pad(terms.T, ((1, 0), (0, 0)))

    def error(self, key: jax.Array, params: Params, sessions: History) -> tuple[jax.Array, jax.Array]:
        """The fall in the variance of each person's parameters of interest, and the log evidence."""
        near, before = self._some(key, self._targets, 1), float(self._targets.var(axis=1).sum())

        def fall(scores: jax.Array) -> jax.Array:
            weights = jax.nn.softmax(scores[:-1])
            return before - (near**2 @ weights - (near @ weights) ** 2).sum()

        return self._each(key, params, sessions, lambda scores: _scored(scores.sum(axis=0), fall))

    def _some(self, key: jax.Array, stock: np.ndarray, axis: int = 0) -> jax.Array:
        start = jax.random.randint(key, (), 0, STOCK - self.count)
        return jax.lax.dynamic_slice_in_dim(jnp.asarray(narrowed(stock)), start, self.count, axis)

    def _each(self, key: jax.Array, params: Params, sessions: History, reduce: Callable[[jax.Array], Any]) -> Any:
        """`reduce` takes one person's log likelihoods, shaped (trials, samples), with the truth as the last sample."""
        samples = {name: self._some(key, stock) for name, stock in self._params.items()}

        def person(truth: Params, history: History) -> Any:
            everyone = jax.tree.map(lambda many, one: jnp.concatenate([many, one[None]]), samples, truth)
            return reduce(jax.vmap(lambda it: self._stepper.replay(it, history)[1], out_axes=1)(everyone))

        histories = jax.tree.map(lambda codes: codes.swapaxes(0, 1), sessions)
        return jax.lax.map(lambda row: jax.checkpoint(person)(*row), (params, histories), batch_size=4)


class Critic(NamedTuple):
    """A network that stands in for the likelihood: the dot product of a session's embedding and a point's."""

    trial: list[Dense]
    session: list[Dense]
    point: list[Dense]

    @classmethod
    def untrained(cls, rng: np.random.Generator, coding: Coding) -> "Critic":
        """Its scores start near zero."""
        trial = [Dense(rng, coding.size + 1, WIDTH, bias=0.5), Dense(rng, WIDTH, 2 * EMBEDDED, 1.0)]
        session = [Dense(rng, 2 * EMBEDDED, WIDTH, bias=0.3), Dense(rng, WIDTH, EMBEDDED, 0.1)]
        first = Dense(rng, coding.model.priors.size, WIDTH // 2, bias=1.0)
        return cls(trial, session, [first, Dense(rng, WIDTH // 2, WIDTH // 2), Dense(rng, WIDTH // 2, EMBEDDED, 0.5)])

    def scores(
        self, coding: Coding, sessions: History, truths: jax.Array, samples: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each session's score with its own point, and with the samples, shaped (samples, people)."""
        features = jax.vmap(coding.features, out_axes=1)(sessions.designs, sessions.outcomes)
        _, trials, people = features.shape
        # Order matters only to a model with state.
        place = (not coding.model.independent_trials) * jnp.arange(trials)[:, None] / trials + jnp.zeros((1, 1, people))
        read = _through(self.trial, jnp.concatenate([features, place]).reshape(-1, trials * people))
        session = _through(self.session, read.reshape(-1, trials, people).sum(axis=1) / trials**0.5)
        return (_through(self.point, truths) * session).sum(axis=0), _through(self.point, samples).T @ session


def info_nce(own: jax.Array, others: jax.Array) -> jax.Array:
    """Each person's term of iDAD's bound (Ivanova et al., 2021)."""
    return own - jax.nn.logsumexp(jnp.concatenate([own[None], others]), axis=0) + math.log(len(others) + 1)


def nwj(own: jax.Array, others: jax.Array) -> jax.Array:
    """Each person's term of MINEBED's bound (Kleinegesse and Gutmann, 2020), whose critic is this one plus 1."""
    own, others = (HIGHEST - jax.nn.softplus(HIGHEST - it) for it in (own, others))
    return 1 + own - jnp.exp(others).mean(axis=0)


def _targets(model: BaseModel, interest: Sequence[str], params: Params) -> np.ndarray:
    """What an error is measured in, shaped (numbers, samples): a point's coordinates, each with a variance near 1.

    A discrete parameter's values have no order that matters, so it gets a Brier score, scaled to start at 1.
    """
    points, rows = model.priors.to_points(params).T, []
    for name in interest:
        if (discrete := model.priors.discrete.get(name)) is None:
            rows.append(points[model.priors.coordinates(name).ravel()])
            continue
        for column in params[name].reshape(len(params[name]), -1).T:
            is_value = (column == discrete.values[:, None]).astype(float)
            rows.append(is_value / max(is_value.var(axis=1).sum(), 1e-6) ** 0.5)
    return np.concatenate(rows)


def _through(layers: list[Dense], values: jax.Array) -> jax.Array:
    for layer in layers[:-1]:
        values = jax.nn.silu(layer(values))
    return layers[-1](values)


def _floored(scores: jax.Array) -> jax.Array:
    return jnp.where(scores > -1e30, scores, -1e30)


def _scored(scores: jax.Array, gain: Callable[[jax.Array], jax.Array]) -> tuple[jax.Array, jax.Array]:
    return gain(_floored(scores)), jax.nn.logsumexp(_floored(scores))


def _divergence(scores: jax.Array) -> jax.Array:
    logs = jax.nn.log_softmax(scores)
    return (jnp.exp(logs) * logs).sum() + math.log(len(scores))
