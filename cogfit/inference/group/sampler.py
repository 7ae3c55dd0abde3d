"""Markov chains over a hierarchical model, from its likelihood alone.

Given the population, people are independent, so each is proposed afresh from a Gaussian approximation to their
posterior. The population moves in two ways, which are interwoven (Yu and Meng, 2011). Centred moves hold the people
still, and suit those whose data say much. Non-centred moves carry the people along, and suit few people, weak data and
no spread. Every proposal is accepted by the true likelihood, so the approximation affects only the speed.
"""

from functools import partial

import numpy as np

from cogfit.inference.group.chains import Chains
from cogfit.inference.group.gaussians import Gaussian, chance, dot, log_diagonal, log_t, pick, step_t, times
from cogfit.inference.group.level import ACCEPTED, LONGEST_PATH, Level, log_normal, tuned
from cogfit.inference.group.pool import Pool
from cogfit.inference.protocol import CHAINS

EXPLORING, WANDERING = 0.05, 0.15
"""The shares of sweeps in which people are also proposed from the population, and by a random walk."""
SLOW_MOVES, TURNS, POINTS = 2, 5, 8
"""For each unit of `effort`, a sweep tries so many slow directions, and takes so many turns in a pool of this size."""
OTHER_WAY = 0.1
"""The share of such sweeps that take the kind of turn which moves fewer people."""
WORTHWHILE_PATH = 0.6


class Sampler(Chains):
    """The chains, and one sweep of them."""

    def sweep(self, rng: np.random.Generator, gain: float = 0.0) -> None:
        """Update everything. In the warm-up a `gain` above 0 tunes the step sizes."""
        people, score = self.people, self.score_people
        if rng.random() < EXPLORING:
            people.explore(rng, self.log_shares(), score)
        people.jump(rng, self.offsets(None), self.log_shares(), score)
        self._draw_shares(rng)
        if people.prior.size:
            people.draw_covariance(rng)
        if self.typical.size:
            self._carry_typical(rng, gain)
        if people.prior.size:
            self._sweep_centred(rng, gain)
        # Beside the mixtures, a non-centred move that has to be short is seldom worth its cost.
        is_worthwhile = gain or not people.has_mixtures or rng.random() < people.path / WORTHWHILE_PATH
        if is_worthwhile and people.prior.size:
            people.carry_covariance(rng, self.offsets(None), score, gain, self.accept)
        self._carry_slow(rng, gain)
        for number in range(len(self.items)):
            self._sweep_items(rng, number, gain)
        if self.items:
            people.scores = score(people.deviations, people.kinds)

    def _sweep_centred(self, rng: np.random.Generator, gain: float) -> None:
        """Move the people and the population in turn. The poorer the approximation, the more is spent on that."""
        people, score = self.people, self.score_people
        if people.has_mixtures:
            self._take_turns(rng, gain)
            return
        if rng.random() < WANDERING:
            people.wander(rng, self.offsets(None), score)
        is_nearly_gaussian = people.path > LONGEST_PATH and people.steps.min() == self.step == 1
        if gain or not is_nearly_gaussian:
            people.walk(rng, self.offsets(None), score, gain)
            self._draw_population(rng)

    def _take_turns(self, rng: np.random.Generator, gain: float) -> None:
        """Many turns, either within a pool or by Gaussian proposals. It is mostly the way that moves more people.

        A pool suits people who are far from Gaussian. It fails where the population is so uncertain that few of its
        points are ever plausible.
        """
        people, score, shares = self.people, self.score_people, []
        in_pool = bool(self.moving.argmax()) != (rng.random() < (0.5 if gain else OTHER_WAY))
        pool = Pool(people, rng, self.origins(), score, POINTS * self.effort) if in_pool else None
        for _ in range(TURNS * self.effort):
            before = people.scores
            if pool:
                pool.choose(rng, self.origins())
            else:
                people.jump(rng, self.offsets(None), self.log_shares(), score)
            shares.append((people.scores != before).mean())
            self._draw_population(rng)
        people.wander(rng, self.offsets(None), score)
        self.moving = self.moving + gain / 2 * (np.arange(2) == in_pool) * (np.mean(shares) - self.moving)

    def _draw_population(self, rng: np.random.Generator) -> None:
        self._shift_typical(rng, self.people, self.directions, self.equivalents)
        self.people.draw_covariance(rng)

    def _sweep_items(self, rng: np.random.Generator, number: int, gain: float) -> None:
        level, items, score = self.items[number], self.structure.items[number], partial(self.score_items, number)
        level.scores, offsets = score(level.deviations, level.kinds), self.offsets(number)
        level.jump(rng, offsets, np.zeros((CHAINS, 1)), score)
        level.draw_covariance(rng)
        level.walk(rng, offsets, score, gain)
        level.carry_covariance(rng, offsets, score, gain, self.accept)
        self._shift_typical(rng, level, np.eye(self.typical.shape[1])[:, items.places], items.equivalents)
        if items.homes is not None:
            self._shift_homes(rng, level, items.homes, items.on_people[np.arange(len(items.homes)), :, items.homes])

    def _carry_typical(self, rng: np.random.Generator, gain: float) -> None:
        """The non-centred move of the typical person, and the only one of what is common to everyone."""
        people, (marginal, following) = self.people, self.marginal()
        standard = marginal.standardise(self.typical)
        moved = step_t(rng, standard, float(self.step))
        typical = marginal.place(moved)
        deviations = people.deviations - times(following, (typical - self.typical)[:, None])
        scores, precision = self.score_people(deviations, people.kinds, typical), people.precision
        each = scores - people.scores + log_normal(deviations, precision) - log_normal(people.deviations, precision)
        ratio = each.sum(axis=1) + self.prior_gain(typical) + log_t(standard) - log_t(moved)
        accepted = rng.random(CHAINS) < chance(ratio)
        self.typical, people.scores = pick(accepted, typical, self.typical), pick(accepted, scores, people.scores)
        people.deviations = pick(accepted, deviations, people.deviations)
        self.step = tuned(self.step, chance(ratio).mean() - ACCEPTED, gain, 1.0)

    def _carry_slow(self, rng: np.random.Generator, gain: float) -> None:
        """Non-centred moves of the whole population along its slow directions, by steps of nearly one length."""
        if not len(self.slow):
            return
        people, shift = self.people, self.item_shift()

        def placed(values: np.ndarray, standard: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The deviations and their standard form, and the log density of all but the data."""
            typical, coordinates = np.split(values, [self.typical.shape[1]], axis=1)
            root = people.prior.root(coordinates)
            inverse = np.linalg.inv(root)
            precision = inverse.mT @ inverse
            conditional = people.conditional(self.expected(typical) + shift, people.kinds, precision)
            deviations = people.deviations if standard is None else conditional.place(standard)
            each = log_normal(deviations, precision) + conditional.log_volume - log_diagonal(root)[:, None]
            density = each.sum(axis=1) + people.prior.log_prior(coordinates, root, precision)
            return deviations, conditional.standardise(deviations) if standard is None else standard, density

        values = np.hstack([self.typical, people.prior.coordinates(people.root)])
        _, standard, density = placed(values, None)
        for index in rng.choice(len(self.slow), SLOW_MOVES * self.effort, p=self.slowness):
            lengths = rng.choice([-1, 1], (CHAINS, 1)) * rng.normal(1, 0.3, (CHAINS, 1))
            moved = values + self.strides[index] * lengths * self.slow[index]
            typical, (deviations, _, new_density) = moved[:, : self.typical.shape[1]], placed(moved, standard)
            scores = self.score_people(deviations, people.kinds, typical)
            ratio = (scores - people.scores).sum(axis=1) + new_density - density + self.prior_gain(typical)
            accepted = rng.random(CHAINS) < chance(ratio)
            values, density = pick(accepted, moved, values), pick(accepted, new_density, density)
            self.typical, people.scores = pick(accepted, typical, self.typical), pick(accepted, scores, people.scores)
            people.deviations = pick(accepted, deviations, people.deviations)
            excess = (chance(ratio).mean() - 0.8 * ACCEPTED) * (np.arange(len(self.slow)) == index)
            self.strides = tuned(self.strides, excess, 2 * gain, 3.0)
        people.root = people.prior.root(values[:, self.typical.shape[1] :])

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
        ratio = self.prior_gain(typical) + (dot(typical, typical) - dot(self.typical, self.typical)) / 2
        accepted = rng.random(CHAINS) < chance(ratio)
        self.typical = pick(accepted, typical, self.typical)
        moved = level.deviations - (shift @ flat.T).reshape(level.deviations.shape)
        level.deviations = pick(accepted, moved, level.deviations)

    def _shift_homes(self, rng: np.random.Generator, level: Level, homes: np.ndarray, shifts: np.ndarray) -> None:
        """Where people are nested in sites, trade each site's effects against its people's. No likelihood changes."""
        people, equivalents = self.people, self.to_deviations @ shifts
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
            self.shares = self.normalised(np.maximum(rng.gamma(kinds.concentrations + counts), 1e-100))
