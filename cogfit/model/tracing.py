"""Calling a user's function while JAX compiles it: its mistakes are explained, and frozen randomness is refused."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import jax
import numpy as np

from cogfit.errors import CogfitError, ModelError, cause
from cogfit.model.snapshot import Snapshot

BLACK_BOX = " Or wrap plain Python or NumPy code in cogfit.BlackBox."
_CLEARED: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""The functions that could reach a generator, and that were seen to draw nothing with no earlier trace to hide it."""


@contextmanager
def explained(call: str, function: object) -> Iterator[None]:
    """Surround one call of `function`, whose signature is `call`."""
    reach = Snapshot(function, read_arrays=False)
    # Other threads, such as Dask's, draw from Python's generator, so it counts only where the function can reach it.
    generators = reach.generators + [random for owner in reach.owners if owner is random]
    suspect = bool(generators or reach.random_lines) and id(function) not in _CLEARED
    if suspect:
        jax.clear_caches()
    before = _states(generators)
    try:
        with _lines_run(reach.random_lines) as drew:
            yield
    except CogfitError:
        raise
    except Exception as error:
        raise ModelError(f"Your {call} failed: {cause(error)}.{_advice(error)}") from error
    if drew or _states(generators) != before:
        raise ModelError(
            f"Your {call} draws from np.random or random. Compiled code would draw once, and use that number on every "
            "trial. Draw with jax.random and the simulator's key, and draw a constant outside the function." + BLACK_BOX
        )
    if suspect:
        with suppress(TypeError):
            _CLEARED[id(function)] = function


def _states(generators: list[Any]) -> list[Any]:
    """The states of NumPy's global generator, which libraries such as SciPy draw from, and of these."""
    states = [_as_lists(np.random.get_state(legacy=False))]
    for generator in generators:
        if isinstance(generator, np.random.BitGenerator):
            states.append(_as_lists(generator.state))
        elif isinstance(generator, np.random.RandomState):
            states.append(_as_lists(generator.get_state(legacy=False)))
        elif not isinstance(generator, random.SystemRandom):
            states.append(generator.getstate())
    return states


def _as_lists(state: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.tolist() if isinstance(leaf, np.ndarray) else leaf, state)


@contextmanager
def _lines_run(lines: set[tuple[str, int]]) -> Iterator[list[tuple[str, int]]]:
    """Collect those of the lines that this thread runs. A generator that is made and dropped leaves no other sign."""
    found: list[tuple[str, int]] = []
    if not lines:
        yield found
        return
    files = {file for file, _ in lines}

    def follow(frame: FrameType, event: str, argument: object) -> Any:
        place = frame.f_code.co_filename, frame.f_lineno
        if event == "line" and place in lines:
            found.append(place)
        return follow if place[0] in files else None

    earlier = sys.gettrace()
    sys.settrace(follow)
    try:
        yield found
    finally:
        sys.settrace(earlier)


def _advice(error: Exception) -> str:
    if isinstance(error, jax.errors.TracerBoolConversionError):
        return " JAX cannot compile an `if` or `while` on a parameter or design: use jnp.where." + BLACK_BOX
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
        return " Compiled code must use jax.numpy and jax.random, not numpy, math or float()." + BLACK_BOX
    if isinstance(error, KeyError):
        return f" Is {error} declared among the priors, designs or outcomes, with that spelling?"
    return ""
