"""`Bank`: calibrated test items, and adaptive tests made of them."""

import re
import warnings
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
from cogfit.data.sources import read_aloud
from cogfit.data.tables import Source, Table, plain
from cogfit.design.policy import Policy
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitWarning, DataError, listed
from cogfit.irt.nearest import NearestItem
from cogfit.irt.replay import asymptotes, replay
from cogfit.model.compiled import Model
from cogfit.model.spaces import Binary, Items, Real
from cogfit.storage.atomic import PathLike
from cogfit.storage.kinds import ITEM_BANK
from cogfit.storage.spreadsheet import write_table

Values = Mapping[str, Any]
TOTALS = ("total", "totals", "sum", "mean", "average", "sd")
NUMBERS = {
    "difficulty": Real(),
    "slope": Real(),
    "ability_sd": Real(1e-6),
    "guessing": Real(0, 1),
    "ceiling": Real(0, 1),
}
SPELLINGS = {
    "item": ("item", "item_id", "itemid", "item_name", "id", "name", "question", "", "unnamed:_0"),
    "difficulty": ("difficulty", "b", "dffclt", "location"),
    "slope": ("slope", "discrimination", "a", "dscrmn"),
    "ability_sd": ("ability_sd",),
    "guessing": ("guessing", "guess", "pseudo_guessing", "c", "g", "gussng", "lower_asymptote"),
    "ceiling": ("ceiling", "upper_asymptote", "inattention", "u", "d"),
}
"""Each column's names: in words, and as catR, mirt and ltm write them."""
KNOWN = listed(SPELLINGS)


class Bank:
    """Items that a person gets right with probability sigmoid(slope * (ability - difficulty)).

    `table` is a DataFrame or file with the columns `item` and `difficulty`. It may have `slope` (or `discrimination`)
    and `ability_sd`, the SD of the people's abilities about 0, which are otherwise 1. With `guessing` the probability
    starts there (3PL), and with `ceiling` it ends there (4PL). `encoding` is a text file's, if it is found wrongly.

    Attributes:
        log_likelihood: the calibration's, if the bank came from `calibrate`.
        warnings: the calibration's, or that a column of numbers was not read.
    """

    def __init__(self, table: Source, *, encoding: str | None = None) -> None:
        found = read_aloud(table, [it for names in SPELLINGS.values() for it in names if it], encoding)
        positions = _positions(found)
        cells = Cells(found, positions, ReadOptions())
        # Spreadsheets, and cogfit's own files, guard text such as "-a" with an apostrophe.
        labels = pd.Series(cells.labels("item")).map(text_of).str.replace(r"^'(?=[=+@-])", "", regex=True)
        numbers = {name: cells.codes(name, space) for name, space in NUMBERS.items() if name in positions}
        defaults = {"item": labels, "difficulty": 0.0, "slope": 1.0, "ability_sd": 1.0}
        self.table = pd.DataFrame(defaults | numbers)
        if (wrong := np.flatnonzero(np.less_equal(*asymptotes(self.table)[::-1]))).size:
            raise DataError(f"{found.place(wrong[0])}: an item's guessing must be below its ceiling.")
        if (totals := labels[labels.map(plain).isin(TOTALS)]).size:
            raise DataError(
                f"{found.place(totals.index[0])} is called {totals.iloc[0]!r}. Remove it if it is not an item."
            )
        if labels.duplicated().any():
            raise DataError(f"{found.source} has the item {listed(labels[labels.duplicated()])} more than once.")
        if self.table["ability_sd"].nunique() > 1:
            raise DataError(f"ability_sd describes the people, so it must be the same in every row of {found.source}.")
        self.log_likelihood: float | None = None
        self.warnings: list[Diagnostic] = []
        others = [position for position in range(len(found.header)) if position not in positions.values()]
        if unread := [found.header[it] for it in others if _holds_fractions(found.columns[it])]:
            self.warnings = [Diagnostic("unread_columns", source=str(found.source), columns=unread, known=KNOWN)]
            warnings.warn(self.warnings[0], CogfitWarning, stacklevel=2)

    @cached_property
    def model(self) -> Model:
        """A person answering these items, none of them twice. The design is `item`, and the outcome `correct`."""
        difficulty, slope = (self.table[name].to_numpy() for name in ("difficulty", "slope"))

        def logit(params: Values, design: Values) -> jax.Array:
            return jnp.array(slope.tolist())[design["item"]] * (
                params["ability"] - jnp.array(difficulty.tolist())[design["item"]]
            )

        floor, ceiling = asymptotes(self.table)
        bounded = bool(floor.any() or (ceiling < 1).any())

        def chance(params: Values, design: Values) -> jax.Array:
            low, high = (jnp.array(it.tolist())[design["item"]] for it in (floor, ceiling))
            return low + (high - low) * jax.nn.sigmoid(logit(params, design))

        def answer(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
            return {"correct": jax.random.bernoulli(key, chance(params, design))}

        def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
            sign = 2 * outcome["correct"] - 1
            logistic = jax.nn.log_sigmoid(sign * logit(params, design))
            if not bounded:
                return logistic
            low, high = (jnp.array(it.tolist())[design["item"]] for it in (floor, ceiling))
            return jnp.logaddexp(jnp.log(jnp.where(sign > 0, low, 1 - high)), jnp.log(high - low) + logistic)

        # The intercept stays modest for an item with a flat slope, whose difficulty is then far out.
        features: dict[str, Any] = (
            {"difficulty": difficulty} if np.ptp(slope) == 0 else {"slope": slope, "intercept": -slope * difficulty}
        )
        features |= {name: it for name, it in (("guessing", floor), ("ceiling", ceiling)) if np.ptp(it) > 0}
        return Model(
            answer,
            priors={"ability": dist.Normal(0.0, float(self.table["ability_sd"].iloc[0]))},
            designs={"item": Items(list(self.table["item"]), features=features)},
            outcomes={"correct": Binary()},
            log_likelihood=log_likelihood,
            name="item bank",
        )

    def administer(self, policy: Policy) -> Policy:
        """Return a policy that gives the unused item nearest to the `difficulty` that this one asks for.

        That is ADOIRT (Keurulainen et al., 2023): one Analyst, trained on `estimated_banks` or on `rasch`, serves any
        bank.
        """
        return NearestItem(self.model, policy, self.table["difficulty"].to_numpy())

    def replay(self, policy: Policy, responses: Source, *, seed: int = 0, encoding: str | None = None) -> pd.DataFrame:
        """Give each person in a matrix of real answers the policy's test, looking up what they answered.

        An item that the person did not answer is a lost trial.

        Returns:
            A DataFrame with a row for each person and trial: the ability estimated so far, its SD, and `full_ability`
            from all their answers. A test that `administer` made of an Analyst also has its own `network_ability`.
        """
        return replay(self.model, self.table, policy, responses, seed, encoding)

    def save(self, path: PathLike) -> None:
        """Write the table as CSV, TSV or xlsx. `Bank(path)` reads it."""
        write_table(path, self.table, ITEM_BANK)

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format=lambda value: f"{value:.4f}", max_rows=60)


def _positions(table: Table) -> dict[str, int]:
    """Where each of a bank's columns is. A name in words comes before a letter, which may be a question's option."""
    header = [plain(name) for name in table.header]
    positions: dict[str, int] = {}
    for name, spellings in SPELLINGS.items():
        found = [position for spelling in spellings for position, it in enumerate(header) if it == spelling]
        if name == "item":
            found = [
                position for position in found if header[position] == header[found[0]] and header[position]
            ] or found[:1]
        else:
            in_words = [position for position in found if len(header[position]) > 1]
            is_in_letters = "b" in header and "difficulty" not in header
            found = in_words or [it for it in found if is_in_letters or _holds_fractions(table.columns[it])]
        if len(found) > 1:
            raise DataError(
                f"{table.source} needs one column for {name}, and has {len(found)}: {listed(table.header)}."
            )
        if found:
            positions[name] = found[0]
    if "item" not in positions or "difficulty" not in positions:
        raise DataError(
            f"{table.source} needs one column each for item and difficulty. It has: {listed(table.header)}. From "
            "mirt, take coef(model, IRTpars = TRUE, simplify = TRUE)$items."
        )
    return positions


def _holds_fractions(column: np.ndarray) -> bool:
    return any(re.fullmatch(r"[+-]?\d*[.,]\d+", text_of(cell)) for cell in column)
