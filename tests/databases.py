"""Real databases, as another program would use them, and indexes that follow them."""

import asyncio
import re
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

import asyncpg
import pymysql
from sqlalchemy import make_url

PATIENCE = 60


class Session:
    """One connection. Call it with SQL to get rows as tuples. Each statement commits, unless after `BEGIN`."""

    def __init__(self, url):
        self.url, parts = url, make_url(url)
        self.dialect = parts.get_backend_name()
        if self.dialect == "postgresql":
            self._loop = asyncio.new_event_loop()
            self.raw = self.wait(asyncpg.connect(url, statement_cache_size=0))
        elif self.dialect == "sqlite":
            self.raw = sqlite3.connect(parts.database, PATIENCE, isolation_level=None, check_same_thread=False)
        else:
            self.raw = pymysql.connect(**parts.translate_connect_args(username="user"), autocommit=True)

    def wait(self, awaitable):
        return self._loop.run_until_complete(awaitable)

    def __call__(self, *statements):
        for statement in statements:
            if self.dialect == "postgresql":
                rows = self.wait(self.raw.fetch(statement))
            else:
                with closing(self.raw.cursor()) as cursor:
                    cursor.execute(statement)
                    rows = cursor.fetchall()
        return [tuple(row) for row in rows]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.dialect == "postgresql":
            self.wait(self.raw.close())
            self._loop.close()
        else:
            self.raw.close()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return outcome


@dataclass
class Followed:
    """An index over a table with the columns `id` and `name`."""

    server: object
    name: str
    table: str
    sql: Session

    @property
    def path(self):
        return f"/v1/indexes/{self.name}"

    @property
    def status(self):
        return self.server.call("GET", self.path)

    def run(self, *statements):
        """Run SQL in which `ref` stands for the table, also at the start of other names."""
        return self.sql(*(re.sub(r"\bref(?![a-z])", self.table, statement) for statement in statements))

    def stale_for(self, cause):
        eventually(lambda: cause in (self.status["stale_reason"] or ""))
        return self.status["stale"]

    @property
    def installed(self):
        """The names of the table's triggers."""
        if self.sql.dialect == "sqlite":
            rows = self.run("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'ref'")
        else:
            rows = self.run("SELECT tgname FROM pg_trigger WHERE tgrelid = 'ref'::regclass AND NOT tgisinternal")
        return sorted(name for (name,) in rows)

    @property
    def log(self):
        """The name of the table's change log."""
        prefix = self.installed[0].rpartition("_")[0]
        return f"{prefix}_log" if self.sql.dialect == "sqlite" else prefix.replace("_", ".log_", 1)

    def put(self, sync="triggers", connection=None, columns=("name",), key=None, include=None, **source):
        place = {} if "query" in source else {"table": self.table}
        source = {"connection": connection or self.sql.dialect, **place, "sync": sync, **source}
        return self.server.put(self.path, json={"key": key, "columns": columns, "include": include, "source": source})

    def define(self, *arguments, **options):
        response = self.put(*arguments, **options)
        assert response.is_success, response.text
        return self

    def look_up(self, keys=(1,), **options):
        body = {"rows": [{"id": key} for key in keys], "on": ["id"], **options}
        return self.server.post(f"{self.path}/lookup", json=body)

    def names(self, keys=range(10), **options):
        response = self.look_up(keys, **options)
        assert response.is_success, response.text
        return {
            found["key"]: found["candidates"][0]["row"]["name"]
            for found in response.json()["results"]
            if found["candidates"]
        }

    def equals_table(self, **options):
        rows = dict(self.sql(f"SELECT id, name FROM {self.table}"))
        return self.names(rows, **options) == rows and self.status["rows"] == len(rows)

    def follows(self):
        """It comes to equal its table without being asked to."""
        return eventually(lambda: self.equals_table() and not self.status["stale"])

    @property
    def comparisons(self):
        """How often a read of the whole table has changed the index."""
        return self.server.log.count(f"Compared the index {self.name!r}")
