"""A running service's state."""

import asyncio
import gc
import logging
from collections import deque

from likewise.catalog.catalog import Catalog
from likewise.catalog.replica import Replica
from likewise.config.settings import Settings
from likewise.entities.resolver import Resolver
from likewise.errors import Unavailable
from likewise.jobs.records import Records
from likewise.jobs.running import Jobs
from likewise.limits.budget import Budget
from likewise.limits.claims import count_against
from likewise.limits.system_memory import release_libraries
from likewise.pipelines.runner import Pipelines
from likewise.reviews.queue import Reviews
from likewise.reviews.upkeep import Upkeep
from likewise.runs.registry import Runs
from likewise.service.definitions import Definitions
from likewise.service.demo import connect_demo, load_demo
from likewise.service.metrics import count_events
from likewise.service.work_queues import WorkQueues
from likewise.sources.registry import Sources
from likewise_engine.warm_up import COMPILING_NOTICE, is_compiled, warm_up

log = logging.getLogger("likewise")


class Service:
    def __init__(self, settings: Settings, catalog: Catalog, budget: Budget) -> None:
        self.settings, self.limits, self.catalog = settings, settings.limits, catalog
        self.sources = Sources(settings, catalog)
        self.lookup_weights, self.group_weights = settings.weights("lookup"), settings.weights("group")
        self.reviews = Reviews(settings, catalog)
        self.upkeep = Upkeep(self.reviews)
        self.pipelines = Pipelines(self.sources, self.reviews, self.group_weights)
        self.resolver = Resolver(catalog, self.reviews, self.group_weights)
        self.resolver.on_resolved.append(count_events)
        self.runs = Runs(self.reviews, self.limits, self.group_weights, budget.size)
        records = Records(catalog.store, catalog.directory.path / "jobs", self.limits)
        self.jobs = Jobs(records, self.limits, budget, self.pipelines.was_committed)
        self.definitions = Definitions(catalog, self.sources, records, self.upkeep, self.limits)
        self.ready = False
        self.shared = catalog.store.shared
        """Whether other processes serve the same indexes."""
        self.replica = Replica(catalog)
        self.joined: deque[tuple[str, tuple[str, ...] | None]] = deque(maxlen=8)
        """The latest snapshots and columns of exact lookups. The first such lookup reads every row."""
        self._settled = asyncio.Event()
        self.budget, self.queues = budget, WorkQueues(self.limits)
        count_against(budget)

    def prepare(self) -> None:
        if not is_compiled():
            log.info(COMPILING_NOTICE)
        warm_up()
        release_libraries()
        if self.settings.demo:
            connect_demo(self.catalog, self.sources)
        self.catalog.open()
        self.sources.open()
        self.catalog.start_upkeep(self.limits.erase_seconds)
        self.upkeep.open()
        self.jobs.open()
        self.resolver.open()
        self.runs.open()
        if self.shared:
            self.replica.open()
        if self.settings.demo:
            load_demo(self.catalog, self.definitions, self.limits)
        # All that exists by now stays, and the collector need not walk it while requests wait.
        gc.freeze()
        gc.enable()

    def settle(self, ready: bool) -> None:
        """The start is over, one way or the other. Call this on the event loop."""
        self.ready = ready
        self._settled.set()

    async def wait_until_ready(self) -> None:
        await self._settled.wait()
        if not self.ready:
            raise Unavailable("The service is stopping. Try again when it has restarted.")

    def close(self) -> None:
        self.runs.close()
        self.upkeep.close()
        self.reviews.close()
        self.resolver.close()
        self.replica.close()
        self.sources.close()
