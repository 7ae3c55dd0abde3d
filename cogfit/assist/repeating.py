"""`repeated`: several episodes with one partner, so that a teammate carries what it learned into the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cogfit.assist.game import MOST_STEPS, Game
from cogfit.errors import CogfitError, whole_number


class Series(NamedTuple):
    """The state of the episode in play, its number from 0, and its steps so far."""

    state: Any
    episode: jax.Array
    steps: jax.Array


def repeated(game: Game, episodes: int) -> Game:
    """Play the game so many times with each partner. Neither player's memory is cleared in between.

    A teammate that is trained on this learns to use the earlier episodes. In use, give `act` the plain game's states,
    and go on from one episode to the next with no new `start`.

    Returns:
        A `Game` whose one episode is the whole series, so a return or a length is the sum over it. It has the
        game's `rules`, which see only the episode in play, and not its `bounds`.
    """
    if not isinstance(game, Game):
        raise CogfitError(f"repeated takes a Game, not a {type(game).__name__}.")
    whole_number("The number of episodes", episodes, 1, MOST_STEPS // game.deadline)

    def reset(key: jax.Array) -> Series:
        return Series(game.reset(key), jnp.int32(0), jnp.int32(0))

    def observe(state: Any, player: int) -> jax.Array:
        return game.observe(state.state if isinstance(state, Series) else state, player)

    def step(key: jax.Array, series: Series, ours: jax.Array, theirs: jax.Array) -> tuple[Series, jax.Array, jax.Array]:
        step_key, reset_key = jax.random.split(key)
        state, reward, over = game.step(step_key, series.state, ours, theirs)
        ended = jnp.bool(over) | (series.steps + 1 >= game.deadline)
        going_on = Series(state, series.episode, series.steps + 1)
        anew = reset(reset_key)._replace(episode=series.episode + 1)
        following = jax.tree.map(lambda fresh, same: jnp.where(ended, fresh, same), anew, going_on)
        return following, reward, following.episode == episodes

    def in_play(rule: Callable[[Any], jax.Array]) -> Callable[[Series], jax.Array]:
        return lambda series: rule(series.state)

    return replace(
        game,
        reset=reset,
        observe=observe,
        step=step,
        deadline=episodes * game.deadline,
        rules={name: in_play(rule) for name, rule in game.rules.items()},
        bounds={},
        draw=None,
        name=f"{game.name}, {episodes} times",
    )
