"""The textbook measures, which rapidfuzz computes on the normalised text."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Jaro, JaroWinkler, Levenshtein

from likewise_engine.definition import Scorer
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Floats2D, Ids2D, Ints, Ints2D, Smalls
from likewise_engine.runtime.jit import kernel
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.read_rows import NOT_COMPARED, Reader, read_row
from likewise_engine.text.tokenise import Rows, two_rows

_MEASURES: dict[Scorer, tuple[Callable[..., Any], float]] = {
    "jaro": (Jaro.normalized_similarity, 1),
    "jaro_winkler": (JaroWinkler.normalized_similarity, 1),
    "levenshtein": (Levenshtein.normalized_similarity, 1),
    "token_set": (fuzz.token_set_ratio, 100),
}
_CELLS = 1 << 20


def pair_scores(scorer: Scorer, left: Sequence[str], right: Sequence[str]) -> Doubles:
    measure, scale = _MEASURES[scorer]
    return np.asarray(process.cpdist(left, right, scorer=measure, dtype=np.float64) / scale)


def rescore(plan: Plan, queries: Table, inputs: Ints, rows: Table, similarities: Doubles) -> None:
    """Replace the similarities of the textbook columns. Pair `i` is of query `inputs[i]` and row `i`."""
    for column, scorer in plan.textbook.items():
        compared = np.flatnonzero(~np.isnan(similarities[:, column]))
        if len(compared):
            asked = plan.texts(queries, column)
            left, right = [asked[at] for at in inputs[compared].tolist()], plan.texts(rows.take(compared), column)
            similarities[compared, column] = pair_scores(scorer, left, right)


def best_items(plan: Plan, segments: Sequence[Segment], queries: Table, on: Sequence[str] | None, count: int) -> Ints:
    """For each query, the forms that the textbook columns rank highest of all, as items for a search, or -1.

    Those measures find likeness where no word or q-gram is shared, so the postings could miss their best.
    """
    reader = plan.reader(queries, on)
    asked = {at: plan.texts(queries, at) for at in plan.textbook if reader.positions[at] != NOT_COMPARED}
    exact = np.flatnonzero(plan.columns["exact"])
    blocks = np.zeros((len(queries), len(exact)), np.int64)
    _read_blocks(reader, exact, two_rows(), blocks)
    used = reader.positions[exact] != NOT_COMPARED
    best, ranks = np.full((len(queries), count), -1, np.int64), np.zeros((len(queries), count), np.float32)
    for level, segment in enumerate(segments):
        forms = segment.forms
        step = max(_CELLS // max(len(forms.alive), 1), 1)
        for start in range(0, len(queries) if len(forms.alive) and asked else 0, step):
            part = slice(start, start + step)
            scores = reduce(add, (_scores(plan, segment, column, texts[part]) for column, texts in asked.items()))
            _keep_best(scores, forms.alive, forms.blocks, level, blocks[part], used, best[part], ranks[part])
    return best


def _scores(plan: Plan, segment: Segment, column: int, texts: list[str]) -> Floats:
    if ("texts", column) not in segment.derived:
        segment.derived["texts", column] = plan.texts(segment.table.take(segment.firsts), column)
    measure, scale = _MEASURES[plan.textbook[column]]
    alike: Floats = process.cdist(texts, segment.derived["texts", column], scorer=measure, dtype=np.float32)
    alike *= np.array([plan.columns["weight"][column] / scale * bool(text) for text in texts], np.float32)[:, None]
    return alike


@kernel
def _keep_best(
    scores: Floats2D, alive: Smalls, held: Ids2D, level: int, blocks: Ints2D, used: Flags, best: Ints2D, ranks: Floats2D
) -> None:
    """Of equal scores the earlier stays ahead, so that the first ones do not depend on how many are kept."""
    for query in range(len(scores)):
        for form in range(len(alive)):
            score, at = scores[query, form], best.shape[1] - 1
            if score <= ranks[query, at] or not alive[form]:
                continue
            possible = True
            for column in range(len(used)):
                possible &= not used[column] or held[form, column] == blocks[query, column]
            while possible and at and ranks[query, at - 1] < score:
                best[query, at], ranks[query, at] = best[query, at - 1], ranks[query, at - 1]
                at -= 1
            if possible:
                best[query, at], ranks[query, at] = form << LEVEL_BITS | level, score


@kernel
def _read_blocks(reader: Reader, exact: Ints, rows: Rows, blocks: Ints2D) -> None:
    row = rows[0]
    for number in range(len(blocks)):
        for at in range(len(exact) if read_row(reader, number, row) < 0 else 0):
            if row.first[exact[at]] < row.first[exact[at] + 1]:
                blocks[number, at] = row.hash[row.first[exact[at]]] & np.uint64(0xFFFFFFFF)
