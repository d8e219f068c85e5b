"""Grouping the rows of a batch that are one thing, and choosing a representative for each group."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indexes.align import end_number
from indexes.bits import mix
from indexes.cluster import Graph, average_linkage, stars
from indexes.definition import Comparison
from indexes.forms import Forms, load_form
from indexes.jit import Doubles, Flags, Hashes, Ints, Records, Smalls, kernel
from indexes.pairs import Batch, Pairs
from indexes.parallel import Progress
from indexes.plan import BOTH, LEADING, TRAILING
from indexes.table import Table
from indexes.words import FILLER, two_rows

_LIKELY = 0.5
_ROUNDS = 3
"""Members that are too unlike their representative are grouped among themselves, so many times in all."""


@dataclass(frozen=True, eq=False)
class Groups:
    representative: Ints
    """For each row, the position of its group's representative."""
    score: Doubles
    """Each row's similarity to its representative."""


class _Outline(NamedTuple):
    """Of each form."""

    filled: Ints
    familiar: Ints
    """How many of its words other rows or the lexicon have too, and so are unlikely to be misspelt."""
    characters: Ints
    numerals: Hashes
    """A hash of the numbers that must agree."""


def group(
    rows: Table, comparison: Comparison, min_similarity: float | None = None, progress: Progress | None = None
) -> Groups:
    """Without `min_similarity`, rows join when they are more likely one thing than two."""
    if not len(rows):
        return Groups(np.empty(0, np.int64), np.empty(0))
    batch, least = Batch(rows, comparison), float(min_similarity or 0)
    counts = np.zeros((3, batch.size), np.int64)
    outline = _Outline(counts[0], counts[1], counts[2], np.zeros(batch.size, np.uint64))
    _outline(batch.forms, batch.plan.columns, two_rows(), outline)
    copies = batch.forms.alive
    free = _telling(batch, outline, min_similarity is not None)
    leaders, scores = np.arange(batch.size), np.ones(batch.size)
    joinable, pairs = free.copy(), batch.pairs(least, progress=progress)
    usable = outline.numerals[pairs.left] == outline.numerals[pairs.right]
    if min_similarity is None:
        strengths = pairs.chance * pairs.held
    else:
        strengths, usable = pairs.similarity.astype(np.float32), usable & _close_enough(pairs)
    for attempt in range(_ROUNDS):
        kept = usable & free[pairs.left] & free[pairs.right]
        graph = Graph.of(batch.size, pairs.left[kept], pairs.right[kept], strengths[kept])
        if min_similarity is None:
            labels = average_linkage(graph, _LIKELY)
        elif attempt < _ROUNDS - 1:
            labels = average_linkage(graph, 0.0)
        else:
            labels = np.zeros(batch.size, np.int64)
        order = _by_merit(pairs, kept & (labels[pairs.left] == labels[pairs.right]), outline, copies)
        if min_similarity is not None and attempt == _ROUNDS - 1:
            chosen = stars(graph, order)
        else:
            best = np.empty(batch.size, np.int64)
            best[labels[order[::-1]]] = order[::-1]
            chosen = best[labels]
        free = chosen != np.arange(batch.size)
        checked = batch.pairs(least, np.where(free, chosen, -1))
        held = checked.held if min_similarity is None else _close_enough(checked)
        members = checked.left[held]
        leaders[members], scores[members], free[members] = chosen[members], checked.similarity[held], False
        if not free.any():
            break
    representative, score = np.empty(len(rows), np.int64), np.empty(len(rows))
    representative[batch.members] = np.where(
        np.repeat(joinable, copies), np.repeat(batch.firsts[leaders], copies), batch.members
    )
    score[batch.members] = np.repeat(scores, copies)
    return Groups(representative, score)


def _close_enough(pairs: Pairs) -> Flags:
    """Blanks do not lower a similarity, so a row that is mostly blank needs more than that."""
    return pairs.held & ((pairs.compared > 0.5) | (pairs.chance >= _LIKELY))


def _telling(batch: Batch, outline: _Outline, by_threshold: bool) -> Flags:
    """The forms that can be grouped. Copies of a row that is mostly blank need not be one thing."""
    complete, repeated = outline.filled == len(batch.plan.names), batch.forms.alive > 1
    same = batch.pairs(0.0, np.where(repeated & ~complete, np.arange(batch.size), -1))
    telling: Flags = complete | ~repeated
    telling[same.left] = _close_enough(same) if by_threshold else same.chance >= _LIKELY
    return telling


def _by_merit(pairs: Pairs, inside: Flags, outline: _Outline, copies: Smalls) -> Ints:
    """The forms, most complete first; then the most central in its cluster, the best spelt and the longest."""
    graph = Graph.of(len(copies), pairs.left[inside], pairs.right[inside], pairs.similarity[inside])
    pull = np.bincount(graph.sources, graph.strengths * copies[graph.targets], len(copies)) + copies
    return np.lexsort((-outline.characters, -outline.familiar, -np.round(pull, 2), -outline.filled))


@kernel
def _outline(forms: Forms, settings: Records, rows: Records, out: _Outline) -> None:
    row, columns = rows[0], len(settings)
    for form in range(len(forms.alive)):
        load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, columns, row)
        out.characters[form] = row.start[row.first[columns]]
        for word in range(row.first[columns]):
            out.familiar[form] += row.rows[word] > 1 or row.traits[word] >= FILLER
        for column in range(columns):
            if row.first[column] == row.first[column + 1]:
                continue
            out.filled[form] += not row.placeholder[column]
            for end in (LEADING, TRAILING):
                if settings[column].numerals in (end, BOTH):
                    out.numerals[form] = mix(out.numerals[form] + end_number(row, column, end == TRAILING))
