"""A study is checked as a whole, and its warnings are few and ranked."""

import numpy as np
import pytest

from cogfit import Diagnostic
from cogfit.diagnostics.digest import RANKS, merged
from cogfit.diagnostics.messages import MESSAGES, SHARED
from cogfit.inference.predictive import Prediction, _residuals
from cogfit.inference.verdict import missed_by_chance
from tests import known, toys


def shared_misses(**study):
    fit = known.fit(toys.line(), known.line_study(24, 75, **study), known.Known(known.of_line))
    rows = fit.diagnostics().query("code == 'misfit'")
    said = toys.warnings(fit, "misfit")
    assert len(said) == min(len(rows), 1)
    return (said[0].details["worst"] if rows["participant"].isna().any() else []), rows["participant"].count()


def test_a_true_model_has_no_shared_misfit():
    assert shared_misses()[0] == []


def test_a_large_study_is_warned_of_a_person_far_off_and_not_of_those_missed_by_chance():
    def person(z):
        table = {"summary": np.array(["mean", "sd"]), "z": np.array([0.0, z]), "missed": np.array([False, z > 3])}
        return Prediction(np.arange(200), {}, table, 0, np.arange(200))

    assert missed_by_chance([person(z) for z in [9.0, *[3.5] * 7, *[0.0] * 492]]) == list(range(1, 8))
    assert missed_by_chance([person(z) for z in [*[3.5] * 25, *[0.0] * 475]]) == []
    assert missed_by_chance([person(3.5), person(0.0)]) == []


def test_a_misfit_too_small_to_show_in_one_person_is_named_once_for_the_study():
    # The true SD is 0.6 of the model's, and the line's slope hides part of that.
    misses, people = shared_misses(noise=0.3)
    (spread,) = [miss for miss in misses if miss["measure"] == "SD of y"]
    assert spread["z"] < 0 and spread["people"] > 20 and not spread["condition"] and people < 20


def test_errors_that_cancel_are_found_though_everyone_had_different_designs():
    misses, _ = shared_misses(bend=0.9)
    means = [miss for miss in misses if miss["measure"] == "mean y"]
    assert means and all(miss["condition"] for miss in means)


@pytest.mark.parametrize(
    "draw", [lambda rng, size: rng.lognormal(0, 2, size), lambda rng, size: rng.random(size) < 0.1]
)
def test_residuals_average_zero_for_skewed_or_tied_statistics(draw):
    values = draw(np.random.default_rng(0), (21, 20_000)).astype(float)
    residuals = _residuals(values[0], values[1:])
    assert abs(residuals.mean()) < 4 / np.sqrt(20_000) and residuals.std() < 1


def test_everyone_with_a_code_shares_a_sentence_and_the_gravest_comes_first():
    found = [Diagnostic("prior_unchanged", participant=who, parameter="lapse") for who in range(20)]
    found += [Diagnostic("prior_unchanged", participant=3, parameter="bias")]
    found += [Diagnostic("prior_bound", participant=who, parameter="rate", end="upper", bound=1) for who in (1, 2)]
    found += [Diagnostic("not_converged", participant=who, r_hat=1.1 + who, advice="more") for who in (4, 5)]
    first, second, third = merged(found, 28)
    assert (first.code, first.details["participants"]) == ("not_converged", [4, 5])
    assert (second.code, second.parameter) == ("prior_bound", "rate")
    assert third.parameter is None and all(words in third for words in ("lapse", "20 of 28", "bias"))
    assert {*RANKS, *SHARED} <= set(MESSAGES)
