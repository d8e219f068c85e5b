"""The tiers of a search: for each input row, the rival forms with their similarities and evidence.

A tier fills the shortlist, the shortlist is compared in full, and the later, costlier tiers run only while there is
doubt. Nothing here depends on `limit` or on the other input rows until all rivals are known.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from indexes.align import align_rows, row_similarity, workspace
from indexes.ballot import MOST_CHOSEN, MOST_PICKED, MOST_VOTED, ballots, choose, clear, place, vote
from indexes.bits import ONE, ZERO, i64, prefetch, u64
from indexes.evidence import EVIDENCE, clear_grams, describe, mark_grams
from indexes.forms import Forms, find_word, load_form
from indexes.jit import Doubles, Floats, Ints, Record, Records, inner, kernel
from indexes.lexicon import JOINED, SAME, Lexicon, add_traits
from indexes.parallel import scratch
from indexes.plan import Plan
from indexes.postings import prepare
from indexes.readings import list_readings
from indexes.retrieve import LEVEL_BITS, add_key, in_block, pair_keys, vote_all, vote_any
from indexes.terms import KEY_WORDS, cell_key, pick_words, top_weight, value_key, word_weight
from indexes.variants import add_term, add_variants, mask_of
from indexes.words import NOT_COMPARED, Reader, initials, joined, length, read_row, two_rows

GIVEN, TYPED, CORRECTED, LOOSE, SCANNED, TIED, FURTHER = range(7)
"""The tiers: forms named by the caller; equal cells and pairs of words as typed; pairs with corrections; single and
resembling words; every form; forms that could tie with the best; and more forms for a `limit` above 1."""

MOST_RIVALS = 96
SEEDED_RIVALS = 16
_ALL_COMPARED = 24
"""In an index of so few forms, all are rivals."""
_LEVELS = (1 << LEVEL_BITS) - 1
_BUFFER = 1 << 20


class Request(NamedTuple):
    effort: Records
    exhaustive: bool
    further: int
    """How many forms to list after the rivals."""
    seeds: Ints
    """For each input row from the first one searched, items to compare in any case, or -1. It may have no columns."""
    own: bool = False
    """Input `i` is the main segment's form `i`, which the search leaves out."""
    only_seeds: bool = False


class Rivals(NamedTuple):
    """Input `i` of a run has the entries from offsets[i] to offsets[i + 1]; the first scored[i] have evidence."""

    offsets: Ints
    scored: Ints
    items: Ints
    similarities: Doubles
    evidence: Floats


def search(
    plan: Plan, segments: tuple[Forms, ...], reader: Reader, request: Request, start: int, stop: int
) -> Iterator[tuple[int, Rivals]]:
    """Search runs of rows, giving each one's first row and its rivals. These last until the next run is asked for."""
    columns, first = len(plan.names), start
    further = min(request.further, MOST_CHOSEN)
    room = max(_BUFFER // (columns * EVIDENCE), 2 * (MOST_RIVALS + 2 * further))
    evidence = scratch("evidence", _FLOAT, room * columns * EVIDENCE)[: room * columns * EVIDENCE]
    similarities = scratch("similarities", _DOUBLE, room * columns)[: room * columns].reshape(room, columns)
    items, evidence = scratch("items", _INT, room)[:room], evidence.reshape(room, columns, EVIDENCE)
    while True:
        size = min(stop - start, room)
        found = Rivals(np.zeros(size + 1, np.int64), np.empty(size, np.int64), items, similarities, evidence)
        asked = request._replace(seeds=request.seeds[start - first :]) if start > first else request
        done, column = _search(segments, reader, plan.lexicon, asked, start, two_rows(), workspace(), ballots(), found)
        if column >= 0:
            raise plan.too_long(start + done, column)
        count = found.offsets[done]
        yield (
            start,
            Rivals(
                found.offsets[: done + 1], found.scored[:done], items[:count], similarities[:count], evidence[:count]
            ),
        )
        start += done
        if start == stop:
            return


_FLOAT, _DOUBLE, _INT = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)


@inner
def _prepare(query: Record, reader: Reader, main: Forms, grouping: bool, ballot: Record) -> bool:
    """Weigh the input's words and pick those to search by. False means that nothing can match."""
    columns, top = len(reader.columns), top_weight(len(main.alive))
    prepare(main.by_spelling, query.hash, query.first[columns])
    for word in range(query.first[columns]):
        number = find_word(main.by_spelling, main.words, query.hash[word])
        query.rows[word] = main.words[number].rows if number >= 0 else 0
        query.weight[word] = word_weight(top, query.rows[word], query.traits[word], length(query, word))
    ballot.blocked = exact = fuzzy = filled = telling = 0
    for column in range(columns):
        blank = query.first[column] == query.first[column + 1]
        if reader.positions[column] != NOT_COMPARED and reader.columns[column].exact:
            if blank:
                return False
            ballot.block[ballot.blocked, 0], ballot.block[ballot.blocked, 1] = (
                exact,
                query.hash[query.first[column]] & u64(0xFFFFFFFF),
            )
            ballot.blocked += 1
        elif reader.positions[column] != NOT_COMPARED:
            fuzzy, filled, telling = (
                fuzzy + 1,
                filled + (not blank),
                telling + (not blank and not query.placeholder[column]),
            )
        exact += reader.columns[column].exact
    if fuzzy and not (telling if grouping else filled):
        return False
    if not telling:
        # With nothing else to go by, Unknown is looked up like any value: dimensions have such a member.
        for column in range(columns):
            query.placeholder[column] = False
    ballot.picked, ballot.terms = pick_words(query, columns, MOST_PICKED - 16, ballot.word, ballot.worth), 0
    return True


@inner
def _cell_keys(query: Record, row: Record, columns: int, trust: float, ballot: Record) -> int:
    """The keys of a row's cells in the columns that the input fills."""
    count = 0
    for column in range(columns):
        if query.first[column] < query.first[column + 1] and row.first[column] < row.first[column + 1]:
            mask = mask_of(query, ballot, query.first[column], query.first[column + 1])
            count = add_key(ballot, count, cell_key(row, column), mask, trust)
    return count


@inner
def _single_keys(query: Record, columns: int, work: Record, ballot: Record) -> int:
    """The keys of every term, of each cell, and of a cell that is an acronym written with points."""
    count = _cell_keys(query, query, columns, 1.0, ballot)
    for at in range(ballot.terms):
        count = add_key(ballot, count, ballot.term[at], ballot.term_mask[at], ballot.term_trust[at])
    for column in range(columns):
        first, stop = query.first[column], query.first[column + 1]
        mask = mask_of(query, ballot, first, stop) if 0 < stop - first <= 8 else ZERO
        if mask and query.start[stop] - query.start[first] <= 8:
            count = add_key(ballot, count, joined(query, first, stop), mask, 1.0 if stop - first == 1 else 0.7)
        # Among many rows that have a word, those that have nothing else are the nearest.
        for at in range(ballot.terms if stop - first == 1 else 0):
            if ballot.term_mask[at] == mask:
                count = add_key(ballot, count, value_key(ballot.term[at], column), mask, ballot.term_trust[at])
    return count


@inner
def _gather(
    tier: int,
    forms: Forms,
    level: int,
    query: Record,
    columns: int,
    effort: Record,
    typed: int,
    work: Record,
    ballot: Record,
) -> int:
    """Vote by one tier's keys in one segment. Gives how many lists were too long to read."""
    if tier == TYPED:
        vote_all(
            forms.by_key, forms.blocks, forms.alive, level, _cell_keys(query, query, columns, 1.01, ballot), ballot
        )
        keys = pair_keys(ballot, 0, min(typed, KEY_WORDS + 1))
        return vote_any(forms.by_key, forms.blocks, level, keys, effort.pair_budget, False, ballot)
    if tier == CORRECTED:
        keys = pair_keys(ballot, 0, min(ballot.terms, effort.paired_terms))
        return vote_any(forms.by_key, forms.blocks, level, keys, 3 * effort.pair_budget, False, ballot)
    keys, budget = _single_keys(query, columns, work, ballot), effort.word_budget * (3 if tier == FURTHER else 1)
    left_out = vote_any(forms.by_key, forms.blocks, level, keys, budget, True, ballot)
    # Words that are common one by one may be rare together.
    for most in (4, 2):
        keys = 0
        for at in range(min(typed, most) if left_out and typed >= 2 else 0):
            keys = add_key(ballot, keys, ballot.term[at], ballot.term_mask[at], 1.0)
        if vote_all(forms.by_key, forms.blocks, forms.alive, level, keys, ballot) or typed <= 2:
            break
    return left_out


@inner
def _shortlist(segments: tuple[Forms, ...], most: int, least_share: float, ballot: Record) -> None:
    """Choose the forms with most votes for their size that have not been compared."""
    lead = 0.0
    for at in range(ballot.voted):
        lead = max(lead, ballot.votes[at])
    for level in range(len(segments)):
        masses, alive, least = segments[level].masses, segments[level].alive, least_share * lead
        for at in range(ballot.voted if len(alive) else 0):
            votes, form = ballot.votes[at], ballot.item[at] >> LEVEL_BITS
            if votes < least or ballot.taken[at] or ballot.item[at] & _LEVELS != level:
                continue
            if (ballot.chosen < most or votes > ballot.rank[most - 1]) and alive[form]:
                choose(ballot, ballot.item[at], votes * (0.6 + 0.4 * min(votes / masses[form], 1.0)), most)


@inner
def _scan(
    segments: tuple[Forms, ...],
    reader: Reader,
    lexicon: Lexicon,
    most: int,
    rows: Records,
    work: Record,
    ballot: Record,
    similarities: Doubles,
) -> None:
    """Choose the most similar of all forms that have not been compared."""
    columns = len(reader.columns)
    for level in range(len(segments)):
        forms = segments[level]
        for form in range(len(forms.alive)):
            if not forms.alive[form] or not in_block(forms.blocks, form, ballot):
                continue
            known = place(ballot, form << LEVEL_BITS | level, 0)
            if known < 0 or not ballot.taken[known]:
                load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, columns, rows[1])
                if align_rows(rows[0], rows[1], reader.columns, lexicon, work, similarities):
                    choose(ballot, form << LEVEL_BITS | level, row_similarity(reader.columns, similarities), most)


@inner
def _agreement(row: Record, columns: int) -> tuple[int, float]:
    """How many of an aligned row's words the input has as they are, and their weight."""
    count, weight = 0, 0.0
    for word in range(row.first[columns]):
        if SAME <= row.link[word] <= JOINED:
            count, weight = count + 1, weight + row.weight[word]
    return count, weight


@inner
def _search_row(
    segments: tuple[Forms, ...],
    reader: Reader,
    lexicon: Lexicon,
    request: Request,
    at: int,
    own: int,
    rows: Records,
    work: Record,
    both: Records,
    found: Rivals,
) -> None:
    query, row, ballot, effort, columns = rows[0], rows[1], both[0], request.effort[0], len(reader.columns)
    top, total, own_rows = top_weight(len(segments[0].alive)), 0, int(own >= 0)
    for forms in segments:
        total += len(forms.alive)
    clear(ballot)
    if own >= 0 and not request.only_seeds:
        ballot.taken[place(ballot, own << LEVEL_BITS, MOST_VOTED)] = True
    for bit in range(ballot.picked):
        # A word that the main segment lacks may have come with a later change.
        if query.rows[ballot.word[bit]] > own_rows or total > len(segments[0].alive):
            add_term(ballot, query.hash[ballot.word[bit]], ONE << u64(bit), 1.0)
    first = count = i64(found.offsets[at])
    typed, varied, best, best_item, sure = i64(ballot.terms), TYPED, 0.0, -1, False
    for tier in range(GIVEN, GIVEN + 1 if request.only_seeds else FURTHER + 1):
        ballot.chosen = 0
        if tier == FURTHER and (not request.further or count == first):
            break
        if tier in (GIVEN, FURTHER):
            width = request.seeds.shape[1]
            given = width if request.only_seeds else min(width, SEEDED_RIVALS)
            for seed in range(0 if tier == GIVEN else given, given if tier == GIVEN else width):
                if request.seeds[at, seed] >= 0:
                    choose(ballot, request.seeds[at, seed], np.inf, MOST_CHOSEN)
        if tier == TIED:
            if best < 0.5:
                continue
            forms = segments[best_item & _LEVELS]
            load_form(forms.starts, forms.tokens, forms.words, forms.chars, best_item >> LEVEL_BITS, columns, row)
            keys = _cell_keys(query, row, columns, 1.0, ballot)
            for level in range(len(segments)):
                forms = segments[level]
                if len(forms.alive):
                    vote_all(forms.by_key, forms.blocks, forms.alive, level, keys, ballot)
            _shortlist(segments, 4, 0.99, ballot)
        elif (tier == SCANNED and (request.exhaustive or total <= _ALL_COMPARED)) or (
            tier == FURTHER and request.exhaustive
        ):
            most = _ALL_COMPARED if tier == SCANNED else min(ballot.chosen + request.further, MOST_CHOSEN)
            _scan(segments, reader, lexicon, most, rows, work, ballot, found.similarities[count])
        elif tier in (TYPED, FURTHER) or (tier in (CORRECTED, LOOSE) and not sure):
            while varied < min(tier, LOOSE):
                varied += 1
                for forms in segments:
                    if len(forms.alive):
                        add_variants(query, forms, lexicon, effort, varied == LOOSE, own_rows, work, both)
            for level in range(len(segments)):
                if len(segments[level].alive):
                    _gather(tier, segments[level], level, query, columns, effort, typed, work, ballot)
            if tier == FURTHER:
                _shortlist(segments, min(ballot.chosen + request.further, MOST_CHOSEN), 0.0, ballot)
            else:
                most = (
                    effort.typed_rivals
                    if tier == TYPED
                    else effort.corrected_rivals
                    if tier == CORRECTED
                    else effort.loose_rivals
                )
                _shortlist(segments, most, effort.least_votes, ballot)
        for level in range(len(segments) if ballot.chosen else 0):
            forms = segments[level]
            for choice in range(ballot.chosen if len(forms.alive) else 0):
                if ballot.choice[choice] & _LEVELS == level:
                    prefetch(forms.tokens, forms.starts[(ballot.choice[choice] >> LEVEL_BITS) * columns])
            for choice in range(ballot.chosen if len(forms.alive) else 0):
                item = i64(ballot.choice[choice])
                known = place(ballot, item, MOST_VOTED)
                if item & _LEVELS != level or known < 0 or ballot.taken[known]:
                    continue
                ballot.taken[known] = True
                load_form(forms.starts, forms.tokens, forms.words, forms.chars, item >> LEVEL_BITS, columns, row)
                similarities = found.similarities[count]
                if not align_rows(query, row, reader.columns, lexicon, work, similarities):
                    continue
                if tier < FURTHER:
                    describe(query, row, reader.columns, similarities, top, own_rows, work, found.evidence[count])
                    similarity = row_similarity(reader.columns, similarities)
                    if similarity > best:
                        words, weight = _agreement(row, columns)
                        best, best_item = similarity, item
                        sure = similarity >= effort.sure and (similarity == 1 or (words >= 3 and weight >= 1.25 * top))
                    found.scored[at] += 1
                found.items[count] = item
                count += 1
    found.offsets[at + 1] = count


@kernel
def _search(
    segments: tuple[Forms, ...],
    reader: Reader,
    lexicon: Lexicon,
    request: Request,
    start: int,
    rows: Records,
    works: Records,
    both: Records,
    found: Rivals,
) -> tuple[int, int]:
    """Search until the rows or the room end. Gives how many are done, and the next one's column if it is too long."""
    query, work, columns = rows[0], works[0], len(reader.columns)
    for at in range(len(found.scored)):
        if found.offsets[at] + MOST_RIVALS + 2 * min(request.further, MOST_CHOSEN) > len(found.items):
            return at, -1
        found.scored[at], found.offsets[at + 1] = 0, found.offsets[at]
        if request.only_seeds and request.seeds[at, 0] < 0:
            continue
        column = read_row(reader, start + at, query)
        if column >= 0:
            return at, column
        add_traits(lexicon.entries, query, columns)
        own = start + at if request.own else -1
        if _prepare(query, reader, segments[0], own >= 0, both[0]):
            list_readings(query, columns, lexicon, work)
            mark_grams(query, columns, 0, work)
            _search_row(segments, reader, lexicon, request, at, own, rows, work, both, found)
            clear_grams(query, columns, 0, work)
    return len(found.scored), -1
