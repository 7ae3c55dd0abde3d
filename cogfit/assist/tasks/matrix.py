"""The matrix game (Keurulainen, 2024, section 6.2)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cogfit.assist.game import Game, Partners
from cogfit.errors import positive_number, whole_number
from cogfit.learning.ppo import Ppo

RIGHT, WRONG, SAFE, MOVES = 1.0, -0.5, 0.1, 4


def matrix_game(concentration: float = 0.3, steps: int = 10) -> Game:
    """Guess which of four actions the partner takes, for +1 or -0.5, or play safe for 0.1.

    A partner's type is its probabilities, drawn for each episode from a symmetric Dirichlet. The rule `bayes` is
    optimal: the partner is seen whatever we do, so it is enough to act best on the posterior mean.

    Returns:
        The `Game`, for `train` or `compare`.
    """
    positive_number("concentration", concentration)
    whole_number("steps", steps, 1, 200)

    def reset(key: jax.Array) -> dict[str, jax.Array]:
        return {"counts": jnp.zeros(MOVES), "ours": jnp.int32(-1), "theirs": jnp.int32(-1)}

    def step(key: jax.Array, state: Any, ours: jax.Array, theirs: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        counts = state["counts"] + jax.nn.one_hot(theirs, MOVES)
        reward = jnp.where(ours == MOVES, SAFE, jnp.where(ours == theirs, RIGHT, WRONG))
        return {"counts": counts, "ours": ours, "theirs": theirs}, reward, counts.sum() >= steps

    def bayes(state: Any) -> jax.Array:
        chances = (state["counts"] + concentration) / (state["counts"].sum() + MOVES * concentration)
        return jnp.append(WRONG + (RIGHT - WRONG) * chances, SAFE).argmax()

    def draw_type(key: jax.Array) -> jax.Array:
        return jax.random.dirichlet(key, jnp.full(MOVES, float(concentration)))

    def draw(axes: Any, states: Any) -> None:
        times = np.arange(1, len(states["ours"]))
        axes.plot(times, states["theirs"][1:], "o", markersize=11, fillstyle="none", label="partner")
        axes.plot(times, states["ours"][1:], "o", markersize=5, label="ours")
        axes.set_yticks(range(MOVES + 1), [*"ABCD", "safe"])
        axes.set(xlabel="step", ylim=(-0.5, MOVES + 1.5))
        axes.legend(ncols=2, loc="upper center")

    return Game(
        reset=reset,
        # Only the time is shown. A learner has to do its own counting.
        observe=lambda state, player: state["counts"].sum(keepdims=True) / steps,
        step=step,
        actions=MOVES + 1,
        partner_actions=MOVES,
        deadline=steps,
        partners=Partners(draw_type, lambda key, kind, _: jax.random.choice(key, MOVES, p=kind)),
        discount=0.0,
        rules={"safe": lambda state: jnp.int32(MOVES), "bayes": bayes},
        settings=Ppo(steps=1_000_000, hidden=(32, 32), environments=256, horizon=2 * steps, learning_rate=4e-3),
        draw=draw,
        name="matrix game",
    )
