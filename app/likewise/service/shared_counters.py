"""Counters that cost one addition, and that every worker of a server can read.

They are rows of 64-bit cells, each under a label. With several workers, each maps its rows from a file of its own. A
file outlasts its worker, so that no total ever falls.
"""

import mmap
import os
import threading
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import psutil

from likewise_engine.runtime.arrays import Ints

Label = tuple[str | int, ...]

_CELLS, _LABEL_BYTES, _PAGE_BYTES = 32, 768, 1 << 16
_ROW = np.dtype([("used", np.int64), ("label", f"S{_LABEL_BYTES - 8}"), ("cells", np.int64, _CELLS)])


class Tally:
    def __init__(self) -> None:
        self.rows: dict[Label, memoryview] = {}
        self._free = memoryview(b"")
        self._file: Path | None = None
        self._lock = threading.Lock()

    def share(self, folder: Path) -> None:
        """Call this before counting. The workers of one server are the children of one process."""
        parent = psutil.Process(os.getppid())
        # A container's pids are the same at each start. Seconds since the boot do not change when the clock is set.
        run = f"{parent.pid}.{round(parent.create_time() - psutil.boot_time(), 2)}"
        folder.mkdir(mode=0o700, exist_ok=True)
        for path in folder.iterdir():
            if not path.name.startswith(f"{run}-"):
                path.unlink(missing_ok=True)
        self._file = folder / f"{run}-{os.urandom(4).hex()}-{os.getpid()}"
        self._free = self._page()

    def row(self, label: Label) -> memoryview:
        """The cells to add to. Threads that share a row must take turns."""
        with self._lock:
            if label not in self.rows:
                self._free = self._free or self._page()
                row, self._free = self._free[: _ROW.itemsize], self._free[_ROW.itemsize :]
                text = msgspec.json.encode(label)
                row[8 : 8 + len(text)] = text
                # Last, so that no other worker reads half a label.
                row[0] = 1
                self.rows[label] = row[_LABEL_BYTES:].cast("q")
            return self.rows[label]

    def _page(self) -> memoryview:
        if self._file:
            # Zeros are written out, because a store into a sparse file on a full disk would end the process.
            with suppress(OSError), self._file.open("a+b") as file:
                start = file.truncate(file.tell() // _PAGE_BYTES * _PAGE_BYTES)
                file.write(bytes(_PAGE_BYTES))
                file.flush()
                return memoryview(mmap.mmap(file.fileno(), _PAGE_BYTES, offset=start))
        return memoryview(bytearray(_PAGE_BYTES))

    def workers(self) -> list[int]:
        """The pid of every worker since the server's start, whether or not it still runs."""
        return [os.getpid(), *(int(path.name.rpartition("-")[2]) for path in self._others())]

    def totals(self) -> dict[Label, Ints]:
        totals = {label: np.array(cells) for label, cells in self.rows.copy().items()}
        for path in self._others():
            data = path.read_bytes()
            rows = np.frombuffer(data, _ROW, len(data) // _ROW.itemsize)
            for row in rows[rows["used"] != 0]:
                label = tuple(msgspec.json.decode(bytes(row["label"])))
                totals[label] = totals.get(label, 0) + row["cells"]
        return totals

    def _others(self) -> list[Path]:
        return [path for path in self._file.parent.iterdir() if path != self._file] if self._file else []
