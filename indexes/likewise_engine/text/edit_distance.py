"""How alike two words are."""

from likewise_engine.runtime.arrays import Hash, Record, Smalls
from likewise_engine.runtime.intrinsics import ONE, ZERO, count_bits, i64, u64
from likewise_engine.runtime.jit import inlined, inner
from likewise_engine.text.tokenise import ROOM

EDIT_FIELDS = [("places", "u8", 0x110000), ("carries", "u1", ROOM)]
"""Working memory: for each character, where it stands in the pattern; and what one block hands to the next."""


@inlined
def _block(
    left: Smalls, start: int, stop: int, right: Smalls, other: int, end: int, first: bool, final: bool, work: Record
) -> int:
    """Run up to 64 characters against a whole text. The final block gives what the text adds to the distance."""
    for at in range(start, stop):
        work.places[left[at]] |= ONE << u64(at - start)
    last, edits = u64(stop - start - 1), 0
    up: Hash = ~ZERO
    down = diagonal = before = ZERO
    for at in range(other, end):
        carry, here = ONE if first else u64(work.carries[at]), work.places[right[at]]
        swappable = ~diagonal & here
        equal = here | (carry >> ONE & ONE)
        diagonal = (((equal & up) + up) ^ up) | equal | down | ((swappable << ONE | carry >> u64(2)) & before)
        more, fewer = down | ~(diagonal | up), diagonal & up
        if final:
            edits += i64(more >> last & ONE) - i64(fewer >> last & ONE)
        else:
            work.carries[at] = more >> last | fewer >> last << ONE | swappable >> last << u64(2)
        more, fewer = more << ONE | (carry & ONE), fewer << ONE | (carry >> ONE & ONE)
        up, down, before = fewer | ~(diagonal | more), more & diagonal, here
    for at in range(start, stop):
        work.places[left[at]] = 0
    return edits


@inner
def distance(left: Smalls, start: int, end: int, right: Smalls, other: int, other_end: int, work: Record) -> int:
    """Insertions, deletions, substitutions and swaps of neighbours (Hyyrö 2003), 64 characters at a time."""
    while start < end and other < other_end and left[start] == right[other]:
        start, other = start + 1, other + 1
    while start < end and other < other_end and left[end - 1] == right[other_end - 1]:
        end, other_end = end - 1, other_end - 1
    edits = end - start
    if min(edits, other_end - other) == 0 or edits == other_end - other == 1:
        return max(edits, other_end - other)
    if edits <= 64:
        return edits + _block(left, start, end, right, other, other_end, True, True, work)
    for at in range(start, end, 64):
        edits += _block(left, at, min(at + 64, end), right, other, other_end, at == start, at + 64 >= end, work)
    return edits


@inner
def least_edits(letters: int, other: int) -> int:
    """A bound on the distance of two words from their sets of letters: an edit takes away one and brings one."""
    return max(count_bits(letters & ~other), count_bits(other & ~letters))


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
