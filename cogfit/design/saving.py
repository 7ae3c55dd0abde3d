"""A policy's file: arrays and JSON, with enough of the model's behaviour to know it again."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cogfit.design.base import BasePolicy
from cogfit.diagnostics.stored import header_entry
from cogfit.errors import StorageError
from cogfit.model.witness import Witness
from cogfit.progress import say
from cogfit.storage.archive import Format, read_archive, write_archive
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import check_replaceable, write_file

POLICY = Format("policy", 1, compressed=True)


def save(policy: BasePolicy, path: PathLike) -> None:
    """See `Policy.save`."""
    witness = Witness.of(policy.model, policy.trials, likelihood=not policy.simulator_only)
    own = dict(policy.arrays())
    if policy.network:
        network, weights = policy.network
        own["output"] = network.fingerprint(weights)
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


def _keep_earlier(path: Path, label: str) -> None:
    """Training cannot always be repeated, and people's logs may need the policy that is about to be replaced."""
    header = {}
    with suppress(StorageError):
        header = read_archive(path, POLICY)[0]
    if header and header["label"] != label and header["training"]["sessions"]:
        kept = path.with_stem(f"{path.stem}.{header['label'][-12:]}")
        write_file(kept, POLICY.name, path.read_bytes())
        say(f"The policy that was in {path} is kept as {kept.name}.")
