"""Cleaning, checking and comparing whole columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.options import Value
from likewise.pipelines.rules import Rules
from likewise.tables.frame import DATE, STRING, Frame, Series, all_bytes, buffers, flags
from likewise_engine.runtime.arrays import Doubles, Flags, Hashes, Ints, distinct
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.tables.column_scans import FNV_START, NO_NUMBER, WHOLE, extend_checksums, read_numbers, trim
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import NULL, NUMBER, TEXT, Table

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?", re.ASCII)
_TIME_DIRECTIVE = re.compile("%[HIcX]")

DateReader = Callable[[str, str | None], tuple[str, int]]


@dataclass(frozen=True)
class Checked:
    clean: Series
    failures: dict[str, Ints]
    """The rows that fail each rule."""


def trimmed(column: Series) -> Series:
    """Without surrounding spaces, and with null for what is blank."""
    # Arrow lets a null hide bytes, which would get into a checksum.
    data, starts = trim(*buffers(column.text.fill_null("") if column.text.null_count else column.text))
    filled = starts[1:] != starts[:-1]
    valid = None if filled.all() else pa.py_buffer(np.packbits(filled, bitorder="little"))
    text = pa.LargeStringArray.from_buffers(len(filled), pa.py_buffer(starts), pa.py_buffer(data), valid)
    return Series(text, column.kinds if valid is None else column.kinds * filled)


def constant(value: Value | None) -> Series:
    return Frame.from_table(Table.from_rows([{"value": value}])).columns[0]


def filled_with(column: Series, default: Series) -> Series:
    """`default` has one cell, which takes the place of every null."""
    if not column.text.null_count:
        return column
    return Series(column.text.fill_null(default.text[0]), np.where(column.kinds == NULL, default.kinds, column.kinds))


def repeated(cell: Series, size: int) -> Series:
    return Series(pa.repeat(cell.text[0], size), np.broadcast_to(cell.kinds, size))


def with_defaults(given: Frame, defaults: Mapping[str, Value | None]) -> Frame:
    """What is written. A blank value is the default, or null."""
    columns = {}
    for name, column in given.by_name().items():
        filled = trimmed(column).kinds != NULL
        is_plain = filled.sum() == len(filled) - column.text.null_count
        columns[name] = column if is_plain else Series(pc.if_else(filled, column.text, None), column.kinds * filled)
    for name, default in defaults.items():
        columns[name] = filled_with(columns.get(name) or Series.nulls(len(given)), constant(default))
    return Frame.of(columns, len(given))


def date_reader() -> DateReader:
    """Reads each distinct date once, however many columns have it. Gives ISO 8601 and the day's number, 0 if none."""

    @cache
    def read(text: str, form: str | None) -> tuple[str, int]:
        with suppress(ValueError):
            if form:
                moment = datetime.strptime(text, form)
                return (moment if _TIME_DIRECTIVE.search(form) else moment.date()).isoformat(), moment.toordinal()
            if _ISO.fullmatch(text):
                moment = datetime.fromisoformat(text)
                return moment.isoformat().removesuffix("T00:00:00"), moment.toordinal()
        return text, 0

    return read


def check(column: Series, rules: Rules, read_date: DateReader) -> Checked:
    """A value of the wrong type stays as it is, but for its spaces."""
    given = trimmed(column)
    filled, text = given.kinds != NULL, given.text
    failed = {"required": ~filled} if rules.required and rules.default is None else {}
    clean, readable, sizes = given, filled, None
    if rules.kind == "date":
        clean, sizes = _dates(given, rules.format, read_date)
        readable = sizes > 0
    elif rules.kind != "text":
        clean, readable, sizes = _numbers(given, rules)
    elif rules.min is not None or rules.max is not None:
        sizes = pc.utf8_length(text).fill_null(0).to_numpy()
    failed["type"] = filled & ~readable
    for rule, value, sign in (("min", rules.min, -1), ("max", rules.max, 1)):
        if value is not None and sizes is not None:
            exact = clean.text if rules.kind in ("integer", "decimal") else None
            failed[rule] = _beyond(sizes, readable, exact, rules.bound(value), sign)
    if rules.pattern:
        failed["pattern"] = filled & ~flags(pc.match_substring_regex(text, rules.whole_pattern))
    if rules.default is not None:
        clean = filled_with(clean, checked_default(rules, read_date).clean)
    return Checked(clean, {rule: np.flatnonzero(rows) for rule, rows in failed.items() if rows.any()})


def checked_default(rules: Rules, read_date: DateReader) -> Checked:
    """A default date may be in ISO 8601, whatever the column's format is."""
    is_iso = rules.kind == "date" and _ISO.fullmatch(str(rules.default))
    plain = rules.model_copy(update={"default": None, "pattern": None} | ({"format": None} if is_iso else {}))
    return check(constant(rules.default), plain, read_date)


def _dates(column: Series, form: str | None, read_date: DateReader) -> tuple[Series, Doubles]:
    distinct = column.text.dictionary_encode()
    texts, choices = distinct.dictionary.to_pylist(), distinct.indices.fill_null(-1).to_numpy() + 1
    read: list[tuple[str | None, int]] = [(None, 0), *(read_date(text, form) for text in texts)]
    if form and (were_dates := column.kinds == DATE).any():
        # A cell that is a date in its file has no format to keep to.
        read += [read_date(text, None) for text in texts]
        choices = choices + were_dates * len(texts)
    written, days = zip(*read, strict=True)
    same = list(written[1:]) == texts
    clean = Series.of(column.text if same else pa.array(written, STRING).take(choices))
    return clean, np.array(days, np.float64)[choices]


def _numbers(column: Series, rules: Rules) -> tuple[Series, Flags, Doubles]:
    spelt_right = np.ones(len(column.text), np.bool_)
    if rules.format:
        column, spelt_right = _plain_numbers(column, rules.format)
    shapes, values = read_numbers(*buffers(column.text))
    if rules.kind != "integer":
        return column, spelt_right & (shapes != NO_NUMBER), values
    whole = spelt_right & (shapes == WHOLE)
    if b"." in all_bytes(column.text):
        # A data frame saves 12 as 12.0 once its column has a blank, and as text that would equal no stored 12.
        plain = pc.replace_substring_regex(column.text, r"(\d)\.0*$", r"\1")
        column = Series(pc.if_else(whole, plain, column.text), column.kinds)
    return column, whole, values


def _plain_numbers(column: Series, form: str) -> tuple[Series, Flags]:
    """Thousands must stand in threes, so that 1.5 never passes for 15."""
    point, between = form[-2], {"2": "", " ": "[ \u00a0\u202f]", "'": "['’]"}.get(form[1], re.escape(form[1]))
    grouped = rf"|[1-9]\d{{0,2}}(?:{between}\d{{3}})+" if between else ""
    is_number = column.kinds == NUMBER
    fits = ~is_number & flags(pc.match_substring_regex(column.text, rf"\A[+-]?(?:\d*{grouped})(?:[{point}]\d+)?\z"))
    plain = pc.replace_substring_regex(column.text, between, "") if between else column.text
    text = pc.if_else(fits, pc.replace_substring(plain, point, "."), column.text)
    return Series(text, column.kinds), fits | is_number


def _beyond(sizes: Doubles, readable: Flags, numbers: pa.Array | None, bound: Decimal, sign: int) -> Flags:
    """Where doubles are too coarse to tell, the numbers' own digits decide."""
    excess = sizes - float(bound) if sign > 0 else float(bound) - sizes
    beyond: Flags = readable & (excess > 0)
    if numbers is not None and len(close := np.flatnonzero(readable & (np.abs(excess) <= abs(float(bound)) * 1e-13))):
        distinct = numbers.take(close).dictionary_encode()
        verdicts = np.array([Decimal(text).compare(bound) == sign for text in distinct.dictionary.to_pylist()])
        beyond[close] = verdicts[distinct.indices.to_numpy()]
    return beyond


def checksums(columns: Sequence[Series]) -> Hashes:
    """The columns must be trimmed."""
    hashes, held = np.full(len(columns[0].text), FNV_START), [buffers(column.text) for column in columns]

    def extend(start: int, stop: int) -> None:
        for data, starts in held:
            extend_checksums(data, starts[start : stop + 1], hashes[start:stop])

    in_parts(extend, len(hashes), 50_000, 50_000)
    return hashes


def as_hexadecimal(hashes: Hashes) -> Series:
    digits, starts = hashes.astype(">u8").tobytes().hex().encode(), 16 * np.arange(len(hashes) + 1, dtype=np.int64)
    return Series.of(pa.LargeStringArray.from_buffers(len(hashes), pa.py_buffer(starts), pa.py_buffer(digits)))


def caseless(column: Series) -> Series:
    return Series(pc.utf8_lower(pc.utf8_upper(column.text)), column.kinds)


def first_equal(columns: Sequence[Series], ignore_case: bool = False, blanks_too: bool = False) -> Ints:
    """For each row, the first that equals it as keys do. A row with a blank equals only itself, unless `blanks_too`."""
    if ignore_case:
        columns = list(map(caseless, columns))
    if blanks_too:
        columns = [filled_with(trimmed(column), Series.of(pa.array(["\0"]), TEXT)) for column in columns]
    size = len(columns[0].text)
    table = Frame(tuple(map(str, range(len(columns)))), columns, size).to_table()
    hashes, firsts = hash_rows(table, table.names), np.arange(size)
    # Sorting is several times quicker than filing, and usually leaves few rows to file.
    ordered = np.sort(hashes)
    repeated = distinct(ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)])
    rows = np.flatnonzero(flags(pc.is_in(hashes, pa.array(repeated))))
    alike, live = table.take(rows), np.ones(len(rows), np.bool_)
    firsts[rows] = rows[find_rows(alike, file_hashes(hashes[rows]), live, alike, alike.names)]
    return firsts
