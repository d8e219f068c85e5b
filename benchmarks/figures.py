"""What is measured, and the table that shows it."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Figure:
    label: str
    form: str
    better: Literal["more", "less"] | None = None
    """Given when a ratio to the peers makes sense."""


_ORDER: list[Figure] = []


def _row(label: str, form: str, better: Literal["more", "less"] | None = None) -> Figure:
    _ORDER.append(Figure(label, form, better))
    return _ORDER[-1]


BATCH = _row("Fuzzy lookups/s, CSV batch", "{:,.0f}", "more")
PARQUET = _row("Fuzzy lookups/s, Parquet batch", "{:,.0f}", "more")
JSON = _row("Fuzzy lookups/s, JSON requests of 1,000 rows", "{:,.0f}", "more")
SAMPLE = _row("Queries answered", "{:,.0f}")
TOP_1 = _row("Right at top 1", "{:.2%}")
OUR_TOP_1 = _row("Likewise at top 1 on the same queries", "{:.2%}")
PRECISION = _row("Precision of match", "{:.2%}")
RECALL = _row("Recall of match", "{:.2%}")
RECALL_AT_99 = _row("Recall at 99% precision, best threshold", "{:.2%}")
LATENCY = _row("One row, median µs", "{:,.0f}", "less")
LOADED_MEDIAN = _row("One row during a batch, median µs", "{:,.0f}", "less")
LOADED = _row("One row during a batch, p99 µs", "{:,.0f}", "less")
LOADED_WORST = _row("One row during a batch, slowest µs", "{:,.0f}")
EXACT_KEY = _row("Exact lookups/s, on the key", "{:,.0f}", "more")
EXACT_ROW = _row("Exact lookups/s, on all columns", "{:,.0f}", "more")
EXACT_FOUND = _row("Exact lookups on all columns that match", "{:.2%}")
XLSX = _row("Exact lookups/s, xlsx in and out", "{:,.0f}")
XLSX_CPU = _row("The same for each CPU second", "{:,.0f}")
DECIDING = _row("Posting a decision for each query, s", "{:.2f}")
DECIDING_CPU = _row("The same in CPU seconds for 100,000", "{:.2f}")
DECISION_STORED = _row("Bytes on disk for each decision", "{:,.0f}")
DECISION_MEMORY = _row("Bytes of memory for each decision", "{:,.0f}")
WIDE_WRITE = _row("Writing one row of 2,000 columns, median ms", "{:.1f}")
WIDE_WRITE_CPU = _row("The same in CPU ms, with the rebuilds that it causes", "{:.1f}")
GROUPING = _row("Grouping, s", "{:.2f}", "less")
PAIR_F1 = _row("Pair F1", "{:.3f}")
BEST_PAIR_F1 = _row("Pair F1, best of five thresholds", "{:.3f}")
SPARSE_GROUPING = _row("Grouping with 1% duplicates, s", "{:.2f}", "less")
SPARSE_PRECISION = _row("Pair precision with 1% duplicates", "{:.3f}")
SPARSE_F1 = _row("Pair F1 with 1% duplicates", "{:.3f}")
BUILD = _row("Upload and build, s", "{:.2f}", "less")
RESTART = _row("Restart to ready, s", "{:.2f}", "less")
MATCH_COMMAND = _row("`likewise match` on 100 rows, s", "{:.2f}", "less")
MATCH_RIGHT = _row("Recall of match on those rows", "{:.0%}")
HELP_COMMAND = _row("`likewise --help`, s", "{:.2f}", "less")
MEMORY = _row("Memory after build and lookups, MB", "{:,.0f}", "less")
MEMORY_READY = _row("Memory after restart, MB", "{:,.0f}", "less")
MEMORY_SERVING = _row("Memory after restart and a batch, MB", "{:,.0f}", "less")

Figures = dict[Figure, float]


@dataclass
class Measured:
    figures: Figures = field(default_factory=dict)
    keys: Sequence[str | None] = ()
    """The best row for each query that was answered. These queries are the first ones."""


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def median_of(runs: int, work: Callable[[], tuple[Result, float]]) -> tuple[Result, float]:
    """The first run's result, and the median of the seconds."""
    result, first = work()
    return result, statistics.median([first, *(work()[1] for _ in range(runs - 1))])


def sample_size(seconds_for: Callable[[int], float], most: int, seconds: float) -> int:
    """How many queries take about so many seconds. The trials also warm up what is measured."""
    count = min(2 * CORES, most)
    while (taken := seconds_for(count)) < seconds / 10 and count < most:
        count = min(count * 4, most)
    return min(max(count, int(count * seconds / taken)), most)


def table(ours: Figures, peers: Mapping[str, Figures]) -> str:
    """Markdown. The last column says how many times better Likewise is than the best peer; under 1 it is worse."""
    lines = [["", "Likewise", *peers, "Times better"]]
    for figure in _ORDER:
        theirs = [peer[figure] for peer in peers.values() if figure in peer]
        ratio = ""
        if theirs and figure in ours and figure.better:
            ratio = f"{ours[figure] / max(theirs) if figure.better == 'more' else min(theirs) / ours[figure]:.2f}"
        values = [figure.form.format(found[figure]) if figure in found else "" for found in (ours, *peers.values())]
        if any(values):
            lines.append([figure.label, *values, ratio])
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines = [lines[0], ["-" * first, *("-" * (width - 1) + ":" for width in widths)], *lines[1:]]
    return "\n".join(f"| {label:{first}} | {' | '.join(map(str.rjust, cells, widths))} |" for label, *cells in lines)
