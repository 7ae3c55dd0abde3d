"""The diffusion model of two-choice decisions (Ratcliff, 1978), with lapses and a deadline."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

import cogfit
from cogfit import parts
from cogfit.catalog import deadlines
from cogfit.catalog.timing import BOUNDARIES, Timing, Values


def priors(timing: Timing) -> dict[str, dist.Distribution]:
    """The priors of the plain model, which its extensions share."""
    return {
        "drift": dist.Normal(0.0, 2.0),
        "boundary": dist.Uniform(0.4, 4.0),
        "non_decision": timing.non_decision_prior(),
        "bias": dist.Beta(5.0, 5.0),
        "lapse": dist.Beta(1.0, 30.0),
    }


def diffusion(
    deadline: float | None = None, deadline_varies: bool | None = None, go_no_go: bool | None = None
) -> cogfit.Model:
    """Gathering noisy evidence until it reaches one of two boundaries. A fit takes any open option from the data.

    Args:
        deadline: the seconds after which a trial times out, at least 0.5. Where nothing shows one, it is 10.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.
        go_no_go: whether only `upper` is a press. A trial with no press is then `lower`, and has no `rt`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    timing = Timing(BOUNDARIES, deadline, deadline_varies, deadlines.LONGEST)
    rule = parts.GoNoGoDiffusion if go_no_go else parts.Diffusion

    def decision(params: Values, design: Values) -> parts.TimedChoice:
        given = (params[name] for name in ("drift", "boundary", "non_decision", "bias"))
        return rule(*given, **timing.on_trial(params, design))

    # Stored policies replay what this draws from a key, and `from_numpyro` would split the key first.
    def simulator(key: jax.Array, params: Values, design: Values) -> Values:
        response, rt = decision(params, design).sample(key)
        return {"response": response.astype(int), "rt": rt}

    def log_likelihood(outcome: Values, params: Values, design: Values) -> jax.Array:
        return decision(params, design).log_prob(jnp.stack([outcome["response"], outcome["rt"]]))

    return cogfit.Model(
        simulator,
        priors=priors(timing),
        units={"non_decision": "s"},
        designs=timing.designs,
        outcomes=timing.outcomes,
        absent={"rt": {"response": "lower"}} if go_no_go else {},
        log_likelihood=log_likelihood,
        from_data=replace(
            timing.from_data(diffusion),
            options={"deadline": deadline, "deadline_varies": deadline_varies, "go_no_go": go_no_go},
            infer=partial(timing.infer, go_no_go=go_no_go),
            complete=partial(timing.complete, go_no_go=bool(go_no_go)),
        ),
        name="diffusion",
    )
