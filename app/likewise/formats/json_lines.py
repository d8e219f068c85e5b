"""JSON Lines: one object on each line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from likewise.formats.compression import Buffer
from likewise.formats.json_reader import Parts, check_at_once
from likewise.formats.text import as_utf8
from likewise.formats.upload import File
from likewise.tables.frame import DATE, Frame, Series, all_bytes, buffers, changed, joined
from likewise_engine.errors import InvalidInput
from likewise_engine.tables.table import TEXT, Table

_ROW = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_FAULTS = (msgspec.DecodeError, RecursionError, ArithmeticError)
_BYTES_AT_ONCE = 1 << 19


class JsonLines(File):
    has_header = False

    def _read(self, expected: Sequence[str]) -> Table:
        data, parts, start = as_utf8(self._take(), self._encoding, self.limits), Parts(self.limits), 0
        while start < len(data):
            end = data.find(b"\n", start + _BYTES_AT_ONCE) + 1 or len(data)
            last = max(data.rfind(b"\n", start, min(start + _BYTES_AT_ONCE, end - 1)) + 1, start)
            check_at_once(memoryview(data)[last:end], self.limits, "A line is too long. ")
            try:
                parts.add(_ROW.decode_lines(memoryview(data)[start:end]))
            except _FAULTS:
                raise _first_fault(data, start, end) from None
            start = end
        return parts.table()


def _first_fault(data: Buffer, start: int, end: int) -> InvalidInput:
    for line in re.compile(rb"\S[^\n]*").finditer(data, start, end):
        try:
            _ROW.decode(line[0])
        except _FAULTS as error:
            number = data.count(b"\n", 0, line.start()) + 1
            cause = error if isinstance(error, msgspec.DecodeError) else "it is too deep, or has too large a number"
            return InvalidInput(f"Line {number} is not a JSON object: {cause}. Write each row on one line.")
    return InvalidInput("The file is not JSON Lines. Write each row as an object on one line.")


def write_json_lines(parts: Iterable[Frame]) -> Iterator[bytes]:
    for part in parts:
        if len(part):
            yield all_bytes(joined(*object_parts(part), "\n"))


def object_parts(rows: Frame) -> list[pa.Array | str]:
    """Joined, these are each row as a JSON object."""
    parts: list[pa.Array | str] = ["{"]
    for at, (name, column) in enumerate(zip(rows.names, rows.columns, strict=True)):
        parts += [f"{',' * bool(at)}{_quoted(name)}:", *value_parts(column)]
    return [*parts, "}"]


def value_parts(column: Series) -> list[pa.Array | str]:
    """Joined, these are each cell as JSON."""
    text, is_text = column.text, (column.kinds == TEXT) | (column.kinds == DATE)
    if is_text.any():
        inner, (data, starts) = text, buffers(text)
        data = data[starts[0] : starts[-1]]
        if ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():
            inner = changed(text, pc.match_substring_regex(text, r'[\x00-\x1f"\\]'), lambda cell: _quoted(cell)[1:-1])
        if is_text.all():
            return ['"', inner, '"']
        text = pc.if_else(is_text, joined('"', inner, '"'), text)
    return [text.fill_null("null")]


def as_json(column: Series) -> pa.Array:
    return joined(*value_parts(column))


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
