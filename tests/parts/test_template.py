"""The manual's learning diffusion model is ten lines, and one line makes it an accumulator."""

import re
from pathlib import Path

import pytest

from tests import toys

PAGE = (Path(__file__).parents[2] / "docs/parts.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("accumulator", [False, True])
def test_the_template_recovers_a_simulated_person(accumulator):
    lines = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0].splitlines()
    assert len(lines) <= 10
    if accumulator:
        lines[3] = re.findall(r"```py\n(.*parts\.Ballistic.*)\n```", PAGE)[0]
    names, truth = {}, {"rate": 0.2, "scale": 3.0, "boundary": 1.5, "t0": 0.3}
    exec("\n".join(lines), names)
    found = toys.fit(names["model"], names["model"].simulate(truth, trials=380)).summary()
    for name, value in truth.items():
        assert abs(found.loc[name, "mean"] - value) < 4.5 * found.loc[name, "sd"]
    assert found.loc["scale", "sd"] < 1
