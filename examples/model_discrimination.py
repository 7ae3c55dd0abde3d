"""Is forgetting a power law or exponential? An adaptive experiment, from session logs to a figure and a paragraph.

The participants are simulated. Three follow the power law and two the exponential, and the last pays no attention.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure

import cogfit

STAGES, WORDS = 10, 12


# 1. The rivals. In each stage a person studies some words, and is tested after a lag.
def forgetting(time, prior_of_decay):
    def chance(params, design):
        return jnp.clip(params["encoding"] * jnp.exp(-params["decay"] * time(design["lag"])), 1e-6, 1 - 1e-6)

    def stage(key, params, design):
        return {"recalled": jax.random.bernoulli(key, chance(params, design), (WORDS,)).sum()}

    def log_likelihood(outcome, params, design):
        return dist.Binomial(WORDS, chance(params, design)).log_prob(outcome["recalled"])

    return cogfit.Model(
        stage,
        log_likelihood=log_likelihood,
        priors={"encoding": dist.Uniform(0.7, 1.0), "decay": prior_of_decay},
        designs={"lag": cogfit.Real(0, 100, "s", step=1)},
        outcomes={"recalled": cogfit.Integer(0, WORDS)},
    )


model = cogfit.one_of(
    {
        "power": forgetting(jnp.log1p, dist.LogNormal(-1.2, 0.5)),
        "exponential": forgetting(lambda lag: lag, dist.LogNormal(-4.0, 0.7)),
    }
)


# 2. A session. In the lab, `answer` would show the words and count those recalled.
def run_session(policy, name, answer):
    experiment = cogfit.Experiment(policy, log=f"logs/{name}.jsonl", participant=name, seed=int(name[1:]))
    while not experiment.done:
        experiment.tell({"recalled": answer(experiment.ask()["lag"])})


# 3. The figure: the lags that the policy chose, and what it concluded.
def figure(trials, probabilities):
    drawing = Figure(figsize=(8, 3), layout="constrained")
    left, right = drawing.subplots(1, 2)
    for _, own in trials.groupby("participant"):
        left.plot(own["lag"], own["recalled"] / WORDS, "o", alpha=0.6)
    left.set(xlabel="lag chosen (s)", ylabel="share recalled", ylim=(-0.03, 1.03))
    power = probabilities.query("value == 'power'")
    right.bar(power["participant"], power["probability"], color=[f"C{row}" for row in range(len(power))])
    right.axhline(0.5, color="grey", linestyle=":")
    right.set(xlabel="simulated participant", ylabel="P(power law)", ylim=(0, 1.03))
    return drawing


if __name__ == "__main__":
    # Each lag is the one that is expected to tell the most about which model holds.
    policy = cogfit.train(model, cogfit.Greedy(interest=["model"]), trials=STAGES)
    policy.save("forgetting.cogfit")

    rng = np.random.default_rng(0)
    for name, decay in {"p1": 0.3, "p2": 0.4, "p3": 0.5}.items():
        run_session(policy, name, lambda lag, decay=decay: rng.binomial(WORDS, 0.95 * (1 + lag) ** -decay))
    for name, decay in {"p4": 0.02, "p5": 0.04}.items():
        run_session(policy, name, lambda lag, decay=decay: rng.binomial(WORDS, 0.95 * np.exp(-decay * lag)))
    careless = iter([2, 11, 0, 12, 7, 1, 12, 0, 10, 3])
    run_session(policy, "p6", lambda lag: next(careless))

    # 4. The analysis, from the logs. In a later script, start with policy = cogfit.load("forgetting.cogfit", model).
    logs = sorted(Path("logs").glob("*.jsonl"))
    sessions = {log.stem: cogfit.Experiment(policy, log) for log in logs}
    excluded = [name for name, session in sessions.items() if session.flag]
    trials = pd.concat([session.table() for name, session in sessions.items() if name not in excluded])

    fit = policy.fit(trials)
    print(fit.probabilities().query("value == 'power'").round(3).to_string(index=False))
    fit.report("forgetting.html")
    figure(trials, fit.probabilities()).savefig("forgetting.png", dpi=200)
    exclusions = f"{len(excluded)} of {len(logs)} participants were excluded, since their answers looked random."
    print(policy.methods(), exclusions, fit.methods(), sep="\n")
