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


def adoirt(trained: dict[str, cogfit.Policy]) -> pd.DataFrame:
    """The squared error of ten items' estimate, for each bank. People answer by the true difficulties."""
    rows = []
    for index in range(BANKS):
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
        rows.append({name: np.mean((it["ability"] - ability[CALIBRATED_ON:]) ** 2) for name, it in finals.items()})
    return pd.DataFrame(rows)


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
    given = parser.parse_args()
    warnings.simplefilter("ignore", cogfit.CogfitWarning)
    trained = dict(policies("rasch", ["analyst", "fixed"], given.keep))
    analysts = {name: policy for name, policy in trained.items() if name.startswith("analyst")}
    print(bank := cogfit.calibrate(given.data / "lsat6.csv"), bank.log_likelihood, sep="\n")
    show(held_out(given.data / "ecpe.csv", analysts))
    show(adoirt(analysts | {"fixed": trained["fixed, seed 0"]}))


if __name__ == "__main__":
    main()
