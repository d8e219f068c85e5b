"""The working memory of a comparison, and how words are paired in it."""

from typing import Annotated

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS
from likewise_engine.runtime.arrays import Record, Records
from likewise_engine.runtime.jit import inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.similarity.word_runs import READING_FIELDS
from likewise_engine.text.edit_distance import EDIT_FIELDS
from likewise_engine.text.lexicon import RESPELT, ROMANISED, SOUND, SYNONYM, TYPO
from likewise_engine.text.sounds import SOUND_FIELDS

GRAM_SLOTS = 1 << 14
MOST_OFFERS = 256

_WORK = np.dtype(
    [
        ("agreed", "f8", MOST_COMPARED_COLUMNS),  # the paired words' weight, each times its score
        ("paired", "f8", MOST_COMPARED_COLUMNS),
        ("edits", "i4", MOST_COMPARED_COLUMNS),  # between the whole cells, or -1 where they are long
        ("spoken", "f4", MOST_COMPARED_COLUMNS),  # how alike the whole cells sound, or -1 if they are in one script
        ("relation", "i4", MOST_COMPARED_COLUMNS),  # between two values with a format, or 0
        ("closeness", "f4", MOST_COMPARED_COLUMNS),
        ("prefix", "?"),  # the last word of each of the input's cells may be unfinished
        ("offers", "i8"),
        ("offer_score", "f8", MOST_OFFERS),
        ("offer", "i4", (MOST_OFFERS, 5)),
        *SOUND_FIELDS,
        ("grams", "u2", (2, GRAM_SLOTS)),  # for each row and q-gram, the columns that have it, modulo 16
        *READING_FIELDS,
        *EDIT_FIELDS,
    ],
    align=True,
)
Work = Annotated[Record, _WORK]
Works = Annotated[Records, _WORK]


def workspace() -> Records:
    return scratch("alignment", _WORK)


@inner
def mark(row: Record, first: int, stop: int, partner: int, link: int, score: float) -> float:
    weight = 0.0
    for word in range(first, stop):
        row.link[word], row.score[word], row.partner[word] = link, score, partner
        weight += row.weight[word]
    return weight


@inner
def pair(
    query: Record,
    first: int,
    stop: int,
    row: Record,
    start: int,
    end: int,
    link: int,
    score: float,
    column: int,
    work: Record,
) -> None:
    mine, theirs = mark(query, first, stop, start, link, score), mark(row, start, end, first, link, score)
    # A misspelling is always rare, so a pair agrees by its commoner side. The rest counts only as far as it differs.
    work.agreed[column] += min(mine, theirs) * score
    work.paired[column] += min(mine, theirs) + abs(mine - theirs) * (1 - score) * (
        0.0 if link <= SYNONYM or link == RESPELT else 0.25 if link in (TYPO, SOUND, ROMANISED) else 0.75
    )


@inner
def unpaired(row: Record, first: int, stop: int) -> int:
    count = 0
    for word in range(first, stop):
        count += not row.link[word]
    return count


@inner
def traits_among(row: Record, first: int, stop: int) -> int:
    traits = 0
    for word in range(first, stop):
        traits |= row.traits[word]
    return traits
