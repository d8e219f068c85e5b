"""The review queues, and what indexes have learnt from their decisions."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, String, Text

revision, down_revision = "8", "7"


def upgrade() -> None:
    op.create_table(
        "reviews",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("identity", String(32), nullable=False),
        Column("input", String(32), nullable=False),
        Column("data", Text, nullable=False),
        Column("options", Text, nullable=False),
        Column("state", String(16), nullable=False),
        Column("seen", BigInteger, nullable=False),
        Column("queued", Double, nullable=False),
        Column("rank", Double, nullable=False),
        Column("basis", String(32), nullable=False),
        Column("checked", Double, nullable=False),
        Column("claimed_until", Double, nullable=False, server_default="0"),
        Column("claimed_by", String),
        Column("decision", BigInteger),
        sqlite_autoincrement=True,
    )
    op.create_index("reviews_input", "reviews", ["identity", "input"], unique=True)
    op.create_index("reviews_order", "reviews", ["identity", "state", "rank", "id", "seen", "claimed_until"])
    op.create_index("reviews_checked", "reviews", ["identity", "checked"])
    op.create_table("lessons", Column("identity", String(32), primary_key=True), Column("data", Text, nullable=False))
