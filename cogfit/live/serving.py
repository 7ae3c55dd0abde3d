"""`serve`: put a policy behind HTTP."""

import asyncio
import gc
import re
import shlex
import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cogfit.design.policy import Policy
from cogfit.design.stopping import Precision
from cogfit.errors import CogfitError, counted, whole_number
from cogfit.inference.fitting import check_method
from cogfit.inference.protocol import FittingMethod
from cogfit.live.estimates import Debrief
from cogfit.live.sessions import ENROLMENTS_A_MINUTE, Sessions
from cogfit.live.stopping import stop_requests
from cogfit.live.store import FILE
from cogfit.progress import say
from cogfit.storage.atomic import PathLike
from cogfit.storage.folder import claimed

if TYPE_CHECKING:
    from fastapi import FastAPI

SECONDS_TO_FINISH = 5
"""How long a server that is stopping waits for the requests in progress."""


def serve(
    policy: Policy,
    data_dir: PathLike,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    origins: Iterable[str] = (),
    pages: PathLike | None = None,
    show_estimates: bool = False,
    method: FittingMethod | None = None,
    debrief: Debrief | None = None,
    precision: Precision | None = None,
    total_cost: float | None = None,
    enrolments_a_minute: int = ENROLMENTS_A_MINUTE,
) -> None:
    """Run sessions for any number of people, until Ctrl-C or SIGTERM. Serving the same folder again resumes them all.

    It blocks until then, also inside a running event loop such as a notebook's.

    Args:
        data_dir: the folder for the study's SQLite file. One server has it at a time.
        port: 0 takes any that is free.
        host: the address to listen on. By default only this machine can connect.
        origins: other sites whose pages may use the study, and this one's public address behind a proxy, each as
            `https://lab.example.org`.
        pages: a folder of your own pages, served to anyone who can connect.
        show_estimates: let each participant see their own estimates.
        method: the fitting method for each person's estimates, as in `Experiment.posterior`.
        debrief: a function of a person's `Fit`. Their estimates include the dict that it gives, which must suit JSON.
        precision, total_cost: rules for ending a session early, as in `Experiment`.
    """
    check_installed()
    check_method(method)
    from cogfit.live.api import application
    from cogfit.live.guard import LOOPBACK

    named, folder = _origins(origins), None if pages is None else _pages(Path(pages), Path(data_dir))
    with stop_requests() as signals, claimed(data_dir, {}), _listen(host, port) as listening:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        say("Compiling, so that nobody will wait for it...")
        sessions = Sessions(policy, data_dir, precision, enrolments_a_minute, total_cost)
        with closing(sessions.store) as store:
            if people := store.enrolled():
                say(f"Resuming the study of {counted(people, 'person', 'people')} in {store.path.resolve()}.")
            else:
                say(f"A new study, in {store.path.resolve()}.")
            app = application(
                sessions,
                show_estimates=show_estimates,
                origins=named,
                any_host=host not in LOOPBACK,
                pages=folder,
                method=method,
                debrief=debrief,
            )
            if host not in LOOPBACK:
                say("Warning: other machines can connect, and tokens travel unencrypted. Prefer loopback behind HTTPS.")
            addresses = (
                f"Participants: {address}/\nExperimenter: {address}/cogfit/overview/#{store.about['experimenter']}"
            )
            _run(app, listening, addresses, signals)
        say(f"Stopped. For the trials, run: cogfit export {shlex.quote(str(data_dir))} --out trials.csv")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, whole_number("port", port, 0, 65535)), family=family, backlog=2048)
    except OSError as error:
        raise CogfitError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    # Replies go out in two writes, and the second must not wait for the first's acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def _run(app: "FastAPI", listening: socket.socket, addresses: str, signals: list[int]) -> None:
    """Print the addresses when the server is ready, and answer requests until a signal comes."""
    import uvicorn

    from cogfit.live.api import rehearse

    config = uvicorn.Config(
        app, log_level="warning", timeout_keep_alive=75, timeout_graceful_shutdown=SECONDS_TO_FINISH
    )
    server = uvicorn.Server(config)
    # The server's event loop has a thread of its own, since the caller's thread may be running one already.
    with ThreadPoolExecutor(1, "cogfit-serve") as thread:
        thread.submit(asyncio.run, rehearse(app)).result()
        try:
            # JAX's objects take a fifth of a second to look through, which would be someone's wait.
            gc.collect()
            gc.freeze()
            with suppress(KeyboardInterrupt):
                running = thread.submit(server.run, [listening])
                print(addresses, flush=True)
                # Python drops an interrupt that lands in a finaliser, and Windows cannot interrupt an endless wait.
                while not signals and not running.done():
                    wait([running], timeout=0.2)
                if running.done():
                    running.result()
        finally:
            server.should_exit = True
            gc.unfreeze()


def check_installed() -> None:
    """Name the extra, if it is missing."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise CogfitError("Serving needs cogfit's live extra. In a clone, install it with: pip install '.[live]'")


def _origins(origins: Iterable[str]) -> list[str]:
    found = [origin.lower().removesuffix("/") for origin in ([origins] if isinstance(origins, str) else origins)]
    for origin in found:
        if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", origin):
            raise CogfitError(f"An origin is one site with no path, such as https://lab.example.org, not {origin!r}.")
    # A browser leaves out the usual port.
    return [origin.removesuffix(":443" if origin.startswith("https") else ":80") for origin in found]


def _pages(pages: Path, data: Path) -> Path:
    if not pages.is_dir():
        raise CogfitError(f"There is no folder {pages} to serve pages from.")
    if data.resolve().is_relative_to(pages.resolve()) or next(pages.rglob(FILE), None):
        raise CogfitError(
            f"Anyone could download a study's data from inside {pages}. Keep pages in a folder of their own."
        )
    return pages
