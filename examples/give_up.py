"""A rational user model: someone who learns when to stop waiting for a page that may never load.

Nobody writes down the stopping rule. One policy is trained for every cost of time in the prior, and the
cost is then inferred from a simulated person's waiting times.
"""

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

WAIT, LEAVE = 0, 1


def reset(key, params, design):
    works = jax.random.bernoulli(key, design["reliability"])
    return {"works": works, "waited": 0, "loaded": False}


def step(key, state, action, params, design):
    waits = action == WAIT
    loaded = waits & state["works"] & jax.random.bernoulli(key, 0.25)
    state = {"works": state["works"], "waited": state["waited"] + waits, "loaded": loaded}
    return state, loaded - waits * params["cost"], loaded | (action == LEAVE)


def observe(state, params, design):
    # The person knows how long they have waited and how reliable the site is, but not whether it works.
    return jnp.array([state["waited"] / 5, design["reliability"]])


task = cogfit.Pomdp(
    reset=reset,
    step=step,
    observe=observe,
    outcome=lambda state, params, design: {"waited": state["waited"], "loaded": state["loaded"]},
    actions=cogfit.Choice(["wait", "leave"]),
    max_steps=30,
    deadline=True,
    discount=1.0,
    priors={"cost": dist.Uniform(0.02, 0.15)},
    designs={"reliability": cogfit.Real(0.5, 0.95)},
    outcomes={"waited": cogfit.Integer(0, unit="s"), "loaded": cogfit.Binary()},
)

if __name__ == "__main__":
    model = task.model("give_up.policy")  # Trained and saved on the first run, and loaded after that.
    fit = cogfit.fit(model, model.simulate({"cost": 0.06}, trials=300))
    print(fit)
