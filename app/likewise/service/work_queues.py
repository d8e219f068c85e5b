"""The threads that keep costly work off the event loop, and the queues before them.

Reads and writes have separate lanes, since writers to one index wait for each other. So have small and large calls.
"""

import asyncio
import contextvars
import gc
import sys
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from starlette.responses import Response
from starlette.types import Receive

from likewise.errors import Overloaded, Unavailable
from likewise.limits.budget import Budget
from likewise.limits.caps import Limits
from likewise.limits.claims import Claim, count_against, current
from likewise.limits.system_memory import release_memory
from likewise.responses.streamed import Pieces
from likewise_engine.errors import LikewiseError
from likewise_engine.runtime.parallel import Progress

Result = TypeVar("Result")

_SMALL_TURNS, _LARGE_TURNS, _MOST_OVERDUE = 16, 8, 64
_BRIEF_SECONDS = 0.1
_WORTH_RELEASING = 32 << 20
_SWITCH_SECONDS = 0.0005
"""A small lookup gives the GIL up a dozen times, and each time waits this long for a thread that runs Python."""


class _Lane:
    """A small body may still mean long work. Up to `overdue` calls that prove long give their turn to the next."""

    def __init__(self, name: str, turns: int, overdue: int) -> None:
        self.turns, self.spare, self.waiting = asyncio.Semaphore(turns), overdue, 0
        self.threads = ThreadPoolExecutor(turns + overdue, name)


@dataclass
class _Caller:
    claim: Claim
    receive: Receive | None = None
    """Says when the client has gone. A job has none."""
    watch: "asyncio.Task[None] | None" = None
    wait: "asyncio.Future[Any] | None" = None
    """For a turn."""

    def keep_watch(self) -> None:
        async def watch(receive: Receive) -> None:
            if (await receive())["type"] == "http.disconnect":
                self.claim.gone = True
                if self.wait:
                    self.wait.cancel()

        if self.receive and not self.watch:
            self.watch = asyncio.create_task(watch(self.receive))


class Threads:
    def __init__(self, limits: Limits, workers: int = 1, directory: Path | None = None) -> None:
        """Several workers share the budget through a file in the directory."""
        self._limits, self.budget = limits, Budget(limits.memory_bytes, workers, directory)
        self._readers = _Lane("read", _SMALL_TURNS, _MOST_OVERDUE), _Lane("read-large", _LARGE_TURNS, 0)
        self._writers = _Lane("write", _SMALL_TURNS, _MOST_OVERDUE), _Lane("write-large", _SMALL_TURNS, 0)
        self._callers: dict[asyncio.Task[Any] | None, _Caller] = {}
        count_against(self.budget)
        sys.setswitchinterval(_SWITCH_SECONDS)

    def claim(self, receive: Receive | None = None) -> Claim:
        """That of the running task, which is a request's or a job's. Give `receive` once the body has been read."""
        caller = self._caller()
        caller.receive = receive or caller.receive
        return caller.claim

    def _caller(self) -> _Caller:
        task = asyncio.current_task()
        assert task
        if task not in self._callers:
            self._callers[task] = _Caller(Claim(self.budget))
            task.add_done_callback(self._leave)
        return self._callers[task]

    def _leave(self, task: "asyncio.Task[Any]") -> None:
        caller = self._callers.pop(task)
        caller.claim.close()
        if caller.watch:
            caller.watch.cancel()

    async def patiently(self, attempt: Callable[[], Awaitable[Response]], progress: Progress) -> Response:
        """A job that finds no memory lets all of its own go, waits for enough, and starts again."""
        claim = self.claim()
        claim.job = progress
        while (response := await attempt()).status_code == 429 and claim.wanted:
            # Other workers may give memory back too, and nothing would tell of that.
            while not claim.resume():
                await asyncio.sleep(_BRIEF_SECONDS)
                try:
                    claim.check()
                except LikewiseError:
                    return response
        return response

    async def read(self, work: Callable[[], Result], large: bool = False) -> Result:
        return await self._run(self._readers[large], work, large, writes=False)

    async def write(self, work: Callable[[], Result], large: bool = False) -> Result:
        return await self._run(self._writers[large], work, large, writes=True)

    async def _run(self, lane: _Lane, work: Callable[[], Result], large: bool, writes: bool) -> Result:
        loop, caller, overdue = asyncio.get_running_loop(), self._caller(), False
        caller.claim.writes |= writes

        def proves_long() -> None:
            nonlocal overdue
            caller.keep_watch()
            if lane.spare:
                overdue, lane.spare = True, lane.spare - 1
                lane.turns.release()

        await self._take_turn(lane, caller)
        timer = loop.call_later(_BRIEF_SECONDS, proves_long)
        try:
            context = contextvars.copy_context()
            result = await loop.run_in_executor(lane.threads, context.run, _claiming, caller.claim, work, large)
        finally:
            timer.cancel()
            if overdue:
                lane.spare += 1
            else:
                lane.turns.release()
        if isinstance(result, Pieces):
            result.patience = self._limits.stall_seconds
            caller.claim.keep_only(result.size)
        elif isinstance(result, Response):
            caller.claim.keep_only(0)
        return result

    async def _take_turn(self, lane: _Lane, caller: _Caller) -> None:
        if not lane.turns.locked():
            await lane.turns.acquire()
            return
        if lane.waiting >= self._limits.queued_requests and not caller.claim.job:
            raise Overloaded(
                f"The limit is {self._limits.queued_requests:,} requests waiting for their turn. "
                "Try again with fewer at once, or change the setting limits.queued_requests."
            )
        caller.claim.check()
        caller.keep_watch()
        caller.wait = asyncio.ensure_future(lane.turns.acquire())
        lane.waiting += 1
        try:
            await caller.wait
        except asyncio.CancelledError:
            if caller.wait.done() and not caller.wait.cancelled():
                lane.turns.release()
            if caller.claim.gone:
                caller.claim.check()
            raise
        finally:
            lane.waiting, caller.wait = lane.waiting - 1, None


def _claiming(claim: Claim, work: Callable[[], Result], large: bool) -> Result:
    current.set(claim)
    try:
        claim.check()
        return work()
    except LikewiseError as error:
        # The frames hold the rows, whose memory is no longer claimed.
        traceback.clear_frames(error.__traceback__)
        raise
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
