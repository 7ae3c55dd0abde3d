"""Finished work is reused only for the model that it was made with."""

import inspect
import json
import os
from dataclasses import fields
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.distributions.transforms import AffineTransform

import cogfit
from cogfit.design.refitting import ThroughPolicy
from cogfit.live.sessions import Sessions
from cogfit.model.declaration import Declaration
from cogfit.model.fingerprint import Fingerprint
from cogfit.model.structure import difference, structure_of
from tests import toys

TESTS = Path(__file__).parents[1]


def stored(known):
    return Fingerprint.restored(json.loads(json.dumps(known.declared, allow_nan=False)), known.arrays)


def test_a_black_box_that_is_edited_on_one_late_trial_or_for_one_group_differs():
    edit = {"last": 0.0, "drug": 0.0}

    def session(rng, params, designs):
        mean = params["mu"] + edit["last"] * (designs["trial"] == 999) + edit["drug"] * designs["drug"][0]
        return {"y": rng.normal(mean)}

    model = toys.box(session, designs={"drug": cogfit.Binary()})
    known = stored(Fingerprint.at_random(model, 1000))
    assert known.difference(model) is None
    for name in edit:
        edit[name] = 0.01
        assert "simulator" in known.difference(model)
        edit[name] = 0.0


def test_a_learner_that_is_edited_on_its_last_trial_differs():
    last = np.zeros(1)
    model = toys.gaussian(
        lambda params, design, count: params["mu"] + last[0] * (count == 599),
        lambda design, count: 1.0,
        likelihood=False,
        priors={"mu": dist.Normal()},
        state=cogfit.State(lambda params: 0, lambda count, *_: count + 1),
    )
    known = stored(Fingerprint.at_random(model, 600))
    assert known.difference(model) is None
    last[0] = 0.1
    assert "simulator" in known.difference(model)


def test_models_are_compared_by_numbers_and_never_by_their_text(monkeypatch):
    def structure(scale=0.5, high=1.0, options=range(20)):
        prior = dist.TransformedDistribution(dist.Beta(1.0, 1.0), AffineTransform(0.5, scale))
        designs = {"x": cogfit.Real(0, high), "item": cogfit.Choice(options)}
        return structure_of(toys.box(priors={"mu": prior}, designs=designs))

    first = structure()
    for changed in (structure(scale=0.4), structure(high=1.000004), structure(options=[*range(19), 20])):
        assert difference(first, changed)
    monkeypatch.setattr(cogfit.Real, "__str__", lambda self: "reworded")
    monkeypatch.setattr("cogfit.model.structure.describe_prior", lambda prior: "reworded")
    assert difference(first, structure(scale=np.float32(0.5))) is None
    assert cogfit.load(TESTS / "storage" / "release_0_3" / "psychometric.cogfit", cogfit.catalog.psychometric())


def test_a_trained_policy_refuses_an_edited_model_and_its_new_file_does_too(tmp_path):
    slope, rasch = [1.0], toys.rasch()

    def answer(key, params, design):
        return rasch.simulator(key, {"ability": slope[0] * params["ability"]}, design)

    model = cogfit.Model(answer, **rasch.declaration.arguments())
    policy = cogfit.load(TESTS / "design" / "format_1.cogfit", model)
    policy.save(tmp_path / "new.cogfit")
    assert cogfit.load(tmp_path / "new.cogfit", model).label == policy.label
    slope[0] = 1.1
    for use in (cogfit.Experiment, lambda policy: policy.fit(TESTS / "design" / "format_1.jsonl")):
        with pytest.raises(cogfit.CogfitError, match="has been edited"):
            use(policy)
    with pytest.raises(cogfit.StorageError, match="for another model"):
        cogfit.load(tmp_path / "new.cogfit", model)


@pytest.mark.parametrize("edited", [False, True])
def test_a_fit_resumes_only_if_everyone_who_was_done_replays(edited, monkeypatch):
    """The edit reaches the simulator from outside Python, and shows only in the second person."""
    started = []

    def session(rng, params, designs):
        return {"y": rng.normal(params["mu"] + float(os.getenv("COST", "0")) * designs["drug"])}

    class Fragile:
        def fit(self, model, data, run):
            def infer(problem):
                started.append(problem.dataset.participant)
                if len(started) == 3:
                    raise KeyboardInterrupt
                return cogfit.Posterior(model.priors.sample(problem.rng, 8))

            return cogfit.fit_each(self, model, data, run, infer, budget=40)

    model = toys.box(session, designs={"drug": cogfit.Binary()})
    table = pd.DataFrame({"participant": list("aabbcc"), "drug": [0, 0, 1, 1, 1, 1], "y": np.linspace(0, 1, 6)})
    with pytest.raises(KeyboardInterrupt):
        toys.fit(model, table, Fragile())
    monkeypatch.setenv("COST", "1" if edited else "0")
    toys.fit(model, table, Fragile())
    assert "".join(started) == ("abcabc" if edited else "abcc")


def test_a_log_or_a_live_study_resumes_after_an_edit_only_on_the_same_designs(tmp_path):
    rule = {"step": 1.0, "note": ""}

    class Rule(toys.Stairs):
        def observe(self, state, design, outcome):
            return state + rule["step"]

    policy, log = Rule(toys.rasch(), 4, 0.0), tmp_path / "p.jsonl"
    toys.answer_all(cogfit.Experiment(policy, log))
    sessions = Sessions(policy, tmp_path, None, 10)
    sessions.tell(sessions.enrol("Ann", None)[0], 1, {"correct": 1}, None)
    sessions.store.close()
    rule["note"] = "harmless"
    assert cogfit.Experiment(policy, log).trials == 4
    rule["step"] = 0.5
    for resume in (lambda: cogfit.Experiment(policy, log), lambda: Sessions(policy, tmp_path, None, 10)):
        with pytest.raises(cogfit.StorageError, match="was edited"):
            resume()


def test_a_model_that_is_made_from_another_keeps_its_declaration():
    model = cogfit.Model(
        lambda key, params, design: {"pressed": 1, "rt": design["x"]},
        priors={"mu": dist.Normal()},
        designs={"x": cogfit.Real(0, 1)},
        outcomes={"pressed": cogfit.Binary(), "rt": cogfit.Real()},
        absent={"rt": {"pressed": 0}},
        caveats=["Doubtful."],
        learned="Roughly.",
    )
    for other in (model.in_units("cm", 2.0, "x"), ThroughPolicy(toys.Stairs(model, 2, 0.0))):
        assert (other.caveats, other.learned, other.absences) == (["Doubtful."], "Roughly.", model.absences)
    functions = {"simulator", "log_likelihood", "latents"}
    arguments = set(inspect.signature(cogfit.Model.__base__).parameters) - functions - {"unknown"}
    assert arguments == {field.name for field in fields(Declaration)}
