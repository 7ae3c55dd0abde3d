"""`train` and `load`, for both kinds of task."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from cogfit import __version__
from cogfit.assist import files, helper, teammate
from cogfit.assist.game import Game, Partners
from cogfit.assist.helping import HelpTask
from cogfit.assist.population import Population, self_play
from cogfit.assist.runs import running
from cogfit.assist.trajectories import Trajectories, read_trajectories, record
from cogfit.data.tables import Source
from cogfit.errors import CogfitError, listed, suggestion
from cogfit.learning.networks import to_arrays
from cogfit.learning.ppo import Ppo
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import Checkpoint, fingerprint, journal

RECORDED_STEPS = 400_000


def methods(task: Any) -> tuple[str, ...]:
    """The methods that can be trained on a task."""
    if not isinstance(task, HelpTask | Game):
        raise CogfitError(f"A task is a cogfit.assist.HelpTask or Game, not a {type(task).__name__}.")
    return helper.METHODS if isinstance(task, HelpTask) else teammate.METHODS


def train(
    task: HelpTask | Game,
    method: str | None = None,
    settings: Ppo | None = None,
    *,
    trajectories: Source | Trajectories | None = None,
    columns: Mapping[str, str] | None = None,
    partners: Partners | Population | None = None,
    seed: int = 0,
    checkpoint: Checkpoint = True,
    verbose: bool = True,
) -> Any:
    """Train a `Helper` for a `HelpTask`, or a `Teammate` for a `Game`.

    Args:
        method: for a helper "actions" (the default), "goals", "end-to-end", "no-inference" or "told". For a
            teammate "conditioned" (the default) or "recurrent".
        settings: PPO's, in place of the task's own.
        trajectories: the table that "actions" and "goals" are pre-trained on. Without it, agents are simulated.
        columns: the table's name for any column that it names otherwise, as `{"agent": "user_id"}`.
        partners: in place of the game's own. If there are neither, self-play makes them.

    Returns:
        The trained `Helper` or `Teammate`.
    """
    known, settings = methods(task), settings or task.settings
    method = method or ("actions" if isinstance(task, HelpTask) else "conditioned")
    if method not in known:
        raise CogfitError(f"There is no method {method!r}.{suggestion(method, known)} Choose from {listed(known)}.")
    if (trajectories is not None and method not in helper.PRETRAINED) or (columns and trajectories is None):
        raise CogfitError("Only the methods 'actions' and 'goals' read trajectories, and columns is for their table.")
    if partners is not None and not (isinstance(task, Game) and isinstance(partners, Partners | Population)):
        raise CogfitError("partners is for a Game, and is a cogfit.assist.Partners or what self_play returns.")
    if isinstance(task, Game):
        if isinstance(partners, Partners):
            replace(task, partners=partners)  # A game checks its partners.
        if isinstance(partners, Population) and partners.task.identity != task.identity:
            raise CogfitError("These partners come from self-play of another game.")
        with journal(checkpoint, fingerprint(task.identity, task.self_play, seed, __version__)) as kept:
            met = partners or task.partners
            if met is None:
                play = partial(self_play, task, seed=seed, checkpoint=checkpoint, verbose=verbose)
                met = Population.restored(task, kept.remember("partners", lambda: play().arrays()))
            identity = to_arrays(met.weights) if isinstance(met, Population) else partners and task.identity_with(met)
            with running(task, method, settings, seed, checkpoint, verbose, identity) as run:
                return teammate.train_teammate(task, method, met, run)
    recorded = trajectories if isinstance(trajectories, Trajectories) else None
    if method in helper.PRETRAINED and recorded is None:
        agents = RECORDED_STEPS // (2 * task.episodes * task.steps)
        table: Any = record(task, agents, seed=seed) if trajectories is None else trajectories
        recorded = read_trajectories(task, table, method == "goals", columns)
    with running(task, method, settings, seed, checkpoint, verbose, recorded and vars(recorded)) as run:
        return helper.train_helper(task, method, recorded, run)


def load(path: PathLike, task: HelpTask | Game) -> Any:
    """Return a saved `Helper`, `Teammate` or `Population`.

    It is refused if the task is not the one it was trained for.
    """
    kind = helper.Helper if methods(task) == helper.METHODS else teammate.Teammate
    return files.read(path, task, dict.fromkeys(methods(task), kind) | {"self-play": Population})
