"""The problems that were used while the methods were tuned. `unseen.py` has the others."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]


class Problem(NamedTuple):
    """A function that makes a model with a likelihood, and each person's number of trials."""

    model: Callable[[], cogfit.Model]
    trials: int = 200


def problem(
    outcome: Callable[[Values, Values], Any], space: Any, designs: Values, trials: int = 200, **priors: Any
) -> Problem:
    """Return the problem whose one outcome has this distribution."""

    def model() -> cogfit.Model:
        return cogfit.Model(
            lambda key, params, design: {"y": outcome(params, design).sample(key)},
            log_likelihood=lambda found, params, design: outcome(params, design).log_prob(found["y"]),
            priors=priors,
            designs=designs,
            outcomes={"y": space},
        )

    return Problem(model, trials)


def inputs(count: int) -> dict[str, Any]:
    return {f"x{index}": cogfit.Real(-1, 1) for index in range(count)}


def weights(count: int, sd: float = 1.0) -> Any:
    return dist.Normal(0.0, sd).expand([count])


def linear(params: Values, design: Values) -> Any:
    return sum(weight * design[f"x{index}"] for index, weight in enumerate(params["w"]))


def fitts(params: Values, design: Values) -> Any:
    time = params["intercept"] + params["slope"] * jnp.log2(1 + design["distance"] / design["width"])
    return dist.LogNormal(jnp.log(time), params["noise"])


def gamble(params: Values, design: Values) -> Any:
    """Prospect theory's choice of whether to accept a mixed gamble."""
    weight = jax.nn.sigmoid(params["curvature"] * jax.scipy.special.logit(design["chance"]))
    gain, loss = design["gain"] ** params["power"], params["aversion"] * design["loss"] ** params["power"]
    value = weight * gain - (1 - weight) * loss
    return dist.Bernoulli(0.01 + 0.98 * jax.nn.sigmoid(params["sensitivity"] * value + params["bias"]))


def autoregression() -> cogfit.Model:
    def outcome(params: Values, last: Any) -> Any:
        return dist.Normal(params["level"] + params["carry"] * (last - params["level"]), params["noise"])

    return cogfit.Model(
        lambda key, params, design, last: {"y": outcome(params, last).sample(key)},
        log_likelihood=lambda found, params, design, last: outcome(params, last).log_prob(found["y"]),
        state=cogfit.State(lambda params: params["level"], lambda last, params, design, found: found["y"]),
        priors={"level": dist.Normal(0.0, 1.0), "carry": dist.Uniform(-0.9, 0.9), "noise": dist.LogNormal(0.0, 0.5)},
        outcomes={"y": cogfit.Real()},
    )


def learner() -> cogfit.Model:
    """Two arms that pay with chances 0.7 and 0.3, and a rate of learning for good news and for bad."""

    def choice(params: Values, values: Any) -> Any:
        return dist.Bernoulli(logits=params["sensitivity"] * (values[1] - values[0]) + params["bias"])

    def simulator(key: jax.Array, params: Values, design: Values, values: Any) -> Values:
        arm = choice(params, values).sample(key)
        return {"arm": arm, "paid": jax.random.bernoulli(jax.random.fold_in(key, 1), 0.3 + 0.4 * arm)}

    def update(values: Any, params: Values, design: Values, found: Values) -> Any:
        error = found["paid"] - values[found["arm"]]
        return values.at[found["arm"]].add(jnp.where(error > 0, params["good"], params["bad"]) * error)

    rate = dist.Beta(1.5, 3.0)
    return cogfit.Model(
        simulator,
        log_likelihood=lambda found, params, design, values: choice(params, values).log_prob(found["arm"]),
        state=cogfit.State(lambda params: jnp.full(2, 0.5), update),
        priors={"good": rate, "bad": rate, "sensitivity": dist.LogNormal(1.2, 0.5), "bias": dist.Normal(0.0, 0.5)},
        outcomes={"arm": cogfit.Binary(), "paid": cogfit.Binary()},
    )


def rivals() -> Any:
    """Two laws of forgetting, one of which each person follows."""
    return cogfit.one_of({form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")})


PROBLEMS = {
    "coin": problem(lambda params, design: dist.Bernoulli(params["p"]), cogfit.Binary(), {}, 30, p=dist.Beta(0.7, 0.7)),
    "vague": problem(
        lambda params, design: dist.Normal(params["mean"], params["noise"]),
        cogfit.Real(),
        {},
        100,
        mean=dist.Normal(0.0, 300.0),
        noise=dist.LogNormal(0.0, 2.0),
    ),
    "signs": problem(
        lambda params, design: dist.Normal(linear({"w": params["w"] ** 2}, design), 0.5),
        cogfit.Real(),
        inputs(2),
        100,
        w=dist.Normal(0.3, 1.0).expand([2]),
    ),
    "ridge": problem(
        lambda params, design: dist.Normal(params["gain"] * params["weight"] * design["x0"], params["noise"]),
        cogfit.Real(),
        inputs(1),
        gain=dist.Uniform(0.2, 3.0),
        weight=dist.Uniform(0.2, 3.0),
        noise=dist.Uniform(0.2, 1.0),
    ),
    "edge": problem(
        lambda params, design: dist.Uniform(params["start"], params["start"] + params["span"], validate_args=True),
        cogfit.Real(),
        {},
        50,
        start=dist.Normal(0.0, 1.0),
        span=dist.LogNormal(0.0, 0.7),
    ),
    "slots": problem(
        lambda params, design: dist.Bernoulli(
            0.5 + (0.5 - params["lapse"]) * jnp.minimum(params["slots"] / design["items"], 1)
        ),
        cogfit.Binary(),
        {"items": cogfit.Integer(1, 10)},
        slots=dist.DiscreteUniform(1, 7),
        lapse=dist.Uniform(0.01, 0.2),
    ),
    "autoregression": Problem(autoregression),
    "learner": Problem(learner),
    "two-step": Problem(cogfit.catalog.two_step),
    "diffusion": Problem(cogfit.catalog.diffusion),
    "twelve": problem(
        lambda params, design: dist.Normal(
            params["level"] + linear(params, design), jnp.exp(linear({"w": params["growth"]}, design))
        ),
        cogfit.Real(),
        inputs(6),
        300,
        level=dist.Normal(0.0, 1.0),
        w=weights(6),
        growth=weights(5, 0.4),
    ),
    "regression": problem(
        lambda params, design: dist.Normal(linear(params, design), params["noise"]),
        cogfit.Real(),
        inputs(3),
        w=weights(3),
        noise=dist.Uniform(0.1, 2.0),
    ),
    "interaction": problem(
        lambda params, design: dist.Normal(
            linear(params, design) + params["both"] * design["x0"] * design["x1"], params["noise"]
        ),
        cogfit.Real(),
        inputs(6),
        w=weights(6),
        both=dist.Normal(0.0, 1.0),
        noise=dist.Uniform(0.2, 2.0),
    ),
    "logistic": problem(
        lambda params, design: dist.Bernoulli(logits=params["bias"] + linear(params, design)),
        cogfit.Binary(),
        inputs(4),
        w=weights(4, 1.5),
        bias=dist.Normal(0.0, 1.0),
    ),
    "heavy-tails": problem(
        lambda params, design: dist.StudentT(
            4, linear(params, design), params["noise"] * jnp.exp(params["growth"] * design["x1"])
        ),
        cogfit.Real(),
        inputs(2),
        w=weights(2),
        noise=dist.LogNormal(-0.5, 0.5),
        growth=dist.Normal(0.0, 0.6),
    ),
    "fitts": problem(
        fitts,
        cogfit.Real(0),
        {"distance": cogfit.Real(50, 900), "width": cogfit.Real(5, 100, log=True)},
        intercept=dist.Uniform(0.1, 0.6),
        slope=dist.Uniform(0.05, 0.3),
        noise=dist.Uniform(0.05, 0.5),
    ),
    "gambles": problem(
        gamble,
        cogfit.Binary(),
        {"gain": cogfit.Real(1, 30), "loss": cogfit.Real(1, 20), "chance": cogfit.Real(0.05, 0.95)},
        power=dist.Uniform(0.5, 1.1),
        aversion=dist.LogNormal(0.4, 0.4),
        curvature=dist.Uniform(0.4, 1.3),
        sensitivity=dist.LogNormal(-0.5, 0.5),
        bias=dist.Normal(0.0, 0.5),
    ),
    "intertemporal-choice": Problem(cogfit.catalog.intertemporal_choice),
    "cauchy": problem(
        lambda params, design: dist.Cauchy(params["centre"], params["scale"]),
        cogfit.Real(),
        {},
        20,
        centre=dist.Cauchy(0.0, 10.0),
        scale=dist.HalfCauchy(2.0),
    ),
    "go-no-go": Problem(cogfit.catalog.pavlovian_go_no_go),
    "rivals": Problem(rivals),
}
