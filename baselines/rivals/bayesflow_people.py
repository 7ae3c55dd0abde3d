"""BayesFlow, trained online on the race model and then given everyone's trials: `DATA.csv OUT.json`."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import race_model

os.environ["KERAS_BACKEND"] = "jax"
import bayesflow
import keras

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)


def simulate(batch_shape: tuple[int]) -> dict[str, np.ndarray]:
    params = {name: rng.uniform(low, high, (*batch_shape, 1)) for name, (low, high) in race_model.RANGES.items()}
    designs = {"evidence": rng.uniform(-1, 1, (*batch_shape, race_model.TRIALS))}
    outcomes = race_model.session(rng, params, designs)
    return params | designs | {name: values.astype(float) for name, values in outcomes.items()}


recorded = ["evidence", "right", "rt"]
adapter = bayesflow.Adapter().log("rt").as_set(recorded)
for name, (low, high) in race_model.RANGES.items():
    adapter.constrain(name, lower=low, upper=high)
adapter.convert_dtype("float64", "float32")
adapter.concatenate(list(race_model.RANGES), into="inference_variables").concatenate(recorded, into="summary_variables")
workflow = bayesflow.BasicWorkflow(
    simulator=bayesflow.simulators.LambdaSimulator(simulate, is_batched=True),
    adapter=adapter,
    # On a CPU, smaller networks with no dropout get further in a given time than the defaults.
    summary_network=bayesflow.networks.DeepSet(embed_dim=32, depth=1, mlp_widths=(32,), dropout=0.0),
    inference_network=bayesflow.networks.CouplingFlow(depth=4, subnet_kwargs={"widths": (64, 64), "dropout": None}),
    initial_learning_rate=2e-3,
    standardize="all",
)
workflow.fit_online(epochs=25, num_batches_per_epoch=100, batch_size=32, verbose=0)
trials = pd.read_csv(sys.argv[1])
observed = {name: trials[name].to_numpy(float).reshape(race_model.PEOPLE, -1) for name in recorded}
named = workflow.sample(conditions=observed, num_samples=race_model.DRAWS)
draws = np.concatenate([named[name] for name in race_model.RANGES], axis=-1)
Path(sys.argv[2]).write_text(json.dumps([draws.mean(axis=1).tolist(), draws.std(axis=1).tolist()]))
