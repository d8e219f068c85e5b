"""The options `where` and `between`, as the engine's filter."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.options import Filtered, Value, Wanted
from likewise.tables.column_names import find_name, known_name
from likewise.tables.frame import STRING, Frame, Series, flags
from likewise.tables.magnitudes import NOUNS, OPEN, UNREADABLE, Magnitudes, magnitudes
from likewise.tables.one_text import value_text
from likewise.tables.spellings import common_spellings, plain_numbers
from likewise_engine.definition import LookupOptions
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup.filters import Filter, Ranges, Sieve
from likewise_engine.runtime.arrays import Bytes, Flags, Ints
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.table import JSON, NUMBER, TEXT, Table

Kept = TypeVar("Kept")

_MOST_KEPT = 12
"""So many filters, and parts of them, stay prepared for each segment."""
_TRUTHS = {True: ("true", "t", "1"), False: ("false", "f", "0")}
_BITS = {True: "\\x01", False: "\\x00"}
"""MySQL's BIT(1) is read as a byte."""


class _Bounds(NamedTuple):
    ranges: Ranges
    scales: list[tuple[Bytes, Bytes]]
    """For each range, those of each row's two bounds."""


def point_name(name: str) -> str:
    """Under this name, queries have an input column that `between` reads. No stored column has it."""
    return f"\0{name}"


def between_of(options: LookupOptions) -> Mapping[str, Sequence[str]]:
    return (options.between if isinstance(options, Filtered) else None) or {}


def filtered_names(options: Filtered) -> list[str]:
    """The stored columns that the filters read."""
    return [*(options.where or ()), *(name for bounds in (options.between or {}).values() for name in bounds)]


def check_filters(index: Index, options: LookupOptions) -> None:
    """An index without rows may not have seen its columns yet."""
    if isinstance(options, Filtered) and (options.where or options.between) and len(index):
        for name in filtered_names(options):
            known_name(name, index.names)


def check_points(index: Index, queries: Table, options: LookupOptions, positions: Ints | None) -> None:
    """A date that cannot be read must not pass for a member that does not exist."""
    for at, name in enumerate(between := between_of(options)):
        scale, read = _scale(index, tuple(map(tuple, between.values())), at), _points(queries, name)
        unfit = (read.scales == UNREADABLE) | ((read.scales != OPEN) & (read.scales != scale) & (scale != OPEN))
        if unfit.any():
            row = int(unfit[read.places].argmax())
            raise InvalidInput(
                f"Row {(row if positions is None else positions[row]) + 1}, column {name!r} is not "
                f"{NOUNS.get(scale, 'a date in ISO 8601, a time or a number')}, as `between` needs. "
                "Correct it, or in a pipeline add a `validate` step."
            )


def filter_for(index: Index, queries: Table, options: LookupOptions) -> Filter | None:
    if not isinstance(options, Filtered) or not (options.where or options.between):
        return None
    where, pairs = options.where or {}, tuple((options.between or {}).values())
    sieves = [
        _kept(segment, (repr(where), pairs), partial(_sieve, index, segment, where, pairs))
        for segment in index.segments
    ]
    points = np.empty((len(queries), len(sieves), len(pairs)), np.int32)
    for at, name in enumerate(options.between or ()):
        read = _points(queries, name)
        for level, sieve in enumerate(sieves):
            points[:, level, at] = sieve.ranges.rank(at, read.values)[read.places]
    return Filter(sieves, points)


def _kept(segment: Segment, key: Hashable, make: Callable[[], Kept]) -> Kept:
    found: Kept | None = segment.derived.get("filters", {}).get(key)
    if found is None:
        found = make()
        segment.derived["filters"] = dict(list(segment.derived.get("filters", {}).items())[1 - _MOST_KEPT :]) | {
            key: found
        }
    return found


def _column(table: Table, name: str) -> Series:
    return Frame.from_table(table.select([name])).columns[0]


def _stored(index: Index, segment: Segment, name: str) -> Series:
    return _column(segment.table, find_name(name, index.names) or name)


def _points(queries: Table, name: str) -> Magnitudes:
    return magnitudes(_column(queries, point_name(name)).text)


def _sieve(index: Index, segment: Segment, where: Mapping[str, Wanted], pairs: tuple[tuple[str, ...], ...]) -> Sieve:
    passes = np.ones(len(segment.table), np.bool_)
    for name, wanted in where.items():
        passes &= _has(_stored(index, segment, name), wanted if isinstance(wanted, tuple) else (wanted,))
    return Sieve(passes, _bounds(index, segment, pairs).ranges)


def _has(column: Series, wanted: Sequence[Value | None]) -> Flags:
    """Equal as in an exact lookup. A boolean is also what databases and files make of one."""
    encoded = column.text.dictionary_encode(null_encoding="encode")
    stored, places = pc.utf8_trim_whitespace(encoded.dictionary.fill_null("")), encoded.indices.to_numpy()
    texts = [(value_text(value)[0] or "").strip() for value in wanted]
    truths = [word for value in wanted if isinstance(value, bool) for word in _TRUTHS[value]]
    numbers = [text for text, value in zip(texts, wanted, strict=True) if value_text(value)[1] == NUMBER]

    def among(spelt: Callable[[pa.Array], pa.Array], listed: Sequence[str]) -> Flags:
        if not listed:
            return np.zeros(len(places), np.bool_)
        return flags(pc.is_in(spelt(stored), spelt(pa.array(listed, STRING))).take(places))

    found = among(common_spellings, texts) | among(plain_numbers, numbers)
    bits = [bit for truth, bit in _BITS.items() if any(text.lower() in _TRUTHS[truth] for text in texts)]
    found |= among(pc.utf8_lower, [*truths, *bits])
    if (column.kinds > TEXT).any():
        # Beside a stored number or boolean, text is read as one.
        found |= among(plain_numbers, texts) & (column.kinds == NUMBER)
        for truth, words in _TRUTHS.items():
            if any(text.lower() in words for text in texts):
                found |= among(pc.utf8_lower, [words[0]]) & (column.kinds == JSON)
            if str(truth).lower() in map(str.lower, texts):
                found |= among(pc.utf8_lower, [words[-1]]) & (column.kinds == NUMBER)
    return found


def _bounds(index: Index, segment: Segment, pairs: tuple[tuple[str, ...], ...]) -> _Bounds:
    def make() -> _Bounds:
        read = [[magnitudes(_stored(index, segment, name).text) for name in pair] for pair in pairs]
        ranges = Ranges.of(len(segment.table), [(low.spelt_out(), high.spelt_out()) for low, high in read])
        return _Bounds(ranges, [(low.scales[low.places], high.scales[high.places]) for low, high in read])

    return _kept(segment, pairs, make)


def _scale(index: Index, pairs: tuple[tuple[str, ...], ...], at: int) -> int:
    """What the bounds of one of the ranges are."""
    if (scale := index.derived.get("scales", {}).get(pairs[at])) is None:
        counts = sum(
            np.bincount(scales[segment.live], minlength=UNREADABLE + 1)
            for segment in index.segments
            for scales in _bounds(index, segment, pairs).scales[at]
        )
        found = set(np.flatnonzero(counts).tolist()) - {OPEN}
        if len(found) > 1 or UNREADABLE in found:
            raise InvalidInput(
                f"`between` needs {pairs[at][0]!r} and {pairs[at][1]!r} to hold only dates in ISO 8601, only times, "
                "or only numbers. Correct the stored rows."
            )
        scale = index.derived.setdefault("scales", {})[pairs[at]] = min(found, default=OPEN)
    return int(scale)
