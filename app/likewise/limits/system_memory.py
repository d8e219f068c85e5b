"""How much memory there is, and giving freed memory back to the system."""

import ctypes
import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
import pyarrow as pa

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_trim = getattr(_libc, "malloc_trim", None)
_LIBRARY = re.compile(r"\.so[.\d]*$")


def release_memory() -> None:
    """Allocators keep what a large job has freed, which would leave the process at its peak size."""
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)


def release_libraries() -> None:
    """Starting reads parts of libraries, LLVM above all, that serving does not. A page in use is mapped again."""
    if sys.platform != "linux" or not _libc:
        return

    def unchanged() -> set[tuple[str, int]]:
        parts = [part for part in psutil.Process().memory_maps(grouped=False) if _LIBRARY.search(part.path)]
        return {(part.addr, part.size) for part in parts if "w" not in part.perms and not part.anonymous + part.swap}

    # A library that another thread is loading has not got its final layout, so it is not in both lists.
    for addresses, size in unchanged() & unchanged():
        start = int(addresses.partition("-")[0], 16)
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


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
