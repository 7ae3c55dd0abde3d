"""The distribution of a few statistics given the parameters: a regression, and a network that corrects it.

The network shifts, scales and shears the regression's residuals, and a mixture of Gaussians takes what shape is left.
It starts by changing nothing, so where the statistics are linear and Gaussian, training soon stops and adds no noise.
JAX trains it, and NumPy evaluates it, for any number of rows.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cogfit.inference.snl.trend import Trend
from cogfit.learning.networks import Layer, new_layer
from cogfit.model.batching import ONE_THREAD, compiled_32

WIDTH, COMPONENTS = 64, 8
BATCH, STEPS = 128, 50
"""Training is judged on the held-out simulations after every `STEPS` updates."""
RATE, DECAY, AVERAGING = 0.004, 0.03, 0.02
SHAPE_GAIN = 0.4
"""All but the mean and the scales learn this much more slowly, since they need more simulations to be known."""
PATIENCE, LEAST_GAIN = 4, 0.003


class Weights(NamedTuple):
    """`centres`, `log_scales` and `shears` are each component's own, before the network moves them."""

    layers: tuple[Layer, ...]
    centres: Any
    log_scales: Any
    shears: Any


class Heads(NamedTuple):
    """What the network makes of each parameter set, along the first axis."""

    mean: Any
    precision_root: Any
    centres: Any
    sharpness: Any
    log_heights: Any


def _heads(weights: Weights, inputs: Any, used: Any, xp: Any) -> Heads:
    """`used` is 1 for each real statistic, and 0 for the padding that follows them. `xp` is NumPy or jax.numpy."""
    size, hidden = len(used), inputs
    for layer in weights.layers[:-1]:
        hidden = hidden @ layer.weight.T + layer.bias
        hidden = hidden * (0.5 + 0.5 * xp.tanh(hidden / 2))
    output = hidden @ weights.layers[-1].weight.T + weights.layers[-1].bias
    mean, log_scale, rest = output[:, :size], 8 * xp.tanh(output[:, size : 2 * size] / 8), output[:, 2 * size :]
    shears, parts = xp.split(SHAPE_GAIN * rest, [size * size], axis=1)
    lower = shears.reshape(-1, size, size) * np.tri(size, k=-1, dtype=np.float32) + np.eye(size, dtype=np.float32)
    parts = parts.reshape(-1, COMPONENTS, 1 + 2 * size)
    logits = 8 * xp.tanh(parts[..., 0] / 4)
    log_scales = 4 * xp.tanh((weights.log_scales + parts[..., 1 + size :]) / 4)
    log_shares = logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))
    return Heads(
        mean,
        lower * xp.exp(-log_scale)[..., None],
        weights.centres + parts[..., 1 : 1 + size],
        xp.exp(-log_scales) * used,
        log_shares - (log_scales + log_scale[:, None]) @ used,
    )


def _log_density(weights: Weights, heads: Heads, residuals: Any, xp: Any) -> Any:
    """One value for each row of the heads and of the residuals, without the constant."""
    size = residuals.shape[-1]
    white = xp.einsum("nij,nj->ni", heads.precision_root, residuals - heads.mean)
    shears = weights.shears * np.tri(size, k=-1, dtype=np.float32) + np.eye(size, dtype=np.float32)
    sheared = (white @ shears.reshape(-1, size).T).reshape(-1, COMPONENTS, size)
    standard = (sheared - heads.centres) * heads.sharpness
    parts = heads.log_heights - 0.5 * xp.einsum("nci,nci->nc", standard, standard)
    if xp is jnp:
        return jax.nn.logsumexp(parts, axis=1)
    top = parts.max(axis=1)
    return top + np.log(np.exp(parts - top[:, None]).sum(axis=1))


@dataclass(frozen=True)
class Density:
    """A fitted distribution.

    Attributes:
        used: 1 for each statistic, and then 0 up to the network's size.
    """

    trend: Trend
    used: np.ndarray
    weights: Weights

    @classmethod
    def fitted(
        cls,
        trend: Trend,
        inputs: np.ndarray,
        statistics: np.ndarray,
        held_out: np.ndarray,
        size: int,
        most_updates: int,
        rng: np.random.Generator,
    ) -> "Density":
        """Return the distribution that does best on the `held_out` rows. Networks of one `size` share compiled code."""
        used = (np.arange(size) < statistics.shape[1]).astype(np.float32)
        weights = _untrained(rng, inputs.shape[1], size)
        if not used.any():
            return cls(trend, used, weights)
        arrays = inputs.astype(np.float32), _padded(statistics @ trend.whitening - trend.expected(inputs), size)
        return cls(trend, used, _trained(weights, arrays, used, held_out, most_updates, rng))

    def log_density(self, inputs: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        """Return the log density, up to a constant, of each row of statistics at each row of inputs.

        The result is shaped (statistics' row, inputs' row).
        """
        heads = _heads(self.weights, inputs.astype(np.float32), self.used, np)
        expected = _padded(self.trend.expected(inputs), len(self.used))
        rows = _padded(statistics @ self.trend.whitening, len(self.used))
        return np.array([_log_density(self.weights, heads, row - expected, np) for row in rows], float)


def _padded(columns: np.ndarray, size: int) -> np.ndarray:
    return np.pad(columns, ((0, 0), (0, size - columns.shape[1]))).astype(np.float32)


def _untrained(rng: np.random.Generator, inputs: int, size: int) -> Weights:
    outputs = 2 * size + size * size + COMPONENTS * (1 + 2 * size)
    layers = (
        new_layer(rng, inputs, WIDTH, 1.0, 0.7),
        new_layer(rng, WIDTH, WIDTH, 1.4),
        new_layer(rng, WIDTH, WIDTH, 1.4),
        new_layer(rng, WIDTH, outputs, 0.0),
    )
    # The components start nearly alike, and balanced, so that together they are a standard normal.
    offsets = rng.standard_normal((2, COMPONENTS // 2, size)).astype(np.float32) / np.float32(np.sqrt(size))
    centres, log_scales = np.concatenate([offsets, -offsets], axis=1)
    return Weights(layers, 0.3 * centres, 0.1 * log_scales, np.zeros((COMPONENTS, size, size), np.float32))


def _trained(
    weights: Weights,
    arrays: tuple[np.ndarray, np.ndarray],
    used: np.ndarray,
    held_out: np.ndarray,
    most_updates: int,
    rng: np.random.Generator,
) -> Weights:
    """The best running average of the weights. Training goes on for as long as that keeps improving."""
    rows, (inputs, residuals) = np.flatnonzero(~held_out), (array[held_out] for array in arrays)

    def score(weights: Weights) -> float:
        found = _log_density(weights, _heads(weights, inputs, used, np), residuals, np)
        # One simulation far out in a tail must not decide.
        return float(np.maximum(found, np.median(found) - 30).mean())

    state, advance = _training_state(weights), _advance()
    best, record, milestone, improved_at, updates = weights, score(weights), -np.inf, 0, 0
    while updates < most_updates and updates - improved_at < max(PATIENCE * STEPS, improved_at // 2):
        batches = rng.choice(rows, (STEPS, BATCH))
        state = advance(state, tuple(array[batches] for array in arrays), used)
        updates += STEPS
        average = jax.tree.map(np.asarray, state[1])
        if (now := score(average)) > record:
            best, record = average, now
        if record > milestone + LEAST_GAIN:
            milestone, improved_at = record, updates
    return best


_OPTIMISER = optax.chain(optax.clip_by_global_norm(3.0), optax.adamw(RATE, b2=0.99, weight_decay=DECAY))


def _training_state(weights: Weights) -> Any:
    """The weights, their running average, and the optimiser's moments, which start at zero."""
    with jax.enable_x64(False):
        shapes = jax.eval_shape(_OPTIMISER.init, weights)
    return weights, weights, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


@cache
def _advance() -> Any:
    def advance(state: Any, batches: Any, used: jax.Array) -> Any:
        def loss(weights: Weights, inputs: jax.Array, residuals: jax.Array) -> jax.Array:
            return -_log_density(weights, _heads(weights, inputs, used, jnp), residuals, jnp).mean()

        def step(state: Any, batch: Any) -> Any:
            weights, average, moments = state
            gradients = jax.tree.map(jnp.nan_to_num, jax.grad(loss)(weights, *batch))
            changes, moments = _OPTIMISER.update(gradients, moments, weights)
            weights = optax.apply_updates(weights, changes)
            return (weights, optax.incremental_update(weights, average, AVERAGING), moments), None

        return jax.lax.scan(step, state, batches)[0]

    return compiled_32(advance, ONE_THREAD)
