"""Giving freed memory back to the system."""

import ctypes
import sys

import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_memory() -> None:
    """Allocators keep what a large job has freed, which would leave the process at its peak size."""
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)
