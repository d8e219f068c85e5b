"""A table that is reloaded in several commits must not be taken for one that lacks members."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from databases import eventually
from servers import refusal, serve
from test_replicas import new_database, two_servers

WAYS = [("postgresql", "triggers"), ("sqlite", "triggers"), ("mysql", "poll"), ("postgresql", "manual")]


def settings(following):
    """Each connection twice. Under `brief` and its name, a reload may hardly pause."""
    variables = {}
    for name, url in following.urls.items():
        for prefix in (f"LIKEWISE_CONNECTIONS_{name.upper()}", f"LIKEWISE_CONNECTIONS_BRIEF{name.upper()}"):
            variables |= {f"{prefix}_URL": url, f"{prefix}_WRITE": "true"}
        variables[f"{prefix}_RELOAD_PAUSE"] = "1"
    return variables


@pytest.fixture(scope="module")
def writer(following, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("reloads"), **settings(following)) as server:
        yield server
    assert "failed" not in server.log


@pytest.fixture
def members(table, writer):
    """Makes an index on a table with the keys 1 to 1,000, and a pipeline of its name that inserts into it."""
    with ExitStack() as stack:

        def make(dialect, sync, connection=None, server=writer):
            index = replace(table(dialect), server=server)
            load(index, 4, 1000)
            index.define(sync, connection, **({} if sync == "manual" else {"interval": 0.05}))
            if server is writer:
                stack.callback(writer.delete, index.path)
            steps = [{"lookup": {"index": index.name}}, {"insert": {"index": index.name}}]
            server.call("PUT", f"/v1/pipelines/{index.name}", {"steps": steps})
            return index

        yield make


def load(index, first, last):
    index.run("INSERT INTO ref VALUES " + ", ".join(f"({key}, 'Member {key}')" for key in range(first, last + 1)))


def empty(index):
    index.run("DELETE FROM ref" if index.sql.dialect == "sqlite" else "TRUNCATE ref")


def run(index):
    return index.server.post(f"/v1/pipelines/{index.name}/run", json={"rows": [{"id": 5000, "name": "Member 900"}]})


def is_held(index):
    """The index is stale and still has the member, and nothing inserts it again."""
    assert "being reloaded" in refusal(run(index), 503)
    return index.status["stale"] and index.names([900]) == {900: "Member 900"}


@pytest.mark.parametrize(("dialect", "sync"), WAYS)
def test_an_index_is_stale_until_its_table_has_as_many_rows_again(members, dialect, sync):
    index = members(dialect, sync)
    empty(index)
    load(index, 1, 10)
    assert sync == "manual" or index.stale_for("over half of its 1000 rows")
    assert is_held(index) and "force" in refusal(index.server.post(f"{index.path}/refresh"), 409)
    refusal(index.put(sync, include=["id"]), 409)
    load(index, 11, 899)
    assert is_held(index)
    load(index, 900, 1000)
    assert sync == "manual" or index.follows()
    assert (run(index).json()["results"][0]["key"], index.status["stale"]) == (900, False)
    assert index.equals_table() and index.status["rows"] == 1000


@pytest.mark.parametrize(("dialect", "sync"), WAYS)
def test_deletes_in_steps_count_together_and_force_takes_the_table_as_it_is(members, dialect, sync):
    index = members(dialect, sync)
    for gone in (300, 500):
        index.run(f"DELETE FROM ref WHERE id <= {gone}")
        assert index.equals_table(fresh=True)
    index.run("DELETE FROM ref WHERE id = 501")
    assert is_held(index)
    status = index.server.call("POST", f"{index.path}/refresh?force=true")
    assert (status["rows"], status["stale"]) == (499, False)
    index.run("DELETE FROM ref WHERE id = 502")
    assert index.equals_table(fresh=True)


@pytest.mark.parametrize(("dialect", "sync"), WAYS)
def test_a_table_that_stays_smaller_is_taken_once_it_is_still(members, dialect, sync):
    index = members(dialect, sync, f"brief{dialect}")
    index.run("DELETE FROM ref WHERE id > 99")
    refusal(run(index), 503)
    assert sync == "manual" or index.follows()
    eventually(lambda: index.look_up(fresh=True).is_success)
    assert (index.status["rows"], index.status["stale"]) == (99, False)
    # So small a table is followed at once.
    index.run("DELETE FROM ref WHERE id > 1")
    assert index.equals_table(fresh=True)


def test_a_reload_outlasts_a_restart(members, following, tmp_path):
    with serve(tmp_path, **settings(following)) as server:
        logged = members("postgresql", "triggers", server=server)
        manual = replace(logged, name="manual").define("manual")
        empty(logged)
        load(logged, 1, 10)
        assert is_held(logged) and refusal(manual.look_up(fresh=True), 503)
    load(logged, 11, 800)
    with serve(tmp_path, **settings(following)) as logged.server:
        manual.server = logged.server
        assert manual.status["stale"] and refusal(manual.look_up(fresh=True), 503) and is_held(logged)
        load(logged, 801, 1000)
        assert logged.follows() and manual.equals_table(fresh=True)


def test_every_replica_knows_of_a_reload(members, postgres, tmp_path):
    with two_servers(tmp_path, new_database(postgres), postgres.url()) as (a, b):
        first = members("postgresql", "triggers", "shop", a)
        second = replace(first, server=b)
        empty(first)
        load(first, 1, 10)
        assert second.stale_for("over half")
        load(first, 11, 800)
        assert is_held(second) and is_held(first)
        load(first, 801, 1000)
        assert second.follows() and first.follows()
