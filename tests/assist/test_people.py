"""Partners from a fitted model, and several episodes with one partner."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import cogfit
from cogfit import assist
from cogfit.assist.scoring import score_player
from tests.assist.test_teammates import BEST, guessing

ALWAYS_ONE = replace(guessing, rules={"one": lambda state: jnp.int32(1)})
HABIT = cogfit.Model(
    lambda key, params, design: {"choice": jax.random.bernoulli(key, params["liking"])},
    log_likelihood=lambda outcome, params, design: dist.Bernoulli(params["liking"]).log_prob(outcome["choice"]),
    priors={"liking": dist.Uniform(0.0, 1.0)},
    outcomes={"choice": cogfit.Binary()},
)


def mean_return(game, partners, episodes=8000):
    returns = score_player(replace(game, partners=partners), "one", partners, 0, episodes)["score/return"]
    return pytest.approx(returns.mean(), abs=4 * float(returns.std()) / episodes**0.5)


@pytest.mark.slow
def test_partners_are_drawn_from_the_posterior_of_a_fits_people():
    table = pd.DataFrame({"participant": ["a"] * 8 + ["b"] * 8, "choice": [1] * 8 + [0] * 6 + [1] * 2})
    fit = cogfit.fit(HABIT, table, verbose=False)
    own, both = (assist.fitted_partners(fit, action="choice", participant=it) for it in ("a", None))
    likings = [own.parameters(kind)["liking"] for kind in own.sample(200, np.random.default_rng(0))]
    assert stats.kstest(likings, stats.beta(9, 1).cdf).pvalue > 1e-4
    returns = score_player(ALWAYS_ONE, "one", both, 0, 8000)["score/return"]
    assert returns.mean() == pytest.approx(4 * (0.9 + 0.3) / 2, abs=0.1)


@pytest.mark.slow
def test_a_partner_who_learns_gets_the_games_reward_and_keeps_it_between_episodes():
    def stay_after_a_win(key, params, design, has_won):
        return {"choice": (has_won > 0) | jax.random.bernoulli(key, params["liking"]), "won": 0.0}

    model = cogfit.Model(
        stay_after_a_win,
        state=cogfit.State(lambda params: 0, lambda has_won, params, design, outcome: has_won + outcome["won"]),
        priors={"liking": dist.Uniform(0.2499, 0.2501)},
        designs={"time": cogfit.Real(0, 1)},
        outcomes={"choice": cogfit.Binary(), "won": cogfit.Real()},
    )
    partners = assist.fitted_partners(model, action="choice", design=lambda seen: {"time": seen[0]}, reward="won")
    assert sum(1 - 0.75**step for step in range(1, 9)) == mean_return(assist.repeated(ALWAYS_ONE, 2), partners)
    with pytest.raises(cogfit.ModelError, match="exactly: time"):
        replace(guessing, partners=assist.fitted_partners(model, action="choice"))
    with pytest.raises(cogfit.ModelError, match="few values"):
        assist.fitted_partners(model, action="won")


@pytest.mark.slow
def test_a_teammate_carries_what_it_learned_into_the_next_episode(tmp_path):
    partners = assist.fitted_partners(HABIT, action="choice")
    game = assist.repeated(replace(guessing, partners=partners), 3)
    assist.train(game, verbose=False).save(tmp_path / "own.cogfit")
    teammate = assist.load(tmp_path / "own.cogfit", game)
    # By Laplace's rule, each count of ones among the sightings so far is as likely as any other.
    best = sum(np.mean([(max(ones, seen - ones) + 1) / (seen + 2) for ones in range(seen + 1)]) for seen in range(12))
    returns = score_player(game, teammate, partners, 0, 20_000)["score/return"]
    assert best - 3 * BEST > 0.6 and returns.mean() == pytest.approx(best, abs=0.15)
    for theirs in (0, 1):
        playing = teammate.start()
        for state in range(4):
            playing.tell(theirs, playing.act(np.int32(state)) == theirs)
        assert playing.act(np.int32(0)) == theirs
        assert partners.parameters(playing.partner)["liking"] == pytest.approx((4 * theirs + 1) / 6, abs=0.12)
