"""`Bank`: calibrated test items, and adaptive tests made of them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from cogfit.data.cells import Cells
from cogfit.data.numbers import text_of
from cogfit.data.options import ReadOptions
from cogfit.data.tables import Source, plain, read_table
from cogfit.design.policy import Policy
from cogfit.errors import DataError, listed
from cogfit.irt.nearest import NearestItem
from cogfit.irt.replay import replay
from cogfit.model.compiled import Model
from cogfit.model.spaces import Binary, Items, Real
from cogfit.storage.atomic import PathLike
from cogfit.storage.kinds import ITEM_BANK
from cogfit.storage.spreadsheet import write_table

Values = Mapping[str, Any]
TOTALS = ("total", "totals", "sum", "mean", "average", "sd")
NUMBERS = {"difficulty": Real(), "slope": Real(), "ability_sd": Real(1e-6)}


class Bank:
    """Items that a person gets right with probability sigmoid(slope * (ability - difficulty)).

    `table` is a DataFrame or file with the columns `item` and `difficulty`. It may have `slope`, and
    `ability_sd`, the SD of the people's abilities about 0. Both are otherwise 1.

    Attributes:
        log_likelihood, warnings: the calibration's, if the bank came from `calibrate`.
    """

    def __init__(self, table: Source) -> None:
        found = read_table(table, ["item", *NUMBERS])
        header = [plain(name) for name in found.header]
        positions = {name: header.index(name) for name in ("item", *NUMBERS) if header.count(name) == 1}
        if any(name not in positions for name in ("item", "difficulty", *(set(NUMBERS) & set(header)))):
            raise DataError(
                f"{found.source} needs one column each for item and difficulty. It has: {listed(found.header)}."
            )
        cells = Cells(found, positions, ReadOptions())
        # Spreadsheets, and cogfit's own files, guard text such as "-a" with an apostrophe.
        labels = pd.Series(cells.labels("item")).map(text_of).str.replace(r"^'(?=[=+@-])", "", regex=True)
        numbers = {name: cells.codes(name, space) if name in positions else 1.0 for name, space in NUMBERS.items()}
        self.table = pd.DataFrame({"item": labels} | numbers)
        if (totals := labels[labels.map(plain).isin(TOTALS)]).size:
            raise DataError(
                f"{found.place(totals.index[0])} is called {totals.iloc[0]!r}. Remove it if it is not an item."
            )
        if labels.duplicated().any():
            raise DataError(f"{found.source} has the item {listed(labels[labels.duplicated()])} more than once.")
        if self.table["ability_sd"].nunique() > 1:
            raise DataError(f"ability_sd describes the people, so it must be the same in every row of {found.source}.")
        self.log_likelihood: float | None = None
        self.warnings: list[str] = []

    @cached_property
    def model(self) -> Model:
        """A person answering these items, none of them twice. The design is `item`, and the outcome `correct`."""
        difficulty, slope = (self.table[name].to_numpy() for name in ("difficulty", "slope"))

        def logit(params: Values, design: Values) -> jax.Array:
            return jnp.array(slope.tolist())[design["item"]] * (
                params["ability"] - jnp.array(difficulty.tolist())[design["item"]]
            )

        def answer(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
            return {"correct": jax.random.bernoulli(key, jax.nn.sigmoid(logit(params, design)))}

        def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
            return jax.nn.log_sigmoid((2 * outcome["correct"] - 1) * logit(params, design))

        # The intercept stays modest for an item with a flat slope, whose difficulty is then far out.
        features: dict[str, Any] = (
            {"difficulty": difficulty} if np.ptp(slope) == 0 else {"slope": slope, "intercept": -slope * difficulty}
        )
        return Model(
            answer,
            priors={"ability": dist.Normal(0.0, float(self.table["ability_sd"].iloc[0]))},
            designs={"item": Items(list(self.table["item"]), features=features)},
            outcomes={"correct": Binary()},
            log_likelihood=log_likelihood,
            name="item bank",
        )

    def administer(self, policy: Policy) -> Policy:
        """From a policy that asks for a `difficulty`, as for `rasch`, one that gives the nearest unused item.

        That is ADOIRT (Keurulainen et al., 2023): one trained Analyst serves any bank.
        """
        return NearestItem(self.model, policy, self.table["difficulty"].to_numpy())

    def replay(self, policy: Policy, responses: Source, *, seed: int = 0) -> pd.DataFrame:
        """Give each person in a matrix of real answers the policy's test, looking up what they answered.

        The result has a row for each person and trial, with the ability estimated so far, its SD, and
        `full_ability` from all their answers. An item that the person did not answer is a lost trial.
        """
        return replay(self.model, self.table, policy, responses, seed)

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, TSV or xlsx. `Bank(path)` reads it."""
        write_table(path, self.table, ITEM_BANK)

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format=lambda value: f"{value:.4f}", max_rows=60)
