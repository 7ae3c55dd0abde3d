"""sbi's draws for an sbibm task, by neural spline flows: `FOLDER TASK OUT.json`.

Whatever is log-normal is given to it as logarithms. It uses our JAX simulators, whose import and calls are not timed.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import numpy as np
import torch
from sbi.inference import NLE, NPE
from sbi.inference.posteriors.posterior_parameters import MCMCPosteriorParameters
from sbi.utils import BoxUniform

started = time.process_time()
import jax  # noqa: E402
import numpyro.distributions as dist  # noqa: E402

from baselines.benchmarks.sbibm_tasks import NAMED, TASKS, observation  # noqa: E402

BUDGET, DRAWS = 10_000, 10_000
METHODS = {
    "two_moons": (NPE, 3),
    "gaussian_mixture": (NPE, 3),
    "gaussian_linear_uniform": (NPE, 1),
    "slcp": (NLE, 3),
    "sir": (NPE, 3),
    "lotka_volterra": (NLE, 3),
}
"""Each task's method and its number of rounds. The benchmark has ten rounds, which take several times as long."""

folder, task, out = sys.argv[1:]
simulator, (method, rounds) = NAMED[task], METHODS[task]
our_prior, outcomes = TASKS[simulator]
in_logs = isinstance(our_prior, dist.LogNormal)
many = jax.jit(jax.vmap(lambda key, point: simulator(key, {"t": point}, {})))
observed = observation(Path(folder), simulator, 1)[0]
untimed = time.process_time() - started


def tensor(values: object) -> torch.Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def features(found: Any) -> torch.Tensor:
    columns = np.column_stack([found[name] for name in outcomes])
    return tensor(np.log(columns) if task == "lotka_volterra" else columns)


torch.manual_seed(0)
torch.set_num_threads(1)
if in_logs:
    spread = np.broadcast_to(our_prior.scale, our_prior.batch_shape)
    prior = torch.distributions.Independent(torch.distributions.Normal(tensor(our_prior.loc), tensor(spread)), 1)
else:
    reach = tensor(np.full(our_prior.batch_shape, our_prior.base_dist.high))
    prior = BoxUniform(-reach, reach)
inference = method(prior, density_estimator="nsf", tracker=Mock(), show_progress_bars=False)
points = prior.sample((BUDGET // rounds,))
proposal = prior
for finished in range(1, rounds + 1):
    started = time.process_time()
    params = (points.exp() if in_logs else points).numpy()
    simulated = features(many(jax.random.split(jax.random.key(finished), len(params)), params))
    untimed += time.process_time() - started
    if method is NPE:
        inference.append_simulations(points, simulated, proposal=proposal).train()
        proposal = inference.build_posterior()
    else:
        inference.append_simulations(points, simulated).train()
        proposal = inference.build_posterior(posterior_parameters=MCMCPosteriorParameters(num_chains=100))
    proposal.set_default_x(features(observed))
    points = proposal.sample((DRAWS if finished == rounds else BUDGET // rounds,), show_progress_bars=False)
name = f"{'S' if rounds > 1 else ''}{'NPE' if method is NPE else 'NLE'}"
draws = (points.exp() if in_logs else points).tolist()
Path(out).write_text(json.dumps({"draws": draws, "untimed": untimed, "method": name}))
