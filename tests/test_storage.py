"""What is acknowledged stays: through rebuilds, `kill -9`, damaged index files and later versions."""

import gzip
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from databases import eventually
from servers import likewise, refusal, serve
from sqlalchemy import NullPool, create_engine

from likewise.errors import CannotStart
from likewise.state import migrations, schema
from likewise.state.store import Store

INDEX = "/v1/indexes/rows"
KEYS = 1500
RELEASED = Path(__file__).parent / "stored"


def row(key, version=0):
    return {"id": key, "name": f"Person {key} of {version}", "version": version}


def contents(server, keys=KEYS):
    body = {"rows": [{"id": key} for key in range(keys)], "on": ["id"]}
    results = server.call("POST", f"{INDEX}/lookup", body)["results"]
    found = {result["key"]: result["candidates"][0]["row"] for result in results if result["candidates"]}
    assert server.call("GET", INDEX)["rows"] == len(found)
    return found


def write_at_random(server, draw, model, version):
    """One write, to the server and to the dictionary."""
    action = draw.choices(["one", "delete", "many", "replace", "refresh", "define"], [100, 50, 5, 1, 1, 1])[0]
    if action == "delete":
        key = draw.randrange(KEYS)
        assert server.delete(f"{INDEX}/rows/{key}").status_code == (204 if model.pop(key, None) else 404)
    elif action == "refresh":
        server.call("POST", f"{INDEX}/refresh")
    elif action == "define":
        server.call("PUT", INDEX, {"key": "id", "columns": [{"name": "name", "weight": version + 1}]})
    else:
        count = {"one": 1, "many": draw.choice([5, 50, 200, 1200]), "replace": 1000}[action]
        rows = {key: row(key, version) for key in draw.sample(range(KEYS), count)}
        server.call("PUT" if action == "replace" else "POST", f"{INDEX}/rows", {"rows": list(rows.values())})
        if action == "replace":
            model.clear()
        model |= rows


def test_random_writes_and_kills_end_like_a_dictionary(tmp_path):
    draw, model = random.Random(1), {key: row(key) for key in range(1000)}
    damages = [
        lambda path: None,
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.unlink(),
        lambda path: None,
    ]
    for life, damage in enumerate(damages):
        with serve(tmp_path) as server:
            if not life:
                server.load("rows", list(model.values()), key="id", columns=["name"])
            assert contents(server) == model
            for step in range(120):
                write_at_random(server, draw, model, 1000 * life + step)
            assert contents(server) == model
        for path in (tmp_path / "data").rglob("*.index"):
            damage(path)


def test_many_small_writes_are_merged_and_survive(tmp_path):
    model = {key: row(key) for key in range(1400)}
    with serve(tmp_path) as server:
        server.load("rows", list(model.values()), key="id", columns=["name"])
        for step in range(150):
            key = 1390 + step % 20
            if step % 3 == 2 and model.pop(key, None):
                server.call("DELETE", f"{INDEX}/rows/{key}")
            else:
                model[key] = row(key, step)
                server.call("POST", f"{INDEX}/rows", {"rows": [model[key]]})
    with serve(tmp_path) as server:
        assert contents(server) == model
        assert "Building" not in server.log
        with closing(sqlite3.connect(server.data_dir / "likewise.db")) as database:
            assert database.execute("SELECT count(*) FROM changes").fetchone()[0] < 70


def test_a_kill_among_writers_and_rebuilds_loses_nothing_acknowledged(tmp_path):
    writers, batch = 3, 40
    acknowledged = [0] * writers

    def write(url, writer):
        with suppress(httpx.TransportError), httpx.Client(base_url=url, trust_env=False) as client:
            while True:
                first = 1000 + (acknowledged[writer] * writers + writer) * batch
                client.post(f"{INDEX}/rows", json={"rows": [row(first + at) for at in range(batch)]}).raise_for_status()
                acknowledged[writer] += 1

    with ThreadPoolExecutor(writers) as pool, serve(tmp_path) as server:
        server.load("rows", [row(key) for key in range(1000)], key="id", columns=["name"])
        running = [pool.submit(write, server.base_url, writer) for writer in range(writers)]
        server.wait_for_log(r"(?s)(Built.*?){9}")
    for each in running:
        each.result()
    with serve(tmp_path) as server:
        found = contents(server, 1000 + (max(acknowledged) + 1) * writers * batch)
    for writer, count in enumerate(acknowledged):
        for number in range(count + 1):
            first = 1000 + (number * writers + writer) * batch
            present = {found.get(key) == row(key) for key in range(first, first + batch)}
            assert present == {True} or (number == count and present == {False})


def test_a_deleted_or_replaced_row_leaves_the_disk_in_time_and_at_a_start(tmp_path):
    def on_disk(text):
        with suppress(FileNotFoundError):
            return any(text.encode() in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
        return True

    with serve(tmp_path) as server:
        server.load("rows", [row(key) for key in range(1000)], key="id", columns=["name"])
        server.call("DELETE", f"{INDEX}/rows/777")
        assert on_disk("Person 777 of 0")
    with serve(tmp_path, LIKEWISE_LIMITS_ERASE_SECONDS="1") as server:
        eventually(lambda: not on_disk("Person 777 of 0"))
        for version in (1, 2):
            server.call("POST", f"{INDEX}/rows", {"rows": [row(888, version)]})
        eventually(lambda: not on_disk("Person 888 of 0") and not on_disk("Person 888 of 1"))
        assert contents(server) == {key: row(key) for key in range(1000) if key != 777} | {888: row(888, 2)}


def test_indexes_keep_no_file_descriptor_each(tmp_path):
    with serve(tmp_path) as server:
        before = psutil.Process(server.process.pid).num_fds()
        for number in range(40):
            server.call("PUT", f"/v1/indexes/small-{number}", {"columns": ["name"]})
        assert psutil.Process(server.process.pid).num_fds() < before + 10


def test_a_second_server_is_refused(server):
    run = likewise("serve", "--port", 0, "--data-dir", server.data_dir)
    assert (run.returncode, "Another Likewise" in run.stderr) == (1, True)
    assert server.get("/readyz").is_success


def unpack(version, folder):
    """The database that the release with this schema version left. Never make it again."""
    path = folder / "data" / "likewise.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((RELEASED / f"schema-{version}.db.gz").read_bytes()))
    return path


def change(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_data_stored_by_the_first_release_opens_whole(tmp_path):
    unpack(1, tmp_path)
    with serve(tmp_path) as server:
        expected = {key: row(key) for key in range(300) if key != 7} | {8: row(8, 1), 300: row(300, 1)}
        assert contents(server) == expected
        definition = server.call("GET", INDEX)["definition"]
        assert (definition["columns"][0]["weight"], definition["synonyms"]) == (2, [["St", "Saint"]])
        assert server.get("/v1/indexes/pairs/rows/a,1").text == (
            '{"shop":"a","no":1,"name":"Zoë","code":"007","price":1.50,"tags":["x",{"y":true}],"none":null}'
        )
        assert server.call("POST", "/v1/indexes/generated/rows", {"rows": [{"name": "Grace"}]})["keys"] == [3]
        assert (
            server.call("POST", "/v1/indexes/generated/fuzzy-lookup", {"rows": [{"name": "Ada Byron"}]})["results"][0][
                "key"
            ]
            == 1
        )


def test_a_newer_schema_is_refused(tmp_path):
    change(unpack(1, tmp_path), "UPDATE schema_version SET version = 999")
    run = likewise("serve", "--port", 0, "--data-dir", tmp_path / "data")
    assert (run.returncode, "newer Likewise" in run.stderr) == (1, True)


def test_migrations_run_all_or_not_at_all(tmp_path):
    path = unpack(1, tmp_path)
    change(path, "CREATE TABLE announced_builds (in_the_way)")
    before = change(path, "SELECT sql FROM sqlite_master")
    with pytest.raises(CannotStart):
        Store(path)
    assert change(path, "SELECT sql FROM sqlite_master") == before
    change(path, "DROP TABLE announced_builds")
    for _ in range(2):
        Store(path).close()
    # This is how 0.2.0 knows that it is too old.
    assert change(path, "SELECT version FROM schema_version") == [(7,)]
    change(path, "UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(CannotStart, match="newer Likewise"):
        Store(path)


def test_the_migrations_lead_to_the_tables_that_the_code_uses(tmp_path):
    Store(tmp_path / "new.db").close()
    with create_engine(f"sqlite:///{tmp_path}/new.db", poolclass=NullPool).connect() as connection:
        differences = compare_metadata(MigrationContext.configure(connection), schema.metadata)
    assert [(kind, table.name) for kind, table in differences] == [("remove_table", "schema_version")]
    versions = ScriptDirectory(Path(migrations.__file__).parent)
    assert versions.get_current_head() == migrations.HEAD
    assert not [each.path for each in versions.walk_revisions() if "likewise" in Path(each.path).read_text("utf-8")]


def test_one_damaged_index_does_not_stop_the_others(tmp_path):
    damage = "UPDATE snapshots SET data = x'00' WHERE snapshot = (SELECT snapshot FROM indexes WHERE name = 'pairs')"
    change(unpack(1, tmp_path), damage)
    with serve(tmp_path) as server:
        assert [index["state"] for index in server.call("GET", "/v1/indexes")["indexes"]] == [
            "ready",
            "failed",
            "ready",
        ]
        assert "backup" in refusal(server.put("/v1/indexes/pairs", json={"columns": ["name"]}), 503)
        refusal(server.get("/readyz"), 503)
        server.call("DELETE", "/v1/indexes/pairs")
        assert server.get("/readyz").is_success
