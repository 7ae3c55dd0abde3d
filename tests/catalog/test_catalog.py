import ast
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import cogfit
from cogfit.catalog import grid
from cogfit.catalog import menu as menu_module
from tests import toys

PERSON = {"f_dur": 280.0, "d_sel": 290.0, "p_rec": 0.69}


def test_built_in_models_use_only_the_public_api():
    for path in Path(cogfit.catalog.__file__).parent.rglob("*.py"):
        modules = [
            node.module for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)
        ]
        assert not [name for name in modules if name.startswith("cogfit.") and not name.startswith("cogfit.catalog")]


def test_menus_have_the_published_make_up():
    keys = jax.random.split(jax.random.key(0), 20_000)
    present, absent = (jax.vmap(lambda key, it=it: menu_module.reset(key, {}, {"present": it}))(keys) for it in (1, 0))
    relevance = np.asarray(present.relevance)
    target = (relevance == 3).argmax(axis=1)
    assert ((relevance == 3).sum(axis=1) == 1).all() and stats.chisquare(np.bincount(target)).pvalue > 0.001
    together = np.arange(8) // 4 == target[:, None] // 4
    for levels, shape in [
        (relevance[together & (relevance < 3)], (3.1625, 1.2766)),
        (relevance[~together], (5.3665, 18.8826)),
        (np.ravel(absent.relevance), (2.1422, 13.4426)),
    ]:
        assert stats.binomtest(int((levels == 0).sum()), len(levels), stats.beta.cdf(1 / 3, *shape)).pvalue > 0.001
    assert np.asarray(present.same_length)[relevance == 3].all()


def test_someone_who_recalls_the_menu_looks_once_and_then_goes_to_the_target(menu):
    table = menu.simulate(PERSON | {"p_rec": 1.0, "variability": 0.0}, trials=20_000)
    present, absent = table.query("present == 1"), table.query("present == 0")
    assert present["fixations"].mean() == pytest.approx(1 / 8 + 2 * 7 / 8, abs=4 * 0.331 / len(present) ** 0.5)
    assert absent["fixations"].mean() == pytest.approx(1, abs=0.005) and table["correct"].mean() > 0.999
    moved = (present["time"] - 290 - present["fixations"] * (280 + 37)) / (2.7 * 0.75)
    np.testing.assert_allclose(moved, moved.round(), atol=1e-6)
    assert moved.round().min() >= 1
    key, params, design = jax.random.key(0), PERSON | {"p_rec": 1.0, "p_sem": 0.93}, {"present": 0}
    first_look, _, _ = menu_module.step(key, menu_module.reset(key, params, design), 0, params, design)
    assert first_look.time == pytest.approx(280 + 37 + 2.7 * 0.75)


def test_the_shipped_policy_is_small_and_covers_a_freed_p_sem_but_no_more(menu):
    assert menu_module.POLICY.stat().st_size < 1_000_000
    freed = menu.with_priors(p_sem=dist.Uniform(0.0, 1.0))
    blind, sighted = (freed.simulate(PERSON | {"p_rec": 0.0, "p_sem": p_sem}, trials=4000) for p_sem in (0.0, 1.0))
    assert blind["fixations"].mean() > sighted["fixations"].mean() + 4 * 2**0.5 * blind["fixations"].sem()
    with pytest.raises(cogfit.ModelError, match="trained on"):
        menu.with_priors(f_dur=dist.Uniform(0.0, 2000.0))


def test_walls_are_straight_and_spare_the_goal():
    boards = grid.walls(9, 3, 0)
    assert not boards[:, 4, 4].any() and 0.15 < boards.mean() < 0.5 and (boards != grid.walls(9, 3, 1)).any()
    with pytest.raises(cogfit.ModelError, match="odd"):
        cogfit.catalog.grid_world(size=8)


@pytest.mark.slow
def test_the_grid_posterior_equals_quadrature_and_bolfi_covers_it():
    model = cogfit.catalog.grid_world(layout=4)
    table = model.simulate({"weights": [-0.33, -0.67]}, trials=1000)
    dataset = cogfit.read(model, table).datasets[0]
    cells = -(np.indices((150, 150)).reshape(2, -1).T + 0.5) / 150
    density = model.score({"weights": cells}, dataset.schedule, dataset.outcomes).sum(axis=1)
    exact, approximate = (toys.draws(toys.fit(model, table, method), "weights") for method in (None, cogfit.Bolfi()))
    for axis in range(2):
        mean, sd = toys.moments(cells[:, axis], density)
        toys.assert_close(exact[:, axis], mean, sd, 300)
        assert (
            abs(approximate[:, axis].mean() - mean) < 1.5 * approximate[:, axis].std()
            and 0.7 * sd < approximate[:, axis].std() < 0.25
        )


@pytest.mark.parametrize("method", [cogfit.Exact(), cogfit.Bolfi()], ids=str)
def test_the_power_law_misses_murdocks_short_delays(retention, real_data, method):
    result = toys.fit(
        retention,
        real_data / "memory/murdock1961.csv",
        method,
        columns={"lag": "interval_s", "recalled_mean": "p_recall"},
        constants={"n": 100},
    )
    assert result.predictions().query("missed")["condition"].tolist() == ["lag=1", "lag=3"]
    assert {"lag=1", "lag=3"} <= set(toys.missed(result, "condition"))
