"""What is counted for `/metrics`. With several workers, prometheus-client keeps each one's counts in a mapped file."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector

from likewise.catalog.entry import Entry
from likewise.pipelines.run_state import OUTCOMES
from likewise.state.entity_log import Events
from likewise_engine.lookup.matches import DECISIONS
from likewise_engine.runtime.arrays import Bytes

_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
"""In seconds, from a one-row lookup to a load of ten million rows."""

disable_created_metrics()  # type: ignore[no-untyped-call]
_own = CollectorRegistry()
_requests = Counter("likewise_requests", "Requests that have ended.", ["route", "status"], registry=_own)
_durations = Histogram(
    "likewise_request_duration_seconds", "From headers to answer.", ["route"], registry=_own, buckets=_BUCKETS
)
_lookups = Counter("likewise_lookup_rows", "Input rows of lookups.", ["index", "operation", "decision"], registry=_own)
_runs = Counter("likewise_pipeline_rows", "Input rows of runs.", ["pipeline", "outcome"], registry=_own)
_events = Counter("likewise_entity_events", "Events that resolving has logged.", ["index", "kind"], registry=_own)
_workers = Gauge("likewise_worker", "The id of each worker's process.", registry=_own, multiprocess_mode="all")
_workers.set(os.getpid())


def counted() -> Iterable[Metric]:
    """The totals of all workers, also of those that have died."""
    collector = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _own  # type: ignore[no-untyped-call]
    return collector.collect()


# Finding a series by its labels costs more than counting in it.
@lru_cache(None)
def _request_series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(route, status), _durations.labels(route)


@lru_cache(4096)
def _row_series(operation: str, name: str) -> Sequence[Counter]:
    if operation == "run":
        return [_runs.labels(name, outcome) for outcome in OUTCOMES]
    return [_lookups.labels(name, operation, decision) for decision in DECISIONS]


def count_request(route: str, status: int, seconds: float) -> None:
    requests, durations = _request_series(route, status)
    requests.inc()
    durations.observe(seconds)


def count_events(entry: Entry, events: Events) -> None:
    for kind, count in events.counts.items():
        _events.labels(entry.record.name, kind).inc(count)


def count_decisions(operation: str, index: str, codes: Bytes) -> None:
    """For the operation `run`, they are the outcomes of the pipeline of that name."""
    for series, count in zip(_row_series(operation, index), np.bincount(codes).tolist(), strict=False):
        if count:
            series.inc(count)
