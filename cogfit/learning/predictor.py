"""A network that predicts a trial's outcomes from the parameters and the design: a rough, quick likelihood.

Each scalar outcome is read as a latent variable with logistic noise, as in censored and logistic regression. No
posterior rests on that being true. The estimator uses the residuals and their slopes as an extended Kalman filter
would, and learns how far to trust them. The last axis of every array counts people.
"""

from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit

from cogfit.learning.encoding import Encoding, logged
from cogfit.learning.networks import Dense
from cogfit.model.priors import Params
from cogfit.model.spaces import Binary, Choice, Circular, Integer, Sequence, Space

WIDTH, MOST_OPTIONS = 48, 8
EDGE = 2.0**-22
"""How near a bound a value can be told from it in 32 bits, as a share of its range."""
LOGISTIC_VARIANCE = np.pi**2 / 3


class Latents(NamedTuple):
    """What the outcomes say of each latent variable: it equals `value`, or lies on that `side` of it, 1 or -1."""

    value: Annotated[jax.Array, "latents ..."]
    side: Annotated[jax.Array, "latents ..."]


class Links:
    """The map from a trial's outcomes to its latent variables. A choice has one for each option.

    Attributes:
        ends: for each latent variable, the values past which only its side is seen. A yes or no has both at 0.
        least_log_scales: (latents,). A count's noise is never finer than its steps.
        complete: whether every outcome has a latent variable. A sequence and an angle have none.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._spaces = {name: space for name, space in encoding.model.recorded.items() if _has_latent(space)}
        self.complete = len(self._spaces) == len(encoding.model.recorded)
        self.ends: list[tuple[float, float]] = []
        least = []
        for name, space in self._spaces.items():
            if isinstance(space, Binary | Choice):
                self.ends += [(0.0, 0.0)] * len(_options(space))
                least += [-np.inf] * len(_options(space))
                continue
            low, high = (self._unbounded(name, end, np) if np.isfinite(end) else end for end in (space.low, space.high))
            self.ends.append((float(low), float(high)))
            if isinstance(space, Integer):
                below, above = self._unbounded(name, encoding.scaling[name][0] + np.array([-0.125, 0.125]), np)
            least.append(np.log(above - below) if isinstance(space, Integer) else -np.inf)
        self.least_log_scales = np.maximum(np.array(least, np.float32), -12.0)

    def __len__(self) -> int:
        return len(self.ends)

    def latents(self, outcome: Params) -> Latents:
        """Return a trial's latent variables."""
        people = len(next(iter(outcome.values())))
        values, sides = [jnp.zeros((0, people))], [jnp.zeros((0, people))]
        for name, space in self._spaces.items():
            code = outcome[name][None].astype(jnp.float32)
            if isinstance(space, Binary | Choice):
                sides.append(2.0 * jnp.isclose(code, _options(space)[:, None], rtol=1e-6, atol=0) - 1)
                values.append(jnp.zeros_like(sides[-1]))
            else:
                sides.append(1.0 * (code >= space.high) - 1.0 * (code <= space.low))
                values.append(self._unbounded(name, jnp.clip(code, space.low, space.high), jnp))
        return Latents(jnp.concatenate(values), jnp.concatenate(sides))

    def _unbounded(self, name: str, code: Any, xp: Any) -> Any:
        """A number on a scale that has no ends: its logit, its logarithm, or itself."""
        space, (centre, scale) = self._spaces[name], self._encoding.scaling[name]
        low, high = np.isfinite([space.low, space.high])
        if logged(space) or not (low or high):
            return self._encoding.scaled(name, code, xp)
        margin = 0.5 if isinstance(space, Integer) else EDGE * (space.high - space.low if low and high else scale)
        if low and high:
            return xp.log((code - space.low + margin) / (space.high - code + margin))
        sign, end = (1, space.low) if low else (-1, space.high)
        return sign * xp.log((sign * (code - end) + margin) / (abs(centre - end) + scale))


def _has_latent(space: Space) -> bool:
    too_many = isinstance(space, Choice) and len(space.options) > MOST_OPTIONS
    return not (too_many or isinstance(space, Sequence | Circular))


def _options(space: Space) -> np.ndarray:
    """The codes that get a latent variable. Of two, one says it all."""
    codes = space.codes if isinstance(space, Choice) else np.arange(2)
    return codes[1:] if len(codes) == 2 else codes


class Prediction(NamedTuple):
    """Each latent variable's `mean` in units of its noise, and the log of that noise's scale."""

    mean: Annotated[jax.Array, "latents ..."]
    log_scale: Annotated[jax.Array, "latents ..."]

    def residuals(self, value: Any) -> jax.Array:
        """Return how far values lie above the mean, in units of the noise."""
        return value * jnp.exp(-self.log_scale) - self.mean

    def log_likelihood(self, latents: Latents) -> jax.Array:
        """Return each latent variable's log density, or the log probability of its side.

        Far residuals are drawn in, so that a lapse or a poor start does not outweigh every other trial.
        """
        residuals = self.residuals(latents.value)
        far = jnp.maximum(abs(residuals) - 6, 0.0)
        residuals -= jnp.sign(residuals) * (far - 6 * jnp.log1p(far / 6))
        below, above = jax.nn.log_sigmoid(residuals), jax.nn.log_sigmoid(-residuals)
        return jnp.where(latents.side > 0, above, jnp.where(latents.side < 0, below, below + above - self.log_scale))

    def information(self, ends: list[tuple[float, float]]) -> Annotated[jax.Array, "people"]:
        """Return the information that the latent variables would each give about equally likely draws, summed.

        The arrays are shaped (latents, draws, people). The result is smooth, and each term is under ln(draws).
        """
        total = jnp.zeros(self.mean.shape[-1])
        for mean, log_scale, (low, high) in zip(self.mean, self.log_scale, ends, strict=True):
            own = Prediction(mean, log_scale)
            below = jax.nn.sigmoid(own.residuals(low)) if np.isfinite(low) else jnp.zeros_like(mean)
            above = jax.nn.sigmoid(-own.residuals(high)) if np.isfinite(high) else jnp.zeros_like(mean)
            total += _information_at_an_end(below) + _information_at_an_end(above)
            if low < high:
                total += _information_between(own, below, 1 - below - above)
        return total


def _information_at_an_end(chances: Annotated[jax.Array, "draws people"]) -> jax.Array:
    chances += 1e-8
    return (chances * jnp.log(chances / chances.mean(axis=0))).mean(axis=0)


def _information_between(prediction: Prediction, below: jax.Array, between: jax.Array) -> jax.Array:
    """Each draw gives one value between the ends, at a quantile of its own, and is set against the other draws."""
    draws = len(below)
    quantiles = below + between * ((np.arange(draws, dtype=np.float32)[:, None] + 0.5) / draws)
    noise, precision = logit(jnp.clip(quantiles, 1e-6, 1 - 1e-6)), jnp.exp(-prediction.log_scale)
    values = (prediction.mean + noise) / precision
    own = _logistic_density(noise) * precision
    every = _logistic_density(values[:, None] * precision - prediction.mean) * precision
    return (between * jnp.log(own / (every.mean(axis=1) + 1e-20))).mean(axis=0)


def _logistic_density(residuals: jax.Array) -> jax.Array:
    fall = jnp.exp(-jnp.minimum(abs(residuals), 40.0))
    return fall / (1 + fall) ** 2


class Predictor(eqx.Module):
    """The network."""

    first: Dense
    hidden: tuple[Dense, ...]
    head: Dense
    skip: Dense

    def __init__(self, rng: np.random.Generator, inputs: int, latents: int) -> None:
        self.first = Dense(rng, inputs, WIDTH, 1.2, 0.5)
        self.hidden = tuple(Dense(rng, WIDTH, WIDTH, 1.0, 0.2) for _ in range(2))
        self.head = Dense(rng, WIDTH, 2 * latents, 0.1)
        self.skip = Dense(rng, inputs, 2 * latents, 0.0)

    def __call__(self, inputs: Annotated[jax.Array, "inputs rows people"], least_log_scales: np.ndarray) -> Prediction:
        """Return the prediction for each row."""
        flat = inputs.reshape(len(inputs), -1)
        hidden = _bent(self.first(flat))
        for layer in self.hidden:
            hidden += _bent(layer(hidden))
        # The optimiser's jitter in the last layer would otherwise set the limit of precision.
        output = self.head(hidden) / 4 + self.skip(flat)
        mean, log_scale = output.reshape(2, len(least_log_scales), *inputs.shape[1:])
        log_scale = jnp.logaddexp(jnp.minimum(log_scale, 8.0), least_log_scales[:, None, None])
        # A mean can be hundreds of times the noise, and must also be placed well within it.
        return Prediction(mean * jnp.sqrt(4 + mean**2), log_scale)


def _bent(values: jax.Array) -> jax.Array:
    """Like a ReLU, but with smooth slopes."""
    return (values + jnp.sqrt(values * values + 1) - 1) / 2
