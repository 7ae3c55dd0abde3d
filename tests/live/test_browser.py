"""Headless Chromium takes part, with reloads, dropped connections and newcomers on the way."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import cogfit
from cogfit.cli import main
from cogfit.live.api import PAGES
from cogfit.live.export import export
from tests import toys
from tests.live.lab import Server, command, untrusted_server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
EXAMPLE = Path(__file__).parents[2] / "examples/jspsych"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")]


DESKTOP = {"viewport": {"width": 1100, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, request):
    page, faults = browser.new_page(**getattr(request, "param", DESKTOP)), []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    # Safari has these only from version 16 and 15.4.
    page.add_init_script("delete AbortSignal.timeout; delete HTMLDialogElement.prototype.showModal")
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def offers():
    return toys.train(cogfit.catalog.intertemporal_choice(), cogfit.Random(), trials=3)


@pytest.fixture(params=["choices", "jspsych"])
def study(request, offers, page, tmp_path):
    """A server of three questions, on each of the pages that ask them."""
    if request.param == "jspsych" and not (EXAMPLE / "node_modules").is_dir():
        pytest.skip("run `npm ci` in examples/jspsych to get jsPsych")
    shorten_pauses(page)
    pages = EXAMPLE if request.param == "jspsych" else PAGES / "choices"
    with Server(offers, tmp_path, pages=pages, show_estimates=request.param == "choices") as server:
        yield server


def shorten_pauses(page):
    """The pauses against a double click would be most of a test's time. A request's time limit stays as it is."""
    page.add_init_script("""{
        const wait = setTimeout;
        window.setTimeout = (action, delay) => wait(action, delay <= 500 ? delay / 10 : delay);
    }""")


def press(page, label):
    page.get_by_role("button", name=label).click()


def at_question(page, trial):
    """Wait until a question takes answers, and give its two buttons."""
    expect(page.get_by_text(f"{trial} of 3").locator("visible=true")).to_have_count(1)
    buttons = page.get_by_role("button", name="$")
    expect(buttons.first).to_be_enabled()
    return buttons


def let_time_pass(page, seconds):
    page.evaluate("seconds => { const now = Date.now; Date.now = () => now() + 1000 * seconds; }", seconds)


def answers(server):
    """Each person's name and choices, in the order enrolled."""
    store = server.sessions.store
    people = reversed(store.latest(-1))
    return [(one.name, [record["outcome"]["waited"] for record in store.records(one)]) for one in people]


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
            press(page, "Yes, that is me")
            assert dropped[0] == 2
        if trial == 6:
            expect(page.locator("body")).to_contain_text("7 of")
            page.reload()
            press(page, "Yes, that is me")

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
        after, clicked, rng = mishaps(page), [], np.random.default_rng(0)

        def by_fitts_law(route):
            """A script's own times depend on the machine, so these take their place."""
            body = route.request.post_data_json
            assert body["outcome"]["time"] > 0
            trial = int(route.request.url.rpartition("/")[2])
            (distance, width, *_), pace = clicked[trial - 1], 1.1 if trial % 2 else 0.9
            body["outcome"]["time"] = pace * (300 + 130 * np.log2(distance / width + 1))
            route.fallback(post_data=body)

        page.route(re.compile(r"/api/trials/\d+$"), by_fitts_law)
        page.goto(f"{address}?name=<img src=x onerror=fail()>")
        page.click("#begin")
        for trial in range(1, 11):
            expect(page.locator("#progress")).to_have_text(f"Trial {trial} of 10")
            expect(page.locator("#start")).to_be_visible()
            page.mouse.click(550, 400)
            expect(page.locator("#target")).to_be_visible()
            left, top, width = page.eval_on_selector(
                "#target", "it => ['left', 'top', 'width'].map(n => parseFloat(it.style[n]))"
            )
            toward = np.array([left - 550, top - 400])
            assert (abs(toward) + width / 2 < [550, 400]).all() and np.hypot(*toward) > width / 2 + 14
            # The fifth click misses, and ends its trial all the same.
            error = -0.6 * width * toward / np.hypot(*toward) if trial == 5 else rng.uniform(-0.25, 0.25, 2) * width
            along, across = np.array([toward, [-toward[1], toward[0]]]) @ error / np.hypot(*toward)
            clicked.append([np.hypot(*toward), width, along, across])
            page.mouse.click(*(np.array([left, top]) + error))
            after(trial)
        expect(page.locator("#estimates tr")).to_have_count(10, timeout=60_000)
        expect(page.locator("#estimates tr", has_text="Slips")).to_contain_text("not pinned down")
        # Directions are random, so now and then a fit may warn. It then gives no advice.
        assert page.locator("#advice").is_visible() != page.locator("#unlike").is_visible()
        page.screenshot(path=tmp_path / "results.png", full_page=True)
        page.goto(overview)
        expect(page.locator("td.name")).to_have_text("<img src=x onerror=fail()>", timeout=60_000)
        assert page.locator("#people svg").count() == 8 and page.locator("#people img").count() == 0
        page.screenshot(path=tmp_path / "overview.png")
    table = exported(tmp_path)
    np.testing.assert_allclose(table[["distance", "width", "along", "across"]], clicked, atol=0.05)
    assert (table[["context_window_width", "context_window_height", "context_pointer"]] == [1100, 800, "mouse"]).all(
        axis=None
    )
    assert cogfit.read(cogfit.catalog.clicking(), tmp_path / "trials.csv").model_options == {}


def test_the_questionnaire(page, tmp_path):
    shorten_pauses(page)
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
        press(page, "Begin")
        for trial in range(1, 9):
            expect(page.locator("body")).to_contain_text(f"Question {trial} of 8")
            clicked.append(answer(page.locator(".jspsych-btn")))
            after(trial)
        expect(page.locator("body")).to_contain_text("Your answers are saved")
    assert exported(tmp_path)[["amount_now", "amount_later", "delay", "waited"]].values.tolist() == clicked


def test_a_newcomer_never_carries_on_the_last_persons_session(page, study):
    page.goto(f"{study.url}/?name=<b>Ann")
    expect(page.get_by_role("button", name="Begin")).to_be_enabled()
    assert answers(study) == []
    press(page, "Begin")
    at_question(page, 1).last.click()
    at_question(page, 2)
    let_time_pass(page, 61)
    expect(page.get_by_role("dialog")).to_contain_text("<b>Ann has done 1 of 3")
    assert page.get_by_role("button", name="$").count() == 0
    press(page, "No, I am someone else")
    press(page, "Begin")
    at_question(page, 1).first.click()
    at_question(page, 2)
    page.reload()
    press(page, "No, I am someone else")
    press(page, "Begin")
    at_question(page, 1)
    assert answers(study) == [("<b>Ann", [1]), ("", [0]), ("", [])]
    page.goto(f"{study.url}/?name=<b>Ann")
    press(page, "Yes, that is me")
    at_question(page, 2)


def test_the_next_person_gets_neither_the_name_nor_the_thanks_of_the_last(page, study):
    page.goto(f"{study.url}/?name=Ann&room=2")
    press(page, "Begin")
    for trial in (1, 2, 3):
        at_question(page, trial).last.click()
    press(page, "Start again")
    expect(page.get_by_role("button", name="Begin")).to_be_enabled()
    assert page.url == f"{study.url}/?room=2"
    page.goto(f"{study.url}/?name=Ann")
    expect(page.get_by_role("dialog")).to_contain_text("Ann has finished")
    assert not re.search("Thank|Your estimates", page.inner_text("html"))
    press(page, "No, I am someone else")
    expect(page.get_by_role("button", name="Begin")).to_be_enabled()
    page.goto(f"{study.url}/?name=Bob")
    press(page, "I am someone else")
    page.wait_for_url(f"{study.url}/")
    press(page, "Begin")
    at_question(page, 1)
    assert answers(study) == [("Ann", [1, 1, 1]), ("", [])]


@pytest.mark.parametrize(("study", "name"), [("choices", "Ann"), ("jspsych", "")], indirect=["study"])
def test_an_unsent_answer_goes_to_its_owner_and_not_to_a_newcomer(page, study, name):
    page.goto(f"{study.url}/?name={name}")
    press(page, "Begin")
    page.route("**/api/trials/1", lambda route: route.abort())
    at_question(page, 1).last.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    let_time_pass(page, 61)
    press(page, "No, I am someone else")
    page.unroute("**/api/trials/1")
    press(page, "Begin")
    at_question(page, 1)
    assert answers(study) == [(name, [1]), ("", [])]


def test_a_double_click_or_a_held_key_answers_one_question(page, study):
    page.goto(study.url)
    press(page, "Begin")
    at_question(page, 1).last.click()
    # However slow the double click, its second half lands on a question that takes answers.
    at_question(page, 2).last.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.locator("#question").focus()
    page.keyboard.press("Tab")
    page.keyboard.down("Enter")
    buttons = at_question(page, 3)
    expect(page.locator("#question")).to_be_focused()
    buttons.last.focus()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    buttons.first.click()
    expect(page.get_by_role("button", name="Start again")).to_be_visible()
    assert answers(study) == [("", [1, 0, 0])]


@pytest.mark.parametrize("page", [PHONE], indirect=True, ids=["phone"])
def test_on_a_phone_the_offers_are_large_and_the_last_tap_marks_neither(page, study):
    page.goto(study.url)
    page.get_by_role("button", name="Begin").tap()
    at_question(page, 1).last.tap()
    buttons = at_question(page, 2)
    colours = buttons.evaluate_all("buttons => buttons.map(button => getComputedStyle(button).backgroundColor)")
    assert colours[0] == colours[1]
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [375, 375]
    assert buttons.first.bounding_box()["height"] >= 44


def test_a_server_that_is_down_or_full_is_named_and_nobody_is_thanked(page, study):
    page.route("**/api/**", lambda route: route.abort())
    page.goto(study.url)
    press(page, "Begin")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    let_time_pass(page, 11)
    expect(page.get_by_role("dialog")).to_contain_text("It may be down")
    page.unroute("**/api/**")
    press(page, "Try again")
    for trial in (1, 2):
        at_question(page, trial).last.click()
    buttons = at_question(page, 3)
    study.sessions.store._connection.execute("PRAGMA query_only = ON")
    buttons.first.click()
    expect(page.get_by_role("alert")).to_contain_text("could not use its disk")
    assert not re.search("Thank|Finished|Your estimates", page.inner_text("html"))
    study.sessions.store._connection.execute("PRAGMA query_only = OFF")
    expect(page.get_by_role("button", name="Start again")).to_be_visible()
    assert answers(study) == [("", [1, 1, 0])]


def test_the_client_gives_up_on_what_is_not_a_dropped_connection(page, offers, tmp_path):
    joining = """async (url) => {
        let waits = 0;
        const now = Date.now;
        const onWait = (waiting) => { waits += waiting; Date.now = () => now() + 6000 * waits; };
        const error = await Cogfit.join({ url, onWait }).catch((error) => error);
        return [waits, error.message];
    }"""
    with Server(offers, tmp_path, pages=PAGES / "choices") as server, untrusted_server(tmp_path) as untrusted:
        page.goto(f"{server.url}/openapi.json")
        page.add_script_tag(url="/cogfit/client.js")
        waits, message = page.evaluate(joining, untrusted)
        assert waits <= 2 and "certificate" in message
        page.route("**/portal/**", lambda route: route.fulfill(body="<h1>Log in to the Wi-Fi</h1>"))
        for url in (f"{server.url}/portal", "localhost:8000", "http://["):
            waits, message = page.evaluate(joining, url)
            assert waits == 0 and message


def test_lost_trials_are_shown_and_give_no_estimates(page, tmp_path):
    policy = toys.train(cogfit.catalog.clicking(), cogfit.Random(), trials=3)
    with Server(policy, tmp_path, pages=PAGES / "pointing", show_estimates=True) as server:
        page.goto(server.url)
        press(page, "Begin")
        for interrupt in (
            lambda: page.evaluate("dispatchEvent(new Event('blur'))"),
            lambda: page.set_viewport_size({"width": 800, "height": 600}),
            lambda: (let_time_pass(page, 61), press(page, "Yes, that is me")),
        ):
            page.dblclick("#start")
            expect(page.locator("#target")).to_be_visible()
            interrupt()
            expect(page.locator("#interrupted")).to_have_js_property("hidden", False)
        expect(page.locator("#results")).to_contain_text("All 3 of your trials were lost")
        assert "Your estimates" not in page.inner_text("html") and not page.locator("#estimates tr").count()
        assert export(server.sessions.store)["time"].isna().all()
        page.goto(f"{server.url}/cogfit/overview/#{server.token}")
        expect(page.locator("#people")).to_contain_text("3 of 3, 3 lost")
        assert not page.locator("#people svg").count()


def test_the_overview_takes_a_pasted_token_at_once(page, offers, tmp_path):
    with Server(offers, tmp_path) as server:
        address = f"{server.url}/cogfit/overview/"
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("needs the experimenter's token")
        page.goto(f"{address}#{server.token}")
        expect(page.get_by_text("0 enrolled")).to_be_visible()
        assert page.url == address
        page.goto(f"{address}#wrong")
        expect(page.get_by_text("0 enrolled")).to_be_hidden()
        page.fill("#token", f" {address}#{server.token} ")
        page.keyboard.press("Enter")
        expect(page.get_by_text("0 enrolled")).to_be_visible()
