"""Likewise's index, through a real server with default settings."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import client, figures, latency
from benchmarks.client import CSV, FUZZY, INDEX, PARQUET, column, send
from benchmarks.figures import Figures, Measured, median_of
from benchmarks.server import Server, serve
from benchmarks.workload import Workload

PARTS = ("lookups", "latency", "exact", "restart")


def measure(workload: Workload, scratch: Path, parts: Collection[str]) -> tuple[Measured, Figures]:
    """Likewise's figures, and the empty route's."""
    command, queries = ("likewise", "serve", "--data-dir", str(scratch)), workload.as_table(workload.queries)
    ours, empty = Measured(), Figures()
    with serve(*command) as server:
        ours.figures[figures.BUILD] = client.build(server, workload, workload.table)
        send(server, "POST", FUZZY, workload.table.slice(0, 1000))
        if "lookups" in parts:
            _look_up(server, workload, ours)
        if "latency" in parts:
            found, empty = latency.measure(server, workload)
            ours.figures |= found
        ours.figures[figures.MEMORY] = server.megabytes()
        if "exact" in parts:
            ours.figures[figures.EXACT_KEY], _ = _exact(server, workload, f"{INDEX}/lookup?on=id")
            ours.figures[figures.EXACT_ROW], ours.figures[figures.EXACT_FOUND] = _exact(
                server, workload, f"{INDEX}/lookup"
            )
        if "restart" not in parts:
            return ours, empty
        before, _ = send(server, "POST", FUZZY, queries)
    with serve(*command) as server:
        ours.figures |= {figures.RESTART: server.seconds_to_ready, figures.MEMORY_READY: server.megabytes()}
        if send(server, "POST", FUZZY, queries)[0] != before:
            raise RuntimeError("The answers changed with the restart.")
        ours.figures[figures.MEMORY_SERVING] = server.megabytes()
    return ours, empty


def _look_up(server: Server, workload: Workload, ours: Measured) -> None:
    queries, found = workload.as_table(workload.queries), ours.figures
    answers, seconds = median_of(3, partial(client.look_up_json, server, workload, workload.queries))
    found[figures.JSON] = len(queries) / seconds
    accepted, ours.keys, confidences = client.decided(answers)
    for figure, media in ((figures.BATCH, CSV), (figures.PARQUET, PARQUET)):
        answer, seconds = median_of(3, partial(send, server, "POST", FUZZY, queries, media))
        if column(answer, "_Key", media) != accepted:
            raise RuntimeError(f"The answers in {media} and in JSON accept different rows.")
        found[figure] = len(queries) / seconds
    found[figures.SAMPLE] = len(queries)
    found[figures.TOP_1] = workload.recall(ours.keys)
    found[figures.RECALL] = workload.recall(accepted)
    found[figures.RECALL_AT_99] = workload.recall_at(0.99, ours.keys, confidences)
    if matches := len(accepted) - accepted.count(None):
        found[figures.PRECISION] = workload.right(accepted) / matches


def _exact(server: Server, workload: Workload, path: str) -> tuple[float, float]:
    """Looks up random rows of the reference, as many as there are queries. Gives the rate and the share matched."""
    rows = workload.table.take(np.random.default_rng(1).integers(len(workload.table), size=len(workload.queries)))
    send(server, "POST", path, rows.slice(0, 1))
    answer, seconds = median_of(3, partial(send, server, "POST", path, rows))
    keys = column(answer, "_Key")
    # A row with a blank, or with an equal elsewhere, is rightly not accepted.
    if any(key not in (None, own) for key, own in zip(keys, rows["id"].to_pylist(), strict=True)):
        raise RuntimeError(f"{path} accepted a wrong row.")
    return len(rows) / seconds, 1 - keys.count(None) / len(keys)
