"""Each person's log likelihood at many points, which is all that the sampler asks of a model."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, starmap

import jax
import numpy as np

from cogfit.data.dataset import Data
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitError
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.rows import Rows
from cogfit.inference.group.structure import LogLikelihood
from cogfit.inference.likelihood import evaluate, obstacle, terms_of
from cogfit.inference.problem import Problem
from cogfit.inference.protocol import CHAINS
from cogfit.model.batching import ONE_THREAD, OPTIONS, compiled, padded
from cogfit.model.compiled import Model
from cogfit.model.priors import describe_values
from cogfit.model.program import likelihood_program
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.storage.checkpoint import fingerprint

TRIALS_FOR_THREADS, TRIALS_FOR_32_BITS, FEW_ROWS = 50_000, 1500, 128
VECTORISED = {name: True for name in OPTIONS if name == "xla_cpu_use_fusion_emitters"}
"""XLA's newer code generator is slower to compile, but in 32 bits its code is four times as fast."""
TOLERATED_FAILURES = 0.002
"""A few proposals lie so far out that a sound likelihood overflows."""
ERROR_OF_ALL, ERROR_OF_ONE, PLAUSIBLE = 0.003, 0.05, 15.0
"""How far 32 bits may be off in people's log likelihoods and in any one's, on average over the points that are within
so many nats of their best."""


class Imprecise(Exception):
    """The likelihood needs 64 bits."""


class Exactly:
    """A model's own likelihood, as a `LogLikelihood`. It keeps count of the points at which that is NaN.

    Attributes:
        rough: whether each trial is scored in 32 bits, which is several times as fast. Rows are summed in 64.
    """

    def __init__(self, hierarchy: Hierarchy, may_be_rough: bool = False) -> None:
        self._hierarchy, self._own, self._failed, self._total = hierarchy, hierarchy.own, 0, 0
        together = isinstance(hierarchy.own, Model) and not hierarchy.datasets[0].entries
        trials = sum(dataset.schedule.trials for dataset in hierarchy.datasets)
        self.rough = may_be_rough and together and trials >= TRIALS_FOR_32_BITS
        self._function = _compiled(hierarchy, not self.rough) if together else _one_by_one(hierarchy)
        if hierarchy.groupings and not hierarchy.own.independent_trials:
            self._check_items(hierarchy)

    def check_precision(self, points: np.ndarray, effects: list[np.ndarray]) -> None:
        """Raise `Imprecise` if 32 bits are not enough at these points, which should cover the posterior and more."""
        if not self.rough:
            return
        given = (points, effects) if effects else (points,)
        rough, exact = (np.nan_to_num(it(*given), nan=-1e30, neginf=-1e30) for it in (self._function, self._in_64_bits))
        plausible = np.maximum(rough, exact) > exact.max(axis=0) - PLAUSIBLE
        # An error at a rare point far out does no harm, but one that many people share moves the population.
        errors = np.where(plausible, np.minimum(abs(rough - exact), 1), 0).sum(axis=0) / plausible.sum(axis=0)
        if errors.mean() > ERROR_OF_ALL or errors.max() > ERROR_OF_ONE:
            raise Imprecise

    @cached_property
    def _in_64_bits(self) -> LogLikelihood:
        """The model's own code is compiled for each person's checks in any case."""
        return _compiled(self._hierarchy, True) if self._hierarchy.groupings else _one_by_one(self._hierarchy)

    def of_person(self, person: int, points: np.ndarray) -> np.ndarray:
        """Return one person's log likelihood at points shaped (batch, size), with any items typical."""
        return problem_of(self._hierarchy, person).at_points(points)

    def __call__(self, points: np.ndarray, *items: object) -> np.ndarray:
        scores = self._function(points, *items)
        if scores.shape == points.shape[:2]:
            broken = ~(scores < np.inf)
            self._total, self._failed = self._total + broken.size, self._failed + int(broken.sum())
            if broken.any():
                self._example = points[broken][:1]
        return scores

    @property
    def warnings(self) -> list[Diagnostic]:
        """One if the likelihood was often undefined."""
        if self._failed <= TOLERATED_FAILURES * self._total:
            return []
        at = describe_values({name: values[0] for name, values in self._own.priors.from_points(self._example).items()})
        return [
            Diagnostic(
                "simulations_failed",
                failed=self._failed,
                total=self._total,
                share=self._failed / self._total,
                noun="evaluations of the likelihood",
                example=f"the log likelihood was NaN or +inf at {at}",
            )
        ]

    def _check_items(self, hierarchy: Hierarchy) -> None:
        """Items are updated all at once, which is right only if each one's effect stays within its own trials."""
        rng, structure = np.random.default_rng(0), hierarchy.structure
        points = 0.3 * rng.standard_normal((CHAINS, len(hierarchy.datasets), self._own.priors.size))
        effects = [np.zeros((CHAINS, *items.equivalents.shape[:2])) for items in structure.items]
        for number, grouping in enumerate(hierarchy.groupings):
            before = self._function(points, effects, number)
            moved = (np.arange(before.shape[1]) % CHAINS == np.arange(CHAINS)[:, None])[..., None]
            changed = [own + 0.3 * moved if index == number else own for index, own in enumerate(effects)]
            after = self._function(points, changed, number)
            if not np.isclose(after, before, rtol=1e-6, atol=0, equal_nan=True)[~moved[..., 0]].all():
                raise CogfitError(
                    f"The effects of {grouping} change what a person learns, and so the trials of other items. A group "
                    f"fit cannot take that. Give (1 | {grouping}) only to parameters that the State's update does not "
                    f"use, or make it a fixed effect with C({grouping})."
                )


def identity_of(hierarchy: Hierarchy, data: Data) -> str:
    """Return a digest of the model and the data, once the model has been probed for mistakes."""
    model, first = hierarchy.model, data.datasets[0]
    probe = Probe.of(model, data, needs_noise=False)
    trials = [(it.schedule, it.outcomes, it.scored, [entry.value for entry in it.entries]) for it in data.datasets]
    program = ""
    if isinstance(model, Model) and first.outcomes and not obstacle(model, first):
        program = likelihood_program(model, first.schedule, first.outcomes)
    return fingerprint(probe.identity, program, trials, model.regression and model.regression.formulas)


def problem_of(hierarchy: Hierarchy, person: int) -> Problem:
    """Return one person's data and model, as a method for one person has them."""
    own, dataset = hierarchy.own, hierarchy.datasets[person]
    return Problem(own, dataset, np.random.default_rng(0), Simulator(own, dataset.schedule, 0))


def _compiled(hierarchy: Hierarchy, in_64_bits: bool) -> LogLikelihood:
    """A whole study's likelihood is one array operation, for each of the chains."""
    model = hierarchy.own
    assert isinstance(model, Model)
    at_point, rows = model.priors.traceable(), Rows.of(model, hierarchy.datasets)
    first_rows = np.searchsorted(rows.person, np.arange(len(hierarchy.datasets)))
    items = [
        np.broadcast_to(model.regression.position(name, codes).reshape(len(codes), -1), rows.scored.shape).ravel()
        for name, codes in ((name, rows.schedule.designs[name]) for name in hierarchy.groupings)
    ]

    def scores(points: jax.Array, shared: dict[str, jax.Array], rows: Rows) -> jax.Array:
        found = rows.scores(model, jax.vmap(at_point)(points)[0], shared)
        return found if items else found.sum(axis=1, keepdims=True)

    # The newer generator is the slower on the many small steps of a learner.
    options = (VECTORISED if model.independent_trials and not in_64_bits else {}) | (
        ONE_THREAD if rows.scored.size < TRIALS_FOR_THREADS else {}
    )
    batched = compiled(jax.vmap(scores, (0, 0, None)), options)
    # Each step of a learner has a fixed cost, which a few rows do not repay.
    widest = CHAINS if model.independent_trials or len(rows.person) >= FEW_ROWS else 4 * CHAINS
    with jax.enable_x64(in_64_bits):
        rows = jax.device_put(rows)

    def log_likelihood(points: np.ndarray, effects: Sequence[np.ndarray] = (), by: int | None = None) -> np.ndarray:
        count, shared = len(points), hierarchy.item_effects(list(effects))
        if count % CHAINS:
            points, shared = padded((points, shared), count + -count % CHAINS)
        whole = len(points) - len(points) % widest
        edges, pieces = [*range(0, whole, widest), *range(whole, len(points) + 1, CHAINS)], []
        with jax.enable_x64(in_64_bits):
            for some in starmap(slice, pairwise(edges)):
                pieces.append(batched(points[some], {name: values[some] for name, values in shared.items()}, rows))
        with np.errstate(invalid="ignore"):
            return np.concatenate([summed(np.asarray(piece, float), by) for piece in pieces])[:count]

    def summed(found: np.ndarray, by: int | None) -> np.ndarray:
        if by is None:
            return np.add.reduceat(found.sum(axis=2), first_rows, axis=1)
        count = len(hierarchy.structure.items[by].equivalents)
        return np.array([np.bincount(items[by], chain.ravel(), count) for chain in found])

    return log_likelihood


def _one_by_one(hierarchy: Hierarchy) -> LogLikelihood:
    """For a likelihood in plain Python, or of a table of counts."""
    model = hierarchy.own
    terms = [terms_of(model, dataset) for dataset in hierarchy.datasets]
    if hierarchy.groupings:
        raise CogfitError("The effects of items need a table with one row a trial.")

    def log_likelihood(points: np.ndarray) -> np.ndarray:
        params = model.priors.from_points(points.swapaxes(0, 1).reshape(-1, points.shape[-1]))
        scores = np.empty(points.shape[:2])
        for person, own in enumerate(terms):
            some = {name: values[person * len(points) : (person + 1) * len(points)] for name, values in params.items()}
            scores[:, person] = evaluate(model, own, some).sum(axis=1)
        return scores

    return log_likelihood
