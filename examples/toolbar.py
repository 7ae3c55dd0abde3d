"""A new task for `cogfit.assist`: which toolbar should an editor pin for this writer?

A simulated writer's next command depends on what the document holds, and on a habit that they carry from one document
to the next. A pinned toolbar's commands take one click, and the others' take three.
"""

import jax
import jax.numpy as jnp

from cogfit import Ppo, assist

TOOLS = ["text", "tables", "figures"]


def reset(key):
    shares = jax.nn.softmax(jax.random.normal(key, (3,)))
    return dict(zip(TOOLS, shares, strict=True))


def observe(document):
    return jnp.log(jnp.array([document[name] for name in TOOLS])) + 1.5


def behave(document, habit):
    return jax.nn.softmax(observe(document) + 2.0 * jax.nn.one_hot(habit, 3))


def payoff(document, habit, pinned):
    return -(3 - 2 * behave(document, habit)[pinned])


task = assist.HelpTask(
    reset=reset,
    observe=observe,
    behave=behave,
    move=lambda key, document, action: document,
    payoff=payoff,
    goals=["novelist", "accountant", "designer"],
    actions=TOOLS,
    options=[f"pin {name}" for name in TOOLS],
    episodes=3,
    steps=2,
    settings=Ppo(steps=200_000, hidden=(32, 32), environments=2048, horizon=1, learning_rate=0.005),
    name="toolbar",
)

if __name__ == "__main__":
    assist.record(task, agents=2000).drop(columns="goal").to_csv("logs.csv", index=False)  # or your own logs
    helper = assist.train(task, "actions", trajectories="logs.csv")
    helper.save("toolbar.cogfit")

    writer = assist.record(task, agents=1, episodes=3, seed=1)
    print(writer["goal"][0], "->", helper.choose({"text": 0.4, "tables": 0.3, "figures": 0.3}, writer))
