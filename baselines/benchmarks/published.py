"""The built-in models on real people's data, beside the published fits that need no hierarchy.

Give the folder of the data, and any of: wiener, ballistic, full, learning, gambles, confidence, stopping, conflict,
pooled, tails.
"""

import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import optimize, special

import cogfit
from cogfit import catalog, parts

fit = partial(cogfit.fit, verbose=False, checkpoint=False)
QUANTILES, BINS, SIMULATED = np.arange(1, 20) / 20, 5, 100_000
DMCFUN = {"amplitude": 17.26, "time_constant": 222.0, "shape": 1.7, "drift": 0.64, "bound": 57.5}
DMCFUN |= {"start_shape": 2.18, "non_decision": 328.0, "non_decision_sd": 28.4}


def beside(found: cogfit.Fit, references: Mapping[str, float]) -> None:
    """Print each published estimate beside the posterior's 90% interval."""
    table = found.summary().loc[list(references), ["mean", "sd", "5%", "95%"]].assign(published=[*references.values()])
    inside = table["published"].between(table["5%"], table["95%"])
    print(table.assign(inside=inside).round(3).to_string())
    print(f"{inside.sum()} of {len(table)} inside. Warnings:", *found.warnings, sep="\n  ", flush=True)


def brightness(folder: Path, reference: str) -> Iterator[tuple[pd.DataFrame, Any]]:
    """Each of Ratcliff and Rouder's people under each instruction, with rtdists' fit."""
    everyone = pd.read_csv(folder / "race/rr98.csv").groupby(["id", "instruction"])
    for _, published in pd.read_csv(folder / reference).replace({"id": {"s1": 1}}).iterrows():
        converged = "" if published.get("convergence", 0) == 0 else ", where rtdists did not converge"
        print(f"Person {published.id}, {published.instruction}{converged}")
        yield everyone.get_group((published.id, published.instruction))[["bin", "response", "rt"]], published


def diffusion_fit(model: cogfit.Model, trials: pd.DataFrame, published: Any, **others: float) -> None:
    """Fit a drift for each bin of brightness, and no lapses, as rtdists did."""
    maps = {"response": {"dark": "lower", "light": "upper"}}
    references = {"boundary": published.a, "non_decision": published.t0, "bias": published.z, "drift": published.v_1}
    references |= {f"drift~bin[{at}]": published[f"v_{at}"] - published.v_1 for at in range(2, 6)}
    beside(fit(model.fix(lapse=0.0), trials, vary="drift ~ C(bin)", maps=maps), references | others)


def wiener(folder: Path) -> None:
    model = catalog.diffusion()
    for trials, published in brightness(folder, "diffusion/rr98_ref_wiener_s1.csv"):
        diffusion_fit(model, trials, published)


def ballistic(folder: Path) -> None:
    """rtdists' model ties the two rates together and frees each start's range, so it is written from the parts."""

    def trial(params: Any, design: Any) -> None:
        drift, ranges = params["v"][design["bin"] - 1], params["a"]
        gaps = ranges.max() + params["b"] - ranges
        race = parts.Ballistic(jnp.stack([drift, 1 - drift]), gaps, params["t0"], ranges, params["sv"])
        numpyro.sample("response, rt", race)

    size = dist.LogNormal(-1.0, 1.0)
    priors = {"v": dist.Normal(0.5, 1.0).expand([5]), "a": size.expand([2]), "b": size, "sv": size}
    model = cogfit.Model.from_numpyro(
        trial,
        priors=priors | {"t0": dist.Uniform(0.0, 0.2)},
        designs={"bin": cogfit.Integer(1, 5)},
        outcomes={"response": cogfit.Choice(["dark", "light"]), "rt": cogfit.Real(0, unit="s")},
    )
    names = {f"{name}[{at}]": f"{name}_{at + 1}" for name, size in (("v", 5), ("a", 2)) for at in range(size)}
    names |= {name: name for name in ("b", "sv", "t0")}
    for trials, published in brightness(folder, "race/rr98_ref_lba.csv"):
        beside(fit(model, trials), {own: published[theirs] for own, theirs in names.items()})


def full(folder: Path) -> None:
    model = catalog.full_diffusion(non_decision_varies=False)
    for trials, published in brightness(folder, "race/rr98_ref_full_ddm.csv"):
        diffusion_fit(model, trials, published, drift_sd=published.sv, bias_range=published.sz / published.a)


def learning(folder: Path) -> None:
    trials = pd.read_csv(folder / "learning/fontanesi2019_rlddm.csv").query("id == 10").drop(columns="id")
    model = catalog.learning_diffusion("fontanesi").fix(lapse=0.0)
    found = fit(model, trials)
    beside(found, {"boundary": 1.873, "non_decision": 0.798})
    own = cogfit.read(model, trials).datasets[0]
    draws = {name: values.to_numpy().ravel() for name, values in found.to_arviz()["posterior"].data_vars.items()}
    scores = model.score({name: draws[name] for name in model.priors}, own.schedule, own.outcomes)
    waic = -2 * (special.logsumexp(scores, axis=0) - np.log(len(scores)) - scores.var(axis=0)).sum()
    print(f"WAIC {waic:.1f}, published 453.6")


def gambles(folder: Path) -> None:
    """Tom et al.'s loss aversion is a ratio of two slopes in each person's logistic regression."""
    trials = pd.read_csv(folder / "risk/tom2007_gambles.csv").dropna(subset="accept")
    found = fit(catalog.prospect_theory().fix(curvature=1.0, lapse=0.0), trials, columns={"participant": "id"})
    table = found.summary().xs("loss_aversion", level="parameter")[["mean", "5%", "95%"]]

    def ratio(own: pd.DataFrame) -> float:
        signed = np.column_stack([np.ones(len(own)), own["gain"], own["loss"]]) * (2 * own[["accept"]].to_numpy() - 1)
        slopes = optimize.minimize(lambda slopes: -special.log_expit(signed @ slopes).sum(), np.zeros(3)).x
        return -slopes[2] / slopes[1]

    table["regression"] = [ratio(own) for _, own in trials.groupby("id")]
    print(table.agg(["min", "median", "max"]).round(2))
    print("Inside the 90% interval:", table["regression"].between(table["5%"], table["95%"]).sum(), "of", len(table))


def confidence(folder: Path) -> None:
    """The greatest likelihood of each of three people, and their posteriors."""
    trials = pd.read_csv(folder / "confidence/hellmann2023_confidence.csv").replace({"stimulus": {90: 1}})
    model = catalog.signal_detection(0, 4, visibility=True)
    log_likelihood: Any = model.log_likelihood

    @jax.jit
    @jax.value_and_grad
    def loss(point: jax.Array, rows: dict[str, jax.Array]) -> jax.Array:
        params = {"criterion": point[5], "noise": jnp.exp(point[6]), "visibility": jax.nn.sigmoid(point[7])}
        for response, cuts in enumerate(point[8:].reshape(2, 4)):
            params[f"criteria_{response}"] = jnp.cumsum(cuts.at[1:].set(jnp.exp(cuts[1:])))
        return -jax.vmap(lambda row: log_likelihood(row, params | {"sensitivity": point[row["level"]]}, row))(
            rows
        ).sum()

    for person, (weight, least) in {1: (0.536, 2587.0), 2: (0.502, 1782.3), 3: (0.382, 1599.0)}.items():
        own = trials[trials["id"] == person].drop(columns="id")
        rows = {name: own[name].to_numpy() for name in ("stimulus", "correct", "rating")}
        rows["level"] = np.unique(own["soa_ms"], return_inverse=True)[1]
        start = np.array([0.1, 0.5, 1, 3, 5, 0, 0, 0, *[0, -1, -1, -1] * 2])
        with jax.enable_x64(True):
            best = optimize.minimize(loss, start, (rows,), jac=True)
        print(f"{person}: -log likelihood {best.fun:.1f} ({least}), w {special.expit(best.x[7]):.3f} ({weight})")
        beside(fit(model, own, vary="sensitivity ~ C(soa_ms)"), {"visibility": weight})


def stopping(folder: Path, people: int = 50) -> None:
    """The integration method counts a failure to trigger as a slow stop, so it should give somewhat longer times."""
    options: Any = {"columns": {"participant": "id", "rt": "rt_ms", "delay": "ssd_ms"}, "where": f"id <= {people}"}
    path = folder / "inhibition/eisenberg2019_stop.csv"
    means = fit(catalog.stop_signal(), path, units={"rt": "ms", "delay": "ms"}, **options).summary()["mean"].unstack()
    reference = pd.read_csv(folder / "inhibition/eisenberg2019_ref.csv", index_col="id").mean(axis=1)
    table = pd.DataFrame({"race": 1000 * means["stop_time"], "integration": reference}).dropna()
    print(
        table.assign(failures=means["trigger_failure"]).round(2),
        table.mean().round(),
        table.corr().round(2),
        sep="\n",
    )


def conflict_statistics(trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of correct times, and accuracy in bins of time: a row for incompatible trials, then for compatible."""
    quantiles, accuracies = [], []
    for _, own in trials[trials["rt"].between(200, 1200, inclusive="neither")].groupby("compatible"):
        quantiles.append(np.quantile(own["rt"][own["correct"] == 1], QUANTILES))
        accuracies.append([part.mean() for part in np.array_split(own.sort_values("rt")["correct"].to_numpy(), BINS)])
    return np.array(quantiles), np.array(accuracies)


def published_steps(params: Mapping[str, float], count: int = SIMULATED) -> pd.DataFrame:
    """The conflict model as it was published, in steps of 1 ms, with nothing of cogfit's, and then any lapses."""
    rng, times, power = np.random.default_rng(0), np.arange(1.0, 1200), params["shape"] - 1
    pulse = np.exp(power - times / params["time_constant"]) * (times / (power * params["time_constant"])) ** power
    slopes = params["amplitude"] * pulse * (power / times - 1 / params["time_constant"])
    ended = []
    for compatible in (0, 1):
        evidence = params["bound"] * (2 * rng.beta(params["start_shape"], params["start_shape"], count) - 1)
        for now, drift in zip(times, params["drift"] + (2 * compatible - 1) * slopes, strict=True):
            evidence = evidence + rng.normal(drift, 4.0, len(evidence))
            done = abs(evidence) > params["bound"]
            rt = now + rng.normal(params["non_decision"], params["non_decision_sd"], done.sum())
            ended.append(np.column_stack([np.full(len(rt), compatible), evidence[done] > 0, rt]))
            evidence = evidence[~done]
    trials = pd.DataFrame(np.vstack(ended), columns=["compatible", "correct", "rt"])
    lapsed = rng.random(len(trials)) < params.get("lapse", 0.0)
    trials.loc[lapsed, "correct"] = rng.integers(0, 2, lapsed.sum())
    trials.loc[lapsed, "rt"] = rng.uniform(0, params.get("slowest", 1200.0), lapsed.sum())
    return trials


def flanker(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "conflict/ulrich2015_flanker.csv").rename(columns={"id": "participant", "rt_ms": "rt"})


def print_costs(trials: pd.DataFrame, estimates: Mapping[str, list[Any]]) -> None:
    """DMCfun's cost and the delta plot, for each list of parameter sets. They are averaged as people are."""
    people = [conflict_statistics(own.assign(correct=1 - own["error"])) for _, own in trials.groupby("participant")]
    quantiles, accuracies = (np.mean(part, axis=0) for part in zip(*people, strict=True))
    effects = np.array([own[0][0] - own[0][1] for own in people])
    deltas = {"people": effects.mean(axis=0), "their SE": effects.std(axis=0, ddof=1) / np.sqrt(len(effects))}
    for name, sets in estimates.items():
        simulated = [conflict_statistics(published_steps(params, SIMULATED // len(sets))) for params in sets]
        own_quantiles, own_accuracies = (np.mean(part, axis=0) for part in zip(*simulated, strict=True))
        errors = [np.sqrt((gaps**2).mean()) for gaps in (own_quantiles - quantiles, own_accuracies - accuracies)]
        print(f"{name}: cost {38 / 48 * errors[0] + 10 / 48 * 1500 * errors[1]:.2f}")
        deltas[name] = own_quantiles[0] - own_quantiles[1]
    print("The delta plot, in ms", pd.DataFrame(deltas, QUANTILES).iloc[1::2].T.round(1).to_string(), sep="\n")


def conflict(folder: Path) -> None:
    """Each person is fitted on default settings."""
    found = fit(catalog.conflict_diffusion(), flanker(folder))
    means = found.summary()["mean"].unstack()
    print(means.round(3).to_string(), found.diagnostics()["code"].value_counts().to_dict(), sep="\n")
    means["slowest"] = flanker(folder).groupby("participant")["rt"].max()
    estimates = {"each person's means": means.to_dict("records"), "the mean of those": [means.mean().to_dict()]}
    print_costs(flanker(folder), estimates | {"DMCfun": [DMCFUN]})


def pooled(folder: Path, seeds: int = 3) -> None:
    """One parameter set is fitted to everyone in the flanker task, as DMCfun's is, on default settings."""
    for seed in range(seeds):
        found = fit(catalog.conflict_diffusion(), flanker(folder), pool=True, seed=seed)
        means = found.summary()["mean"].to_dict()
        print(found)
        print_costs(flanker(folder), {"pooled": [means], "the same, simulated with no lapses": [means | {"lapse": 0}]})


def tails(folder: Path) -> None:
    """Why the plain diffusion model predicts too wide a spread of times for Cavanagh et al.'s people."""
    trials = pd.read_csv(folder / "diffusion/cavanagh_theta_nn.csv").rename(columns={"subj_idx": "participant"})
    trials = trials[["participant", "rt"]].assign(response=trials["response"].map({0: "lower", 1: "upper"}))
    times = trials.groupby("participant")["rt"]
    print("The slowest time, in SDs above the mean:", ((times.max() - times.mean()) / times.std()).round(1).tolist())
    for model in (catalog.diffusion(), catalog.collapsing_bounds()):
        found = fit(model, trials)
        spreads = found.predictions().query("summary == 'rt_sd'")
        print(f"{model.name}: predicted over observed SD {(spreads['predicted'] / spreads['observed']).mean():.2f}")
        rows = []
        for person, params in found.summary()["mean"].unstack().iterrows():
            own, rt = times.get_group(person), model.simulate({**params, "lapse": 0.0}, trials=2000)["rt"]
            rows.append([rt.std() / own.std(), rt[rt <= own.max()].std() / own.std(), (rt > own.max()).mean()])
        print(pd.DataFrame(rows, columns=["with no lapses", "cut at the slowest", "share cut"]).mean().round(3))


def main() -> None:
    """Run the named comparisons, or all of them."""
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    folder, *names = sys.argv[1:]
    runs = wiener, ballistic, full, learning, gambles, confidence, stopping, conflict, pooled, tails
    known = {run.__name__: run for run in runs}
    for name in names or known:
        started = time.process_time()
        known[name](Path(folder))  # type: ignore[operator]
        print(f"{name}: {time.process_time() - started:.0f} CPU s\n", flush=True)


if __name__ == "__main__":
    main()
