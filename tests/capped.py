"""A server that the system kills if it takes too much memory or processor time, and clients that misbehave."""

import http.client
import re
import resource
import time
from contextlib import contextmanager
from pathlib import Path

from servers import PATIENCE, serve

MIB = 1 << 20
PERSON = {"id": 1, "name": "John Smith"}
LOOKUP = "/v1/indexes/one/fuzzy-lookup"


def memory(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


def processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


@contextmanager
def capped_server(folder, **limits):
    with serve(folder, **{f"LIKEWISE_LIMITS_{name.upper()}": str(value) for name, value in limits.items()}) as server:
        server.load("one", [PERSON], key="id", columns=["name"])
        # This counts what is only reserved too, such as each thread's stack, so `within` has the tighter cap.
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (memory(server, "VmData") + 6144 * MIB,) * 2)
        yield server


@contextmanager
def within(server, mebibytes, seconds):
    """So much more memory and processor time. Afterwards, the server must still answer."""
    pid, before = server.process.pid, memory(server, "VmRSS")
    resource.prlimit(pid, resource.RLIMIT_CPU, (int(processor_seconds(server)) + 1 + seconds, resource.RLIM_INFINITY))
    # This resets the peak.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    yield
    assert memory(server, "VmHWM") - before < mebibytes * MIB
    assert server.call("POST", LOOKUP, {"rows": [PERSON]})["results"][0]["key"] == 1


def begin(server, path, body, length=None, method="POST", media_type="text/csv", **headers):
    """Send a request, or the start of one of this length, and give its connection."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    connection.putrequest(method, path)
    for name, value in ({"Content-Type": media_type, "Content-Length": length or len(body)} | headers).items():
        connection.putheader(name, value)
    connection.endheaders(body)
    return connection


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
