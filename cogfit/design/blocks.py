"""Sessions of several blocks, in each of which a learner starts afresh."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cogfit.errors import CogfitError, whole_number
from cogfit.model.base import BaseModel

MOST_BLOCKS = 200


def checked_blocks(blocks: int) -> int:
    """Return a design method's `blocks`."""
    return whole_number("blocks", blocks, 1, MOST_BLOCKS)


def blocks_in(method: object, settings: Mapping[str, Any]) -> int:
    """Return how many blocks a method's settings ask for. A user's method may mean something else by the word."""
    is_ours = any(kind.__module__.startswith("cogfit.") for kind in type(method).__mro__)
    return settings.get("blocks", 1) if is_ours else 1


def block_labels(model: BaseModel, trials: int, blocks: int) -> np.ndarray | None:
    """Return each trial's block, from 1, if there is more than one."""
    if blocks == 1:
        return None
    if not model.block_column:
        raise CogfitError(
            f"blocks needs a model whose State has reset_on, naming a column that is not a design, and {model.name} "
            "has no such column."
        )
    if trials % blocks:
        raise CogfitError(f"{trials} trials do not divide into {blocks} equal blocks.")
    return np.arange(trials, dtype=np.int32) // (trials // blocks) + 1
