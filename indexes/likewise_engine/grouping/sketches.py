"""The pairs of a large batch that look alike, from one scan of its postings and without a search.

A form's *sketch* has a bit for each two letters in a row, in whatever word and column. It fills one line of the
processor's cache, and two sketches are compared a thousand times as fast as two rows.
"""

import numpy as np

from likewise_engine.runtime.arrays import Bytes, Ids, Ids2D, Ints, Ints2D, Smalls
from likewise_engine.runtime.intrinsics import ZERO, count_bits, extend, i64, mix, prefetch, u64
from likewise_engine.runtime.jit import inner, kernel
from likewise_engine.runtime.parallel import in_parts, in_turn, scratch
from likewise_engine.segments.forms import Forms, load_in_turn
from likewise_engine.tables.postings import bucket_count, short_lists
from likewise_engine.text.tokenise import NO_VALUE, Rows, two_rows

BITS = 512
LONGEST_LIST = 32
LEAST_OVERLAP = 0.68
MOST_PARTNERS = 6
_WORDS = BITS // 64
_BUCKETS_AT_ONCE, _AHEAD = 1 << 14, 16


def sketch(forms: Forms, columns: int) -> Ints2D:
    size = len(forms.alive)
    room = np.zeros((size + 1) * _WORDS, np.int64)
    sketches = room[-room.ctypes.data % 64 // 8 :][: size * _WORDS].reshape(size, _WORDS)
    in_parts(lambda start, stop: _sketch(forms, columns, start, stop, two_rows(), sketches), size, 10_000, 100_000)
    return sketches


def alike_pairs(forms: Forms, sketches: Ints2D, familiar: Smalls) -> tuple[Ints, Ints]:
    """Forms that are in a short list together, and whose sketches overlap.

    The one with fewer `familiar` words is on the left, as a dirty input is in a lookup, and keeps its best partners.
    """
    buckets, ranks = bucket_count(forms.by_key), familiar.clip(0, 255).astype(np.uint8)

    def scan(start: int) -> Ints:
        members, ends = short_lists(forms.by_key, start, min(start + _BUCKETS_AT_ONCE, buckets), LONGEST_LIST)
        found = scratch("alike", np.dtype(np.int64), len(members) * LONGEST_LIST)
        return found[: _compare_all(sketches, forms.blocks, ranks, members, ends, found)].copy()

    best = np.zeros((len(sketches), MOST_PARTNERS), np.int64)
    for found in in_turn(scan, range(0, buckets, _BUCKETS_AT_ONCE), 8):
        _keep_best(found, best)
    kept = np.flatnonzero(best)
    return kept // MOST_PARTNERS, best.ravel()[kept] & 0xFFFFFFFF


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
                    bit, before = i64(mix(extend(extend(ZERO, before), letter)) % u64(BITS)), letter
                    sketches[form, bit >> 6] |= 1 << (bit & 63)


@inner
def _shared_bits(sketches: Ints2D, one: int, other: int) -> int:
    shared = 0
    for word in range(_WORDS):
        shared += count_bits(sketches[one, word] & sketches[other, word])
    return shared


@kernel
def _compare_all(sketches: Ints2D, blocks: Ids2D, ranks: Bytes, members: Ids, ends: Ints, found: Ints) -> int:
    """Write two numbers for each pair: the left form, and the overlap above the right form. Gives how many."""
    count = start = 0
    for end in ends:
        for at in range(start, end):
            prefetch(sketches, i64(members[min(at + _AHEAD, len(members) - 1)]) * _WORDS)
            one = i64(members[at])
            mine = _shared_bits(sketches, one, one)
            for before in range(start, at):
                other = i64(members[before])
                theirs = _shared_bits(sketches, other, other)
                # The overlap is a share of the smaller sketch, so blanks do not lower it. Chance is taken off.
                chance = mine * theirs / BITS
                shared, possible = _shared_bits(sketches, one, other) - chance, min(mine, theirs) - chance
                if shared < LEAST_OVERLAP * possible:
                    continue
                equal = True
                for column in range(blocks.shape[1]):
                    equal &= blocks[one, column] == blocks[other, column]
                left, right = (one, other) if ranks[one] < ranks[other] else (other, one)
                found[count], found[count + 1] = left, (1 + int(1000 * shared / max(possible, 1.0))) << 32 | right
                count += 2 * equal
        start = end
    return count


@kernel
def _keep_best(found: Ints, best: Ints2D) -> None:
    """Two forms share many lists, so a pair comes many times."""
    for pair in range(0, len(found), 2):
        prefetch(best, found[min(pair + 2 * _AHEAD, len(found) - 2)] * MOST_PARTNERS)
        left, partner = found[pair], found[pair + 1]
        for at in range(MOST_PARTNERS):
            if partner == best[left, at]:
                break
            best[left, at], partner = max(partner, best[left, at]), min(partner, best[left, at])
