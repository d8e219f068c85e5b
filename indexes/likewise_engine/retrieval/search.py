"""A search: for each input row, the rival forms with their similarities and evidence.

Tier by tier, a shortlist is drawn and compared in full. Nothing depends on `limit` until all rivals are known, and
nothing ever depends on the other input rows.
"""

import threading
from collections.abc import Iterator
from itertools import count
from typing import Annotated, NamedTuple, cast
from weakref import ref

import numpy as np

from likewise_engine.retrieval.budgets import EFFORT
from likewise_engine.retrieval.query_terms import can_match, pick_terms, weigh_words
from likewise_engine.retrieval.shortlist import MOST_CHOSEN, MOST_VOTED, Shortlists, choose, clear, place, shortlists
from likewise_engine.retrieval.tiers import (
    CORRECTED,
    FURTHER,
    GIVEN,
    LOOSE,
    SCANNED,
    TIED,
    TYPED,
    choose_alike,
    choose_by_votes,
    choose_of_all,
    choose_siblings,
    pairs_suffice,
)
from likewise_engine.runtime.arrays import (
    Doubles2D,
    Floats3D,
    Ints,
    Ints2D,
    Record,
    Records,
    Smalls,
    Smalls3D,
    Three,
)
from likewise_engine.runtime.intrinsics import ZERO, i64, prefetch
from likewise_engine.runtime.jit import fixed_kernel, inlined, inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.segments.forms import Forms, ask_ahead, entity_of, load_compared, load_form
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.terms import top_weight
from likewise_engine.similarity.align import align_rows, row_similarity
from likewise_engine.similarity.pair_features import EVIDENCE, Learnt, describe
from likewise_engine.similarity.qgrams import clear_grams, mark_grams
from likewise_engine.similarity.word_runs import list_readings
from likewise_engine.similarity.workspace import Works, workspace
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.lexicon import JOINED, SAME, Lexicon
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import NO_VALUE, Rows, two_rows

SEEDED_RIVALS = 12
MOST_SEEDS = 100
"""For an own form, all of whose seeds are rivals."""
NO_SEEDS: Ints = np.empty((0, 0), np.int64)
NO_POINTS: Smalls = np.empty((0, 0, 0), np.int32)
_MOST_EQUAL = 6
_MOST_TWINS = 24
_LIKELY = 0.8
"""A best rival that is less similar is seldom a match."""
_MOST_RIVALS = 192
"""More than all tiers together choose at any effort, and than `MOST_SEEDS`."""
_ALL_COMPARED = 24
"""In an index of so few forms, all are rivals."""
_BUFFER = 1 << 19
_FLOAT, _DOUBLE, _INT = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
_latest, _numbers = threading.local(), count(1)


class Request(NamedTuple):
    effort: Annotated[Records, EFFORT]
    learnt: Learnt
    exhaustive: bool = False
    further: int = 0
    """How many forms to list after the rivals."""
    seeds: Ints2D = NO_SEEDS
    """For each input row from the first one searched, items to compare in any case, or -1."""
    own: Ints = np.empty(0, np.int64)
    """If the inputs are forms of the main segment, these. The tiers leave an input's own form out."""
    only_seeds: bool = False
    prefix: bool = False
    points: Smalls3D = NO_POINTS
    """Those of a filter, if there is one. The forms must then have its blocks."""


class Rivals(NamedTuple):
    """Input `i` of a run has the entries from offsets[i] to offsets[i + 1]; the first scored[i] have evidence."""

    offsets: Ints
    scored: Ints
    items: Ints
    similarities: Doubles2D
    evidence: Floats3D


def _room(columns: int, further: int) -> tuple[Records, ...]:
    """This thread's arrays for `Rivals`, and its working memory. Shaping them anew would slow a single lookup."""
    if getattr(_latest, "shape", None) != (columns, further):
        room = max(_BUFFER // (columns * EVIDENCE), 2 * (_MOST_RIVALS + min(2 * further, MOST_CHOSEN)))
        items, cells = scratch("items", _INT, room)[:room], room * columns
        similarities = scratch("similarities", _DOUBLE, cells)[:cells].reshape(room, columns)
        evidence = scratch("evidence", _FLOAT, cells * EVIDENCE)[: cells * EVIDENCE].reshape(room, columns, EVIDENCE)
        _latest.room, _latest.shape = (
            (items, similarities, evidence, two_rows(), workspace(), shortlists()),
            (columns, further),
        )
    return cast(tuple[Records, ...], _latest.room)


def _number_of(segments: tuple[Forms, ...]) -> int:
    """It stays the same for as long as this thread searches the same vocabularies."""
    words = [forms.words for forms in segments]
    if [id(each()) for each in getattr(_latest, "words", ())] != [*map(id, words)]:
        _latest.words, _latest.number = [*map(ref, words)], next(_numbers)
    return cast(int, _latest.number)


def search(
    plan: Plan, segments: tuple[Forms, ...], reader: Reader, request: Request, start: int, stop: int
) -> Iterator[tuple[int, Rivals]]:
    """Search runs of rows, giving each one's first row and its rivals. These last until the next run is asked for."""
    items, similarities, evidence, rows, works, votes = _room(len(plan.names), request.further)
    number = _number_of(segments)
    while True:
        size = min(stop - start, len(items))
        offsets, scored = np.zeros(size + 1, np.int64), np.zeros(size, np.int64)
        found = Rivals(offsets, scored, items, similarities, evidence)
        done, column = _search(segments, reader, plan.lexicon, request, number, start, rows, works, votes, found)
        if column >= 0:
            raise plan.too_long(start + done, column)
        used = offsets.item(done)
        yield start, Rivals(offsets[: done + 1], scored[:done], items[:used], similarities[:used], evidence[:used])
        start += done
        if start == stop:
            return
        request = request._replace(seeds=request.seeds[done:])


def search_own(
    plan: Plan, forms: Forms, request: Request, own: Ints, columns: Records | None = None
) -> Iterator[tuple[Ints, Rivals]]:
    """Search a segment for some of its own forms, giving each run's forms and their rivals."""
    empty, reader = forms._replace(alive=forms.alive[:0]), plan.reader(Table.from_rows([]))
    reader = reader if columns is None else reader._replace(columns=columns)
    for start, found in search(plan, (forms, empty, empty), reader, request._replace(own=own), 0, len(own)):
        yield own[start : start + len(found.scored)], found


@inner
def _is_sure(row: Record, columns: int, similarity: float, top: float, effort: Record) -> bool:
    """Whether a better rival would have to share so many of this row's words that it has been found as well."""
    count, weight = 0, 0.0
    for word in range(row.first[columns]):
        if SAME <= row.link[word] <= JOINED:
            count, weight = count + 1, weight + row.weight[word]
    return bool(similarity >= effort.sure and (similarity == 1 or (count >= 3 and weight >= effort.sure_weight * top)))


@inner
def _list_once(query: Record, columns: int, lexicon: Lexicon, work: Record, shortlist: Record) -> None:
    """This is put off until the first rivals are on their way from memory, and many rows of a batch have none."""
    if not shortlist.listed:
        list_readings(query, columns, lexicon, work)
        mark_grams(query, columns, 0, work)
        shortlist.listed = True


@inlined
def _compare_chosen(
    segments: tuple[Forms, ...],
    settings: Records,
    lexicon: Lexicon,
    request: Request,
    scored: bool,
    rows: Records,
    work: Record,
    shortlist: Record,
    found: Rivals,
    at: int,
) -> None:
    query, row, columns, top = rows[0], rows[1], len(settings), top_weight(len(segments[0].alive))
    for level in range(len(segments)):
        forms = segments[level]
        chosen = shortlist.chosen if len(forms.alive) else 0
        for choice in range(chosen):
            if shortlist.choice[choice] & LEVEL_MASK == level:
                prefetch(forms.tokens, forms.starts[(shortlist.choice[choice] >> LEVEL_BITS) * columns])
        _list_once(query, columns, lexicon, work, shortlist)
        for choice in range(chosen):
            item, count = i64(shortlist.choice[choice]), found.offsets[at + 1]
            known = place(shortlist, item, MOST_VOTED) if item & LEVEL_MASK == level else -1
            if known < 0 or shortlist.taken[known]:
                continue
            shortlist.taken[known], similarities = True, found.similarities[count]
            load_compared(forms, item >> LEVEL_BITS, settings, shortlist.joining, row)
            if not align_rows(query, row, settings, lexicon, work, similarities):
                continue
            found.items[count], found.offsets[at + 1] = item, count + 1
            if scored:
                evidence, own_rows = found.evidence[count], shortlist.own_rows
                describe(query, row, settings, similarities, top, request.learnt, own_rows, work, evidence)
                found.scored[at] += 1
                similarity = row_similarity(settings, similarities)
                if similarity > shortlist.best_similarity:
                    shortlist.best_similarity = similarity
                    shortlist.sure = not request.prefix and _is_sure(row, columns, similarity, top, request.effort[0])
                    shortlist.singled_out = shortlist.sure


@inlined
def _choose_twins(
    segments: tuple[Forms, ...], settings: Records, rows: Records, shortlist: Record, found: Rivals, at: int
) -> None:
    """For each rival that could win, choose a form that differs from it only in what is not compared."""
    query, row, columns = rows[0], rows[1], len(settings)
    possible = len(segments[0].entities) + len(segments[1].alive) + len(segments[2].alive) > 0
    for column in range(columns):
        possible |= query.first[column] == query.first[column + 1] or query.state[column] & NO_VALUE != 0
    # Among common words many forms have equal votes, and a shortlist may have ended between two that tie.
    crowded = shortlist.unread > 0 and not shortlist.singled_out and _LIKELY <= shortlist.best_similarity < 1
    for rival in range(found.offsets[at], found.offsets[at + 1] if possible or crowded else 0):
        similarity = row_similarity(settings, found.similarities[rival])
        best = similarity == shortlist.best_similarity
        if best or (possible and similarity > shortlist.best_similarity - 0.3 and shortlist.chosen < _MOST_TWINS):
            forms, form = segments[found.items[rival] & LEVEL_MASK], found.items[rival] >> LEVEL_BITS
            load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, columns, row)
            entity = entity_of(forms.entities, form)
            choose_alike(segments, query, row, settings, 1, entity, shortlist)
            if best and crowded:
                choose_siblings(segments, query, row, columns, 2 * _MOST_TWINS, entity, shortlist)
                crowded = False
    shortlist.chosen = min(shortlist.chosen, 2 * _MOST_TWINS)


@inlined
def _search_row(
    segments: tuple[Forms, ...],
    settings: Records,
    lexicon: Lexicon,
    request: Request,
    rows: Records,
    work: Record,
    shortlists: Records,
    found: Rivals,
    at: int,
) -> None:
    query, shortlist, effort, columns, size = rows[0], shortlists[0], request.effort[0], len(settings), 0
    for forms in segments:
        size += len(forms.alive)
    shortlist.varied, shortlist.best_similarity, shortlist.sure, shortlist.unread = TYPED, 0.0, False, 0
    scanning = not request.only_seeds and (request.exhaustive or size <= _ALL_COMPARED)
    for tier in range(FURTHER + (request.further > 0)):
        shortlist.chosen = 0
        if request.only_seeds and GIVEN < tier < FURTHER:
            continue
        if tier in (GIVEN, FURTHER):
            for seed in range(request.seeds.shape[1]):
                if request.seeds[at, seed] >= 0 and (seed < SEEDED_RIVALS or shortlist.own_rows > 0) == (tier == GIVEN):
                    choose(shortlist, request.seeds[at, seed], np.inf, MOST_CHOSEN)
        elif tier == TYPED:
            choose_alike(segments, query, query, settings, _MOST_EQUAL, ZERO, shortlist)
        elif tier == TIED and not shortlist.own_rows:
            _choose_twins(segments, settings, rows, shortlist, found, at)
        elif tier in (CORRECTED, LOOSE) and not request.prefix and not shortlist.sure:
            shortlist.sure = pairs_suffice(tier, query, columns, segments[0], effort, shortlist)
        if tier in (SCANNED, FURTHER) and scanning:
            _list_once(query, columns, lexicon, work, shortlist)
            more, spare = _ALL_COMPARED if tier == SCANNED else request.further, found.offsets[at + 1]
            choose_of_all(segments, settings, lexicon, more, rows, work, shortlist, found.similarities[spare])
        elif not request.only_seeds and (tier in (TYPED, FURTHER) or (TYPED < tier < SCANNED and not shortlist.sure)):
            if tier > TYPED:
                _list_once(query, columns, lexicon, work, shortlist)
            choose_by_votes(tier, segments, query, columns, lexicon, effort, request.further, work, shortlists)
        if shortlist.chosen:
            _compare_chosen(segments, settings, lexicon, request, tier < FURTHER, rows, work, shortlist, found, at)


@inlined
def _ask_for_next(main: Forms, request: Request, start: int, at: int, columns: int) -> None:
    """Of own forms, the next inputs and their seeds are known."""
    for turns in range(1, min(5, len(request.own) - start - at)):
        ask_ahead(main, request.own[start + at + turns], columns, turns)
        for seed in range(request.seeds.shape[1]):
            if request.seeds[at + turns, seed] < 0:
                break
            ask_ahead(main, request.seeds[at + turns, seed] >> LEVEL_BITS, columns, turns)


@fixed_kernel
def _search(
    segments: Three[Forms],
    reader: Reader,
    lexicon: Lexicon,
    request: Request,
    number: int,
    start: int,
    rows: Rows,
    works: Works,
    shortlists: Shortlists,
    found: Rivals,
) -> tuple[int, int]:
    """Search until the rows or the room end. Gives how many are done, and the next one's column if it is too long."""
    query, work, shortlist, columns = rows[0], works[0], shortlists[0], len(reader.columns)
    main, shortlist.own_rows, work.prefix = segments[0], len(request.own) > 0, request.prefix
    shortlist.joining, shortlist.filtered, shortlist.ranges = False, len(request.points) > 0, request.points.shape[2]
    shortlist.vocabulary = number << LEVEL_BITS
    for column in range(columns):
        shortlist.joining |= reader.columns[column].joined
    for at in range(len(found.scored)):
        found.offsets[at + 1] = found.offsets[at]
        if found.offsets[at] + _MOST_RIVALS + min(2 * request.further, MOST_CHOSEN) > len(found.items):
            return at, -1
        if shortlist.own_rows:
            _ask_for_next(main, request, start, at, columns)
            load_compared(main, request.own[start + at], reader.columns, shortlist.joining, query)
        else:
            column = read_row(reader, start + at, query)
            if column >= 0:
                return at, column
            weigh_words(query, columns, main, lexicon)
        if not can_match(query, reader, shortlist):
            continue
        clear(shortlist)
        for level in range(request.points.shape[1]):
            for which in range(shortlist.ranges):
                shortlist.point[level, which] = request.points[start + at, level, which]
        if shortlist.own_rows and not request.only_seeds:
            shortlist.taken[place(shortlist, request.own[start + at] << LEVEL_BITS, MOST_VOTED)] = True
        if not request.only_seeds:
            pick_terms(query, columns, segments, shortlist)
        shortlist.listed = False
        _search_row(segments, reader.columns, lexicon, request, rows, work, shortlists, found, at)
        if shortlist.listed:
            clear_grams(query, columns, 0, work)
    return len(found.scored), -1
