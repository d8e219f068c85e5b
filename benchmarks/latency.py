"""One row in a request, beside an empty route that gets the same bodies.

The load is a second client that sends Likewise all queries as one CSV batch, again and again. The empty route has a
process of its own, so it shares the cores with those batches, but not their interpreter. Each gets up to 3,000
requests in a row, without a pause: taking turns would give each the other's waits.
"""

import contextlib
import statistics
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import figures
from benchmarks.client import CSV, FUZZY, as_json
from benchmarks.figures import Figures
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, as_csv

_REQUESTS = 3000


def measure(likewise: Server, workload: Workload) -> tuple[Figures, Figures]:
    bodies = [as_json(workload, [row]) for row in workload.queries[:_REQUESTS]]

    def microseconds(server: Server, path: str) -> list[float]:
        server.reconnect()
        return [server.microseconds(path, body) for body in bodies]

    with serve("uvicorn", "benchmarks.peers.empty_route:api", "--no-access-log") as empty:
        routes = [(likewise, FUZZY), (empty, "/")]
        idle = [microseconds(*route) for route in routes]
        with _load(likewise.second_client(), as_csv(workload.as_table(workload.queries))):
            loaded = [microseconds(*route) for route in routes]
    ours, theirs = (
        {
            figures.LATENCY: statistics.median(alone),
            figures.LOADED_MEDIAN: statistics.median(times),
            figures.LOADED: float(np.percentile(times, 99)),
            figures.LOADED_WORST: max(times),
        }
        for alone, times in zip(idle, loaded, strict=True)
    )
    return ours, theirs


@contextlib.contextmanager
def _load(loader: Server, batch: bytes) -> Iterator[None]:
    done = threading.Event()

    def load() -> None:
        with contextlib.closing(loader.connection):
            while not done.is_set():
                loader.call("POST", FUZZY, batch, CSV)

    with ThreadPoolExecutor(1) as beside:
        loading = beside.submit(load)
        try:
            yield
        finally:
            done.set()
        loading.result()
