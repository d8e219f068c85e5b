"""The stored form of rows. Every later version must read it.

A table is cut into parts of at most about 8 MB, and has at least one. A part is an Arrow IPC stream, compressed with
zstd unless it is tiny, whose columns are the table's as nullable `large_string`, followed by as many `uint8` columns
that give each cell's kind: 0 null, 1 text, 2 number, 3 other JSON. The names of those last columns mean nothing.

Arrow's time goes by the number of columns. So a part with many of them and fewer rows has its cells row after row as
one such column with its kinds, and the table's names as a JSON list in the schema's metadata, under `names`.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa

from likewise.tables.frame import Frame, Series, whole
from likewise_engine.runtime.arrays import Records
from likewise_engine.tables.table import Table

_PART_BYTES = 8 << 20
_WORTH_COMPRESSING = 4096
_MANY_COLUMNS = 64


def encode_parts(table: Table) -> Iterator[bytes]:
    width, start = len(table.names), 0
    ends = table.cells.offsets[::width] + np.arange(len(table) + 1) * (9 * width)
    while True:
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + _PART_BYTES, "right")) - 1)
        yield _encode(table.slice(start, stop))
        if stop >= len(table):
            return
        start = stop


def _encode(table: Table) -> bytes:
    about = None
    if len(table.names) > max(len(table), _MANY_COLUMNS):
        about = {"names": msgspec.json.encode(table.names)}
        table = Table(("cells",), table.cells._replace(width=1), len(table.cells.kinds))
        # A slice's cells lie within all of the table's bytes, which would be written with them.
        table = table.take(np.arange(len(table)))
    kinds = [pa.array(column) for column in np.ascontiguousarray(table.kinds.T)]
    names = [*table.names, *["kind"] * len(kinds)]
    return _stream(pa.table([*table.to_arrow().columns, *kinds], names, metadata=about))


def _stream(table: pa.Table) -> bytes:
    compression = "zstd" if table.nbytes > _WORTH_COMPRESSING else None
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def encode_numbers(columns: Mapping[str, Records]) -> bytes:
    """Arrays of one length, as one such stream without kinds."""
    return _stream(pa.table(dict(columns)))


def decode_numbers(data: bytes) -> dict[str, Records]:
    table = pa.ipc.open_stream(data).read_all()
    return {name: column.to_numpy() for name, column in zip(table.column_names, table.columns, strict=True)}


def encode_frame(rows: Frame) -> bytes:
    """A file's rows as one such stream. Each column is there thrice: its text, its kinds and its typed values.

    Here a kind may also be 4, a date. The field of the typed values is named `typed`, or is `untyped` and all null.
    """
    arrays, names = [], []
    for name, column in zip(rows.names, rows.columns, strict=True):
        typed = pa.nulls(len(rows)) if column.typed is None else column.typed
        arrays += [column.text, pa.array(np.ascontiguousarray(column.kinds, np.uint8)), typed]
        names += [name, "kind", "untyped" if column.typed is None else "typed"]
    return _stream(pa.table(arrays, names=names))


def decode_frame(data: bytes) -> Frame:
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)
    names, arrays = table.column_names, table.columns
    columns = [
        Series(whole(arrays[at]), arrays[at + 1].to_numpy(), arrays[at + 2] if names[at + 2] == "typed" else None)
        for at in range(0, len(names), 3)
    ]
    return Frame(tuple(names[::3]), columns, len(table))


def decode_parts(parts: Iterable[bytes]) -> Table:
    return Table.concat([_decode(part) for part in parts])


def _decode(part: bytes) -> Table:
    both = pa.ipc.open_stream(part).read_all()
    # Kernels trust offsets, so damaged ones must not reach them.
    both.validate(full=True)
    width = both.num_columns // 2
    kinds = np.column_stack([column.to_numpy() for column in both.columns[width:]])
    table = Table.from_arrow(both.select(range(width)), kinds)
    if b"names" not in (both.schema.metadata or ()):
        return table
    names = msgspec.json.decode(both.schema.metadata[b"names"], type=tuple[str, ...])
    if width != 1 or not names or len(table) % len(names):
        raise ValueError("The stored cells do not fill whole rows.")
    return Table(names, table.cells._replace(width=len(names)), len(table) // len(names))
