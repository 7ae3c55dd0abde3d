"""The random effects of one grouping, people or items, with their covariance and the moves that update them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from cogfit.inference.group.approximation import Approximation, approximate
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.gaussians import (
    DEGREES,
    Gaussian,
    chance,
    dot,
    draw_t,
    log_diagonal,
    log_t,
    pick,
    step_t,
    times,
)
from cogfit.inference.group.mixtures import Mixtures
from cogfit.inference.protocol import CHAINS

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Each unit's log likelihood (chain, unit), from its deviations and its kind, with all else as it stands."""

ACCEPTED = 0.4
"""The share of local moves that tuning aims to have accepted."""
LONGEST_PATH, MOST_LEAPS, MOST_PATHS = 1.75, 8, 3
"""The limits on a Hamiltonian path, in posterior SDs and in steps, and on how many a sweep takes."""
DEFENSIVE = 0.05


class Level:
    """A unit's point is its offset plus `loadings @ deviations`, and its deviations are normal around 0.

    A unit also has a kind, which says the values of any discrete parameters, and it has an approximation to its
    likelihood for each. The offsets belong to the rest of the model, so each move is given them.

    Attributes:
        deviations: (chain, unit, effect).
        kinds, scores: (chain, unit). A score is the unit's log likelihood.
        root: (chain, effect, effect), the Cholesky factor of the deviations' covariance.
        steps: (unit,), the size of each one's local moves.
        leap, path, widths: the step, the total length and the scales of the Hamiltonian paths over the covariance.
        mixtures: over each unit's deviations plus its origin, for a `Pool`. They are empty until they are needed.
    """

    STATE = ("deviations", "kinds", "scores", "root", "steps", "leap", "path", "widths")

    def __init__(self, units: int, loadings: np.ndarray, prior: Covariance, kinds: int = 1) -> None:
        size, effects = loadings.shape
        self.loadings, self.prior = loadings, prior
        self.deviations, self.kinds = np.zeros((CHAINS, units, effects)), np.zeros((CHAINS, units), int)
        self.scores = np.zeros((CHAINS, units))
        self.root = np.tile(prior.spread / 2 * np.eye(effects), (CHAINS, 1, 1))
        self.steps, self.leap, self.path = np.full(units, 0.7), np.array(0.3), np.array(0.7)
        self.mixtures = Mixtures(*np.zeros((len(Mixtures._fields), 0)))
        self.widths = np.full(effects + len(prior.rows), units**-0.5)
        shapes = (size, size), (size,), ()
        self.adopt(Approximation(*(np.zeros((kinds, units, *shape)) for shape in shapes)))

    def adopt(self, approximation: Approximation) -> None:
        """Make proposals from this approximation, whose first axis is the kind."""
        self.approximation = approximation
        self._coupling = self.loadings.T @ approximation.precision
        self._curvature = self._coupling @ self.loadings
        self._pull = approximation.natural @ self.loadings
        evidence = special.softmax(approximation.log_evidence, axis=0).T
        self._favour = np.log(evidence + DEFENSIVE / evidence.shape[1])

    @property
    def has_mixtures(self) -> bool:
        """Whether the chains were so slow that `mixtures` have been fitted."""
        return bool(self.mixtures.centres.size)

    @property
    def precision(self) -> np.ndarray:
        """The inverse of each chain's covariance."""
        inverse = np.linalg.inv(self.root)
        return inverse.mT @ inverse

    def of_kind(self, values: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Return what each unit has for its kind, out of an array shaped (kind, unit, ...)."""
        return values[0] if len(values) == 1 else values[kinds, np.arange(kinds.shape[1])]

    def conditional(self, offsets: np.ndarray, kinds: np.ndarray, precision: np.ndarray) -> Gaussian:
        """Return the approximate posterior of each unit's deviations, given the population."""
        curvature, pull = self._quadratic(offsets, kinds)
        return Gaussian.of(precision[:, None] + curvature, pull)

    def start(self, rng: np.random.Generator, offsets: np.ndarray) -> None:
        """Put each unit at a draw from its approximate posterior."""
        self.kinds = self._draw_kinds(rng, self._favour)
        conditional = self.conditional(offsets, self.kinds, self.precision)
        self.deviations = conditional.place(rng.standard_normal(self.deviations.shape))

    def refit(
        self,
        rng: np.random.Generator,
        log_likelihood: Callable[[np.ndarray, int], np.ndarray],
        mean: np.ndarray,
        covariance: np.ndarray,
        points: np.ndarray | None,
        most_rounds: int,
    ) -> None:
        """Approximate each likelihood again, under this reference population. `points` are the chains' own."""
        fits, units = [], np.arange(len(mean))
        for kind, earlier in enumerate(map(Approximation, *self.approximation)):
            known = np.full(mean.shape, np.nan)
            if points is not None:
                best = np.where(self.kinds == kind, self.scores, -np.inf).argmax(axis=0)
                known = pick(self.kinds[best, units] == kind, points[best, units], known)

            def of_kind(tried: np.ndarray, kind: int = kind) -> np.ndarray:
                return log_likelihood(tried, kind)

            fits.append(approximate(rng, of_kind, mean, covariance, earlier, known, most_rounds))
        self.adopt(Approximation(*map(np.array, zip(*fits, strict=True))))

    def jump(self, rng: np.random.Generator, offsets: np.ndarray, log_shares: np.ndarray, score: Score) -> None:
        """Propose each unit afresh, from its approximate posterior."""
        deviations, kinds, scores, weights = self._tries(rng, offsets, log_shares, score, 1)
        self._accept(rng, weights[1] - weights[0], deviations, kinds, scores)

    def explore(self, rng: np.random.Generator, log_shares: np.ndarray, score: Score) -> None:
        """Propose each unit from the population itself, which can reach a mode that the approximation missed."""
        deviations = rng.standard_normal(self.deviations.shape) @ self.root.mT
        kinds = self._draw_kinds(rng, log_shares[:, None])
        scores = score(deviations, kinds)
        self._accept(rng, scores - self.scores, deviations, kinds, scores)

    def walk(self, rng: np.random.Generator, offsets: np.ndarray, score: Score, gain: float) -> None:
        """Move each unit by a step of its own size, which is small where the approximation is poor."""
        precision = self.precision
        conditional = self.conditional(offsets, self.kinds, precision)
        standard = conditional.standardise(self.deviations)
        moved = step_t(rng, standard, self.steps[:, None])
        deviations = conditional.place(moved)
        scores = score(deviations, self.kinds)
        ratio = scores - self.scores + log_t(standard) - log_t(moved)
        ratio += log_normal(deviations, precision) - log_normal(self.deviations, precision)
        self._accept(rng, ratio, deviations, self.kinds, scores)
        self.steps = tuned(self.steps, chance(ratio).mean(axis=0) - ACCEPTED, gain, 1.0)

    def wander(self, rng: np.random.Generator, offsets: np.ndarray, score: Score) -> None:
        """A random walk at mixed scales, which frees a unit that is far out in its approximation's tail."""
        if self.has_mixtures:
            self._step(rng, self.mixtures.steps(rng, CHAINS).swapaxes(0, 1), score)
        else:
            root = self.conditional(offsets, self.kinds, self.precision).root
            self._step(rng, times(root.mT, rng.standard_normal(self.deviations.shape)), score)

    def draw_covariance(self, rng: np.random.Generator) -> None:
        """The centred move: the covariance given the deviations. It suits units whose data say much."""
        self.root = self.prior.given(rng, self.root, self.precision, self.deviations)

    def carry_covariance(
        self, rng: np.random.Generator, offsets: np.ndarray, score: Score, gain: float, accept: float
    ) -> None:
        """The non-centred move: a new covariance, with each unit carried to the same place in its new posterior.

        The proposal is Hamiltonian Monte Carlo on the approximate model, in which the units can be integrated out. It
        is accepted by how the error of the approximation changes, so the chain stays exact (Liu, 2001, section 9.4).
        """
        curvature, pull = self._quadratic(offsets, self.kinds)

        def marginal(coordinates: np.ndarray) -> tuple[np.ndarray, Gaussian, np.ndarray, np.ndarray]:
            root = self.prior.root(coordinates)
            inverse = np.linalg.inv(root)
            precision = inverse.mT @ inverse
            conditional = Gaussian.of(precision[:, None] + curvature, pull)
            parts = np.concatenate([conditional.root.reshape(CHAINS, -1, self.prior.size), conditional.mean], axis=1)
            slope = self.prior.gradient(coordinates, root, inverse, parts.mT @ parts, pull.shape[1])
            return root, conditional, precision, slope * self.widths

        def height(
            coordinates: np.ndarray, root: np.ndarray, conditional: Gaussian, precision: np.ndarray
        ) -> np.ndarray:
            each = dot(pull, conditional.mean) / 2 + conditional.log_volume - log_diagonal(root)[:, None]
            return each.sum(axis=1) + self.prior.log_prior(coordinates, root, precision)

        def approximated(deviations: np.ndarray) -> np.ndarray:
            return dot(pull - times(curvature, deviations) / 2, deviations)

        coordinates = self.prior.coordinates(self.root)
        root, conditional, precision, slope = marginal(coordinates)
        standard = conditional.standardise(self.deviations)
        here = [coordinates, slope, height(coordinates, root, conditional, precision)]
        length, leapt, carried = min(float(self.path), LONGEST_PATH), [], []
        leaps = int(min(np.ceil(length / self.leap), MOST_LEAPS))
        for _ in range(int(np.ceil(self.path / LONGEST_PATH))):
            (coordinates, slope, before), momentum = here, rng.standard_normal(coordinates.shape)
            energy = dot(momentum, momentum) / 2 - before
            leap = min(float(self.leap), length / leaps) * rng.uniform(0.6, 1.2, (CHAINS, 1))
            for _ in range(leaps):
                momentum = momentum + leap / 2 * slope
                coordinates = coordinates + leap * self.widths * momentum
                root, conditional, precision, slope = marginal(coordinates)
                momentum = momentum + leap / 2 * slope
            after = height(coordinates, root, conditional, precision)
            leapt.append(chance(energy + after - dot(momentum, momentum) / 2))
            moved = rng.random(CHAINS) < leapt[-1]

            deviations = pick(moved, conditional.place(standard), self.deviations)
            scores = score(deviations, self.kinds)
            error = (scores - self.scores - approximated(deviations) + approximated(self.deviations)).sum(axis=1)
            carried.append(chance(error))
            accepted = moved & (rng.random(CHAINS) < carried[-1])
            self.root, self.scores = pick(accepted, root, self.root), pick(accepted, scores, self.scores)
            self.deviations = pick(accepted, deviations, self.deviations)
            here = [pick(accepted, new, old) for new, old in zip((coordinates, slope, after), here, strict=True)]
        self.leap = tuned(self.leap, np.mean(leapt) - accept, gain, LONGEST_PATH)
        self.path = tuned(self.path, np.mean(carried) - 1.5 * ACCEPTED, gain, MOST_PATHS * LONGEST_PATH)

    def integrated(
        self, rng: np.random.Generator, offsets: np.ndarray, log_shares: np.ndarray, score: Score, tries: int
    ) -> np.ndarray:
        """Return each unit's log likelihood given the population alone, by importance sampling.

        The chain's own draw is among those averaged. That makes the reciprocal unbiased, as leaving one out needs.
        """
        weights, effects = self._tries(rng, offsets, log_shares, score, tries)[-1], self.prior.size
        constant = special.gammaln(DEGREES / 2) - special.gammaln((DEGREES + effects) / 2)
        constant += effects / 2 * np.log(DEGREES / 2) - np.log(tries + 1)
        return special.logsumexp(weights, axis=0) + constant - log_diagonal(self.root)[:, None]

    def _tries(
        self, rng: np.random.Generator, offsets: np.ndarray, log_shares: np.ndarray, score: Score, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
        """The last of some independent proposals, and the log importance weights of the present state and of each."""
        precision, deviations, kinds, scores = self.precision, self.deviations, self.kinds, self.scores
        conditional = self.conditional(offsets, kinds, precision)
        standard, weights = conditional.standardise(deviations), []
        logits = log_shares[:, None] + self._favour
        # The log of each kind's share of the population, over its chance of being proposed.
        odds = np.log(np.exp(logits).sum(axis=-1, keepdims=True)) - self._favour
        for turn in range(count + 1):
            if turn and odds.shape[-1] > 1:
                kinds = self._draw_kinds(rng, logits)
                conditional = self.conditional(offsets, kinds, precision)
            if turn:
                standard = draw_t(rng, standard.shape)
                deviations = conditional.place(standard)
                scores = score(deviations, kinds)
            weight = scores + log_normal(deviations, precision) + conditional.log_volume - log_t(standard)
            weights.append(weight + np.take_along_axis(odds, kinds[..., None], axis=-1)[..., 0])
        return deviations, kinds, scores, weights

    def _step(self, rng: np.random.Generator, steps: np.ndarray, score: Score) -> None:
        """A random walk, by these normal steps at mixed scales."""
        lengths = 2.4 / np.sqrt(steps.shape[-1]) * np.exp(rng.uniform(-1, 0.2, (*steps.shape[:-1], 1)))
        precision, deviations = self.precision, self.deviations + lengths * steps
        scores = score(deviations, self.kinds)
        ratio = scores - self.scores + log_normal(deviations, precision) - log_normal(self.deviations, precision)
        self._accept(rng, ratio, deviations, self.kinds, scores)

    def _draw_kinds(self, rng: np.random.Generator, logits: np.ndarray) -> np.ndarray:
        return (logits + rng.gumbel(size=(*self.kinds.shape, logits.shape[-1]))).argmax(axis=-1)

    def _quadratic(self, offsets: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The approximation as a function of the deviations: its curvature, and its slope at 0."""
        pull = self.of_kind(self._pull, kinds) - times(self.of_kind(self._coupling, kinds), offsets)
        return self.of_kind(self._curvature, kinds), pull

    def _accept(
        self, rng: np.random.Generator, ratio: np.ndarray, deviations: np.ndarray, kinds: np.ndarray, scores: np.ndarray
    ) -> None:
        accepted = rng.random(ratio.shape) < chance(ratio)
        self.deviations = pick(accepted, deviations, self.deviations)
        self.kinds, self.scores = pick(accepted, kinds, self.kinds), pick(accepted, scores, self.scores)


def log_normal(deviations: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return the log density of each unit's deviations under its chain's precision, up to a constant."""
    return -dot(deviations @ precision, deviations) / 2


def tuned(size: np.ndarray, excess: np.ndarray, gain: float, most: float) -> np.ndarray:
    """Return a step size that has grown by how much more was accepted than is wanted. A gain of 0 changes nothing."""
    return np.clip(size * np.exp(gain * excess), 1e-3, most) if gain else size
