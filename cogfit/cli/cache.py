"""Keeping compiled code between commands."""

import os
import platform
import time
import warnings
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_BYTES = 500_000_000
SECONDS_BETWEEN_TRIMS = 3600


def keep_compiled_code() -> None:
    """Turn on JAX's own cache, unless the user has set it up. Call this before importing JAX.

    It goes through the environment, which worker processes inherit. Machines that share a home folder may not share a
    processor, so each has its own cache.
    """
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = platformdirs.user_cache_path("cogfit") / "compiled" / platform.node()
        # Under a limit of its own, JAX reads the age of every entry before each write. It also keeps those ages in
        # files that it writes only then, so a user's limit needs a folder to itself.
        if "JAX_COMPILATION_CACHE_MAX_SIZE" in os.environ:
            folder = folder / "limited"
        else:
            _trim(folder)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # If an entry cannot be read or written, JAX compiles as it would have without a cache.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _trim(folder: Path) -> None:
    """Delete the entries that were used longest ago, down to `MOST_BYTES`, unless that was done lately."""
    stamp = folder / "trimmed"
    # Another command may be trimming too, and the cache is never worth an error.
    with suppress(OSError):
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < SECONDS_BETWEEN_TRIMS:
            return
        stamp.touch()
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        last_used = {path: max(status.st_atime, status.st_mtime) for path, status in entries.items()}
        excess = sum(status.st_size for status in entries.values()) - MOST_BYTES
        for path in sorted(entries, key=last_used.__getitem__):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= entries[path].st_size
