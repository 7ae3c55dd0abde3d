"""A hierarchical reinforcement learning analysis, from a lab's raw files to a report, a figure and a methods paragraph.

Patients and controls chose between two slot machines. Do the patients learn more slowly? The files here are simulated.
To analyse your own, point `FILES` at them, and change the columns' names.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import cogfit
from cogfit import parts

FILES, RESULTS = Path("slot_machines"), Path("slot_machine_results")


def trial(params, design, values):
    """A softmax choice between the machines' values. The task, and not the person, decides the reward."""
    choice = numpyro.sample("choice", parts.Softmax(values, params["sensitivity"]))
    chance = jnp.where(choice == 1, design["chance_right"], 1 - design["chance_right"])
    reward = numpyro.sample("reward", dist.Bernoulli(chance).mask(False))
    numpyro.deterministic("chosen_value", values[choice])
    numpyro.deterministic("prediction_error", reward - values[choice])


def learn(values, params, design, outcome):
    """The Rescorla-Wagner rule."""
    return parts.delta_rule(values, outcome["choice"], outcome["reward"], params["rate"])


model = cogfit.Model.from_numpyro(
    trial,
    priors={"rate": dist.Uniform(0.0, 1.0), "sensitivity": dist.LogNormal(1.5, 0.7)},
    designs={"chance_right": cogfit.Real(0, 1)},
    outcomes={"choice": cogfit.Choice(["left", "right"]), "reward": cogfit.Binary()},
    state=cogfit.State(lambda params: jnp.full(2, 0.5), learn, reset_on="block"),
    name="Rescorla-Wagner",
)


def write_simulated_files(people=30):
    """Write a file a person, as a task's program would: with its own names, a practice block and missed trials."""
    rng = np.random.default_rng(0)
    blocks = np.repeat(np.arange(9), 20)
    designs = pd.DataFrame({"block": blocks, "chance_right": np.where(blocks % 2, 0.8, 0.2)})
    FILES.mkdir(exist_ok=True)
    for person in range(people):
        diagnosis, typical_rate = ("patient", 0.15) if person % 2 else ("control", 0.4)
        rate = special.expit(rng.normal(special.logit(typical_rate), 0.4))
        trials = model.simulate({"rate": rate, "sensitivity": rng.lognormal(1.7, 0.3)}, designs=designs, seed=person)
        raw = pd.DataFrame({"diagnosis": diagnosis, "blockN": blocks, "pRight": designs["chance_right"]})
        raw["phase"] = np.where(blocks == 0, "practice", "main")
        raw["key"], raw["won"] = trials["choice"].map({"left": "f", "right": "j"}), trials["reward"]
        raw.loc[rng.random(len(raw)) < 0.01, ["key", "won"]] = np.nan
        raw.to_csv(FILES / f"sub-{person + 1:02}_slots.csv", index=False)


if __name__ == "__main__":
    write_simulated_files()
    fit = cogfit.fit(
        model,
        sorted(FILES.glob("*.csv")),
        vary="rate ~ diagnosis + (1 | participant)",
        file_names="sub-{participant}_slots*",
        columns={"block": "blockN", "chance_right": "pRight", "choice": "key", "reward": "won"},
        maps={"choice": {"f": "left", "j": "right"}},
        where="phase == 'main'",
        allow_lost=True,
    )
    print(fit, fit.cell_means().round(2), fit.methods(), sep="\n\n")

    RESULTS.mkdir(exist_ok=True)
    fit.report(RESULTS / "report.html")
    fit.plot("forest").savefig(RESULTS / "participants.png")
    (RESULTS / "methods.txt").write_text(fit.methods(), "utf-8")
    # Each trial's prediction error, such as for a model-based fMRI regressor.
    fit.latents().to_csv(RESULTS / "latents.csv", index=False)
