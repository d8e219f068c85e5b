"""Likewise as users run it: in a process of its own."""

import csv
import io
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

ROOT = Path(__file__).parent.parent
SOURCES = os.pathsep.join(str(ROOT / folder) for folder in ("app", "indexes", ""))
COMMAND = [sys.executable, "-P", "-m", "likewise"]
CSV = {"Content-Type": "text/csv"}
ASYNC = {"Prefer": "respond-async"}
PATIENCE = 600
"""Seconds. The first start on a machine compiles the kernels."""


def environment(**variables):
    """The checkout's code, and none of the settings of whoever runs the tests."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("LIKEWISE_") or k == "LIKEWISE_CACHE_DIR"}
    return kept | {"PYTHONPATH": SOURCES} | variables


def likewise(*arguments, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**env or {}), capture_output=True, encoding="utf-8", timeout=PATIENCE, **options
    )


class Server(httpx.Client):
    def __init__(self, process, log, data_dir):
        self.process, self._log, self.data_dir = process, log, data_dir
        self.port = int(self.wait_for_log(r"Listening on http://\S+:(\d+)")[1])
        # A connection is kept, and with it the worker that has accepted it.
        limits = httpx.Limits(max_keepalive_connections=20, keepalive_expiry=60)
        super().__init__(base_url=f"http://127.0.0.1:{self.port}", timeout=PATIENCE, trust_env=False, limits=limits)
        self.wait_for_log("Ready")

    def another(self):
        """A client with connections of its own."""
        return Server(self.process, self._log, self.data_dir)

    @property
    def log(self):
        return self._log.read_text("utf-8")

    def wait_for_log(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.log)):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.01)
        return found

    def call(self, method, path, body=None, **options):
        """Insist on success, and give the JSON answer."""
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def load(self, name, rows, **definition):
        """Make an index, and give its path."""
        path = f"/v1/indexes/{name}"
        self.call("PUT", path, definition)
        self.call("PUT", f"{path}/rows", {"rows": rows})
        return path


@contextmanager
def serve(folder, *arguments, **variables):
    """A server with its data in `folder`. It ends by `kill -9`, which it must always survive."""
    log, data_dir = folder / "log", folder / "data"
    command = [*COMMAND, "serve", "--port", "0", "--data-dir", data_dir, *arguments]
    with log.open("wb") as file:
        process = subprocess.Popen(command, env=environment(TMPDIR=str(folder), **variables), stdout=file, stderr=file)
    try:
        with Server(process, log, data_dir) as server:
            yield server
    finally:
        process.kill()
        process.wait()


def finished(server, accepted):
    """The status of the job that a call has started, once it has ended."""
    assert accepted.status_code == 202, accepted.text
    deadline = time.monotonic() + PATIENCE
    while (job := server.call("GET", accepted.headers["location"]))["state"] in ("queued", "running"):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return job


def refusal(response, status):
    """The `detail` of an error that must have this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def lines(answer):
    """A CSV answer or text as dictionaries."""
    if isinstance(answer, httpx.Response):
        assert answer.is_success, answer.text
        assert answer.headers["content-type"] == "text/csv; charset=utf-8"
        answer = answer.text
    return list(csv.DictReader(io.StringIO(answer, newline=""), strict=True))
