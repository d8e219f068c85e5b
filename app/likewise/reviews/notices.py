"""Telling somebody that reviews wait."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct, to_builtins
from pydantic import SecretStr

log = logging.getLogger("likewise")

_SECONDS = 10
_MOST_UNSENT = 100


class Queued(Struct):
    index: str
    queued: int
    """The items that the run has left waiting."""
    new: int
    """Those of them that were not waiting before."""
    waiting: int


class Notices:
    """They are sent beside the work, which neither waits for one nor fails with it."""

    def __init__(self, url: SecretStr | None) -> None:
        self._url, self._room = url, threading.Semaphore(_MOST_UNSENT)
        self._thread = ThreadPoolExecutor(1, "notice")

    def send(self, queues: list[Queued], pipeline: str | None) -> None:
        if not self._url or not queues:
            return
        if not self._room.acquire(blocking=False):
            log.warning("A notice of reviews was dropped, since notify_url does not keep up")
            return
        # Chat services show the field `text` of what is posted to their hooks.
        text = " ".join(f"Reviews waiting for {each.index}: {each.waiting:,} ({each.new:,} new)." for each in queues)
        totals = {name: sum(getattr(each, name) for each in queues) for name in ("queued", "new", "waiting")}
        notice = {"text": text, "pipeline": pipeline, **totals, "indexes": to_builtins(queues)}
        # While the service stops, the executor takes no more work.
        with suppress(RuntimeError):
            self._thread.submit(self._post, self._url.get_secret_value(), notice)

    def _post(self, url: str, notice: object) -> None:
        """An error's message would quote the URL, which is the secret of most hooks."""
        # Most servers send no notices, and so do without this library's memory.
        import httpx

        try:
            with httpx.stream("POST", url, json=notice, timeout=_SECONDS) as response:
                if not response.is_success:
                    log.warning("notify_url answered a notice of reviews with the status %d", response.status_code)
        except Exception as error:
            log.warning("A notice of reviews did not reach notify_url: %s", type(error).__name__)
        finally:
            self._room.release()

    def close(self) -> None:
        """Those that have not gone by then are dropped."""
        sent = threading.Event()
        self._thread.submit(sent.set)
        sent.wait(_SECONDS)
        self._thread.shutdown(wait=False, cancel_futures=True)
