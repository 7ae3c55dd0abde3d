"""The live server under load, on loopback: its latency, its memory, and hard kills.

Give any of: latency, memory, kills. The policy is the mouse-pointing Analyst, and the participants are simulated.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SERVE = "serve analyst --model mouse-pointing --option free=True --enrolments-a-minute 100000"


class Server:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.folder, self.port = folder, free.getsockname()[1]

    def start(self, **environment: str) -> None:
        command = [sys.executable, "-m", "cogfit", *SERVE.split(), f"--port={self.port}", f"--data-dir={self.folder}"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | environment
        )
        assert self.process.stdout and self.process.stdout.readline()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


class Person:
    """One connection, as a browser keeps. A request is sent again until it is answered."""

    def __init__(self, server: Server, number: int) -> None:
        self.server, self.number, self.rng, self.token = server, number, np.random.default_rng(number), ""
        self.streams: Any = None
        self.times: list[float] = []
        self.acknowledged: list[tuple[Any, Any]] = []
        self.retried = 0

    async def call(self, method: str, path: str, body: Any) -> Any:
        data, started = json.dumps(body), time.perf_counter()
        head = f"{method} /api/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        for attempt in range(3000):
            try:
                self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.server.port)
                self.streams[1].write(
                    f"{head}Authorization: Bearer {self.token}\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()
                )
                lines = (await self.streams[0].readuntil(b"\r\n\r\n")).decode().lower()
                reply = await self.streams[0].readexactly(int(lines.split("content-length:")[1].split()[0]))
                assert lines.split()[1] == "200", reply
                self.times.append(time.perf_counter() - started)
                self.retried += attempt > 0
                return json.loads(reply)
            except (OSError, asyncio.IncompleteReadError):
                self.streams = None
                await asyncio.sleep(0.1)
        raise TimeoutError("The server did not come back.")

    async def take_part(self, pause: float) -> None:
        step = await self.call("POST", "participants", {"name": str(self.number), "request": f"{self.number:024}"})
        self.token = step["token"]
        while not step["done"]:
            await asyncio.sleep(pause * self.rng.uniform(0.8, 1.2))
            design, (along, across, noise) = step["design"], self.rng.uniform(-0.3, 0.3, 3)
            outcome = {"along": along * design["width"], "across": across * design["width"]}
            outcome["time"] = (300 + 130 * np.log2(1 + design["distance"] / design["width"])) * (1 + noise)
            step = await self.call("PUT", f"trials/{step['trial']}", {"outcome": outcome})
            self.acknowledged.append((design, outcome))
        self.streams[1].close()


async def crowd(server: Server, seats: int, pause: float, more: Any, people: list[Person]) -> None:
    """Each seat is taken by one new person after another, while `more()`."""

    async def seat(delay: float) -> None:
        await asyncio.sleep(delay)
        while more():
            people.append(person := Person(server, len(people)))
            await person.take_part(pause)

    await asyncio.gather(*map(seat, np.linspace(0, 10 * pause, seats)))


async def latency(server: Server) -> None:
    server.start()
    await (first := Person(server, 10**6)).take_part(0.1)
    people: list[Person] = []
    await crowd(server, 200, 1.0, lambda: len(people) < 1000, people)
    times = 1000 * np.concatenate([person.times for person in people])
    print(f"First enrolment {1000 * first.times[0]:.1f} ms, first answer {1000 * first.times[1]:.1f} ms")
    print(f"{len(times):,} requests: median, 99% and longest", np.quantile(times, [0.5, 0.99, 1]).round(1), "ms")


async def memory(server: Server) -> None:
    server.start()
    people: list[Person] = []
    for total in (1000, 2000, 5000, 10_000):
        await crowd(server, 8, 0.0, lambda total=total: len(people) < total, people)
        print(f"{total:,} finished: {server.megabytes():.0f} MB", flush=True)


async def kills(server: Server, count: int = 50) -> Counter[str]:
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(server.folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    people: list[Person] = []
    rng, made = np.random.default_rng(0), 0
    server.start(**cache)
    load = asyncio.create_task(crowd(server, 20, 0.01, lambda: made < count, people))
    while made < count:
        await asyncio.sleep(rng.uniform(0.1, 0.5))
        server.kill()
        await asyncio.to_thread(server.start, **cache)
        made += 1
    await load
    server.kill()
    found = audit(server, people)
    print(
        f"{count} kills, {len(people):,} people, {sum(it.retried for it in people):,} requests sent again: "
        f"{dict(found)}"
    )
    return found


def audit(server: Server, people: list[Person]) -> Counter[str]:
    """Compare the export with what people were told, and with sessions that nothing interrupted."""
    import cogfit
    from cogfit.live.export import export
    from cogfit.live.store import Store

    policy, found = cogfit.load("analyst", cogfit.catalog.mouse_pointing(free=True)), Counter[str]()
    stored: dict[Any, pd.DataFrame] = dict(iter(export(Store(server.folder)).groupby("participant_name")))
    for person in people:
        rows = stored[str(person.number)].to_dict("records")
        alone = cogfit.Experiment(policy, seed=rows[0]["participant_seed"])
        found["rows too many or too few"] += abs(len(rows) - len(person.acknowledged))
        for row, (design, outcome) in zip(rows, person.acknowledged, strict=False):
            found["answers"] += 1
            found["changed"] += any(row[name] != value for name, value in (design | outcome).items())
            found["other designs"] += alone.ask() != design
            alone.tell(outcome)
    return found


if __name__ == "__main__":
    for task in sys.argv[1:]:
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            try:
                asyncio.run(globals()[task](running := Server(Path(scratch).resolve())))
            finally:
                running.kill()
