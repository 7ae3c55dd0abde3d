"""Markov chains over a hierarchical model, from its likelihood alone.

Given the population, people are independent, so each is proposed afresh from a Gaussian approximation to their
posterior. The population moves in two ways, which are interwoven (Yu and Meng, 2011). Centred moves hold the people
still, and suit those whose data say much. Non-centred moves carry the people along, and suit few people, weak data and
no spread. Every proposal is accepted by the true likelihood, so the approximation affects only the speed.
"""

from functools import partial

import numpy as np
from scipy import linalg

from cogfit.inference.group import mixtures
from cogfit.inference.group.approximation import Approximation
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.gaussians import Gaussian, chance, dot, log_diagonal, log_t, pick, step_t, times
from cogfit.inference.group.level import ACCEPTED, Level, log_normal, tuned
from cogfit.inference.group.structure import LogLikelihood, Structure
from cogfit.inference.protocol import CHAINS
from cogfit.storage.archive import Arrays, part_of

IMPOSSIBLE = -1e9
"""Stands for a log likelihood of minus infinity, so that a chain which starts at one can find its way out."""
FIRST_ROUNDS, LATER_ROUNDS = 20, 4
EXPLORING, WANDERING = 0.05, 0.15
"""The shares of sweeps in which people are also proposed from the population, and by a random walk."""
MOST_SLOW, SLOW_MOVES = 8, 3
"""How many slow directions are kept, and how many are tried in a sweep."""
SEEN_A_CHAIN = 50


class Sampler:
    """The state of four chains, and one sweep of them.

    Attributes:
        typical: (chain, typical), the typical person's coordinates.
        shares: (chain, value), the share of people who have each value of each discrete parameter.
        step: the size of the typical person's non-centred moves.
        slow: (direction, typical + covariance), where the population has been slow to move, each one SD long.
        slowness, strides: (direction,), each one's share of the moves along them, and the size of those.
    """

    STATE = ("typical", "shares", "step", "slow", "slowness", "strides")

    def __init__(self, structure: Structure, log_likelihood: LogLikelihood, spread: float, accept: float) -> None:
        self.structure, self.log_likelihood, self._accept = structure, log_likelihood, accept
        people, size, typical = structure.slopes.shape
        kinds = structure.kinds
        self.people = Level(people, structure.loadings, Covariance(structure.blocks, spread), len(kinds.points))
        self.items = [
            Level(len(items.equivalents), np.eye(len(items.blocks)), Covariance(items.blocks, spread))
            for items in structure.items
        ]
        self.typical, self.step = np.zeros((CHAINS, typical)), np.array(0.7)
        self.slow, self.slowness, self.strides = np.zeros((0, 0)), np.zeros(0), np.zeros(0)
        self.shares = np.tile(self._normalised(kinds.concentrations), (CHAINS, 1))

        # The directions in which the typical person can move while the deviations keep everyone where they are.
        self._to_deviations = np.linalg.pinv(structure.loadings)
        absorbed = self._to_deviations @ structure.slopes
        left = (structure.slopes - structure.loadings @ absorbed).reshape(people * size, typical)
        values, axes = np.linalg.eigh(left.T @ left)
        self._directions = axes[:, values < 1e-12 * people]
        self._equivalents = absorbed @ self._directions
        self._prepare()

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
        self.people.scores = self._score_people(self.people.deviations, self.people.kinds)

    def state(self) -> Arrays:
        """Return all that the next sweep depends on."""
        arrays = {name: getattr(self, name) for name in self.STATE}
        for number, level in enumerate(self.levels):
            own = {name: getattr(level, name) for name in Level.STATE} | level.approximation._asdict()
            own |= level.mixtures._asdict()
            arrays |= {f"{number}/{name}": np.asarray(value) for name, value in own.items()}
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Take up an earlier `state`."""
        vars(self).update({name: arrays[name] for name in self.STATE})
        for number, level in enumerate(self.levels):
            own = part_of(arrays, f"{number}/")
            vars(level).update({name: own[name] for name in Level.STATE})
            level.adopt(Approximation(*(own[name] for name in Approximation._fields)))
            level.mixtures = mixtures.Mixtures(*(own[name] for name in mixtures.Mixtures._fields))
        self._prepare()

    def start(self, rng: np.random.Generator) -> None:
        """Approximate each person's likelihood under the prior, and scatter the chains."""
        people, slopes = self.people, self.structure.slopes
        covariance = slopes @ slopes.mT + (people.prior.spread / 2) ** 2 * people.loadings @ people.loadings.T
        self._refit_people(rng, covariance, None, FIRST_ROUNDS)
        for level in self.levels:
            level.root = level.root * np.exp(rng.uniform(-1, 1, (CHAINS, level.prior.size, 1)))
        people.start(rng, self._offsets(None))
        marginal = self._marginal()[0]
        self.typical = marginal.place(2 * rng.standard_normal(self.typical.shape))
        people.start(rng, self._offsets(None))
        for number, level in enumerate(self.items):
            self._refit_items(rng, number, level.prior.spread**2 * np.eye(level.prior.size), None, FIRST_ROUNDS)
            level.start(rng, self._offsets(number))
        people.scores = self._score_people(people.deviations, people.kinds)

    def adapt(self, rng: np.random.Generator, draws: Arrays) -> None:
        """Fit the proposals to the population of some recent draws, each shaped (draw, chain, ...)."""
        covariances = []
        for number, level in enumerate(self.levels):
            roots = draws[f"root {number}"]
            covariances.append((roots @ roots.mT).mean(axis=(0, 1)))
            variances = level.prior.coordinates(roots).var(axis=(0, 1))
            level.widths = np.sqrt(np.clip(variances, 0.25 / len(level.steps), 1.0))
        # A parameter that everyone shares is known far better than one person can tell it. The reference lies between
        # the two widths: a narrower one would add noise to each person's curvature, and a wider one bias.
        people, slopes = self.people, self.structure.slopes
        identity = np.eye(self.typical.shape[1])
        precision = identity + (self._marginal()[0].precision.mean(axis=0) - identity) / np.sqrt(len(slopes))
        covariance = (
            people.loadings @ covariances[0] @ people.loadings.T + slopes @ np.linalg.inv(precision) @ slopes.mT
        )
        points = self._offsets(None) + people.deviations @ people.loadings.T
        self._refit_people(rng, covariance, points, LATER_ROUNDS, draws["typical"].mean(axis=(0, 1)))
        for number, level in enumerate(self.items):
            offsets = self._offsets(number)
            covariance = covariances[number + 1] + np.diag(offsets.var(axis=0).mean(axis=0))
            level.scores = self._score_items(number, level.deviations, level.kinds)
            self._refit_items(rng, number, covariance, offsets + level.deviations, LATER_ROUNDS)

    def try_harder(self, rng: np.random.Generator, draws: Arrays) -> None:
        """Like `adapt`, but add the costlier moves that a posterior needs when it is far from Gaussian."""
        self.adapt(rng, draws)
        self._find_slow(draws)
        if self.people.prior.size:
            self._fit_mixtures(rng, draws)

    def _fit_mixtures(self, rng: np.random.Generator, draws: Arrays) -> None:
        """Fit them under the mean population of these draws, for each person's commonest kind."""
        people, shift = self.people, np.mean(self._item_shift(), axis=0) if self.items else 0.0
        roots, some = draws["root 0"], slice(None, None, -(-len(draws["typical"]) // SEEN_A_CHAIN))
        precision = np.linalg.inv((roots @ roots.mT).mean(axis=(0, 1)))
        expected = self._expected(draws["typical"].mean(axis=(0, 1)))
        origins = (expected + shift) @ self._to_deviations.T
        kinds = np.array([np.bincount(own).argmax() for own in draws["kinds"].reshape(-1, len(origins)).T])
        seen = (self._expected(draws["typical"][some]) + shift) @ self._to_deviations.T + draws["deviations 0"][some]
        rough = Gaussian(
            *(part[0] for part in people.conditional((expected + shift)[None], kinds[None], precision[None]))
        )

        def log_density(places: np.ndarray) -> np.ndarray:
            deviations = places.swapaxes(0, 1) - origins
            points = self.structure.points(expected + deviations @ people.loadings.T, kinds)
            effects = [_repeated(level.deviations, len(points)) for level in self.items]
            return (self._score(points, effects, None) + log_normal(deviations, precision)).T

        seen = seen.reshape(-1, *origins.shape).swapaxes(0, 1)
        people.mixtures = mixtures.fitted(rng, log_density, seen, rough._replace(mean=rough.mean + origins))

    def _find_slow(self, draws: Arrays) -> None:
        """Add moves along the directions whose variance in these draws is largest beside that of their steps.

        Where people's likelihoods are far from Gaussian, a non-centred move in all directions at once must be short.
        The centred moves see to most of them, so it pays to spend on the few that are left.
        """
        values = np.concatenate([draws["typical"], self.people.prior.coordinates(draws["root 0"])], axis=-1)
        if not (size := values.shape[-1]):
            return
        total, steps = (np.atleast_2d(np.cov(it.reshape(-1, size).T)) for it in (values, np.diff(values, axis=0)))
        ratios, vectors = linalg.eigh(total, steps + 1e-9 * np.diag(np.diag(total)) + 1e-300 * np.eye(size))
        ratios, vectors = ratios[-MOST_SLOW:], vectors[:, -MOST_SLOW:]
        self.slow = (total @ vectors / np.sqrt(ratios)).T
        self.slowness, self.strides = ratios**1.5 / (ratios**1.5).sum(), np.full(len(ratios), 0.9)

    def sweep(self, rng: np.random.Generator, gain: float = 0.0) -> None:
        """Update everything. In the warm-up a `gain` above 0 tunes the step sizes."""
        people, score = self.people, self._score_people
        if rng.random() < EXPLORING:
            people.explore(rng, self._log_shares(), score)
        people.jump(rng, self._offsets(None), self._log_shares(), score)
        self._draw_shares(rng)
        if people.prior.size:
            people.draw_covariance(rng)
        if self.typical.size:
            self._carry_typical(rng, gain)
        if people.prior.size:
            if len(people.mixtures.centres):
                people.hop(rng, self._offsets(None) @ self._to_deviations.T, score)
            else:
                people.walk(rng, self._offsets(None), score, gain)
            if len(people.mixtures.centres) or rng.random() < WANDERING:
                people.wander(rng, self._offsets(None), score)
            self._shift_typical(rng, people, self._directions, self._equivalents)
            people.draw_covariance(rng)
            people.carry_covariance(rng, self._offsets(None), score, gain, self._accept)
        self._carry_slow(rng, gain)
        for number in range(len(self.items)):
            self._sweep_items(rng, number, gain)
        if self.items:
            people.scores = score(people.deviations, people.kinds)

    def integrated(self, rng: np.random.Generator, tries: int) -> np.ndarray:
        """Return each person's log likelihood (chain, person) with their own parameters integrated out."""
        return self.people.integrated(rng, self._offsets(None), self._log_shares(), self._score_people, tries)

    def around(self, rng: np.random.Generator, rounds: int = 8) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return points and the items' effects as a `LogLikelihood` takes them: the chains' own, and some far out."""
        people, found = self.people, [self._continuous(self.people.deviations)]
        conditional, marginal = (
            people.conditional(self._offsets(None), people.kinds, people.precision),
            self._marginal()[0],
        )
        for width in np.linspace(1, 2.5, rounds):
            typical = self.typical + width * times(marginal.root.mT, rng.standard_normal(self.typical.shape))
            common = (self._expected(typical) - self._expected(self.typical)) * ~people.loadings.any(axis=1)
            found.append(
                common + self._continuous(conditional.place(width * rng.standard_normal(people.deviations.shape)))
            )
        points = self.structure.points(np.concatenate(found), np.tile(people.kinds, (len(found), 1)))
        return points, [np.tile(level.deviations, (len(found), 1, 1)) for level in self.items]

    def _sweep_items(self, rng: np.random.Generator, number: int, gain: float) -> None:
        level, items, score = self.items[number], self.structure.items[number], partial(self._score_items, number)
        level.scores, offsets = score(level.deviations, level.kinds), self._offsets(number)
        level.jump(rng, offsets, np.zeros((CHAINS, 1)), score)
        level.draw_covariance(rng)
        level.walk(rng, offsets, score, gain)
        level.carry_covariance(rng, offsets, score, gain, self._accept)
        self._shift_typical(rng, level, np.eye(self.typical.shape[1])[:, items.places], items.equivalents)
        if items.homes is not None:
            self._shift_homes(rng, level, items.homes, items.on_people[np.arange(len(items.homes)), :, items.homes])

    def _carry_typical(self, rng: np.random.Generator, gain: float) -> None:
        """The non-centred move of the typical person, and the only one of what is common to everyone."""
        people, (marginal, following) = self.people, self._marginal()
        standard = marginal.standardise(self.typical)
        moved = step_t(rng, standard, float(self.step))
        typical = marginal.place(moved)
        deviations = people.deviations - times(following, (typical - self.typical)[:, None])
        scores, precision = self._score_people(deviations, people.kinds, typical), people.precision
        each = scores - people.scores + log_normal(deviations, precision) - log_normal(people.deviations, precision)
        ratio = each.sum(axis=1) + self._prior_gain(typical) + log_t(standard) - log_t(moved)
        accepted = rng.random(CHAINS) < chance(ratio)
        self.typical, people.scores = pick(accepted, typical, self.typical), pick(accepted, scores, people.scores)
        people.deviations = pick(accepted, deviations, people.deviations)
        self.step = tuned(self.step, chance(ratio).mean() - ACCEPTED, gain, 1.0)

    def _carry_slow(self, rng: np.random.Generator, gain: float) -> None:
        """Non-centred moves of the whole population along its slow directions, by steps of nearly one length."""
        if not len(self.slow):
            return
        people, shift = self.people, self._item_shift()

        def placed(values: np.ndarray, standard: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The deviations and their standard form, and the log density of all but the data."""
            typical, coordinates = np.split(values, [self.typical.shape[1]], axis=1)
            root = people.prior.root(coordinates)
            inverse = np.linalg.inv(root)
            precision = inverse.mT @ inverse
            conditional = people.conditional(self._expected(typical) + shift, people.kinds, precision)
            deviations = people.deviations if standard is None else conditional.place(standard)
            each = log_normal(deviations, precision) + conditional.log_volume - log_diagonal(root)[:, None]
            density = each.sum(axis=1) + people.prior.log_prior(coordinates, root, precision)
            return deviations, conditional.standardise(deviations) if standard is None else standard, density

        values = np.hstack([self.typical, people.prior.coordinates(people.root)])
        _, standard, density = placed(values, None)
        for index in rng.choice(len(self.slow), SLOW_MOVES, p=self.slowness):
            lengths = rng.choice([-1, 1], (CHAINS, 1)) * rng.normal(1, 0.3, (CHAINS, 1))
            moved = values + self.strides[index] * lengths * self.slow[index]
            typical, (deviations, _, new_density) = moved[:, : self.typical.shape[1]], placed(moved, standard)
            scores = self._score_people(deviations, people.kinds, typical)
            ratio = (scores - people.scores).sum(axis=1) + new_density - density + self._prior_gain(typical)
            accepted = rng.random(CHAINS) < chance(ratio)
            values, density = pick(accepted, moved, values), pick(accepted, new_density, density)
            self.typical, people.scores = pick(accepted, typical, self.typical), pick(accepted, scores, people.scores)
            people.deviations = pick(accepted, deviations, people.deviations)
            excess = (chance(ratio).mean() - 0.8 * ACCEPTED) * (np.arange(len(self.slow)) == index)
            self.strides = tuned(self.strides, excess, 2 * gain, 3.0)
        people.root = people.prior.root(values[:, self.typical.shape[1] :])

    def _marginal(self) -> tuple[Gaussian, np.ndarray]:
        """The typical person's approximate posterior with everyone integrated out, and how far deviations follow it."""
        people, offsets = self.people, self._offsets(None)
        conditional = people.conditional(offsets, people.kinds, people.precision)
        precision, natural = (people.of_kind(part, people.kinds) for part in people.approximation[:2])
        half = conditional.root @ people.of_kind(self._coupling, people.kinds)
        stacked = half.reshape(CHAINS, half.shape[1] * half.shape[2], half.shape[3])
        curvature = people.of_kind(self._curvature, people.kinds).sum(axis=-3) - stacked.mT @ stacked
        pulls = natural - times(precision, offsets + conditional.mean @ people.loadings.T)
        slope = np.tensordot(pulls, self.structure.slopes, 2) + times(curvature, self.typical)
        return Gaussian.of(np.eye(self.typical.shape[1]) + curvature, slope), conditional.root.mT @ half

    def _shift_typical(
        self, rng: np.random.Generator, level: Level, directions: np.ndarray, equivalents: np.ndarray
    ) -> None:
        """The centred move of the typical person: a level's deviations make up for it, so no likelihood changes."""
        if not directions.size:
            return
        flat = equivalents.reshape(-1, directions.shape[1])
        weighted = (level.precision[:, None] @ equivalents).reshape(CHAINS, *flat.shape)
        natural = times(weighted.mT, level.deviations.reshape(CHAINS, -1)) - self.typical @ directions
        conditional = Gaussian.of(np.eye(flat.shape[1]) + flat.T @ weighted, natural)
        shift = conditional.place(rng.standard_normal(natural.shape))
        typical = self.typical + shift @ directions.T
        ratio = self._prior_gain(typical) + (dot(typical, typical) - dot(self.typical, self.typical)) / 2
        accepted = rng.random(CHAINS) < chance(ratio)
        self.typical = pick(accepted, typical, self.typical)
        moved = level.deviations - (shift @ flat.T).reshape(level.deviations.shape)
        level.deviations = pick(accepted, moved, level.deviations)

    def _shift_homes(self, rng: np.random.Generator, level: Level, homes: np.ndarray, shifts: np.ndarray) -> None:
        """Where people are nested in sites, trade each site's effects against its people's. No likelihood changes."""
        people, equivalents = self.people, self._to_deviations @ shifts
        weighted, members = people.precision[:, None] @ equivalents, np.eye(len(level.steps))[homes].T
        precision = level.precision[:, None] + np.einsum("jp,cpab->cjab", members, equivalents.mT @ weighted)
        natural = members @ times(weighted.mT, people.deviations) - level.deviations @ level.precision
        shift = Gaussian.of(precision, natural).place(rng.standard_normal(natural.shape))
        level.deviations = level.deviations + shift
        people.deviations = people.deviations - times(equivalents, shift[:, homes])

    def _draw_shares(self, rng: np.random.Generator) -> None:
        kinds = self.structure.kinds
        if self.shares.size:
            counts = kinds.values[self.people.kinds].sum(axis=1)
            self.shares = self._normalised(np.maximum(rng.gamma(kinds.concentrations + counts), 1e-100))

    def _normalised(self, weights: np.ndarray) -> np.ndarray:
        parameters = self.structure.kinds.parameters
        return weights / (weights @ (parameters[:, None] == parameters))

    def _log_shares(self) -> np.ndarray:
        return np.log(self.shares) @ self.structure.kinds.values.T

    def _prior_gain(self, typical: np.ndarray) -> np.ndarray:
        new, old = np.split(self.structure.log_prior(np.concatenate([typical, self.typical])), 2)
        return new - old

    def _expected(self, typical: np.ndarray) -> np.ndarray:
        """Each person's continuous coordinates, but for their deviations."""
        return self.structure.offsets + np.tensordot(typical, self.structure.slopes, (-1, -1))

    def _continuous(self, deviations: np.ndarray, typical: np.ndarray | None = None) -> np.ndarray:
        return self._expected(self.typical if typical is None else typical) + deviations @ self.people.loadings.T

    def _item_shift(self) -> np.ndarray | float:
        pairs = zip(self.items, self.structure.items, strict=True)
        return sum(np.tensordot(level.deviations, items.on_people, ((1, 2), (2, 3))) for level, items in pairs)

    def _offsets(self, number: int | None) -> np.ndarray:
        """The offsets of a grouping of items, or of the people.

        They include what the other levels' effects add on average, so that an approximation holds while those move.
        """
        if number is None:
            return self._expected(self.typical) + self._item_shift()
        continuous = self._continuous(self.people.deviations)
        return np.tensordot(continuous, self.structure.items[number].of_people, ((1, 2), (2, 3)))

    def _score(self, points: np.ndarray, effects: list[np.ndarray], number: int | None) -> np.ndarray:
        scores = self.log_likelihood(points, effects, number) if effects else self.log_likelihood(points)
        return np.where((scores > IMPOSSIBLE) & (scores < np.inf), scores, IMPOSSIBLE)

    def _score_people(self, deviations: np.ndarray, kinds: np.ndarray, typical: np.ndarray | None = None) -> np.ndarray:
        points = self.structure.points(self._continuous(deviations, typical), kinds)
        return self._score(points, [level.deviations for level in self.items], None)

    def _score_items(self, number: int, deviations: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        effects = [deviations if index == number else level.deviations for index, level in enumerate(self.items)]
        return self._score(
            self.structure.points(self._continuous(self.people.deviations), self.people.kinds), effects, number
        )

    def _refit_people(
        self,
        rng: np.random.Generator,
        covariance: np.ndarray,
        points: np.ndarray | None,
        rounds: int,
        typical: np.ndarray | None = None,
    ) -> None:
        """The items are held at their mean over the chains."""
        shift = np.mean(self._item_shift(), axis=0) if self.items else 0.0

        def score(tried: np.ndarray, kind: int) -> np.ndarray:
            effects = [_repeated(level.deviations, len(tried)) for level in self.items]
            return self._score(self.structure.points(tried - shift, kind), effects, None)

        mean = self._expected(self.typical[0] if typical is None else typical) + shift
        self.people.refit(rng, score, mean, covariance + 1e-12 * np.eye(mean.shape[1]), points, rounds)
        self._prepare()

    def _refit_items(
        self, rng: np.random.Generator, number: int, covariance: np.ndarray, points: np.ndarray | None, rounds: int
    ) -> None:
        """Everything else is held where the first chain has it."""
        people = self.structure.points(self._continuous(self.people.deviations), self.people.kinds)[:1]
        offsets = self._offsets(number)

        def score(tried: np.ndarray, kind: int) -> np.ndarray:
            effects = [_repeated(level.deviations[:1], len(tried)) for level in self.items]
            effects[number] = tried - offsets[0]
            return self._score(_repeated(people, len(tried)), effects, number)

        covariances = np.broadcast_to(covariance, (offsets.shape[1], *covariance.shape))
        self.items[number].refit(rng, score, offsets.mean(axis=0), covariances, points, rounds)

    def _prepare(self) -> None:
        """What the typical person's moves need of the approximation."""
        slopes, precision = self.structure.slopes, self.people.approximation.precision
        self._coupling = self.people.loadings.T @ precision @ slopes
        self._curvature = slopes.mT @ precision @ slopes


def _repeated(chains: np.ndarray, count: int) -> np.ndarray:
    """The mean over the first axis, as a batch."""
    return np.broadcast_to(chains.mean(axis=0), (count, *chains.shape[1:]))
