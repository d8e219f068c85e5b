"""`dbt snapshot`, which keeps a dimension's history with SQL inside PostgreSQL."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from scripts.databases import PASSWORD, Postgres
from scripts.dbt import QUIET, dbt_program

_SNAPSHOT = """{{% snapshot {name} %}}
{{{{ config(unique_key='{key}', strategy='check', check_cols={columns}, hard_deletes='invalidate') }}}}
SELECT * FROM {table}
{{% endsnapshot %}}"""
_CLOCK = """{% macro postgres__snapshot_get_time() %}'{{ env_var("AS_OF") }}'::timestamp{% endmacro %}"""


class Snapshot:
    """The table `name`, with the history of `columns` in `table`."""

    def __init__(self, folder: Path, server: Postgres, name: str, table: str, key: str, columns: Sequence[str]) -> None:
        self._folder, self._program = folder, dbt_program()
        login = {"host": "127.0.0.1", "port": server.port, "user": "postgres", "password": PASSWORD}
        target = {"type": "postgres", "dbname": "postgres", "schema": "public", **login}
        for path, text in {
            "dbt_project.yml": json.dumps({"name": "peer", "profile": "peer"}),
            "profiles.yml": json.dumps({"peer": {"target": "here", "outputs": {"here": target}}}),
            "snapshots/history.sql": _SNAPSHOT.format(name=name, table=table, key=key, columns=list(columns)),
            "macros/clock.sql": _CLOCK,
        }.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)

    def take(self, as_of: str) -> float:
        """Gives the seconds that dbt says the snapshot itself took, without starting and parsing."""
        variables = os.environ | QUIET | {"AS_OF": as_of}
        done = subprocess.run([self._program, "snapshot"], cwd=self._folder, env=variables, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"dbt failed:\n{(done.stdout + done.stderr).decode()}")
        return float(json.loads((self._folder / "target/run_results.json").read_text())["results"][0]["execution_time"])
