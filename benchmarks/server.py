"""Runs a server in a process of its own, and calls it as a client would."""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
_START_SECONDS = 900


@dataclass
class Server:
    process: psutil.Process
    connection: http.client.HTTPConnection
    seconds_to_ready: float

    def call(self, method: str, path: str, body: bytes | None = None, media: str = "application/json") -> bytes:
        self.connection.request(method, path, body, {"Content-Type": media})
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path} answered {response.status}: {answer[:500]!r}")
        return answer

    def reconnect(self) -> None:
        """Call this after a pause, in which the server may have closed the idle connection."""
        self.connection.close()
        self.connection.connect()

    def microseconds(self, path: str, body: bytes) -> float:
        start = time.perf_counter()
        self.call("POST", path, body)
        return (time.perf_counter() - start) * 1e6

    def second_client(self) -> "Server":
        return replace(self, connection=http.client.HTTPConnection(self.connection.host, self.connection.port))

    def cpu_seconds(self) -> float:
        """With those of the processes that it started and that have ended."""
        return sum(self.process.cpu_times()[:4])

    def megabytes(self) -> float:
        """Resident memory, which counts the pages of mapped files that were read."""
        return sum(process.memory_info().rss for process in (self.process, *self.process.children(True))) / 1e6

    def own_bytes(self) -> int:
        """On Linux, resident memory without those pages, which the system takes back when it needs them."""
        memory = self.process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))


def default_settings() -> dict[str, str]:
    """The environment without the user's settings, but for the place of the compiled kernels."""
    settings = {name for name in os.environ if name.startswith("LIKEWISE_")} - {"LIKEWISE_CACHE_DIR"}
    return {name: value for name, value in os.environ.items() if name not in settings}


@contextlib.contextmanager
def serve(module: str, *arguments: str) -> Iterator[Server]:
    """Run `python -m module ... --port N` with default settings, from when `/readyz` answers until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", module, *arguments, "--port", str(port)]
    with (
        tempfile.TemporaryFile() as log,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=ROOT, env=default_settings(), stdout=log, stderr=log)
        try:
            while not _is_ready(connection):
                if process.poll() is not None or time.perf_counter() - start > _START_SECONDS:
                    log.seek(0)
                    raise RuntimeError(f"{module} did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.01)
            yield Server(psutil.Process(process.pid), connection, time.perf_counter() - start)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def _is_ready(connection: http.client.HTTPConnection) -> bool:
    with contextlib.closing(connection), contextlib.suppress(ConnectionError):
        connection.request("GET", "/readyz")
        with connection.getresponse() as response:
            return response.status == 200
    return False
