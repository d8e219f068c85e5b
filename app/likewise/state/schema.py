"""The tables of the service's own database, and the way from each released version of them to the next.

An index's rows are its snapshot and then its changes, in the order of `position`. Within one position, deletes
come before upserts. Each `data` is a part of a table, in the format that `likewise.tables.stored_parts` describes.
"""

import json
import re
from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    false,
    inspect,
)

from likewise.errors import CannotStart


class Given(TypeDecorator[str]):
    """Text that may come from a request. PostgreSQL takes no NUL, not even to compare with."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


metadata = MetaData()

versions = Table("schema_version", metadata, Column("version", Integer, nullable=False))

indexes = Table(
    "indexes",
    metadata,
    Column("name", Given(128), primary_key=True),
    Column("identity", String(32), nullable=False, unique=True),
    Column("definition", Text, nullable=False),
    Column("snapshot", String(32), nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("next_key", BigInteger, nullable=False),
    Column("progress", Text),
    Column("revision", String(32), nullable=False, server_default=""),
    Column("base", BigInteger, nullable=False, server_default="0"),
    Column("decided", String(32), nullable=False, server_default=""),
    Column("fault", Given),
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

coming = Table(
    "coming",
    metadata,
    Column("snapshot", String(32), primary_key=True),
    Column("process", String(32), primary_key=True),
    Column("name", String(128), nullable=False),
    Column("identity", String(32), nullable=False),
    Column("definition", Text, nullable=False),
    Column("parts", Integer, nullable=False),
    comment="Staged snapshots, once for each process that is building one ahead of its use.",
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
    Column("name", Given(128), primary_key=True),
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
    Column("id", Given(32), primary_key=True),
    Column("call", Given, nullable=False),
    Column("state", String(16), nullable=False),
    Column("created", Double, nullable=False),
    Column("finished", Double),
    Column("retry_key", String(64), unique=True),
    Column("request", String(64)),
    Column("status", Integer),
    Column("headers", Text),
    Column("error", Given),
    Column("owner", Text),
    Column("process", String(32)),
    Column("progress", Double, nullable=False, server_default="0"),
    Column("deleted", Boolean, nullable=False, server_default=false()),
    Index("jobs_finished", "finished"),
    Index("jobs_deleted", "deleted"),
)

job_indexes = Table(
    "job_indexes",
    metadata,
    Column("job", String(32), primary_key=True),
    Column("name", Given, primary_key=True),
    comment="The indexes whose rows a job's answer may hold.",
)

job_parts = Table(
    "job_parts",
    metadata,
    Column("job", String(32), primary_key=True),
    Column("kind", String(16), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    comment="Jobs' answers and receipts. Beside a SQLite database they are files instead.",
)


def _add_progress(connection: Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE indexes ADD COLUMN progress TEXT")


def _add_pipelines(connection: Connection) -> None:
    metadata.create_all(connection, [pipelines, spellings])
    connection.exec_driver_sql(
        "CREATE TABLE jobs (id VARCHAR(32) NOT NULL PRIMARY KEY, call TEXT NOT NULL, state VARCHAR(16) NOT NULL, "
        "created DOUBLE NOT NULL, finished DOUBLE, retry_key VARCHAR(64) UNIQUE, request VARCHAR(64), "
        "status INTEGER, headers TEXT, error TEXT)"
    )


def _add_replicas(connection: Connection) -> None:
    """Only SQLite has had earlier versions."""
    for statement in (
        "ALTER TABLE indexes ADD COLUMN revision VARCHAR(32) NOT NULL DEFAULT ''",
        "ALTER TABLE indexes ADD COLUMN base BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE indexes ADD COLUMN decided VARCHAR(32) NOT NULL DEFAULT ''",
        "ALTER TABLE indexes ADD COLUMN fault TEXT",
        "ALTER TABLE jobs ADD COLUMN owner TEXT",
        "ALTER TABLE jobs ADD COLUMN process VARCHAR(32)",
        "ALTER TABLE jobs ADD COLUMN progress DOUBLE NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN deleted BOOLEAN NOT NULL DEFAULT 0",
        "CREATE INDEX jobs_finished ON jobs (finished)",
        "CREATE INDEX jobs_deleted ON jobs (deleted)",
    ):
        connection.exec_driver_sql(statement)
    metadata.create_all(connection, [job_indexes, job_parts])
    steps = {name: json.loads(text)["steps"] for name, text in connection.exec_driver_sql("SELECT * FROM pipelines")}
    for job, call in connection.exec_driver_sql("SELECT id, call FROM jobs").all():
        if found := re.match(r"\w+ /v1/(indexes|pipelines)/([^/]+)", call):
            actions = [action for step in steps.get(found[2], ()) for action in step.values()]
            names = {found[2]} if found[1] == "indexes" else {each["index"] for each in actions if "index" in each}
            for name in names:
                connection.execute(job_indexes.insert(), {"job": job, "name": name})


MIGRATIONS: list[Callable[[Connection], None]] = [
    _add_progress,
    decisions.create,
    _add_pipelines,
    _add_replicas,
    coming.create,
]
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
            "Upgrade Likewise, or use another data directory or database."
        )
    for migration in MIGRATIONS[found - 1 :]:
        migration(connection)
    if found < current:
        connection.execute(versions.update().values(version=current))
