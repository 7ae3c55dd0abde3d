"""Learning a helper's embedding from recorded trajectories, by predicting goals or actions."""

from typing import Any

import jax
import numpy as np

from cogfit.assist.helping import HelpTask, Watched
from cogfit.assist.networks import EMBEDDING, Embedder, crossed, crossed_size, layers
from cogfit.assist.runs import Run
from cogfit.assist.trajectories import Trajectories
from cogfit.errors import DataError
from cogfit.learning.supervised import Lesson

FEWEST_AGENTS, BATCH, MOST_HELD_OUT, MOST_PREDICTED = 10, 128, 2048, 4
UPDATES = {"goals": 1600, "actions": 3200}


def encoded(task: HelpTask, watched: Watched) -> tuple[jax.Array, jax.Array]:
    """What an `Embedder` takes."""
    return jax.vmap(jax.vmap(task.observe))(watched.states), jax.nn.one_hot(watched.actions, len(task.actions))


def pretrain(task: HelpTask, embedder: Embedder, method: str, recorded: Trajectories, run: Run) -> Embedder:
    """Actions are predicted in episodes other than those embedded, so the embedding must hold what the agent keeps."""
    predicted = MOST_PREDICTED * (method == "actions")
    usable = np.flatnonzero(recorded.counts > bool(predicted))
    if len(usable) < FEWEST_AGENTS:
        raise DataError(
            f"Pre-training needs at least {FEWEST_AGENTS} agents{' with two episodes or more' * bool(predicted)}, "
            f"and the table has {len(usable)}."
        )
    rng = run.rng
    held, rest = np.split(rng.permutation(usable), [min(MOST_HELD_OUT, len(usable) // 5)])

    def batch(rng: np.random.Generator, agents: np.ndarray) -> Any:
        counts = recorded.counts[agents, None]
        watched = np.minimum(task.episodes, counts - bool(predicted))
        places = np.arange(task.episodes), watched + np.arange(predicted)
        start = rng.integers(counts)
        seen, unseen = (
            recorded.episodes(agents, np.where(place < end, (start + place) % counts, counts))
            for place, end in zip(places, (watched, counts), strict=True)
        )
        return seen, unseen if recorded.goals is None else recorded.goals[agents]

    def score(weights: Any, example: Any) -> jax.Array:
        embedding = weights[0](*encoded(task, example[0]))
        if not predicted:
            return jax.nn.log_softmax(4 * weights[1](embedding))[example[1]]
        features, actions = encoded(task, example[1])
        logits = jax.vmap(jax.vmap(lambda it: weights[1](crossed(it, embedding))))(features)
        return (jax.nn.log_softmax(logits) * actions).sum() / actions.sum()

    sizes = (
        [crossed_size(task.features, EMBEDDING), 64, len(task.actions)] if predicted else [EMBEDDING, len(task.goals)]
    )
    lesson = Lesson(
        jax.vmap(score, (None, 0)),
        lambda rng, count: [batch(rng, rng.choice(rest, BATCH)) for _ in range(count)],
        [batch(rng, np.resize(held, MOST_HELD_OUT))],
        UPDATES[method],
    )
    weights = embedder, layers(run.rng, sizes, 0.5)
    return run.study(weights, lesson, f"Learning to predict {method}")[0]
