"""The textbook measures of the normalised text. Every similarity in an answer is computed by rapidfuzz."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Jaro, JaroWinkler, Levenshtein

from likewise_engine.definition import Scorer
from likewise_engine.runtime.arrays import Doubles, Flags, Floats, Floats2D, Ids2D, Ints, Ints2D, Smalls
from likewise_engine.runtime.jit import kernel
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.segment import Segment
from likewise_engine.similarity.all_pairs import LONGEST, InLanes, matrix
from likewise_engine.similarity.token_sets import TokenSets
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
_CELLS = 1 << 19


def pair_scores(scorer: Scorer, left: Sequence[str], right: Sequence[str]) -> Doubles:
    measure, scale = _MEASURES[scorer]
    return np.asarray(process.cpdist(left, right, scorer=measure, dtype=np.float64) / scale)


class _Texts:
    """A segment's column, prepared for its measure. Long texts gain nothing by that, and are left to rapidfuzz."""

    def __init__(self, plan: Plan, segment: Segment, column: int) -> None:
        self.scorer = plan.textbook[column]
        self.texts = np.array(plan.texts(segment.table.take(segment.firsts), column), object)
        fits = np.array([len(text) <= LONGEST for text in self.texts], np.bool_)
        self._short, self._long = np.flatnonzero(fits), np.flatnonzero(~fits)
        short, self._long_texts = self.texts[self._short].tolist(), self.texts[self._long].tolist()
        self._quick = TokenSets(short) if self.scorer == "token_set" else InLanes(self.scorer, short)

    def add_scores(self, texts: list[str], weight: float, totals: Floats) -> None:
        """`totals` has a row for each of these texts, and a column for each form."""
        (measure, scale), filled = _MEASURES[self.scorer], np.flatnonzero(list(map(len, texts)))
        texts = list(filter(None, texts))
        if len(self._short):
            _add(self._quick.scores(texts), self._quick.places, weight / scale, totals, filled, self._short)
        if len(self._long):
            scores = process.cdist(texts, self._long_texts, scorer=measure, dtype=np.float32)
            _add(scores, np.arange(len(self._long)), weight / scale, totals, filled, self._long)


def rescore(plan: Plan, queries: Table, inputs: Ints, rows: Table, similarities: Doubles) -> None:
    """Replace the similarities of the textbook columns. Pair `i` is of query `inputs[i]` and row `i`."""
    _rescore(plan, queries, inputs, lambda column, pairs: plan.texts(rows.take(pairs), column), similarities)


def rescore_items(
    plan: Plan, segments: Sequence[Segment], queries: Table, inputs: Ints, items: Ints, similarities: Doubles
) -> None:
    """The same for forms, whose texts `best_items` may have kept."""

    def stored(column: int, pairs: Ints) -> list[str]:
        texts, levels, forms = np.empty(len(pairs), object), items[pairs] & LEVEL_MASK, items[pairs] >> LEVEL_BITS
        for level in np.flatnonzero(np.bincount(levels)).tolist():
            segment, own = segments[level], levels == level
            if kept := segment.derived.get(("texts", column)):
                texts[own] = kept.texts[forms[own]]
            else:
                texts[own] = plan.texts(segment.table.take(segment.firsts[forms[own]], plan.names), column)
        return list(texts.tolist())

    _rescore(plan, queries, inputs, stored, similarities)


def _rescore(
    plan: Plan, queries: Table, inputs: Ints, stored: Callable[[int, Ints], list[str]], similarities: Doubles
) -> None:
    for column, scorer in plan.textbook.items():
        compared = np.flatnonzero(~np.isnan(similarities[:, column]))
        if len(compared):
            asked = np.array(plan.texts(queries, column), object)[inputs[compared]].tolist()
            similarities[compared, column] = pair_scores(scorer, asked, stored(column, compared))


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
            scores = matrix("textbook_totals", len(best[part]), len(forms.alive))
            scores.fill(0)
            for column, texts in asked.items():
                if ("texts", column) not in segment.derived:
                    segment.derived["texts", column] = _Texts(plan, segment, column)
                segment.derived["texts", column].add_scores(texts[part], plan.columns["weight"].item(column), scores)
            _keep_best(scores, forms.alive, forms.blocks, level, blocks[part], used, best[part], ranks[part])
    return best


@kernel
def _add(scores: Floats2D, places: Ints, weight: float, totals: Floats2D, queries: Ints, forms: Ints) -> None:
    """Row `i` of the scores is of `queries[i]`, and column `places[i]` is of `forms[i]`."""
    for row in range(len(queries)):
        source, target = scores[row], totals[queries[row]]
        for at in range(len(forms)):
            target[forms[at]] += np.float32(source[places[at]] * np.float32(weight))


@kernel
def _keep_best(
    scores: Floats2D, alive: Smalls, held: Ids2D, level: int, blocks: Ints2D, used: Flags, best: Ints2D, ranks: Floats2D
) -> None:
    """Of equal scores the earlier stays ahead, so that the first ones do not depend on how many are kept."""
    for query in range(len(scores)):
        own, items, kept, last = scores[query], best[query], ranks[query], best.shape[1] - 1
        least = kept[last]
        for form in range(len(alive)):
            if own[form] <= least or not alive[form]:
                continue
            possible, at = True, last
            for column in range(len(used)):
                possible &= not used[column] or held[form, column] == blocks[query, column]
            if possible:
                while at and kept[at - 1] < own[form]:
                    items[at], kept[at] = items[at - 1], kept[at - 1]
                    at -= 1
                items[at], kept[at] = form << LEVEL_BITS | level, own[form]
                least = kept[last]


@kernel
def _read_blocks(reader: Reader, exact: Ints, rows: Rows, blocks: Ints2D) -> None:
    row = rows[0]
    for number in range(len(blocks)):
        for at in range(len(exact) if read_row(reader, number, row) < 0 else 0):
            if row.first[exact[at]] < row.first[exact[at] + 1]:
                blocks[number, at] = row.hash[row.first[exact[at]]] & np.uint64(0xFFFFFFFF)
