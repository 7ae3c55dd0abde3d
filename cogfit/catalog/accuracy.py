"""A file may record accuracy in a column `correct`, or in a column `error`."""

import pandas as pd

import cogfit

COLUMNS = {"correct": cogfit.Real(), "error": cogfit.Real()}


def correct(trials: pd.DataFrame) -> pd.Series | None:
    """1 for each correct answer and 0 for each error, or None if the table has neither column."""
    for name in trials.filter(list(COLUMNS)):
        if len(odd := trials[name][trials[name].notna() & ~trials[name].isin([0, 1])]):
            raise cogfit.DataError(
                f"The column for {name} must hold 0 or 1, but it holds {odd.iloc[0]:g}. Recode that with --map "
                f"{name}:{odd.iloc[0]:g}=VALUE (maps=)."
            )
        return trials[name] if name == "correct" else 1 - trials[name]
    return None
