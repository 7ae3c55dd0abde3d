"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
from functools import partial
from pathlib import Path

import pytest

import cogfit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = ("phases", "study", "networks", "groups", "assist", "design", "comparing", "models", "discrete", "catalog")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize(
    "page",
    [pytest.param(it, id=it.name, marks=[pytest.mark.slow] * (it.stem in SLOW)) for it in PAGES if code_of(it)],
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for method in ("Analyst", "RandomAnalyst"):
        monkeypatch.setattr(cogfit, method, partial(getattr(cogfit, method), budget=10_000))
    for name in ("Amortised", "amortise", "learn_likelihood"):
        monkeypatch.setattr(cogfit, name, partial(getattr(cogfit, name), budget=1000))
    monkeypatch.setattr(cogfit, "Group", partial(cogfit.Group, draws=400))
    monkeypatch.setattr(cogfit.checks, "every", partial(cogfit.checks.every, participants=12))
    ppo = cogfit.Ppo
    monkeypatch.setattr(cogfit, "Ppo", lambda **settings: ppo(**settings | {"steps": 100_000}))
    names = {"__name__": "__main__"}
    exec(compile(code_of(page), str(page), "exec"), names)
    assert any(isinstance(value, cogfit.Fit | cogfit.Model) for value in names.values()) or "table" in names


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("recall", {"a": 0.9, "b": 0.4}),
        ("black_box", {"gain": 5, "bound": 0.8, "delay": 0.3}),
        pytest.param(
            "stop_signal",
            {"go_time": 0.5, "go_spread": 0.2, "stop_time": 0.25, "stop_sd": 0.05, "omission": 0.02},
            marks=pytest.mark.slow,
        ),
        pytest.param("give_up", {"cost": 0.06}, marks=pytest.mark.slow),
    ],
)
def test_an_example_recovers_its_simulated_person(name, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, brief = cogfit.Pomdp.train, cogfit.Ppo(steps=300_000, hidden=(32, 32))
    monkeypatch.setattr(cogfit.Pomdp, "train", lambda task: train(task, brief))
    found = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")["fit"].summary()
    for parameter, value in truth.items():
        assert abs(found.loc[parameter, "mean"] - value) < 3.5 * found.loc[parameter, "sd"]


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            text = (page.parent / target if target else page).read_text("utf-8", "ignore")
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in headings, (page.name, target, anchor)


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in cogfit.__all__ if f"`{name}`" not in text] == []
