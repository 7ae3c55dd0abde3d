"""Ending a server in good order, whichever signal asks for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Yield the list of signals that have asked the process to stop. The first raises `KeyboardInterrupt` too.

    The block can therefore clean up after SIGTERM as after Ctrl-C, and no later signal cuts that short. Once the block
    has ended, a signal other than Ctrl-C has its usual effect. Only the main thread hears signals.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    # A closed terminal sends SIGHUP, which nohup has set to be ignored. SIGBREAK is Windows's Ctrl-Break.
    for name in ("SIGHUP", "SIGBREAK"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            numbers.append(getattr(signal, name))
    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield received
    except KeyboardInterrupt:
        if not received or received[0] == signal.SIGINT:
            raise
    finally:
        for number, handler in previous.items():
            # Python cannot give back a handler that was set outside it.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received and received[0] != signal.SIGINT:
        signal.raise_signal(received[0])
