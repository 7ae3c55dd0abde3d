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
from cogfit.errors import CogfitError, cause, listed, suggestion

METHODS = {
    "exact": ("Exact", {}),
    "bolfi": ("Bolfi", {}),
    "bolfi-discrepancy": ("Bolfi", {"surrogate": "discrepancy"}),
    "bolfi-likelihood": ("Bolfi", {"surrogate": "likelihood"}),
    "smc-abc": ("SmcAbc", {}),
}


def load_model(name: str, options: Sequence[str] = (), priors: Sequence[str] = (), fixed: Sequence[str] = ()) -> Any:
    """A model, with the `--option`, `--prior` and `--fix` flags applied."""
    from cogfit.model.base import BaseModel

    found = _from_file(name) if ".py" in name else _built_in("model", name, cogfit.catalog.MODELS)
    given = arguments.values("--option", options)
    if given and not callable(found):
        raise CogfitError(f"{name} is a finished model, so it takes no --option. Only a function that makes one does.")
    model = _called(name, found, given) if callable(found) else found
    if not isinstance(model, BaseModel):
        raise CogfitError(f"{name} is a {type(model).__name__}, not a cogfit.Model or cogfit.BlackBox.")
    new = {key: arguments.prior(text) for key, text in arguments.pairs("--prior", priors).items()}
    held = arguments.values("--fix", fixed)
    if both := set(new) & set(held):
        raise CogfitError(f"{listed(sorted(both))} cannot have both --prior and --fix.")
    for key, prior in new.items():
        shape = model.priors.shapes.get(key, ())
        new[key] = prior.expand(shape) if shape and not prior.shape() else prior
    model = model.with_priors(new) if new else model
    return model.fix(held) if held else model


def load_method(name: str, budget: int | None) -> Any:
    """A fitting method, with the budget if one is given."""
    if ".py" in name:
        found, settings = _from_file(name), {}
    else:
        kind, settings = _built_in("method", name, METHODS)
        found = getattr(cogfit, kind)
    finished = not isinstance(found, type) and isinstance(found, cogfit.FittingMethod)
    if budget is not None and (finished or (callable(found) and "budget" not in inspect.signature(found).parameters)):
        raise CogfitError(f"{name} takes no --budget.")
    method = (
        found
        if finished or not callable(found)
        else _called(name, found, settings | ({} if budget is None else {"budget": budget}))
    )
    if not isinstance(method, cogfit.FittingMethod):
        raise CogfitError(f"{name} is not a fitting method: it has no fit(model, data, run).")
    return method


def _built_in(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    def letters(text: str) -> str:
        return text.casefold().replace("-", "").replace("_", "")

    for key, value in known.items():
        if letters(key) == letters(name):
            return value
    raise CogfitError(
        f"There is no built-in {kind} {name!r}.{suggestion(name, known)} Choose from {listed(known)}, or give "
        "your own as file.py:name."
    )


def _from_file(reference: str) -> Any:
    file, colon, name = reference.rpartition(":")
    if not colon or not file.endswith(".py"):
        raise CogfitError(f"Say what to take from {reference}, as in {reference.rstrip(':')}:model.")
    if not Path(file).is_file():
        raise CogfitError(f"There is no file {file}.")
    names = _run(Path(file).resolve())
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
