"""How large a Parquet file's pages are once expanded.

The sizes in the footer may be false: pyarrow allocates what each page's own header says. The headers are in Thrift's
compact protocol, and their fields are known by their numbers in the format's `parquet.thrift`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.admission import still_wanted
from app.estimates import CELL_OVERHEAD

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_PAGE_TYPE, _EXPANDED_SIZE, _STORED_SIZE = (1, _I32), (2, _I32), (3, _I32)
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: (5, _STRUCT), _DICTIONARY: (7, _STRUCT), _DATA_V2: (8, _STRUCT)}
_VALUES, _ENCODING, _LEVEL_ENCODINGS = (1, _I32), {_DATA: (2, _I32), _DATA_V2: (4, _I32)}, ((4, _I32), (3, _I32))
_LEVEL_BYTES, _NOT_COMPRESSED = ((5, _I32), (6, _I32)), (7, _FALSE)
_RLE, _DELTA_BYTE_ARRAY = 3, 7
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}
_LARGEST_BLOCK = 1 << 16
_PADDING = 100
"""pyarrow reads so far past a chunk's stated end, for files whose writer left a header out of the size."""


@dataclass(frozen=True)
class _Page:
    kind: int
    details: dict[tuple[int, int], Any]
    stored: memoryview
    size: int


def expanded_size(data: pa.Buffer, about: pq.FileMetaData, admit: Callable[[int], None]) -> int:
    """At most so many bytes are allocated to read the file. `admit` is told before any are for measuring it."""
    groups, whole = map(about.row_group, range(about.num_row_groups)), memoryview(data).cast("B")
    chunks = [(group.column(at), about.schema.column(at)) for group in groups for at in range(about.num_columns)]
    if sum(max(chunk.total_compressed_size, 0) for chunk, _ in chunks) > len(data):
        raise ValueError("its columns overlap, or it is cut off")
    size = 0
    try:
        for chunk, column in chunks:
            # A value of a fixed length is written out at once, even from a dictionary.
            least = max(CELL_OVERHEAD, column.length or 0)
            for page in _pages(whole, chunk):
                size += max(page.size, least * page.details[_VALUES])
                if page.kind in _ENCODING and page.details[_ENCODING[page.kind]] == _DELTA_BYTE_ARRAY:
                    admit(size)
                    size += _repeated_bytes(page, chunk.compression, column)
    except (IndexError, KeyError, RecursionError):
        raise ValueError("a page is damaged") from None
    return size


def _pages(data: memoryview, chunk: pq.ColumnChunkMetaData) -> Iterator[_Page]:
    start, values = chunk.data_page_offset, 0
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    reader, end = _Thrift(data, start), start + chunk.total_compressed_size
    while values < chunk.num_values and reader.at < end + _PADDING:
        still_wanted()
        header = reader.struct()
        kind, size, stored = header[_PAGE_TYPE], header[_EXPANDED_SIZE], header[_STORED_SIZE]
        details = header[_DETAILS[kind]] if kind in _DETAILS else {_VALUES: 0}
        if min(size, stored, details[_VALUES]) < 0:
            raise ValueError("a page has a negative size")
        yield _Page(kind, details, data[reader.at : reader.at + stored], size)
        values += details[_VALUES] * (kind != _DICTIONARY)
        reader.at += stored


def _repeated_bytes(page: _Page, compression: str, column: pq.ColumnSchema) -> int:
    """In this encoding a value begins with some of the one before it, so each could be as long as the page."""
    most: int = page.details[_VALUES] * max(page.size, len(page.stored))
    levels = [at for at, level in enumerate((column.max_repetition_level, column.max_definition_level)) if level]
    start = 0 if page.kind == _DATA else sum(page.details[field] for field in _LEVEL_BYTES)
    body = page.stored[start:]
    if compression != "UNCOMPRESSED" and _NOT_COMPRESSED not in page.details and len(body):
        if compression not in _CODECS:
            return most
        body = memoryview(pa.decompress(body, page.size - start, _CODECS[compression])).cast("B")
    for level in levels if page.kind == _DATA else ():
        if page.details[_LEVEL_ENCODINGS[level]] != _RLE:
            return most
        body = body[4 + int.from_bytes(body[:4], "little") :]
    return min(_sum_of_deltas(_Thrift(body, 0), page.details[_VALUES]), most) if len(body) else 0


def _sum_of_deltas(reader: "_Thrift", most: int) -> int:
    """Of the numbers in a DELTA_BINARY_PACKED run."""
    block, parts, count, last = reader.unsigned(), reader.unsigned(), reader.unsigned(), reader.signed()
    if count > most or not 0 < parts <= block // 32 or block > _LARGEST_BLOCK:
        raise ValueError("a page is damaged")
    total, left, each = abs(last), count - 1, block // parts
    while left > 0:
        still_wanted()
        least, widths = reader.signed(), [reader.byte() for _ in range(parts)]
        for width in widths[: -(-left // each)]:
            size = min(each, left)
            bits = np.unpackbits(
                np.frombuffer(reader.data[reader.at : reader.at + each * width // 8], np.uint8), bitorder="little"
            )
            deltas = bits[: size * width].reshape(size, width) @ (1 << np.arange(width)) + least
            numbers = (last + np.cumsum(deltas)).astype(np.uint32)
            total, last, left = total + int(numbers.sum(dtype=np.int64)), int(numbers[-1]), left - size
            reader.at += each * width // 8
    return total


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
