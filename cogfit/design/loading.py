"""`load`: opening a saved policy, estimator or likelihood."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from cogfit.design.analyst.method import Analyst
from cogfit.design.base import Training
from cogfit.design.blocks import block_labels, blocks_in
from cogfit.design.dad import Dad
from cogfit.design.fixed import Fixed, Random
from cogfit.design.greedy import Greedy
from cogfit.design.policy import DesignMethod, Policy
from cogfit.design.random_analyst import RandomAnalyst
from cogfit.diagnostics.stored import training_in
from cogfit.errors import StorageError, listed
from cogfit.inference.amortised import estimator
from cogfit.inference.learned import model as learned
from cogfit.inference.practice import files
from cogfit.inference.protocol import Run
from cogfit.learning.encoding import rescaled
from cogfit.model.base import BaseModel, check_model
from cogfit.model.fingerprint import Fingerprint, with_leaks
from cogfit.model.settings import settings_of
from cogfit.storage.archive import Format, format_name
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import fingerprint
from cogfit.storage.trained import ESTIMATOR, LIKELIHOOD, POLICY, Trained

NETWORKS: dict[Format, files.Restore] = {ESTIMATOR: estimator.restored, LIKELIHOOD: learned.restored}
METHODS: dict[str, Any] = {method.__name__: method for method in (Analyst, Dad, Fixed, Greedy, Random, RandomAnalyst)}


class OtherModelError(StorageError):
    """A policy that was trained on another model. `reason` says how they differ, without the advice."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.reason}. Train a policy for this one."


def load(path: PathLike, model: BaseModel, method: DesignMethod | None = None) -> Any:
    """Read a policy, an estimator or a learned likelihood, for the model that it was trained on.

    No code is ever run from the file.

    Args:
        path: the file, or the name of a policy that comes with the model, such as `"analyst"`.
        method: the design method that made it, if that is not one of cogfit's.

    Returns:
        A `Policy`, an `Estimator` or a `LearnedModel`, whichever the file holds.

    Example:
        >>> policy = cogfit.load("analyst", cogfit.catalog.gaze_pointing())
        >>> policy.adaptive
        True
    """
    check_model(model)
    for kind, restore in NETWORKS.items() if path not in model.policies else ():
        if format_name(path) == kind.name:
            return files.load(path, kind, restore, model)
    if model.policies and path not in model.policies and not Path(path).exists():
        raise StorageError(f"There is no file {path}. These policies come with the model: {listed(model.policies)}.")
    stored = Trained.load(model.policies.get(path, path) if isinstance(path, str) else path, POLICY)
    header, known = stored.header, Fingerprint.restored(stored.declared, stored.replay)
    training, trials = Training(**training_in(header)), header["trials"]
    own = stored.own if stored.output is None else stored.own | {"output": stored.output}
    model = model.with_options(known.options)
    difference, original = known.difference(model), None
    if difference and model.conversion and _is_analyst(method, training):
        original, factors = model.conversion
        difference = known.difference(original)
        if not difference:
            own["scaling"] = rescaled(model, own["scaling"], factors)
            header["label"] = f"{training.method} {fingerprint(header['label'], factors)[:12]}"
    if difference:
        raise OtherModelError(f"{path} is for another model, {header['model']}: {difference}")
    chosen: Any = method or _built_in(path, training)
    if type(chosen).__name__ != training.method or (method and not own and settings_of(chosen) != training.settings):
        raise StorageError(
            f"{path} holds a policy made by {training.method} with {training.settings}, not by "
            f"{type(chosen).__name__} with {settings_of(chosen)}."
        )
    if own and not hasattr(chosen, "restore"):
        raise StorageError(f"{training.method} needs a restore(model, trials, arrays) to take back what it saved.")
    known.say_if_cut_short(path, model, trials)
    as_then, run = known.as_then(model), Run(training.seed, verbose=False)
    # Only a network needs the scale that it was trained on, if that is not the prior's own.
    model = model if as_then.priors.leaky and stored.output is None else as_then
    policy = chosen.restore(model, trials, own) if own else chosen.train(model, trials, run)
    policy.training, policy.label = training, header["label"]
    if (blocks := block_labels(model, trials, blocks_in(chosen, training.settings))) is not None:
        policy.blocks = blocks
    training.warnings = with_leaks(training.warnings, model)
    if policy.network or training.sessions:
        policy.trained_on = original or model, known
    return policy


def on_model(policy: Policy, model: BaseModel) -> Policy:
    """Return one of cogfit's own policies made again, with its label, for a variant of its model."""
    method, arrays = _built_in(policy.label, policy.training), policy.arrays()
    if policy.network:
        arrays["output"] = policy.network[0].fingerprint(policy.network[1])
    run = Run(policy.training.seed, verbose=False)
    other = method.restore(model, policy.trials, arrays) if arrays else method.train(model, policy.trials, run)
    other.training, other.label, other.trained_on = policy.training, policy.label, policy.trained_on
    return other


def _is_analyst(method: DesignMethod | None, training: Training) -> bool:
    """An Analyst sees its trials only once they are standardised, so it serves a model in other units too."""
    maker = type(method) if method else METHODS.get(training.method, object)
    return issubclass(maker, Analyst | RandomAnalyst)


def _built_in(path: PathLike, training: Training) -> Any:
    if training.method not in METHODS:
        raise StorageError(
            f"{path} was made by {training.method}, which is not part of cogfit, and a file never causes code to "
            f"run. Name the method: cogfit.load(path, model, {training.method}(...))."
        )
    kind = METHODS[training.method]
    return kind(**{item.name: training.settings[item.name] for item in fields(kind) if item.name in training.settings})
