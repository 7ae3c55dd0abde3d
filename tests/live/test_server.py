"""The HTTP interface, on a real server."""

import asyncio
import io
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import cogfit
from baselines.benchmarks import live
from cogfit.cli import main
from cogfit.live.client import ServerError, Session
from cogfit.live.export import export
from cogfit.live.sessions import Sessions
from cogfit.live.store import Store
from tests import toys
from tests.live.lab import Server

RIGHT = {"outcome": {"correct": 1}}


@pytest.fixture(scope="module")
def policy():
    return toys.rasch_policy("greedy")


@pytest.fixture
def server(policy, tmp_path):
    with Server(policy, tmp_path / "study", origins=["https://lab.example.org"]) as running:
        yield running


def enrol(server, **body):
    return server.call("POST", "api/participants", body)[1]["token"]


def finish(session, ability=1.0):
    while not session.done:
        session.tell({"correct": session.design["difficulty"] < ability})


def dump(server):
    return list(server.sessions.store._connection.iterdump())


def test_people_are_isolated_and_get_the_designs_of_an_experiment_even_across_a_restart(policy, tmp_path):
    with Server(policy, tmp_path) as server:
        people = [Session(server.url, f"p{it}", keep=tmp_path / f"{it}.json") for it in range(3)]
        for _ in range(4):
            for ability, session in enumerate(people):
                session.tell({"correct": session.design["difficulty"] < ability})
    with Server(policy, tmp_path) as server:
        again = [Session(server.url, f"p{it}", keep=tmp_path / f"{it}.json") for it in range(3)]
        assert [(it.trial, it.design) for it in again] == [(5, it.design) for it in people]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(finish, again, range(3)))
        table = export(server.sessions.store)
    for ability, (_, rows) in enumerate(table.groupby("participant")):
        alone = toys.answer_all(cogfit.Experiment(policy, seed=rows["participant_seed"].iloc[0]), ability).table()
        assert rows[["difficulty", "correct"]].values.tolist() == alone[["difficulty", "correct"]].values.tolist()
    with pytest.raises(cogfit.StorageError, match="holds a study with the policy Greedy"):
        Sessions(toys.rasch_policy("random"), tmp_path, None, 1)
    assert stat.S_IMODE((tmp_path / "study.sqlite").stat().st_mode) == 0o600


def test_a_trials_context_is_exported_and_a_bad_one_is_refused(server):
    token = enrol(server)
    for context in ({"screen": [1, 2]}, {"a b": 1}, {"note": "x" * 101}, {f"n{it}": 0 for it in range(21)}):
        assert server.call("PUT", "api/trials/1", RIGHT | {"context": context}, token)[0] == 422
    assert server.call("PUT", "api/trials/1", RIGHT | {"context": {"screen": 1920, "pointer": "pen"}}, token)[0] == 200
    assert server.call("PUT", "api/trials/2", RIGHT, token)[0] == 200
    table = export(server.sessions.store)
    assert table[["context_screen", "context_pointer"]].iloc[0].tolist() == [1920, "pen"]
    assert table["context_screen"].isna().tolist() == [False, True]


def test_a_repeat_is_harmless_and_a_conflict_is_refused(server):
    token = enrol(server, request="r" * 22)
    assert enrol(server, request="r" * 22) == token != enrol(server)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: server.call("PUT", "api/trials/1", RIGHT, token), range(6)))
    assert all(it == replies[0] for it in replies) and replies[0][1]["trial"] == 2
    before = dump(server)
    assert server.call("PUT", "api/trials/1", {"outcome": {"correct": 0}}, token)[0] == 409
    assert server.call("PUT", "api/trials/3", RIGHT, token)[0] == 409
    assert dump(server) == before and server.call("GET", "api/trial", token=token) == replies[0]


BAD = [
    (b'{"outcome": ', 400, "not valid JSON"),
    (b'{"outcome": {"correct": NaN}}', 422, "nan is not allowed"),
    (b'{"outcome": {"correct": 1e999}}', 422, "inf is not allowed"),
    (b'{"outcome": {"correct": 1' + b"0" * 400 + b"}}", 422, "the largest"),
    (b'{"outcome": NaN}', 422, "outcome"),
    (b"[" * 100_000, 400, "body"),
    ({"outcome": {"correct": 7}}, 422, "must be 0 or 1"),
    ({"outcome": {"corect": 1}}, 422, "Did you mean 'correct'"),
    ({"correct": 1}, 422, "outcome: Field required"),
    (RIGHT | {"design": {"difficulty": "hard"}}, 422, "difficulty must be"),
    (RIGHT | {"design": {"\ud800": 1}}, 422, "design"),
    ({"outcome": {"correct": "x" * 130_000}}, 413, "128,000 bytes"),
]


def test_a_bad_request_gets_a_clear_error_and_changes_nothing(server):
    token = enrol(server)
    before = dump(server)
    for body, status, words in BAD:
        found = server.call("PUT", "api/trials/1", body, token)
        assert found[0] == status and words in found[1]["error"], (str(body)[:50], found)
    for wrong in (None, "x" * 32, server.token, "é"):
        assert server.call("PUT", "api/trials/1", RIGHT, wrong)[0] == 401
    assert server.call("POST", "api/participants", {"name": "a\nb"})[0] == 422
    assert dump(server) == before and server.call("PUT", "api/trials/1", RIGHT, token)[1]["trial"] == 2


def test_a_full_disk_loses_nothing(server, tmp_path):
    connection, people = server.sessions.store._connection, [Session(server.url, patience=0) for _ in range(8)]
    connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(ServerError, match="disk is full.*Nothing has changed") as caught:
        for session in people:
            finish(session)
    assert caught.value.status == 507 and str(tmp_path) not in str(caught.value)
    stuck, rows = session.trial, len(export(server.sessions.store))
    assert rows == 10 * people.index(session) + stuck - 1
    connection.execute("PRAGMA max_page_count = 100000")
    session.resend()
    assert session.trial + session.done == stuck + 1 and len(export(server.sessions.store)) == rows + 1


def test_by_default_only_the_experimenter_sees_anything(server):
    session = Session(server.url, "<img src=x>")
    finish(session)
    for path in ("participants", "participants/1/estimate", "export"):
        assert server.call("GET", f"api/{path}", token=session._token)[0] == server.call("GET", f"api/{path}")[0] == 401
    with pytest.raises(ServerError, match="cannot see estimates"):
        session.estimate()
    rows = pd.read_csv(io.StringIO(server.call("GET", "api/export", token=server.token)[1]))
    mean, variance = toys.rasch_moments(rows["difficulty"], rows["correct"])
    found = server.call("GET", "api/participants/1/estimate", token=server.token)[1]
    assert abs(found["parameters"][0]["estimate"] - mean) < 4 * (variance / 500) ** 0.5 and not found["unlike_model"]
    overview = server.call("GET", "api/participants", token=server.token)[1]
    (low, _, high), *_, (lower, middle, upper) = course = overview["participants"][0]["course"]["ability"]
    assert len(course) == 11 and overview["finished"] == 1 and abs(middle - mean) < 0.3 * variance**0.5
    assert (high - low, upper - lower) == pytest.approx((3.29 * 2, 3.29 * variance**0.5), rel=0.15)


def test_other_origins_and_names_must_be_named(server):
    for headers, status in (
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, 403),
        ({"Origin": server.url}, 200),
        ({"Origin": "https://lab.example.org"}, 200),
        ({"Host": "lab.example.org"}, 200),
    ):
        assert server.call("POST", "api/participants", {}, **headers)[0] == status
    assert server.sessions.store.totals()["enrolled"] == 3
    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "authorization,content-type"}
    origins = "https://lab.example.org", "https://evil.example"
    assert [server.call("OPTIONS", "api/trials/1", Origin=it, **asking)[0] for it in origins] == [200, 400]


def test_enrolment_has_a_rate_and_a_session_may_end_at_a_precision(policy, tmp_path):
    with Server(policy, tmp_path, rate=2, precision={"ability": 1.2}) as server:
        session = Session(server.url, keep=tmp_path / "kept.json")
        assert [server.call("POST", "api/participants", {})[0] for _ in range(2)] == [200, 429]
        finish(session)
        assert Session(server.url, keep=tmp_path / "kept.json").done and 1 < session.trial < 10
        assert server.call("PUT", f"api/trials/{session.trial + 1}", RIGHT, session._token)[0] == 409


def test_serving_refuses_what_would_expose_the_data(policy, tmp_path):
    with pytest.raises(cogfit.CogfitError, match="Anyone could download"):
        cogfit.serve(policy, tmp_path / "data", pages=tmp_path)
    with pytest.raises(cogfit.CogfitError, match="one site with no path"):
        cogfit.serve(policy, tmp_path / "data", origins=["*"])


def test_the_export_keeps_names_as_text_and_fits_as_it_is_with_its_coverage(tmp_path):
    model, rng = toys.rasch(), np.random.default_rng(0)
    sessions = Sessions(toys.train(model, toys.Staircase(), trials=8), tmp_path, None, 600)
    abilities = rng.normal(0, 2, 150)
    for ability in abilities:
        token, person = sessions.enrol("=1+1", None)
        while person.pending:
            right = rng.logistic() < ability - person.pending["difficulty"]
            person = sessions.tell(token, person.trials + 1, None if rng.random() < 0.1 else {"correct": right}, None)
    main(["export", str(tmp_path), "--out", str(tmp_path / "trials.csv")])
    assert set(pd.read_csv(tmp_path / "trials.csv")["participant_name"]) == {"'=1+1"}
    found = toys.fit(model, tmp_path / "trials.csv").summary()
    assert stats.binomtest(int(((found["5%"] < abilities) & (abilities < found["95%"])).sum()), 150, 0.9).pvalue > 0.001
    assert np.mean(((found["mean"] - abilities) / found["sd"]) ** 2) == pytest.approx(1, abs=4 * (2 / 150) ** 0.5)
    with pytest.raises(cogfit.AdaptiveDataError):
        toys.fit(model, tmp_path / "trials.csv", cogfit.Bolfi())
    with pytest.raises(cogfit.AdaptiveDataError, match="would suit no simulated one"):
        cogfit.checks.recovery(model, tmp_path / "trials.csv")


def test_a_client_keeps_its_answer_through_a_failing_policy_and_a_wrong_folder(tmp_path, monkeypatch):
    policy, keep = toys.train(toys.rasch(), toys.Staircase(), trials=4), tmp_path / "kept.json"
    with Server(policy, tmp_path / "study") as server, monkeypatch.context() as patch:
        session = Session(server.url, keep=keep, patience=0)
        patch.setattr(toys.Stairs, "propose", lambda self, state: {"difficulty": 99})
        with pytest.raises(ServerError, match="could not be chosen"):
            session.tell({"correct": 1})
    for folder, trial in (("elsewhere", 1), ("study", 2)):
        with Server(policy, tmp_path / folder) as server:
            assert Session(server.url, keep=keep).trial == trial


def test_a_study_in_version_1_of_the_format_resumes(tmp_path):
    shutil.copy(Path(__file__).with_name("format_1.sqlite"), tmp_path / "study.sqlite")
    with Server(toys.train(toys.rasch(), toys.Staircase(), trials=4), tmp_path) as server:
        assert export(server.sessions.store)[["difficulty", "correct"]].values.tolist() == [[0.0, 1], [1.0, None]]
        step = server.call("POST", "api/participants", {"request": "r" * 22})[1]
        assert server.call("PUT", "api/trials/3", RIGHT, step["token"])[1]["design"] == {"difficulty": 2.0}
    assert export(Store(tmp_path))["correct"].tolist() == [1, None, 1]


def test_lost_trials_are_counted_and_the_prior_is_nobodys_estimate(server):
    session = Session(server.url)
    session.tell(None)
    found = server.call("GET", "api/participants/1/estimate", token=server.token)[1]
    assert (found["trials"], found["lost"], found["parameters"]) == (1, 1, [])
    session.tell({"correct": 1})
    found = server.call("GET", "api/participants/1/estimate", token=server.token)[1]
    assert (found["trials"], found["lost"], len(found["parameters"])) == (2, 1, 1)
    [person] = server.call("GET", "api/participants", token=server.token)[1]["participants"]
    assert (person["answered"], person["lost"]) == (2, 1)


def test_damage_while_serving_is_refused_and_not_retried(server):
    session = Session(server.url, on_wait=pytest.fail)
    server.sessions.store._connection.execute("UPDATE participants SET seed = seed + 1")
    with pytest.raises(ServerError, match="damaged") as caught:
        session.tell({"correct": 1})
    assert caught.value.status == 500


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(tmp_path):
    with Server(toys.rasch_policy("random"), tmp_path, show_estimates=True, rate=10**6) as server:
        for token, paths in ((enrol(server), "trial|api/estimate"), (server.token, "participants|export")):
            arguments = ["run", f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {token}", "--seed", "0"]
            arguments += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "60"]
            arguments += ["--include-path-regex", paths]
            program = Path(sys.executable).with_name("schemathesis")
            done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout
        assert server.sessions.store.totals()["enrolled"] > 10


@pytest.mark.slow
def test_hard_kills_lose_and_double_nothing(tmp_path):
    found = asyncio.run(live.kills(live.Server(tmp_path), 2))
    assert found.pop("answers") >= 200 and not any(found.values())


@pytest.mark.slow
def test_a_study_of_rival_models_shows_their_probability_and_stops_when_one_is_likely(tmp_path):
    """Each answer of 0.125 adds 0.5 to the log odds of the higher mean, so five bring it to 0.92."""
    members = {
        name: toys.gaussian(
            lambda params, design: params["mu"], lambda design: 0.5, priors={"mu": dist.Normal(at, 0.01)}
        )
        for name, at in (("low", -0.5), ("high", 0.5))
    }
    policy = toys.train(cogfit.one_of(members), cogfit.Random(), trials=8)
    with Server(policy, tmp_path, precision={"model": {"probability": 0.9}}, show_estimates=True) as server:
        session = Session(server.url, "p")
        while not session.done:
            session.tell({"y": 0.125})
        _, overview = server.call("GET", "api/participants", token=server.token)
        estimate = session.estimate()
    course = np.array(overview["participants"][0]["course"]["P(high)"])[:, 1]
    assert session.answered in (4, 5, 6)
    assert course == pytest.approx(special.expit(0.5 * np.arange(session.answered + 1)), abs=0.1)
    found = {row["value"]: row["probability"] for row in estimate["probabilities"]}
    assert found["high"] == pytest.approx(special.expit(0.5 * session.answered), abs=0.02)
