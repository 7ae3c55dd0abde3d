"""`cogfit train`."""

from pathlib import Path

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_design_method, load_model
from cogfit.cli.results import check_replaceable
from cogfit.progress import say


def train(
    model: str,
    /,
    *,
    trials: int,
    out: Path,
    method: str = "analyst",
    seconds: float | None = None,
    budget: int | None = None,
    interest: Repeated = (),
    table: Path | None = None,
    setting: Repeated = (),
    likelihood: Path | None = None,
    seed: int = 0,
    fix: Repeated = (),
    prior: Repeated = (),
    option: Repeated = (),
) -> None:
    """Train a policy that chooses each trial. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        trials: The most trials that a session has.
        out: The policy's file.
        method: analyst, greedy, dad, fixed, random, random-analyst, or file.py:name.
        seconds: A time limit. Training also stops when it no longer improves.
        budget: The most people to simulate.
        interest: A parameter that the Analyst's designs should reveal. By default, all.
        table: Your own trials, for --method fixed.
        setting: Any other setting of the method, as name=value.
        likelihood: The file of a learned likelihood, to train on in place of the simulator.
        seed: The random seed.
        fix: Hold a parameter, as name=value.
        prior: A parameter's prior, as "name=Uniform(0, 1)".
        option: One of the model's options, as name=value.
    """
    check_replaceable(out, "policy")
    given = {"seconds": seconds, "budget": budget, "interest": interest or None, "table": table}
    settings = arguments.values("--setting", setting) | {name: it for name, it in given.items() if it is not None}
    loaded, chosen = load_model(model, option, prior, fix, likelihood), load_design_method(method, settings)
    policy = cogfit.train(loaded, chosen, trials=trials, seed=seed)
    policy.save(out)
    for sentence in policy.training.warnings:
        say(f"Warning: {sentence}")
    say(f"Wrote {out}")
