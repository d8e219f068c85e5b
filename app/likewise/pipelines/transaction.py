"""All of a run's writes, to one database or to pushed rows, which are committed together or not at all."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import Connection

from likewise.catalog import pushed_rows
from likewise.catalog.entry import Entry, combined
from likewise.limits.caps import Limits
from likewise.matching.reference import expected_names, stored_rows
from likewise.pipelines.plan import Plan
from likewise.sources import commits
from likewise.sources.locked_table import LockedTable, commit
from likewise.sources.registry import Sources
from likewise.sources.table_writer import Target
from likewise.state.receipts import Receipt
from likewise.state.store import Change
from likewise_engine.errors import LikewiseError
from likewise_engine.tables.table import Table

Result = TypeVar("Result")


class Transaction:
    """That of a dry run takes no lock, and is never committed."""

    def __init__(self, plan: Plan, sources: Sources, limits: Limits, dry_run: bool) -> None:
        self._sources, self._limits, self.dry_run = sources, limits, dry_run
        self._written = {name: target for name, target in plan.writes if name}
        targets = [target for _, target in plan.writes if target]
        self._database = targets[0].database if targets else None
        self._locked = sorted({target.table.name for target in targets}, key=str)
        self._connection: Connection | None = None
        self._tables: dict[object, LockedTable] = {}
        self._entries: dict[str, Entry] = {}
        self._added: dict[str, list[Table]] = {}
        """The rows that each index gets, and of those, how many tables its entry has."""
        self._applied: dict[str, int] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other run writes to the same places meanwhile. All take their locks in one order."""
        catalog, database = self._sources.catalog, self._database
        with ExitStack() as stack:
            if database and not self.dry_run:
                # SQLite has one writer, and another would give up after a few seconds.
                for table in [""] if database.dialect == "sqlite" else self._locked:
                    stack.enter_context(catalog.store.locks.hold("insert", database.name, str(table)))
            elif not self.dry_run:
                for name in sorted(self._written):
                    stack.enter_context(catalog.writing(name))
            yield

    def run(self, work: Callable[[], Result], marked: bool = False) -> Result:
        """Call `work` within `locked`, and commit what it has written. With `marked`, it may call `receipt`."""
        if not (database := self._database):
            result = work()
            if changes := [(self._entries[name].record, self._change(name)) for name in self._added]:
                self._sources.catalog.change_together(changes, self._limits)
            return result

        def committed(connection: Connection) -> Result:
            self._connection = connection
            if marked:
                commits.prepare_marks(connection, database)
            for table in self._locked if database.dialect == "postgresql" and not self.dry_run else ():
                # Other services take the same lock. Unlike a lock on the table, it holds up nobody else.
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int(table.tag().rstrip('_'), 16)})")
            result = work()
            if not self.dry_run:
                commit(connection, self._tables.values())
            return result

        return database.run(committed)

    def entry(self, name: str) -> Entry:
        """An index with all that was committed before, and with the rows that this run has inserted.

        Ask for each before the first `table`, since a source may be unable to read past this run's own locks.
        """
        if name not in self._entries:
            is_held = name in self._written and not self._database
            self._entries[name] = self._sources.catalog.get(name) if is_held else self._sources.fresh(name)
        entry, added = self._entries[name], self._added.get(name, [])
        if unapplied := added[self._applied.get(name, 0) :]:
            self._entries[name] = replace(entry, index=entry.index.changed(Table.concat(unapplied)))
            self._applied[name] = len(added)
        return self._entries[name]

    def table(self, target: Target) -> LockedTable:
        assert self._connection
        if not self._tables and target.database.dialect == "sqlite":
            # Python's driver would begin only with the first INSERT, and a savepoint before that would commit.
            self._connection.exec_driver_sql("BEGIN" if self.dry_run else "BEGIN IMMEDIATE")
        if (name := target.table.name) not in self._tables:
            self._tables[name] = LockedTable(target.described_anew(self._connection), self._connection, self._limits)
        return self._tables[name]

    def has_opened(self, target: Target) -> bool:
        return target.table.name in self._tables

    def inserted(self, name: str, rows: Table) -> None:
        """These rows are in the index's table now, as later steps must see."""
        self._added.setdefault(name, []).append(rows)

    def push(self, name: str, rows: Table) -> Table:
        """Insert or replace pushed rows. Gives them as the index will have them."""
        entry = self.entry(name)
        definition = entry.record.definition
        rows = rows.select(list(dict.fromkeys([*expected_names(definition), *rows.names])))
        rows = stored_rows(rows, True, definition, self._limits, entry.index.names)
        record, rows, _ = pushed_rows.with_stored_keys(entry, rows)
        self._entries[name] = replace(entry, record=record)
        self.inserted(name, rows)
        return rows

    def _change(self, name: str) -> Change:
        """A merge may replace a row that an attached pipeline has inserted."""
        changes = [Change(upserts=rows) for rows in self._added[name]]
        return changes[0] if len(changes) == 1 else combined(changes, self._entries[name].index.definition.key)

    def receipt(self) -> Receipt | None:
        """What tells later whether this transaction was committed. None if it has written nothing."""
        if self._database and self._connection:
            return Receipt("", [], (), b"", connection=self._database.name, mark=commits.mark(self._connection))
        for name in self._added:
            return Receipt.of(name, self._entries[name].index, self._change(name).upserts or Table.from_rows([]))
        return None

    def catch_up(self) -> bool:
        """After the commit, so that the next lookup finds what was written. False if an index cannot, for now."""
        try:
            for name, target in self._written.items():
                if target and self.has_opened(target) and not self.dry_run:
                    self._sources.fresh(name)
        except LikewiseError:
            return False
        return True
