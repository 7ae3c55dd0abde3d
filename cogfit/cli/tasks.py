"""`cogfit fit-tasks`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from cyclopts import App, CycloptsError, Parameter

import cogfit
from cogfit.cli.arguments import Repeated, command_line, words
from cogfit.cli.paths import data_files
from cogfit.cli.reading import PLAIN, Reading
from cogfit.cli.results import fitting, write_results
from cogfit.cli.variant import UNCHANGED, Variant
from cogfit.errors import CogfitError


def fit_tasks(*, task: Repeated, out: Path, seed: int = 0) -> None:
    """Fit several tasks that the same people did as one group, and correlate their models' parameters.

    Args:
        task: A name, a model and its data, with any --vary, --likelihood and flags for the model or for reading, all
            inside one pair of quotation marks, as "stroop diffusion stroop.csv --fix lapse=0.02". Give two or more.
        out: The folder in which each task gets a folder of results, under its name. Each has every correlation.
        seed: The random seed.
    """
    command = command_line(fit_tasks, locals()).replace("fit_tasks", "fit-tasks", 1)
    tasks = [_parsed(text) for text in task]
    if len({it.name.casefold() for it in tasks}) < max(len(tasks), 2):
        raise CogfitError("Give --task two times or more, each with a name of its own.")
    with ExitStack() as stack:
        for it in tasks:
            stack.enter_context(fitting(out / it.name, [*it.files, *it.variant.files()]))
        fits = cogfit.fit_tasks({it.name: it.read() for it in tasks}, seed=seed, checkpoint=out / tasks[0].name)
        for name, fit in fits.items():
            fit.tree.attrs["command"] = command
            print(f"{name}:")
            write_results(fit, out / name)


class _Task(NamedTuple):
    name: str
    model: str
    files: list[Path]
    formulas: Repeated
    likelihood: Path | None
    variant: Variant
    reading: Reading

    def read(self) -> tuple[Any, Any]:
        from cogfit.data.reading import with_data

        model, options = self.variant.of(self.model, self.likelihood), self.reading.options()
        model = cogfit.vary(model, self.formulas, self.files, **options) if self.formulas else model
        return with_data(model, self.files, options)


def _task(
    name: str,
    model: str,
    /,
    *data: Path,
    vary: Repeated = (),
    likelihood: Path | None = None,
    variant: Variant = UNCHANGED,
    reading: Reading = PLAIN,
) -> _Task:
    if not (data and re.fullmatch(r"\w[\w-]*", name)):
        raise CogfitError(
            "--task takes a name of letters and digits, a model and its data, as in 'stroop diffusion stroop.csv'. "
            f"This one has the name {name!r}, the model {model!r} and {len(data)} data files."
        )
    return _Task(name, model, data_files(data), vary, likelihood, variant, reading)


def _parsed(text: str) -> _Task:
    parser = App(default_command=_task, default_parameter=Parameter(negative=()), help_flags=(), version_flags=())
    try:
        _, given, _ = parser.parse_args(words(text), exit_on_error=False, print_error=False)
    except (CycloptsError, ValueError) as error:
        raise CogfitError(f"Cannot read --task {text!r}: {error}") from None
    return _task(*given.args, **given.kwargs)
