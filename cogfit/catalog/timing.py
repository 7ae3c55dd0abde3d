"""What the models of a choice and its time share: a deadline, lapses, and the ways that files record accuracy."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit.catalog import accuracy, deadlines

Values = Mapping[str, Any]
ACCURACY, BOUNDARIES = ("error", "correct"), ("lower", "upper")
LAPSE_WINDOW = 3.0
"""The seconds up to which a simulated person's lapses fall, where neither a deadline nor data say."""


@dataclass(frozen=True)
class Timing:
    """A task's responses and its deadline, from which follow a model's outcomes and some of its other declarations.

    Attributes:
        responses: their labels. With `ACCURACY` or `BOUNDARIES`, a column `correct` or `error` may stand for them.
        deadline, deadline_varies: the model's options.
        longest: the slowest time that there can be with no deadline.
    """

    responses: Sequence[str]
    deadline: float | None
    deadline_varies: bool | None
    longest: float = math.inf

    def __post_init__(self) -> None:
        if not (self.deadline is None or self.deadline >= 0.5):
            raise cogfit.ModelError(f"deadline is in seconds, and must be at least 0.5, not {self.deadline!r}.")

    @property
    def limit(self) -> float:
        """The slowest time that there can be."""
        if self.deadline is not None:
            return self.deadline
        return deadlines.LONGEST if self.deadline_varies else self.longest

    def on_trial(self, params: Values, design: Values) -> dict[str, Any]:
        """A response rule's last arguments. `deadlines.lapse_windows` gives the design `lapse_window`."""
        if self.deadline_varies:
            return {"lapse": params["lapse"], "deadline": design["deadline"]}
        deadline = self.limit if math.isfinite(self.limit) else None
        window = design.get("lapse_window", deadline or LAPSE_WINDOW)
        return {"lapse": params["lapse"], "deadline": deadline, "lapse_window": window}

    def non_decision_prior(self, longest: float = 1.0) -> dist.Distribution:
        """A prior that leaves some time to decide."""
        return dist.Uniform(0.05, min(longest, 0.8 * self.limit))

    @property
    def designs(self) -> dict[str, Any]:
        """Each trial's deadline, if they differ."""
        return {"deadline": cogfit.Real(self.limit / 4, self.limit, unit="s")} if self.deadline_varies else {}

    @property
    def outcomes(self) -> dict[str, Any]:
        """The response and its time."""
        return {"response": cogfit.Choice([*self.responses, "timeout"]), "rt": cogfit.Real(0, self.limit, unit="s")}

    def from_data(self, remake: Callable[..., cogfit.Model]) -> cogfit.FromData:
        """How a model takes its deadline from the data. `remake` takes `deadline` and `deadline_varies` by name."""
        return cogfit.FromData(
            options={"deadline": self.deadline, "deadline_varies": self.deadline_varies},
            remake=remake,
            infer=self.infer,
            complete=self.complete,
            columns={"deadline": cogfit.Real(unit="s"), **(accuracy.COLUMNS if self._scored else {})},
        )

    def infer(self, trials: pd.DataFrame, others: list[str], go_no_go: bool | None = False) -> dict[str, Any]:
        """The open options that these trials call for."""
        return deadlines.infer(self.deadline, self.deadline_varies, go_no_go, self.longest, trials)

    def complete(self, trials: pd.DataFrame, go_no_go: bool = False) -> dict[str, Any]:
        """The responses, where the table has only their accuracy, and whatever follows from the deadline."""
        found: dict[str, Any] = {}
        timed_out = trials["response"] == "timeout" if "response" in trials else pd.Series(False, trials.index)
        answered = "response" in trials and trials["response"][~timed_out].notna().any()
        if self._scored and not answered and (correct := accuracy.correct(trials[~timed_out])) is not None:
            responses = correct.map(dict(enumerate(self.responses))).reindex(trials.index).astype(object)
            found["response"] = responses.mask(timed_out, "timeout")
        if self.deadline is None and not self.deadline_varies and not go_no_go:
            return found | deadlines.lapse_windows(trials, self.longest)
        return found | deadlines.complete(self.limit, bool(self.deadline_varies), go_no_go, trials.assign(**found))

    @property
    def _scored(self) -> bool:
        return tuple(self.responses) in (ACCURACY, BOUNDARIES)
