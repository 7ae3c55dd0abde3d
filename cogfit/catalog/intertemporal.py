"""Choosing between money now and more later, as a questionnaire asks it."""

import math
import re
from functools import partial
from typing import Any

import jax
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts
from cogfit.catalog.binary import Values, binary_model

FORMS = ("hyperbolic", "exponential")
MAX_AMOUNT, TOLERATED = 250.0, 4.0
"""Amounts may be off by this factor, which is under one SD of the sensitivity's prior."""
DELAY = re.compile(r"delay|(^|[\W_])(del|time|t|d|days?|weeks?|months?)([\W_]|$)")
SOONER = re.compile(r"soon|earl|imm|front|short|small|(^|[\W_]|delay)(now|ss)([\W_]|delay|$)")


def chance_of_waiting(form: str, both_delayed: bool, params: Values, design: Values) -> Any:
    """Logistic in the gap between the two amounts' present values."""
    sooner = design["amount_now"] * (parts.discount(design["delay_sooner"], params["k"], form) if both_delayed else 1)
    gap = design["amount_later"] * parts.discount(design["delay"], params["k"], form) - sooner
    # In 32 bits a sigmoid reaches 1, and one slip would then be impossible.
    return jax.nn.sigmoid(params["sensitivity"] * gap).clip(1e-6, 1 - 1e-6)


def is_a_trade_off(least: float, design: Values) -> Any:
    """Whether neither offer dominates: the later one is larger, and the other is something and comes sooner."""
    amounts = (design["amount_now"] >= least) & (design["amount_later"] >= design["amount_now"] + least)
    return amounts & (design["delay"] >= design.get("delay_sooner", 0) + 1)


def infer(given: Values, trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
    """Whether the sooner amount is delayed too, and the largest amount if the default is far off."""
    found: dict[str, Any] = {}
    if given["both_delayed"] is None and "delay_sooner" in trials:
        found |= {"both_delayed": True} if (trials["delay_sooner"].dropna() != 0).any() else {}
    elif given["both_delayed"] is None:
        for name in (name for name in others if DELAY.search(name.casefold()) and SOONER.search(name.casefold())):
            raise cogfit.DataError(
                f"The column {name!r} looks like the sooner amount's delay. If it is, add --column "
                f'"delay_sooner={name}" (columns=). If not, add --option both_delayed=false.'
            )
    largest = float(trials[["amount_now", "amount_later"]].max().max())
    if largest > 0 and not 1 / TOLERATED < largest / (given["max_amount"] or MAX_AMOUNT) < TOLERATED:
        if given["max_amount"] is None:
            return found | {"max_amount": largest}
        if not 1 / TOLERATED**2 < largest / given["max_amount"] < TOLERATED**2:
            raise cogfit.DataError(
                f"The largest amount is {largest:g}, but the option max_amount, which sets the sensitivity's prior, is "
                f"{given['max_amount']:g}. Give --option max_amount={largest:g}, or leave it out."
            )
    return found


def intertemporal_choice(
    form: str = "hyperbolic",
    max_amount: float | None = None,
    max_delay: float = 3650.0,
    both_delayed: bool | None = None,
) -> cogfit.Model:
    """Choosing between an amount now and one after a delay, which is worth 1 / (1 + k delay) or exp(-k delay) of it.

    No design method offers a dominated choice. Your own table may, as a catch trial.

    Args:
        form: hyperbolic or exponential.
        max_amount: the largest amount, by default 250 or the data's. The prior of the sensitivity scales with it.
        max_delay: the longest delay, in days.
        both_delayed: whether `amount_now` comes after a delay too, the design `delay_sooner`. By default the data say.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if form not in FORMS:
        raise cogfit.ModelError(f"form must be hyperbolic or exponential, not {form!r}.")
    given = {"max_amount": max_amount, "both_delayed": both_delayed}
    largest = MAX_AMOUNT if max_amount is None else max_amount
    amounts, sooner = cogfit.Real(0, largest), {"delay_sooner": cogfit.Real(0, max_delay / 10, "day")}
    designs = {"amount_now": amounts, "amount_later": amounts, "delay": cogfit.Real(1, max_delay, "day", log=True)}
    return binary_model(
        partial(chance_of_waiting, form, bool(both_delayed)),
        "waited",
        priors={"k": dist.LogNormal(-5.0, 2.5), "sensitivity": dist.LogNormal(math.log(20 / largest), 1.5)},
        units={"k": "per day"},
        designs=designs | (sooner if both_delayed else {}),
        allowed=cogfit.Advised(partial(is_a_trade_off, largest / MAX_AMOUNT)),
        from_data=cogfit.FromData(
            options=given,
            remake=partial(intertemporal_choice, form, max_delay=max_delay),
            infer=partial(infer, given),
            columns=sooner,
        ),
        name="intertemporal-choice",
    )
