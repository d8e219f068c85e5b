"""What each character becomes before it is compared, as a table that kernels read."""

import threading
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from likewise_engine.definition import Ignorable
from likewise_engine.runtime.arrays import Bytes, Ints, Ints2D
from likewise_engine.runtime.jit import kernel
from likewise_engine.runtime.parallel import scratch, untouched
from likewise_engine.tables.table import Table
from likewise_engine.tables.utf8 import CODE_POINTS, decode
from likewise_engine.text.mojibake import is_garbled

DROPPED, SYMBOL, SPACE, BREAK, LETTER, DIGIT, ALONE, SEVERAL, NEW_NUMBER, BY_NUMBER = range(1, 11)
"""A character's role. The second to fourth part words; ALONE is a word by itself; SEVERAL points to a list.

NEW_NUMBER is a space after a digit and nothing elsewhere, so that 1½ is not 11/2 and 10² is not 102. BY_NUMBER is
a word beside a number, as in $5, and a symbol elsewhere.
"""

ROLE_SHIFT, ORDER_SHIFT = 24, 32
"""An entry holds the character, its role, and its combining class. For SEVERAL: the list's start and length."""

_ROOM_FOR_LISTS = 0x20000
_INT64 = np.dtype(np.int64)
_APOSTROPHES = "'’‘`´ʼʻ＇׳״"
_BREAKS = ",;:()[]{}|、。"
_MEANINGFUL = "<>≤≥%‰±"
_MARKS_OF_TRADE = "™℠"
# Letters whose accent is drawn through them, or that are two letters in one, have no decomposition in Unicode.
_PLAIN = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "ı": "i", "ŧ": "t"}
_PLAIN_LETTERS = str.maketrans(_PLAIN | {letter.upper(): plain.upper() for letter, plain in _PLAIN.items()})
# Marks that writers leave out. The vowel signs of Indic scripts and of Thai, and the voicing of kana, are letters.
_ACCENTS = ((0x300, 0x36F), (0x483, 0x489), (0x591, 0x5C7), (0x610, 0x670), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF))


def _is_accent(character: str) -> bool:
    optional = unicodedata.category(character) == "Mn" and any(a <= ord(character) <= b for a, b in _ACCENTS)
    return optional or character == "\N{ARABIC TATWEEL}"


@dataclass(frozen=True)
class Spelling:
    ignored: frozenset[Ignorable]
    delimiters: str | None
    whole: bool
    """The value is one word, as in an exact column."""

    def fold(self, character: str) -> str:
        if character in _APOSTROPHES or character in _MARKS_OF_TRADE:
            return "'" if character == "＇" and "width" in self.ignored else character
        wide = "width" in self.ignored
        text = unicodedata.normalize("NFKD" if wide else "NFD", character)
        if "case" in self.ignored:
            text = unicodedata.normalize("NFKD" if wide else "NFD", text.casefold())
        if "accents" in self.ignored:
            text = "".join(part for part in text if not _is_accent(part)).translate(_PLAIN_LETTERS)
        if "kana" in self.ignored:
            text = "".join(chr(ord(part) - 0x60) if "ァ" <= part <= "ヶ" else part for part in text)
        return "".join(str(int(part)) if wide and part.isdecimal() else part for part in text)

    def role(self, character: str) -> int:
        category, own_delimiters = unicodedata.category(character), self.delimiters is not None
        if not self.whole and character in (self.delimiters or ""):
            return SPACE
        if character == "\N{REPLACEMENT CHARACTER}":
            # It stands for a letter that a wrong encoding has lost.
            return LETTER
        if character in _APOSTROPHES or category[0] in "PSZ" or category == "Cc":
            if self.whole or own_delimiters:
                return DROPPED if "symbols" in self.ignored else LETTER
            if category[0] in "ZC":
                return SPACE
            if "symbols" not in self.ignored:
                return ALONE
            if category == "Sc" or character in _MEANINGFUL:
                return BY_NUMBER
            return DROPPED if character in _APOSTROPHES else BREAK if character in _BREAKS else SYMBOL
        name = unicodedata.name(character, "")
        if category == "Cf" or name.startswith("VARIATION SELECTOR"):
            return DROPPED
        if self.whole:
            return LETTER
        return DIGIT if category == "Nd" else ALONE if name.startswith("CJK") else LETTER

    def entries(self, character: str) -> Iterator[int]:
        if "width" in self.ignored and unicodedata.decomposition(character).startswith(("<fraction>", "<super> 003")):
            yield NEW_NUMBER << ROLE_SHIFT
        for part in character if not self.whole and character in (self.delimiters or "") else self.fold(character):
            yield ord(part) | self.role(part) << ROLE_SHIFT | unicodedata.combining(part) << ORDER_SHIFT


class Alphabets:
    """One row of entries for each spelling. All of Unicode would take seconds, so entries are made when first met."""

    def __init__(self, spellings: Sequence[Spelling]) -> None:
        width = CODE_POINTS + _ROOM_FOR_LISTS
        self.entries: Ints = untouched(_INT64, len(spellings) * width).reshape(len(spellings), width)
        self._spellings = spellings
        self._free = [CODE_POINTS] * len(spellings)
        self._lock = threading.Lock()
        self._add(range(128))

    def learn(self, table: Table) -> bool:
        """Make the entries for every character of the table, as kernels need. Gives whether it may have mojibake."""
        data, offsets = table.cells.data, table.cells.offsets
        at, stop, found = offsets.item(0), offsets.item(-1), scratch("new_characters", _INT64, 4096)
        garbled = False
        while at < stop:
            at, count, suspect = _find_new(data, at, stop, self.entries, found)
            garbled |= suspect
            if count:
                self._add(sorted(set(found[:count].tolist())))
        return garbled

    def _add(self, points: Sequence[int]) -> None:
        with self._lock:
            # The last row is written last, and is the one that says whether a character is known.
            for at, (row, spelling) in enumerate(zip(self.entries, self._spellings, strict=True)):
                for point in points:
                    if row[point]:
                        continue
                    parts = list(spelling.entries(chr(point))) or [DROPPED << ROLE_SHIFT]
                    if len(parts) > 1:
                        start = self._free[at]
                        row[start : start + len(parts)] = parts
                        self._free[at] += len(parts)
                        parts = [start | SEVERAL << ROLE_SHIFT | len(parts) << ORDER_SHIFT]
                    row[point] = parts[0]


@kernel
def _find_new(data: Bytes, at: int, stop: int, entries: Ints2D, found: Ints) -> tuple[int, int, bool]:
    count, point, garbled = 0, 0, False
    while at < stop and count < len(found):
        before = point
        point, at = decode(data, at)
        if point >= 0x80:
            garbled |= is_garbled(before, point)
            if not entries[len(entries) - 1, point]:
                found[count] = point
                count += 1
    return at, count, garbled
