"""What training and checking need of a task, whether it is written in JAX or as a Gymnasium environment."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from cogfit.learning.ppo import Learner, Ppo
from cogfit.model.base import BaseModel
from cogfit.model.priors import Params
from cogfit.model.schedule import Columns
from cogfit.rational.action_space import ActionSpace
from cogfit.rational.behaviour import Scaling, Strategy


class Played(NamedTuple):
    """Whole episodes. Every array has a first axis of episodes.

    Attributes:
        returns: the discounted sum of rewards.
        cut: whether a step limit ended it.
        observed: one number that changes with the observations.
        designs: their codes.
        outcomes: the codes of those that are one number each. A Gymnasium task gives them only if asked.
        memory: the behaviour's, at the end.
    """

    returns: np.ndarray
    steps: np.ndarray
    cut: np.ndarray
    observed: np.ndarray
    designs: Columns
    outcomes: Columns
    memory: np.ndarray


class Steps(NamedTuple):
    """Every state of some episodes, with a first axis of states. Episodes follow one another.

    Attributes:
        action, reward: what was done in the state, and what that earned. They are NaN in an episode's last state.
        state: whatever else is known of it, by name.
    """

    episode: np.ndarray
    step: np.ndarray
    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    state: Columns


class Survey(NamedTuple):
    """What is learned of a task before training.

    Attributes:
        observations: how many numbers the person observes.
        scaling: their centres and scales, unless the task keeps them near 1 itself.
        masked: whether there is an action mask.
        episodes: how many can be afforded for one measurement.
    """

    observations: int
    scaling: Scaling | None
    masked: bool
    episodes: int


class Practice(Protocol):
    """PPO's iterations on a task. Each episode's person is one of `people`, whose arrays have a first axis of them."""

    def begin(self, learner: Learner, people: Params) -> Learner:
        """Return the learner with a new episode in every environment."""

    def step(self, learner: Learner, people: Params, iteration: int, remaining: float) -> tuple[Learner, Any, Any, Any]:
        """Return the learner after one iteration, the loss, each step's reward, and whether it ended an episode."""


class Player(Protocol):
    """Plays a task, with its answers checked and its mistakes explained. It may keep compiled code, so make one for
    each of a user's calls.

    `params` has one person for each episode, with the fixed parameters too. `designs` are codes, and are drawn at
    random if there are none. A `behaviour` is a `Strategy` or a `Script`, or a Gymnasium task's outside policy.

    Attributes:
        declared: a model with the task's priors, designs and outcomes.
        library: the name of the library that gives the random numbers.
        agreement: the share of a replay that goes exactly as it did, whatever the processor.
    """

    task: Any
    declared: BaseModel
    space: ActionSpace
    library: str
    agreement: float

    def survey(self, params: Params) -> Survey:
        """Return what training must know, or refuse a task that cannot be trained on."""

    def sample(
        self, behaviour: Any, params: Params, seed: int, designs: Columns | None = None, outcomes: bool = False
    ) -> Played:
        """Return how an episode of each person went."""

    def follow(self, behaviour: Any, params: Params, seed: int, designs: Columns | None = None) -> tuple[Played, Steps]:
        """Return the same, with every step."""

    def practice(self, strategy: Strategy, settings: Ppo, seed: int) -> Practice:
        """Return PPO's iterations, for actors whose inputs are made as this strategy's are."""


def count_of(params: Params) -> int:
    """Return how many people a batch has."""
    return len(next(iter(params.values())))


def repeated(params: Params, count: int) -> Params:
    """Return one person as a batch."""
    return {name: np.broadcast_to(value, (count, *np.shape(value))) for name, value in params.items()}


def taken(batch: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Return some rows of a batch of people or designs."""
    return {name: values[rows] for name, values in batch.items()}


def drawn_people(model: BaseModel, count: int, rng: np.random.Generator) -> Params:
    """Return people from the prior, with the fixed parameters too."""
    return model.priors.sample(rng, count) | repeated(model.fixed, count)
