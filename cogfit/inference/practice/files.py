"""The file of an estimator or a learned likelihood."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from cogfit.diagnostics.stored import header_entry, training_in
from cogfit.errors import StorageError
from cogfit.inference.practice.people import Record
from cogfit.learning.encoding import Encoding
from cogfit.model.base import BaseModel
from cogfit.model.fingerprint import Fingerprint
from cogfit.storage.archive import Arrays, Format
from cogfit.storage.atomic import PathLike
from cogfit.storage.trained import Trained, check_output

Restore = Callable[[Encoding, Fingerprint, Record, Arrays], tuple[Any, np.ndarray]]
"""Gives the trained thing, and its output for the fingerprint's example."""


def save(
    path: PathLike,
    kind: Format,
    encoding: Encoding,
    known: Fingerprint,
    record: Record,
    own: Arrays,
    output: np.ndarray,
) -> None:
    """Write a trained network. `output` is for the fingerprint's example."""
    header = {
        "model": encoding.model.name,
        "recorded": list(encoding.model.recorded),
        "scaling": encoding.scaling,
        "training": asdict(record),
        **header_entry(record.warnings),
    }
    Trained(header, own, known.declared, known.arrays, output).save(path, kind)


def load(path: PathLike, kind: Format, restore: Restore, model: BaseModel) -> Any:
    """Read what `save` wrote, for the model that it was trained on."""
    stored = Trained.load(path, kind)
    header, known = stored.header, Fingerprint.restored(stored.declared, stored.replay)
    model = model.with_options(known.options).recording(header["recorded"])
    if difference := known.difference(model):
        raise StorageError(f"{path} is for another model, {header['model']}: {difference}. Train one for this model.")
    known.say_if_cut_short(path, model, stored.declared.get("trials", 0))
    encoding = Encoding(known.as_then(model), header["scaling"])
    found, output = restore(encoding, known, Record(**training_in(header)), stored.own)
    check_output(output, stored.output)
    return found
