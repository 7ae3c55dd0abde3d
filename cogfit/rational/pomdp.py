"""`Pomdp`: any task that a person might learn, solved by one policy trained across the prior."""

import importlib.util
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
from numpyro.distributions import Distribution

from cogfit.errors import CogfitError, ModelError, suggestion
from cogfit.model.compiled import Model
from cogfit.model.priors import Params
from cogfit.model.spaces import Spaces
from cogfit.rational.action_space import ActionSpace
from cogfit.rational.episodes import Episodes
from cogfit.rational.policy import UserPolicy
from cogfit.rational.task import Task
from cogfit.storage.atomic import PathLike

if TYPE_CHECKING:
    from cogfit.rational.gym.task import GymnasiumTask


@dataclass(frozen=True, kw_only=True)
class Pomdp(Task):
    """A partially observable Markov decision process, as JAX functions of one episode. An episode is one trial.

    Attributes:
        reset: `f(key, params, design) -> state`, where a state is any nest of arrays.
        step: `f(key, state, action, params, design) -> (state, reward, done)`.
        observe: `f(state, params, design)`: what the person perceives, as an array of numbers near 1 in size. The
            design reaches the policy only through this, and so does the past unless there is a `memory`.
        outcome: `f(state, params, design) -> outcomes`: what the experimenter records at the end.
        actions: a `Choice`, `Integer`, `Binary` or bounded `Real`; or a `Vector`, list or dict of those, which are
            all chosen at each step.
        action_mask: `f(state, params, design)`: True for each option that may be taken now. For a list or dict of
            actions, a list or dict of such arrays. The person sees it.
        max_steps: the episode stops here, done or not.
        deadline: True if that limit is part of the task, so that nothing can be earned after it. False
            if it only cuts the simulation short, and the person acts as if they could go on.
        discount: the weight of the next step's value.
        decisive: True if the trained person always takes their best action, so that what remains of PPO's
            exploration cannot pass for noise in the person. By default they draw actions as in training.
        memory: True, or a number of units, for a recurrent policy that remembers the episode's observations and
            actions.
        priors, fixed, designs, outcomes, allowed, cost: as for `Model`.
        policy_inputs: the parameters that the best behaviour depends on. By default, all the free ones.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[..., Any]
    outcome: Callable[..., Any]
    actions: Any
    action_mask: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not ActionSpace(self.actions).head.counts and self.action_mask is not None:
            raise ModelError("action_mask needs a Choice, Integer or Binary among the actions.")

    @staticmethod
    def from_gymnasium(
        make_env: Callable[[], Any] | str,
        *,
        priors: Mapping[str, Distribution],
        outcomes: Spaces,
        designs: Spaces | None = None,
        **options: Any,
    ) -> "GymnasiumTask":
        """Make a task from a Gymnasium environment. It needs cogfit's `gymnasium` extra.

        cogfit calls `reset(seed=, options=)` with the person's parameters and the trial's design in `options`, and
        reads the outcomes from the `info` of the episode's last step. An action mask is read from
        `info["action_mask"]` or from the environment's `action_masks()`.

        Args:
            make_env: the environment's class, a function that makes a new one, or its registered id.
            priors, outcomes, designs: as for `Model`.
            options: `Pomdp`'s `fixed`, `allowed`, `cost`, `deadline`, `discount`, `decisive`, `memory` and
                `policy_inputs`; and `max_steps`, which is 1,000 unless the environment has a longer time limit.

        Returns:
            A task with `Pomdp`'s methods. Its `model` also takes a policy that was trained elsewhere, and its
            `check_port` compares it with a `Pomdp` that was written to match it.
        """
        if importlib.util.find_spec("gymnasium") is None:
            raise CogfitError("from_gymnasium needs Gymnasium. Run pip install gymnasium.")
        from cogfit.rational.gym.task import GymnasiumTask

        known = inspect.signature(GymnasiumTask).parameters
        for name in set(options) - set(known):
            advice = " Give a trained policy to the task's model()." if name == "policy" else suggestion(name, known)
            raise ModelError(f"from_gymnasium takes no argument {name!r}.{advice}")
        return GymnasiumTask.of(make_env, priors=priors, outcomes=outcomes, designs=designs or {}, **options)

    def model(self, policy: UserPolicy | PathLike | None = None, **declared: Any) -> Model:
        """Return the model of a person who does this task as well as it can be done.

        `policy` is a trained policy or its file. With none, one is trained on the default settings; if the
        file does not exist, one is trained and saved there. Other arguments go to `Model`.
        """
        trained = self._trained(policy)
        strategy, episodes = self._behaviour(trained), self.player()

        def simulator(key: jax.Array, params: Params, design: Params) -> Any:
            return self.outcome(episodes.play(strategy, key, params, design).episode.state, params, design)

        declared.setdefault("name", "pomdp")
        return Model(simulator, **self._declarations() | self._checked(trained, declared))

    def player(self) -> Episodes:
        """Return what plays the task as it is now. It is for cogfit's own use."""
        return Episodes(self, self._declared())

    def _declared(self, **declared: Any) -> Model:
        return Model(self.reset, **self._declarations() | declared)
