"""The entities of indexes with `resolve`, and their log."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, String

revision, down_revision = "9", "8"


def upgrade() -> None:
    op.add_column("indexes", Column("edited", BigInteger, nullable=False, server_default="0"))
    op.add_column("indexes", Column("resolved", String(32), nullable=False, server_default=""))
    op.add_column("indexes", Column("next_entity", BigInteger, nullable=False, server_default="1"))
    op.create_table(
        "resolutions",
        Column("identity", String(32), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "entity_events",
        Column("identity", String(32), primary_key=True),
        Column("last_id", BigInteger, primary_key=True),
        Column("first_id", BigInteger, nullable=False),
        Column("at", Double, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
