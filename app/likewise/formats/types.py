"""From a typed column to the text that is compared, and back to the type that holds it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.limits.estimates import PYTHON_VALUE
from likewise.options import GENERATED_KEY
from likewise.tables.frame import DATE, STRING, Frame, Series, flags
from likewise.tables.one_text import column_text, value_text
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints
from likewise_engine.segments.segment import Segment
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT

_VALUES_AT_ONCE = 1 << 16


def from_typed(values: pa.ChunkedArray, limits: Limits) -> Series:
    """The column keeps its typed values too, so that they go back out untouched."""
    text, kind = _as_text(values, limits)
    return Series.of(text, kind, values)


def _as_text(values: pa.ChunkedArray, limits: Limits) -> tuple[pa.Array | pa.ChunkedArray, int]:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        is_string = types.is_string(kind.value_type)
        wide = values.cast(pa.dictionary(kind.index_type, STRING)) if is_string else values
        return _as_text(wide.cast(wide.type.value_type), limits)
    if not types.is_nested(getattr(kind, "storage_type", kind)):
        return column_text(values)
    texts = []
    for chunk in values.chunks:
        for at in range(0, len(chunk), 4096):
            for part in _bounded(chunk[at : at + 4096], limits):
                still_wanted()
                texts.append(pa.array([value_text(value)[0] for value in _as_json(part)], STRING))
    return pa.chunked_array(texts, STRING), JSON


def _as_json(values: pa.Array) -> list[Any]:
    """Not `to_pylist`, since Python's dates hold neither nanoseconds nor all of Arrow's years."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _as_json(values.dictionary_decode())
    if not types.is_nested(getattr(kind, "storage_type", kind)):
        text, cell = column_text(values)
        if cell == NUMBER:
            return [number and Decimal(number) for number in text.to_pylist()]
        return list((text.cast(pa.bool_()) if cell == JSON else text).to_pylist())
    if isinstance(kind, pa.BaseExtensionType):
        return _as_json(values.storage)
    found: list[Any]
    if types.is_struct(kind):
        fields = {field.name: _as_json(values.field(at)) for at, field in enumerate(kind)}
        found = [{name: inner[row] for name, inner in fields.items()} for row in range(len(values))]
    else:
        ends = _ends(values)
        items = _as_json(values.values[ends[0] : ends[-1]])
        if types.is_map(kind):
            items = [list(item.values()) for item in items]
        found = [items[start:stop] for start, stop in pairwise((ends - ends[0]).tolist())]
    return [value if valid else None for value, valid in zip(found, flags(values.is_valid()), strict=True)]


def _ends(lists: pa.Array) -> Ints:
    """Where among `lists.values` each list starts, and the last one ends."""
    if pa.types.is_fixed_size_list(lists.type):
        return np.asarray((lists.offset + np.arange(len(lists) + 1)) * lists.type.list_size)
    return np.asarray(lists.offsets, np.int64) if len(lists) else np.zeros(1, np.int64)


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
    ends = _ends(values)
    return size + _values_inside(values.values[ends[0] : ends[-1]])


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
    return not len(long) or pc.equal(column_text(long.cast(pa.float64()))[0], long).true_count == len(long)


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
