"""Reading postings: the forms that share whole cells, pairs of words or single words with an input."""

import numpy as np

from likewise_engine.retrieval.shortlist import MOST_CHOSEN, MOST_KEYS, choose_alias, is_taken, vote, worth_of
from likewise_engine.runtime.arrays import Hash, Ids, Record
from likewise_engine.runtime.intrinsics import LANES, ZERO, i64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.segments.forms import Forms, entity_of
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.segments.terms import pair_key
from likewise_engine.tables.postings import find, first_at_least, item, prepare

_SHORT_LIST = 4


@inner
def add_key(shortlist: Record, count: int, key: Hash, mask: Hash, trust: float) -> int:
    if count == MOST_KEYS:
        return count
    shortlist.keys[count], shortlist.key_mask[count], shortlist.key_trust[count] = key, mask, trust
    return count + 1


@inner
def pair_keys(shortlist: Record, done: int, terms: int, anchors: int) -> int:
    """The pairs among the first `terms` terms, but for those among the first `done`, that have one of the anchors."""
    count = 0
    for left in range(done, terms):
        for right in range(min(left, anchors)):
            if not shortlist.term_mask[left] & shortlist.term_mask[right]:
                key, mask = (
                    pair_key(shortlist.term[left], shortlist.term[right]),
                    shortlist.term_mask[left] | shortlist.term_mask[right],
                )
                count = add_key(
                    shortlist, count, key, mask, (shortlist.term_trust[left] + shortlist.term_trust[right]) / 2
                )
    return count


@inlined
def in_block(blocks: Ids, level: int, form: int, shortlist: Record) -> bool:
    """Whether a form has the input's values in the exact columns and, under a filter, a row that passes it.

    Then a form's line in `blocks` ends with where its rows' lines start and stop, and those have their ranges.
    """
    at = 0
    while at < shortlist.blocked and blocks[form, shortlist.block[at, 0]] == shortlist.block[at, 1]:
        at += 1
    if at < shortlist.blocked or not shortlist.filtered:
        return bool(at == shortlist.blocked)
    for row in range(i64(blocks[form, blocks.shape[1] - 2]), i64(blocks[form, blocks.shape[1] - 1])):
        at = 0
        while at < shortlist.ranges and blocks[row, 2 * at] <= shortlist.point[level, at] < blocks[row, 2 * at + 1]:
            at += 1
        if at == shortlist.ranges:
            return True
    return False


@inner
def _find_lists(by_key: Ids, keys: int, all_or_none: bool, shortlist: Record) -> int:
    """Look the keys up, and order their lists by length. Gives how many are not empty."""
    prepare(by_key, shortlist.keys, keys)
    lists, count = shortlist.lists, 0
    for key in range(keys):
        start, stop = find(by_key, shortlist.keys[key])
        if start < stop:
            at, count = count, count + 1
            while at and lists[at - 1, 1] - lists[at - 1, 0] > stop - start:
                for part in range(3):
                    lists[at, part] = lists[at - 1, part]
                at -= 1
            lists[at, 0], lists[at, 1], lists[at, 2] = start, stop, key
        elif all_or_none:
            return 0
    return count


@inner
def vote_any(
    by_key: Ids, blocks: Ids, level: int, keys: int, budget: int, partly: bool, least: float, shortlist: Record
) -> int:
    """Vote for the forms under each key, shortest list first, until the budget is spent. Gives the lists left out.

    With `partly`, the start of a long list is read rather than none at all. Long lists are also left out when
    all of them together could not bring a form to the share `least` of the leader's votes.
    """
    count = _find_lists(by_key, keys, False, shortlist)
    for at in range(count):
        start, stop, key = shortlist.lists[at, 0], shortlist.lists[at, 1], shortlist.lists[at, 2]
        if stop - start > budget and not partly:
            return count - at
        if stop - start > _SHORT_LIST and least:
            mask = ZERO
            for later in range(at, count):
                mask |= shortlist.key_mask[shortlist.lists[later, 2]]
            if worth_of(shortlist, mask) < least * shortlist.lead:
                return count - at
        mask, trust = shortlist.key_mask[key], shortlist.key_trust[key]
        worth = worth_of(shortlist, mask)
        for posting in range(start, min(stop, start + budget)):
            form = item(by_key, posting)
            if in_block(blocks, level, form, shortlist):
                vote(shortlist, form << LEVEL_BITS | level, mask, worth, trust)
        budget -= stop - start
        if budget < 0:
            return count - at
    return 0


@inner
def _next_in_all(by_key: Ids, level: int, keys: int, only_new: bool, shortlist: Record) -> int:
    """The next form that is in all the lists, or -1."""
    lists = shortlist.lists
    while lists[0, 0] < lists[0, 1]:
        form, at = item(by_key, lists[0, 0]), 1
        lists[0, 0] += 1
        if only_new and is_taken(shortlist, form << LEVEL_BITS | level):
            continue
        while at < keys:
            start, stop = lists[at, 0], lists[at, 1]
            wanted, step = i64(by_key[stop - 1]) - item(by_key, stop - 1) + form, LANES
            while start + step < stop and by_key[start + step] < wanted:
                start, step = start + step, 2 * step
            lists[at, 0] = start = first_at_least(by_key, start, min(start + step, stop), wanted)
            if start == stop:
                return -1
            if by_key[start] != wanted:
                break
            at += 1
        if at == keys:
            return form
    return -1


@inner
def vote_all(
    forms: Forms, level: int, keys: int, most: int, straight: bool, other_than: Hash, shortlist: Record
) -> int:
    """Vote for up to `most` new forms that are under every key, however long the lists are. Gives how many it met.

    With `straight` they also go onto the shortlist, one for each entity but that of `other_than`.
    """
    if not _find_lists(forms.by_key, keys, True, shortlist):
        return 0
    met = 0
    while most:
        form = _next_in_all(forms.by_key, level, keys, straight, shortlist)
        if form < 0:
            break
        if not forms.alive[form] or not in_block(forms.blocks, level, form, shortlist):
            continue
        voted, entity, chosen, met = (
            form << LEVEL_BITS | level,
            entity_of(forms.entities, form),
            shortlist.chosen,
            met + 1,
        )
        if is_taken(shortlist, voted) or (entity and entity == other_than):
            continue
        for key in range(keys):
            mask = shortlist.key_mask[key]
            vote(shortlist, voted, mask, worth_of(shortlist, mask), shortlist.key_trust[key])
        if straight:
            choose_alias(shortlist, voted, np.inf, MOST_CHOSEN, entity, 1)
        most -= not straight or shortlist.chosen > chosen
    return met
