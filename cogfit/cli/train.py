"""`cogfit train`."""

from pathlib import Path

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_design_method
from cogfit.cli.results import training, write_trained
from cogfit.cli.variant import UNCHANGED, Variant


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
    lapses: float | None = None,
    blocks: int | None = None,
    workers: str | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
) -> None:
    """Train a policy that chooses each trial. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        trials: The most trials that a session has.
        out: The policy's file.
        method: analyst, greedy, dad, fixed, random, random-analyst, or file.py:name.
        seconds: A time limit, compiling included. Training also stops when it no longer improves.
        budget: The most people to simulate.
        interest: A parameter that the designs should reveal, such as model. By default, all.
        table: Your own trials, for --method fixed.
        setting: Any other setting of the method, as name=value.
        likelihood: The file of a learned likelihood, to train on in place of the simulator.
        lapses: The share of trials on which one person in four is taken to answer at random. By default 0.15,
            and 0 for dad.
        blocks: How many equal blocks a session has, for a learner who starts afresh in each.
        workers: Processes in which to call a black box, or a Dask scheduler's address.
        seed: The random seed.
    """
    with training(out, "policy", variant.files()):
        given = {"seconds": seconds, "budget": budget, "interest": interest or None, "table": table}
        given |= {"lapses": lapses, "blocks": blocks}
        settings = arguments.values("--setting", setting) | arguments.stated(given)
        loaded, chosen = variant.of(model, likelihood), load_design_method(method, settings)
        write_trained(cogfit.train(loaded, chosen, trials=trials, seed=seed, workers=workers), out)
