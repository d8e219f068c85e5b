"""The soak run's servers, and calls that outlast their kills."""

import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.server import ROOT, default_settings

PATIENCE = 120
"""Seconds in which a call must get through, and a job end."""
_START_SECONDS = 900
_TRY_AGAIN = (429, 503)


class Broken(Exception):
    """The service has broken a promise."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


def patiently(what: str, seconds: float = PATIENCE) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)
    raise Broken(f"{what} took over {seconds} s.")


class Replica:
    """It has a data directory of its own, as on another machine, and keeps its port from life to life."""

    def __init__(self, name: str, folder: Path, database: str) -> None:
        self.name, self.data_dir, self.log = name, folder / name, folder / f"{name}.log"
        self._config = folder / f"{name}.toml"
        warehouse = f'url = "{database}"\nwrite = true\nchange = ["dim_*"]'
        self._config.write_text(f'database = "{database}"\n[connections.dw]\n{warehouse}\n')
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", timeout=PATIENCE, trust_env=False)
        self._process: subprocess.Popen[bytes] | None = None
        self.kills, self.up = 0, False

    def start(self) -> None:
        command = [
            sys.executable,
            "-m",
            "likewise",
            "serve",
            "--port",
            str(self._port),
            "--data-dir",
            str(self.data_dir),
        ]
        settings = default_settings() | {"LIKEWISE_CONFIG": str(self._config)}
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, cwd=ROOT, env=settings, stdout=log, stderr=log)
        for _ in patiently(f"The start of replica {self.name}", _START_SECONDS):
            expect(self._process.poll() is None, f"Replica {self.name} did not start.")
            with suppress(httpx.TransportError):
                if self.client.get("/readyz").is_success:
                    break
        self.up = True

    def kill(self) -> None:
        self.up = False
        self.kills += 1
        if self._process:
            self._process.kill()
            self._process.wait()

    def megabytes(self) -> float | None:
        with suppress(psutil.Error):
            if self.up and self._process:
                return psutil.Process(self._process.pid).memory_info().rss / 1e6 or None
        return None


class Cluster:
    def __init__(self, replicas: list[Replica]) -> None:
        self.replicas = replicas
        self.counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def count(self, what: str, amount: int = 1) -> None:
        with self._lock:
            self.counts[what] += amount

    def pick(self, rather_not: Replica | None = None) -> Replica:
        """One that is up, as a load balancer would."""
        for _ in patiently("Waiting for a replica"):
            if up := [replica for replica in self.replicas if replica.up]:
                break
        return random.choice([replica for replica in up if replica is not rather_not] or up)

    def once(
        self, replica: Replica, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> httpx.Response | None:
        """None if the call was cut off by a kill or is to be tried again; a write may then have gone either way."""
        kills, was_up = replica.kills, replica.up
        try:
            response = replica.client.request(method, path, json=body, headers=headers)
        except httpx.TransportError as error:
            killed = not was_up or not replica.up or replica.kills != kills
            expect(
                killed, f"{method} {path} got no answer from replica {replica.name}, which was not killed: {error!r}"
            )
            self.count("calls cut off by a kill")
            return None
        self.count("calls")
        if response.status_code in _TRY_AGAIN:
            self.count(f"answers {response.status_code}")
            return None
        absent = method == "DELETE" and response.status_code == 404
        expect(response.is_success or absent, f"{method} {path} answered {response.status_code}: {response.text[:300]}")
        return response

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        first: Replica | None = None,
    ) -> Any:
        """The JSON answer of a call that may be repeated."""
        for _ in patiently(f"{method} {path}"):
            if response := self.once(first or self.pick(), method, path, body, headers):
                return response.json() if response.content else None
            first = None

    def job(self, path: str, body: object, retry_key: str | None = None) -> Any:
        """The answer of a POST as a job, or None if a kill has failed it. Any replica is asked about it."""
        headers = {"Prefer": "respond-async"} | ({"Idempotency-Key": retry_key} if retry_key else {})
        job = f"/v1/jobs/{self.call('POST', path, body, headers)['id']}"
        for _ in patiently(f"A job of {path}"):
            if (status := self.call("GET", job))["state"] in ("done", "failed"):
                break
        answer = self.call("GET", f"{job}/result") if status["state"] == "done" else None
        expect(answer or "stopped" in status["error"], f"A job of {path} failed: {status['error']}")
        self.count("jobs done" if answer else "jobs failed by a kill")
        self.call("DELETE", job)
        return answer
