from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special

import cogfit
from baselines.benchmarks import tiger
from cogfit.learning.actions import Mixed
from cogfit.rational.action_space import ActionSpace
from cogfit.rational.levelling import Annealing, Tally
from tests import toys


def test_numpy_draws_mixed_actions_by_their_probabilities():
    head, count = Mixed((3, 2), (0.0,), (1.0,)), 20_000
    output = head.masked(np.array([0.5, 9.0, -0.5, 0.0, 1.0, 0.3, 0.0]), np.array([1, 0, 1, 1, 1], bool))
    uniforms = np.random.default_rng(0).random((count, head.features))
    raw = head.likeliest(head.perturbed(np.tile(output, (count, 1)), uniforms))
    sd = np.exp(-6 * special.expit(-2))
    np.testing.assert_allclose((raw[:, :2] == 0).mean(axis=0), special.expit([1, -1]), atol=4 * 0.5 / count**0.5)
    np.testing.assert_allclose([raw[:, 2].mean(), raw[:, 2].std()], [0.3, sd], atol=4 * sd / count**0.5)
    assert not (raw[:, 0] == 1).any()


def test_a_mask_may_be_flat_or_follow_the_actions():
    space = ActionSpace({"speed": cogfit.Real(0, 1), "keys": [cogfit.Choice(["a", "b", "c"]), cogfit.Binary()]})
    for answer in ([1, 1, 1, 0, 1], {"keys": [None, [False, True]]}):
        assert space.mask(answer, np).tolist() == [True, True, True, False, True]
    for answer, phrase in (({"key": [1, 0]}, "part for action.key,"), ([1, 0], "each of 5 options")):
        with pytest.raises(cogfit.ModelError, match=phrase):
            space.mask(answer, np)


def test_returns_are_discounted_across_rollouts():
    tally, first = Tally.empty(1).after(np.array([[1.0], [1.0], [4.0]]), np.array([[0], [1], [0]], bool), 0.5)
    _, second = tally.after(np.array([[2.0]]), np.array([[True]]), 0.5)
    assert (first["sum"], second["sum"]) == (1.5, 5.0)


@pytest.mark.parametrize(
    ("curve", "stop_early", "stops"),
    [
        (lambda step: 1 - np.exp(-step / 30), True, True),
        (lambda step: 1 - np.exp(-step / 30), False, False),
        (lambda step: step / 600, True, False),
        (lambda step: 0.0, True, False),
    ],
)
def test_training_stops_only_once_a_return_that_rose_has_levelled_off(curve, stop_early, stops):
    annealing, history, rates = Annealing(600, 0.0, stop_early), [], []
    while annealing.done(history) < 1:
        mean = curve(len(history))
        rates.append(annealing.remaining(len(history)))
        history.append({"episodes": 5000, "sum": 5000 * mean, "squares": 5000 * (mean**2 + 0.25)})
    assert (len(history) < 600) == stops and (np.diff(rates) < 0).all() and 0 < rates[-1] < 0.01
    if stops:
        assert curve(annealing.turn) > 0.99
        resumed = Annealing(600, 0.0, stop_early)
        assert resumed.done(history[:-1]) < 1 and resumed.remaining(len(history) - 1) == rates[-1]


@pytest.mark.slow
@pytest.mark.parametrize("memory", [True, False])
def test_only_a_policy_with_memory_comes_near_the_tiger_problems_optimum(memory):
    task = replace(tiger.TASK, memory=memory)
    policy = task.train(steps=600_000 if memory else 150_000, hidden=(32, 32), points=0, verbose=False)
    mean, error = tiger.mean_return(task, policy, 40_000)
    bound = np.mean([(tiger.optimum if memory else tiger.bound_without_memory)(cost) for cost in tiger.COSTS])
    assert bound - 0.03 - 4 * error < mean < bound + 4 * error


def pack(key, state, action, params, design):
    """The best box is the largest one in stock, the best bag is 7, and the best weight is the person's `strength`."""
    box, bag = action["choices"]
    reward = 0.2 * box + 0.2 * (bag == 7) - (action["weight"] - params["strength"]) ** 2
    return state | {"box": box, "bag": bag}, reward, True


PACKING = cogfit.Pomdp(
    reset=lambda key, params, design: {"stock": jax.random.randint(key, (), 0, 3), "box": 0, "bag": 5},
    step=pack,
    observe=lambda state, params, design: jnp.zeros(1),
    outcome=lambda state, params, design: {"box": state["box"]},
    actions={
        "weight": cogfit.Real(0, 2),
        "choices": [cogfit.Choice(["small", "medium", "large"]), cogfit.Integer(5, 8)],
    },
    action_mask=lambda state, params, design: {"choices": [jnp.arange(3) <= state["stock"], None]},
    max_steps=1,
    decisive=True,
    priors={"strength": dist.Uniform(0.2, 1.8)},
    outcomes={"box": cogfit.Integer(0, 2)},
)
BRIEF = cogfit.Ppo(steps=10**8, hidden=(32,), environments=256, horizon=4, learning_rate=0.005, entropy=0.01)


@pytest.mark.slow
def test_mixed_masked_actions_are_learned_and_training_stops_by_itself():
    policy = PACKING.train(BRIEF, stop_early=True, verbose=False)
    assert policy.training["steps"] < 10**6 and not policy.warnings
    # The best return is 0.4 for everyone, and each mean has a standard error of 0.004.
    np.testing.assert_allclose(policy.points[["general", "alone"]], 0.4, atol=0.025)
    table = PACKING.episodes(policy, count=200)
    first = table.query("step == 0")
    assert first["action.choices[0]"].tolist() == [["small", "medium", "large"][n] for n in first["state.stock"]]
    assert (first["action.choices[1]"] == 7).all() and (first["action.weight"] - first["strength"]).abs().mean() < 0.06
    assert table.query("step == 1")["state.box"].tolist() == first["state.stock"].tolist()


@pytest.mark.slow
def test_a_policy_that_falls_short_of_single_peoples_is_reported_with_every_fit():
    blind = replace(PACKING, policy_inputs=[])
    with toys.warns("policy_falls_short"):
        policy = blind.train(BRIEF, steps=100_000, verbose=False)
    assert [caveat.code for caveat in blind.model(policy).caveats] == ["policy_falls_short"]
