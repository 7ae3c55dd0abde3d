"""Adaptive tests from calibrated banks: the ADOIRT protocol on simulated people, and replays on real ones."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import cogfit
from baselines.benchmarks.design import policies

BANKS, CALIBRATED_ON, ITEMS, TESTED = 50, 200, 50, 1000


def adoirt(trained: dict[str, cogfit.Policy], banks: int) -> pd.DataFrame:
    """The squared error of ten items' estimate, for each bank. People answer by the true difficulties.

    A network is scored twice: by the bank's likelihood, and by its own estimate, as in the thesis.
    """
    rows = []
    for index in range(banks):
        rng = np.random.default_rng(index)
        difficulty, ability = rng.uniform(-6, 6, ITEMS), rng.normal(0, 2, CALIBRATED_ON + TESTED)
        answers = pd.DataFrame(rng.random((len(ability), ITEMS)) < special.expit(ability[:, None] - difficulty))
        answers = answers.add_prefix("item").astype(int)
        bank = cogfit.calibrate(answers[:CALIBRATED_ON], "rasch")
        tests = {name: bank.administer(policy) for name, policy in trained.items()}
        tests["random"] = cogfit.train(bank.model, cogfit.Random(), trials=10)
        finals = {
            name: bank.replay(it, answers[CALIBRATED_ON:], seed=index).query("trial == 10")
            for name, it in tests.items()
        }
        estimates = {name: it["ability"] for name, it in finals.items()}
        estimates |= {
            f"{n}, own estimate": it["network_ability"] for n, it in finals.items() if "network_ability" in it
        }
        rows.append({name: np.mean((it - ability[CALIBRATED_ON:]) ** 2) for name, it in estimates.items()})
    return pd.DataFrame(rows)


def as_in_the_thesis(budget: int, names: list[str]) -> dict[str, cogfit.Policy]:
    """Its contestants, trained through estimated banks other than those that score them."""
    model = cogfit.estimated_banks(seed=BANKS)
    methods: dict[str, cogfit.DesignMethod] = {
        "adaptive": cogfit.Analyst(budget=budget, lapses=0.0),
        "masked": cogfit.Analyst(adaptive=False, budget=budget, lapses=0.0),
        "random designs": cogfit.RandomAnalyst(budget=budget, lapses=0.0),
    }
    return {name: cogfit.train(model, methods[name], trials=10, verbose=False) for name in names}


def held_out(path: Path, trained: dict[str, cogfit.Policy]) -> pd.DataFrame:
    """The squared distance from the full test's ability, for each person of the half not calibrated on."""
    people = pd.read_csv(path)
    bank = cogfit.calibrate(people[::2])
    tests = {name: bank.administer(policy) for name, policy in trained.items()}
    for name, method in (
        ("greedy", cogfit.Greedy()),
        ("on the bank", cogfit.Analyst(seconds=60)),
        ("random", cogfit.Random()),
    ):
        tests[name] = cogfit.train(bank.model, method, trials=10, verbose=False)
    finals = {name: bank.replay(test, people[1::2]).query("trial == 10") for name, test in tests.items()}
    return pd.DataFrame({name: (it["ability"] - it["full_ability"]) ** 2 for name, it in finals.items()})


def show(errors: pd.DataFrame) -> None:
    """Each column's mean, and its paired difference from random items."""
    gaps = errors.sub(errors["random"], axis=0)
    columns = {"MSE": errors.mean(), "se": errors.sem(), "ratio": errors.mean() / errors["random"].mean()}
    print(pd.DataFrame(columns | {"difference": gaps.mean(), "its se": gaps.sem()}).round(4), flush=True)


def main() -> None:
    """Print the three results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with lsat6.csv and ecpe.csv")
    parser.add_argument("--keep", type=Path, default=Path("policies"))
    parser.add_argument("--thesis", nargs="+", help="only train these through estimated banks: adaptive, masked, ...")
    parser.add_argument("--budget", type=int, default=300_000)
    parser.add_argument("--banks", type=int, default=BANKS)
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    if given.thesis:
        return show(adoirt(as_in_the_thesis(given.budget, given.thesis), given.banks))
    trained = dict(policies("rasch", ["analyst", "fixed"], given.keep))
    analysts = {name: policy for name, policy in trained.items() if name.startswith("analyst")}
    print(bank := cogfit.calibrate(given.data / "lsat6.csv"), bank.log_likelihood, sep="\n")
    show(held_out(given.data / "ecpe.csv", analysts))
    show(adoirt(analysts | {"fixed": trained["fixed, seed 0"]}, given.banks))


if __name__ == "__main__":
    main()
