"""The tables of the service's own database, and the way from each released version of them to the next.

An index's rows are its snapshot and then its changes, in the order of `position`. Within one position, deletes
come before upserts. Each `data` is a part of a table, in the format that `app.parts` describes.
"""

from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    inspect,
)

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

pipelines = Table(
    "pipelines",
    metadata,
    Column("name", String(128), primary_key=True),
    Column("definition", Text, nullable=False),
)

spellings = Table(
    "spellings",
    metadata,
    Column("identity", String(32), primary_key=True),
    Column("duplicate", BigInteger, primary_key=True),
    Column("original", BigInteger, nullable=False),
    comment="Fingerprints of input rows that were duplicates of rows which a pipeline inserted into the index.",
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("call", Text, nullable=False),
    Column("state", String(16), nullable=False),
    Column("created", Double, nullable=False),
    Column("finished", Double),
    Column("retry_key", String(64), unique=True),
    Column("request", String(64)),
    Column("status", Integer),
    Column("headers", Text),
    Column("error", Text),
)


def _add_progress(connection: Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE indexes ADD COLUMN progress TEXT")


def _add_pipelines(connection: Connection) -> None:
    metadata.create_all(connection, [pipelines, spellings, jobs])


MIGRATIONS: list[Callable[[Connection], None]] = [_add_progress, decisions.create, _add_pipelines]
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
