"""What Likewise is measured against. The lookup peers work on every core, and without HTTP."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import figures
from benchmarks.figures import Measured, median_of, sample_size, timed

if TYPE_CHECKING:  # Arrow would count towards the memory of tantivy's processes.
    from benchmarks.workload import Workload

    Measure = Callable[[Workload, Path, float], Measured]

Query = tuple[str, str]
"""The text, and the value of the exact column."""
Hit = tuple[str | None, float]
"""The best row's id, and its score."""

LOOKUP_PEERS = {"tantivy": "bm25", "cdist": "cdist", "TF-IDF": "tfidf", "pg_trgm": "trigrams", "skrub": "fuzzy_join"}


def lookup_peer(name: str) -> Measure:
    """Imports it only now, so that the others run without its libraries."""
    measure: Measure = importlib.import_module(f"{__name__}.{LOOKUP_PEERS[name]}").measure
    return measure


def sampled(
    workload: Workload, search: Callable[[Sequence[Query]], list[Hit]], seconds: float, runs: int = 1
) -> Measured:
    """Searches for as many of the first queries as take about so many seconds."""
    queries = workload.texts(workload.as_table(workload.queries))
    count = sample_size(lambda count: timed(lambda: search(queries[:count]))[1], len(queries), seconds)
    hits, taken = median_of(runs, lambda: timed(lambda: search(queries[:count])))
    keys, scores = zip(*hits, strict=True)
    found = dict.fromkeys((figures.BATCH, figures.PARQUET, figures.JSON), count / taken)
    found[figures.SAMPLE] = count
    found[figures.TOP_1] = workload.recall(keys)
    found[figures.RECALL_AT_99] = workload.recall_at(0.99, keys, scores)
    return Measured(found, keys)


def pieces(queries: Sequence[Query], most: int) -> list[Sequence[Query]]:
    """Enough of them to keep every core busy to the end."""
    size = min(most, -(-len(queries) // (8 * figures.CORES)))
    return [queries[at : at + size] for at in range(0, len(queries), size)]
