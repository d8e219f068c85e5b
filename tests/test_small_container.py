"""Work that fits is not refused for what it might have needed, and all that does not fit is."""

import json

import pytest
from capped import MIB, begin, until
from servers import CSV, lines, refusal, serve
from test_monitoring import scrape

from likewise.limits import budget, claims

ROWS = [{"id": at, "name": f"Person {at}", "note": "x" * (MIB if at == 1 else 1)} for at in range(2000)]
HEAVY = b"name\n" + b"Person 1\n" * 150


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"LIKEWISE_LIMITS_MEMORY_BYTES": "100MiB", "LIKEWISE_LIMITS_STALL_SECONDS": "1"}
    with serve(tmp_path_factory.mktemp("small"), LIKEWISE_LOG_FORMAT="text", **limits) as server:
        server.load("a", ROWS, key="id", columns=["name"], reconcile_token="t")
        yield server


def test_only_the_candidates_that_are_found_count(small):
    rows = "name\n" + "".join(f"Person {at}\n" for at in range(2, 1302))
    found = lines(small.post("/v1/indexes/a/fuzzy-lookup?limit=1000&min_similarity=1", content=rows, headers=CSV))
    assert [line["_Key"] for line in found] == list(map(str, range(2, 1302)))


def test_only_the_answer_that_is_sent_counts(small):
    path, plain = "/v1/indexes/a/lookup", CSV | {"Accept-Encoding": "identity"}
    assert len(lines(small.post(f"{path}?only=no_match", content=HEAVY + b"Nobody\n", headers=plain))) == 1
    assert small.post(path, content=HEAVY, headers=CSV | {"Accept-Encoding": "gzip"}).is_success
    assert "limits.memory_bytes" in refusal(small.post(path, content=HEAVY, headers=plain), 413)


def test_a_run_whose_answer_does_not_fit_is_refused_before_it_inserts(small):
    small.call("PUT", "/v1/pipelines/a", {"steps": [{"lookup": {"index": "a"}}, {"insert": {"index": "a"}}]})
    rows, plain = b"name,id\n" + b"Person 1,1\n" * 150 + b"Nobody,9999\n", CSV | {"Accept-Encoding": "identity"}
    for dry in ("true", "false"):
        refusal(small.post(f"/v1/pipelines/a/run?dry_run={dry}", content=rows, headers=plain), 413)
    assert small.call("GET", "/v1/indexes/a")["rows"] == len(ROWS)


def test_reconciling_has_the_limits_and_a_refused_batch_is_not_counted(small):
    path = "/v1/indexes/a/reconcile?token=t"
    extend = {"ids": ["1"] * 150, "properties": [{"id": "note"}]}
    assert "limits.memory_bytes" in refusal(small.post(path, data={"extend": json.dumps(extend)}), 413)
    queries = {"a": {"query": "Person 2"}, "b": {"query": "Person 3", "limit": 1001}}
    refusal(small.post(path, data={"queries": json.dumps(queries)}), 422)
    assert scrape(small)("lookup_rows_total", operation="reconcile") is None
    assert begin(small, path, b"queries=", 100).getresponse().status == 408
    until(lambda: not scrape(small)("work_memory_bytes"))


def test_a_name_cannot_forge_a_line_of_the_log(small):
    small.put("/v1/indexes/x%0Aforged", json={"columns": ["name"]}, headers={"Prefer": "respond-async"})
    assert small.wait_for_log("(?s)(.)forged")[1] != "\n"


@pytest.mark.parametrize(("container", "workers", "work"), [(1000, 1, 700), (2000, 4, 1200), (500, 4, 125)])
def test_work_gets_the_stated_share(monkeypatch, container, workers, work):
    monkeypatch.setattr(budget, "memory_limit", lambda: container * MIB)
    assert round(budget.Budget(None, [0] * workers).size / MIB) == work


def test_a_huge_build_in_the_background_leaves_room_for_small_calls(monkeypatch):
    shared = budget.Budget(100 * MIB)
    monkeypatch.setattr(claims, "_budget", shared)
    with claims.building(500 * MIB):
        claims.Claim(shared).need("rows", MIB)
    assert shared.taken == MIB
