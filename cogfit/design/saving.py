"""A policy's file: arrays and JSON, with enough of the model's behaviour to know it again."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cogfit.design.base import BasePolicy
from cogfit.diagnostics.stored import header_entry
from cogfit.errors import StorageError
from cogfit.model.fingerprint import Fingerprint
from cogfit.progress import say
from cogfit.storage.archive import read_archive
from cogfit.storage.atomic import PathLike
from cogfit.storage.ownership import check_replaceable, write_file
from cogfit.storage.trained import POLICY, Trained


def save(policy: BasePolicy, path: PathLike) -> None:
    """See `Policy.save`."""
    model, trials = policy.model, policy.trials
    if policy.trained_on and policy.trained_on[0] is model:
        known = policy.trained_on[1].current(model, trials)
    else:
        policy.check_model()
        known = Fingerprint.at_random(model, trials, likelihood=not policy.simulator_only)
    header = {
        "trials": trials,
        "label": policy.label,
        "training": asdict(policy.training),
        **header_entry(policy.training.warnings),
        "model": model.name,
        "source_model": (model.source or model).name,
    }
    output = policy.network[0].fingerprint(policy.network[1]) if policy.network else None
    check_replaceable(path, POLICY.name)
    _keep_earlier(Path(path), policy.label)
    Trained(header, policy.arrays(), known.declared, known.arrays, output).save(path, POLICY)


def _keep_earlier(path: Path, label: str) -> None:
    """Training cannot always be repeated, and people's logs may need the policy that is about to be replaced."""
    header = {}
    with suppress(StorageError):
        header = read_archive(path, POLICY)[0]
    if header and header["label"] != label and header["training"]["sessions"]:
        kept = path.with_stem(f"{path.stem}.{header['label'][-12:]}")
        write_file(kept, POLICY.name, path.read_bytes())
        say(f"The policy that was in {path} is kept as {kept.name}.")
