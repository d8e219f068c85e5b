"""A table within a run's transaction. A row that it refuses is named by its place in the run's input."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from sqlalchemy import Connection
from sqlalchemy.exc import DataError, IntegrityError

from likewise.databases.errors import Unusable, diagnose, is_from_database, unwrapped
from likewise.databases.reading import quoted, read_rows
from likewise.databases.values import ROWS_AT_ONCE
from likewise.errors import Conflict
from likewise.limits.caps import Limits
from likewise.sources import bulk
from likewise.sources.deferred_constraints import DeferredConstraints
from likewise.sources.inserts import Batch, insert
from likewise.sources.table_writer import Target
from likewise.tables.frame import Frame
from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import NULL, Table

Result = TypeVar("Result")


class LockedTable:
    """Beside `values`, `rows` says which input row each comes from, or -1."""

    def __init__(self, target: Target, connection: Connection, limits: Limits) -> None:
        self.target, self.connection, self.limits = target, connection, limits
        self.deferred = DeferredConstraints(connection, target.table.name)

    def insert(self, values: Frame, rows: Ints, stored: Sequence[str], key: Sequence[str]) -> Table:
        """Gives the columns `stored` of the new rows, in order, as the index will read them."""
        keyless = np.zeros(len(values), np.bool_)
        for name in set(key).intersection(values.names):
            keyless |= values.select([name]).columns[0].kinds == NULL
        given, generated = np.flatnonzero(~keyless), np.flatnonzero(keyless)
        parts: list[Table] = []
        for these, names in ((given, values.names), (generated, [name for name in values.names if name not in key])):
            if len(these):
                parts += self._write(
                    self._batch(values.select(names).take(these), stored, key),
                    rows[these],
                    lambda batch: [insert(self.connection, part).renamed(stored) for part in batch.parts(ROWS_AT_ONCE)],
                )
        if sum(map(len, parts)) != len(values):
            raise Unusable(f"A trigger or rule on {self.target.table.name} drops new rows, so they would have no key.")
        return Table.concat(parts).take(np.argsort(np.concatenate([given, generated])))

    def append(self, values: Frame, rows: Ints) -> None:
        if len(values):
            self._write(self._batch(values), rows, lambda batch: bulk.append(self.connection, batch))

    def update(self, values: Frame, rows: Ints, key: Sequence[str]) -> None:
        """`values` have the key too."""
        batch = self._batch(values, key=key)
        if len(values) and self._write(batch, rows, lambda part: bulk.update(self.connection, part)) != len(values):
            raise Conflict(
                f"Another program has deleted rows of {self.target.table.name} during the run, or a trigger or policy "
                "keeps them from being changed. Nothing was written."
            )

    def clear(self) -> None:
        """Unlike TRUNCATE, this is rolled back everywhere, and readers see the old rows until the commit."""
        with _refusals(f"The table {self.target.table.name} refuses to be emptied"):
            self.connection.execute(self.target.table.name.clause([]).delete())

    def read(self, names: Sequence[str], rest: str = "") -> Frame:
        """`rest` is the SQL after `FROM table r`."""
        relation, spelt = quoted(self.connection, self.target.table.name), list(map(self.target.spelt, names))
        return self._read(relation, spelt, rest, names)

    def read_above(self, names: Sequence[str], column: str, number: int) -> Frame:
        return self.read(names, f"WHERE r.{quoted(self.connection, self.target.spelt(column))} > {number:d}")

    def read_by_key(self, names: Sequence[str], keys: Frame) -> Frame:
        batch = self._batch(keys)
        with bulk.staged(self.connection, batch) as stage:
            found = self.read(names, bulk.joined_to(self.connection, stage, batch.values.names))
        if len(found) != len(keys):
            raise Conflict(
                f"Another program has deleted rows of {self.target.table.name} during the run. Run it again."
            )
        return found

    def as_stored(self, values: Frame, rows: Ints) -> Frame:
        """What the table would make of these values, such as 1.01 of 1.005 or 7 of 007. It is not changed."""

        def there_and_back(batch: Batch) -> Frame:
            with bulk.staged(self.connection, batch) as stage:
                names = [f"c{at}" for at in range(len(values.names))]
                return self._read(quoted(self.connection, stage), names, "ORDER BY r.place", values.names)

        return self._naming(self._batch(values), rows, there_and_back) if len(values) and values.names else values

    def _read(self, relation: str, spelt: Sequence[str], rest: str, names: Sequence[str]) -> Frame:
        most = max(self.limits.index_rows, self.limits.request_rows)
        found = read_rows(self.connection, relation, spelt, self.limits.model_copy(update={"request_rows": most}), rest)
        return Frame(tuple(names), found.columns, len(found))

    def _batch(self, values: Frame, read: Sequence[str] = (), key: Sequence[str] = ()) -> Batch:
        target = self.target
        names = list(map(target.spelt, read)), list(map(target.spelt, key))
        return Batch(target.table.name, target.columns, target.as_written(values), *names)

    def _write(self, batch: Batch, rows: Ints, write: Callable[[Batch], Result]) -> Result:
        self.deferred.note(batch.values, rows)
        return self._naming(batch, rows, write)

    def _naming(self, batch: Batch, rows: Ints, write: Callable[[Batch], Result]) -> Result:
        """A database's error names no row, so after a refusal halves are tried until the first refused row is left."""
        start, stop, end, refused = 0, len(rows), len(rows), None
        while refused is None or stop - start > 1:
            try:
                with self.connection.begin_nested():
                    written = write(batch.slice(start, end))
            except Exception as error:
                if not (refused := _refusal(error)):
                    raise
                stop = end
            else:
                if refused is None:
                    return written
                start = end
            end = (start + stop) // 2
        raise self.refusal(rows[start], refused)

    def refusal(self, row: int, refused: str) -> InvalidInput:
        which = f"Row {row + 1}" if row >= 0 else "The start or end of a version"
        return InvalidInput(
            f"{which} cannot be written: the table {self.target.table.name} refuses a new row or value ({refused}). "
            "Correct it, or add `defaults` or a `validate` step. Nothing was written."
        )


def commit(connection: Connection, tables: Collection[LockedTable]) -> None:
    with _refusals("The database refuses a new row at the commit", tables):
        connection.commit()


@contextmanager
def _refusals(what: str, tables: Collection[LockedTable] = ()) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (refused := _refusal(error)):
            raise
        for table in tables:
            if (row := table.deferred.refused_row(unwrapped(error))) is not None:
                raise table.refusal(row, refused) from None
        raise InvalidInput(f"{what} ({refused}). Nothing was written.") from None


def _refusal(error: Exception) -> str | None:
    """None for any other error. A driver's message may quote a row, so only the names in it are passed on."""
    if not is_from_database(error):
        return None
    # PyMySQL has no class for a wrong date or a failed check, and asyncpg's errors may come unwrapped.
    if not (isinstance(error, IntegrityError | DataError) or diagnose(error)[0].startswith(("22", "23", "54", "P0"))):
        return None
    cause = unwrapped(error)
    names = [getattr(cause, field, None) for field in ("sqlite_errorname", "constraint_name", "column_name")]
    number = cause.args[0] if cause.args and isinstance(cause.args[0], int) else None
    return ", ".join(map(str, filter(None, [type(cause).__name__, number, *names])))
