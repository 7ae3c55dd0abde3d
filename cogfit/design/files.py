"""A policy's file: arrays and JSON, with enough of the model's behaviour to know it again."""

from dataclasses import asdict, fields
from typing import Any

import jax
import numpy as np

from cogfit.design.analyst.method import Analyst
from cogfit.design.dad import Dad
from cogfit.design.fixed import Fixed, Random
from cogfit.design.greedy import Greedy
from cogfit.design.policy import DesignMethod, Policy, Training
from cogfit.design.rollout import fingerprint_output
from cogfit.errors import StorageError
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel, check_model
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import describe_prior
from cogfit.model.schedule import Schedule
from cogfit.storage.archive import Arrays, Format, read_archive, write_archive
from cogfit.storage.atomic import PathLike

POLICY = Format("policy", 1)
METHODS: dict[str, Any] = {method.__name__: method for method in (Analyst, Dad, Fixed, Greedy, Random)}
WITNESSES, BLACK_BOX_WITNESSES, WITNESS_TRIALS = 128, 8, 32


def save(policy: Policy, path: PathLike) -> None:
    """See `Policy.save`."""
    model, rng = policy.model, np.random.default_rng(0)
    designs = model.schedule(model.random_designs(min(policy.trials, WITNESS_TRIALS))).designs
    witness = {f"design/{name}": codes for name, codes in designs.items()}
    witness["points"] = model.priors.sample_points(
        rng, BLACK_BOX_WITNESSES if isinstance(model, BlackBox) else WITNESSES
    )
    witness["standardisation"] = np.array(model.priors.standardisation)
    witness |= _behaviour(model, witness, policy.trials)
    own = policy.arrays() | ({"output": fingerprint_output(*policy.network)} if policy.network else {})
    header = {
        "trials": policy.trials,
        "label": policy.label,
        "training": asdict(policy.training),
        "model": model.name,
        "declared": _declared(model),
        "jax": jax.__version__,
    }
    arrays = {f"own/{name}": array for name, array in own.items()} | {f"witness/{n}": a for n, a in witness.items()}
    write_archive(path, POLICY, header, arrays)


def load(path: PathLike, model: BaseModel, method: DesignMethod | None = None) -> Policy:
    """Read a saved policy, for the model that it was trained on. No code is ever run from the file.

    Args:
        method: the design method that made it, if that is not one of cogfit's.
    """
    check_model(model)
    header, arrays = read_archive(path, POLICY)
    training, own, witness = Training(**header["training"]), _part(arrays, "own/"), _part(arrays, "witness/")
    _check_declared(path, header, model)
    # Points must mean what they did in training, even if another JAX would standardise them a little differently.
    model = model.with_priors()
    model.priors.standardisation = tuple(witness["standardisation"])
    _check_behaviour(path, header, model, witness)
    chosen: Any = method or _built_in(path, training)
    if type(chosen).__name__ != training.method:
        raise StorageError(f"{path} holds a policy made by {training.method}, not by {type(chosen).__name__}.")
    if own and not hasattr(chosen, "restore"):
        raise StorageError(f"{training.method} needs a restore(model, trials, arrays) to take back what it saved.")
    trials = header["trials"]
    policy = (
        chosen.restore(model, trials, own) if own else chosen.train(model, trials, Run(training.seed, verbose=False))
    )
    policy.training, policy.label = training, header["label"]
    return policy


def _built_in(path: PathLike, training: Training) -> Any:
    if training.method not in METHODS:
        raise StorageError(
            f"{path} was made by {training.method}, which is not part of cogfit, and a file never causes code to "
            f"run. Name the method: cogfit.load(path, model, {training.method}(...))."
        )
    kind = METHODS[training.method]
    return kind(**{item.name: training.settings[item.name] for item in fields(kind) if item.name in training.settings})


def _declared(model: BaseModel) -> dict[str, str]:
    found = {f"the prior of {name}": describe_prior(prior) for name, prior in model.priors.items()}
    found |= {f"the fixed value of {name}": str(value.tolist()) for name, value in model.fixed.items()}
    for role, spaces in (("design", model.designs), ("outcome", model.outcomes)):
        for name, space in spaces.items():
            found[f"the {role} {name}"] = str(space) + " on a log scale" * getattr(space, "log", False)
            found[f"the list of {name}"] = str([getattr(space, it, None) for it in ("options", "features")])
    found["the order of names"] = str([list(names) for names in (model.priors, model.designs, model.outcomes)])
    return found | {"what is exchangeable": str(model.exchangeable), "what resets the state": str(model.reset_on)}


def _check_declared(path: PathLike, header: dict[str, Any], model: BaseModel) -> None:
    then, now = header["declared"], _declared(model)
    for part in then | now:
        if then.get(part) != now.get(part):
            raise StorageError(
                f"{path} is for another model, {header['model']}: there {part} is {then.get(part, 'absent')[:200]}, "
                f"and in the model given it is {now.get(part, 'absent')[:200]}. Train a policy for this model."
            )


def _behaviour(model: BaseModel, witness: Arrays, trials: int) -> Arrays:
    """What the model makes of the witnesses: their prior density, outcomes, and any likelihood."""
    points, schedule = witness["points"], Schedule.of(_part(witness, "design/"), min(trials, WITNESS_TRIALS))
    params = model.priors.from_points(points)
    if isinstance(model, BlackBox):
        results = [model.call(schedule, 0)(model.values(params, row), row) for row in range(len(points))]
        failed = np.full(schedule.trials, np.nan)
        outcomes = {n: np.stack([failed if isinstance(it, str) else it[n] for it in results]) for n in model.outcomes}
    else:
        outcomes = model.run(params, schedule, 0, np.arange(len(points)))
    found = {"exact/prior": model.priors.log_density(points)}
    found |= {f"outcome/{name}": codes.astype(np.float32) for name, codes in outcomes.items()}
    if model.log_likelihood and not isinstance(model, BlackBox):
        first = {name: witness.get(f"outcome/{name}", codes)[0].astype(codes.dtype) for name, codes in outcomes.items()}
        found["exact/likelihood"] = model.score(params, schedule, first).astype(np.float32)
    return found


def _check_behaviour(path: PathLike, header: dict[str, Any], model: BaseModel, witness: Arrays) -> None:
    for name, now in _behaviour(model, witness, header["trials"]).items():
        then = witness.get(name, now)
        if name == "exact/likelihood" and header["training"]["method"] == "Analyst":
            continue
        # Rounding differs between processors, and now and then it tips a draw.
        same = (
            now.shape == then.shape
            and np.isclose(now, then, rtol=1e-4, atol=1e-6 * np.nanmedian(abs(then)), equal_nan=True).mean() >= 0.998
        )
        if not same and name.startswith("outcome/") and header["jax"] != jax.__version__ and now.shape == then.shape:
            # Another JAX may draw other random numbers, so only the averages can be compared.
            gaps = np.nanmean(now - then, axis=1)
            same = abs(np.nanmean(gaps)) <= 5 * np.nanstd(gaps) / np.sqrt(len(gaps))
        if not same:
            what = "simulator" if name.startswith("outcome/") else name.removeprefix("exact/")
            raise StorageError(
                f"{path} is for another model, or {header['model']} has changed since: its {what} gives other "
                "values for the same people. Train a new policy."
            )


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
