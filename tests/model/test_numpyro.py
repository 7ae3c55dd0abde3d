"""One NumPyro program gives the simulator, the likelihood and the latents."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints
from scipy import special, stats

import cogfit

MEAN = {"mean": dist.Normal(0.0, 1.0)}


def written(trial, outcomes, **declared):
    return cogfit.Model.from_numpyro(trial, outcomes=outcomes, **{"priors": MEAN} | declared)


def scores(model, table, **params):
    (dataset,) = cogfit.read(model, pd.DataFrame(table)).datasets
    values = {name: np.array([value], float) for name, value in params.items()}
    return model.score(values, dataset.schedule, dataset.outcomes)[0]


def test_a_learner_is_simulated_and_scored_as_numpy_replays_it():
    def trial(params, design, values):
        choice = numpyro.sample("choice", dist.Categorical(logits=params["mean"] * values))
        numpyro.sample("reward", dist.Bernoulli(design["chance"][choice]).mask(False))

    def learn(values, params, design, outcome):
        return values.at[outcome["choice"]].add(0.3 * (outcome["reward"] - values[outcome["choice"]]))

    model = written(
        trial,
        {"choice": cogfit.Choice(["a", "b", "c"]), "reward": cogfit.Binary()},
        designs={"chance": cogfit.Vector(cogfit.Real(0, 1), 3)},
        state=cogfit.State(lambda params: jnp.zeros(3), learn),
    )
    designs = pd.DataFrame({"chance[0]": [0.0] * 40, "chance[1]": 1.0, "chance[2]": 0.0})
    table = model.simulate({"mean": 3.0}, designs=designs)
    assert (table["reward"] == (table["choice"] == "b")).all()
    values, expected = np.zeros(3), []
    for arm, reward in zip(table["choice"].map("abc".index), table["reward"], strict=True):
        expected.append(special.log_softmax(2 * values)[arm])
        values[arm] += 0.3 * (reward - values[arm])
    assert np.allclose(scores(model, table, mean=2), expected)


def test_an_outcome_may_depend_on_an_earlier_one_or_be_absent():
    def trial(params, design):
        go = numpyro.sample("go", dist.Bernoulli(logits=params["mean"]))
        fast = numpyro.sample("fast", dist.Bernoulli(0.2 + 0.5 * go))
        numpyro.sample("rt", dist.Pareto(1 + params["mean"] ** 2, 3.0 + fast))
        numpyro.deterministic("both", go & fast)

    outcomes = {"go": cogfit.Binary(), "fast": cogfit.Binary(), "rt": cogfit.Real(0), "both": cogfit.Binary()}
    model = written(trial, outcomes, absent={"rt": {"go": 0}})
    table = {"go": [1, 0, 1], "fast": [1, 1, 0], "rt": [2.5, np.nan, 1.1], "both": [1, 0, 0]}
    go = special.expit(0.5)
    expected = [np.log(go * 0.7 * stats.pareto.pdf(2.5, 4, scale=1.25)), np.log((1 - go) * 0.2), -np.inf]
    assert np.allclose(scores(model, table, mean=0.5), expected)
    absent = {"go": 0, "fast": 0, "rt": model.absences["rt"].stand_in, "both": 0}
    assert np.isfinite(jax.grad(lambda mean: model.kernel.log_prob(absent, {"mean": mean}, {}))(0.5))


def test_a_time_before_a_shifted_distribution_starts_is_impossible():
    def trial(params, design):
        shift = dist.transforms.AffineTransform(jnp.sqrt(params["mean"]), 1.0)
        numpyro.sample("rt", dist.TransformedDistribution(dist.LogNormal(), shift))

    model, table = written(trial, {"rt": cogfit.Real(0)}), {"rt": [0.2, 2.5]}
    assert np.allclose(scores(model, table, mean=0.25), [-np.inf, stats.lognorm.logpdf(2, 1)])


class Race(dist.Distribution):
    """The winner of two exponential racers, and its time."""

    support = constraints.real_vector

    def __init__(self, rates):
        self.rates = rates
        super().__init__(event_shape=(2,))

    def sample(self, key, sample_shape=()):
        times = jax.random.exponential(key, (2,)) / self.rates
        return jnp.array([times.argmin(), times.min()])

    def log_prob(self, value):
        return jnp.log(self.rates[value[0].astype(int)]) - self.rates.sum() * value[1]


class Unscored(Race):
    log_prob = dist.Distribution.log_prob


def racing(kind):
    def trial(params, design):
        rates = jnp.array([1.0, jnp.exp(params["mean"])])
        choice, rt = numpyro.sample("choice, rt", kind(rates))
        numpyro.deterministic("progress", rates[choice] * rt)

    return written(trial, {"rt": cogfit.Real(0), "choice": cogfit.Choice(["left", "right"])})


def test_one_site_may_draw_several_outcomes():
    model = racing(Race)
    table = model.simulate({"mean": np.log(3)}, trials=2000)
    assert abs((table["choice"] == "right").mean() - 0.75) < 5 * np.sqrt(0.75 * 0.25 / 2000)
    assert abs(table["rt"].mean() - 0.25) < 5 * 0.25 / np.sqrt(2000)
    found = scores(model, {"choice": ["right", "left"], "rt": [0.5, 1.0]}, mean=np.log(3))
    assert np.allclose(found, [np.log(3) - 2, -4])


def hidden_site(params, design):
    drift = numpyro.sample("drift", dist.Normal(params["mean"], 1.0))
    numpyro.deterministic("noisy", 2 * drift)
    numpyro.deterministic("surprise", numpyro.sample("y", dist.Normal(drift, 1.0)) - params["mean"])


def hidden_key(params, design):
    y = numpyro.deterministic("y", params["mean"] + jax.random.normal(numpyro.prng_key()))
    numpyro.deterministic("surprise", y - params["mean"])


def hidden_steps(params, design):
    end, _ = scan(lambda x, _: (x + numpyro.sample("step", dist.Normal()), None), params["mean"], None, length=4)
    numpyro.deterministic("surprise", numpyro.deterministic("y", end) - params["mean"])


def no_noise(params, design):
    numpyro.deterministic("surprise", numpyro.deterministic("y", 2 * params["mean"]) - params["mean"])


@pytest.mark.parametrize("trial", [hidden_site, hidden_key, hidden_steps, no_noise])
def test_without_a_likelihood_the_latents_are_those_that_the_data_settle(trial):
    model = written(trial, {"y": cogfit.Real()})
    assert model.log_likelihood is None
    assert model.kernel.latents({"y": 5.0}, {"mean": 1.0}, {}) == {"surprise": 4.0}


def test_a_distribution_with_no_density_gives_no_likelihood():
    model = racing(Unscored)
    assert model.log_likelihood is None and model.describe().endswith("choice, rt has no log_prob")


@pytest.mark.parametrize("space", [cogfit.Circular(), cogfit.Circular(0, 2 * np.pi), cogfit.Circular(0, 180, "deg")])
def test_a_von_mises_site_is_in_radians_whatever_the_outcome_is_in(space):
    model = written(lambda params, design: numpyro.sample("y", dist.VonMises(params["mean"], 4.0)), {"y": space})
    y = np.linspace(space.low, space.high, 16)
    expected = stats.vonmises.logpdf(space.radians(y), 4, loc=-2) + np.log(2 * np.pi / space.period)
    assert np.allclose(scores(model, {"y": y}, mean=-2), expected)
    with jax.enable_x64(True):
        drawn = space.radians(model.simulate({"mean": -2.0}, trials=400)["y"].to_numpy())
    assert abs(np.sin(drawn + 2).mean()) < 5 * 0.5 / 20 < np.cos(drawn + 2).mean()


def test_the_steps_of_a_sequence_count_up_to_its_length():
    def trial(params, design):
        numpyro.sample("n", dist.DiscreteUniform(1, 3))
        numpyro.sample("steps", dist.Normal(params["mean"], 1.0).expand([3]).to_event(1))

    model = written(trial, {"n": cogfit.Integer(1, 3), "steps": cogfit.Sequence(length="n")})
    found = scores(model, {"n": [2], "steps": [[0.5, 2.0]]}, mean=1)
    assert np.allclose(found, np.log(1 / 3) + stats.norm.logpdf([0.5, 2.0], 1).sum())


def site(name, distribution, **given):
    return lambda params, design: numpyro.sample(name, distribution, **given)


@pytest.mark.parametrize(
    ("trial", "space", "words"),
    [
        (site("answr", dist.Normal()), cogfit.Real(), "no site for the outcome answer.*Did you mean 'answr'"),
        (site("answer, rt", dist.Normal()), cogfit.Real(), "names rt"),
        (site("answer", dist.Normal(np.zeros(2))), cogfit.Real(), r"one number.*shape \(2,\)"),
        (site("answer", dist.Normal()), cogfit.Vector(cogfit.Real(), 2), r"shape \(2,\).*shape \(\)"),
        (site("answer", dist.Normal()), cogfit.Binary(), "Use a discrete distribution"),
        (site("answer", dist.Normal()), cogfit.Circular(), "one turn"),
        (site("answer", dist.Categorical(np.ones(2) / 2)), cogfit.Choice([1, 2]), r"Choice\(\['1', '2'\]\)"),
        (site("answer", dist.Categorical(np.ones(3) / 3)), cogfit.Choice(["a", "b"]), "from 0 to 2"),
        (site("answer", dist.Beta(1.0, 1.0)), cogfit.Real(2, 3), "only values from 0 to 1"),
        (site("answer", dist.Normal(), obs=1.0), cogfit.Real(), "leave out obs="),
        (site("answer", dist.Normal(), rng_key=np.zeros(2, np.uint32)), cogfit.Real(), "the same number"),
        (jax.jit(site("answer", dist.Normal())), cogfit.Real(), "inside jax.jit, vmap, a loop"),
        (lambda key, params, design: None, cogfit.Real(), r"trial\(params, design\)"),
        (lambda params, design: params["maen"], cogfit.Real(), r"Your trial\(params, design\) failed"),
        (lambda params, design: numpyro.param("w", 1.0), cogfit.Real(), "priors="),
    ],
)
def test_a_mistake_is_named_when_the_model_is_made(trial, space, words):
    with pytest.raises(cogfit.ModelError, match=words):
        written(trial, {"answer": space})


def test_an_edit_to_the_program_is_noticed():
    settings = {"shift": 0.0, "hidden": False}

    def trial(params, design):
        noise = numpyro.sample("noise", dist.Normal()) if settings["hidden"] else 0
        numpyro.sample("y", dist.Normal(params["mean"] + settings["shift"] + noise, 0.01))

    model = written(trial, {"y": cogfit.Real()})
    assert abs(model.simulate({"mean": 0.0}, trials=1)["y"][0]) < 1
    settings["shift"] = 10.0
    assert abs(model.simulate({"mean": 0.0}, trials=1)["y"][0] - 10) < 1
    settings["hidden"] = True
    with pytest.raises(cogfit.ModelError, match="make the model again"):
        cogfit.fit(model, pd.DataFrame({"y": [10.0, 10.1]}), verbose=False)


def test_other_units_keep_the_likelihood_a_density_and_the_latents_as_they_were():
    def trial(params, design):
        y = numpyro.sample("y", dist.Normal(params["mean"] * design["x"], 1.0))
        numpyro.sample("reward", dist.Normal(y, 1.0).mask(False))
        numpyro.deterministic("error", y - design["x"])

    model = written(trial, {"y": cogfit.Real(), "reward": cogfit.Real()}, designs={"x": cogfit.Real(0, 1)})
    scaled = model.in_units("cm", 100.0, ["x", "y", "reward"])
    found = scores(scaled, {"x": [50.0], "y": [80.0], "reward": [3.0]}, mean=2)
    assert np.allclose(found, stats.norm.logpdf(80, 100, 100))
    assert np.isclose(scaled.kernel.latents({"y": 80.0, "reward": 3.0}, {"mean": 2.0}, {"x": 50.0})["error"], 0.3)
