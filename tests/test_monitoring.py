"""Metrics, request ids and the log."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
from databases import eventually
from prometheus_client.parser import text_string_to_metric_families
from servers import ASYNC, CSV, ROOT, finished, refusal, serve
from test_replicas import client_of, workers_of

ROWS = [{"id": 1, "name": "Ada Byron"}, {"id": 2, "name": "Omar Haddad"}, {"id": 3, "name": "Omar Haddad"}]
ONE = {"rows": [{"name": "Ada Byron"}]}
LOOKUP = "POST /v1/indexes/{name}/lookup"


def scrape(client):
    """Gives a function that sums the samples with a name and labels, or gives None if there are none."""
    response = client.get("/metrics", headers={"Connection": "close"})
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]

    def total(name, **labels):
        found = [s.value for s in samples if s.name == f"likewise_{name}" and labels.items() <= s.labels.items()]
        return sum(found) if found else None

    return total


def logged(server, request_id):
    server.wait_for_log(rf'"request_id": "{re.escape(request_id)}", "route"')
    return [line for line in map(json.loads, server.log.splitlines()) if line.get("request_id") == request_id]


def test_requests_are_counted_and_timed_by_route(server, name):
    index, before = server.load(name, ROWS, key="id", columns=["name"]), scrape(server)
    spent = sum(server.post(f"{index}/lookup", json=ONE).elapsed.total_seconds() for _ in range(3))
    spent += server.post("/v1/indexes/absent/lookup", json=ONE).elapsed.total_seconds()
    refusal(server.get("/absent"), 404)
    after = scrape(server)

    def more(metric, **labels):
        return after(metric, **labels) - (before(metric, **labels) or 0)

    assert [more("requests_total", route=LOOKUP, status=status) for status in ("200", "404")] == [3, 1]
    assert more("requests_total", route="other", status="404") == 1
    assert more("request_duration_seconds_count", route=LOOKUP) == 4
    assert more("request_duration_seconds_bucket", route=LOOKUP, le="600.0") == 4
    # A request's time ends just after its answer is sent.
    assert 0 < more("request_duration_seconds_sum", route=LOOKUP) < spent + 1
    assert "absent" not in server.get("/metrics").text


def test_rows_are_counted_by_decision_until_their_index_is_deleted(server, name):
    index = server.load(name, ROWS, key="id", columns=["name"])
    file = {"content": "name\nAda Byron\nOmar Haddad\nOmar Haddad\nWulfric Dray\n"}
    server.call("POST", f"{index}/fuzzy-lookup", ONE)
    server.post(f"{index}/lookup", **file, headers=CSV)
    finished(server, server.post(f"{index}/lookup", **file, headers=CSV | ASYNC))
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"lookup": {"index": name}}]})
    for dry in ("true", "false"):
        server.post(f"/v1/pipelines/{name}/run?dry_run={dry}", **file, headers=CSV)
    total, decisions = scrape(server), ("match", "review", "no_match")
    for operation, counts in (("lookup", [2, 4, 2]), ("fuzzy-lookup", [1, 0, 0])):
        assert [total("lookup_rows_total", index=name, operation=operation, decision=d) for d in decisions] == counts
    assert [total("pipeline_rows_total", pipeline=name, outcome=o) for o in ("match", "review", "new")] == [1, 2, 1]
    assert total("index_rows", index=name) == 3 and total("jobs", state="done") >= 1
    server.call("DELETE", f"/v1/pipelines/{name}")
    server.call("DELETE", index)
    assert f'"{name}"' not in server.get("/metrics").text


def test_lag_staleness_and_memory_are_shown_and_every_metric_is_documented(tmp_path):
    with serve(tmp_path, "--demo") as server:
        live, total = {"index": "live_customers"}, scrape(server)
        assert total("index_stale", **live) == 0 and total("index_sync_lag_seconds", index="customers") is None
        assert (total("ready"), total("database_up"), total("workers")) == (1, 1, 1)
        assert 0.8 < total("memory_bytes") / psutil.Process(server.process.pid).memory_info().rss < 1.2
        with closing(sqlite3.connect(server.wait_for_log(r"SQLite file (.+?\.db)")[1])) as shop:
            shop.execute("DROP TABLE customers")
        refusal(server.post("/v1/indexes/live_customers/lookup", json=ONE | {"fresh": True}), 503)
        first, second = scrape(server), scrape(server)
        assert first("index_stale", **live) == 1
        assert 0 < first("index_sync_lag_seconds", **live) < second("index_sync_lag_seconds", **live) < 600
        page = (ROOT / "docs" / "monitoring.md").read_text("utf-8")
        served = set(re.findall(r"# TYPE (\w+)", server.get("/metrics").text))
        assert served == {name.removesuffix("_bucket") for name in re.findall(r"likewise_\w+", page)}


def test_any_worker_gives_the_totals_of_all_even_after_one_is_killed(tmp_path):
    with serve(tmp_path, "--workers", "2") as server:
        index = server.load("people", ROWS, key="id", columns=["name"])

        workers, sent = workers_of(server), 6
        for worker in workers:
            with client_of(server, worker) as client:
                for _ in range(3):
                    client.call("POST", f"{index}/lookup", ONE)
        for total in (scrape(server) for _ in range(10)):
            assert (total("lookup_rows_total", decision="match"), total("workers")) == (sent, 2)
        folder = Path(workers[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
        workers[0].kill()
        server.wait_for_log(r"(?s)(is serving.*?){3}")
        total = scrape(server)
        assert total("lookup_rows_total", decision="match") == total("requests_total", route=LOOKUP) == sent
        assert (total("workers"), total("worker_starts_total")) == (2, 3)
    eventually(lambda: not folder.exists())


def test_a_safe_request_id_is_kept_and_any_other_replaced(server, people):
    paths = (people, f"{people}/lookup", "/absent", "/docs", "/docs/assets/none.js", "/")
    for path in paths:
        response = server.get(path, headers={"X-Request-Id": "etl-7:a/b"})
        assert response.headers.get_list("x-request-id") == ["etl-7:a/b"]
        assert response.is_success or response.json()["request_id"] == "etl-7:a/b"
    unsafe = [{"X-Request-Id": each} for each in ("", "a b", 'a"b', "x" * 129, "é".encode())]
    responses = [server.get("/absent", headers=each) for each in (*unsafe, {}, {"Host": "example.com"})]
    ids = [response.json()["request_id"] for response in responses]
    assert ids == [response.headers["x-request-id"] for response in responses]
    assert len(set(ids)) == len(ids) and all(re.fullmatch("[0-9a-f]{16}", each) for each in ids)


def test_writes_and_refusals_are_logged_by_pattern_and_lookups_are_not(server, name):
    index = server.load(name, ROWS, key="id", columns=["name"])
    server.call("POST", f"{index}/fuzzy-lookup", ONE)
    quiet = server.post(f"{index}/fuzzy-lookup", json=ONE)
    written, refused = server.put(f"{index}/rows", json={"rows": ROWS}), server.get(f"{index}/rows/77?x=1")
    *_, built, request = logged(server, written.headers["x-request-id"])
    assert built["message"].startswith("Built the index")
    expected = {"route": "PUT /v1/indexes/{name}/rows", "status": 200, "caller": "local", "index": name}
    assert expected.items() <= request.items() and request["ms"] > 0
    (line,) = logged(server, refused.headers["x-request-id"])
    assert (line["route"], line["status"]) == ("GET /v1/indexes/{name}/rows/{key}", 422)
    assert quiet.is_success and quiet.headers["x-request-id"] not in server.log


def test_the_log_can_be_text_and_have_every_request(tmp_path):
    with serve(tmp_path, LIKEWISE_LOG_FORMAT="text", LIKEWISE_LOG_LEVEL="debug") as server:
        server.get("/v1/indexes", headers={"X-Request-Id": "r1"})
        server.wait_for_log(r"Z DEBUG Request request_id=r1 route=GET /v1/indexes status=200 ms=[\d.]+ caller=local")
