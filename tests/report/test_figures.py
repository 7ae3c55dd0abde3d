"""A fit's plots: their numbers against pandas, which kinds apply, and their labels."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import cogfit
from cogfit.report import behaviour, plots
from cogfit.report.charts import band
from cogfit.report.trials import Choices, Trials
from tests import known, toys

TIMED = ["distribution", "quantile_probability", "delta", "conditional_accuracy"]


def curves(statistic, fit=None, **choices):
    panels = statistic(Trials((fit or known.conflict_fit()).tree), Choices(**choices))
    return {(panel.title, curve.label, curve.response): curve for panel in panels for curve in panel.curves}


def vincentised(shares, **where):
    rows = known.conflict_table().query(" and ".join(f"{name} == {value!r}" for name, value in where.items()))
    return rows.groupby("participant")["wait"].quantile(shares).unstack().mean().to_numpy()


def test_the_plots_of_times_show_what_pandas_finds_in_the_data():
    table = known.conflict_table()
    opposite = table[table["flanker"] == "opposite"]
    (delta,) = curves(behaviour.delta).values()
    slow, fast = (vincentised(behaviour.DECILES, flanker=name, correct=1) for name in ("opposite", "same"))
    np.testing.assert_allclose([delta.across[0], delta.up[0]], [(slow + fast) / 2, slow - fast], atol=1e-6)

    errors = curves(behaviour.quantile_probability)["", "flanker = opposite", "error"]
    np.testing.assert_allclose(errors.up[0], vincentised(behaviour.QUANTILES, flanker="opposite", correct=0), atol=1e-6)
    np.testing.assert_allclose(errors.across[0], 1 - opposite.groupby("participant")["correct"].mean().mean())

    waits = opposite.groupby("participant")["wait"]
    fifth = (waits.rank() - 1) * 5 // waits.transform("size")
    expected = opposite.groupby(["participant", fifth])["correct"].mean().unstack().mean()
    np.testing.assert_allclose(curves(behaviour.conditional_accuracy)["", "flanker = opposite", ""].up[0], expected)

    errors = curves(behaviour.distribution)["flanker = opposite", "error", ""]
    counts = np.histogram(opposite.loc[opposite["correct"] == 0, "wait"].astype("float32"), errors.across)[0]
    np.testing.assert_allclose(errors.up[0] * np.diff(errors.across), counts / len(opposite))


def test_the_band_is_the_models_own_and_holds_nine_points_in_ten():
    (delta,) = curves(behaviour.delta).values()
    # The median time of a correct answer is exp(-0.5) s, and exp(-0.3) s with opposite flankers.
    assert band(delta.up)[0, 4] == pytest.approx(np.exp(-0.3) - np.exp(-0.5), abs=0.015)
    values = np.random.default_rng(0).standard_normal((41, 10_000))
    _, low, high = band(values)
    assert ((low < values[0]) & (values[0] < high)).mean() == pytest.approx(0.9, abs=0.015)


def test_a_learning_curve_follows_the_place_in_each_block_however_blocks_are_interleaved():
    designs = pd.DataFrame({"block": np.tile(np.arange(8), 6)})
    table = toys.learner().simulate({"rate": 0.4}, designs=designs)
    fit = known.fit(toys.learner(), table, known.Known(known.near(0.4)))
    (curve,) = curves(behaviour.learning, fit, outcome="reward", correct=1).values()
    np.testing.assert_allclose(curve.up[0], table.groupby(table.groupby("block").cumcount())["reward"].mean())


def test_a_psychometric_curve_of_a_table_shows_its_proportions(retention):
    table = pd.DataFrame({"lag": [9, 1, 3], "n": 50, "recalled_mean": [0.4, 0.7, 0.5]})
    fit = known.fit(retention, table, known.Known(known.near(0.9, 0.4)))
    (curve,) = curves(behaviour.psychometric, fit).values()
    np.testing.assert_allclose([curve.across, curve.up[0]], [[1, 3, 9], [0.7, 0.5, 0.4]], rtol=1e-6)
    np.testing.assert_allclose(band(curve.up)[0], 0.9 * np.array([2, 4, 10]) ** -0.4, atol=0.03)
    assert fit.plot_kinds() == ["psychometric", "predicted", "forest", "posterior", "pairs"]


def test_a_plot_that_does_not_apply_says_why_and_lists_those_that_do():
    fit = known.conflict_fit()
    assert fit.plot_kinds() == [*TIMED, "predicted", "forest", "posterior", "pairs", "trace"]
    for kind, options, phrase in [
        ("learning", {}, "no state.*This fit has: distribution, quantile_probability"),
        ("detla", {}, "Did you mean 'delta'"),
        ("delta", {"by": "side"}, "no design 'side'"),
        ("delta", {"correct": "yes"}, "must be a value of correct"),
        ("forest", {"participant": 9}, "no participant 9"),
        ("forest", {"parameters": "speed"}, "no parameter 'speed'"),
    ]:
        with pytest.raises(cogfit.CogfitError, match=phrase):
            fit.plot(kind, **options)
    assert "forest" in cogfit.Fit.load(Path(__file__).parents[1] / "inference/format_1.nc").plot_kinds()


def shown_texts(figure):
    """Each label that is drawn, with its box."""
    plots.png(figure)
    figure.draw_without_rendering()
    hidden = set()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        used = axis.get_major_ticks()[: len(axis.get_majorticklocs())]
        hidden |= {tick.label1 for tick in axis.majorTicks if tick not in used or not low <= tick.get_loc() <= high}
    texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in hidden]
    return [(text, text.get_window_extent()) for text in texts]


def assert_legible(figure):
    texts = shown_texts(figure)
    for text, box in texts:
        assert not text.get_parse_math() or "$" not in text.get_text()
        assert figure.bbox.padded(1).contains(box.x0, box.y0) and figure.bbox.padded(1).contains(box.x1, box.y1), text
    for (first, one), (second, other) in combinations(texts, 2):
        assert not one.padded(-1).overlaps(other) or first.get_rotation() % 90, (first, second)


@pytest.mark.parametrize(
    "kinds", [["delta"], pytest.param([*TIMED, "predicted", "forest", "pairs", "trace"], marks=pytest.mark.slow)]
)
def test_long_labels_with_dollar_signs_stay_text_and_do_not_collide(kinds, tmp_path):
    names = tuple(f"$\\frac{{{index}$ with a very long description of its flankers {index}" for index in range(4))
    table = known.conflict(names).simulate({"skill": 2.5, "pace": -0.7}, trials=128, participants=2)
    table["participant"] = table["participant"].map("$\\oops$ a participant with a long name {}".format)
    known.fit(known.conflict(names), table, known.Known(known.near(2.5, -0.7), chains=4)).save(tmp_path / "fit.nc")
    fit = cogfit.Fit.load(tmp_path / "fit.nc")
    for kind in kinds:
        assert_legible(fit.plot(kind))
    if "predicted" in kinds:
        assert_legible(fit.plot("predicted", participant=table["participant"][0]))
