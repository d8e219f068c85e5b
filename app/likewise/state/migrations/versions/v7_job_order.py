"""What each job does to its indexes, so that later writes can wait for it."""

from alembic import op
from sqlalchemy import Column, String

revision, down_revision = "7", "6"


def upgrade() -> None:
    op.add_column("job_indexes", Column("effect", String(16), nullable=False, server_default="read"))
    op.rename_table("coming", "announced_builds")
    # Versions up to 0.2.0 read this table, and must refuse the database from now on.
    op.execute("UPDATE schema_version SET version = 7")
