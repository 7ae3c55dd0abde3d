"""cogfit's own file format: a zip of NumPy arrays with a JSON header, and no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cogfit.errors import StorageError
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import write_file
from cogfit.storage.zipped import DAMAGE, read_array, read_contents

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Format:
    """One kind of saved thing, and the newest version of it that this release reads and writes."""

    name: str
    version: int
    compressed: bool = False

    def check(self, path: PathLike, name: object, version: object) -> None:
        """Refuse a file of another kind, or from a later release."""
        if name != self.name or not isinstance(version, int | np.integer):
            found = f"a cogfit {name}" if name else "something that cogfit did not write"
            raise StorageError(f"{path} holds {found}, not a cogfit {self.name}.")
        if version > self.version:
            raise StorageError(
                f"{path} is in version {version} of the {self.name} format, and this cogfit reads up to "
                f"version {self.version}. Upgrade cogfit to open it."
            )

    def unreadable(self, path: PathLike, error: Exception) -> StorageError:
        """The error for a file that cannot be opened."""
        if isinstance(error, FileNotFoundError):
            return StorageError(f"There is no file {path}.")
        return StorageError(f"{path} is cut short, damaged, or not a cogfit {self.name} ({error}).")


def archive_bytes(kind: Format, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """Return the content of a file that holds `header` (anything JSON can hold) and named arrays."""
    text = json.dumps({"format": kind.name, "version": kind.version, "header": header, "names": list(arrays)})
    values = [np.asarray(array) for array in arrays.values()]
    save = np.savez_compressed if kind.compressed else np.savez
    buffer = io.BytesIO()
    save(buffer, *values, allow_pickle=False, cogfit=np.frombuffer(text.encode(), np.uint8))
    return buffer.getvalue()


def write_archive(path: PathLike, kind: Format, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write an archive atomically. It replaces only another of its kind."""
    write_file(path, kind.name, archive_bytes(kind, header, arrays))


def part_of(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def format_name(path: PathLike) -> object:
    """What an archive says that it holds, or None if it cannot be read."""
    with suppress(*DAMAGE), zipfile.ZipFile(path) as file:
        return read_contents(file)["format"]
    return None


def read_archive(path: PathLike, kind: Format) -> tuple[dict[str, Any], Arrays]:
    """Return the header and arrays that `write_archive` wrote. The zip's checksums catch damage."""
    try:
        with zipfile.ZipFile(path) as file:
            contents = read_contents(file)
            kind.check(path, contents["format"], contents["version"])
            arrays = {name: read_array(file, f"arr_{index}") for index, name in enumerate(contents["names"])}
            return contents["header"], arrays
    except DAMAGE as error:
        raise kind.unreadable(path, error) from error
