"""Telling a person who waits how far the work is."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from likewise_engine.model.network import Task
from likewise_engine.runtime.parallel import Progress
from likewise_engine.warm_up import COMPILING_NOTICE, compile_for, is_compiled


def compile_kernels(task: Task = "lookup", quiet: bool = False) -> None:
    if is_compiled(task):
        return
    if not quiet:
        print(f"{COMPILING_NOTICE}.", file=sys.stderr)
    # A log file would keep every state of the line.
    watched = not quiet and sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    with progress_line("Compiling") if watched else nullcontext() as progress:
        compile_for(task, progress)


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
