"""Between typed values and the text that is compared: numbers in plain digits, dates as ISO 8601."""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, repeat

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.limits.estimates import PYTHON_VALUE
from likewise.options import GENERATED_KEY
from likewise.tables.frame import DATE, STRING, Frame, Series, changed, joined, whole
from likewise_engine.index import Index
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT

_EXACT_IN_A_DOUBLE = 2**53
_VALUES_AT_ONCE = 1 << 16
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def from_typed(values: pa.ChunkedArray, limits: Limits) -> Series:
    """The column keeps its typed values too, so that they go back out untouched."""
    text, kind = _as_text(values, limits)
    return Series.of(text, kind, values)


def _as_text(values: pa.ChunkedArray, limits: Limits) -> tuple[pa.Array | pa.ChunkedArray, int]:
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        stored = pa.chunked_array([chunk.storage for chunk in values.chunks], kind.storage_type)
        if kind.extension_name == "arrow.uuid":
            return _one_by_one(stored, lambda value: str(uuid.UUID(bytes=value))), TEXT
        return _as_text(stored, limits)
    if types.is_dictionary(kind):
        is_string = types.is_string(kind.value_type)
        wide = values.cast(pa.dictionary(kind.index_type, STRING)) if is_string else values
        return _as_text(wide.cast(wide.type.value_type), limits)
    if types.is_nested(kind):
        return _one_by_one(values, lambda value: _encode(value).decode(), limits), JSON
    if types.is_floating(kind):
        return _floats(whole(values)), NUMBER
    if types.is_timestamp(kind):
        return _moments(values), DATE
    if types.is_duration(kind):
        return _one_by_one(values.cast(pa.duration("us"), safe=False), str), TEXT
    try:
        text = whole(values.cast(STRING))
    except pa.ArrowInvalid:
        # Bytes that are no UTF-8.
        return _one_by_one(values, bytes.hex), TEXT
    if types.is_time(kind) and kind.unit != "s":
        return _without_final_zeros(text), TEXT
    if types.is_decimal(kind):
        return _plain(text), NUMBER
    kinds = ((types.is_integer, NUMBER), (types.is_boolean, JSON), (types.is_date, DATE))
    return text, next((found for is_such, found in kinds if is_such(kind)), TEXT)


def _one_by_one(values: pa.ChunkedArray, as_text: Callable[..., str], nested: Limits | None = None) -> pa.ChunkedArray:
    parts: Iterable[pa.Array] = (chunk[at : at + 4096] for chunk in values.chunks for at in range(0, len(chunk), 4096))
    if nested:
        parts = chain.from_iterable(map(_bounded, parts, repeat(nested)))
    texts = []
    for part in parts:
        still_wanted()
        texts.append(pa.array([None if value is None else as_text(value) for value in part.to_pylist()], STRING))
    return pa.chunked_array(texts, STRING)


def _bounded(values: pa.Array, limits: Limits) -> Iterator[pa.Array]:
    """Parts with few values inside, or of one row. A part becomes Python objects at once, which holds the GIL."""
    count = _values_inside(values)
    if count > min(_VALUES_AT_ONCE, limits.row_values) and len(values) > 1:
        yield from _bounded(values[: len(values) // 2], limits)
        yield from _bounded(values[len(values) // 2 :], limits)
    else:
        limits.check("row_values", count, "A list in a cell is too long. ")
        need("decoding", PYTHON_VALUE * count)
        yield values


def _values_inside(values: pa.Array) -> int:
    kind, size = values.type, len(values)
    if isinstance(kind, pa.BaseExtensionType):
        return _values_inside(values.storage)
    if not size or not pa.types.is_nested(kind):
        return size
    if pa.types.is_struct(kind):
        return size + sum(_values_inside(values.field(at)) for at in range(kind.num_fields))
    if pa.types.is_fixed_size_list(kind):
        return size + _values_inside(values.values.slice(values.offset * kind.list_size, size * kind.list_size))
    return size + _values_inside(values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()])


def _floats(values: pa.Array) -> pa.Array:
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    values = pc.if_else(pc.is_finite(values), values, None)
    # Arrow writes an exponent from 1e10 on, where phone numbers and keys that passed through a data frame are.
    is_whole = pc.and_(pc.equal(pc.trunc(values), values), pc.less(pc.abs(values), float(_EXACT_IN_A_DOUBLE)))
    integers = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False).cast(STRING)
    return _plain(pc.if_else(is_whole, integers, values.cast(STRING)))


def _plain(numbers: pa.Array) -> pa.Array:
    def digits(text: str) -> str:
        return format(Decimal(text), "f") if abs(Decimal(text).adjusted()) < 40 else str(Decimal(text))

    return changed(numbers, pc.or_(pc.match_substring(numbers, "e"), pc.match_substring(numbers, "E")), digits)


def _without_final_zeros(times: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_rtrim(times, "0"), ".")


def _moments(values: pa.ChunkedArray) -> pa.Array:
    """Data frames and sheets hold a date as its midnight. With a time zone, a moment is given in UTC."""
    text = whole(values.cast(pa.timestamp(values.type.unit)).cast(STRING))
    if values.type.unit != "s":
        text = _without_final_zeros(text)
    if values.type.tz:
        text = pc.if_else(text.is_valid(), joined(text, "Z"), None)
    else:
        text = pc.if_else(pc.ends_with(text, " 00:00:00"), pc.replace_substring(text, " 00:00:00", ""), text)
    return pc.replace_substring(text, " ", "T")


def type_of(column: Series) -> pa.DataType:
    """The type that holds every value exactly; the null type if there is none."""
    kinds = set(np.flatnonzero(np.bincount(column.kinds, minlength=1)).tolist()) - {NULL}
    if not kinds:
        return pa.null()
    tried = {NUMBER: (pa.int64(), pa.uint64()), DATE: (pa.date32(), pa.timestamp("us")), JSON: (pa.bool_(),)}
    for kind in tried.get(min(kinds), ()) if len(kinds) == 1 else ():
        with suppress(pa.ArrowInvalid):
            column.text.cast(kind)
            return kind
    return pa.float64() if kinds == {NUMBER} and _fits_doubles(column.text) else STRING


def _fits_doubles(numbers: pa.Array) -> bool:
    long = numbers.filter(pc.or_(pc.greater(pc.binary_length(numbers), 15), pc.match_substring(numbers, "E")))
    return not len(long) or pc.equal(_floats(long.cast(pa.float64())), long).true_count == len(long)


def common_type(types: Collection[pa.DataType]) -> pa.DataType:
    known = {kind for kind in types if kind != pa.null()}
    return known.pop() if len(known) == 1 else STRING


def with_type(column: Series, kind: pa.DataType | None = None) -> Series:
    if column.typed is not None:
        return column
    return replace(column, typed=column.text.cast(common_type([type_of(column)]) if kind is None else kind))


def with_types(rows: Frame) -> Frame:
    return replace(rows, columns=list(map(with_type, rows.columns)))


def stored_type(indexes: Sequence[Index], name: str) -> pa.DataType:
    """Judged by all stored rows, so that a column's type does not depend on which rows were found."""
    return common_type([kind for index in indexes for kind in _types_in(index, name)])


def key_type(indexes: Sequence[Index]) -> pa.DataType:
    """One type for the keys of all these indexes."""
    if any(len(index.definition.key) > 1 for index in indexes):
        return STRING
    return common_type([kind for index in indexes for kind in _types_in(index, index.definition.key[0])])


def _types_in(index: Index, name: str) -> list[pa.DataType]:
    if (name,) == index.definition.key == (GENERATED_KEY,) and not len(index):
        return [pa.int64()]
    return [_segment_type(segment, name) for segment in index.segments]


def _segment_type(segment: Segment, name: str) -> pa.DataType:
    if ("type", name) not in segment.derived:
        table = segment.table
        has_text = name in table.names and (table.kinds[:, table.names.index(name)] == TEXT).any()
        kind = STRING if has_text else type_of(Frame.from_table(table.select([name])).columns[0])
        segment.derived["type", name] = kind
    return segment.derived["type", name]
