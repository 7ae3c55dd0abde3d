"""The linear ballistic accumulator (Brown and Heathcote, 2008)."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import cogfit
from cogfit import parts
from cogfit.catalog.timing import ACCURACY, Timing, Values

MOST_RESPONSES = 20


def linear_ballistic(
    responses: Sequence[str] | str | None = None, deadline: float | None = None, deadline_varies: bool | None = None
) -> cogfit.Model:
    """A race between accumulators, one for each response, that start at random and rise at steady random rates.

    Args:
        responses: two or more labels, as in left,right. The design `stimulus` is then the correct one. With none, the
            response is `error` or `correct`.
        deadline: the seconds after which a trial times out, if it does. By default the data say.
        deadline_varies: whether each trial has its own, up to that, in the design `deadline`.

    Returns:
        The `Model`. Its `describe()` lists its parameters, priors, designs and outcomes.
    """
    labels = ACCURACY if responses is None else _labels(responses)
    timing = Timing(labels, deadline, deadline_varies)

    def trial(params: Values, design: Values) -> None:
        matches = jnp.arange(len(labels)) == design.get("stimulus", 1)
        race = parts.Ballistic(
            jnp.where(matches, params["drift_correct"], params["drift_error"]),
            params["threshold"],
            params["non_decision"],
            params["start_range"],
            params["drift_sd"],
            **timing.on_trial(params, design),
        )
        numpyro.sample("response, rt", race)

    return cogfit.Model.from_numpyro(
        trial,
        priors={
            "drift_correct": dist.LogNormal(1.0, 0.6),
            "drift_error": dist.Normal(1.0, 1.5),
            "threshold": dist.LogNormal(0.0, 0.7),
            "start_range": dist.LogNormal(-0.3, 0.8),
            "non_decision": dist.LogNormal(-1.7, 0.7),
            "lapse": dist.Beta(1.0, 30.0),
        },
        fixed={"drift_sd": 1.0},
        units={"non_decision": "s"},
        designs=({} if responses is None else {"stimulus": cogfit.Choice(labels)}) | timing.designs,
        outcomes=timing.outcomes,
        from_data=timing.from_data(partial(linear_ballistic, responses)),
        name="linear-ballistic",
    )


def _labels(responses: Sequence[str] | str) -> list[str]:
    given = responses.strip("[]").split(",") if isinstance(responses, str) else np.ravel(responses).tolist()
    labels = [str(label).strip() for label in given]
    if not 2 <= len(labels) <= MOST_RESPONSES:
        raise cogfit.ModelError(f"responses takes 2 to {MOST_RESPONSES} labels, as in left,right, not {responses!r}.")
    return labels
