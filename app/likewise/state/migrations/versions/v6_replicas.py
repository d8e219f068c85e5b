"""What several processes need, as in 0.2.0."""

import json
import re

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, String, Text, false

revision, down_revision = "6", "4"


def upgrade() -> None:
    op.add_column("indexes", Column("revision", String(32), nullable=False, server_default=""))
    op.add_column("indexes", Column("base", BigInteger, nullable=False, server_default="0"))
    op.add_column("indexes", Column("decided", String(32), nullable=False, server_default=""))
    op.add_column("indexes", Column("fault", String))
    op.add_column("jobs", Column("owner", Text))
    op.add_column("jobs", Column("process", String(32)))
    op.add_column("jobs", Column("progress", Double, nullable=False, server_default="0"))
    op.add_column("jobs", Column("deleted", Boolean, nullable=False, server_default=false()))
    op.create_index("jobs_finished", "jobs", ["finished"])
    op.create_index("jobs_deleted", "jobs", ["deleted"])
    op.create_table(
        "job_parts",
        Column("job", String(32), primary_key=True),
        Column("kind", String(16), primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "coming",
        Column("snapshot", String(32), primary_key=True),
        Column("process", String(32), primary_key=True),
        Column("name", String(128), nullable=False),
        Column("identity", String(32), nullable=False),
        Column("definition", Text, nullable=False),
        Column("parts", Integer, nullable=False),
    )
    links = op.create_table(
        "job_indexes", Column("job", String(32), primary_key=True), Column("name", String, primary_key=True)
    )
    run = op.get_bind().exec_driver_sql
    steps = {name: json.loads(text)["steps"] for name, text in run("SELECT * FROM pipelines")}
    for job, call in run("SELECT id, call FROM jobs").all():
        if found := re.match(r"\w+ /v1/(indexes|pipelines)/([^/]+)", call):
            actions = [action for step in steps.get(found[2], ()) for action in step.values()]
            names = {found[2]} if found[1] == "indexes" else {each["index"] for each in actions if "index" in each}
            op.bulk_insert(links, [{"job": job, "name": name} for name in names])
