"""What released versions stored. Every later version must open it; never make these files again.

Each archive holds what a release left when it was killed, the source of its indexes, and its answers to requests that
read all that is stored. None of those is a fresh fuzzy score, which a later model may change.
"""

import json
import re
import tarfile

import pytest
from databases import Session, eventually
from servers import ROOT, likewise, serve
from test_faults import killing
from test_replicas import new_database

from likewise.matching.saved_index import read_saved

STORED = ROOT / "tests" / "stored"
MEMBERS = "/v1/indexes/members"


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


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return {"LIKEWISE_CONNECTIONS_SHOP_URL": f"sqlite:///{folder}/shop.db", "LIKEWISE_LIMITS_JOB_DAYS": "36500"}


def interrupt_the_upgrade(folder, settings):
    (folder / "kill-after").write_text("0")
    killed = likewise("serve", "--port", 0, "--data-dir", folder / "data", env=settings | killing(folder))
    assert killed.returncode == -9, killed.stderr


def restore(dump, postgres):
    url = new_database(postgres)
    with Session(url) as sql:
        sql.wait(sql.raw.execute(dump.read_text("utf-8")))
    return url


def assert_answers_as_released(server, folder):
    eventually(lambda: not server.call("GET", "/v1/indexes/products")["stale"])
    for call in json.loads((folder / "answers.json").read_text("utf-8")):
        response = server.request(**call["request"])
        assert (response.status_code, response.headers["content-type"]) == (call["status"], call["type"])
        read = str if "json" not in call["type"] else exactly if "lookup" in response.url.path else json.loads
        found, released = (read(re.sub(',"request_id":"[^"]*"', "", text)) for text in (response.text, call["answer"]))
        assert as_released(found, released) == released


def looked_up(server, rows):
    """Each row's key, and the keys that it is offered."""
    results = server.call("POST", f"{MEMBERS}/fuzzy-lookup", {"rows": rows, "limit": 9})["results"]
    return [(result["key"], {candidate["key"] for candidate in result["candidates"]}) for result in results]


def run(server, rows):
    results = server.call("POST", "/v1/pipelines/members/run", {"rows": rows})["results"]
    return [(each["outcome"], each["key"]) for each in results]


def next_decision(server):
    body = {"decisions": [{"row": {"name": "Mary"}, "is": 6}]}
    return server.call("POST", f"{MEMBERS}/decisions", body)["decisions"][0]["id"]


def products(server):
    body = {"rows": [{"id": key} for key in range(10)], "on": ["id"], "fresh": True}
    results = server.call("POST", "/v1/indexes/products/lookup", body)["results"]
    return {each["key"]: each["candidates"][0]["row"]["name"] for each in results if each["candidates"]}


def assert_jobs_go_with_their_index(server):
    """Each job used this index, one through a pipeline."""
    server.call("DELETE", MEMBERS)
    assert (server.call("GET", "/v1/jobs")["jobs"], list(server.data_dir.glob("jobs/*"))) == ([], [])


def test_0_1_0_opens_whole_after_an_interrupted_upgrade_and_goes_on(tmp_path):
    settings = unpack("data-0.1.0", tmp_path)
    interrupt_the_upgrade(tmp_path, settings)
    with serve(tmp_path, **settings) as server, Session(settings["LIKEWISE_CONNECTIONS_SHOP_URL"]) as shop:
        assert_answers_as_released(server, tmp_path)
        chosen, rejected, none = looked_up(server, [{"name": n} for n in ("the countess", "Grace Hoper", "Ada Biron")])
        assert (chosen[0], 2 in rejected[1], 1 in none[1]) == (1, False, False)
        # The keys 3 and 5, and the decision 4, were deleted. Of the two spellings, only the second was inserted.
        again = [{"name": name} for name in ("Wulfric Drayton", "Wulfric Draytonn", "Mary Anning")]
        assert run(server, again) == [("duplicate", 4), ("match", 4), ("inserted", 6)]
        assert next_decision(server) == 5
        shop("INSERT INTO products VALUES (4, 'Wool rug')")
        assert products(server)[4] == "Wool rug"
        assert_jobs_go_with_their_index(server)


@pytest.mark.parametrize("kind", ["data", "postgresql"])
def test_0_2_0_opens_whole_and_goes_on(tmp_path, request, kind):
    settings = unpack(f"{kind}-0.2.0", tmp_path)
    if kind == "postgresql":
        for variable, dump in (("LIKEWISE_DATABASE", "state.sql"), ("LIKEWISE_CONNECTIONS_SHOP_URL", "shop.sql")):
            settings[variable] = restore(tmp_path / dump, request.getfixturevalue("postgres"))
    else:
        interrupt_the_upgrade(tmp_path, settings)
    with serve(tmp_path, **settings) as server, Session(settings["LIKEWISE_CONNECTIONS_SHOP_URL"]) as shop:
        assert_answers_as_released(server, tmp_path)
        # When the release had stopped, its triggers logged that 3 came and 9 went.
        assert products(server) == {1: "Oak table", 2: "Elm armchair", 3: "Ash shelf"}
        shop("UPDATE products SET name = 'Oak desk' WHERE id = 1")
        assert products(server)[1] == "Oak desk"

        # The key 3 and the decision 6 were deleted. The first of these was a duplicate of the second.
        people = [("W. Drayton", "York", "1"), ("Wulfric Drayton", "York", "1"), ("Mary Anning", "Lyme", "4")]
        again = [dict(zip(("name", "city", "phone"), person, strict=True)) for person in people]
        assert run(server, again) == [("duplicate", 4), ("match", 4), ("inserted", 6)]
        assert next_decision(server) == 7
        decided = [("the countess", "London"), ("Grace Hoper", "Arlington"), ("Ada Biron", "London")]
        for columns in (["name", "city"], ["name", "city", "segment"]):
            server.call("PUT", MEMBERS, {"columns": columns})
            rows = [{"name": name, "city": city, "segment": "N/A"} for name, city in decided]
            chosen, rejected, none = looked_up(server, rows)
            assert (chosen[0], 2 in rejected[1], 1 in none[1]) == (1, False, False)
            by_email = {"rows": [{"email": "countess@example.com"}], "on": ["email"]}
            assert server.call("POST", f"{MEMBERS}/lookup", by_email)["results"][0]["key"] == 1
        assert_jobs_go_with_their_index(server)


def test_the_export_of_0_2_0_opens_whole():
    index, _, decisions = read_saved(STORED / "members-0.2.0.likewise")
    assert (index.definition.key, index.definition.names) == (("_key",), ("name", "city"))
    rows = index.rows().select(["_key", "name", "email"]).to_arrow().to_pylist()
    assert sorted((int(row["_key"]), row["name"], row["email"]) for row in rows) == [
        (1, "Ada Byron", "ada@example.com"),
        (2, "Grace Hopper", "grace@example.com"),
        (4, "Wulfric Drayton", None),
        (5, "Omar Haddad", None),
    ]
    assert [(each.row, each.chosen, each.rejected, each.by) for each in decisions] == [
        ({"name": "The Countess", "city": "London"}, {"_key": 1}, [], "front desk"),
        ({"name": "Grace Hoper", "city": "Arlington"}, None, [{"_key": 2}], None),
        ({"name": "Ada Biron", "city": "London"}, None, [{"_key": 1}], None),
        ({"email": "countess@example.com"}, {"_key": 1}, [], None),
    ]
