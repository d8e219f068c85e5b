"""A data directory that release 0.1.0 left when it was killed. Every later version must open it; never make it again.

The archive also holds the source of one index, and that release's answers to requests that read all that is stored.
"""

import json
import sqlite3
import tarfile
from contextlib import closing

from databases import eventually
from servers import ROOT, likewise, serve
from test_faults import killing


def as_released(found, released):
    """Without the fields that later versions have added."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {name: as_released(value, released[name]) for name, value in found.items() if name in released}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    return found


def exactly(text):
    """A stored number keeps its digits."""
    return json.loads(text, parse_float=lambda digits: ("number", digits))


def test_it_opens_whole_after_an_interrupted_upgrade_and_goes_on(tmp_path):
    with tarfile.open(ROOT / "tests" / "stored" / "data-0.1.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    settings = {"LIKEWISE_CONNECTIONS_SHOP_URL": f"sqlite:///{tmp_path}/shop.db", "LIKEWISE_LIMITS_JOB_DAYS": "36500"}
    (tmp_path / "kill-after").write_text("0")
    killed = likewise("serve", "--port", 0, "--data-dir", tmp_path / "data", env=settings | killing(tmp_path))
    assert killed.returncode == -9, killed.stderr
    with serve(tmp_path, **settings) as server:
        eventually(lambda: not server.call("GET", "/v1/indexes/products")["stale"])
        for call in json.loads((tmp_path / "answers.json").read_text("utf-8")):
            response = server.request(**call["request"])
            assert (response.status_code, response.headers["content-type"]) == (call["status"], call["type"])
            read = str if "json" not in call["type"] else exactly if "lookup" in response.url.path else json.loads
            assert as_released(read(response.text), read(call["answer"])) == read(call["answer"])

        members = "/v1/indexes/members"
        asked = {"rows": [{"name": name} for name in ("the countess", "Grace Hoper", "Ada Biron", "Ada Byronn")]}
        results = server.call("POST", f"{members}/fuzzy-lookup", asked)["results"]
        offered = [[candidate["key"] for candidate in result["candidates"]] for result in results]
        assert (results[0]["key"], 2 in offered[1], offered[2:]) == (1, False, [[], [1]])
        # The keys 3 and 5, and the decision 4, were deleted. Of the two spellings, only the second was inserted.
        again = {"rows": [{"name": name} for name in ("Wulfric Drayton", "Wulfric Draytonn", "Mary Anning")]}
        results = server.call("POST", "/v1/pipelines/members/run", again)["results"]
        assert [(each["outcome"], each["key"]) for each in results] == [("duplicate", 4), ("match", 4), ("inserted", 6)]
        decided = server.call("POST", f"{members}/decisions", {"decisions": [{"row": {"name": "Mary"}, "is": 6}]})
        assert decided["decisions"][0]["id"] == 5

        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
            shop.execute("INSERT INTO products VALUES (4, 'Wool rug')")
        found = server.call("POST", "/v1/indexes/products/lookup", {"rows": [{"name": "Wool rug"}], "fresh": True})
        assert found["results"][0]["key"] == 4

        # Each of its jobs used this index, one through a pipeline.
        server.call("DELETE", members)
        assert (server.call("GET", "/v1/jobs")["jobs"], list(server.data_dir.glob("jobs/*"))) == ([], [])
