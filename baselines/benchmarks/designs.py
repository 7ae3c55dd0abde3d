"""Default `Bolfi` beside `Exact`, on models with several continuous designs, for people drawn from the prior.

It takes the names of problems, and by default runs them all.
"""

import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]
PEOPLE = 20


def problem(outcome: Callable[[Values, Values], Any], space: Any, designs: Values, **priors: Any) -> cogfit.Model:
    """Return the model whose one outcome has this distribution."""
    return cogfit.Model(
        lambda key, params, design: {"y": outcome(params, design).sample(key)},
        log_likelihood=lambda found, params, design: outcome(params, design).log_prob(found["y"]),
        priors=priors,
        designs=designs,
        outcomes={"y": space},
    )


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


PROBLEMS = {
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
    "intertemporal-choice": cogfit.catalog.intertemporal_choice(),
}


def main() -> None:
    """Print the share of 90% intervals that hold the truth, and the median ratio of the two posterior SDs."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    for name in sys.argv[1:] or PROBLEMS:
        model = PROBLEMS[name]
        data = model.simulate(trials=200, participants=PEOPLE, seed=0)
        truth = data.groupby("participant").first().filter(like="true_").to_numpy().ravel()
        methods: list[Any] = [cogfit.Bolfi(max(200, 60 * model.priors.size)), cogfit.Exact()]
        bolfi, exact = (cogfit.fit(model, data, method, verbose=False).summary() for method in methods)
        held = [((table["5%"] < truth) & (truth < table["95%"])).mean() for table in (bolfi, exact)]
        width = np.median(bolfi["sd"] / exact["sd"])
        print(f"{name}: Bolfi holds {held[0]:.0%} and Exact {held[1]:.0%}; width {width:.2f}", flush=True)


if __name__ == "__main__":
    main()
