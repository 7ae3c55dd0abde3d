"""`UserPolicy`: the behaviour of every person in a prior, as one network, and its file."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.errors import CogfitWarning, ModelError, StorageError, listed
from cogfit.learning import loop, ppo
from cogfit.learning.actions import Actions, Continuous, Discrete
from cogfit.learning.encoding import centre_and_scale
from cogfit.learning.networks import Perceptron, from_arrays, to_arrays
from cogfit.model.batching import compiled_32, same_random_numbers
from cogfit.model.priors import Params
from cogfit.model.trained import TrainedRange, covered
from cogfit.progress import say
from cogfit.rational.episodes import AcrossThePrior, Episodes
from cogfit.storage.archive import Arrays, part_of
from cogfit.storage.atomic import PathLike
from cogfit.storage.checkpoint import Checkpoint, fingerprint
from cogfit.storage.trained import USER_POLICY, Trained, check_output

TRAINING_PEOPLE = 2**16
STORED_EPISODES = 2048


@dataclass(frozen=True, eq=False)
class UserPolicy:
    """A policy from `Pomdp.train`. It acts by sampling, as it did in training, unless the task is `decisive`.

    `replay` holds some people and how their episodes went when training ended. Playing them again shows
    whether a task is still the one that the policy was trained for.
    """

    network: Perceptron
    actions: Actions
    scaling: dict[str, tuple[Any, Any]]
    trained_range: TrainedRange
    replay: Arrays
    training: dict[str, Any]

    @classmethod
    def train(
        cls, episodes: Episodes, settings: ppo.Ppo, seed: int, checkpoint: Checkpoint, verbose: bool
    ) -> "UserPolicy":
        """Return a trained policy; see `Pomdp.train`."""
        model, task = episodes.declared, episodes.task
        people = model.priors.sample(np.random.default_rng(seed), TRAINING_PEOPLE)
        people |= {name: np.broadcast_to(v, (TRAINING_PEOPLE, *v.shape)) for name, v in model.fixed.items()}
        relevant = list(people if task.policy_inputs is None else task.policy_inputs)
        scaling = {name: centre_and_scale(people[name]) for name in relevant if name in model.priors}
        limits: dict[str, Any] = {n: tuple(covered(episodes.declared.priors, n, people[n], 0.05)) for n in relevant}
        limits |= {name: (space.low, space.high) for name, space in model.designs.items()}
        sample = {name: values[:STORED_EPISODES].astype(np.float32) for name, values in people.items()}
        training = {"settings": asdict(settings), "seed": seed, "discount": task.discount, "deadline": task.deadline}

        with jax.enable_x64(False):
            environment = AcrossThePrior(episodes, people, TRAINING_PEOPLE, lambda *seen: _inputs(scaling, *seen))
            learner, step = ppo.prepare(environment, settings, seed)
            policy = cls(learner.actor, episodes.actions, scaling, TrainedRange(limits), {}, training)
            before = episodes.sample(policy.act, sample, STORED_EPISODES, 0)
            if not np.isfinite(list(before.values())).all():
                raise ModelError("The task gave a reward or an observation that is NaN or infinite.")
            identity = fingerprint(before, sample, training, list(scaling))
            learner, history = loop.train(
                learner,
                step,
                settings.iterations,
                identity=identity,
                checkpoint=checkpoint,
                label="Training the user policy",
                verbose=verbose,
            )
        training |= {"decisive": task.decisive}
        policy = replace(policy, network=learner.actor, training=training)
        after = episodes.sample(policy.act, sample, STORED_EPISODES, 0)
        _judge(before["return"], after["return"], verbose)
        replay = {f"person/{n}": v for n, v in sample.items()} | {f"episode/{n}": v for n, v in after.items()}
        curve = [
            float(np.mean([row["return"] for row in part]))
            for part in np.array_split(np.array(history), min(50, len(history)))
        ]
        return replace(policy, replay=replay, training=training | {"jax": jax.__version__, "returns": curve})

    def act(self, key: jax.Array, observation: jax.Array, params: Params) -> jax.Array:
        """Return an action drawn for a person with these parameters."""
        inputs = _inputs(self.scaling, observation, params)
        if len(inputs) != self._sizes[0]:
            raise StorageError("This policy was trained for another task: the observation has changed size.")
        output, actions = self.network(inputs), self.actions
        return actions.applied(actions.likeliest(output) if self.decisive else actions.sample(key, output))

    @property
    def decisive(self) -> bool:
        """Whether it always takes its likeliest action."""
        return self.training.get("decisive", False)

    def check(self, episodes: Episodes) -> None:
        """Refuse a task other than the one trained on."""
        people, then = part_of(self.replay, "person/"), part_of(self.replay, "episode/")
        model, task = episodes.declared, episodes.task
        if set(people) != {*model.priors, *model.fixed}:
            raise StorageError(f"This policy was trained for another task, with parameters {listed(people)}.")
        rules = task.discount, task.deadline, task.decisive, episodes.actions
        if rules != (self.training["discount"], self.training["deadline"], self.decisive, self.actions):
            raise StorageError(
                "This policy was trained for another task: the actions, discount, deadline or decisive differ."
            )
        now = episodes.sample(self.act, people, STORED_EPISODES, 0)
        for name, earlier in then.items():
            if same_random_numbers(self.training["jax"]):
                # Rounding differs between processors, and now and then it tips an action.
                same = np.isclose(now[name], earlier, rtol=1e-3, atol=1e-3 * earlier.std()).mean() > 0.95
            else:
                # Another JAX may draw other random numbers, so only the averages can be compared.
                error = np.sqrt((now[name].var() + earlier.var()) / STORED_EPISODES)
                same = abs(now[name].mean() - earlier.mean()) <= 5 * error + 1e-4 * abs(earlier.mean())
            if not same:
                raise StorageError(
                    "The task has changed since this policy was trained: the same people's episodes now go "
                    "differently. Train a new policy, or delete the file to have one trained."
                )

    def save(self, path: PathLike) -> None:
        """Write the policy as arrays and JSON."""
        header = {
            "sizes": self._sizes,
            "actions": asdict(self.actions),
            "scaling": _as_lists(self.scaling),
            "limits": _as_lists(self.trained_range.limits),
            "training": self.training,
        }
        Trained(header, to_arrays(self.network), {}, self.replay, self._output()).save(path, USER_POLICY)

    @classmethod
    def load(cls, path: PathLike) -> "UserPolicy":
        """Return a saved policy, after checking that the network still gives the output that it gave then."""
        stored = Trained.load(path, USER_POLICY)
        header = stored.header
        like = Perceptron.shaped(header["sizes"])
        head = header["actions"]
        actions = Discrete(**head) if "count" in head else Continuous(tuple(head["low"]), tuple(head["high"]))
        policy = cls(
            from_arrays(like, stored.own),
            actions,
            header["scaling"],
            TrainedRange(header["limits"]),
            stored.replay,
            header["training"],
        )
        check_output(policy._output(), stored.output)
        return policy

    @property
    def _sizes(self) -> list[int]:
        weights = [leaf for leaf in jax.tree.leaves(self.network) if leaf.ndim == 2]
        return [weights[0].shape[1], *(weight.shape[0] for weight in weights)]

    def _output(self) -> np.ndarray:
        inputs = np.cos(np.arange(self._sizes[0])).astype(np.float32)
        return np.asarray(compiled_32(self.network)(inputs))


def _inputs(scaling: dict[str, tuple[Any, Any]], observation: jax.Array, params: Params) -> jax.Array:
    """The network's input. The arcsinh keeps a long-tailed prior's far values near the rest."""
    scaled = [jnp.arcsinh((params[name] - np.asarray(c)) / np.asarray(s)).ravel() for name, (c, s) in scaling.items()]
    return jnp.concatenate([observation, *scaled]).astype(jnp.float32)


def _as_lists(pairs: Any) -> dict[str, list[Any]]:
    return {name: [np.asarray(end).tolist() for end in pair] for name, pair in pairs.items()}


def _judge(before: np.ndarray, after: np.ndarray, verbose: bool) -> None:
    gain = after - before
    if verbose:
        say(f"The mean return went from {before.mean():.4g} to {after.mean():.4g}.")
    if gain.mean() <= 3 * gain.std() / np.sqrt(len(gain)):
        warnings.warn(Diagnostic("actions_no_better"), CogfitWarning, stacklevel=4)
