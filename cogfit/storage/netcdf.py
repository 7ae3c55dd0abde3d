"""A fit's file: netCDF that ArviZ opens as it is, with a format version among its attributes and a seal at its end."""

import io
from pathlib import Path

import xarray as xr

from cogfit.errors import StorageError
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import write_file
from cogfit.storage.seal import has_seal, sealed, sealed_kind

FIRST_SEALED_VERSION = 2


def write_tree(path: PathLike, kind: Format, tree: xr.DataTree) -> None:
    """Write atomically. Each numeric array is compressed, with a checksum of its own that other programs check too."""
    stamped = tree.copy()
    stamped.attrs = {**tree.attrs, "cogfit_format": kind.name, "cogfit_format_version": kind.version}
    packed = {"zlib": True, "complevel": 1, "fletcher32": True}
    encoding = {
        node.path: {name: packed for name, array in node.data_vars.items() if array.ndim and array.dtype.kind in "fiu"}
        for node in stamped.subtree
    }
    # HDF5 crashes the process when a write fails, so it is never given the disk.
    buffer = io.BytesIO()
    stamped.to_netcdf(buffer, engine="h5netcdf", encoding=encoding)
    write_file(path, kind.name, sealed(buffer.getvalue(), kind.name))


def read_tree(path: PathLike, kind: Format) -> tuple[xr.DataTree, int]:
    """Return the whole file's tree, in memory, and the version of its format."""
    changed = StorageError(
        f"{path} is damaged, or another program has changed it: it does not match the checksum that it was saved with."
    )
    try:
        content = Path(path).read_bytes()
        # Damage can hang or crash HDF5, so the seal is checked first.
        if has_seal(content) and sealed_kind(content) is None:
            raise changed
        # A parameter in seconds or days is a number, which xarray would otherwise take for a duration.
        with xr.open_datatree(
            io.BytesIO(content), engine="h5netcdf", decode_timedelta=False, decode_times=False
        ) as opened:
            version = opened.attrs.get("cogfit_format_version")
            kind.check(path, opened.attrs.get("cogfit_format"), version)
            if version not in range(FIRST_SEALED_VERSION) and not has_seal(content):
                raise changed
            tree = opened.load()
            # xarray passes over a variable that has the name of a group.
            for node in tree.subtree:
                for variable in node.variables.values():
                    variable.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise kind.unreadable(path, error) from error
    del tree.attrs["cogfit_format"]
    return tree, int(tree.attrs.pop("cogfit_format_version"))
