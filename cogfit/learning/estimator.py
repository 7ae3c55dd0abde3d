"""A learned filter: a recurrent network that turns each new trial into a new posterior.

It reads a trial relative to its last posterior, and gives the next one in that posterior's whitened coordinates. What
it learns at one scale then holds at every scale, so it stays accurate when the posterior is a speck in the prior.
The last axis of every array counts people.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from cogfit.learning.coordinates import Coordinates
from cogfit.learning.encoding import Encoding
from cogfit.learning.mixture import Mixture, contracted
from cogfit.learning.networks import Dense
from cogfit.learning.posterior import Frame, Posterior
from cogfit.learning.predictor import LOGISTIC_VARIANCE, Latents, Links, Prediction, Predictor
from cogfit.learning.relations import OUTPUTS, Relations

COMPONENTS, RECENT = 4, 4
"""The Gaussians in a posterior, and the trials that are read again each time that it moves."""
PROBE = 0.3
"""Slopes are differences over this many posterior SDs."""
FINEST = 0.01
"""Misses smaller than this, in SDs of random designs, count as alike."""
GAINS = 4
"""How many outputs say what to make of each latent variable's `Innovation`."""
NEAR_END = 0.003
"""Designs within this share of their range from its end count as alike."""
IMAGINED = 16
"""How many draws from a posterior judge a design."""


class Reading(NamedTuple):
    """A trial: `Encoding.features`, and its latent variables."""

    features: Annotated[jax.Array, "features people"]
    latents: Latents


class Recurrence(eqx.Module):
    """The layers that take in a trial."""

    first: jax.Array
    reading: Dense
    recalling: Dense
    thinking: tuple[Dense, ...]
    writing: Dense
    head: Dense
    relations: tuple[Relations, ...]


class Weights(NamedTuple):
    """An estimator's weights.

    The `aim` gives each numeric design the value that matches some parameters, as a stimulus matches a threshold. It is
    linear, since a perceptron holds too few digits.
    """

    recurrence: Recurrence
    predictor: Predictor
    aim: Dense


class Belief(NamedTuple):
    """What the trials so far have shown.

    Attributes:
        hidden: the recurrent memory.
        frame: the posterior's mean and the Cholesky factor of its covariance.
        summary: the posterior as a network's input.
        probes: the parameters at that mean, a little way along each whitened axis, and at the mean within each cell.
        recent: the designs and latent values of the last trials, the latest first.
    """

    hidden: Annotated[jax.Array, "memory people"]
    posterior: Posterior
    frame: Frame
    summary: Annotated[jax.Array, "summary people"]
    probes: Annotated[jax.Array, "labels described probes people"]
    recent: Annotated[jax.Array, "recent values people"]
    trials: Annotated[jax.Array, "people"]


class Targets(NamedTuple):
    """Where the aim points under each relabelling, at the posterior's mean, and how that varies over the posterior."""

    centre: Annotated[jax.Array, "labels designs people"]
    slopes: Annotated[jax.Array, "labels designs numbers people"]
    reach: Annotated[jax.Array, "labels designs people"]


class Estimator:
    """The fixed facts about the network, and its pure functions of the weights.

    Attributes:
        size, cells: how many numbers and cells its `coordinates` have.
        designs, latents: how many numeric designs and latent variables a trial has.
        labels: how many relabellings the model has. With none declared, there is one.
        memory, summary: the sizes of those parts of a `Belief`.
    """

    def __init__(self, encoding: Encoding, interest: Sequence[str], width: int) -> None:
        self.encoding, self.width, self.coordinates = encoding, width, Coordinates(encoding.model, interest)
        self.size, self.cells = len(self.coordinates.numbers), self.coordinates.cells
        self.links = Links(encoding)
        self.designs, self.latents = len(encoding.numbers), len(self.links)
        self.labels, self.memory = len(self.coordinates.symmetry.orders), width // 2
        self.summary = self._summary_size()
        # Where a trial changes the person, all of its design bears on the trials that follow.
        self._kept = self.designs if encoding.model.independent_trials else encoding.design_size
        spaces = encoding.model.designs
        ends = [encoding.scaled(name, np.array([spaces[name].low, spaces[name].high]), np) for name in encoding.numbers]
        self._low, self._high = np.array(ends, np.float32).reshape(-1, 2).T[:, :, None, None]
        # The head gives the mixture, the Kalman gains, each cell's evidence, and each cell's use of the components.
        self._outputs = [
            COMPONENTS * Mixture.outputs(self.size),
            GAINS * self.latents,
            self.cells,
            self.cells * COMPONENTS,
        ]

    def weights(self, rng: np.random.Generator) -> Weights:
        """Return untrained weights."""
        encoding, width, misses = self.encoding, self.width, self.labels * (2 * self.designs + 1)
        steps = [encoding.step_features(names) for names, _ in encoding.steps.values()]
        trial = encoding.flat + 2 * self.latents
        residuals = self.latents * (4 + 2 * self.size) + self.cells
        recent = RECENT * (misses + self._kept - self.designs + self.latents + 1)
        recurrence = Recurrence(
            jnp.zeros((width, 1), jnp.float32),
            Dense(rng, self.summary + trial + residuals, width, 1.0),
            Dense(rng, self.memory + OUTPUTS * len(steps) + recent, width, 1.0),
            tuple(Dense(rng, width, width, 1.0) for _ in range(2)),
            Dense(rng, width, 2 * self.memory, 0.7),
            Dense(rng, width, sum(self._outputs), 0.02, bias=0.2),
            tuple(Relations(rng, count, encoding.flat) for count in steps),
        )
        described = self.coordinates.described + encoding.design_size
        predictor = Predictor(rng, described + 2 * self.designs + misses + self.labels, self.latents)
        return Weights(recurrence, predictor, Dense(rng, len(self.coordinates.first_label), self.designs, 0.0))

    def start(self, weights: Weights, people: int) -> Belief:
        """Return the belief before any trial."""
        zeros = jnp.zeros(people)
        thought = weights.recurrence.first + zeros
        output = self._head(weights, thought)
        posterior = self._posterior(output, Frame.of_the_prior(self.size, people), self.coordinates.log_prior[:, None])
        recent = jnp.zeros((RECENT - 1, self._kept + self.latents + 1, people))
        return self._belief(jnp.zeros((self.memory, people)), posterior, recent, zeros)

    def update(self, weights: Weights, belief: Belief, trial: Reading) -> Belief:
        """Return the belief after a trial."""
        network, (value, side) = weights.recurrence, trial.latents
        flat, sequences = self.encoding.parts(trial.features)
        related = [relations(*it, flat) for relations, it in zip(network.relations, sequences, strict=True)]
        latest = jnp.concatenate([flat[: self._kept], jnp.arcsinh(value) + side, jnp.ones_like(flat[:1])])
        recent = jnp.concatenate([latest[None], belief.recent])
        innovation = self._innovation(stop_gradient(weights), belief, stop_gradient(trial))

        # Two layers, so that no time goes on the gradients of inputs which need none.
        given = [belief.summary, flat, side, jnp.arcsinh(30 * value) / 3, innovation.features]
        learned = [belief.hidden, *related, self._read_again(weights, belief, recent)]
        thought = jax.nn.relu(network.reading(jnp.concatenate(given)) + network.recalling(jnp.concatenate(learned)))
        for layer in network.thinking:
            thought += jax.nn.relu(layer(thought))
        gate, new = jnp.split(jnp.tanh(network.writing(thought)), 2)
        hidden = belief.hidden + (gate + 1) / 2 * (new - belief.hidden)

        output = self._head(weights, thought)
        frame = innovation.applied(belief.frame, output[1].reshape(GAINS, self.latents, len(belief.trials)))
        posterior = self._posterior(output, frame, stop_gradient(belief.posterior.log_cells))
        return self._belief(hidden, posterior, recent[:-1], belief.trials + 1)

    def targets(self, weights: Weights, belief: Belief) -> Targets:
        """Return the designs that match the posterior."""
        aims = self._aims(weights.aim, belief.probes[:, :, : 1 + self.size])
        slopes = (aims[:, :, 1:] - aims[:, :, :1]) / PROBE
        return Targets(aims[:, :, 0], slopes, jnp.sqrt(contracted(slopes, slopes, axis=2) + FINEST**2))

    def log_density(self, posterior: Posterior, points: jax.Array, wanted: bool = False) -> jax.Array:
        """Return the posterior's log density, averaged over relabellings. A discrete parameter has its probability.

        If `wanted`, it is the marginal density of the parameters of interest.
        """
        coordinates, densities = self.coordinates, []
        agree = jnp.asarray(coordinates.agree if wanted else np.eye(self.cells, dtype=bool))
        for image in coordinates.symmetry.images(points):
            numbers, cell = coordinates.split(image)
            densities.append(posterior.log_density(numbers[: coordinates.wanted if wanted else None], agree[:, cell]))
        return jax.nn.logsumexp(jnp.stack(densities), axis=0, b=1 / len(densities)) if densities[1:] else densities[0]

    def prediction_score(self, weights: Weights, points: jax.Array, trials: Reading) -> jax.Array:
        """Return the predictor's log likelihood at the true points, for trials whose axes end (trials, people)."""
        points = self.coordinates.joined(*self.coordinates.split(points))
        prediction = self._predicted(weights, self._described(points[:, None]), trials.features)
        return prediction.log_likelihood(trials.latents).sum(axis=0)

    def information(
        self, weights: Weights, posterior: Posterior, design: Annotated[jax.Array, "features people"], key: jax.Array
    ) -> Annotated[jax.Array, "people"]:
        """Return the information that the predictor expects of a design, with a gradient in the design's features."""
        people, (uniform_key, normal_key) = design.shape[-1], jax.random.split(key)
        uniforms = (jax.random.permutation(uniform_key, IMAGINED)[:, None] + 0.5) / IMAGINED + jnp.zeros(people)
        normals = jax.random.normal(normal_key, (IMAGINED, self.size, 1))
        numbers, cells = jax.vmap(posterior.sample, out_axes=(1, 0))(uniforms, normals)
        points = self.coordinates.joined(numbers.reshape(self.size, cells.size), cells.ravel())
        probes = self._described(points.reshape(-1, IMAGINED, people))
        return self._predicted(weights, probes, design[:, None]).information(self.links.ends)

    def _summary_size(self) -> int:
        """The rows that `_belief` joins."""
        size, cells = self.size, self.cells
        frame, components = 2 * size + size * (size + 1) // 2, COMPONENTS * (1 + 2 * size)
        return frame + components + 2 * cells + (cells * size if cells > 1 else 0) + 1

    def _head(self, weights: Weights, thought: jax.Array) -> list[jax.Array]:
        return jnp.split(weights.recurrence.head(thought), np.cumsum(self._outputs)[:-1])

    def _posterior(self, output: list[jax.Array], frame: Frame, log_cells: jax.Array) -> Posterior:
        """Zero outputs leave the cells' probabilities as they were."""
        zeros = jnp.zeros_like(frame.centre)
        mixture = Mixture.around(output[0], zeros, zeros)
        if self.cells == 1:
            return Posterior(frame, mixture, mixture.log_weights[None])
        shares = jax.nn.log_softmax(mixture.log_weights + 2 * output[3].reshape(self.cells, COMPONENTS, -1), axis=1)
        log_joint = jax.nn.log_softmax(jnp.maximum(log_cells, -15.0) + output[2], axis=0)[:, None] + shares
        return Posterior(frame, mixture._replace(log_weights=jax.nn.logsumexp(log_joint, axis=0)), log_joint)

    def _belief(self, hidden: jax.Array, posterior: Posterior, recent: jax.Array, trials: jax.Array) -> Belief:
        # Every trial's posterior has a loss of its own, so no gradient has to pass through the frame.
        fixed = stop_gradient(posterior)
        inner = fixed.moments()
        frame, log_cells = fixed.frame.then(inner).limited(), fixed.log_cells
        spread = frame.spread
        shape = frame.factor / spread[:, None]
        rows = [shape[row, :row] for row in range(self.size)] + [jnp.log(shape[i, i : i + 1]) for i in range(self.size)]
        rows += [_components(fixed.mixture, inner), 2 * jnp.exp(log_cells) - 1, jnp.maximum(log_cells, -12.0) / 4]
        probes = frame.centre[:, None] + jnp.pad(PROBE * frame.factor, ((0, 0), (1, 0), (0, 0)))
        if self.cells > 1:
            means = contracted(jnp.exp(fixed.log_joint - log_cells[:, None])[:, :, None], fixed.mixture.means, axis=1)
            rows += list(jnp.clip(jax.vmap(inner.whitened)(means), -4.0, 4.0))
            probes = jnp.concatenate([probes, jax.vmap(fixed.frame.numbers, out_axes=1)(means)], axis=1)
        summary = jnp.concatenate([frame.centre, jnp.log(spread) / 2, *rows, jnp.log1p(trials)[None] / 2])
        return Belief(hidden, posterior, frame, summary, self._probes(probes, log_cells), recent, trials)

    def _probes(self, numbers: jax.Array, log_cells: jax.Array) -> jax.Array:
        """The first probes are in the likeliest cell."""
        others, people = self.cells * (self.cells > 1), log_cells.shape[-1]
        likeliest = jnp.broadcast_to(log_cells.argmax(axis=0), (1 + self.size, people))
        cells = jnp.concatenate([likeliest, jnp.broadcast_to(jnp.arange(others)[:, None], (others, people))])
        points = self.coordinates.joined(numbers.reshape(self.size, cells.size), cells.ravel())
        return self._described(points.reshape(-1, *cells.shape))

    def _described(self, points: Annotated[jax.Array, "size probes people"]) -> jax.Array:
        images = self.coordinates.symmetry.images(points.reshape(len(points), -1))
        return jnp.stack([self.coordinates.describe(image).reshape(-1, *points.shape[1:]) for image in images])

    def _aims(self, aim: Dense, probes: jax.Array) -> Annotated[jax.Array, "labels designs probes people"]:
        own = probes[:, None, self.coordinates.first_label]
        return contracted(aim.weight[:, :, None, None], own, axis=2) + aim.bias[:, None]

    def _predicted(self, weights: Weights, probes: jax.Array, features: jax.Array) -> Prediction:
        """A trial's features, or its design's alone, end in two axes that broadcast with those of the probes."""
        design = features[: self.encoding.design_size]
        misses = _misses(design[: self.designs] - self._aims(weights.aim, probes), 0.4, (0.1, FINEST))
        batch = jnp.broadcast_shapes(design.shape[1:], probes.shape[2:])
        # Much can hang on how near a design is to the end of its range, as when an amount is almost nothing.
        share = jnp.clip((design[: self.designs] - self._low) / (self._high - self._low), 0.0, 1.0)
        parts = probes[0], design, jnp.log(share + NEAR_END) + 1, jnp.log(1 - share + NEAR_END) + 1, *misses
        inputs = jnp.concatenate([jnp.broadcast_to(part, (len(part), *batch)) for part in parts])
        return weights.predictor(inputs, self.links.least_log_scales)

    def _innovation(self, weights: Weights, belief: Belief, trial: Reading) -> "Innovation":
        features, latents = jax.tree.map(lambda part: part[:, None], trial)
        prediction = self._predicted(weights, belief.probes, features)
        residuals = prediction.residuals(latents.value), prediction.log_scale
        side, people = trial.latents.side, len(belief.trials)
        at_centre, log_scale = (part[:, 0] for part in residuals)
        slopes, scale_slopes = ((part[:, 1 : 1 + self.size] - part[:, :1]) / PROBE for part in residuals)
        reach = jnp.sqrt(LOGISTIC_VARIANCE + contracted(slopes, slopes, axis=1))
        surprise, direction = jnp.clip(at_centre / reach, -30.0, 30.0), slopes / reach[:, None]
        pull = jnp.clip(jnp.where(side == 0, surprise, side * jax.nn.softplus(side * surprise)), -4.0, 4.0)
        by_cell = prediction.log_likelihood(latents).sum(axis=0)[-self.cells :]
        features = [
            jnp.arcsinh(surprise),
            pull,
            jnp.log(reach) - 1,
            jnp.where(side == 0, log_scale / 3, 0.0),
            2 * direction.reshape(-1, people),
            jnp.where(side[:, None] == 0, jnp.tanh(scale_slopes), 0.0).reshape(-1, people),
            jnp.arcsinh(by_cell - by_cell.max(axis=0)),
        ]
        return Innovation(direction, pull, jnp.log(reach / LOGISTIC_VARIANCE**0.5), jnp.concatenate(features))

    def _read_again(self, weights: Weights, belief: Belief, recent: jax.Array) -> jax.Array:
        """How far each recent design lies from where the posterior now is, beside what came of it."""
        targets, seen = self.targets(weights, belief), recent[:, -1]
        designs = recent[:, : self.designs].swapaxes(0, 1)
        misses = _misses(designs - targets.centre[:, :, None], 1.5 * targets.reach[:, :, None], (FINEST,))
        rows = jnp.concatenate([*(seen * part for part in misses), recent[:, self.designs :].swapaxes(0, 1)])
        return rows.reshape(-1, len(belief.trials))


class Innovation(NamedTuple):
    """What a linearised predictor makes of a trial, for each latent variable.

    Attributes:
        direction: the residual's slope in the whitened coordinates, over its predictive SD.
        pull: how far an extended Kalman filter would move against that direction.
        log_sharpness: the log of that SD over the noise's.
        features: these and more, as a network's input.
    """

    direction: Annotated[jax.Array, "latents numbers people"]
    pull: Annotated[jax.Array, "latents people"]
    log_sharpness: Annotated[jax.Array, "latents people"]
    features: Annotated[jax.Array, "features people"]

    def applied(self, frame: Frame, gains: Annotated[jax.Array, "gains latents people"]) -> Frame:
        """Return the frame after as much of that filter's update as the network's `gains` ask for."""
        steps = gains[0] - jax.nn.sigmoid(2 * gains[1]) * self.pull
        strengths = jnp.exp(jnp.minimum(gains[2] - 1 + jax.nn.sigmoid(2 * gains[3] - 1) * self.log_sharpness, 6.0))
        shift, slope = (contracted(self.direction, part[:, None], axis=0) for part in (steps, strengths))
        return frame.measured(shift, slope)


def _misses(
    misses: Annotated[jax.Array, "labels designs rows people"], soft: Any, floors: Sequence[float]
) -> list[jax.Array]:
    """Each miss's sign and log size, both blurred within `soft`, and the whole design's log distance from its aim."""
    squared = misses**2 + soft**2
    parts = 1.5 * misses * jax.lax.rsqrt(squared), jnp.log(squared) / 4
    distances = [jnp.log(contracted(misses, misses, axis=1) + floor**2) / 3 for floor in floors]
    return [*(part.reshape(misses.shape[0] * misses.shape[1], *part.shape[2:]) for part in parts), *distances]


def _components(mixture: Mixture, inner: Frame) -> jax.Array:
    """The weight, place and size of each Gaussian in the posterior, in the units of the whole."""
    means = jax.vmap(inner.whitened)(mixture.means)
    sizes = mixture.log_scales - jnp.log(inner.spread)
    rows = jnp.concatenate([2 * jnp.exp(mixture.log_weights)[:, None], jnp.clip(means, -4.0, 4.0), sizes / 2], axis=1)
    return rows.reshape(-1, rows.shape[-1])
