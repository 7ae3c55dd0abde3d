"""`serve`: put a policy behind HTTP."""

import asyncio
import gc
import re
import socket
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from cogfit.design.policy import Policy
from cogfit.errors import CogfitError, counted, whole_number
from cogfit.live.sessions import ENROLMENTS_A_MINUTE, Sessions
from cogfit.live.store import FILE
from cogfit.progress import say
from cogfit.storage.atomic import PathLike


def serve(
    policy: Policy,
    data_dir: PathLike,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    origins: Iterable[str] = (),
    pages: PathLike | None = None,
    show_estimates: bool = False,
    precision: Mapping[str, float] | None = None,
    enrolments_a_minute: int = ENROLMENTS_A_MINUTE,
) -> None:
    """Run sessions for any number of people, until Ctrl-C. Serving the same folder again resumes them all.

    Args:
        data_dir: the folder for the study's SQLite file.
        port: 0 takes any that is free.
        host: the address to listen on. By default only this machine can connect.
        origins: other sites whose pages may use the study, and this one's public address behind a proxy, each as
            `https://lab.example.org`.
        pages: a folder of your own pages, served to anyone who can connect.
        show_estimates: let each participant see their own estimates.
        precision: end a session at these posterior SDs, as in `Experiment`.
    """
    check_installed()
    import uvicorn

    from cogfit.live.api import application, rehearse
    from cogfit.live.guard import LOOPBACK

    named, folder = _origins(origins), None if pages is None else _pages(Path(pages), Path(data_dir))
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, whole_number("port", port, 0, 65535)), family=family, backlog=2048)
    except OSError as error:
        raise CogfitError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    # Replies go out in two writes, and the second must not wait for the first's acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listening:
        say("Compiling, so that nobody will wait for it...")
        sessions = Sessions(policy, data_dir, precision, enrolments_a_minute)
        people, where = sessions.store.enrolled(), sessions.store.path.resolve()
        say(
            f"Resuming the study of {counted(people, 'person', 'people')} in {where}."
            if people
            else f"A new study, in {where}."
        )
        app = application(
            sessions, show_estimates=show_estimates, origins=named, any_host=host not in LOOPBACK, pages=folder
        )
        asyncio.run(rehearse(app))
        # JAX's objects take a fifth of a second to look through, which would be someone's wait.
        gc.collect()
        gc.freeze()
        address = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        if host not in LOOPBACK:
            say("Warning: other machines can connect, and tokens travel unencrypted. Prefer loopback behind HTTPS.")
        print(f"Participants: {address}/", flush=True)
        print(f"Experimenter: {address}/cogfit/overview/#{sessions.store.about['experimenter']}", flush=True)
        try:
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=75)).run([listening])
        except KeyboardInterrupt:
            say(f"Stopped. For the trials, run: cogfit export {data_dir} --out trials.csv")
        finally:
            gc.unfreeze()
            sessions.store.close()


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
