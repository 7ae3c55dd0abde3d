"""Whole studies: published data sets, the checks, and a large simulated study.

Give the folder of the data, and any of: cavanagh, learned, discounting, bandit, murdock, stroop, checks, guessers,
    scale.
"""

import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import cogfit
from baselines.benchmarks.amortised import simulator_alone, study

fit = partial(cogfit.fit, verbose=False, checkpoint=False)


@contextmanager
def timed(label: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{label}: {time.monotonic() - started:.1f} s, {peak:.2f} GB at most so far", flush=True)


def cavanagh(folder: Path, model: cogfit.Model | None = None) -> None:
    """HDDM's reference has no bias, and 5% outliers with a density of 0.1, which is twice a lapse's here."""
    model = (model or cogfit.catalog.diffusion()).fix(bias=0.5, lapse=0.05)
    options: Any = {"columns": {"participant": "subj_idx"}, "maps": {"response": {0: "lower", 1: "upper"}}}
    fits = {}
    for name, formulas in (("one drift", []), ("drift by stimulus", ["drift ~ stim"])):
        with timed(name):
            fits[name] = fit(
                model, folder / "diffusion/cavanagh_theta_nn.csv", cogfit.Group(), vary=formulas, **options
            )
        print(fits[name].table(), fits[name].notes[-1], *fits[name].warnings, sep="\n")
    print(cogfit.compare_models(fits), cogfit.compare_models(fits, "people"), sep="\n")


def learned(folder: Path) -> None:
    with timed("learning"):
        model = cogfit.learn_likelihood(simulator_alone(), checkpoint=False)
    cavanagh(folder, model)


def discounting(folder: Path) -> None:
    columns = {
        "participant": "id",
        "amount_now": "val_imm",
        "amount_later": "val_del",
        "delay": "del",
        "waited": "imm_chosen",
    }
    options: Any = {"columns": columns, "maps": {"waited": {"True": 0, "False": 1}}}
    path = folder / "discounting/tempodisco_study.csv"
    with timed("421 people"):
        found = cogfit.fit(cogfit.catalog.intertemporal_choice(), path, verbose=False, **options)
        summary = found.summary()
    shares = pd.read_csv(path).groupby("id")["imm_chosen"].mean()
    print(
        summary.loc[[1, *shares.index[shares.isin([0, 1])][:2]]],
        f"\n{shares.isin([0, 1]).sum()} always chose one option",
    )


def win_stay(nothing: str) -> cogfit.Model:
    """Repeat the last choice with one probability after a win and another after a loss.

    The safe arm always pays nothing, which counts as a `win`, as a `loss`, or as a third kind, `nothing`.
    """

    def chance_of_first(params: Any, last: jax.Array) -> jax.Array:
        stay = jnp.select(
            [last[1] > 0, last[1] == 0], [params["after_win"], params[f"after_{nothing}"]], params["after_loss"]
        )
        return jnp.select([last[0] == 1, last[0] == 2], [stay, 1 - stay], 0.5)

    def choose(key: jax.Array, params: Any, design: Any, last: jax.Array) -> dict[str, jax.Array]:
        first, noise = (
            jax.random.bernoulli(key, chance_of_first(params, last)),
            jax.random.normal(jax.random.fold_in(key, 1)),
        )
        return {"choice": 2 - first, "reward": jnp.where(first, jnp.round(design["mean_1"] + noise), design["mean_2"])}

    def log_likelihood(outcome: Any, params: Any, design: Any, last: jax.Array) -> jax.Array:
        return jnp.log(
            jnp.where(outcome["choice"] == 1, chance_of_first(params, last), 1 - chance_of_first(params, last))
        )

    bandit = cogfit.catalog.bandit()
    return cogfit.Model(
        choose,
        log_likelihood=log_likelihood,
        priors={name: dist.Uniform(0.0, 1.0) for name in ("after_win", "after_loss", f"after_{nothing}")},
        state=cogfit.State(
            lambda _: jnp.zeros(2), lambda last, _, __, it: jnp.array([it["choice"], it["reward"]]), "block"
        ),
        designs=bandit.designs,
        outcomes=bandit.outcomes,
        name="win-stay",
    )


def bandit(folder: Path) -> None:
    columns, path = (
        {"participant": "subject", "mean_1": "mu1", "mean_2": "mu2"},
        folder / "bandit/gershman2018_exp1.csv",
    )
    with timed("the fits"):
        models = {f"bandit, sticky={it}": cogfit.catalog.bandit(spread_2=0.0, sticky=it) for it in (False, True)}
        models |= {f"win-stay, 0 is {it}": win_stay(it) for it in ("loss", "win", "nothing")}
        fits = {name: fit(model, path, columns=columns) for name, model in models.items()}
    print(cogfit.compare_models(fits))


def murdock(folder: Path) -> None:
    options: Any = {"columns": {"lag": "interval_s", "recalled_mean": "p_recall"}, "constants": {"n": 100}}
    models = {form: cogfit.catalog.retention(form=form) for form in ("power", "exponential")}
    print(cogfit.compare_models({n: fit(it, folder / "memory/murdock1961.csv", **options) for n, it in models.items()}))


def stroop(folder: Path) -> None:
    options: Any = {
        "columns": {"rt": "keyResp_test_run.rt", "response": "keyResp_test_run.corr"},
        "maps": {"response": {1: "upper", 0: "lower"}},
        "where": "`trials_test.thisN` >= 0",
    }
    with timed("Stroop"):
        print(
            fit(
                cogfit.catalog.diffusion(),
                folder / "exports/psychopy_stroop_1.csv",
                vary="drift ~ congruent",
                **options,
            )
        )


def checks(folder: Path) -> None:
    with timed("calibration"):
        print(cogfit.checks.calibration(cogfit.catalog.diffusion(), trials=100, verbose=False))


def guessers(folder: Path, counts: tuple[int, ...] = (100, 200)) -> None:
    """A guess is either response, after a time that owes nothing to the stimulus."""
    model, rng = cogfit.catalog.diffusion(), np.random.default_rng(0)
    times = {
        "uniform on 0.1 to 0.3 s": lambda count: rng.uniform(0.1, 0.3, count),
        "normal, 0.2 ± 0.05 s": lambda count: abs(rng.normal(0.2, 0.05, count)),
        "log-normal around 0.2 s": lambda count: rng.lognormal(np.log(0.2), 0.3, count),
    }
    for trials in counts:
        genuine = study(model, 200, trials, (trials, trials))
        print(f"{trials} trials, genuine: {cogfit.checks.misfit(fit(model, genuine)).table['flagged'].mean():.1%}")
        for (name, draw), share in [(it, share) for it in times.items() for share in (0.25, 1.0)]:
            table = study(model, 40, int(rng.integers(1000)), (trials, trials))
            guessed = rng.random(len(table)) < share
            table.loc[guessed, "rt"] = draw(guessed.sum())
            table.loc[guessed, "response"] = rng.choice(["lower", "upper"], guessed.sum())
            flagged = cogfit.checks.misfit(fit(model, table)).table["flagged"].mean()
            print(f"{trials} trials, {share:.0%} guesses, {name}: {flagged:.0%}", flush=True)


def scale(folder: Path) -> None:
    model = simulator_alone()
    estimator = cogfit.amortise(model, trials=(150, 250), seconds=30, verbose=False, checkpoint=False)
    fit(model, study(model, 20, 0, (150, 250)), estimator)
    with tempfile.TemporaryDirectory() as scratch:
        for people in (500, 5000):
            study(model, people, 1, (150, 250)).to_csv(path := Path(scratch) / "study.csv", index=False)
            with timed(f"reading {people:,} people"):
                data = cogfit.read(model, path)
            with timed(f"fitting them ({data.notes[0]})"):
                found = fit(model, data, estimator)
            with timed("summarising, saving and reporting"):
                found.save(Path(scratch) / "fit.nc")
                found.report(Path(scratch) / "report.html")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    for task in sys.argv[2:]:
        globals()[task](Path(sys.argv[1]))
