import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import cogfit
from cogfit.cli.live import _targets
from cogfit.design.stopping import StoppingRule
from tests import toys

LEVELS = (np.arange(4000) + 0.5) / 4000
LOG_NORMAL = stats.lognorm(0.3, scale=2)
DRAWS = {"a": LOG_NORMAL.ppf(LEVELS), "b": (LEVELS > 0.2).astype(int)}


@pytest.fixture(scope="module")
def model():
    return toys.line().with_priors(a=dist.LogNormal(0.0, 1.0), b=dist.Bernoulli(0.5))


@pytest.mark.parametrize(
    ("name", "measure", "value"),
    [
        ("a", "sd", LOG_NORMAL.std()),
        ("a", "relative_sd", LOG_NORMAL.std() / LOG_NORMAL.mean()),
        ("a", "log_sd", 0.3),
        ("a", "width", np.ptp(LOG_NORMAL.interval(0.9))),
        ("b", "probability", 0.8),
    ],
)
def test_each_measure_is_met_from_its_exact_value_on(model, name, measure, value):
    below, above = (StoppingRule.of(model, {name: {measure: value * it}}).is_met(DRAWS) for it in (0.99, 1.01))
    assert (below, above) == ((True, False) if measure == "probability" else (False, True))


def test_flags_give_the_rule_that_a_study_stores(model):
    rule = StoppingRule.of(model, _targets(["a=0.5", "b=probability:0.9", "b=width:2"]))
    assert rule.record() == {"a": 0.5, "b": {"probability": 0.9, "width": 2}}


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ({"a": {"logsd": 1}}, "Did you mean 'log_sd'"),
        ({"a": {"probability": 0.9}}, "is continuous"),
        ({"b": {"probability": 95}}, "under 1"),
        ({"b": {"log_sd": 1}}, "no logarithm"),
        ({"a": {}}, "above 0"),
        (lambda draws: draws["a"] > 0, "True or False, not an array"),
        (lambda draws: draws["c"], "function failed: KeyError"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused_before_any_trial(model, precision, message):
    with pytest.raises(cogfit.CogfitError, match=message):
        StoppingRule.of(model, precision)


@pytest.mark.slow
def test_a_function_ends_a_session_when_quadrature_would_and_its_error_changes_nothing(tmp_path):
    failing = []

    def is_able(draws):
        assert not failing
        return (draws["ability"] > 0).mean() > 0.925

    # After one, two and three right answers at difficulty 0, that probability is 0.78, 0.90 and 0.95.
    policy = toys.train(toys.rasch(), cogfit.Fixed({"difficulty": [0.0] * 10}), trials=10)
    experiment = cogfit.Experiment(policy, tmp_path / "p.jsonl", seed=0, precision=is_able)
    experiment.ask()
    failing.append(True)
    with pytest.raises(cogfit.CogfitError, match="function failed"):
        experiment.tell({"correct": 1})
    failing.clear()
    assert experiment.trials == 0 and toys.answer_all(experiment).trials == 3
    assert cogfit.Experiment(policy, tmp_path / "p.jsonl", precision=is_able).done
