"""Databases and services that stop, hang, go back in time and start again."""

import os
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import asyncpg
import pytest
from databases import Followed, Session, eventually
from servers import refusal, serve

from scripts import databases

INSERT = "INSERT INTO ref VALUES (4, 'Di')"
FIRST = {1: "Ada", 2: "Bo", 3: "Cy"}


@pytest.fixture(scope="module")
def own():
    """A PostgreSQL server that tests may stop."""
    with databases.postgres("--fsync=off", "--max_prepared_transactions=2") as running:
        yield running


@pytest.fixture
def index(own, name):
    """Its `server` is for the test to set."""
    with Session(own.url()) as sql:
        index = Followed(None, name, name.replace("-", "_"), sql)
        index.run("CREATE TABLE ref (id int PRIMARY KEY, name text)")
        index.run("INSERT INTO ref VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy')")
        yield index


@contextmanager
def served(index, folder, url=None, **variables):
    variable = f"LIKEWISE_CONNECTIONS_{index.sql.dialect.upper()}_URL"
    with serve(folder, **{variable: url or index.sql.url}, **variables) as index.server:
        yield index.server
    assert databases.PASSWORD not in index.server.log and "failed" not in index.server.log


def test_a_restart_applies_only_what_changed(index, tmp_path):
    index.run("INSERT INTO ref SELECT generate_series(10, 1000), 'Many'")
    with served(index, tmp_path):
        index.define()
    index.run(INSERT)
    with served(index, tmp_path) as server:
        assert index.follows() and "Compared" not in server.log and "Buil" not in server.log
    with serve(tmp_path) as index.server:
        assert index.stale_for("no connection 'postgresql'") and index.equals_table()
        refusal(index.look_up(fresh=True), 503)


def test_with_the_database_down_the_saved_index_answers(index, own, tmp_path):
    polled = replace(index, name="polled")
    with served(index, tmp_path) as polled.server:
        index.define()
        polled.define("poll", interval=1000)
        own.stop()
        assert index.stale_for("cannot be reached")
    with served(index, tmp_path) as polled.server:
        assert index.server.get("/readyz").is_success
        for each in (index, polled):
            assert (each.stale_for("cannot be reached"), each.names()) == (True, FIRST)
            assert each.status["synced_at"] > "2024" and each.look_up().json()["stale"]
            assert "cannot be reached" in refusal(each.look_up(fresh=True), 503)
            refusal(each.server.post(f"{each.path}/refresh"), 503)
        own.start()
        with Session(own.url()) as index.sql:
            index.run(INSERT)
            assert index.follows()
            eventually(lambda: not polled.status["stale"])


def test_crash_recovery_empties_an_unlogged_table(index, own, tmp_path):
    index.run("ALTER TABLE ref SET UNLOGGED")
    with served(index, tmp_path):
        index.define()
        # The server recovers from the death of one of its processes without starting anew.
        [(process,)] = index.sql("SELECT pg_backend_pid()")
        os.kill(process, signal.SIGKILL)
        eventually(lambda: index.status["stale"])
        eventually(lambda: "cannot be reached" not in index.look_up(fresh=True).text)
        with Session(own.url()) as index.sql:
            index.run(INSERT)
            assert index.names(fresh=True) == {4: "Di"}


def test_mariadb_going_away_and_coming_back(tmp_path):
    with databases.mariadb() as database:
        with Session(database.url()) as sql:
            index = Followed(None, "people", "people", sql)
            sql("CREATE TABLE people (id int PRIMARY KEY, name text)", "INSERT INTO people VALUES (1, 'Ada')")
        with served(index, tmp_path):
            index.define("poll", interval=0.05)
            database.stop()
            assert index.stale_for("cannot be reached") and index.names() == {1: "Ada"}
            database.start()
            with Session(database.url()) as index.sql:
                index.run(INSERT)
                assert index.follows()


def test_a_prepared_transaction_and_a_hung_connection(index, tmp_path):
    with served(index, tmp_path, LIKEWISE_CONNECTIONS_POSTGRESQL_TIMEOUT="2"):
        index.define(interval=0.05).run("BEGIN", INSERT, "PREPARE TRANSACTION 'later'")
        index.run("INSERT INTO ref VALUES (5, 'Eve')")
        assert index.follows()
        index.run("COMMIT PREPARED 'later'")
        assert index.follows() and (index.names()[4], index.comparisons) == ("Di", 0)
        backends = index.run("SELECT pid FROM pg_stat_activity WHERE application_name = 'likewise'")
        for (backend,) in backends:
            os.kill(backend, signal.SIGSTOP)
        try:
            index.run("DELETE FROM ref WHERE id = 1")
            assert index.follows()
        finally:
            for (backend,) in backends:
                os.kill(backend, signal.SIGCONT)


def test_a_restore_to_an_earlier_state(index, own, tmp_path):
    backup = own.folder / "backup"
    with served(index, tmp_path):
        index.define()
        own.stop()
        own.run("cp", "-a", own.data, backup)
        own.start()
        with Session(own.url()) as index.sql:
            index.run(INSERT)
            assert index.equals_table(fresh=True)
    own.stop()
    shutil.rmtree(own.data)
    backup.rename(own.data)
    own.start()
    with Session(own.url()) as index.sql:
        # The copy's transaction ids pass the stored cursor.
        index.run(*["SELECT pg_current_xact_id()"] * 50)
        with served(index, tmp_path):
            assert index.names(fresh=True) == FIRST


def test_a_standby_is_refused_until_it_takes_over(index, own, tmp_path):
    with served(index, tmp_path):
        index.define(interval=0.05)
        with databases.postgres("--max_prepared_transactions=2", standby_of=own) as standby:
            standby.stop()
            index.run(INSERT)
            assert index.follows()
            own.stop()
            standby.port = own.port
            standby.start()
            assert index.stale_for("standby")
            other = replace(index, name="other")
            assert "standby" in refusal(other.put(), 422)
            assert other.define("poll").names() == FIRST
            with Session(standby.url()) as index.sql:
                index.sql("SELECT pg_promote()")
                assert index.follows() and index.names() == FIRST
    own.start()


def test_behind_transaction_pooling(table, postgres, tmp_path):
    index = table()
    with databases.pgbouncer(postgres) as pool:
        with Session(pool.url()) as first, Session(pool.url()) as second:
            # Two connections to the database, which the service's transactions then get in turn.
            first("BEGIN"), second("BEGIN", "COMMIT"), first("COMMIT")
        with served(index, tmp_path, pool.url()) as server:
            index.define(interval=0.05)
            for key in range(4, 8):
                index.run(f"INSERT INTO ref VALUES ({key}, 'Di')")
                assert index.follows()
            assert index.define("poll").equals_table(fresh=True) and index.installed == []
            assert "WARNING" not in server.log


KEYS = 3000


def write_at_random(index, seed, done):
    draw, commits = random.Random(seed), 0
    with Session(index.sql.url) as sql:
        run = replace(index, sql=sql).run

        def statement():
            key, name = draw.randrange(KEYS), f"Person {draw.randrange(10**6)}"
            return draw.choice(
                [
                    f"INSERT INTO ref VALUES ({key}, '{name}') ON CONFLICT (id) DO UPDATE SET name = excluded.name",
                    f"UPDATE ref SET name = '{name}' WHERE id BETWEEN {key} AND {key + draw.choice([0, 3, 40])}",
                    f"UPDATE ref SET id = -id WHERE id = {key} AND -id NOT IN (SELECT id FROM ref WHERE id = -{key})",
                    f"DELETE FROM ref WHERE id IN ({key}, -{key})",
                ]
            )

        while not done.is_set():
            with suppress(asyncpg.DeadlockDetectedError, asyncpg.UniqueViolationError):
                run("BEGIN" if sql.dialect == "postgresql" else "BEGIN IMMEDIATE")
                # A reload would hide what was lost before it, so only one writer does it, and only early.
                if seed == 0 and commits in (5, 40):
                    run("TRUNCATE ref" if sql.dialect == "postgresql" else "DELETE FROM ref", filling(1000 + commits))
                run(statement(), "SAVEPOINT s", statement(), draw.choice(["RELEASE s", "ROLLBACK TO s"]))
                time.sleep(draw.choice([0, 0, 0.005, 0.05 if sql.dialect == "postgresql" else 0]))
                run(statement())
                if draw.random() < 0.8:
                    commits += 1
                    run("COMMIT", "BEGIN")
            run("ROLLBACK")
            time.sleep(0.005)
    return commits


def filling(rows):
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    return f"{numbers} INSERT INTO ref SELECT 2 * i + 2, 'Person ' || i FROM n"


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_random_writers_dropped_connections_and_kills_end_equal(table, tmp_path, dialect):
    index, draw = table(dialect), random.Random(1)
    index.run(filling(1000))
    with ExitStack() as service:
        service.enter_context(served(index, tmp_path))
        index.define()
        for life in range(2):
            done = threading.Event()
            with ThreadPoolExecutor(4) as pool, ExitStack() as ending:
                ending.callback(done.set)
                writers = [pool.submit(write_at_random, index, 4 * life + seed, done) for seed in range(4)]
                for step in range(12):
                    time.sleep(draw.random() / 4)
                    if step == 6:
                        service.close()
                        service.enter_context(served(index, tmp_path))
                    elif dialect == "postgresql" and draw.random() < 0.4:
                        index.run(
                            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'likewise'"
                        )
            assert sum(writer.result() for writer in writers) > 20
            assert index.follows() and index.status["rows"] > 300
            assert index.comparisons == 0 or life == 0
