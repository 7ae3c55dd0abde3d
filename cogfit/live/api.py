"""The HTTP interface. `/openapi.json` describes it."""

import hmac
import time
import unicodedata
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import anyio
import fastapi
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from cogfit import __version__
from cogfit.errors import CogfitError, StorageError
from cogfit.inference.protocol import FittingMethod
from cogfit.live.estimates import Debrief, Estimates
from cogfit.live.export import export
from cogfit.live.guard import Guard, error
from cogfit.live.sessions import Refusal, Sessions
from cogfit.live.store import DamagedStudy, Participant
from cogfit.progress import say
from cogfit.storage.spreadsheet import as_csv

PAGES = Path(__file__).with_name("pages")
RUNNING, A_PAGE = 300.0, 20
"""Someone who has not finished is running if they answered in the last so many seconds."""


class Enrolment(BaseModel):
    """`request` is a long random text of the client's own. Sending it again gives the same participant again.

    With `resume_only`, a `request` that has enrolled nobody gets 404, and enrols nobody now.
    """

    model_config = ConfigDict(extra="forbid", strict=True)
    name: str = Field("", max_length=100)
    request: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{22,128}$")
    resume_only: bool = False


class Answer(BaseModel):
    """`outcome` is null for a lost trial. `design` is what was really shown, where that differs from what was given.

    `context` has other facts to keep with the trial, such as the screen's size.
    """

    model_config = ConfigDict(extra="forbid", strict=True)
    outcome: dict[str, Any] | None
    design: dict[str, Any] | None = None
    context: dict[str, Any] | None = None


class Step(BaseModel):
    """What to do next: `trial`, counted from 1, of at most `trials`. When `done`, there is no design."""

    trial: int
    trials: int
    design: dict[str, Any] | None
    done: bool


class Enrolled(Step):
    """The token goes in each later request's header, as `Authorization: Bearer TOKEN`."""

    token: str


async def bearer(given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]) -> str:
    """The request's token."""
    if given is None:
        raise Refusal(401, "This needs a token, in the header Authorization: Bearer TOKEN.")
    return given.credentials


Token = Annotated[str, Depends(bearer)]
Number = Annotated[int, fastapi.Path(ge=1, le=10**9)]


def application(
    sessions: Sessions,
    *,
    show_estimates: bool,
    origins: Collection[str],
    any_host: bool,
    pages: Path | None,
    method: FittingMethod | None = None,
    debrief: Debrief | None = None,
) -> FastAPI:
    """The server, for Uvicorn to run."""
    app = FastAPI(title="cogfit", version=__version__, docs_url=None, redoc_url=None)
    estimates = Estimates(sessions, method, debrief)
    if show_estimates:
        estimates.prepare()
    # Fits wait in a queue of their own, where they cannot use up the threads that answers need.
    # They only read, so a server that is stopping does not wait for them.
    slow = partial(anyio.to_thread.run_sync, limiter=anyio.CapacityLimiter(2), abandon_on_cancel=True)
    _participants(app, sessions, estimates if show_estimates else None, slow)
    _experimenter(app, sessions, estimates, slow)
    for kind in (CogfitError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refused)
    app.mount("/cogfit", StaticFiles(directory=PAGES, html=True))
    if pages:
        app.mount("/", StaticFiles(directory=pages, html=True))
    app.add_middleware(Guard, origins=origins, any_host=any_host)
    app.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["Authorization"])
    return app


async def rehearse(app: FastAPI) -> None:
    """Make requests that are refused, so that all which FastAPI sets up on first use is ready for a real one."""
    headers = [(b"host", b"localhost"), (b"content-type", b"application/json"), (b"authorization", b"Bearer nobody")]
    for method, path, body in (("POST", "participants", rb'{"name": "\n"}'), ("PUT", "trials/1", b'{"outcome": null}')):

        async def receive(body: bytes = body) -> dict[str, Any]:
            return {"type": "http.request", "body": body}

        scope = {"type": "http", "method": method, "path": f"/api/{path}", "query_string": b"", "headers": headers}
        await app(scope, receive, lambda reply: anyio.sleep(0))


def _participants(app: FastAPI, sessions: Sessions, estimates: Estimates | None, slow: Any) -> None:
    async def run(function: Callable[..., Any], *arguments: Any) -> Any:
        # A network's trial takes two milliseconds. Threads would only make such trials wait for Python's lock.
        return function(*arguments) if sessions.quick else await anyio.to_thread.run_sync(function, *arguments)

    def step(person: Participant) -> dict[str, Any]:
        done = person.pending is None
        return {
            "trial": person.trials + (not done),
            "trials": sessions.policy.trials,
            "design": person.pending,
            "done": done,
        }

    @app.post("/api/participants", response_model=Enrolled)
    async def enrol(body: Enrolment) -> Any:
        """Enrol a participant, and give their token and their pending trial."""
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in body.name):
            raise Refusal(422, "A name must be plain text on one line.")
        if body.resume_only:
            token, person = await run(sessions.resume, body.request)
        else:
            token, person = await run(sessions.enrol, body.name.strip(), body.request)
        return step(person) | {"token": token}

    @app.get("/api/trial", response_model=Step)
    async def ask(token: Token) -> Any:
        """The pending trial. It stays the same until it is answered."""
        return step(await run(sessions.known, token))

    @app.put("/api/trials/{trial}", response_model=Step)
    async def tell(trial: Number, body: Answer, token: Token) -> Any:
        """Answer a trial, and get the next. The answer is then on disk. Sending the same one again is harmless."""
        return step(await run(sessions.tell, token, trial, body.outcome, body.design, body.context))

    @app.get("/api/estimate")
    async def own_estimate(token: Token) -> dict[str, Any]:
        """The participant's own estimates, if the experimenter allows that."""
        person = await run(sessions.known, token)
        if estimates is None:
            raise Refusal(403, "Participants cannot see estimates in this study. --show-estimates allows it.")
        return await slow(estimates.estimate, person)


def _experimenter(app: FastAPI, sessions: Sessions, estimates: Estimates, slow: Any) -> None:
    store, model = sessions.store, sessions.policy.model

    async def allowed(token: Token) -> None:
        if not hmac.compare_digest(token.encode(), store.about["experimenter"].encode()):
            raise Refusal(401, "This needs the experimenter's token, which cogfit serve prints when it starts.")

    def progress(person: Participant) -> dict[str, Any]:
        return {
            "participant": person.number,
            "name": person.name,
            "answered": person.trials,
            "lost": store.lost(person),
            "done": person.pending is None,
            "idle_seconds": round(time.time() - person.active),
            "flag": estimates.flag(person),
            "course": estimates.course(person),
        }

    def everyone(skip: int) -> dict[str, Any]:
        people = [progress(person) for person in store.latest(A_PAGE, skip)]
        about = {
            "model": model.name,
            "policy": sessions.policy.label,
            "trials": sessions.policy.trials,
            "units": model.units,
        }
        return about | store.totals(time.time() - RUNNING) | {"page": A_PAGE, "participants": people}

    def one(number: int) -> dict[str, Any]:
        if (person := store.by_number(number)) is None:
            raise Refusal(404, f"There is no participant {number}.")
        return estimates.estimate(person)

    @app.get("/api/participants", dependencies=[Depends(allowed)])
    async def overview(skip: Annotated[int, Query(ge=0, le=10**9)] = 0) -> dict[str, Any]:
        """For the experimenter: totals, and the last twenty people to enrol, with their posteriors trial by trial."""
        return await slow(everyone, skip)

    @app.get("/api/participants/{number}/estimate", dependencies=[Depends(allowed)])
    async def estimate(number: Number) -> dict[str, Any]:
        """For the experimenter: one participant's estimates."""
        return await slow(one, number)

    @app.get("/api/export", dependencies=[Depends(allowed)], response_class=Response)
    async def table() -> Response:
        """For the experimenter: every answer, as a CSV trial table."""
        text = await slow(lambda: as_csv(export(store)))
        return Response(
            text, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="trials.csv"'}
        )


async def _refused(request: Request, fault: Exception) -> Response:
    if isinstance(fault, RequestValidationError):
        first = fault.errors()[0]
        if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
            return error(400, "The body is not valid JSON, or was not sent as application/json.")
        return error(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
    if isinstance(fault, HTTPException):
        reply = error(fault.status_code, f"{fault.detail}.")
        reply.headers.update(fault.headers or {})
        return reply
    if isinstance(fault, StorageError):
        # The experimenter must hear of this. A participant has no need of the path.
        say(f"Error: {fault}")
        if isinstance(fault, DamagedStudy):
            return error(500, "The study's stored data are damaged. Tell the experimenter.")
        return error(507, f"The server could not use its disk ({fault.__cause__}). Nothing has changed, so try again.")
    return error(fault.status if isinstance(fault, Refusal) else 422, str(fault))
