"""The tables of the service's own database, and the way from each released version of them to the next.

An index's rows are its snapshot and then its changes, in the order of `position`. Within one position, deletes
come before upserts. Each `data` is a part of a table, in the format that `app.parts` describes.
"""

from collections.abc import Callable

from sqlalchemy import BigInteger, Column, Connection, Integer, LargeBinary, MetaData, String, Table, Text, inspect

from app.errors import CannotStart

metadata = MetaData()

versions = Table("schema_version", metadata, Column("version", Integer, nullable=False))

indexes = Table(
    "indexes",
    metadata,
    Column("name", String(128), primary_key=True),
    Column("identity", String(32), nullable=False, unique=True),
    Column("definition", Text, nullable=False),
    Column("snapshot", String(32), nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("next_key", BigInteger, nullable=False),
    Column("progress", Text),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("snapshot", String(32), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("identity", String(32), primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("action", String(16), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("identity", String(32), nullable=False, index=True),
    Column("data", Text, nullable=False, comment="An app.decisions.verdicts.Decision as JSON."),
    sqlite_autoincrement=True,
)


def _add_progress(connection: Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE indexes ADD COLUMN progress TEXT")


MIGRATIONS: list[Callable[[Connection], None]] = [_add_progress, decisions.create]
"""The first takes version 1 to version 2, and so on. To change the tables, append one; never edit a released one."""


def migrate(connection: Connection) -> None:
    """Create the tables or bring them up to date, within the caller's transaction."""
    current = len(MIGRATIONS) + 1
    if not inspect(connection).has_table(versions.name):
        metadata.create_all(connection, checkfirst=False)
        connection.execute(versions.insert().values(version=current))
        return
    found = connection.execute(versions.select()).scalar_one()
    if found > current:
        raise CannotStart(
            f"The data was written by a newer Likewise (schema version {found}; this one reads up to {current}). "
            "Upgrade Likewise, or use another data directory."
        )
    for migration in MIGRATIONS[found - 1 :]:
        migration(connection)
    if found < current:
        connection.execute(versions.update().values(version=current))
