"""`cogfit compare-models` and `cogfit recover-models`."""

from pathlib import Path
from typing import Literal

import cogfit
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_model
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import check_writable, write_check
from cogfit.errors import CogfitError

LeaveOut = Literal["auto", "trials", "blocks", "people"]


def compare_models(*fits: Path, out: Path, leave_out: LeaveOut = "auto") -> None:
    """Rank fits of the same data by how well they predict what was left out.

    Args:
        fits: The folders that cogfit fit wrote. Each model is named after its folder.
        out: The folder for models.csv and models.html.
        leave_out: What is held out and predicted. By default the smallest part that is independent of the others.
    """
    check_writable(out)
    folders = [path.parent if path.name == "posterior.nc" else path for path in fits]
    names = [path.name if [it.name for it in folders].count(path.name) == 1 else str(path) for path in folders]
    loaded = {
        name: cogfit.Fit.load(it / "posterior.nc" if it.is_dir() else it)
        for name, it in zip(names, folders, strict=True)
    }
    write_check(cogfit.compare_models(loaded, leave_out), out)


def recover_models(
    *data: Path,
    model: Repeated,
    out: Path,
    trials: int | None = None,
    participants: int = 50,
    leave_out: LeaveOut = "auto",
    seed: int = 0,
    reading: Reading = PLAIN,
) -> None:
    """Simulate people from each model, and count how often the right one wins.

    Args:
        data: A study whose trials the simulated people get.
        model: A built-in model or file.py:name, with any options after commas, as retention,form=exponential.
            likelihood=FILE among them names a learned likelihood.
        out: The folder for confusion.csv and confusion.html.
        trials: A number of random trials, in place of data.
        participants: How many people each model makes.
        leave_out: What is held out and predicted.
        seed: The random seed.
    """
    check_writable(out)
    models = {}
    for text in model:
        name, *options = (part.strip() for part in text.split(","))
        files = [Path(it.removeprefix("likelihood=")) for it in options if it.startswith("likelihood=")]
        if text in models:
            raise CogfitError(f"--model {text} is given twice.")
        models[text] = load_model(name, [it for it in options if not it.startswith("likelihood=")], (), (), *files[:1])
    found = cogfit.recover_models(
        models,
        list(data) or None,
        trials=trials,
        participants=participants,
        leave_out=leave_out,
        seed=seed,
        **reading.options(),
    )
    write_check(found, out)
