"""Each step's rules, and a run's options."""

import io
import json
import random
import re
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import CSV, ROOT, likewise, lines, refusal, serve

from likewise.formats.media import PARQUET, XLSX


@pytest.fixture
def define(server, name):
    def put(*steps):
        server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
        return f"/v1/pipelines/{name}/run"

    return put


@pytest.fixture
def run(server, define):
    return lambda rows, *steps, **options: server.call("POST", define(*steps), {"rows": rows, **options})["results"]


def brief(results):
    return [(result["outcome"], result["step"], result["key"], result["duplicate_of"]) for result in results]


def test_the_json_answer(server, people, define):
    path = define(
        {"validate": {"columns": {"name": {"required": True, "severity": "warn"}}}},
        {"dedupe": {"on": ["Email"]}},
        {"lookup": {"index": "people", "on": ["email"], "limit": 2}},
    )
    emails = ["john@example.com", "family@example.com", " john@example.com", "", "", "family@example.com"]
    answer = server.call("POST", path, {"rows": [{"email": email, "name": email[:1]} for email in emails]})
    assert answer["steps"] == [
        {"step": "validate", "in": 6, "out": 6},
        {"step": "dedupe", "in": 6, "out": 4},
        {"step": "lookup", "in": 4, "out": 2},
    ]
    assert brief(answer["results"]) == [
        ("match", 2, 1, None),
        ("review", 2, None, None),
        ("duplicate", 1, 1, 0),
        *[("new", None, None, None)] * 2,
        ("duplicate", 1, None, 1),
    ]
    assert [[each["key"] for each in result["candidates"]] for result in answer["results"][:3]] == [[1], [3, 4], []]
    assert answer["results"][3] == dict.fromkeys(["step", "key", "duplicate_of", "checksum"]) | {
        "outcome": "new",
        "candidates": [],
        "reasons": [{"column": "name", "rule": "required", "severity": "warn"}],
    }
    assert server.call("POST", path, {"rows": []})["results"] == []
    assert server.post(path, content="name,email\n", headers=CSV).text == (
        "name,email,_Outcome,_Step,_Key,_DuplicateOf,_Similarity,_Confidence,_Reasons,_Checksum,name_clean,"
        "match_id,match_name,match_city,match_email\n"
    )


@pytest.mark.parametrize(
    ("on_review", "expected"),
    [("stop", ("review", 0, None)), ("accept", ("match", 0, 3)), ("continue", ("match", 1, 4))],
)
def test_on_review(people, run, on_review, expected):
    steps = (
        {"lookup": {"index": "people", "on": ["email"], "on_review": on_review}},
        {"fuzzy_lookup": {"index": "people"}},
    )
    assert brief(run([{"email": "family@example.com", "name": "Zoe Muller", "city": "Köln"}], *steps)) == [
        (*expected, None)
    ]


CASES = [
    (
        {"type": "integer"},
        {"007": "007", " -5 ": "-5", "12.0": "12", "1.5": "type", "1e3": "type", "-": "type", "": ""},
    ),
    ({"type": "integer", "max": 2**63 - 1}, {str(2**63 - 1): str(2**63 - 1), str(2**63): "max", "9" * 400: "max"}),
    ({"min": 0.1, "max": 0.3}, {"0.1": "0.1", ".3": ".3", "0.30000000000000001": "max", "-1": "min", "1,5": "type"}),
    ({"type": "decimal", "format": "1.234,5"}, {"1.234,5": "1234.5", "-7,25": "-7.25", "1.5": "type", "1,2,3": "type"}),
    ({"type": "integer", "format": "1 234,5"}, {"1\u00a0200": "1200", "1 20": "type", "3,5": "type"}),
    ({"type": "date"}, {"2024-02-29": "2024-02-29", "2023-02-29": "type", "01/02/2024": "type", "20240102": "type"}),
    (
        {"type": "date", "format": "%d %b %Y", "max": "2024-01-31", "default": "1900-01-01"},
        {"31 jan 2024": "2024-01-31", "1 Feb 2024": "max", "2024-01-05": "type", " ": "1900-01-01"},
    ),
    ({"type": "date", "format": "%d.%m.%Y %H:%M"}, {"1.2.2024 09:30": "2024-02-01T09:30:00"}),
    ({"type": "text", "min": 2, "max": 3}, {"éé": "éé", "a": "min", "abcd": "max"}),
    ({"pattern": "a|b+", "required": True}, {"bb": "bb", "ab": "pattern", "a\nb": "pattern", "\u3000": "required"}),
    ({"required": True, "default": 0, "type": "integer"}, {"": "0"}),
]


@pytest.mark.parametrize(("rules", "expected"), CASES, ids=[str(rules) for rules, _ in CASES])
def test_a_value_is_cleaned_or_fails_its_rule(server, define, rules, expected):
    path, rows = define({"validate": {"columns": {"v": rules}}}), [{"v": value} for value in expected]
    found = lines(server.post(path, json={"rows": rows, "raw": True}, headers={"Accept": "text/csv"}))
    assert {line["v"]: line["_Reasons"].removeprefix("v: ") or line["v_clean"] for line in found} == expected
    assert [line["_Outcome"] == "invalid" for line in found] == [bool(line["_Reasons"]) for line in found]


def plain_checksum(values):
    value = 0xCBF29CE484222325
    for byte in b"".join(text.strip().encode() + b"\xff" for text in values):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def test_the_checks_equal_their_plain_twins(run):
    draw = random.Random(1)
    pieces = ["", " ", "\u00a0", "0", "1", "25", "-", "+", ".", "é"]
    rows = [{name: "".join(draw.choices(pieces, k=3)) for name in "ab"} for _ in range(12_000)]
    rules = {"a": {"type": "decimal", "min": -1, "max": 25.1}, "b": {"type": "integer"}}
    seen = set()
    results = run(rows, {"validate": {"columns": rules, "unique": ["a", "b"], "checksum": ["b", "a"]}})
    for row, result in zip(rows, results, strict=True):
        a, b = pair = row["a"].strip(), re.sub(r"^([+-]?\d+)\.0*$", r"\1", row["b"].strip())
        a_is, b_is = (re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", text) for text in pair)
        failed = {
            ("a", "type"): a and not a_is,
            ("a", "min"): a_is and Decimal(a) < -1,
            ("a", "max"): a_is and Decimal(a) > Decimal("25.1"),
            ("b", "type"): b and (not b_is or Decimal(b) % 1),
            ("a, b", "unique"): a and b and pair in seen,
        }
        seen.add(pair)
        assert [(each["column"], each["rule"]) for each in result["reasons"]] == [
            rule for rule in failed if failed[rule]
        ]
        assert result["checksum"] == plain_checksum([b, a])


def test_later_steps_see_clean_values_and_only_unsettled_rows(server, name, define):
    server.load(name, [{"code": "A", "day": "2024-02-01"}, {"code": "B", "day": "2024-02-02"}], columns=["code"])
    path = define(
        {"lookup": {"index": name}},
        {"validate": {"columns": {"Day": {"type": "date", "format": "%d/%m/%Y"}}, "checksum": ["code"]}},
        {"lookup": {"index": name, "on": ["day"]}},
    )
    found = lines(server.post(path, content="code,DAY\nA,never\nX,02/02/2024\nY,never\n", headers=CSV))
    assert [(line["_Outcome"], line["_Key"], line["Day_clean"], len(line["_Checksum"])) for line in found] == [
        ("match", "1", "", 0),
        ("match", "2", "2024-02-02", 16),
        ("invalid", "", "never", 16),
    ]
    file = io.BytesIO()
    pq.write_table(pa.table({"code": ["X", "Y"], "day": [date(2024, 2, 1), None]}), file)
    typed = pq.read_table(
        io.BytesIO(server.post(path, content=file.getvalue(), headers={"Content-Type": PARQUET}).content)
    )
    assert typed.select(["day", "_Key", "_Step"]).to_pydict() == {
        "day": [date(2024, 2, 1), None],
        "_Key": [1, None],
        "_Step": [2, None],
    }
    assert "'day'" in refusal(server.post(path, content="code,dya\nA,1\n", headers=CSV), 422).lower()
    assert "'dya'" in refusal(server.post(path, json={"rows": [{"code": "A", "dya": 1}]}), 422)
    assert brief(server.call("POST", path, {"rows": [{"code": "X"}]})["results"]) == [("new", None, None, None)]


def test_keys_and_columns_of_several_indexes(server, people, name, define):
    server.load(name, [{"shop": "n", "no": 1, "name": "Ada"}], key=["shop", "no"], columns=["name"])
    path = define({"lookup": {"index": name}}, {"lookup": {"index": "people", "on": ["name"]}})
    body = {"rows": [{"name": "John Sward"}, {"name": "Ada"}, {"name": "Nobody"}]}
    assert [result["key"] for result in server.call("POST", path, body)["results"]] == [1, ["n", 1], None]
    found = pq.read_table(io.BytesIO(server.post(path, json=body, headers={"Accept": PARQUET}).content))
    assert found.select(["_Key", "match_no", "match_id"]).to_pydict() == {
        "_Key": ["1", '["n",1]', None],
        "match_no": [None, 1, None],
        "match_id": [1, None, None],
    }


def test_a_new_member_is_inserted_once_and_only_if_it_can_be_found(server, name, run):
    path = server.load(name, [], columns=["name"])
    steps = {"fuzzy_lookup": {"index": name}}, {"insert": {"index": name, "defaults": {"segment": "N/A"}}}
    rows = [{"name": text, "note": "x"} for text in ("Ada Byron", " ada byron", "", "---", "Wulfric Dray")]
    expected = [
        ("inserted", 1, 1, None),
        ("duplicate", 1, 1, 0),
        *[("invalid", 1, None, None)] * 2,
        ("inserted", 1, 2, None),
    ]
    assert brief(run(rows, *steps, dry_run=True)) == [(outcome, step, None, of) for outcome, step, _, of in expected]
    assert server.call("GET", path)["rows"] == 0
    assert brief(run(rows, *steps)) == expected
    assert server.call("GET", f"{path}/rows/1") == {"_key": 1, "name": "Ada Byron", "segment": "N/A"}
    assert [result["outcome"] for result in run(rows, *steps)] == ["match", "match", "invalid", "invalid", "match"]
    assert server.call("GET", path)["rows"] == 2


def test_blanks_do_not_make_new_rows_one(server, name, run):
    server.load(name, [], columns=["name", "city"], include=["email"])
    insert = {"index": name, "columns": ["name", "city", "email"]}
    steps = {"lookup": {"index": name, "on": ["email"]}}, {"fuzzy_lookup": {"index": name}}, {"insert": insert}
    people = [("", "a@x"), ("", "b@x"), ("Ada", "c@x"), ("Ada", "d@x"), ("Alan", "d@x"), ("Bo", ""), ("Bo", "")]
    results = run([{"name": text, "email": email} for text, email in people], *steps)
    assert [result["key"] for result in results] == [1, 2, 3, 4, 4, 5, 5]


def test_the_first_load_into_an_empty_index(server, name, run):
    server.call("PUT", f"/v1/indexes/{name}", {"columns": ["name"]})
    steps = {"lookup": {"index": name, "on": ["email"]}}, {"insert": {"index": name, "columns": ["name", "email"]}}
    for outcome in ("inserted", "match"):
        assert [result["outcome"] for result in run([{"name": "Ada", "email": "a@x"}], *steps)] == [outcome]


def test_a_repeated_run_does_not_insert_the_other_spellings(server, name, run):
    path = server.load(name, [], columns=["email"])
    steps = {"lookup": {"index": name}}, {"dedupe": {"on": ["phone"]}}, {"insert": {"index": name}}
    rows = [{"email": email, "phone": 1} for email in ("a@x", "b@x", "c@x")]
    assert [result["key"] for result in run(rows, *steps)] == [1, 1, 1]
    assert brief(run(rows, *steps)) == [("match", 0, 1, None), ("duplicate", 2, 1, 0), ("duplicate", 1, 1, 1)]
    assert server.call("GET", path)["rows"] == 1


def test_a_row_that_is_there_is_not_inserted_although_a_lookup_passes_it_on(server, name, run):
    server.load(name, [{"name": "Ada"}, {"name": "Ada"}], columns=["name"])
    steps = {"lookup": {"index": name, "on_review": "continue"}}, {"insert": {"index": name}}
    twin, other_case = run([{"name": "Ada"}, {"name": "ADA"}], *steps)
    assert (twin["outcome"], len(twin["candidates"]), other_case["outcome"]) == ("review", 1, "inserted")


def test_an_insert_takes_the_rows_key_and_never_replaces(server, name, run):
    path = server.load(name, [{"id": 1, "name": "Ada"}], key="id", columns=["name"])
    rows = [{"id": key, "name": text} for key, text in ((1, "Alan"), (2, "Grace"), (2.0, "Edsger"), (None, "Barbara"))]
    for dry_run in (True, False):
        results = run(rows, {"lookup": {"index": name}}, {"insert": {"index": name}}, dry_run=dry_run)
        assert [result["key"] or result["reasons"][0]["rule"] for result in results] == [
            "unique",
            2,
            "unique",
            "required",
        ]
    assert server.call("GET", f"{path}/rows/1")["name"] == "Ada"


def test_what_spoils_the_answer_is_refused_before_an_insert(server, name, define):
    index = server.load(name, [], columns=["name"])
    path = define({"lookup": {"index": name}}, {"insert": {"index": name}})
    assert "clashes" in refusal(server.post(path, content="name,_Step\nAda,1\n", headers=CSV), 422)
    assert "xlsx" in refusal(
        server.post(path, content=f"name,a\nAda,{'x' * 40_000}", headers=CSV | {"Accept": XLSX}), 422
    )
    assert "'only'" in refusal(server.post(path, json={"rows": [{"name": "Ada"}], "only": ["new"]}), 422)
    assert server.call("GET", index)["rows"] == 0


def test_the_surviving_values_are_inserted(server, name, run):
    path = server.load(name, [], columns=["name"])
    group = {"columns": ["name"], "survive": {"phone": {"newest": "changed"}}}
    steps = [{"lookup": {"index": name}}, {"group": group}, {"insert": {"index": name, "columns": ["name", "phone"]}}]
    run([{"name": "Ada Byron", "phone": phone, "changed": day} for phone, day in ("a1", "b3", "c2")], *steps)
    assert server.call("GET", f"{path}/rows/1")["phone"] == "b"
    group["survive"] = {"Name": "longest"}
    assert "repeated run" in refusal(server.put(f"/v1/pipelines/{name}", json={"steps": steps}), 422)


def test_decisions_hold_in_a_pipeline(server, name, run):
    path = server.load(name, [{"name": "Elizabeth Okonkwo"}], columns=["name"])
    server.call("POST", f"{path}/decisions", {"decisions": [{"row": {"name": "Mrs X"}, "is": 1}]})
    assert brief(run([{"name": "Mrs X"}], {"fuzzy_lookup": {"index": name}})) == [("match", 0, 1, None)]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([], "'steps'"),
        ([{"lokup": {}}], "exactly one of: validate, lookup"),
        ([{"lookup": {"index": "nowhere"}}], "Step 0 (lookup): There is no index 'nowhere'"),
        ([{"lookup": {"index": "people", "on": ["nmae"]}}], "'nmae'"),
        ([{"lookup": {"index": "people", "accept": {}}}], "steps.0.lookup.accept"),
        ([{"fuzzy_lookup": {"index": "people", "on": ["email"]}}], "'email'"),
        ([{"insert": {"index": "people"}}], "earlier lookup"),
        ([{"lookup": {"index": "people", "on": ["email"]}}, {"insert": {"index": "people"}}], "earlier lookup"),
        ([{"reject": {"reason": "x"}}, {"dedupe": {"on": ["a"]}}], "must be the last"),
        ([{"validate": {"columns": {"a": {"pattern": "a)(b"}}}}], "RE2"),
        ([{"validate": {"columns": {"a": {"pattern": r"\Qa"}}}}], "RE2"),
        ([{"validate": {"columns": {"a": {"type": "date", "format": "dd/MM/yyyy"}}}}], "%d/%m/%Y"),
        ([{"validate": {"columns": {"a": {"type": "date", "min": 5}}}}], "2024-01-31"),
        ([{"validate": {"columns": {"a": {"type": "integer", "default": "x"}}}}], "no integer"),
    ],
)
def test_put_checks_the_steps(server, people, name, steps, cause):
    assert cause in refusal(server.put(f"/v1/pipelines/{name}", json={"steps": steps}), 422)
    refusal(server.get(f"/v1/pipelines/{name}"), 404)


def test_pipelines_are_stored_and_run_from_the_command_line(tmp_path):
    steps = [{"lookup": {"index": "shops"}}, {"insert": {"index": "shops"}}]
    (tmp_path / "in.csv").write_text("Sales of May\nCode;n\nS1;1\nS2;2\n")
    command = ["run", "shops.json", "in.csv", "--data-dir", "data"]
    with serve(tmp_path) as server:
        server.load("shops", [{"code": "S1"}], columns=["code"])
        (tmp_path / "shops.json").write_text(json.dumps(server.call("PUT", "/v1/pipelines/shops", {"steps": steps})))
        assert "Another Likewise" in likewise(*command, cwd=tmp_path).stderr
    assert lines(likewise(*command, "--dry-run", "--only", "inserted", cwd=tmp_path).stdout)[0]["Code"] == "S2"
    assert likewise(*command, "-o", "out.parquet", cwd=tmp_path).stderr.splitlines() == [
        "Step 0 (lookup): 2 in, 1 out",
        "Step 1 (insert): 1 in, 0 out",
        "2 rows: 1 match, 0 review, 0 new, 0 duplicate, 1 inserted, 0 invalid",
    ]
    assert pq.read_table(tmp_path / "out.parquet")["_Key"].to_pylist() == [1, 2]
    with serve(tmp_path) as server:
        assert server.call("GET", "/v1/pipelines") == {"pipelines": [{"name": "shops", "steps": steps}]}
        assert server.call("POST", "/v1/pipelines/shops/run", {"rows": [{"code": "S2"}]})["results"][0]["key"] == 2
        server.call("DELETE", "/v1/indexes/shops")
        assert "no index" in refusal(server.post("/v1/pipelines/shops/run", json={"rows": []}), 422)
        server.call("DELETE", "/v1/pipelines/shops")
        refusal(server.post("/v1/pipelines/shops/run", json={"rows": []}), 404)


def test_the_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.pipelines", "--checked", "2000", "--rows", "500", "--reference", "500"]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert 0 < int(re.search(r"find (\d+) invalid", output)[1]) < 100
    plain, piped = map(float, re.findall(r"([\d.]+)% matched", output))
    assert piped >= plain > 40
    assert output.count("in and out") == 6


def test_spellings_that_the_lookup_takes_for_equal_are_inserted_once(server, name, run):
    server.load(name, [], columns=["name"])
    rows = [{"name": text} for text in ("Zoë Müller", "ZOE  MULLER.", "Ada Byron")]
    steps = {"fuzzy_lookup": {"index": name}}, {"insert": {"index": name}}
    assert brief(run(rows, *steps)) == [("inserted", 1, 1, None), ("duplicate", 1, 1, 0), ("inserted", 1, 2, None)]
    assert brief(run(rows, *steps)) == [("match", 0, key, None) for key in (1, 1, 2)]


def test_a_row_with_a_bad_key_does_not_keep_its_equal_from_being_inserted(server, name, run):
    server.load(name, [{"id": 1, "name": "Al"}], key="id", columns=["name"])
    rows = [{"id": key, "name": "Bo"} for key in (1, None, 2)]
    results = run(rows, {"lookup": {"index": name}}, {"insert": {"index": name}})
    assert brief(results) == [("duplicate", 1, 2, 2), ("duplicate", 1, 2, 2), ("inserted", 1, 2, None)]


@pytest.mark.parametrize(
    ("verdict", "columns"), [({"none": True}, ["name", "firm"]), ({"is_not": [1]}, ["name", "city", "firm"])]
)
def test_a_rejection_does_not_make_every_run_insert_again(server, name, run, verdict, columns):
    entity = {"entity": "firm"} if "is_not" in verdict else {}
    row = {"name": "Ada Byron", "city": "Londres", "firm": "a"}
    path = server.load(name, [row | {"city": "London"}], columns=["name", "city"], **entity)
    server.call("POST", f"{path}/decisions", {"decisions": [{"row": row, **verdict}]})
    steps = {"fuzzy_lookup": {"index": name}}, {"insert": {"index": name, "columns": columns}}
    (first,), (second,) = run([row], *steps), run([row], *steps)
    assert (first["outcome"], second["outcome"], second["candidates"][0]["key"]) == ("inserted", "review", 2)


def test_an_integer_with_a_point_is_the_integer(people, run):
    checks = {"validate": {"unique": ["id"], "checksum": ["id"], "columns": {"id": {"type": "integer"}}}}
    rows = [{"id": text} for text in ("1.0", "1", "2.00", "2.50")]
    results = run(rows, checks, {"lookup": {"index": "people", "on": ["id"]}})
    assert [result["key"] for result in results] == [1, None, 2, None]
    assert results[0]["checksum"] == results[1]["checksum"]


def test_the_command_needs_the_data_directory_only_for_indexes(server, tmp_path):
    (tmp_path / "in.csv").write_text("name\nAda\nAda\n")
    (tmp_path / "alone.json").write_text(json.dumps({"steps": [{"dedupe": {"on": ["name"]}}]}))
    (tmp_path / "joined.json").write_text(json.dumps({"steps": [{"lookup": {"index": "people"}}]}))
    alone = likewise("run", "alone.json", "in.csv", "--data-dir", server.data_dir, cwd=tmp_path)
    assert [line["_Outcome"] for line in lines(alone.stdout)] == ["new", "duplicate"]
    joined = likewise("run", "joined.json", "in.csv", "--data-dir", "misspelt", cwd=tmp_path)
    assert ("no indexes in misspelt" in joined.stderr, (tmp_path / "misspelt").exists()) == (True, False)


@pytest.mark.parametrize("order", ["ldi", "dli", "dl", "gli"])
def test_no_step_gives_a_row_a_key_that_was_rejected_for_it(server, name, run, order):
    index = server.load(name, [], columns=["name"])
    steps = {"l": {"lookup": {"index": name}}, "i": {"insert": {"index": name}}}
    steps |= {"d": {"dedupe": {"on": ["phone"]}}, "g": {"group": {"columns": ["phone"]}}}
    rows = [{"name": text, "phone": "555 0111"} for text in ("Robert Hale", "Robert Hale Jr.", "Robert Hale Jr.")]
    run(rows[:1] if order == "gli" else rows, *(steps[each] for each in "ldi"))
    server.call("POST", f"{index}/decisions", {"decisions": [{"row": rows[1], "is_not": [1]}]})
    junior = 2 if "i" in order else None
    for _ in range(2):
        keys = [result["key"] for result in run(rows, *(steps[each] for each in order))]
        assert 1 not in keys[1:] and (order == "gli" or keys == [1, junior, junior])


def test_a_duplicate_gets_the_key_that_was_chosen_for_it(server, name, run):
    index = server.load(name, [{"name": "Ada"}, {"name": "Bo"}], columns=["name"])
    server.call("POST", f"{index}/decisions", {"decisions": [{"row": {"name": "Robert"}, "is": 2}]})
    rows = [{"name": text, "phone": 1} for text in ("Ada", "Robert", "A.")]
    assert [each["key"] for each in run(rows, {"dedupe": {"on": ["phone"]}}, {"lookup": {"index": name}})] == [1, 2, 1]


def test_a_repeated_run_gives_a_doubtful_duplicate_the_same_key(server, name, run):
    server.load(name, [], columns=["name"])
    doubting = {"index": name, "accept": {"similarity": 1, "confidence": 0}, "review": {"confidence": 0}}
    steps = {"fuzzy_lookup": doubting}, {"dedupe": {"on": ["phone"]}}, {"insert": {"index": name}}
    rows = [{"name": text, "phone": 1} for text in ("Robert Tanner", "Robert Taner")]
    assert [result["key"] for result in run(rows, *steps)] == [1, 1]
    assert brief(run(rows, *steps)) == [("match", 0, 1, None), ("duplicate", 2, 1, 0)]


def test_an_insert_writes_the_checksum_and_clean_values_and_refuses_a_name_that_nothing_has(server, name, define):
    index = server.load(name, [], columns=["name"])
    checks = {"validate": {"checksum": ["name"], "columns": {"day": {"type": "date", "format": "%d/%m/%Y"}}}}
    lookup, mapping = {"lookup": {"index": name}}, {"_Checksum": "hash", "day_clean": "since"}
    path = define(checks, lookup, {"insert": {"index": name, "map": mapping}})
    server.call("POST", path, {"rows": [{"name": "Ada", "day": "01/02/2024"}]})
    lines(server.post(path, content="name,day\nBo,01/02/2024\n", headers=CSV))
    for key, text in enumerate(("Ada", "Bo"), 1):
        stored = {"_key": key, "name": text, "hash": plain_checksum([text]), "since": "2024-02-01"}
        assert server.call("GET", f"{index}/rows/{key}") == stored
    for unknown in ("_Checksum", "chekcsum"):
        path = define(lookup, {"insert": {"index": name, "map": {unknown: "hash"}}})
        assert unknown in refusal(server.post(path, json={"rows": [{"name": "Cy"}]}), 422)
    assert server.call("GET", index)["rows"] == 2


def test_a_repeated_run_gives_an_inserted_row_its_key_although_another_is_now_its_rival(server, name, run):
    server.load(name, [], columns=["name", "city"])
    doubting = {"index": name, "accept": {"confidence": 0.99}, "review": {"confidence": 0}}
    steps = {"fuzzy_lookup": doubting}, {"insert": {"index": name}}
    rows = [{"name": "Robert Tanner", "city": city} for city in ("York", None, None)]
    assert [result["key"] for result in run(rows, *steps)] == [1, 2, 2]
    assert run(rows[1:], steps[0])[0]["outcome"] == "review"
    again = run(rows[1:], *steps)
    assert [(each["outcome"], each["key"], each["candidates"][0]["key"]) for each in again] == [("match", 2, 2)] * 2


@pytest.mark.parametrize("renamed", [{}, {"weight": "mass"}])
def test_a_value_is_read_by_its_format_only_once(server, name, run, renamed):
    server.load(f"{name}-weights", [{"id": 1, "kg": "1.234"}, {"id": 2, "kg": "1234"}], key="id", columns=["kg"])
    rules = {"weight": {"type": "decimal", "format": "1.234,5"}, "day": {"type": "date", "format": "%d.%m.%Y"}}
    inner = [
        {"validate": {"columns": {renamed.get(column, column): own for column, own in rules.items()}}},
        {"lookup": {"index": f"{name}-weights", "on": ["kg"], "map": {renamed.get("weight", "weight"): "kg"}}},
    ]
    server.call("PUT", f"/v1/pipelines/{name}-inner", {"steps": inner})
    twice = [{"validate": {"columns": rules}}] * 2
    attach = {"attach": {"pipeline": f"{name}-inner", "map": renamed, "as": "key"}}
    found = run([{"weight": weight, "day": "03.02.2024"} for weight in ("1,234", "1.234")], *twice, attach)
    assert [result["columns"]["key"] for result in found] == [1, 2]
