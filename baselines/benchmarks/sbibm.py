"""`Amortised` on three tasks of the simulation-based inference benchmark (Lueckmann et al., 2021).

It takes a folder and any seeds. `TASK/1/` in the folder holds the benchmark's files for its first observation. The
score is their classifier's accuracy at telling our draws from the 10,000 reference draws: 0.5 is perfect, and fewer
draws would flatter it. It needs scikit-learn.
"""

import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import cogfit


def two_moons(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    (first, second), keys = params["t"], jax.random.split(key)
    angle = jax.random.uniform(keys[0], minval=-jnp.pi / 2, maxval=jnp.pi / 2)
    radius = 0.1 + 0.01 * jax.random.normal(keys[1])
    x = radius * jnp.cos(angle) + 0.25 - abs(first + second) / 2**0.5
    return {"x": x, "y": radius * jnp.sin(angle) + (second - first) / 2**0.5}


def gaussian_mixture(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    keys = jax.random.split(key)
    x, y = params["t"] + jnp.where(jax.random.bernoulli(keys[0]), 1.0, 0.1) * jax.random.normal(keys[1], (2,))
    return {"x": x, "y": y}


def slcp(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    t = params["t"]
    covariance = jnp.outer(t[2:4] ** 2, t[2:4] ** 2) * jnp.where(jnp.eye(2), 1, jnp.tanh(t[4])) + 1e-6 * jnp.eye(2)
    x, y = jax.random.multivariate_normal(key, t[:2], covariance)
    return {"x": x, "y": y}


TASKS = {two_moons: (1.0, 2), gaussian_mixture: (10.0, 2), slcp: (3.0, 5)}


def model_of(simulator: Any) -> cogfit.Model:
    """The summaries are for sbi: those of one trial are its two outcomes."""
    reach, size = TASKS[simulator]
    priors, outcomes = {"t": dist.Uniform(-reach, reach).expand([size])}, {"x": cogfit.Real(), "y": cogfit.Real()}
    return cogfit.Model(simulator, priors=priors, outcomes=outcomes, summaries=["mean"])


def two_sample_score(ours: np.ndarray, reference: np.ndarray) -> float:
    both = (np.vstack([reference, ours]) - reference.mean(axis=0)) / reference.std(axis=0)
    classifier = MLPClassifier((10 * both.shape[1],) * 2, max_iter=10_000, random_state=1)
    labels, folds = np.arange(len(both)) >= len(reference), KFold(5, shuffle=True, random_state=1)
    return float(cross_val_score(classifier, both, labels, cv=folds).mean())


def posterior_draws(model: cogfit.Model, table: pd.DataFrame, estimator: Any, count: int) -> np.ndarray:
    """One fit keeps too few draws, so this joins several from the same network."""
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < count:
        fit = cogfit.fit(model, table, estimator, seed=len(parts), verbose=False, checkpoint=False)
        parts.append(fit.tree["posterior"].dataset["t"].values[0])
    return np.concatenate(parts)[:count]


def main(folder: Path, seeds: list[int]) -> None:
    for simulator in TASKS:
        files = folder / simulator.__name__ / "1"
        table = pd.DataFrame(pd.read_csv(files / "observation.csv").to_numpy().reshape(-1, 2), columns=["x", "y"])
        reference = pd.read_csv(files / "reference_posterior_samples.csv.bz2").to_numpy()
        for seed in seeds:
            started, model = time.monotonic(), model_of(simulator)
            estimator = cogfit.amortise(model, table, budget=10_000, seed=seed, verbose=False, checkpoint=False)
            seconds = time.monotonic() - started
            draws = posterior_draws(model, table, estimator, len(reference))
            print(f"{model.name}, seed {seed}: {two_sample_score(draws, reference):.3f}, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [0, 1, 2])
