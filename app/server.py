"""`likewise serve`."""

import asyncio
import logging
import os
import socket
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn

from app.api import create_app
from app.auth import is_loopback
from app.catalog import Catalog
from app.directory import DataDirectory
from app.errors import CannotStart, trace
from app.service import Service
from app.settings import Settings, unknown_variables
from indexes.errors import LikewiseError

log = logging.getLogger("likewise")


def serve(settings: Settings) -> None:
    if not settings.api_key and not is_loopback(settings.host):
        raise CannotStart(
            f"Listening on {settings.host} would let others read and change the indexes. "
            "Set LIKEWISE_API_KEY, or listen on 127.0.0.1."
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(settings.log_level.upper())
    for name in unknown_variables():
        log.warning("%s is no setting, and is ignored", name)
    os.umask(0o077)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        path = settings.data_dir.expanduser()
        if settings.demo:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="likewise-demo-")))
        service = Service(settings, stack.enter_context(closing(Catalog(DataDirectory(path)))))
        stack.callback(service.sources.close)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info("Listening on %s, with data in %s", url, path)
        server = _Server(service, url)
        server.run([listener])
        if server.failure:
            raise server.failure


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the address is not known"
        raise CannotStart(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from None
    # uvloop sets this on each connection, but asyncio's own loop does not for a socket that it was handed.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    """Answers probes at once, and prepares the service meanwhile."""

    def __init__(self, service: Service, url: str) -> None:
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
        )
        super().__init__(config)
        self._service, self._url = service, url
        self.failure: LikewiseError | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A daemon, so that stopping does not wait for a first compilation.
        threading.Thread(target=self._prepare, args=[asyncio.get_running_loop()], daemon=True).start()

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
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(self._service.settle, self.failure is None)
            if self.failure is None:
                log.info("Ready. The console is at %s, and the API is described at %s/docs", self._url, self._url)
