"""Running one contestant on the episodes that all of them meet. Results are arrays, so that a journal can keep them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from cogfit.assist.game import Game, Moment, Partners
from cogfit.assist.helper import WATCHING, Helper
from cogfit.assist.helping import Case, HelpTask
from cogfit.assist.networks import MEMORY
from cogfit.assist.population import LEVELS
from cogfit.assist.sampling import AT_ONCE, many
from cogfit.assist.teammate import Teammate
from cogfit.learning.networks import to_arrays
from cogfit.storage.archive import Arrays

NEIGHBOURS, POINTS_KEPT = 15, 1000
EXACT = "bayes", "optimal"
Results = Mapping[str, list[Arrays]]
"""By contestant, one result a training seed."""


def levels_of(task: Any) -> list[str]:
    """The partners that are scored apart."""
    return [""] if not isinstance(task, Game) else [*(task.partners.levels if task.partners else LEVELS)] or [""]


def untrained_methods(task: HelpTask | Game) -> tuple[str, ...]:
    """The contestants that need no training."""
    return (*task.options, *EXACT) if isinstance(task, HelpTask) else (*task.rules, *task.bounds)


def _same(seed: int, stream: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, 3, stream])


def score_helper(task: HelpTask, who: Helper | str, seed: int, episodes: int) -> Arrays:
    """`score/...` is shaped (1, episodes). `shown/...` is the first case in which the choice matters most."""

    def choice(case: Case) -> tuple[jax.Array, Any]:
        if isinstance(who, Helper):
            code = who.code(case)
            return who.option(case.state, code), code if who.method in WATCHING else None
        if who in task.options:
            return jnp.int32(task.options.index(who)), None
        belief = task.posterior(case.watched) if who == "bayes" else jax.nn.one_hot(case.goal, len(task.goals))
        return task.best_option(case.state, belief), belief if who == "bayes" else None

    cases: Any = task.cases(episodes, _same(seed))
    goals, _, states, payoffs = cases
    options, codes = many(lambda _, case: choice(case))(episodes, _same(seed), cases)
    returns, best = payoffs[np.arange(episodes), options], payoffs.max(axis=1)
    found = {"score/return": returns[None], "score/best_choice": np.isclose(returns, best)[None]}
    if who == "bayes":
        found["score/goal_accuracy"] = (codes.argmax(axis=1) == goals)[None]
    elif isinstance(who, Helper) and who.method in WATCHING:
        found["score/goal_accuracy"] = read_off(codes, goals)[None]
        found |= {"points": codes[:POINTS_KEPT], "goals": goals[:POINTS_KEPT]}
    shown = int(np.ptp(payoffs[:20], axis=1).argmax())
    found |= {f"shown/{name}": values[shown] for name, values in states.items()}
    return found | {"goal": goals[shown], "option": options[shown]}


def read_off(points: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Whether the nearest neighbours in the other half of the agents vote for each agent's goal."""
    halves, right = np.array_split(np.arange(len(goals)), 2), np.zeros(len(goals), bool)
    for known, asked in (halves, halves[::-1]):
        nearest = KDTree(points[known]).query(points[asked], range(1, min(NEIGHBOURS, len(known)) + 1))[1]
        votes = (goals[known][nearest][..., None] == np.arange(goals.max() + 1)).sum(axis=1)
        right[asked] = votes.argmax(axis=1) == goals[asked]
    return right


def score_player(game: Game, who: Teammate | str, partners: Partners, seed: int, episodes: int) -> Arrays:
    """`score/...` is shaped (levels, episodes). `shown/...` holds the first episode's states at each level."""
    levels = [np.tile(np.asarray(it, np.float32), (episodes, 1)) for it in partners.levels.values()]
    levels = levels or [partners.sample(episodes, _same(seed, 1))]
    if isinstance(who, str) and who in game.bounds:
        length, total = many(lambda key: game.bounds[who](game.reset(key)))(episodes, _same(seed))
        return {f"score/{n}": np.tile(it, (len(levels), 1)) for n, it in (("length", length), ("return", total))}

    def by_rule(memory: Any, key: jax.Array, moment: Moment) -> Any:
        return memory, game.rules[str(who)](moment.state), None

    def one(key: jax.Array, kind: jax.Array) -> Any:
        player: Any = who.player if isinstance(who, Teammate) else by_rule
        played = game.play(key, player, jnp.zeros(MEMORY), partners, kind)
        length = played.live.sum()
        scores = {"return": played.rewards.sum(), "length": length, "finished": played.finished[-1]}
        scores["last_reward"] = played.rewards[length - 1]
        if isinstance(who, Teammate) and who.method == "conditioned":
            scores["type_error"] = ((played.notes[length - 1] - kind) ** 2).sum()
        return scores, played.states

    play, results, shown = many(one), [], []
    for kinds in levels:
        rng, parts = _same(seed), []
        # In parts, since every state of every episode would fill the memory.
        for start in range(0, episodes, AT_ONCE):
            scores, states = play(len(some := kinds[start : start + AT_ONCE]), rng, some)
            parts.append(scores)
            shown += [] if start else [jax.tree.map(lambda it: it[0], states)]
        results.append({name: np.concatenate([it[name] for it in parts]) for name in parts[0]})
    found = {f"score/{name}": np.array([it[name] for it in results]) for name in results[0]}
    return found | {f"shown/{n}": it for n, it in to_arrays(jax.tree.map(lambda *it: np.array(it), *shown)).items()}
