"""Making compiled code follow a function that has been edited, or whose globals, closure or attributes have."""

import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import jax

from cogfit.model.snapshot import Snapshot

_TRACED: ContextVar[dict["Edits", int] | None] = ContextVar("traced", default=None)
_LAST_SEEN: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
"""JAX keeps the trace of a jitted helper or a loop's body while the function lives, whichever model calls it."""


class LocalCache(dict[Any, Any]):
    """Compiled code, and whatever holds it, is for this process alone. A copy that is sent to a worker starts empty."""

    def __reduce__(self) -> Any:
        return type(self), ()

    def watched_parts(self) -> dict[str, Any]:
        """Nothing, since filling a cache edits no model."""
        return {}


class Edits:
    """Counts the edits to a model's functions. The model's variants share it, as they share its compiled code.

    Attributes:
        count: how many edits have been noticed.
        cache: what has been found out about the functions since the last one.
    """

    def __init__(self, functions: Callable[[], list[Any]]) -> None:
        self.count, self.cache = 0, LocalCache()
        self._functions = functions
        self._digest: str | None = None

    def look(self) -> None:
        """Notice any edit since the last look, and make JAX forget what it traced before it."""
        before = self._digest
        stale_traces = self._remember()
        if before not in (None, self._digest):
            self.count += 1
            self.cache.clear()
            stale_traces = True
        if stale_traces:
            jax.clear_caches()

    def note_trace(self) -> None:
        """Record that the code which is being compiled calls these functions."""
        traced = _TRACED.get()
        if traced is not None and self not in traced:
            self.look()
            traced[self] = self.count

    def watched_parts(self) -> dict[str, Any]:
        """Nothing, since noticing an edit is not another."""
        return {}

    def _remember(self) -> bool:
        """Take the functions as they are now. Return whether one of them differs from when any model last saw it."""
        snapshot = Snapshot(*self._functions())
        self._digest, differs = snapshot.digest(), False
        for owner, values in zip(snapshot.owners, snapshot.values, strict=False):
            if isinstance(owner, types.FunctionType | types.ModuleType | type):
                differs |= _LAST_SEEN.get(owner, values) != values
                _LAST_SEEN[owner] = values
        return differs


@contextmanager
def tracing() -> Iterator[dict[Edits, int]]:
    """Collect the models that this block traces, each with its count of edits."""
    traced: dict[Edits, int] = {}
    outer = _TRACED.set(traced)
    try:
        yield traced
    finally:
        _TRACED.reset(outer)
        for edits in traced:
            # What a function changes by being called, such as a count of its calls, is no edit.
            edits._remember()
