"""Learning a helper's embedding from recorded trajectories, by predicting goals or actions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cogfit.assist.helping import HelpTask, Watched
from cogfit.assist.networks import EMBEDDING, Embedder, crossed, crossed_size
from cogfit.assist.runs import Run
from cogfit.assist.trajectories import Trajectories
from cogfit.errors import DataError
from cogfit.learning.networks import Perceptron
from cogfit.learning.supervised import TrainingTask
from cogfit.model.batching import compiled_32

FEWEST_AGENTS, BATCH, MOST_HELD_OUT, MOST_PREDICTED = 10, 128, 2048, 4
UPDATES = {"goals": 3200, "actions": 4800}


def encoded(task: HelpTask, watched: Watched) -> tuple[jax.Array, jax.Array]:
    """What an `Embedder` takes, from steps shaped (..., episodes, steps)."""
    states, actions = jax.tree.map(jnp.ravel, watched)
    parts = jax.vmap(task.observe)(states), jax.nn.one_hot(actions, len(task.actions))
    features, chosen = (it.reshape(*watched.actions.shape[:-2], -1, it.shape[-1]) for it in parts)
    return features, chosen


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
        points = weights[0](*encoded(task, example[0]))
        if not predicted:
            return -optax.softmax_cross_entropy_with_integer_labels(4 * weights[1].of_rows(points), example[1])
        features, actions = encoded(task, example[1])
        logits = weights[1].of_rows(crossed(features, jnp.repeat(points[:, None], actions.shape[1], axis=1)))
        return (jax.nn.log_softmax(logits) * actions).sum(axis=(1, 2)) / actions.sum(axis=(1, 2))

    sizes = (
        [crossed_size(task.features, EMBEDDING), 64, len(task.actions)] if predicted else [EMBEDDING, len(task.goals)]
    )
    training_task = TrainingTask(
        score,
        lambda rng, count: [batch(rng, rng.choice(rest, BATCH)) for _ in range(count)],
        [batch(rng, np.resize(held, MOST_HELD_OUT))],
        UPDATES[method],
        rate=0.02,
        decay=0.02,
    )
    weights = embedder, Perceptron.untrained(run.rng, sizes, 0.5)
    embedder = run.study(weights, training_task, f"Learning to predict {method}")[0]
    points = compiled_32(lambda seen: embedder(*encoded(task, seen)))(batch(rng, rng.choice(usable, 2048))[0])
    return embedder.spread_out(np.asarray(points))
