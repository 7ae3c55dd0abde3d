"""`cogfit simulate`."""

from pathlib import Path

from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import load_model
from cogfit.cli.paths import option_files
from cogfit.errors import counted
from cogfit.progress import say
from cogfit.storage.kinds import SIMULATED_TRIALS


def simulate(
    model: str,
    /,
    *,
    trials: int,
    out: Path,
    set: Repeated = (),
    participants: int | None = None,
    seed: int = 0,
    option: Repeated = (),
    prior: Repeated = (),
) -> None:
    """Simulate people doing random trials.

    Args:
        model: A built-in model, or file.py:name.
        trials: How many trials each person does.
        out: The file to write: CSV, TSV or xlsx.
        set: A parameter's value, as name=value. Others are drawn from the prior and written as true_NAME.
        participants: How many people to simulate.
        seed: The random seed.
        option: One of the model's options, as name=value.
        prior: A parameter's prior, as "name=Uniform(0, 1)".
    """
    from cogfit.storage.spreadsheet import check_table, write_table

    check_table(out, SIMULATED_TRIALS, option_files(option))
    given = arguments.values("--set", set)
    table = load_model(model, option, prior).simulate(given, trials=trials, participants=participants, seed=seed)
    write_table(out, table, SIMULATED_TRIALS)
    say(f"Wrote {counted(len(table), 'simulated trial')} to {out}")
