"""Kills, a full disk, bad index files, lost clients and stops: a write is whole or absent, and stays once answered."""

import itertools
import json
import os
import random
import re
import resource
import shutil
import socket
import subprocess
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPResponse

import httpx
import pytest
from databases import eventually
from servers import ASYNC, ROOT, SOURCES, finished, serve

INDEX = "/v1/indexes/rows"
KEYS = 700
_versions = itertools.count(1)


def killing(folder):
    """The variables for a server that `folder / "kill-after"` kills."""
    path = os.pathsep.join(map(str, [ROOT / "tests" / "killer", SOURCES]))
    return {"PYTHONPATH": path, "KILL_AFTER": str(folder / "kill-after")}


@dataclass(frozen=True)
class State:
    """All that is stored of an index."""

    names: dict
    weight: int = 1
    decisions: int = 0


def state_of(server, index=INDEX):
    if (status := server.get(index)).status_code == 404:
        return None
    results = server.call("POST", f"{index}/lookup", {"rows": [{"id": key} for key in range(KEYS)], "on": ["id"]})
    names = {each["key"]: each["candidates"][0]["row"]["name"] for each in results["results"] if each["candidates"]}
    assert status.json()["rows"] == len(names)
    decisions = server.call("GET", f"{index}/decisions")["total"]
    return State(names, status.json()["definition"]["columns"][0]["weight"], decisions)


def invented(keys):
    """Names that no earlier write had, and that do not compress."""
    draw = random.Random(next(_versions))
    return {key: f"{draw.randbytes(8).hex()} {draw.randbytes(8).hex()}" for key in keys}


def rows(names):
    return [{"id": key, "name": name} for key, name in names.items()]


def load(server, name="rows"):
    names = invented(range(400))
    index = server.load(name, rows(names), key="id", columns=["name"])
    steps = [{"lookup": {"index": name, "on": ["id"]}}, {"insert": {"index": name, "columns": ["id", "name"]}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    assert state_of(server, index) == State(names)
    return State(names)


# Each kind of write gives its request, and the state that it leads to.
def upsert(state):
    names = invented(range(390, 410))
    return ("POST", f"{INDEX}/rows", {"rows": rows(names)}), replace(state, names=state.names | names)


def delete_row(state):
    gone = min(state.names)
    names = {key: name for key, name in state.names.items() if key != gone}
    return ("DELETE", f"{INDEX}/rows/{gone}", None), replace(state, names=names)


def decide(state):
    decisions = [{"row": {"name": name}, "is": max(state.names)} for name in invented(range(3)).values()]
    return ("POST", f"{INDEX}/decisions", {"decisions": decisions}), replace(state, decisions=state.decisions + 3)


def refresh(state):
    return ("POST", f"{INDEX}/refresh", None), state


def redefine(state):
    definition = {"key": "id", "columns": [{"name": "name", "weight": state.weight + 1}]}
    return ("PUT", INDEX, definition), replace(state, weight=state.weight + 1)


def replace_rows(state):
    names = invented(range(20, 420))
    return ("PUT", f"{INDEX}/rows", {"rows": rows(names)}), replace(state, names=names)


def insert(state):
    names = invented(range(max(state.names) + 1, max(state.names) + 4))
    return ("POST", "/v1/pipelines/rows/run", {"rows": rows(names)}), replace(state, names=state.names | names)


def delete_index(state):
    return ("DELETE", INDEX, None), None


def send(server, request, as_job=False):
    method, path, body = request
    response = server.request(method, path, json=body, headers=ASYNC if as_job else {})
    if response.status_code == 202:
        finished(server, response)
        return server.get(f"{response.headers['location']}/result")
    return response


def unfinished_jobs(server):
    return [job for job in server.call("GET", "/v1/jobs")["jobs"] if job["state"] in ("queued", "running")]


def litter(server):
    return [path.name for path in server.data_dir.rglob("*") if path.suffix in (".partial", ".upload")]


def test_a_kill_before_each_step_of_a_write_a_build_and_a_job(tmp_path):
    counter, kills = tmp_path / "kill-after", Counter()
    with ExitStack() as life:
        server = life.enter_context(serve(tmp_path, **killing(tmp_path)))
        state = load(server)
        for write in (upsert, decide, refresh, replace_rows, insert, delete_index):
            for steps in itertools.count():
                if write is refresh:
                    request, state = upsert(state)
                    assert send(server, request).is_success
                request, after = write(state)
                counter.write_text(str(steps))
                with suppress(httpx.TransportError):
                    assert send(server, request, as_job=write is insert).is_success
                    counter.unlink()
                    state = state_of(server)
                    assert state == after
                    break
                assert server.process.wait(60) == -9
                kills[write] += 1
                counter.unlink(missing_ok=True)
                life.close()
                server = life.enter_context(serve(tmp_path, **killing(tmp_path)))
                found = state_of(server)
                assert found in (state, after), f"{write.__name__} after {steps} steps"
                eventually(lambda server=server: not unfinished_jobs(server) and not litter(server))
                assert len(list(server.data_dir.rglob("*.index"))) == (found is not None)
                for job in server.call("GET", "/v1/jobs")["jobs"]:
                    assert job["state"] == "failed" or found == after
                    server.call("DELETE", f"/v1/jobs/{job['id']}")
                state = found or load(server)
            for job in server.call("GET", "/v1/jobs")["jobs"]:
                server.call("DELETE", f"/v1/jobs/{job['id']}")
    assert len(kills) == 6 and min(kills[refresh], kills[replace_rows], kills[insert]) >= 3, kills


@pytest.fixture
def small_disk(tmp_path):
    """Gives `full(server, room)`, within which `tmp_path / "data"` takes about `room` more bytes."""
    disk = tmp_path / "data"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode

    @contextmanager
    def filled(server, room):
        # A rebuild may take some of the room meanwhile.
        with suppress(OSError):
            (disk / "ballast").write_bytes(bytes(max(shutil.disk_usage(disk).free - room, 0)))
        yield
        (disk / "ballast").unlink()

    @contextmanager
    def limited(server, room):
        """Where only an administrator may mount, no file may grow past a size."""
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        most = room and room + max(path.stat().st_size for path in disk.glob("*.db*"))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, usual[1]))
        yield
        if server.process.poll() is None:
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)

    yield filled if mounted else limited
    if mounted:
        subprocess.run(["umount", disk], check=True)


def test_a_full_disk_refuses_writes_whole_until_there_is_room(tmp_path, small_disk):
    writes = [(write, False) for write in (upsert, delete_row, decide, refresh, redefine, replace_rows, insert)]
    writes += [(insert, True), (replace_rows, True)]
    refused = set()
    with serve(tmp_path) as server:
        state = load(server)
        for room, (write, as_job) in itertools.product((0, 10_000, 30_000, 60_000, 250_000), writes):
            request, after = write(state)
            with small_disk(server, room):
                response = send(server, request, as_job)
                if not response.is_success:
                    assert response.status_code == 503, response.text
                    assert re.search("disk|space|too large", response.json()["detail"])
                    refused.add((write, as_job))
                done = response.is_success or "The work was done" in response.text
                state = after if done else state
                assert state_of(server) == state, (room, write.__name__, as_job)
        assert refused == set(writes)
        for write, as_job in writes:
            request, state = write(state)
            assert send(server, request, as_job).is_success
        assert (state_of(server), litter(server), unfinished_jobs(server)) == (state, [], [])
        with small_disk(server, 0):
            server.process.kill()
            server.process.wait()
    with serve(tmp_path) as server:
        assert state_of(server) == state


def test_damaged_and_foreign_index_files_are_built_again(tmp_path):
    states, paths = {}, {}
    with serve(tmp_path) as server:
        for name in ("sound", "flipped", "empty", "zeroed", "foreign", "outdated"):
            states[name] = load(server, name)
            (paths[name],) = set(server.data_dir.rglob("*.index")) - set(paths.values())
        outdated, states["outdated"] = paths.pop("outdated").read_bytes(), State(invented(range(300)))
        server.call("PUT", "/v1/indexes/outdated/rows", {"rows": rows(states["outdated"].names)})
        (paths["outdated"],) = set(server.data_dir.rglob("*.index")) - set(paths.values())
        server.call("DELETE", "/v1/indexes/foreign/rows/0")
        del states["foreign"].names[0]
    name = states["flipped"].names[5].encode()
    damaged = {
        "flipped": paths["flipped"].read_bytes().replace(name, name[::-1]),
        "empty": b"",
        "zeroed": bytes(paths["zeroed"].stat().st_size),
        "foreign": paths["sound"].read_bytes(),
        "outdated": outdated,
    }
    for name, content in damaged.items():
        paths[name].write_bytes(content)
    for rebuilt in (set(damaged), set()):
        with serve(tmp_path) as server:
            assert {name: state_of(server, f"/v1/indexes/{name}") for name in states} == states
            assert set(re.findall(r"Building the index '(\w+)' again", server.log)) == rebuilt


@contextmanager
def begun(server, method, path, **headers):
    """A connection on which the server has read a request's head, and waits for its body."""
    headers = {"Host": "127.0.0.1", "Expect": "100-continue", "Content_Type": "text/csv"} | headers
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        yield connection


def as_csv(names):
    return "".join(f"{key},{name}\n" for key, name in [("id", "name"), *names.items()]).encode()


def test_a_cut_off_upload_writes_nothing(server, name):
    state, index, jobs = load(server, name), f"/v1/indexes/{name}", server.call("GET", "/v1/jobs")
    # What does arrive would be a whole file by itself.
    body, logged = as_csv(invented(range(300, 600))), len(server.log)
    framings = [
        ({"Content_Length": len(body) + 100}, body),
        ({"Transfer_Encoding": "chunked"}, b"%x\r\n%b\r\n" % (len(body), body)),
    ]
    calls = [("PUT", f"{index}/rows"), ("POST", f"{index}/rows"), ("POST", f"/v1/pipelines/{name}/run")]
    for call, (framing, sent), way in itertools.product(calls, framings, [{}, ASYNC, {"Idempotency_Key": name}]):
        with begun(server, *call, **framing, **way) as connection:
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            assert not connection.recv(1000).startswith(b"HTTP/1.1 2")
    eventually(lambda: not litter(server))
    assert (state_of(server, index), server.call("GET", "/v1/jobs")) == (state, jobs)
    assert "error" not in server.log[logged:].lower()
    whole = server.post(f"{index}/rows", content=body, headers={"Content-Type": "text/csv", "Idempotency-Key": name})
    assert whole.json()["rows"] == 600


def is_refused(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_sigterm_lets_begun_requests_finish(tmp_path):
    names = invented(range(500))
    body = as_csv(names)
    with serve(tmp_path) as server, ExitStack() as stack:
        load(server)
        calls = [("POST", f"{INDEX}/fuzzy-lookup", {"Accept": "application/json"}), ("PUT", f"{INDEX}/rows", {})]
        waiting = [
            stack.enter_context(begun(server, method, path, Content_Length=len(body), **headers))
            for method, path, headers in calls
        ]
        server.process.terminate()
        eventually(lambda: is_refused(server.port))
        answers = []
        for connection in waiting:
            connection.sendall(body)
            with closing(HTTPResponse(connection)) as response:
                response.begin()
                assert response.status == 200
                answers.append(json.load(response))
        assert (len(answers[0]["results"]), answers[1]["written"], server.process.wait(60)) == (500, 500, 0)
    with serve(tmp_path) as server:
        assert state_of(server) == State({str(key): name for key, name in names.items()})
