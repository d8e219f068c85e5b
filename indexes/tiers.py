"""The tiers of a search. Each fills the ballot's shortlist; the later, costlier ones run only while there is doubt."""

from indexes.align import align_rows, row_similarity
from indexes.ballot import MOST_CHOSEN, choose, place
from indexes.bits import ZERO
from indexes.forms import Forms, load_form
from indexes.jit import Doubles, Record, Records, inner
from indexes.lexicon import Lexicon
from indexes.retrieve import LEVEL_BITS, LEVEL_MASK, add_key, in_block, pair_keys, vote_all, vote_any
from indexes.terms import KEY_WORDS, cell_key, value_key
from indexes.variants import add_variants, mask_of
from indexes.words import joined

GIVEN, TYPED, CORRECTED, LOOSE, SCANNED, TIED, FURTHER = range(7)
"""Forms named by the caller; equal cells and pairs of words as typed; pairs with corrections; single and resembling
words; every form; forms that could tie with the best; and more forms for a `limit` above 1."""

_MOST_TIED = 6
_SHORT = 8


@inner
def _cell_keys(query: Record, row: Record, columns: int, ballot: Record) -> int:
    """The keys of a row's cells in the columns that the input fills."""
    count = 0
    for column in range(columns):
        if query.first[column] < query.first[column + 1] and row.first[column] < row.first[column + 1]:
            mask = mask_of(query, ballot, query.first[column], query.first[column + 1])
            count = add_key(ballot, count, cell_key(row, column), mask, 1.0)
    return count


@inner
def _single_keys(query: Record, columns: int, ballot: Record) -> int:
    """The keys of every term, of each cell, and of a short cell as an acronym."""
    count = _cell_keys(query, query, columns, ballot)
    for at in range(ballot.terms):
        count = add_key(ballot, count, ballot.term[at], ballot.term_mask[at], ballot.term_trust[at])
    for column in range(columns):
        first, stop = query.first[column], query.first[column + 1]
        mask = mask_of(query, ballot, first, stop) if 0 < stop - first <= _SHORT else ZERO
        if mask and query.start[stop] - query.start[first] <= _SHORT:
            count = add_key(ballot, count, joined(query, first, stop), mask, 1.0 if stop - first == 1 else 0.7)
        # Among many rows that have a word, those that have nothing else are the nearest.
        for at in range(ballot.terms if stop - first == 1 else 0):
            if ballot.term_mask[at] == mask:
                count = add_key(ballot, count, value_key(ballot.term[at], column), mask, ballot.term_trust[at])
    return count


@inner
def choose_alike(segments: tuple[Forms, ...], query: Record, row: Record, columns: int, ballot: Record) -> None:
    """Choose forms that have a row's cells in all columns that the input fills, however common those are."""
    keys = _cell_keys(query, row, columns, ballot)
    for level in range(len(segments)):
        forms = segments[level]
        if len(forms.alive):
            vote_all(forms.by_key, forms.blocks, forms.alive, level, keys, _MOST_TIED, ballot)


@inner
def _gather(tier: int, forms: Forms, level: int, query: Record, columns: int, effort: Record, ballot: Record) -> None:
    if tier < LOOSE:
        terms = min(ballot.typed, KEY_WORDS + 1) if tier == TYPED else min(ballot.terms, effort.paired_terms)
        budget = effort.pair_budget * (1 if tier == TYPED else 3)
        vote_any(forms.by_key, forms.blocks, level, pair_keys(ballot, terms), budget, False, ballot)
        return
    budget = effort.word_budget * (3 if tier == FURTHER else 1)
    left_out = vote_any(forms.by_key, forms.blocks, level, _single_keys(query, columns, ballot), budget, True, ballot)
    # Words that are common one by one may be rare together.
    for most in (4, 2):
        keys = 0
        for at in range(min(ballot.typed, most) if left_out and ballot.typed >= 2 else 0):
            keys = add_key(ballot, keys, ballot.term[at], ballot.term_mask[at], 1.0)
        if vote_all(forms.by_key, forms.blocks, forms.alive, level, keys, 0, ballot) or ballot.typed <= 2:
            break


@inner
def _shortlist(segments: tuple[Forms, ...], more: int, least_share: float, ballot: Record) -> None:
    """Choose the forms with most votes for their size that have not been compared."""
    lead, most = 0.0, min(ballot.chosen + more, MOST_CHOSEN)
    for at in range(ballot.voted):
        lead = max(lead, ballot.votes[at])
    for level in range(len(segments)):
        masses, alive, least = segments[level].masses, segments[level].alive, least_share * lead
        for at in range(ballot.voted if len(alive) else 0):
            votes, form = ballot.votes[at], ballot.item[at] >> LEVEL_BITS
            if votes < least or ballot.taken[at] or ballot.item[at] & LEVEL_MASK != level:
                continue
            if (ballot.chosen < most or votes > ballot.rank[most - 1]) and alive[form]:
                choose(ballot, ballot.item[at], votes * (0.6 + 0.4 * min(votes / masses[form], 1.0)), most)


@inner
def choose_by_votes(
    tier: int,
    segments: tuple[Forms, ...],
    query: Record,
    columns: int,
    lexicon: Lexicon,
    effort: Record,
    further: int,
    work: Record,
    ballots: Records,
) -> None:
    ballot = ballots[0]
    while ballot.varied < min(tier, LOOSE):
        ballot.varied += 1
        for forms in segments:
            if len(forms.alive):
                add_variants(query, forms, lexicon, effort, ballot.varied == LOOSE, work, ballots)
    for level in range(len(segments)):
        if len(segments[level].alive):
            _gather(tier, segments[level], level, query, columns, effort, ballot)
    rivals = effort.typed_rivals, effort.corrected_rivals, effort.loose_rivals
    more, least_share = (further, 0.0) if tier == FURTHER else (rivals[tier - TYPED], effort.least_votes)
    _shortlist(segments, more, least_share, ballot)


@inner
def choose_of_all(
    segments: tuple[Forms, ...],
    settings: Records,
    lexicon: Lexicon,
    more: int,
    rows: Records,
    work: Record,
    ballot: Record,
    similarities: Doubles,
) -> None:
    """Choose the most similar of all forms that have not been compared."""
    most = min(ballot.chosen + more, MOST_CHOSEN)
    for level in range(len(segments)):
        forms = segments[level]
        for form in range(len(forms.alive)):
            if not forms.alive[form] or not in_block(forms.blocks, form, ballot):
                continue
            known = place(ballot, form << LEVEL_BITS | level, 0)
            if known < 0 or not ballot.taken[known]:
                load_form(forms.starts, forms.tokens, forms.words, forms.chars, form, len(settings), rows[1])
                if align_rows(rows[0], rows[1], settings, lexicon, work, similarities):
                    choose(ballot, form << LEVEL_BITS | level, row_similarity(settings, similarities), most)
