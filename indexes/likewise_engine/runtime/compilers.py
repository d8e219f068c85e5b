"""Processes that compile kernels into the cache, since numba keeps to one core and never gives its memory back.

They run this module as a program. `multiprocessing` would run the caller's script in each of them again.
"""

import atexit
import gc
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any

import llvmlite.binding as llvm
from numba.core import targetconfig, types

from likewise_engine.runtime.jit import SEPARATE, all_kernels, cache_directory, load
from likewise_engine.runtime.parallel import CORES, Progress

_MOST = 3
"""The largest kernel is over a third of the work, so more would only take memory."""


def compile_apart(names: Sequence[str], progress: Progress | None = None) -> None:
    """What no other process could compile, this one does. So it is here that a kernel's error is raised."""
    waiting, left = deque(names), set(names)
    finished: SimpleQueue[str | None] = SimpleQueue()
    started: list[subprocess.Popen[str]] = []

    def feed(process: subprocess.Popen[str]) -> None:
        with suppress(IndexError, OSError), process, ExitStack() as ending:
            assert process.stdin and process.stdout
            ending.callback(process.kill)
            while True:
                name = waiting.popleft()
                print(name, file=process.stdin, flush=True)
                if not any(line.endswith(f"{name}\n") for line in process.stdout):
                    break
                finished.put(name)
        finished.put(None)

    def stop() -> None:
        for process in started:
            process.kill()

    atexit.register(stop)
    try:
        with suppress(OSError):
            for _ in range(min(CORES, _MOST)):
                started.append(_start())
                # A daemon, so that a server can stop meanwhile.
                threading.Thread(target=feed, args=started[-1:], daemon=True).start()
        for _ in started:
            while name := finished.get():
                left.remove(name)
                if progress:
                    progress(len(names) - len(left), len(names))
    finally:
        stop()
        atexit.unregister(stop)
    for name in left:
        load(name)


def _start() -> subprocess.Popen[str]:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "LIKEWISE_CACHE_DIR": str(cache_directory()),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable or "", "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | settings,
        text=True,
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _remember_operations() -> None:
    """numba works out anew, several times for each `+` in the source, what it means for two integers."""
    functions: Any = types.BaseFunction
    resolve, known = functions.get_call_type, dict[Any, Any]()

    def remembered(function: Any, context: Any, given: Any, named: Any) -> Any:
        flags = targetconfig.ConfigStack.top_or_none()
        # `min` and its like take on their caller's leave to reorder arithmetic.
        if named or (flags and flags.fastmath):
            known.clear()
            return resolve(function, context, given, named)
        key = id(function), *given
        if key not in known:
            known[key] = resolve(function, context, given, named), function
        return known[key][0]

    functions.get_call_type = remembered


def _compile_what_is_asked() -> None:
    """This process is ours alone, and runs no kernel."""
    # Garbage is collected young or never.
    gc.set_threshold(100_000, 10_000)
    # numba would import it for linear algebra.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    _remember_operations()
    all_kernels()
    for symbol in SEPARATE:
        # Any address will do, and spares compiling what another process is at.
        llvm.add_symbol(symbol, id(symbol))
    for name in map(str.strip, sys.stdin):
        load(name)
        print(name, flush=True)


if __name__ == "__main__":
    _compile_what_is_asked()
