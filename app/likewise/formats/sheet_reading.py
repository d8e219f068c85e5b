"""Reading a workbook's sheets in a process of their own, whose memory is watched.

calamine holds a sheet as a rectangle with a copy of each shared text, so a file of a few kilobytes can ask for any
amount of memory, and ends the process where that cannot be had.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from likewise.errors import UnsupportedFormat
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise_engine.errors import InvalidInput

_SECONDS_BETWEEN_LOOKS = 0.005
_TOO_LARGE = "A sheet is too large, counting the empty cells between its first and its last. "


def unreadable(cause: str) -> InvalidInput:
    return InvalidInput(f"This is not a whole workbook that can be read: {cause}. Save it again as xlsx, or as CSV.")


class Sheets:
    def __init__(
        self, process: subprocess.Popen[bytes], thread: ThreadPoolExecutor, data: bytes, limits: Limits
    ) -> None:
        self._process, self._thread, self._limits = process, thread, limits
        self._watched: psutil.Process | None = None
        # On Windows, a virtual environment's Python only starts the real one.
        self._watched = psutil.Process(self._ask())
        self._at_first = self._watched.memory_info().vms
        self.visible: dict[str, bool] = self._ask(data)
        """For each sheet, by its title."""

    def rows(self, title: str, most: int | None = None) -> Iterator[list[tuple[int, list[Any]]]]:
        """In parts: the rows that are not empty, each with its number. Read all before asking for more."""
        part = self._ask((title, most))
        while part:
            yield part
            part = self._ask()

    def _ask(self, question: object = None) -> Any:
        exchange = self._thread.submit(self._exchange, question)
        while not wait([exchange], _SECONDS_BETWEEN_LOOKS).done:
            self._watch()
        try:
            answer = exchange.result()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise unreadable("it is damaged, or its first and last cells are too far apart") from None
        self._watch()
        if isinstance(answer, PermissionError):
            raise UnsupportedFormat("This workbook has a password. Save it without one.")
        if isinstance(answer, ValueError):
            raise unreadable(str(answer).removesuffix("."))
        return answer

    def _exchange(self, question: object) -> Any:
        assert self._process.stdin and self._process.stdout
        if question is not None:
            pickle.dump(question, self._process.stdin)
            self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _watch(self) -> None:
        """Memory counts once it is asked for, which is before it is filled."""
        with suppress(psutil.Error):
            size = max(self._watched.memory_info().vms - self._at_first, 0) if self._watched else 0
            self._limits.check("decoded_bytes", size, _TOO_LARGE)
            need("decoding", size)


@contextmanager
def open_sheets(data: bytes, limits: Limits) -> Iterator[Sheets]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "likewise.formats.sheet_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Ctrl-C is for the server, which finishes the requests that have begun.
        start_new_session=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    assert process.stdin
    with process, ThreadPoolExecutor(1) as thread:
        try:
            yield Sheets(process, thread, data, limits)
        finally:
            process.kill()
            # Closing the pipe of a process that has gone fails on what it had not yet taken.
            with suppress(OSError):
                process.stdin.close()
    need("decoding", 0)
