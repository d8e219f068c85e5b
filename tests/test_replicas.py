"""Several servers on one PostgreSQL, and several workers on one SQLite file, as real processes."""

import itertools
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

import psutil
import pytest
from databases import Followed, Session, eventually
from servers import ASYNC, CSV, PATIENCE, Server, finished, likewise, lines, refusal, serve
from test_jobs import assert_writes_apply_in_order

from likewise.options import IndexDefinition, parse_options
from likewise.state.store import Change, Overtaken, Record, Store
from likewise_engine.tables.table import Table
from scripts import databases

_numbers = itertools.count()


@dataclass
class Pair:
    """Two clients, each of which stays with one process."""

    a: Server
    b: Server
    processes: list[psutil.Process]
    shop: str
    """The URL of the connection `shop`."""
    variables: dict[str, str]

    def __iter__(self):
        return iter((self.a, self.b))

    def files(self, pattern):
        return {path for server in self for path in server.data_dir.glob(pattern)}


def settings(shop, **more):
    shared = {"LIKEWISE_CONNECTIONS_SHOP_URL": shop, "LIKEWISE_CONNECTIONS_SHOP_WRITE": "true"}
    return shared | {"LIKEWISE_LIMITS_QUEUED_JOBS": "1"} | more


def new_database(postgres):
    name = f"state_{next(_numbers)}"
    with Session(postgres.url()) as sql:
        sql(f"CREATE DATABASE {name}")
    return postgres.url(name)


@contextmanager
def two_servers(folder, database, shop):
    """They start at once, on a database without tables."""
    variables = settings(shop, LIKEWISE_DATABASE=database)
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:

        def start(name):
            (folder / name).mkdir()
            return stack.enter_context(serve(folder / name, **variables))

        a, b = pool.map(start, "ab")
        yield Pair(a, b, [psutil.Process(server.process.pid) for server in (a, b)], shop, variables)


def workers_of(server):
    pids = map(int, re.findall(r"The worker (\d+) is serving", server.log))
    return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]


@contextmanager
def client_of(server, worker):
    """One whose connection this worker has accepted, since the others were paused."""
    others = [other for other in workers_of(server) if other != worker]
    with server.another() as client:
        try:
            for other in others:
                other.suspend()
                eventually(lambda other=other: other.status() == psutil.STATUS_STOPPED)
            client.get("/healthz")
        finally:
            for other in others:
                other.resume()
        yield client


@contextmanager
def two_workers(folder):
    shop = f"sqlite:///{folder}/shop.db"
    with Session(shop) as sql:
        sql("PRAGMA journal_mode = WAL")
    with serve(folder, "--workers", "2", **settings(shop)) as server:
        first, second = workers_of(server)
        with client_of(server, first) as a, client_of(server, second) as b:
            yield Pair(a, b, [first, second], shop, settings(shop))


@contextmanager
def pair_of(kind, folder, postgres):
    if kind == "workers":
        with two_workers(folder) as pair:
            yield pair
    else:
        with two_servers(folder, new_database(postgres), new_database(postgres)) as pair:
            yield pair


@pytest.fixture(scope="module", params=["servers", "workers"])
def pair(request, tmp_path_factory, postgres):
    with pair_of(request.param, tmp_path_factory.mktemp("pair"), postgres) as running:
        yield running
        assert not [server.log for server in running if "unexpected" in server.log or " failed" in server.log]


def row(key, version=0):
    return {"id": key, "name": f"Person {key} of {version}"}


def found(server, path, keys, **options):
    body = {"rows": [{"id": key} for key in keys], "on": ["id"], **options}
    results = server.call("POST", f"{path}/lookup", body)["results"]
    return {result["key"]: result["candidates"][0]["row"] for result in results if result["candidates"]}


def outcomes(server, path, names, **options):
    answer = server.call("POST", path, {"rows": [{"name": name} for name in names]}, **options)
    return [(result["outcome"], result["key"]) for result in answer["results"]]


def inserting(name):
    return {"steps": [{"lookup": {"index": name}}, {"insert": {"index": name}}]}


def followed(pair, name, sql, sync="triggers", **source):
    """The same index, as each of the two processes serves it."""
    table, key = name.replace("-", "_"), "serial" if sql.dialect == "postgresql" else "INTEGER"
    sql(f"CREATE TABLE {table} (id {key} PRIMARY KEY, name text)", f"INSERT INTO {table} (name) VALUES ('Ada'), ('Bo')")
    first, second = (Followed(server, name, table, sql) for server in pair)
    return first.define(sync, "shop", **source), second


def start_slow(server, name):
    """A job that would take minutes."""
    content = "name\n" + "".join(f"newcomer {number}\n" for number in range(100_000))
    accepted = server.post(f"/v1/indexes/{name}/fuzzy-lookup?exhaustive=true", content=content, headers=CSV | ASYNC)
    assert accepted.status_code == 202, accepted.text
    return accepted.headers["location"]


def test_random_writes_on_either_are_seen_at_once_on_the_other(pair, name):
    draw, model = random.Random(1), {key: row(key) for key in range(900)}
    path = pair.a.load(name, list(model.values()), key="id", columns=["name"])
    for version in range(1, 200):
        writer, reader = draw.sample(list(pair), 2)
        action = draw.choices(["one", "delete", "many", "replace", "refresh", "define"], [120, 50, 4, 1, 1, 1])[0]
        keys = draw.sample(range(1000), {"many": 70, "replace": 900}.get(action, 1))
        if action == "delete":
            assert writer.delete(f"{path}/rows/{keys[0]}").status_code == (204 if model.pop(keys[0], None) else 404)
        elif action == "refresh":
            writer.call("POST", f"{path}/refresh")
        elif action == "define":
            writer.call("PUT", path, {"key": "id", "columns": [{"name": "name", "weight": version}]})
            assert reader.call("GET", path)["definition"]["columns"][0]["weight"] == version
        else:
            rows = {key: row(key, version) for key in keys}
            writer.call("PUT" if action == "replace" else "POST", f"{path}/rows", {"rows": list(rows.values())})
            model = rows if action == "replace" else model | rows
        assert found(reader, path, keys) == {key: model[key] for key in keys if key in model}
    assert [found(server, path, range(1000)) for server in pair] == [model, model]
    pair.a.call("POST", f"{path}/refresh")
    query = {"rows": [{"name": "Persn 17 of 3"}], "limit": 5}
    assert pair.b.call("POST", f"{path}/fuzzy-lookup", query) == pair.a.call("POST", f"{path}/fuzzy-lookup", query)


def test_merged_changes_reach_a_process_that_has_seen_only_some(pair, name):
    model = {key: row(key) for key in range(3000)}
    path = pair.a.load(name, list(model.values()), key="id", columns=["name"])
    for step in range(150):
        model[step % 90] = row(step % 90, step + 1)
        (pair.b if step % 70 == 69 else pair.a).call("POST", f"{path}/rows", {"rows": [model[step % 90]]})
    assert [found(server, path, range(3000)) for server in pair] == [model, model]


def test_definitions_decisions_pipelines_and_deletes_are_seen_at_once(pair, name):
    a, b = pair
    path, query = a.load(name, [row(1), row(2)], key="id", columns=["name"]), {"rows": [{"name": "Xu"}]}
    assert name in [index["name"] for index in b.call("GET", "/v1/indexes")["indexes"]]
    for key, (writer, reader) in enumerate([(a, b), (b, a)], 1):
        (decision,) = writer.call("POST", f"{path}/decisions", {"decisions": [{"row": {"name": "xu"}, "is": key}]})[
            "decisions"
        ]
        assert reader.call("POST", f"{path}/fuzzy-lookup", query)["results"][0]["key"] == key
        reader.call("DELETE", f"{path}/decisions/{decision['id']}")
        assert writer.call("POST", f"{path}/fuzzy-lookup", query)["results"][0]["key"] is None
    a.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"lookup": {"index": name}}]})
    a.call("POST", f"{path}/rows", {"rows": [{"id": 3, "name": "Xu"}]})
    assert outcomes(b, f"/v1/pipelines/{name}/run", ["Xu"]) == [("match", 3)]
    b.call("DELETE", f"/v1/pipelines/{name}")
    refusal(a.get(f"/v1/pipelines/{name}"), 404)
    b.call("DELETE", path)
    refusal(a.get(path), 404)
    a.load(name, [row(7)], key="id", columns=["name"])
    assert found(b, path, range(10)) == {7: row(7)}
    for odd in ("indexes/a%00b", "pipelines/a%00b", "jobs/a%00b", f"indexes/{'x' * 5000}"):
        refusal(a.get(f"/v1/{odd}"), 404)
        refusal(a.delete(f"/v1/{odd}"), 404)


@pytest.mark.parametrize("sync", [None, "triggers", "manual"])
def test_a_new_member_is_inserted_once_and_a_retry_gets_the_first_answer(pair, name, sync):
    with Session(pair.shop) as sql, ThreadPoolExecutor(2) as pool:
        if sync:
            followed(pair, name, sql, sync)
        else:
            pair.a.load(name, [{"name": "Ada"}, {"name": "Bo"}], columns=["name"])
        path = f"/v1/pipelines/{name}/run"
        pair.b.call("PUT", f"/v1/pipelines/{name}", inserting(name))
        for number in range(4):
            names = [f"Member {number}"]
            both = sorted(each for (each,) in pool.map(lambda server, n=names: outcomes(server, path, n), pair))
            assert both == [("inserted", 3 + number), ("match", 3 + number)]
        retry = {"headers": {"Idempotency-Key": "night-1"}}
        assert list(pool.map(lambda server: outcomes(server, path, ["Cy"], **retry), pair)) == [[("inserted", 7)]] * 2
        assert [server.call("GET", f"/v1/indexes/{name}")["rows"] for server in pair] == [7, 7]


def test_writers_take_turns_and_one_process_rebuilds(pair, name):
    path = pair.a.load(name, [{"name": f"Person {number}"} for number in range(2000)], columns=["name"])

    def write(server):
        return [server.call("POST", f"{path}/rows", {"rows": [{"name": "New"}] * 7})["keys"] for _ in range(20)]

    with ThreadPoolExecutor(2) as pool:
        keys = sorted(key for written in pool.map(write, pair) for batch in written for key in batch)
    assert keys == list(range(2001, 2281))

    def builds():
        return sum(log.count(f"Built the index '{name}'") for log in {server.log for server in pair})

    # The definition, the load, and the rebuild at 200 changes.
    eventually(lambda: builds() >= 3)
    assert ([server.call("GET", path)["rows"] for server in pair], builds()) == ([2280, 2280], 3)


def test_a_large_load_is_built_everywhere_before_it_is_committed(pair, name):
    path = pair.a.load(name, [row(1)], key="id", columns=["name"])
    assert found(pair.b, path, [1])
    before, content = pair.files("index-files/*"), "id,name\n" + "".join(f"{n},Person {n}\n" for n in range(200_000))
    refusal(pair.a.put(f"{path}/rows", content=content + "7,Again\n", headers=CSV), 422)
    eventually(lambda: pair.files("index-files/*") <= before)
    builds = pair.b.log.count("Building")
    pair.a.call("PUT", f"{path}/rows", content=content, headers=CSV)
    assert (pair.b.call("GET", path)["rows"], pair.b.log.count("Building")) == (200_000, builds)
    pair.b.call("DELETE", path)


def test_a_source_is_followed_fresh_and_stale_on_both(pair, name):
    with Session(pair.shop) as sql:
        first, second = followed(pair, name, sql)
        for number in range(20):
            first.run(f"UPDATE ref SET name = 'Ada {number}' WHERE id = 1")
            asked, other = (first, second) if number % 3 else (second, first)
            assert asked.names([1], fresh=True) == other.names([1]) == {1: f"Ada {number}"}
        first.run("INSERT INTO ref (name) VALUES ('Cy')")
        assert second.follows() and first.equals_table()
        first.run("DELETE FROM ref")
        assert second.stale_for("empty") and first.stale_for("empty")
        refusal(second.look_up(fresh=True), 503)
        first.run("INSERT INTO ref (name) VALUES ('Di')")
        assert second.follows() and first.follows()
        second.server.call("DELETE", second.path)
        refusal(first.look_up(), 404)
        assert not first.installed


def test_jobs_belong_to_all_and_go_with_their_index(pair, name):
    a, b = pair
    before = pair.files("index-files/*")
    path = a.load(name, [row(key) for key in range(3000)], key="id", columns=["name"])
    request = {"content": "name\n" + "Person 7 of 0\n" * 100_000, "headers": CSV | ASYNC}
    done = finished(b, a.post(f"{path}/lookup", **request))["id"]
    assert b.get(f"/v1/jobs/{done}/result").text == a.post(f"{path}/lookup", **request | {"headers": CSV}).text
    first, second, waiting = (start_slow(a, name) for _ in range(3))
    assert "queued_jobs" in refusal(b.post(f"{path}/lookup", **request), 429)
    eventually(lambda: 0 < b.call("GET", first)["progress"] < 1)
    assert [b.call("GET", job)["state"] for job in (second, waiting)] == ["running", "queued"]
    b.call("DELETE", first)
    refusal(a.get(first), 404)
    eventually(lambda: b.call("GET", waiting)["state"] == "running")
    own = pair.files("index-files/*") - before
    b.call("DELETE", path)
    for job in (second, waiting, f"/v1/jobs/{done}/result"):
        refusal(a.get(job), 404)
    eventually(lambda: not own & pair.files("index-files/*") and not pair.files("jobs/*.upload"))
    assert own and not pair.files(f"jobs/{done}*")
    if database := pair.variables.get("LIKEWISE_DATABASE"):
        with Session(database) as sql:
            assert not sql(f"SELECT part FROM likewise_state.job_parts WHERE job = '{done}'")


def test_writes_apply_in_the_order_in_which_either_accepted_them(pair, name):
    assert_writes_apply_in_order(*pair, name)


def test_the_command_run_uses_the_database_beside_a_server(pair, name, tmp_path):
    (tmp_path / "steps.json").write_text(json.dumps(inserting(name)))
    path = pair.a.load(name, [{"name": "Ada"}], columns=["name"])
    arguments = "run", tmp_path / "steps.json", "-", "--data-dir", pair.a.data_dir
    # As in deploy/compose.yaml, the password is not in the URL.
    variables = {name: value.replace(f":{databases.PASSWORD}", "") for name, value in pair.variables.items()}
    run = likewise(*arguments, env=variables | {"PGPASSWORD": databases.PASSWORD}, input="name\nAda\nBo\n")
    if "LIKEWISE_DATABASE" in pair.variables:
        assert [line["_Outcome"] for line in lines(run.stdout)] == ["match", "inserted"], run.stderr
        assert pair.b.call("GET", path)["rows"] == 2
    else:
        assert "Another Likewise" in run.stderr


@pytest.mark.parametrize("kind", ["servers", "workers"])
def test_the_other_takes_over_from_one_that_is_killed(kind, tmp_path, postgres):
    with pair_of(kind, tmp_path, postgres) as pair, Session(pair.shop) as sql:
        a, b = pair
        # The process that defines an index follows it.
        _, second = followed(pair, "live", sql)
        a.load("slow", [row(key) for key in range(3000)], key="id", columns=["name"])
        job = start_slow(a, "slow")
        assert b.call("GET", job)["state"] == "running"
        pair.processes[0].kill()
        second.run("INSERT INTO ref (name) VALUES ('Cy')")
        assert second.follows()
        eventually(lambda: b.call("GET", job)["state"] == "failed")
        assert "Send it again" in refusal(b.get(f"{job}/result"), 503)
        job = start_slow(b, "slow")
        with ExitStack() as stack:
            if kind == "servers":
                new = stack.enter_context(serve(tmp_path / "a", **pair.variables))
            else:
                b.wait_for_log(r"(?s)(is serving.*?){3}")
                new = stack.enter_context(client_of(b, workers_of(b)[-1]))
            assert new.call("GET", job)["state"] == "running"
            assert found(new, "/v1/indexes/live", [3]) == {3: {"id": 3, "name": "Cy"}}
            assert len(pair.files("jobs/*.upload")) == 1


def test_workers_share_an_index_file_and_drain_on_sigterm(tmp_path):
    with two_workers(tmp_path) as pair, ThreadPoolExecutor(2) as pool:
        path = pair.a.load("shared", [row(key) for key in range(20_000)], key="id", columns=["name"])
        assert [len(found(server, path, range(20_000))) for server in pair] == [20_000] * 2
        (file,) = pair.files("index-files/*")
        for process in pair.processes:
            (mapped,) = (each for each in process.memory_maps() if each.path == str(file))
            assert (mapped.anonymous, mapped.pss < 0.7 * mapped.rss) == (0, True)
        assert "Building" not in pair.a.log

        def send(server):
            def body():
                yield b"id\n7\n"
                sent.append(server)
                eventually(
                    lambda: not any(each.status == "LISTEN" for p in pair.processes for each in p.net_connections())
                )
                yield b"8\n"

            return lines(server.post(f"{path}/lookup?on=id", content=body(), headers=CSV))

        sent = []
        answers = pool.map(send, pair)
        eventually(lambda: len(sent) == 2)
        pair.a.process.terminate()
        assert [[line["_Key"] for line in answer] for answer in answers] == [["7", "8"]] * 2
        assert pair.a.process.wait(PATIENCE) == 0
        assert not any(process.is_running() for process in pair.processes)


def test_lookups_outlast_an_outage_and_all_recovers(tmp_path):
    shop = f"sqlite:///{tmp_path}/shop.db"
    with (
        databases.postgres("--fsync=off") as postgres,
        Session(shop) as sql,
        two_servers(tmp_path, postgres.url(), shop) as pair,
    ):
        a, b = pair
        path, query = a.load("kept", [row(1)], key="id", columns=["name"]), {"rows": [row(1)]}
        _, live = followed(pair, "live", sql)
        assert live.names() and found(b, path, [1])
        postgres.stop()
        live.run("INSERT INTO ref (name) VALUES ('Cy')")
        for server in pair:
            answer = server.post(f"{path}/fuzzy-lookup", json=query)
            assert (answer.json()["results"][0]["key"], answer.json()["stale"]) == (1, True)
            assert "database" in server.call("GET", path)["stale_reason"]
            assert server.get("/readyz").is_success
            for refused in (
                server.post(f"{path}/rows", json=query),
                server.post(f"{path}/lookup", json=query | {"fresh": True}),
                server.post(f"{live.path}/lookup", json=query | {"fresh": True}),
                server.post(f"{path}/lookup", json=query, headers=ASYNC),
                server.get("/v1/indexes/unheard-of"),
                server.get("/v1/pipelines"),
                server.delete(path),
            ):
                assert "setting `database`" in refusal(refused, 503)
                assert databases.PASSWORD not in refused.text
        run = likewise("serve", "--port", 0, "--data-dir", tmp_path / "c", env=pair.variables)
        assert (run.returncode, "`database`" in run.stderr, databases.PASSWORD in run.stderr) == (1, True, False)
        postgres.start()
        for server in pair:
            eventually(lambda server=server: not server.call("GET", path)["stale"])
        a.call("POST", f"{path}/rows", {"rows": [row(2)]})
        assert found(b, path, [2], fresh=True) and live.follows()
        assert not [server.log for server in pair if databases.PASSWORD in server.log or "unexpected" in server.log]


@pytest.mark.parametrize("url", ["mysql://me:Secret@127.0.0.1/x", "postgresql://me:Secret@127.0.0.1:x/x"])
def test_a_wrong_database_setting_stops_the_start(tmp_path, url):
    run = likewise("serve", "--port", 0, "--workers", 2, "--data-dir", tmp_path, env={"LIKEWISE_DATABASE": url})
    assert (run.returncode, "postgresql://user" in run.stderr, "Secret" in run.stderr) == (1, True, False)


def test_a_manual_index_is_still_stale_after_a_restart(tmp_path):
    shop = f"sqlite:///{tmp_path}/shop.db"
    with Session(shop) as sql:
        with serve(tmp_path, **settings(shop)) as server:
            index, _ = followed([server, server], "by_hand", sql, "manual")
            sql("DELETE FROM by_hand")
            refusal(server.post(f"{index.path}/refresh"), 409)
        with serve(tmp_path, **settings(shop)) as server:
            assert "empty" in server.call("GET", index.path)["stale_reason"]
            sql("INSERT INTO by_hand (name) VALUES ('Cy')")
            assert not server.call("POST", f"{index.path}/refresh")["stale"]


def test_a_writer_that_has_lost_its_turn_unnoticed_writes_nothing(postgres):
    url, rows = new_database(postgres), Table.from_rows([row(1)])
    with closing(Store(url)) as late, closing(Store(url)) as other:
        new = Record("a", "identity", parse_options(IndexDefinition, values={"columns": ["name"]}), "first", 1, 1)
        seen = late.rewrite(new, late.stage("first", rows), Change())
        stored = other.append(replace(seen, position=2), Change(rows))
        parts = late.stage("cleared", rows)
        other.discard("cleared")
        for write in (
            lambda: late.append(replace(seen, position=2), Change(deletes=rows)),
            lambda: late.delete(seen),
            lambda: late.rewrite(replace(new, identity="another"), 1, Change()),
            lambda: late.rewrite(replace(stored, snapshot="cleared"), parts, Change()),
        ):
            with pytest.raises(Overtaken):
                write()
        log = late.log("a", None)
        assert (log.record, log.changes()[2].upserts.to_arrow()) == (stored, rows.to_arrow())
