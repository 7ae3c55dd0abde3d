"""Whether a person is answering at random: a Bayes factor for guessing on every trial, against the model."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.base import BasePolicy
from cogfit.design.filter import Doubts, Filter
from cogfit.design.histories import logged_history
from cogfit.design.values import Values, to_codes, to_values
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.model.batching import RUN_ONCE, compiled_32
from cogfit.model.blackbox import BlackBox
from cogfit.model.priors import Params
from cogfit.model.sequences import sequences
from cogfit.model.spaces import Circular, Items, Real, Spaces
from cogfit.simulation.guesses import Guesses
from cogfit.simulation.lapses import LAPSE, ONE_IN, USUAL_RATE
from cogfit.simulation.stepping import History, Stepper, blanks

FLAGGED = math.log(4)
"""If the log Bayes factor is normal, at most 5% of the model's own people pass this, however hard the two are to tell
apart."""
FEWEST_ANSWERS = 5
LAPSES_EVIDENT = 0.5
"""A probability of being one of the people who lapse."""
PREDICTED, GUESSED, NEAREST = 512, 1024, 0.1
"""An answer is set against so many predictions and guesses, and judged by this share of them that lie nearest."""
PREDICTED_BY_A_BLACK_BOX = 128
SUSPECTED = math.log(2)
ATTEMPTS = 8
MOST_REPEATS, ALIKE = 3, 0.03
"""Two designs are alike if no number in them differs by more than this share of its range."""


def can_judge(source: Filter) -> bool:
    """Return whether guessing can be told from a filter. Simulations never come near an answer that is a sequence."""
    return bool(source.lapses) or not sequences(source.model.recorded)


def log_bayes_factor(source: Filter, history: History, seed: int, doubts: Doubts | None = None) -> float:
    """Return how much likelier a session's answers are as guesses than from the model's people, who may lapse.

    `doubts` that a filter has already found spare filtering the session again.
    """
    if source.lapses:
        return (doubts or source.posterior(history, seed)[1]).guessing
    if "guessing" not in source.compiled:
        source.compiled["guessing"] = compiled_32(_by_simulation(source))
    return float(source.compiled["guessing"](history))


def flags(source: Filter, history: History, seed: int, doubts: Doubts | None = None) -> list[Diagnostic]:
    """Return the warning about a session that looks like guessing, or nothing."""
    answers = int(history.seen.sum())
    if answers < FEWEST_ANSWERS or not can_judge(source):
        return []
    evidence = log_bayes_factor(source, history, seed, doubts)
    if not evidence > FLAGGED:
        return []
    return [Diagnostic("guessing", answers=answers, bayes_factor=math.exp(min(evidence, 100.0)))]


def shows_lapses(source: Filter, history: History, seed: int) -> bool:
    """Return whether a session has such lapses or guessing that a posterior which ignores them will not do."""
    _, doubts = source.posterior(history, seed)
    return doubts.lapsing > LAPSES_EVIDENT or bool(flags(source, history, seed, doubts))


class Watch:
    """Keeps an adaptive policy from asking a guesser one extreme question again and again.

    Such a person looks like someone at the far end of the prior, whom only that question could measure.
    """

    def __init__(self, policy: BasePolicy, source: Filter) -> None:
        self._policy, self._source = policy, source
        self._random = source.compiled.setdefault("random design", compiled_32(self._random_design, RUN_ONCE))

    @classmethod
    def over(cls, policy: BasePolicy, source: Filter | None) -> "Watch | None":
        """Return the watch over a policy's sessions, if guessing can be told in them without keeping anyone waiting."""
        return cls(policy, source) if source and can_judge(source) and not isinstance(policy.model, BlackBox) else None

    def prepare(self, state: Any) -> None:
        """Compile all that it needs, before a person is waiting. `state` is any of the policy's."""
        spaces, compiled = self._policy.model.designs, self._source.compiled
        if not compiled.get(key := ("watched", type(self._policy))):
            self._evidence(state, [{"design": to_values(spaces, blanks(spaces)), "outcome": None}], 0)
            self._random(np.uint32(0), np.int32(0))
            compiled[key] = True

    def varied(self, design: Values, state: Any, records: Sequence[Mapping[str, Any]], seed: int) -> Values:
        """Return the policy's design, or a random one if that is overused on someone who may be guessing."""
        model = self._policy.model
        if not _is_overused(model.designs, design, records) or not self._evidence(state, records, seed) > SUSPECTED:
            return design
        kept = [name for name, space in model.designs.items() if isinstance(space, Items) or name == model.reset_on]
        for attempt in range(ATTEMPTS):
            other = to_values(model.designs, self._random(np.uint32(seed), np.int32(ATTEMPTS * len(records) + attempt)))
            other |= {name: design[name] for name in kept}
            is_refused = self._policy.design_rules.refusal(to_codes(model.designs, other))
            if not is_refused and not _are_alike(model.designs, design, other):
                return other
        return design

    def _evidence(self, state: Any, records: Sequence[Mapping[str, Any]], seed: int) -> float:
        history = logged_history(self._policy.model, records, self._policy.trials)
        return log_bayes_factor(self._source, history, seed, self._policy.doubts(state))

    def _random_design(self, seed: jax.Array, index: jax.Array) -> Params:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), LAPSE), index)
        return {name: codes[0] for name, codes in self._policy.design_rules.random(key, 1).items()}


def _is_overused(spaces: Spaces, design: Values, records: Sequence[Mapping[str, Any]]) -> bool:
    """Return whether a design is at the end of a real range, and has been shown a multiple of `MOST_REPEATS` times."""
    ranges = {name: it for name, it in spaces.items() if isinstance(it, Real) and not isinstance(it, Circular)}
    if not any(abs(_place(space, design[name]) - 0.5) >= 0.5 - ALIKE for name, space in ranges.items()):
        return False
    repeats = sum(_are_alike(spaces, design, record["design"]) for record in records)
    # The best design for anyone may be such a one, and weighing the evidence on every trial would slow their session.
    return repeats > 0 and repeats % MOST_REPEATS == 0


def _are_alike(spaces: Spaces, first: Values, second: Values) -> bool:
    return all(
        abs(_place(space, first[name]) - _place(space, second[name])) <= ALIKE
        if isinstance(space, Real)
        else first[name] == second[name]
        for name, space in spaces.items()
    )


def _place(space: Real, value: float) -> float:
    """Where a value lies in its range, from 0 to 1."""
    value = min(max(value, space.low), space.high)
    if space.log:
        return math.log(value / space.low) / math.log(space.high / space.low)
    return (value - space.low) / (space.high - space.low)


def _by_simulation(source: Filter) -> Callable[[History], jax.Array]:
    """Each answer is set against predictions from the posterior before it. That needs no likelihood."""
    model, stepper, guesses = source.model, Stepper(source.model), Guesses.of(source.model)
    natural = model.priors.traceable()
    count = PREDICTED_BY_A_BLACK_BOX if isinstance(model, BlackBox) else PREDICTED
    weights = np.repeat(np.array([0.5 / count, 0.5 / GUESSED], np.float32), [count, GUESSED])

    def predicted(key: jax.Array, point: jax.Array, history: History, trial: jax.Array) -> Params:
        person = stepper.start(natural(point)[0])
        if not model.independent_trials:
            person = jax.lax.fori_loop(0, trial, lambda row, now: stepper.advance(now, *history.take(row)), person)
        return stepper.respond(key, person, history.take(trial).designs)[0]

    def log_ratio(key: jax.Array, belief: Any, history: History, trial: jax.Array) -> jax.Array:
        (design, answer, _), keys = history.take(trial), jax.random.split(key, 1 + count + GUESSED)
        points = source.sample(keys[0], belief, count)
        own = jax.vmap(predicted, (0, 0, None, None))(keys[1 : 1 + count], points, history, trial)
        random = jax.vmap(guesses.now_and_then, (0, None, None, None))(keys[-GUESSED:], 1.0, design, answer)
        both = jax.tree.map(lambda *parts: jnp.concatenate(parts), own, random)
        distances = jax.vmap(guesses.distance, (0, None))(both, answer)
        order = jnp.argsort(distances)
        radius = distances[order[(jnp.cumsum(jnp.asarray(weights)[order]) >= NEAREST).argmax()]]
        is_near = distances <= radius
        as_own, as_guess = is_near[:count].mean(), is_near[count:].mean() + 1 / GUESSED
        lapse = USUAL_RATE / ONE_IN
        return jnp.log(as_guess) - jnp.log((1 - lapse) * as_own + lapse * as_guess + 1 / GUESSED)

    def total(history: History) -> jax.Array:
        def step(belief: Any, row: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
            (judge_key, update_key), trial = row
            found = jax.lax.cond(history.seen[trial], lambda: log_ratio(judge_key, belief, history, trial), float)
            return source.update(update_key, belief, *history.take(trial)), found

        trials = len(history.seen)
        keys = jax.random.split(jax.random.key(0), (trials + 1, 2))
        return jax.lax.scan(step, source.begin(keys[0, 0]), (keys[1:], jnp.arange(trials)))[1].sum()

    return total
