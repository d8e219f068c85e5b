"""How much memory there is, and giving freed memory back to the system."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_memory() -> None:
    """Allocators keep what a large job has freed, which would leave the process at its peak size."""
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)


def memory_limit(root: Path = Path("/")) -> int:
    """The container's limit, or else the machine's memory. Where the system tells neither, there is no limit."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize
    limits = [machine]
    for path in _limit_files(root):
        # Without a limit, a file says "max".
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """Those of the process's control group and of each one above it. A container sees its own as the topmost."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            own = PurePosixPath(group.lstrip("/"))
            for each in (own, *own.parents):
                if not controllers:
                    yield root / "sys/fs/cgroup" / each / "memory.max"
                elif "memory" in controllers.split(","):
                    yield root / "sys/fs/cgroup/memory" / each / "memory.limit_in_bytes"
