"""Which parameters belong to which member of a `one_of` model.

The priors alone say so. That of the parameter "model" has the members' names, and a member's parameters are called
`member.parameter`. So a model that is made from such a one, as by a formula or a learned likelihood, has members too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution

MODEL = "model"


class ModelChoice(dist.CategoricalProbs):
    """The prior probability of each member. The parameter's value is a position among the `names`."""

    pytree_aux_fields = ("names",)

    def __init__(self, names: Sequence[str], probabilities: np.ndarray) -> None:
        self.names = tuple(names)
        super().__init__(np.asarray(probabilities, float), validate_args=False)

    def described(self) -> str:
        """Return the prior in words."""
        return " or ".join(f"{name} ({share:.3g})" for name, share in zip(self.names, self.probs, strict=True))


def members_of(priors: Mapping[str, Distribution]) -> dict[str, list[str]]:
    """Return each member's free parameters, with the members in the order of their codes. Other models have none."""
    choice = priors.get(MODEL)
    if not isinstance(choice, ModelChoice):
        return {}
    return {member: [name for name in priors if name.startswith(f"{member}.")] for member in choice.names}


def member_names(model: Any) -> list[str]:
    """Return a model's members in the order of their codes, even if one has been fixed. Other models have none."""
    return list(members_of(model.priors) or getattr(model, "members", {}))


def in_use(priors: Mapping[str, Distribution], params: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Return for each member's parameter whether each parameter set chooses that member, so that it has any effect."""
    members = members_of(priors).values()
    return {name: np.asarray(params[MODEL]) == code for code, names in enumerate(members) for name in names}


def prefixed(member: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a member's values under the names that the whole model gives them."""
    return {f"{member}.{name}": value for name, value in values.items()}


def own(member: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return one member's values among the whole model's, under the member's own names."""
    prefix = f"{member}."
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
