"""What is counted for `/metrics`. This is on the path of every request, so all else waits for the scrape."""

import threading
from bisect import bisect_left

import numpy as np

from likewise.service.shared_counters import Tally
from likewise_engine.runtime.arrays import Bytes

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
"""In seconds. A request's row has a cell for each, one for slower requests, and last their nanoseconds."""

tally = Tally()

_BOUNDS = [round(seconds * 1e9) for seconds in BUCKETS]
_turn = threading.Lock()


def count_request(route: str, status: int, nanoseconds: int) -> None:
    """Call this on the event loop."""
    label = ("request", route, status)
    cells = tally.rows.get(label) or tally.row(label)
    cells[bisect_left(_BOUNDS, nanoseconds)] += 1
    cells[-1] += nanoseconds


def count_decisions(operation: str, index: str, codes: Bytes) -> None:
    """For the operation `run`, they are the outcomes of the pipeline of that name."""
    label = ("decisions", operation, index)
    cells = tally.rows.get(label) or tally.row(label)
    with _turn:
        if len(codes) == 1:
            cells[codes.item()] += 1
        else:
            for code, count in enumerate(np.bincount(codes).tolist()):
                cells[code] += count
