"""A pipeline's `input`: its rows from a table or a query."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from likewise.databases.connect import Database
from likewise.databases.describe import describe, locate_columns
from likewise.databases.reading import quoted, read_query, read_rows
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.pipelines.steps import Input
from likewise.tables.column_names import fold
from likewise.tables.frame import Frame


class TableInput(Upload):
    """Of the columns, only those that the work expects and the `optional` ones are read."""

    has_header = True

    def __init__(self, database: Database, source: Input, limits: Limits) -> None:
        super().__init__(limits)
        self._database, self._source = database, source

    def check(self, expected: Sequence[str]) -> None:
        """Whether it can be read, as far as that is known without running a query."""
        database, source = self._database, self._source
        if source.query:
            database.query(source.query)
        else:
            locate_columns(expected, database.run(lambda on: describe(on, database, source.table or "")).columns)

    def _read(self, expected: Sequence[str]) -> Frame:
        return self._database.run(partial(self._rows, expected))

    def _rows(self, expected: Sequence[str], connection: Connection) -> Frame:
        wanted = set(map(fold, [*expected, *self.optional]))

        def choose(columns: Sequence[str]) -> list[str]:
            locate_columns(expected, columns)
            return locate_columns([name for name in columns if fold(name) in wanted] or columns[:1], columns)

        if self._source.query:
            return read_query(connection, self._database.query(self._source.query), choose, self.limits)
        table = describe(connection, self._database, self._source.table or "")
        # Errors name rows by their numbers, and `dedupe` keeps the first.
        order = ", ".join(f"r.{quoted(connection, name)}" for name in table.primary_key)
        relation = quoted(connection, table.name)
        return read_rows(connection, relation, choose(table.columns), self.limits, order and f"ORDER BY {order}")
