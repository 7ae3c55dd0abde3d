"""`RandomAnalyst`: the Analyst's estimator without its choice of designs, which is the thesis's baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cogfit.design.analyst.filter import EstimatingNetwork
from cogfit.design.analyst.learning import estimator_loss
from cogfit.design.analyst.method import Analyst, trainer_of
from cogfit.design.fixed import RandomPolicy
from cogfit.design.interest import checked_interest, interest_setting
from cogfit.design.optimising import Limits, PilotSimulations
from cogfit.design.policy import Policy
from cogfit.inference.protocol import Run
from cogfit.model.base import BaseModel
from cogfit.storage.archive import Arrays


@dataclass(frozen=True, kw_only=True)
class RandomAnalyst(Limits):
    """Random designs, with an estimator trained on them alone. It takes `seconds`, `budget` and `width`.

    An `interest` changes nothing, as for `Random`.
    """

    width: int | None = None
    interest: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Analyst(width=self.width)
        object.__setattr__(self, "interest", interest_setting(self.interest))

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        checked_interest(model, self.interest)
        pilot = PilotSimulations(model, trials, "RandomAnalyst")
        agent = Analyst(adaptive=False, width=self.width).agent(pilot.coding, trials)
        trainer = trainer_of(agent, partial(estimator_loss, agent), run)
        training = trainer.train(pilot, self, "RandomAnalyst", "information", lambda *_: (1.0, 0.0))
        policy = RandomAnalystPolicy(agent, trainer.weights)
        policy.training = training
        return policy

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """Return the policy whose `arrays` were saved."""
        return RandomAnalystPolicy(*Analyst(adaptive=False).restored(model, trials, arrays))


class RandomAnalystPolicy(RandomPolicy):
    """Random designs, with the trained estimator."""

    simulator_only = True

    def __init__(self, agent: EstimatingNetwork, weights: Any) -> None:
        super().__init__(agent.coding.model, agent.trials)
        self.estimate_by(agent, weights)
