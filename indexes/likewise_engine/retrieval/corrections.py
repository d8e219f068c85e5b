"""The terms to search by: an input's words as typed, and the reference's words that they may have meant."""

import math

from likewise_engine.knowledge.traits import LINKED, NUMERIC, WHOLE, sense
from likewise_engine.retrieval.remembered import RESEMBLING, SPELT, question_about, recall, remember
from likewise_engine.retrieval.shortlist import MOST_TERMS, MOST_VOTED, add_term, choose, clear, mask_of, place
from likewise_engine.retrieval.spoken import add_sounding, add_spoken_runs
from likewise_engine.runtime.arrays import Hash, Ids, Record, Records, Smalls
from likewise_engine.runtime.intrinsics import ONE, ZERO, extend, i64, prefetch, u64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.segments.forms import Forms, find_word
from likewise_engine.segments.terms import gram_keys, near_keys, sense_key
from likewise_engine.similarity.word_runs import FIRST, LINK, STOP
from likewise_engine.tables.postings import find, item, prepare
from likewise_engine.text.edit_distance import distance, likeness
from likewise_engine.text.lexicon import ACRONYM, JOINED, MISREAD, PHRASE_WORDS, Lexicon, find_entry
from likewise_engine.text.tokenise import PARSED, integer, joined, length

_LONGEST_SPLIT = 32
_MOST_RELATED = 4


@inner
def _add_known(
    by_spelling: Ids, words: Records, shortlist: Record, text: Hash, mask: Hash, trust: float, worth: float
) -> None:
    """Add a word if the vocabulary has it. It counts for no more than its own weight."""
    number = find_word(by_spelling, words, text)
    if number >= 0:
        add_term(shortlist, text, mask, trust * min(words[number].weight / worth, 1.0))


@inlined
def _choose_spelt(
    query: Record, word: int, by_spelling: Ids, words: Records, chars: Smalls, most: int, work: Record, near: Record
) -> None:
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
        prefetch(chars, words[near.item[at]].start)
    for at in range(near.voted):
        known = words[near.item[at]]
        best_case = math.log(known.rows + 1) - 5
        if known.hash != query.hash[word] and (near.chosen < most or best_case > near.rank[most - 1]):
            edits = distance(query.chars, start, end, chars, known.start, known.start + known.size, work)
            if likeness(edits, max(end - start, known.size)) >= 0.5:
                choose(near, near.item[at], best_case - 5 * (edits - 1), most)


@inner
def add_corrections(
    query: Record,
    bit: int,
    by_spelling: Ids,
    words: Records,
    chars: Smalls,
    most: int,
    work: Record,
    shortlists: Records,
) -> int:
    """Add the likeliest words that are a slip or two from a picked one. Gives how many there were."""
    shortlist, near = shortlists[0], shortlists[1]
    word = shortlist.word[bit]
    question = question_about(shortlist, query.hash[word], SPELT, most, 0)
    if not recall(shortlist, question, near):
        _choose_spelt(query, word, by_spelling, words, chars, most, work, near)
        remember(shortlist, question, near)
    for at in range(near.chosen):
        known = words[near.choice[at]]
        trust = 0.9 if near.rank[at] > math.log(known.rows + 1) - 6 else 0.7
        add_term(shortlist, known.hash, ONE << u64(bit), trust * min(known.weight / query.weight[word], 1.0))
    if near.chosen and not query.rows[word] and not shortlist.meant[bit]:
        shortlist.meant[bit], shortlist.meant_size[bit] = words[near.choice[0]].hash, words[near.choice[0]].size
    return i64(near.chosen)


@inlined
def _choose_resembling(
    query: Record, word: int, by_spelling: Ids, words: Records, most: int, budget: int, near: Record
) -> None:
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


@inner
def add_resembling(
    query: Record, bit: int, by_spelling: Ids, words: Records, most: int, budget: int, shortlists: Records
) -> None:
    """Add the words that share most q-grams with a picked one: far misspellings, parts of it and longer forms."""
    shortlist, near = shortlists[0], shortlists[1]
    word = shortlist.word[bit]
    question = question_about(shortlist, query.hash[word], RESEMBLING, most, budget)
    if not recall(shortlist, question, near):
        _choose_resembling(query, word, by_spelling, words, most, budget, near)
        remember(shortlist, question, near)
    for at in range(near.chosen):
        known = words[near.choice[at]]
        add_term(
            shortlist,
            known.hash,
            ONE << u64(bit),
            min(near.rank[at], 0.9) * min(known.weight / query.weight[word], 1.0),
        )


@inner
def add_splits(query: Record, bit: int, by_spelling: Ids, words: Records, shortlist: Record, spare: Record) -> None:
    """Add the two words that a picked one is made of, with or without a stray letter in place of the space."""
    word = shortlist.word[bit]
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
                    if shortlist.picked < len(shortlist.word):
                        new = shortlist.picked
                        shortlist.word[new], shortlist.worth[new], shortlist.picked = (
                            word,
                            0.6 * words[half].weight,
                            new + 1,
                        )
                        add_term(shortlist, words[half].hash, ONE << u64(new), 1.0)
                break


@inner
def add_readings(
    query: Record, forms: Forms, lexicon: Lexicon, acronyms: bool, work: Record, shortlist: Record
) -> None:
    """Add the joins, synonyms, nicknames and acronyms of the input's words that the vocabulary has."""
    done = -1
    for at in range(min(work.readings, 4 * MOST_TERMS)):
        first, stop, link = work.words[at, FIRST], work.words[at, STOP], work.words[at, LINK]
        if link < JOINED or (link == ACRONYM and (not acronyms or stop - first < 3)):
            continue
        if link in (JOINED, MISREAD, ACRONYM):
            if find_word(forms.by_spelling, forms.words, work.text[at]) >= 0:
                add_term(
                    shortlist, work.text[at], mask_of(query, shortlist, first, stop), 0.5 if link == ACRONYM else 0.9
                )
        elif at > done:
            entry, mask = (
                find_entry(lexicon.entries, joined(query, first, stop)),
                mask_of(query, shortlist, first, stop),
            )
            done = at + entry.stop - entry.first - 1
            for other in range(entry.first, entry.stop):
                equivalent = lexicon.equivalents[other]
                for part in range(min(equivalent.size, PHRASE_WORDS)):
                    _add_known(
                        forms.by_spelling,
                        forms.words,
                        shortlist,
                        equivalent.words[part],
                        mask,
                        0.85,
                        query.weight[first],
                    )


@inner
def _add_other_dates(query: Record, columns: int, forms: Forms, shortlist: Record) -> None:
    """A date may be filed with its day and month the other way round, or in another century."""
    for column in range(columns):
        word = i64(query.first[column])
        if query.state[column] & PARSED and length(query, word) == 8 and query.traits[word] & NUMERIC:
            date, mask = (
                integer(query, query.start[word], query.start[word + 1]),
                mask_of(query, shortlist, word, word + 1),
            )
            swapped = date - date % 10_000 + date % 100 * 100 + date // 100 % 100
            for other in (swapped, date - 1_000_000, date + 1_000_000, swapped - 1_000_000):
                text = ZERO
                for digit in range(7, -1, -1):
                    text = extend(text, ord("0") + other // 10**digit % 10)
                _add_known(forms.by_spelling, forms.words, shortlist, text, mask, 0.9, query.weight[word])


@inner
def _add_related(query: Record, bit: int, forms: Forms, shortlist: Record) -> None:
    word = shortlist.word[bit]
    start, stop = find(forms.by_spelling, sense_key(sense(query.traits[word])))
    for at in range(start, min(stop, start + _MOST_RELATED)):
        known = forms.words[item(forms.by_spelling, at)]
        add_term(shortlist, known.hash, ONE << u64(bit), 0.8 * min(known.weight / query.weight[word], 1.0))


@inner
def add_variants(
    query: Record,
    columns: int,
    forms: Forms,
    lexicon: Lexicon,
    effort: Record,
    far: bool,
    work: Record,
    shortlists: Records,
) -> None:
    """Add what the most salient words may have meant. `far` looks further, and at words that the reference knows."""
    shortlist = shortlists[0]
    for known in (False, True):
        for bit in range(min(shortlist.originals, effort.varied_words)):
            word = shortlist.word[bit]
            traits = query.traits[word]
            if traits & WHOLE or known != (query.rows[word] > shortlist.own_rows):
                continue
            if far and sense(traits):
                _add_related(query, bit, forms, shortlist)
            if length(query, word) < 2:
                continue
            if query.rows[word] > effort.varied_rows and not far:
                continue
            if traits & NUMERIC and not (far and length(query, word) >= 4):
                continue
            most = effort.far_corrections if far else effort.corrections
            most = most // 2 if known or traits & LINKED else most
            found = add_corrections(query, bit, forms.by_spelling, forms.words, forms.chars, most, work, shortlists)
            if not far and not known:
                add_splits(query, bit, forms.by_spelling, forms.words, shortlist, shortlists[1])
            if far and not traits & NUMERIC:
                add_sounding(
                    query, word, word + 1, True, effort.far_corrections, forms, lexicon.facts, work, shortlists
                )
                if not known or effort.thorough:
                    add_sounding(query, word, word + 1, False, most // 2, forms, lexicon.facts, work, shortlists)
                if effort.thorough or not (known or found):
                    add_resembling(query, bit, forms.by_spelling, forms.words, most, effort.gram_budget, shortlists)
        if not known and far:
            add_spoken_runs(query, columns, effort.far_corrections, forms, lexicon.facts, work, shortlists)
        elif not known:
            _add_other_dates(query, columns, forms, shortlist)
        if not known:
            add_readings(query, forms, lexicon, far, work, shortlist)
