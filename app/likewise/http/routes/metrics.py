"""Metrics for Prometheus, put together at each scrape."""

import asyncio
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_args

import psutil
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from starlette.requests import Request

from likewise.http.access import sees_pipeline
from likewise.http.auth import Caller
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import IndexStatus, statuses
from likewise.jobs.answer_store import Answer
from likewise.jobs.records import State
from likewise.options import NoOptions
from likewise.service.metrics import counted
from likewise.service.service import Service
from likewise.version import __version__
from likewise_engine.errors import LikewiseError

_TYPE = "text/plain"
_DATABASE_SECONDS = 3


async def metrics(call: Call[NoOptions], service: Service, request: Request) -> Answer:
    """Give metrics in Prometheus's text format

    A key that is limited to some indexes gets only theirs, and those of their pipelines.
    """
    who, pipelines, jobs, queues = call.head.who, list[str](), None, list[Metric]()
    # A scrape matters most when the service is in trouble, so it needs neither the database nor a place in a queue.
    if service.ready:
        with suppress(LikewiseError, TimeoutError):
            async with asyncio.timeout(_DATABASE_SECONDS):
                if service.shared:
                    await service.replica.catch_up(None)
                stored = await asyncio.to_thread(service.pipelines.store.all)
                pipelines = [name for name, pipeline in stored.items() if sees_pipeline(who, pipeline)]
                jobs = await asyncio.to_thread(service.jobs.records.counts)
                queues = await asyncio.to_thread(_queues, service, who)
    indexes, totals = statuses(service, who), {family.name: family for family in counted()}
    workers = [int(sample.value) for sample in totals.pop("likewise_worker").samples]
    # Matching without an index is counted under no name.
    names = {index.name for index in indexes} | ({""} if who.indexes is None else set())
    families = [*_indexes(indexes), *queues]
    for name, label, shown in (
        ("lookup_rows", "index", names),
        ("entity_events", "index", names),
        ("pipeline_rows", "pipeline", set(pipelines)),
    ):
        if family := totals.pop(f"likewise_{name}", None):
            family.samples = [sample for sample in family.samples if sample.labels[label] in shown]
            families.append(family)
    if who.indexes is None:
        families += [*totals.values(), *_state(service, jobs), *_processes(workers)]
    scrape: Any = SimpleNamespace(collect=lambda: families)
    response = call.reply.of([generate_latest(scrape)])
    response.headers["content-type"] = f"{_TYPE}; version=0.0.4; charset=utf-8"
    return response


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"likewise_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"likewise_{name}", meaning, labels=[label])
    for each, value in values:
        family.add_metric([each], value)
    return family


def _indexes(indexes: Sequence[IndexStatus]) -> Iterator[Metric]:
    yield _gauges("index_rows", "Rows in the index.", "index", ((i.name, i.rows) for i in indexes))
    failed = ((i.name, i.state == "failed") for i in indexes)
    yield _gauges("index_failed", "1 if the index could not be opened.", "index", failed)
    yield _gauges(
        "index_stale", "1 while its source cannot be followed.", "index", ((i.name, i.stale) for i in indexes)
    )
    learnt = ((i.name, i.learned.decisions * i.learned.in_use) for i in indexes)
    yield _gauges("index_learned_decisions", "Decisions that its correction is from; 0 without one.", "index", learnt)
    lags = ((i.name, max(time.time() - i.synced_at.timestamp(), 0)) for i in indexes if i.synced_at)
    yield _gauges("index_sync_lag_seconds", "Since the index was last known to equal its source.", "index", lags)
    resolved = [(i.name, i.resolved) for i in indexes if i.resolved]
    yield _gauges("index_entities", "Entities at the last resolving.", "index", ((n, r.entities) for n, r in resolved))
    pending = ((name, each.pending) for name, each in resolved)
    yield _gauges("index_resolve_pending", "1 while it has changes that are not resolved.", "index", pending)


def _queues(service: Service, who: Caller) -> list[Metric]:
    family = GaugeMetricFamily("likewise_reviews", "Items in the review queue.", labels=["index", "state"])
    for name, state, count in service.reviews.store.sizes():
        if who.sees(name):
            family.add_metric([name, state], count)
    runs = [_gauge("stored_runs", "Runs that are kept.", service.runs.store.count())] if who.indexes is None else []
    return [family, *runs]


def _state(service: Service, jobs: Mapping[State, int] | None) -> Iterator[Metric]:
    yield _gauges("info", "The version.", "version", [(__version__, 1)])
    yield _gauge("ready", "1 once the service has started.", service.ready)
    if service.ready:
        yield _gauge("database_up", "1 if the service's own database answered this scrape.", jobs is not None)
    if jobs is not None:
        yield _gauges("jobs", "Jobs that are kept.", "state", ((each, jobs.get(each, 0)) for each in get_args(State)))
    budget = service.budget
    yield _gauge("work_memory_bytes", "Memory that work in progress has claimed.", budget.taken)
    yield _gauge("work_memory_limit_bytes", "Memory that work may claim.", budget.size)
    with suppress(OSError):
        free = shutil.disk_usage(service.catalog.directory.path).free
        yield _gauge("disk_free_bytes", "Free space for the data directory.", free)


def _processes(started: Sequence[int]) -> Iterator[Metric]:
    memory = []
    for pid in set(started):
        with suppress(psutil.Error):
            if (worker := psutil.Process(pid)).ppid() == psutil.Process().ppid():
                memory.append(worker.memory_info())
    yield _gauge("workers", "Worker processes that are running.", len(memory))
    yield CounterMetricFamily("likewise_worker_starts", "Worker processes that were started.", len(started))
    # The workers map the same files, whose pages are in memory once.
    mapped = [getattr(each, "shared", 0) for each in memory]
    kinds = [("own", sum(each.rss for each in memory) - sum(mapped)), ("mapped", max(mapped, default=0))]
    yield _gauges("memory_bytes", "Resident memory: the workers' own, and mapped files.", "kind", kinds)


ENDPOINTS = (Endpoint("GET", "/metrics", metrics, download=_TYPE, waits=False, raw=True),)
