"""`cogfit best-design`."""

from pathlib import Path

import cogfit
from cogfit.cli import arguments
from cogfit.cli.arguments import Repeated
from cogfit.cli.outputs import posterior_file, write_or_print
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.storage.kinds import PREDICTIONS


def best_design(
    fit: Path,
    model: str,
    /,
    *,
    minimise: str | None = None,
    maximise: str | None = None,
    at_least: Repeated = (),
    at_most: Repeated = (),
    design: Repeated = (),
    trials: int | None = None,
    out: Path | None = None,
    participant: str | None = None,
    interval: float = 0.9,
    simulations: int | None = None,
    likelihood: Path | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
) -> None:
    """Choose the design that is best for each fitted person, with its credible interval.

    Args:
        fit: The folder that cogfit fit wrote, or its posterior.nc.
        model: The model that was fitted: a built-in one, or file.py:name.
        minimise: The design, outcome or latent whose expected value is to be least.
        maximise: The one whose expected value is to be greatest.
        at_least: A lower limit on an expected value, as hit=0.95.
        at_most: An upper limit, as time=900.
        design: A design's value, or the values to try, as distance=400 or "width=[16, 24, 32]". Any other design is
            tried across its range.
        trials: For a model that learns, the number of trials for which a design is kept.
        out: The file to write: CSV, TSV or xlsx. Without it, the table is printed.
        participant: Choose for this person alone.
        interval: The credible interval's probability.
        simulations: The trials to simulate for each candidate and participant.
        likelihood: The file of a learned likelihood, if the fit used one.
        seed: The random seed.
    """
    from cogfit.storage.spreadsheet import check_table

    if out:
        check_table(out, PREDICTIONS, variant.files())
    table = cogfit.Fit.load(posterior_file(fit), variant.of(model, likelihood)).best_design(
        arguments.values("--design", design),
        minimise=minimise,
        maximise=maximise,
        at_least=arguments.values("--at-least", at_least),
        at_most=arguments.values("--at-most", at_most),
        trials=trials,
        participant=participant,
        interval=interval,
        simulations=simulations,
        seed=seed,
    )
    write_or_print(table, out, "the best designs")
