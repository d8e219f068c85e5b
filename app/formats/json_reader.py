"""JSON bodies. Numbers keep every digit."""

import codecs
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from app.errors import Malformed
from app.formats.compression import Buffer
from app.formats.text import as_utf8
from app.formats.upload import Upload
from app.limits import Limits
from indexes.errors import InvalidInput
from indexes.splitting import split_list
from indexes.table import Table

Value = TypeVar("Value")

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ANYTHING = msgspec.json.Decoder(msgspec.Raw)
_OPTION: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_ROWS = msgspec.json.Decoder(list[dict[str, Any]], float_hook=Decimal)
_PAIRS = msgspec.json.Decoder(list[tuple[Any, Any]], float_hook=Decimal)

_BYTES_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 4096
"""A large body is decoded in parts, which bounds its Python objects and lets other requests run in between."""


def _decode(decoder: msgspec.json.Decoder[Value], data: Buffer | msgspec.Raw, wanted: str) -> Value:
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


def split_body(data: Buffer, tables: Sequence[str]) -> tuple[dict[str, Any], dict[str, msgspec.Raw]]:
    """The options, and the fields named in `tables` still undecoded."""
    if data.startswith(codecs.BOM_UTF8):
        data = data[len(codecs.BOM_UTF8) :]
    fields = _decode(_FIELDS, data, "The body must be a JSON object") if data else {}
    undecoded = {name: fields.pop(name) for name in tables if name in fields}
    return {name: _decode(_OPTION, raw, f"The option {name!r} is not valid") for name, raw in fields.items()}, undecoded


class JsonRows(Upload):
    has_header = False

    def __init__(self, raw: msgspec.Raw, limits: Limits, field: str) -> None:
        super().__init__(limits)
        self._raw, self._field = raw, field

    def _read(self, expected: Sequence[str]) -> Table:
        raw, self._raw = self._raw, msgspec.Raw()
        wanted = f"`{self._field}` must be a list of objects"
        if len(raw) <= _BYTES_AT_ONCE:
            rows = _decode(_ROWS, raw, wanted)
            names = dict.fromkeys(chain.from_iterable(rows))
            self.limits.check_shape(len(rows), len(names))
            return Table.from_rows(rows, tuple(names))
        size, cuts = _counted(raw, self.limits, wanted)
        parts, names = [], {}
        for at, (start, end) in enumerate(pairwise(cuts)):
            place = f" (`$[0]` stands for row {at * _ROWS_AT_ONCE + 1})" if at else ""
            rows = _decode(_ROWS, b"[%b]" % bytes(memoryview(raw)[start + 1 : end]), wanted + place)
            names |= dict.fromkeys(chain.from_iterable(rows))
            self.limits.check_shape(size, len(names))
            parts.append(Table.from_rows(rows, tuple(names)))
        return Table.concat(parts)


def _counted(raw: msgspec.Raw, limits: Limits, wanted: str) -> tuple[int, list[int]]:
    """How many items a list has, and where to cut it. Nothing is kept for each item, so too many cost no memory."""
    data = np.frombuffer(memoryview(raw), np.uint8)
    if data[0] != ord("["):
        raise InvalidInput(f"{wanted}.")
    size, cuts = split_list(data, _ROWS_AT_ONCE)
    limits.check("request_rows", size)
    return size, cuts


class JsonFile(Upload):
    """A list of rows, or a request's body that has nothing but `rows`."""

    has_header = False

    def __init__(self, data: Buffer, limits: Limits, encoding: str | None) -> None:
        super().__init__(limits)
        self._data, self._encoding = data, encoding

    def _read(self, expected: Sequence[str]) -> Table:
        data, self._data = as_utf8(self._data, self._encoding, self.limits), b""
        self.limits.check("json_bytes", len(data))
        raw = _decode(_ANYTHING, data, "The file must be JSON")
        if memoryview(raw)[0] == ord("{"):
            others, tables = split_body(data, ["rows"])
            if others or not tables:
                raise InvalidInput('A JSON file holds a list of rows, or {"rows": […]} and nothing else.')
            raw = tables["rows"]
        return JsonRows(raw, self.limits, "rows")._read(expected)


class JsonPairs(JsonRows):
    def _read(self, expected: Sequence[str]) -> Table:
        wanted = "`pairs` must be a list of lists of two values"
        _counted(self._raw, self.limits, wanted)
        pairs = _decode(_PAIRS, self._raw, wanted)
        self.limits.check_shape(len(pairs), 2)
        return Table.from_rows([dict(zip(expected, pair, strict=True)) for pair in pairs], expected)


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
