"""`cogfit compare-models` and `cogfit recover-models`."""

from pathlib import Path
from typing import Any, Literal

import cogfit
from cogfit.cli.arguments import Repeated, words
from cogfit.cli.loading import load_model
from cogfit.cli.paths import data_files, expanded
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import checking, write_check
from cogfit.errors import CogfitError, listed

LeaveOut = Literal["auto", "trials", "blocks", "people"]


def compare_models(*fits: Path, out: Path, leave_out: LeaveOut = "auto", model: Repeated = ()) -> None:
    """Rank fits of the same data by how well they predict what was left out.

    Args:
        fits: The folders that cogfit fit wrote. Each model is named after its folder.
        out: The folder for models.csv and models.html.
        leave_out: What is held out and predicted. By default the smallest part that is independent of the others.
        model: Each fit's model in turn, with any --option of its own inside the same quotation marks. They are
            needed only to compare group fits of which some have no likelihood.
    """
    folders = [path.parent if path.name == "posterior.nc" else path for path in expanded(fits)]
    names = [path.name if [it.name for it in folders].count(path.name) == 1 else str(path) for path in folders]
    if model and len(model) != len(folders):
        raise CogfitError(f"Give one --model for each of the {len(folders)} fits, in their order, or give none.")
    with checking("models", out):
        models = [_described(text, [], PLAIN) for text in model] or [None] * len(folders)
        loaded = {
            name: cogfit.Fit.load(it / "posterior.nc" if it.is_dir() else it, own)
            for name, it, own in zip(names, folders, models, strict=True)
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
        model: A built-in model or file.py:name, with any --option, --fix, --prior, --likelihood and --vary of its own
            inside the same quotation marks, as "retention --option form=exponential".
        out: The folder for confusion.csv and confusion.html.
        trials: A number of random trials, in place of data.
        participants: How many people each model makes.
        leave_out: What is held out and predicted.
        seed: The random seed.
    """
    if len(set(model)) < len(model):
        raise CogfitError("A --model is given twice.")
    files = data_files(data)
    with checking("confusion", out, files):
        models = {text: _described(text, files, reading) for text in model}
        found = cogfit.recover_models(
            models,
            files or None,
            trials=trials,
            participants=participants,
            leave_out=leave_out,
            seed=seed,
            **reading.options(),
        )
        write_check(found, out)


def _described(text: str, data: list[Path], reading: Reading) -> Any:
    flags: dict[str, list[str]] = {f"--{it}": [] for it in ("option", "prior", "fix", "likelihood", "vary")}
    try:
        name, *rest = words(text)
        for flag, value in zip(rest[::2], rest[1::2], strict=True):
            flags[flag].append(value)
    except (ValueError, KeyError):
        raise CogfitError(
            f"--model takes a name, and then any of {listed(flags)} with a value each, not {text!r}."
        ) from None
    options, priors, fixed, files, formulas = flags.values()
    if formulas and not data:
        raise CogfitError("--vary needs the data that hold its columns.")
    model = load_model(name, options, priors, fixed, Path(files[-1]) if files else None)
    return cogfit.vary(model, formulas, data, **reading.options()) if formulas else model
