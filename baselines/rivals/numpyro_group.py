"""A hierarchical Q-learner as one would write it in NumPyro: non-centred, in 32 bits, by NUTS. `DATA.csv OUT.json`."""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size

trials = pd.read_csv(sys.argv[1])
shape = trials["participant"].nunique(), trials["block"].nunique(), -1
choices, rewards = (trials[name].to_numpy(float).reshape(shape).transpose(2, 0, 1) for name in ("choice", "reward"))
# The priors of the logit of the rate, and of the log of the sensitivity, are about those of cogfit's `bandit`.
centres, widths = np.array([0.0, 0.5]), np.array([1.67, 1.5])


def learner() -> None:
    means = numpyro.sample("means", dist.Normal(centres, widths))
    sds = numpyro.sample("sds", dist.HalfNormal(widths))
    correlation = numpyro.sample("correlation", dist.Uniform(-1.0, 1.0))
    first, second = numpyro.sample("people", dist.Normal().expand([2, shape[0], 1]))
    rate = jax.nn.sigmoid(means[0] + sds[0] * first)
    sensitivity = jnp.exp(means[1] + sds[1] * (correlation * first + jnp.sqrt(1 - correlation**2) * second))

    def trial(values: jax.Array, seen: tuple[np.ndarray, np.ndarray]) -> tuple[jax.Array, jax.Array]:
        choice, reward = seen
        return values + rate * jnp.stack([2 - choice, choice - 1]) * (reward - values), values[1] - values[0]

    leads = jax.lax.scan(trial, jnp.zeros((2, *shape[:2])), (choices, rewards))[1]
    numpyro.sample("choices", dist.Bernoulli(logits=sensitivity * leads), obs=choices - 1)


sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(learner), num_warmup=500, num_samples=2000, progress_bar=False)
sampler.run(jax.random.key(0))
draws = jax.device_get(sampler.get_samples(group_by_chain=True))
effective = {name: float(np.min(effective_sample_size(draws[name]))) for name in ("means", "sds", "correlation")}
Path(sys.argv[2]).write_text(json.dumps({"effective": effective}))
