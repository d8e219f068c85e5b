"""One row in a request, beside an empty route that gets the same bodies.

The load is a second client that sends Likewise all queries as one CSV batch, again and again. The empty route has a
process of its own, so it shares the cores with those batches, but not their interpreter. Requests go to the two in
turn, one at a time, with a pause of a millisecond before each.
"""

import contextlib
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np

from benchmarks import figures
from benchmarks.client import CSV, FUZZY, as_json
from benchmarks.figures import Figures
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, as_csv


def measure(likewise: Server, workload: Workload, seconds: float) -> tuple[Figures, Figures]:
    bodies = [as_json(workload, [row]) for row in workload.queries[:3000]]
    with serve("uvicorn", "benchmarks.peers.empty_route:api", "--no-access-log") as empty:
        routes = [(likewise, FUZZY), (empty, "/")]
        medians = []
        for server, path in routes:
            server.reconnect()
            medians.append(statistics.median(server.microseconds(path, body) for body in bodies))
        loaded = _under_load(routes, bodies, as_csv(workload.as_table(workload.queries)), 2 * seconds)
    ours, theirs = (
        {figures.LATENCY: median, figures.LOADED: float(np.percentile(times, 99)), figures.LOADED_WORST: max(times)}
        for median, times in zip(medians, zip(*loaded, strict=True), strict=True)
    )
    return ours, theirs


def _under_load(
    routes: list[tuple[Server, str]], bodies: list[bytes], batch: bytes, seconds: float
) -> list[list[float]]:
    """For each turn, the microseconds of each route."""
    done, loader = threading.Event(), routes[0][0].second_client()

    def load() -> None:
        with contextlib.closing(loader.connection):
            while not done.is_set():
                loader.call("POST", FUZZY, batch, CSV)

    def ask(server: Server, path: str, body: bytes) -> float:
        time.sleep(0.001)
        return server.microseconds(path, body)

    for server, _ in routes:
        server.reconnect()
    turns, end = [], time.perf_counter() + seconds
    with ThreadPoolExecutor(1) as beside:
        loading = beside.submit(load)
        try:
            for body in cycle(bodies):
                turns.append([ask(server, path, body) for server, path in routes])
                if time.perf_counter() > end:
                    break
        finally:
            done.set()
        loading.result()
    return turns
