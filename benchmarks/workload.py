"""A reference table, queries against it, and their right answers."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

Row = list[str]
"""The id, then the value of each column."""


@dataclass
class Workload:
    columns: list[str]
    reference: list[Row]
    queries: list[Row]
    truth: list[set[str]]
    """For each query, the ids of the reference rows that are right; none if it has no match."""

    @property
    def findable(self) -> int:
        return sum(map(bool, self.truth))

    def right(self, keys: Sequence[str | None]) -> int:
        return sum(key in truth for key, truth in zip(keys, self.truth, strict=True))

    def recall_at(self, precision: float, keys: Sequence[str | None], scores: Sequence[float]) -> float:
        """The recall of the best threshold on `scores`, chosen with the labels."""
        ranked = sorted(zip(scores, keys, self.truth, strict=True), key=lambda answer: -answer[0])
        accepted = right = best = 0
        # No threshold can part equal scores.
        for _, tied in groupby(ranked, key=lambda answer: answer[0]):
            hits = [key in truth for _, key, truth in tied]
            accepted, right = accepted + len(hits), right + sum(hits)
            if right >= precision * accepted:
                best = right
        return best / self.findable


def load(folder: Path) -> Workload:
    (header, *reference), (asked, *queries), (_, *pairs) = (
        _read(folder / f"{name}.csv.gz") for name in ("reference", "queries", "truth")
    )
    if header[0] != "id" or asked != header:
        raise ValueError(
            f"the reference and the queries need the same columns, id first; they have {header} and {asked}"
        )
    if not pairs:
        raise ValueError("the truth has no pairs")
    truth = defaultdict(set)
    for query, key in pairs:
        truth[query].add(key)
    return Workload(header[1:], reference, queries, [truth[query[0]] for query in queries])


def _read(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))
