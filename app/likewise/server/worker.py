"""One process's service, from its start until its last request is answered."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from likewise.catalog.catalog import Catalog
from likewise.config.settings import Settings
from likewise.errors import CannotStart, trace
from likewise.http.application import create_app
from likewise.limits.budget import Budget, Ledger
from likewise.service.service import Service
from likewise.state.data_directory import DataDirectory
from likewise_engine.errors import LikewiseError


def run_service(
    settings: Settings,
    directory: DataDirectory,
    listener: socket.socket,
    on_ready: Callable[[], None],
    listen_first: bool = True,
    ledger: Ledger | None = None,
    number: int = 0,
) -> None:
    """Without `listen_first`, connections are left to the other workers until this one is ready."""
    with directory.alone("open"):
        database = settings.database.get_secret_value() if settings.database else None
        catalog = Catalog(directory, database, settings.weights("lookup"))
    budget = Budget(settings.limits.memory_bytes, ledger, number)
    with closing(catalog), closing(Service(settings, catalog, budget)) as service:
        server = _Server(service, on_ready, listen_first)
        server.run([listener])
        if server.failure:
            raise server.failure


class _Server(uvicorn.Server):
    """Answers probes at once, and prepares the service meanwhile."""

    def __init__(self, service: Service, on_ready: Callable[[], None], listen_first: bool) -> None:
        # There is no access log, because paths hold keys.
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            # With several, uvicorn takes the event loop that can share a socket on Windows.
            workers=service.settings.workers,
        )
        super().__init__(config)
        self._service, self._on_ready, self._listen_first = service, on_ready, listen_first
        self.failure: LikewiseError | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # A daemon, so that stopping does not wait for a first compilation.
        preparing = threading.Thread(target=self._prepare, args=[asyncio.get_running_loop()], daemon=True)
        if self._listen_first:
            await super().startup(sockets)
            preparing.start()
            return
        preparing.start()
        while preparing.is_alive() and not self.should_exit:
            await asyncio.sleep(0.05)
        await super().startup([] if self.should_exit else sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.settle(self._service.ready)
        await super().shutdown(sockets)
        await self._service.jobs.stop()

    def _prepare(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self._service.prepare()
        except Exception as error:
            self.failure = CannotStart(str(error) if isinstance(error, LikewiseError) else trace(error))
            self.should_exit = True
        # The loop is closed if the service was stopped meanwhile.
        with suppress(RuntimeError, OSError):
            loop.call_soon_threadsafe(self._service.settle, self.failure is None)
            if self.failure is None:
                self._on_ready()
