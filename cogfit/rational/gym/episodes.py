"""Playing a Gymnasium task, and checking its environment before any long work."""

import warnings
from functools import cached_property
from numbers import Number
from typing import Any

import jax
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitWarning, ModelError, listed, suggestion
from cogfit.learning.ppo import Ppo
from cogfit.model.base import BaseModel
from cogfit.model.batching import RUN_ONCE, compiled_32
from cogfit.model.design_rules import DesignRules, exact_codes
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.model.spaces import Choice, Sequence, decoded
from cogfit.model.vectors import with_arrays, with_elements
from cogfit.rational.behaviour import Script, Strategy
from cogfit.rational.gym.choosing import OutsidePolicy
from cogfit.rational.gym.environments import MASK, Pool
from cogfit.rational.gym.practice import HostedPractice
from cogfit.rational.gym.stage import Ending, Stage, State, cast_of, options_of
from cogfit.rational.playing import Played, Steps, Survey, count_of, taken

DESIGNS = 8192
PILOT_EPISODES, PILOT_STEPS = 48, 64
STEPS_A_MEASUREMENT, FEWEST_EPISODES, MOST_EPISODES = 20_000, 128, 2048


class GymEpisodes:
    """The `Player` of a Gymnasium task."""

    library = "numpy"
    agreement = 0.99

    def __init__(self, task: Any, declared: BaseModel) -> None:
        self.task, self.declared = task, declared
        whole = {element: name for name, elements in declared.vectors.items() for element in elements}
        outcomes = tuple(dict.fromkeys(whole.get(name, name) for name in declared.outcomes))
        self.stage = Stage(Pool(task.make_env), task.max_steps, task.discount, outcomes)
        self.space = self.stage.pool.interface.space

    def survey(self, params: Params) -> Survey:
        """See `Player.survey`. Observations are scaled by what random actions meet."""
        ending, states = self.pilot(params)
        if not ending.masked.all() and any(MASK in state.info for state in states):
            raise ModelError(f"The environment's step gives info[{MASK!r}], so its reset must give that too.")
        seen = np.array([state.observation for state in states])
        centre, spread = seen.mean(axis=0), np.ptp(seen, axis=0)
        # A rare value must not become a huge one, and what never changed here may yet.
        scale = np.where(
            spread > 1e-6 * abs(centre), np.maximum(seen.std(axis=0), spread / 6), np.maximum(abs(centre), 1)
        )
        episodes = int(np.clip(STEPS_A_MEASUREMENT // ending.steps.mean(), FEWEST_EPISODES, MOST_EPISODES))
        return Survey(seen.shape[1], (centre, scale), bool(ending.masked.all()), episodes)

    def pilot(self, params: Params, reads_options: bool = True) -> tuple[Ending, list[State]]:
        """Return some episodes of random actions, after checking that they repeat, have outcomes and heed options."""
        people, designs = taken(params, slice(PILOT_EPISODES)), self.drawn_designs(PILOT_EPISODES, 0)
        script = Script.at_random(self.space.head, PILOT_EPISODES, PILOT_STEPS, np.random.default_rng(0))
        states: list[State] = []
        ending = self._play(script, people, 0, designs, states)
        self._check_outcomes(ending, states[-1].info)
        first = self._played(ending, designs, outcomes=True)

        def repeats(people: Params, designs: Columns) -> bool:
            again = self.sample(script, people, 0, designs, outcomes=True)
            pairs = zip(_consequences(first), _consequences(again), strict=True)
            return all(np.allclose(*pair, rtol=1e-9, atol=0, equal_nan=True) for pair in pairs)

        if not repeats(people, designs):
            raise ModelError(
                "The environment gave two answers for one seed, so a fit could not be repeated. Call "
                "super().reset(seed=seed) first in reset, draw from self.np_random, and keep nothing between episodes."
            )
        ignored = [name for name in self.declared.priors if repeats(_rolled(people, name), designs)]
        if not self.declared.allowed:
            varied = [name for name, codes in designs.items() if np.ptp(codes)]
            ignored += [name for name in varied if repeats(people, _rolled(designs, name))]
        if ignored and reads_options:
            warning = Diagnostic("option_ignored", names=ignored, episodes=PILOT_EPISODES)
            warnings.warn(warning, CogfitWarning, stacklevel=2)
        return ending, states

    def sample(
        self, behaviour: Any, params: Params, seed: int, designs: Columns | None = None, outcomes: bool = False
    ) -> Played:
        """See `Player.sample`."""
        designs = self.drawn_designs(count_of(params), seed) if designs is None else designs
        return self._played(self._play(behaviour, params, seed, designs), designs, outcomes)

    def follow(self, behaviour: Any, params: Params, seed: int, designs: Columns | None = None) -> tuple[Played, Steps]:
        """See `Player.follow`."""
        designs = self.drawn_designs(count_of(params), seed) if designs is None else designs
        states: list[State] = []
        ending = self._play(behaviour, params, seed, designs, states)
        return self._played(ending, designs, outcomes=False), self._steps(states)

    def practice(self, strategy: Strategy, settings: Ppo, seed: int) -> HostedPractice:
        """See `Player.practice`."""
        designs = options_of(self._as_given(self._designs), self.declared.vectors) or [{}]
        return HostedPractice(self.stage, designs, self.task.deadline, strategy, settings, seed)

    @cached_property
    def _designs(self) -> Columns:
        """Random designs that are allowed."""
        if not self.declared.designs:
            return {}
        rules = DesignRules.of(self.declared)
        return jax.device_get(compiled_32(lambda: rules.random(jax.random.key(0), DESIGNS), RUN_ONCE)())

    def drawn_designs(self, count: int, seed: int) -> Columns:
        """Return the codes of random designs that are allowed."""
        return taken(self._designs, np.random.default_rng([seed, 1]).integers(DESIGNS, size=count))

    def _as_given(self, designs: Columns) -> Columns:
        spaces = self.declared.designs
        values = {name: decoded(space, exact_codes(space, designs[name])) for name, space in spaces.items()}
        return with_arrays(self.declared.vectors, values)

    def _play(
        self, behaviour: Any, params: Params, seed: int, designs: Columns, states: list[State] | None = None
    ) -> Ending:
        cast = cast_of(params, self._as_given(designs), self.declared.vectors, np.random.default_rng([seed, 2]))
        return self.stage.play(
            behaviour if isinstance(behaviour, OutsidePolicy) else behaviour.in_numpy(), cast, states
        )

    def _played(self, ending: Ending, designs: Columns, outcomes: bool) -> Played:
        codes = self._outcome_codes(ending.infos) if outcomes else {}
        return Played(ending.returns, ending.steps, ending.cut, ending.observed, designs, codes, ending.memory)

    def _outcome_codes(self, infos: list[dict[str, Any]]) -> Columns:
        """An outcome that an episode lacks is NaN."""
        infos = [with_elements(self.declared.vectors, info) for info in infos]
        codes = {}
        for name, space in self.declared.outcomes.items():
            if isinstance(space, Sequence):
                continue
            labels = list(space.options) if isinstance(space, Choice) and space.labelled else []
            values: list[Any] = [info.get(name) for info in infos]
            try:
                numbers = [labels.index(value) if isinstance(value, str) else value for value in values]
                codes[name] = np.array([np.asarray(number, float).item() for number in numbers])
            except (TypeError, ValueError) as error:
                raise ModelError(f"The environment's info[{name!r}] must be {space}: {error}.") from error
        return codes

    def _check_outcomes(self, ending: Ending, example: dict[str, Any]) -> None:
        """Random actions may never finish, and an episode that was cut need not report."""
        for info in (info for info, cut in zip(ending.infos, ending.cut, strict=True) if not cut):
            if missing := [name for name in self.stage.outcomes if name not in info]:
                raise ModelError(
                    f"The info of an episode's last step must hold each outcome, but it lacks {listed(missing)}."
                    f"{suggestion(missing[0], map(str, example))} Return them from step, as in "
                    f"{{{missing[0]!r}: ...}}."
                )

    def _steps(self, states: list[State]) -> Steps:
        states = sorted(states, key=lambda state: (state.episode, state.step))
        none = np.full(self.space.head.size, np.nan)
        episode, step, observation, infos, actions, reward = zip(*states, strict=True)
        names = dict.fromkeys(name for info in infos for name, value in info.items() if _is_single(value))
        entries = {f"info.{name}": _column([info.get(name) for info in infos]) for name in names}
        action = np.array([none if taken is None else taken for taken in actions])
        return Steps(np.array(episode), np.array(step), np.array(observation), action, np.array(reward), entries)


def _consequences(played: Played) -> list[np.ndarray]:
    return [played.returns, played.steps, played.observed, *played.outcomes.values()]


def _rolled(batch: dict[str, Any], name: str) -> dict[str, Any]:
    """The batch, in which each episode has its neighbour's value of one name."""
    return batch | {name: np.roll(batch[name], 1, axis=0)}


def _is_single(value: Any) -> bool:
    return isinstance(value, Number | str | np.bool_)


def _column(values: list[Any]) -> np.ndarray:
    """Numbers, with NaN where there is none, or else labels."""
    values = [value if _is_single(value) else None for value in values]
    return np.array(values, object if any(isinstance(value, str) for value in values) else float)
