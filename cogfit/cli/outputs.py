"""`cogfit predict` and `cogfit plot`, which work on a saved fit."""

import io
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli.arguments import Repeated
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.errors import CogfitError, counted, listed
from cogfit.progress import say
from cogfit.storage.kinds import PLOT, PREDICTIONS

PICTURES = (".png", ".pdf", ".svg")


def predict(
    fit: Path,
    model: str,
    designs: Path | None = None,
    /,
    *,
    out: Path | None = None,
    participant: str | None = None,
    average: bool = False,
    interval: float = 0.9,
    simulations: int | None = None,
    likelihood: Path | None = None,
    seed: int = 0,
    variant: Variant = UNCHANGED,
) -> None:
    """Predict each outcome's mean on any designs, with its credible interval.

    Args:
        fit: The folder that cogfit fit wrote, or its posterior.nc.
        model: The model that was fitted: a built-in one, or file.py:name. Formulas and fixed values come from the fit.
        designs: A table with a row for each trial to predict, in the model's names and units.
        out: The file to write: CSV, TSV or xlsx. Without it, the table is printed.
        participant: Predict for this person alone.
        average: Give the mean over participants.
        interval: The credible interval's probability.
        simulations: The most trials to simulate for each participant.
        likelihood: The file of a learned likelihood, if the fit used one.
        seed: The random seed.
    """
    from cogfit.data.designs import read_new_designs
    from cogfit.storage.spreadsheet import check_table

    if out:
        check_table(out, PREDICTIONS, [*filter(None, [designs]), *variant.files()])
    loaded = variant.of(model, likelihood)
    table = cogfit.Fit.load(posterior_file(fit), loaded).predict(
        read_new_designs(loaded, designs) if designs else None,
        participant=participant,
        average=average,
        interval=interval,
        simulations=simulations,
        seed=seed,
    )
    write_or_print(table, out, counted(len(table), "prediction"))


def write_or_print(table: Any, out: Path | None, what: str) -> None:
    """Write a table of predictions to `out`, or with none print it."""
    from cogfit.report.tables import as_text
    from cogfit.storage.spreadsheet import write_table

    if out:
        write_table(out, table, PREDICTIONS)
        say(f"Wrote {what} to {out}")
    else:
        print(as_text(table))


def plot(
    fit: Path,
    kind: str | None = None,
    /,
    *,
    out: Path | None = None,
    participant: str | None = None,
    by: Repeated = (),
    outcome: str | None = None,
    design: str | None = None,
    correct: str | None = None,
    parameter: Repeated = (),
) -> None:
    """Draw one of a fit's plots. With no KIND, list those that apply to it.

    Args:
        fit: The folder that cogfit fit wrote, or its posterior.nc.
        kind: distribution, quantile-probability, delta, conditional-accuracy, learning, psychometric, predicted,
            forest, posterior, pairs or trace.
        out: The file to write: PNG, PDF or SVG.
        participant: Show this person alone.
        by: A design whose values are the conditions.
        outcome: The outcome to show, such as the response time.
        design: The design along a psychometric curve's horizontal axis.
        correct: The response that is correct, or the design that holds it.
        parameter: A parameter to show.
    """
    from cogfit.storage.ownership import check_output, write_file

    loaded = cogfit.Fit.load(posterior_file(fit))
    if kind is None:
        print("\n".join(name.replace("_", "-") for name in loaded.plot_kinds()))
        return
    if out is None or out.suffix.lower() not in PICTURES:
        raise CogfitError(f"Give --out a file that ends in one of {listed(PICTURES)}.")
    check_output(out, PLOT)
    figure = loaded.plot(
        kind, participant=participant, by=by, outcome=outcome, design=design, correct=correct, parameters=parameter
    )
    buffer = io.BytesIO()
    figure.savefig(buffer, format=out.suffix.lower()[1:], dpi=300)
    write_file(out, PLOT, buffer.getvalue(), receipt=True)
    say(f"Wrote {out}")


def posterior_file(path: Path) -> Path:
    return path / "posterior.nc" if path.is_dir() else path
