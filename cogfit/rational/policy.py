"""`UserPolicy`: the behaviour of every person in a prior, as one network, and its file."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from cogfit.diagnostics.diagnostic import Diagnostic, from_records
from cogfit.errors import counted
from cogfit.learning.actions import Mixed
from cogfit.learning.networks import Perceptron, from_arrays, to_arrays
from cogfit.model.trained import TrainedRange
from cogfit.rational.actor import Actor, Reactive, Remembering
from cogfit.rational.behaviour import Strategy
from cogfit.storage.archive import Arrays
from cogfit.storage.atomic import PathLike
from cogfit.storage.trained import USER_POLICY, Trained, check_output

POINT_COLUMNS = ["point", "random", "general", "alone", "error"]


@dataclass(frozen=True, eq=False)
class UserPolicy:
    """A policy from `Pomdp.train`. It acts by sampling, as it did in training, unless the task is `decisive`.

    Printing it gives an account of its training.

    Attributes:
        replay: some people, and how their episodes went when training ended. Playing them again shows whether a task
            is still the one that the policy was trained for.
        training: the settings, the seed and the learning curve.
    """

    strategy: Strategy
    trained_range: TrainedRange
    replay: Arrays
    training: dict[str, Any]

    @property
    def decisive(self) -> bool:
        """Whether it always takes its likeliest action."""
        return self.strategy.decisive

    @property
    def points(self) -> pd.DataFrame:
        """Mean returns at a few parameter sets, a row each.

        They are those of an untrained policy (`random`), of this one (`general`), and of a copy that was trained
        further for that person `alone`. `error` is the standard error of the difference between the last two.
        """
        return pd.DataFrame(self.training.get("points", []), columns=POINT_COLUMNS).set_index("point")

    @property
    def warnings(self) -> list[Diagnostic]:
        """Reasons to distrust the policy, which every fit of its model repeats."""
        return from_records(self.training.get("warnings", []))

    def methods(self) -> str:
        """Return how the policy was trained and how it acts, for a methods paragraph."""
        record, points = self.training, self.points
        network = "a recurrent neural network" if self.strategy.memory_size else "a neural network"
        text = (
            f"The simulated person's policy was {network}, trained across the prior by proximal policy optimisation "
            f"(Schulman et al., 2017) for {record.get('steps') or record['settings']['steps']:,} steps. It "
            f"{'took its likeliest action' if self.decisive else 'sampled its actions'}."
        )
        if len(shares := _shares_of_the_gain(points).dropna()):
            text += (
                f" At {counted(len(shares), 'parameter set')}, it had at least {np.floor(100 * shares.min()):.0f}% of "
                "the gain in return of a policy that was trained further for that set alone."
            )
        return text

    def __str__(self) -> str:
        record = self.training
        if "steps" not in record:
            return f"A user policy, trained for {record['settings']['steps']:,} steps."
        reason = "stopped when the return levelled off" if record["levelled"] else "used all that it was allowed"
        lines = [
            f"Training took {record['steps']:,} steps, and {reason}.",
            f"The mean return went from {record['before']:.4g} to {record['after']:.4g}.",
            f"The step limit ended {record['cut']:,} of {record['episodes']:,} episodes.",
        ]
        for (point, row), gained in zip(self.points.iterrows(), _shares_of_the_gain(self.points), strict=True):
            share = "" if np.isnan(gained) else f", so it has {gained:.1%} of the gain"
            lines.append(
                f"At {point}: it earns {row['general']:.4g}, and a policy for that person alone "
                f"{row['alone']:.4g} ± {row['error']:.2g}{share}."
            )
        return "\n".join(lines)

    def save(self, path: PathLike) -> None:
        """Write the policy as arrays and JSON."""
        strategy = self.strategy
        header = {
            "sizes": strategy.sizes,
            "memory": strategy.memory_size,
            "actions": asdict(strategy.actor.head.actions),
            "masked": strategy.actor.head.masked,
            "scaling": {name: _as_lists(pair) for name, pair in zip(strategy.names, strategy.scalings, strict=True)},
            "observed": strategy.observed and _as_lists(strategy.observed),
            "limits": {name: _as_lists(pair) for name, pair in self.trained_range.limits.items()},
            "training": self.training,
        }
        Trained(header, to_arrays(strategy.actor), {}, self.replay, self._output()).save(path, USER_POLICY)

    @classmethod
    def load(cls, path: PathLike) -> "UserPolicy":
        """Return a saved policy, after checking that the network still gives the output that it gave then."""
        stored = Trained.load(path, USER_POLICY)
        header = stored.header
        head, sizes, memory = header["actions"], header["sizes"], header.get("memory", 0)
        # Version 1 had one `count` or only bounds.
        counts = [head["count"]] if "count" in head else head.get("counts", [])
        actions = Mixed(tuple(counts), tuple(head.get("low", [])), tuple(head.get("high", [])))
        like: Actor = Reactive(Perceptron.shaped(sizes), actions, header.get("masked", False))
        if memory:
            like = Remembering.shaped(like.head, sizes[0] - memory, memory)
        strategy = Strategy(
            from_arrays(like, stored.own),
            tuple(header["scaling"]),
            tuple(map(_as_arrays, header["scaling"].values())),
            _as_arrays(header["observed"]) if header.get("observed") else None,
            header["training"].get("decisive", False),
        )
        policy = cls(strategy, TrainedRange(header["limits"]), stored.replay, header["training"])
        check_output(policy._output(), stored.output)
        return policy

    def _output(self) -> np.ndarray:
        strategy = self.strategy.in_numpy()
        memory = np.sin(np.arange(strategy.memory_size))
        inputs = np.cos(np.arange(strategy.sizes[0] - strategy.memory_size))
        return strategy.actor.step(memory, inputs)[1].astype(np.float32)


def _shares_of_the_gain(points: pd.DataFrame) -> pd.Series:
    """What the policy gains over an untrained one, as a share of the best gain. It is NaN where nothing gains."""
    best = points[["alone", "general"]].max(axis=1) - points["random"]
    return ((points["general"] - points["random"]) / best.where(best > 0)).astype(float)


def _as_lists(pair: Any) -> list[Any]:
    return [np.asarray(end).tolist() for end in pair]


def _as_arrays(pair: Any) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(pair[0], float), np.asarray(pair[1], float)
