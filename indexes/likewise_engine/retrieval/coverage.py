"""A second look at the forms with votes, for those of which the input has a whole name.

Votes favour a form that shares many of the input's words. An input that says much else, such as a department and a
street, or that is out of date in one column, shares few with the right one, but those are all of its first clause.
"""

import math

from likewise_engine.knowledge.traits import FILLER, GENERIC
from likewise_engine.retrieval.shortlist import MOST_CHOSEN, MOST_TERMS, MOST_VOTED, choose, choose_alias, clear, place
from likewise_engine.runtime.arrays import Ids, Record, Records
from likewise_engine.runtime.intrinsics import i64, mix, u64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.segments.forms import LOW_BITS, WORD_SHIFT, Forms, ask_ahead, entity_of
from likewise_engine.segments.items import LEVEL_BITS, LEVEL_MASK
from likewise_engine.segments.terms import top_weight
from likewise_engine.text.tokenise import AFTER_BREAK

_MOST_READ, _MOST_WORDS = 250, 24
_BINS = 32


@inner
def _least_votes(shortlist: Record) -> float:
    """So many that about _MOST_READ forms have them."""
    counts, step = shortlist.lists[:_BINS, 0], shortlist.lead / (_BINS - 1) + 1e-6
    for at in range(_BINS):
        counts[at] = 0
    for at in range(shortlist.voted):
        counts[int(shortlist.votes[at] / step)] += 1
    at, total = _BINS - 1, 0
    while at > 1 and total + counts[at] <= _MOST_READ:
        at, total = at - 1, total + counts[at]
    return float((at + (total > _MOST_READ // 4)) * step)


@inner
def _file_terms(query: Record, columns: int, shortlist: Record, terms: Record) -> None:
    clear(terms)
    for at in range(shortlist.terms + min(query.first[columns], MOST_TERMS)):
        text = shortlist.term[at] if at < shortlist.terms else query.hash[at - shortlist.terms]
        known = place(terms, i64(mix(text) >> u64(34)), MOST_VOTED)
        terms.votes[known] = max(
            terms.votes[known], math.sqrt(shortlist.term_trust[at]) if at < shortlist.terms else 1.0
        )


@inner
def _coverage(starts: Ids, tokens: Ids, words: Records, form: int, columns: int, top: float, terms: Record) -> float:
    best = 0.0
    for cell in range(form * columns, (form + 1) * columns):
        first = i64(starts[cell])
        total = found = rarest = 0.0
        for at in range(first, min(starts[cell + 1], first + _MOST_WORDS)):
            if at > first and tokens[at] & LOW_BITS == AFTER_BREAK:
                break
            word = words[tokens[at] >> WORD_SHIFT]
            known = place(terms, i64(mix(word.hash) >> u64(34)), 0)
            weight = word.weight * (0.4 if word.traits & (FILLER | GENERIC) else 1.0)
            total += weight
            weight *= terms.votes[max(known, 0)] * (known >= 0)
            found, rarest = found + weight, max(rarest, weight)
        if found:
            best = max(best, (found / total) ** 2 * rarest / top)
    return best


@inlined
def choose_covered(segments: tuple[Forms, ...], query: Record, columns: int, more: int, shortlists: Records) -> None:
    shortlist, terms, top = shortlists[0], shortlists[1], top_weight(len(segments[0].alive))
    least, listed = _least_votes(shortlist), shortlist.lists
    _file_terms(query, columns, shortlist, terms)
    for level in range(len(segments)):
        forms, count = segments[level], 0
        for at in range(shortlist.voted if len(forms.alive) else 0):
            if shortlist.votes[at] >= least and not shortlist.taken[at] and shortlist.item[at] & LEVEL_MASK == level:
                listed[count, 0], listed[count, 1] = at, shortlist.item[at] >> LEVEL_BITS
                count += forms.alive[listed[count, 1]] > 0
                if count == 4 * _MOST_READ:
                    break
        for turn in range(count):
            for turns in (3, 4):
                ask_ahead(forms, listed[min(turn + 2 * turns - 4, count - 1), 1], columns, turns)
            at, form = listed[turn, 0], listed[turn, 1]
            rank = _coverage(forms.starts, forms.tokens, forms.words, form, columns, top, terms)
            if rank > 0.1:
                rank += 0.25 * shortlist.votes[at] / shortlist.lead
                choose_alias(terms, shortlist.item[at], rank, more, entity_of(forms.entities, form), 1)
    for at in range(terms.chosen):
        choose(shortlist, terms.choice[at], 0.0, MOST_CHOSEN)
