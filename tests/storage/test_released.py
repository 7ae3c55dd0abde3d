"""Files that release 0.3.0 wrote, in version 1 of each format, open whole and go on as they would have then.

Each log in `release_0_3` has two finished trials and a pending one. `designs.json` has the four designs that the
release gave for the same answers. The fit, estimator, likelihood and assistant are beside the tests of those, and the
user policies come with the catalog.
"""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import cogfit
from cogfit import catalog
from cogfit.learning import loop
from cogfit.live.sessions import Sessions
from tests import toys

HERE = Path(__file__).with_name("release_0_3")
DESIGNS = json.loads((HERE / "designs.json").read_text("utf-8"))


def pixels():
    return cogfit.Model(
        lambda key, params, design: {"miss": params["spread"] * design["distance"] * jax.random.normal(key)},
        priors={"spread": dist.Uniform(0.01, 0.2)},
        designs={"distance": cogfit.Real(50, 800, "px")},
        outcomes={"miss": cogfit.Real(unit="px")},
    )


def assert_resumes(name, policy, answer, folder):
    experiment = cogfit.Experiment(policy, shutil.copy(HERE / f"{name}.jsonl", folder))
    assert experiment.trials == 2 and experiment.ask() == DESIGNS[name][2]
    experiment.tell(answer)
    assert experiment.ask() == pytest.approx(DESIGNS[name][3], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "model", "answer"),
    [
        ("diffusion", catalog.diffusion, {"response": "upper", "rt": 0.5}),
        ("psychometric", catalog.psychometric, {"correct": 0}),
        ("intertemporal", catalog.intertemporal_choice, {"waited": 0}),
        ("bandit", catalog.bandit, {"choice": 1, "reward": 0.5}),
        ("pixels", pixels, {"miss": 3.0}),
    ],
)
def test_a_policy_for_a_default_model_opens_and_its_log_resumes(name, model, answer, tmp_path):
    policy = cogfit.load(HERE / f"{name}.cogfit", model())
    assert_resumes(name, policy, answer, tmp_path)
    assert toys.train(policy.model, cogfit.Random(), trials=4).label == policy.label


def test_a_greedy_policy_that_is_made_again_has_the_label_in_its_log():
    header = json.loads((HERE / "greedy.jsonl").read_text("utf-8").splitlines()[0])
    assert toys.train(catalog.psychometric(), cogfit.Greedy(), trials=4).label == header["policy"]


@pytest.mark.slow
def test_the_log_of_a_shipped_analyst_in_pixels_resumes(tmp_path):
    policy = cogfit.load("analyst", catalog.gaze_pointing(unit="px", scale=1000))
    answer = {"fixation_along": [-30.0, 6.0], "fixation_across": [12.0, -3.0], "fixation_time": [250.0, 190.0]}
    assert_resumes("gaze_px", policy, answer, tmp_path)


def test_a_live_study_of_an_analyst_resumes(tmp_path):
    shutil.copy(HERE / "study.sqlite", tmp_path)
    sessions = Sessions(cogfit.load(HERE.parents[1] / "design" / "format_1.cogfit", toys.rasch()), tmp_path, None, 10)
    token, person = sessions.resume("r" * 22)
    following = sessions.tell(token, 3, {"correct": 1}, None).pending
    sessions.store.close()
    assert (person.name, person.trials, person.pending) == ("Ann", 2, DESIGNS["study"][2])
    assert following == pytest.approx(DESIGNS["study"][3], abs=1e-3)


def test_a_checkpoint_resumes(tmp_path):
    """It holds the state 0, 1, 2 after one step."""
    (tmp_path / "checkpoint-job").mkdir()
    shutil.copy(HERE / "checkpoint.npz", tmp_path / "checkpoint-job" / "state.npz")
    state, history = loop.train(
        np.zeros(3), lambda state, _: (state + 1, {"loss": 0.25}), 2, identity="job", checkpoint=tmp_path, verbose=False
    )
    assert state.tolist() == [1, 2, 3] and history == [{"loss": 0.5}, {"loss": 0.25}]
