"""Getting an input row ready for a search."""

from likewise_engine.knowledge.facts import prefetch_traits
from likewise_engine.retrieval.shortlist import MOST_PICKED, add_term
from likewise_engine.runtime.arrays import Record
from likewise_engine.runtime.intrinsics import ONE, u64
from likewise_engine.runtime.jit import inlined
from likewise_engine.segments.forms import Forms, find_word
from likewise_engine.segments.terms import KEY_WORDS, pick_words, top_weight, word_weight, worth_pairing
from likewise_engine.tables.postings import prepare
from likewise_engine.text.lexicon import Lexicon, add_traits, mark_placeholders
from likewise_engine.text.read_rows import NOT_COMPARED, Reader
from likewise_engine.text.tokenise import NO_VALUE, length

_SPARE_BITS = 16
"""For the halves of words that turn out to be two."""


@inlined
def can_match(query: Record, reader: Reader, shortlist: Record) -> bool:
    """Note the values of the exact columns. A blank one matches nothing, and nor does a row with no value."""
    shortlist.blocked = exact = fuzzy = filled = telling = 0
    for column in range(len(reader.columns)):
        blank, compared = query.first[column] == query.first[column + 1], reader.positions[column] != NOT_COMPARED
        if compared and reader.columns[column].exact:
            if blank:
                return False
            shortlist.block[shortlist.blocked, 0] = exact
            shortlist.block[shortlist.blocked, 1] = query.hash[query.first[column]] & u64(0xFFFFFFFF)
            shortlist.blocked += 1
        elif compared:
            fuzzy, filled = fuzzy + 1, filled + (not blank)
            telling += not blank and not query.state[column] & NO_VALUE
        exact += reader.columns[column].exact
    if fuzzy and not (telling if shortlist.own_rows else filled + shortlist.blocked):
        return False
    if not telling:
        # With nothing else to go by, Unknown is looked up like any value: dimensions have such a member.
        for column in range(len(reader.columns)):
            query.state[column] &= 0xFF ^ NO_VALUE
    return True


@inlined
def weigh_words(query: Record, columns: int, main: Forms, lexicon: Lexicon) -> None:
    prepare(main.by_spelling, query.hash, query.first[columns])
    mark_placeholders(lexicon.entries, query, columns)
    for word in range(query.first[columns]):
        number = find_word(main.by_spelling, main.words, query.hash[word])
        if number >= 0:
            query.rows[word], query.weight[word] = main.words[number].rows, main.words[number].weight
            query.traits[word] = main.words[number].traits
        else:
            prefetch_traits(lexicon.facts, query.hash[word])
            query.rows[word] = 0
    top = top_weight(len(main.alive))
    for word in range(query.first[columns]):
        if not query.rows[word]:
            add_traits(lexicon, query, word)
            query.weight[word] = word_weight(top, 0, query.traits[word], length(query, word))


@inlined
def pick_terms(query: Record, columns: int, segments: tuple[Forms, ...], shortlist: Record) -> None:
    """Pick the words to search by, and make terms of the ones that the index has."""
    shortlist.picked = shortlist.originals = pick_words(
        query, columns, MOST_PICKED - _SPARE_BITS, shortlist.word, shortlist.worth
    )
    shortlist.terms = shortlist.paired = 0
    paired = worth_pairing(query, shortlist.word, shortlist.picked)
    for bit in range(shortlist.picked):
        text, known = query.hash[shortlist.word[bit]], query.rows[shortlist.word[bit]] > shortlist.own_rows
        shortlist.meant[bit] = 0
        for level in range(1, len(segments)):
            if not known and len(segments[level].alive):
                known = find_word(segments[level].by_spelling, segments[level].words, text) >= 0
        if known:
            add_term(shortlist, text, ONE << u64(bit), 1.0)
            shortlist.paired += bit < paired and shortlist.paired <= KEY_WORDS
    shortlist.typed = shortlist.terms
