"""A comparison's settings, prepared for kernels."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import get_args

import numpy as np

from likewise_engine.definition import Column, Comparison, Numerals
from likewise_engine.errors import InvalidInput
from likewise_engine.knowledge.facts import facts
from likewise_engine.runtime.arrays import Hashes, Ints, Records, Smalls
from likewise_engine.runtime.jit import kernel
from likewise_engine.tables.table import Table
from likewise_engine.text.alphabet import Alphabets, Spelling
from likewise_engine.text.kinds import FORMATTED, KINDS, Reading
from likewise_engine.text.lexicon import Lexicon, Phrase, build_lexicon
from likewise_engine.text.mojibake import repaired
from likewise_engine.text.read_rows import COLUMN, MISSING, NOT_COMPARED, Reader, read_row
from likewise_engine.text.tokenise import GLUED, MOST_CHARACTERS, MOST_ROW_CHARACTERS, Rows, joined, two_rows

AUTO, LEADING, TRAILING, BOTH, NEITHER = range(5)
"""`Numerals`, in order."""

_DEFAULT = Spelling(Column(name="any").ignored, None, False)
_SPACE = ord(" ")

Synonyms = tuple[tuple[str, ...], ...]
Readings = tuple[Reading, ...]


class Plan:
    def __init__(self, comparison: Comparison, readings: Sequence[Reading] | None = None) -> None:
        """Without `readings`, every column is read as text."""
        self.names, self.readings = comparison.names, tuple(readings or [Reading()] * len(comparison.names))
        own = [
            _DEFAULT if kind in FORMATTED else Spelling(c.ignored, comparison.delimiters, c.match == "exact")
            for c, (kind, *_) in zip(comparison.columns, self.readings, strict=True)
        ]
        self._spellings = tuple(dict.fromkeys(own))
        self._alphabets, self._synonyms = _alphabets(self._spellings), comparison.synonyms
        self._fuzzy = [column.name for column in comparison.columns if column.match == "fuzzy"]
        self.columns: Records = np.zeros(len(own), COLUMN)
        for at, (column, spelling, reading) in enumerate(zip(comparison.columns, own, self.readings, strict=True)):
            alphabet, numerals = self._spellings.index(spelling), get_args(Numerals).index(column.numerals)
            kind = KINDS.index(reading.kind), reading.style, reading.spread
            self.columns[at] = column.weight, column.min_similarity, alphabet, numerals, spelling.whole, *kind, 0, -1, 0
        self.textbook = {
            at: c.scorer for at, c in enumerate(comparison.columns) if c.match == "fuzzy" and c.scorer != "auto"
        }

    @cached_property
    def lexicon(self) -> Lexicon:
        return _lexicon(frozenset(spelling for spelling in self._spellings if not spelling.whole), self._synonyms)

    def reader(self, table: Table, on: Sequence[str] | None = None) -> Reader:
        if self._alphabets.learn(table):
            table = repaired(table, [name for name in self._fuzzy if not on or name in on])
            self._alphabets.learn(table)
        positions = [
            NOT_COMPARED if on and name not in on else table.names.index(name) if name in table.names else MISSING
            for name in self.names
        ]
        return Reader(table.cells, np.array(positions, np.int64), self.columns, self._alphabets.entries, facts())

    def too_long(self, row: int, column: int) -> InvalidInput:
        return InvalidInput(
            f"Row {row + 1} is too long to compare in column {self.names[column]!r}: the limit is "
            f"{MOST_CHARACTERS:,} characters in a fuzzy column, and {MOST_ROW_CHARACTERS:,} in a row. "
            "Shorten the value, or leave the column out."
        )

    def check_lengths(self, table: Table, start: int, stop: int) -> None:
        row, column = _first_too_long(self.reader(table.slice(start, stop)), stop - start, two_rows())
        if row >= 0:
            raise self.too_long(start + row, column)

    def texts(self, table: Table, column: int) -> list[str]:
        """A column's values as they are compared: normalised, with one space between words."""
        reader = self.reader(table, [self.names[column]])
        offsets, chars = np.zeros(len(table) + 1, np.int64), np.empty(0, np.int32)
        for _ in ("measure", "write"):
            chars = np.empty(offsets[-1], np.int32)
            if (row := _spell(reader, column, two_rows(), offsets, chars)) >= 0:
                raise self.too_long(row, column)
        text = chars.tobytes().decode("utf-32-le")
        return [text[start:end] for start, end in pairwise(offsets.tolist())]

    def phrases(self, column: int, texts: list[str]) -> list[Phrase]:
        name = self.names[column]
        table = Table.from_rows([{name: text} for text in texts])
        reader = self.reader(table, [name])
        offsets, wholes = np.zeros(len(texts) + 1, np.int64), np.zeros(len(texts), np.uint64)
        hashes = np.empty(2 * len(reader.cells.data), np.uint64)
        _hash_phrases(reader, column, two_rows(), offsets, hashes, wholes)
        flat = hashes[: offsets[-1]].tolist()
        words = [flat[start:end] for start, end in pairwise(offsets.tolist())]
        return list(map(Phrase, wholes.tolist(), words, self.texts(table, column)))


@lru_cache(maxsize=32)
def _alphabets(spellings: tuple[Spelling, ...]) -> Alphabets:
    return Alphabets(spellings)


@lru_cache(maxsize=32)
def _lexicon(spellings: frozenset[Spelling], synonyms: Synonyms) -> Lexicon:
    columns = [
        (Column(name="text", ignore=tuple(each.ignored)), each.delimiters) for each in sorted(spellings, key=_order)
    ]
    plans = [Plan(Comparison(columns=(column,), delimiters=delimiters)) for column, delimiters in columns]
    return build_lexicon(synonyms, [partial(plan.phrases, 0) for plan in plans])


def _order(spelling: Spelling) -> str:
    return repr((sorted(spelling.ignored), spelling.delimiters))


@lru_cache(maxsize=256)
def _plan(columns: tuple[Column, ...], delimiters: str | None, synonyms: Synonyms, readings: Readings | None) -> Plan:
    return Plan(Comparison(columns=columns, delimiters=delimiters, synonyms=synonyms), readings)


def plan_for(comparison: Comparison, readings: Readings | None = None) -> Plan:
    return _plan(comparison.columns, comparison.delimiters, comparison.synonyms, readings)


@kernel
def _first_too_long(reader: Reader, size: int, rows: Rows) -> tuple[int, int]:
    for number in range(size):
        column = read_row(reader, number, rows[0])
        if column >= 0:
            return number, column
    return -1, -1


@kernel
def _spell(reader: Reader, column: int, rows: Rows, offsets: Ints, chars: Smalls) -> int:
    """Write the offsets, and the characters if there is room. Gives a row that is too long, or -1."""
    row, size = rows[0], 0
    for number in range(len(offsets) - 1):
        if read_row(reader, number, row) >= 0:
            return number
        for word in range(row.first[column + 1]):
            spaced = word > 0 and row.gap[word] != GLUED
            for at in range(row.start[word] - spaced, row.start[word + 1]):
                if size < len(chars):
                    chars[size] = row.chars[at] if at >= row.start[word] else _SPACE
                size += 1
        offsets[number + 1] = size
    return -1


@kernel
def _hash_phrases(reader: Reader, column: int, rows: Rows, offsets: Ints, hashes: Hashes, wholes: Hashes) -> None:
    row = rows[0]
    for number in range(len(wholes)):
        read_row(reader, number, row)
        count = row.first[column + 1]
        for word in range(count):
            hashes[offsets[number] + word] = row.hash[word]
        offsets[number + 1], wholes[number] = offsets[number] + count, joined(row, 0, count)
