"""CSV in UTF-8 with commas, quoted only where needed. pyarrow's writer would quote every text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from indexes.jit import Bytes, Ints

_ROWS_AT_ONCE = 1 << 15
_TEXT = pa.large_string()

# Spreadsheets in some countries split at semicolons and tabs too, which would let a formula start inside a cell.
_NEEDS_QUOTES = b'",\r\n;\t'
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n\xef"))
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"[+-] ?\p{Sc}?[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)? ?[%\p{Sc}]?"
_PHONE = r"\+[\d(][\d ().\-/]*(?:(?i:x|ext\.?) ?\d+)?"
_HANDLE = r"@[\pL\pN_][\pL\pN_.\-]*(?:@[\pL\pN_.\-]+)?"
_HARMLESS = rf"^\s*(?:{_NUMBER}|{_PHONE}|{_HANDLE}|-+|\+)?\s*$"


def write_csv(table: pa.Table, raw: bool) -> Iterator[bytes]:
    """The file in pieces. Unless `raw`, a cell that a spreadsheet would run as a formula gets an apostrophe."""
    yield ",".join(_escaped(pa.array(table.column_names, _TEXT), raw).to_pylist()).encode() + b"\n"
    for batch in table.to_batches(_ROWS_AT_ONCE):
        if len(batch):
            cells = [_escaped(column.cast(_TEXT), raw) for column in batch.columns]
            cells[-1] = _joined(cells[-1], "\n")
            yield _buffers(_joined(*cells, separator=","))[0].tobytes()


def _joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def _buffers(column: pa.Array) -> tuple[Bytes, Ints]:
    """All of a column's text, and where in it each cell starts."""
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    return np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def _escaped(column: pa.Array, raw: bool) -> pa.Array:
    """Looking at the bytes first spares nearly all cells the regular expressions."""
    data, starts = _buffers(column)
    if not len(data):
        return column
    text = data.tobytes()
    suspect = np.zeros(len(column), np.bool_)
    if not raw:
        suspect = _MAY_START_FORMULA[data.take(starts[:-1], mode="clip")]
    for byte in _NEEDS_QUOTES:
        if byte in text:
            suspect[np.searchsorted(starts, np.flatnonzero(data == byte), "right") - 1] = True
    if not suspect.any():
        return column
    mask = pa.array(suspect)
    cells = column.filter(mask)
    if not raw:
        runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
        cells = pc.if_else(runs, _joined("'", cells), cells)
    quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"')
    cells = pc.if_else(pc.match_substring_regex(cells, f"[{_NEEDS_QUOTES.decode()}]"), quoted, cells)
    return pc.replace_with_mask(column, mask, cells)
