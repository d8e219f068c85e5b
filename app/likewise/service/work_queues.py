"""The threads that keep costly work off the event loop, and the queues before them.

Reads and writes have separate queues, since writers to one index wait for each other. So have small and large calls.
"""

import asyncio
import contextvars
import gc
import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from likewise.errors import Overloaded, Unavailable
from likewise.limits.caps import Limits
from likewise.limits.claims import Claim, current
from likewise.limits.system_memory import release_memory
from likewise_engine.errors import LikewiseError
from likewise_engine.runtime.parallel import spare_a_core

Result = TypeVar("Result")

_SMALL_THREADS = 64
"""A small body may still mean long work, and many such calls must not keep a quick one waiting."""
_LARGE_READ_THREADS, _LARGE_WRITE_THREADS = 8, 16
"""Each large read uses every core. Writes mostly wait, for their index's lock or for a database."""
_WORTH_RELEASING = 32 << 20
"""Giving memory back takes milliseconds, which only a call of this size does not notice."""
_SWITCH_SECONDS = 0.0005
"""A small lookup gives the GIL up a dozen times, and each time waits this long for a thread that runs Python."""
_BUSY_SHARE, _BUSY_SECONDS = 0.3, 0.02
"""The event loop is busy if it has used so much of a core over so long."""


class _Queue:
    def __init__(self, name: str, threads: int) -> None:
        self.pool, self.waiting = ThreadPoolExecutor(threads, name), -threads
        """While threads are free, `waiting` is negative."""


class WorkQueues:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._reads = _Queue("read", _SMALL_THREADS), _Queue("read-large", _LARGE_READ_THREADS)
        self._writes = _Queue("write", _SMALL_THREADS), _Queue("write-large", _LARGE_WRITE_THREADS)
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._looked_at = self._loop_seconds = 0.0

    def note_quick_work(self) -> None:
        """Call this after work that was done on the event loop. While that is busy, batches leave it a core."""
        if (passed := time.monotonic() - self._looked_at) >= _BUSY_SECONDS:
            if (used := time.thread_time()) - self._loop_seconds > _BUSY_SHARE * passed:
                spare_a_core(5 * _BUSY_SECONDS)
            self._looked_at, self._loop_seconds = self._looked_at + passed, used

    async def run(
        self,
        work: Callable[[], Result],
        claim: Claim,
        large: bool,
        gone: Callable[[], Coroutine[Any, Any, None]] | None,
    ) -> Result:
        """`gone` returns when the client has gone. The work then leaves the queue, or is told to stop."""
        queue = (self._writes if claim.writes else self._reads)[large]
        if queue.waiting >= self._limits.queued_requests and not claim.job:
            raise Overloaded(
                f"The limit is {self._limits.queued_requests:,} requests waiting for a thread. "
                "Try again with fewer at once, or change the setting limits.queued_requests."
            )
        # The pool keeps a cancelled item until its place comes up, and must not keep the call's rows with it.
        held = [work]
        future = queue.pool.submit(contextvars.copy_context().run, _claiming, claim, lambda: held.pop()(), large)

        async def drop_when(gone: Callable[[], Coroutine[Any, Any, None]]) -> None:
            await gone()
            claim.gone = True
            if future.cancel():
                held.clear()

        watch = asyncio.create_task(drop_when(gone)) if gone else None
        queue.waiting += 1
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            claim.check()
            raise
        finally:
            queue.waiting -= 1
            if watch:
                watch.cancel()


def release_after(claim: Claim) -> None:
    """A call's body and answer outlast its work, and are freed only when the current task has ended."""
    if claim.peak > _WORTH_RELEASING:
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.run_in_executor, None, release_memory)


def _claiming(claim: Claim, work: Callable[[], Result], large: bool) -> Result:
    current.set(claim)
    try:
        claim.check()
        return work()
    except LikewiseError as error:
        # The frames hold the rows, whose memory is no longer claimed.
        traceback.clear_frames(error.__traceback__)
        raise
    except StopIteration as error:
        # Python 3.11 cannot put this into a future, and the call would wait for ever.
        raise RuntimeError().with_traceback(error.__traceback__) from None
    except MemoryError:
        if claim.writes:
            raise
        raise Unavailable("The system has no memory left. Try again, or lower limits.memory_bytes.") from None
    finally:
        if claim.peak > _WORTH_RELEASING:
            # A workbook's objects refer to each other.
            gc.collect()
        if large or claim.peak > _WORTH_RELEASING:
            release_memory()
