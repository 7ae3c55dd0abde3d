"""Whether a log's session can go on, if the model or the policy has been edited since it began.

A label shows what a model declares and what a policy learned. It does not show the code that a policy such as `Greedy`
runs on each trial, so the log has a digest of that too.
"""

from collections.abc import Mapping
from typing import Any

import jax

from cogfit import __version__
from cogfit.design.policy import Policy
from cogfit.design.sessions import proposed
from cogfit.design.values import Values
from cogfit.errors import StorageError
from cogfit.model.snapshot import Snapshot
from cogfit.model.spaces import Real
from cogfit.model.structure import structure_of, values_of
from cogfit.storage.checkpoint import fingerprint
from cogfit.storage.log import Transcript

ROUNDING = 1e-3
"""A share of a design's range."""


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


def check_replay(log: Transcript, policy: Policy, state: Any, asked: Values) -> None:
    """Refuse a log if the policy, in this state, no longer chooses the design that was asked for."""
    design = proposed(policy, state)
    for name, space in policy.model.designs.items():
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
