"""What is measured, and the table that shows it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Figure:
    label: str
    form: str
    better: Literal["more", "less"] | None = None
    """Given when a ratio to the peers makes sense."""


BATCH = Figure("Fuzzy lookups/s, batch", "{:,.0f}", "more")
JSON = Figure("Fuzzy lookups/s, requests of 1,000 rows", "{:,.0f}", "more")
TOP_1 = Figure("Right at top 1", "{:.2%}")
PRECISION = Figure("Precision of match", "{:.2%}")
RECALL = Figure("Recall of match", "{:.2%}")
RECALL_AT_99 = Figure("Recall at 99% precision, best threshold", "{:.2%}")
LATENCY = Figure("One row, median µs", "{:,.0f}", "less")
EXACT_KEY = Figure("Exact lookups/s, on the key", "{:,.0f}", "more")
EXACT_ROW = Figure("Exact lookups/s, on all columns", "{:,.0f}", "more")
BUILD = Figure("Upload and build, s", "{:.2f}", "less")
RESTART = Figure("Restart to ready, s", "{:.2f}", "less")
MEMORY = Figure("Memory after build and lookups, MB", "{:,.0f}", "less")
MEMORY_READY = Figure("Memory after restart, MB", "{:,.0f}", "less")
MEMORY_SERVING = Figure("Memory after restart and a batch, MB", "{:,.0f}", "less")
_ORDER = [BATCH, JSON, TOP_1, PRECISION, RECALL, RECALL_AT_99, LATENCY, EXACT_KEY, EXACT_ROW, BUILD, RESTART]
_ORDER += [MEMORY, MEMORY_READY, MEMORY_SERVING]

Figures = dict[Figure, float]


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def table(ours: Figures, peers: Mapping[str, Figures]) -> str:
    """Markdown. The last column says how many times better Likewise is than the best peer; under 1 it is worse."""
    lines = [["", "Likewise", *peers, "Times better"]]
    for figure in filter(ours.__contains__, _ORDER):
        theirs = [peer[figure] for peer in peers.values() if figure in peer]
        ratio = ""
        if theirs and figure.better:
            ratio = f"{ours[figure] / max(theirs) if figure.better == 'more' else min(theirs) / ours[figure]:.2f}"
        values = [figure.form.format(found[figure]) if figure in found else "" for found in (ours, *peers.values())]
        lines.append([figure.label, *values, ratio])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {label:{first}} | {' | '.join(map(str.rjust, cells, widths))} |" for label, *cells in lines)
