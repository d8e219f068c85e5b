"""Likewise is a good guest, however many indexes follow one database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest
from databases import Followed, Session, eventually
from servers import serve
from test_replicas import new_database

COUNT = 24
OTHERS = {
    "postgresql": "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'likewise' "
    "AND datname = current_database()",
    "mysql": "SELECT count(*) - 1 FROM information_schema.processlist WHERE db = database()",
    "sqlite": "SELECT 0",
}


@contextmanager
def most_connections(url):
    counts, done = [], threading.Event()

    def count():
        with Session(url) as sql:
            while not done.wait(0.005):
                counts.append(sql(OTHERS[sql.dialect])[0][0] - (sql.dialect == "mysql"))

    with ThreadPoolExecutor(1) as pool:
        counting = pool.submit(count)
        try:
            yield counts
        finally:
            done.set()
        counting.result()


@pytest.mark.parametrize(("dialect", "sync"), [("postgresql", "triggers"), ("sqlite", "triggers"), ("mysql", "poll")])
def test_indexes_share_connections_threads_and_files_and_rest_when_idle(postgres, mariadb, tmp_path, dialect, sync):
    if dialect == "mysql":
        with Session(mariadb.url()) as sql:
            sql("CREATE DATABASE many")
    urls = {"mysql": mariadb.url("many"), "sqlite": f"sqlite:///{tmp_path}/shop.db"}
    url = urls.get(dialect) or new_database(postgres)
    settings = {"LIKEWISE_CONNECTIONS_SHOP_URL": url, "LIKEWISE_CONNECTIONS_SHOP_WRITE": "true"}
    with Session(url) as sql, serve(tmp_path, **settings) as server, most_connections(url) as counts:
        process = psutil.Process(server.process.pid)
        indexes = [Followed(server, f"t{at}", f"t{at}", sql) for at in range(COUNT)]
        if dialect == "sqlite":
            sql("PRAGMA journal_mode = WAL")
        for index in indexes:
            index.run("CREATE TABLE ref (id int PRIMARY KEY, name text)", "INSERT INTO ref VALUES (1, 'Ada')")

        def is_idle():
            return process.cpu_percent(1) < 5 and sql(OTHERS[dialect])[0][0] <= 2

        def use(index):
            index.define(sync, "shop")
            steps = [{"lookup": {"index": index.name}}, {"insert": {"index": index.name}}]
            server.call("PUT", f"/v1/pipelines/{index.name}", {"steps": steps})
            server.call("POST", f"/v1/pipelines/{index.name}/run", {"rows": [{"id": 2, "name": "Bo"}]})

        with ThreadPoolExecutor(12) as pool:
            list(pool.map(use, indexes[:12]))
            eventually(is_idle)
            threads, files = process.num_threads(), process.num_fds()
            list(pool.map(use, indexes[12:]))
        for index in indexes:
            index.run("INSERT INTO ref VALUES (3, 'Cy')")
        assert all(index.follows() if sync == "triggers" else index.equals_table(fresh=True) for index in indexes)
        eventually(is_idle)
        assert process.num_threads() < threads + 8 and process.num_fds() < files + 24
    assert max(counts) <= 10 and "WARNING" not in server.log


def test_a_quiet_table_is_not_read_while_others_are_written(table):
    index = table().define(interval=0.05)
    reads = "SELECT max(query_start) FROM pg_stat_activity WHERE application_name = 'likewise' AND query = 'COMMIT'"
    index.run("CREATE TABLE ref_other (id int)", "INSERT INTO ref VALUES (4, 'Di')")
    assert index.follows() and index.equals_table(fresh=True)

    def is_passed_over():
        last = index.run(reads)
        for _ in range(3):
            index.run("INSERT INTO ref_other VALUES (1)")
            synced_at = index.status["synced_at"]
            eventually(lambda synced_at=synced_at: index.status["synced_at"] > synced_at)
        return last == index.run(reads) != [(None,)]

    eventually(is_passed_over)


def test_locked_tables_hold_up_no_other(table, following):
    index = table().define()
    locked = [replace(index, name=f"{index.name}-{at}", table=f"{index.table}_{at}") for at in range(8)]
    for each in locked:
        each.run(f"CREATE TABLE ref (LIKE {index.table} INCLUDING ALL)")
        each.define(interval=0.05)
    with Session(index.sql.url) as loader:
        loader("BEGIN", f"LOCK {', '.join(each.table for each in locked)}")
        eventually(lambda: index.run("SELECT FROM pg_locks WHERE NOT granted"))
        index.run("INSERT INTO ref VALUES (4, 'Di')")
        assert index.follows() and all(each.stale_for("locked") for each in locked)
    for each in locked:
        assert each.follows()
        following.call("DELETE", each.path)
