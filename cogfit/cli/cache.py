"""Keeping compiled code between commands."""

import os
import platform
import warnings

import platformdirs

MOST_BYTES = 500_000_000


def keep_compiled_code() -> None:
    """Turn on JAX's own cache, unless the user has set it up. Call this before importing JAX.

    It goes through the environment, which worker processes inherit. Machines that share a home folder may not share a
    processor, so each has its own cache.
    """
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = platformdirs.user_cache_path("cogfit") / "compiled" / platform.node()
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # If an entry cannot be read or written, JAX compiles as it would have without a cache.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
