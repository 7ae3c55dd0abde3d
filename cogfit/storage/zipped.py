"""Reading the zip that holds an archive, with each member checked against its CRC-32."""

import io
import json
import lzma
import zipfile
import zlib
from typing import Any

import numpy as np

from cogfit.storage.atomic import PathLike

DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def read_contents(file: zipfile.ZipFile) -> dict[str, Any]:
    """Return an archive's format, version, header and array names. Damage raises one of `DAMAGE`."""
    return json.loads(read_array(file, "cogfit").tobytes())


def read_array(file: zipfile.ZipFile, name: str) -> np.ndarray:
    """Return one array. Damage raises one of `DAMAGE`."""
    # The CRC is checked only at a member's end, which NumPy does not reach if damage has shrunk the array's shape.
    content = file.read(f"{name}.npy")
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def intact_format(path: PathLike) -> str | None:
    """Return the format of an archive that is undamaged and has had nothing added, or else None."""
    try:
        with zipfile.ZipFile(path) as file:
            contents = read_contents(file)
            complete = len(file.namelist()) == len(contents["names"]) + 1
            return contents["format"] if complete and file.testzip() is None else None
    except DAMAGE:
        return None
