import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from tests import toys

TIMED = toys.box(outcomes={"rt": cogfit.Real(0, 10, "s")}, designs={"lag": cogfit.Real(0, 100, "s")})


def read(model, columns_, **options):
    return cogfit.read(model, pd.DataFrame(columns_), **options)


@pytest.mark.parametrize("value", [np.nan, 7, 0.5, "yes", -1, np.inf])
def test_an_invalid_response_is_refused_with_its_place(retention, value):
    with pytest.raises(cogfit.DataError, match=r"row 2, column 'recalled': .*0 or 1"):
        read(retention, {"lag": [1, 2, 3], "recalled": [1, value, 0]})


@pytest.mark.parametrize(
    ("ratings", "advice"),
    [([1, 2, 6], "counts from 1. Then subtract"), ([-1, 4], "add 1"), ([0, 6], r"5\. If it marks")],
)
def test_a_scale_that_is_counted_from_another_number_is_named(ratings, advice):
    scale = cogfit.BlackBox(
        lambda rng, params, designs: {"rating": rng.binomial(5, params["p"], len(designs["trial"]))},
        priors={"p": dist.Uniform(0.0, 1.0)},
        outcomes={"rating": cogfit.Integer(0, 5)},
    )
    with pytest.raises(cogfit.DataError, match=advice):
        cogfit.fit(scale, pd.DataFrame({"rating": ratings}))


def test_flags_rename_recode_convert_and_select(retention):
    table = {
        "Delay": [1000, 2500, 4000, 0],
        "said": ["Yes", "no", "yes", "?"],
        "phase": ["test"] * 3 + ["practice"],
        "mood": [1, 2, 2, 3],
    }
    data = read(
        retention,
        table,
        columns={"lag": "delay", "recalled": "said"},
        units={"lag": "ms"},
        maps={"recalled": {"yes": 1, "no": 0}},
        where="phase == 'test'",
    )
    (dataset,) = data.datasets
    assert dataset.schedule.designs["lag"].tolist() == [1, 2.5, 4] and dataset.outcomes["recalled"].tolist() == [
        1,
        0,
        1,
    ]
    for phrase in (
        "Read 3 trials",
        "Rows left out: 1",
        "Yes as 1, no as 0, yes as 1",
        "ignored: mood (2 values)",
        "from ms to s",
    ):
        assert phrase in " ".join(data.notes)


@pytest.mark.parametrize("column", ["subject", "ID", "subj_idx", "Participant ID", "user", "PROLIFIC_PID"])
def test_an_id_column_must_be_mapped_or_pooled(column):
    table = {column: [7, 7, 3, 3], "heads": [0, 1, 1, 1]}
    with pytest.raises(cogfit.DataError, match=f'--column "?participant={column}.*--pool'):
        read(toys.coin(), table)
    assert [d.participant for d in read(toys.coin(), table, columns={"participant": column}).datasets] == [7, 3]
    assert [d.people for d in read(toys.coin(), table, pool=True).datasets] == [2]


def test_people_in_an_index_or_in_separate_files_stay_apart(tmp_path):
    table = pd.DataFrame({"participant": ["a", "b", "a"], "heads": [0, 1, 1]}).set_index("participant")
    assert [d.outcomes["heads"].tolist() for d in cogfit.read(toys.coin(), table).datasets] == [[0, 1], [1]]
    for name in ("ann", "bo"):
        (tmp_path / f"{name}.csv").write_text("heads\n1\n0\n")
    assert [d.participant for d in cogfit.read(toys.coin(), sorted(tmp_path.glob("*.csv"))).datasets] == ["ann", "bo"]


@pytest.mark.parametrize(
    ("table", "options", "phrase"),
    [
        ({"participant": ["S1", "s1"]}, {}, "both 'S1' and 's1'"),
        ({"participant": ["S1", None]}, {}, "row 2.*merged cells"),
        ({}, {"columns": {"delay": "lag"}}, "model's name first"),
        ({}, {"constants": {"lag": 1}}, "already has a column"),
        ({}, {"units": {"rt": "kg"}}, "Cannot convert rt"),
        ({}, {"where": "lag > 9"}, "leaves no rows"),
        ({}, {"where": "phase == 1"}, "Cannot apply --where"),
        ({}, {"where": "lag"}, "true or false"),
        ({}, {"colums": {}}, "Did you mean 'columns'"),
        ({"rt": [512, 733]}, {}, "--unit rt=ms"),
        ({"time_ms": [5, 7]}, {"columns": {"rt": "time_ms"}}, "seems to be in ms"),
    ],
)
def test_a_doubtful_reading_is_refused(table, options, phrase):
    with pytest.raises(cogfit.DataError, match=phrase):
        read(TIMED, {"lag": [1, 2], "rt": [0.5, 0.7]} | table, **options)


def test_a_design_beyond_its_range_is_kept_and_a_cut_on_an_outcome_is_warned_of():
    data = read(TIMED, {"lag": [1, 500, 2], "rt": [0.5, 0.7, 0.1]}, where="rt > 0.2")
    assert data.datasets[0].schedule.designs["lag"].tolist() == [1, 500]
    assert (data.warnings[0].code, data.warnings[0].details["outcomes"]) == ("selected_on_outcome", ["rt"])


def test_a_fixed_parameter_that_varies_in_the_file_is_refused(retention):
    with pytest.raises(cogfit.DataError, match="holds a fixed"):
        read(retention.fix(a=0.9), {"lag": [1, 2], "recalled": [0, 1], "a": [0.9, 0.5]})


def test_lost_trials_are_counted_and_a_time_out_is_data():
    model = toys.box(outcomes={"said": cogfit.Choice(["yes", "no", "none"])})
    data = read(model, {"said": ["yes", "none", "", "No"], "note": list("abcd")}, allow_lost=True)
    assert data.datasets[0].outcomes["said"].tolist() == [0, 2, 1] and "1 lost trial" in data.notes[0]


def test_counts_percentages_and_units_of_an_aggregate_table(retention):
    counts = read(retention, {"lag": [1, 2], "n": [50, 20], "recalled_count": [40, 5]})
    shares = read(retention, {"lag": [1, 2], "recalled_mean": ["80%", "25 %"]}, constants={"n": 20})
    assert [e.value for e in counts.datasets[0].entries] == [e.value for e in shares.datasets[0].entries] == [0.8, 0.25]
    (entry,) = (
        read(TIMED, {"lag": [1], "rt_median": [500], "rt_median_se": [20]}, units={"rt": "ms"}).datasets[0].entries
    )
    assert (entry.statistic.kind, entry.value, entry.se) == ("median", 0.5, 0.02)


def test_a_row_may_average_over_a_mix_of_designs(retention):
    (dataset,) = read(retention, {"lag": ["5|10", "1:3|2:1"], "n": [4, 8], "recalled_mean": [0.5, 0.75]}).datasets
    assert dataset.schedule.designs["lag"].tolist() == [5, 5, 10, 10, *[1] * 6, 2, 2]


def test_pooled_aggregates_take_their_error_from_people():
    table = {"participant": [1, 2, 3], "n": 10, "heads_mean": [0.2, 0.5, 0.8]}
    (entry,) = read(toys.coin(), table, pool=True).datasets[0].entries
    assert (entry.value, entry.se) == pytest.approx((0.5, 0.3 / np.sqrt(3)))


@pytest.mark.parametrize(
    ("table", "phrase"),
    [
        ({"recalled_mean": [0.5]}, "--constant n=100"),
        ({"recalled_mean": [80], "n": [10]}, "a proportion from 0 to 1"),
        ({"recalled_count": [11], "n": [10]}, "n at least as large"),
        ({"recalled_mean": [0.5], "n": [2.5]}, "whole number of trials"),
        ({"recalled_mean": [0.5], "recalled_mean_se": [0]}, "above 0"),
        ({"recalled": [0.5], "n": [10]}, "under the name recalled_mean"),
    ],
)
def test_an_impossible_aggregate_is_refused(retention, table, phrase):
    with pytest.raises(cogfit.DataError, match=phrase):
        read(retention, {"lag": [1]} | table)


def test_names_that_differ_only_in_case_are_not_confused():
    model = toys.box(designs={"D": cogfit.Real(0, 9), "d": cogfit.Real(0, 9)}, priors={"x": dist.Normal(0.0, 1.0)})
    designs = read(model, {"d": [1], "D": [2], "Y": [0.5]}).datasets[0].schedule.designs
    assert (designs["d"][0], designs["D"][0]) == (1, 2)


@pytest.mark.parametrize(
    "column", ["Participant Private ID", "ResponseId", "run_id", "id_subject", "SubjectInitials", "P"]
)
def test_other_names_for_a_person_are_noticed_and_can_be_overruled(column):
    table = {column: ["x", "x", "y", "y"], "block_id": [1, 1, 2, 2], "heads": [0, 1, 1, 1]}
    with pytest.raises(cogfit.DataError, match=f'--column (participant={column}|"participant={column}") '):
        read(toys.coin(), table)
    assert read(toys.coin(), table, constants={"participant": "me"}).datasets[0].people == 1


def test_a_unique_id_numbers_trials_but_names_people_in_an_aggregate_table():
    assert read(toys.coin(), {"id": [1, 2, 3], "heads": [0, 1, 1]}).datasets[0].people == 1
    assert read(toys.coin(), {"heads": [0, 1]}, pool=True).warnings[0].code == "pooled_as_one"
    with pytest.raises(cogfit.DataError, match="person's id"):
        read(toys.coin(), {"id": [1, 2, 3], "n": 10, "heads_count": [2, 5, 8]})


def test_pooling_aggregates_counts_people_and_not_rows_and_is_no_surer_than_the_trials():
    table = {"participant": [1, 1, 2, 2], "n": 100, "heads_mean": [0.2, 0.4, 0.6, 0.8]}
    assert read(toys.coin(), table, pool=True).datasets[0].entries[0].se == pytest.approx(0.2)
    table["heads_mean"] = [0.5, 0.5, 0.49, 0.51]
    assert read(toys.coin(), table, pool=True).datasets[0].entries[0].se == pytest.approx(0.025)


def test_a_learner_is_simulated_for_one_persons_trials_whatever_sets_the_weight():
    model = toys.box(independent_trials=False)
    assert read(model, {"n": [20], "y_mean": 0.5, "y_mean_se": 0.02}).datasets[0].schedule.trials == 20
    assert (
        read(model, {"participant": [1, 2], "n": 20, "y_mean": [0.4, 0.6]}, pool=True).datasets[0].schedule.trials == 20
    )
    with pytest.raises(cogfit.DataError, match="one person's number of trials"):
        read(model, {"y_mean": [0.5], "y_mean_se": 0.02})


def test_means_under_an_outcomes_own_name_are_not_taken_for_trials():
    for extra in ({"n": [100, 100]}, {"rt_sd": [0.1, 0.2]}):
        table = {"lag": [1, 2], "rt": [0.5, 0.7]} | extra
        with pytest.raises(cogfit.DataError, match="--column rt_mean=rt"):
            read(TIMED, table)
        assert not read(TIMED, table, columns={"rt": "rt"}).aggregate
    assert read(TIMED, {"lag": [1, 2], "rt": [0.5, 0.7], "n": 100}, columns={"rt_mean": "rt"}).aggregate
    assert not read(TIMED, {"lag": [1, 2, 3], "rt": 0.5, "n": [1, 2, 3]}).aggregate
    with pytest.raises(cogfit.DataError, match="--column rt_mean_se=rt_sem"):
        read(TIMED, {"lag": [1], "n": 100, "rt_mean": 0.5, "rt_sem": 0.1})


def test_a_design_called_n_is_not_the_number_of_trials():
    model, table = toys.box(designs={"n": cogfit.Integer(1, 3)}), {"n": [1, 2], "y_mean": 0.5}
    with pytest.raises(cogfit.DataError, match="n_trials"):
        read(model, table)
    assert read(model, table | {"n_trials": 50}).datasets[0].schedule.trials == 100


def test_where_compares_numbers_in_a_column_of_text_and_ignores_case():
    table = {"block": ["Practice", "1", "2", "practice"], "lag": [1, 2, 3, 4], "rt": 0.5}
    for where, lags in {
        "block != 1": [1, 3, 4],
        "block != 'PRACTICE'": [2, 3],
        "block in [2, 'practice']": [1, 3, 4],
    }.items():
        assert read(TIMED, table, where=where).datasets[0].schedule.designs["lag"].tolist() == lags
    with pytest.raises(cogfit.DataError, match="'practise', which is in none"):
        read(TIMED, table, where="block != 'practise'")


def test_a_response_too_fast_to_score_still_teaches():
    model = toys.box(outcomes={"won": cogfit.Binary(), "rt": cogfit.Real(0.15, 5)}, independent_trials=False)
    data = read(model, {"won": [0, 1, 0, 1], "rt": [0.5, 0.05, 0.6, None]}, where="rt > 0.15")
    (dataset,) = data.datasets
    assert dataset.schedule.lost.tolist() == [False, False, False, True] and dataset.outcomes["won"][1] == 1
    assert dataset.scored.tolist() == [True, False, True, False]
    assert (data.warnings[1].code, data.warnings[1].details["count"]) == ("partial_trials", 1)


def test_odd_cells_of_a_data_frame():
    assert "keys (2 values)" in read(TIMED, {"lag": [1, 2], "rt": 0.5, "keys": [["a"], ["b", "c"]]}).notes[-1]
    with pytest.raises(cogfit.DataError, match="not allowed"):
        read(toys.box(), {"y": pd.to_timedelta([0.5], "s")})
    signs = toys.box(outcomes={"said": cogfit.Choice(["+", "-"])})
    assert read(signs, {"said": ["'-", "+"]}).datasets[0].outcomes["said"].tolist() == [1, 0]
    with pytest.raises(cogfit.DataError, match="sum to 1.5"):
        read(signs, {"n": [100], "said_+_count": 80, "said_-_count": 70})
