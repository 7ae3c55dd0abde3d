"""`LearnedFilter`: the estimator inside an Analyst, as a filter of one person's trials."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.design.filter import Filter
from cogfit.design.rollout import PolicyNetwork
from cogfit.model.batching import compiled_32, in_chunks
from cogfit.model.priors import Params
from cogfit.simulation.stepping import History


class EstimatingNetwork(PolicyNetwork):
    """A policy network whose memory holds a posterior."""

    @abstractmethod
    def posterior(self, memory: Any) -> Any:
        """Return the posterior in a memory."""

    @abstractmethod
    def sample(self, posterior: Any, key: jax.Array, count: int) -> Annotated[jax.Array, "count size"]:
        """Return points drawn from one person's posterior."""

    @abstractmethod
    def log_density(
        self, posterior: Any, points: Annotated[jax.Array, "size people"]
    ) -> Annotated[jax.Array, "people"]:
        """Return the posterior's log density, averaged over the model's relabellings."""


class LearnedFilter(Filter):
    """The Analyst's own estimator. Its belief is the network's memory."""

    name = "Analyst"

    def __init__(self, agent: EstimatingNetwork, weights: Any) -> None:
        super().__init__(agent.coding.model)
        self.agent, self.weights = agent, weights

    def begin(self, key: jax.Array) -> Any:
        """See `Filter`."""
        return self.agent.begin(self.weights, 1)

    def update(self, key: jax.Array, belief: Any, design: Params, outcome: Params, seen: jax.Array) -> Any:
        """See `Filter`."""
        features = self.agent.coding.features(*jax.tree.map(lambda code: code[None], (design, outcome)))
        updated = self.agent.update(self.weights, belief, features)
        return jax.tree.map(lambda new, old: jnp.where(seen, new, old), updated, belief)

    def sample(self, key: jax.Array, belief: Any, count: int) -> jax.Array:
        """See `Filter`."""
        return self.agent.sample(self.agent.posterior(belief), key, count)

    def log_likelihoods(self, histories: History) -> Callable[[np.ndarray], np.ndarray]:
        """See `Filter`.

        Each posterior is divided by the network's own prior, so that the errors which they share cancel.
        """
        agent, key = self.agent, jax.random.key(0)

        def posteriors(histories: History) -> Any:
            return jax.vmap(lambda history: agent.posterior(self.follow(key, history)[0]))(histories)

        def each(points: jax.Array, posteriors: Any) -> jax.Array:
            prior = agent.log_density(agent.posterior(self.begin(key)), points.T)
            ratios = jax.vmap(lambda posterior: agent.log_density(posterior, points.T) - prior)(posteriors)
            # Far out in the prior, the ratio of two thin tails means nothing.
            return jnp.where(prior > -12 - 2 * self.model.priors.size, ratios, -jnp.inf).T

        found = self.compiled.setdefault("posteriors", compiled_32(posteriors))(histories)
        function = self.compiled.setdefault("each", compiled_32(each))
        return lambda points: in_chunks(function, points.astype(np.float32), 1000, found).astype(float)
