"""A fit's file: netCDF that ArviZ opens as it is, with a format version among its attributes."""

from pathlib import Path

import xarray as xr

from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike, replacing


def write_tree(path: PathLike, kind: Format, tree: xr.DataTree) -> None:
    """Write atomically. Each numeric array is compressed, with a checksum that catches damage."""
    stamped = tree.copy()
    stamped.attrs = {**tree.attrs, "cogfit_format": kind.name, "cogfit_format_version": kind.version}
    packed = {"zlib": True, "complevel": 1, "fletcher32": True}
    encoding = {
        node.path: {name: packed for name, array in node.data_vars.items() if array.ndim and array.dtype.kind in "fiu"}
        for node in stamped.subtree
    }
    with replacing(path) as temporary:
        stamped.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)


def read_tree(path: PathLike, kind: Format) -> xr.DataTree:
    """Read the whole file into memory, and leave it closed."""
    try:
        # A parameter in seconds or days is a number, which xarray would otherwise take for a duration.
        with xr.open_datatree(Path(path), engine="h5netcdf", decode_timedelta=False, decode_times=False) as opened:
            kind.check(path, opened.attrs.get("cogfit_format"), opened.attrs.get("cogfit_format_version"))
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise kind.unreadable(path, error) from error
    del tree.attrs["cogfit_format"], tree.attrs["cogfit_format_version"]
    return tree
