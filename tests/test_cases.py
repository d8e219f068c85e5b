"""Small tables with model-labelled answers, each standing for a kind of mistake that matchers make."""

import json
from pathlib import Path

import pytest
from padding import padding

CASES = [
    case for path in sorted(Path(__file__).with_name("cases").glob("*.json")) for case in json.loads(path.read_bytes())
]
PADDED = [
    case for case in json.loads((Path(__file__).parent / "cases" / "values.json").read_bytes()) if "queries" in case
]


def each_of(chosen):
    return pytest.mark.parametrize("case", chosen, ids=[case["name"] for case in chosen])


def cases(*operations):
    return each_of([case for case in CASES if case["operation"] in operations])


@cases("lookup", "fuzzy-lookup")
def test_lookup(server, name, case):
    path = server.load(name, case["reference"], key="id", columns=case["columns"])
    body = {"rows": [query["row"] for query in case["queries"]], **case.get("options", {})}
    for query, result in zip(
        case["queries"], server.call("POST", f"{path}/{case['operation']}", body)["results"], strict=True
    ):
        seen = {
            "row": query["row"],
            "match": result["key"],
            "top": result["candidates"][0]["key"] if result["candidates"] else None,
            "review": result["decision"] == "review",
            "not_match": result["decision"] != "match",
            "no_match": result["decision"] == "no_match",
        }
        assert {what: seen[what] for what in query} == query, case["why"]


@each_of(PADDED)
def test_lookup_among_unrelated_rows(server, name, case):
    test_lookup(server, name, case | {"reference": case["reference"] + padding(case, 2000)})


@cases("group")
def test_group(server, case):
    answers = []
    for rows in (case["rows"], case["rows"][::-1]):
        body = {"key": "id", "columns": case["columns"], "rows": rows, **case.get("options", {})}
        answers.append(
            {result["key_in"]: result["key_out"] for result in server.call("POST", "/v1/group", body)["results"]}
        )
    group = answers[0]
    assert answers[1] == group
    assert [keys for keys in case["together"] if len({group[key] for key in keys}) > 1] == [], case["why"]
    assert [keys for keys in case["apart"] if len({group[key] for key in keys}) < len(keys)] == [], case["why"]
