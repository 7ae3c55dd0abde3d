"""A tree that cogfit writes reads back as one that xarray wrote does."""

import io

import numpy as np
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cogfit.storage.archive import Format
from cogfit.storage.netcdf import read_tree, write_tree

KIND = Format("fit", 2)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
TYPES = st.sampled_from(["f8", "f4", "i8", "i1", "bool"])


@st.composite
def groups(draw):
    sizes = {"draw": draw(st.integers(1, 3)), "row": draw(st.integers(0, 3))}
    variables = {}
    for name, dims in {"z": ("draw", "row"), "cor(a, é)": ("row",), "one": ()}.items():
        values = draw(arrays.arrays(TYPES, tuple(sizes[dim] for dim in dims)))
        variables[name] = dims, values, {"units": draw(TEXT), "range": np.array([0.0, np.inf])}
    words = np.array(draw(st.lists(TEXT, min_size=sizes["draw"], max_size=sizes["draw"])))
    coords = draw(st.sampled_from([{"draw": words}, {"draw": np.arange(len(words)), "label": ("draw", words)}, {}]))
    return xr.Dataset(variables, coords, {"seed": draw(st.integers(0, 2**32)), "notes": draw(TEXT)})


@settings(max_examples=12, derandomize=True, deadline=None)
@given(groups(), groups())
def test_a_tree_reads_back_as_xarrays_own_does(tmp_path_factory, first, second):
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"seconds": 0.5}), "prior": first, "posterior": second})
    path, buffer = tmp_path_factory.mktemp("netcdf") / "fit.nc", io.BytesIO()
    write_tree(path, KIND, tree)
    tree.to_netcdf(buffer, engine="h5netcdf")
    found, _ = read_tree(path, KIND)
    expected = xr.open_datatree(buffer, engine="h5netcdf", decode_timedelta=False, decode_times=False).load()
    xr.testing.assert_identical(found, expected)
    assert list(found.children) == ["prior", "posterior"]
    for name, group in found.children.items():
        assert [(key, it.dtype) for key, it in group.data_vars.items()] == [
            (key, it.dtype) for key, it in expected[name].data_vars.items()
        ]
