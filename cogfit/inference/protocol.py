"""What a fitting method is given, and what it gives back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import from_records, to_records
from cogfit.errors import checked_seed
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.simulation.probe import Probe
from cogfit.simulation.workers import Workers
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.checkpoint import Checkpoint

if TYPE_CHECKING:
    from cogfit.inference.result import Fit

CHAINS = 4
"""How many Markov chains a sampler runs."""


@dataclass(frozen=True)
class Run:
    """How to run a fit, as `cogfit.fit` was asked. Only the seed changes the result.

    `probe` is one that has already tried the fit's simulator, if any has.
    """

    seed: int = 0
    workers: Workers = None
    checkpoint: Checkpoint = True
    verbose: bool = True
    probe: Probe | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        checked_seed(self.seed)

    def probe_of(self, model: BaseModel, data: Data) -> Probe:
        """Return a probe of the model for a method that simulates these data: the one at hand, if it is of them."""
        if self.probe and self.probe.model is model and self.probe.datasets is data.datasets:
            return self.probe
        return Probe.of(model, data, needs_noise=True)


@runtime_checkable
class FittingMethod(Protocol):
    """Anything that turns a model and data into a `Fit`. Most do so through `cogfit.fit_each`."""

    def fit(self, model: BaseModel, data: Data, run: Run) -> "Fit":
        """Fit every data set in `data`, and return one `Fit` that holds them all."""


@dataclass(frozen=True)
class Posterior:
    """One data set's result.

    Attributes:
        draws: equally weighted draws of each parameter, in natural units, along the first axis.
        chains: if the draws are Markov chains of equal length laid end to end, how many.
        estimate: the method's own point estimate. The posterior mean is used if there is none.
        warnings: the method's reasons to distrust the draws. A plain sentence gets the code "other".
        diagnostics: numbers or words for the report's section on convergence, by their description.
        sample_stats: values for each draw, under ArviZ's names.
        log_evidence: the log probability of the data under the prior, if the method found it.
        history: a measure of progress at each stage, by name; the first is the horizontal axis.
        probabilities: those of any discrete parameter's values, shaped `(*shape, value)`, if the method knows them
            better than the shares of its draws do.
        given_member: for a `one_of`, whether every draw has each member's parameters from their posterior given that
            member, and not only those of the member that it chooses.
    """

    draws: Params
    chains: int = 1
    estimate: Params | None = None
    warnings: Sequence[str] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    log_evidence: float | None = None
    probabilities: dict[str, np.ndarray] = field(default_factory=dict)
    given_member: bool = False

    def to_arrays(self) -> Arrays:
        """Return everything as named arrays, for a checkpoint."""
        words = json.dumps(
            [self.chains, to_records(self.warnings), self.diagnostics, self.history, self.log_evidence], default=float
        )
        groups = {"draws": self.draws, "estimate": self.estimate or {}, "stats": self.sample_stats}
        groups["probabilities"] = self.probabilities
        flat = {
            f"{group}/{name}": np.asarray(array) for group, arrays in groups.items() for name, array in arrays.items()
        }
        return flat | {"words": np.array(words)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Posterior":
        """Return the posterior that `to_arrays` described."""
        chains, warnings, diagnostics, history, evidence = json.loads(arrays["words"].item())
        draws, estimate, stats = (part_of(arrays, it) for it in ("draws/", "estimate/", "stats/"))
        found = draws, chains, estimate or None, from_records(warnings), diagnostics, stats, history, evidence
        return cls(*found, part_of(arrays, "probabilities/"))
