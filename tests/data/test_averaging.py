"""Pooled people's summary statistics are each person's, averaged."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.data.averaging import averaged_summaries
from tests import toys


def flanker(trials):
    rng, people = np.random.default_rng(0), np.repeat(range(4), trials)
    columns = {"compatible": np.arange(len(people)) % 2, "correct": (rng.random(len(people)) < 0.7).astype(int)}
    return pd.DataFrame(columns | {"participant": people, "rt": 300 + 100 * people + rng.gamma(3, 30, len(people))})


def summaries(model, table):
    data = cogfit.read(model, table, pool=True)
    return averaged_summaries(model, data.datasets[0])


def test_quantiles_and_conditional_accuracy_are_vincentised():
    table = flanker(100)
    found = summaries(cogfit.catalog.conflict_diffusion(), table)
    observed = dict(zip(found.names, found.observed, strict=True))
    people = table.query("compatible == 1").sort_values("rt").groupby("participant")
    quantiles = people["rt"].quantile(0.3)
    assert observed["rt_q30[compatible=1]"] == pytest.approx(quantiles.mean())
    second_fifth = people["correct"].apply(lambda own: own.iloc[10:20].mean())
    assert observed["correct_mean_in_second_rt[compatible=1]"] == pytest.approx(second_fifth.mean())
    # 500 resamples give a standard error to 3%.
    error = np.sqrt(np.diag(found.stated_covariance))[found.names.index("rt_q30[compatible=1]")]
    assert error == pytest.approx(quantiles.sem(), rel=0.15)
    simulated = {name: codes[None] for name, codes in found.dataset.outcomes.items()}
    np.testing.assert_allclose(found.of(simulated)[0], found.observed)


def test_differences_between_people_are_not_taken_for_a_persons_spread():
    table = flanker(12)[["participant"]].assign(y=lambda it: 10.0 * it["participant"] + np.tile([-1, 1], 24))
    found = summaries(toys.normal(), table.iloc[np.tile(np.arange(48), 2)].sort_values("participant"))
    assert found.observed[found.names.index("y_sd")] == pytest.approx(np.sqrt(24 / 23))


def test_people_with_few_trials_each_keep_the_statistics_of_all_their_trials():
    assert summaries(cogfit.catalog.conflict_diffusion(), flanker(6)) is None
