"""Where the chains of a hierarchical model are, and what follows from that: each person's point and likelihood."""

import numpy as np

from cogfit.inference.group.approximation import Approximation
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.gaussians import Gaussian, times
from cogfit.inference.group.level import Level
from cogfit.inference.group.mixtures import Mixtures
from cogfit.inference.group.structure import LogLikelihood, Structure
from cogfit.inference.protocol import CHAINS
from cogfit.storage.archive import Arrays, part_of

IMPOSSIBLE = -1e9
"""Stands for a log likelihood of minus infinity, so that a chain which starts at one can find its way out."""


class Chains:
    """The state of four chains, with the sizes of their moves.

    Attributes:
        typical: (chain, typical), the typical person's coordinates.
        shares: (chain, value), the share of people who have each value of each discrete parameter.
        step: the size of the typical person's non-centred moves.
        slow: (direction, typical + covariance), where the population has been slow to move, each one SD long.
        slowness, strides: (direction,), each one's share of the moves along them, and the size of those.
        effort: how much of the costlier moves a sweep has. It is 0 until the chains prove slow.
        moving: the shares of people who move in a turn of Gaussian proposals, and in one within a pool.
        directions, equivalents: those in which the typical person can move while the deviations keep everyone where
            they are, and what that takes of each person's deviations.
    """

    STATE = ("typical", "shares", "step", "slow", "slowness", "strides", "moving", "effort")

    def __init__(self, structure: Structure, log_likelihood: LogLikelihood, spread: float, accept: float) -> None:
        self.structure, self.log_likelihood, self.accept = structure, log_likelihood, accept
        people, size, typical = structure.slopes.shape
        kinds = structure.kinds
        self.people = Level(people, structure.loadings, Covariance(structure.blocks, spread), len(kinds.points))
        self.items = [
            Level(len(items.equivalents), np.eye(len(items.blocks)), Covariance(items.blocks, spread))
            for items in structure.items
        ]
        self.typical, self.step = np.zeros((CHAINS, typical)), np.array(0.7)
        self.slow, self.slowness, self.strides = np.zeros((0, 0)), np.zeros(0), np.zeros(0)
        self.moving, self.effort = np.full(2, 0.5), np.array(0)
        self.shares = np.tile(self.normalised(kinds.concentrations), (CHAINS, 1))

        self._flat_slopes = structure.slopes.reshape(people * size, typical).T
        self.to_deviations = np.linalg.pinv(structure.loadings)
        absorbed = self.to_deviations @ structure.slopes
        left = (structure.slopes - structure.loadings @ absorbed).reshape(people * size, typical)
        values, axes = np.linalg.eigh(left.T @ left)
        self.directions = axes[:, values < 1e-12 * people]
        self.equivalents = absorbed @ self.directions
        self.prepare()

    @property
    def levels(self) -> list[Level]:
        """The people, and then each grouping of items."""
        return [self.people, *self.items]

    def draw(self) -> Arrays:
        """Return where the chains are."""
        arrays = {"typical": self.typical, "shares": self.shares, "kinds": self.people.kinds.astype(np.int8)}
        for number, level in enumerate(self.levels):
            arrays |= {f"root {number}": level.root, f"deviations {number}": level.deviations.astype(np.float32)}
        return arrays

    def go_to(self, draw: Arrays) -> None:
        """Put the chains at an earlier `draw`."""
        self.typical, self.shares, self.people.kinds = draw["typical"], draw["shares"], draw["kinds"].astype(int)
        for number, level in enumerate(self.levels):
            level.root, level.deviations = draw[f"root {number}"], draw[f"deviations {number}"].astype(float)
        self.people.scores = self.score_people(self.people.deviations, self.people.kinds)

    def state(self) -> Arrays:
        """Return all that the next sweep depends on."""
        arrays = {name: getattr(self, name) for name in self.STATE}
        for number, level in enumerate(self.levels):
            own = {name: getattr(level, name) for name in Level.STATE} | level.approximation._asdict()
            own |= {f"mixtures/{name}": values for name, values in level.mixtures._asdict().items()}
            arrays |= {f"{number}/{name}": np.asarray(value) for name, value in own.items()}
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Take up an earlier `state`."""
        vars(self).update({name: arrays[name] for name in self.STATE})
        for number, level in enumerate(self.levels):
            own = part_of(arrays, f"{number}/")
            vars(level).update({name: own[name] for name in Level.STATE})
            level.adopt(Approximation(*(own[name] for name in Approximation._fields)))
            level.mixtures = Mixtures(**part_of(own, "mixtures/"))
        self.prepare()

    def integrated(self, rng: np.random.Generator, tries: int) -> np.ndarray:
        """Return each person's log likelihood (chain, person) with their own parameters integrated out."""
        return self.people.integrated(rng, self.offsets(None), self.log_shares(), self.score_people, tries)

    def around(self, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return points and the items' effects as a `LogLikelihood` takes them: the chains' own, and some far out."""
        people, found = self.people, [self.continuous(self.people.deviations)]
        conditional, marginal = (
            people.conditional(self.offsets(None), people.kinds, people.precision),
            self.marginal()[0],
        )
        for width in np.linspace(1, 2.5, 8):
            typical = self.typical + width * times(marginal.root.mT, rng.standard_normal(self.typical.shape))
            common = (self.expected(typical) - self.expected(self.typical)) * ~people.loadings.any(axis=1)
            found.append(
                common + self.continuous(conditional.place(width * rng.standard_normal(people.deviations.shape)))
            )
        points = self.structure.points(np.concatenate(found), np.tile(people.kinds, (len(found), 1)))
        return points, [np.tile(level.deviations, (len(found), 1, 1)) for level in self.items]

    def marginal(self) -> tuple[Gaussian, np.ndarray]:
        """Return the typical person's approximate posterior, with people integrated out, and how they follow it."""
        people, offsets = self.people, self.offsets(None)
        conditional = people.conditional(offsets, people.kinds, people.precision)
        precision, natural = (people.of_kind(part, people.kinds) for part in people.approximation[:2])
        half = conditional.root @ people.of_kind(self._coupling, people.kinds)
        stacked = half.reshape(CHAINS, half.shape[1] * half.shape[2], half.shape[3])
        curvature = people.of_kind(self._curvature, people.kinds).sum(axis=-3) - stacked.mT @ stacked
        pulls = natural - times(precision, offsets + conditional.mean @ people.loadings.T)
        slope = pulls.reshape(CHAINS, -1) @ self._flat_slopes.T + times(curvature, self.typical)
        return Gaussian.of(np.eye(self.typical.shape[1]) + curvature, slope), conditional.root.mT @ half

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        """Return weights (..., value) as shares of each discrete parameter's total."""
        parameters = self.structure.kinds.parameters
        return weights / (weights @ (parameters[:, None] == parameters))

    def log_shares(self) -> np.ndarray:
        """Return the log of each kind's share of the population, shaped (chain, kind)."""
        return np.log(self.shares) @ self.structure.kinds.values.T

    def prior_gain(self, typical: np.ndarray) -> np.ndarray:
        """Return how much each chain's log prior would rise with this typical person."""
        both = self.structure.log_prior(np.concatenate([typical, self.typical]))
        return both[:CHAINS] - both[CHAINS:]

    def expected(self, typical: np.ndarray) -> np.ndarray:
        """Return each person's continuous coordinates, but for their deviations."""
        shape = self.structure.offsets.shape
        return self.structure.offsets + (typical @ self._flat_slopes).reshape(*typical.shape[:-1], *shape)

    def continuous(self, deviations: np.ndarray, typical: np.ndarray | None = None) -> np.ndarray:
        """Return each person's continuous coordinates, by default around the chains' own typical person."""
        return self.expected(self.typical if typical is None else typical) + deviations @ self.people.loadings.T

    def item_shift(self) -> np.ndarray | float:
        """Return about how far the items' effects shift each person's best point."""
        pairs = zip(self.items, self.structure.items, strict=True)
        return sum(np.tensordot(level.deviations, items.on_people, ((1, 2), (2, 3))) for level, items in pairs)

    def offsets(self, number: int | None) -> np.ndarray:
        """Return the offsets of a grouping of items, or of the people.

        They include what the other levels' effects add on average, so that an approximation holds while those move.
        """
        if number is None:
            return self.expected(self.typical) + self.item_shift()
        continuous = self.continuous(self.people.deviations)
        return np.tensordot(continuous, self.structure.items[number].of_people, ((1, 2), (2, 3)))

    def origins(self) -> np.ndarray:
        """Return where the rest of the model puts each person, in the coordinates of their deviations."""
        return self.offsets(None) @ self.to_deviations.T

    def score(self, points: np.ndarray, effects: list[np.ndarray], number: int | None) -> np.ndarray:
        """Return what the `LogLikelihood` does, but always finite."""
        scores = self.log_likelihood(points, effects, number) if effects else self.log_likelihood(points)
        return np.where((scores > IMPOSSIBLE) & (scores < np.inf), scores, IMPOSSIBLE)

    def score_people(self, deviations: np.ndarray, kinds: np.ndarray, typical: np.ndarray | None = None) -> np.ndarray:
        """Return each person's log likelihood, for deviations shaped (any tries, chain, person, effect)."""
        points = self.structure.points(self.continuous(deviations, typical), kinds)
        sets = len(deviations) if deviations.ndim == 4 else 1
        effects = [np.tile(level.deviations, (sets, 1, 1)) for level in self.items]
        scores = self.score(points.reshape(sets * CHAINS, *points.shape[-2:]), effects, None)
        return scores.reshape(deviations.shape[:-1])

    def score_items(self, number: int, deviations: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each item of a grouping, shaped (chain, item)."""
        effects = [deviations if index == number else level.deviations for index, level in enumerate(self.items)]
        return self.score(
            self.structure.points(self.continuous(self.people.deviations), self.people.kinds), effects, number
        )

    def prepare(self) -> None:
        """Work out what the typical person's moves need of the approximation."""
        slopes, precision = self.structure.slopes, self.people.approximation.precision
        self._coupling = self.people.loadings.T @ precision @ slopes
        self._curvature = slopes.mT @ precision @ slopes
