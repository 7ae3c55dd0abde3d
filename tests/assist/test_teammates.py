from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cogfit
from cogfit import assist
from cogfit.assist.population import _levels
from cogfit.assist.scoring import score_player

SMALL = cogfit.Ppo(steps=150_000, hidden=(16,), environments=128, horizon=8, minibatches=4, learning_rate=0.01)

guessing = assist.Game(
    reset=lambda key: jnp.int32(0),
    observe=lambda state, player: state[None] / 4,
    step=lambda key, state, ours, theirs: (state + 1, 1.0 * (ours == theirs), state == 3),
    actions=2,
    deadline=4,
    partners=assist.Partners(
        lambda key: jax.random.uniform(key, (1,)), lambda key, kind, _: jax.random.bernoulli(key, kind[0]).astype(int)
    ),
    discount=0.0,
    settings=SMALL,
)
# By Laplace's rule, the best guesses after 0, 1, 2 and 3 sightings are right this often.
BEST = 1 / 2 + 2 / 3 + (3 / 4 + 1 / 2 + 3 / 4) / 3 + (4 / 5 + 3 / 5) / 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["conditioned", "recurrent"])
def test_a_teammate_plays_as_well_as_bayes_and_no_better(method, tmp_path, monkeypatch):
    if method == "conditioned":
        # Interrupted after its policy was trained, it goes on from there.
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("cogfit.assist.runs.learn", Mock(side_effect=KeyboardInterrupt))
            assist.train(guessing, verbose=False)
        monkeypatch.setattr("cogfit.learning.ppo.prepare", Mock(side_effect=AssertionError))
    assist.train(guessing, method, verbose=False).save(tmp_path / "own.cogfit")
    teammate = assist.load(tmp_path / "own.cogfit", guessing)
    returns = score_player(guessing, teammate, guessing.partners, 0, 20_000)["score/return"]
    assert abs(returns.mean() - BEST) < 3.5 * returns.std() / 20_000**0.5

    for theirs in ([1, 1, 1], [0, 1, 0]):
        episode = teammate.start()
        for state, action in enumerate(theirs):
            episode.tell(action, episode.act(np.int32(state)) == action)
        assert episode.act(np.int32(3)) == theirs[0]
        if method == "conditioned":
            assert episode.partner == pytest.approx((sum(theirs) + 1) / 5, abs=0.07)
    with pytest.raises(cogfit.CogfitError, match="Call tell"):
        episode.act(np.int32(3))


def test_a_saved_teammate_opens_for_its_game_alone():
    path = Path(__file__).with_name("assistant_1.cogfit")
    episode = assist.load(path, guessing).start()
    for state in range(3):
        episode.tell(1, episode.act(np.int32(state)))
    assert episode.act(np.int32(3)) == 1 and episode.partner == pytest.approx(0.8, abs=0.07)

    def late_penalty(key, state, ours, theirs):
        return state + 1, (ours == theirs) - 1.0 * ((ours != theirs) & (state == 3)), state == 3

    with pytest.raises(cogfit.StorageError, match="another task"):
        assist.load(path, replace(guessing, step=late_penalty))


@pytest.mark.slow
def test_self_play_gives_partners_whose_labels_are_true(tmp_path):
    def step(key, state, ours, theirs):
        return state, 0.5 * (ours == state[0]) + 0.5 * (theirs == state[1]), False

    game = assist.Game(
        reset=lambda key: jax.random.randint(key, (2,), 0, 4),
        observe=lambda state, player: jax.nn.one_hot(state[player], 4),
        step=step,
        actions=4,
        deadline=4,
        rules={"right": lambda state: state[0]},
        self_play=replace(SMALL, steps=60_000, learning_rate=0.004),
    )
    found = assist.compare(game, ["right"], seeds=1, episodes=2000, workers=1, verbose=False)
    skill, returns = (found.summary(it)["value"].to_numpy() for it in ("partner_return", "return"))
    assert skill == pytest.approx([1, 2.5, 4], abs=0.3)
    assert returns == pytest.approx(2 + skill / 2, abs=0.08)
    assert found.warnings[0].code == "episodes_cut"
    assert "Steps of self-play" in found.report(tmp_path / "report.html").read_text("utf-8")


def test_levels_that_do_not_differ_are_refused():
    scores = np.random.default_rng(0).normal(size=(9, 2, 512))
    assert _levels(scores + np.arange(9)[:, None, None]) == [0, 4, 8]
    with pytest.raises(cogfit.CogfitError, match="three levels of skill"):
        _levels(scores)
