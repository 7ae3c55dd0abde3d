"""Calling compiled code from NumPy: in 64 bits, and in few shapes, since each shape is a compilation."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.model.edits import Edits, LocalCache, tracing

T = TypeVar("T")
TRIALS_A_CALL, MOST_ROWS = 2**16, 1024
_LEVEL = "xla_backend_optimization_level"
_OLDER = {"xla_cpu_use_fusion_emitters": False} | ({} if _LEVEL in os.environ.get("XLA_FLAGS", "") else {_LEVEL: 2})
_OLDER |= {"xla_cpu_parallel_codegen_split_count": 1}
OPTIONS: Any = _OLDER if jax.__version_info__ < (0, 11) else {}
"""XLA's older code generator compiles in half the time, and its code is as fast. Later versions have lost it.
At LLVM's default level of 3, it takes six times as long over an optimiser's update on some processors.
Splitting a program among threads costs a fifth more processor time, and the programs here are small."""
ONE_THREAD: Any = {"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
"""For many small operations, where handing parts to other threads costs more than it saves."""
RUN_ONCE: Any = {_LEVEL: 0}
"""For code that runs once. A Beta prior's sampler then compiles in a quarter of the time."""


def same_random_numbers(version: str) -> bool:
    """Whether that version of JAX is known to draw the numbers that this one does, as 0.10 and 0.12 do.

    0.11, between them, is taken to as well.
    """
    known = "0.10.", "0.11.", "0.12."
    return version == jax.__version__ or (version.startswith(known) and jax.__version__.startswith(known))


def traced_afresh(trace: Callable[[], T]) -> tuple[T, dict[Edits, int]]:
    """Return what `trace` does, and the models whose functions it traced, each with its count of edits."""
    with suppress(Exception), tracing() as models:
        return trace(), models
    # The cause may be someone else's trace, or another thread's random numbers. A real mistake will raise again.
    jax.clear_caches()
    gc.collect()
    with tracing() as models:
        return trace(), models


def compiled(function: Callable[..., Any], options: Any = ()) -> Callable[..., Any]:
    """Like `jax.jit`, but it keeps only the executable, and not the trace. It compiles again once a model that it
    calls has been found to be edited.

    While any trace of it lives, JAX (0.10 to 0.12) remembers the precision that a captured NumPy array was
    given, and fails if the array is then used at the other precision. A user's constants meet both: 64 bits
    in a fit, and 32 in PPO or in their own code.

    Matrix products keep all their bits. By default a recent GPU rounds their inputs to TensorFloat-32, about three
    digits, and a stored network would then not give the output that is stored with it.
    """
    executables = LocalCache()

    def build(arguments: tuple[Any, ...]) -> Any:
        with jax.default_matmul_precision("highest"):
            lowered = jax.jit(lambda *given: function(*given)).lower(*arguments)
        return lowered.compile(OPTIONS | dict(options))

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if any(map(_is_wide, leaves)):
            # JAX remembers an array's precision by its identity, so one that was captured elsewhere gets a new one.
            arguments = jax.tree.unflatten(structure, [leaf.view() if _is_wide(leaf) else leaf for leaf in leaves])
        key = structure, *map(_kind, leaves)
        executable, models = executables.get(key, (None, {}))
        if executable is None or any(edits.count != count for edits, count in models.items()):
            executable, _ = executables[key] = traced_afresh(lambda: build(arguments))
        return executable(*arguments)

    return call


def _kind(leaf: Any) -> tuple[Any, ...]:
    """What decides a leaf's compiled code. An array knows that already, and `jax.typeof` takes microseconds."""
    found = getattr(leaf, "aval", None) or jax.typeof(leaf)
    return found.shape, found.dtype, found.weak_type


def _is_wide(leaf: Any) -> bool:
    return type(leaf) is np.ndarray and leaf.itemsize == 8


def compiled_32(function: Callable[..., Any], options: Any = ()) -> Callable[..., Any]:
    """Like `compiled`, but always in 32 bits, as networks and policies run."""
    inner = compiled(function, options)

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(False):
            return inner(*arguments)

    return call


def padded_length(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, ...: so people with similar trial counts share compiled code."""
    power = 1 << max(4, (length - 1).bit_length())
    return power * 3 // 4 if 16 < length <= power * 3 // 4 else power


def padded(tree: Any, length: int) -> Any:
    """Lengthen every array by repeating its last row, which is valid input wherever the rest is."""

    def pad(array: np.ndarray) -> np.ndarray:
        if len(array) == length:
            return array
        return np.concatenate([array, np.repeat(array[-1:], length - len(array), axis=0)])

    return jax.tree.map(lambda array: pad(np.asarray(array)), tree)


def in_chunks(function: Callable[..., Any], rows: Any, size: int, *shared: Any) -> Any:
    """Apply a batched, compiled `function(rows, *shared)` to `size` rows at a time."""
    count = len(jax.tree.leaves(rows)[0])
    leaves, structure = jax.tree.flatten(padded(rows, -(-count // size) * size))
    with jax.enable_x64(True):
        if count > 2 * size:
            shared = jax.device_put(shared)
        chunks = (
            jax.tree.unflatten(structure, [leaf[start : start + size] for leaf in leaves])
            for start in range(0, count, size)
        )
        pieces = [function(chunk, *shared) for chunk in chunks]
    last = count - (len(pieces) - 1) * size
    return jax.tree.map(lambda *parts: np.concatenate([*parts[:-1], np.asarray(parts[-1])[:last]]), *pieces)


def in_tiles(score: Callable[..., jax.Array], widest: int) -> Callable[..., np.ndarray]:
    """Compile `score(params, given, outcomes)` once, for any number of parameter sets.

    It is `in_chunks`, but within a chunk it loops over tiles of up to `widest` sets, and stops at the padding. So a few
    sets cost little, and many need few calls. The result is shaped (set, trial).
    """

    def sizes(outcomes: Any) -> tuple[int, int, int]:
        trials = len(next(iter(outcomes.values())))
        block = 2 ** int(np.log2(np.clip(TRIALS_A_CALL // trials, 1, MOST_ROWS)))
        return trials, block, min(widest, block)

    def score_block(rows: tuple[Any, jax.Array], given: Any, outcomes: Any) -> jax.Array:
        block_params, positions = rows
        trials, block, tile = sizes(outcomes)

        def add_tile(index: jax.Array, scores: jax.Array) -> jax.Array:
            params = jax.tree.map(lambda it: jax.lax.dynamic_slice_in_dim(it, index * tile, tile), block_params)
            if tile == 1:
                found = score(jax.tree.map(lambda it: it[0], params), given, outcomes)[None]
            else:
                found = jax.vmap(score, in_axes=(0, None, None))(params, given, outcomes)
            return jax.lax.dynamic_update_slice_in_dim(scores, found.astype(float), index * tile, 0)

        # Padding repeats the last position.
        tiles = (positions[-1] - positions[0]) // tile + 1
        return jax.lax.fori_loop(0, tiles, add_tile, jnp.zeros((block, trials)))

    executable = compiled(score_block)

    def call(params: Any, given: Any, outcomes: Any) -> np.ndarray:
        _, block, _ = sizes(outcomes)
        positions = np.arange(len(next(iter(params.values()))))
        return in_chunks(executable, (params, positions), block, given, outcomes)

    return call
