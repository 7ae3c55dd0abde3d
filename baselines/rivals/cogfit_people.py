"""cogfit's fit of everyone to the race model, with its checks: `exact|simulator DATA.csv OUT.json`.

`exact` has the likelihood, and is the reference. `simulator` has the same NumPy function as BayesFlow.
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
import race_model
from jax.scipy.stats import norm

import cogfit


def trial(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    """One trial, in JAX."""
    return race_model.outcomes(jax.random.normal(key, (2,)), params, design, jnp)


def log_likelihood(outcome: Any, params: Any, design: Any) -> Any:
    """The density of the winner's time, times the chance that the loser is slower."""
    lead = jnp.where(outcome["right"], 1, -1) * (params["bias"] + params["sensitivity"] * design["evidence"])
    decision = outcome["rt"] - params["non_decision"]
    log_time = jnp.log(jnp.maximum(decision, 1e-9))
    winner = norm.logpdf(log_time, params["log_time"] - lead, params["noise"]) - log_time
    return jnp.where(decision > 0, winner + norm.logsf(log_time, params["log_time"] + lead, params["noise"]), -jnp.inf)


declared: dict[str, Any] = {
    "priors": {name: dist.Uniform(*ends) for name, ends in race_model.RANGES.items()},
    "designs": {"evidence": cogfit.Real(-1, 1)},
    "outcomes": {"right": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
}
method, data, out = sys.argv[1:]
if method == "exact":
    fit = cogfit.fit(cogfit.Model(trial, log_likelihood=log_likelihood, **declared), data)
else:
    fit = cogfit.fit(cogfit.BlackBox(race_model.session, independent_trials=True, **declared), data, cogfit.Amortised())
summary = fit.summary()
moments = [summary[column].unstack("parameter")[list(race_model.RANGES)].to_numpy() for column in ("mean", "sd")]
Path(out).write_text(json.dumps([values.tolist() for values in moments]))
