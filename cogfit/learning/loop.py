"""The one training loop: progress, checkpoints and resuming around a pure step."""

import time
from collections.abc import Callable
from typing import TypeVar

import jax

from cogfit.errors import CogfitError
from cogfit.learning.networks import from_arrays, to_arrays
from cogfit.progress import progress, say
from cogfit.storage.checkpoint import Checkpoint, checkpoint_folder, find_parts, finish, read_part, write_part

S = TypeVar("S")
Metrics = dict[str, float]

SECONDS_BETWEEN_CHECKPOINTS = 20.0


def train(
    state: S,
    step: Callable[[S, int], tuple[S, dict[str, jax.Array]]],
    iterations: int,
    *,
    identity: str,
    checkpoint: Checkpoint = True,
    label: str = "Training",
    verbose: bool = True,
    done: Callable[[list[Metrics]], float] | None = None,
) -> tuple[S, list[Metrics]]:
    """Apply `step(state, iteration)` in turn, and return the last state with every step's metrics.

    `state` is a tree of arrays. `identity` is a fingerprint of the job: an interrupted job with the same
    one resumes, and ends as if it had never stopped. A metric named `loss` must stay finite. `done`
    takes the metrics so far and gives the share of the work that is done; training ends early when that is 1.
    """
    share = done or (lambda history: len(history) / iterations)
    folder = checkpoint_folder(checkpoint, identity)
    history: list[Metrics] = []
    if folder and (states := find_parts(folder, "state.npz")):
        header, arrays = read_part(states[-1])
        if header:
            state, history = from_arrays(state, arrays), header["history"]
            reached = share(history)
            if verbose:
                say(f"Resuming from {reached:.0%}.")
    # One name holds both, so that an interruption cannot fall between their updates.
    finished, writable = (state, len(history)), True

    def save() -> None:
        nonlocal writable
        if folder and writable:
            writable = write_part(folder / "state.npz", {"history": history[: finished[1]]}, to_arrays(finished[0]))

    saved_at = time.monotonic()
    with progress(label, verbose) as report:
        try:
            for iteration in range(len(history), iterations):
                if (reached := share(history)) >= 1:
                    break
                report(reached)
                state, metrics = step(state, iteration)
                history.append({name: float(value) for name, value in metrics.items()})
                if not abs(history[-1].get("loss", 0.0)) < float("inf"):
                    raise CogfitError(f"{label} stopped at a NaN. Is every reward and observation finite?")
                finished = state, iteration + 1
                if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    save()
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            save()
            raise
    finish(folder, save)
    return state, history
