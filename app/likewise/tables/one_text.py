"""The one text of a typed value, whichever format or database it comes from.

`column_text` does for an Arrow column what `value_text` does for a Python value. docs/files.md has the rule.
"""

import re
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.limits.claims import still_wanted
from likewise.tables.frame import DATE, STRING, changed, flags, joined, whole
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT

Cell = tuple[str | None, int]
"""Text and kind."""

_EXACT_IN_A_DOUBLE = 2**53
_SECOND = 10**9
_NANOSECONDS = {"s": _SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_HEXADECIMAL = re.compile(r"\\x((?:[0-9a-f]{2})*)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def value_text(value: object) -> Cell:
    if value is None:
        return None, NULL
    if isinstance(value, str):
        return value, TEXT
    if isinstance(value, bool):
        return "true" if value else "false", JSON
    if isinstance(value, int):
        return str(value), NUMBER
    if isinstance(value, float | Decimal):
        return (number_text(value), NUMBER) if Decimal(value).is_finite() else (None, NULL)
    if isinstance(value, date):
        return moment_text(value) if isinstance(value, datetime) else value.isoformat(), DATE
    if isinstance(value, time):
        return _time_text(value), DATE
    if isinstance(value, timedelta):
        return interval_text(value // timedelta(microseconds=1) * 1000), DATE
    if isinstance(value, bytes | bytearray | memoryview):
        return binary_text(bytes(value)), TEXT
    if isinstance(value, list | tuple | dict):
        return _encode(plain(value)).decode(), JSON
    return str(value), TEXT


def plain(value: object) -> object:
    """The value as `Table.from_rows` takes it: what JSON has no type for becomes its text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, dict):
        return {value_text(name)[0] or "": plain(inner) for name, inner in value.items()}
    text, kind = value_text(value)
    return Decimal(text) if text and kind == NUMBER else text


def number_text(number: float | Decimal) -> str:
    """A decimal keeps its scale, since the engine takes the numbers 12.50 and 12.5 for equal."""
    if isinstance(number, float) and number.is_integer() and abs(number) < _EXACT_IN_A_DOUBLE:
        return str(int(number))
    exact = Decimal(str(number))
    return format(exact, "f") if abs(exact.adjusted()) < 40 else str(exact)


def moment_text(moment: datetime) -> str:
    """Data frames and sheets hold a date as its midnight. With a time zone, a moment is given in UTC."""
    offset = moment.utcoffset()
    # NumPy's years go on where an offset takes a moment past 0001-01-01 or 9999-12-31.
    utc = np.datetime64(moment.replace(tzinfo=None), "us") - np.timedelta64(offset or timedelta())
    text = _trimmed(f"{utc}{getattr(moment, 'nanosecond', 0):03}")
    return text.removesuffix("T00:00:00") if offset is None else text + "Z"


def _time_text(clock: time) -> str:
    if clock.utcoffset() is None:
        return _trimmed(clock.isoformat("microseconds"))
    return _time_text(datetime.combine(date(2000, 1, 2), clock).astimezone(UTC).time()) + "Z"


def interval_text(nanoseconds: int, months: int = 0) -> str:
    """As a time of day whose hours go on, which PostgreSQL, MySQL and Excel all read. A day is 24 hours."""
    seconds, fraction = divmod(abs(nanoseconds), _SECOND)
    clock = _trimmed(f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}")
    return f"{months} mons " * bool(months) + "-" * (nanoseconds < 0) + clock


def binary_text(data: bytes) -> str:
    """Hive and Impala write text as plain bytes, so bytes that read as text are that text."""
    text = data.decode(errors="replace")
    return "\\x" + data.hex() if "\ufffd" in text or _CONTROL.search(text) or text.startswith("\\x") else text


def text_binary(text: str) -> bytes:
    """The inverse of `binary_text`."""
    digits = _HEXADECIMAL.fullmatch(text)
    return bytes.fromhex(digits[1]) if digits else text.encode()


def _trimmed(with_fraction: str) -> str:
    return with_fraction.rstrip("0").removesuffix(".")


def column_text(values: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, int]:
    """The text and the kind of a column that is not nested, and has no dictionary."""
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        stored = whole(values).storage
        if kind.extension_name == "arrow.uuid":
            return _one_by_one(stored, lambda value: str(uuid.UUID(bytes=value))), TEXT
        if kind.extension_name == "arrow.bool8":
            return column_text(stored.cast(pa.bool_()))
        return column_text(stored)
    if types.is_floating(kind):
        return _floats(whole(values)), NUMBER
    if types.is_timestamp(kind) or types.is_date(kind):
        return _moments(whole(values)), DATE
    if types.is_duration(kind):
        return _one_by_one(values.cast(pa.int64()), lambda count: interval_text(count * _NANOSECONDS[kind.unit])), DATE
    if types.is_interval(kind):
        return _one_by_one(values, lambda v: interval_text(v.days * 86_400 * _SECOND + v.nanoseconds, v.months)), DATE
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return _one_by_one(values, binary_text), TEXT
    text = whole(values.cast(STRING))
    if types.is_time(kind):
        return text if kind.unit == "s" else _without_final_zeros(text), DATE
    if types.is_decimal(kind):
        return _without_exponents(text), NUMBER
    return text, NUMBER if types.is_integer(kind) else JSON if types.is_boolean(kind) else TEXT


def _one_by_one(values: pa.Array | pa.ChunkedArray, as_text: Callable[..., str]) -> pa.Array:
    texts = []
    for at in range(0, len(values), 4096):
        still_wanted()
        part = values[at : at + 4096].to_pylist()
        texts.append(pa.array([None if value is None else as_text(value) for value in part], STRING))
    return whole(pa.chunked_array(texts, STRING))


def _floats(values: pa.Array) -> pa.Array:
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    values = pc.if_else(pc.is_finite(values), values, None)
    # Arrow writes an exponent from 1e10 on, where phone numbers and keys that passed through a data frame are.
    is_whole = pc.and_(pc.equal(pc.trunc(values), values), pc.less(pc.abs(values), float(_EXACT_IN_A_DOUBLE)))
    integers = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False).cast(STRING)
    return _without_exponents(pc.if_else(is_whole, integers, values.cast(STRING)))


def _without_exponents(numbers: pa.Array) -> pa.Array:
    has_one = pc.or_(pc.match_substring(numbers, "e"), pc.match_substring(numbers, "E"))
    return changed(numbers, has_one, lambda text: number_text(Decimal(text)))


def _without_final_zeros(times: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_rtrim(times, "0"), ".")


def _moments(values: pa.Array) -> pa.Array:
    is_date = pa.types.is_date(values.type)
    naive = values if is_date else values.cast(pa.timestamp(values.type.unit))
    text = naive.cast(STRING)
    if (far := pc.starts_with(text, "<")).true_count:
        # Arrow writes "<value out of range>" past the year 32767.
        written = np.datetime_as_string(naive.filter(far).to_numpy(zero_copy_only=False))
        text = pc.replace_with_mask(text, pa.array(flags(far)), pa.array(written.tolist(), STRING))
    if is_date:
        return text
    if values.type.unit != "s":
        text = _without_final_zeros(text)
    text = pc.replace_substring(text, " ", "T")
    if values.type.tz:
        return pc.if_else(text.is_valid(), joined(text, "Z"), None)
    return pc.if_else(pc.ends_with(text, "T00:00:00"), pc.replace_substring(text, "T00:00:00", ""), text)
