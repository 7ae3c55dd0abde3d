"""The methods paragraph says only what is so, and its call repeats the fit."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import cogfit
from cogfit.cli import fit as command
from cogfit.cli.arguments import command_line
from cogfit.cli.reading import Flags
from cogfit.inference.calls import method_call
from tests import known, toys


@dataclass(frozen=True)
class Guess:
    width: float = 0.1

    def fit(self, model, data, run):
        return cogfit.fit_each(self, model, data, run, self.infer)

    def infer(self, problem):
        return cogfit.Posterior({"a": problem.rng.normal(0, self.width, 50)}, diagnostics={"Tries": 7})


class Described(Guess):
    def describe(self, diagnostics):
        return f"We guessed {diagnostics[0]['Tries']} times."


def test_the_paragraph_of_a_users_method_and_the_call_that_repeats_it():
    model, data = toys.line().fix(b=0.25), known.line_study(2, 20).rename(columns={"x": "dose"})
    fit = toys.fit(model, data, Guess(0.3), columns={"x": "dose"}, where="dose > -0.5", seed=5)
    text = fit.methods()
    facts = f"{(data['dose'] > -0.5).sum()} trials from 2", "a: Normal(0, 1)", "b at 0.25", "Guess (width = 0.3)"
    assert all(fact in text for fact in (*facts, "Tries: 7", "50 posterior draws", f"cogfit {cogfit.__version__}"))
    assert "R-hat" not in text and ("no misfit" in text) != toys.warned(fit, "misfit")
    again = eval(text[text.index("cogfit.fit(") :], {"cogfit": cogfit, "Guess": Guess, "model": model, "data": data})
    pd.testing.assert_frame_equal(again.summary(), fit.summary())
    assert "We guessed 7 times." in toys.fit(model, data, Described(), columns={"x": "dose"}).methods()


def test_chains_give_their_worst_r_hat_and_effective_size():
    fit = known.conflict_fit()
    summary = fit.summary()
    assert f"{np.ceil(1000 * summary['r_hat'].max()) / 1000:.3f}" in fit.methods()
    assert f"at least {int(summary['ess'].min())}" in fit.methods()


def test_each_method_is_made_again_by_its_call():
    for method in (cogfit.Exact(draws=500), cogfit.Bolfi(80), cogfit.SmcAbc(), cogfit.Group(spread=0.5)):
        assert eval(method_call(method), {"cogfit": cogfit}) == method


def test_a_command_is_written_as_it_can_be_pasted():
    given = dict(command.fit.__kwdefaults__, model="retention", data=(Path("my trials.csv"),), out=Path("out"))
    given |= {"vary": ("b ~ side",), "group": True, "reading": Flags(where="lag > 2", column=("lag=delay",))}
    assert shlex.split(command_line(command.fit, given)) == [
        *("cogfit", "fit", "retention", "my trials.csv", "--out", "out", "--group", "--vary", "b ~ side"),
        *("--column", "lag=delay", "--where", "lag > 2"),
    ]
