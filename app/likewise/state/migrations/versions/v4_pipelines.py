"""Sources, decisions, pipelines and jobs, as in 0.1.0."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, String, Text

revision, down_revision = "4", "1"


def upgrade() -> None:
    op.add_column("indexes", Column("progress", Text))
    op.create_table(
        "decisions",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("identity", String(32), nullable=False, index=True),
        Column("data", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "pipelines", Column("name", String(128), primary_key=True), Column("definition", Text, nullable=False)
    )
    op.create_table(
        "spellings",
        Column("identity", String(32), primary_key=True),
        Column("duplicate", BigInteger, primary_key=True),
        Column("original", BigInteger, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String(32), primary_key=True),
        Column("call", String, nullable=False),
        Column("state", String(16), nullable=False),
        Column("created", Double, nullable=False),
        Column("finished", Double),
        Column("retry_key", String(64), unique=True),
        Column("request", String(64)),
        Column("status", Integer),
        Column("headers", Text),
        Column("error", String),
    )
