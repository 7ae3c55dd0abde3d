"""What the page says of made-up results."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from baselines.races import page
from baselines.races.record import Race, Result, kept


def row(kind, theirs, ours, **about):
    race = Race("it", "work", "error", kind, "Peer", list, {"Ours": []}, **about)
    results = {("it", "Peer"): [Result(*it) for it in theirs], ("it", "Ours"): [Result(*it) for it in ours]}
    return page.table([race], results).splitlines()[-1].strip("| ").split(" | ")[2:]


def test_the_ratio_is_of_cold_times_and_quality_is_paired():
    found = row("fit", [(0, 900, 2), (1, 300, 3.2)], [(0, 10, 1), (1, 1, 2), (2, 1, 50), (0, 4, 1, True)])
    assert found[:3] == ["300 s", "`Ours`", "10.0 s (4.0 s)"] and found[3].startswith("30")
    assert found[4] == "error: 2.600, 1.500" and found[5] == "+1.100 ± 0.100, ahead in 2 of 2"


def test_a_peer_that_wins_is_named_and_one_that_was_stopped_is_a_bound():
    found = row("trial", [(0, 0.001, 5), (1, 0.003, 6.1)], [(0, 0.004, 4), (1, 0.004, 5)], lower=False)
    assert "**Peer is faster**" in found[3] and "**Peer is better**" in found[5]
    assert row("fit", [(0, 1, 1), (1, 1, 3)], [(0, 1, 2), (1, 1, 2.1)])[5].endswith("ahead in 1 of 2")
    stopped = row("fit", [(0, 1200, np.nan)], [(0, 10, 1)])
    assert stopped[0] == "at least 1,200 s" and stopped[3].startswith("at least 120")


def test_training_counts_the_first_run_that_reaches_the_goal():
    ours = [(1, 10, 0.6), (2, 20, 0.49), (3, 40, 0.46)]
    assert row("training", [(1, 50, 0.7), (2, 100, 0.5)], ours, goal=0.5)[3].startswith("5.0")
    assert row("training", [(1, 50, 0.7), (2, 100, 0.8)], ours, goal=0.5)[3].startswith("at least 5.0")
    assert "did not get there" in row("training", [(1, 50, 0.4)], ours[:1], goal=0.5)[3]


def test_the_page_keeps_what_is_around_its_section(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "PACKAGES", ["jax"])
    (path := tmp_path / "figures.md").write_text(f"before\n{page.BEGIN}\nstale\n{page.END}\nafter\n")
    (tmp_path / "kept.json").write_text("[[0, 2.0, 0.5, false]]")
    results = {("it", name): kept(None, tmp_path / "kept.json") for name in ("Peer", "Ours")}
    race = Race("it", "work", "error", "fit", "Peer", list, {"Ours": []}, caveat="A special case.")
    page.write(path, [race], results, quick=True)
    text = path.read_text()
    assert "|\n\nA special case.\n" in text
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text and "--quick" in text
    assert (tmp_path / "peers.png").stat().st_size > 1000


def test_the_two_moons_draws_match_the_benchmarks_own(real_data):
    pytest.importorskip("sklearn", reason="the peers have an environment of their own")
    from baselines.races.fitting import moons_posterior

    known = pd.read_csv(real_data / "sbibm/two_moons/reference_posterior_samples.csv").to_numpy()
    for view in (lambda it: abs(it.sum(axis=1)), lambda it: it[:, 0], np.diff):
        assert stats.ks_2samp(view(known).ravel(), view(moons_posterior()).ravel()).pvalue > 0.001
