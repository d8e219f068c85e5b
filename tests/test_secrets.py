"""No log, error or metric shows a row's value, a key or a password. Each of those here has the word "canary"."""

import gzip
import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databases import Session
from servers import ASYNC, CSV, environment, finished, likewise, serve

from likewise.formats.media import PARQUET, XLSX

ROW = {"id": "canary-1", "name": "Canary Person", "born": "canary-day"}
INDEX = "/v1/indexes/people"


def clean(*texts):
    assert [line for text in texts for line in text.splitlines() if "canary" in line.lower()] == []


@pytest.fixture(scope="module")
def watched(tmp_path_factory, postgres):
    """At the end, its log and metrics are searched."""
    folder, at = tmp_path_factory.mktemp("watched"), postgres.url().rpartition("@")[2]
    urls = {
        "postgresql": postgres.url(),
        "sqlite": f"sqlite:///{folder}/shop.db",
        "wrong": f"postgresql://stranger:canary@{at}",
        "option": f"postgresql://stranger@{at}?password=canary&sslmode=sometimes",
        "driverless": f"nosuchkind://me:canary@{at}",
    }
    variables = {f"LIKEWISE_CONNECTIONS_{name.upper()}_URL": url for name, url in urls.items()}
    variables |= {f"LIKEWISE_CONNECTIONS_{name.upper()}_WRITE": "true" for name in urls}
    variables |= {
        "LIKEWISE_CONNECTIONS_POSTGRESQL_QUERIES_CAST": "select 1 as id, 'canary'::text::int as name",
        "LIKEWISE_API_KEY": "canary-admin",
        "LIKEWISE_API_KEYS": '[{"key": "canary-read"}]',
        "LIKEWISE_API_KYE": "canary-misspelt",
        "LIKEWISE_LOG_LEVEL": "debug",
    }
    with serve(folder, **variables) as server:
        server.headers["Authorization"], server.urls = "Bearer canary-admin", urls
        server.load("people", [ROW], key="id", columns=["name"], reconcile_token="canary-token")
        yield server
        clean(server.get("/metrics").text, server.get("/v1/jobs").text, server.log)
        assert "/rows/{key}" in server.log


def refused(server, method, path, **request):
    response = server.request(method, path, **request)
    assert 400 <= response.status_code != 500, (path, request, response.text)
    clean(response.text, str(response.headers))


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_calls_that_succeed(watched):
    for path in ("fuzzy-lookup?explain=true", "lookup", "rows"):
        watched.call("POST", f"{INDEX}/{path}", {"rows": [ROW]})
        assert (
            finished(watched, watched.post(f"{INDEX}/{path}", json={"rows": [ROW]}, headers=ASYNC))["state"] == "done"
        )
    watched.call("POST", f"{INDEX}/rows", {"rows": [ROW | {"id": "canary-2"}]}, headers={"Idempotency-Key": "canary"})
    watched.call("POST", f"{INDEX}/decisions", {"decisions": [{"row": ROW, "is": "canary-1", "by": "canary"}]})
    watched.call("GET", f"{INDEX}/rows/canary-1")
    watched.call("DELETE", f"{INDEX}/rows/canary-2")
    watched.call("GET", f"{INDEX}/reconcile/suggest/entity?token=canary-token&prefix=canary")
    watched.call("POST", "/v1/group", {"columns": ["name"], "rows": [ROW, ROW]})


def test_wrong_keys_and_paths(watched):
    for key in ("Bearer canary-wrong", "canary-admin", "Bearer canary-read"):
        refused(watched, "DELETE", f"{INDEX}/rows/canary-1", headers={"Authorization": key})
    for path in ("/canary", f"{INDEX}/rows/canary-9", f"{INDEX}/reconcile?token=canary", f"{INDEX}?key=canary-admin"):
        refused(watched, "GET", path)
    refused(watched, "PATCH", f"{INDEX}/rows/canary-1")
    refused(watched, "PUT", INDEX, json={"columns": ["name"], "reconcile_token": "canary token"})


@pytest.mark.parametrize("path", [f"{INDEX}/rows", "/v1/group?columns=name&key=id"])
def test_bad_rows(watched, path):
    twice, header = {"id": ["canary"] * 2, "name": ["canary"] * 2}, b"id,name\n"
    bodies = [{"json": {"rows": rows}} for rows in ([ROW, ROW], ["canary"], "canary", [ROW | {"id": None}])]
    bodies += [{"json": {"rows": [{"id": "canary", "nmae": "canary"}]}}, {"json": [ROW]}]
    bodies += [{"json": {"rows": [ROW | {"name": "canary" * 9000}]}}, {"content": '{"rows": [{"id": canary}]}'}]
    files = [header + b'canary,"canary\n', header + b"canary,canary,canary\n", header + b"canary,canary\xff\n"]
    bodies += [{"content": file, "headers": CSV} for file in (*files, gzip.compress(header + b"canary,canary\n")[:-9])]
    bodies += [
        {"content": file, "headers": {"Content-Type": form}}
        for form, file in (
            ("application/x-ndjson", json.dumps(ROW) + "\ncanary\n"),
            (XLSX, workbook(list(twice), *twice.values())),
            (XLSX, b"canary"),
            (PARQUET, parquet(**twice)),
            (PARQUET, parquet(**twice)[:-20] + b"canaryPAR1"),
            (PARQUET, parquet(id=["canary"], name=pa.array([b"canary\xff"]).view(pa.string()))),
        )
    ]
    for body in bodies:
        refused(watched, "POST", path, **body)
    job = watched.post(path, json={"rows": [ROW, ROW]}, headers=ASYNC)
    assert finished(watched, job)["state"] == "failed"
    refused(watched, "GET", f"{job.headers['location']}/result")


def test_other_calls_with_bad_rows(watched):
    for decision in ({"row": ROW, "is": "canary-9"}, {"row": ROW, "is": ["canary", 1]}, {"row": "canary", "is": 1}):
        refused(watched, "POST", f"{INDEX}/decisions", json={"decisions": [decision]})
    newest = {"columns": ["name"], "survive": {"id": {"newest": "born"}}, "rows": [ROW, ROW]}
    refused(watched, "POST", "/v1/group", json=newest)
    refused(watched, "POST", "/v1/match", json={"columns": ["name"], "key": "id", "reference": [ROW] * 2, "rows": []})
    refused(watched, "POST", "/v1/compare", json={"pairs": [["canary"]]})
    refused(watched, "POST", f"{INDEX}/reconcile?token=canary-token", data={"queries": '{"q": "canary"}'})
    watched.load("twins", [ROW, ROW | {"id": "canary-2"}], key="id", columns=["name"])
    refused(watched, "PUT", "/v1/indexes/twins", json={"key": "name", "columns": ["name"]})


@pytest.mark.parametrize("connection", ["wrong", "option", "driverless"])
def test_connections_that_fail(watched, connection):
    refused(watched, "GET", f"/v1/connections/{connection}/tables")
    source = {"connection": connection, "table": "people", "sync": "poll"}
    refused(watched, "PUT", "/v1/indexes/unreached", json={"columns": ["name"], "source": source})


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_sources_with_bad_rows(watched, dialect):
    index, source = f"/v1/indexes/{dialect}", {"connection": dialect, "table": "birds", "sync": "manual"}
    with Session(watched.urls[dialect]) as sql:
        sql("CREATE TABLE birds (id text, name text CHECK (length(name) < 9))")
        sql("INSERT INTO birds VALUES ('canary', 'canary')")
        watched.call("PUT", index, {"key": "id", "columns": ["name"], "source": source})
        steps = [{"lookup": {"index": dialect}}, {"insert": {"index": dialect}}]
        watched.call("PUT", f"/v1/pipelines/{dialect}", {"steps": steps})
        refused(watched, "POST", f"/v1/pipelines/{dialect}/run", json={"rows": [ROW]})
        sql("INSERT INTO birds VALUES ('canary', 'canary')")
        refused(watched, "POST", f"{index}/lookup", json={"rows": [ROW], "fresh": True})
        refused(watched, "POST", f"{index}/refresh")
        clean(watched.call("GET", index)["stale_reason"])
        watched.call("DELETE", index)
        sql("DROP TABLE birds")
    query = {"connection": dialect, "query": "cast", "sync": "manual"}
    refused(watched, "PUT", index, json={"key": "id", "columns": ["name"], "source": query})


@pytest.mark.parametrize(
    "settings",
    [
        "api_key = canary",
        'api_key = ["canary"]',
        'api_key = "canary\n"',
        '[api_keys]\ncanary = "read"',
        'database = "canary"',
        'database = "mysql://me:canary@127.0.0.1/x"',
        'database = "postgresql://me:pass:canary/x"',
        'database = "postgresql://stranger:canary@{postgres}"',
        'connections.a = "postgresql://me:canary@127.0.0.1/x"',
        'connections.a.uri = "postgresql://me:canary@127.0.0.1/x"',
        'connections.a.url = "me:canary@127.0.0.1/x"',
        'connections.a.url = "postgresql://me:pass@127.0.0.1:canary/x"',
    ],
)
def test_bad_settings(tmp_path, postgres, settings):
    (tmp_path / "likewise.toml").write_text(settings.format(postgres=postgres.url().rpartition("@")[2]))
    run = likewise("serve", "--port", 0, "--data-dir", tmp_path / "data", "--config", tmp_path / "likewise.toml")
    assert run.returncode == 1 and "likewise: " in run.stderr
    clean(run.stdout, run.stderr)


def test_what_python_and_libraries_report_is_logged_without_its_values():
    program = """if True:
        import asyncio, logging, threading, warnings
        from likewise.config.logs import start_logging
        from likewise.config.settings import Settings

        start_logging(Settings())
        value = "can" + "ary"
        warnings.warn(f"The cell holds {value}")
        thread = threading.Thread(target=int, args=[value])
        thread.start(), thread.join()
        logging.getLogger("library").error("Cannot read %s", value)
        logging.getLogger("library").error(f"Cannot read {value}")

        async def main():
            asyncio.get_running_loop().call_soon(int, value)
            await asyncio.sleep(0)

        asyncio.run(main())
    """
    run = subprocess.run([sys.executable, "-c", program], env=environment(), capture_output=True, encoding="utf-8")
    messages = [json.loads(line)["message"] for line in run.stderr.splitlines()]
    assert len(messages) == 5 and "UserWarning" in messages[0] and "ValueError" in messages[1] + messages[4]
    clean(run.stderr)
