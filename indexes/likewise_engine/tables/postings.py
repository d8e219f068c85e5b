"""A read-only map from 64-bit keys to sorted lists of small numbers, at about five bytes an entry.

It is one array: the number of buckets, the bits in an item, each bucket's start, and the entries. An entry is an
item below as many further bits of its key as fit. The rest of a key is not kept, so a list can hold strangers: about
one key in a thousand gets some at a million items. Callers verify what they find.
"""

import numpy as np

from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Hash, Hashes, Hashes2D, Ids, Ints, Ints2D
from likewise_engine.runtime.intrinsics import LANES, count_below, i64, mix, prefetch, u64
from likewise_engine.runtime.jit import inlined, inner, kernel
from likewise_engine.runtime.parallel import in_parts

UNUSED = u64(2**64 - 1)
TOO_MANY_WORDS = "The table has too many words for one index. Compare fewer or shorter columns."
_HEAD = 2
_DIGIT, _WIDEST_DIGIT = 11, 12
"""Bits."""
_RUN = 1 << 17


class Builder:
    """Room for so many entries. Kernels fill all of `entries`, item after item, through `entry` or with `UNUSED`.

    They are put in order by a radix sort: first into *piles* of neighbouring buckets, and then each pile within the
    cache. numpy's sort is slow on some processors, such as Zen 4.
    """

    def __init__(self, room: int, items: int) -> None:
        if room >= 3 << 30:
            raise InvalidInput(TOO_MANY_WORDS)
        item_bits = max(items.bit_length(), 1)
        # With many items few bits are left to tell a bucket's keys apart, so buckets have to be smaller.
        self.head: Ids = np.array([room // (11 if item_bits <= 21 else 4) | 1, item_bits], np.uint32)
        self.entries: Hashes = np.empty(room, np.uint64)

    def finish(self) -> Ids:
        buckets, entries = int(self.head[0]), self.entries
        shift = max(buckets.bit_length() - _DIGIT, _DIGIT)
        piles = (buckets >> shift) + 1

        def pile_up(start: int, stop: int) -> Ints:
            ends = np.zeros(piles + 2, np.int64)
            _pile_up(entries[start:stop].copy(), 32 + shift, -1, ends[1:], entries[start:stop])
            return ends[:-1] + start

        bounds = np.array(in_parts(pile_up, len(entries), _RUN, _RUN))
        sizes = np.diff(bounds).sum(axis=0)
        places = np.concatenate([[0], np.cumsum(sizes)]) + _HEAD + buckets + 1
        postings = np.empty(places[-1] + LANES, np.uint32)
        postings[:_HEAD], starts = self.head, postings[_HEAD : _HEAD + buckets + 1]

        def pack(start: int, stop: int) -> tuple[int, int, int]:
            room, counts = np.empty((2, sizes[start:stop].max()), np.uint64), np.empty(1 << _WIDEST_DIGIT, np.int64)
            return start, stop, _pack(entries, bounds, start, stop, shift, room, counts, places[start], postings)

        size = places[0]
        # Entries that were repeated have left gaps.
        for start, stop, end in in_parts(pack, piles, 16, 128):
            postings[size : size + end - places[start]] = postings[places[start] : end]
            starts[start << shift : stop << shift] -= np.uint32(places[start] - size)
            size += end - places[start]
        # `count_below` reads a whole vector, also at the end.
        starts[-1], postings[size : size + LANES] = size, 0
        return postings[: int(size) + LANES]


@inner
def _bucket(head: Ids, mixed: Hash) -> int:
    return i64((mixed >> u64(32)) * u64(head[0]) >> u64(32))


@inner
def entry(head: Ids, key: Hash, item: int) -> Hash:
    key = mix(key)
    low = (key & u64(0xFFFFFFFF)) >> u64(head[1]) << u64(head[1])
    return u64(_bucket(head, key)) << u64(32) | low | u64(item)


@inner
def _deal(source: Hashes, shift: int, mask: int, ends: Ints, target: Hashes) -> None:
    """A stable counting sort by one digit. The last of `ends` takes all higher digits too."""
    last, total = len(ends) - 1, 0
    for digit in range(len(ends)):
        ends[digit] = 0
    for value in source:
        ends[min(i64(value >> u64(shift)) & mask, last)] += 1
    for digit in range(len(ends)):
        ends[digit], total = total, total + ends[digit]
    for value in source:
        digit = min(i64(value >> u64(shift)) & mask, last)
        target[ends[digit]] = value
        ends[digit] += 1


_pile_up = kernel(_deal)


@kernel
def _pack(
    entries: Hashes,
    bounds: Ints2D,
    start: int,
    stop: int,
    shift: int,
    room: Hashes2D,
    ends: Ints,
    size: int,
    postings: Ids,
) -> int:
    """Write some piles from `size` on, and give their end. Each line of `bounds` has a part of every pile."""
    bits = 32 + shift - i64(postings[1])
    digit = -(-bits // -(-bits // _WIDEST_DIGIT))
    for pile in range(start, stop):
        count = side = at = 0
        for run in range(len(bounds)):
            for value in entries[bounds[run, pile] : bounds[run, pile + 1]]:
                room[0, count], count = value, count + 1
        for bit in range(postings[1], 32 + shift, digit):
            _deal(room[side, :count], bit, (1 << digit) - 1, ends[: 1 << digit], room[1 - side])
            side = 1 - side
        previous = UNUSED
        for bucket in range(pile << shift, min(pile + 1 << shift, postings[0])):
            postings[_HEAD + bucket] = size
            while at < count and i64(room[side, at] >> u64(32)) == bucket:
                packed = room[side, at]
                postings[size] = packed & u64(0xFFFFFFFF)
                size, at, previous = size + (packed != previous), at + 1, packed
    return size


@inner
def first_at_least(postings: Ids, start: int, stop: int, value: int) -> int:
    while stop - start > LANES:
        middle = (start + stop) >> 1
        if postings[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start + count_below(postings, start, stop - start, value)


@inner
def _find_among_many(postings: Ids, start: int, stop: int, low: int, high: int) -> tuple[int, int]:
    # Nearly all of a long bucket is one key's list, so any list starts and stops near one of its ends.
    if postings[start + LANES - 1] >= low:
        first = start + count_below(postings, start, LANES, low)
    elif postings[stop - LANES] < low:
        first = stop - LANES + count_below(postings, stop - LANES, LANES, low)
    else:
        first = first_at_least(postings, start, stop, low)
    if postings[stop - LANES] < high:
        return first, stop - LANES + count_below(postings, stop - LANES, LANES, high)
    if postings[start + LANES - 1] >= high:
        return first, start + count_below(postings, start, LANES, high)
    return first, first_at_least(postings, first, stop, high)


@inlined
def find(postings: Ids, key: Hash) -> tuple[int, int]:
    """Where a key's list starts and stops. `item` reads it."""
    packed = entry(postings, key, 0)
    bucket, low = _HEAD + i64(packed >> u64(32)), i64(packed & u64(0xFFFFFFFF))
    start, stop = i64(postings[bucket]), i64(postings[bucket + 1])
    high = low + (1 << i64(postings[1]))
    if stop - start > LANES:
        return _find_among_many(postings, start, stop, low, high)
    return start + count_below(postings, start, stop - start, low), start + count_below(
        postings, start, stop - start, high
    )


@inner
def item(postings: Ids, at: int) -> int:
    return i64(postings[at]) & ((1 << i64(postings[1])) - 1)


def bucket_count(postings: Ids) -> int:
    return int(postings[0])


def shared_lists(postings: Ids, first: int, stop: int) -> tuple[Ids, Ints]:
    """The items of some buckets' lists of two or more, one list after another, and where each list ends."""
    room = int(postings[_HEAD + stop] - postings[_HEAD + first])
    items, ends = np.empty(room, np.uint32), np.empty(room // 2, np.int64)
    count = _shared_lists(postings, first, stop, items, ends)
    return items[: ends[count - 1] if count else 0], ends[:count]


@kernel
def _shared_lists(postings: Ids, first: int, stop: int, items: Ids, ends: Ints) -> int:
    count, size, mask = 0, 0, (1 << i64(postings[1])) - 1
    for bucket in range(_HEAD + first, _HEAD + stop):
        start, last = i64(postings[bucket]), i64(postings[bucket + 1])
        while start < last:
            end, high = start + 1, (i64(postings[start]) | mask) + 1
            if end < last and postings[end] < high:
                end = first_at_least(postings, end, last, high)
                for at in range(start, end):
                    items[size], size = postings[at] & mask, size + 1
                ends[count], count = size, count + 1
            start = end
    return count


@inner
def prepare(postings: Ids, keys: Hashes, count: int) -> None:
    """Start loading what `find` will read for these keys. Each key costs two waits for memory, and these overlap."""
    if len(postings) < 1 << 17:
        return
    for at in range(count):
        prefetch(postings, _HEAD + _bucket(postings, mix(keys[at])))
    for at in range(count):
        bucket = _HEAD + _bucket(postings, mix(keys[at]))
        prefetch(postings, postings[bucket])
        prefetch(postings, i64(postings[bucket]) + LANES - 1)
        prefetch(postings, i64(postings[bucket + 1]) - 1)
