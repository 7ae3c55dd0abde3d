"""The diffusion model with boundaries that close in as time passes."""

import numpyro
import numpyro.distributions as dist

import cogfit
from cogfit import parts
from cogfit.catalog.drift_diffusion import priors
from cogfit.catalog.timing import BOUNDARIES, Timing, Values


def collapsing_bounds(deadline: float | None = None, deadline_varies: bool | None = None) -> cogfit.Model:
    """The diffusion model with boundaries that close in, so that a late decision needs less evidence.

    Args:
        deadline: the seconds after which a trial times out, if it does. By default the data say.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    timing = Timing(BOUNDARIES, deadline, deadline_varies)

    def trial(params: Values, design: Values) -> None:
        given = (params[name] for name in ("drift", "boundary", "non_decision", "bias"))
        decision = parts.Diffusion(*given, collapse=params["collapse"], **timing.on_trial(params, design))
        numpyro.sample("response, rt", decision)

    return cogfit.Model.from_numpyro(
        trial,
        priors=priors(timing) | {"boundary": dist.Uniform(0.4, 6.0), "collapse": dist.Exponential(2.0)},
        units={"non_decision": "s", "collapse": "per s"},
        designs=timing.designs,
        outcomes=timing.outcomes,
        from_data=timing.from_data(collapsing_bounds),
        name="collapsing-bounds",
    )
