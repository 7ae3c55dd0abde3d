"""Finding a model or a method by its built-in name, or as `file.py:name`."""

import inspect
import runpy
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli import arguments
from cogfit.cli.members import members_named
from cogfit.errors import CogfitError, StorageError, cause, listed, suggestion

FITTING_METHODS = {
    "exact": ("Exact", {}),
    "group": ("Group", {}),
    "amortised": ("Amortised", {}),
    "bolfi": ("Bolfi", {}),
    "bolfi-discrepancy": ("Bolfi", {"surrogate": "discrepancy"}),
    "bolfi-likelihood": ("Bolfi", {"surrogate": "likelihood"}),
    "pretrained": ("Pretrained", {}),
    "snl": ("Snl", {}),
    "smc-abc": ("SmcAbc", {}),
}
DESIGN_METHODS: dict[str, Any] = {name.lower(): (name, {}) for name in ("Analyst", "Greedy", "Dad", "Fixed", "Random")}
DESIGN_METHODS["random-analyst"] = "RandomAnalyst", {}


def load_model(
    name: str,
    options: Sequence[str] = (),
    priors: Sequence[str] = (),
    fixed: Sequence[str] = (),
    likelihood: Path | None = None,
    folder: Path = Path(),
) -> Any:
    """A model, with the `--option`, `--prior`, `--fix` and `--likelihood` flags applied. Files are in `folder`."""
    from cogfit.model.base import BaseModel

    if members := members_named(name, folder):
        found = cogfit.one_of({label: load_model(*member, folder=folder) for label, member in members.items()})
    else:
        found = _from_file(name, folder) if ".py" in name else built_in("model", name, cogfit.catalog.MODELS)
    model = _made(name, found, arguments.values("--option", options), "model", "--option")
    if not isinstance(model, BaseModel):
        raise CogfitError(f"{name} is a {type(model).__name__}, not a cogfit.Model or cogfit.BlackBox.")
    new = {key: arguments.prior(text) for key, text in arguments.pairs("--prior", priors).items()}
    held = arguments.values("--fix", fixed)
    if both := set(new) & set(held):
        raise CogfitError(f"{listed(sorted(both))} cannot have both --prior and --fix.")
    for key, prior in new.items():
        shape = model.priors.shapes.get(key, ())
        new[key] = prior.expand(shape) if shape and not prior.shape() else prior

    def changed(model: Any) -> Any:
        model = model.with_priors(new) if new else model
        return model.fix(held) if held else model

    if likelihood is None:
        return changed(model)
    # The likelihood was learned either with these flags, or over the model's own priors, which then hold them.
    try:
        return load_trained(likelihood, changed(model), "LearnedModel")
    except StorageError:
        if not (new or held):
            raise
    return changed(load_trained(likelihood, model, "LearnedModel"))


def load_task(name: str, options: Mapping[str, Any]) -> Any:
    """A task of `cogfit.assist`, made with these options."""
    known = {"shortcut": "shortcut", "matrix-game": "matrix_game", "subgoals": "subgoals"}
    found = _from_file(name) if ".py" in name else getattr(cogfit.assist, built_in("task", name, known))
    return _made(name, found, options, "task", "options")


def _made(name: str, found: Any, options: Mapping[str, Any], kind: str, flag: str) -> Any:
    if options and not callable(found):
        raise CogfitError(f"{name} is a finished {kind}, so it takes no {flag}. Only a function that makes one does.")
    return _called(name, found, options) if callable(found) else found


def load_trained(path: Path | str, model: Any, kind: str) -> Any:
    """A saved `Policy`, `Estimator` or `LearnedModel`."""
    found = cogfit.load(path, model)
    if not isinstance(found, getattr(cogfit, kind)):
        flags = {"Policy": "--policy", "Estimator": "--method", "LearnedModel": "--likelihood"}
        right = next(flag for name, flag in flags.items() if isinstance(found, getattr(cogfit, name)))
        raise CogfitError(f"{path} is not for {flags[kind]}, but for {right}.")
    return found


def load_fitting_method(name: str, settings: Mapping[str, Any]) -> Any:
    """A fitting method with these settings."""
    return _method(
        name, settings, FITTING_METHODS, cogfit.FittingMethod, "a fitting method: it has no fit(model, data, run)"
    )


def load_design_method(name: str, settings: Mapping[str, Any]) -> Any:
    """A design method with these settings."""
    return _method(
        name, settings, DESIGN_METHODS, cogfit.DesignMethod, "a design method: it has no train(model, trials, run)"
    )


def _method(name: str, settings: Mapping[str, Any], known: Mapping[str, Any], protocol: Any, wanted: str) -> Any:
    if ".py" in name:
        found, preset = _from_file(name), {}
    else:
        kind, preset = built_in("method", name, known)
        found = getattr(cogfit, kind)
    finished = not callable(found) or (not isinstance(found, type) and isinstance(found, protocol))
    taken = {} if finished else inspect.signature(found).parameters
    for setting in settings:
        if setting not in taken:
            what = "--budget" if setting == "budget" else f"setting {setting!r}"
            raise CogfitError(f"{name} takes no {what}.{suggestion(setting, taken)} Its settings: {listed(taken)}.")
    method = found if finished else _called(name, found, preset | dict(settings))
    if not isinstance(method, protocol):
        raise CogfitError(f"{name} is not {wanted}.")
    return method


def built_in(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    """What a name stands for, whatever its case and hyphens."""

    def letters(text: str) -> str:
        return text.casefold().replace("-", "").replace("_", "")

    for key in known:
        if letters(key) == letters(name):
            return known[key]
    raise CogfitError(
        f"There is no built-in {kind} {name!r}.{suggestion(name, known)} Choose from {listed(known)}, or give "
        "your own as file.py:name."
    )


def _from_file(reference: str, folder: Path = Path()) -> Any:
    file, colon, name = reference.rpartition(":")
    if not colon or not file.endswith(".py"):
        raise CogfitError(f"Say what to take from {reference}, as in {reference.rstrip(':')}:model.")
    if not (folder / file).is_file():
        raise CogfitError(f"There is no file {folder / file}.")
    names = _run((folder / file).resolve())
    if name not in names:
        raise CogfitError(f"{file} defines no {name!r}.{suggestion(name, names)}")
    return names[name]


@cache
def _run(path: Path) -> dict[str, Any]:
    # As when Python runs a script, the file can import its neighbours.
    sys.path.insert(0, str(path.parent))
    try:
        return runpy.run_path(str(path))
    except CogfitError:
        raise
    except Exception as error:
        raise CogfitError(f"{path.name} failed to load: {cause(error)}.") from error


def _called(name: str, function: Any, options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters
    try:
        inspect.signature(function).bind(**options)
    except TypeError as error:
        raise CogfitError(f"Cannot make {name}: {error}. It takes: {listed(parameters)}.") from error
    try:
        return function(**options)
    except CogfitError:
        raise
    except Exception as error:
        raise CogfitError(f"Cannot make {name}: {cause(error)}.") from error
