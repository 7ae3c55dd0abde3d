"""`Problem`: all that a method needs to fit one data set."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cogfit.data.dataset import Dataset
from cogfit.data.summaries import Summaries
from cogfit.errors import CogfitError, DataError, ModelError, cause
from cogfit.inference.likelihood import Terms, evaluate, terms_of
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.progress import Report
from cogfit.simulation.failures import NO_SIMULATION, Failures
from cogfit.simulation.simulator import Simulator
from cogfit.storage.checkpoint import fingerprint


@dataclass
class Problem:
    """One data set and a model.

    A method that takes all its randomness from `rng`, and does its costly work through `simulate` and
    `log_likelihood`, is repeatable and resumes after an interruption.

    Attributes:
        budget: how many data sets the method may simulate, if it has a budget.
        report: takes the share of this data set's work that is done. `simulate` calls it too.
        summaries: the observed summaries, with their names.
        by_condition: the usual statistics in each condition, for the checks, if `summaries` are a regression's.
        undefined: the record of parameter sets at which the log likelihood was NaN.
    """

    model: BaseModel
    dataset: Dataset
    rng: np.random.Generator
    simulator: Simulator
    budget: int | None = None
    report: Report = lambda share: None
    summaries: Summaries = field(init=False)
    by_condition: Summaries | None = field(init=False, default=None)
    undefined: Failures = field(default_factory=lambda: Failures("evaluations of the likelihood"))
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def terms(self) -> Terms:
        """The data's likelihood. Raises if there is none."""
        return terms_of(self.model, self.dataset)

    def simulate(self, params: Params) -> np.ndarray:
        """Return the summary statistics of a data set simulated at each parameter set, shaped (batch, summaries).

        A failed simulation's row is NaN.
        """
        budget = self.budget
        if budget is not None and self.simulator.calls + len(next(iter(params.values()))) > budget:
            raise CogfitError(f"The method asked for more than its budget of {budget:,} simulations.")
        return self.simulator.run(params, self.summaries.of, self.summaries.names, self.simulated)

    def simulated(self, count: int) -> None:
        """Report that so many simulations are done, if there is a budget to measure that by."""
        if self.budget:
            self.report(min(count / self.budget, 1.0))

    def discrepancy(self, simulated: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return how far each row of summaries is from the observed ones.

        It is the model's own discrepancy, if it has one for these summaries, and otherwise the distance
        with each summary divided by its `scale`.
        """
        names, observed, function = self.summaries.names, self.summaries.observed, self.model.discrepancy
        if function is None or (self.dataset.entries and callable(self.model.summaries)):
            return np.linalg.norm((simulated - observed) / np.where(scale > 0, scale, np.inf), axis=1)
        try:
            values = np.array(
                [float(function(*(dict(zip(names, it, strict=True)) for it in (row, observed)))) for row in simulated]
            )
        except Exception as error:
            raise ModelError(
                f"Your discrepancy(simulated, observed) failed: {cause(error)}. The summaries are: {', '.join(names)}."
            ) from error
        if not np.isfinite(values).all():
            raise ModelError("Your discrepancy gave a value that is not finite.")
        return values

    def log_likelihood(self, params: Params) -> np.ndarray:
        """Return the log likelihood of the data for each parameter set. A NaN is a failure, and becomes -inf."""

        def compute() -> dict[str, np.ndarray]:
            return {"total": evaluate(self.model, self.terms, params, np.zeros(len(self.terms.weights)))[:, 0]}

        totals = self.simulator.journal.remember(fingerprint(self.simulator.identity, params), compute)["total"]
        causes = {}
        if len(broken := np.flatnonzero(~(totals < np.inf))):
            where = self._worst_row(
                {name: values[broken] for name, values in params.items()}, lambda it: ~(it < np.inf)
            )
            text = f"the log likelihood of {where} was NaN or +inf (it should be -inf where data are impossible)"
            causes = dict.fromkeys(broken.tolist(), text)
        self.undefined.record(params, self.simulator.seed, np.full(len(totals), NO_SIMULATION), causes)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def at_points(self, points: np.ndarray) -> np.ndarray:
        """Return `log_likelihood` at unconstrained parameters: see `Priors`."""
        return self.log_likelihood(self.model.priors.from_points(points))

    def impossible(self, params: Params) -> CogfitError:
        """Return the error for data whose likelihood is zero at every one of these draws from the prior."""
        return DataError(
            f"The model cannot produce {self._worst_row(params, np.isneginf)}: its likelihood is zero at every "
            "parameter set tried. Check that row and the priors, or give the model a way to produce it, such as lapses."
        )

    def _worst_row(self, params: Params, faulty: Callable[[np.ndarray], np.ndarray]) -> str:
        """The row whose score is most often faulty."""
        scores = evaluate(self.model, self.terms, {name: values[:64] for name, values in params.items()})
        where = (
            "the table" if self.dataset.entries else f"row {self.dataset.places[faulty(scores).sum(axis=0).argmax()]}"
        )
        return where + ("" if self.dataset.participant is None else f" (participant {self.dataset.participant})")
