"""The variability that menu search adds to the published model."""

import pytest

import cogfit

PERSON = {"f_dur": 280.0, "d_sel": 290.0, "p_rec": 0.69}


@pytest.mark.slow
def test_variable_durations_keep_the_mean_and_add_their_own_variance(menu):
    published = cogfit.catalog.menu_search(published=True)
    assert list(published.priors) == list(PERSON)
    steady = published.simulate(PERSON, trials=100_000).groupby("present")
    varied = menu.simulate(PERSON | {"variability": 0.4}, trials=100_000).groupby("present")
    for present in (0, 1):
        before, after = steady.get_group(present), varied.get_group(present)["time"]
        added = 0.4**2 * (before["fixations"].mean() * 280**2 + present * 290**2)
        assert after.mean() == pytest.approx(before["time"].mean(), abs=6 * after.sem())
        variance_error = ((after - after.mean()) ** 2).sem()
        assert after.var() == pytest.approx(before["time"].var() + added, abs=6 * variance_error)
