"""How large a Parquet file is once expanded. Fields are known by their numbers in the format's `parquet.thrift`.

The sizes in the footer may be false: pyarrow allocates what each page's own header says. It shows no such header, and
asking it about a damaged chunk of a column aborts the process, so both are read here.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from likewise.formats.thrift import FALSE, I32, I64, LIST, STRUCT, Fields, Thrift
from likewise.limits.claims import still_wanted
from likewise.limits.estimates import CELL_OVERHEAD

_ROW_GROUPS, _COLUMNS, _ABOUT = (4, LIST), (1, LIST), (3, STRUCT)
_PAGE_TYPE, _EXPANDED_SIZE, _STORED_SIZE = (1, I32), (2, I32), (3, I32)
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: (5, STRUCT), _DICTIONARY: (7, STRUCT), _DATA_V2: (8, STRUCT)}
_VALUES, _ENCODING, _LEVEL_ENCODINGS = (1, I32), {_DATA: (2, I32), _DATA_V2: (4, I32)}, ((4, I32), (3, I32))
_LEVEL_BYTES, _NOT_COMPRESSED = ((5, I32), (6, I32)), (7, FALSE)
_RLE, _DELTA_LENGTH_BYTE_ARRAY, _DELTA_BYTE_ARRAY = 3, 6, 7
_CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}

_FOOTER_GROWTH = 50
_LARGEST_BLOCK = 1 << 16
_PADDING = 100
"""pyarrow reads so far past a chunk's stated end, for files whose writer left a header out of the size."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """One column in one row group."""

    column: int
    has_deltas: bool
    codec: int
    values: int
    start: int
    size: int

    @classmethod
    def of(cls, column: int, about: Fields) -> "Chunk":
        start, dictionary = about[9, I64], about.get((11, I64), 0)
        has_deltas = _DELTA_BYTE_ARRAY in about[2, LIST] or _DELTA_LENGTH_BYTE_ARRAY in about[2, LIST]
        start = dictionary if 0 < dictionary < start else start
        return cls(column, has_deltas, about[4, I32], about[5, I64], start, about[7, I64])


@dataclass(frozen=True)
class _Page:
    kind: int
    details: Fields
    stored: memoryview
    size: int


@contextmanager
def _whole(part: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, RecursionError, TypeError):
        raise ValueError(f"{part} is damaged") from None


def read_chunks(data: pa.Buffer, admit: Callable[[int], None]) -> list[Chunk]:
    """`admit` is told of memory before it is spent."""
    whole = memoryview(data).cast("B")
    size = int.from_bytes(whole[-8:-4], "little")
    if bytes(whole[-4:]) != b"PAR1" or size + 8 > len(whole):
        raise ValueError("it is cut off, encrypted or of another format")
    admit(_FOOTER_GROWTH * size)
    with _whole("its footer"):
        groups = Thrift(whole[-8 - size : -8]).struct()[_ROW_GROUPS]
        chunks = [Chunk.of(at, chunk[_ABOUT]) for group in groups for at, chunk in enumerate(group[_COLUMNS])]
    if sum(max(chunk.size, 0) for chunk in chunks) > len(data):
        raise ValueError("its columns overlap")
    return chunks


def expanded_size(
    data: pa.Buffer, chunks: Sequence[Chunk], columns: Sequence[pq.ColumnSchema], admit: Callable[[int], None]
) -> int:
    """About how many bytes are allocated to read the file, with its dictionaries left as they are."""
    size, whole = 0, memoryview(data).cast("B")
    with _whole("a page"):
        for chunk in chunks:
            # A value of a fixed length is written out at once, even from a dictionary.
            least = max(CELL_OVERHEAD, columns[chunk.column].length or 0)
            for page in _pages(whole, chunk):
                size += max(page.size, least * page.details[_VALUES])
                if page.kind in _ENCODING and page.details[_ENCODING[page.kind]] == _DELTA_BYTE_ARRAY:
                    admit(size)
                    size += _repeated_bytes(page, chunk.codec, columns[chunk.column])
    return size


def _pages(data: memoryview, chunk: Chunk) -> Iterator[_Page]:
    reader, values = Thrift(data, chunk.start), 0
    while values < chunk.values and reader.at < chunk.start + chunk.size + _PADDING:
        header = reader.struct()
        kind, size, stored = header[_PAGE_TYPE], header[_EXPANDED_SIZE], header[_STORED_SIZE]
        details = header[_DETAILS[kind]] if kind in _DETAILS else {_VALUES: 0}
        if min(size, stored, details[_VALUES]) < 0:
            raise ValueError("a page has a negative size")
        yield _Page(kind, details, data[reader.at : reader.at + stored], size)
        values += details[_VALUES] * (kind != _DICTIONARY)
        reader.at += stored


def _repeated_bytes(page: _Page, codec: int, column: pq.ColumnSchema) -> int:
    """In this encoding a value begins with some of the one before it, so each could be as long as the page."""
    most: int = page.details[_VALUES] * max(page.size, len(page.stored))
    levels = [at for at, level in enumerate((column.max_repetition_level, column.max_definition_level)) if level]
    start = 0 if page.kind == _DATA else sum(page.details[field] for field in _LEVEL_BYTES)
    if not 0 <= start <= page.size:
        raise ValueError("a page is damaged")
    body = page.stored[start:]
    if codec and _NOT_COMPRESSED not in page.details and len(body):
        if codec not in _CODECS:
            return most
        body = memoryview(pa.decompress(body, page.size - start, _CODECS[codec])).cast("B")
    for level in levels if page.kind == _DATA else ():
        if page.details[_LEVEL_ENCODINGS[level]] != _RLE:
            return most
        body = body[4 + int.from_bytes(body[:4], "little") :]
    return min(_sum_of_deltas(Thrift(body), page.details[_VALUES]), most) if len(body) else 0


def _sum_of_deltas(reader: Thrift, most: int) -> int:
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
