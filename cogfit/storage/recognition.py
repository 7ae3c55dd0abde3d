"""Telling whether a file is as cogfit wrote it."""

import os
from pathlib import Path
from typing import NamedTuple

from cogfit.storage.receipts import receipt_kind
from cogfit.storage.seal import MOST_SEAL_BYTES, has_seal, sealed_kind
from cogfit.storage.zipped import intact_format

ANY_REPORT = "report"
"""The kind of a page of release 0.3.0, which does not say what it reports."""

_UNSEALED_HEAD = b"style-src 'unsafe-inline'\">\n<style>\nbody { font: 16px/1.5 system-ui, sans-serif; color: #1c2430;"


class Written(NamedTuple):
    """A file of cogfit's. Unless it is `verified` by a checksum of the whole, it may have been edited unseen."""

    kind: str
    verified: bool


def written_as(path: Path) -> Written | None:
    """Return what cogfit wrote here, or None if the file is someone else's or has changed since."""
    if kind := receipt_kind(path):
        return Written(kind, verified=True)
    with path.open("rb") as file:
        start = file.read(1000)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - MOST_SEAL_BYTES))
        end = file.read()
    if has_seal(end) or start.startswith(b"PK"):
        kind = sealed_kind(path.read_bytes()) if has_seal(end) else intact_format(path)
        return Written(kind, verified=True) if kind else None
    if start.startswith(b"\x89HDF") and (kind := _unsealed_tree(path)):
        return Written(kind, verified=False)
    if _UNSEALED_HEAD in start.replace(b"\r\n", b"\n") and end.rstrip().endswith(b"</html>"):
        return Written(ANY_REPORT, verified=False)
    return None


def _unsealed_tree(path: Path) -> str | None:
    """Version 1 has no seal. But each of its arrays has a checksum, which one added by another program lacks."""
    import xarray as xr

    try:
        with xr.open_datatree(path, engine="h5netcdf", decode_timedelta=False, decode_times=False) as tree:
            arrays = [array for node in tree.subtree for array in node.data_vars.values()]
            numeric = [array for array in arrays if array.ndim and array.dtype.kind in "fiu"]
            if tree.attrs["cogfit_format_version"] == 1 and all(array.encoding["fletcher32"] for array in numeric):
                return tree.attrs["cogfit_format"]
    except (OSError, ValueError, KeyError, RuntimeError):
        pass
    return None
