"""A last line that says what a file is, with a checksum of all that comes before it.

A browser takes the line for a comment, and HDF5 never reads past the end of its own data.
"""

import hashlib
import re

MOST_SEAL_BYTES = 200
_SEAL = re.compile(rb"\n<!-- cogfit ([a-z ]+), sha256 [0-9a-f]{64} -->\n\Z")


def sealed(content: bytes, kind: str) -> bytes:
    """Return `content` followed by its seal."""
    return content + _seal(content, kind)


def has_seal(content: bytes) -> bool:
    """Return whether a file's content, or its last `MOST_SEAL_BYTES`, ends in a seal, be that right or wrong."""
    return _SEAL.search(content[-MOST_SEAL_BYTES:]) is not None


def sealed_kind(content: bytes) -> str | None:
    """Return the kind that the seal names, or None if there is no seal or any byte has changed since."""
    found = _SEAL.search(content[-MOST_SEAL_BYTES:])
    if found is None:
        return None
    seal, kind = found[0], found[1].decode()
    return kind if seal == _seal(content[: -len(seal)], kind) else None


def _seal(content: bytes, kind: str) -> bytes:
    digest = hashlib.sha256(kind.encode())
    digest.update(content)
    return f"\n<!-- cogfit {kind}, sha256 {digest.hexdigest()} -->\n".encode()
