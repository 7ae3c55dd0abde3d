"""`Softmax`: choosing among options by their values."""

from typing import Any

import jax
import jax.numpy as jnp
from numpyro.distributions import Distribution, constraints

from cogfit.errors import ModelError
from cogfit.parts.shapes import Number, PerOption


class Softmax(Distribution):
    """A choice whose log odds are `sensitivity` times each option's value, plus any bias and stickiness.

    Args:
        values: each option's value.
        sensitivity: the inverse temperature.
        bias: what is added to each option's log odds.
        stickiness: what is added to the log odds of the option `previous`.
        previous: the last choice. A number that no option has, such as -1, means that there was none.
        lapse: the share of trials on which any option is as likely as any other.
        first: the first option's number: 0, or 1 where a file counts from 1.

    Example:
        >>> choice = cogfit.parts.Softmax([0.0, 1.0], sensitivity=50.0, lapse=0.5)
        >>> choice.probs.tolist()
        [0.25, 0.75]
    """

    pytree_data_fields = ("logits", "lapse")
    pytree_aux_fields = ("first",)

    def __init__(
        self,
        values: PerOption,
        sensitivity: Number = 1.0,
        *,
        bias: PerOption = 0.0,
        stickiness: Number | None = None,
        previous: Number | None = None,
        lapse: Number | None = None,
        first: int = 0,
    ) -> None:
        values = jnp.asarray(values)
        if values.ndim == 0:
            raise ModelError("Softmax takes a value for each option, as in jnp.array([0.0, value]).")
        if (stickiness is None) != (previous is None):
            raise ModelError("Softmax takes stickiness and previous, the last choice, together.")
        self.first, self.lapse = first, lapse
        self.logits = jnp.expand_dims(sensitivity, -1) * values + jnp.asarray(bias)
        if stickiness is not None:
            self.logits = self.logits + jnp.expand_dims(stickiness, -1) * self._marked(previous)
        shape = jnp.broadcast_shapes(self.logits.shape[:-1], () if lapse is None else jnp.shape(lapse))
        super().__init__(shape, validate_args=False)

    @property
    def support(self) -> Any:  # type: ignore[override]
        """The options' numbers."""
        return constraints.integer_interval(self.first, self.first + self.logits.shape[-1] - 1)

    @property
    def probs(self) -> PerOption:
        """Each option's probability."""
        attentive = jax.nn.softmax(self.logits)
        if self.lapse is None:
            return attentive
        lapse = jnp.expand_dims(self.lapse, -1)
        return (1 - lapse) * attentive + lapse / self.logits.shape[-1]

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Number:
        """Return random choices."""
        logits = self.logits if self.lapse is None else jnp.log(self.probs)
        return self.first + jax.random.categorical(key, logits, shape=sample_shape + self.batch_shape)

    def log_prob(self, value: Number, intermediates: Any = None) -> Number:
        """Return the log probability of a choice."""
        options = self.logits.shape[-1]
        if options == 2:
            # A learner's trials run in turn, where each sum over the options would be a loop of its own.
            lead = self.logits[..., 1] - self.logits[..., 0]
            lead = jnp.where(value == self.first, -lead, lead)
            if self.lapse is None:
                return jax.nn.log_sigmoid(lead)
            return jnp.log((1 - self.lapse) * jax.nn.sigmoid(lead) + self.lapse / 2)
        if self.lapse is None:
            return jnp.where(self._marked(value), jax.nn.log_softmax(self.logits), 0).sum(axis=-1)
        return jnp.log(jnp.where(self._marked(value), self.probs, 0).sum(axis=-1))

    def _marked(self, choice: Number) -> PerOption:
        return self.first + jnp.arange(self.logits.shape[-1]) == jnp.expand_dims(choice, -1)
