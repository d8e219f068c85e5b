"""CSV and TSV in UTF-8, quoted only where needed. pyarrow's writer would quote every text."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.tables.frame import STRING, Frame, Series, all_bytes, buffers, joined, whole
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.parallel import in_turn
from likewise_engine.tables.table import NUMBER, Table

# Spreadsheets in some countries split at semicolons and tabs too, which would let a formula start inside a cell.
_NEEDS_QUOTES = {",": '",\r\n;\t', "\t": '"\r\n\t'}
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n\xef"))
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_UNIT = r"(?:[\pL]{0,3}[\p{Sc}]|[%‰]|°?[\pL]{1,5}\.?)"
_CURRENCY = r"(?:[\pL]{0,3}[\p{Sc}][\pZ]?|[A-Z]{3}[\pZ])"
_NUMBER = rf"[+-][\pZ]?{_CURRENCY}?[.,]?\d[\d.,'’\pZ]*(?:[eE][+-]?\d+|-)?[\pZ]?{_UNIT}?"
_PHONE = r"\+[\d(][\d ().\-/]*(?:(?i:x|ext\.?) ?\d+)?"
_HANDLE = r"@[\pL\pN_][\pL\pN_.\-]*(?:@[\pL\pN_.\-]+)?"
_HARMLESS = rf"^\s*(?:{_NUMBER}|{_PHONE}|{_HANDLE}|-+|\+)?\s*$"
_HARMLESS_ASCII = _HARMLESS.replace(r"\pL", "A-Za-z").replace(r"\pN", "0-9")
"""Arrow compiles a pattern in each call, which for all of Unicode's letters takes 5 ms."""


def write_csv(parts: Iterable[Frame], delimiter: str, raw: bool) -> Iterator[bytes]:
    """Unless `raw`, a cell that a spreadsheet would run as a formula gets an apostrophe."""
    special = _NEEDS_QUOTES.get(delimiter, _NEEDS_QUOTES[","] + delimiter)
    parts = iter(parts)
    first = next(parts)

    def lines(part: Frame) -> bytes:
        cells = [_escaped(column.text, special, raw) for column in part.columns]
        cells[-1] = joined(cells[-1], "\n")
        return all_bytes(joined(*cells, separator=delimiter))

    yield delimiter.join(_escaped(pa.array(first.names, STRING), special, raw).to_pylist()).encode() + b"\n"
    yield from in_turn(lines, filter(len, chain([first], parts)))


def write_for_excel(parts: Iterable[Frame], delimiter: str, raw: bool) -> Iterator[bytes]:
    """As the Excel that saves with this delimiter opens it.

    It needs a byte-order mark, and splits at tabs only in UTF-16. With semicolons, its numbers have decimal commas.
    """
    if delimiter == ";":
        parts = (replace(part, columns=list(map(_with_decimal_commas, part.columns))) for part in parts)
    yield codecs.BOM_UTF16_LE if delimiter == "\t" else codecs.BOM_UTF8
    for piece in write_csv(parts, delimiter, raw):
        yield piece.decode().encode("utf-16-le") if delimiter == "\t" else piece


def _with_decimal_commas(column: Series) -> Series:
    is_number = pa.array(column.kinds == NUMBER)
    return replace(column, text=pc.if_else(is_number, pc.replace_substring(column.text, ".", ","), column.text))


def _would_run(cells: pa.Array) -> pa.Array:
    formulas = pc.match_substring_regex(cells, _FORMULA)
    harmless = _HARMLESS_ASCII if all_bytes(cells.filter(formulas)).isascii() else _HARMLESS
    return pc.and_not(formulas, pc.match_substring_regex(cells, harmless))


def refuse_guarded_keys(keys: Table) -> None:
    """With an apostrophe, a key would be another one. Call this before the answer begins, and before any write."""
    data, offsets = keys.cells.data, keys.cells.offsets
    if len(data) and _MAY_START_FORMULA[data.take(offsets[:-1], mode="clip")].any():
        for column in keys.to_arrow().columns:
            for key in column.filter(_would_run(whole(column)))[:1].to_pylist():
                raise InvalidInput(
                    f"A spreadsheet would run the key {key[:100]!r} as a formula, and an apostrophe would change it. "
                    "Set `raw` if the file goes to a program, or ask for xlsx."
                )


def _escaped(column: pa.Array, special: str, raw: bool) -> pa.Array:
    """Looking at the bytes first spares nearly all cells the regular expressions."""
    text = all_bytes(column)
    if not text:
        return column
    data, starts = np.frombuffer(text, np.uint8), buffers(column)[1]
    starts = starts - starts[0]
    if not raw and (suspect := _MAY_START_FORMULA[data.take(starts[:-1], mode="clip")]).any():
        cells = column.filter(mask := pa.array(suspect))
        column = pc.replace_with_mask(column, mask, pc.if_else(_would_run(cells), joined("'", cells), cells))
    found = [np.flatnonzero(data == byte) for byte in special.encode() if byte in text]
    if not found:
        return column
    rows = np.unique(np.searchsorted(starts, np.concatenate(found), "right") - 1)
    cells, order = column.take(rows), np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    quoted = joined('"', pc.replace_substring(cells, '"', '""') if b'"' in text else cells, '"')
    return pa.concat_arrays([column, quoted]).take(order)
