"""The tiers of a search. Each fills the shortlist; the later, costlier ones run only while there is doubt."""

from likewise_engine.knowledge.traits import NUMERIC
from likewise_engine.retrieval.corrections import add_variants
from likewise_engine.retrieval.coverage import choose_covered
from likewise_engine.retrieval.prefixes import choose_completed, gather_completions
from likewise_engine.retrieval.read_postings import add_key, in_block, pair_keys, vote_all, vote_any
from likewise_engine.retrieval.shortlist import MOST_CHOSEN, choose_alias, is_taken, mask_of
from likewise_engine.retrieval.spoken import holds_foreign, spoken_keys
from likewise_engine.runtime.arrays import Doubles, Hash, Hashes, Ids, Record, Records
from likewise_engine.runtime.intrinsics import ONE, ZERO, i64, join, lowest_bit, prefetch, u64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.segments.forms import Forms, entity_of, load_compared
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.terms import KEY_WORDS, cell_key, top_weight, value_key
from likewise_engine.similarity.align import align_rows, row_similarity
from likewise_engine.tables.postings import find
from likewise_engine.text.lexicon import Lexicon
from likewise_engine.text.tokenise import NO_VALUE, joined, length

GIVEN, TYPED, CORRECTED, LOOSE, SCANNED, TIED, FURTHER = range(7)
"""Forms named by the caller; equal cells and pairs of words as typed; pairs with corrections; single and resembling
words; every form; forms that could tie with the best; and more forms for a `limit` above 1."""

_MOST_COMMON = 24
_MOST_ALIASES = 3
_MOST_COMPLETED = 8
_SHORT = 8
_LEAST_SHARE = 0.12


@inner
def _cell_keys(query: Record, row: Record, columns: int, shortlist: Record) -> int:
    """The keys of a row's cells in the columns that the input fills."""
    count = 0
    for column in range(columns):
        filled = query.first[column] < query.first[column + 1] and not query.state[column] & NO_VALUE
        if filled and row.first[column] < row.first[column + 1]:
            mask = mask_of(query, shortlist, query.first[column], query.first[column + 1])
            count = add_key(shortlist, count, cell_key(row, column), mask, 1.0)
    return count


@inner
def _single_keys(query: Record, columns: int, shortlist: Record) -> int:
    """The keys of every term, of each cell, and of a short cell as an acronym."""
    count = _cell_keys(query, query, columns, shortlist)
    for at in range(shortlist.terms):
        count = add_key(shortlist, count, shortlist.term[at], shortlist.term_mask[at], shortlist.term_trust[at])
    for column in range(columns):
        first, stop = query.first[column], query.first[column + 1]
        mask = mask_of(query, shortlist, first, stop) if 0 < stop - first <= _SHORT else ZERO
        if mask and query.start[stop] - query.start[first] <= _SHORT:
            count = add_key(shortlist, count, joined(query, first, stop), mask, 1.0 if stop - first == 1 else 0.7)
        # Among many rows that have a word, those that have nothing else are the nearest.
        for at in range(shortlist.terms if stop - first == 1 else 0):
            if shortlist.term_mask[at] == mask:
                count = add_key(shortlist, count, value_key(shortlist.term[at], column), mask, shortlist.term_trust[at])
    return count


@inlined
def choose_alike(
    segments: tuple[Forms, ...],
    query: Record,
    row: Record,
    settings: Records,
    most: int,
    entity: Hash,
    shortlist: Record,
) -> None:
    """Choose forms of other entities that have a row's cells in all columns that the input fills."""
    keys = _cell_keys(query, row, len(settings), shortlist)
    for column in range(len(settings) if shortlist.joining else 0):
        part = i64(settings[column].then) if query.first[column] < query.first[column + 1] else -1
        while part >= 0:
            if row.first[part] < row.first[part + 1]:
                keys = add_key(shortlist, keys, cell_key(row, part), ZERO, 1.0)
            part = i64(settings[part].then)
    for level in range(len(segments)):
        if len(segments[level].alive):
            vote_all(segments[level], level, keys, most, True, entity, shortlist)


@inlined
def choose_siblings(
    segments: tuple[Forms, ...], query: Record, row: Record, columns: int, most: int, entity: Hash, shortlist: Record
) -> None:
    """Choose forms of other entities that have all the words that a row shares with the input, if those are several."""
    keys = 0
    for bit in range(min(shortlist.originals, _SHORT)):
        text, word = query.hash[shortlist.word[bit]], 0
        while word < row.first[columns] and row.hash[word] != text:
            word += 1
        if word < row.first[columns]:
            keys = add_key(shortlist, keys, text, ONE << u64(bit), 1.0)
    for level in range(len(segments) if keys >= 3 else 0):
        if len(segments[level].alive):
            vote_all(segments[level], level, keys, most, True, entity, shortlist)


@inner
def _meant_keys(query: Record, by_key: Ids, columns: int, shortlist: Record) -> int:
    """For each cell, with its unknown words corrected: its key if a row has that cell, else its words' keys."""
    count = 0
    for column in range(columns):
        first, text, cell_mask = count, ZERO, ZERO
        for word in range(query.first[column], query.first[column + 1]):
            mask, meant, size = mask_of(query, shortlist, word, word + 1), query.hash[word], length(query, word)
            if mask and shortlist.meant[lowest_bit(mask)]:
                meant, size = shortlist.meant[lowest_bit(mask)], shortlist.meant_size[lowest_bit(mask)]
            text, cell_mask = join(text, meant, size), cell_mask | mask
            if mask and (query.rows[word] or meant != query.hash[word]):
                count = add_key(shortlist, count, meant, mask, 1.0)
        start, stop = find(by_key, value_key(text, column))
        if start < stop and cell_mask:
            count = add_key(shortlist, first, value_key(text, column), cell_mask, 1.0)
    return count


@inner
def _gather_common(forms: Forms, level: int, query: Record, columns: int, shortlist: Record) -> None:
    """Words whose lists are too long to read one by one may be rare together."""
    keys = _meant_keys(query, forms.by_key, columns, shortlist)
    if vote_all(forms, level, keys, _MOST_COMMON, False, ZERO, shortlist):
        return
    # One cell or word may be wrong, so each is left out in turn.
    for left_out in range(keys if 2 < keys <= _SHORT else 0):
        _meant_keys(query, forms.by_key, columns, shortlist)
        add_key(shortlist, left_out, shortlist.keys[keys - 1], shortlist.key_mask[keys - 1], 1.0)
        vote_all(forms, level, keys - 1, _MOST_COMMON, False, ZERO, shortlist)
    for most in (4, 2):
        keys = 0
        for at in range(min(shortlist.typed, most)):
            keys = add_key(shortlist, keys, shortlist.term[at], shortlist.term_mask[at], 1.0)
        if keys < 2 or vote_all(forms, level, keys, _MOST_COMMON, False, ZERO, shortlist) or keys == 2:
            break


@inlined
def _gather(
    tier: int,
    forms: Forms,
    level: int,
    share: float,
    query: Record,
    columns: int,
    facts: Hashes,
    effort: Record,
    work: Record,
    shortlist: Record,
) -> None:
    """A segment gets its `share` of the budgets, or it would vote by keys that are too common in the whole index."""
    if tier < LOOSE:
        terms = shortlist.paired if tier == TYPED else min(shortlist.terms, effort.paired_terms)
        budget = int(effort.pair_budget * share * (1 if tier == TYPED else 3))
        keys = pair_keys(shortlist, 0 if tier == TYPED or shortlist.unread else shortlist.paired, terms, effort.anchors)
        shortlist.unread += vote_any(
            forms.by_key, forms.blocks, level, keys, budget, False, effort.least_reach, shortlist
        )
        return
    budget, rows = int(effort.word_budget * (3 if tier == FURTHER else share)), 0
    left_out = vote_any(
        forms.by_key, forms.blocks, level, _single_keys(query, columns, shortlist), budget, True, 0.0, shortlist
    )
    if tier == LOOSE and holds_foreign(forms.by_spelling):
        vote_any(
            forms.by_key,
            forms.blocks,
            level,
            spoken_keys(query, columns, facts, work, shortlist),
            _MOST_COMMON,
            True,
            0.0,
            shortlist,
        )
    for at in range(min(shortlist.typed, 2)):
        rows += query.rows[shortlist.word[lowest_bit(shortlist.term_mask[at])]]
    if left_out and (rows > effort.word_budget or shortlist.typed < 2 or level):
        _gather_common(forms, level, query, columns, shortlist)


@inlined
def _draw_rivals(
    segments: tuple[Forms, ...], more: int, least_share: float, least_worth: float, aliases: int, shortlist: Record
) -> None:
    """Choose the forms with most votes for their size that have not been compared."""
    lead, worth, most = shortlist.lead, 0.0, min(shortlist.chosen + more, MOST_CHOSEN)
    # In a long text, few words agree even with the right row.
    for bit in range(shortlist.originals if shortlist.originals <= 3 * KEY_WORDS else 0):
        worth += shortlist.worth[bit]
    least = max(least_share * lead, min(least_worth * worth, lead))
    if lead < least_worth * worth:
        most = min(most, shortlist.chosen + 2)
    for level in range(len(segments)):
        forms = segments[level]
        masses, alive, entities, starts = forms.masses, forms.alive, forms.entities, forms.starts
        for at in range(min(shortlist.voted, _MOST_COMMON) if len(alive) else 0):
            if shortlist.votes[at] >= least:
                form = shortlist.item[at] >> LEVEL_BITS
                prefetch(masses, form)
                prefetch(alive, form)
                prefetch(starts, form * (len(starts) // len(alive)))
        for at in range(shortlist.voted if len(alive) else 0):
            votes, form = shortlist.votes[at], shortlist.item[at] >> LEVEL_BITS
            if votes < least or shortlist.taken[at] or shortlist.item[at] & LEVEL_MASK != level:
                continue
            if (shortlist.chosen < most or votes > shortlist.rank[most - 1]) and alive[form]:
                rank = votes * (0.6 + 0.4 * min(votes / masses[form], 1.0))
                choose_alias(shortlist, shortlist.item[at], rank, most, entity_of(entities, form), aliases)


@inlined
def pairs_suffice(tier: int, query: Record, columns: int, forms: Forms, effort: Record, shortlist: Record) -> bool:
    """Whether the row that was meant, if there is one, must be filed under a pair of the input's telling words."""
    top, weight, words = top_weight(len(forms.alive)), 0.0, 0
    enough = effort.enough_as_typed if tier == CORRECTED else effort.enough
    for bit in range(min(shortlist.originals, KEY_WORDS)):
        word = shortlist.word[bit]
        if tier == CORRECTED and query.rows[word] < effort.doubted_rows and not query.traits[word] & NUMERIC:
            return False
        if query.rows[word] > shortlist.own_rows or shortlist.meant[bit]:
            weight, words = weight + min(shortlist.worth[bit], 0.6 * top), words + 1
    short = max(query.first[columns], len(forms.tokens) / max(len(forms.alive), 1)) <= KEY_WORDS + 3
    return bool(short and columns >= 3 and words >= 4 and weight >= enough * top)


@inlined
def choose_by_votes(
    tier: int,
    segments: tuple[Forms, ...],
    query: Record,
    columns: int,
    lexicon: Lexicon,
    effort: Record,
    further: int,
    work: Record,
    shortlists: Records,
) -> None:
    shortlist = shortlists[0]
    while shortlist.varied < min(tier, LOOSE):
        shortlist.varied += 1
        for level in range(len(segments)):
            forms, shortlist.vocabulary = segments[level], shortlist.vocabulary & ~LEVEL_MASK | level
            if len(forms.alive):
                add_variants(query, columns, forms, lexicon, effort, shortlist.varied == LOOSE, work, shortlists)
    for level in range(len(segments)):
        forms = segments[level]
        if not len(forms.alive):
            continue
        if work.prefix and tier == CORRECTED:
            gather_completions(forms, level, query, columns, shortlist)
        share = min(max(2 * len(forms.alive) / len(segments[0].alive), _LEAST_SHARE), 1.0)
        _gather(tier, forms, level, share, query, columns, lexicon.facts, effort, work, shortlist)
        if work.prefix and tier >= LOOSE:
            choose_completed(forms, level, query, columns, further if tier == FURTHER else _MOST_COMPLETED, shortlist)
    if tier == FURTHER:
        _draw_rivals(segments, further, 0.0, 0.0, 1, shortlist)
    elif tier == LOOSE:
        _draw_rivals(segments, effort.loose_rivals, effort.loose_votes, effort.loose_worth, _MOST_ALIASES, shortlist)
        if effort.covered_rivals:
            choose_covered(segments, query, columns, effort.covered_rivals, shortlists)
    else:
        rivals = effort.typed_rivals if tier == TYPED else effort.corrected_rivals
        _draw_rivals(segments, rivals, effort.least_votes, effort.least_worth, _MOST_ALIASES, shortlist)


@inner
def choose_of_all(
    segments: tuple[Forms, ...],
    settings: Records,
    lexicon: Lexicon,
    more: int,
    rows: Records,
    work: Record,
    shortlist: Record,
    similarities: Doubles,
) -> None:
    """Choose the most similar of all forms that have not been compared."""
    most = min(shortlist.chosen + more, MOST_CHOSEN)
    for level in range(len(segments)):
        forms = segments[level]
        for form in range(len(forms.alive)):
            if not forms.alive[form] or not in_block(forms.blocks, level, form, shortlist):
                continue
            if not is_taken(shortlist, form << LEVEL_BITS | level):
                load_compared(forms, form, settings, shortlist.joining, rows[1])
                if align_rows(rows[0], rows[1], settings, lexicon, work, similarities):
                    rank, entity = row_similarity(settings, similarities), entity_of(forms.entities, form)
                    choose_alias(shortlist, form << LEVEL_BITS | level, rank, most, entity, 1)
