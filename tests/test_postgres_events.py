"""Everything that can happen to a PostgreSQL table with triggers, and what its writers can rely on."""

import io
from dataclasses import replace

import pytest
from databases import Session, eventually
from servers import refusal
from sqlalchemy import make_url

NEVER = 1000
"""An interval after which no test waits, so that only a notification can wake the service."""
INSERT = "INSERT INTO ref VALUES (4, 'Di')"


def unlogged(index, *statements):
    """Change the table behind the log's back, and leave the catalog alone."""
    index.run("BEGIN", *statements, f"DELETE FROM {index.log} WHERE xid = pg_current_xact_id()", "COMMIT")


def entries(index):
    return [keys for (keys,) in index.sql(f"SELECT keys FROM {index.log} ORDER BY xid")]


@pytest.mark.parametrize(
    "statements",
    [
        [INSERT],
        ["UPDATE ref SET name = 'Al' WHERE id = 1"],
        ["UPDATE ref SET id = id + 5"],
        ["DELETE FROM ref WHERE id = 2"],
        ["INSERT INTO ref VALUES (1, 'Al'), (4, 'Di') ON CONFLICT (id) DO UPDATE SET name = excluded.name"],
        [
            "MERGE INTO ref USING (VALUES (1), (2), (4)) n(k) ON id = k WHEN MATCHED AND k = 1 THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET name = 'Al' WHEN NOT MATCHED THEN INSERT VALUES (k, 'Di')"
        ],
        ["SET session_replication_role = replica", INSERT],
        ["GRANT INSERT ON ref TO writer", "fresh", "SET ROLE writer", INSERT, "RESET ROLE"],
    ],
    ids=["insert", "update", "key", "delete", "upsert", "merge", "replica role", "no rights on the log"],
)
def test_logged_keys_are_applied(table, statements):
    index = table().define(interval=NEVER)
    for statement in statements:
        index.names(fresh=True) if statement == "fresh" else index.run(statement)
    assert index.follows() and index.comparisons == 0


def test_copy_and_a_cascade_are_applied(table):
    index = table()
    index.run("CREATE TABLE ref_parent AS SELECT generate_series(1, 9) id", "ALTER TABLE ref_parent ADD UNIQUE (id)")
    index.run("ALTER TABLE ref ADD FOREIGN KEY (id) REFERENCES ref_parent (id) ON DELETE CASCADE")
    index.define(interval=NEVER).sql.wait(index.sql.raw.copy_to_table(index.table, source=io.BytesIO(b"4\tDi\n")))
    index.run("DELETE FROM ref_parent WHERE id = 1")
    assert index.follows() and (set(index.names()), index.comparisons) == ({2, 3, 4}, 0)


def test_what_is_rolled_back_or_matches_nothing_leaves_no_entry(table):
    index = table().define()
    index.run("BEGIN", INSERT, "TRUNCATE ref", "ROLLBACK", "DELETE FROM ref WHERE id = 9")
    index.run("BEGIN", "SAVEPOINT s", INSERT, "ROLLBACK TO s", "COMMIT")
    assert entries(index) == [] and index.equals_table(fresh=True)


def test_commits_out_of_order_beside_a_long_transaction(table):
    index = table().define(interval=NEVER)
    with Session(index.sql.url) as early, Session(index.sql.url) as unrelated:
        unrelated("BEGIN", "SELECT pg_current_xact_id()")
        replace(index, sql=early).run("BEGIN", INSERT)
        index.run("INSERT INTO ref VALUES (5, 'Eve')")
        assert index.follows() and 4 not in index.names()
        early("COMMIT")
        assert index.follows() and (index.names()[4], index.comparisons) == ("Di", 0)


@pytest.mark.parametrize(
    "statements",
    [
        ["BEGIN", "TRUNCATE ref", INSERT, "COMMIT"],
        ["BEGIN", "INSERT INTO ref SELECT generate_series(4, 10004), 'Di'", "DELETE FROM ref WHERE id > 9", "COMMIT"],
    ],
    ids=["truncate", "many keys"],
)
def test_an_entry_without_keys_reloads(table, statements):
    index = table().define(interval=NEVER)
    index.run(*statements)
    assert index.follows() and None in entries(index) and index.comparisons == 1


def test_a_running_reload_is_not_taken_for_an_empty_table(table):
    index = table().define(interval=0.05)
    index.run("BEGIN", "TRUNCATE ref", INSERT)
    with Session(index.sql.url) as other:
        eventually(lambda: other("SELECT FROM pg_locks WHERE NOT granted"))
    assert len(index.names()) == 3
    index.run("COMMIT")
    assert index.names(fresh=True) == {4: "Di"} and f"{index.name!r} is stale" not in index.server.log


@pytest.mark.parametrize(
    ("statement", "reloads"),
    [
        ("ALTER TABLE ref ALTER id TYPE bigint", True),
        ("VACUUM FULL ref", True),
        ("ALTER TABLE ref ALTER name SET NOT NULL", True),
        ("TRUNCATE {log}", True),
        ("VACUUM (FREEZE, ANALYZE) ref, {log}", False),
    ],
)
def test_a_changed_fingerprint_reloads(table, statement, reloads):
    index = table().define(interval=NEVER)
    unlogged(index, INSERT)
    assert not index.equals_table(fresh=True)
    index.run(statement.format(log=index.log))
    assert index.equals_table(fresh=True) == reloads


@pytest.mark.parametrize(
    "statements",
    [
        [
            "CREATE TABLE ref_new AS SELECT 7 id, 'Gus' AS name",
            "ALTER TABLE ref RENAME TO ref_old",
            "ALTER TABLE ref_new RENAME TO ref",
        ],
        ["DROP TABLE ref", "CREATE TABLE ref AS SELECT 'Gus' AS name, 7 id"],
        ["ALTER TABLE ref DISABLE TRIGGER ALL", "DELETE FROM ref WHERE id = 1", "ALTER TABLE ref ENABLE TRIGGER ALL"],
        ["DROP TABLE {log}", "DELETE FROM ref WHERE id = 1"],
        ["DROP SCHEMA likewise CASCADE", "DELETE FROM ref WHERE id = 1"],
    ],
    ids=["swap", "drop and create", "disabled", "log dropped", "schema dropped"],
)
def test_triggers_are_repaired(table, statements):
    index = table().define(interval=0.05)
    index.run("BEGIN", *(statement.format(log=index.log) for statement in statements), "COMMIT")
    assert index.follows() and index.comparisons == 1
    assert index.run("SELECT tgenabled::text FROM pg_trigger WHERE tgrelid = 'ref'::regclass") == [("A",)] * 4
    index.run("INSERT INTO ref (id, name) VALUES (4, 'Di')")
    assert index.define(interval=0.05).follows() and index.comparisons == 1


def test_partitions(table):
    index = table(after="PARTITION BY RANGE (id)")
    index.run("CREATE TABLE ref_low PARTITION OF ref FOR VALUES FROM (0) TO (5)", INSERT)
    index.run("CREATE TABLE ref_high (LIKE ref)", "INSERT INTO ref_high VALUES (5, 'Eve')")
    index.define()
    low = replace(index, name=f"{index.name}-low", table=f"{index.table}_low").define()
    for statement, comparisons in [
        ("INSERT INTO ref_low VALUES (1, 'Ada')", 0),
        ("INSERT INTO ref VALUES (2, 'Bo')", 0),
        ("ALTER TABLE ref ATTACH PARTITION ref_high FOR VALUES FROM (5) TO (10)", 1),
        ("INSERT INTO ref_high VALUES (6, 'Flo')", 1),
        ("UPDATE ref SET id = 7 WHERE id = 1", 1),
        ("ALTER TABLE ref DETACH PARTITION ref_high", 2),
        ("INSERT INTO ref_high VALUES (8, 'Hal')", 2),
    ]:
        index.run(statement)
        assert index.equals_table(fresh=True) and low.equals_table(fresh=True), statement
        assert (index.comparisons, low.comparisons) == (comparisons, 0), statement
    index.server.call("DELETE", low.path)


def test_a_subscription_is_followed(table, postgres):
    index = table().define(interval=0.05)
    index.run("CREATE DATABASE publisher")
    with Session(postgres.url("publisher")) as sql:
        publisher = replace(index, sql=sql)
        publisher.run("CREATE TABLE ref (id int PRIMARY KEY, name text)", "CREATE PUBLICATION people FOR ALL TABLES")
        sql("SELECT pg_create_logical_replication_slot('people', 'pgoutput')")
        options = "create_slot = false, copy_data = false"
        index.run(f"CREATE SUBSCRIPTION people CONNECTION '{sql.url}' PUBLICATION people WITH ({options})")
        assert index.equals_table(fresh=True)
        for statement, names in [
            ("INSERT INTO ref VALUES (4, 'Di'), (5, 'Eve')", {4: "Di", 5: "Eve"}),
            ("UPDATE ref SET id = 6 WHERE id = 4", {5: "Eve", 6: "Di"}),
            ("DELETE FROM ref WHERE id = 5", {6: "Di"}),
        ]:
            publisher.run(statement)
            eventually(lambda names=names: index.names([4, 5, 6]) == names)
    index.run("DROP SUBSCRIPTION people")
    assert index.comparisons == 0


def test_unread_entries_that_were_pruned_reload(table):
    index = table().define(interval=NEVER, notify=False)
    prune = f"SELECT {index.log.replace('log_', 'prune_')}()"
    index.run(INSERT, f"UPDATE {index.log} SET at = at - interval '2 days'")
    eventually(lambda: index.run(prune) and entries(index) == [None])
    assert index.equals_table(fresh=True) and index.comparisons == 1


@pytest.mark.parametrize(
    "damage", ["ALTER TABLE ref DROP id", "ALTER TABLE ref RENAME id TO key", "ALTER TABLE ref DROP name, ADD x text"]
)
def test_writes_succeed_without_the_key_or_a_column(table, damage):
    index = table().define(interval=NEVER)
    index.run(damage, "DELETE FROM ref WHERE ctid = '(0,1)'")
    assert "has no column" in refusal(index.look_up(fresh=True), 503)
    assert index.run("SELECT count(*) FROM ref") == [(2,)] and len(index.names()) == 3


def test_a_disconnected_listener_listens_again(table):
    index = table().define(interval=NEVER)
    for key in (4, 5):
        index.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'likewise'")
        index.run(f"INSERT INTO ref VALUES ({key}, 'Di')")
        assert index.follows()
    assert index.comparisons == 0


def test_without_notify_the_timer_finds_changes(table):
    index, heard = table().define(interval=0.05, notify=False), []
    second = replace(index, name=f"{index.name}-2").define()
    index.sql.wait(index.sql.raw.add_listener(index.installed[0].rpartition("_")[0], lambda *_: heard.append(1)))
    index.run(INSERT)
    assert index.follows() and not heard
    index.define(notify=True).run("DELETE FROM ref WHERE id = 4")
    assert index.follows() and heard
    index.server.call("DELETE", second.path)


def test_the_scheduled_comparison_finds_what_leaves_no_trace(table):
    index = table().define(interval=NEVER, compare_interval=0.3)
    unlogged(index, INSERT)
    assert index.follows()


def test_a_renamed_enum_label_and_a_failed_write_to_the_log_are_seen(table):
    index = table()
    index.run("CREATE TYPE ref_name AS ENUM ('Ada', 'Bo', 'Cy', 'Di')")
    index.run("ALTER TABLE ref ALTER name TYPE ref_name USING name::ref_name")
    index.define(interval=0.05).run("ALTER TYPE ref_name RENAME VALUE 'Ada' TO 'Al'")
    assert index.follows() and index.comparisons == 1
    index.run(f"ALTER TABLE {index.log} ADD CHECK (false)")
    assert index.equals_table(fresh=True)
    index.run(INSERT)
    assert index.follows() and (entries(index), index.comparisons) == ([], 2)


def test_fresh_sees_the_rows_that_a_policy_shows_now(table, following):
    index = table()
    index.run("CREATE TABLE ref_shown AS SELECT 1 AS shown", "GRANT SELECT ON ref, ref_shown TO reader")
    index.run("ALTER TABLE ref ENABLE ROW LEVEL SECURITY", "CREATE POLICY shown ON ref USING (id IN (TABLE ref_shown))")
    owners = replace(index, name=f"{index.name}-owner").define()
    index.run("GRANT USAGE ON SCHEMA likewise TO reader", f"GRANT SELECT ON {index.log} TO reader")
    assert index.define(connection="reader", interval=0.05).names() == {1: "Ada"}
    index.run("UPDATE ref_shown SET shown = 2")
    assert index.names(fresh=True) == {2: "Bo"}
    index.run("ALTER POLICY shown ON ref USING (true)")
    assert index.follows()
    following.call("DELETE", owners.path)


def test_a_foreign_partition_ends_the_triggers_that_would_fail_its_writers(table, postgres):
    index, url = table(columns="id int, name text", after="PARTITION BY RANGE (id)"), make_url(postgres.url())
    index.run("CREATE TABLE ref_near PARTITION OF ref FOR VALUES FROM (0) TO (5)", INSERT)
    index.define(key="id", interval=0.05).run(
        "CREATE EXTENSION IF NOT EXISTS postgres_fdw",
        "CREATE TABLE ref_remote (id int, name text)",
        "CREATE SERVER ref_server FOREIGN DATA WRAPPER postgres_fdw "
        f"OPTIONS (host '{url.host}', port '{url.port}', dbname '{url.database}')",
        "CREATE USER MAPPING FOR CURRENT_USER SERVER ref_server "
        f"OPTIONS (user '{url.username}', password '{url.password}')",
        "CREATE FOREIGN TABLE ref_far PARTITION OF ref FOR VALUES FROM (5) TO (9) "
        "SERVER ref_server OPTIONS (table_name 'ref_remote')",
    )
    reason = refusal(index.look_up(fresh=True), 503)
    index.run("INSERT INTO ref VALUES (7, 'Gus')")
    assert "foreign table" in reason
    sibling = replace(index, name=f"{index.name}-near", table=f"{index.table}_near")
    assert "foreign table" in refusal(sibling.put(key="id"), 422) and index.installed == []
    index.run("ALTER TABLE ref DETACH PARTITION ref_far", "INSERT INTO ref VALUES (1, 'Ada')")
    assert index.follows()
