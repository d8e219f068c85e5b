"""The textbook measures, which rapidfuzz computes on the normalised text."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Jaro, JaroWinkler, Levenshtein

from indexes.definition import Scorer
from indexes.jit import Doubles, Ints, Records, kernel
from indexes.plan import Plan
from indexes.retrieve import LEVEL_BITS
from indexes.segment import Segment
from indexes.table import Table
from indexes.words import NOT_COMPARED, Reader, read_row, two_rows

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
    items = np.concatenate([np.arange(len(s.forms.alive)) << LEVEL_BITS | at for at, s in enumerate(segments)])
    best = np.full((len(queries), count), -1, np.int64)
    step = max(_CELLS // max(len(items), 1), 1)
    for start in range(0, len(queries) if len(items) else 0, step):
        part = slice(start, start + step)
        scores = np.hstack(
            [_scores(plan, s, {at: texts[part] for at, texts in asked.items()}, blocks[part], used) for s in segments]
        )
        kept = min(count, len(items))
        # Equal scores are taken in the order of the items, so that the first ones do not depend on `count`.
        ranks = (scores / plan.columns["weight"].sum() * -(2**30)).astype(np.int64) << 32 | np.arange(len(items))
        top = np.sort(np.partition(ranks, kept - 1, axis=1)[:, :kept], axis=1)
        best[part, :kept] = np.where(top < 0, items[top & 0xFFFFFFFF], -1)
    return best


def _scores(plan: Plan, segment: Segment, asked: dict[int, list[str]], blocks: Ints, used: Records) -> Doubles:
    forms = segment.forms
    scores = np.zeros((len(blocks), len(forms.alive)))
    for column, texts in asked.items():
        if ("texts", column) not in segment.derived:
            segment.derived["texts", column] = plan.texts(segment.table.take(segment.firsts), column)
        measure, scale = _MEASURES[plan.textbook[column]]
        alike = process.cdist(texts, segment.derived["texts", column], scorer=measure, dtype=np.float64)
        scores += alike * np.array([plan.columns["weight"][column] / scale * bool(text) for text in texts])[:, None]
    possible = (blocks[:, None, used] == forms.blocks[None, :, used]).all(axis=2) & (forms.alive > 0)
    return np.where(possible, scores, 0)


@kernel
def _read_blocks(reader: Reader, exact: Ints, rows: Records, blocks: Ints) -> None:
    row = rows[0]
    for number in range(len(blocks)):
        for at in range(len(exact) if read_row(reader, number, row) < 0 else 0):
            if row.first[exact[at]] < row.first[exact[at] + 1]:
                blocks[number, at] = row.hash[row.first[exact[at]]] & np.uint64(0xFFFFFFFF)
