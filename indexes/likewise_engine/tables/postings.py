"""A read-only map from 64-bit keys to sorted lists of small numbers, at about five bytes an entry.

It is one array: the number of buckets, the bits in an item, each bucket's start, and the entries. An entry is an
item below as many further bits of its key as fit. The rest of a key is not kept, so a list can hold strangers: about
one key in a thousand gets some at a million items. Callers verify what they find.
"""

import numpy as np

from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Hash, Hashes, Ids
from likewise_engine.runtime.intrinsics import LANES, count_below, i64, mix, prefetch, u64
from likewise_engine.runtime.jit import inlined, inner, kernel
from likewise_engine.runtime.parallel import sort

UNUSED = u64(2**64 - 1)
TOO_MANY_WORDS = "The table has too many words for one index. Compare fewer or shorter columns."
_HEAD = 2


class Builder:
    """Room for so many entries. Kernels fill all of `entries` through `entry`, with `head`, or with `UNUSED`."""

    def __init__(self, room: int, items: int) -> None:
        if room >= 3 << 30:
            raise InvalidInput(TOO_MANY_WORDS)
        item_bits = max(items.bit_length(), 1)
        # With many items few bits are left to tell a bucket's keys apart, so buckets have to be smaller.
        buckets = room // (11 if item_bits <= 21 else 4) | 1
        # Fresh memory is slow to get, so the entries are sorted and packed where they stand.
        self._postings: Ids = np.empty(_HEAD + buckets + 1 + 2 * room + LANES, np.uint32)
        self._postings[:_HEAD] = buckets, item_bits
        self.head: Ids = self._postings[:_HEAD].copy()
        self.entries: Hashes = self._postings[_HEAD + buckets + 1 : -LANES].view(np.uint64)

    def finish(self) -> Ids:
        """The entries are gone after this."""
        sort(self.entries)
        size = _pack(self.entries, self._postings)
        # `count_below` reads a whole vector, also at the end.
        self._postings[size : size + LANES] = 0
        return self._postings[: size + LANES]


@inner
def _bucket(head: Ids, mixed: Hash) -> int:
    return i64((mixed >> u64(32)) * u64(head[0]) >> u64(32))


@inner
def entry(head: Ids, key: Hash, item: int) -> Hash:
    key = mix(key)
    low = (key & u64(0xFFFFFFFF)) >> u64(head[1]) << u64(head[1])
    return u64(_bucket(head, key)) << u64(32) | low | u64(item)


@kernel
def _pack(entries: Hashes, postings: Ids) -> int:
    buckets, at, previous = i64(postings[0]), 0, UNUSED
    size = _HEAD + buckets + 1
    for bucket in range(buckets):
        postings[_HEAD + bucket] = size
        while at < len(entries) and i64(entries[at] >> u64(32)) == bucket:
            packed = entries[at]
            postings[size] = packed & u64(0xFFFFFFFF)
            size, at, previous = size + (packed != previous), at + 1, packed
    postings[_HEAD + buckets] = size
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
