"""Generalised advantage estimation (Schulman et al., 2016)."""

import jax
import jax.numpy as jnp


def advantages(errors: jax.Array, decay: float, ended: jax.Array | None = None) -> jax.Array:
    """Return each step's temporal-difference error, plus the later ones of its episode with decaying weights.

    Args:
        errors: shaped (steps, episodes).
        decay: the discount times the trace decay.
        ended: shaped as `errors`, and true at an episode's last step. By default each column is one whole episode.
    """

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array | None]) -> tuple[jax.Array, jax.Array]:
        error, last = step
        if last is not None:
            later = jnp.where(last, 0.0, later)
        advantage = error + decay * later
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]
