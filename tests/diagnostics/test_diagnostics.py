"""Warnings have codes, which the manual explains and stored files keep."""

import ast
import json
import pickle
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cogfit
from cogfit import Diagnostic
from cogfit.diagnostics import format_1, stored
from cogfit.diagnostics.messages import MESSAGES
from tests import toys

ROOT = Path(__file__).parents[2]
SAMPLES = {"items": ["a"], "summaries": ["a"], "worst": [], "unit": "people"}


@cache
def warnings_in_the_source():
    """The code and the keywords of each call of `Diagnostic`."""
    found = []
    for path in (ROOT / "cogfit").rglob("*.py"):
        text = path.read_text("utf-8")
        for node in ast.walk(ast.parse(text)) if "Diagnostic(" in text else ():
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Diagnostic":
                found.append((node.args[0].value, [keyword.arg for keyword in node.keywords]))
    return found


def test_the_manual_the_messages_and_the_source_have_the_same_codes():
    table = (ROOT / "docs/warnings.md").read_text("utf-8").partition("## Codes")[2]
    assert re.findall(r"^\| `(\w+)` \| .+ \| .+ \|$", table, re.MULTILINE) == list(MESSAGES)
    assert {code for code, _ in warnings_in_the_source()} == set(MESSAGES)
    assert set(format_1.PATTERNS) <= set(MESSAGES)


def test_each_warning_is_given_all_that_its_sentence_needs():
    for code, names in warnings_in_the_source():
        assert Diagnostic(code, **{name: SAMPLES.get(name, 2) for name in names}).code == code


def test_a_diagnostic_survives_pickling_and_being_raised():
    sent = Diagnostic("low_ess", participant=3, ess=np.float32(12)).about("Second try")
    received = pickle.loads(pickle.dumps(sent))
    assert received == sent and received.participant == 3 and received.details == {"ess": 12, "subject": "Second try"}
    assert cogfit.CogfitWarning(received).code == "low_ess" and cogfit.CogfitWarning("Mine.").code == "other"


@dataclass
class Outside:
    """A user's method, which knows nothing of codes."""

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer)

    def infer(self, problem):
        return cogfit.Posterior({"mu": problem.rng.normal(0.5, 0.05, 200)}, warnings=["Only a {guess}."])


def test_a_fit_has_a_row_for_each_warning_and_participant_and_its_file_keeps_them(tmp_path):
    y = np.random.default_rng(0).normal(np.repeat([0.5, 50], 10), 1)
    table = pd.DataFrame({"participant": np.repeat([7, 8], 10), "y": y})
    fit = toys.fit(toys.box(), table, Outside(), blocks="restart")
    rows = fit.diagnostics()
    assert list(rows) == ["code", "participant", "parameter", "message"]
    assert rows[["code", "participant"]].to_numpy().tolist() == [
        ["unused_option", None],
        ["other", 7],
        ["other", 8],
        ["misfit", 8],
    ]
    assert fit.warnings == [rows["message"][0], "Participants 7, 8: Only a {guess}.", rows["message"][3]]
    assert json.loads(fit.tree.attrs["warnings"]) == fit.warnings
    fit.save(tmp_path / "fit.nc")
    loaded = cogfit.Fit.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.diagnostics(), rows)
    assert loaded.warnings[-1].details["worst"][0]["observed"] == pytest.approx(y[10:].mean())
    loaded.tree.attrs["warnings"] = json.dumps([*fit.warnings, "Added by hand."])
    assert loaded.diagnostics()["code"].tolist() == [*rows["code"], "other"]


def test_a_fit_of_format_1_gets_codes_and_keeps_its_sentences(tmp_path):
    sentences = [
        "The chains disagree (R-hat 1.530), so the sampler has not converged. Try more draws, or more.",
        "The typical person: The posterior of w[1] lies in the far lower tail of its prior. Check the prior.",
        "My own method's warning.",
    ]
    tree = xr.load_datatree(ROOT / "tests/inference/format_1.nc", engine="h5netcdf")
    tree.attrs["warnings"] = json.dumps(sentences)
    tree.to_netcdf(tmp_path / "old.nc", engine="h5netcdf")
    fit = cogfit.Fit.load(tmp_path / "old.nc")
    assert fit.warnings == sentences
    assert [(warning.code, warning.parameter) for warning in fit.warnings] == [
        ("not_converged", None),
        ("prior_tail", "w[1]"),
        ("other", None),
    ]


def test_the_participants_in_an_old_sentence_are_told_apart_whatever_their_labels():
    sentences = ["Participants Doe, J., day: 2: The chains disagree about this person.", "Participants vary."]
    found = format_1.from_sentences(sentences, ["Ann", "Doe, J.", "day: 2"])
    assert [(warning.code, warning.participant) for warning in found] == [
        ("participant_not_converged", "Doe, J."),
        ("participant_not_converged", "day: 2"),
        ("other", None),
    ]
    assert format_1.unsplit(sentences, ["Ann", "Doe, J.", "day: 2"]) == sentences


def test_a_trained_files_warnings_keep_their_codes_or_are_given_them():
    old = "The learned likelihood does not match its simulator: its 90% intervals held the parameter mu for only 60%."
    (found,) = stored.training_in({"training": {"warnings": [old]}})["warnings"]
    assert (found, found.code, found.parameter) == (old, "likelihood_mismatch", "mu")
    reworded = [found.replace_fields(sentence="In other words.")]
    header = json.loads(json.dumps({"training": {"warnings": reworded}, **stored.header_entry(reworded)}))
    assert stored.training_in(header)["warnings"][0].code == "likelihood_mismatch"
