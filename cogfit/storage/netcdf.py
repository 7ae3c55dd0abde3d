"""A fit's file: netCDF that ArviZ opens as it is, with a format version among its attributes and a seal at its end."""

import io
from collections.abc import Hashable
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from cogfit.errors import StorageError
from cogfit.storage.archive import Format
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import write_file
from cogfit.storage.seal import has_seal, sealed, sealed_kind

FIRST_SEALED_VERSION = 2
PACKED = {"compression": "gzip", "compression_opts": 1, "shuffle": True, "fletcher32": True}
ONLY_A_DIMENSION, NOT_A_COORDINATE = "This is a netCDF dimension but not a netCDF variable.", "_nc4_non_coord_"
"""netCDF's marks for a dimension that has no labels, and for a variable that only shares a dimension's name."""


def write_tree(path: PathLike, kind: Format, tree: xr.DataTree) -> None:
    """Write atomically. Each numeric array is compressed, with a checksum of its own that other programs check too."""
    # HDF5 crashes the process when a write fails, so it is never given the disk.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", track_order=True) as file:
        for node in tree.subtree:
            group = file if node is tree else file.create_group(node.relative_to(tree), track_order=True)
            _write_group(group, node.to_dataset(inherit=False))
        file.attrs.update({"cogfit_format": kind.name, "cogfit_format_version": kind.version})
    write_file(path, kind.name, sealed(buffer.getvalue(), kind.name))


def _write_group(group: h5py.Group, dataset: xr.Dataset) -> None:
    """Lay arrays out as netCDF-4 does. xarray's writer takes ten times as long over a fit's many small ones."""
    scales: dict[Hashable, h5py.Dataset] = {}
    stored: dict[Hashable, h5py.Dataset] = {}
    for name, variable in dataset.variables.items():
        is_scale = variable.dims == (name,)
        prefix = NOT_A_COORDINATE if name in dataset.dims and not is_scale else ""
        (scales if is_scale else stored)[name] = _write_array(group, f"{prefix}{name}", variable)
    for name, size in dataset.sizes.items():
        if name in scales:
            scales[name].make_scale(name)
        else:
            scales[name] = group.create_dataset(name, (size,), "f4")
            scales[name].make_scale(f"{ONLY_A_DIMENSION}{size:10}")
    for name, array in stored.items():
        for axis, dimension in enumerate(dataset.variables[name].dims):
            array.dims[axis].attach_scale(scales[dimension])
    group.attrs.update(dataset.attrs)
    if labels := [str(name) for name in dataset.coords if name in stored]:
        group.attrs["coordinates"] = " ".join(labels)


def _write_array(group: h5py.Group, name: str, variable: xr.Variable) -> h5py.Dataset:
    values, attrs = variable.values, variable.attrs
    if values.dtype == bool:
        values, attrs = values.astype(np.int8), attrs | {"dtype": "bool"}
    if values.dtype.kind in "fiu":
        array = group.create_dataset(
            name, data=values, track_order=True, **(PACKED if values.ndim and values.size else {})
        )
    else:
        array = group.create_dataset(
            name, data=values.astype(str).astype(object), dtype=h5py.string_dtype(), track_order=True
        )
    array.attrs.update(attrs)
    return array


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
