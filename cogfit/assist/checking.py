"""Trying a task's functions when it is made, so that a mistake is named there and not deep in training."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from cogfit.errors import CogfitError, ModelError, cause, listed

MOST_FEATURES, MOST_CHOICES = 2000, 100


def traced(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes of what a function returns, in the 32 bits that it will run in."""
    try:
        with jax.enable_x64(False):
            return jax.eval_shape(lambda *given: function(*given), *arguments)
    except CogfitError:
        raise
    except Exception as error:
        raise ModelError(
            f"The task's {name} failed: {cause(error)}. It is compiled by JAX, so use jax.numpy, and jnp.where for if."
        ) from error


def expect(name: str, found: Any, shape: tuple[int, ...] | None, wanted: str) -> int:
    """The size of a result of this shape. None stands for a vector of any length up to the limit."""
    actual = getattr(found, "shape", None)
    vector = actual is not None and len(actual) == 1 and 1 <= actual[0] <= MOST_FEATURES
    if not (vector if shape is None else actual == shape):
        what = f"a {type(found).__name__}" if actual is None else f"an array shaped {actual}"
        most = f", at most {MOST_FEATURES:,}" * (shape is None)
        raise ModelError(f"The task's {name} must return {wanted}{most}, not {what}.")
    return int(found.size)


def names(what: str, given: Any) -> tuple[str, ...]:
    """A list of names that all differ."""
    found = tuple(map(str, given)) if isinstance(given, Sequence) and not isinstance(given, str) else ()
    if not 2 <= len(set(found)) == len(found) <= MOST_CHOICES:
        shown = listed(found) if found else repr(given)
        raise ModelError(f"The task's {what} must be a list of 2 to {MOST_CHOICES} different names, not {shown}.")
    return found


def same_kinds(name: str, before: Any, after: Any) -> None:
    """Refuse a next state that would be rounded to fit the first one's types."""
    for (place, old), new in zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True):
        if "bif".index(new.dtype.kind.replace("u", "i")) > "bif".index(old.dtype.kind.replace("u", "i")):
            raise ModelError(
                f"The state{jax.tree_util.keystr(place)} is {old.dtype} after reset, but {new.dtype} after {name}, and "
                "would be rounded. Start it as that type, such as 0.0 and not 0."
            )
