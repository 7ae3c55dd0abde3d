"""A Gymnasium task, fitted to the kind of table that a paper prints: inverse reinforcement learning from summary data.

Someone must say whether a faint needle leans left or right. Each glance takes time and gives a noisy reading, and a
mistake has a cost. Nobody writes down when to stop looking: a policy learns it, for every person in the prior. The
fit then finds the perceptual noise and the cost of a mistake from three rows of mean times and accuracies.

The table is of a simulated person, so that the answer is known. Put a published one in its place.
"""

from pathlib import Path

import gymnasium
import numpy as np
import numpyro.distributions as dist

import cogfit

LOOK, LEFT, RIGHT = 0, 1, 2
GLANCE, RESPONSE = 0.25, 0.3  # seconds


class Needle(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    # The log odds that the needle leans right, and how much a glance tells.
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # cogfit passes the person's parameters and the trial's design.
        self.clarity, self.penalty = options["tilt"] / options["noise"], options["penalty"]
        self.side = 1 if self.np_random.random() < 0.5 else -1
        self.log_odds, self.time = 0.0, RESPONSE
        return self.observation(), {}

    def observation(self):
        return np.array([np.tanh(self.log_odds / 4), self.clarity], np.float32)

    def step(self, action):
        if action == LOOK:
            self.log_odds += 2 * self.clarity * self.np_random.normal(self.side * self.clarity)
            self.time += GLANCE * self.np_random.lognormal(0, 0.2)
            return self.observation(), -GLANCE, False, False, {}
        answer = 1 if action == RIGHT else -1
        # The expected cost has the same best policy as the actual one, and is quicker to learn from.
        reward = -self.penalty / (1 + np.exp(answer * self.log_odds))
        # cogfit reads the outcomes from the last step's info.
        return self.observation(), reward, True, False, {"time": self.time, "correct": answer == self.side}


task = cogfit.Pomdp.from_gymnasium(
    Needle,
    priors={"noise": dist.Uniform(2.0, 5.0), "penalty": dist.Uniform(4.0, 12.0)},
    designs={"tilt": cogfit.Real(2, 5, unit="deg")},
    outcomes={"time": cogfit.Real(0, unit="s"), "correct": cogfit.Binary()},
    discount=1.0,
)


def model():
    """For the command line too: cogfit fit gymnasium_glances.py:model table.csv --budget 200 --out results"""
    if not Path("needle.policy").exists():
        # Brief, for an example. task.model("needle.policy") alone would train until the return levels off.
        task.train(steps=200_000, points=1).save("needle.policy")
    return task.model("needle.policy", units={"noise": "deg", "penalty": "s"})


def write_table(person, path):
    trials = person.simulate({"noise": 3.5, "penalty": 7.0}, designs={"tilt": [2, 3, 5] * 100})
    means = {"time_mean": ("time", "mean"), "correct_mean": ("correct", "mean"), "n": ("time", "size")}
    trials.groupby("tilt").agg(**means).round(3).to_csv(path)


if __name__ == "__main__":
    person = model()
    print(task.episodes("needle.policy", {"noise": 3.5, "penalty": 7.0}, designs={"tilt": [3]}).round(2).to_string())
    write_table(person, "table.csv")
    fit = cogfit.fit(person, "table.csv", cogfit.Bolfi(budget=200))
    print(fit)
    fit.report("needle.html")
    fit.plot("psychometric").savefig("needle.png")
    print(fit.methods())
