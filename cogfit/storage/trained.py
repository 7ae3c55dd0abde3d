"""The file of anything trained: its weights, and a fingerprint of what it was trained for."""

from typing import Any, NamedTuple

import numpy as np

from cogfit.errors import StorageError
from cogfit.storage.archive import Arrays, Format, part_of, read_archive, write_archive
from cogfit.storage.atomic import PathLike

POLICY = Format("policy", 2, compressed=True)
ESTIMATOR = Format("estimator", 2, compressed=True)
LIKELIHOOD = Format("likelihood", 2, compressed=True)
USER_POLICY = Format("user policy", 2)
ASSISTANT = Format("assistant", 2)


class Trained(NamedTuple):
    """What such a file holds.

    Attributes:
        header: the settings and the record of training, as anything that JSON can hold.
        own: the weights, which are stored by position, and any other arrays of its own.
        declared: what the model or task declared.
        replay: inputs for the model or task, and what it made of them.
        output: the network's output for a fixed input, by which a file shows that it was read rightly.
    """

    header: dict[str, Any]
    own: Arrays
    declared: dict[str, Any]
    replay: Arrays
    output: np.ndarray | None = None

    def save(self, path: PathLike, kind: Format) -> None:
        """Write the file atomically. It replaces only another of its kind."""
        arrays = {f"own/{name}": array for name, array in self.own.items()}
        arrays |= {f"fingerprint/{name}": array for name, array in self.replay.items()}
        if self.output is not None:
            arrays["output"] = self.output
        write_archive(path, kind, self.header | {"fingerprint": self.declared}, arrays)

    @classmethod
    def load(cls, path: PathLike, kind: Format) -> "Trained":
        """Return what a file of any version holds."""
        header, arrays = read_archive(path, kind)
        if "fingerprint" not in header:
            return _from_version_1(kind, header, arrays)
        declared = header.pop("fingerprint")
        return cls(header, part_of(arrays, "own/"), declared, part_of(arrays, "fingerprint/"), arrays.get("output"))


def check_output(found: np.ndarray, stored: np.ndarray | None, tolerance: float = 0.01) -> None:
    """Refuse a network that was not put together as it was saved."""
    if stored is None or found.shape != stored.shape or not np.allclose(found, stored, tolerance, tolerance):
        raise StorageError("The saved network no longer gives the output that it gave when saved. Train it again.")


def _from_version_1(kind: Format, header: dict[str, Any], arrays: Arrays) -> Trained:
    """Each kind had a layout of its own."""
    if kind in (USER_POLICY, ASSISTANT):
        weights = {name: array for name, array in arrays.items() if name.startswith("leaf")}
        replay = {name: array for name, array in arrays.items() if name not in weights and name != "output"}
        return Trained(header, weights, header.pop("task", {}), replay, arrays.get("output"))
    own = part_of(arrays, "own/")
    declared = {"text": header.pop("declared"), "jax": header.pop("jax"), "trials": header["trials"]}
    if kind == POLICY:
        # Version 1 recorded a learned likelihood only by this ending, which is now part of that format.
        header["source_model"] = str(header["model"]).removesuffix(" (learned)")
    output = own.pop("output", None) if kind == POLICY else arrays["example"]
    return Trained(header, own, declared, part_of(arrays, "witness/"), output)
