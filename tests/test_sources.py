"""Indexes over a source, in every database and with every way to follow it."""

import pytest
from databases import Followed, Session
from servers import serve

WAYS = [("postgresql", "triggers"), ("sqlite", "triggers")]
WAYS += [(dialect, "poll") for dialect in ("postgresql", "sqlite", "mysql")]


@pytest.mark.parametrize(("dialect", "sync"), WAYS)
def test_follows(postgres, mariadb, tmp_path, name, dialect, sync):
    url = {"postgresql": postgres.url(), "mysql": mariadb.url("shop"), "sqlite": f"sqlite:///{tmp_path}/a.db"}[dialect]
    table = name.replace("-", "_")
    with Session(url) as sql, serve(tmp_path, **{f"LIKEWISE_CONNECTIONS_{dialect.upper()}_URL": url}) as server:
        sql(
            f"CREATE TABLE {table} (id int PRIMARY KEY, name text)",
            f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b'), (4, 'x')",
        )
        index = Followed(server, name, table, sql).define(sync)
        sql(f"INSERT INTO {table} VALUES (3, 'c')", f"DELETE FROM {table} WHERE id = 1")
        assert index.equals_table(fresh=True)
        server.call("DELETE", index.path)
        assert "WARNING" not in server.log
