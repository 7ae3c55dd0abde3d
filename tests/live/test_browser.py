"""Headless Chromium takes part, with a reload and a dropped connection on the way."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import cogfit
from cogfit.cli import main
from tests import toys
from tests.live.lab import Server, command

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
EXAMPLE = Path(__file__).parents[2] / "examples/jspsych"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=CHROMIUM), []
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        yield page
        browser.close()
    assert faults == []


def mishaps(page):
    """Trial 2's answer arrives and its reply does not. Trial 4's is not sent, until the page has been reloaded."""
    dropped = []

    def reply_lost(route):
        route.fetch()
        route.abort()
        dropped.append(2)

    page.route("**/api/trials/2", reply_lost, times=1)
    page.route("**/api/trials/4", lambda route: (route.abort(), dropped.append(4)))

    def after(trial):
        if trial == 4:
            while 4 not in dropped:
                page.wait_for_timeout(20)
            address = page.url
            page.goto("about:blank")
            page.unroute("**/api/trials/4")
            page.goto(address)
            assert dropped[0] == 2
        if trial == 6:
            page.reload()

    return after


def exported(folder):
    main(["export", str(folder), "--out", str(folder / "trials.csv")])
    return pd.read_csv(folder / "trials.csv")


def answer(buttons, choose=lambda now, later, delay: later / (1 + 0.02 * delay) > now):
    now, later, delay = map(int, re.findall(r"\d+", " ".join(buttons.all_inner_texts()).replace(",", "")))
    waited = int(choose(now, later, delay))
    buttons.nth(waited).click()
    return [now, later, delay, waited]


def test_the_pointing_task(page, tmp_path):
    with command("try", "pointing", "--port", 0, "--data-dir", tmp_path) as (_, address, overview):
        after, clicked = mishaps(page), []
        page.goto(f"{address}?name=<img src=x onerror=fail()>")
        page.click("#begin")
        for trial in range(1, 11):
            expect(page.locator("#progress")).to_have_text(f"Trial {trial} of 10")
            page.mouse.click(550, 400)
            left, top, width = page.eval_on_selector(
                "#target", "it => ['left', 'top', 'width'].map(n => parseFloat(it.style[n]))"
            )
            page.mouse.click(5, 795)
            # A pause that no hand makes, so that the fit has something to notice.
            page.wait_for_timeout(2500 * (trial in (3, 8)))
            page.mouse.click(*(spot := np.array([left, top]) + 0.2 * width))
            toward = np.array([left - 550, top - 400])
            along, across = np.array([toward, [-toward[1], toward[0]]]) @ (spot - [left, top]) / np.hypot(*toward)
            clicked.append(np.array([np.hypot(*toward), width, along, across]) / 360)
            after(trial)
        expect(page.locator("#estimates tr")).to_have_count(5, timeout=60_000)
        expect(page.locator("#unlike")).to_be_visible()
        page.screenshot(path=tmp_path / "results.png")
        page.goto(overview)
        expect(page.locator("td.name")).to_have_text("<img src=x onerror=fail()>", timeout=60_000)
        assert page.locator("#people svg").count() == 4 and page.locator("#people img").count() == 0
        page.screenshot(path=tmp_path / "overview.png")
    table = exported(tmp_path)
    np.testing.assert_allclose(table[["distance", "width", "along", "across"]], clicked, atol=1e-4)
    assert table["time"][[2, 7]].min() > 2500 > table["time"].median()
    assert toys.fit(cogfit.catalog.mouse_pointing(free=True), tmp_path / "trials.csv").method == "Analyst"


def test_the_questionnaire(page, tmp_path):
    with command("try", "choices", "--port", 0, "--data-dir", tmp_path) as (_, address, _):
        after, clicked = mishaps(page), []
        page.goto(address)
        page.click("#begin")
        for trial in range(1, 26):
            expect(page.locator("#progress")).to_have_text(f"Trial {trial} of 25")
            if trial == 3:
                page.screenshot(path=tmp_path / "question.png")
            clicked.append(answer(page.locator(".offers button")))
            after(trial)
        expect(page.locator("#meaning")).to_contain_text("half of its worth", timeout=60_000)
        assert float(re.search(r"about ([\d.]+) days", page.inner_text("#meaning"))[1]) == pytest.approx(50, rel=0.25)
        page.screenshot(path=tmp_path / "results.png")
    assert exported(tmp_path)[["amount_now", "amount_later", "delay", "waited"]].values.tolist() == clicked


@pytest.mark.skipif(not (EXAMPLE / "node_modules").is_dir(), reason="run `npm ci` in examples/jspsych to get jsPsych")
def test_the_jspsych_example(page, tmp_path):
    with Server(
        toys.train(cogfit.catalog.intertemporal_choice(), cogfit.Random(), trials=8), tmp_path, pages=EXAMPLE
    ) as server:
        after, clicked = mishaps(page), []
        page.goto(server.url)
        for trial in range(1, 9):
            expect(page.locator("body")).to_contain_text(f"Question {trial} of 8")
            clicked.append(answer(page.locator("button")))
            after(trial)
        expect(page.locator("body")).to_contain_text("Your answers are saved")
    assert exported(tmp_path)[["amount_now", "amount_later", "delay", "waited"]].values.tolist() == clicked
