"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pytest

import cogfit
from cogfit.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = ("tutorial", "data", "irt", "methods", "parts", "results", "live")
QUOTED = ("tutorial", "switching", "discrete", "models")
"""The pages whose printed numbers are checked. The others train networks, which these tests cut short."""
NUMBER = re.compile(r"(?<![\w.=])-?\d+\.\d+")


def blocks_of(page):
    """Each block of Python, with the output that the page shows under it."""
    return re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text("utf-8"), re.DOTALL)


def commands_of(page):
    """The arguments of each `cogfit` command in the page's shell blocks, but for those kept in a variable."""
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).replace("\\\n", " ")
    commands = [shlex.split(line, comments=True) for line in re.split(r"\n|&&", script) if "cogfit " in line]
    return [
        [word for word in words[1:] if not word.startswith("$")]
        for words in commands
        if words and Path(words[0]).name == "cogfit"
    ]


def differences(shown, printed):
    """The lines that a page shows and the code did not print. Numbers may drift, as on another processor."""

    def parts(line):
        return NUMBER.sub("#", line).split(), [float(number) for number in NUMBER.findall(line)]

    def alike(first, second):
        (words, numbers), (other_words, others) = parts(first), parts(second)
        return words == other_words and numbers == pytest.approx(others, rel=0.2, abs=0.08)

    return [line for line in shown.splitlines() if not any(alike(line, other) for other in printed.splitlines())]


def test_a_wrong_number_on_a_page_would_be_noticed():
    assert differences("a  0.50  0.10", "a 0.52 0.11") == []
    assert differences("a  0.50  0.10", "a 0.80 0.11") and differences("a  0.50", "b  0.50")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.stem in QUICK else [pytest.mark.slow])
        for page in PAGES
        if blocks_of(page)
    ],
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch, capsys):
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
    for code, shown in blocks_of(page):
        exec(compile(code, str(page), "exec"), names)
        printed = capsys.readouterr().out
        if page.stem in QUOTED:
            assert differences(shown, printed) == [], printed
    assert any(isinstance(value, cogfit.Fit | cogfit.Model) for value in names.values()) or "table" in names


def test_every_command_in_the_manual_has_real_flags():
    commands = [command for page in PAGES for command in commands_of(page)]
    assert len(commands) > 20
    for command in commands:
        app.parse_args(command, exit_on_error=False)


@pytest.mark.slow
def test_the_command_pages_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in commands_of(ROOT / "docs/commands.md") + commands_of(ROOT / "docs/discrete.md"):
        main(command)
        assert Path(command[command.index("--out") + 1]).exists()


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
