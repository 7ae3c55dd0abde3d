"""`Finding`: what a report needs to know of a check."""

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, repr=False)
class Finding:
    """The fields of a `Check`, which describes them."""

    name: str
    passed: bool
    verdict: str
    table: pd.DataFrame
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: list[str] = field(default_factory=list)
