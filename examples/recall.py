"""A model in a few lines: simulate one person's recall, fit it, and write a report."""

import jax
import numpyro.distributions as dist

import cogfit


def recall(key, params, design):
    p = params["a"] * (design["lag"] + 1) ** -params["b"]
    return {"recalled": jax.random.bernoulli(key, p)}


model = cogfit.Model(
    recall,
    priors={"a": dist.Beta(2, 1), "b": dist.Beta(1, 4)},
    designs={"lag": cogfit.Real(0, 100, unit="s")},
    outcomes={"recalled": cogfit.Binary()},
)

if __name__ == "__main__":
    data = model.simulate({"a": 0.9, "b": 0.4}, trials=200, seed=0)
    fit = cogfit.fit(model, data, cogfit.Bolfi(budget=200), seed=0)
    print(fit)
    fit.report("recall.html")
