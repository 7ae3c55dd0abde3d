"""The conflict model, fitted to the flanker people as a group from its simulator alone, and the coverage of such fits.

Give the folder of the data, and one of: conflict, conflict_coverage.
"""

import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import cogfit
from baselines.benchmarks.hierarchy import fit, show
from baselines.benchmarks.published import flanker
from cogfit.data.dataset import Dataset
from cogfit.data.reading import with_data
from cogfit.inference.group import network
from cogfit.inference.group.covariance import Covariance
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import Exactly
from cogfit.inference.group.running import Runner
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.protocol import Run
from cogfit.storage.checkpoint import Journal


def conflict(folder: Path) -> None:
    """Ulrich et al.'s (2015) 16 people, from the simulator alone."""
    started = time.monotonic()
    show(fit(cogfit.catalog.conflict_diffusion(), flanker(folder), cogfit.Group()))
    print(f"{time.monotonic() - started:.0f} s on the clock")


def conflict_coverage(folder: Path) -> None:
    """Forty simulated studies share the network that was trained for the flanker people."""
    model, data = with_data(cogfit.catalog.conflict_diffusion(), flanker(folder), {})
    sampling = cogfit.Group(draws=400, sweeps=100).sampling(Run(checkpoint=False, verbose=False))
    found = network.sampled_by_network(Hierarchy(model, data.datasets), data, sampling, None)
    print(found.population.hierarchy.model.learned, flush=True)
    cover(model, found.population.hierarchy, found.population.draws)


def cover(model: Any, learned: Hierarchy, draws: dict[str, np.ndarray], people: int = 16, trials: int = 336) -> None:
    """Each study's population is drawn from the prior of its fit, which is put around the population of these draws.

    Its trials are the original simulator's. The chains are short, so their own error lowers the coverage a little.
    """
    centre, widths = draws["typical"].mean(axis=(0, 1)), np.linalg.norm(draws["root 0"], axis=-1).mean(axis=(0, 1))
    size, rng, held = len(centre), np.random.default_rng(0), []
    prior, pairs = Covariance(np.zeros(size), 1.0), np.tril_indices(size, -1)
    schedule, everyone = model.schedule(pd.DataFrame({"compatible": np.arange(trials) % 2})), np.arange(people)
    windows = {name: np.full(trials, it[0]) for name, it in learned.datasets[0].schedule.designs.items()}
    schedule = schedule._replace(designs=windows | schedule.designs)

    def quantities(typical: np.ndarray, root: np.ndarray) -> np.ndarray:
        sds = np.linalg.norm(root, axis=-1)
        return np.concatenate([typical, sds, ((root / sds[..., None]) @ (root / sds[..., None]).mT)[..., *pairs]], -1)

    for study in range(40):
        typical, root = rng.standard_normal(size), abs(rng.standard_normal((size, 1))) * prior.draw_correlation(rng)
        points = centre + widths * (typical / 2 + rng.standard_normal((people, size)) @ root.T)
        made = model.run(model.priors.from_points(points), schedule, study, everyone)
        outcomes = [{name: codes[person] for name, codes in made.items()} for person in everyone]
        datasets = [
            Dataset(it, schedule, outcomes[it], np.ones(trials, bool), np.arange(trials)) for it in range(people)
        ]
        hierarchy = Hierarchy(learned.model, tuple(datasets))
        structure = hierarchy.structure._replace(
            offsets=np.tile(centre, (people, 1)),
            slopes=np.tile(np.diag(widths / 2), (people, 1, 1)),
            loadings=np.diag(widths),
            log_prior=lambda values: -(values**2).sum(axis=1) / 2,
        )
        runner = Runner(Sampler(structure, Exactly(hierarchy, True), 1.0, 0.8), study, Journal(), lambda share: None)
        kept = runner.run(2000, 500, lambda it: SimpleNamespace(draws=it, named={"": it["typical"][..., 0]})).draws
        low, high = np.quantile(quantities(kept["typical"], kept["root 0"]), [0.05, 0.95], axis=(0, 1))
        held.append((low < quantities(typical, root)) & (quantities(typical, root) < high))
        means, sds, correlations = (part.mean() for part in np.split(np.array(held), [size, 2 * size], axis=1))
        print(f"{study + 1} studies: means {means:.1%}, SDs {sds:.1%}, correlations {correlations:.1%}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    globals()[sys.argv[2]](Path(sys.argv[1]))
