"""Searching for an input whose cells may end in half a word."""

from likewise_engine.knowledge.traits import WHOLE
from likewise_engine.retrieval.read_postings import add_key, in_block, vote_any
from likewise_engine.retrieval.shortlist import MOST_KEYS, add_term, add_votes, choose_alias, mask_of, vote, worth_of
from likewise_engine.runtime.arrays import Hash, Record, Smalls
from likewise_engine.runtime.intrinsics import ZERO, extend, i64
from likewise_engine.runtime.jit import inner
from likewise_engine.segments.forms import WORD_SHIFT, Forms, entity_of
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.terms import LONGEST_PREFIX, pair_key, prefix_key
from likewise_engine.tables.postings import find, item
from likewise_engine.text.tokenise import length

_MOST_SINGLE = 12
"""So many completions, the commonest, are searched for by themselves; the others only beside another word."""
_MOST_READ = 4_000
_MOST_SAMPLED, _ENOUGH_IN_COLUMN = 40_000, 24
"""Postings do not say in which column a word is. So many are read in all to find out, or until so many have it."""
_ABOVE_VOTES = 1000.0
_ANCHORS = 2
_BUDGET = 500


@inner
def _starts_with(chars: Smalls, known: Record, query: Record, word: int) -> bool:
    at, size = 0, length(query, word)
    while at < min(size, known.size) and chars[known.start + at] == query.chars[query.start[word] + at]:
        at += 1
    return at == size


@inner
def _last_word(query: Record, column: int) -> int:
    word = i64(query.first[column + 1]) - 1
    return word if word >= query.first[column] and not query.traits[word] & WHOLE else -1


@inner
def _sample(
    forms: Forms, level: int, number: int, column: int, columns: int, most: int, mask: Hash, shortlist: Record
) -> tuple[int, int]:
    """Read up to `most` of a word's forms, which are in no order, and vote for those that have it in the column.

    Gives how many were read, and how many of them have it there.
    """
    start, stop = find(forms.by_key, forms.words[number].hash)
    read = own = 0
    while read < min(stop - start, most) and own < _ENOUGH_IN_COLUMN:
        form, read = item(forms.by_key, start + read), read + 1
        # An input that stands for several columns may be completed in any of them.
        first, end = (0, columns) if shortlist.joining else (column, column + 1)
        for token in range(i64(forms.starts[form * columns + first]), i64(forms.starts[form * columns + end])):
            if i64(forms.tokens[token] >> WORD_SHIFT) == number:
                own += 1
                if mask and in_block(forms.blocks, level, form, shortlist):
                    vote(shortlist, form << LEVEL_BITS | level, mask, worth_of(shortlist, mask), 0.9)
                break
    return read, own


@inner
def gather_completions(forms: Forms, level: int, query: Record, columns: int, shortlist: Record) -> None:
    """Vote for the forms that have a completion in its column, and with one of the input's most telling words."""
    for column in range(columns):
        word = _last_word(query, column)
        mask = mask_of(query, shortlist, word, word + 1) if word >= 0 else ZERO
        if not mask:
            continue
        text, found, keys, unread = ZERO, 0, 0, _MOST_SAMPLED
        for at in range(query.start[word], query.start[word] + min(length(query, word), LONGEST_PREFIX)):
            text = extend(text, query.chars[at])
        start, stop = find(forms.by_spelling, prefix_key(text))
        for posting in range(start, min(stop, start + _MOST_READ)):
            number = i64(item(forms.by_spelling, posting))
            known = forms.words[number]
            if not _starts_with(forms.chars, known, query, word):
                continue
            most, voting = max(unread // 8, _ENOUGH_IN_COLUMN), mask if found < _MOST_SINGLE else ZERO
            read, own = _sample(forms, level, number, column, columns, most, voting, shortlist)
            unread -= read
            if not own:
                continue
            found, anchors = found + 1, 0
            if found <= _MOST_SINGLE and 2 * own >= read:
                add_term(shortlist, known.hash, mask, 0.9)
            for at in range(shortlist.terms if keys + _ANCHORS <= MOST_KEYS else 0):
                if not shortlist.term_mask[at] & mask and anchors < _ANCHORS:
                    keys = add_key(
                        shortlist, keys, pair_key(shortlist.term[at], known.hash), shortlist.term_mask[at] | mask, 0.9
                    )
                    anchors += 1
        vote_any(forms.by_key, forms.blocks, level, keys, _BUDGET, True, 0.0, shortlist)


@inner
def choose_completed(forms: Forms, level: int, query: Record, columns: int, most: int, shortlist: Record) -> None:
    """Add a half word's vote to the forms that complete it in its column, and choose up to `most` of those.

    They have places of their own, since a form that has the word in another column gets as many votes.
    """
    for at in range(min(shortlist.voted, _MOST_READ)):
        form, completed = shortlist.item[at] >> LEVEL_BITS, 0
        if shortlist.item[at] & LEVEL_MASK != level or shortlist.taken[at] or not forms.alive[form]:
            continue
        for column in range(columns):
            word, cell = _last_word(query, column), form * columns + column
            for token in range(i64(forms.starts[cell]), i64(forms.starts[cell + 1]) if word >= 0 else 0):
                if _starts_with(forms.chars, forms.words[forms.tokens[token] >> WORD_SHIFT], query, word):
                    mask = mask_of(query, shortlist, word, word + 1)
                    add_votes(shortlist, at, mask, worth_of(shortlist, mask), 0.9)
                    completed += 1
                    break
        if completed and shortlist.chosen <= most:
            rank = _ABOVE_VOTES * completed + shortlist.votes[at]
            choose_alias(shortlist, shortlist.item[at], rank, most, entity_of(forms.entities, form), 1)
