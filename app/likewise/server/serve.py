"""`likewise serve`."""

import logging
import os
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from likewise.config.logs import start_logging
from likewise.config.settings import Settings, unknown_variables
from likewise.errors import CannotStart
from likewise.http.auth import is_loopback
from likewise.state.data_directory import reserved

log = logging.getLogger("likewise")


def serve(settings: Settings) -> None:
    if not settings.keys and not is_loopback(settings.host):
        raise CannotStart(
            f"Listening on {settings.host} would let others read and change the indexes. "
            "Set LIKEWISE_API_KEY, or listen on 127.0.0.1."
        )
    start_logging(settings)
    for name in unknown_variables():
        log.warning("%s is no setting, and is ignored", name)
    os.umask(0o077)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        path = settings.data_dir.expanduser()
        if settings.demo:
            # Windows does not delete a file that is still open.
            scratch = tempfile.TemporaryDirectory(prefix="likewise-demo-", ignore_cleanup_errors=True)
            path = Path(stack.enter_context(scratch))
            settings = settings.model_copy(update={"database": None})
        directory = stack.enter_context(reserved(path, settings.workers, as_cache=bool(settings.database)))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info("Listening on %s, with %s in %s", url, "a cache" if settings.database else "data", path)

        def announce() -> None:
            log.info("Ready. The console is at %s, and the API is described at %s/docs", url, url)

        if settings.workers > 1:
            from likewise.server.supervisor import Workers

            Workers(settings, directory, listener).run(announce)
        else:
            # The parent of several workers does without these imports and their memory.
            from likewise.server.worker import run_service

            run_service(settings, directory, listener, announce)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the address is not known"
        raise CannotStart(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from None
    # uvloop sets this on each connection, but asyncio's own loop does not for a socket that it was handed.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
