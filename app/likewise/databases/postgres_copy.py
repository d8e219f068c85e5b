"""Rows from PostgreSQL by COPY, which makes no Python object for a value and so leaves the interpreter to lookups."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv

from likewise.databases.postgres_types import Column
from likewise.databases.values import Collected
from likewise.limits.caps import Limits
from likewise.tables.frame import Frame, Series, whole
from likewise_engine.tables.table import Table

_PART_BYTES = 8 << 20


async def column_names(connection: Any, relation: str) -> list[str]:
    header = io.BytesIO()

    async def receive(data: bytes) -> None:
        header.write(data)

    await connection.copy_from_query(f"SELECT * FROM {relation} r LIMIT 0", output=receive, format="csv", header=True)
    return next(csv.reader(io.StringIO(header.getvalue().decode(), newline="")))


async def copy_rows(
    connection: Any, query: str, names: Sequence[str], columns: Sequence[Column], limits: Limits
) -> Table:
    collected = Collected(names, limits)
    await copy_parts(connection, query, names, columns, lambda part: collected.add(part.to_table()))
    return collected.table()


async def copy_parts(
    connection: Any, query: str, names: Sequence[str], columns: Sequence[Column], add: Callable[[Frame], None]
) -> None:
    buffer = bytearray()

    async def receive(rows: bytes) -> None:
        # The protocol sends whole rows.
        buffer.extend(rows)
        if len(buffer) > _PART_BYTES:
            add(_parse(buffer, names, columns))
            buffer.clear()

    await connection.copy_from_query(query, output=receive, format="csv")
    if buffer:
        add(_parse(buffer, names, columns))


def _parse(rows: bytearray, names: Sequence[str], columns: Sequence[Column]) -> Frame:
    numbers = [str(at) for at in range(len(names))]
    # Without a header before it, a byte-order mark in the first value would be dropped.
    data = ",".join(numbers).encode() + b"\n" + rows
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(numbers, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    texts = zip(columns, table.columns, strict=True)
    finished = [Series.of(column.finished(whole(text)), column.kind) for column, text in texts]
    return Frame(tuple(names), finished, table.num_rows)
