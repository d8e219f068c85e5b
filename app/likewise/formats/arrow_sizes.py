"""How large Arrow's compressed buffers are once expanded.

pyarrow expands a batch before it says anything about it, so the sizes are read from the flatbuffers that
https://arrow.apache.org/docs/format/Columnar.html describes. Fields are known by their number in the schema.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3


class _Flat(NamedTuple):
    """A table or a vector in a flatbuffer."""

    data: memoryview
    at: int

    @classmethod
    def root(cls, data: pa.Buffer) -> "_Flat":
        return cls(memoryview(data), 0).followed(0)

    def number(self, form: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{form}", self.data, self.at + offset)[0])

    def followed(self, offset: int) -> "_Flat":
        return _Flat(self.data, self.at + offset + self.number("I", offset))

    def field(self, number: int) -> "_Flat | None":
        layout, place = -self.number("i", 0), 4 + 2 * number
        offset = self.number("H", layout + place) if place < self.number("H", layout) else 0
        return self.followed(offset) if offset else None

    def structs(self, number: int, form: str) -> Iterator[tuple[int, ...]]:
        if vector := self.field(number):
            start = vector.at + 4
            yield from struct.iter_unpack(
                form, self.data[start : start + vector.number("I", 0) * struct.calcsize(form)]
            )


def measure_messages(data: pa.Buffer, is_file: bool) -> int:
    try:
        return sum(map(_expanded, _of_file(data) if is_file else _of_stream(data)))
    except struct.error:
        raise ValueError("its metadata is damaged") from None


def _of_file(data: pa.Buffer) -> Iterator[pa.ipc.Message]:
    (size,) = struct.unpack_from("<i", data, len(data) - 10)
    footer = _Flat.root(data[-10 - size : -10])
    for blocks in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start, _, _ in footer.structs(blocks, "<qi4xq"):
            yield pa.ipc.read_message(data[start:])


def _of_stream(data: pa.Buffer) -> Iterator[pa.ipc.Message]:
    source, end = pa.BufferReader(data), 0
    for message in pa.ipc.MessageReader.open_stream(source):
        end = source.tell()
        yield message
    # pyarrow takes a stream that was cut off between two batches for whole.
    if source.tell() == end:
        raise ValueError("it is cut off, or its writer was not closed")


def _expanded(message: pa.ipc.Message) -> int:
    batch = _Flat.root(message.metadata).field(_MESSAGE_HEADER) if message.type != "schema" else None
    if batch and message.type == "dictionary":
        batch = batch.field(_DICTIONARY_DATA)
    if not batch or not batch.field(_BATCH_COMPRESSION):
        return 0
    buffers = batch.structs(_BATCH_BUFFERS, "<qq")
    return sum(max(struct.unpack_from("<q", message.body, start)[0], size) for start, size in buffers if size)
