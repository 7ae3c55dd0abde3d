"""How well a learned likelihood matches the simulator that it came from.

Each of some new people is simulated once by the original, and again many times by the network. If the two match, any
statistic of the original's session lies among the network's as often as chance allows. The statistics are each
outcome's mean and mean square, and the likelihood's slope in each parameter. The slope is what a fit rests on: its
90% range holds the original's as often as a 90% confidence interval from the learned likelihood holds the truth.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.diagnostics.coverage import span, undercovers
from cogfit.diagnostics.diagnostic import Diagnostic
from cogfit.inference.learned.model import LearnedModel
from cogfit.inference.practice.people import ALIKE, People, TrainingSimulations
from cogfit.inference.practice.plans import Plans
from cogfit.model.batching import compiled, in_chunks
from cogfit.model.compiled import as_recorded
from cogfit.model.schedule import Schedule
from cogfit.simulation.simulator import Simulator

PEOPLE, REPEATS, MOST_TRIALS = 256, 19, 1000


def judge(learned: LearnedModel, simulations: TrainingSimulations, sessions: Plans) -> None:
    """Add the result to the learned model's record."""
    people, trials = _simulated(simulations, sessions)
    natural, rng = learned.priors.traceable(), np.random.default_rng(0)

    def person(row: tuple[Any, jax.Array]) -> jax.Array:
        own, seed = row
        schedule, point = Schedule(own.designs, own.fresh, ~own.seen, own.fresh), own.points.astype(float)
        keys = jax.random.split(jax.random.key(seed), REPEATS)
        again = jax.vmap(lambda key: learned.run_one(key, learned.fixed | natural(point)[0], schedule))(keys)
        both = {n: as_recorded(it, jnp.vstack([own.outcomes[n], again[n]])) for n, it in learned.outcomes.items()}

        def statistics(outcomes: Any) -> jax.Array:
            def total(point: jax.Array) -> jax.Array:
                return jnp.where(
                    own.seen, learned.score_one(learned.fixed | natural(point)[0], schedule, outcomes), 0
                ).sum()

            moments = [(own.seen * outcomes[name] ** power).sum() for name in learned.outcomes for power in (1, 2)]
            return jnp.concatenate([jax.grad(total)(point), jnp.array(moments, float)])

        return jax.vmap(statistics)(both)

    seeds = np.arange(len(people.points), dtype=np.uint32)
    values = in_chunks(compiled(lambda rows: jax.lax.map(person, rows)), (people, seeds), 64)
    # Ties, as between counts, are broken at random.
    values += 1e-5 * (abs(values).mean(axis=1, keepdims=True) + 1e-30) * rng.standard_normal(values.shape)
    inside = (values[:, 1:].min(axis=1) < values[:, 0]) & (values[:, 0] < values[:, 1:].max(axis=1))
    quantities: list[tuple[str | None, str]] = [
        (name, f"the parameter {name}") for name in learned.priors for _ in learned.priors.coordinates(name).flat
    ]
    quantities += [(None, f"the {part} of {name}") for name in learned.outcomes for part in ("mean", "spread")]
    shares, size = inside.mean(axis=0), learned.priors.size
    learned.training.verdict += (
        f" For {len(inside)} new people with up to {trials:,} trials of the original simulator, the learned "
        "model's 90% "
        f"intervals held {span(shares[:size])} of the parameters and {span(shares[size:])} of the outcomes' moments."
    )
    learned.training.warnings += [
        Diagnostic("likelihood_mismatch", parameter=parameter, quantity=quantity, coverage=share)
        for (parameter, quantity), share in zip(quantities, shares, strict=True)
        if undercovers(share, len(inside))
    ]


def _simulated(simulations: TrainingSimulations, sessions: Plans) -> tuple[People, int]:
    model, rng, parts = simulations.model, np.random.default_rng([simulations.run.seed, 3]), []
    length = min(sessions.high, MOST_TRIALS)
    for points in np.split(simulations.sample_points(rng, PEOPLE), PEOPLE // ALIKE):
        plan = sessions.draw(rng, min(length, sessions.counts(rng, sessions.high, 1)[0]))
        simulator = Simulator(model, plan.schedule, int(rng.integers(2**32)), simulations.workers, simulations.failures)
        outcomes, returned = simulator.outcomes(model.priors.from_points(points), fewest=0)
        parts.append(People.of(plan, points[returned], outcomes, length))
    return People.join(parts), length
