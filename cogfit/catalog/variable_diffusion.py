"""The full diffusion model, whose drift, start and non-decision time vary between trials."""

from functools import partial

import numpyro
import numpyro.distributions as dist

import cogfit
from cogfit import parts
from cogfit.catalog.drift_diffusion import priors
from cogfit.catalog.timing import BOUNDARIES, Timing, Values


def full_diffusion(
    drift_varies: bool = True,
    bias_varies: bool = True,
    non_decision_varies: bool = True,
    deadline: float | None = None,
    deadline_varies: bool | None = None,
) -> cogfit.Model:
    """The diffusion model with a drift, a starting point and a non-decision time that vary between trials.

    Args:
        drift_varies: whether the drift is normal, with the SD `drift_sd`.
        bias_varies: whether the start is uniform, over `bias_range` of the separation.
        non_decision_varies: whether that time is uniform, `non_decision_spread` of its mean to either side.
        deadline: the seconds after which a trial times out, if it does. By default the data say.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    timing = Timing(BOUNDARIES, deadline, deadline_varies)

    def trial(params: Values, design: Values) -> None:
        decision = parts.Diffusion(
            params["drift"],
            params["boundary"],
            params["non_decision"],
            params["bias"],
            drift_sd=params.get("drift_sd"),
            bias_range=params.get("bias_range"),
            # No trial's non-decision time is below 0.
            non_decision_range=2 * params["non_decision"] * params["non_decision_spread"]
            if non_decision_varies
            else None,
            **timing.on_trial(params, design),
        )
        numpyro.sample("response, rt", decision)

    variations = {"drift_sd": dist.HalfNormal(1.0)} if drift_varies else {}
    variations |= {"bias_range": dist.Beta(1.0, 4.0)} if bias_varies else {}
    variations |= {"non_decision_spread": dist.Beta(1.5, 4.0)} if non_decision_varies else {}
    return cogfit.Model.from_numpyro(
        trial,
        priors=priors(timing) | variations,
        units={"non_decision": "s"},
        designs=timing.designs,
        outcomes=timing.outcomes,
        from_data=timing.from_data(partial(full_diffusion, drift_varies, bias_varies, non_decision_varies)),
        name="full-diffusion",
    )
