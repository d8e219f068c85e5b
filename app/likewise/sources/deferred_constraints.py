"""The row that PostgreSQL refuses only at the commit, when it is too late to find it by trying halves."""

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, text

from likewise.databases.describe import TableName
from likewise.tables.frame import STRING, Frame, flags, joined
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import JSON

_COLUMNS = text(
    "SELECT conname, array_agg(attname ORDER BY place) "
    "FROM pg_constraint, unnest(conkey) WITH ORDINALITY k(number, place), pg_attribute "
    "WHERE conrelid = CAST(CAST(:table AS text) AS regclass) AND condeferred "
    "AND attrelid = conrelid AND attnum = number GROUP BY conname"
)


class DeferredConstraints:
    """Those of one table, with what a run has written into their columns."""

    def __init__(self, connection: Connection, table: TableName) -> None:
        is_postgres = connection.dialect.name == "postgresql"
        self._constraints = connection.execute(_COLUMNS, {"table": table.quoted}).all() if is_postgres else []
        self._written: list[tuple[str, Frame, Ints]] = []

    def note(self, values: Frame, rows: Ints) -> None:
        for name, columns in self._constraints:
            if set(columns) <= set(values.names):
                self._written.append((name, values.select(columns), rows))

    def refused_row(self, error: BaseException) -> int | None:
        """The last with the values that the error quotes, as in `Key (a, b)=(1, t)`."""
        quoted = (getattr(error, "detail", None) or "").partition(")=(")[2]
        for name, values, rows in reversed(self._written):
            if name == getattr(error, "constraint_name", None):
                spelt = [
                    pc.if_else(each.kinds == JSON, pc.utf8_slice_codeunits(each.text, 0, 1), each.text)
                    for each in values.columns
                ]
                keys = joined(joined(*spelt, separator=", "), ")")
                starts = pa.array([quoted[:length] for length in pc.utf8_length(keys).unique().to_pylist()], STRING)
                if len(found := rows[flags(pc.is_in(keys, starts)) & (rows >= 0)]):
                    return int(found[-1])
        return None
