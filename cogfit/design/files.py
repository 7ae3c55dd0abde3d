"""A policy's file: arrays and JSON, with enough of the model's behaviour to know it again."""

from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from cogfit.design.analyst.method import Analyst
from cogfit.design.analyst.random import RandomAnalyst
from cogfit.design.dad import Dad
from cogfit.design.fixed import Fixed, Random
from cogfit.design.greedy import Greedy
from cogfit.design.policy import DesignMethod, Policy, Training
from cogfit.design.rollout import fingerprint_output
from cogfit.diagnostics.stored import header_entry, training_in
from cogfit.errors import StorageError, listed
from cogfit.inference.amortised.estimator import ESTIMATOR
from cogfit.inference.learned.model import LIKELIHOOD
from cogfit.inference.practice import files
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import rescaled
from cogfit.model.base import BaseModel, check_model
from cogfit.model.settings import settings_of
from cogfit.model.witness import Witness
from cogfit.progress import say
from cogfit.storage.archive import Format, format_name, part_of, read_archive, write_archive
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import fingerprint
from cogfit.storage.ownership import check_replaceable, write_file

POLICY = Format("policy", 1, compressed=True)
METHODS: dict[str, Any] = {method.__name__: method for method in (Analyst, Dad, Fixed, Greedy, Random, RandomAnalyst)}


def save(policy: Policy, path: PathLike) -> None:
    """See `Policy.save`."""
    witness = Witness.of(policy.model, policy.trials, likelihood=not policy.training.method.endswith("Analyst"))
    own = policy.arrays() | ({"output": fingerprint_output(*policy.network)} if policy.network else {})
    header = {
        "trials": policy.trials,
        "label": policy.label,
        "training": asdict(policy.training),
        **header_entry(policy.training.warnings),
        "model": policy.model.name,
        "declared": witness.declared,
        "jax": witness.jax_version,
    }
    check_replaceable(path, POLICY.name)
    _keep_earlier(Path(path), policy.label)
    parts = {"own": own, "witness": witness.arrays}
    write_archive(
        path, POLICY, header, {f"{part}/{n}": it for part, arrays in parts.items() for n, it in arrays.items()}
    )


def load(path: PathLike, model: BaseModel, method: DesignMethod | None = None) -> Any:
    """Read a policy, an estimator or a learned likelihood, for the model that it was trained on.

    No code is ever run from the file.

    Args:
        path: the file, or the name of a policy that comes with the model, such as `"analyst"`.
        method: the design method that made it, if that is not one of cogfit's.
    """
    check_model(model)
    for kind in (ESTIMATOR, LIKELIHOOD) if path not in model.policies else ():
        if format_name(path) == kind.format.name:
            return files.load(path, kind, model)
    if model.policies and path not in model.policies and not Path(path).exists():
        raise StorageError(f"There is no file {path}. These policies come with the model: {listed(model.policies)}.")
    header, arrays = read_archive(model.policies.get(path, path) if isinstance(path, str) else path, POLICY)
    training, own, trials = Training(**training_in(header)), part_of(arrays, "own/"), header["trials"]
    witness = Witness(header["declared"], part_of(arrays, "witness/"), trials, header["jax"])
    difference = witness.difference(model)
    if difference and model.conversion and training.method.endswith("Analyst"):
        original, factors = model.conversion
        difference = witness.difference(original)
        if not difference:
            own["scaling"] = rescaled(model, own["scaling"], factors)
            header["label"] = f"{training.method} {fingerprint(header['label'], factors)[:12]}"
    if difference:
        raise StorageError(
            f"{path} is for another model, {header['model']}: {difference}. Train a policy for this one."
        )
    chosen: Any = method or _built_in(path, training)
    if type(chosen).__name__ != training.method or (method and not own and settings_of(chosen) != training.settings):
        raise StorageError(
            f"{path} holds a policy made by {training.method} with {training.settings}, not by "
            f"{type(chosen).__name__} with {settings_of(chosen)}."
        )
    if own and not hasattr(chosen, "restore"):
        raise StorageError(f"{training.method} needs a restore(model, trials, arrays) to take back what it saved.")
    model, run = witness.as_then(model), Run(training.seed, verbose=False)
    policy = chosen.restore(model, trials, own) if own else chosen.train(model, trials, run)
    policy.training, policy.label = training, header["label"]
    return policy


def _keep_earlier(path: Path, label: str) -> None:
    """Training cannot always be repeated, and people's logs may need the policy that is about to be replaced."""
    header = {}
    with suppress(StorageError):
        header = read_archive(path, POLICY)[0]
    if header and header["label"] != label and header["training"]["sessions"]:
        kept = path.with_stem(f"{path.stem}.{header['label'][-12:]}")
        write_file(kept, POLICY.name, path.read_bytes())
        say(f"The policy that was in {path} is kept as {kept.name}.")


def _built_in(path: PathLike, training: Training) -> Any:
    if training.method not in METHODS:
        raise StorageError(
            f"{path} was made by {training.method}, which is not part of cogfit, and a file never causes code to "
            f"run. Name the method: cogfit.load(path, model, {training.method}(...))."
        )
    kind = METHODS[training.method]
    return kind(**{item.name: training.settings[item.name] for item in fields(kind) if item.name in training.settings})
