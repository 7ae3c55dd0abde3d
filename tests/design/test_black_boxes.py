"""Black boxes in design: in batches and on workers. And learners' sessions of several blocks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit.design.sessions import Sessions
from cogfit.model.batching import compiled_32
from cogfit.simulation.batches import Batches
from cogfit.simulation.stepping import Stepper
from tests import toys

PEOPLE = 12
MEANS, SIDES = np.arange(PEOPLE, dtype="f"), np.arange(PEOPLE, dtype="i") % 2


def box(level):
    """Its `y` is `level(mu)`, to the side that the design names, with hardly any noise."""

    def simulator(rng, params, designs):
        sign = np.where(designs["side"] == "right", 1, -1)
        y = sign * level(params["mu"]) * params["gain"] + 1e-3 * rng.standard_normal(len(sign))
        return {"y": y, "said": designs["side"], "pair": np.stack([y, -y], axis=-1)}

    sides = cogfit.Choice(["left", "right"])
    return cogfit.BlackBox(
        simulator,
        priors={"mu": dist.Uniform(0, 4)},
        fixed={"gain": 2.0},
        designs={"side": sides},
        outcomes={"y": cogfit.Real(), "said": sides, "pair": cogfit.Vector(cogfit.Real(), 2)},
        independent_trials=True,
    )


def answers(batches):
    stepper = Stepper(batches.model, batches=batches)

    def respond():
        people = jax.vmap(stepper.start)({"mu": MEANS})
        return jax.vmap(stepper.respond)(jax.random.split(jax.random.key(0), PEOPLE), people, {"side": SIDES})

    return jax.tree.map(np.asarray, compiled_32(respond)())


def unless_five(mu):
    if np.any(mu == 5):
        raise ValueError("five")
    return mu


@pytest.mark.parametrize(
    ("level", "broadcasts"), [(np.abs, True), (unless_five, True), (math.fabs, False), (np.mean, False)]
)
def test_each_person_of_a_batch_gets_their_own_answer_and_a_failure_is_theirs_alone(level, broadcasts):
    batches = Batches.quickest(box(level), 1)
    outcome, valid = answers(batches)
    assert batches.broadcasts == broadcasts
    assert valid.tolist() == [level is not unless_five or mean != 5 for mean in MEANS]
    assert outcome["y"][valid] == pytest.approx((2 * MEANS * (2 * SIDES - 1))[valid], abs=0.01)
    assert (outcome["said"] == SIDES)[valid].all() and (outcome["pair[1]"] == -outcome["y"])[valid].all()


@pytest.mark.slow
def test_workers_give_the_same_answers():
    model = box(math.fabs)
    assert np.array_equal(*(answers(Batches(model, workers=it))[0]["y"] for it in (1, 2)))


def counter():
    """Its outcome shows how many trials of the block have gone before."""
    return cogfit.Model(
        lambda key, params, design, count: {
            "y": 10.0 * count + design["x"] * params["a"] + 0.1 * jax.random.normal(key)
        },
        priors={"a": dist.Uniform(0, 1)},
        designs={"x": cogfit.Real(0, 1)},
        outcomes={"y": cogfit.Real()},
        log_likelihood=lambda outcome, params, design, count: dist.Normal(
            10.0 * count + design["x"] * params["a"], 0.1
        ).log_prob(outcome["y"]),
        state=cogfit.State(lambda params: jnp.zeros(()), lambda count, *_: count + 1, reset_on="block"),
    )


@pytest.mark.parametrize(
    "method",
    [cogfit.Random(blocks=3), pytest.param(cogfit.Analyst(blocks=3, budget=10_000, width=16), marks=pytest.mark.slow)],
    ids=["random", "analyst"],
)
@pytest.mark.filterwarnings("ignore::cogfit.CogfitWarning")
def test_a_policy_spans_several_blocks(method, tmp_path):
    toys.train(model := counter(), method, trials=6, checkpoint=False).save(tmp_path / "policy.cogfit")
    policy = cogfit.load(tmp_path / "policy.cogfit", model)
    history = Sessions(policy).run({"a": np.array([0.5])}, np.array([3])).take(0)
    assert np.round(history.outcomes["y"] / 10).tolist() == [0, 1] * 3
    experiment = cogfit.Experiment(policy, seed=3)
    for trial, y in enumerate(history.outcomes["y"]):
        assert experiment.block == 1 + trial // 2
        assert experiment.ask()["x"] == pytest.approx(history.designs["x"][trial], abs=1e-3)
        experiment.tell({"y": y})
    assert experiment.table()["block"].tolist() == [1, 1, 2, 2, 3, 3]
    if policy.own_filter:
        assert not toys.warned(experiment.posterior(), "other_policy")


@pytest.mark.parametrize(("model", "message"), [(counter, "do not divide"), (toys.line, "has no such column")])
def test_blocks_that_cannot_be_are_refused(model, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        toys.train(model(), cogfit.Random(blocks=3), trials=7)
