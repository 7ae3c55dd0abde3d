"""The one policy for failed simulations: record them, go on while they are rare, and stop when they are not."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import scipy

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import SimulationError
from cogfit.model.priors import Params, describe_values, scalars

MOST_FAILING = 0.4
JUDGED_AFTER = 20
NO_SIMULATION = -1
"""The index of a failure that was the likelihood's."""


@dataclass(frozen=True)
class Failure:
    """What it takes to repeat a failed simulation: `model.run(params, schedule, seed, [index])`."""

    params: Params
    seed: int
    index: int
    cause: str

    def __str__(self) -> str:
        which = "" if self.index == NO_SIMULATION else f" (seed {self.seed}, simulation {self.index})"
        return f"at {describe_values(self.params)}{which}, {self.cause}"


@dataclass
class Failures:
    """The record of one data set's simulations, or of the evaluations of its likelihood."""

    noun: str = "simulations"
    found: list[Failure] = field(default_factory=list)
    total: int = 0
    _params: list[Params] = field(default_factory=list)
    _failed: list[bool] = field(default_factory=list)

    def record(self, params: Params, seed: int, indices: np.ndarray, causes: dict[int, str]) -> None:
        """Take in a batch, with the cause of each failure by its row. Raises if failures are common."""
        self._params.append(params)
        if not causes:
            self.total += len(indices)
            self._failed += [False] * len(indices)
            return
        for row, index in enumerate(indices):
            self.total += 1
            self._failed.append(row in causes)
            if row in causes:
                self.found.append(Failure({n: v[row] for n, v in params.items()}, seed, int(index), causes[row]))
                # The margin keeps an unlucky start from stopping a simulator that fails less often than this.
                if self.total >= JUDGED_AFTER and len(self.found) > MOST_FAILING * self.total + 0.5 * self.total**0.5:
                    self._stop()

    def check(self) -> None:
        """Raise if failures are common over all that has been run."""
        if len(self.found) > MOST_FAILING * self.total:
            self._stop()

    def warnings(self) -> list[Diagnostic]:
        """What the failures mean for the fit."""
        if not self.found:
            return []
        failed, example = len(self.found), str(self._example())
        overall = Diagnostic(
            "simulations_failed",
            failed=failed,
            total=self.total,
            share=failed / self.total,
            noun=self.noun,
            example=example,
        )
        by_parameter = [
            Diagnostic("failures_not_random", parameter=name, low=low, high=high)
            for name, (low, high) in self._failing_ranges().items()
        ]
        return [overall, *by_parameter]

    def _share(self) -> str:
        return f"{len(self.found):,} of {self.total:,} {self.noun} ({len(self.found) / self.total:.1%}) failed"

    def _example(self) -> Failure:
        commonest = Counter(failure.cause for failure in self.found).most_common(1)[0][0]
        return next(failure for failure in self.found if failure.cause == commonest)

    def _failing_ranges(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest failing value of each parameter on which the failures depend, the clearest first.

        Each is tested within the ranges of those before it, since a search tries some parameters' extremes together.
        """
        failed, found = np.array(self._failed), {}
        columns = scalars(
            {name: np.concatenate([p[name] for p in self._params])[: len(failed)] for name in self._params[0]}
        )
        unexplained, level = ~failed, 0.002 / len(columns)
        while columns and unexplained.any():
            tests = {name: scipy.stats.ks_2samp(it[failed], it[unexplained]) for name, it in columns.items()}
            name = max(tests, key=lambda name: tests[name].statistic)
            if not tests[name].pvalue < level:
                break
            values = columns.pop(name)
            low, high = found[name] = values[failed].min(), values[failed].max()
            unexplained &= (low <= values) & (values <= high)
        return found

    def _stop(self) -> None:
        dependence = "".join(
            f"The failures depend on the parameters: they have {name} from {low:.3g} to {high:.3g}. "
            for name, (low, high) in self._failing_ranges().items()
        )
        raise SimulationError(
            f"{self._share()}, too many for a fit to be trusted. For example, {self._example()}. "
            f"{dependence}Mend the model, or narrow the priors to where it works."
        )
