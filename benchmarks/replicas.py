"""Measure what sharing the state costs, and print the figures as Markdown.

Single requests go to the three set-ups in turn, so that all meet the same disturbances. The servers, PostgreSQL and the
client share this machine, all with default settings.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

from benchmarks.client import FUZZY, INDEX, as_json, build, send
from benchmarks.customers import write_customers
from benchmarks.figures import markdown, timed
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, load
from scripts.databases import postgres


def _medians(servers: Sequence[Server], measure: Callable[[Server, int], float], count: int) -> list[float]:
    for server in servers:
        server.reconnect()
    turns = [[measure(server, number) for server in servers] for number in range(count)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def _reload(writer: Server, reader: Server, workload: Workload, bodies: list[bytes]) -> tuple[float, float]:
    """The seconds that replacing all rows takes, and those of the slowest lookup meanwhile and just after."""
    reader, slowest = reader.second_client(), 0.0
    with ThreadPoolExecutor(1) as beside:
        loading = beside.submit(send, writer, "PUT", f"{INDEX}/rows", workload.table)
        for body in cycle(bodies):
            ended = loading.done()
            slowest = max(slowest, reader.microseconds(FUZZY, body))
            if ended:
                break
            time.sleep(0.005)
    reader.connection.close()
    return loading.result()[1], slowest / 1e6


def _measure(folder: Path, workload: Workload, requests: int) -> list[list[str]]:
    bodies = [as_json(workload, [row]) for row in workload.queries[:requests]]
    named = workload.table.slice(0, requests // 10).to_pylist()
    writes = [json.dumps({"rows": [row]}).encode() for row in named]
    with ExitStack() as stack:
        (folder / "shared.toml").write_text(f'database = "{stack.enter_context(postgres()).url()}"')

        def start(name: str, *arguments: str) -> Server:
            return stack.enter_context(serve("likewise", "serve", "--data-dir", str(folder / name), *arguments))

        shared = "--config", str(folder / "shared.toml")
        servers = [start("one"), start("workers", "--workers", "2"), start("first", *shared)]
        second = start("second", *shared)
        for server in servers:
            build(server, workload, workload.table)
        lookups = _medians(servers, lambda server, at: server.microseconds(FUZZY, bodies[at]), len(bodies))
        written = _medians(servers, lambda server, at: server.microseconds(f"{INDEX}/rows", writes[at]), len(writes))

        def after_write(server: Server, at: int) -> float:
            servers[2].call("POST", f"{INDEX}/rows", writes[at])
            return server.microseconds(FUZZY, bodies[at])

        (seen,) = _medians([second], after_write, len(writes))
        reloads = [_reload(each, second if each is servers[2] else each, workload, bodies) for each in servers]
        _, joining = timed(lambda: start("third", *shared))
    return [
        ["", "One process", "Two workers", "Two servers"],
        ["One-row lookup, median µs", *(f"{each:,.0f}" for each in lookups)],
        ["One-row write, median µs", *(f"{each:,.0f}" for each in written)],
        ["The next lookup on the other server, median µs", "", "", f"{seen:,.0f}"],
        ["Replacing all rows, s", *(f"{seconds:.1f}" for seconds, _ in reloads)],
        ["Slowest lookup meanwhile, s", *(f"{slowest:.2f}" for _, slowest in reloads)],
        ["A further server's start with an empty cache, s", "", "", f"{joining:.1f}"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=3000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="likewise-replicas-") as name:
        folder = Path(name)
        write_customers(folder, arguments.rows, arguments.requests)
        print(markdown(_measure(folder, load(folder), arguments.requests)))


if __name__ == "__main__":
    main()
