"""The Rasch model of answering test items (Rasch, 1960)."""

from collections.abc import Mapping
from typing import Any

import jax
import numpyro.distributions as dist

import cogfit

Values = Mapping[str, Any]


def answer(key: jax.Array, params: Values, design: Values) -> dict[str, jax.Array]:
    """One answer, right with probability sigmoid(ability - difficulty)."""
    return {"correct": jax.random.bernoulli(key, jax.nn.sigmoid(params["ability"] - design["difficulty"]))}


def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
    """The log probability of one answer."""
    return jax.nn.log_sigmoid((2 * outcome["correct"] - 1) * (params["ability"] - design["difficulty"]))


def rasch(ability_sd: float = 2.0, max_difficulty: float = 6.0, bank: Any = None) -> cogfit.Model:
    """Answering test items, rightly with probability sigmoid(ability - difficulty).

    Args:
        ability_sd: the SD of the prior of ability, whose mean is 0.
        max_difficulty: difficulties run from minus this to this.
        bank: a table or file of calibrated items, as `cogfit.Bank` reads. The design is then an item, and the
            bank gives the prior and any slopes.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if bank is not None:
        return (bank if isinstance(bank, cogfit.Bank) else cogfit.Bank(bank)).model
    return cogfit.Model(
        answer,
        priors={"ability": dist.Normal(0.0, ability_sd)},
        designs={"difficulty": cogfit.Real(-max_difficulty, max_difficulty)},
        outcomes={"correct": cogfit.Binary()},
        log_likelihood=log_likelihood,
        name="rasch",
    )
