"""Messages and progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 10.0

Report = Callable[[float], None]
"""Takes the share of the work that is done, from 0 to 1."""


def say(message: str) -> None:
    """Print a line that is not part of a command's result."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, shown: bool = True) -> Iterator[Report]:
    """Show a bar on a terminal, and an occasional line in a log. The share that it shows never falls."""
    furthest = 0.0
    with _display(label, shown) as show:

        def report(share: float) -> None:
            nonlocal furthest
            furthest = max(furthest, share)
            show(furthest)

        yield report


@contextmanager
def _display(label: str, shown: bool) -> Iterator[Report]:
    console = Console(stderr=True)
    if not shown:
        yield lambda share: None
    elif console.is_terminal:
        times = TimeElapsedColumn(), TextColumn("left:"), TimeRemainingColumn()
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), *times
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(label), total=1.0)
            yield lambda share: bar.update(task, completed=share)
    else:
        started = last = time.monotonic()
        before = 0.0

        def line(share: float) -> None:
            nonlocal last, before
            if (seconds := time.monotonic() - last) >= SECONDS_BETWEEN_LINES:
                left = f", about {seconds * (1 - share) / (share - before):.0f} s left" if before < share < 1 else ""
                last, before = last + seconds, share
                say(f"{label}: {share:.0%} after {last - started:.0f} s{left}")

        say(f"{label}...")
        yield line
