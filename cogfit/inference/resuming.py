"""Whether an interrupted fit's work still holds for the model as it is now.

A compiled model is known exactly, by its traced program. A black box is not, so each person's work keeps a few
simulations, and they are run again before any of it is reused.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from cogfit.errors import ModelError
from cogfit.inference.likelihood import evaluate
from cogfit.inference.problem import Problem
from cogfit.model.blackbox import BlackBox
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.program import likelihood_program
from cogfit.model.schedule import Columns
from cogfit.model.snapshot import Snapshot
from cogfit.progress import say
from cogfit.simulation.probe import Probe
from cogfit.simulation.simulator import Simulator
from cogfit.storage.archive import part_of
from cogfit.storage.checkpoint import Journal, fingerprint

KEPT_A_BLOCK = 4
REPLAYS, REPLAYS_IF_VALUES_DIFFER = 2, 32
"""How many of a person's simulations are run again."""


def job_identity(probe: Probe, problems: list[Problem], likelihood: bool, before: Snapshot | None) -> str:
    """Return a digest of the data, and of what the model's functions make of them.

    `before` is a black box as it was before the probe.
    """
    model, first = probe.model, problems[0]
    parts: list[object] = [probe.identity, _discrepancies(first)]
    if likelihood and isinstance(model, Model):
        parts.append(likelihood_program(model, first.terms.schedule, first.terms.outcomes))
    elif likelihood:
        parts += [evaluate(model, problem.terms, probe.params) for problem in problems]
        parts.append(Snapshot(*model.functions()).digest(before))
    for problem in problems:
        dataset, summaries = problem.dataset, problem.summaries
        trials = dataset.participant, dataset.schedule, dataset.outcomes, dataset.scored
        parts.append(fingerprint(trials, summaries.names, summaries.observed, [entry.se for entry in dataset.entries]))
    return fingerprint(parts)


def replay_or_discard(kept: Journal, problems: list[Problem], before: Snapshot, verbose: bool) -> None:
    """Discard a black box's earlier work unless replaying agrees for everyone, and keep samples of the new work."""
    values = Snapshot(*problems[0].model.functions()).digest(before)
    for position, problem in enumerate(problems):
        # The probe has just run the first person's trials.
        if not _replays(kept, problem.simulator, values, REPLAYS if position else 0):
            kept.discard()
            if verbose:
                say("The model has changed since this fit was interrupted, so it starts afresh.")
        problem.simulator.on_block = partial(_keep_sample, kept, problem.simulator.identity, values)


def _keep_sample(
    kept: Journal, owner: str, values: str, params: Params, indices: np.ndarray, outcomes: Columns
) -> None:
    for row in _spread(len(indices), KEPT_A_BLOCK):
        digest = _digest({name: codes[row] for name, codes in outcomes.items()})
        sample = {"index": indices[row], "outcomes": np.array(digest), "values": np.array(values)}
        sample |= {f"params/{name}": draws[row : row + 1] for name, draws in params.items()}
        kept.put(f"sample{owner}-{indices[row]}", sample)


def _replays(kept: Journal, simulator: Simulator, values: str, count: int) -> bool:
    """`values` is a digest of the values that the black box reads, which may differ and yet change nothing."""
    model = simulator.model
    assert isinstance(model, BlackBox)
    samples = sorted(kept.group(f"sample{simulator.identity}"), key=lambda sample: int(sample["index"]))
    if any(sample["values"] != values for sample in samples):
        count = REPLAYS_IF_VALUES_DIFFER
    for position in _spread(len(samples), count):
        sample, call = samples[position], model.call(simulator.schedule, simulator.seed)
        outcomes = call(model.values(part_of(sample, "params/"), 0), int(sample["index"]))
        if isinstance(outcomes, str) or _digest(outcomes) != sample["outcomes"]:
            return False
    return True


def _spread(length: int, count: int) -> list[int]:
    """Up to `count` evenly spaced positions. The last comes first, since it lies nearest the posterior."""
    return np.linspace(length - 1, 0, min(length, count)).round().astype(int).tolist()


def _digest(outcomes: Columns) -> str:
    """In 32 bits, since a worker's processor may round the last of 64 differently."""
    return fingerprint({name: np.asarray(outcomes[name], np.float32) for name in sorted(outcomes)})


def _discrepancies(problem: Problem) -> np.ndarray | None:
    """The model's own discrepancy, for summaries near the observed ones."""
    observed = problem.summaries.observed
    if problem.model.discrepancy is not None:
        nearby = observed * np.random.default_rng(0).uniform(0.5, 1, (4, len(observed)))
        # A real mistake in it is reported when the fit meets it.
        with suppress(ModelError), np.errstate(all="ignore"):
            return problem.discrepancy(nearby, np.ones(len(observed)))
    return None
