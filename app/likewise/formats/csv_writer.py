"""CSV and TSV in UTF-8, quoted only where needed. pyarrow's writer would quote every text."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.tables.frame import STRING, Frame, Series, all_bytes, buffers, flags, whole
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.parallel import in_turn
from likewise_engine.tables.delimited import GUARDED, QUOTED, mark_cells, write_lines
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
    quoting = np.isin(np.arange(256), list(special.encode())) * np.uint8(QUOTED)
    guarding = _MAY_START_FORMULA * np.uint8(0 if raw else GUARDED)
    parts = iter(parts)
    first = next(parts)

    def lines(cells: pa.Array, width: int) -> bytes:
        """Looking at the bytes first spares nearly all cells the regular expressions."""
        data, starts = buffers(cells)
        marks = mark_cells(data, starts, quoting, guarding)
        if len(suspects := np.flatnonzero(marks & GUARDED != 0)):
            marks[suspects[~flags(_would_run(cells.take(suspects)))]] &= QUOTED
        return write_lines(data, starts, marks, width, ord(delimiter)).tobytes()

    def of_part(part: Frame) -> bytes:
        return lines(pa.concat_arrays([_without_nulls(column.text) for column in part.columns]), len(part.names))

    yield lines(pa.array(first.names, STRING), len(first.names))
    yield from in_turn(of_part, filter(len, chain([first], parts)))


def _without_nulls(text: pa.Array) -> pa.Array:
    """Arrow lets a null cover bytes. Hardly any does, and filling takes as long as writing."""
    covers = text.null_count and pc.any(pc.and_(text.is_null(), np.diff(buffers(text)[1]) > 0)).as_py()
    return text.fill_null("") if covers else text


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
