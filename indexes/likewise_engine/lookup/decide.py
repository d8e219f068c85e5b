"""From rivals and their odds to confidences, an order and a decision."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from likewise_engine.lookup.matches import MATCH, NO_MATCH, REVIEW, Matches
from likewise_engine.retrieval.search import Rivals
from likewise_engine.runtime.arrays import Bytes, Doubles, Doubles2D, Flags, Hashes, Ints, Records, Smalls, Three
from likewise_engine.runtime.intrinsics import prefetch
from likewise_engine.runtime.jit import fixed_kernel, inlined, inner, kernel
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.similarity.align import row_similarity
from likewise_engine.text.read_rows import NOT_COMPARED, Columns

RIVAL = np.dtype(
    [("similarity", "f8"), ("confidence", "f8"), ("copies", "i8"), ("listed", "?")],
    align=True,
)
"""Working memory. A form's rows are rivals of each other, its copies, unless they are aliases of one entity."""

_AHEAD = 4
_PLACES = (1 << 32) - 1
_NEARLY_EQUAL, _FAR = 0.9, 0.3
_EQUAL_LEAD = 7.0
"""The log odds by which a row that is equal in every column beats "none of these" and every row that is not."""


class Holder(NamedTuple):
    """How a segment's forms lead to rows."""

    members: Smalls
    bounds: Smalls
    alive: Smalls
    live: Flags
    base: int


class Rules(NamedTuple):
    limit: int
    by_similarity: bool
    min_similarity: float
    accept_similarity: float
    accept_confidence: float
    review_similarity: float
    review_confidence: float


class Answers(NamedTuple):
    decisions: Bytes
    offsets: Ints
    rows: Ints
    similarity: Doubles
    confidence: Doubles
    column_similarity: Doubles2D
    totals: Doubles
    """For each input row, the confidence of all its listed rivals together."""

    @classmethod
    def for_inputs(cls, size: int, limit: int, columns: int) -> "Answers":
        room = size * limit
        scores = np.empty(room), np.empty(room), np.empty((room, columns))
        return cls(
            np.empty(size, np.uint8), np.zeros(size + 1, np.int64), np.empty(room, np.int64), *scores, np.empty(size)
        )

    def matches(self, columns: tuple[str, ...]) -> Matches:
        used = self.offsets.item(-1)
        scores = self.similarity[:used], self.confidence[:used], self.column_similarity[:used]
        return Matches(columns, self.decisions, self.offsets, self.rows[:used], *scores)


@inner
def rounded(similarity: float) -> float:
    """Four decimals, and 1 only for 1."""
    return similarity if not similarity < 1 else min(math.floor(similarity * 10_000 + 0.5), 9_999) / 10_000


@inner
def passes(settings: Records, similarities: Doubles, least: float) -> tuple[float, bool]:
    """Round the columns' similarities. Gives the row's, and whether all thresholds hold."""
    similarity = rounded(row_similarity(settings, similarities))
    held = similarity >= least
    for column in range(len(settings)):
        similarities[column] = rounded(similarities[column])
        held &= not similarities[column] < settings[column].min_similarity
    return similarity, held


@kernel
def pass_all(settings: Columns, similarities: Doubles2D, least: float, overall: Doubles, held: Flags) -> None:
    for at in range(len(held)):
        overall[at], held[at] = passes(settings, similarities[at], least)


@inner
def _alike(similarities: Doubles, left: int, right: int) -> bool:
    column = 0
    while column < similarities.shape[1] and not abs(similarities[left, column] - similarities[right, column]) > 0:
        column += 1
    return bool(column == similarities.shape[1])


@inner
def _is_far_behind(similarities: Doubles, rivals: Records, at: int, other: int) -> bool:
    """Whether the other rival is nearly equal to the input, far more similar than this one, and nowhere less."""
    behind = rivals[other].similarity >= max(_NEARLY_EQUAL, rivals[at].similarity + _FAR)
    for column in range(similarities.shape[1] if behind else 0):
        behind &= not similarities[at, column] > similarities[other, column]
    return bool(behind)


@inner
def _adjust_odds(telling: Flags, similarities: Doubles, unequal: Flags, rivals: Records, odds: Doubles) -> None:
    """Not left to the network: an equal row wins, one far behind does not, and equally similar rows tie.

    Where the input leaves columns out, an equal row beats "none of these" only by a column that is `telling`.
    A textbook measure can give 1 to texts that differ. `unequal` marks the rivals that do, or is empty.
    """
    lead = -np.inf
    for at in range(len(odds)):
        lead = max(lead, odds[at] + math.log(rivals[at].copies))
    for at in range(len(odds)):
        equal, whole, told = rivals[at].similarity == 1 and not (len(unequal) and unequal[at]), True, False
        for column in range(len(telling)):
            blank = np.isnan(similarities[at, column])
            equal, whole, told = (
                equal and (blank or similarities[at, column] == 1),
                whole and not blank,
                told or (telling[column] and not blank),
            )
        if equal:
            odds[at] = max(lead, 0.0) + _EQUAL_LEAD if whole or told else lead + 1
    for at in range(len(odds)):
        for other in range(len(odds)):
            if (
                other != at
                and rivals[at].similarity == rivals[other].similarity > 0
                and _alike(similarities, at, other)
            ):
                odds[at] = max(odds[at], odds[other])
    for at in range(len(odds)):
        for other in range(len(odds)):
            if odds[at] >= odds[other] and _is_far_behind(similarities, rivals, at, other):
                odds[at] = odds[other] - 1


@inner
def _drop_aliases(entities: Hashes, odds: Doubles, by_similarity: bool, rivals: Records) -> None:
    """Of each entity, keep the best rival; one that passes the filters, if there is one."""
    for at in range(len(entities)):
        for other in range(at if entities[at] else 0):
            if entities[other] == entities[at] and rivals[other].copies:
                better = False
                if at < len(odds):
                    better = (
                        rivals[at].similarity > rivals[other].similarity if by_similarity else odds[at] > odds[other]
                    )
                    better = better if rivals[at].listed == rivals[other].listed else rivals[at].listed
                loser = rivals[other if better else at]
                loser.copies, loser.listed = 0, False
                break


@inner
def _share_out(odds: Doubles, rivals: Records) -> float:
    """Write the confidences, rounded down so that they never sum past 1. Gives the sum over the listed rivals."""
    lead = 0.0
    for at in range(len(odds)):
        lead = max(lead, odds[at])
    total, listed = math.exp(-lead), 0.0
    for at in range(len(odds)):
        rivals[at].confidence = math.exp(odds[at] - lead)
        total += rivals[at].confidence * rivals[at].copies
    for at in range(len(odds)):
        rival, share = rivals[at], rivals[at].confidence / total
        listed += share * rival.copies * rival.listed
        rival.confidence = math.floor(share * 10_000) / 10_000
    return listed


@inner
def _best(odds: Doubles, by_similarity: bool, rivals: Records) -> tuple[int, bool]:
    """The best listed rival or -1, and whether it is tied."""
    best, tied, lead = -1, False, -np.inf
    for at in range(len(odds)):
        merit = rivals[at].similarity if by_similarity else odds[at]
        if rivals[at].listed and merit >= lead:
            tied = merit == lead or rivals[at].copies > 1
            if merit > lead or odds[at] > odds[best]:
                best, lead = at, merit
    return best, tied


@inner
def _rank(by_similarity: bool, rivals: Records, ranks: Ints) -> None:
    """Put both scores and the rival's place in one number, so that `_next` can compare many at a time."""
    for at in range(len(rivals)):
        ranks[at] = -1
        if rivals[at].listed:
            similarity, confidence = round(rivals[at].similarity * 10_000), round(rivals[at].confidence * 10_000)
            merit = similarity << 14 | confidence if by_similarity else confidence << 14 | similarity
            ranks[at] = merit << 32 | (_PLACES - at)


@inner
def _next(ranks: Ints) -> int:
    """The rival of the highest rank, or -1."""
    lead = -1
    for at in range(len(ranks)):
        lead = max(lead, ranks[at])
    return _PLACES - (lead & _PLACES) if lead >= 0 else -1


@inlined
def _ask_ahead(found: Rivals, query: int, holders: tuple[Holder, ...]) -> None:
    """Start loading the rows of the main segment that later inputs may list."""
    main, items = holders[0], found.items
    for at in range(found.offsets[query + 2 * _AHEAD], found.offsets[query + 2 * _AHEAD + 1]):
        prefetch(main.bounds, items[at] >> LEVEL_BITS)
        prefetch(main.alive, items[at] >> LEVEL_BITS)
    for at in range(found.offsets[query + _AHEAD], found.offsets[query + _AHEAD + 1]):
        if not items[at] & LEVEL_MASK:
            prefetch(main.members, main.bounds[items[at] >> LEVEL_BITS])


@fixed_kernel
def decide(
    found: Rivals,
    all_odds: Doubles,
    all_entities: Hashes,
    unequal: Flags,
    holders: Three[Holder],
    settings: Columns,
    positions: Ints,
    telling: Flags,
    rules: Rules,
    room: Annotated[Records, RIVAL],
    ranks: Ints,
    out: Answers,
    done: int,
) -> None:
    """`out` has the answers for so many inputs already."""
    size = out.offsets[done]
    for query in range(len(found.scored)):
        first, stop = found.offsets[query], found.offsets[query + 1]
        if query + 2 * _AHEAD < len(found.scored):
            _ask_ahead(found, query, holders)
        items, similarities, rivals = found.items[first:stop], found.similarities[first:stop], room[: stop - first]
        odds, entities = all_odds[first : first + found.scored[query]], all_entities[first:stop]
        for at in range(len(rivals)):
            rival = rivals[at]
            rival.similarity, rival.listed = passes(settings, similarities[at], rules.min_similarity)
            aliases = len(entities) > 0 and entities[at] != 0
            rival.copies = 1 if aliases else holders[items[at] & LEVEL_MASK].alive[items[at] >> LEVEL_BITS]
            rival.confidence = 0
        _adjust_odds(telling, similarities, unequal[first:stop], rivals, odds)
        _drop_aliases(entities, odds, rules.by_similarity, rivals)
        out.totals[done + query] = chance = _share_out(odds, rivals)
        for at in range(len(rivals)):
            rivals[at].listed &= rivals[at].similarity > 0 or rivals[at].confidence > 0
        at, tied = _best(odds, rules.by_similarity, rivals)
        out.decisions[done + query] = NO_MATCH
        if at >= 0:
            best = rivals[at]
            if best.similarity >= rules.accept_similarity and best.confidence >= rules.accept_confidence:
                out.decisions[done + query] = REVIEW if tied or not best.similarity else MATCH
            elif best.similarity >= rules.review_similarity and chance >= rules.review_confidence:
                out.decisions[done + query] = REVIEW
            # A measure may favour a form that only a higher limit brought up. The first must not depend on that.
            for other in range(len(odds), len(rivals) if rules.by_similarity else 0):
                rivals[other].listed &= rivals[other].similarity <= best.similarity
        if rules.limit > 1:
            _rank(rules.by_similarity, rivals, ranks)
        end = size + rules.limit
        while at >= 0:
            rival, holder, form = rivals[at], holders[items[at] & LEVEL_MASK], items[at] >> LEVEL_BITS
            whole = holder.alive[form] == holder.bounds[form + 1] - holder.bounds[form]
            for member in range(holder.bounds[form], holder.bounds[form + 1]):
                if size == end or not rival.copies:
                    break
                if whole or holder.live[holder.members[member]]:
                    out.rows[size] = holder.base + holder.members[member]
                    out.similarity[size], out.confidence[size], compared = rival.similarity, rival.confidence, 0
                    for column in range(len(positions)):
                        if positions[column] != NOT_COMPARED:
                            out.column_similarity[size, compared] = similarities[at, column]
                            compared += 1
                    size, rival.copies = size + 1, rival.copies - 1
            ranks[at] = -1
            at = _next(ranks[: len(rivals)]) if size < end and rules.limit > 1 else -1
        out.offsets[done + query + 1] = size
