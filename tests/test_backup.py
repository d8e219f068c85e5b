"""The steps of docs/backup.md, while rows are being written."""

import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from databases import Session, eventually
from servers import ASYNC, ROOT, finished, refusal, serve
from test_faults import INDEX, decide, insert, load, send, state_of, upsert

SECTIONS = re.split(r"^## (.*)", (ROOT / "docs" / "backup.md").read_text("utf-8"), flags=re.MULTILINE)


@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_a_backup_of_a_running_service_is_one_moment_of_it(tmp_path, request, kind):
    back_up, restore = re.findall(r"(?s)```sh\n(.*?)```", SECTIONS[SECTIONS.index(kind) + 1])
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir(), new.mkdir()
    places = {"DATA_DIR": str(old / "data"), "NEW_DATA_DIR": str(new / "data")}
    before = after = {"LIKEWISE_CONNECTIONS_SHOP_URL": f"sqlite:///{tmp_path}/shop.db"}
    if kind == "PostgreSQL":
        postgres, new = request.getfixturevalue("postgres"), old
        with Session(postgres.url()) as sql:
            sql("CREATE DATABASE backed_up", "CREATE DATABASE restored")
        places = {"DATABASE": postgres.url("backed_up"), "NEW_DATABASE": postgres.url("restored")}
        before, after = (before | {"LIKEWISE_DATABASE": url} for url in places.values())

    def run(script):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | places, check=True)

    def write_on(server):
        while not copied.is_set():
            call, state = upsert(states[-1])
            assert send(server, call).is_success
            states.append(state)

    def products(server, **options):
        body = {"rows": [{"id": key} for key in (1, 2, 3)], "on": ["id"], **options}
        return [result["key"] for result in server.call("POST", "/v1/indexes/products/lookup", body)["results"]]

    copied = threading.Event()
    with Session(before["LIKEWISE_CONNECTIONS_SHOP_URL"]) as shop, serve(old, **before) as server:
        shop("CREATE TABLE products (id INTEGER PRIMARY KEY, name text)", "INSERT INTO products VALUES (1, 'Oak')")
        source = {"connection": "shop", "table": "products", "sync": "triggers"}
        server.call("PUT", "/v1/indexes/products", {"columns": ["name"], "source": source})
        numbered = server.load("numbered", [{"name": "Ada"}], columns=["name"])
        call, state = decide(load(server))
        assert send(server, call).is_success
        job = finished(server, server.post(f"{INDEX}/lookup", json={"rows": [{"name": "a"}]}, headers=ASYNC))
        answer, states = server.call("GET", f"/v1/jobs/{job['id']}/result"), [state]
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write_on, server)
            try:
                acknowledged = eventually(lambda: len(states) - 1)
                run(back_up)
            finally:
                copied.set()
            writing.result()
        # None of this is in the backup. The source's log of changes is emptied once they are applied.
        assert send(server, insert(states[-1])[0]).is_success
        assert server.call("POST", f"{numbered}/rows", {"rows": [{"name": "Bo"}]})["keys"] == [2]
        server.call("POST", f"{INDEX}/refresh")
        for change, keys in (
            ("INSERT INTO products VALUES (2, 'Elm')", [1, 2]),
            ("DELETE FROM products WHERE id = 1", [None, 2]),
        ):
            shop(change)
            assert products(server, fresh=True) == [*keys, None]
        server.call("POST", "/v1/indexes/products/refresh")
    assert [path.stat().st_mode & 0o077 for path in tmp_path.glob("backup.*")] == [0]
    run(restore)
    with Session(places.get("NEW_DATABASE") or f"sqlite:///{new}/data/likewise.db") as restored:
        schema = ["SET search_path = likewise_state"] if kind == "PostgreSQL" else []
        restored(*schema, *re.findall(r"(?s)```sql\n(.*?)```", SECTIONS[SECTIONS.index("Generated keys") + 1]))
    with serve(new, **after) as server:
        assert server.call("POST", f"{numbered}/rows", {"rows": [{"name": "Cy"}]})["keys"] == [1_000_002]
        state = state_of(server)
        assert state in states[acknowledged:]
        eventually(lambda: products(server) == [None, 2, None])
        result = server.get(f"/v1/jobs/{job['id']}/result")
        assert result.json() == answer if kind == "PostgreSQL" else refusal(result, 404)
        call, state = insert(state)
        assert send(server, call).is_success
        assert state_of(server) == state
