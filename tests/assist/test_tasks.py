"""The tasks and their exact players, against searches and sums that share no code with them."""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

import cogfit
from cogfit import assist
from cogfit.assist.sampling import many
from cogfit.assist.tasks.grids import MOVES, distinct


def test_distinct_cells_are_every_arrangement_once():
    draws = np.array(list(itertools.product(*[(np.arange(n) + 0.5) / n for n in (5, 4, 3)])))
    assert sorted(map(tuple, np.transpose(distinct(draws.T, 5)))) == list(itertools.permutations(range(5), 3))


def walked(state, goal, opened):
    """Each square's distance to a goal, by breadth-first search."""

    def free(x, y):
        across, along = (x, y) if state["upright"] else (y, x)
        way = across != state["wall"] or along == state["gap"] or (opened and along == state["door"])
        return 0 <= min(x, y) <= max(x, y) < 7 and way

    found = {(state[f"{goal}_x"], state[f"{goal}_y"]): 0}
    queue = list(found)
    for x, y in queue:
        for square in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            if free(*square) and square not in found:
                found[square] = found[x, y] + 1
                queue.append(square)
    return found


def test_the_shortcut_agent_takes_shortest_paths_and_pays_for_them():
    task = assist.shortcut()
    cases, moves = task.cases(300, np.random.default_rng(0)), set()
    for index, goal in enumerate(task.goals[it] for it in cases.goal):
        state = {name: int(it[index]) for name, it in cases.state.items()}
        assert state["gap"] in (0, 6) and state["door"] != state["gap"] and 0 < state["wall"] < 6
        lengths = [walked(state, goal, opened)[state["x"], state["y"]] for opened in (False, True)]
        assert list(cases.payoffs[index]) == [-lengths[0], -lengths[1] - 0.5]
        for step in range(2):
            state = {name: int(it[index, 0, step]) for name, it in cases.watched.states.items()}
            distances, (dx, dy) = walked(state, goal, False), MOVES[cases.watched.actions[index, 0, step]]
            assert distances[state["x"] + dx, state["y"] + dy] == max(distances[state["x"], state["y"]] - 1, 0)
            moves.add((dx, dy))
    assert len(moves) == 5


def test_the_bayesian_observers_probabilities_come_true(toolbar):
    cases = toolbar.cases(20_000, np.random.default_rng(0))
    beliefs = many(lambda _, watched: toolbar.posterior(watched))(20_000, np.random.default_rng(0), cases.watched)
    for low, high in itertools.pairwise([0, 0.05, 0.3, 0.7, 0.95, 1]):
        said, true = (it[(low < beliefs[:, 0]) & (beliefs[:, 0] <= high)] for it in (beliefs[:, 0], cases.goal == 0))
        assert len(said) > 500
        assert abs(true.sum() - said.sum()) < 3.5 * np.sqrt((said * (1 - said)).sum())


def test_the_dirichlet_player_earns_what_a_sum_over_all_counts_says():
    expected = 0.0
    for seen in range(4):
        for counts in (it for it in itertools.product(range(seen + 1), repeat=4) if sum(it) == seen):
            chance = stats.dirichlet_multinomial.pmf(counts, [0.3] * 4, seen) if seen else 1.0
            expected += chance * max(0.1, 1.5 * (max(counts) + 0.3) / (seen + 1.2) - 0.5)
    found = assist.compare(assist.matrix_game(0.3, 4), ["safe", "bayes"], workers=1, verbose=False).summary()
    assert found.loc["safe", "value"] == pytest.approx(0.4)
    assert abs(found.loc["bayes", "value"] - expected) < 3.5 * found.loc["bayes", "se"] < 0.07


def test_the_subgoal_plans_are_the_shortest_that_a_search_of_the_game_finds():
    size, game = 4, assist.subgoals(4)
    shape = (size,) * 4 + (2,) * 4
    every = np.indices(shape).reshape(8, -1).T

    @jax.jit
    def following(state):
        def one(row, ours, theirs):
            own = state | {"players": row[:4].reshape(2, 2), "left": row[4:] > 0}
            after, _, over = game.step(None, own, ours, theirs)
            where = jnp.ravel_multi_index(tuple(jnp.append(after["players"], after["left"])), shape, mode="clip")
            return jnp.where(over, len(every), where)

        pairs = np.indices((5, 5)).reshape(2, -1)
        return jax.vmap(jax.vmap(one, (None, 0, 0)), (0, None, None))(every, *pairs)

    def planned(key):
        return (state := game.reset(key)), game.bounds["optimal"](state)[0], game.bounds["alone"](state)[0]

    states, together, alone = many(planned)(40, np.random.default_rng(0))
    for index in range(40):
        state = {name: it[index] for name, it in states.items()}
        edges, start = np.asarray(following(state)), np.append(state["players"], state["left"])
        sources = np.arange(edges.size, dtype=np.int32) // 25  # SciPy 1.14 searches with 32-bit indices only
        graph = sparse.coo_array((np.ones(edges.size), (sources, edges.ravel())), (4097, 4097))
        assert (
            together[index] == sparse.csgraph.dijkstra(graph, True, np.ravel_multi_index(start, shape), False, True)[-1]
        )
        tours = ([state["players"][0], *it, state["final"]] for it in itertools.permutations(state["subgoals"]))
        assert alone[index] == min(abs(np.diff(it, axis=0)).sum() for it in tours)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reset": lambda key: jnp.zeros(3)}, "dict of single numbers"),
        ({"reset": lambda key: {"Step": 1}}, "cannot hold Step"),
        ({"observe": lambda state: state["text"]}, "observe must return a vector"),
        ({"observe": lambda state: state["txt"]}, "observe failed: KeyError"),
        ({"observe": lambda state: jnp.log(-state["text"])[None]}, "observe gave NaN"),
        ({"behave": lambda state, goal: jnp.ones(2)}, "3 probabilities"),
        ({"behave": lambda state, goal: jnp.ones(3)}, "add up to 1"),
        ({"payoff": lambda state, goal, option: 1 if goal else 0}, "jnp.where for if"),
        ({"move": lambda key, state, action: {}}, "whole state"),
        (
            {
                "reset": lambda key: dict.fromkeys(("text", "tables", "figures"), 1),
                "move": lambda _, it, __: it | {"text": 0.4},
            },
            r"state\['text'\] is int32",
        ),
        ({"options": ["same", "same"]}, "different names"),
        ({"steps": 1000}, "steps must be"),
    ],
)
def test_a_mistake_in_a_help_task_is_named_before_training(toolbar, change, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        assist.train(replace(toolbar, **change), "told")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": lambda key, state, ours, theirs: (state, 0.0)}, "three things"),
        ({"step": lambda key, state, ours, theirs: ({}, 0.0, False)}, "names and shapes"),
        ({"step": lambda key, state, ours, theirs: (state, jnp.nan, False)}, "NaN"),
        ({"step": lambda key, state, ours, theirs: (state | {"ours": 0.4}, 0.0, False)}, "would be rounded"),
        ({"rules": {"fifth": lambda state: 5}}, "'fifth' must give a whole number from 0 to 4"),
        ({"bounds": {"best": lambda state: 3.0}}, "a length and a return"),
        ({"partners": assist.Partners(lambda key: jnp.ones(1), lambda *_: 0, {"shy": [1, 0]})}, "level 'shy'"),
        ({"partners": None}, "Self-play needs"),
        ({"partners": assist.Partners(lambda key: jnp.ones(1), lambda *_: jnp.int32(4))}, "from 0 to 3"),
    ],
)
def test_a_mistake_in_a_game_is_named_before_training(change, message):
    plain = {"partners": assist.Partners(lambda key: jnp.ones(1), lambda *_: jnp.int32(0))}
    with pytest.raises(cogfit.ModelError, match=message):
        assist.train(replace(assist.matrix_game(), **plain | change))
