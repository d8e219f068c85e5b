"""Rows from PostgreSQL by COPY, which makes no Python object for a value and so leaves the interpreter to lookups."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from likewise.databases.describe import quote
from likewise.databases.values import Collected
from likewise.limits.caps import Limits
from likewise_engine.tables.table import JSON, NULL, NUMBER, TEXT, Table

_PART_BYTES = 8 << 20
SESSION = "SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'"
"""What decides how values are written, whatever the role's defaults are."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """Without its length, and for a domain the type beneath it."""
    category: str

    @property
    def kind(self) -> int:
        if self.type in ("smallint", "integer", "bigint", "numeric", "real", "double precision"):
            return NUMBER
        return JSON if self.type in ("json", "jsonb") or self.category in "ABC" else TEXT

    def text(self, value: str) -> str:
        """The SQL that writes a value of this column as the index holds it."""
        if self.type in ("numeric", "real", "double precision"):
            return (
                f"CASE WHEN {value}::text NOT IN ('NaN', 'Infinity', '-Infinity') THEN {value}::text::numeric END::text"
            )
        if self.kind == JSON:
            return f"nullif(to_jsonb({value})::text, 'null')"
        # JSON has dates in ISO 8601, whatever DateStyle says.
        return f"to_jsonb({value}) #>> '{{}}'" if self.category == "D" else f"{value}::text"


async def column_names(connection: Any, relation: str) -> list[str]:
    header = io.BytesIO()

    async def receive(data: bytes) -> None:
        header.write(data)

    await connection.copy_from_query(f"SELECT * FROM {relation} r LIMIT 0", output=receive, format="csv", header=True)
    return next(csv.reader(io.StringIO(header.getvalue().decode(), newline="")))


async def column_types(connection: Any, relation: str, names: Sequence[str]) -> list[Column]:
    chosen = ", ".join(f"r.{quote(name)} AS c{at}" for at, name in enumerate(names))
    # CASE turns a domain into its base type.
    types = ", ".join(f"({at}, pg_typeof(CASE WHEN true THEN c{at} END))" for at in range(len(names)))
    rows = await connection.fetch(
        "SELECT format_type(t.oid, -1), typcategory::text "
        f"FROM (SELECT) one LEFT JOIN (SELECT {chosen} FROM {relation} r LIMIT 0) nothing ON true, "
        f"LATERAL (VALUES {types}) found(at, type) JOIN pg_type t ON t.oid = found.type ORDER BY at"
    )
    return [Column(name, *row) for name, row in zip(names, rows, strict=True)]


async def copy_rows(connection: Any, query: str, names: Sequence[str], kinds: Sequence[int], limits: Limits) -> Table:
    collected, buffer = Collected(names, limits), bytearray()

    async def receive(rows: bytes) -> None:
        # The protocol sends whole rows.
        buffer.extend(rows)
        if len(buffer) > _PART_BYTES:
            collected.add(_parse(buffer, names, kinds))
            buffer.clear()

    await connection.copy_from_query(query, output=receive, format="csv")
    if buffer:
        collected.add(_parse(buffer, names, kinds))
    return collected.table()


def _parse(rows: bytearray, names: Sequence[str], kinds: Sequence[int]) -> Table:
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
    cells = np.tile(np.array(kinds, np.uint8), (table.num_rows, 1))
    for at, column in enumerate(table.columns):
        if column.null_count:
            cells[column.is_null().to_numpy(), at] = NULL
    return Table.from_arrow(table, cells).renamed(names)
