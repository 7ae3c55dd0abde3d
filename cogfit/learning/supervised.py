"""Training a network by maximum likelihood on simulated people."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from cogfit.learning import loop
from cogfit.learning.optimiser import optimiser, together
from cogfit.learning.pace import Pace
from cogfit.model.batching import ONE_THREAD, compiled_32
from cogfit.storage.checkpoint import Checkpoint

TEAM, UPDATES = 2, 8
"""Copies of the weights learn side by side, and are averaged after so many updates each."""
RATE, DECAY = 0.003, 0.3
EARLY, JUDGED, ENDLESS = 100, 120, 10**6
USUAL_UPDATES, PROCESSOR_SECONDS = 20_000, 1200.0
"""With no time limit, open-ended training ends after so many updates, so that a seed repeats it. A costly simulator
would take hours over them, so the processor's time is limited too. Other programs do not use that up."""


@dataclass(frozen=True)
class TrainingTask:
    """What to learn from.

    Attributes:
        score: `score(weights, batch)`, a log probability for each person in a batch.
        batches: `batches(rng, count)`, that many batches.
        held_out: batches that are never trained on, if the others are a fixed set.
        updates: how many updates to make, or None to go on until the score levels off.
        rate: the learning rate.
        decay: the weight decay, on a fixed set.
    """

    score: Callable[[Any, Any], jax.Array]
    batches: Callable[[np.random.Generator, int], Iterable[Any]]
    held_out: Sequence[Any]
    updates: int | None
    rate: float = RATE
    decay: float = DECAY


def learn(
    weights: Any,
    training_task: TrainingTask,
    *,
    started: float,
    seconds: float | None,
    seed: int,
    identity: str,
    checkpoint: Checkpoint,
    label: str,
    verbose: bool,
) -> tuple[Any, int, str]:
    """The trained weights, the number of updates made, and what ended training.

    A fixed set of people can be learned by heart, so then the weights are those that did best on the held-out ones.
    """
    fixed = bool(training_task.held_out)
    muon = optimiser(training_task.rate, training_task.decay * fixed, steps=3)

    def update(state: Any, gradients: Any, rate: jax.Array) -> Any:
        steps, moments = muon.update(gradients, state[1], state[0])
        return jax.tree.map(lambda weight, step: weight + rate * step, state[0], steps), moments

    # Apart, since each shape of batch is compiled anew, and the update need not be.
    gradient = compiled_32(jax.value_and_grad(lambda it, batch: -training_task.score(it, batch).mean()), ONE_THREAD)
    advance, judge = compiled_32(update, ONE_THREAD), compiled_32(training_task.score, ONE_THREAD)
    updates = training_task.updates or (USUAL_UPDATES if seconds is None else None)
    iterations = -(-updates // (TEAM * UPDATES)) if updates else ENDLESS
    judged = ENDLESS if training_task.updates else JUDGED
    if seconds is None:
        pace = Pace(PROCESSOR_SECONDS, iterations, time.process_time(), EARLY, judged, time.process_time)
    else:
        pace = Pace(seconds, iterations, started, EARLY, judged)

    def step(state: Any, iteration: int) -> tuple[Any, dict[str, Any]]:
        def one(member: int) -> tuple[Any, np.ndarray]:
            own, losses = state["now"], []
            for batch in training_task.batches(np.random.default_rng([seed, iteration, member]), UPDATES):
                loss, gradients = gradient(own[0], batch)
                own = advance(own, gradients, np.float32(pace.rate * min(1.0, (iteration + 1) / 4)))
                losses.append(float(loss))
            return own, np.array(losses)

        now, losses = together(one, range(TEAM), threads=iteration > 0)
        best, record = now[0], state["record"]
        if fixed and iteration % 4 == 3:
            score = np.concatenate([judge(now[0], batch) for batch in training_task.held_out]).mean()
            best, record = (best, score) if score > record else (state["best"], record)
        elif fixed and iteration > 3:
            best = state["best"]
        metrics = {"loss": np.median(losses), "score": -np.median(losses)} | pace.record()
        return {"now": now, "best": best, "record": np.float32(record)}, metrics

    start = {"now": (weights, compiled_32(muon.init)(weights)), "best": weights, "record": np.float32(-np.inf)}
    state, history = loop.train(
        jax.tree.map(np.asarray, start),
        step,
        iterations,
        identity=identity,
        checkpoint=checkpoint,
        label=label,
        verbose=verbose,
        done=pace.done,
    )
    return jax.device_put(state["best"]), len(history) * TEAM * UPDATES, pace.reason
