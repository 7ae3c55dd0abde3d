"""Simulation-based inference for a model with no likelihood, from a lab's raw files to a paper.

The model is the leaky competing accumulator (Usher and McClelland, 2001), in a motion discrimination task. The people
are simulated. It writes raw/, and then report.html, quantiles.pdf, estimates.csv and methods.txt in results/.

From the command line, once raw/ is there:

    cogfit fit examples/likelihood_free.py:model raw/*.csv --out results --where "phase == 'test'" \
        --column participant=subject --column rt=rt_ms --unit rt=ms --column correct=accuracy
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

import cogfit

STEP, STEPS = 0.025, 60
"""Seconds, and how many there are before the leading accumulator wins anyway."""
LEAK, BASELINE = 3.0, 5.0


def decide(key, params, design):
    """One trial. Each option's accumulator leaks, inhibits the other, and cannot fall below zero."""
    noise_key, moment_key = jax.random.split(key)
    inputs = BASELINE + params["gain"] * design["coherence"] * jnp.array([1.0, -1.0])

    def step(activity, noise):
        change = inputs - LEAK * activity - params["inhibition"] * activity[::-1]
        activity = jnp.maximum(activity + change * STEP + noise * STEP**0.5, 0)
        return activity, activity

    _, path = jax.lax.scan(step, jnp.zeros(2), jax.random.normal(noise_key, (STEPS, 2), jnp.float32))
    decided = (path.max(axis=1) > params["threshold"]).at[-1].set(True).argmax()
    rt = params["non_decision"] + (decided + jax.random.uniform(moment_key)) * STEP
    return {"correct": path[decided, 0] > path[decided, 1], "rt": rt}


model = cogfit.Model(
    decide,
    priors={
        "gain": dist.Uniform(0.0, 10.0),
        "threshold": dist.Uniform(0.6, 1.6),
        "inhibition": dist.Uniform(0.0, 6.0),
        "non_decision": dist.Uniform(0.1, 0.5),
    },
    designs={"coherence": cogfit.Choice([0.05, 0.15, 0.3])},
    outcomes={"correct": cogfit.Binary(), "rt": cogfit.Real(0, unit="s")},
    units={"non_decision": "s"},
    name="leaky competing accumulator",
)

PEOPLE = {
    "s01": {"gain": 6.0, "threshold": 1.2, "inhibition": 3.0, "non_decision": 0.3},
    "s02": {"gain": 3.0, "threshold": 0.9, "inhibition": 2.0, "non_decision": 0.25},
}


def write_raw_files(folder):
    """A file for each person, as an experiment would leave it: its own names, milliseconds and practice trials."""
    folder.mkdir(exist_ok=True)
    for seed, (subject, params) in enumerate(PEOPLE.items()):
        trials = model.simulate(params, trials=128, seed=seed)
        raw = trials[["coherence"]].assign(
            subject=subject,
            phase=np.where(trials.index < 8, "practice", "test"),
            accuracy=trials["correct"],
            rt_ms=(1000 * trials["rt"]).round().astype(int),
        )
        raw.to_csv(folder / f"{subject}.csv", index=False)


if __name__ == "__main__":
    write_raw_files(Path("raw"))

    # With no likelihood and a quick simulator, the default is sequential neural likelihood.
    fit = cogfit.fit(
        model,
        sorted(Path("raw").glob("*.csv")),
        columns={"participant": "subject", "correct": "accuracy", "rt": "rt_ms"},
        units={"rt": "ms"},
        where="phase == 'test'",
    )
    print(fit)

    results = Path("results")
    results.mkdir(exist_ok=True)
    fit.report(results / "report.html")
    fit.plot("quantile_probability").savefig(results / "quantiles.pdf")
    fit.summary().to_csv(results / "estimates.csv")
    (results / "methods.txt").write_text(fit.methods(), encoding="utf-8")
    print(fit.methods())
