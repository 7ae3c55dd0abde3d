"""What a table of choices and times says about its deadline, for a model whose `response` may be `timeout`."""

from typing import Any

import numpy as np
import pandas as pd

import cogfit

LONGEST = 10.0
"""The deadline, in seconds, of a model that needs one for a task that shows none."""
JITTER = 0.05
"""How far from its deadline a program may record the end of a trial, in seconds: a few frames."""
FEWEST_WITHHELD, FEWEST_TIED = 5, 3
NOT_SECONDS = 50.0


def infer(
    deadline: float | None, by_trial: bool | None, go_no_go: bool | None, longest: float, trials: pd.DataFrame
) -> dict[str, Any]:
    """The open options that these trials call for. A given deadline that they contradict is refused.

    `longest` is the slowest time that the model can give if there is no deadline.
    """
    if "n" in trials:
        if deadline is None and (trials.filter(["response_timeout_mean"]) > 0).any(axis=None):
            raise _needs_deadline("The table has time-outs")
        return {}
    rt = _column(trials, "rt")
    if rt.median() > NOT_SECONDS and rt.median() > (deadline or 0):
        return {}  # The reader says which unit to give.
    response = trials["response"] if "response" in trials else pd.Series("", trials.index)
    timed_out = response == "timeout"
    _refuse_zeros(rt[~timed_out], len(trials))
    rt = rt.where(rt > 0)

    found: dict[str, Any] = {}
    withheld = timed_out | ((response == "lower") & rt.isna())
    only_presses_timed = "rt" in trials and rt[response == "lower"].isna().all() and rt[response == "upper"].count()
    if go_no_go is None and only_presses_timed and withheld.sum() >= FEWEST_WITHHELD:
        if not (response == "lower").any():
            raise cogfit.DataError(
                f"Every response is upper, and {timed_out.sum():,} trials have none. If not responding was one of the "
                "choices, add --option go_no_go=true (go_no_go=True). If there were two keys, and those trials were "
                "too slow, add --option go_no_go=false."
            )
        found["go_no_go"] = True
    if "deadline" in trials and by_trial is not False:
        limits = _checked_column(trials["deadline"], rt, deadline)
        if by_trial is None and limits.nunique() > 1:
            found["deadline_varies"] = True
        if deadline is None:
            found["deadline"] = float(limits.max())
    else:
        shown = _shown_deadline(rt, timed_out)
        if deadline is None and shown is not None:
            found["deadline"] = shown
        elif deadline is None and (timed_out.any() or go_no_go or found):
            raise _needs_deadline("Some trials have no response")
        elif deadline is not None and shown is not None and abs(shown - deadline) > JITTER:
            raise cogfit.DataError(
                f"Trials time out at {shown:g} s, but the option deadline is {deadline:g} s. Give "
                f"--option deadline={shown:g} (deadline={shown:g}), or leave it out."
            )
        limits = pd.Series(found.get("deadline", deadline or longest), trials.index)
    late = rt > limits + JITTER
    if late.any():
        raise cogfit.DataError(
            f"The slowest rt is {rt[late].max():g} s, after the deadline of {limits[late].max():g} s. Raise the "
            f"deadline to the task's own, as in --option deadline={np.ceil(rt.max()) + 1:g} (deadline=). If that value "
            "marks a trial with no response, map it to a missing one with --map."
        )
    return found


def complete(deadline: float, by_trial: bool, go_no_go: bool, trials: pd.DataFrame) -> dict[str, Any]:
    """A trial that lasted until its deadline timed out, and a time-out lasted until its deadline."""
    rt = _column(trials, "rt")
    if "rt" not in trials or "response" not in trials:
        return {}
    limits = trials["deadline"] if by_trial else deadline
    timed_out = (trials["response"] == "timeout") | rt.between(limits * (1 - 1e-9), limits + JITTER)
    if go_no_go:
        return {"response": trials["response"].mask(timed_out, "lower"), "rt": rt.mask(timed_out)}
    return {"response": trials["response"].mask(timed_out, "timeout"), "rt": rt.mask(timed_out, limits)}


def lapse_windows(trials: pd.DataFrame, longest: float = np.inf) -> dict[str, Any]:
    """With no deadline, a person's lapses fall anywhere up to their slowest response, which is their `lapse_window`."""
    if "rt" not in trials:
        return {}
    slowest = trials["rt"].where(trials["rt"] <= longest).groupby(trials["participant"]).transform("max")
    return {"lapse_window": slowest.where(slowest > 0, LONGEST)}


def _column(trials: pd.DataFrame, name: str) -> pd.Series:
    return trials[name] if name in trials else pd.Series(np.nan, trials.index)


def _shown_deadline(rt: pd.Series, timed_out: pd.Series) -> float | None:
    """The time that the time-outs share, or else one that is the slowest and far commoner than any near it."""
    times = rt[timed_out].dropna()
    if len(times) and times.max() - times.min() > 2 * JITTER:
        raise cogfit.DataError(
            f"Trials time out at different times, from {times.min():g} to {times.max():g} s. Give each trial's "
            "deadline in a column, with --column deadline=COLUMN (columns=)."
        )
    if len(times):
        return float(times.median())
    counts = rt.value_counts().sort_index()
    is_spike = len(counts) > 10 and counts.iloc[-1] >= FEWEST_TIED * counts.iloc[-6:-1].max()
    return float(counts.index[-1]) if is_spike else None


def _checked_column(limits: pd.Series, rt: pd.Series, deadline: float | None) -> pd.Series:
    otherwise = "If it is not each trial's deadline, add --option deadline_varies=false."
    if limits.median() > NOT_SECONDS and not limits.median() < 30 * rt.max():
        raise cogfit.DataError(
            f"The column for deadline is near {limits.median():g}, and the model's is in s. If it is in ms, add "
            f"--unit deadline=ms (units={{'deadline': 'ms'}}). {otherwise}"
        )
    if not (limits > 0).all() or (rt > limits + JITTER).any():
        raise cogfit.DataError(f"The column for deadline is missing, or is before the rt, on some trials. {otherwise}")
    if deadline is not None and (limits.max() > deadline or (limits.nunique() == 1 and limits.max() < deadline)):
        raise cogfit.DataError(
            f"The column for deadline reaches {limits.max():g} s, but the option deadline is {deadline:g} s. Leave the "
            f"option out. {otherwise}"
        )
    return limits


def _refuse_zeros(rt: pd.Series, trials: int) -> None:
    """Some programs write a time of 0 for no response. A lapse rounds to 0 far more seldom than this."""
    if (zeros := int((rt == 0).sum())) > trials / 1000:
        raise cogfit.DataError(
            f"rt is 0 on {zeros:,} of the trials, which no decision takes. If there was no response, add --map rt:0= "
            "--if-missing rt:response=timeout, with the task's --option deadline=SECONDS."
        )


def _needs_deadline(reason: str) -> cogfit.DataError:
    return cogfit.DataError(
        f"{reason}, and the data do not show how long a response was waited for. Give the task's deadline, as in "
        "--option deadline=2 (deadline=2), or each trial's with --column deadline=COLUMN."
    )
