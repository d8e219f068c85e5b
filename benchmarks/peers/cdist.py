"""rapidfuzz's `cdist` with `ratio`: each query against every row, or every row that is equal in the exact column."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process, utils
from rapidfuzz.distance import JaroWinkler

from benchmarks.figures import CORES, Measured
from benchmarks.peers import Hit, Query, sampled
from benchmarks.workload import Workload

_MOST_SCORES = 128_000_000
_WORTH_THREADS = 20_000


def measure(workload: Workload, scratch: Path, seconds: float) -> Measured:
    keys, blocks = workload.keys, _by_block(workload.texts(workload.table))
    scorer: Any = JaroWinkler.normalized_similarity if workload.jaro_winkler else fuzz.ratio

    def search(queries: Sequence[Query]) -> list[Hit]:
        hits: list[Hit] = [(None, 0)] * len(queries)
        for block, (places, asked) in _by_block(queries).items():
            if block not in blocks:
                continue
            rows, texts = blocks[block]
            step = max(_MOST_SCORES // len(rows), 1)
            workers = CORES if len(asked) * len(rows) > _WORTH_THREADS else 1
            for at in range(0, len(asked), step):
                matrix = process.cdist(asked[at : at + step], texts, scorer=scorer, workers=workers)
                for place, scores in zip(places[at : at + step], matrix, strict=True):
                    first = best(scores, workload.limit)
                    hits[place] = keys[rows[first]], float(scores[first])
        return hits

    return sampled(workload, search, seconds)


def best(scores: NDArray[Any], limit: int) -> int:
    """The place of the highest score, at the cost of ranking the highest `limit`."""
    if limit == 1:
        return int(scores.argmax())
    top = np.argpartition(scores, -min(limit, len(scores)))[-limit:]
    return int(top[np.argsort(scores[top])[-1]])


def _by_block(texts: Sequence[Query]) -> dict[str, tuple[list[int], list[str]]]:
    blocks: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for at, (text, block) in enumerate(texts):
        blocks[block][0].append(at)
        blocks[block][1].append(utils.default_process(text))
    return blocks
