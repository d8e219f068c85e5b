"""JSON Lines: one object on each line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.formats.compression import Buffer
from app.formats.json_reader import Parts, check_at_once
from app.formats.text import as_utf8
from app.formats.upload import File
from app.frame import DATE, Frame, Series, all_bytes, changed, joined
from indexes.errors import InvalidInput
from indexes.table import TEXT, Table

_ROW = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_FAULTS = (msgspec.DecodeError, RecursionError, ArithmeticError)
_BYTES_AT_ONCE = 1 << 19
_ESCAPED = np.isin(np.arange(256), [*range(32), *b'"\\'])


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
            labels = [f"{',' if at else '{'}{_quoted(name)}:" for at, name in enumerate(part.names)]
            fields = chain.from_iterable(zip(labels, map(as_json, part.columns), strict=True))
            yield all_bytes(joined(*fields, "}\n"))


def as_json(column: Series) -> pa.Array:
    """Each cell as JSON."""
    text, is_text = column.text, (column.kinds == TEXT) | (column.kinds == DATE)
    if is_text.any():
        inner = text
        if _ESCAPED[np.frombuffer(all_bytes(text), np.uint8)].any():
            inner = changed(text, pc.match_substring_regex(text, r'[\x00-\x1f"\\]'), lambda cell: _quoted(cell)[1:-1])
        quoted = joined('"', inner, '"')
        text = quoted if is_text.all() else pc.if_else(is_text, quoted, text)
    return text.fill_null("null")


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
