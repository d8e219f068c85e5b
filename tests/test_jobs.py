"""`Prefer: respond-async` and `Idempotency-Key`."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from databases import Session, eventually
from servers import ASYNC, CSV, SOURCES, finished, lines, refusal, serve

ROWS = "name,city\n" + "John Sward,Redmond\nXu Qwfp,\n" * 30_000


def inserting(server, name, **lookup):
    draw = random.Random(1)
    server.load(name, [{"name": f"{draw.getrandbits(40):x} {number}"} for number in range(3000)], columns=["name"])
    steps = [{"fuzzy_lookup": {"index": name, **lookup}}, {"insert": {"index": name}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    return f"/v1/pipelines/{name}/run"


def start_slow(server, path):
    """A job that would take minutes."""
    content = "name\n" + "".join(f"newcomer {number}\n" for number in range(100_000))
    accepted = server.post(path, content=content, headers=CSV | ASYNC)
    assert accepted.status_code == 202, accepted.text
    return accepted.headers["location"]


def test_a_job_gives_the_calls_own_answer(server, people):
    accepted = server.post(f"{people}/lookup", content=ROWS, headers=CSV | {"Prefer": "wait=1, Respond-Async"})
    job, path = finished(server, accepted), accepted.headers["location"]
    assert (job["state"], job["progress"], job["error"], job["call"]) == ("done", 1, None, f"POST {people}/lookup")
    assert job in server.call("GET", "/v1/jobs")["jobs"]
    direct = server.post(f"{people}/lookup", content=ROWS, headers=CSV)
    for coding in ("gzip", "identity"):
        result = server.get(f"{path}/result", headers={"Accept-Encoding": coding})
        assert (result.text, result.headers["likewise-stale"]) == (direct.text, "false")
        assert result.headers.get("content-encoding", "identity") == coding
    assert [file.suffix for file in server.data_dir.glob(f"jobs/{job['id']}*")] == [".result"]
    server.call("DELETE", path)
    refusal(server.get(f"{path}/result"), 404)
    assert not list(server.data_dir.glob(f"jobs/{job['id']}*"))


def test_every_long_call_can_be_a_job(server, name):
    index, rows = f"/v1/indexes/{name}", [{"name": "Ada Byron"}]
    files = {"reference": ("a.csv", "name\nAda Byron\n"), "rows": ("b.csv", "name\nAda Byron\n")}
    for method, path, request, sign in [
        ("PUT", index, {"json": {"columns": ["name"]}}, '"rows":0'),
        ("PUT", f"{index}/rows", {"json": {"rows": rows}}, '"written":1'),
        ("POST", f"{index}/refresh", {}, '"rows":1'),
        ("POST", f"{index}/fuzzy-lookup", {"json": {"rows": rows}}, '"key":1'),
        ("POST", "/v1/group", {"json": {"rows": rows, "columns": ["name"]}}, '"groups":1'),
        ("POST", "/v1/match?columns=name", {"files": files}, "match,1"),
    ]:
        job = finished(server, server.request(method, path, headers=ASYNC, **request))
        assert sign in server.get(f"/v1/jobs/{job['id']}/result").text


def test_wrong_options_are_refused_at_once_and_wrong_rows_fail_the_job(server, people):
    refusal(server.post("/v1/indexes/none/lookup", json={"rows": []}, headers=ASYNC), 404)
    refusal(server.post("/v1/pipelines/none/run", json={"rows": []}, headers=ASYNC), 404)
    assert "'limt'" in refusal(server.post(f"{people}/lookup?limt=1", content=ROWS * 2, headers=CSV | ASYNC), 422)
    refusal(server.post(f"{people}/lookup", json={"rows": []}, headers=ASYNC | {"Accept": "image/png"}), 406)
    job = finished(server, server.post(f"{people}/lookup", content="nmae,city\na,b\n", headers=CSV | ASYNC))
    assert (job["state"], "'nmae'" in job["error"]) == ("failed", True)
    assert refusal(server.get(f"/v1/jobs/{job['id']}/result"), 422) == job["error"]
    assert not list(server.data_dir.glob("jobs/*.upload"))


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_progress_the_queue_cancelling_and_a_restart(tmp_path, end):
    limits = {"LIKEWISE_LIMITS_QUEUED_JOBS": "1", "LIKEWISE_LIMITS_EXHAUSTIVE_PAIRS": "10000"}
    with serve(tmp_path, **limits) as server:
        path = inserting(server, "slow", exhaustive=True)
        inserting(server, "other")
        assert "exhaustive_pairs" in refusal(server.post(path, json={"rows": [{"name": "a"}] * 9}), 422)
        body = {"rows": [{"name": "Wulfric Dray"}] * 9}
        done = finished(server, server.post(path, json=body, headers=ASYNC))
        first, second = start_slow(server, path), start_slow(server, "/v1/indexes/other/fuzzy-lookup?exhaustive=true")
        waiting = start_slow(server, path)
        full = server.post(path, json=body, headers=ASYNC)
        assert ("limits.queued_jobs" in refusal(full, 429), "retry-after" in full.headers) == (True, True)
        eventually(lambda: 0 < server.call("GET", first)["progress"] < 1)
        assert [server.call("GET", job)["state"] for job in (first, waiting)] == ["running", "queued"]
        assert "running" in refusal(server.get(f"{first}/result"), 409)
        for job in (waiting, first):
            server.call("DELETE", job)
            refusal(server.get(job), 404)
        getattr(server.process, end)()
        assert server.process.wait(60) == (0 if end == "terminate" else -9)
    with serve(tmp_path) as server:
        assert [job["state"] for job in server.call("GET", "/v1/jobs")["jobs"]] == ["done", "failed"]
        assert "stopped" in refusal(server.get(f"{second}/result"), 503)
        assert server.call("GET", f"/v1/jobs/{done['id']}/result")["results"][0]["outcome"] == "inserted"
        assert server.call("POST", path, body)["results"][0]["outcome"] == "match"
        assert server.call("GET", "/v1/indexes/slow")["rows"] == 3001
        assert [file.name for file in server.data_dir.glob("jobs/*")] == [f"{done['id']}.result"]


def test_a_retry_gets_the_first_answer_until_it_expires(tmp_path):
    request = {"content": "name\nWulfric Dray\n", "headers": CSV | {"Idempotency-Key": "night-1"}}
    with serve(tmp_path) as server:
        path = inserting(server, "retried")
        refusal(server.post(path, **request | {"content": "nmae\nx\n"}), 422)
        with ThreadPoolExecutor(4) as pool:
            (first,) = set(pool.map(lambda _: server.post(path, **request).text, range(4)))
        assert lines(first)[0]["_Outcome"] == "inserted"
        assert "Idempotency-Key" in refusal(server.post(path, **request | {"content": "name\nOther\n"}), 422)
        assert "Idempotency-Key" in refusal(server.post(f"{path}?dry_run=true", **request), 422)
        assert len({server.post("/v1/indexes/retried/rows", **request).json()["keys"][0] for _ in range(2)}) == 1
    with serve(tmp_path) as server:
        assert server.post(path, **request).text == first
        accepted = server.post(path, **request | {"headers": request["headers"] | ASYNC})
        assert server.get(f"{accepted.headers['location']}/result").text == first
    with serve(tmp_path, LIKEWISE_LIMITS_JOB_DAYS="0.000001") as server:
        eventually(lambda: not list(server.data_dir.glob("jobs/*")))
        assert lines(server.post(path, **request))[0]["_Outcome"] != "inserted"


CRASH = """
import os
from likewise.jobs.records import Records
from likewise.jobs.running import Jobs

def keep_receipt(self, *arguments, keep_receipt=Records.keep_receipt):
    keep_receipt(self, *arguments)
    if {before_commit}:
        os._exit(9)

Records.keep_receipt, Jobs._save = keep_receipt, lambda *_: os._exit(9)
"""


@pytest.mark.parametrize("before_commit", [True, False])
@pytest.mark.parametrize("way", ["rows", "pipeline", "table"])
def test_a_retry_after_a_crash_around_the_commit_writes_once_and_says_so(tmp_path, way, before_commit):
    (tmp_path / "sitecustomize.py").write_text(CRASH.format(before_commit=before_commit))
    url, index = f"sqlite:///{tmp_path}/shop.db", "/v1/indexes/members"
    variables = {"LIKEWISE_CONNECTIONS_SHOP_URL": url, "LIKEWISE_CONNECTIONS_SHOP_WRITE": "true"}
    with Session(url) as sql:
        sql("CREATE TABLE members (id INTEGER PRIMARY KEY, name text)")
    source = {"source": {"connection": "shop", "table": "members", "sync": "manual"}} if way == "table" else {}
    path = f"{index}/rows" if way == "rows" else "/v1/pipelines/members/run"
    request = {"json": {"rows": [{"name": "Ada Byron"}, {"name": "Bo"}]}, "headers": {"Idempotency-Key": "night-1"}}
    with serve(tmp_path, PYTHONPATH=os.pathsep.join(map(str, [tmp_path, SOURCES])), **variables) as server:
        server.call("PUT", index, {"columns": ["name"], **source})
        steps = [{"lookup": {"index": "members"}}, {"insert": {"index": "members"}}]
        server.call("PUT", "/v1/pipelines/members", {"steps": steps})
        with pytest.raises(httpx.TransportError):
            server.post(path, **request)
    with serve(tmp_path, **variables) as server:
        if before_commit:
            # This row takes a key that the receipt names.
            server.call("POST", "/v1/pipelines/members/run", {"rows": [{"name": "Cy"}, {"name": "Di"}]})
        first, second = (server.post(path, **request).json() for _ in range(2))
        keys = [3, 4] if before_commit else [1, 2]
        assert (first, server.call("GET", index)["rows"]) == (second, keys[-1])
        if way == "rows":
            assert (first["keys"], first["rows"]) == (keys, keys[-1])
        else:
            assert [(each["outcome"], each["key"]) for each in first["results"]] == [("inserted", key) for key in keys]


def test_a_retry_of_an_insert_into_postgresql_gets_its_large_answer_whole(tmp_path, postgres):
    variables = {"LIKEWISE_CONNECTIONS_SHOP_URL": postgres.url(), "LIKEWISE_CONNECTIONS_SHOP_WRITE": "true"}
    with Session(postgres.url()) as sql, serve(tmp_path, **variables) as server:
        sql("CREATE TABLE retried (id serial PRIMARY KEY, name text)")
        source = {"connection": "shop", "table": "retried", "sync": "manual"}
        server.call("PUT", "/v1/indexes/retried", {"columns": ["name"], "source": source})
        steps = [{"lookup": {"index": "retried"}}, {"insert": {"index": "retried"}}]
        server.call("PUT", "/v1/pipelines/retried", {"steps": steps})
        content = "name,note\n" + "".join(f"n{number},{'x' * 20_000}\n" for number in range(100))
        request = {"content": content, "headers": CSV | {"Idempotency-Key": "night-1"}}
        for _ in range(2):
            found = lines(server.post("/v1/pipelines/retried/run", **request))
            assert [(line["_Outcome"], line["_Key"]) for line in found] == [
                ("inserted", str(n + 1)) for n in range(100)
            ]
        assert [file.suffix for file in server.data_dir.glob("jobs/*")] == [".result"]


@pytest.mark.parametrize("way", ["indexes/members/rows", "pipelines/members/run"])
def test_a_retry_whose_answer_a_backup_left_out_is_answered_and_writes_nothing_twice(tmp_path, way):
    rows = [{"name": name} for name in ("Ada Byron", "Bo", "Cy", "Bo")]
    request = {"json": {"rows": rows}, "headers": {"Idempotency-Key": "night-1"}}
    with serve(tmp_path) as server:
        index = server.load("members", [{"name": "Cy"}], columns=["name"])
        steps = [{"lookup": {"index": "members"}}, {"insert": {"index": "members"}}]
        server.call("PUT", "/v1/pipelines/members", {"steps": steps})
        first, size = server.post(f"/v1/{way}", **request).json(), server.call("GET", index)["rows"]
    shutil.rmtree(server.data_dir / "jobs")
    with serve(tmp_path) as server:
        refusal(server.post(f"/v1/{way}", **request | {"json": {"rows": rows[:1]}}), 422)
        assert [server.post(f"/v1/{way}", **request).json() for _ in range(2)] == [first, first]
        assert server.call("GET", index)["rows"] == size


def assert_writes_apply_in_order(first, second, name):
    """The calls alternate between two clients. None waits for the one before it."""
    index, load = f"/v1/indexes/{name}", "id,name\n" + "".join(f"{n},Person {n}\n" for n in range(60_000))

    def accepted(client, method, path, headers=ASYNC, **request):
        """The queue may be short."""
        (response,) = eventually(
            lambda: [r for r in [client.request(method, path, headers=headers, **request)] if r.status_code != 429]
        )
        return response

    jobs = [
        accepted(first, "PUT", index, json={"key": "id", "columns": ["name"]}),
        accepted(second, "PUT", f"{index}/rows", CSV | ASYNC, content=load),
        accepted(first, "POST", f"{index}/rows", json={"rows": [{"id": -1, "name": "Ada"}]}),
    ]
    second.call("DELETE", f"{index}/rows/7")
    assert [finished(first, job)["state"] for job in jobs] == ["done"] * 3
    accepted(second, "PUT", f"{index}/rows", CSV | ASYNC, content=load + "-2,Bo\n")
    job = accepted(first, "POST", f"{index}/lookup", json={"rows": [{"name": "Bo"}]})
    assert second.call("GET", f"/v1/jobs/{finished(second, job)['id']}/result")["results"][0]["key"] == "-2"
    assert first.call("GET", f"{jobs[2].headers['location']}/result")["rows"] == 60_001
    first.call("DELETE", index)


def test_writes_to_one_index_apply_in_the_order_in_which_they_were_accepted(server, name):
    assert_writes_apply_in_order(server, server, name)
