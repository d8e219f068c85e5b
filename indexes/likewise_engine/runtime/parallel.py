"""Running kernels on every core, and their working memory."""

import mmap
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, TypeVar

import numpy as np

from likewise_engine.runtime.arrays import Records

Progress = Callable[[int, int], None]
"""Told how many of how many rows are done. What it raises stops the work."""
Item = TypeVar("Item")
Part = TypeVar("Part")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_NICENESS = 10


def _stand_back() -> None:
    """So that a request for one row need not wait for a batch's time slice. Only Linux has a niceness for a thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "likewise-kernel", _stand_back)


_pool = _new_pool()
_callers: set[int] = set()
_sparing: Future[None] | None = None
_sparing_until = 0.0
_thread = threading.local()


def _start_anew() -> None:
    """A forked process has none of its parent's threads."""
    global _pool, _sparing
    _pool, _sparing = _new_pool(), None
    _callers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_anew)


def use_cores(count: int) -> None:
    """Run kernels on so many threads, where other processes have the rest. Call this while none is running."""
    global CORES, _pool
    if count != CORES:
        _pool.shutdown()
        CORES = count
        _pool = _new_pool()


def spare_a_core(seconds: float) -> None:
    """For a thread that is busy with short work. However nice, a neighbour gets whole time slices on its core."""
    global _sparing, _sparing_until
    _sparing_until = time.monotonic() + seconds
    if CORES > 1 and (_sparing is None or _sparing.done()):
        _sparing = _pool.submit(_sit_out)


def _sit_out() -> None:
    """One thread sleeps, and the others go from item to item. If all took turns, they would wake on any core."""
    while (left := _sparing_until - time.monotonic()) > 0:
        time.sleep(left)


def part_of(progress: Progress | None, start: float, stop: float, whole: int) -> Progress | None:
    """For a step that takes the work from one share to another. The caller is always told of `whole` rows."""
    return progress and (
        lambda done, total: progress(round((start + (stop - start) * done / max(total, 1)) * whole), whole)
    )


def in_parts(
    work: Callable[[int, int], Part], size: int, least: int, most: int, progress: Progress | None = None
) -> list[Part]:
    """Call `work(start, stop)` on ranges of `least` to `most` rows, and give the results in order."""
    step = min(max(size // (4 * CORES), least), most)
    if size <= step:
        results = [work(0, size)]
        if progress:
            progress(size, size)
        return results
    results = []
    with closing(in_turn(lambda start: work(start, min(start + step, size)), range(0, size, step), 2 * CORES)) as parts:
        for part in parts:
            results.append(part)
            if progress:
                progress(min(len(results) * step, size), size)
    return results


def in_turn(work: Callable[[Item], Part], items: Iterable[Item], ahead: int = 3) -> Generator[Part, None, None]:
    """`map` on every core, working so many items ahead. `work` must not use the cores by itself."""
    running: deque[Future[Part]] = deque()
    try:
        _callers.add(id(running))
        for item in items:
            running.append(_pool.submit(work, item))
            # Only a few wait at a time, so that a huge batch does not stand in front of everyone else's.
            if len(running) >= min(ahead, -(-2 * CORES // len(_callers))):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        _callers.discard(id(running))
        for future in running:
            future.cancel()


def untouched(dtype: np.dtype[Any], count: int) -> Records:
    """Zeros that take up memory only where they are used, so that room for the worst case is free."""
    size = dtype.itemsize * count
    if not hasattr(mmap, "MADV_NOHUGEPAGE"):
        return np.zeros(count, dtype)
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
    if size > 1 << 21 and os.access("/sys/kernel/mm/transparent_hugepage", os.F_OK):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype, count)


def scratch(name: str, dtype: np.dtype[Any], count: int = 1) -> Records:
    """This thread's working memory of that name, with at least `count` elements."""
    held: Records | None = getattr(_thread, name, None)
    if held is None or len(held) < count:
        held = untouched(dtype, count)
        setattr(_thread, name, held)
    return held
