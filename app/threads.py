"""The threads that keep costly work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from app.limits import Limits
from app.memory import release_memory

Result = TypeVar("Result")


class Threads:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Writers to one index wait for each other, and must not use up the threads that lookups need meanwhile.
        self._readers = ThreadPoolExecutor(16, "read")
        self._writers = ThreadPoolExecutor(16, "write")

    async def read(self, work: Callable[[], Result], large: bool = False) -> Result:
        return await _run(self._readers, work, large)

    async def write(self, work: Callable[[], Result], large: bool = False) -> Result:
        return await _run(self._writers, work, large)


async def _run(threads: ThreadPoolExecutor, work: Callable[[], Result], large: bool) -> Result:
    loop = asyncio.get_running_loop()
    try:
        return await loop.run_in_executor(threads, work)
    finally:
        if large:
            await loop.run_in_executor(threads, release_memory)
