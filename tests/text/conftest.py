import json
import runpy
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


class Server(ThreadingHTTPServer):
    """A loopback chat server. `behave(body)` gives a reply's text, or (status, headers, bytes)."""

    def __init__(self, behave):
        super().__init__(("127.0.0.1", 0), Handler)
        self.behave = behave
        self.bodies, self.headers, self.paths = [], [], []
        self.closing = threading.Event()
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = f"mock@{self.address}"

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self.server.paths.append(self.path)
        result = self.server.behave(body)
        if not isinstance(result, tuple):
            result = 200, {}, json.dumps({"choices": [{"message": {"role": "assistant", "content": result}}]}).encode()
        status, headers, content = result
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(behave):
        servers.append(Server(behave))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns its one line."""

    def run(main, *arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        (line,) = capsys.readouterr().err.splitlines()
        assert stopped.value.code in (1, 2)
        return line

    return run


@pytest.fixture(scope="session")
def script():
    """The names in one of the benchmarks."""
    return cache(lambda name: runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / f"{name}.py")))
