"""The tables of the service's own database, as `likewise.state.migrations` leaves them.

An index's rows are its snapshot and then its changes, in the order of `position`. Within one position, deletes
come before upserts. Each `data` is a part of a table, in the format that `likewise.tables.stored_parts` describes.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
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
)


class Given(TypeDecorator[str]):
    """Text that may come from a request. PostgreSQL takes no NUL, not even to compare with."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


metadata = MetaData()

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
    Column("edited", BigInteger, nullable=False, server_default="0"),
    Column("resolved", String(32), nullable=False, server_default=""),
    Column("next_entity", BigInteger, nullable=False, server_default="1"),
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

announced_builds = Table(
    "announced_builds",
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
    Column("data", Text, nullable=False, comment="A likewise.matching.decisions.Decision as JSON."),
    sqlite_autoincrement=True,
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("identity", String(32), nullable=False),
    Column("input", String(32), nullable=False, comment="A digest of the normalised values."),
    Column("data", Text, nullable=False, comment="The compared values as they were given, as JSON."),
    Column("options", Text, nullable=False),
    Column("state", String(16), nullable=False),
    Column("seen", BigInteger, nullable=False),
    Column("queued", Double, nullable=False),
    Column("rank", Double, nullable=False, comment="The lowest is offered first."),
    Column("basis", String(32), nullable=False, comment="A digest of all that its latest lookup rested on."),
    Column("checked", Double, nullable=False, comment="When that was."),
    Column("claimed_until", Double, nullable=False, server_default="0"),
    Column("claimed_by", Given),
    Column("decision", BigInteger),
    Index("reviews_input", "identity", "input", unique=True),
    # The counts are read from this index alone.
    Index("reviews_order", "identity", "state", "rank", "id", "seen", "claimed_until"),
    Index("reviews_checked", "identity", "checked"),
    sqlite_autoincrement=True,
)

lessons = Table(
    "lessons",
    metadata,
    Column("identity", String(32), primary_key=True),
    Column("data", Text, nullable=False),
    comment="What each index has learnt from its decisions. It is only a cache, which another version learns anew.",
)

resolutions = Table(
    "resolutions",
    metadata,
    Column("identity", String(32), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    comment="Each index's latest likewise.catalog.resolution.Resolution, cut into parts.",
)

entity_events = Table(
    "entity_events",
    metadata,
    Column("identity", String(32), primary_key=True),
    Column("last_id", BigInteger, primary_key=True),
    Column("first_id", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    comment="Runs of likewise.state.entity_log.Events.",
)

runs = Table(
    "runs",
    metadata,
    Column("id", Given(32), primary_key=True),
    Column("owner", Text, nullable=False),
    Column("title", Given, nullable=False),
    Column("name", String(128)),
    Column("identity", String(32)),
    Column("options", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("delimiter", String(1)),
    Column("has_header", Boolean, nullable=False),
    Column("created", Double, nullable=False),
    Column("opened", Double, nullable=False),
    Column("decisions", Text, nullable=False),
    Column("last_decision", BigInteger, nullable=False),
    comment="Each is a likewise.runs.store.Run.",
)

run_parts = Table(
    "run_parts",
    metadata,
    Column("run", String(32), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("identity", String(32)),
    Column("data", LargeBinary, nullable=False),
    comment="A run's rows, as likewise.tables.stored_parts.encode_frame gives them, cut into parts.",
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
    comment="Fingerprints of input rows that a pipeline inserted into the index, or took for duplicates of those.",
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
    Column("effect", String(16), nullable=False, server_default="read"),
    comment="The indexes whose rows a job's answer may hold.",
)

job_parts = Table(
    "job_parts",
    metadata,
    Column("job", String(32), primary_key=True),
    Column("kind", String(16), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    comment="Jobs' receipts and answers. Beside a SQLite database, the answers are files instead.",
)
