"""The work that follows decisions and writes in the background: learning, and looking queued rows up again."""

import logging
import threading
import time

from likewise.catalog.entry import Entry
from likewise.errors import trace
from likewise.reviews.learner import is_due, learn
from likewise.reviews.queue import Reviews
from likewise_engine.errors import LikewiseError

log = logging.getLogger("likewise")

_POLL_SECONDS = 0.25
"""An idle round compares a few values in memory."""
_RETRY_SECONDS = 5
_REST = 10
"""Each piece of work is followed by a rest of this many times its length, which is left to lookups."""
_LONGEST_REST = 30
"""Seconds. Work that seems to call for more has been waiting for a lock."""


class Upkeep:
    """One process at a time works for an index. What is due is read from the store, so a crash loses nothing."""

    def __init__(self, reviews: Reviews) -> None:
        self._reviews, self._catalog = reviews, reviews.catalog
        self._done: dict[str, object] = {}
        """How each index stood when nothing was left to do."""
        self._closed = threading.Event()

    def open(self) -> None:
        threading.Thread(target=self._keep_up, name="reviews", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def finish(self, name: str) -> Entry:
        """Do all that is due for an index now."""
        learn(self._catalog, name, anew=True)
        self._reviews.check_all(name)
        return self._catalog.get(name)

    def _keep_up(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            names = {entry.record.name: self._standing(entry) for entry in self._catalog.entries()}
            self._done = {name: done for name, done in self._done.items() if names.get(name) == done}
            for name in names.keys() - self._done.keys():
                try:
                    self._work_alone(name)
                except Exception as error:
                    if not isinstance(error, LikewiseError) and not self._closed.is_set():
                        log.error("The reviews of the index %r could not be kept up: %s", name, trace(error))
                    self._closed.wait(_RETRY_SECONDS)

    def _standing(self, entry: Entry) -> object:
        return entry.record.revision, self._reviews.additions[entry.record.name]

    def _work_alone(self, name: str) -> None:
        self._catalog.store.check()
        if self._catalog.store.shared:
            self._catalog.catch_up(name)
        if (entry := self._catalog.find(name)) and (lease := self._catalog.store.locks.lease("reviews", name)):
            try:
                began, standing = time.monotonic(), self._standing(entry)
                if learns := is_due(self._catalog, entry):
                    learn(self._catalog, name)
                if not self._reviews.check_some(self._catalog.get(name) if learns else entry) and not learns:
                    self._done[name] = standing
                del entry
                self._closed.wait(min(_REST * (time.monotonic() - began), _LONGEST_REST))
            finally:
                lease.release()
