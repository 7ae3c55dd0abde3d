"""`Interface`: an environment's observations and actions, as a policy's vectors."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cogfit.errors import ModelError, cause
from cogfit.model.spaces import Integer, Real
from cogfit.rational.action_space import ActionSpace

MOST_OBSERVED = 4096
_ARRAYS = spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary


class Interface:
    """Converts a batch at a time.

    Attributes:
        space: the actions, as cogfit's spaces.
        width: how many numbers an observation is. A discrete one is one-hot.
    """

    def __init__(self, env: Any) -> None:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), spaces.Space):
                raise ModelError(f"The environment needs an {name}, from gymnasium.spaces.")
        self.observation_space, self.action_space = env.observation_space, env.action_space
        if not self.observation_space.is_np_flattenable:
            raise ModelError(f"An observation must be a fixed number of numbers, not {self.observation_space}.")
        self.width = spaces.flatdim(self.observation_space)
        if self.width > MOST_OBSERVED:
            raise ModelError(
                f"An observation may be up to {MOST_OBSERVED:,} numbers, and this one is {self.width:,}. Give the "
                "policy what the person takes from an image, and not its pixels."
            )
        self.space = ActionSpace(_declared(self.action_space))

    def observations(self, observed: list[Any]) -> np.ndarray:
        """Return observations as an array shaped (batch, width)."""
        try:
            if not isinstance(self.observation_space, spaces.Box):
                observed = [spaces.flatten(self.observation_space, observation) for observation in observed]
            vectors = np.array(observed, float).reshape(len(observed), self.width)
        except (TypeError, ValueError, LookupError) as error:
            raise ModelError(f"An observation does not fit {self.observation_space}: {cause(error)}.") from error
        if not np.isfinite(vectors).all():
            raise ModelError("The environment gave an observation that is NaN or infinite.")
        return vectors

    def actions(self, vectors: np.ndarray) -> list[Any]:
        """Return actions shaped (batch, size) as the environment takes them."""
        return _built(self.action_space, iter(self.space.codes(vectors).values()))

    def vectors(self, actions: Any) -> np.ndarray:
        """Return the reverse, for a policy that was trained elsewhere. Continuous values are clipped to their box."""
        parts = list(self.space.parts.values())
        try:
            if not isinstance(self.action_space, (spaces.Discrete, *_ARRAYS)):
                actions = [_flat(self.action_space, action) for action in actions]
            values = np.array(actions, float).reshape(len(actions), len(parts))
        except (TypeError, ValueError, LookupError) as error:
            raise ModelError(f"The policy must return an action from {self.action_space}: {cause(error)}.") from error
        for column, part in zip(values.T, parts, strict=True):
            if isinstance(part, Real):
                np.clip(column, part.low, part.high, out=column)
            if not (valid := part.contains(column)).all():
                raise ModelError(f"The policy returned {column[~valid][0]:g}, which is not in {self.action_space}.")
        return self.space.vectors(values)


def _declared(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _declared(member) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return [_declared(member) for member in space]
    if isinstance(space, spaces.Discrete):
        return Integer(int(space.start), int(space.start + space.n - 1))
    if isinstance(space, spaces.MultiBinary):
        return [Integer(0, 1)] * spaces.flatdim(space)
    if isinstance(space, spaces.MultiDiscrete):
        lows, highs = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.Box) and space.is_bounded():
        lows, highs = space.low, space.high
    else:
        raise ModelError(
            "The action_space must be a Discrete, MultiDiscrete, MultiBinary or Box with finite bounds, or a Tuple or "
            f"Dict of those, not {space}."
        )
    kind = Real if lows.dtype.kind == "f" else Integer
    return [kind(low, high) for low, high in zip(lows.ravel().tolist(), highs.ravel().tolist(), strict=True)]


def _built(space: spaces.Space, columns: Any) -> list[Any]:
    """Each row's action, from as many of the iterator's `columns` as the space has parts."""
    if isinstance(space, spaces.Discrete):
        return next(columns).tolist()
    if isinstance(space, spaces.Tuple):
        return list(zip(*[_built(member, columns) for member in space], strict=True))
    if isinstance(space, spaces.Dict):
        rows = zip(*[_built(member, columns) for member in space.values()], strict=True)
        return [dict(zip(space.keys(), row, strict=True)) for row in rows]
    assert isinstance(space, _ARRAYS)
    values = np.stack([next(columns) for _ in np.ndindex(space.shape)], axis=-1).reshape(-1, *space.shape)
    if isinstance(space, spaces.Box):
        values = values.clip(space.low, space.high)
    values = values.astype(space.dtype)
    return [values[row, ...] for row in range(len(values))]


def _flat(space: spaces.Space, action: Any) -> np.ndarray:
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flat(member, action[key]) for key, member in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([_flat(member, part) for member, part in zip(space, action, strict=True)])
    return np.ravel(action)
