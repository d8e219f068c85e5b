"""What each process sets up before it imports the engine."""

import ctypes
import gc
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from likewise.config.settings import Settings

_M_ARENA_MAX = -8
_UNUSED = {
    *("pandas", "scipy", "yaml", "watchfiles", "httpx._main", "pygments"),
    *("pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"),
}


class _WithoutUnused:
    """Our libraries import these where they find them, which costs a start time and memory for nothing."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name)


def prepare() -> None:
    sys.meta_path.insert(0, _WithoutUnused())
    # Starting makes many objects and no garbage. The service collects again once it is ready.
    gc.disable()
    gc.set_threshold(20_000)
    # Arrow's own allocator holds on to what other threads have freed, and BLAS threads would only start and idle.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # glibc gives threads heaps of their own, and never trims their ends: each would keep up to 64 MB after a build.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def configure(settings: "Settings") -> None:
    if settings.cache_dir:
        os.environ["LIKEWISE_CACHE_DIR"] = str(settings.cache_dir)
    # A file that does not fit is refused at once, and not by each worker.
    settings.weights("lookup")
    settings.weights("group")
