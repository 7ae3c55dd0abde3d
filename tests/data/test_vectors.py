"""Vectors and angles: in tables, in summaries, and through each kind of method."""

import gzip

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

import cogfit
from cogfit.cli.paths import data_files
from cogfit.data import files
from cogfit.data.summaries import summaries_of
from cogfit.learning.encoding import Encoding
from cogfit.simulation.probe import Probe

pytestmark = pytest.mark.filterwarnings("ignore::cogfit.CogfitWarning")
DEGREES = cogfit.Circular(0, 360, "deg")


def declared(designs, outcomes=None, **more):
    outcomes = outcomes or {"y": cogfit.Binary()}
    return cogfit.Model(lambda *_: {}, priors={"a": dist.Normal()}, designs=designs, outcomes=outcomes, **more)


def read_x(table, space=cogfit.Real(0, 9), **options):  # noqa: B008
    model = declared({"x": cogfit.Vector(space, 2)})
    designs = cogfit.read(model, table, **options).datasets[0].schedule.designs
    return np.column_stack([designs["x[0]"], designs["x[1]"]]).tolist()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("y,x[0],x[1]\n1,1.5,2\n", {}),
        ("y,x[1],x[2]\n1,1.5,2\n", {}),
        ("y,X_2,X_1\n1,2,1.5\n", {}),
        ("y,x0,x1\n1,1.5,2\n", {}),
        ('y,x\n1,"[1.5, 2]"\n', {}),
        ("y;x\n1;1,5 2\n", {}),
        ("y,pos_1,pos_2\n1,1.5,2\n", {"columns": {"x": "pos"}}),
        ("y,up,left\n1,2,1.5\n", {"columns": {"x": "left,up"}}),
        ("y,up,left\n1,2,1.5\n", {"columns": {"x[0]": "left", "x[1]": "up"}}),
        ("y,z\n1,0\n", {"constants": {"x": [1.5, 2]}}),
        ("y,x_1,x_2\n1,low,2\n", {"maps": {"x": {"low": 1.5}}}),
    ],
)
def test_a_vector_is_found_however_a_file_holds_it(tmp_path, text, options):
    (tmp_path / "t.csv").write_text(text)
    assert read_x(tmp_path / "t.csv", **options) == [[1.5, 2]]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), min_size=1, max_size=4))
def test_lists_in_cells_keep_every_digit(rows):
    assert read_x(pd.DataFrame({"y": 1, "x": list(np.array(rows))})) == rows


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"x": [[1, 2, 3]]}, "3 values, and not 2"),
        ({"x": [[1]]}, r"x\[1\] is missing"),
        ({"x_1": [1], "x_2": 2, "x_3": 3}, "x has 2 values in the model"),
        ({"x_1": [1]}, r"no column for the design 'x\[1\]'"),
    ],
)
def test_a_vector_of_another_length_is_refused(table, words):
    with pytest.raises(cogfit.DataError, match=words):
        read_x(pd.DataFrame(table).assign(y=1))


def test_labels_and_absent_elements():
    assert read_x(pd.DataFrame({"y": [1], "x": "['b', 'a']"}), cogfit.Choice(["a", "b"])) == [[1, 0]]
    designs = {"size": cogfit.Integer(1, 3), "x": cogfit.Vector(cogfit.Real(0, 9), 2)}
    model = declared(designs, absent={"x[0]": {"size": 1}, "x[1]": {"size": [1, 2]}})
    for table in ({"x": [[], [4]]}, {"x_1": [None, 4]}):
        (dataset,) = cogfit.read(model, pd.DataFrame(table).assign(size=[1, 2], y=1)).datasets
        assert dataset.schedule.designs["x[0]"][1] == 4


def read_angles(space, values, **options):
    data = cogfit.read(declared({}, {"y": space}), pd.DataFrame({"y": values}), **options)
    return data.datasets[0].outcomes["y"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(-360, 540), min_size=1, max_size=4), st.booleans())
@example([-360.0, 540.0], False)
def test_an_angle_is_wrapped_and_stays_the_same_direction(degrees, as_text):
    cells = [f" {value!r}" for value in degrees] if as_text else degrees
    for space, options in ((DEGREES, {}), (cogfit.Circular(0, 2 * np.pi), {"units": {"y": "deg"}})):
        found = read_angles(space, cells, decimal=".", **options)
        assert space.contains(found).all()
        np.testing.assert_allclose(np.exp(1j * space.radians(found)), np.exp(1j * np.radians(degrees)), atol=1e-9)


def test_degrees_and_radians_are_not_taken_for_each_other():
    with pytest.raises(cogfit.DataError, match="--unit y=deg"):
        read_angles(cogfit.Circular(), [1.0, 170.0])
    model, table = report(), pd.DataFrame({"target": np.linspace(0, 359, 20), "report": np.linspace(-3, 3, 20)})
    with pytest.raises(cogfit.DataError, match="--unit report=rad"):
        Probe.of(model, cogfit.read(model, table), needs_noise=False)


def test_the_mean_direction_is_right_across_the_cut():
    assert DEGREES.difference(DEGREES.mean(np.array([350.0, 20.0])), 5) == pytest.approx(0, abs=1e-9)
    assert DEGREES.sd(np.array([359.0, 1.0])) == pytest.approx(1, rel=1e-3)


def report():
    def trial(params, design):
        numpyro.sample("report", dist.VonMises(jnp.radians(design["target"] + params["bias"]), params["kappa"]))

    priors = {"bias": dist.Uniform(-40.0, 40.0), "kappa": dist.Uniform(1.0, 20.0)}
    return cogfit.Model.from_numpyro(trial, priors=priors, designs={"target": DEGREES}, outcomes={"report": DEGREES})


def test_summaries_and_networks_see_no_cut():
    model = report()
    table = pd.DataFrame({"target": np.linspace(0, 350, 30), "report": 0.0})
    summaries = summaries_of(model, cogfit.read(model, table).datasets[0])
    np.testing.assert_allclose(summaries.of({"report": np.full((1, 30), 360.0)})[0], summaries.observed, atol=1e-9)
    encoding = Encoding(model, {"target": [180.0, 100.0], "report": [180.0, 100.0]})
    features = encoding.features({"target": jnp.array([10.0, 10.0])}, {"report": jnp.array([0.0, 360.0])})
    assert len(features) == encoding.size
    np.testing.assert_allclose(features[:, 0], features[:, 1], atol=1e-5)


def test_a_likelihood_network_takes_an_angle_of_the_design():
    model = report()
    encoding = Encoding(model, {"target": [180.0, 100.0], "report": [180.0, 100.0]})
    assert sum(map(len, encoding.design_features({"target": jnp.zeros(1)}))) == encoding.design_size


def reaching():
    def trial(params, design):
        numpyro.sample("end", dist.Normal(params["gain"] * design["target"], params["noise"]))

    return cogfit.Model.from_numpyro(
        trial,
        priors={"gain": dist.Uniform(0.5, 1.5), "noise": dist.Uniform(0.05, 1.0)},
        designs={"target": cogfit.Vector(cogfit.Real(-1, 1), 2)},
        outcomes={"end": cogfit.Vector(cogfit.Real(), 2)},
    )


def report_likelihood(table, bias, kappa):
    errors = np.radians((table["report"] - table["target"]).to_numpy() - bias[..., None])
    return kappa * np.cos(errors).sum(axis=-1) - len(table) * np.log(special.i0(kappa))


def reaching_likelihood(table, gain, noise):
    targets, ends = (table.filter(like=name).to_numpy().ravel() for name in ("target", "end"))
    return -((ends - gain[..., None] * targets) ** 2).sum(axis=-1) / (2 * noise**2) - len(ends) * np.log(noise)


CASES = {
    "angles": (report, report_likelihood, {"bias": 15.0, "kappa": 6.0}),
    "vectors": (reaching, reaching_likelihood, {"gain": 0.9, "noise": 0.3}),
}


def by_quadrature(model, likelihood, table):
    """Each parameter's posterior mean and SD. The priors are uniform."""
    grids = np.meshgrid(*(np.linspace(prior.low, prior.high, 150) for prior in model.priors.values()))
    weights = special.softmax(likelihood(table, *grids))
    means = np.array([(grid * weights).sum() for grid in grids])
    return means, np.sqrt([(grid**2 * weights).sum() for grid in grids] - means**2)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("method", "off", "wider"), [(cogfit.Exact(), 0.15, 1.1), (cogfit.SmcAbc(20_000), 1.0, 1.8)])
def test_the_posterior_is_that_of_quadrature(case, method, off, wider, tmp_path):
    make, likelihood, truth = CASES[case]
    model = make()
    table = model.simulate(truth, trials=80)
    table.to_csv(tmp_path / "t.csv", index=False)
    fit = cogfit.fit(model, tmp_path / "t.csv", method, verbose=False)
    fit.save(tmp_path / "fit.nc")
    summary = cogfit.Fit.load(tmp_path / "fit.nc").summary()
    means, sds = by_quadrature(model, likelihood, table)
    assert (abs(summary["mean"] - means) < off * sds).all()
    assert (summary["sd"] / sds).between(1 / wider, wider).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", [cogfit.Random(), cogfit.Greedy()])
def test_an_experiment_takes_a_list_or_an_angle_past_the_cut_and_its_log_is_fitted(case, method, tmp_path):
    make, likelihood, _ = CASES[case]
    model, rng, rows = make(), np.random.default_rng(0), []
    cogfit.train(model, method, trials=12, verbose=False).save(tmp_path / "policy.cogfit")
    experiment = cogfit.Experiment(cogfit.load(tmp_path / "policy.cogfit", model), tmp_path / "log.jsonl")
    for _ in range(12):
        design = experiment.ask()
        if case == "angles":
            outcome = {"report": design["target"] + rng.normal(15, 25) - 180 * (design["target"] > 180) * 2}
            rows.append(design | outcome)
        else:
            outcome = {"end": [design[f"target[{axis}]"] + rng.normal(0, 0.3) for axis in range(2)]}
            rows.append(design | dict(zip(["end[0]", "end[1]"], outcome["end"], strict=True)))
        experiment.tell(outcome)
    means, sds = by_quadrature(model, likelihood, pd.DataFrame(rows))
    summary = cogfit.fit(model, tmp_path / "log.jsonl", verbose=False).summary()
    assert (abs(summary["mean"] - means) < 0.15 * sds).all()


def test_the_command_line_reads_a_text_file_once(tmp_path, monkeypatch):
    path, opened = tmp_path / "t.csv.gz", []
    path.write_bytes(gzip.compress(b"y,x_1,x_2\n1,1,2\n"))
    monkeypatch.setitem(files.COMPRESSED, ".gz", lambda *given: opened.append(given) or gzip.open(*given))  # noqa: SIM115
    assert read_x(*data_files([path])) == [[1, 2]] and len(opened) == 1
    data_files([path])
    path.write_bytes(gzip.compress(b"y,x_1,x_2\n1,1,2.25\n"))
    assert read_x(path) == [[1, 2.25]]


def test_steps_round_a_circle_do_not_count_its_end_twice():
    model = declared({"x": cogfit.Circular(0, 360, step=90)})
    assert set(model.random_designs(200)["x"]) == {0, 90, 180, 270}
