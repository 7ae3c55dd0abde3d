"""Posteriors that are hard to sample, and whose truth is known by quadrature or in closed form.

Each log likelihood takes parameters with any leading axes, and `xp`, which is NumPy or jax.numpy. Most are products of
small independent blocks, which a sampler does not know and quadrature can use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import special

REFERENCE_DRAWS = 100_000


@dataclass(frozen=True)
class Target:
    """`truth` returns independent draws from the posterior, by name, and the log evidence."""

    priors: dict[str, Any]
    log_likelihood: Callable[..., Any]
    truth: Callable[[], tuple[dict[str, np.ndarray], float]]


def block(log_likelihood: Callable[..., Any], **axes: tuple[Any, np.ndarray]) -> Target:
    """A target in one or two parameters, each with its prior and the edges of a grid's cells."""

    def truth() -> tuple[dict[str, np.ndarray], float]:
        middles = np.meshgrid(*[(edges[1:] + edges[:-1]) / 2 for _, edges in axes.values()], indexing="ij", sparse=True)
        widths = np.meshgrid(*[np.diff(edges) for _, edges in axes.values()], indexing="ij", sparse=True)
        masses = log_likelihood(dict(zip(axes, middles, strict=True)), np)
        with jax.enable_x64(True):
            for (prior, _), middle, width in zip(axes.values(), middles, widths, strict=True):
                masses = masses + np.asarray(prior.log_prob(middle)) + np.log(width)
        rng = np.random.default_rng(0)
        cells = rng.choice(masses.size, REFERENCE_DRAWS, p=special.softmax(masses).ravel())
        rows = np.unravel_index(cells, masses.shape)
        draws = [rng.uniform(edges[at], edges[at + 1]) for (_, edges), at in zip(axes.values(), rows, strict=True)]
        return dict(zip(axes, draws, strict=True)), float(special.logsumexp(masses))

    return Target({name: prior for name, (prior, _) in axes.items()}, log_likelihood, truth)


def product(*parts: Target) -> Target:
    """Independent targets side by side."""

    def log_likelihood(params: dict[str, Any], xp: Any) -> Any:
        return sum(
            part.log_likelihood({name: params[f"{name}{index}"] for name in part.priors}, xp)
            for index, part in enumerate(parts)
        )

    def truth() -> tuple[dict[str, np.ndarray], float]:
        distinct = {id(part): part for part in parts}
        found = {key: part.truth() for key, part in distinct.items()}
        draws = {f"{name}{at}": values for at, part in enumerate(parts) for name, values in found[id(part)][0].items()}
        return draws, sum(found[id(part)][1] for part in parts)

    priors = {f"{name}{index}": prior for index, part in enumerate(parts) for name, prior in part.priors.items()}
    return Target(priors, log_likelihood, truth)


def regression(size: int, prior_sd: float, collinear: float) -> Target:
    """A linear regression with known noise, whose predictors have this correlation."""
    rng = np.random.default_rng(0)
    design = np.sqrt(collinear) * rng.normal(size=(100, 1)) + np.sqrt(1 - collinear) * rng.normal(size=(100, size))
    outcome = design @ rng.normal(size=size) + rng.normal(size=100)

    def truth() -> tuple[dict[str, np.ndarray], float]:
        covariance = np.linalg.inv(design.T @ design + np.eye(size) / prior_sd**2)
        mean = covariance @ design.T @ outcome
        evidence = np.linalg.slogdet(covariance / prior_sd**2)[1] - outcome @ (outcome - design @ mean)
        return {"w": np.random.default_rng(0).multivariate_normal(mean, covariance, REFERENCE_DRAWS)}, evidence / 2

    priors = {"w": dist.Normal(0.0, prior_sd).expand([size])}
    return Target(priors, lambda params, xp: -((params["w"] @ design.T - outcome) ** 2).sum(axis=-1) / 2, truth)


def funnel(size: int) -> Target:
    """Weak observations of values that share an unknown spread, written in the centred form."""
    seen, spread = np.linspace(-1.5, 1.5, size - 1), dist.LogNormal(-0.5, 0.7)

    def log_likelihood(params: dict[str, Any], xp: Any) -> Any:
        values, tau = params["w"], params["tau"][..., None]
        # The declared prior of w is replaced by the one that tau sets.
        shift = values**2 / 18 + np.log(3) - (values / tau) ** 2 / 2 - xp.log(tau)
        return (shift - (values - seen) ** 2 / 2).sum(axis=-1)

    def marginal(params: dict[str, Any], xp: Any) -> Any:
        variance = 1 + params["tau"][..., None] ** 2
        return (-(seen**2) / variance / 2 - np.log(variance) / 2).sum(axis=-1)

    def truth() -> tuple[dict[str, np.ndarray], float]:
        draws, evidence = block(marginal, tau=(spread, np.geomspace(1e-3, 30, 4000))).truth()
        share = (draws["tau"] ** 2 / (1 + draws["tau"] ** 2))[:, None]
        return draws | {"w": np.random.default_rng(1).normal(share * seen, np.sqrt(share))}, evidence

    return Target({"tau": spread, "w": dist.Normal(0.0, 3.0).expand([size - 1])}, log_likelihood, truth)


def _line(low: float, high: float, cells: int = 1200) -> np.ndarray:
    return np.linspace(low, high, cells + 1)


def _rare(params: dict[str, Any], xp: Any) -> Any:
    """No success in 40 trials."""
    return 40 * xp.log1p(-params["p"])


def _onset(params: dict[str, Any], xp: Any) -> Any:
    """Thirty times from a shifted exponential, of which the least is 0.3 and the mean 0.5."""
    density = 30 * (xp.log(params["rate"]) - params["rate"] * (0.5 - params["shift"]))
    return xp.where(params["shift"] < 0.3, density, -np.inf)


def _below_a_sum(params: dict[str, Any], xp: Any) -> Any:
    """An edge that follows no axis."""
    total = params["a"] + params["b"]
    return xp.where(total < 1, 30 * total - 2 * (params["a"] - params["b"]) ** 2, -np.inf)


def _spread(params: dict[str, Any], xp: Any) -> Any:
    """Six observations with mean 2 and SD 0.5."""
    return -6 * xp.log(params["sd"]) - 3 * (0.25 + (params["mean"] - 2) ** 2) / params["sd"] ** 2


_NORMAL, _UNIT, _WIDE = dist.Normal(0.0, 1.0), dist.Uniform(0.0, 1.0), np.sinh(_line(-12, 12, 20_000))
RARE = block(_rare, p=(_UNIT, _line(0, 1, 20_000)))
ONSET = block(_onset, shift=(_UNIT, _line(0.1, 0.3)), rate=(dist.LogUniform(0.1, 100.0), _line(0.5, 15)))
SLANTED = block(_below_a_sum, a=(_NORMAL, _line(-1, 2, 2000)), b=(_NORMAL, _line(-1.0007, 2, 2000)))
PRODUCT = block(
    lambda p, xp: -200 * (p["a"] * p["b"] - 0.3) ** 2, a=(_UNIT, _line(0, 1)), b=(dist.Uniform(0.0, 2.0), _line(0, 2))
)
BANANA = block(lambda p, xp: -50 * (p["b"] - p["a"] ** 2) ** 2, a=(_NORMAL, _line(-3, 3)), b=(_NORMAL, _line(-1, 6)))
THIN = block(
    lambda p, xp: -5000 * (p["b"] - p["a"] ** 2) ** 2,
    a=(_NORMAL, _line(-3, 3, 2500)),
    b=(_NORMAL, _line(-0.2, 5, 2500)),
)
CAUCHY = block(lambda p, xp: -xp.log1p((p["x"] - 3) ** 2), x=(dist.Cauchy(0.0, 10.0), _WIDE))
VAGUE = block(
    _spread,
    mean=(dist.Normal(0.0, 1000.0), 2 + 0.2 * np.sinh(_line(-7, 7))),
    sd=(dist.LogUniform(1e-3, 1e3), np.geomspace(0.05, 300, 1200)),
)
MIRRORED = block(lambda p, xp: -50 * (p["x"] ** 2 - 1) ** 2, x=(dist.Normal(0.3, 1.0), _line(-2, 2, 4000)))
PLAIN = block(lambda p, xp: -50 * (p["x"] - 0.5) ** 2, x=(_NORMAL, _line(-1, 2, 4000)))

TARGETS = {
    "regression, 12": regression(12, 1.0, 0.3),
    "regression, vague and collinear, 12": regression(12, 1000.0, 0.99),
    "regression, 20": regression(20, 3.0, 0.5),
    "rates near a bound, 12": product(*[RARE] * 12),
    "hard edge, 2": ONSET,
    "hard edges, 8": product(*[ONSET] * 4),
    "slanted edges, 8": product(SLANTED, SLANTED, *[PLAIN] * 4),
    "ridge of a product, 2": PRODUCT,
    "ridges of products, 10": product(*[PRODUCT] * 3, *[PLAIN] * 4),
    "thin curved ridge, 2": THIN,
    "curved ridges, 8": product(BANANA, BANANA, *[PLAIN] * 4),
    "heavy tails, 1": CAUCHY,
    "heavy tails, 8": product(*[CAUCHY] * 8),
    "vague priors, 2": VAGUE,
    "vague priors, 10": product(*[VAGUE] * 5),
    "funnel, 9": funnel(9),
    "eight modes, 10": product(*[MIRRORED] * 3, *[PLAIN] * 5, RARE, RARE),
    "a bit of each, 12": product(ONSET, PRODUCT, VAGUE, CAUCHY, MIRRORED, RARE, RARE, PLAIN, PLAIN),
}
