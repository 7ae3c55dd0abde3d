"""A study file: `cogfit.compare`'s arguments in TOML. Its paths are relative to the file."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cogfit
from cogfit.cli.loading import load_design_method, load_fitting_method, load_model, load_task
from cogfit.errors import CogfitError, listed, suggestion

PLAIN = (
    "trials",
    "participants",
    "seed",
    "seeds",
    "precision",
    "total_cost",
    "lapses",
    "at",
    "budgets",
    "contrastive",
    "behaviour",
)
VARIANTS = ("options", "priors", "fix")
PATH_SETTINGS = ("table", "bank", "trajectories")


def read_study(path: Path) -> dict[str, Any]:
    """The arguments of `cogfit.compare`, or if there is a `task`, of `cogfit.assist.compare`."""
    study = _parsed(path)
    if "task" in study:
        return _assisting(path, study)
    _check_keys(
        str(path),
        study,
        ["model", "contestants", "people", "reference", *PLAIN, *VARIANTS],
        ["model", "trials", "contestants"],
    )
    folder, found = path.parent, {name: study[name] for name in PLAIN if name in study}
    found["model"] = _model(folder, {name: study[name] for name in ("model", *VARIANTS) if name in study})
    _check_keys("contestants", study["contestants"], None)
    found["contestants"] = {
        name: _contestant(folder, found["model"], name, entry) for name, entry in study["contestants"].items()
    }
    if "reference" in study:
        found["reference"] = _method(folder, study["reference"], load_fitting_method)
    if "people" in study:
        people = study["people"]
        pilot = isinstance(people, str) and people.endswith(".nc")
        found["people"] = (
            folder / people if pilot else _model(folder, {"model": people} if isinstance(people, str) else people)
        )
    return found


def files_in(path: Path) -> list[Path]:
    """Return the study file, and every file that one of its values names."""
    files: list[Path] = [path]
    values: list[Any] = [_parsed(path)]
    while values:
        value = values.pop()
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and os.path.isfile(path.parent / value):
            files.append(path.parent / value)
    return files


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CogfitError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise CogfitError(f"{path} is not valid TOML: {error}.") from error


def _assisting(path: Path, study: dict[str, Any]) -> dict[str, Any]:
    plain = ["episodes", "seeds", "seed", "gaps"]
    _check_keys(str(path), study, ["task", "options", "conditions", "contestants", "repeated", *plain])
    name, options = _located(path.parent, study["task"]), study.get("options", {})
    conditions, contestants = study.get("conditions", {"": {}}), study.get("contestants")
    for where, table in (("options", options), ("conditions", conditions)):
        _check_keys(where, table, None)
    for condition, own in conditions.items():
        _check_keys(f"The condition {condition!r}", own, None)
    if isinstance(contestants, dict):
        contestants = {n: _with_paths(path.parent, it) if isinstance(it, dict) else it for n, it in contestants.items()}
    tasks = {condition: load_task(name, options | own) for condition, own in conditions.items()}
    if "repeated" in study:
        tasks = {condition: cogfit.assist.repeated(task, study["repeated"]) for condition, task in tasks.items()}
    return {"task": tasks, "contestants": contestants} | {key: study[key] for key in plain if key in study}


def _check_keys(where: str, table: object, known: list[str] | None, needed: list[str] | None = None) -> None:
    if not isinstance(table, dict):
        raise CogfitError(f"{where} must be a table of names and values, not {table!r}.")
    for key in table if known else ():
        if known and key not in known:
            raise CogfitError(f"{where} has the key {key!r}.{suggestion(key, known)} It takes: {listed(known, 20)}.")
    if missing := [key for key in needed or () if key not in table]:
        raise CogfitError(f"{where} needs {listed(missing)}, above any [heading].")


def _named(name: object) -> str:
    if not isinstance(name, str):
        raise CogfitError(f'A model or method is named in quotes, as "rasch" or "file.py:name", not {name!r}.')
    return name


def _located(folder: Path, name: object) -> str:
    named = _named(name)
    return str(folder / named) if ".py" in named else named


def _with_paths(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """A policy with no ending is the name of one that comes with the model."""
    texts = {name: it for name, it in settings.items() if isinstance(it, str)}
    paths = {n: it for n, it in texts.items() if n in PATH_SETTINGS or (n == "policy" and Path(it).suffix)}
    return settings | {name: str(folder / it) for name, it in paths.items()}


def _model(folder: Path, entry: Any) -> Any:
    _check_keys("A model", entry, ["model", *VARIANTS], ["model"])
    for name in VARIANTS:
        _check_keys(name, entry.get(name, {}), None)
    options, priors, fixed = (entry.get(name, {}) for name in VARIANTS)
    flags = [f"{name}={value!r}" for name, value in _with_paths(folder, options).items()]
    return load_model(
        _named(entry["model"]),
        flags,
        [f"{n}={it}" for n, it in priors.items()],
        [f"{n}={it!r}" for n, it in fixed.items()],
        folder=folder,
    )


def _method(folder: Path, entry: Any, load: Callable[[str, dict[str, Any]], Any]) -> Any:
    settings = dict(entry) if isinstance(entry, dict) else {"method": entry}
    _check_keys(f"The method {entry}", settings, None, ["method"])
    return load(_located(folder, settings.pop("method")), _with_paths(folder, settings))


def _contestant(folder: Path, model: Any, name: str, entry: Any) -> Any:
    if name in PLAIN and not isinstance(entry, str):
        raise CogfitError(f"{name} is under [contestants], so it counts as one. Move it above that heading.")
    if isinstance(entry, list) and len(entry) == 2:
        entry = dict(zip(("design", "inference"), entry, strict=True))
    elif not isinstance(entry, dict) or "method" in entry or "policy" in entry:
        entry = {"design": entry}
    _check_keys(f"The contestant {name!r}", entry, ["design", "inference"], ["design"])
    design = entry["design"]
    design = {"policy": design} if isinstance(design, str) and design.endswith(".cogfit") else design
    if isinstance(design, dict) and "policy" in design:
        _check_keys(f"The policy of {name!r}", design, ["policy"])
        design = cogfit.load(_with_paths(folder, design)["policy"], model)
    else:
        design = _method(folder, design, load_design_method)
    return (design, _method(folder, entry["inference"], load_fitting_method)) if "inference" in entry else design
