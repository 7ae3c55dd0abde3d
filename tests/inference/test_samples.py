"""Tables of means and SDs across people."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cogfit
from tests import toys

TABLE = pd.DataFrame({"y_mean": [0.8], "y_mean_sd": [0.9], "n": [4], "participants": [16]})


@pytest.mark.slow
def test_the_population_behind_a_table_matches_quadrature(tmp_path):
    fit = toys.fit(toys.normal(), TABLE)
    mu, sd = np.meshgrid(np.linspace(-1.5, 3, 200), np.linspace(0.005, 3, 300))
    variance = sd**2 + 1 / 4
    logs = stats.norm.logpdf(0.8, mu, np.sqrt(variance / 16)) - (mu**2 + sd**2) / 8
    logs += stats.chi2.logpdf(15 * 0.9**2 / variance, 15) - np.log(variance)
    for name, grid in (("typical(mu)", mu), ("sd(mu)", sd)):
        toys.assert_close(fit.tree["posterior"][name].values, *toys.moments(grid, logs), 150)
    assert fit.correlations().empty and list(fit.population_prior()) == ["mu"] and "16 people" in fit.notes[0]
    checks = cogfit.checks.every(toys.normal(), TABLE, fit, cogfit.Group(), verbose=False)
    assert "The population" in fit.report(tmp_path / "report.html", checks).read_text("utf-8") and len(checks) == 4


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE.drop(columns="participants"), "needs participants, the number of people"),
        (TABLE.drop(columns="n"), "one person's number of trials"),
        (TABLE.rename(columns={"y_mean_sd": "y_sd"}), "y_mean_sd=y_sd"),
        (TABLE.assign(participants=2), "from 3 to"),
        (TABLE.assign(y_mean_sd=-1), "at least 0"),
        (pd.concat([TABLE, TABLE.assign(participants=20)]), "same people in every row"),
        (pd.concat([TABLE, TABLE]).assign(participant=["old", "young"]), "same people in every row"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(table, words):
    with pytest.raises(cogfit.DataError, match=words):
        cogfit.read(toys.normal(), table)


def test_a_papers_own_column_names_can_be_given():
    paper = pd.DataFrame({"M": [0.8], "SD": [0.9], "N": [16]})
    columns = {"y_mean": "M", "y_mean_sd": "SD", "participants": "N"}
    (dataset,) = cogfit.read(toys.normal(), paper, columns=columns, constants={"n": 4}).datasets
    (entry,) = dataset.entries
    assert (entry.value, entry.sd, entry.participants, entry.se, dataset.schedule.trials) == (0.8, 0.9, 16, 0.225, 4)
