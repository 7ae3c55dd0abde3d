"""The files that a command's arguments name."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from cogfit.cli import arguments
from cogfit.errors import CogfitError


def expanded(paths: Iterable[Path]) -> list[Path]:
    """Return the paths with each pattern, such as `p*.csv`, replaced by its matches in order.

    Windows shells leave that to the program. A file whose name only looks like a pattern is taken as it is.
    """
    found = []
    for path in paths:
        if os.path.lexists(path) or not set("*?[") & set(str(path)):
            found.append(path)
            continue
        # A bracket is more often part of a folder's name than a set of characters.
        matches = glob.glob(str(path).replace("[", "[[]")) or glob.glob(str(path))
        if not matches:
            raise CogfitError(f"No file matches {path}.")
        found += [Path(match) for match in sorted(matches)]
    return found


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Return the expanded paths of tables. One that is past a limit is refused before anything slow is imported."""
    from cogfit.data.packages import check_file

    found = expanded(paths)
    for path in found:
        check_file(path)
    return found


def option_files(options: Iterable[str]) -> list[str]:
    """Return the values of `--option` that name files, which the model may read."""
    values = arguments.values("--option", list(options)).values()
    return [value for value in values if isinstance(value, str) and os.path.isfile(value)]
