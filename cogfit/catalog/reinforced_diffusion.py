"""The learning diffusion model: a delta rule's values set the drift of a diffusion between two options."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import cogfit
from cogfit import parts
from cogfit.catalog import payoffs
from cogfit.catalog.timing import ACCURACY, Timing, Values

MOST_OPTIONS = 100
FONTANESI_START, FONTANESI_OPTIONS = 27.5, 4


def learning_diffusion(
    form: str = "pedersen",
    two_rates: bool = False,
    start: float | None = None,
    rewards: Sequence[float] | None = None,
    spread: float | None = None,
    options: int | None = None,
    deadline: float | None = None,
    deadline_varies: bool | None = None,
) -> cogfit.Model:
    """Learning options' values from rewards, and choosing between two by a diffusion that the values drive.

    A `correct` response takes the better option. A fit takes any open option but `start` from the data.

    Args:
        form: pedersen, for fixed pairs and a reward for the chosen option; or fontanesi, for any pairing of some
            options, feedback for both, and a drift that levels off.
        two_rates: whether there is a `negative_rate`, for a reward below the one expected.
        start: each option's first value. By default it is midway between the `rewards` for pedersen, and 27.5 for
            fontanesi.
        rewards: for pedersen, the lowest and highest reward, by default [0, 1].
        spread: for pedersen, the SD of rewards that are normal, and not just those two.
        options: for fontanesi, how many there are, by default 4. They are numbered from 1.
        deadline: the seconds after which a trial times out, if it does.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    if form not in ("pedersen", "fontanesi"):
        raise cogfit.ModelError(f"form must be pedersen or fontanesi, not {form!r}.")
    unused = {"options": options} if form == "pedersen" else {"rewards": rewards, "spread": spread}
    for name in (name for name, value in unused.items() if value is not None):
        raise cogfit.ModelError(f"The {form} form takes no option {name}.")
    timing = Timing(ACCURACY, deadline, deadline_varies)
    priors = dict.fromkeys(["rate", "negative_rate"] if two_rates else ["rate"], dist.Uniform(0.0, 1.0))
    priors |= {"boundary": dist.LogNormal(0.5, 0.5), "non_decision": timing.non_decision_prior(1.5)}
    priors |= {"lapse": dist.Beta(1.0, 30.0)}
    hooks = timing.from_data(partial(learning_diffusion, form, two_rates, start))
    if form == "pedersen":
        return _pedersen(timing, priors, hooks, start, rewards, spread)
    return _fontanesi(timing, priors, hooks, start, options)


def _decide(timing: Timing, drift: jax.Array, params: Values, design: Values) -> jax.Array:
    numpyro.deterministic("drift", drift)
    decision = parts.Diffusion(drift, params["boundary"], params["non_decision"], **timing.on_trial(params, design))
    response, _ = numpyro.sample("response, rt", decision)  # type: ignore[misc]
    return response


def _rates(params: Values) -> Values:
    return {"rate": params["rate"], "negative_rate": params.get("negative_rate")}


def _pedersen(
    timing: Timing,
    priors: Values,
    hooks: cogfit.FromData,
    start: float | None,
    rewards: Sequence[float] | None,
    spread: float | None,
) -> cogfit.Model:
    """Pedersen, Frank and Biele (2017). Each `pair` has its own two values: the worse option's, then the better's."""
    low, high = payoffs.checked_rewards([0, 1] if rewards is None else rewards)
    first_value = (low + high) / 2 if start is None else float(start)

    def trial(params: Values, design: Values, values: jax.Array) -> None:
        response = _decide(timing, params["scale"] * (values[1] - values[0]) / (high - low), params, design)
        # A time-out earns nothing, and teaches nothing.
        mean = jnp.where(response == 0, design["mean_worse"], jnp.where(response == 1, design["mean_better"], low))
        payoff = payoffs.Payoff(mean, spread and spread * (response < 2), (low, high))
        reward = numpyro.sample("reward", payoff.mask(False))
        numpyro.deterministic("value_worse", values[0])
        numpyro.deterministic("value_better", values[1])
        numpyro.deterministic("prediction_error", jnp.where(response < 2, reward - values[response % 2], 0))

    def learn(values: jax.Array, params: Values, design: Values, outcome: Values) -> jax.Array:
        return parts.delta_rule(values, outcome["response"], outcome["reward"], **_rates(params))

    def infer(trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
        found = timing.infer(trials, others)
        trials = trials.assign(**timing.complete(trials))
        if not {"response", "reward"} <= set(trials):
            return found
        answered = trials[trials["response"].isin(ACCURACY)].dropna(subset="reward")
        paid = np.unique(answered["reward"])
        if rewards is None and len(paid) > 1 and [paid[0], paid[-1]] != [low, high]:
            found["rewards"] = [float(paid[0]), float(paid[-1])]
        if spread is None and len(paid) > 2:
            found["spread"] = payoffs.rounded(payoffs.spread_within(answered, ["pair", "response"])[0])
        return found

    def complete(trials: pd.DataFrame) -> dict[str, Any]:
        found = timing.complete(trials)
        trials = trials.assign(**found)
        if not {"response", "reward"} <= set(trials):
            return found
        found["reward"] = trials["reward"].mask(trials["response"] == "timeout", low)
        for name, response in zip(means, ACCURACY, strict=True):
            if name not in trials:
                found[name] = payoffs.mean_reward(trials, trials["response"] == response, "pair")
        return found

    means = {"mean_worse": low + 0.3 * (high - low), "mean_better": low + 0.7 * (high - low)}
    designs = {name: cogfit.Real(low, high, distribution=dist.Delta(mean)) for name, mean in means.items()}
    given = {**hooks.options, "rewards": rewards, "spread": spread}
    return cogfit.Model.from_numpyro(
        trial,
        priors={"scale": dist.LogNormal(1.0, 0.8), **priors},
        units={"non_decision": "s"},
        designs=designs | timing.designs,
        outcomes=timing.outcomes | {"reward": cogfit.Real()},
        state=cogfit.State(lambda params: jnp.full(2, first_value), learn, reset_on="pair"),
        from_data=replace(hooks, options=given, infer=infer, complete=complete, supplies=tuple(means)),
        name="learning-diffusion",
    )


class Memory(NamedTuple):
    """Each option's value, and the block in which it was learned."""

    values: jax.Array
    block: jax.Array


def _fontanesi(
    timing: Timing, priors: Values, hooks: cogfit.FromData, start: float | None, options: int | None
) -> cogfit.Model:
    """Fontanesi, Gluth, Spektor and Rieskamp (2019). Feedback does not depend on the choice, so it is a design."""
    count = FONTANESI_OPTIONS if options is None else options
    if not isinstance(count, int) or not 2 <= count <= MOST_OPTIONS:
        raise cogfit.ModelError(f"options must be a whole number from 2 to {MOST_OPTIONS}, not {options!r}.")
    first_value, numbers = FONTANESI_START if start is None else float(start), np.arange(1, count + 1)

    def in_block(memory: Memory, design: Values) -> jax.Array:
        """A new block has new options, which start at the mean of the old ones' values."""
        return jnp.where(design["block"] == memory.block, memory.values, memory.values.mean())

    def trial(params: Values, design: Values, memory: Memory) -> None:
        values = in_block(memory, design)
        better, worse = (values[design[side] - 1] for side in ("better", "worse"))
        _decide(
            timing, params["asymptote"] * (jax.nn.sigmoid(params["scale"] * (better - worse)) - 0.5), params, design
        )
        for side, value in (("better", better), ("worse", worse)):
            numpyro.deterministic(f"value_{side}", value)
            numpyro.deterministic(f"prediction_error_{side}", design[f"feedback_{side}"] - value)

    def learn(memory: Memory, params: Values, design: Values, outcome: Values) -> Memory:
        is_better, is_worse = numbers == design["better"], numbers == design["worse"]
        feedback = jnp.where(is_better, design["feedback_better"], design["feedback_worse"])
        values = parts.delta_rule(in_block(memory, design), is_better | is_worse, feedback, **_rates(params))
        return Memory(values, design["block"])

    def infer(trials: pd.DataFrame, others: list[str]) -> dict[str, Any]:
        shown = trials[["better", "worse"]]
        least, most = shown.min().min(), shown.max().max()
        if least < 1 or most > (options or MOST_OPTIONS):
            raise cogfit.DataError(
                f"better and worse number the options from 1 to {options or MOST_OPTIONS}, but they run from {least:g} "
                f"to {most:g}. Number them afresh."
            )
        typical = trials[["feedback_better", "feedback_worse"]].mean().mean()
        if start is None and not typical / 3 < FONTANESI_START < 3 * typical:
            raise cogfit.DataError(
                f"Values start at {FONTANESI_START:g}, as in the original task, but the mean feedback here is "
                f"{typical:.3g}. Give what your participants expected, as in --option start={typical:.3g}."
            )
        return timing.infer(trials, others) | ({"options": int(most)} if options is None and most != count else {})

    # Points of the original task are the unit of the scale's prior and of random feedback.
    point = abs(first_value) / FONTANESI_START or 1 / FONTANESI_START

    def feedback_around(mean: float) -> cogfit.Real:
        return cogfit.Real(0, 100 * point, distribution=dist.Normal(mean * point, 5 * point))

    return cogfit.Model.from_numpyro(
        trial,
        priors={
            "scale": dist.LogNormal(float(np.log(0.3 / point)), 1.5),
            "asymptote": dist.LogNormal(1.2, 0.7),
            **priors,
        },
        units={"non_decision": "s"},
        designs={
            "block": cogfit.Integer(1, 10, distribution=dist.Delta(1.0)),
            "better": cogfit.Integer(1, count, distribution=dist.DiscreteUniform(count // 2 + 1, count)),
            "worse": cogfit.Integer(1, count, distribution=dist.DiscreteUniform(1, count // 2)),
            "feedback_better": feedback_around(50),
            "feedback_worse": feedback_around(40),
            **timing.designs,
        },
        outcomes=timing.outcomes,
        state=cogfit.State(lambda params: Memory(jnp.full(count, first_value), jnp.array(1)), learn),
        from_data=replace(hooks, options={**hooks.options, "options": options}, infer=infer),
        name="learning-diffusion",
    )
