"""How alike two words are."""

from indexes.bits import ONE, ZERO, i64, u64
from indexes.jit import Hash, Record, Smalls, inner
from indexes.words import ROOM

EDIT_FIELDS = [("places", "u8", 0x110000), ("carries", "u1", ROOM)]
"""Working memory: for each character, where it stands in the pattern; and what one block hands to the next."""


@inner
def distance(left: Smalls, start: int, end: int, right: Smalls, other: int, other_end: int, work: Record) -> int:
    """Insertions, deletions, substitutions and swaps of neighbours (Hyyrö 2003), 64 characters at a time."""
    while start < end and other < other_end and left[u64(start)] == right[u64(other)]:
        start, other = start + 1, other + 1
    while start < end and other < other_end and left[u64(end - 1)] == right[u64(other_end - 1)]:
        end, other_end = end - 1, other_end - 1
    if start == end or other == other_end:
        return end - start + other_end - other
    edits = end - start
    for block in range(start, end, 64):
        stop = min(block + 64, end)
        for at in range(block, stop):
            work.places[u64(left[u64(at)])] |= ONE << u64(at - block)
        last = u64(stop - block - 1)
        up: Hash = ~ZERO
        down = diagonal = before = ZERO
        for at in range(other, other_end):
            carry = ONE if block == start else u64(work.carries[u64(at)])
            here = work.places[u64(right[u64(at)])]
            swappable = ~diagonal & here
            equal = here | (carry >> ONE & ONE)
            diagonal = (((equal & up) + up) ^ up) | equal | down | ((swappable << ONE | carry >> u64(2)) & before)
            more, fewer = down | ~(diagonal | up), diagonal & up
            if stop == end:
                edits += i64(more >> last & ONE) - i64(fewer >> last & ONE)
            else:
                work.carries[u64(at)] = more >> last | fewer >> last << ONE | swappable >> last << u64(2)
            more, fewer = more << ONE | (carry & ONE), fewer << ONE | (carry >> ONE & ONE)
            up, down, before = fewer | ~(diagonal | more), more & diagonal, here
        for at in range(block, stop):
            work.places[u64(left[u64(at)])] = 0
    return edits


@inner
def likeness(edits: int, longer: int) -> float:
    """One slip in a word costs little; by half of its letters it is another word."""
    share = edits / longer
    return max(0.0, 1 - share * (0.5 + 4 * share * share * share))


@inner
def abbreviates(short: Smalls, start: int, end: int, full: Smalls, other: int, other_end: int) -> bool:
    """Whether a word is the start of a longer one, as Univ, or some of its letters from first to last, as Mgmt."""
    if short[start] != full[other]:
        return False
    at = start
    for place in range(other, other_end):
        if short[at] == full[place]:
            at += 1
            if at == end:
                return place - other == end - 1 - start or bool(short[end - 1] == full[other_end - 1])
    return False
