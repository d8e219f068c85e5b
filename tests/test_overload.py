"""More work than there is room for, and clients that stall or go."""

import http.client
import json
import select
import sys
import time
from contextlib import closing, contextmanager

import psutil
import pytest
from capped import LOOKUP, MIB, PERSON, begin, capped_server, processor_seconds, until, within
from servers import ASYNC, CSV, finished, lines, refusal, serve
from test_replicas import workers_of

from likewise.limits.system_memory import memory_limit

BATCH = b"name\n" + b"Ada Lovelace\n" * 100_000
LONG = "/v1/indexes/many/fuzzy-lookup?exhaustive=true"


@contextmanager
def loaded(folder, **limits):
    with capped_server(folder, exhaustive_pairs=10**12, **limits) as server:
        server.load("many", [{"name": f"Person {at}"} for at in range(20_000)], columns=["name"])
        server.call("PUT", "/v1/pipelines/long", {"steps": [{"fuzzy_lookup": {"index": "many", "exhaustive": True}}]})
        yield server


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    with loaded(tmp_path_factory.mktemp("tight"), memory_bytes="200MiB", queued_requests=2) as server:
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with loaded(tmp_path_factory.mktemp("impatient"), stall_seconds=2) as server:
        yield server


def metric(server, mark):
    """The sum of the samples that have this in their line."""
    samples = [line for line in server.get("/metrics").text.splitlines() if mark in line and line[0] != "#"]
    return sum(float(line.rpartition(" ")[2]) for line in samples)


def claimed(server):
    return metric(server, "likewise_work_memory_bytes")


def dropped(server):
    return metric(server, 'status="499"')


def occupy(server, mebibytes):
    """An upload that is one byte short holds its memory."""
    connection = begin(server, LOOKUP, b"\n" * (mebibytes * MIB), mebibytes * MIB + 1)
    until(lambda: claimed(server) >= mebibytes * MIB)
    return closing(connection)


def test_without_room_large_work_is_refused_a_job_waits_and_small_work_is_done(tight):
    with within(tight, mebibytes=280, seconds=20):
        with occupy(tight, 200 - 1):
            refused = tight.post(LOOKUP, content=BATCH, headers=CSV)
            assert "limits.memory_bytes" in refusal(refused, 429)
            assert int(refused.headers["retry-after"]) > 0
            refusal(tight.post("/v1/indexes/many/rows", content=BATCH, headers=CSV), 429)
            job = tight.post(LOOKUP, content=BATCH, headers=CSV | ASYNC)
            unwanted = tight.post("/v1/indexes/many/rows", content=BATCH, headers=CSV | ASYNC)

            assert len(lines(tight.post(LOOKUP, content=BATCH[:13_005], headers=CSV))) == 1000
            tight.call("POST", "/v1/indexes/one/rows", {"rows": [PERSON]})
            time.sleep(0.5)
            assert tight.call("GET", job.headers["location"])["state"] in ("queued", "running")
            tight.call("DELETE", unwanted.headers["location"])
        assert finished(tight, job)["state"] == "done"
    assert len(lines(tight.get(job.headers["location"] + "/result"))) == 100_000
    assert tight.call("GET", "/v1/indexes/many")["rows"] == 20_000
    until(lambda: not claimed(tight))


def test_a_build_that_can_never_fit_is_refused_and_changes_nothing(tight):
    rows = b"name\n" + b"Ada Lovelace\n" * 900_000
    with within(tight, mebibytes=200, seconds=10):
        assert "limits.memory_bytes" in refusal(tight.put("/v1/indexes/many/rows", content=rows, headers=CSV), 413)
        assert "limits.memory_bytes" in refusal(tight.post("/v1/group?columns=name", content=rows, headers=CSV), 413)
        job = finished(tight, tight.put("/v1/indexes/many/rows", content=rows, headers=CSV | ASYNC))
    assert "limits.memory_bytes" in job["error"]
    assert tight.call("GET", "/v1/indexes/many")["rows"] == 20_000


def test_a_full_queue_refuses_and_those_who_go_are_dropped_queued_or_running(tight):
    """Each of these calls would take minutes."""
    rows, before = b"name,note\n" + (b"Person 7," + b"x" * 100 + b"\n") * 10_000, dropped(tight)
    with within(tight, mebibytes=250, seconds=40):
        callers = [begin(tight, LONG, rows) for _ in range(8 + 2 + 1)]
        (answered,), _, _ = select.select([caller.sock for caller in callers], [], [], 120)
        refused = next(caller for caller in callers if caller.sock is answered).getresponse()
        assert (refused.status, refused.headers["retry-after"]) == (429, "5")
        assert b"limits.queued_requests" in refused.read()

        assert lines(tight.post(LOOKUP, content=b"name\nJohn Smith\n", headers=CSV))[0]["_Key"] == "1"
        for caller in callers:
            caller.close()
        until(lambda: dropped(tight) == before + 10)
    until(lambda: not claimed(tight))


@pytest.mark.parametrize(("path", "count"), [(LONG, 17), ("/v1/pipelines/long/run", 1)])
def test_long_work_from_small_bodies_leaves_room_and_is_dropped(impatient, path, count):
    before, began = dropped(impatient), processor_seconds(impatient)
    with within(impatient, mebibytes=200, seconds=40):
        callers = [begin(impatient, path, b"name\n" + b"Person 7\n" * 5000) for _ in range(count)]
        until(lambda: processor_seconds(impatient) > began + 0.5)
        assert impatient.call("POST", "/v1/compare", {"pairs": [["a", "a"]]}) == {"results": [1.0]}
        for caller in callers:
            caller.close()
        until(lambda: dropped(impatient) == before + count)


def test_a_write_whose_client_goes_is_all_or_nothing(tight):
    path = tight.load("left", [PERSON], key="id", columns=["name"])
    rows = b"id,name\n" + b"".join(b"%d,Person %d\n" % (at, at) for at in range(2, 100_001))
    before = dropped(tight)
    begin(tight, f"{path}/rows", rows[: rows.index(b"\n", MIB) + 1], len(rows)).close()
    until(lambda: dropped(tight) == before + 1)
    assert tight.call("GET", path)["rows"] == 1

    begin(tight, f"{path}/rows", rows).close()
    until(lambda: not claimed(tight))
    assert tight.call("POST", f"{path}/rows", {"rows": [PERSON]})["rows"] in (1, 100_000)


def test_a_client_that_stalls_loses_its_memory(impatient):
    with within(impatient, mebibytes=200, seconds=10):
        rows = b"id,name\n" + b"".join(b"%d,Ada\n" % at for at in range(2, 20_000))
        stalled = [begin(impatient, "/v1/indexes/one/rows", rows, MIB, **headers) for headers in ({}, ASYNC)]
        trickling = begin(impatient, "/v1/indexes/one/rows", rows, MIB)
        while not select.select([trickling.sock], [], [], 0.2)[0]:
            trickling.send(b"\n")
        for response in (connection.getresponse() for connection in (*stalled, trickling)):
            assert response.status == 408
            assert "limits.stall_seconds" in json.load(response)["detail"]
        assert impatient.call("GET", "/v1/indexes/one")["rows"] == 1

        impatient.call("POST", "/v1/indexes/one/rows", {"rows": [PERSON | {"note": "x" * MIB}]})
        deaf = begin(impatient, LOOKUP, b"name\n" + b"John Smith\n" * 50)
        response = deaf.getresponse()
        until(lambda: not claimed(impatient))
        with pytest.raises(http.client.IncompleteRead):
            response.read()


def test_workers_share_one_budget_and_a_killed_ones_memory_is_free_again(tmp_path):
    with serve(tmp_path, "--workers", "2", LIKEWISE_LIMITS_MEMORY_BYTES="100MiB") as server:
        server.load("one", [PERSON], key="id", columns=["name"])
        with occupy(server, 99):
            # Each has a connection of its own, which either worker may take.
            assert {begin(server, LOOKUP, b"", 10 * MIB).getresponse().status for _ in range(20)} == {429}
            for worker in workers_of(server):
                worker.kill()
            server.wait_for_log(r"(?s)(is serving.*?){4}")
            with server.another() as client:
                assert claimed(client) == 0


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/pod/own", {"pod/own/memory.max": "max", "pod/memory.max": 1000}),
        ("5:cpu:/other\n4:memory:/docker/own\n0::/", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_containers_limit_is_found(tmp_path, groups, files):
    machine = memory_limit(tmp_path)
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 1000 < machine


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux is told.")
def test_a_ready_server_does_not_hold_the_compilers_library(tmp_path):
    with serve(tmp_path) as server:
        maps = psutil.Process(server.process.pid).memory_maps()
        (held,) = [each.rss for each in maps if "libllvmlite" in each.path]
    assert held < 10e6
