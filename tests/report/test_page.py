import base64
import re
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import cogfit
from cogfit.report.page import number
from tests import toys

HOSTILE = "<script>alert(1)</script> $\\frac$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_holds_the_estimates_warnings_and_plots_and_nothing_from_outside(retention, tmp_path):
    table = pd.DataFrame({"lag": [1, 3, 9, 18], "n": 200, "recalled_mean": [0.99, 0.9, 0.2, 0.05]})
    result, settings = toys.fit(retention, table, cogfit.Exact(sampler="nuts")), dict(plt.rcParams)
    page = Page(result.report(tmp_path / "report.html"))
    b = result.summary().loc["b"]
    assert f"{b['5%']:.3f} to {b['95%']:.3f}" in page.text and "R-hat" in page.text
    assert result.warnings and all(sentence in page.text for sentence in result.warnings + result.notes)
    assert len(page.links) == 5 and all(
        base64.b64decode(link.removeprefix("data:image/png;base64,"))[1:4] == b"PNG" for link in page.links
    )
    assert not plt.get_fignums() and {k: v for k, v in plt.rcParams.items() if k != "backend"} == {
        k: v for k, v in settings.items() if k != "backend"
    }


@pytest.mark.parametrize("people", [[HOSTILE], [HOSTILE, "\u5f20\u4f1f"]])
def test_users_text_stays_text(tmp_path, people):
    model = toys.box(
        priors={"mu": dist.Uniform(0.0, 1.0), "b[0]": dist.Cauchy(0.0, 1.0)}, units={"mu": "$/s$<b>"}, name=HOSTILE
    )
    table = pd.DataFrame(
        {"participant": np.repeat(people, 20), "y": np.random.default_rng(0).normal(size=20 * len(people)), HOSTILE: 1}
    )
    page = Page(toys.fit(model, table, cogfit.Bolfi(60)).report(tmp_path / "report.html"))
    assert not {"script", "b"} & set(page.tags) and HOSTILE in page.text and "$/s$<b>" in page.text
    assert not re.search(r"\bnan\b", page.text)


def test_numbers_are_as_precise_as_their_uncertainty():
    assert [number(1234.567, 41), number(0.61234, 0.0123), number(0.0), number(1.5e-12, 1e-13)] == [
        "1,235",
        "0.612",
        "0",
        "1.5e-12",
    ]
