"""The pairs of a large batch that look alike, from one scan of its postings and without a search.

A form's *sketch* has a bit for each two letters in a row, in whatever word and column. It fills one line of the
processor's cache, and two sketches are compared a thousand times as fast as two rows.
"""

import numpy as np

from likewise_engine.runtime.arrays import Bytes, Flags, Ids, Ids2D, Ints, Ints2D, Smalls
from likewise_engine.runtime.intrinsics import ZERO, count_bits, extend, i64, mix, prefetch, u64
from likewise_engine.runtime.jit import inlined, inner, kernel
from likewise_engine.runtime.parallel import in_parts, in_turn, untouched
from likewise_engine.segments.forms import Forms, load_in_turn
from likewise_engine.tables.postings import bucket_count, shared_lists
from likewise_engine.text.tokenise import NO_VALUE, Rows, two_rows

_BITS, _WORDS = 512, 8
_LONGEST_LIST = 32
"""All pairs of a list are compared. A longer one is nearly always that of a common word, and has few that are alike."""
_SAMPLED, _FEW_ALIKE = 8, 2
"""A longer list is *crowded* if more than a few of so many pairs are alike, as the spellings of one row are."""
_LEAST_OVERLAP = 0.68
_MOST_PARTNERS = 6
_BUCKETS_AT_ONCE, _AHEAD = 1 << 14, 16


def alike_pairs(forms: Forms, columns: int, familiar: Smalls) -> tuple[tuple[Ints, Ints], Flags]:
    """Forms that are in a short list together, and whose sketches overlap; and which forms are in a crowded list.

    The one with fewer `familiar` words is on the left, as a dirty input is in a lookup, and keeps its best partners.
    """
    size, buckets, ranks = len(forms.alive), bucket_count(forms.by_key), familiar.clip(0, 255).astype(np.uint8)
    room, crowded = np.zeros((size + 1) * _WORDS, np.int64), np.zeros(size, np.bool_)
    sketches = room[-room.ctypes.data % 64 // 8 :][: size * _WORDS].reshape(size, _WORDS)
    in_parts(lambda start, stop: _sketch(forms, columns, start, stop, two_rows(), sketches), size, 10_000, 100_000)

    def scan(start: int) -> Ints:
        members, ends = shared_lists(forms.by_key, start, min(start + _BUCKETS_AT_ONCE, buckets))
        sizes = np.diff(ends, prepend=0)
        found = untouched(np.dtype(np.int64), int(np.sum(sizes * sizes, where=sizes <= _LONGEST_LIST)))
        return found[: _compare_all(sketches, forms.blocks, ranks, members, ends, found, crowded)]

    best = np.zeros((size, _MOST_PARTNERS), np.int64)
    for found in in_turn(scan, range(0, buckets, _BUCKETS_AT_ONCE), 8):
        _keep_best(found, best)
    kept = np.flatnonzero(best)
    return (kept // _MOST_PARTNERS, best.ravel()[kept] & 0xFFFFFFFF), crowded


@kernel
def _sketch(forms: Forms, columns: int, start: int, stop: int, rows: Rows, sketches: Ints2D) -> None:
    row = rows[0]
    for form in range(start, stop):
        load_in_turn(forms, form, columns, row)
        for column in range(columns):
            for word in range(row.first[column], 0 if row.state[column] & NO_VALUE else row.first[column + 1]):
                before, end = 0, row.start[word + 1]
                # A word's edges count as letters.
                for at in range(row.start[word], end + 1):
                    letter = i64(row.chars[at]) if at < end else 0
                    bit, before = i64(mix(extend(extend(ZERO, before), letter)) % u64(_BITS)), letter
                    sketches[form, bit >> 6] |= 1 << (bit & 63)


@inner
def _shared_bits(sketches: Ints2D, one: int, other: int) -> int:
    shared = 0
    for word in range(_WORDS):
        shared += count_bits(sketches[one, word] & sketches[other, word])
    return shared


@inlined
def _overlap(sketches: Ints2D, one: int, other: int) -> float:
    """As a share of the smaller sketch, so that blanks do not lower it. Chance is taken off."""
    mine, theirs = _shared_bits(sketches, one, one), _shared_bits(sketches, other, other)
    chance = mine * theirs / _BITS
    return (_shared_bits(sketches, one, other) - chance) / max(min(mine, theirs) - chance, 1.0)


@kernel
def _compare_all(
    sketches: Ints2D, blocks: Ids2D, ranks: Bytes, members: Ids, ends: Ints, found: Ints, crowded: Flags
) -> int:
    """Write two numbers for each pair: the left form, and the overlap above the right form. Gives how many."""
    count = start = 0
    for end in ends:
        if end - start > _LONGEST_LIST:
            for at in range(end, min(end + _AHEAD, len(members))):
                prefetch(sketches, i64(members[at]) * _WORDS)
            # Forms are in no order, so the first are a fair sample.
            alike = 0
            for at in range(start, start + _SAMPLED):
                alike += _overlap(sketches, members[at], members[at + 1]) >= _LEAST_OVERLAP
            for at in range(start, end if alike > _FEW_ALIKE else start):
                crowded[members[at]] = True
            start = end
        for at in range(start, end):
            prefetch(sketches, i64(members[min(at + _AHEAD, len(members) - 1)]) * _WORDS)
            one = i64(members[at])
            for before in range(start, at):
                other = i64(members[before])
                overlap = _overlap(sketches, one, other)
                if overlap < _LEAST_OVERLAP:
                    continue
                equal = True
                for column in range(blocks.shape[1]):
                    equal &= blocks[one, column] == blocks[other, column]
                left, right = (one, other) if ranks[one] < ranks[other] else (other, one)
                found[count], found[count + 1] = left, int(1000 * overlap) << 32 | right
                count += 2 * equal
        start = end
    return count


@kernel
def _keep_best(found: Ints, best: Ints2D) -> None:
    """Two forms share many lists, so a pair comes many times."""
    for pair in range(0, len(found), 2):
        prefetch(best, found[min(pair + 2 * _AHEAD, len(found) - 2)] * _MOST_PARTNERS)
        left, partner = found[pair], found[pair + 1]
        for at in range(_MOST_PARTNERS):
            if partner == best[left, at]:
                break
            best[left, at], partner = max(partner, best[left, at]), min(partner, best[left, at])
