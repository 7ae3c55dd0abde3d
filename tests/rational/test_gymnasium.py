import pickle
from dataclasses import replace

import cloudpickle
import gymnasium
import numpy as np
import numpyro.distributions as dist
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import cogfit
from baselines.benchmarks import tiger
from cogfit.rational.gym.spaces import Interface


class Waiting(gymnasium.Env):
    """A bus comes in each minute with the chance `rate`. Action 0 waits, and action 1 walks."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.options, self.minutes = options, 0
        return np.zeros(1, np.float32), {}

    def draw(self):
        return self.np_random.random()

    def step(self, action):
        self.minutes += action == 0
        bus = action == 0 and self.draw() < self.options["rate"] * (1 if self.options["day"] == "work" else 0.5)
        done = bus or action == 1
        info = {"minutes": self.minutes, "by": "bus" if bus else "foot"} if done else {}
        return np.array([self.minutes], np.float32), -1.0, done, False, info


DECLARED = {
    "priors": {"rate": dist.Uniform(0.1, 0.9)},
    "designs": {"day": cogfit.Choice(["work", "rest"])},
    "outcomes": {"minutes": cogfit.Integer(0), "by": cogfit.Choice(["bus", "foot"])},
}


def waiting(env=Waiting, **changes):
    return cogfit.Pomdp.from_gymnasium(env, **DECLARED | changes)


def three_minutes(observation):
    return int(observation[0] >= 3)


class Batched:
    """A policy as Stable-Baselines3's are, which draws from a global generator unless it is deterministic."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        state = np.where(episode_start, 0, 0 if state is None else state + 1)
        assert (observation[:, 0] <= state).all()
        return (state >= 3) & (deterministic | (np.random.random(len(state)) < 0.5)), state


@pytest.fixture(scope="module")
def task():
    return waiting()


@pytest.fixture(scope="module")
def model(task):
    return task.model(three_minutes)


def test_a_model_gives_the_environment_its_person_and_design(model):
    table = model.simulate({"rate": 0.4}, designs={"day": ["work", "rest"] * 1000})
    for day, rate in (("work", 0.4), ("rest", 0.2)):
        walked, chance = table.loc[table["day"] == day, "by"] == "foot", (1 - rate) ** 3
        assert abs(walked.mean() - chance) < 4 * np.sqrt(chance * (1 - chance) / 1000)
    assert table["minutes"].max() == 3


def test_one_call_serves_many_people_and_a_worker(model):
    designs, rates = {"day": np.array(["work"] * 40), "trial": np.arange(40)}, np.tile([0.1, 0.9], 20)
    simulator = pickle.loads(cloudpickle.dumps(model.simulator))
    together = simulator(np.random.default_rng(0), {"rate": rates}, designs)["minutes"]
    for start in (0, 1):
        alone = model.simulator(np.random.default_rng(0), {"rate": rates[start]}, designs)["minutes"]
        assert alone[start::2] == together[start::2]


def test_a_batched_policy_keeps_its_state_and_its_global_randomness_is_seeded(task, model):
    designs, before = {"day": ["rest"] * 300}, np.random.get_state()[1].copy()
    sampling = task.model(Batched())
    table = sampling.simulate({"rate": 0.2}, designs=designs)
    assert table.equals(sampling.simulate({"rate": 0.2}, designs=designs)) and table["minutes"].max() > 3
    assert (np.random.get_state()[1] == before).all()
    decisive = replace(task, decisive=True).model(Batched())
    assert decisive.simulate({"rate": 0.2}, designs=designs).equals(model.simulate({"rate": 0.2}, designs=designs))


def test_episodes_show_states_actions_and_ends(task):
    def patient(observation, params, design, rng):
        return int(design["day"] == "rest" and rng.random() < 1 + params["rate"])

    table = replace(task, max_steps=2).episodes(patient, {"rate": 1e-9}, designs={"day": ["rest", "work"]})
    assert table[["episode", "step", "day", "observation[0]", "end"]].to_numpy().tolist() == [
        [0, 0, "rest", 0, ""],
        [0, 1, "rest", 0, "done"],
        [1, 0, "work", 0, ""],
        [1, 1, "work", 1, ""],
        [1, 2, "work", 2, "cut"],
    ]
    assert table["action"].dropna().tolist() == [1, 0, 0] and table["info.by"].dropna().tolist() == ["foot"]


def test_cut_episodes_are_counted_and_named(task, model):
    (caveat,) = replace(task, max_steps=2).model(three_minutes).caveats
    assert (caveat.code, caveat.details["limit"]) == ("step_limit", "max_steps=2") and "rate is low" in caveat
    assert not model.caveats and not replace(task, max_steps=2, deadline=True).model(three_minutes).caveats


class Unseeded(Waiting):
    def draw(self):
        return np.random.default_rng().random()


class OldStyle(Waiting):
    def step(self, action):
        return super().step(action)[:4]


class Unbounded(Waiting):
    action_space = spaces.Box(-np.inf, np.inf, (2,))


@pytest.mark.parametrize(
    ("env", "changes", "phrase"),
    [
        (Waiting(), {}, "its class"),
        (lambda same=Waiting(): same, {}, "same one twice"),  # noqa: B008
        (Unbounded, {}, "finite bounds"),
        (Unseeded, {}, "two answers for one seed"),
        (OldStyle, {}, "terminated, truncated, info"),
        (Waiting, {"outcomes": {"minute": cogfit.Integer(0)}}, "lacks minute. Did you mean"),
        (Waiting, {"designs": {}}, "failed at rate=.*KeyError"),
        (Waiting, {"designs": {"rate": cogfit.Real(0, 1)}}, "cannot be both"),
        (Waiting, {"discont": 1}, "Did you mean"),
    ],
)
def test_a_mistake_in_an_environment_is_explained_before_training(env, changes, phrase):
    with pytest.raises(cogfit.ModelError, match=phrase):
        waiting(env, **changes).train(steps=10**10, verbose=False)


def test_a_mistake_in_a_policy_is_explained(task):
    with pytest.raises(cogfit.ModelError, match="returned 2, which is not in"):
        task.model(lambda observation: 2)


def test_a_parameter_that_the_environment_never_reads_is_named():
    with pytest.warns(cogfit.CogfitWarning) as caught:
        waiting(priors=DECLARED["priors"] | {"haste": dist.Uniform(0, 1)}).model(three_minutes)
    diagnostic = caught[0].message.args[0]
    assert (diagnostic.code, diagnostic.details["names"]) == ("option_ignored", ["haste"])


SINGLE = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 5], [1, 0]]),
        spaces.MultiBinary(3),
        spaces.Box(-2, 0.3, (2, 1)),
        spaces.Box(0, 1, ()),
        spaces.Box(1, 4, (2,), int),
    ]
)


def nested(members):
    lists = st.lists(members, min_size=1, max_size=3)
    return lists.map(spaces.Tuple) | lists.map(lambda chosen: spaces.Dict(dict(zip("zab", chosen, strict=False))))


@given(st.recursive(SINGLE, nested, max_leaves=5))
def test_any_output_is_an_action_in_the_space_and_converts_back(space):
    env = Waiting()
    env.action_space = space
    interface = Interface(env)
    head = interface.space.head
    vectors = head.applied(head.likeliest(30 * np.random.default_rng(0).standard_normal((5, head.outputs))))
    actions = interface.actions(vectors)
    assert all(action in space for action in actions)
    np.testing.assert_allclose(interface.vectors(actions), vectors, atol=1e-6)


class Errand(gymnasium.Env):
    """See a shop and a dose, wait a step, and then name both. One wrong shop, which would pay best, is masked."""

    action_space = spaces.Dict({"shop": spaces.Discrete(3), "dose": spaces.Box(0, 10, (1,))})
    observation_space = spaces.Dict({"shop": spaces.Discrete(4), "millilitres": spaces.Box(0, 5000, (1,))})
    waste = 0.1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shop, self.steps = int(self.np_random.integers(3)), 0
        self.dose = options["gain"] * options["litres"]
        self.closed = (self.shop + int(self.np_random.integers(1, 3))) % 3
        return {"shop": self.shop, "millilitres": np.array([1000 * options["litres"]])}, {}

    def action_masks(self):
        return {"shop": np.arange(3) != self.closed} if self.steps == 2 else None

    def step(self, action):
        self.steps += 1
        done, error = self.steps == 3, action["dose"][0] - self.dose
        assert not (done and action["shop"] == self.closed)
        reward = done * ((action["shop"] == self.shop) - self.waste * error**2)
        info = {"right": action["shop"] == self.shop, "error": error}
        return {"shop": 3, "millilitres": np.zeros(1)}, reward, done, False, info


@pytest.mark.slow
def test_a_policy_learns_mixed_masked_actions_from_memory_and_notices_an_edit(tmp_path, monkeypatch):
    task = cogfit.Pomdp.from_gymnasium(
        Errand,
        priors={"gain": dist.Uniform(1, 2)},
        designs={"litres": cogfit.Real(1, 4)},
        outcomes={"right": cogfit.Binary(), "error": cogfit.Real()},
        memory=16,
        decisive=True,
    )
    task.train(steps=80_000, environments=128, horizon=9, points=1, verbose=False).save(tmp_path / "errand.policy")
    model = task.model(tmp_path / "errand.policy")
    table = model.simulate(trials=20, participants=20)
    # With no memory, half of the shops would be right, and the error would have an SD of 1.3.
    assert table["right"].mean() > 0.97 and np.sqrt(np.mean(table["error"] ** 2)) < 0.5
    with pytest.raises(cogfit.ModelError, match="trained on"):
        model.fix(gain=3)
    monkeypatch.setattr(Errand, "waste", 0.3)
    for use in (lambda: model.simulate(trials=1), lambda: task.model(tmp_path / "errand.policy")):
        with pytest.raises(cogfit.StorageError, match="task has changed"):
            use()


@pytest.mark.slow
def test_a_faithful_port_passes_and_a_faulty_one_does_not():
    def two_growls(observation, info):
        return 0 if info.get("listens", 0) < 2 else 1 + (observation < 0)

    task = cogfit.Pomdp.from_gymnasium(tiger.Tiger, **tiger.DECLARED)
    port = replace(tiger.TASK, observe=lambda state, params, design: state["growl"] == np.arange(-1, 2))
    assert task.check_port(port, two_growls, episodes=2000).passed

    def dearer(key, state, action, params, design):
        return tiger.step(key, state, action, {"cost": 0.05}, design)

    # The mean cost is right, so only its effect is wrong.
    table = task.check_port(replace(port, step=dearer)).table
    assert table.loc["total reward", "aspect"] == "effect of cost" and table["differs"].tolist().count(True) == 1
