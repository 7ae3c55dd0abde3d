"""Whether a log's session can go on, if the model or the policy has been edited since it began.

A label shows what a model declares and what a policy learned. It does not show the code that a policy such as `Greedy`
runs on each trial, so the log has a digest of that too.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jax

from cogfit import __version__
from cogfit.design.loading import METHODS, on_model
from cogfit.design.policy import Policy
from cogfit.design.values import Values
from cogfit.errors import StorageError
from cogfit.model.design_rules import Advised
from cogfit.model.snapshot import Snapshot
from cogfit.model.spaces import Real, Spaces
from cogfit.model.structure import structure_of, values_of
from cogfit.storage.checkpoint import fingerprint
from cogfit.storage.log import Transcript

ROUNDING = 1e-3
"""A share of a design's range."""


def as_begun(policy: Policy, header: Mapping[str, Any]) -> Policy:
    """Return the policy that goes on with a log's session.

    Release 0.3.0 did not allow for lapses, and its models had no rules. Its sessions must get the designs that it gave.
    """
    return policy if "lapses" in header else _as_released(policy)


@lru_cache(8)
def _as_released(policy: Policy) -> Policy:
    is_ours = type(policy).__module__.startswith("cogfit.") and policy.training.method in METHODS
    if is_ours and isinstance(policy.model.allowed, Advised):
        model = policy.model.with_priors()
        model.allowed, model.priors = None, policy.model.priors
        policy = on_model(policy, model)
    return policy.with_lapses(0.0)


def code_of(policy: Policy) -> dict[str, str] | None:
    """Return a digest of all that an adaptive policy may call, unless its weights alone decide its designs."""
    if policy.trained_on or not policy.adaptive:
        return None
    reach = Snapshot(*policy.model.functions(), type(policy))
    digest = fingerprint(reach.digest(), values_of(structure_of(policy.model)))
    return {"digest": digest, "libraries": f"cogfit {__version__}, jax {jax.__version__}"}


def is_edited(then: Mapping[str, str] | None, now: Mapping[str, str] | None) -> bool:
    """Return whether the code differs. After an upgrade that cannot be told, and a session must still go on."""
    if then is None or now is None:
        return False
    return then["libraries"] == now["libraries"] and then["digest"] != now["digest"]


def check_replay(log: Transcript, spaces: Spaces, design: Values, asked: Values) -> None:
    """Refuse a log if the design that its answers give now is not the one that was asked for."""
    for name, space in spaces.items():
        if isinstance(space, Real):
            same = abs(design[name] - asked[name]) <= ROUNDING * (space.high - space.low)
        else:
            same = design[name] == asked[name]
        if not same:
            raise StorageError(
                f"{log.path} was begun before the model or the policy was edited: the same answers now give {name} = "
                f"{design[name]}, not {asked[name]}. Undo the edit to go on, or begin afresh. Its trials can still be "
                "fitted."
            )
