"""Real servers on loopback, for the tests and the benchmarks."""

import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvicorn

from cogfit.live.api import application
from cogfit.live.sessions import Sessions

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """The application in a thread of this process."""

    def __init__(self, policy, folder, *, show_estimates=False, origins=(), pages=None, precision=None, rate=600):
        self.sessions = Sessions(policy, folder, precision, rate)
        self.token = self.sessions.store.about["experimenter"]
        app = application(self.sessions, show_estimates=show_estimates, origins=origins, any_host=False, pages=pages)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()
        self.sessions.store.close()

    def call(self, method, path, body=None, token=None, **headers):
        """The status, and the JSON or text. `body` may be raw bytes."""
        headers |= {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            reply = DIRECT.open(urllib.request.Request(f"{self.url}/{path}", data, headers, method=method), timeout=120)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if "json" in reply.headers["Content-Type"] else text


@contextlib.contextmanager
def untrusted_server(folder):
    """The address of an HTTPS server on loopback, whose certificate nobody has signed."""
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl on the PATH")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def command(*arguments):
    """A `cogfit` command that serves. It gives the process, and the participants' and experimenter's addresses."""
    start = "import random, secrets, cogfit.cli; secrets.randbits = random.Random(0).getrandbits; cogfit.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", start, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, *(process.stdout.readline().split()[-1] for _ in range(2))
        finally:
            process.kill()
