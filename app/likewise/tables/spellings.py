"""Finding a moment, a time, a boolean or bytes however they were spelt as text.

Text is stored as it came. So a CSV file's `2024-02-01 00:00:00.000` and the one text `2024-02-01` are different cells,
and so are the texts that earlier versions gave some typed values. Before cells are compared for equality, each that is
asked for is given the spelling that the index has.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.tables.frame import STRING, all_bytes, changed, flags, whole
from likewise.tables.one_text import interval_text, moment_text, text_binary
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ids
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import TEXT, Table

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))? ?(Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII)
_INTERVAL = re.compile(
    r"(?:([+-]?\d{1,9}) days?,? ?)?(?:([+-]?)(\d{1,12}):([0-5]\d):([0-5]\d)(?:\.(\d{1,9}))?)?", re.ASCII
)
_BOOLEANS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("false", "true"): ("f", "t", "0", "1"),
    ("0", "1"): ("false", "true"),
}
"""How a column may write false and true, and their other spellings. Where 0 and 1 are codes, F may stand for female."""
_MAY_DIFFER = r"\d:\d\d|\d day|\\x"
"""Every text that `common_spelling` changes has this."""
_ALREADY_COMMON = r"^(?:\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d(?:\.\d*[1-9])?Z?$"


def common_spelling(text: str) -> str:
    """Equal for all spellings of one value. Any other text stays as it is."""
    bare = text.strip()
    if moment := _MOMENT.fullmatch(bare):
        day, clock, fraction, zone = moment.groups("")
        with suppress(ValueError):
            whole_seconds = moment_text(datetime.fromisoformat(f"{day}T{clock}{zone}"))
            if not (fraction := fraction.rstrip("0")):
                return whole_seconds
            day, _, clock = whole_seconds.removesuffix("Z").partition("T")
            return f"{day}T{clock or '00:00:00'}.{fraction}{'Z' * bool(zone)}"
    elif bare and (interval := _INTERVAL.fullmatch(bare)):
        days, sign, hours, minutes, seconds, fraction = interval.groups("0")
        length = (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * 10**9 + int(fraction.ljust(9, "0"))
        return interval_text(int(days) * 86_400 * 10**9 + (-length if sign == "-" else length))
    elif bare.startswith("\\x") and (data := text_binary(bare)) != bare.encode():
        with suppress(UnicodeDecodeError):
            return data.decode()
        return data.hex()
    return text


def _may_differ(data: bytes) -> bool:
    """A quick look, which spares most columns and most single lookups all the rest."""
    return b":" in data or b" day" in data or b"\\x" in data


def common_spellings(text: pa.Array) -> pa.Array:
    if not _may_differ(all_bytes(text)):
        return text
    other = pc.and_not(pc.match_substring_regex(text, _MAY_DIFFER), pc.match_substring_regex(text, _ALREADY_COMMON))
    return changed(text, pc.or_(other, pc.ends_with(text, "T00:00:00")), common_spelling)


def plain_numbers(text: pa.Array) -> pa.Array:
    """12.50 as 12.5, and 12.0 as 12. Other text stays as it is."""
    if b"." not in all_bytes(text):
        return text
    return pc.replace_substring_regex(text, r"\A(-?\d+)(?:\.0+|(\.\d*[1-9])0+)\z", r"\1\2")


class _Values(NamedTuple):
    """One column, in which a text is found by its hash."""

    table: Table
    postings: Ids

    @classmethod
    def of(cls, table: Table) -> "_Values":
        return cls(table, file_hashes(hash_rows(table, table.names)))


def _text(table: Table, name: str) -> pa.Array:
    return whole(table.select([name]).to_arrow().column(0))


def _table(text: pa.Array, name: str) -> Table:
    return Table.from_arrow(pa.table([text], [name]))


def _uncommon(segment: Segment, name: str) -> _Values | None:
    """The column in its common spellings, if it has any other."""
    if ("spellings", name) not in segment.derived:
        text = _text(segment.table, name)
        common = common_spellings(text)
        segment.derived["spellings", name] = None if common.equals(text) else _Values.of(_table(common, name))
    found: _Values | None = segment.derived["spellings", name]
    return found


def _written(segment: Segment, name: str) -> _Values:
    if ("written", name) not in segment.derived:
        segment.derived["written", name] = _Values.of(segment.table.select([name]))
    found: _Values = segment.derived["written", name]
    return found


def has_time_zones(index: Index, name: str) -> bool:
    """Whether the column has a moment with a time zone."""
    zoned = r"\d\d:\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)\s*$"
    return any(pc.match_substring_regex(_text(segment.table, name), zoned).true_count for segment in index.segments)


def as_stored(index: Index, rows: Table, names: Sequence[str]) -> Table:
    """The rows, with each value in the columns `names` spelt as the index has it. What it lacks stays as it is."""
    cells = rows.cells
    asks_others = _may_differ(cells.data[cells.offsets.item(0) : cells.offsets.item(-1)].tobytes())
    for name in names:
        if name in rows.names and (asks_others or any(_uncommon(segment, name) for segment in index.segments)):
            rows = _respelt(index, rows, name)
        if name in rows.names and (name,) != index.definition.key and (words := _booleans(index, name)):
            text, spellings = _text(rows, name), pa.array([*words, *_BOOLEANS[words]], STRING)
            truth = pc.bit_wise_and(pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), spellings), 1)
            rows = _with_text(rows, name, pc.coalesce(pa.array(words, STRING).take(truth), text))
    return rows


def _booleans(index: Index, name: str) -> tuple[str, ...]:
    """How a column that has nothing else writes false and true. MySQL and SQLite have only 0 and 1 for them."""
    found: tuple[str, ...] = ()
    for segment in index.segments:
        if ("booleans", name) not in segment.derived:
            segment.derived["booleans", name] = _booleans_in(segment.table.select([name]))
        own = segment.derived["booleans", name]
        if own is None or (own and found and own != found):
            return ()
        found = found or own
    return found


def _booleans_in(column: Table) -> tuple[str, ...] | None:
    """Nothing for a column of nulls, and None for one with other values."""
    if (column.kinds == TEXT).any():
        return None
    text = whole(column.to_arrow().column(0)).drop_null()
    fitting = (words for words in ((), *_BOOLEANS) if _has_only(text, words))
    return next(fitting, None)


def _has_only(text: pa.Array, words: tuple[str, ...]) -> bool:
    return bool(pc.is_in(text, pa.array(words, STRING)).true_count == len(text))


def _respelt(index: Index, rows: Table, name: str) -> Table:
    text = _text(rows, name)
    common = common_spellings(text)
    if common.equals(text) and not any(_uncommon(segment, name) for segment in index.segments):
        return rows
    open_, wanted, spelt = np.ones(len(rows), np.bool_), _table(common, name), text
    for segment in index.segments:
        open_ &= find_rows(*_written(segment, name), segment.live, rows, [name]) < 0
    for segment in index.segments if open_.any() else ():
        found = find_rows(*(_uncommon(segment, name) or _written(segment, name)), segment.live, wanted, [name])
        found[~open_] = -1
        spelt = pc.coalesce(_text(segment.table.take(found, [name]), name), spelt)
    return _with_text(rows, name, spelt)


def _with_text(rows: Table, name: str, spelt: pa.Array) -> Table:
    if not flags(pc.not_equal(spelt, _text(rows, name))).any():
        return rows
    return Table.from_arrow(rows.to_arrow().set_column(rows.names.index(name), name, spelt), rows.kinds)
