"""Counting the votes that an input's terms give to forms, and drawing a shortlist from them."""

from typing import Annotated

import numpy as np

from likewise_engine.definition import MOST_COMPARED_COLUMNS, MOST_RANGES
from likewise_engine.retrieval.remembered import REMEMBERED_FIELDS
from likewise_engine.runtime.arrays import Hash, Record, Records
from likewise_engine.runtime.intrinsics import ONE, ZERO, lowest_bit, u64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.runtime.parallel import scratch
from likewise_engine.segments.items import LEVEL_BITS

MOST_PICKED = 64
"""So many of an input's words are searched by; each has one bit in a mask."""
MOST_TERMS = 256
MOST_KEYS = 1024
MOST_VOTED = 1 << 14
MOST_CHOSEN = 1 << 12
_SLOTS, _FIRST_SLOTS = 4 * MOST_VOTED, 1 << 12

_SHORTLIST = np.dtype(
    [
        ("own_rows", "i8"),  # 1 when the input is itself among the indexed rows
        ("joining", "?"),  # whether the input has one value for several columns
        ("varied", "i8"),  # the latest tier whose terms have been added
        ("best_similarity", "f8"),
        ("sure", "?"),
        ("singled_out", "?"),  # whether that is so because of the best rival's own words
        ("listed", "?"),  # whether the input's readings and grams are in the workspace
        ("unread", "i8"),  # how many lists of pairs were too long to read
        ("picked", "i8"),
        ("originals", "i8"),  # how many of the picked words are the input's own, not halves of them
        ("word", "i4", MOST_PICKED),
        ("meant", "u8", MOST_PICKED),  # the likeliest correction of a word that the index lacks, or 0
        ("meant_size", "i4", MOST_PICKED),
        ("worth", "f4", MOST_PICKED),
        # A term is a word to search by: one that was typed, or one that may have been meant.
        ("terms", "i8"),
        ("typed", "i8"),  # how many of the terms are words as typed; these come first
        ("paired", "i8"),  # how many of those are paired in the first tier
        ("term", "u8", MOST_TERMS),
        ("term_mask", "u8", MOST_TERMS),  # the picked words that it stands for
        ("term_trust", "f4", MOST_TERMS),
        ("keys", "u8", MOST_KEYS),
        ("key_mask", "u8", MOST_KEYS),
        ("key_trust", "f4", MOST_KEYS),
        ("lists", "i8", (MOST_KEYS, 3)),  # start, stop and key
        ("blocked", "i8"),
        ("block", "i8", (MOST_COMPARED_COLUMNS, 2)),  # which exact column, and the value that it must have
        ("filtered", "?"),
        ("ranges", "i8"),
        ("point", "i8", (1 << LEVEL_BITS, MOST_RANGES)),  # for each segment, the values that a row's ranges must hold
        ("voted", "i8"),
        ("lead", "f4"),  # the most votes that an item has
        ("item", "i4", MOST_VOTED),
        ("slot", "i4", MOST_VOTED),
        ("mask", "u8", MOST_VOTED),
        ("votes", "f4", MOST_VOTED),
        ("taken", "u1", MOST_VOTED),
        ("slots", "i2", _SLOTS),  # a hash table of the voted items, counted from 1
        ("chosen", "i8"),
        ("choice", "i4", MOST_CHOSEN),
        ("rank", "f4", MOST_CHOSEN),
        ("entity", "u8", MOST_CHOSEN),
        *REMEMBERED_FIELDS,
    ],
    align=True,
)
Shortlists = Annotated[Records, _SHORTLIST]


def shortlists() -> Records:
    """One for forms, and one for words of the vocabulary."""
    return scratch("shortlists", _SHORTLIST, 2)


@inner
def clear(shortlist: Record) -> None:
    for at in range(shortlist.voted):
        shortlist.slots[shortlist.slot[at]] = 0
    shortlist.voted = shortlist.chosen = 0
    shortlist.lead = 0


@inlined
def place(shortlist: Record, item: int, room: int) -> int:
    """Where an item's votes are kept; -1 for a new one when `room` items have some."""
    # Forms are in no order anyway. Most inputs vote for few, which then stay within a few lines of the cache.
    slot, step = (item >> 2) & (_FIRST_SLOTS - 1), item * 40_503 >> 4 | 1
    while shortlist.slots[slot]:
        if shortlist.item[shortlist.slots[slot] - 1] == item:
            return int(shortlist.slots[slot] - 1)
        slot = (slot + step) & (_SLOTS - 1)
    at = int(shortlist.voted)
    if at >= room:
        return -1
    shortlist.slots[slot] = shortlist.voted = at + 1
    shortlist.item[at], shortlist.slot[at], shortlist.mask[at], shortlist.votes[at], shortlist.taken[at] = (
        item,
        slot,
        ZERO,
        0,
        False,
    )
    return at


@inner
def is_taken(shortlist: Record, item: int) -> bool:
    at = place(shortlist, item, 0)
    return bool(at >= 0 and shortlist.taken[at])


@inner
def worth_of(shortlist: Record, mask: Hash) -> float:
    worth = 0.0
    while mask:
        worth += shortlist.worth[lowest_bit(mask)]
        mask &= mask - ONE
    return worth


@inlined
def add_votes(shortlist: Record, at: int, mask: Hash, worth: float, trust: float) -> None:
    """Each picked word votes once for an item. `worth` is that of the whole mask."""
    before = shortlist.mask[at]
    shortlist.votes[at] += (worth_of(shortlist, mask & ~before) if mask & before else worth) * trust
    shortlist.mask[at], shortlist.lead = before | mask, max(shortlist.lead, shortlist.votes[at])


@inlined
def vote(shortlist: Record, item: int, mask: Hash, worth: float, trust: float) -> None:
    at = place(shortlist, item, MOST_VOTED - MOST_CHOSEN)
    if at >= 0:
        add_votes(shortlist, at, mask, worth, trust)


@inner
def _move(shortlist: Record, at: int, to: int) -> None:
    shortlist.choice[to], shortlist.rank[to], shortlist.entity[to] = (
        shortlist.choice[at],
        shortlist.rank[at],
        shortlist.entity[at],
    )


@inner
def _insert(shortlist: Record, item: int, rank: float, most: int, entity: Hash) -> None:
    at = shortlist.chosen
    if at == most:
        if not most or rank <= shortlist.rank[at - 1]:
            return
        at -= 1
    shortlist.chosen = at + 1
    while at and shortlist.rank[at - 1] < rank:
        _move(shortlist, at - 1, at)
        at -= 1
    shortlist.choice[at], shortlist.rank[at], shortlist.entity[at] = item, rank, entity


@inner
def choose_alias(shortlist: Record, item: int, rank: float, most: int, entity: Hash, aliases: int) -> None:
    """Like `choose`, but keep only so many of one entity: they are not rivals, and would crowd out those that are."""
    last, count = -1, 0
    for at in range(shortlist.chosen if entity else 0):
        if shortlist.entity[at] == entity:
            last, count = at, count + 1
    if count >= aliases:
        if rank <= shortlist.rank[last]:
            return
        shortlist.chosen -= 1
        for at in range(last, shortlist.chosen):
            _move(shortlist, at + 1, at)
    _insert(shortlist, item, rank, most, entity)


@inner
def choose(shortlist: Record, item: int, rank: float, most: int) -> None:
    """Keep the `most` items of highest rank, in order."""
    _insert(shortlist, item, rank, most, ZERO)


@inner
def add_term(shortlist: Record, text: Hash, mask: Hash, trust: float) -> None:
    at = 0
    while at < shortlist.terms and shortlist.term[at] != text:
        at += 1
    if at == shortlist.terms and at < MOST_TERMS and mask:
        shortlist.term[at], shortlist.term_mask[at], shortlist.term_trust[at], shortlist.terms = (
            text,
            mask,
            trust,
            at + 1,
        )


@inner
def mask_of(query: Record, shortlist: Record, first: int, stop: int) -> Hash:
    """The bits of those among these words that were picked."""
    mask = ZERO
    for word in range(first, stop):
        for bit in range(shortlist.picked):
            if query.hash[shortlist.word[bit]] == query.hash[word]:
                mask |= ONE << u64(bit)
    return mask
