"""Finding a posterior's modes, and a Laplace approximation at each, from values of its density alone.

Searches start at the draws from the prior that are best in their neighbourhood (Preuss, 2010), however poor they are
beside the others: a narrow mode's draws are all poor. With many parameters no draw has near neighbours, so a few more
start anywhere, and others wherever the density rises again along one parameter's axis from the largest mode.

Each search is Newton's method by finite differences. Those are taken over the posterior's own width, so rounding,
small steps and hard edges do not mislead it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cogfit.inference.proposal import Proposal, as_cholesky

LogDensity = Callable[[np.ndarray], np.ndarray]
"""From points shaped (batch, size) to one value each, which may be -inf."""

ISOLATED_STARTS, RANDOM_STARTS, MOST_STARTS = 6, 7, 512
AXIS_POINTS = 32
MOST_STEPS, MOST_STALLS = 30, 3
FIRST_WIDTH, WIDEST = 0.2, 2.0
"""In units of the prior's SD."""
STEP_LENGTHS = np.array([2, 1, 1 / 2, 1 / 6, 1 / 30])
SMALL_GAIN = 0.05
"""A search has stalled when a step gains less log density than this."""
NEGLIGIBLE = 15.0
"""A mode is left out if it is this far behind in both log mass and log density. The masses are only approximate."""
VALLEY = 5.0
"""Across a shallower dip in log density, importance sampling finds its own way."""
EDGE_DROP = 2.0
"""How far the log density is taken to fall along an axis where it is -inf on both sides."""


@dataclass(frozen=True)
class Modes:
    """Local maxima, or searches on their way to one.

    Attributes:
        centres: (mode, size).
        heights: (mode,), the log density there.
        roots: (mode, size, size). Each times its transpose is the covariance of a Laplace approximation.
        complete: whether the search ended because more starts found nothing new.
    """

    centres: np.ndarray
    heights: np.ndarray
    roots: np.ndarray
    complete: bool = True

    def __len__(self) -> int:
        return len(self.heights)

    @property
    def log_volumes(self) -> np.ndarray:
        """The log of the product of each mode's widths."""
        return np.linalg.slogdet(self.roots)[1]

    @property
    def log_masses(self) -> np.ndarray:
        """Each mode's log mass by its Laplace approximation, up to a constant."""
        return self.heights + self.log_volumes

    def take(self, rows: np.ndarray) -> "Modes":
        """Return these modes alone."""
        return Modes(self.centres[rows], self.heights[rows], self.roots[rows])

    def leaps(self) -> np.ndarray:
        """Return the steps from each mode to each other, in only the parameters that tell them apart: (leap, size)."""
        widths = np.linalg.norm(self.roots, axis=2)
        steps = self.centres[:, None] - self.centres
        is_apart = abs(steps) > 3 * (widths[:, None] + widths)
        return (steps * is_apart)[is_apart.any(axis=2)]

    def proposal(self) -> Proposal:
        """Return a component at each mode. Half the share is even, since the masses are only approximate."""
        masses = np.exp(self.log_masses - self.log_masses.max())
        shares = (masses / masses.sum() + 1 / len(self)) / 2
        return Proposal(shares, self.centres, as_cholesky(self.roots))


def find_modes(log_density: LogDensity, points: np.ndarray, heights: np.ndarray) -> Modes:
    """Return the modes that hold any real mass, given draws from the prior and their finite log densities.

    As long as a batch of searches finds a second separate mode, or yet another, a larger batch follows.
    """
    size = points.shape[1]
    isolation = _isolation(points, heights)
    # A point with a better one among its nearest few is probably on the same slope.
    is_isolated = isolation > 2 * size + 4
    isolated = np.argsort(-isolation, kind="stable")[: is_isolated.sum()]
    others = np.flatnonzero(~is_isolated)
    first = np.append(isolated[:ISOLATED_STARTS], others[: min(2 * size - 1, RANDOM_STARTS)])
    order = np.array(list(dict.fromkeys([*first, *isolated, *others])))
    count, separate = len(first), 1
    modes, used = Modes(np.empty((0, size)), np.empty(0), np.empty((0, size, size))), 0
    while used < min(MOST_STARTS, len(order)):
        rows = order[used : used + count]
        starts = Modes(points[rows], heights[rows], np.tile(FIRST_WIDTH * np.eye(size), (len(rows), 1, 1)))
        modes = _climb(log_density, modes, starts)
        if size > 1 and len(across := _across_valleys(log_density, modes, points)):
            modes = _climb(log_density, modes, across)
        behind = np.minimum(modes.log_masses.max() - modes.log_masses, modes.heights.max() - modes.heights)
        modes = modes.take(np.flatnonzero(behind < NEGLIGIBLE))
        before, separate = separate, _count_separate(log_density, modes)
        if separate <= before:
            return modes
        used += len(rows)
        count = max(2 * ISOLATED_STARTS, 4 * separate)
    return Modes(modes.centres, modes.heights, modes.roots, complete=used == len(order))


def _across_valleys(log_density: LogDensity, modes: Modes, points: np.ndarray) -> Modes:
    """Starts at the highest peaks beyond a valley from the largest mode, on the line along each parameter's axis."""
    best, size = int(modes.log_masses.argmax()), points.shape[1]
    centre = modes.centres[best]
    places = np.quantile(points, (np.arange(AXIS_POINTS) + 0.5) / AXIS_POINTS, axis=0).T
    lines = np.where(np.eye(size, dtype=bool)[:, None], places[..., None], centre)
    heights = log_density(lines.reshape(-1, size)).reshape(size, -1)
    is_beyond = np.zeros(heights.shape, bool)
    for axis in range(size):
        middle = np.searchsorted(places[axis], centre[axis])
        for outward in (np.arange(middle, AXIS_POINTS), np.arange(middle)[::-1]):
            own = heights[axis, outward]
            is_beyond[axis, outward] = own > np.minimum.accumulate(own) + VALLEY
    peaks = np.where(is_beyond, heights, -np.inf)
    axes = np.argsort(-peaks.max(axis=1), kind="stable")[: min(ISOLATED_STARTS, is_beyond.any(axis=1).sum())]
    found = axes, peaks.argmax(axis=1)[axes]
    return Modes(lines[found], heights[found], np.tile(modes.roots[best], (len(axes), 1, 1)))


def _count_separate(log_density: LogDensity, modes: Modes) -> int:
    """How many modes have a deep valley on the way to the nearest higher one. The others are bumps on one hill."""
    if len(modes) == 1:
        return 1
    distances = np.linalg.norm(modes.centres[:, None] - modes.centres, axis=2)
    higher = np.where(np.tri(len(modes), k=-1, dtype=bool), distances, np.inf)[1:].argmin(axis=1)
    lower = modes.centres[1:]
    between = lower + np.array([0.25, 0.5, 0.75])[:, None, None] * (modes.centres[higher] - lower)
    floors = log_density(between.reshape(-1, lower.shape[1])).reshape(3, -1).min(axis=0)
    return 1 + int((floors < modes.heights[1:] - VALLEY).sum())


def _isolation(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """For each point, how many lie nearer to it than the nearest better one."""
    order = np.argsort(-heights, kind="stable")
    # Ranks keep a long-tailed prior's far draws from looking isolated.
    places = np.argsort(np.argsort(points[order], axis=0), axis=0).astype(np.float32) / len(points)
    # A row of squared distances, less a constant that does not change its order.
    distances = (places * places).sum(axis=1) - 2 * places @ places.T
    nearest_better = distances.min(axis=1, where=np.tri(len(points), k=-1, dtype=bool), initial=np.inf)
    isolation = np.empty(len(points), int)
    isolation[order] = np.count_nonzero(distances < nearest_better[:, None], axis=1)
    return isolation


def _climb(log_density: LogDensity, known: Modes, starts: Modes) -> Modes:
    """The known modes, and the distinct ones that these searches reach."""
    modes, searches, stalls = known, starts, np.zeros(len(starts), int)
    for step in range(MOST_STEPS):
        moved = _newton_step(log_density, searches)
        stalls = np.where(moved.heights - searches.heights < SMALL_GAIN, stalls + 1, 0)
        # On a plateau or at an edge, the width never settles.
        settled = abs(moved.log_volumes - searches.log_volumes) < 0.5
        arrived = (settled & (stalls > 0)) | (stalls == MOST_STALLS) | (step == MOST_STEPS - 1)
        modes = _distinct(_joined(modes, moved.take(np.flatnonzero(arrived))))
        going_on = np.flatnonzero(~arrived & ~_is_under(moved, modes).any(axis=1))
        searches, stalls = moved.take(going_on), stalls[going_on]
        if not len(searches):
            break
    return modes


def _newton_step(log_density: LogDensity, searches: Modes) -> Modes:
    """Move each search uphill, and update its width."""
    count, size = searches.centres.shape
    neighbours = searches.centres[:, None] + _stencil(size) @ searches.roots.swapaxes(1, 2)
    around = log_density(neighbours.reshape(-1, size)).reshape(count, -1)
    gradient, hessian = _derivatives(around - searches.heights[:, None], size)

    # Curvature of either sign sets the width, which may at most treble in one step.
    curvatures, axes = np.linalg.eigh(-hessian)
    stretch = 1 / np.sqrt(np.clip(abs(curvatures), 1 / 9, 1e12))
    whitened = axes * stretch[:, None]
    roots = searches.roots @ whitened
    direction = np.einsum("nij,nkj,nk->ni", roots, whitened, gradient)
    direction /= np.maximum(1, abs(direction).max(axis=1, keepdims=True) / WIDEST)
    ahead = searches.centres[:, None] + STEP_LENGTHS[:, None] * direction[:, None]

    tried = np.concatenate([searches.centres[:, None], neighbours, ahead], axis=1)
    heights = np.column_stack([searches.heights, around, log_density(ahead.reshape(-1, size)).reshape(count, -1)])
    best = np.arange(count), heights.argmax(axis=1)
    directions, widths, _ = np.linalg.svd(roots)
    return Modes(tried[best], heights[best], directions * np.clip(widths, 1e-12, WIDEST)[:, None])


def _stencil(size: int) -> np.ndarray:
    """Steps of half a width: forward on each axis, back on each, and forward on each pair."""
    axes = np.eye(size)
    pairs = [first + second for first, second in combinations(axes, 2)]
    return 0.5 * np.vstack([axes, -axes, *pairs])


def _derivatives(changes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gradients and Hessians in units of the width, from the changes in log density over the stencil.

    Beyond a hard edge the density is taken to fall as it does on the other side. Any fixed fall would narrow a search
    that reaches the edge at every step, in all directions and without end.
    """
    forward, back, pairs = np.split(changes, [size, 2 * size], axis=1)
    first, second = np.triu_indices(size, 1)
    is_open = np.isfinite(forward) & np.isfinite(back)
    mirrored = -abs(np.nan_to_num(np.maximum(forward, back), neginf=EDGE_DROP))
    forward, back = (np.where(np.isfinite(side), side, mirrored) for side in (forward, back))
    is_known = np.isfinite(pairs) & is_open[:, first] & is_open[:, second]
    mixed = np.where(is_known, pairs - forward[:, first] - forward[:, second], 0.0)
    hessian = np.zeros((len(changes), size, size))
    hessian[:, first, second] = hessian[:, second, first] = mixed
    hessian[:, np.arange(size), np.arange(size)] = forward + back
    return forward - back, 4 * hessian


def _joined(first: Modes, second: Modes) -> Modes:
    parts = [(it.centres, it.heights, it.roots) for it in (first, second)]
    centres, heights, roots = (np.concatenate(pair) for pair in zip(*parts, strict=True))
    return Modes(centres, heights, roots)


def _distinct(modes: Modes) -> Modes:
    """The modes, highest first, without any that lies within a higher one."""
    modes = modes.take(np.argsort(-modes.heights, kind="stable"))
    return modes.take(np.flatnonzero(~np.tril(_is_under(modes, modes), -1).any(axis=1)))


def _is_under(searches: Modes, modes: Modes) -> np.ndarray:
    """Whether each search is within the bulk of each mode and no higher, shaped (search, mode)."""
    size = searches.centres.shape[1]
    standard = np.linalg.inv(modes.roots) @ (searches.centres.T - modes.centres[..., None])
    inside = size + 3 > (standard * standard).sum(axis=1).T
    return inside & (searches.heights[:, None] <= modes.heights + SMALL_GAIN)
