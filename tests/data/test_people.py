"""Who is who and which block is which, with advice that can be pasted."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import cogfit
from cogfit.cli import app
from tests import toys


def following_advice(model, data, flag):
    """Read the data with the first such flag that the refusal gives, as a shell would take it."""
    with pytest.raises(cogfit.DataError) as refusal:
        cogfit.read(model, data)
    advice = re.search(f"""{flag} ("[^"]*"|'[^']*'|[^ ,]+)""", str(refusal.value))[0]
    flags = app.parse_args(["fit", "model", "--out", "out", *shlex.split(advice)])[1].arguments
    return cogfit.read(model, data, **flags["reading"].options())


def heads(data):
    return {dataset.participant: dataset.outcomes["heads"].tolist() for dataset in data.datasets}


def runs(folder, pattern):
    paths = [folder / pattern.format(person, run) for person in ("01", "02") for run in (1, 2)]
    for path, value in zip(paths, (0, 1, 1, 1), strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"heads\n{value}\n")
    return paths


@pytest.mark.parametrize("pattern", ["p{}_run{}.csv", "p{} session {}.csv", "day{1}-p{0}.csv"])
def test_runs_of_one_person_are_not_taken_for_people(tmp_path, pattern):
    assert heads(following_advice(toys.coin(), runs(tmp_path, pattern), "--file-names")) == {
        "p01": [0, 1],
        "p02": [1, 1],
    }


@pytest.mark.parametrize(("pattern", "given"), [("sub-{}_run-{}.tsv", None), ("sub-{}/{}.csv", "{participant}/*")])
def test_a_person_comes_from_a_bids_name_or_a_folder(tmp_path, pattern, given):
    data = cogfit.read(toys.coin(), runs(tmp_path, pattern), file_names=given)
    assert heads(data) == {"sub-01": [0, 1], "sub-02": [1, 1]}


def test_the_advice_names_the_persons_own_column():
    table = {"Response ID": [1, 2, 3, 4], "Participant Private ID": [7, 7, 8, 8], "heads": [0, 1, 1, 1]}
    assert heads(following_advice(toys.coin(), pd.DataFrame(table), "--column")) == {7: [0, 1], 8: [1, 1]}


def test_the_advice_for_a_row_of_totals_leaves_it_out():
    table = pd.DataFrame({"participant": ["a", "a", "b", "Mean"], "heads": [1, 1, 1, 1]})
    assert heads(following_advice(toys.coin(), table, "--where")) == {"a": [1, 1], "b": [1]}


def test_a_map_matches_numbers_as_numbers_and_is_named_if_it_matches_nothing():
    data = cogfit.read(toys.coin(), pd.DataFrame({"heads": ["2.0", "1", "2e0"]}), maps={"heads": {2: 0, "yes": 1}})
    assert list(heads(data).values()) == [[0, 1, 0]] and "heads:yes=1" in data.warnings[0]


def test_interleaved_problems_each_keep_their_own_state():
    apart = toys.learner().simulate({"rate": 0.2}, designs={"block": np.repeat(list("abc"), 30)}, seed=1)
    apart = apart[["block", "choice", "reward"]]
    mixed = apart.iloc[np.argsort(apart.groupby("block").cumcount().to_numpy(), kind="stable")]
    fit = toys.fit(toys.learner(), mixed, cogfit.Exact(sampler="importance"))
    rates = np.linspace(0.001, 0.999, 999)
    toys.assert_close(toys.draws(fit, "rate"), *toys.moments(rates, toys.learner_scores(apart, rates).sum(0)), 1000)
    assert fit.to_arviz()["observed_data"]["choice"].values.ravel().tolist() == mixed["choice"].tolist()


def test_blocks_that_may_have_been_counted_again_need_a_word():
    table = pd.DataFrame({"session": [1, 1, 2, 2], "block": [1, 2, 1, 2], "choice": 1, "reward": 1})
    with pytest.raises(cogfit.DataError, match="--blocks"):
        cogfit.read(toys.learner(), table)
    for word, blocks in (("resume", 2), ("restart", 4)):
        assert cogfit.read(toys.learner(), table, blocks=word).datasets[0].schedule.fresh.sum() == blocks


def test_pixels_convert_only_to_pixels():
    model = toys.box(outcomes={"y": cogfit.Real(unit="px")})
    table = pd.DataFrame({"y": [3.0, 4.0]})
    assert cogfit.read(model, table, units={"y": "pixels"}).datasets[0].outcomes["y"].tolist() == [3, 4]
    for unit in ("mm", "inch", "deg"):
        with pytest.raises(cogfit.DataError, match=unit):
            cogfit.read(model, table, units={"y": unit})
