"""The model of a saved fit, made again from the plain one that it started as."""

import numpy as np
import xarray as xr

from cogfit.errors import ModelError, listed
from cogfit.model.base import BaseModel, check_model
from cogfit.model.varied import from_record
from cogfit.report import tables


def as_fitted(tree: xr.DataTree, model: BaseModel) -> BaseModel:
    """Return the model with the options, formulas and fixed values that it was fitted with."""
    check_model(model)
    model = model.with_options(tables.about(tree, "options") if "options" in tree.attrs else {})
    if "regression" in tree.attrs and model.regression is None:
        model = from_record(model, tables.about(tree, "regression"))
    free, fixed = tables.about(tree, "priors"), tables.about(tree, "fixed")
    if "between" in tree.attrs:
        # Each person's parameters already include the effects of their group.
        fixed |= dict.fromkeys(tables.about(tree, "between"), 0.0)
    known = {*model.priors, *model.fixed} - set(tree["shared"].data_vars if "shared" in tree else ())
    # A fit to a table of means and SDs also has each parameter's spread, which is no parameter of one person.
    own = {name for name in (*free, *fixed) if name in known or name.removeprefix("spread(")[:-1] not in known}
    if known != own:
        hint = (
            " With vary=, give the model that cogfit.vary makes."
            if "contrasts" in tree and "regression" not in tree.attrs
            else ""
        )
        raise ModelError(
            f"The fit has the parameters {listed([*free, *fixed])}, but {model.name} has {listed(sorted(known))}. Give "
            f"the model that was fitted.{hint}"
        )
    changed = {name: it for name, it in fixed.items() if not np.array_equal(model.fixed.get(name, np.nan), it)}
    return model.fix(changed) if changed else model
