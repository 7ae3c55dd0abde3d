"""`ActionSpace`: the actions that a user declares, as the one vector that a policy gives."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cogfit.errors import ModelError, listed
from cogfit.learning.actions import Mixed, namespace
from cogfit.model.spaces import Choice, Real, Space, Vector, decoded

MOST_CHOICES, MOST_OUTPUTS = 64, 10_000


class ActionSpace:
    """A space, a `Vector`, or a list or dict of those.

    Attributes:
        parts: each single space, in the order declared, under a name such as `action.key` or `action[0]`.
        head: the policy's output.
    """

    def __init__(self, declared: Any) -> None:
        self.declared = declared
        self.parts = _parts(declared, "action")
        self._choices = [name for name, space in self.parts.items() if not isinstance(space, Real)]
        reals = {name: space for name, space in self.parts.items() if isinstance(space, Real)}
        self._order = [*self._choices, *reals]
        self.head = Mixed(
            tuple(_count(self.parts[name]) for name in self._choices),
            tuple(space.low for space in reals.values()),
            tuple(space.high for space in reals.values()),
        )
        if len(self._choices) > MOST_CHOICES or self.head.outputs > MOST_OUTPUTS:
            raise ModelError(
                f"An action may be up to {MOST_CHOICES} choices with {MOST_OUTPUTS:,} options in all, and this one is "
                f"{len(self._choices):,} with {self.head.outputs:,}. Declare a fine scale as a Real."
            )

    def codes(self, action: Any) -> dict[str, Any]:
        """Return each part's code, for actions shaped (..., size)."""
        xp, codes = namespace(action), {}
        for position, name in enumerate(self._order):
            space, value = self.parts[name], action[..., position]
            if isinstance(space, Choice):
                value = xp.asarray(space.codes)[value.astype(int)]
            elif not isinstance(space, Real):
                value = value.astype(int) + int(space.low)
            codes[name] = value
        return {name: codes[name] for name in self.parts}

    def vectors(self, values: np.ndarray) -> np.ndarray:
        """Return the actions whose parts have these values, shaped (..., parts). It takes no `Choice`."""
        columns = dict(zip(self.parts, np.moveaxis(values, -1, 0), strict=True))
        columns |= {name: columns[name] - self.parts[name].low for name in self._choices}
        return np.stack([columns[name] for name in self._order], axis=-1)

    def columns(self, actions: np.ndarray) -> dict[str, np.ndarray]:
        """Return each part as a person reads it, for actions shaped (steps, size)."""
        return {name: decoded(self.parts[name], codes) for name, codes in self.codes(actions).items()}

    def as_declared(self, action: Any) -> Any:
        """Return one action as `step` takes it. A `Vector` or a list of `Real`s is an array, and other lists tuples."""
        codes, xp = self.codes(action), namespace(action)

        def built(declared: Any, name: str) -> Any:
            if isinstance(declared, Space):
                return codes[name]
            members = _members(declared, name)
            values = [built(member, own_name) for own_name, member in members.items()]
            if isinstance(declared, Mapping):
                return dict(zip(declared, values, strict=True))
            alike = isinstance(declared, Vector) or all(isinstance(member, Real) for member in members.values())
            return xp.stack(values) if alike else tuple(values)

        return built(self.declared, "action")

    def mask(self, answer: Any, xp: Any) -> Any:
        """Return a user's action mask as one flag for each option. `xp` is NumPy or jax.numpy."""
        if answer is None or _is_nested(answer):
            return _mask(self.declared, "action", answer, xp)
        return _flags(self.head.options, answer, xp)


def _members(declared: Any, name: str) -> dict[str, Any]:
    if isinstance(declared, Mapping) and declared:
        return {f"{name}.{key}": member for key, member in declared.items()}
    members = [declared.space] * declared.length if isinstance(declared, Vector) else declared
    if not isinstance(members, list | tuple) or not members:
        raise ModelError(
            "actions must be a Choice, Binary, bounded Integer or bounded Real, or a Vector, list or dict of those, "
            f"not {declared!r}."
        )
    return {f"{name}[{index}]": member for index, member in enumerate(members)}


def _parts(declared: Any, name: str) -> dict[str, Space]:
    if isinstance(declared, Space) and math.isfinite(declared.high - declared.low):
        return {name: declared}
    parts: dict[str, Space] = {}
    for own_name, member in _members(declared, name).items():
        parts |= _parts(member, own_name)
    return parts


def _count(space: Space) -> int:
    """How many options a space has. A continuous one has none."""
    if isinstance(space, Real):
        return 0
    return len(space.options) if isinstance(space, Choice) else int(space.high - space.low) + 1


def _is_nested(answer: Any) -> bool:
    if isinstance(answer, list | tuple):
        return any(entry is None or _is_nested(entry) or np.ndim(entry) for entry in answer)
    return isinstance(answer, Mapping)


def _mask(declared: Any, name: str, answer: Any, xp: Any) -> Any:
    """A part that the answer leaves out, or gives as None, has every option."""
    options = sum(map(_count, _parts(declared, name).values()))
    if answer is None:
        return xp.ones(options, bool)
    if not _is_nested(answer):
        return _flags(options, answer, xp)
    members = {} if isinstance(declared, Space) else _members(declared, name)
    given = _members(answer, name) if answer else {}
    if unknown := [own_name for own_name in given if own_name not in members]:
        raise ModelError(
            f"The action mask has a part for {listed(unknown)}, but the parts are {listed(members or [name])}."
        )
    flags = [_mask(member, own_name, given.get(own_name), xp) for own_name, member in members.items()]
    return xp.concatenate(flags) if flags else xp.ones(options, bool)


def _flags(options: int, answer: Any, xp: Any) -> Any:
    flags = xp.asarray(answer, bool).ravel()
    if len(flags) != options:
        raise ModelError(f"The action mask needs True or False for each of {options} options, but it has {len(flags)}.")
    return flags
