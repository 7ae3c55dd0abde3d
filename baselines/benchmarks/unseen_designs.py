"""Three design tasks that were written after the Analyst's settings were fixed. Do not tune on them."""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.stats import norm

import cogfit
from cogfit.catalog.binary import Values, binary_model


def contrast_sensitivity() -> cogfit.Model:
    """Two-interval detection of a grating, whose log sensitivity is a parabola in log frequency: three parameters."""

    def chance(params: Values, design: Values) -> jax.Array:
        octaves = jnp.log2(design["frequency"]) - params["peak_octave"]
        log_sensitivity = params["log_peak"] - jnp.log(2.0) * (2 * octaves / params["bandwidth"]) ** 2
        strength = jnp.exp(jnp.minimum(2 * (jnp.log(design["contrast"]) + log_sensitivity), 10.0))
        return 0.98 - 0.48 * jnp.exp(-strength)

    return binary_model(
        chance,
        "correct",
        priors={
            "log_peak": dist.Normal(4.0, 0.8),
            "peak_octave": dist.Normal(1.5, 0.8),
            "bandwidth": dist.Uniform(2.0, 5.0),
        },
        designs={"frequency": cogfit.Real(0.25, 32, log=True), "contrast": cogfit.Real(0.001, 1, log=True)},
        name="contrast-sensitivity",
    )


def certainty_equivalents() -> cogfit.Model:
    """Pricing a gamble under prospect theory, with Prelec's weights: four parameters."""

    def log_price(params: Values, design: Values) -> jax.Array:
        weight = jnp.exp(-params["elevation"] * (-jnp.log(design["chance"])) ** params["curvature"])
        worse = (design["share"] + 0.01) ** params["power"]
        return jnp.log(weight + (1 - weight) * worse) / params["power"]

    return cogfit.Model(
        lambda key, params, design: {"log_price": log_price(params, design) + params["noise"] * jax.random.normal(key)},
        log_likelihood=lambda outcome, params, design: norm.logpdf(
            outcome["log_price"], log_price(params, design), params["noise"]
        ),
        priors={
            "power": dist.Uniform(0.4, 1.3),
            "curvature": dist.Uniform(0.3, 1.2),
            "elevation": dist.LogNormal(0.0, 0.3),
            "noise": dist.LogNormal(-1.6, 0.4),
        },
        designs={"chance": cogfit.Real(0.02, 0.98), "share": cogfit.Real(0, 0.9)},
        outcomes={"log_price": cogfit.Real()},
        name="certainty-equivalents",
    )


def order_judgements() -> cogfit.Model:
    """Saying which of two stimuli came first: a point of subjective simultaneity, and a width."""

    def chance(params: Values, design: Values) -> jax.Array:
        return 0.02 + 0.96 * norm.cdf((design["asynchrony"] - params["simultaneity"]) / params["width"])

    return binary_model(
        chance,
        "light_first",
        priors={"simultaneity": dist.Normal(20.0, 60.0), "width": dist.LogNormal(3.7, 0.7)},
        designs={"asynchrony": cogfit.Real(-400, 400, unit="ms", step=10)},
        name="order-judgements",
    )


TASKS = {
    "contrast-sensitivity": (contrast_sensitivity, 20),
    "certainty-equivalents": (certainty_equivalents, 12),
    "order-judgements": (order_judgements, 16),
}
