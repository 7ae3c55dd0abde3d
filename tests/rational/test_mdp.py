from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import cogfit
from baselines.benchmarks.policies import exact_return
from cogfit.catalog import grid


def policy_iteration(transitions, rewards, terminals, discount):
    """Optimal values and the policy with ties shared, by solving linear systems."""
    transitions = transitions.copy()
    transitions[terminals] = 0
    states, choice = np.arange(len(transitions)), np.zeros(len(transitions), int)
    expected = (transitions * rewards).sum(axis=2)
    for _ in range(200):
        values = np.linalg.solve(np.eye(len(states)) - discount * transitions[states, choice], expected[states, choice])
        q = expected + discount * transitions @ values
        choice = np.where(q.max(axis=1) > q[states, choice] + 1e-13, q.argmax(axis=1), choice)
    best = q > q.max(axis=1, keepdims=True) - 1e-6 * abs(expected).max()
    return values, best / best.sum(axis=1, keepdims=True)


def board(size, weights, layout):
    """The grid world's dense tables, built from its description."""
    transitions = np.zeros((size * size, 4, size * size))
    for row, column, action, taken in np.ndindex(size, size, 4, 4):
        down, right = [(-1, 0), (1, 0), (0, -1), (0, 1)][taken]
        inside = 0 <= row + down < size and 0 <= column + right < size
        arrival = (row + down * inside) * size + column + right * inside
        transitions[row * size + column, action, arrival] += 0.95 * (action == taken) + 0.05 / 4
    rewards = np.tensordot(weights, grid.walls(size, len(weights), layout), 1).ravel() - 0.05
    rewards[size * size // 2] += 1
    return transitions, rewards


def solved(task, **params):
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, task.solve(params))


@pytest.mark.parametrize(("weights", "layout"), [([-0.33, -0.67], 0), ([-0.9, -0.1], 3)])
def test_the_likelihood_equals_the_sum_over_every_path(weights, layout):
    transitions, rewards = board(3, weights, layout)
    moves = np.einsum("sa,sat->st", policy_iteration(transitions, rewards, [4], 0.98)[1], transitions)
    truth = Counter()

    def walk(start, state, length, chance):
        if state == 4 or length == 9:
            truth[start, length, int(state != 4)] += chance
            return
        for following in np.flatnonzero(moves[state]):
            walk(start, following, length + 1, chance * moves[state, following])

    starts = [0, 1, 2, 3, 5, 6, 7, 8]
    for start in starts:
        walk(start, start, 0, 1.0)
    cases = np.array([(start, length, end) for start in starts for length in range(1, 10) for end in (0, 1)])
    model = cogfit.catalog.grid_world(3, 2, layout)
    schedule = model.schedule(model.random_designs(len(cases)).assign(start=cases[:, 0]))
    found = model.score({"weights": np.array([weights])}, schedule, {"length": cases[:, 1], "end": cases[:, 2]})
    np.testing.assert_allclose(np.exp(found[0]), [truth[tuple(case)] for case in cases], rtol=1e-10)


def test_value_iteration_is_right_where_some_states_never_finish():
    weights = [-1.0, -0.9, -0.95]
    values, policy = policy_iteration(*board(15, weights, 1), [112], 0.98)
    solution = solved(grid.task(15, 3, 1), weights=np.array(weights))
    assert (values < -2.4).any()
    np.testing.assert_allclose(solution.values, values, atol=3e-7)
    assert np.isclose(solution.policy, policy)[np.arange(225) != 112].mean() > 0.99


@pytest.mark.parametrize("shape", [(12,), (12, 3), (12, 3, 12)])
@pytest.mark.parametrize("sparse", [True, False])
def test_a_users_own_tables(shape, sparse):
    rng = np.random.default_rng(0)
    transitions = (
        rng.dirichlet(np.full(12, 0.3), (12, 3)) * (rng.random((12, 1, 12)) < 0.3 if sparse else 1)
        + 0.01 * np.eye(12)[:, None]
    )
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=shape)
    task = cogfit.Mdp(
        transitions=transitions if sparse else lambda params: transitions,
        rewards=lambda params: params["gain"] * jnp.asarray(rewards),
        starts=[0, 1],
        terminals={"win": 10, "lose": 11},
        max_steps=6,
        discount=0.9,
        priors={"gain": dist.Uniform(1.0, 3.0)},
    )
    values, _ = policy_iteration(transitions, 2 * (rewards[..., None] if len(shape) == 2 else rewards), [10, 11], 0.9)
    solution = solved(task, gain=2.0)
    np.testing.assert_allclose(solution.values, values, atol=1e-5)
    table = task.model().simulate({"gain": 2.0}, designs={"start": [0] * 20_000})
    counts = (
        table.value_counts(["length", "end"])
        .unstack()
        .reindex(index=range(1, 7), columns=["win", "lose", "limit"])
        .fillna(0)
        .to_numpy()
    )
    chances = solution.endings[:, :, 0]
    assert chances.sum() == pytest.approx(1) and not counts[chances == 0].any()
    assert (abs(counts - 20_000 * chances) <= 4 * stats.binom.std(20_000, chances.clip(0, 1)) + 2).all()


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"transitions": np.full((2, 1, 2), 0.4)}, r"transitions\[0, 0\] .* sum to 0.8"),
        ({"transitions": np.eye(2)}, "must be shaped"),
        ({"rewards": np.zeros(3)}, "rewards must be finite, with shape"),
        ({"starts": [2]}, "from 0 to 1"),
        ({"starts": [1]}, "must differ"),
        ({"discount": 1.0}, "below 1"),
    ],
)
def test_a_mistake_in_an_mdp_is_explained(changes, phrase):
    sound = {
        "transitions": np.full((2, 1, 2), 0.5),
        "rewards": np.zeros(2),
        "starts": [0],
        "terminals": [1],
        "max_steps": 5,
        "priors": {},
    }
    with pytest.raises(cogfit.ModelError, match=phrase):
        cogfit.Mdp(**sound | changes)


@pytest.mark.slow
def test_ppo_closes_the_gap_to_value_iteration():
    task = grid.task(5)
    policy = task.as_pomdp().train(cogfit.Ppo(steps=600_000, hidden=(64, 64)), verbose=False)
    shares = []
    for weights in ([-0.33, -0.67], [-0.9, -0.1], [-0.1, -0.2]):
        params = {"weights": np.array(weights)}
        random, optimal = (
            exact_return(task, params, table) for table in (np.full((25, 4), 0.25), solved(task, **params).policy)
        )
        shares.append((task.as_pomdp().returns(policy, params).mean() - random) / (optimal - random))
    assert 0.97 < np.mean(shares) < 1.01
