"""Training an adaptive test through item banks whose difficulties were estimated (Keurulainen et al., 2023)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from cogfit.errors import checked_seed, positive_number, whole_number
from cogfit.irt.calibration import FEWEST_PEOPLE, rasch_difficulties
from cogfit.irt.nearest import SHOWN
from cogfit.model.compiled import Model
from cogfit.model.kernel import State
from cogfit.model.spaces import Binary, Real

Values = Mapping[str, Any]
APART = 1e-4
"""Estimates are kept at least this far apart, so that one names its bank and item. Equal scores would tie."""


def estimated_banks(
    *,
    items: int = 50,
    people: int = 200,
    banks: int = 50,
    ability_sd: float = 2.0,
    max_difficulty: float = 6.0,
    seed: int = 0,
) -> Model:
    """Answering items from a Rasch bank that is only known by its calibration, as ADOIRT is trained.

    Each simulated person meets one of some simulated banks. A policy asks for a `difficulty`, and is given the unused
    item whose estimate is nearest. It learns that estimate, `item_difficulty`, and whether the answer was `correct`,
    which depends on the item's true difficulty. So it learns to allow for gaps in a bank and errors in its calibration.

    Args:
        items: the size of each bank, whose true difficulties are uniform from minus `max_difficulty` to plus it.
        people: how many simulated people calibrate each bank.
        banks: how many banks there are.
        ability_sd: the SD of the prior of ability, whose mean is 0.

    Returns:
        A `Model` with no likelihood. Train an `Analyst` on it, and give that to `Bank.administer`.

    Example:
        >>> list(cogfit.estimated_banks(banks=2).outcomes)
        ['correct', 'item_difficulty']
    """
    shape = whole_number("banks", banks, 1, 200), whole_number("items", items, 3, 500)
    whole_number("people", people, FEWEST_PEOPLE, 10_000)
    spread, most = positive_number("ability_sd", ability_sd), positive_number("max_difficulty", max_difficulty)
    rng = np.random.default_rng(checked_seed(seed))
    true = rng.uniform(-most, most, shape)
    estimates = np.array([_calibrated(rng, difficulties, people, spread) for difficulties in true])
    # Rounded, they are the same on another processor, where the policy's file must still know its model.
    estimates = _all_different(np.clip(estimates, -most, most).round(1))
    order = np.argsort(estimates, axis=None)
    ordered = estimates.ravel()[order]

    def start(params: Values) -> tuple[jax.Array, jax.Array]:
        """The person's bank, which their first trial draws, and its used items."""
        return jnp.array(-1), jnp.zeros(items, bool)

    def answer(key: jax.Array, params: Values, design: Values, state: Any) -> dict[str, jax.Array]:
        (bank, used), (bank_key, answer_key) = state, jax.random.split(key)
        bank = jnp.where(bank < 0, jax.random.randint(bank_key, (), 0, banks), bank)
        known = jnp.array(estimates.tolist())[bank]
        item = jnp.where(used, jnp.inf, abs(known - design["difficulty"])).argmin()
        chance = jax.nn.sigmoid(params["ability"] - jnp.array(true.tolist())[bank, item])
        return {"correct": jax.random.bernoulli(answer_key, chance), SHOWN: known[item]}

    def update(state: Any, params: Values, design: Values, outcome: Values) -> tuple[jax.Array, jax.Array]:
        place = jnp.searchsorted(jnp.array(((ordered[1:] + ordered[:-1]) / 2).tolist()), outcome[SHOWN])
        bank, item = jnp.divmod(jnp.array(order.tolist())[place], items)
        return bank, state[1] | (jnp.arange(items) == item)

    return Model(
        answer,
        priors={"ability": dist.Normal(0.0, ability_sd)},
        designs={"difficulty": Real(-max_difficulty, max_difficulty)},
        outcomes={"correct": Binary(), SHOWN: Real()},
        state=State(start, update),
        name="estimated banks",
    )


def _calibrated(rng: np.random.Generator, difficulties: np.ndarray, people: int, ability_sd: float) -> np.ndarray:
    chances = special.expit(rng.normal(0, ability_sd, (people, 1)) - difficulties)
    return rasch_difficulties(rng.random(chances.shape) < chances)


def _all_different(estimates: np.ndarray) -> np.ndarray:
    """Each estimate, raised just enough to be `APART` from the one below."""
    order, steps = np.argsort(estimates, axis=None, kind="stable"), APART * np.arange(estimates.size)
    found = np.empty(estimates.size)
    found[order] = np.maximum.accumulate(estimates.ravel()[order] - steps) + steps
    return found.reshape(estimates.shape)
