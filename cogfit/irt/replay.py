"""Replaying an adaptive test on answers that real people gave to every item."""

from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import special

from cogfit.data.tables import Source
from cogfit.design.policy import Policy
from cogfit.design.sessions import Sessions
from cogfit.errors import CogfitError, checked_seed
from cogfit.irt.nearest import NearestItem
from cogfit.irt.responses import read_responses
from cogfit.model.compiled import Model

NODES = np.linspace(-6, 6, 241)


def asymptotes(items: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each item's chance of a right answer from the least able people, and from the most able."""
    floor, ceiling = items.get("guessing", 0.0), items.get("ceiling", 1.0)
    return np.broadcast_to(floor, len(items)), np.broadcast_to(ceiling, len(items))


def replay(
    model: Model, items: pd.DataFrame, policy: Policy, responses: Source, seed: int, encoding: str | None
) -> pd.DataFrame:
    """See `Bank.replay`. Abilities are posterior means, by quadrature."""
    if not isinstance(policy, Policy) or policy.model.designs != model.designs:
        raise CogfitError("replay takes a policy for this bank: bank.administer(policy), or one trained on bank.model.")
    answers = read_responses(responses, list(items["item"]), encoding)
    recorded = Model(
        lambda key, params, design: {"correct": params["answers"][design["item"]]},
        priors={"answers": dist.Uniform(0, 1).expand([len(items)])},
        designs=model.designs,
        outcomes=model.outcomes,
    )
    seeds = np.random.default_rng(checked_seed(seed)).integers(2**32, size=len(answers), dtype=np.uint32)
    matrix = answers.to_numpy()
    histories = Sessions(policy, recorded).run({"answers": matrix}, seeds)
    given = histories.designs["item"]
    correct = np.take_along_axis(matrix, given, axis=1)

    abilities = NODES * items["ability_sd"].iloc[0]
    logits = items["slope"].to_numpy()[:, None] * (abilities - items["difficulty"].to_numpy()[:, None])
    floor, ceiling = (it[:, None] for it in asymptotes(items))
    with np.errstate(divide="ignore"):
        right = np.logaddexp(np.log(floor), np.log(ceiling - floor) + special.log_expit(logits))
        wrong = np.logaddexp(np.log(1 - ceiling), np.log(ceiling - floor) + special.log_expit(-logits))

    def moments(log_likelihood: Any) -> tuple[np.ndarray, np.ndarray]:
        weights = special.softmax(log_likelihood - NODES**2 / 2, axis=-1)
        return weights @ abilities, np.sqrt(weights @ abilities**2 - (weights @ abilities) ** 2)

    total, course = 0.0, []
    for item, answer in zip(given.T, correct.T[..., None], strict=True):
        total = total + (answer == 1) * right[item] + (answer == 0) * wrong[item]
        course.append(moments(total))
    means, sds = np.transpose(course, (1, 2, 0))
    own = policy.network_abilities(histories, seeds) if isinstance(policy, NearestItem) else None
    return pd.DataFrame(
        {
            "participant": np.repeat(answers.index, policy.trials),
            "trial": np.tile(np.arange(policy.trials) + 1, len(answers)),
            "item": items["item"].to_numpy()[given.ravel()],
            "correct": correct.ravel(),
            "ability": means.ravel(),
            "sd": sds.ravel(),
            "full_ability": np.repeat(moments((matrix == 1) @ right + (matrix == 0) @ wrong)[0], policy.trials),
        }
        | ({} if own is None else {"network_ability": own.ravel()})
    )
