"""PyDDM's point estimate of one person's diffusion model, on its default settings: `DATA.csv OUT.json`."""

import json
import sys
from pathlib import Path

import pandas as pd
import pyddm

trials = pd.read_csv(sys.argv[1]).assign(upper=lambda table: (table["response"] == "upper").astype(int))
sample = pyddm.Sample.from_pandas_dataframe(trials[["rt", "upper"]], rt_column_name="rt", choice_column_name="upper")
model = pyddm.gddm(
    drift="v",
    bound="b",
    nondecision="t0",
    starting_position="z",
    parameters={"v": (-6, 6), "b": (0.2, 2), "t0": (0, 1), "z": (-0.8, 0.8)},
    T_dur=4,
)
model.fit(sample, verbose=False)
drift, bound, start, non_decision = map(float, model.get_model_parameters())
# PyDDM measures its bound from the middle, and its start from -1 to 1.
estimate = {"drift": drift, "boundary": 2 * bound, "non_decision": non_decision, "bias": (1 + start) / 2}
Path(sys.argv[2]).write_text(json.dumps(estimate))
