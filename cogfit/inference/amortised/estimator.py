"""`Estimator`: what `amortise` gives. It fits people, and refuses those whom it was not trained for."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cogfit.data.dataset import Data, Dataset
from cogfit.errors import CogfitError, DataError, listed
from cogfit.inference.amortised.flattening import Flattening
from cogfit.inference.amortised.locating import reweighted
from cogfit.inference.amortised.network import Batch, Network, prepared
from cogfit.inference.each import draws_each, fit_each
from cogfit.inference.practice.files import save
from cogfit.inference.practice.people import People, Record
from cogfit.inference.practice.plans import UNSCORED, Plan, outline
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import Posterior, Run
from cogfit.inference.result import Fit
from cogfit.learning.encoding import Encoding
from cogfit.learning.mixture import Mixture
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.model.base import BaseModel
from cogfit.model.batching import compiled_32, padded
from cogfit.model.fingerprint import Fingerprint, with_leaks
from cogfit.model.priors import Params
from cogfit.model.trained import with_leeway
from cogfit.storage.archive import Arrays
from cogfit.storage.atomic import PathLike
from cogfit.storage.trained import ESTIMATOR

TRIALS_A_CALL, MOST_A_CALL = 2**15, 64
SLACK = 0.25
"""A session's outline may be beyond those of training by this share of their range."""


class Estimator:
    """A fitting method for one model under one prior.

    Attributes:
        trials: the fewest and the most trials that a person may have.
        training: the seconds and simulations that it took, and how it did on new simulated people.
    """

    name = "Amortised"

    def __init__(
        self, encoding: Encoding, network: Network, ranges: Arrays, training: Record, known: Fingerprint
    ) -> None:
        """`ranges` has the lowest and highest `trials`, `designs` and `outlines` of training."""
        self.model, self.training, self.trials = encoding.model, training, tuple(ranges["trials"].tolist())
        self._encoding, self._network, self._ranges = encoding, network, ranges
        self._posteriors = compiled_32(lambda network, batch: network(encoding, batch))
        self._flattening = Flattening(self.model.priors)
        self._fingerprint = known

    def fit(self, model: BaseModel, data: Data, run: Run) -> Fit:
        """Return the `Fit` of each data set in `data`, as `FittingMethod` describes."""
        if difference := self._fingerprint.difference(model.recording(self.model.recorded)):
            raise CogfitError(f"This estimator is for another model: {difference}. Train one for this model.")
        return self.fit_unchecked(model, data, run, draws_each(data))

    @staticmethod
    def describe(diagnostics: list[dict[str, Any]]) -> str:
        """Return the method's part of a methods paragraph."""
        return (
            "Posteriors were estimated from simulations alone, by amortised neural posterior estimation (Papamakarios "
            "and Murray, 2016), with a network that read each participant's trials."
        )

    def fit_unchecked(
        self, model: BaseModel, data: Data, run: Run, draws: int, narrowed: bool = False, method: object = None
    ) -> Fit:
        """Return what `fit` does, for the model that a `method` has just trained it on.

        If it was trained under `narrowed` priors, its posteriors are reweighted to the model's own.
        """
        check_sessions(data)
        for dataset in data.datasets:
            if reason := self._obstacle(dataset):
                whose = "" if dataset.participant is None else f" for participant {dataset.participant}"
                raise DataError(
                    f"The estimator was not trained on trials like those{whose}: {reason}. Train one on these data, "
                    "with cogfit.amortise(model, data) or --method amortised."
                )
        mixtures = dict(zip((it.participant for it in data.datasets), self._mixtures(data), strict=True))

        def infer(problem: Problem) -> Posterior:
            mixture, rng = mixtures[problem.dataset.participant], problem.rng
            if not narrowed:
                return Posterior(self.draws(mixture, rng, draws))
            points = self._points(mixture, rng, 4 * draws)
            # The network's farthest tail is a guess, and the weights would magnify it most.
            heights = self.model.priors.log_density(points)
            points = points[heights >= np.quantile(heights, 0.005)]
            return Posterior(model.priors.from_points(reweighted(self.model.priors, model.priors, points, rng, draws)))

        notes, warnings = (*data.notes, self.training.verdict), (*data.warnings, *self.training.warnings)
        return fit_each(
            method or self,
            model,
            replace(data, notes=notes, warnings=warnings),
            replace(run, checkpoint=False),
            infer,
            quick=True,
        )

    def posteriors(self, people: People) -> list[Mixture]:
        """Return each person's posterior, with NumPy arrays and no axis for people."""
        size, found = int(np.clip(TRIALS_A_CALL // self.trials[1], 1, MOST_A_CALL)), []
        for start in range(0, len(people.points), size):
            part = people.take(slice(start, start + size))
            batch: Batch = prepared(self._encoding, padded(part, size))
            mixture = jax.tree.map(lambda it: np.asarray(it, float), self._posteriors(self._network, batch))
            found += [Mixture(*(array[..., index] for array in mixture)) for index in range(len(part.points))]
        return found

    def draws(self, mixture: Any, rng: np.random.Generator, count: int) -> Params:
        """Return `count` draws from one of those posteriors."""
        return self.model.priors.from_points(self._points(mixture, rng, count))

    def _points(self, mixture: Any, rng: np.random.Generator, count: int) -> np.ndarray:
        size, weights = mixture.means.shape[1], np.exp(mixture.log_weights)
        roots = np.tile(np.eye(size), (len(weights), 1, 1))
        roots[:, *np.tril_indices(size, -1)] = mixture.shears
        roots *= np.exp(mixture.log_scales)[..., None]
        which = rng.choice(len(weights), count, p=weights / weights.sum())
        values = mixture.means[which] + np.einsum("nij,nj->ni", roots[which], rng.standard_normal((count, size)))
        return self._flattening.inverse(values)

    def save(self, path: PathLike) -> None:
        """Write a file that `cogfit.load` opens."""
        arrays = to_arrays(self._network) | self._ranges
        self._fingerprint = self._fingerprint.current(self.model, self.trials[1])
        save(path, ESTIMATOR, self._encoding, self._fingerprint, self.training, arrays, self._example())

    def __repr__(self) -> str:
        return f"<Estimator of {self.model.name}, for {self.trials[0]} to {self.trials[1]} trials>"

    def _example(self) -> np.ndarray:
        """The network's output for the fingerprint's people, by which a file shows that it was read rightly."""
        plan, outcomes = self._fingerprint.example(self.model)
        people = People.of(Plan(plan, np.ones(plan.trials, bool)), np.zeros((2, 0)), outcomes, self.trials[1])
        return np.array([mixture.means for mixture in self.posteriors(self._recorded(people))])

    def _recorded(self, people: People) -> People:
        outcomes = {name: people.outcomes[name] for name in self.model.recorded}
        return people._replace(points=people.points[:, :0], outcomes=outcomes)

    def _mixtures(self, data: Data) -> list[Mixture]:
        found = []
        for start in range(0, len(data.datasets), 8 * MOST_A_CALL):
            parts = [
                People.of(
                    Plan(it.schedule, it.scored),
                    np.zeros((1, 0)),
                    {name: it.outcomes[name][None] for name in self.model.recorded},
                    self.trials[1],
                )
                for it in data.datasets[start : start + 8 * MOST_A_CALL]
            ]
            found += self.posteriors(People.join(parts))
        return found

    def _obstacle(self, dataset: Dataset) -> str | None:
        model, schedule, (low, high) = self.model, dataset.schedule, self.trials
        if absent := [name for name in model.recorded if name not in dataset.outcomes]:
            return f"it needs {listed(absent)}"
        if not low <= schedule.trials <= high:
            return f"there are {schedule.trials:,} trials, and it takes {low:,} to {high:,}"
        for name, ends in zip(model.designs, self._ranges["designs"].T, strict=True):
            least, most = with_leeway(*ends)
            if (outside := (codes := schedule.designs[name])[(codes < least) | (codes > most)]).size:
                return f"{name} = {outside[0]:g} is outside {ends[0]:g} to {ends[1]:g}"
        shape = outline(model, Plan(schedule, dataset.scored))
        for (what, value), (least, most) in zip(shape.items(), self._ranges["outlines"].T, strict=True):
            margin = SLACK * (most - least) + 0.05 * max(abs(least), abs(most), what == UNSCORED) + 1e-9
            if not least - margin <= value <= most + margin:
                return f"{what} is {value:.3g}, and in training it was {least:.3g} to {most:.3g}"
        return None


def check_sessions(data: Data) -> None:
    """Refuse anything but single people's trials."""
    if data.aggregate or any(dataset.people > 1 for dataset in data.datasets):
        raise CogfitError("Amortised fits each person's own trials. For aggregates or pooled people, use Bolfi.")


def restored(encoding: Encoding, known: Fingerprint, training: Record, arrays: Arrays) -> tuple[Estimator, np.ndarray]:
    """Return the estimator that a file holds, and its output for the fingerprint's example."""
    *_, head, _, _ = (array for name, array in arrays.items() if name.startswith("leaf"))
    network = from_arrays(Network(np.random.default_rng(0), encoding, head.shape[1]), arrays)
    ranges = {name: arrays[name] for name in ("trials", "designs", "outlines")}
    training.warnings = with_leaks(training.warnings, encoding.model)
    estimator = Estimator(encoding, network, ranges, training, known)
    return estimator, estimator._example()
