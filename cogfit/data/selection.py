"""`where`: choosing the rows to fit, by their values as written."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cogfit.data.cells import TRUTH, Cells, ambiguous
from cogfit.data.numbers import AmbiguousNumber, is_missing, text_of
from cogfit.data.tables import plain
from cogfit.errors import DataError, cause, listed

QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


@dataclass
class Selection:
    """An expression applied to one table after another. Text is compared without regard to letter case."""

    where: str | None
    left_out: int = 0
    _reasons: Counter[str] = field(default_factory=Counter)
    _texts_seen: set[str] = field(default_factory=set)

    def apply(self, cells: Cells) -> tuple[np.ndarray, set[int]]:
        """Which rows are kept, and the positions of the columns that were looked at."""
        table, where = cells.table, self.where
        if not where:
            return np.ones(len(table.numbers), bool), set()
        words = {quoted or word for quoted, word in re.findall(r"`([^`]*)`|([^\W\d]\w*)", QUOTED.sub("", where))}
        by_name = {plain(name): i for i, name in enumerate(table.header)} | cells.positions
        by_name |= {name: i for i, name in enumerate(table.header)}
        used = {word: i for word in words if (i := by_name.get(word, by_name.get(plain(word)))) is not None}
        frame = pd.DataFrame({word: self._column(cells, position) for word, position in used.items()})
        try:
            folded = QUOTED.sub(lambda text: text[0].casefold(), where)
            kept = frame.eval(folded, engine="python", local_dict={}, global_dict={})
        except Exception as error:
            raise DataError(
                f"Cannot apply --where {where!r}: {cause(error)}. The columns are: {listed(table.header, 40)}."
            ) from error
        if not isinstance(kept, pd.Series) or kept.dtype != bool:
            raise DataError(f'--where {where!r} must be true or false for each row, such as "block == 2".')
        self.left_out += int((~kept).sum())
        remaining = np.ones(len(kept), bool)
        for clause, written in zip(_clauses(folded), _clauses(where), strict=True):
            met = np.asarray(frame.eval(clause, engine="python", local_dict={}, global_dict={}), bool)
            self._reasons[written] += int((remaining & ~met).sum())
            remaining &= met
        return kept.to_numpy(), set(used.values())

    def account(self) -> str:
        """What was left out. Text that no table held is a misspelling, which would select the wrong rows."""
        for text in QUOTED.findall(self.where or "") if ".str." not in (self.where or "") else []:
            if text[1:-1].casefold() not in self._texts_seen:
                raise DataError(
                    f"--where has the text {text}, which is in none of its columns. Their texts are: "
                    f"{listed(sorted(self._texts_seen))}. Write a number without quotation marks."
                )
        if len(self._reasons) > 1 and self.left_out:
            reasons = (f"{count:,} by {clause}" for clause, count in self._reasons.items())
            return f"Rows left out: {self.left_out:,}, of which {', then '.join(reasons)}."
        return f"Rows left out: {self.left_out or 'none'}" + (f", by {self.where}." if self.where else ".")

    def _column(self, cells: Cells, position: int) -> np.ndarray:
        which, distinct = pd.factorize(cells.table.columns[position], use_na_sentinel=False)
        read, texts = cells.reader(position), [text_of(cell).casefold() for cell in distinct.tolist()]
        if all(text in TRUTH for text in texts):
            return np.array([TRUTH[text] for text in texts], bool)[which]
        try:
            numbers = [TRUTH.get(text, read(cell)) for text, cell in zip(texts, distinct.tolist(), strict=True)]
        except AmbiguousNumber as doubt:
            raise ambiguous(f"{cells.table.source}, column {cells.table.header[position]!r}", doubt) from None
        words = {text for text, number in zip(texts, numbers, strict=True) if number is None}
        if all(map(is_missing, words)):
            return np.array([math.nan if number is None else number for number in numbers])[which]
        self._texts_seen |= words
        return np.array([t if n is None else n for t, n in zip(texts, numbers, strict=True)], object)[which]


def _clauses(where: str) -> list[str]:
    """The conditions that must all hold, so that each row left out can be put down to the first that it fails."""
    clauses, depth = [""], 0
    for token in re.findall(rf"{QUOTED.pattern}|`[^`]*`|\w+|.", where, re.DOTALL):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if depth == 0 and token in ("or", "|"):
            return [where]
        clauses += [""] if depth == 0 and token in ("and", "&") else [clauses.pop() + token]
    return [clause.strip() for clause in clauses]
