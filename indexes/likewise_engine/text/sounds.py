"""How words sound, in any script: a rough spelling in 26 sounds, a distance between two, and a key to find them by.

Each letter is its usual sound, but c is the ch of church, q is sh, x is the ch of loch, and y is ts.
"""

from collections.abc import Mapping

import numpy as np

from likewise_engine.knowledge.facts import LATIN, fact
from likewise_engine.runtime.arrays import Bytes, Hashes, Ints, Record, Smalls
from likewise_engine.runtime.intrinsics import i64, u64
from likewise_engine.runtime.jit import inner

MOST_SOUNDS = 96
SOUND_FIELDS = [("sounds", "u1", (2, MOST_SOUNDS + 8)), ("sound_costs", "i4", MOST_SOUNDS + 8)]
"""Working memory: the sounds of two texts, and a row of their distances."""

_A, _B, _C, _D, _E, _F, _G, _H, _I, _J, _K, _L, _M, _N, _O, _P, _Q, _R, _S, _T, _U, _V, _W, _X, _Y, _Z = range(1, 27)
_VOICED, _HALF_VOICED = 0x3099, 0x309A
_FULL = 20
"""The cost of a consonant. The others were set by ear, from how romanisations of one name differ."""
_NEAR = {
    3: "ei ou vw wu",
    5: "ae ao au eo eu iu bp bv pf vf wo dt gk sz sq qc cx xk xh yz ys jc jq jz",
    7: "ai ck ch yc gj ji gx gh vu qz qx cs",
    11: "lr mn jh jx ts kh sj wg hf bw cz bf ty dj dz",
}
_CLASSES = ("bpfv", "kgx", "szqcyj", "td", "lr", "m", "n")
"""The consonants that a key keeps, with those that scripts and languages mix up as one."""
CLASSES = len(_CLASSES)


def _table(values: Mapping[str, int], others: int) -> Ints:
    table = np.full(32, others, np.int64)
    for letters, value in values.items():
        table[[ord(letter) & 31 for letter in letters]] = value
    return table


def _changes() -> Ints:
    costs = np.full((32, 32), _FULL, np.int64) - _FULL * np.eye(32, dtype=np.int64)
    for cost, pairs in _NEAR.items():
        for left, right in map(tuple, pairs.split()):
            costs[ord(left) & 31, ord(right) & 31] = costs[ord(right) & 31, ord(left) & 31] = cost
    return costs


_CHANGE = _changes()
_SIZE = _table({"aeiouhw": 8}, _FULL)
_LOST = np.stack([_SIZE, _table({"aeiou": 3, "hw": 5, "ng": 15}, _FULL)])
"""The cost of a sound that only one has, within a script and across scripts. Many scripts leave vowels out."""
_CLASS = _table({letters: at + 1 for at, letters in enumerate(_CLASSES)}, 0)
_VOWEL = _table({"aeiouy": 1}, 0)
_VOICING = _table({"k": _G, "s": _Z, "t": _D, "c": _J, "hf": _B}, 0)
_BEFORE_H = _table({"s": _Q, "c": _C, "k": _X, "z": _J, "p": _F, "t": _T, "g": _G, "d": _D, "b": _B, "r": _R}, 0)
_LETTER_CLASSES = tuple(
    sum(1 << (ord(letter) & 31) for letter in letters) for letters in ("bpfv", "kgxqcszj", "td", "l", "r", "m", "n")
)


@inner
def may_sound_alike(letters: int, other: int) -> bool:
    """A quick test of two Latin words by their sets of letters."""
    differing = 0
    for members in _LETTER_CLASSES:
        differing += (letters & members != 0) != (other & members != 0)
    return differing == 0


@inner
def _romanise(chars: Smalls, start: int, end: int, facts: Hashes, out: Bytes) -> int:
    size = latest = 0
    for at in range(start, end):
        point = i64(chars[at])
        if point in (_VOICED, _HALF_VOICED):
            out[latest] = _P if point == _HALF_VOICED else _VOICING[out[latest]] or out[latest]
            continue
        letters = fact(facts, u64(point), LATIN) if point >= 0x80 else point & 31 if 0x61 <= point | 32 <= 0x7A else 0
        latest = size
        while letters and size < MOST_SOUNDS:
            out[size], size, letters = letters & 31, size + 1, letters >> 5
            if out[size - 1] == _X:
                out[size - 1], letters = _K, letters << 5 | _S
    out[size] = out[size + 1] = out[size + 2] = 0
    return size


@inner
def spell_sounds(chars: Smalls, start: int, end: int, facts: Hashes, out: Bytes) -> int:
    """Write a text's sounds at the start of `out`. Gives how many there are."""
    letters = _romanise(chars, start, end, facts, out)
    size = at = last = 0
    while at < letters:
        letter, following, third = i64(out[at]), i64(out[at + 1]), i64(out[at + 2])
        sound, at = letter, at + 1
        if following == _H and _BEFORE_H[letter]:
            sound, at = _K if letter == _C and third in (_R, _L) else _BEFORE_H[letter], at + 1
        elif following == _C and third == _H and letter in (_S, _T):
            sound, at = _Q if letter == _S else _C, at + 2
        elif following == _Z and letter in (_S, _C, _T):
            sound, at = _Q if letter == _S else _C if letter == _C else _Y, at + 1
        elif letter == _T and following == _S:
            sound, at = _Y, at + 1
        elif letter == _C:
            sound = _S if following in (_E, _I, _Y) else _K
        elif letter == _Q:
            sound = _K
        elif letter == _Y:
            sound = _I
        elif (letter == _D and following in (_J, _Z)) or (letter == _H and _VOWEL[last] and not _VOWEL[following]):
            continue
        elif letter == _E and last in (_A, _O, _U):
            # The e that stands for an umlaut.
            continue
        elif letter == _O and following in (_O, _U):
            sound, at = _U, at + 1
        elif letter == _E and following == _E:
            sound, at = _I, at + 1
        if sound != last:
            out[size], size, last = sound, size + 1, sound
    return size


@inner
def sound_likeness(work: Record, size: int, other_size: int, across: bool) -> float:
    """Of the two texts in `work.sounds`, from 0 to 1: their weighted edit distance, against the longer one's size."""
    costs, lost, mine, theirs = work.sound_costs, _LOST[i64(across)], 0, 0
    costs[0] = 0
    for other in range(other_size):
        costs[other + 1], theirs = costs[other] + lost[work.sounds[1, other]], theirs + _SIZE[work.sounds[1, other]]
    for at in range(size):
        sound = work.sounds[0, at]
        diagonal, mine = i64(costs[0]), mine + _SIZE[sound]
        costs[0] = left = diagonal + lost[sound]
        for other in range(other_size):
            above, heard = i64(costs[other + 1]), work.sounds[1, other]
            left = min(diagonal + _CHANGE[sound, heard], above + lost[sound], left + lost[heard])
            costs[other + 1], diagonal = left, above
    return max(1 - costs[other_size] / max(mine, theirs), 0.0) if size and other_size else 0.0


@inner
def sounds_alike(
    left: Smalls,
    start: int,
    end: int,
    right: Smalls,
    other: int,
    other_end: int,
    across: bool,
    facts: Hashes,
    work: Record,
) -> float:
    size = spell_sounds(left, start, end, facts, work.sounds[0])
    return sound_likeness(work, size, spell_sounds(right, other, other_end, facts, work.sounds[1]), across)


@inner
def skeleton(sounds: Bytes, size: int) -> tuple[int, int]:
    """The classes of the first ten consonants, three bits for each and the last one lowest; and how many they are."""
    packed = count = 0
    for at in range(size):
        if _CLASS[sounds[at]] and count < 10 and not (at and _CLASS[sounds[at]] == _CLASS[sounds[at - 1]]):
            packed, count = packed << 3 | _CLASS[sounds[at]], count + 1
    return packed, count
