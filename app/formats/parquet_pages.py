"""How large a Parquet file's pages are once expanded.

The sizes in the footer may be false: pyarrow allocates what each page's own header says. The headers are in Thrift's
compact protocol, and their fields are known by their numbers in the format's `parquet.thrift`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from app.admission import still_wanted

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_PAGE_TYPE, _EXPANDED_SIZE, _STORED_SIZE = (1, _I32), (2, _I32), (3, _I32)
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: (5, _STRUCT), _DICTIONARY: (7, _STRUCT), _DATA_V2: (8, _STRUCT)}
_VALUES = (1, _I32)
_DICTIONARY_ENTRY = 16
_PADDING = 100
"""pyarrow reads so far past a chunk's stated end, for files whose writer left a header out of the size."""


@dataclass
class Pages:
    """Those of one column in one row group."""

    size: int = 0
    largest: int = 0
    values: int = 0


def measure_pages(data: pa.Buffer, chunks: Sequence[pq.ColumnChunkMetaData]) -> list[Pages]:
    if sum(max(chunk.total_compressed_size, 0) for chunk in chunks) > len(data):
        raise ValueError("its columns overlap, or it is cut off")
    try:
        return [_measure(memoryview(data).cast("B"), chunk) for chunk in chunks]
    except (IndexError, KeyError, RecursionError):
        raise ValueError("the header of a page is damaged") from None


def _measure(data: memoryview, chunk: pq.ColumnChunkMetaData) -> Pages:
    start, pages = chunk.data_page_offset, Pages()
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    reader, end = _Thrift(data, start), start + chunk.total_compressed_size
    while pages.values < chunk.num_values and reader.at < end + _PADDING:
        still_wanted()
        header = reader.struct()
        kind, size, stored = header[_PAGE_TYPE], header[_EXPANDED_SIZE], header[_STORED_SIZE]
        values = header[_DETAILS[kind]][_VALUES] if kind in _DETAILS else 0
        if min(size, stored, values) < 0:
            raise ValueError("a page has a negative size")
        pages.size += max(size, stored, _DICTIONARY_ENTRY * values * (kind == _DICTIONARY))
        pages.values += values * (kind != _DICTIONARY)
        pages.largest = max(pages.largest, size, stored)
        reader.at += stored
    return pages


@dataclass
class _Thrift:
    data: memoryview
    at: int

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self.byte()) & 127) << shift
            if byte < 128:
                return number
        raise ValueError("a number in the header of a page is too long")

    def signed(self) -> int:
        number = self.unsigned() & 0xFFFFFFFF
        return number >> 1 ^ -(number & 1)

    def struct(self) -> dict[tuple[int, int], Any]:
        """Its fields by their number and type."""
        fields, number = {}, 0
        while (byte := self.byte()) & 15:
            number = number + (byte >> 4) if byte >> 4 else self.signed()
            if not 0 < number < 1 << 15:
                raise KeyError(number)
            fields[number, byte & 15] = self.value(byte & 15)
        return fields

    def value(self, kind: int) -> Any:
        """No page header has a list or a map."""
        if kind in (_I16, _I32, _I64):
            return self.signed()
        if kind == _STRUCT:
            return self.struct()
        skipped = self.unsigned() if kind == _BINARY else {_TRUE: 0, _FALSE: 0, _BYTE: 1, _DOUBLE: 8}[kind]
        self.at += skipped
        return None
