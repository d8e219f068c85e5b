"""Marking a transaction, so that after a crash its database can say whether it was committed."""

import time
import uuid
from contextlib import suppress

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, text
from sqlalchemy.exc import DBAPIError, IntegrityError

from likewise.databases.connect import LOCK_SECONDS, Database
from likewise.databases.errors import Forbidden, Locked
from likewise.errors import Conflict

_RUNS = Table("likewise_runs", MetaData(), Column("id", String(32), primary_key=True), mysql_engine="InnoDB")
"""PostgreSQL remembers its transactions by itself. Any other database gets a row here for each."""


def prepare_marks(connection: Connection, database: Database) -> None:
    """Before anything is written, since MySQL commits when a table is made."""
    if database.dialect != "postgresql" and not inspect(connection).has_table(_RUNS.name):
        # Another run may be making it too.
        with suppress(DBAPIError):
            _RUNS.create(connection)
            connection.commit()
        connection.rollback()
        if not inspect(connection).has_table(_RUNS.name):
            raise Forbidden(
                f"For an Idempotency-Key, the connection {database.name!r} needs a table that it may not create. "
                "Have it made, with the right to insert: CREATE TABLE likewise_runs (id varchar(32) PRIMARY KEY)."
            )


def mark(connection: Connection) -> str:
    if connection.dialect.name == "postgresql":
        return str(connection.scalar(text("SELECT txid_current()")))
    connection.execute(_RUNS.insert(), {"id": (made := uuid.uuid4().hex)})
    return made


def was_committed(database: Database, marked: str) -> bool:
    """It waits for a transaction that has not ended."""

    def ask(connection: Connection) -> bool:
        if database.dialect != "postgresql":
            try:
                # Unlike a query, this waits for the row's own transaction. It is rolled back.
                connection.execute(_RUNS.insert(), {"id": marked})
            except IntegrityError:
                return True
            return False
        status, deadline = text("SELECT txid_status(:id)"), time.monotonic() + LOCK_SECONDS
        while (found := connection.scalar(status, {"id": int(marked)})) == "in progress":
            if time.monotonic() > deadline:
                raise Locked("The first call with this Idempotency-Key is still writing. Try again when it has ended.")
            time.sleep(0.05)
        if found is None:
            raise Conflict(
                "The database no longer knows whether the first call with this Idempotency-Key was committed. "
                "Look at its tables, and if its rows are missing, use a new key."
            )
        return bool(found == "committed")

    return database.run(ask)
