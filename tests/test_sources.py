"""Indexes over a source: what holds in every database, and with every way of following it."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from databases import Followed, Session, eventually
from servers import likewise, refusal, serve

from scripts.databases import PASSWORD

DIALECTS = ["postgresql", "sqlite", "mysql"]
TRIGGERED = [("postgresql", "triggers"), ("sqlite", "triggers")]
LIVE = [*TRIGGERED, *((dialect, "poll") for dialect in DIALECTS)]
FIRST = {1: "Ada", 2: "Bo", 3: "Cy"}
CHANGES = ("INSERT INTO ref VALUES (4, 'Di')", "DELETE FROM ref WHERE id = 1", "UPDATE ref SET id = 5 WHERE id = 2")
CHANGED = {3: "Cy", 4: "Di", 5: "Bo"}


@pytest.mark.parametrize(("dialect", "sync"), LIVE)
def test_an_index_follows_by_itself(table, dialect, sync):
    index = table(dialect).define(sync, interval=0.05)
    assert (index.names(), index.status["definition"]["key"], index.status["sync"]) == (FIRST, "id", sync)
    before = datetime.now(UTC)
    index.run(*CHANGES)
    eventually(lambda: index.names() == CHANGED and datetime.fromisoformat(index.status["synced_at"]) > before)
    assert index.server.call("POST", f"{index.path}/fuzzy-lookup", {"rows": [{"name": "di"}]})["results"][0]["key"] == 4
    eventually(lambda: (index.comparisons > 0) == (sync == "poll"))
    assert (index.status["stale"], index.status["stale_reason"]) == (False, None)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_manual_index_changes_only_on_request(table, dialect):
    index = table(dialect).define("manual")
    index.run(*CHANGES)
    assert index.define("manual").names() == FIRST
    assert index.names(fresh=True) == CHANGED
    assert f"{index.name!r} with its whole source: 2 rows written, 2 deleted" in index.server.log
    index.run("DELETE FROM ref WHERE id = 3")
    assert index.server.call("POST", f"{index.path}/refresh")["rows"] == 2


@pytest.mark.parametrize(("dialect", "sync"), [*TRIGGERED, ("mysql", "poll")])
def test_an_emptied_source_is_stale_until_it_has_rows_or_is_forced(table, dialect, sync):
    index = table(dialect).define(sync, interval=0.05)
    index.run("DELETE FROM ref")
    assert index.stale_for("empty")
    answer = index.look_up()
    assert (answer.json()["stale"], answer.headers["likewise-stale"], index.names()) == (True, "true", FIRST)
    assert "empty" in refusal(index.look_up(fresh=True), 503)
    assert "force" in refusal(index.server.post(f"{index.path}/refresh"), 409)
    index.run("INSERT INTO ref VALUES (7, 'Gus')")
    assert index.follows()
    index.run("DELETE FROM ref")
    status = index.server.call("POST", f"{index.path}/refresh?force=true")
    assert (status["rows"], status["stale"], index.names(fresh=True)) == (0, False, {})


@pytest.mark.parametrize(("dialect", "sync"), [*TRIGGERED, ("mysql", "poll")])
def test_a_broken_source_leaves_the_last_good_index(table, dialect, sync):
    index = table(dialect, "id int, name text").define(sync, key="id", interval=0.05)
    for cause, damage, repair in [
        ("repeated key", "INSERT INTO ref VALUES (1, 'Secret')", "DELETE FROM ref WHERE name = 'Secret'"),
        ("null or blank key", "INSERT INTO ref VALUES (NULL, 'Secret')", "DELETE FROM ref WHERE id IS NULL"),
        ("no column 'name'", "ALTER TABLE ref RENAME COLUMN name TO x", "ALTER TABLE ref RENAME COLUMN x TO name"),
        ("no table", "ALTER TABLE ref RENAME TO ref_gone", "ALTER TABLE ref_gone RENAME TO ref"),
    ]:
        index.run(damage)
        assert cause in refusal(index.look_up(fresh=True), 503)
        assert cause in refusal(index.put(sync, key="id", interval=1), 422)
        assert (index.stale_for(cause), index.names()) == (True, FIRST)
        index.run(repair)
        assert index.follows()


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_keys_that_only_the_database_tells_apart_are_repeats(table, dialect):
    index = table(dialect, "id text PRIMARY KEY, name text").define()
    index.run("INSERT INTO ref VALUES ('Secret', 'One')")
    assert index.equals_table(fresh=True)
    index.run("INSERT INTO ref VALUES ('Secret ', 'Two')")
    assert "Secret" not in refusal(index.look_up(fresh=True), 503)
    index.run("DELETE FROM ref WHERE name = 'Two'")
    assert index.names(["Secret"], fresh=True) == {"Secret": "One"}


@pytest.mark.parametrize(("dialect", "sync"), LIVE)
def test_odd_names_and_a_key_of_many_types(table, dialect, sync):
    index = table(dialect)
    names = [f"Odd {index.name}; 50%:x.'$text$", 'My "Id"', "select", "changed", "Day:1", "Näme %s"]
    odd, uid, code, amount, day, label = (
        f"`{name}`" if dialect == "mysql" else '"' + name.replace('"', '""') + '"' for name in names
    )
    index.sql(
        f"CREATE TABLE {odd} ({label} text, {uid} uuid, {code} char(5), {amount} numeric(24, 2), {day} date, "
        f"big bigint, PRIMARY KEY ({uid}, {code}, {amount}, {day}))"
    )
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    insert = f"INSERT INTO {odd} VALUES ('{{}}', '{uuid}', 'ab', {{}}, '2024-02-29', 9007199254740993)"
    index.sql(insert.format("Ada", "1.25"), insert.format("Bo", "2"))
    replace(index, table=f'"{names[0].upper()}"').define(sync, columns=[names[5]], include=["BIG"])
    index.sql(insert.format("Cy", "3.75"), f"UPDATE {odd} SET {code} = 'cd' WHERE {label} = 'Ada'")
    index.sql(f"DELETE FROM {odd} WHERE {label} = 'Bo'")
    body = {"rows": [{names[5]: name} for name in ("Ada", "Bo", "Cy")], "fresh": True}
    results = index.server.call("POST", f"{index.path}/lookup", body)["results"]
    keys = [[uuid, "cd", 1.25, "2024-02-29"], None, [uuid, "ab", 3.75, "2024-02-29"]]
    assert [result["key"] for result in results] == keys
    assert results[0]["candidates"][0]["row"]["BIG"] == 9007199254740993
    assert index.comparisons == (sync == "poll")


@pytest.mark.parametrize("sync", ["triggers", "manual"])
def test_postgresql_values_keep_their_meaning(table, sync):
    values = {
        "12345678901234567890.10::numeric": "12345678901234567890.10",
        "'NaN'::numeric": "null",
        "0.1::real": "0.1",
        "1e20::float8": "100000000000000000000",
        "true": "true",
        "'2024-02-29 12:00+02'::timestamptz": '"2024-02-29T10:00:00Z"',
        "'infinity'::date": '"infinity"',
        """'{"a": [1]}'::json""": '{"a":[1]}',
        "ARRAY['x', NULL]": '["x",null]',
        "'\\x00ff'::bytea": '"\\\\x00ff"',
        "E'a,\"b\"\\r\\n\\\\.'": '"a,\\"b\\"\\r\\n\\\\."',
        "''": '""',
        "NULL::text": "null",
        "7::information_schema.cardinal_number": "7",
    }
    index, columns = table(), [f"c{at}" for at in range(len(values))]
    chosen = ", ".join(f"{value} AS {column}" for value, column in zip(values, columns, strict=True))
    index.run("DROP TABLE ref", f"CREATE TABLE ref AS SELECT 1 AS id, 'Ada' AS name, {chosen}")
    index.define(sync, key="id", include=columns).run("UPDATE ref SET id = 2")
    assert index.names(fresh=True) == {2: "Ada"}
    fields = ",".join(f'"{column}":{value}' for column, value in zip(columns, values.values(), strict=True))
    assert index.server.get(f"{index.path}/rows/2").text == f'{{"id":2,"name":"Ada",{fields}}}'


@pytest.mark.parametrize("dialect", DIALECTS)
def test_views_and_queries(table, dialect):
    index = table(dialect)
    index.run("CREATE VIEW queried AS SELECT * FROM ref", "UPDATE ref SET name = 'Secret' WHERE id = 3")
    view = replace(index, table="queried")
    assert "`key`" in refusal(view.put("poll"), 422)
    assert re.search("sync: poll", refusal(view.put("triggers", key="id"), 422))
    assert view.define("poll", key="id").equals_table()
    index.define("poll", key="id", include=["note"], query="active").run("INSERT INTO ref VALUES (4, 'Al')")
    assert index.names(fresh=True) == {1: "Ada", 4: "Al"}
    assert index.server.call("GET", f"{index.path}/rows/4")["note"] == "50%:x"
    assert "Secret" not in refusal(index.put("poll", key="id", query="leaky"), 422)
    assert "active, leaky" in refusal(index.put("poll", key="id", query="select 1"), 422)
    assert index.names(fresh=True) == {1: "Ada", 4: "Al"}


def test_only_listed_tables_can_be_read(table):
    index = table()
    index.run("CREATE SCHEMA listed", 'CREATE SCHEMA "listed.dim_"')
    allowed, others = ["listed.dim_a", "dim_b"], ["listed.fact", '"listed.dim_".x', '"DIM_c"']
    index.run(*(f"CREATE TABLE {name} AS TABLE ref" for name in [*allowed, *others]))
    for name in [*allowed, "[Listed].[Dim_A]", "public.dim_b"]:
        assert replace(index, table=name).define("manual", "listed", key="id").names() == FIRST
    for name in [*others, "dim_c", "missing", "pg_catalog.pg_authid"]:
        assert "connections.listed.tables" in refusal(replace(index, table=name).put("manual", "listed", key="id"), 422)


def test_a_definition_that_cannot_work_leaves_nothing(table, following):
    index = table(columns="id int, name text")
    index.run("INSERT INTO ref VALUES (1, 'Again')")
    for status, cause, options in [
        (422, "postgresql, mysql", {"connection": "nowhere"}),
        (422, "no primary key", {}),
        (422, "repeated key", {"key": "id"}),
        (422, "use one of: id, name", {"key": "id", "columns": ["nmae"]}),
        (422, "'source.sync'", {"sync": None}),
        (422, "'source.url'", {"url": "sqlite://"}),
        (422, "cannot have triggers", {"query": "active"}),
        (422, "PostgreSQL or SQLite", {"connection": "mysql", "key": "id"}),
        (422, "lacks its driver", {"connection": "exotic"}),
        (503, "refuses the login", {"connection": "stranger"}),
        (503, "cannot be reached", {"connection": "lost"}),
    ]:
        detail = refusal(index.put(**options), status)
        assert cause in detail and PASSWORD not in detail and "://" not in detail
    refusal(following.get(index.path), 404)
    assert index.installed == [] and not following.config.with_name("lost.db").exists()


def test_pushed_rows_and_a_source_exclude_each_other(table, following):
    index = table().define()
    for method, path in [("PUT", "rows"), ("POST", "rows"), ("DELETE", "rows/1")]:
        response = following.request(method, f"{index.path}/{path}", json={"rows": [{"id": 9, "name": "Ivy"}]})
        assert "follows a source" in refusal(response, 409)
    status = following.call("PUT", index.path, {"key": "id", "columns": ["name"]})
    assert (status["sync"], index.names(fresh=True), index.installed) == (None, FIRST, [])
    assert "discard" in refusal(index.put(), 409)


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_the_last_index_takes_its_triggers_along(table, following, dialect):
    index = table(dialect).define()
    second, log, triggers = replace(index, name=f"{index.name}-2").define(), index.log, index.installed
    by_name = replace(index, name=f"{index.name}-3").define(key="name")
    index.define(columns=["name", "id"]).run(*CHANGES)
    assert all(each.equals_table(fresh=True) for each in (index, second))
    assert following.call("POST", f"{by_name.path}/lookup?fresh=true", {"rows": [{"name": "Di"}]})["results"][0]["key"]
    following.call("DELETE", by_name.path)
    following.call("DELETE", second.path)
    assert index.installed == triggers
    following.call("DELETE", index.path)
    assert index.installed == []
    with pytest.raises(Exception, match=r"does not exist|no such table"):
        index.sql(f"SELECT * FROM {log}")


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_two_services_follow_one_table(table, following, tmp_path, dialect):
    index = table(dialect).define(interval=0.05)
    with serve(tmp_path, "--config", following.config) as second:
        other = replace(index, server=second).define()
        index.run(CHANGES[0])
        assert index.follows() and other.follows()
        second.call("DELETE", other.path)
        index.run(*CHANGES[1:])
        assert index.follows() and index.installed


def test_a_dba_installs_and_removes_triggers(table, following):
    index = table()
    index.run("GRANT SELECT ON ref TO reader")
    detail = refusal(index.put(connection="reader"), 422)
    command = re.search("`likewise (triggers sql .*?)`", detail)[1].replace("FILE", str(following.config)).split()
    script = likewise(*command).stdout
    assert index.installed == []
    for _ in range(2):
        index.sql.wait(index.sql.raw.execute(script))
    index.define(connection="reader", interval=1000).run(*CHANGES)
    assert index.follows() and index.comparisons == 0
    following.call("DELETE", index.path)
    assert index.installed and "likewise triggers remove" in following.log
    refused = likewise("triggers", "remove", "--config", following.config, "reader", index.table)
    assert (refused.returncode, "denies a right" in refused.stderr) == (1, True)
    assert "Removed" in likewise("triggers", "remove", "--config", following.config, "postgresql", index.table).stderr
    assert index.installed == []


def test_sqlite_notices_what_fires_no_trigger(table):
    index = table("sqlite", "id int PRIMARY KEY, name text UNIQUE").define()
    log = index.log
    for statements in [
        ["REPLACE INTO ref VALUES (4, 'Ada')"],
        ["BEGIN", "INSERT INTO ref VALUES (5, 'Eve')", f"DELETE FROM {log}", "COMMIT"],
        ["BEGIN", f"DROP TRIGGER {index.installed[1]}", "INSERT INTO ref VALUES (6, 'Flo')", "COMMIT"],
        ["BEGIN", "ALTER TABLE ref RENAME TO ref_old", "CREATE TABLE ref AS SELECT 7 id, 'Gus' name", "COMMIT"],
        ["INSERT INTO ref VALUES (8, 'Hal')"],
        ["UPDATE ref SET name = 'Ivy' WHERE id = 8", "VACUUM"],
    ]:
        index.run(*statements)
        assert index.equals_table(fresh=True), statements
    index.run(
        "BEGIN",
        "INSERT INTO ref VALUES (9, 'Jo')",
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 120000) INSERT INTO ref SELECT -i, '' FROM n",
        "DELETE FROM ref WHERE id < 0",
        "COMMIT",
    )
    assert index.equals_table(fresh=True) and index.sql(f"SELECT count(*) FROM {log}")[0][0] < 102_000


def test_a_dropped_sqlite_log_is_made_again_unasked(table):
    index = table("sqlite").define()
    index.sql(f"DROP TABLE {index.log}")
    eventually(lambda: index.sql(f"SELECT 1 FROM sqlite_master WHERE name = '{index.log}'"))
    index.run(*CHANGES)
    assert index.follows()


def test_a_replaced_sqlite_file_is_followed(tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    with serve(tmp_path, LIKEWISE_CONNECTIONS_SQLITE_URL=url) as server:
        for key in (1, 2):
            with Session(url + ".new") as sql:
                sql("CREATE TABLE people (id int PRIMARY KEY, name text)", f"INSERT INTO people VALUES ({key}, 'Ada')")
            (tmp_path / "shop.db.new").replace(tmp_path / "shop.db")
            assert Followed(server, "people", "people", sql).define().names(fresh=True) == {key: "Ada"}


def test_the_demo_has_a_live_table(tmp_path):
    with (
        serve(tmp_path, "--demo") as server,
        Session("sqlite:///" + server.wait_for_log('SQLite file ([^"]+)')[1]) as sql,
    ):
        sql("UPDATE customers SET name = 'Ada Byron' WHERE id = 1")
        assert Followed(server, "live_customers", "customers", sql).follows()


@pytest.mark.parametrize("columns", ["id text PRIMARY KEY COLLATE NOCASE, name text", "id text, name text"])
def test_sqlite_replacing_a_key_that_is_equal_only_by_its_collation(table, columns):
    index = table("sqlite", columns)
    if "KEY" not in columns:
        index.run("CREATE UNIQUE INDEX ref_id ON ref (id COLLATE NOCASE)")
    index.run("INSERT INTO ref VALUES ('ab', 'Old')")
    index.define(key="id").run("REPLACE INTO ref VALUES ('AB', 'New')")
    assert index.equals_table(fresh=True)


def test_a_locked_mariadb_table_is_stale(table):
    index = table("mysql").define("manual")
    index.run("LOCK TABLES ref WRITE")
    answer = index.server.post(f"{index.path}/refresh", timeout=15)
    assert "locked" in refusal(answer, 503) and index.status["stale"]
    index.run("UNLOCK TABLES")
    assert index.names(fresh=True) == FIRST


def test_nothing_is_inserted_where_it_could_not_be_rolled_back(table, following, tmp_path):
    index = table("mysql", after="ENGINE = InnoDB")
    settings = {"LIKEWISE_CONNECTIONS_MYSQL_URL": following.urls["mysql"], "LIKEWISE_CONNECTIONS_MYSQL_WRITE": "true"}
    with serve(tmp_path, **settings) as server:
        replace(index, server=server).define("manual")
        steps = [{"lookup": {"index": index.name}}, {"insert": {"index": index.name, "columns": ["id", "name"]}}]
        server.call("PUT", "/v1/pipelines/load", {"steps": steps})
        index.run("ALTER TABLE ref ENGINE = MyISAM", "ALTER TABLE ref ADD CHECK (name <> 'Bo')")
        answer = server.post(
            "/v1/pipelines/load/run", json={"rows": [{"id": 1, "name": "Al"}, {"id": 2, "name": "Bo"}]}
        )
        assert index.run("SELECT * FROM ref") == []
        assert "InnoDB" in refusal(answer, 422)
