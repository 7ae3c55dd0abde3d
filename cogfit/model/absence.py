"""Values that some trials do not have, as a withheld response has no time.

Inside cogfit an absent value holds a fixed, valid stand-in, in recorded and simulated trials alike, so that compiled
code and networks never meet a NaN. Tables, results and summaries never show it. Worker processes import this, so it
must not import JAX.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Absence(NamedTuple):
    """A value is absent on the trials where the design or outcome `cause` has one of these `codes`.

    `values` are those codes as a person writes them.
    """

    cause: str
    codes: tuple[float, ...]
    values: tuple[Any, ...]
    stand_in: float

    def holds(self, trials: Mapping[str, Any], xp: Any = np) -> Any:
        """Whether the value is absent, for each of the trials whose codes are given. `xp` is NumPy or jax.numpy."""
        cause = xp.asarray(trials[self.cause])[..., None]
        return xp.isclose(cause, xp.asarray(self.codes), rtol=1e-6, atol=0).any(axis=-1)

    def __str__(self) -> str:
        return f"{self.cause} is {' or '.join(map(str, self.values))}"


Absences = Mapping[str, Absence]


def with_stand_ins(absences: Absences, codes: Mapping[str, Any], designs: Mapping[str, Any], xp: Any = np) -> Any:
    """The codes, with the stand-in wherever a value is absent."""
    found = dict(codes)
    for name, absence in absences.items():
        if name in codes:
            found[name] = xp.where(absence.holds({**designs, **codes}, xp), absence.stand_in, codes[name])
    return found


def with_gaps(absences: Absences, values: Mapping[str, Any], codes: Mapping[str, Any], xp: Any = np) -> dict[str, Any]:
    """The values, with NaN wherever the `codes` of the same trials say that one is absent."""
    found = dict(values)
    for name, absence in absences.items():
        if name in values:
            column = values[name].astype(object) if values[name].dtype.kind in "US" else values[name]
            found[name] = xp.where(absence.holds(codes, xp), np.nan, column)
    return found
