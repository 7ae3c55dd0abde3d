"""The file of an estimator or a learned likelihood: weights, and enough of the model to know it again."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cogfit.diagnostics.stored import header_entry, training_in
from cogfit.errors import StorageError
from cogfit.inference.practice.people import Record
from cogfit.learning.encoding import Encoding
from cogfit.model.base import BaseModel
from cogfit.model.witness import Witness
from cogfit.storage.archive import Arrays, Format, part_of, read_archive, write_archive
from cogfit.storage.atomic import PathLike


@dataclass(frozen=True)
class Kind:
    """A format, and `restore(encoding, witness, record, arrays)`, which gives the thing and its example output."""

    format: Format
    restore: Callable[[Encoding, Witness, Record, Arrays], tuple[Any, np.ndarray]]


def save(
    path: PathLike, kind: Kind, encoding: Encoding, witness: Witness, record: Record, own: Arrays, example: np.ndarray
) -> None:
    """Write a trained network. `example` is its output for the witness's people."""
    header = {
        "model": encoding.model.name,
        "recorded": list(encoding.model.recorded),
        "scaling": encoding.scaling,
        "training": asdict(record),
        **header_entry(record.warnings),
        "declared": witness.declared,
        "trials": witness.trials,
        "jax": witness.jax_version,
    }
    arrays = {f"own/{name}": it for name, it in own.items()} | {f"witness/{n}": it for n, it in witness.arrays.items()}
    write_archive(path, kind.format, header, arrays | {"example": example})


def load(path: PathLike, kind: Kind, model: BaseModel) -> Any:
    """Read what `save` wrote, for the model that it was trained on."""
    header, arrays = read_archive(path, kind.format)
    witness = Witness(header["declared"], part_of(arrays, "witness/"), header["trials"], header["jax"])
    model = model.recording(header["recorded"])
    if difference := witness.difference(model):
        raise StorageError(f"{path} is for another model, {header['model']}: {difference}. Train one for this model.")
    encoding = Encoding(witness.as_then(model), header["scaling"])
    found, example = kind.restore(encoding, witness, Record(**training_in(header)), part_of(arrays, "own/"))
    if not np.allclose(example, arrays["example"], rtol=0.01, atol=0.01):
        raise StorageError(f"The network in {path} no longer gives the output that was stored with it. Train it again.")
    return found
