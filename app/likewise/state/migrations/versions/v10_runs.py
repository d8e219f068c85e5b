"""Stored runs."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, String, Text

revision, down_revision = "10", "9"


def upgrade() -> None:
    op.create_table(
        "runs",
        Column("id", String(32), primary_key=True),
        Column("owner", Text, nullable=False),
        Column("title", String, nullable=False),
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
    )
    op.create_table(
        "run_parts",
        Column("run", String(32), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("identity", String(32)),
        Column("data", LargeBinary, nullable=False),
    )
