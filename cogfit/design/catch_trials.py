"""Catch trials: easy questions, late in a session, for someone whose answers could still be guesses.

Informative trials are those whose answer is in doubt, so on them a guesser looks much like anyone else.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import entr

SHORTEST_SESSION, LAST_SHARE = 20, 0.25
"""A shorter session has no trial to spare."""
CLEARED, CAUGHT = math.log(1 / 3), math.log(16)
"""Log Bayes factors for guessing. A guesser falls below the first with at most that probability."""
EASY_ENOUGH = 0.97


def is_due(trial: jax.Array, trials: int, guessing: jax.Array) -> jax.Array:
    """Return whether a trial, counted from 0, should be a catch trial, given the log Bayes factor for guessing."""
    return (trial >= (1 - LAST_SHARE) * trials) & (guessing > CLEARED) & (guessing < CAUGHT)


def worth(log_likelihoods: jax.Array, log_guesses: jax.Array) -> jax.Array:
    """Return what a design's answer would tell about whether it is a guess: the Jensen-Shannon divergence.

    All designs that are easy enough are worth the same, so that they vary and are not the most extreme.

    Args:
        log_likelihoods: of every outcome under some posterior draws, shaped (outcome, draw).
        log_guesses: the log probability of each outcome as a guess.
    """
    own, guess = jnp.exp(log_likelihoods).sum(axis=1), jax.nn.softmax(log_guesses)
    own = jnp.clip(own / own.sum(), (1 - EASY_ENOUGH) / (len(own) - 1 or 1), EASY_ENOUGH)
    return entr((own + guess) / 2).sum() - (entr(own).sum() + entr(guess).sum()) / 2
