"""The command line: a thin layer over the Python API. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, Parameter

import cogfit
from cogfit.cli import (
    best,
    compare,
    demo,
    fit,
    live,
    models,
    networks,
    outputs,
    plan,
    rivals,
    simulate,
    solve,
    tasks,
    train,
)
from cogfit.cli.cache import keep_compiled_code
from cogfit.errors import CogfitError, CogfitWarning
from cogfit.progress import say

app = App(
    name="cogfit",
    help="Fit simulator-based models of people, and choose the trials of an experiment.",
    version=cogfit.__version__,
    result_action="return_none",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)
COMMANDS: list[Any] = [demo.demo, models.models, simulate.simulate, fit.fit, networks.amortise, networks.learn]
COMMANDS += [
    tasks.fit_tasks,
    outputs.predict,
    best.best_design,
    outputs.plot,
    rivals.compare_models,
    rivals.recover_models,
    plan.plan,
    train.train,
    compare.compare,
    solve.solve,
    solve.episodes,
    solve.check_port,
    live.serve,
    live.export,
]
for command in COMMANDS:
    app.command(command)
app.command(live.try_it, name="try")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake gives a message and a non-zero exit, with no traceback."""
    _escape_what_cannot_be_printed()
    try:
        with warnings.catch_warnings():
            if arguments is None:
                keep_compiled_code()
                _collect_garbage_seldom()
            # Commands print a fit's warnings after its estimates, where they will be seen.
            warnings.filterwarnings("ignore", category=CogfitWarning, module="cogfit.cli")
            app(arguments)
    except CogfitError as error:
        say(f"Error: {error}")
        if arguments is None and isinstance(error.__cause__, OSError):
            # A library whose write failed, as openpyxl's can, tries again as Python exits, and would print a traceback.
            sys.unraisablehook = lambda unraisable: None
        sys.exit(1)
    except KeyboardInterrupt:
        say("Interrupted. The finished work is kept: run the same command again to resume.")
        sys.exit(130)


def _collect_garbage_seldom() -> None:
    """Imports and tracing make millions of objects that stay, which Python would keep searching, and again at exit."""
    gc.set_threshold(200_000, 10, 10)
    atexit.register(gc.freeze)


def _escape_what_cannot_be_printed() -> None:
    """Windows gives redirected output an encoding such as cp1252, which lacks the letters of many names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
