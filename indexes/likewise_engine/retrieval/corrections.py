"""The terms to search by: an input's words as typed, and the reference's words that they may have meant."""

import math

from likewise_engine.retrieval.shortlist import MOST_TERMS, MOST_VOTED, choose, clear, place
from likewise_engine.runtime.arrays import Hash, Ids, Record, Records, Smalls
from likewise_engine.runtime.intrinsics import ONE, ZERO, extend, i64, prefetch, u64
from likewise_engine.runtime.jit import inner
from likewise_engine.segments.forms import Forms, find_word
from likewise_engine.segments.terms import gram_keys, near_keys
from likewise_engine.similarity.word_runs import FIRST, LINK, STOP
from likewise_engine.tables.postings import find, item, prepare
from likewise_engine.text.edit_distance import distance, likeness
from likewise_engine.text.lexicon import ACRONYM, JOINED, PHRASE_WORDS, Lexicon, find_entry
from likewise_engine.text.tokenise import LINKED, NUMERIC, WHOLE, joined, length

_LONGEST_SPLIT = 32


@inner
def add_term(ballot: Record, text: Hash, mask: Hash, trust: float) -> None:
    at = 0
    while at < ballot.terms and ballot.term[at] != text:
        at += 1
    if at == ballot.terms and at < MOST_TERMS and mask:
        ballot.term[at], ballot.term_mask[at], ballot.term_trust[at], ballot.terms = text, mask, trust, at + 1


@inner
def mask_of(query: Record, ballot: Record, first: int, stop: int) -> Hash:
    """The bits of those among these words that were picked."""
    mask = ZERO
    for word in range(first, stop):
        for bit in range(ballot.picked):
            if query.hash[ballot.word[bit]] == query.hash[word]:
                mask |= ONE << u64(bit)
    return mask


@inner
def _add_known(
    by_spelling: Ids, words: Records, ballot: Record, text: Hash, mask: Hash, trust: float, worth: float
) -> None:
    """Add a word if the vocabulary has it. It counts for no more than its own weight."""
    number = find_word(by_spelling, words, text)
    if number >= 0:
        add_term(ballot, text, mask, trust * min(words[number].weight / worth, 1.0))


@inner
def add_corrections(
    query: Record, bit: int, by_spelling: Ids, words: Records, chars: Smalls, most: int, work: Record, ballots: Records
) -> int:
    """Add the likeliest words that are a slip or two from a picked one. Gives how many there were."""
    ballot, near = ballots[0], ballots[1]
    word = ballot.word[bit]
    start, end = query.start[word], query.start[word + 1]
    keys = near_keys(query.chars, start, end, query.hash[word], near.keys)
    prepare(by_spelling, near.keys, keys)
    clear(near)
    for key in range(keys):
        first, stop = find(by_spelling, near.keys[key])
        # The commonest words come first.
        for at in range(first, min(stop, first + 2 * most)):
            place(near, item(by_spelling, at), MOST_VOTED)
            prefetch(words, item(by_spelling, at))
    for at in range(near.voted):
        known = words[near.item[at]]
        best_case = math.log(known.rows + 1) - 5
        if known.hash != query.hash[word] and (near.chosen < most or best_case > near.rank[most - 1]):
            edits = distance(query.chars, start, end, chars, known.start, known.start + known.size, work)
            if likeness(edits, max(end - start, known.size)) >= 0.5:
                choose(near, near.item[at], best_case - 5 * (edits - 1), most)
    for at in range(near.chosen):
        known = words[near.choice[at]]
        trust = 0.9 if near.rank[at] > math.log(known.rows + 1) - 6 else 0.7
        add_term(ballot, known.hash, ONE << u64(bit), trust * min(known.weight / query.weight[word], 1.0))
    if near.chosen and not query.rows[word] and not ballot.meant[bit]:
        ballot.meant[bit], ballot.meant_size[bit] = words[near.choice[0]].hash, words[near.choice[0]].size
    return i64(near.chosen)


@inner
def add_resembling(
    query: Record, bit: int, by_spelling: Ids, words: Records, most: int, budget: int, ballots: Records
) -> None:
    """Add the words that share most q-grams with a picked one: far misspellings, parts of it and longer forms."""
    ballot, near = ballots[0], ballots[1]
    word = ballot.word[bit]
    keys = gram_keys(query.chars, query.start[word], query.start[word + 1], near.keys)
    prepare(by_spelling, near.keys, keys)
    clear(near)
    for key in range(keys):
        first, stop = find(by_spelling, near.keys[key])
        stop = min(stop, first + budget // (keys - key))
        budget -= stop - first
        for at in range(first, stop):
            near.votes[place(near, item(by_spelling, at), MOST_VOTED)] += 1
    for at in range(near.voted):
        shared = near.votes[at]
        if shared >= 2 or keys <= 4:
            known = words[near.item[at]]
            overlap = 1.4 * shared / (keys + known.size) + 0.3 * shared / max(min(keys, known.size), 4)
            if overlap >= 0.3 and known.hash != query.hash[word]:
                choose(near, near.item[at], overlap, most)
    for at in range(near.chosen):
        known = words[near.choice[at]]
        add_term(
            ballot, known.hash, ONE << u64(bit), min(near.rank[at], 0.9) * min(known.weight / query.weight[word], 1.0)
        )


@inner
def add_splits(query: Record, bit: int, by_spelling: Ids, words: Records, ballot: Record, spare: Record) -> None:
    """Add the two words that a picked one is made of, with or without a stray letter in place of the space."""
    word = ballot.word[bit]
    start, end = i64(query.start[word]), i64(query.start[word + 1])
    if not 5 <= end - start <= _LONGEST_SPLIT:
        return
    head = ZERO
    for at in range(start, end):
        head, tail = extend(head, query.chars[at]), ZERO
        for letter in range(at + 1, end):
            tail = extend(tail, query.chars[letter])
        spare.keys[2 * (at - start)], spare.keys[2 * (at - start) + 1] = head, tail
    prepare(by_spelling, spare.keys, 2 * (end - start))
    for cut in range(1, end - start - 2):
        left = find_word(by_spelling, words, spare.keys[2 * cut])
        for skipped in range(2 if left >= 0 else 0):
            right = find_word(by_spelling, words, spare.keys[2 * (cut + skipped) + 1])
            if right >= 0 and min(words[left].size, words[right].size) >= 2 + skipped:
                # The halves get bits of their own, so that they can form a pair and both vote.
                for half in (left, right):
                    if ballot.picked < len(ballot.word):
                        new = ballot.picked
                        ballot.word[new], ballot.worth[new], ballot.picked = word, 0.6 * words[half].weight, new + 1
                        add_term(ballot, words[half].hash, ONE << u64(new), 1.0)
                break


@inner
def add_readings(query: Record, forms: Forms, lexicon: Lexicon, acronyms: bool, work: Record, ballot: Record) -> None:
    """Add the joins, synonyms, nicknames and acronyms of the input's words that the vocabulary has."""
    done = -1
    for at in range(min(work.readings, 4 * MOST_TERMS)):
        first, stop, link = work.words[at, FIRST], work.words[at, STOP], work.words[at, LINK]
        if link < JOINED or (link == ACRONYM and (not acronyms or stop - first < 3)):
            continue
        if link in (JOINED, ACRONYM):
            if find_word(forms.by_spelling, forms.words, work.text[at]) >= 0:
                add_term(ballot, work.text[at], mask_of(query, ballot, first, stop), 0.9 if link == JOINED else 0.5)
        elif at > done:
            entry, mask = find_entry(lexicon.entries, joined(query, first, stop)), mask_of(query, ballot, first, stop)
            done = at + entry.stop - entry.first - 1
            for other in range(entry.first, entry.stop):
                equivalent = lexicon.equivalents[other]
                for part in range(min(equivalent.size, PHRASE_WORDS)):
                    _add_known(
                        forms.by_spelling, forms.words, ballot, equivalent.words[part], mask, 0.85, query.weight[first]
                    )


@inner
def add_variants(
    query: Record,
    forms: Forms,
    lexicon: Lexicon,
    effort: Record,
    far: bool,
    work: Record,
    ballots: Records,
) -> None:
    """Add what the most salient words may have meant. `far` looks further, and at words that the reference knows."""
    ballot = ballots[0]
    for known in (False, True):
        for bit in range(min(ballot.originals, effort.varied_words)):
            word = ballot.word[bit]
            traits = query.traits[word]
            if traits & WHOLE or known != (query.rows[word] > ballot.own_rows) or length(query, word) < 2:
                continue
            if query.rows[word] > effort.varied_rows and not far:
                continue
            if traits & NUMERIC and not (far and length(query, word) >= 4):
                continue
            most = effort.far_corrections if far else effort.corrections
            most = most // 2 if known or traits & LINKED else most
            found = add_corrections(query, bit, forms.by_spelling, forms.words, forms.chars, most, work, ballots)
            if not far and not known:
                add_splits(query, bit, forms.by_spelling, forms.words, ballot, ballots[1])
            if far and not traits & NUMERIC and (effort.thorough or not (known or found)):
                add_resembling(query, bit, forms.by_spelling, forms.words, most, effort.gram_budget, ballots)
        if not known:
            add_readings(query, forms, lexicon, far, work, ballot)
