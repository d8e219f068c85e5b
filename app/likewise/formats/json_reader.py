"""JSON bodies. Numbers keep every digit."""

import codecs
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from likewise.errors import Malformed
from likewise.formats.compression import Buffer
from likewise.formats.text import as_utf8
from likewise.formats.upload import File, Upload
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import OPTION_VALUE, PYTHON_VALUE
from likewise_engine.errors import InvalidInput
from likewise_engine.tables.json_list import split_list
from likewise_engine.tables.table import Table

Value = TypeVar("Value")

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ANYTHING = msgspec.json.Decoder(msgspec.Raw)
_OPTION: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_ITEMS: msgspec.json.Decoder[Any] = msgspec.json.Decoder(list[msgspec.Raw])
_ROWS = msgspec.json.Decoder(list[dict[str, Any]], float_hook=Decimal)
_PAIRS = msgspec.json.Decoder(list[tuple[Any, Any]], float_hook=Decimal)

_OBJECT = re.compile(rb"\s*{")
_LONG_OPTIONS = "The options are too long. "

_CELLS_AT_ONCE = 1 << 16
_UNSEEN_BYTES = 1 << 16
_MOST_FIELDS = 1000
_BYTES_AT_ONCE = 1 << 19
_ROWS_AT_ONCE = 4096
"""A large body is decoded in parts, which bounds its Python objects and lets other requests run in between."""


def _decode(decoder: msgspec.json.Decoder[Value], data: Buffer | memoryview | msgspec.Raw, wanted: str) -> Value:
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{wanted}: {error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Malformed(f"The body is not valid JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise InvalidInput("The JSON is nested too deeply. Send such a value as text.") from None
    except ArithmeticError:
        raise InvalidInput("The JSON has a number whose exponent is too large. Send it as text.") from None


def check_at_once(text: memoryview, limits: Limits, place: str) -> None:
    """Call this before JSON is decoded in one piece, which holds the GIL and makes an object of each value."""
    limits.check("row_bytes", len(text), place)
    values = _values_in(text)
    limits.check("row_values", values, place)
    need("decoding", PYTHON_VALUE * values + 4 * len(text))


def check_options(texts: Collection[Buffer | msgspec.Raw], limits: Limits, limit: str = "option_values") -> None:
    """The same for options. `limit` names the one on their values."""
    size = sum(map(len, texts))
    if size > min(_UNSEEN_BYTES, limits.option_values, limits.row_bytes):
        limits.check("row_bytes", size, _LONG_OPTIONS)
        values = sum(_values_in(memoryview(text)) for text in texts)
        limits.check(limit, values, _LONG_OPTIONS)
        need("options", OPTION_VALUE * values + 4 * size)


def _values_in(text: memoryview) -> int:
    """At most so many, since these marks may stand in a text too."""
    data = np.frombuffer(text, np.uint8)
    pieces = (data[at : at + _BYTES_AT_ONCE] for at in range(0, len(data), _BYTES_AT_ONCE))
    return sum(int(np.count_nonzero(piece == mark)) for piece in pieces for mark in b",[{")


def split_body(
    data: Buffer, tables: Sequence[str], limits: Limits | None = None, long: Collection[str] = ()
) -> tuple[dict[str, Any], dict[str, msgspec.Raw]]:
    """The options, and the fields named in `tables` still undecoded. So are the items of a list named in `long`."""
    text = memoryview(data)[len(codecs.BOM_UTF8) :] if data.startswith(codecs.BOM_UTF8) else data
    if len(text) > _BYTES_AT_ONCE and _OBJECT.match(text) and _fields_in(text) > _MOST_FIELDS:
        raise InvalidInput(f'The body has more than {_MOST_FIELDS:,} fields. Send rows as in {{"rows": […]}}.')
    fields = _decode(_FIELDS, text, "The body must be a JSON object") if text else {}
    undecoded = {name: fields.pop(name) for name in tables if name in fields}
    if limits and fields:
        # A list of decisions is as long as rows are, but is read as options are.
        check_options(fields.values(), limits, "row_values" if "decisions" in fields else "option_values")
    options = {
        name: _decode(_ITEMS if name in long else _OPTION, raw, f"The option {name!r} is not valid")
        for name, raw in fields.items()
    }
    return options, undecoded


def decode_items(items: Sequence[msgspec.Raw], wanted: str) -> list[dict[str, Any]]:
    """Some of a `long` list of objects."""
    return _decode(_ROWS, b"[%b]" % b",".join(items), wanted)


def _fields_in(text: Buffer | memoryview) -> int:
    return split_list(np.frombuffer(text, np.uint8), len(text))[0]


class Parts:
    """A table from rows that are decoded a few at a time."""

    def __init__(self, limits: Limits, names: Sequence[str] = ()) -> None:
        self._limits, self._names = limits, dict.fromkeys(names)
        self._tables: list[Table] = []
        self.size = self._text = 0

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        self._names |= dict.fromkeys(chain.from_iterable(rows))
        self.size += len(rows)
        self._limits.check_shape(self.size, len(self._names), self._text)
        # One wide row gives every other as many cells.
        step = max(_CELLS_AT_ONCE // max(len(self._names), 1), 1)
        for at in range(0, len(rows), step):
            self._tables.append(Table.from_rows(rows[at : at + step], tuple(self._names)))
            self._text += len(self._tables[-1].cells.data)

    def table(self) -> Table:
        if len(self._tables) == 1:
            return self._tables[0]
        return Table.concat(self._tables) if self._tables else Table.from_rows([], tuple(self._names))


class JsonRows(Upload):
    has_header = False

    def __init__(self, raw: msgspec.Raw, limits: Limits, field: str) -> None:
        super().__init__(limits)
        self._raw, self._field = raw, field

    def _read(self, expected: Sequence[str]) -> Table:
        parts = Parts(self.limits)
        for rows in self._decoded(_ROWS, f"`{self._field}` must be a list of objects"):
            parts.add(rows)
        return parts.table()

    def _decoded(self, decoder: msgspec.json.Decoder[list[Value]], wanted: str) -> Iterator[list[Value]]:
        text, self._raw = memoryview(self._raw), msgspec.Raw()
        if len(text) <= min(_UNSEEN_BYTES, self.limits.row_values, self.limits.row_bytes):
            yield _decode(decoder, text, wanted)
            return
        if text[0] != ord("["):
            raise InvalidInput(f"{wanted}.")
        # Nothing is kept for each item, so too many cost no memory.
        size, cuts = split_list(np.frombuffer(text, np.uint8), _ROWS_AT_ONCE)
        self.limits.check("request_rows", size)
        done = 0
        for start, end in pairwise(cuts):
            for part in self._bounded(text[start : end + 1], min(size - done, _ROWS_AT_ONCE)):
                place = f" (`$[0]` stands for row {done + 1})" if done else ""
                check_at_once(part, self.limits, f"Row {done + 1} is too long. ")
                items = _decode(decoder, b"".join((b"[", part, b"]")), wanted + place)
                done += len(items)
                yield items

    def _bounded(self, text: memoryview, most: int) -> Iterator[memoryview]:
        """The items between two cuts, in parts that are short or of one item."""
        if most <= 1 or len(text) <= min(_BYTES_AT_ONCE, self.limits.row_values, self.limits.row_bytes):
            yield text[1:-1]
            return
        fewer = max(most // 8, 1)
        # A cut is a comma, and the items after it are in no list that the count would see.
        need("decoding", len(text))
        opened = np.frombuffer(text, np.uint8).copy()
        opened[0], opened[-1] = b"[]"
        size, cuts = split_list(opened, fewer)
        del opened
        for start, end in pairwise(cuts):
            yield from self._bounded(text[start : end + 1], min(fewer, size))


class JsonFile(File):
    """A list of rows, or a request's body that has nothing but `rows`."""

    has_header = False

    def _read(self, expected: Sequence[str]) -> Table:
        data = as_utf8(self._take(), self._encoding, self.limits)
        self.limits.check("json_bytes", len(data))
        raw = _decode(_ANYTHING, data, "The file must be JSON")
        if memoryview(raw)[0] == ord("{"):
            others, tables = split_body(data, ["rows"], self.limits)
            if others or not tables:
                raise InvalidInput('A JSON file holds a list of rows, or {"rows": […]} and nothing else.')
            raw = tables["rows"]
        return JsonRows(raw, self.limits, "rows")._read(expected)


class JsonPairs(JsonRows):
    def _read(self, expected: Sequence[str]) -> Table:
        parts = Parts(self.limits, expected)
        for pairs in self._decoded(_PAIRS, "`pairs` must be a list of lists of two values"):
            parts.add([dict(zip(expected, pair, strict=True)) for pair in pairs])
        return parts.table()


def read_key(text: str, names: Sequence[str]) -> Table:
    """A key as a URL has it: the value itself, or for several columns a JSON list or values separated by commas."""
    values: list[Any] = [text] if len(names) == 1 else text.split(",")
    if len(names) > 1 and text.startswith("["):
        try:
            values = msgspec.json.Decoder(list[Any], float_hook=Decimal).decode(text)
        except (msgspec.DecodeError, RecursionError, ArithmeticError):
            values = []
    if len(values) != len(names):
        raise InvalidInput(
            f"The key has {len(names)} columns ({', '.join(names)}). "
            "Give a value for each, separated by commas or as a JSON list."
        )
    return Table.from_rows([dict(zip(names, values, strict=True))])
