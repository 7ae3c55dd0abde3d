"""`Analyst`: amortised design and inference from a simulator alone (Keurulainen et al., 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import optax

from cogfit.design.analyst.agent import Agent, Networks
from cogfit.design.analyst.filter import EstimatingNetwork, LearnedFilter
from cogfit.design.analyst.learning import loss
from cogfit.design.analyst.version_1 import FirstAgent
from cogfit.design.base import Training
from cogfit.design.coding import Coding
from cogfit.design.contrasts import ContrastiveSamples
from cogfit.design.interest import checked_interest, interest_setting
from cogfit.design.optimising import PEOPLE, Limits, Loss, PilotSimulations, Trainer
from cogfit.design.particle_filter import require_likelihood
from cogfit.design.policy import Policy
from cogfit.design.rollout import NetworkPolicy, weights_from_arrays
from cogfit.errors import CogfitError, one_of, whole_number
from cogfit.inference.protocol import Run
from cogfit.learning.soap import soap
from cogfit.model.base import BaseModel
from cogfit.storage.archive import Arrays

ESTIMATOR_RATE, ACTOR_RATE, PREDICTOR_RATE, AVERAGING_RATE = 2e-3, 2e-3, 1e-2, 0.04
SHORT_SESSION = 16
WARM_UP, WARM_UP_WITH_STATE = 96, 400
"""Updates on random designs alone. An actor that learns from an untrained estimator's rewards can collapse.
One trial's effect on the next takes an estimator longer to learn."""
RANDOM_SHARE, DISTURBED_SHARE = 1 / 16, 1 / 8
"""Later, these shares of people still get other designs than the actor's, so that the estimator can read those."""
MOST_PARAMETERS = 32
MEASURES = {
    "information": "gain in nats",
    "l1": "fall in absolute error",
    "l2": "fall in squared error",
    "spce": "sPCE, in nats,",
}
CONTRASTIVE = 512


@dataclass(frozen=True, kw_only=True)
class Analyst(Limits):
    """A network that chooses each trial and gives the posterior, trained by reinforcement learning.

    It calls only the simulator. Where a trial changes the person, it plans for the end of the session. It also takes
    `seconds`, `budget`, `lapses` and `blocks`.

    Attributes:
        interest: the parameters that the designs should reveal. The posterior covers the others too.
        reward: `"information"`, the gain in the log posterior density of the truth; `"l1"`, minus the
            absolute error after every trial, as in the thesis; `"l2"`, minus the final squared error; or `"spce"`,
            the gain in that bound (Blau et al., 2022), which needs a likelihood.
        adaptive: False masks the outcomes from the choice of designs.
        width: the size of the estimator's layers.
    """

    interest: Sequence[str] | None = None
    reward: Literal["information", "l1", "l2", "spce"] = "information"
    adaptive: bool = True
    width: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("reward", self.reward, MEASURES)
        if self.reward == "spce" and self.interest is not None:
            raise CogfitError("reward='spce' counts every parameter. To give an interest, use another reward.")
        if not isinstance(self.adaptive, bool):
            raise CogfitError(f"adaptive must be True or False, not {self.adaptive!r}.")
        if self.width is not None:
            whole_number("width", self.width, 8, 1024)
        object.__setattr__(self, "interest", interest_setting(self.interest))

    def train(self, model: BaseModel, trials: int, run: Run) -> Policy:
        """Return a policy for sessions of up to `trials` trials, as `DesignMethod` describes."""
        trainer, training = self.learn(model, trials, run)
        assert isinstance(trainer.policy_network, Agent)
        policy = AnalystPolicy(trainer.policy_network, trainer.weights)
        policy.training = trainer.judge(training, MEASURES[self.reward])
        return policy

    def learn(self, model: BaseModel, trials: int, run: Run, name: str = "Analyst") -> tuple[Trainer, Training]:
        """Train the networks, and return their trainer and its record."""
        self._interest(model)
        spce = self.reward == "spce"
        if spce:
            require_likelihood("reward='spce'", model, "Use the default reward, which needs only the simulator.")
        pilot = PilotSimulations(model, trials, name, spce)
        samples = ContrastiveSamples(model, CONTRASTIVE, run.seed) if spce else None
        agent = self.agent(pilot.coding, trials)
        trainer = trainer_of(agent, partial(loss, agent, self.reward, samples), run)
        return trainer, trainer.train(pilot, self, name, self.reward, partial(_mode, model))

    def restore(self, model: BaseModel, trials: int, arrays: Arrays) -> Policy:
        """Return the policy whose `arrays` were saved."""
        return AnalystPolicy(*self.restored(model, trials, arrays))

    def restored(self, model: BaseModel, trials: int, arrays: Arrays) -> tuple[EstimatingNetwork, Any]:
        """Return the `PolicyNetwork` and weights that were saved."""
        kind = Agent if "version" in arrays else FirstAgent
        coding, width = Coding.from_array(model, arrays["scaling"]), len(arrays["leaf0"])
        agent = kind(coding, trials, self.adaptive, self._interest(model), width)
        return agent, weights_from_arrays(agent, arrays)

    def agent(self, coding: Coding, trials: int) -> Agent:
        """Return the network for these settings."""
        width = self.width or (64 if coding.model.priors.size <= 2 else 96)
        return Agent(coding, trials, self.adaptive, self._interest(coding.model), width)

    def _interest(self, model: BaseModel) -> list[str]:
        if model.priors.size > MOST_PARAMETERS:
            raise CogfitError(f"The Analyst infers up to {MOST_PARAMETERS} numbers, not {model.priors.size}. Fix some.")
        return checked_interest(model, self.interest)


class AnalystPolicy(NetworkPolicy):
    """A trained Analyst, with its estimator."""

    simulator_only = True

    def __init__(self, agent: EstimatingNetwork, weights: Any) -> None:
        super().__init__(agent, weights)
        self.own_filter = LearnedFilter(agent, weights)


def trainer_of(agent: Agent, loss: Loss, run: Run) -> Trainer:
    """Return a trainer of the Analyst's networks. Where sessions are long, fewer people make an update."""
    optimisers = Networks(
        recurrence=soap(ESTIMATOR_RATE),
        predictor=optax.sgd(AVERAGING_RATE),
        aim=soap(ESTIMATOR_RATE),
        actor=soap(ACTOR_RATE),
        quick_predictor=soap(PREDICTOR_RATE),
    )
    people = PEOPLE if agent.trials <= SHORT_SESSION else PEOPLE // 2
    return Trainer(agent, loss, optimisers, run, people, slow_to_compile=True)


def _mode(model: BaseModel, updates: int, most: int) -> tuple[float, float]:
    warm_up = min(WARM_UP, most / 4) if model.independent_trials else min(WARM_UP_WITH_STATE, most / 2)
    return (1.0, 0.0) if updates < warm_up else (RANDOM_SHARE, DISTURBED_SHARE)
