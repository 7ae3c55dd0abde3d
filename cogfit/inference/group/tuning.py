"""Fitting the sampler's proposals to the posterior. None of it changes what the chains converge to."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from cogfit.inference.group import mixtures
from cogfit.inference.group.chains import Chains
from cogfit.inference.group.gaussians import Gaussian
from cogfit.inference.protocol import CHAINS
from cogfit.storage.archive import Arrays

FIRST_ROUNDS, LATER_ROUNDS = 20, 4
MOST_SLOW = 6
"""How many slow directions are kept, and how many slow axes."""
SEEN_A_CHAIN, MOST_EFFORT = 200, 2
REACH = 2
"""The mixtures allow for the typical person to move by so many of its posterior SDs."""


class Start(NamedTuple):
    """A point near which everyone starts, and how near, in SDs of the prior."""

    centre: np.ndarray
    width: float


def start(chains: Chains, rng: np.random.Generator, near: Start | None = None) -> None:
    """Approximate each person's likelihood under the prior, or `near` one of its modes, and scatter the chains."""
    people, slopes = chains.people, chains.structure.slopes
    covariance = slopes @ slopes.mT + (people.prior.spread / 2) ** 2 * people.loadings @ people.loadings.T
    if near:
        everyone = (near.centre[chains.structure.continuous] - chains.structure.offsets).ravel()
        chains.typical = np.tile(np.linalg.lstsq(slopes.reshape(len(everyone), -1), everyone)[0], (CHAINS, 1))
        covariance = near.width**2 * covariance
    _refit_people(chains, rng, covariance, None, FIRST_ROUNDS)
    for level in chains.levels:
        level.root = level.root * np.exp(rng.uniform(-1, 1, (CHAINS, level.prior.size, 1)))
    people.start(rng, chains.offsets(None))
    marginal = chains.marginal()[0]
    chains.typical = marginal.place(2 * rng.standard_normal(chains.typical.shape))
    people.start(rng, chains.offsets(None))
    for number, level in enumerate(chains.items):
        _refit_items(chains, rng, number, level.prior.spread**2 * np.eye(level.prior.size), None, FIRST_ROUNDS)
        level.start(rng, chains.offsets(number))
    people.scores = chains.score_people(people.deviations, people.kinds)


def adapt(chains: Chains, rng: np.random.Generator, draws: Arrays) -> None:
    """Fit the proposals to the population of some recent draws, each shaped (draw, chain, ...)."""
    covariances = []
    for number, level in enumerate(chains.levels):
        roots = draws[f"root {number}"]
        covariances.append((roots @ roots.mT).mean(axis=(0, 1)))
        variances = level.prior.coordinates(roots).var(axis=(0, 1))
        level.widths = np.sqrt(np.clip(variances, 0.25 / len(level.steps), 1.0))
    # A parameter that everyone shares is known far better than one person can tell it. The reference lies between
    # the two widths: a narrower one would add noise to each person's curvature, and a wider one bias.
    people, slopes = chains.people, chains.structure.slopes
    identity = np.eye(chains.typical.shape[1])
    precision = identity + (chains.marginal()[0].precision.mean(axis=0) - identity) / np.sqrt(len(slopes))
    covariance = people.loadings @ covariances[0] @ people.loadings.T + slopes @ np.linalg.inv(precision) @ slopes.mT
    points = chains.offsets(None) + people.deviations @ people.loadings.T
    _refit_people(chains, rng, covariance, points, LATER_ROUNDS, draws["typical"].mean(axis=(0, 1)))
    for number, level in enumerate(chains.items):
        offsets = chains.offsets(number)
        covariance = covariances[number + 1] + np.diag(offsets.var(axis=0).mean(axis=0))
        level.scores = chains.score_items(number, level.deviations, level.kinds)
        _refit_items(chains, rng, number, covariance, offsets + level.deviations, LATER_ROUNDS)


def try_harder(chains: Chains, rng: np.random.Generator, draws: Arrays) -> None:
    """Like `adapt`, but add the costlier moves that a posterior needs when it is far from Gaussian, or more of them."""
    adapt(chains, rng, draws)
    chains.effort = np.array(min(chains.effort + 1, MOST_EFFORT))
    _find_slow(chains, draws)
    if chains.people.prior.size:
        _fit_mixtures(chains, rng, draws)


def _fit_mixtures(chains: Chains, rng: np.random.Generator, draws: Arrays) -> None:
    """Fit them under the mean population of these draws, for each person's commonest kind."""
    people, shift = chains.people, np.mean(chains.item_shift(), axis=0) if chains.items else 0.0
    roots, some = draws["root 0"], slice(None, None, -(-len(draws["typical"]) // SEEN_A_CHAIN))
    # The fewer people there are, the more the population moves, and the mixtures must hold wherever it goes.
    widening = min(1.1 + 2 * people.prior.size / len(people.steps), 2.0)
    expected = chains.expected(draws["typical"].mean(axis=(0, 1)))
    origins = (expected + shift) @ chains.to_deviations.T
    visited = (chains.expected(draws["typical"][some]) + shift) @ chains.to_deviations.T
    moves = (visited - origins).reshape(-1, people.prior.size)
    covariance = (roots @ roots.mT).mean(axis=(0, 1)) + REACH**2 * moves.T @ moves / len(moves)
    precision = np.linalg.inv(widening * covariance)
    kinds = np.array([np.bincount(own).argmax() for own in draws["kinds"].reshape(-1, len(origins)).T])
    seen = visited + draws["deviations 0"][some]
    rough = Gaussian(*(part[0] for part in people.conditional((expected + shift)[None], kinds[None], precision[None])))

    def log_likelihood(deviations: np.ndarray) -> np.ndarray:
        points = chains.structure.points(expected + deviations.swapaxes(0, 1) @ people.loadings.T, kinds)
        return chains.score(points, [_repeated(level.deviations, len(points)) for level in chains.items], None).T

    seen = (seen - origins).reshape(-1, *origins.shape).swapaxes(0, 1)
    if people.has_mixtures:
        # What the last fit found may be too rare to be among these draws.
        earlier = np.hstack([people.mixtures.centres, people.mixtures.sample(rng, SEEN_A_CHAIN)])
        seen = np.hstack([seen, earlier - origins[:, None]])
    found = mixtures.fitted(rng, log_likelihood, precision, seen, rough)
    people.mixtures = found._replace(centres=found.centres + origins[:, None])


def _find_slow(chains: Chains, draws: Arrays) -> None:
    """Add moves along the directions whose variance in these draws is largest beside that of their steps.

    Where people's likelihoods are far from Gaussian, a non-centred move in all directions at once must be short.
    The centred moves see to most of them, so it pays to spend on the few that are left.
    """
    values = np.concatenate([draws["typical"], chains.people.prior.coordinates(draws["root 0"])], axis=-1)
    if not (size := values.shape[-1]):
        return
    total, steps = (np.atleast_2d(np.cov(it.reshape(-1, size).T)) for it in (values, np.diff(values, axis=0)))
    steps = steps + 1e-9 * np.diag(np.diag(total)) + 1e-300 * np.eye(size)
    ratios, vectors = linalg.eigh(total, steps)
    ratios, vectors = ratios[-MOST_SLOW:], vectors[:, -MOST_SLOW:]
    # Such directions are noisy. An SD that is stuck near 0 is freed sooner along its own axis.
    own_ratios = np.diag(total) / np.diag(steps)
    axes = np.argsort(own_ratios)[-MOST_SLOW:]
    chains.slow = np.vstack([(total @ vectors / np.sqrt(ratios)).T, np.diag(np.sqrt(np.diag(total)))[axes]])
    chains.slowness = np.concatenate([it / it.sum() / 2 for it in (ratios**1.5, own_ratios[axes])])
    chains.strides = np.full(len(chains.slow), 0.9)


def _refit_people(
    chains: Chains,
    rng: np.random.Generator,
    covariance: np.ndarray,
    points: np.ndarray | None,
    rounds: int,
    typical: np.ndarray | None = None,
) -> None:
    """The items are held at their mean over the chains."""
    shift = np.mean(chains.item_shift(), axis=0) if chains.items else 0.0

    def score(tried: np.ndarray, kind: int) -> np.ndarray:
        effects = [_repeated(level.deviations, len(tried)) for level in chains.items]
        return chains.score(chains.structure.points(tried - shift, kind), effects, None)

    mean = chains.expected(chains.typical[0] if typical is None else typical) + shift
    chains.people.refit(rng, score, mean, covariance + 1e-12 * np.eye(mean.shape[1]), points, rounds)
    chains.prepare()


def _refit_items(
    chains: Chains,
    rng: np.random.Generator,
    number: int,
    covariance: np.ndarray,
    points: np.ndarray | None,
    rounds: int,
) -> None:
    """Everything else is held where the first chain has it."""
    people = chains.structure.points(chains.continuous(chains.people.deviations), chains.people.kinds)[:1]
    offsets = chains.offsets(number)

    def score(tried: np.ndarray, kind: int) -> np.ndarray:
        effects = [_repeated(level.deviations[:1], len(tried)) for level in chains.items]
        effects[number] = tried - offsets[0]
        return chains.score(_repeated(people, len(tried)), effects, number)

    covariances = np.broadcast_to(covariance, (offsets.shape[1], *covariance.shape))
    chains.items[number].refit(rng, score, offsets.mean(axis=0), covariances, points, rounds)


def _repeated(values: np.ndarray, count: int) -> np.ndarray:
    """The mean over the first axis, as a batch."""
    return np.broadcast_to(values.mean(axis=0), (count, *values.shape[1:]))
