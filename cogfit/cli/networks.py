"""`cogfit amortise` and `cogfit learn`."""

from pathlib import Path

import cogfit
from cogfit.cli.arguments import stated
from cogfit.cli.paths import data_files
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import training, write_trained
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.errors import CogfitError


def amortise(
    model: str,
    /,
    *data: Path,
    out: Path,
    trials: str | None = None,
    budget: int | None = None,
    seconds: float | None = None,
    workers: str | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
    reading: Reading = PLAIN,
) -> None:
    """Train an estimator once, for cogfit fit --method FILE. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        data: A study whose designs the simulated people get. With none, designs are random.
        out: The estimator's file, which must end in .cogfit.
        trials: The fewest and the most trials that a person may have, as 50-500. By default, those of the data.
        budget: How many people to simulate.
        seconds: A time limit.
        workers: Processes for a black box, or a Dask scheduler's address.
        seed: The random seed.
    """
    ends = [] if trials is None else trials.split("-")
    if not all(end.strip().isdecimal() for end in ends) or len(ends) > 2 or out.suffix != ".cogfit":
        raise CogfitError("--trials takes a number or a range, such as 50-500, and --out a name that ends in .cogfit.")
    given = stated({"trials": (int(ends[0]), int(ends[-1])) if ends else None, "budget": budget, "seconds": seconds})
    files = data_files(data)
    with training(out, "estimator", variant.files()):
        loaded = variant.of(model)
        estimator = cogfit.amortise(loaded, files or None, workers=workers, seed=seed, **given, **reading.options())
        write_trained(estimator, out)


def learn(
    model: str,
    /,
    *data: Path,
    out: Path,
    trials: int | None = None,
    budget: int | None = None,
    seconds: float | None = None,
    workers: str | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
    reading: Reading = PLAIN,
) -> None:
    """Learn a likelihood from a simulator, for --likelihood FILE. After Ctrl-C, the same command resumes.

    Args:
        model: A built-in model, or file.py:name.
        data: A study whose designs and blocks are among those simulated.
        out: The likelihood's file.
        trials: A session's length. By default, the data's, or else 200.
        budget: How many people to simulate.
        seconds: A time limit.
        workers: Processes for a black box, or a Dask scheduler's address.
        seed: The random seed.
    """
    given = stated({"trials": trials, "budget": budget, "seconds": seconds})
    files = data_files(data)
    with training(out, "likelihood", variant.files()):
        loaded = variant.of(model)
        learned = cogfit.learn_likelihood(
            loaded, files or None, workers=workers, seed=seed, **given, **reading.options()
        )
        write_trained(learned, out)
