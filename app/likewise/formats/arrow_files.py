"""Parquet and Arrow, in and out. Both can expand enormously, so what they hold is counted before it is expanded."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from likewise.formats import media
from likewise.formats.arrow_sizes import measure_messages
from likewise.formats.compression import Buffer, expand
from likewise.formats.header import refuse_repeated_names
from likewise.formats.parquet_sizes import expanded_size, read_chunks
from likewise.formats.types import from_typed
from likewise.formats.upload import File
from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.limits.estimates import CELL_OVERHEAD, READING
from likewise.tables.frame import STRING, Frame
from likewise_engine.errors import InvalidInput

_VIEWS = (pa.string_view(), pa.binary_view())
_ROWS_IN_A_GROUP = 1 << 18
_BYTES_IN_A_GROUP = 64 << 20
_DICTIONARY_BYTES = 1 << 17
"""A column with more distinct values is smaller and sooner written without its dictionary."""


class _TypedFile(File):
    has_header = True

    def _buffer(self) -> pa.Buffer:
        return pa.py_buffer(expand(self._take(), self.limits))

    def _admit(self, size: int) -> None:
        """`size` is what the library is about to allocate."""
        self.limits.check("decoded_bytes", size)
        need("decoding", size)

    def _counted(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
        refuse_repeated_names([name.strip() for name in schema.names])
        kept, rows, size = [], 0, 0
        for batch in batches:
            rows += len(batch)
            self.limits.check_shape(rows, len(schema))
            batch.validate()
            size += sum(_expanded(column, name) for name, column in zip(schema.names, batch.columns, strict=True))
            self.limits.check("decoded_bytes", size)
            need("reading", READING * size)
            # Kernels trust offsets, so damaged ones must not reach them. This reads a text for each view of it.
            batch.validate(full=True)
            kept.append(batch)
        # Counting is over, and what the library held is among the rows or gone.
        need("decoding", 0)
        return pa.Table.from_batches(kept) if kept else schema.empty_table()


class ParquetFile(_TypedFile):
    def _read(self, expected: Sequence[str]) -> Frame:
        with _readable("Parquet"):
            data = self._buffer()
            chunks = read_chunks(data, self._admit)
            # Spark and Hive write moments as INT96, whose years do not fit into the default nanoseconds.
            described = pq.ParquetFile(data, coerce_int96_timestamp_unit="us")
            about, schema = described.metadata, described.schema_arrow
            self.limits.check_shape(about.num_rows, len(schema))
            columns = list(map(about.schema.column, range(about.num_columns)))
            self._admit(expanded_size(data, chunks, columns, self._admit))
            # A repeated text stays one dictionary entry until it is counted. Delta encodings cannot be read so.
            texts = {column.path for column in columns if column.physical_type == "BYTE_ARRAY"}
            deltas = {columns[chunk.column].path for chunk in chunks if chunk.has_deltas}
            file = pq.ParquetFile(
                data, metadata=about, read_dictionary=list(texts - deltas), coerce_int96_timestamp_unit="us"
            )
            # A dictionary cannot span row groups inside a nested column.
            batches = (batch for group in range(about.num_row_groups) for batch in file.iter_batches(1 << 20, [group]))
            table, types = self._counted(schema, batches), [without_views(field.type) for field in schema]
            for name in (column.path for column in columns if column.physical_type == "INT96"):
                _check_years(name, pq.ParquetFile(data, metadata=about, coerce_int96_timestamp_unit="ms").read([name]))
                if name in schema.names:
                    at = schema.names.index(name)
                    moments = _with_nanoseconds(table[at], pq.ParquetFile(data, metadata=about).read([name])[0])
                    table, types[at] = table.set_column(at, name, moments), moments.type
            return _frame(table, types, self.limits)


def _check_years(name: str, milliseconds: pa.Table) -> None:
    """Any INT96 fits into milliseconds, while Arrow lets microseconds overflow without a word."""
    for moments in (chunk for column in milliseconds.columns for chunk in column.chunks):
        while pa.types.is_nested(moments.type):
            moments = moments.field(0) if pa.types.is_struct(moments.type) else moments.values
        if pa.types.is_timestamp(moments.type) and (pc.max(moments).value or 0) >= 2**63 // 1000:
            raise InvalidInput(
                f"The column {name!r} has a moment too far from today for INT96 to be read. "
                "Correct it, or write the file with spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS."
            )


def _with_nanoseconds(coarse: pa.ChunkedArray, fine: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of INT96 in nanoseconds if it has any, and they hold all its years."""
    micro, nano = (column.cast(pa.int64()).fill_null(0).to_numpy() for column in (coarse, fine))
    return fine if (nano % 1000).any() and (nano // 1000 == micro).all() else coarse


class ArrowFile(_TypedFile):
    """Either of the two framings, whichever was stated."""

    def _read(self, expected: Sequence[str]) -> Frame:
        with _readable("Arrow"):
            data = self._buffer()
            is_file = data[:6].to_pybytes() == b"ARROW1"
            reader = pa.ipc.open_file(data) if is_file else pa.ipc.open_stream(data)
            self._admit(measure_messages(data, is_file))
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            table = self._counted(reader.schema, batches)
            return _frame(table, [without_views(field.type) for field in table.schema], self.limits)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, ArithmeticError, EOFError) as error:
        cause = str(error).strip().partition("\n")[0].removesuffix(".")
        raise InvalidInput(f"This is not a whole {name} file that can be read: {cause}. Write it again.") from None


def without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot take rows from a view, and Polars writes all text as one."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(list(map(inner, kind)))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return {pa.string_view(): STRING, pa.binary_view(): pa.large_binary()}.get(kind, kind)


def _frame(table: pa.Table, types: Sequence[pa.DataType], limits: Limits) -> Frame:
    columns = []
    for values, kind in zip(table.columns, types, strict=True):
        still_wanted()
        # A column with a dictionary for each batch could be neither taken from nor written as an Arrow file.
        columns.append(from_typed(values.cast(kind).unify_dictionaries(), limits))
    return Frame(tuple(name.strip() for name in table.column_names), columns, len(table) if columns else 0)


def _expanded(values: pa.Array, name: str) -> int:
    """About how many bytes a column takes once every repeated value is written out."""
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _expanded(values.storage, name)
    if types.is_struct(kind):
        labels = len(values) * sum(len(field.name) for field in kind)
        return labels + sum(_expanded(values.field(at), name) for at in range(kind.num_fields))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind) or types.is_map(kind):
        return CELL_OVERHEAD * len(values) + _expanded(values.values, name)
    if types.is_nested(kind.value_type if types.is_dictionary(kind) else kind):
        raise InvalidInput(f"The column {name!r} has the type {kind}, which cannot be read. Cast it to a plain type.")
    size = CELL_OVERHEAD * len(values) + (pc.sum(pc.abs(_lengths(values))).as_py() or 0)
    # Views are written out even where no row has them.
    return (
        size + _expanded(values.dictionary, name) if types.is_dictionary(kind) and kind.value_type in _VIEWS else size
    )


def _lengths(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        lengths = _lengths(values.dictionary)
        return lengths.take(values.indices) if len(lengths) else lengths
    if kind in _VIEWS and len(values):
        return pa.array(np.frombuffer(values.buffers()[1], np.uint32, 4 * len(values), 16 * values.offset)[::4])
    if kind in (pa.string(), STRING, pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return pc.binary_length(values)
    return pa.array([], pa.int64())


class _Sink(io.RawIOBase):
    """Hands on what was written since it was last asked."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def write_typed(parts: Iterable[Frame], form: str) -> Iterator[bytes]:
    tables = _gathered(map(Frame.to_arrow, parts))
    first, sink = next(tables), _Sink()
    # Finding the least and the greatest text takes a sixth of the time, and hardly ever lets a reader skip rows.
    ranged = [field.name for field in first.schema if field.type not in (pa.string(), STRING)]
    writers = {
        media.PARQUET: partial(pq.ParquetWriter, dictionary_pagesize_limit=_DICTIONARY_BYTES, write_statistics=ranged),
        media.ARROW_FILE: pa.ipc.new_file,
        media.ARROW_STREAM: pa.ipc.new_stream,
    }
    with writers[form](sink, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            yield sink.drain()
    yield sink.drain()


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small row groups would make a Parquet file large and slow."""
    held: list[pa.Table] = []
    for table in tables:
        if sum(map(len, held)) >= _ROWS_IN_A_GROUP or sum(each.nbytes for each in held) >= _BYTES_IN_A_GROUP:
            yield pa.concat_tables(held)
            held = []
        held.append(table)
    yield pa.concat_tables(held)
