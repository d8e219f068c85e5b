"""How much memory there is, and giving freed memory back to the system."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_memory() -> None:
    """Allocators keep what a large job has freed, which would leave the process at its peak size."""
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)


def memory_limit(root: Path = Path("/")) -> int:
    """The container's limit, or else the machine's memory."""
    limits = [psutil.virtual_memory().total]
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
