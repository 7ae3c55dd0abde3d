"""The distribution of one numeric outcome, from a network's output: a mixture of logistics, and some exact values."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.learning.encoding import centre_and_scale
from cogfit.model.spaces import Integer, Space

COMPONENTS, MOST_ATOMS, LEAST_SHARE = 12, 4, 0.005
EDGE, LEAST_LOG_HEIGHT = 1e-6, -60.0


class Mixture(NamedTuple):
    """Logistic components. `log_weights` ends with the atoms', and a height is a weight times its rate."""

    log_weights: jax.Array
    means: jax.Array
    rates: jax.Array
    heights: jax.Array


@dataclass(frozen=True)
class Number:
    """The mixture is on an unbounded scale, where simulated values have this `centre` and `scale`.

    Attributes:
        atoms: values that have a probability, and not a density, as a time-out at the deadline has.
        unit: the size of a typical value, before any change of scale.
    """

    space: Space
    atoms: tuple[float, ...]
    unit: float = 1.0
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def measured(cls, space: Space, sample: np.ndarray) -> "Number":
        """Take the atoms and the scale from simulated values."""
        atoms: list[float] = []
        if not isinstance(space, Integer):
            values, counts = np.unique(sample, return_counts=True)
            common = [i for i in np.argsort(-counts)[:MOST_ATOMS] if counts[i] > max(LEAST_SHARE * len(sample), 5)]
            ends = [end for end in (space.low, space.high) if np.isfinite(end)]
            atoms = ends + [float(values[i]) for i in common if not np.isclose(values[i], ends, 1e-6, 0).any()]
            others = sample[~np.isclose(sample[:, None], atoms, 1e-6, 0).any(axis=1)]
            sample = others if len(others) else sample
        unit = float(np.median(abs(sample - np.median(sample))) or sample.std() or 1.0)
        free = np.asarray(cls(space, (), unit).standard(sample.astype(np.float32))[0])
        return cls(space, tuple(atoms), unit, *map(float, centre_and_scale(free)))

    @property
    def outputs(self) -> int:
        """How many numbers the network must give."""
        return 3 * COMPONENTS + 2 + len(self.atoms)

    def standard(self, value: jax.Array | np.ndarray) -> tuple[jax.Array, jax.Array]:
        """A value on the mixture's scale, and the log of that map's slope."""
        free, slope = jnp.zeros_like(value), jnp.zeros_like(value)
        for sign, end in zip((1, -1), self._ends, strict=True):
            if np.isfinite(end):
                gap = jnp.maximum(sign * (value - end), EDGE * self.unit)
                free, slope = free + sign * jnp.log(gap), slope + 1 / gap
        if not np.isfinite(self._ends).any():
            free, slope = jnp.asarray(value), slope + 1
        return (free - self.centre) / self.scale, jnp.log(slope / self.scale)

    def mixture(self, output: jax.Array) -> Mixture:
        """The distribution that a network's output stands for. Its components share a centre and a size."""
        means, log_scales, (centre, size), logits = jnp.split(output, np.cumsum([COMPONENTS, COMPONENTS, 2]))
        spread = np.linspace(-1.5, 1.5, COMPONENTS, dtype=np.float32)
        log_weights = jax.nn.log_softmax(logits * jnp.array([1] * COMPONENTS + [3] * len(self.atoms)))
        size = jnp.clip(size, -8, 3)
        log_scales = jnp.clip(size + log_scales - 1, -8, 3)
        heights = jnp.exp(jnp.maximum(log_weights[:COMPONENTS] - log_scales, LEAST_LOG_HEIGHT))
        return Mixture(log_weights, centre + jnp.exp(size) * (spread + means), jnp.exp(-log_scales), heights)

    def log_probability(self, mixture: Mixture, value: jax.Array) -> jax.Array:
        """The log probability of an atom or a whole number, and otherwise the log density."""
        weights, means, rates, heights = mixture
        if isinstance(self.space, Integer):
            below, above = ((self.standard(value + half)[0] - means) * rates for half in (-0.5, 0.5))
            gap = jnp.log(-jnp.expm1(jnp.minimum(below - above, -1e-30)))
            return jax.nn.logsumexp(weights + jax.nn.log_sigmoid(above) + jax.nn.log_sigmoid(-below) + gap)
        standard, log_slope = self.standard(value)
        # With a short last axis for the components, a CPU could not work on several trials at once.
        distances = [abs(standard - mean) * rate for mean, rate in zip(means, rates, strict=True)]
        nearest = jax.lax.stop_gradient(reduce(jnp.minimum, distances))
        falls = [jnp.exp(nearest - distance) for distance in distances]
        total = sum(
            height * fall / (1 + jnp.exp(-nearest) * fall) ** 2 for height, fall in zip(heights, falls, strict=True)
        )
        found = jnp.log(total) - nearest + log_slope
        for atom, weight in zip(self.atoms, weights[COMPONENTS:], strict=True):
            found = jnp.where(abs(value - atom) <= 1e-6 * abs(atom), weight, found)
        return found

    def sample(self, mixture: Mixture, uniforms: jax.Array) -> jax.Array:
        """A value, from two uniform numbers."""
        which, (low, high) = picked(mixture.log_weights, uniforms[0]), self._ends
        standard = mixture.means + jax.scipy.special.logit(uniforms[1]) / mixture.rates
        free = self.centre + self.scale * standard[jnp.minimum(which, COMPONENTS - 1)]
        if np.isfinite([low, high]).all():
            value = low + (high - low) * jax.nn.sigmoid(free)
        else:
            grown = jnp.exp(jnp.minimum(free if np.isfinite(low) else -free, 60))
            value = low + grown if np.isfinite(low) else high - grown if np.isfinite(high) else free
        for index, atom in enumerate(self.atoms):
            value = jnp.where(which == COMPONENTS + index, atom, value)
        return jnp.clip(jnp.round(value) if isinstance(self.space, Integer) else value, self.space.low, self.space.high)

    @property
    def _ends(self) -> tuple[float, float]:
        half = 0.5 * isinstance(self.space, Integer)
        return self.space.low - half, self.space.high + half


def picked(log_weights: jax.Array, uniform: jax.Array) -> jax.Array:
    """A position, drawn by its weight."""
    return (uniform >= jnp.cumsum(jnp.exp(log_weights))[:-1]).sum()
