"""Indexes and their rows."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, String, Text

revision, down_revision = "1", None


def upgrade() -> None:
    op.bulk_insert(op.create_table("schema_version", Column("version", Integer, nullable=False)), [{"version": 1}])
    op.create_table(
        "indexes",
        Column("name", String(128), primary_key=True),
        Column("identity", String(32), nullable=False, unique=True),
        Column("definition", Text, nullable=False),
        Column("snapshot", String(32), nullable=False),
        Column("position", BigInteger, nullable=False),
        Column("next_key", BigInteger, nullable=False),
    )
    op.create_table(
        "snapshots",
        Column("snapshot", String(32), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "changes",
        Column("identity", String(32), primary_key=True),
        Column("position", BigInteger, primary_key=True),
        Column("action", String(16), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
