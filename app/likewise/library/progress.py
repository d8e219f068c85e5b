"""Telling a person who waits how far the work is."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from likewise_engine.runtime.jit import cache_directory
from likewise_engine.runtime.parallel import Progress
from likewise_engine.warm_up import is_compiled, warm_up


def compile_kernels(quiet: bool = False) -> None:
    """Of a machine's processes, one compiles and the others wait for it."""
    if is_compiled():
        return
    if not quiet:
        print("Compiling the matching kernels. This happens once, and takes a minute or two.", file=sys.stderr)
    with FileLock(cache_directory() / "compiling.lock"):
        if not is_compiled():
            warm_up()


@contextmanager
def progress_line(activity: str, after: float = 0) -> Iterator[Progress]:
    """One line on standard error, rewritten in place and then cleared. Work that ends within `after` s shows none."""
    began, shown = time.monotonic(), ""

    def show(text: str) -> None:
        nonlocal shown
        if text != shown:
            shown = text
            print(f"\r{text:<40}\r", end="", file=sys.stderr, flush=True)

    def report(done: int, total: int) -> None:
        if total and time.monotonic() - began > after:
            show(f"{activity} {'#' * (20 * done // total):.<20} {done / total:4.0%}")

    # Reading and building report nothing.
    timer = threading.Timer(after, lambda: show(shown or activity))
    timer.start()
    try:
        yield report
    finally:
        timer.cancel()
        timer.join()
        show("")
