"""Hierarchical fits: their speed, published references, a hand-written NumPyro model, and coverage.

Give the folder of the data, and one of: cavanagh, learning, forstmann, go_no_go, go_no_go_reference, bays, large,
growth, simulator, table, numpyro_cases, coverage. Times are the whole process's CPU
seconds, so run one at a time.
"""

import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import cogfit
from cogfit.data.reading import with_data
from cogfit.inference.group import tuning
from cogfit.inference.group.hierarchy import Hierarchy
from cogfit.inference.group.likelihoods import Exactly
from cogfit.inference.group.running import Runner
from cogfit.inference.group.sampler import Sampler
from cogfit.inference.group.structure import Kinds, Structure
from cogfit.storage.checkpoint import Journal

fit = partial(cogfit.fit, verbose=False, checkpoint=False)
GO_NO_GO = "learning/zorowitz2023_gonogo.csv"
BY_ID: Any = {"columns": {"participant": "id"}}
CAVANAGH: Any = {"columns": {"participant": "subj_idx"}, "maps": {"response": {0: "lower", 1: "upper"}}}


def show(result: cogfit.Fit) -> None:
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(result.population().drop(columns=["median", "p_positive", "unit"]).round(3).to_string())
    print(
        *(note for note in result.notes if "sweeps" in note or "learned" in note or "chance" in note),
        sorted({warning.code for warning in result.warnings}),
    )
    print(f"{seconds:.1f} CPU s so far, {peak:.2f} GB", flush=True)


def count(usual: int) -> int:
    return int(sys.argv[3]) if len(sys.argv) > 3 else usual


def cavanagh(folder: Path) -> None:
    """Four parameters, as in the comparison with HSSM. HDDM's 5% outliers have twice a lapse's density."""
    model = cogfit.catalog.diffusion().fix(lapse=0.05)
    show(fit(model, folder / "diffusion/cavanagh_theta_nn.csv", cogfit.Group(), **CAVANAGH))


def learning(folder: Path) -> None:
    model = cogfit.catalog.learning_diffusion("fontanesi").fix(lapse=0.0)
    show(fit(model, folder / "learning/fontanesi2019_rlddm.csv", cogfit.Group(), **BY_ID))


def forstmann(folder: Path) -> None:
    """Seven logs that are jointly normal, and then five. So small a lapse rate is the reference's floor."""
    model = cogfit.catalog.linear_ballistic("left,right").with_priors(drift_error=dist.LogNormal(0, 1)).fix(lapse=3e-10)
    fits = {}
    for name, formulas in (("three thresholds", ["threshold ~ 0 + emphasis"]), ("one threshold", [])):
        fits[name] = fit(model, folder / "race/forstmann2008.csv", cogfit.Group(), vary=formulas, **BY_ID)
        show(fits[name])
    print(cogfit.compare_models(fits))


def go_no_go(folder: Path) -> None:
    show(fit(cogfit.catalog.pavlovian_go_no_go(), folder / GO_NO_GO, cogfit.Group(), **BY_ID))


def go_no_go_reference(folder: Path) -> None:
    """Zorowitz et al.'s (2023) model m7: normal sensitivities and biases, probit rates, and no correlations."""
    priors = {f"sensitivity_{kind}": dist.Normal(0.0, 10.0) for kind in ("win", "loss")}
    priors |= {f"go_bias_{kind}": dist.Normal(0.0, 5.0) for kind in ("win", "loss")}
    formula = "probit(rate_win) + probit(rate_loss) + probit(lapse) ~ (1 | participant)"
    model = cogfit.catalog.pavlovian_go_no_go().with_priors(priors)
    result = fit(model, folder / GO_NO_GO, cogfit.Group(correlated=False), vary=formula, **BY_ID)
    show(result)
    reference = pd.read_csv(folder / "learning/zorowitz2023_ref.csv").query("model == 'm7'").set_index("parameter")
    for name, theirs in zip(model.priors, ["b1", "b2", "b3", "b4", "a1", "a2"], strict=False):
        ours, (mean, sd) = (
            result.tree["posterior"][f"typical({name})"].mean(),
            reference.loc[f"{theirs}_mu", ["mean", "sd"]],
        )
        print(f"{name}: {float(ours):.3f}, where the reference has {mean} ({sd})")


def bays(folder: Path) -> None:
    formula = "precision + memory ~ 0 + C(set_size) + (0 + C(set_size) || participant)"
    result = fit(cogfit.catalog.continuous_report(), folder / "memory/bays2009_recall.csv", vary=formula, **BY_ID)
    show(result)
    for name, link in (("precision", np.log), ("memory", special.logit)):
        for size in (1, 2, 4, 6):
            draws = link(result.tree["posterior"].dataset[f"typical({name}@set_size[{size}])"].values)
            print(f"{link.__name__} {name} at {size}: {draws.mean():.2f} ({draws.std():.2f})")


def diffusion_people(people: int, trials: int, seed: int = 0) -> pd.DataFrame:
    priors = {
        "drift": dist.Normal(1.0, 0.5),
        "boundary": dist.TransformedDistribution(dist.Normal(-0.7, 0.4), biject(0.4, 4.0)),
        "non_decision": dist.TransformedDistribution(dist.Normal(-0.8, 0.3), biject(0.05, 1.0)),
        "bias": dist.TransformedDistribution(dist.Normal(0.0, 0.2), biject(0.0, 1.0)),
        "lapse": dist.TransformedDistribution(dist.Normal(-4.0, 0.5), biject(0.0, 1.0)),
    }
    return cogfit.catalog.diffusion().with_priors(priors).simulate(trials=trials, participants=people, seed=seed)


def biject(low: float, high: float) -> list[Any]:
    return [dist.transforms.SigmoidTransform(), dist.transforms.AffineTransform(low, high - low)]


def large(folder: Path) -> None:
    """Simulated people with 200 trials and five parameters. A further argument is how many."""
    table = diffusion_people(count(500), 200)
    print(f"{time.process_time():.1f} CPU s went to imports and simulating")
    show(fit(cogfit.catalog.diffusion(), table, cogfit.Group()))
    print(table.groupby("participant").first().filter(like="true_").agg(["median", "std"]).round(3).to_string())


def growth(folder: Path) -> None:
    """The time of the same few sweeps for 500 and 5,000 simulated people, with the first fit of the proposals."""
    model, data = with_data(cogfit.catalog.diffusion(), diffusion_people(500, 200), {})
    for copies in (1, 10):
        started, rng = time.process_time(), np.random.default_rng(0)
        hierarchy = Hierarchy(model, data.datasets * copies)
        sampler = Sampler(hierarchy.structure, Exactly(hierarchy, may_be_rough=True), 1.0, 0.8)
        tuning.start(sampler, rng)
        ready = time.process_time()
        for _ in range(20):
            sampler.sweep(rng)
        sweep = (time.process_time() - ready) / 20
        print(f"{500 * copies} people: {ready - started:.1f} CPU s to start, and {1000 * sweep:.0f} ms a sweep")


def simulator(folder: Path) -> None:
    """Simulated people, from the simulator alone and from the likelihood. A further argument is how many."""
    model, table = cogfit.catalog.diffusion(deadline=10.0), diffusion_people(count(14), 200)
    alone = cogfit.Model(model.simulator, **model.declaration.arguments(from_data=None))
    found = fit(alone.fix(lapse=0.02), table, cogfit.Group())
    show(found)
    learned, exact = found.population(), fit(model.fix(lapse=0.02), table, cogfit.Group(draws=2000)).population()
    errors = {
        "off, in exact SDs": (learned["mean"] - exact["mean"]) / exact["sd"],
        "width": learned["sd"] / exact["sd"],
    }
    print(pd.DataFrame(errors).round(2).to_string())


def table(folder: Path) -> None:
    """Sixteen simulated people, as a paper would print them."""
    trials = diffusion_people(16, 200).assign(upper=lambda rows: rows["response"] == "upper")
    each = trials.groupby("participant").agg(
        rt_mean=("rt", "mean"), rt_sd=("rt", "std"), response_upper_mean=("upper", "mean")
    )
    paper = pd.DataFrame([{**each.mean(), **each.std().add_suffix("_sd"), "n": 200, "participants": 16}]).round(3)
    print(paper.to_string())
    show(fit(cogfit.catalog.diffusion().fix(bias=0.5, lapse=0.02), paper))
    print(trials.groupby("participant").first().filter(like="true_").agg(["median", "std"]).round(3).to_string())


def logistic() -> cogfit.Model:
    def choose(key: jax.Array, params: Any, design: Any) -> Any:
        return {"yes": jax.random.bernoulli(key, jax.nn.sigmoid(params["logit"]))}

    def log_likelihood(outcome: Any, params: Any, design: Any) -> jax.Array:
        return jax.nn.log_sigmoid((2 * outcome["yes"] - 1) * params["logit"])

    priors = {"logit": dist.Normal(0.0, 1.0)}
    return cogfit.Model(choose, priors=priors, outcomes={"yes": cogfit.Binary()}, log_likelihood=log_likelihood)


def by_hand(rows: dict[str, np.ndarray], people: int, slopes: bool, items: int) -> None:
    typical = numpyro.sample("typical", dist.Normal(0.0, 1.0).expand([2]))
    sds = numpyro.sample("sds", dist.HalfNormal(1.0).expand([2]))
    correlation = numpyro.sample("correlation", dist.Uniform(-1.0, 1.0))
    first, second = numpyro.sample("people", dist.Normal().expand([2, people]))[:, rows["participant"]]
    slope = typical[1] + slopes * sds[1] * (correlation * first + jnp.sqrt(1 - correlation**2) * second)
    logit = typical[0] + sds[0] * first + slope * rows["x"]
    if items:
        logit += (
            numpyro.sample("sd", dist.HalfNormal(1.0))
            * numpyro.sample("items", dist.Normal().expand([items]))[rows["item"]]
        )
    numpyro.sample("yes", dist.Bernoulli(logits=logit), obs=rows["yes"])


def numpyro_cases(folder: Path) -> None:
    """Mixed logistic regressions, against four chains of 2,500 NUTS draws."""
    cases = {
        "three people": (3, 100, 0.8, True, 0),
        "no spread": (12, 40, 0.0, True, 0),
        "weak data": (20, 4, 0.8, True, 0),
        "a common effect": (12, 20, 0.8, False, 0),
        "crossed items": (12, 16, 0.8, True, 16),
    }
    for case, (people, trials, spread, slopes, items) in cases.items():
        rng = np.random.default_rng(0)
        person, item = (labels.ravel() for labels in np.indices((people, trials)))
        own, x = [0.3, 0.8] + spread * rng.standard_normal((people, 2)) * [1, slopes], item % 2
        logit = own[person, 0] + own[person, 1] * x + (0.8 * rng.standard_normal(trials)[item] if items else 0)
        rows = {"participant": person, "item": item, "x": x, "yes": rng.binomial(1, special.expit(logit))}
        formula = f"logit ~ x + ({'1 + x' if slopes else '1'} | participant)" + (" + (1 | item)" if items else "")
        result = fit(logistic(), pd.DataFrame(rows), vary=formula)
        kernel = numpyro.infer.NUTS(by_hand, target_accept_prob=0.95)
        chains = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
        sampler = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=2500, **chains)
        sampler.run(jax.random.key(0), rows, people, slopes, items)
        theirs = sampler.get_samples()
        reference = {
            "typical(logit)": theirs["typical"][:, 0],
            "typical(logit~x)": theirs["typical"][:, 1],
            "sd(logit)": theirs["sds"][:, 0],
            "sd(logit: x 1 vs 0)": theirs["sds"][:, 1],
            "cor(logit, logit~x)": theirs["correlation"],
            "sd over item(logit)": theirs.get("sd"),
        }
        ours = result.tree["posterior"].dataset
        pairs = [(ours[name].values, np.asarray(draws)) for name, draws in reference.items() if name in ours]
        off = [abs(mine.mean() - draws.mean()) / draws.std() for mine, draws in pairs]
        widths = [mine.std() / draws.std() for mine, draws in pairs]
        print(f"{case}: {len(pairs)} means within {max(off):.3f} SD, widths {min(widths):.3f} to {max(widths):.3f}.")
        print(*(note for note in result.notes if "sweeps" in note), flush=True)


def coverage(folder: Path) -> None:
    """The sampler alone, on 100 studies from the prior: 12 people, each with two logits and 15 trials of each."""

    def log_prior(typical: np.ndarray) -> np.ndarray:
        return -(typical**2).sum(axis=1) / 2

    def log_likelihood(counts: np.ndarray, points: np.ndarray) -> np.ndarray:
        return (counts * points + 15 * special.log_expit(-points)).sum(axis=-1)

    kinds, slopes = Kinds(np.zeros((1, 2)), np.zeros((1, 0)), np.zeros(0), np.zeros(0)), np.tile(np.eye(2), (12, 1, 1))
    structure = Structure(np.zeros((12, 2)), slopes, np.eye(2), np.zeros(2), np.arange(2), kinds, (), log_prior)
    rng, held = np.random.default_rng(0), []
    for study in range(100):
        means, sds, correlation = rng.standard_normal(2), abs(rng.standard_normal(2)), rng.uniform(-1, 1)
        people = rng.multivariate_normal(means, np.outer(sds, sds) * [[1, correlation], [correlation, 1]], 12)
        sampler = Sampler(structure, partial(log_likelihood, rng.binomial(15, special.expit(people))), 1.0, 0.8)
        runner = Runner(sampler, study, Journal(), lambda share: None)
        kept = runner.run(400, 10_000, lambda it: SimpleNamespace(draws=it, named={"": it["typical"][..., 0]})).draws
        roots = kept["root 0"].reshape(-1, 2, 2)
        found = np.linalg.norm(roots, axis=2)
        draws = np.column_stack([kept["typical"].reshape(-1, 2), found, roots[:, 1, 0] / found[:, 1]])
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        truth = np.array([*means, *sds, correlation])
        held.append((low < truth) & (truth < high))
    shares = np.mean(held, axis=0)
    print(f"Means {shares[:2].mean():.1%}, SDs {shares[2:4].mean():.1%}, correlations {shares[4]:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    globals()[sys.argv[2]](Path(sys.argv[1]))
