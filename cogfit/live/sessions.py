"""`Sessions`: an `Experiment` for each participant, kept in the store and rebuilt from it when needed."""

import base64
import hmac
import secrets
import threading
import time
from collections import OrderedDict, deque
from functools import partial
from typing import Any

from cogfit.design.experiment import Experiment
from cogfit.design.policy import Policy
from cogfit.design.replaying import as_begun, is_edited
from cogfit.design.stopping import Precision, StoppingRule
from cogfit.design.values import Values, checked_outcome
from cogfit.errors import CogfitError, cause, whole_number
from cogfit.live.store import Participant, Store
from cogfit.progress import say
from cogfit.storage.atomic import PathLike
from cogfit.storage.log import Transcript

ENROLMENTS_A_MINUTE, MOST_PARTICIPANTS = 600, 100_000
LOCKS, REPLAYED = 256, 20
KEPT = 2000
"""So many unfinished sessions stay in memory. Any other is replayed from its trials."""


class Refusal(CogfitError):
    """A request that changes nothing, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Sessions:
    """Different people's requests may run at once. One person's take turns.

    Attributes:
        quick: whether a trial is no more than a pass through a network.
        lapses: the lapse rate that the study allowed for when it began.
    """

    def __init__(
        self,
        policy: Policy,
        folder: PathLike,
        precision: Precision | None,
        enrolments_a_minute: int,
        total_cost: float | None = None,
    ) -> None:
        self.policy = policy
        self._experiment = partial(Experiment, policy, precision=precision, total_cost=total_cost)
        chooses_quickly = policy.compiled_steps and policy.compiled_steps.in_step
        stops_quickly = precision is None or (policy.own_filter and policy.own_filter.in_step)
        self.quick = bool(chooses_quickly and stops_quickly)
        self._recent: deque[float] = deque(maxlen=whole_number("enrolments_a_minute", enrolments_a_minute, 1, 10**6))
        self._kept: OrderedDict[int, tuple[Experiment, Transcript]] = OrderedDict()
        self._shared, self._locks = threading.Lock(), [threading.Lock() for _ in range(LOCKS)]
        # This compiles all that a trial needs, before anyone is waiting.
        self._experiment(transcript := Transcript(), seed=0).ask()
        rule = None if precision is None else StoppingRule.of(policy.model, precision).record()
        about = {"header": transcript.header, "trials": policy.trials, "precision": rule, "total_cost": total_cost}
        self.store = Store(folder, about)
        assert transcript.header
        self.lapses = self.store.about["header"].get("lapses", 0.0)
        if (then := as_begun(policy, self.store.about["header"])) is not policy:
            self.policy, self._experiment = then, partial(Experiment, then, precision=precision, total_cost=total_cost)
            self._experiment(seed=0).ask()
        if is_edited(self.store.about["header"].get("code"), transcript.header["code"]):
            self._check_edit()

    def enrol(self, name: str, request: str | None) -> tuple[str, Participant]:
        """A new person and their token. The same `request` gives the same person again."""
        token = self._token(request or secrets.token_urlsafe(24))
        if self.store.by_token(token) is None:
            self._admit()
            experiment = self._experiment()
            self.store.enrol(token, name, experiment.seed, experiment.ask())
        return token, self.known(token)

    def resume(self, request: str | None) -> tuple[str, Participant]:
        """Return the token and the person that `request` enrolled before. Nobody is enrolled."""
        token = self._token(request or "")
        if (person := self.store.by_token(token)) is None:
            raise Refusal(404, "Nobody has enrolled in this study with that request.")
        return token, person

    def known(self, token: str) -> Participant:
        """Whose token this is."""
        if (person := self.store.by_token(token)) is None:
            raise Refusal(401, "This token is not that of any participant of this study.")
        return person

    def tell(
        self, token: str, trial: int, outcome: Any, design: Values | None, context: Values | None = None
    ) -> Participant:
        """Keep an answer, and give the person with their next design. If this raises, nothing has changed."""
        number = self.known(token).number
        if outcome is not None:
            checked_outcome(self.policy.model, outcome)
        with self._locks[number % LOCKS]:
            person = self.known(token)
            if trial > person.trials + (person.pending is not None):
                after = "the session is over" if person.pending is None else f"the next is {person.trials + 1}"
                raise Refusal(409, f"Trial {trial} has not been given: {after}.")
            # It leaves memory until the store agrees with it, so no failure can leave the two apart.
            with self._shared:
                kept = self._kept.pop(number, None)
            experiment, transcript = kept if kept and kept[0].trials == person.trials else self._replayed(person)
            try:
                experiment.tell(outcome, design=design, trial=trial, context=context)
            except CogfitError as error:
                raise Refusal(409 if trial <= person.trials else 422, str(error)) from error
            if trial > person.trials:
                record = transcript.records[-1]
                try:
                    person = person._replace(trials=trial, pending=None if experiment.done else experiment.ask())
                except Exception as error:
                    # The answer is valid, so the client must keep it until the policy has been mended.
                    say(f"Error: the policy has no trial {trial + 1} for participant {number}. {cause(error)}")
                    raise Refusal(
                        503, "The next trial could not be chosen. Nothing has changed, so try again."
                    ) from error
                self.store.answer(number, record, person.pending)
            if person.pending is not None:
                with self._shared:
                    self._kept[number] = experiment, transcript
                    if len(self._kept) > KEPT:
                        self._kept.popitem(last=False)
        return person

    def experiment(self, person: Participant) -> Experiment:
        """A copy of a person's session, to be read."""
        return self._replayed(person)[0]

    def _token(self, request: str) -> str:
        digest = hmac.digest(self.store.about["secret"].encode(), request.encode(), "sha256")
        return base64.urlsafe_b64encode(digest[:24]).decode()

    def _check_edit(self) -> None:
        """An edit that changes people's designs is refused at the start, and never when someone answers."""
        try:
            for position, person in enumerate(self.store.latest(-1)):
                if person.pending is not None or position < REPLAYED:
                    self._replayed(person, self.store.about["header"]["code"])
        except CogfitError:
            self.store.close()
            raise

    def _replayed(self, person: Participant, code: Any = None) -> tuple[Experiment, Transcript]:
        """With the `code` that the study began with, the policy must choose the person's designs again."""
        pending = [] if person.pending is None else [{"trial": person.trials + 1, "pending": person.pending}]
        transcript = Transcript(
            self.store.about["header"] | {"seed": person.seed, "code": code}, self.store.records(person) + pending
        )
        return self._experiment(transcript), transcript

    def _admit(self) -> None:
        if self.store.enrolled() >= MOST_PARTICIPANTS:
            raise Refusal(403, f"This study is full: it takes {MOST_PARTICIPANTS:,} participants.")
        with self._shared:
            if len(self._recent) == self._recent.maxlen and time.monotonic() - self._recent[0] < 60:
                raise Refusal(
                    429, f"This study enrols up to {self._recent.maxlen:,} people a minute. Try again shortly."
                )
            self._recent.append(time.monotonic())
