"""Is this the task that a policy was trained for? It is if some stored people's episodes go as they did."""

from typing import Any

import jax
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import StorageError, listed
from cogfit.model.batching import same_random_numbers
from cogfit.model.priors import Params, scalars
from cogfit.rational.playing import Played, Player
from cogfit.rational.policy import UserPolicy
from cogfit.storage.archive import Arrays, part_of

TOLERATED_CUT = 0.01


def record(player: Player, people: Params, played: Played) -> Arrays:
    """Return what a policy stores of episodes that were played with seed 0."""
    parts = {
        "person": people,
        "episode": _measures(played),
        "design": {} if player.library == "jax" else played.designs,
    }
    return {f"{part}/{name}": values for part, arrays in parts.items() for name, values in arrays.items()}


def check(policy: UserPolicy, player: Player) -> list[Diagnostic]:
    """Refuse a task other than the one trained on. Return what a fit of it should be warned of."""
    people, designs, then = (part_of(policy.replay, part) for part in ("person/", "design/", "episode/"))
    model, task, training, head = player.declared, player.task, policy.training, policy.strategy.actor.head
    if player.library not in training:
        raise StorageError("This policy was trained for another task: one is in JAX and the other is Gymnasium's.")
    if set(people) != {*model.priors, *model.fixed}:
        raise StorageError(f"This policy was trained for another task, with parameters {listed(people)}.")
    if player.library != "jax" and set(designs) != set(model.designs):
        raise StorageError(f"This policy was trained for another task, with designs {listed(designs)}.")
    rules = {
        "the actions": (player.space.head, head.actions),
        "the discount": (task.discount, training["discount"]),
        "deadline": (task.deadline, training["deadline"]),
        "decisive": (task.decisive, policy.decisive),
        "memory": (task.memory_size, policy.strategy.memory_size),
    }
    if changed := [name for name, (now, earlier) in rules.items() if now != earlier]:
        raise StorageError(f"This policy was trained for another task, which differs in {listed(changed)}.")
    played = player.sample(policy.strategy, people, 0, designs or None)
    version = training[player.library]
    repeatable = same_random_numbers(version) if player.library == "jax" else _same_generators(training)
    for name, now in _measures(played).items():
        earlier = then[name]
        if repeatable:
            same = np.isclose(now, earlier, rtol=1e-3, atol=1e-3 * earlier.std()).mean() > player.agreement
        else:
            # Other random numbers leave only the averages to compare.
            error = np.sqrt((now.var() + earlier.var()) / len(now))
            same = abs(now.mean() - earlier.mean()) <= 5 * error + 1e-4 * abs(earlier.mean())
        if not same:
            raise StorageError(
                "The task has changed since this policy was trained: the same people's episodes now go "
                "differently. Train a new policy, or delete the file to have one trained."
            )
    return [*policy.warnings, *cut_episodes(player, people, played)]


def cut_episodes(player: Player, people: Params, played: Played) -> list[Diagnostic]:
    """Return a warning if a limit that is not part of the task ends many episodes, and say for whom."""
    cut = played.cut
    if player.task.deadline or cut.mean() <= TOLERATED_CUT:
        return []
    leanings = {}
    for name, values in (scalars(people) | played.designs).items():
        high = values > np.median(values) if (values > np.median(values)).any() else values > values.min()
        if high.any() and not cut.all():
            leanings[name] = np.corrcoef(high, cut)[0, 1] * np.sqrt(len(cut))
    named = [f"{name} is {'high' if z > 0 else 'low'}" for name, z in leanings.items() if abs(z) > 3.5]
    where = f", mostly where {' or '.join(named)}" if named else ""
    at_max_steps = (played.steps[cut] >= player.task.max_steps).all()
    limit = f"max_steps={player.task.max_steps}" if at_max_steps else "The environment's own step limit"
    return [Diagnostic("step_limit", limit=limit, cut=cut.sum(), episodes=len(cut), where=where)]


def random_numbers(player: Player) -> dict[str, object]:
    """Return what a policy records of the source of its task's random numbers."""
    if player.library == "jax":
        return {"jax": jax.__version__}
    return {"numpy": np.__version__, "draws": _draws()}


def _same_generators(training: dict[str, object]) -> bool:
    """NumPy may change a distribution's algorithm in any release, though it seldom does."""
    return training["numpy"] == np.__version__ or np.allclose(np.asarray(training["draws"]), _draws())


def _draws() -> list[float]:
    """A draw from each common distribution, in turn."""
    rng = np.random.default_rng(0)
    draws: list[Any] = [
        rng.random(),
        rng.integers(1000),
        rng.normal(),
        rng.lognormal(),
        rng.exponential(),
        rng.gamma(2.0),
    ]
    draws += [rng.beta(2.0, 3.0), rng.poisson(4.0), rng.binomial(9, 0.3), rng.choice(9), rng.permutation(9)[0]]
    return [float(draw) for draw in [*draws, rng.random()]]


def _measures(played: Played) -> dict[str, np.ndarray]:
    measures = {"return": played.returns, "steps": played.steps, "observed": played.observed}
    return {name: np.asarray(values, float) for name, values in measures.items()}
