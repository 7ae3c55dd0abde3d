"""Running the chains: a warm-up, and then for as long as they need to converge. No step depends on the clock."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from arviz_stats.base import array_stats

from cogfit.inference.group import tuning
from cogfit.inference.group.chains import IMPOSSIBLE, Chains
from cogfit.inference.group.gaussians import dot
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.protocol import CHAINS
from cogfit.progress import Report
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.checkpoint import Journal, fingerprint

WINDOWS, LAST_WINDOW = (20, 30, 50), 30
"""The sweeps of the warm-up. The proposals are fitted again after each window but the last."""
PIECE = 50
SWEEPS_A_FIT = 50
"""About what fitting the proposals costs, for the estimate of the time left."""
HIGHEST_R_HAT, FEWEST_EFFECTIVE, USUAL_DRAWS = 1.01, 400, 2000
FIRST_LOOK = 200
SLOW, RETRIES, RETUNING = 600, (100, 150, 500, 1500), 30
"""Chains that look set to need more sweeps than this get costlier moves. Those are fitted after each of these numbers
of sweeps, for as long as the chains stay slow, and each time are tuned for so many."""
RESTARTS = 2
"""Up to so many times, chains that are slow from the first start counting their draws again after such a fit."""


class Reported(Protocol):
    """What is made of the draws."""

    @property
    def named(self) -> Arrays:
        """The quantities that must converge, shaped (chain, draw)."""


Result = TypeVar("Result", bound=Reported)


class Stranded(Exception):
    """No chain could find parameters that make this person's data possible."""

    def __init__(self, person: int) -> None:
        self.person = person


class Convergence(NamedTuple):
    """The highest R-hat, and the lowest effective sample size with the quantity that has it, out of so many draws."""

    r_hat: float
    slowest: str
    effective: float
    draws: int

    @classmethod
    def of(cls, quantities: Arrays, wanted: int | None = None) -> "Convergence":
        """From draws shaped (chain, draw), by name, on the way to the number that is `wanted`."""
        varying = {name: draws for name, draws in quantities.items() if np.ptp(draws) > 0}
        draws = np.array(list(varying.values()))
        r_hats, effective = array_stats.rhat(draws), array_stats.ess(draws)
        return cls(
            float(r_hats.max()), list(varying)[effective.argmin()], float(effective.min()), wanted or draws[0].size
        )

    @property
    def disagreement(self) -> float:
        """Above 1 if R-hat is too high. With few draws it is high by chance, so the limit then gives way."""
        return (self.r_hat - 1) / (HIGHEST_R_HAT - 1) * min(self.draws / USUAL_DRAWS, 1)

    @property
    def shortfall(self) -> float:
        """Above 1 if too few draws are effective."""
        return FEWEST_EFFECTIVE / self.effective * min(self.draws / USUAL_DRAWS, 1)

    @property
    def needed(self) -> float:
        """About how many times as long the chains must be."""
        return max(self.disagreement, self.shortfall)


@dataclass
class Runner:
    """Runs a sampler in pieces, each of which is kept in the journal, and reports a share that only grows."""

    sampler: Sampler
    seed: int
    journal: Journal
    report: Report
    audit: Callable[[np.ndarray, list[np.ndarray]], None] = lambda points, effects: None
    """It is shown `Sampler.around` after the warm-up and at the end, and may raise."""
    near: tuning.Start | None = None

    def __post_init__(self) -> None:
        self.sweeps, self._pieces, self._share, self._left = 0, 0, 0.0, 0.0

    def run(self, draws: int, most_sweeps: int, result_of: Callable[[Arrays], Result]) -> Result:
        """Return the result of `Sampler.draw`s (chain, draw, ...), once they have converged or took `most_sweeps`."""
        length = draws // CHAINS
        self._left = sum(WINDOWS) + LAST_WINDOW + SWEEPS_A_FIT * (len(WINDOWS) + 2) + length
        self._piece(self._start, 2 * SWEEPS_A_FIT)
        for window in WINDOWS:
            recent = self._sweeps(window, warm_up=True)
            self._adapt(tuning.adapt, {name: values[window // 3 :] for name, values in recent.items()})
        self._sweeps(LAST_WINDOW, warm_up=True)
        self.audit(*self.sampler.around(np.random.default_rng(0)))
        if (stranded := (self.sampler.people.scores <= IMPOSSIBLE).sum(axis=0)).any():
            raise Stranded(int(stranded.argmax()))

        pieces: list[Arrays] = []
        stride, done, look, retries = 1, 0, min(FIRST_LOOK, length), 0
        while True:
            while done < look:
                pieces.append(self._sweeps(PIECE * stride, stride=stride))
                done += PIECE * stride
                if done >= 2 * length * stride and len(pieces) % 2 == 0:
                    pairs = zip(pieces[::2], pieces[1::2], strict=True)
                    pieces, stride = [_spaced(list(pair), PIECE) for pair in pairs], 2 * stride
            kept = {name: values.swapaxes(0, 1) for name, values in _spaced(pieces, length).items()}
            found, result = Convergence.of(self._coordinates(kept), draws), result_of(kept)
            if done >= length and found.needed <= 1:
                found = Convergence.of(result.named, draws)
            self.sweeps = done
            if done >= length and (found.needed <= 1 or done >= most_sweeps):
                self.audit(*self.sampler.around(np.random.default_rng(1)))
                return result
            expected = min(max(length, 1.2 * found.needed * done), max(most_sweeps, length))
            if retries < len(RETRIES) and done >= RETRIES[retries] and found.shortfall * done > max(SLOW, 1.5 * done):
                self._left = expected / 2 + 2 * SWEEPS_A_FIT + RETUNING
                self._adapt(tuning.try_harder, {name: values.swapaxes(0, 1) for name, values in kept.items()}, 2)
                self._sweeps(RETUNING, warm_up=True)
                if retries < RESTARTS and done <= FIRST_LOOK:
                    pieces, stride, done = [], 1, 0
                retries += 1
            look = length if done < length else int(min(max(expected, 1.1 * done), 1.25 * done, most_sweeps))
            if not done and retries < RESTARTS:
                look = min(RETRIES[retries], length)
            self._left = max(expected, look) - done

    def _coordinates(self, kept: Arrays) -> Arrays:
        """The population's own coordinates, its SDs and its correlations."""
        parts = [kept["typical"], kept["shares"]]
        for number, level in enumerate(self.sampler.levels):
            root = kept[f"root {number}"]
            sds = np.sqrt(dot(root, root))
            unit = root / sds[..., None]
            parts += [sds, (unit @ unit.mT)[..., level.prior.rows, level.prior.columns]]
        return {str(index): values for index, values in enumerate(np.moveaxis(np.concatenate(parts, axis=-1), -1, 0))}

    def _start(self, rng: np.random.Generator) -> Arrays:
        tuning.start(self.sampler, rng, self.near)
        return {}

    def _adapt(self, fit: Callable[[Chains, np.random.Generator, Arrays], None], draws: Arrays, fits: int = 1) -> None:
        def adapt(rng: np.random.Generator) -> Arrays:
            fit(self.sampler, rng, draws)
            return {}

        self._piece(adapt, fits * SWEEPS_A_FIT)

    def _sweeps(self, count: int, stride: int = 1, warm_up: bool = False) -> Arrays:
        """Every `stride`-th draw, shaped (draw, chain, ...)."""

        def sweeps(rng: np.random.Generator) -> Arrays:
            draws = []
            for sweep in range(1, count + 1):
                self.sampler.sweep(rng, 1.5 / np.sqrt(sweep + 1) if warm_up else 0.0)
                self._advance(1)
                if sweep % stride == 0:
                    draws.append(self.sampler.draw())
            return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}

        return self._piece(sweeps, count)

    def _piece(self, work: Callable[[np.random.Generator], Arrays], cost: float) -> Arrays:
        self._pieces += 1
        left = self._left - cost
        arrays = self.journal.remember(fingerprint("group", self._pieces), partial(self._recorded, work))
        self.sampler.restore(part_of(arrays, "state/"))
        self._advance(self._left - max(left, 0))
        return part_of(arrays, "draws/")

    def _recorded(self, work: Callable[[np.random.Generator], Arrays]) -> Arrays:
        # A proposal that overflows is rejected like any other.
        with np.errstate(all="ignore"):
            draws = work(np.random.default_rng([self.seed, 4, self._pieces]))
        parts = {"draws": draws, "state": self.sampler.state()}
        return {f"{part}/{name}": values for part, arrays in parts.items() for name, values in arrays.items()}

    def _advance(self, cost: float) -> None:
        """Work takes its part of the share that is left, and a little is held back in case the chains must go on."""
        cost = min(cost, self._left)
        self._share += (1 - self._share) * cost / (self._left + PIECE)
        self._left -= cost
        self.report(self._share)


def _spaced(pieces: list[Arrays], count: int) -> Arrays:
    """At most `count` of the pieces' draws, evenly spaced and ending with the last."""
    total = sum(len(piece["typical"]) for piece in pieces)
    count = min(count, total)
    chosen = np.arange(1, count + 1) * total // count - 1
    return {name: np.concatenate([piece[name] for piece in pieces])[chosen] for name in pieces[0]}
