"""The CPU time of `compare` with a fitting method or on CES, from a cold start. It also runs on an earlier release.

python -m baselines.benchmarks.comparing exact --participants 100
"""

import argparse
import runpy
import time
import warnings
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit

CASES = {
    "exact": ("retention", "Exact"),
    "bolfi": ("retention", "Bolfi"),
    "smc-abc": ("retention", "SmcAbc"),
    "pretrained": ("gaze_pointing", "Pretrained"),
    "ces": ("ces", None),
}
TRIALS = 20


def ces() -> cogfit.Model:
    """Return this checkout's CES model with six separate designs, since release 0.3.0 has neither it nor `Vector`."""
    source = runpy.run_path(str(Path(__file__).parents[2] / "cogfit/catalog/baskets.py"))
    goods = {basket: [f"{basket}_{good}" for good in range(3)] for basket in ("first", "second")}

    def baskets(design: Any) -> dict[str, Any]:
        return {basket: jnp.stack([design[name] for name in names]) for basket, names in goods.items()}

    return cogfit.Model(
        lambda key, params, design: source["rate"](key, params, baskets(design)),
        priors={"rho": dist.Uniform(0.01, 1.0), "alpha": dist.Dirichlet(jnp.ones(3)), "log_u": dist.Normal(1.0, 3.0)},
        designs={name: cogfit.Real(0, 100) for names in goods.values() for name in names},
        outcomes={"rating": cogfit.Real(source["EDGE"], 1 - source["EDGE"])},
        log_likelihood=lambda outcome, params, design: source["log_likelihood"](outcome, params, baskets(design)),
    )


def main() -> None:
    """Print the time, and the accuracy that it bought."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--participants", type=int, default=100)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    model, method = CASES[given.case]
    contestants = {"random": (cogfit.Random(), getattr(cogfit, method)()) if method else cogfit.Random()}
    result = cogfit.compare(
        ces() if model == "ces" else getattr(cogfit.catalog, model)(),
        contestants,
        trials=TRIALS if method else TRIALS // 2,
        participants=given.participants,
        verbose=False,
        checkpoint=False,
    )
    summary = result.summary()["random"]
    shown = [metric for metric in ("relative_error", "information_lower", "information_upper") if metric in summary]
    figures = "; ".join(f"{metric} {summary[metric, '']:.4f}" for metric in shown)
    print(f"{given.case}, {given.participants} people: {time.process_time():.1f} CPU s; {figures}")


if __name__ == "__main__":
    main()
