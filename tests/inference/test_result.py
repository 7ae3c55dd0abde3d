from dataclasses import dataclass
from pathlib import Path

import arviz_stats
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import cogfit
from tests import toys


@dataclass(frozen=True)
class Rejection:
    """A method written outside the package."""

    budget: int = 2000

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer, budget=self.budget)

    def infer(self, problem):
        params = problem.model.priors.sample(problem.rng, problem.budget)
        same = (problem.simulate(params) == problem.summaries.observed).all(axis=1)
        return cogfit.Posterior({name: values[same] for name, values in params.items()})


@pytest.fixture(scope="module")
def result(retention):
    table = retention.simulate(trials=60, participants=2)
    return toys.fit(retention, table, cogfit.Exact(sampler="nuts"), checkpoint=False)


def test_a_method_from_outside_gives_a_whole_fit_for_people_with_unequal_draws():
    table = pd.DataFrame({"participant": [1] * 4 + [2] * 2, "heads": [1, 1, 1, 0, 0, 1]})
    found = toys.fit(toys.coin(), table, Rejection())
    toys.assert_close(toys.draws(found, "p", participant=1), 2 / 3, (8 / 252) ** 0.5, 300)
    assert found.method == "Rejection" and len(found.predictions()) == 2


def test_arviz_reads_the_tree(result):
    tree = result.to_arviz()
    assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 1000, "participant": 2}
    assert {"prior", "observed_data", "posterior_predictive", "log_likelihood"} <= set(tree.children)
    assert arviz_stats.summary(tree, round_to="none").loc["a[2]", "mean"] == pytest.approx(
        result.summary().loc[(2, "a"), "mean"]
    )
    assert -120 < arviz_stats.loo(tree).elpd < 0
    assert tree.attrs["seed"] == 0 and "jax" in tree.attrs["versions"]


def test_a_saved_fit_opens_whole(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    xr.testing.assert_identical(cogfit.Fit.load(tmp_path / "fit.nc").to_arviz(), result.to_arviz())


@settings(max_examples=8)
@given(
    st.lists(
        st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1),
        min_size=2,
        max_size=3,
        unique_by=str.casefold,
    ),
    st.sampled_from(["s", "days", "1/s"]),
)
def test_any_labels_and_units_survive_the_file(tmp_path_factory, labels, unit):
    class Prior:
        def fit(self, model, data, run):
            return cogfit.fit_each(
                self, model, data, run, lambda problem: cogfit.Posterior(model.priors.sample(problem.rng, 50))
            )

    table = pd.DataFrame({"participant": np.repeat(labels, 3), "y": 0.5})
    found = toys.fit(toys.box(priors={"mu": dist.Uniform(0.0, 1.0)}, units={"mu": unit}), table, Prior())
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    found.save(path)
    pd.testing.assert_frame_equal(cogfit.Fit.load(path).summary(), found.summary())
    assert [str(label) for label in found.summary().index.get_level_values(0)] == labels


def test_a_damaged_foreign_or_newer_file_is_refused(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    (tmp_path / "short.nc").write_bytes((tmp_path / "fit.nc").read_bytes()[:50_000])
    tree = result.to_arviz()
    tree.to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    tree.attrs |= {"cogfit_format": "fit", "cogfit_format_version": 99}
    tree.to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    for name, phrase in {
        "short": "cut short",
        "foreign": "did not write",
        "newer": "Upgrade",
        "absent": "no file",
    }.items():
        with pytest.raises(cogfit.StorageError, match=phrase):
            cogfit.Fit.load(tmp_path / f"{name}.nc")


def test_a_fit_in_format_1_still_opens(tmp_path):
    stored = cogfit.Fit.load(Path(__file__).with_name("format_1.nc"))
    assert stored.summary().loc["p", "mean"] == pytest.approx(4 / 12, abs=0.05) and stored.notes[0] == "Read 10 trials."
    assert stored.report(tmp_path / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("slope", [0, 1e-5])
def test_arviz_leaves_out_a_trial_whose_likelihood_hardly_differs_between_draws(slope):
    def log_likelihood(outcome, params, design):
        return jnp.where(
            outcome["y"] > 9, -5.0 + slope * params["mu"] ** 2, toys.normal().log_likelihood(outcome, params, design)
        )

    model = cogfit.Model(
        toys.normal().simulator,
        priors=toys.normal().priors,
        outcomes={"y": cogfit.Real()},
        log_likelihood=log_likelihood,
    )
    fit = toys.fit(model, pd.DataFrame({"y": [10, *np.linspace(-1, 1, 20)]}))
    assert arviz_stats.loo(fit.to_arviz(), pointwise=True).elpd_i.values[0] == pytest.approx(-5, abs=1e-3)
