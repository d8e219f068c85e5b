"""Definitions and pushed rows."""

from urllib.parse import quote

import pytest
from servers import CSV, lines, refusal

ROWS = [{"id": 1, "name": "Ada Byron", "code": "a"}, {"id": 2, "name": "Alan Turing", "code": "a"}]


@pytest.fixture
def index(server, name):
    return server.load(name, ROWS, key="id", columns=["name"])


def stored(server, index, *keys):
    return [answer.json() if (answer := server.get(f"{index}/rows/{key}")).is_success else None for key in keys]


def test_an_index_is_created_listed_and_deleted(server, name):
    path = f"/v1/indexes/{name}"
    made = server.call("PUT", path, {"key": "id", "columns": ["name", {"name": "zip", "match": "exact"}]})
    assert [made[field] for field in ("name", "state", "rows", "stale")] == [name, "ready", 0, False]
    assert [column["match"] for column in made["definition"]["columns"]] == ["fuzzy", "exact"]
    assert server.call("GET", path) == made
    assert made in server.call("GET", "/v1/indexes")["indexes"]
    for operation in ("lookup", "fuzzy-lookup"):
        answer = server.call("POST", f"{path}/{operation}", {"rows": [{"name": "Ada", "zip": "1"}]})
        assert answer["results"] == [{"decision": "no_match", "key": None, "candidates": []}]
    assert server.delete(path).status_code == 204
    assert name in refusal(server.get(path), 404)
    refusal(server.delete(path), 404)


def test_the_same_definition_builds_nothing(server, index, name):
    before, builds = server.call("GET", index), server.log.count(f"{name!r}")
    assert server.call("PUT", index, {"key": ["id"], "columns": [{"name": "name"}]}) == before
    assert server.call("PUT", index, before["definition"]) == before
    assert server.log.count(f"{name!r}") == builds


def test_a_changed_definition_keeps_the_rows(server, index):
    assert server.call("PUT", index, {"key": "name", "columns": ["name", "code"]})["rows"] == 2
    assert stored(server, index, "Ada Byron") == [ROWS[0]]
    refusal(server.put(index, json={"columns": ["name"]}), 409)
    assert stored(server, index, "Ada Byron") == [ROWS[0]]


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"include": []}, 409, "'code'"),
        ({"key": "code"}, 409, "discard"),
        ({"columns": ["nmae"]}, 422, "'nmae'"),
        ({"columns": []}, 422, "columns"),
        ({"columns": ["name", "name"]}, 422, "twice"),
        ({"columns": [{"name": "name", "wieght": 2}]}, 422, "wieght"),
        ({"colour": "red"}, 422, "colour"),
    ],
)
def test_a_refused_definition_changes_nothing(server, index, change, status, cause):
    before = server.call("GET", index)
    assert cause in refusal(server.put(index, json={"key": "id", "columns": ["name"]} | change), status)
    assert server.call("GET", index) == before
    assert stored(server, index, 1, 2) == ROWS


@pytest.mark.parametrize("bad", [".hidden", "a b", "x" * 129])
def test_an_odd_name_is_refused(server, bad):
    assert "name" in refusal(server.put(f"/v1/indexes/{bad}", json={"columns": ["name"]}), 422)


def test_rows_are_replaced_whole_and_deleted(server, index):
    answer = server.call("POST", f"{index}/rows", {"rows": [{"id": "2", "name": "Grace Hopper"}]})
    assert (answer["rows"], answer["written"]) == (2, 1)
    assert stored(server, index, 2) == [{"id": "2", "name": "Grace Hopper", "code": None}]
    assert server.delete(f"{index}/rows/1").status_code == 204
    refusal(server.delete(f"{index}/rows/1"), 404)
    results = server.call("POST", f"{index}/fuzzy-lookup", {"rows": [{"name": "Ada Byron"}, {"name": "Grace Hopper"}]})
    assert [result["key"] for result in results["results"]] == [None, "2"]
    assert server.call("POST", f"{index}/refresh")["rows"] == 1


@pytest.mark.parametrize("method", ["PUT", "POST"])
@pytest.mark.parametrize("key", [7, 7.0, " 7 ", None, " "])
def test_a_repeated_or_blank_key_names_its_row_and_writes_nothing(server, index, method, key):
    rows = [{"id": 7, "name": "x"}, {"id": 8, "name": "y"}, {"id": key, "name": "z"}]
    assert "3" in refusal(server.request(method, f"{index}/rows", json={"rows": rows}), 422)
    assert stored(server, index, 1, 2, 8) == [*ROWS, None]


def test_replacing_rows_by_none_needs_force(server, index):
    assert "force" in refusal(server.put(f"{index}/rows", json={"rows": []}), 409)
    refusal(server.put(f"{index}/rows", content="id,name\n", headers=CSV), 409)
    assert server.call("POST", f"{index}/rows", {"rows": []})["rows"] == 2
    assert server.call("PUT", f"{index}/rows?force=true", {"rows": []})["rows"] == 0


def test_values_come_back_exactly(server, index):
    row = (
        '{"id":9007199254740993,"name":"00123","code":0.1000000000000000055511,"a":[1,{"b":null}],"t":true,"s":" é ",'
        '"big":123456789012345678901234567890}'
    )
    server.call("POST", f"{index}/rows", content='{"rows":[' + row + "]}")
    assert server.get(f"{index}/rows/9007199254740993").text == row
    refusal(server.get(f"{index}/rows/9007199254740992"), 404)


def test_generated_keys_are_never_reused(server, name):
    index = server.load(name, [{"name": "Ada"}, {"name": "Alan"}], columns=["name"])
    server.call("DELETE", f"{index}/rows/2")
    assert server.call("POST", f"{index}/rows", {"rows": [{"name": "Grace"}, {"_key": "1", "name": "Augusta"}]})[
        "keys"
    ] == [3, 1]
    assert stored(server, index, 1, 2) == [{"_key": 1, "name": "Augusta"}, None]
    assert "Row 1" in refusal(server.post(f"{index}/rows", json={"rows": [{"_key": 2, "name": "Alan"}]}), 422)
    assert server.call("PUT", f"{index}/rows", content="name\nEdsger\n", headers=CSV)["keys"] == [4]
    assert server.call("POST", f"{index}/rows", content="name,_Key\nBarbara,4\n", headers=CSV)["keys"] == [5]
    assert server.call("PUT", f"{index}/rows", {"rows": [], "force": True})["keys"] == []
    assert server.call("POST", f"{index}/rows", {"rows": [{}]})["keys"] == [6]


def test_a_key_of_several_columns(server, name):
    rows = [{"shop": "a,b", "no": 1, "name": "Ada Byron"}, {"shop": "c", "no": 1, "name": "Alan Turing"}]
    index = server.load(name, rows, key=["shop", "no"], columns=["name"])
    assert stored(server, index, quote('["a,b",1]'), "c,1", "c,2") == [*rows, None]
    assert "2 columns" in refusal(server.get(f"{index}/rows/c"), 422)
    assert server.call("POST", f"{index}/lookup", {"rows": [{"name": "Ada Byron"}]})["results"][0]["key"] == ["a,b", 1]
    flat = lines(server.post(f"{index}/lookup", content="name\nAda Byron\nNobody\n", headers=CSV))
    assert [line["_Key"] for line in flat] == ['["a,b",1]', ""]


def test_a_key_may_hold_any_character(server, name):
    row = {"id": "a/b ?#%é\nc", "name": "Ada"}
    index = server.load(name, [row], key="id", columns=["name"])
    assert stored(server, index, quote(row["id"], safe="")) == [row]


def test_include_limits_what_is_stored(server, name):
    index = server.load(name, [ROWS[0] | {"salary": 1}], key="id", columns=["name"], include=["code"])
    assert stored(server, index, 1) == [ROWS[0]]


def test_pushed_names_match_by_case_and_map(server, index):
    server.call(
        "POST", f"{index}/rows", content=" ID ,Who,CODE\n3,Grace,b\n", headers=CSV, params={"map": '{"who":"name"}'}
    )
    assert stored(server, index, 3) == [{"id": "3", "name": "Grace", "code": "b"}]
    assert "'nmae'" in refusal(server.post(f"{index}/rows", json={"rows": [{"id": 4, "nmae": "Edsger"}]}), 422)


@pytest.mark.parametrize("entity", ["N/A", "#n/a", " Unknown ", "(not given)", "NULL", "?", -1, "", "E7", 0, "王"])
def test_a_placeholder_entity_joins_nothing(server, name, entity):
    rows = [{"id": key, "name": "John Smith", "who": entity} for key in (1, 2)]
    path = server.load(name, rows, key="id", columns=["name"], entity="who")
    for kind in ("lookup", "fuzzy-lookup"):
        (result,) = server.call("POST", f"{path}/{kind}", {"rows": [{"name": "John Smith"}]})["results"]
        assert result["decision"] == ("match" if entity in ("E7", 0, "王") else "review")
