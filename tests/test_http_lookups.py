"""Lookups, matching, grouping and comparing, as JSON."""

import pytest
from conftest import PEOPLE
from servers import CSV, lines, refusal

DIRTY = {"name": "Priya Natarajn", "city": "Portland"}
STRANGER = {"name": "Xu Qwfp", "city": "Ulaanbaatar"}
TWINS = [
    {"id": "a", "name": "Matthew Harris", "city": "Burlington"},
    {"id": "b", "name": "Priya Natarajan", "city": "Portland"},
    {"id": "c", "name": "MATTHEW HARRIS", "city": "Burlington"},
]


def keys(server, path, rows, **options):
    return [result["key"] for result in server.call("POST", path, {"rows": rows, **options})["results"]]


def test_a_fuzzy_lookup_has_one_result_for_each_row(server, people):
    response = server.post(f"{people}/fuzzy-lookup", json={"rows": [DIRTY, STRANGER, {}], "fresh": True})
    assert response.headers["likewise-stale"] == "false"
    assert response.json()["stale"] is False
    found, stranger, blank = response.json()["results"]
    (candidate,) = found["candidates"]
    assert (found["decision"], found["key"], candidate["key"], candidate["row"]) == ("match", 2, 2, PEOPLE[1])
    assert 0.5 < candidate["column_similarity"]["name"] < candidate["column_similarity"]["city"] == 1
    assert 0.5 < candidate["similarity"] < 1
    assert (stranger["decision"], stranger["key"]) == ("no_match", None)
    assert blank == {"decision": "no_match", "key": None, "candidates": []}


def test_no_rows_give_no_results(server, people):
    for operation in ("lookup", "fuzzy-lookup"):
        assert keys(server, f"{people}/{operation}", []) == []
        assert lines(server.post(f"{people}/{operation}", content="name,city\n", headers=CSV)) == []
    assert server.call("POST", "/v1/group", {"columns": ["name"], "rows": []}) == {"groups": 0, "results": []}
    assert lines(server.post("/v1/group?columns=name", content="name\n", headers=CSV)) == []
    assert server.call("POST", "/v1/compare", {"pairs": []}) == {"results": []}


def test_a_large_request_answers_like_small_ones(server, people):
    rows = [DIRTY | {"note": "x" * 200}, STRANGER, {"name": "Zoe Muller"}]
    rows[2]["city"] = None
    small = server.call("POST", f"{people}/fuzzy-lookup", {"rows": rows, "limit": 2})["results"]
    assert server.call("POST", f"{people}/fuzzy-lookup", {"rows": rows * 4000, "limit": 2})["results"] == small * 4000


def test_an_exact_lookup_uses_any_stored_column(server, people):
    rows = [{"email": email} for email in (" john@example.com", "family@example.com", "JOHN@example.com", "x")]
    results = server.call("POST", f"{people}/lookup?limit=5", {"rows": rows, "on": ["Email"]})["results"]
    assert [result["decision"] for result in results] == ["match", "review", "review", "no_match"]
    assert sorted(candidate["key"] for candidate in results[1]["candidates"]) == [3, 4]
    assert keys(server, f"{people}/lookup", rows, on=["email"], ignore_case=True) == [1, None, 1, None]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({" NAME ": "Priya Natarajan", "City": "Portland"}, {}),
        ({"who": "Priya Natarajan", "name": "John Sward", "city": "Portland"}, {"map": {"Who": "NAME"}}),
        ({"name": "Portland", "city": "Priya Natarajan"}, {"map": {"name": "city", "city": "name"}}),
        ({"name": "Priya Natarajan", "city": "Portland", "invoice": 7}, {}),
        ({"name": "Priya Natarajan", "id": 7}, {}),
        ({"name": "Priya Natarajan", "city": None, "invoice": 7}, {}),
        ({"name": "Priya Natarajan", "invoice": 7}, {"on": ["name"]}),
    ],
)
def test_input_columns_find_the_reference_columns(server, people, row, options):
    assert keys(server, f"{people}/fuzzy-lookup", [row], **options) == [2]


@pytest.mark.parametrize(
    ("body", "causes"),
    [
        ({"rows": [{"nmae": "Priya", "city": "Portland"}]}, ["'name'", "'nmae'"]),
        ({"rows": [DIRTY, {"Name": "Priya", "city": "Portland"}]}, ["'name'", "'Name'"]),
        ({"rows": [{"NAME": "a", "Name": "b", "city": "c"}]}, ["'NAME'", "'Name'"]),
        ({"rows": [DIRTY], "map": {"who": "name"}}, ["'name'"]),
        ({"rows": [DIRTY], "map": {"name": "nmae"}}, ["'nmae'", "city"]),
        ({"rows": [DIRTY], "map": {"name": ["name", "city"], "town": "city"}}, ["only some"]),
        ({"rows": [DIRTY], "on": ["email"]}, ["'email'", "name, city"]),
        ({"rows": [DIRTY], "limt": 2}, ["'limt'", "limit"]),
        ({"rows": [DIRTY], "limit": 0}, ["'limit'"]),
        ({"rows": [DIRTY], "accept": {"confidence": 90}}, ["accept.confidence"]),
        ({"rows": [DIRTY], "only": ["match"]}, ["text/csv"]),
        ({"rows": [DIRTY, 7]}, ["list of objects", "[1]"]),
        ({"row": DIRTY}, ["'rows'", "'row'"]),
        ([DIRTY], ["JSON object"]),
    ],
)
def test_bad_input_is_refused_by_its_cause(server, people, body, causes):
    detail = refusal(server.post(f"{people}/fuzzy-lookup", json=body), 422)
    assert all(cause in detail for cause in causes), detail


def test_an_option_is_given_once(server, people):
    assert "twice" in refusal(server.post(f"{people}/lookup?limit=2", json={"rows": [], "limit": 3}), 422)


def test_match_answers_like_an_index_and_saves_nothing(server, people):
    before = server.call("GET", "/v1/indexes")
    body = {"columns": ["name", "city"], "reference": PEOPLE, "rows": [DIRTY, STRANGER], "limit": 2}
    indexed = server.call("POST", f"{people}/fuzzy-lookup", {"rows": body["rows"], "limit": 2})
    assert server.call("POST", "/v1/match", body | {"key": "id"}) == indexed
    assert keys(server, "/v1/match", **body | {"reference": PEOPLE[::-1]}) == [3, None]
    assert "reference" in refusal(server.post("/v1/match", json=body | {"key": "email"}), 422)
    assert server.call("GET", "/v1/indexes") == before


def test_match_takes_two_files_of_a_form(server):
    files = {
        "reference": ("r.csv", "id;name\n7;Priya Natarajan\n8;John Sward\n"),
        "rows": ("i.csv", "Name\nJohn Sward\n"),
    }
    (line,) = lines(server.post("/v1/match?key=id", files=files, data={"columns": "name"}))
    assert (line["Name"], line["_Key"]) == ("John Sward", "8")
    del files["rows"]
    assert "'rows'" in refusal(server.post("/v1/match?columns=name", files=files), 422)
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    assert "cut off" in refusal(server.post("/v1/match?columns=name", content="--b\r\n", headers=form), 400)


def test_group(server):
    answer = server.call("POST", "/v1/group", {"key": "id", "columns": ["name", "city"], "rows": TWINS})
    first, other, twin = answer["results"]
    assert answer["groups"] == 2
    assert other == {
        "key_in": "b",
        "key_out": "b",
        "score": 1,
        "confidence": 1,
        "clean": {"name": "Priya Natarajan", "city": "Portland"},
    }
    assert (first["key_in"], twin["key_in"]) == ("a", "c")
    assert first["key_out"] == twin["key_out"]
    assert {"id": first["key_out"], **twin["clean"]} in TWINS
    numbered = server.call("POST", "/v1/group", {"columns": ["name"], "rows": TWINS, "min_similarity": 0.8})
    assert [result["key_in"] for result in numbered["results"]] == [1, 2, 3]


@pytest.mark.parametrize(("change", "cause"), [({"key": "city"}, "3"), ({"columns": ["nmae"]}, "'nmae'")])
def test_group_refuses_bad_keys_and_columns(server, change, cause):
    assert cause in refusal(server.post("/v1/group", json={"columns": ["name"], "rows": TWINS} | change), 422)


def test_compare(server):
    pairs = [["MARTHA", "MARHTA"], ["a", None], [12, "12"]]
    assert server.call("POST", "/v1/compare", {"pairs": pairs, "scorer": "jaro_winkler"}) == {
        "results": [0.9611, None, 1]
    }
    assert "two values" in refusal(server.post("/v1/compare", json={"pairs": [["a"]]}), 422)
