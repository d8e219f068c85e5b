"""Errors, access, limits and what the log may hold."""

import asyncio
import gzip
import json
import re
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from servers import CSV, likewise, refusal, serve

from likewise.http.dispatch import Resource
from likewise.http.endpoint import Endpoint
from likewise.http.middleware import Middleware
from likewise.limits.budget import Budget
from likewise_engine.text.tokenise import MOST_CHARACTERS

KEY = "correct-horse"
SETTINGS = """
[limits]
json_bytes = "4KiB"
file_bytes = 5000
decoded_bytes = 20000
index_rows = 3
request_rows = 99
stored_columns = 5
compared_columns = 2
cell_bytes = 100
compared_characters = 20
candidates = 3
answer_candidates = 6
exhaustive_pairs = 4
"""


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server with a key and low limits, from a file and from variables."""
    folder = tmp_path_factory.mktemp("strict")
    (folder / "likewise.toml").write_text(SETTINGS)
    variables = {"LIKEWISE_API_KEY": KEY, "LIKEWISE_LIMITS_REQUEST_ROWS": "5", "LIKEWISE_LOG_LEVEL": "debug"}
    with serve(folder, "--config", folder / "likewise.toml", **variables) as server:
        server.headers["Authorization"] = f"Bearer {KEY}"
        server.load("few", [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Alan"}], key="id", columns=["name"])
        yield server


def test_every_error_is_a_problem(server, people):
    refusal(server.get("/v2"), 404)
    refusal(server.get("/docs/assets/none.js"), 404)
    refusal(server.post("/docs"), 405)
    wrong = server.patch(people)
    refusal(wrong, 405)
    assert wrong.headers["allow"] == "PUT, POST, GET, DELETE"
    assert "text/csv" in refusal(server.post(f"{people}/lookup", data={"rows": "x"}), 415)
    assert "gzip" in refusal(server.post(f"{people}/lookup", content="{}", headers={"Content-Encoding": "br"}), 415)
    assert "'verbose'" in refusal(server.get(f"{people}?verbose=1"), 422)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"rows": [', 400),
        (b'{"rows": [{"name": NaN}]}', 400),
        (b'{"rows": [{"name": "\\ud800"}]}', 400),
        (b'{"rows": [{"name": "\xff"}]}', 400),
        (b'{"rows": [{"name": 1e99999999999999999999}]}', 422),
        (b'{"rows": [{"name": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]}", 422),
    ],
    ids=["cut off", "NaN", "surrogate", "not UTF-8", "exponent", "deep"],
)
def test_bad_json(server, people, body, status):
    assert "JSON" in refusal(server.post(f"{people}/fuzzy-lookup", content=body), status)


def test_without_a_key_foreign_hosts_and_origins_are_refused(server):
    for host in ("example.com", f"localhost.example.com:{server.port}", "localhost@example.com"):
        assert "Host" in refusal(server.get("/v1/indexes", headers={"Host": host}), 403)
    for origin in ("https://example.com", "null", "http://localhost:1"):
        assert "Origin" in refusal(server.get("/v1/indexes", headers={"Origin": origin}), 403)
    for own in (f"localhost:{server.port}", f"[::1]:{server.port}"):
        assert server.get("/v1/indexes", headers={"Host": own, "Origin": f"http://{own}"}).is_success


def test_with_a_key_every_call_but_the_probes_needs_it(strict):
    for path, operations in strict.call("GET", "/openapi.json")["paths"].items():
        for method in operations:
            for wrong in ("", "Bearer wrong", f"Basic {KEY}"):
                response = strict.request(method, re.sub(r"{.*?}", "few", path), headers={"Authorization": wrong})
                assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401)
    assert strict.get("/v1/indexes", headers={"Authorization": ""}).headers["www-authenticate"] == "Bearer"
    assert strict.get("/v1/indexes", headers={"Host": "likewise.example.com"}).is_success


def test_another_address_needs_a_key(tmp_path):
    run = likewise(
        "serve", "--host", "0.0.0.0", "--port", 0, "--data-dir", tmp_path / "data", env={"LIKEWISE_API_KEY": ""}
    )
    assert run.returncode == 1
    assert "LIKEWISE_API_KEY" in run.stderr
    assert not (tmp_path / "data").exists()


def test_only_the_owner_can_read_the_data(server, people):
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [server.data_dir, *server.data_dir.rglob("*")]} == {0}


def as_json(**body):
    return {"content": json.dumps(body).encode()}


@pytest.mark.parametrize(
    ("limit", "status", "path", "request_"),
    [
        ("json_bytes", 413, "lookup", {"content": b" " * 5000}),
        ("json_bytes", 413, "lookup", {"content": [b" " * 3000] * 2}),
        ("json_bytes", 413, "lookup", {"content": gzip.compress(b" " * 5000)}),
        ("file_bytes", 413, "lookup", {"content": b"\n" * 5001, "headers": CSV}),
        ("decoded_bytes", 413, "lookup", {"content": gzip.compress(b"\n" * 30_000), "headers": CSV}),
        ("request_rows", 422, "lookup", as_json(rows=[{}] * 6)),
        ("request_rows", 422, "lookup", {"content": b"name\n" + b"a\n" * 6, "headers": CSV}),
        ("index_rows", 422, "rows", as_json(rows=[{"id": 3}, {"id": 4}])),
        ("stored_columns", 422, "lookup", {"content": b"name,a,b,c,d,e\n", "headers": CSV}),
        ("stored_columns", 422, "rows", as_json(rows=[dict.fromkeys(["id", "name", *"abcd"], 1)])),
        ("cell_bytes", 422, "rows", as_json(rows=[{"id": 1, "name": "a", "note": "x" * 101}])),
        ("compared_characters", 422, "fuzzy-lookup", as_json(rows=[{"name": "é" * 21}])),
        ("compared_characters", 422, "rows", as_json(rows=[{"id": 1, "name": "é" * 21}])),
        ("candidates", 422, "fuzzy-lookup", as_json(rows=[], limit=4)),
        ("answer_candidates", 422, "lookup", as_json(rows=[{}] * 4, limit=2)),
        ("exhaustive_pairs", 422, "fuzzy-lookup", as_json(rows=[{}] * 3, exhaustive=True)),
    ],
)
def test_past_a_limit_the_refusal_names_it(strict, limit, status, path, request_):
    assert f"limits.{limit}" in refusal(strict.post(f"/v1/indexes/few/{path}", **request_), status)
    assert strict.call("GET", "/v1/indexes/few")["rows"] == 2


def test_at_a_limit_nothing_is_refused(strict):
    body = {"rows": [{"name": "é" * 20, "note": "x" * 100}] * 2, "limit": 3, "exhaustive": True}
    assert len(strict.call("POST", "/v1/indexes/few/fuzzy-lookup", body)["results"]) == 2
    assert "limits.compared_columns" in refusal(strict.put("/v1/indexes/wide", json={"columns": list("abc")}), 422)


def test_the_longest_compared_cell_is_the_engines(server, people):
    body = {"rows": [{"name": "é" * MOST_CHARACTERS}]}
    assert server.post(f"{people}/fuzzy-lookup", json=body).is_success
    body["rows"][0]["name"] += "é"
    assert "limits.compared_characters" in refusal(server.post(f"{people}/fuzzy-lookup", json=body), 422)


def test_a_failing_database_loses_nothing_and_the_log_holds_no_data(strict):
    rows = [{"id": "secret-1", "name": "Secret Person"}, {"id": "secret-2", "name": "Secret Person"}]
    index = strict.load("private", rows, key="id", columns=["name"])
    with closing(sqlite3.connect(strict.data_dir / "likewise.db")) as database:
        for event in ("INSERT", "UPDATE"):
            failure = "SELECT RAISE(ABORT, 'disk is full')"
            database.execute(f"CREATE TRIGGER on_{event} BEFORE {event} ON indexes BEGIN {failure}; END")
        assert "disk is full" in refusal(strict.delete(f"{index}/rows/secret-1"), 503)
        refusal(strict.put(f"{index}/rows", json={"rows": [{"id": "secret-1", "name": "Secret Other"}]}), 503)
        assert database.execute("SELECT count(*) FROM changes").fetchone() == (0,)
        database.executescript("DROP TRIGGER on_insert; DROP TRIGGER on_update")
    assert strict.call("GET", f"{index}/rows/secret-1") == rows[0]
    assert "disk is full" in strict.log
    assert "secret" not in strict.log.lower()
    assert KEY not in strict.log
    strict.call("POST", f"{index}/rows", {"rows": rows[:1]})
    strict.call("DELETE", index)
    assert not [path for path in strict.data_dir.rglob("*") if path.is_file() and b"Secret" in path.read_bytes()]


def test_an_unexpected_error_is_a_problem_and_its_message_is_not_logged(caplog):
    async def fail(call, service, request):
        raise KeyError(request.url.path)

    resource = Resource(
        SimpleNamespace(ready=True, shared=False, budget=Budget(None), limits=None, queues=None),
        {"GET": Endpoint("GET", "/healthz", fail, waits=False, raw=True)},
    )
    client = httpx.AsyncClient(transport=httpx.ASGITransport(Middleware(resource, ())))
    response = asyncio.run(client.get("http://localhost/secret"))
    assert "secret" not in refusal(response, 500)
    assert "KeyError" in caplog.text
    assert "secret" not in caplog.text
