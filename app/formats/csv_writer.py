"""CSV and TSV in UTF-8, quoted only where needed. pyarrow's writer would quote every text."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.frame import STRING, Frame, all_bytes, buffers, joined

# Spreadsheets in some countries split at semicolons and tabs too, which would let a formula start inside a cell.
_NEEDS_QUOTES = {",": '",\r\n;\t', "\t": '"\r\n\t'}
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n\xef"))
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"[+-] ?\p{Sc}?[.,]?\d[\d.,' ]*(?:[eE][+-]?\d+)? ?[%\p{Sc}]?"
_PHONE = r"\+[\d(][\d ().\-/]*(?:(?i:x|ext\.?) ?\d+)?"
_HANDLE = r"@[\pL\pN_][\pL\pN_.\-]*(?:@[\pL\pN_.\-]+)?"
_HARMLESS = rf"^\s*(?:{_NUMBER}|{_PHONE}|{_HANDLE}|-+|\+)?\s*$"


def write_csv(parts: Iterable[Frame], delimiter: str, raw: bool) -> Iterator[bytes]:
    """Unless `raw`, a cell that a spreadsheet would run as a formula gets an apostrophe."""
    special = _NEEDS_QUOTES[delimiter]
    for at, part in enumerate(parts):
        if not at:
            yield delimiter.join(_escaped(pa.array(part.names, STRING), special, raw).to_pylist()).encode() + b"\n"
        if len(part):
            cells = [_escaped(column.text, special, raw) for column in part.columns]
            cells[-1] = joined(cells[-1], "\n")
            yield all_bytes(joined(*cells, separator=delimiter))


def _escaped(column: pa.Array, special: str, raw: bool) -> pa.Array:
    """Looking at the bytes first spares nearly all cells the regular expressions."""
    text = all_bytes(column)
    if not text:
        return column
    data, starts = np.frombuffer(text, np.uint8), buffers(column)[1]
    starts = starts - starts[0]
    suspect = np.zeros(len(column), np.bool_)
    if not raw:
        suspect = _MAY_START_FORMULA[data.take(starts[:-1], mode="clip")]
    for byte in special.encode():
        if byte in text:
            suspect[np.searchsorted(starts, np.flatnonzero(data == byte), "right") - 1] = True
    if not suspect.any():
        return column
    mask = pa.array(suspect)
    cells = column.filter(mask)
    if not raw:
        runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
        cells = pc.if_else(runs, joined("'", cells), cells)
    quoted = joined('"', pc.replace_substring(cells, '"', '""'), '"')
    cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
    return pc.replace_with_mask(column, mask, cells)
