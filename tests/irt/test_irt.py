from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

import cogfit
from cogfit.irt.responses import read_responses
from tests import toys


@pytest.fixture(scope="module")
def analyst():
    return cogfit.load(Path(__file__).parents[1] / "design" / "format_1.cogfit", toys.rasch())


def test_lsat6_matches_the_published_fits(real_data):
    """Bock and Lieberman (1970), as fitted by the R package ltm."""
    bank = cogfit.calibrate(real_data / "irt/lsat6.csv")
    np.testing.assert_allclose(bank.table["slope"], [0.8254, 0.7229, 0.8905, 0.6886, 0.6575], atol=0.02)
    np.testing.assert_allclose(bank.table["difficulty"], [-3.3597, -1.3696, -0.2799, -1.8659, -3.1236], atol=0.02)
    rasch = cogfit.calibrate(real_data / "irt/lsat6.csv", "rasch")
    found = bank.log_likelihood, rasch.log_likelihood, rasch.table["ability_sd"][0]
    assert found == pytest.approx((-2466.653, -2466.938, 0.7551), abs=0.005) and not bank.warnings


def test_a_doubtful_scoring_key_is_named(real_data):
    bank = cogfit.calibrate(real_data / "irt/sat12_scored.csv")
    assert bank.log_likelihood == pytest.approx(-9488.955, abs=0.05) and "Item.32" in bank.warnings[0].details["items"]


def test_items_are_recovered_from_a_matrix_with_half_its_cells_missing():
    rng = np.random.default_rng(0)
    difficulty = np.linspace(-3, 3, 20)
    answers = (rng.random((2000, 20)) < special.expit(rng.normal(0, 2, (2000, 1)) - difficulty)).astype(float)
    answers[rng.random(answers.shape) < 0.5] = np.nan
    bank = cogfit.calibrate(pd.DataFrame(answers).add_prefix("q").assign(easy=1), "rasch")
    # Each estimate has a standard error near 0.11, and the SD of ability one near 0.05.
    assert np.sqrt(np.mean((bank.table["difficulty"][:20] - difficulty) ** 2)) < 0.17
    assert (
        abs(bank.table["ability_sd"][0] - 2) < 0.15
        and bank.table["difficulty"][20] < -8
        and "easy" in bank.warnings[0].details["items"]
    )


def test_a_rasch_calibration_names_a_reversed_item(real_data):
    answers = pd.read_csv(real_data / "irt/lsat6.csv").assign(reversed=lambda it: 1 - it.pop("Item 3"))
    warning = cogfit.calibrate(answers, "rasch", items=answers.columns).warnings[0]
    assert (warning.code, warning.details["items"]) == ("flat_items", ["reversed"])


def test_ten_adaptive_items_beat_ten_random_ones_on_held_out_people(real_data, analyst):
    people = pd.read_csv(real_data / "irt/ecpe.csv")
    bank = cogfit.calibrate(people[::2])
    errors = []
    for policy in (bank.administer(analyst), toys.train(bank.model, cogfit.Random(), trials=10)):
        table = bank.replay(policy, people[1::2])
        assert not table.duplicated(["participant", "item"]).any()
        errors.append(table.query("trial == 10").eval("(ability - full_ability) ** 2").to_numpy())
    gain = errors[1] - errors[0]
    assert gain.mean() > 3 * gain.std() / np.sqrt(len(gain))


def test_a_request_gets_the_nearest_unused_item_and_an_unanswered_one_is_lost(tmp_path):
    bank = cogfit.Bank(pd.DataFrame({"item": ["=a", "b", "7", "d"], "difficulty": [-3, 0.4, -0.5, 2], "ability_sd": 2}))
    bank.save(tmp_path / "bank.xlsx")
    assert cogfit.catalog.rasch(bank=tmp_path / "bank.xlsx").designs == bank.model.designs
    policy = bank.administer(toys.train(toys.rasch(), cogfit.Fixed({"difficulty": [0, 0, 0]}), trials=3))
    table = bank.replay(policy, pd.DataFrame({"id": ["p"], "=a": [1], "b": [1], "7": [None], "d": [0]}))
    assert table["item"].tolist() == ["b", "7", "d"] and table["sd"][1] == table["sd"][0]
    expected = toys.rasch_moments([0.4, 2], [1, 0])[0], toys.rasch_moments([-3, 0.4, 2], [1, 1, 0])[0]
    assert tuple(table.loc[2, ["ability", "full_ability"]]) == pytest.approx(expected, abs=1e-4)
    experiment = cogfit.Experiment(policy)
    assert experiment.ask() == {"item": "b"}
    experiment.tell({"correct": 1})
    experiment.ask()
    with pytest.raises(cogfit.DataError, match="no item may repeat"):
        experiment.tell({"correct": 1}, design={"item": "b"})


@given(
    arrays(float, (4, 3), elements=st.sampled_from([0.0, 1.0, np.nan])),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "Class of 2024\n\n"]),
    st.sampled_from([None, "Student ID"]),
)
def test_a_matrix_reads_the_same_however_it_was_saved(tmp_path_factory, answers, separator, title, id_name):
    path = tmp_path_factory.getbasetemp() / "answers.csv"
    frame = pd.DataFrame(answers, pd.Index([11, 12, 13, 14], name=id_name), ["q1", "q2", "q3"])
    path.write_text(title + frame.to_csv(sep=separator, decimal="," if separator == ";" else "."))
    found = read_responses(path)
    np.testing.assert_array_equal(found, answers)
    assert list(found) == ["q1", "q2", "q3"] and list(found.index) == ["11", "12", "13", "14"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,age\n1,0,23\n", "line 2, column 'age'.*items="),
        ("1,0,1\n0,0,1\n", "needs a header"),
        ("a,a,b\n1,0,1\n", "2 columns called 'a'"),
        ("a,b,c\n1,0,\n", "Nobody answered c"),
        ("a,b,c\n1,0,1\n", "needs 10 people"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "answers.csv").write_text(text)
    with pytest.raises(cogfit.DataError, match=message):
        cogfit.calibrate(tmp_path / "answers.csv")


def test_a_total_below_a_bank_is_not_an_item():
    with pytest.raises(cogfit.DataError, match="row 3 is called 'Total'"):
        cogfit.Bank(pd.DataFrame({"item": ["a", "b", "Total"], "difficulty": [1, 2, 3]}))


@pytest.mark.parametrize(
    "names", [("discrimination", "difficulty", "guessing"), ("a", "b", "c"), ("Dscrmn", "Dffclt", "Gussng")]
)
def test_a_3pl_bank_is_read_saved_and_scored(names, tmp_path):
    slope, difficulty, guessing = np.linspace(0.6, 2.4, 12), np.linspace(2, -2, 12), np.linspace(0.1, 0.3, 12)
    items = [f"q{number}" for number in range(12)]
    table = pd.DataFrame({"item": items} | dict(zip(names, (slope, difficulty, guessing), strict=True)))
    cogfit.Bank(table).save(tmp_path / "bank.csv")
    model, right = cogfit.Bank(tmp_path / "bank.csv").model, np.arange(12) % 3 > 0
    grid = np.linspace(-4, 4, 9)
    chance = guessing + (1 - guessing) / (1 + np.exp(-slope * (grid[:, None] - difficulty)))
    found = model.log_likelihood({"correct": 1 * right}, {"ability": grid[:, None]}, {"item": np.arange(12)})
    np.testing.assert_allclose(found, np.log(np.where(right, chance, 1 - chance)), atol=1e-4)


@pytest.mark.slow
def test_a_person_in_estimated_banks_gets_the_nearest_unused_item_of_one_bank():
    model = cogfit.estimated_banks(items=12, banks=3)
    table = model.simulate({"ability": 0.0}, designs={"difficulty": [0.0] * 12}, participants=30)
    shown = table["item_difficulty"].to_numpy().reshape(30, 12)
    assert (np.diff(abs(shown), axis=1) >= 0).all() and (np.diff(np.sort(shown), axis=1) > 0).all()
    assert len(np.unique(shown, axis=0)) == 3
    easy, hard = (table.query(rule)["correct"].mean() for rule in ("item_difficulty < -2", "item_difficulty > 2"))
    assert easy > 0.8 and hard < 0.2


@pytest.mark.slow
def test_a_replay_gives_the_networks_own_estimate_too():
    policy = cogfit.load(Path(__file__).parents[1] / "design" / "format_1.cogfit", toys.rasch())
    rng, difficulties = np.random.default_rng(0), np.linspace(-6, 6, 40)
    right = rng.logistic(rng.normal(0, 2, (200, 1)), size=(200, 40)) > difficulties
    bank = cogfit.Bank(
        pd.DataFrame({"item": [f"q{it}" for it in range(40)], "difficulty": difficulties, "ability_sd": 2})
    )
    last = bank.replay(bank.administer(policy), pd.DataFrame(right).add_prefix("q")).query("trial == 10")
    assert (last["network_ability"] - last["ability"]).abs().mean() < 0.5 * last["sd"].mean()
