"""Six tasks of the simulation-based inference benchmark (Lueckmann et al., 2021), as simulators of one trial."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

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


def gaussian_linear_uniform(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    return numbered(params["t"] + 0.1**0.5 * jax.random.normal(key, (10,)))


def slcp(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    t = params["t"]
    covariance = jnp.outer(t[2:4] ** 2, t[2:4] ** 2) * jnp.where(jnp.eye(2), 1, jnp.tanh(t[4])) + 1e-6 * jnp.eye(2)
    return numbered(jax.random.multivariate_normal(key, t[:2], covariance, (4,)).ravel())


def sir(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    contact, recovery = params["t"]

    def change(logs: jax.Array) -> jax.Array:
        susceptible, infected = jnp.exp(logs)
        return jnp.array([-contact * infected, contact * susceptible - recovery])

    infected = jnp.exp(solved(change, jnp.log(jnp.array([1 - 1e-6, 1e-6])), 17.0, 68)[:, 1])
    return numbered(jax.random.binomial(key, 1000, jnp.clip(infected, 0, 1)))


def lotka_volterra(key: jax.Array, params: Any, design: Any) -> dict[str, Any]:
    alpha, beta, gamma, delta = params["t"]

    def change(logs: jax.Array) -> jax.Array:
        prey, predators = jnp.exp(logs)
        return jnp.array([alpha - beta * predators, delta * prey - gamma])

    logs = jnp.clip(solved(change, jnp.log(jnp.array([30.0, 1.0])), 2.1, 105).T.ravel(), np.log(1e-10), np.log(1e4))
    return numbered(jnp.exp(logs + 0.1 * jax.random.normal(key, (20,))))


def solved(change: Callable[[jax.Array], jax.Array], start: jax.Array, interval: float, steps: int) -> jax.Array:
    """Return the state at ten times from 0, an `interval` apart, by so many Runge-Kutta `steps` for each."""
    size = interval / steps

    def step(_: int, state: jax.Array) -> jax.Array:
        first = change(state)
        second = change(state + size / 2 * first)
        third = change(state + size / 2 * second)
        return state + size / 6 * (first + 2 * second + 2 * third + change(state + size * third))

    return jax.lax.scan(lambda state, _: (jax.lax.fori_loop(0, steps, step, state), state), start, length=10)[1]


def numbered(values: Any) -> dict[str, Any]:
    return {f"x{index}": value for index, value in enumerate(values)}


def uniform(reach: float, size: int) -> Any:
    return dist.Uniform(-reach, reach).expand([size])


PAIR = {"x": cogfit.Real(), "y": cogfit.Real()}
TASKS = {
    two_moons: (uniform(1.0, 2), PAIR),
    gaussian_mixture: (uniform(10.0, 2), PAIR),
    gaussian_linear_uniform: (uniform(1.0, 10), numbered([cogfit.Real()] * 10)),
    slcp: (uniform(3.0, 5), numbered([cogfit.Real()] * 8)),
    sir: (dist.LogNormal(np.log([0.4, 0.125]), np.array([0.5, 0.2])), numbered([cogfit.Integer(0, 1000)] * 10)),
    lotka_volterra: (dist.LogNormal(np.array([-0.125, -3, -0.125, -3]), 0.5), numbered([cogfit.Real(0)] * 20)),
}
NAMED = {simulator.__name__: simulator for simulator in TASKS}


def model_of(simulator: Any, **declared: Any) -> cogfit.Model:
    prior, outcomes = TASKS[simulator]
    return cogfit.Model(simulator, priors={"t": prior}, outcomes=outcomes, **declared)


def observation(folder: Path, simulator: Any, number: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the observed trial, and the reference draws."""
    files = folder / simulator.__name__ / str(number)
    table = pd.read_csv(files / "observation.csv").set_axis(list(TASKS[simulator][1]), axis=1)
    return table, pd.read_csv(files / "reference_posterior_samples.csv.bz2").to_numpy()
