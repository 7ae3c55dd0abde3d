"""Each rule for a choice and its time: its sampler against its density, and both against independent truths."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import cogfit
from cogfit import parts

DEADLINE = 1.4
FULL = {"drift_sd": 1.5, "bias_range": 0.4, "non_decision_range": 0.3}
RULES = {
    "full": lambda **timing: parts.Diffusion(1.0, 1.6, 0.3, 0.4, **FULL, **timing),
    "collapsing": lambda **timing: parts.Diffusion(0.5, 3.0, 0.3, 0.35, collapse=0.5, **timing),
    "ballistic": lambda **timing: parts.Ballistic([1.5, -0.5, 0.7], [0.9, 0.5, 0.8], 0.2, 0.6, 0.8, **timing),
    "racing": lambda **timing: parts.Racing([1.5, -0.5, 0.0], [1.2, 0.8, 1.0], 0.2, **timing),
}


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64():
        yield


def drawn(rule, count=30_000):
    return np.asarray(jax.jit(lambda key: rule.sample(key, (count,)))(jax.random.key(0)))


def assert_follows(draws, rule, deadline=DEADLINE):
    """The density sums to 1, and gives the draws' shares and times."""
    times = np.linspace(0, deadline, 2001)
    grid = np.stack(np.meshgrid(np.arange(rule.choices + 1), times, indexing="ij"), axis=-1)
    densities = np.exp(jax.jit(rule.log_prob)(grid))
    cumulative = integrate.cumulative_trapezoid(densities[:-1], times, initial=0)
    shares = np.append(cumulative[:, -1], densities[-1, -1])
    assert shares.sum() == pytest.approx(1, abs=3e-4)
    for choice, share in enumerate(shares):
        own = draws[draws[:, 0] == choice, 1]
        assert stats.binomtest(len(own), len(draws), share).pvalue > 1e-5
        if choice < rule.choices:
            assert stats.kstest(np.interp(own, times, cumulative[choice] / share), "uniform").pvalue > 1e-5


@pytest.mark.parametrize("name", RULES)
def test_the_sampler_and_the_density_agree(name):
    rule = RULES[name](deadline=DEADLINE, lapse=0.05)
    assert_follows(drawn(rule), rule)


def test_the_stepper_in_a_few_steps_gives_the_closed_form_for_collapsing_bounds():
    stepper = parts.Stepper(0.5, lambda time: 1.5 * (1 - 0.5 * time), 0.3, start=-0.45, deadline=DEADLINE, steps=12)
    assert_follows(drawn(stepper), RULES["collapsing"](deadline=DEADLINE))


def test_the_stepper_gives_the_exit_chance_and_mean_time_of_a_leaky_accumulator():
    places = np.linspace(-0.6, 0.9, 3001)
    scale = np.exp(-2 * (places - 1.5 * places**2))
    distance = integrate.cumulative_trapezoid(scale, places, initial=0)
    chance = np.interp(0, places, distance) / distance[-1]
    waiting = integrate.cumulative_trapezoid(
        2 * scale * integrate.cumulative_trapezoid(1 / scale, places, initial=0), places, initial=0
    )
    mean = chance * waiting[-1] - np.interp(0, places, waiting)
    choice, rt = drawn(
        parts.Stepper(lambda time, evidence: 1 - 3 * evidence, (-0.6, 0.9), 0.0, deadline=12.0, steps=200)
    ).T
    assert stats.binomtest(int((choice == 1).sum()), len(choice), chance).pvalue > 1e-5
    assert abs(rt.mean() - mean) < 4.5 * stats.sem(rt)


def test_the_full_diffusions_density_is_the_average_of_plain_ones():
    values = np.array([[1, 0.2], [0, 0.33], [1, 0.47], [0, 0.9], [1, 2.5]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    places = (np.arange(150) + 0.5) / 150 - 0.5
    plain = parts.Diffusion(
        1 + 1.5 * nodes, 1.6, 0.3 + 0.3 * places[:, None], 0.4 + 0.4 * places[::3, None, None] + 0.4 / 150
    )
    average = np.exp(jax.jit(plain.log_prob)(values[:, None, None, None])).mean(axis=(1, 2)) @ weights / weights.sum()
    np.testing.assert_allclose(np.exp(jax.jit(RULES["full"]().log_prob)(values)), average, rtol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("precise", [False, True])
def test_an_impossible_or_very_slow_time_has_a_finite_density_and_gradient(precise):
    def total(size):
        timing = {"deadline": 40.0, "lapse": 0.0}
        rules = [
            parts.Diffusion(size, size, 0.3 * size, collapse=0.5 * size, non_decision_range=0.1 * size, **timing),
            parts.Ballistic(size * jnp.array([6.0, -60.0]), size, 0.3 * size, 0.0, **timing),
            parts.Racing(size * jnp.array([6.0, -2.0]), size, 0.3 * size, **timing),
        ]
        return sum(rule.log_prob(jnp.array([[0, 0.1], [1, 0.301], [0, 30.0], [2, 40.0]])).sum() for rule in rules)

    with jax.enable_x64(precise):
        assert np.isfinite(jax.jit(jax.value_and_grad(total))(1.0)).all()


def test_a_rule_takes_a_batch_of_parameters_and_passes_through_jit():
    drifts = np.array([-9.0, 9.0])
    for rule in (
        parts.Diffusion(drifts, 2.0, 0.3),
        parts.Ballistic(np.column_stack([9 - drifts, 9 + drifts]), 2.0, 0.3),
        parts.Stepper(lambda time, evidence: drifts, 1.0, 0.3, deadline=2.0, steps=10),
    ):
        draws = jax.jit(lambda rule: rule.sample(jax.random.key(0), (3,)))(rule)
        assert draws.shape == (3, 2, 2) and (draws[..., 0] == np.array([0, 1])).all()


def test_mistakes_are_named():
    with pytest.raises(cogfit.ModelError, match="lapse_window"):
        parts.Diffusion(1.0, 1.0, 0.3, lapse=0.1)
    with pytest.raises(cogfit.ModelError, match="each choice"):
        parts.Racing(1.0, 1.0, 0.3)


def rr98(folder, reference):
    """Each published fit, with its trials' responses and times, and their drifts."""
    trials = pd.read_csv(folder / "race/rr98.csv")
    for fit in pd.read_csv(folder / "race" / reference).itertuples():
        rows = trials[(trials["id"] == fit.id) & (trials["instruction"] == fit.instruction)]
        drifts = np.array([getattr(fit, f"v_{level}") for level in range(1, 6)])[rows["bin"] - 1]
        yield fit, np.column_stack([rows["response"] == "light", rows["rt"]]), drifts


@pytest.mark.slow
def test_the_ballistic_and_full_diffusion_likelihoods_are_those_of_rtdists(real_data):
    total = jax.jit(lambda rule, values: -rule.log_prob(values).sum())
    for fit, values, drifts in rr98(real_data, "rr98_ref_lba.csv"):
        ranges = np.array([fit.a_1, fit.a_2])
        rule = parts.Ballistic(
            np.column_stack([drifts, 1 - drifts]), ranges.max() + fit.b - ranges, fit.t0, ranges, fit.sv
        )
        assert total(rule, values) == pytest.approx(fit.objective, abs=0.001)
    for fit, values, drifts in rr98(real_data, "rr98_ref_full_ddm.csv"):
        rule = parts.Diffusion(drifts, fit.a, fit.t0, fit.z, drift_sd=fit.sv, bias_range=fit.sz / fit.a)
        assert total(rule, values) == pytest.approx(fit.objective, abs=0.7)
