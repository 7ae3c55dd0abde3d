"""A plain NumPy simulator of two-choice decisions, fitted to a table of statistics such as a paper prints.

From the command line: cogfit fit examples/black_box.py:model DATA.csv --out results
"""

import numpy as np
import numpyro.distributions as dist

import cogfit

STEP, DEADLINE = 0.002, 4.0


def decide(rng, params, designs):
    """Gather noisy evidence until it reaches a bound or time runs out."""
    drift = params["gain"] * designs["coherence"][:, None]
    noise = rng.standard_normal((len(drift), int(DEADLINE / STEP)))
    evidence = np.cumsum(drift * STEP + noise * np.sqrt(STEP), axis=1)
    decided = abs(evidence) > params["bound"]
    decided[:, -1] = True
    moment = decided.argmax(axis=1)
    return {"correct": evidence[np.arange(len(moment)), moment] > 0, "rt": params["delay"] + (moment + 1) * STEP}


model = cogfit.BlackBox(
    decide,
    priors={"gain": dist.Uniform(0, 10), "bound": dist.Uniform(0.3, 1.5), "delay": dist.Uniform(0.1, 0.6)},
    designs={"coherence": cogfit.Choice([0.1, 0.2, 0.4])},
    outcomes={"correct": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
    units={"delay": "s"},
    independent_trials=True,
)

if __name__ == "__main__":
    person = model.simulate({"gain": 5, "bound": 0.8, "delay": 0.3}, trials=300)
    table = person.groupby("coherence", as_index=False).agg(
        n=("rt", "size"), correct_mean=("correct", "mean"), rt_mean=("rt", "mean"), rt_sd=("rt", "std")
    )
    fit = cogfit.fit(model, table)
    print(table, fit, sep="\n")
