"""`derive`, `attach` and `merge` on pushed rows."""

import json
from datetime import date

import polars as pl
import pytest
from databases import Session
from servers import CSV, lines, refusal, serve
from warehouses import VALID, connections

import likewise


def define(server, name, *steps, **fields):
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps, **fields})
    return f"/v1/pipelines/{name}/run"


def run(server, path, rows, **options):
    return server.call("POST", path, {"rows": rows, **options})["results"]


def outcomes(results):
    return [(result["outcome"], result["key"]) for result in results]


def rows_of(server, name):
    count = server.call("GET", f"/v1/indexes/{name}")["rows"]
    return [server.call("GET", f"/v1/indexes/{name}/rows/{key + 1}") for key in range(count)]


@pytest.mark.parametrize(
    ("operation", "rows", "values"),
    [
        ({"join": ["a", "b"]}, [(" Ada ", "Byron"), ("", "Byron"), (None, " ")], ["Ada Byron", "Byron", None]),
        ({"join": ["a", "b"], "separator": "-"}, [(1, "x")], ["1-x"]),
        ({"first_of": ["a", "b"]}, [(" ", 2), ("x", 2)], [2, "x"]),
        ({"value": None}, [(1, 2)], [None]),
        ({"as_of": True}, [(1, 2)], ["2024-02-29T09:00:00Z"]),
        ({"upper": "a"}, [("zoë", 0)], ["ZOË"]),
        ({"extract": "a", "pattern": r"@(\w+)"}, [("a@b.c", 0), ("a", 0)], ["b", None]),
        ({"extract": "a", "pattern": r"\d+"}, [("no. 12, 3", 0)], ["12"]),
        ({"recode": "a", "values": {"M": "male", "": 0}}, [("M", 0), ("x", 0), (None, 0)], ["male", "x", 0]),
        ({"date": "a"}, [("2024-01-31T23:30:00-08:00", 0), ("", 0)], ["2024-01-31", None]),
        ({"date_key": "a", "format": "%d.%m.%Y"}, [("1.2.2024", 0)], [20240201]),
        ({"years_since": "a"}, [("2000-02-29", 0), ("2000-03-01 10:00", 0)], [24, 23]),
        ({"multiply": ["a", "b", 0.1]}, [("3", 19.99), (None, 1)], [5.997, None]),
        ({"multiply": ["a", "b"]}, [("1.5E-3", "2e3")], [3]),
        ({"divide": ["a", "b"], "round": 2}, [(1, 8)], [0.13]),
        ({"subtract": ["a", "b"]}, [(10**20 + 1, 1)], [10**20]),
    ],
)
def test_operations(server, name, operation, rows, values):
    path = define(server, name, {"derive": {"x": operation, "y": {"column": "X"}}})
    results = run(server, path, [{"a": a, "b": b} for a, b in rows], as_of="2024-02-29T10:00+01:00")
    assert [(each["outcome"], each["columns"]) for each in results] == [("new", {"x": v, "y": v}) for v in values]


def test_a_value_that_cannot_be_derived_makes_its_row_invalid(server, name):
    path = define(server, name, {"derive": {"day": {"date": "at"}, "each": {"divide": ["sum", "n"]}}})
    text = "at,sum,n\n31/01/2024,1,1\n2024-01-31,1,0\n2024-01-31,10,4\n"
    found = lines(server.post(path, content=text, headers=CSV))
    assert [(line["_Reasons"], line["each"]) for line in found] == [
        ("at: type", "1"),
        ("sum, n: type", ""),
        ("", "2.5"),
    ]
    assert "'n'" in refusal(server.post(path, content="at,sum\n2024-01-31,1\n", headers=CSV), 422)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"derive": {"x": {"sql": "1"}}}, "derive"),
        ({"derive": {"x": {"date": "a", "upper": "a"}}}, "exactly one of"),
        ({"derive": {"x": {"upper": "a", "round": 1}}}, "`round` goes only with"),
        ({"derive": {"x": {"extract": "a", "pattern": "("}}}, "RE2"),
        ({"derive": {"_key": {"value": 1}}}, "already"),
        ({"attach": {"pipeline": "nowhere", "as": "k"}}, "no pipeline 'nowhere'"),
        ({"merge": {"index": "people", "on": ["name"], "history": ["city"]}}, "need `valid`"),
        ({"merge": {"index": "people", "on": ["name"], "overwrite": ["NAME"]}}, "twice"),
        ({"merge": {"index": "people", "on": ["name"]}}, "must be generated"),
        ({"merge": {"index": "people", "on": ["id"], "history": ["city"], "valid": VALID}}, "a key of its own"),
    ],
)
def test_steps_are_checked_when_they_are_defined(server, people, name, step, cause):
    assert cause in refusal(server.put(f"/v1/pipelines/{name}", json={"steps": [step]}), 422)


def test_joins_of_joins_meet_a_limit(server, name):
    path = define(server, name, *[{"derive": {"a": {"join": ["a"] * 100}}}] * 6)
    assert "cell_bytes" in refusal(server.post(path, json={"rows": [{"a": "x"}]}), 422)


def test_attach_settles_only_the_rows_without_a_key(server, people, name):
    steps = {"validate": {"columns": {"email": {"required": True}}}}, {"lookup": {"index": "people", "on": ["email"]}}
    define(server, f"{name}-person", *steps)
    attach = {"pipeline": f"{name}-person", "map": {"from": "email"}, "as": "who", "bring": {"CITY": "town"}}
    shout = {"derive": {"loud": {"upper": "town"}}}
    rows = [{"from": text, "email": "x"} for text in ("john@example.com", "family@example.com", "x@example.com", None)]
    results = run(server, define(server, name, {"attach": attach}, shout), rows)
    assert [(each["outcome"], each["step"], each["key"]) for each in results] == [
        ("new", None, None),
        ("review", 0, None),
        *[("invalid", 0, None)] * 2,
    ]
    assert results[0]["columns"] == {"who": 1, "town": "Redmond", "loud": "REDMOND"}
    assert [each["key"] for each in results[1]["candidates"]] == [3]
    assert [[reason["rule"] for reason in each["reasons"]] for each in results[2:]] == [["attach"], ["required"]]
    define(server, name, {"attach": attach | {"otherwise": {"value": -1}}})
    with likewise.Client(str(server.base_url)) as client:
        found = client.pipeline(name).run(pl.DataFrame(rows), as_of=date(2024, 1, 1))
    assert found.select("_Outcome", "who").rows() == [("new", 1), *[("new", -1)] * 3]


def test_an_attached_key_is_never_changed_by_the_formula_guard(server, name):
    server.load(name, [{"code": "-A1"}], key="code", columns=["code"])
    define(server, f"{name}-key", {"lookup": {"index": name}})
    path = define(server, name, {"attach": {"pipeline": f"{name}-key", "as": "k", "otherwise": {"value": -1}}})
    assert "raw" in refusal(server.post(path, content="code\n-A1\n", headers=CSV), 422)
    assert lines(server.post(path, content="code\nB\n", headers=CSV))[0]["k"] == "-1"


def test_a_cycle_is_refused(server, name):
    define(server, name, {"derive": {"a": {"value": 1}}})
    path = define(server, f"{name}-b", {"attach": {"pipeline": name, "as": "k"}})
    for other in (name, f"{name}-b"):
        body = {"steps": [{"attach": {"pipeline": other, "as": "k"}}]}
        assert "cycle" in refusal(server.put(f"/v1/pipelines/{name}", json=body), 422)
    server.call("DELETE", f"/v1/pipelines/{name}")
    assert "no pipeline" in refusal(server.post(path, json={"rows": []}), 422)


def test_attached_inserts_are_one_transaction_and_see_each_other(server, name):
    people, shops = f"{name}-people", f"{name}-shops"
    for index in (people, shops):
        server.load(index, [], columns=["name"])
        define(server, index, {"lookup": {"index": index}}, {"insert": {"index": index}})
    roles = {"buyer": people, "payer": people, "shop": shops}
    steps = [{"attach": {"pipeline": own, "map": {role: "name"}, "as": f"{role}_sk"}} for role, own in roles.items()]
    rows = [{"buyer": "Ada", "payer": "Bo", "shop": "Hull"}, {"buyer": "Bo", "payer": "Cy", "shop": "Hull"}]
    path = define(server, name, *steps, {"validate": {"min_rows": 3}})
    assert "min_rows" in refusal(server.post(path, json={"rows": rows}), 422)
    define(server, name, *steps)
    assert [each["outcome"] for each in run(server, path, rows, dry_run=True)] == ["new", "new"]
    assert rows_of(server, people) == rows_of(server, shops) == []
    for _ in range(2):
        assert [list(each["columns"].values()) for each in run(server, path, rows)] == [[1, 2, 1], [2, 3, 1]]
    assert [row["name"] for row in rows_of(server, people)] == ["Ada", "Bo", "Cy"]


@pytest.fixture
def customers(server, name):
    """The path that merges into a dimension of four members."""
    server.load(name, [], columns=["name"])
    valid = VALID | {"open": "9999-12-31", "first": "1900-01-01"}
    merge = {"index": name, "on": ["number"], "history": ["limit"], "valid": valid, "missing": "expire"}
    path = define(server, name, {"merge": merge | {"flags": ["Y", "N"], "map": {"id": "number"}}})
    run(server, path, FOUR, as_of="2024-01-01")
    return path


FOUR = [{"id": at, "name": text, "limit": 12.5} for at, text in enumerate(("Ada", "Bo", "Cy", "Di"), 1)]


def test_a_change_starts_a_version(server, name, customers):
    feed = [FOUR[0] | {"limit": 20, "name": "Ida"}, FOUR[1] | {"limit": " 12.50"}, FOUR[2], {"id": " "}, {"id": 9}]
    dry, real = (run(server, customers, feed, as_of="2024-02-01", dry_run=dry) for dry in (True, False))
    assert outcomes(real) == [("changed", 5), ("unchanged", 2), ("unchanged", 3), ("invalid", None), ("inserted", 6)]
    assert outcomes(dry) == [(outcome, key if key in (2, 3) else None) for outcome, key in outcomes(real)]
    assert [[row[column] for column in ("name", *VALID.values())] for row in rows_of(server, name)] == [
        ["Ada", "1900-01-01", "2024-02-01", "N"],
        ["Bo", "1900-01-01", "9999-12-31", "Y"],
        ["Cy", "1900-01-01", "9999-12-31", "Y"],
        ["Di", "1900-01-01", "2024-02-01", "N"],
        ["Ada", "2024-02-01", "9999-12-31", "Y"],
        [None, "1900-01-01", "9999-12-31", "Y"],
    ]


def test_a_feed_that_would_do_harm_writes_nothing(server, name, customers):
    def refused(rows, status, **options):
        return refusal(server.post(customers, json={"rows": rows, **options}), status)

    run(server, customers, [FOUR[0] | {"limit": 1}, *FOUR[1:3]], as_of="2024-03-01")
    before = rows_of(server, name)
    assert "Row 5 repeats the business key of row 2" in refused([*FOUR, {"id": " 2"}], 422)
    assert "Row 6 repeats the business key of row 5" in refused([*FOUR, {"id": 7}, {"id": 7}], 422)
    assert "lacks 2 of the 3 current members" in refused(FOUR[:1], 409)
    assert "before the start" in refused(FOUR[:3], 409, as_of="2024-02-01")
    assert "returning" in refused([FOUR[0] | {"limit": 1}, *FOUR[1:]], 409, as_of="2024-02-01")
    assert "ISO 8601" in refused(FOUR, 422, as_of="1/2/2024")
    assert rows_of(server, name) == before
    server.call("POST", f"/v1/indexes/{name}/rows", {"rows": [{"name": "Bo", "number": 2, "is_current": "Y"}]})
    assert "several current versions" in refused(FOUR, 409)
    assert server.call("POST", customers, {"rows": [], "force": True})["steps"][0]["expired"] == 4


def test_a_column_that_no_row_has_is_not_blanked(server, name, customers):
    before, feed = rows_of(server, name), [{"id": row["id"]} for row in FOUR]
    for path in (customers, define(server, f"{name}-outer", {"attach": {"pipeline": name, "as": "k"}})):
        assert "No row has the column 'limit'" in refusal(server.post(path, json={"rows": feed}), 422)
    assert rows_of(server, name) == before
    assert {each["outcome"] for each in run(server, customers, [feed[0] | {"limit": None}, *feed[1:]])} == {"changed"}


def test_a_row_without_a_key_does_not_show_the_hidden_value_as_one(server, people, name):
    define(server, f"{name}-key", {"lookup": {"index": "people", "on": ["name"]}})
    path = define(server, name, {"dedupe": {"on": ["name"]}}, {"attach": {"pipeline": f"{name}-key", "as": "name"}})
    results = run(server, path, [{"name": text} for text in ("John Sward", "John Sward", "2")])
    assert [each["columns"]["name"] for each in results] == [1, None, None]


def test_type_1_with_the_business_key_as_the_key(server, name):
    server.load(name, [{"code": "A", "name": "Lock", "note": "kept"}], key="code", columns=["name"])
    merge = {"index": name, "on": ["code"], "overwrite": ["name"], "valid": {"current": "sold"}, "missing": "expire"}
    path = define(server, name, {"merge": merge})
    feed = [{"code": "A", "name": "Cable Lock"}, {"code": "B", "name": "Pump"}]
    assert outcomes(run(server, path, feed)) == [("changed", "A"), ("inserted", "B")]
    for rows, sold in ((feed[1:], False), (feed, True)):
        run(server, path, rows)
        assert server.call("GET", f"/v1/indexes/{name}/rows/A") == feed[0] | {"note": "kept", "sold": sold}


def test_who_may_define_and_run_a_load(tmp_path):
    keys = [
        {"key": "reader"},
        {"key": "root", "role": "admin"},
        {"key": "own", "role": "admin", "indexes": ["mine"]},
    ]
    (tmp_path / "dw.db").touch()
    with Session(url := f"sqlite:///{tmp_path}/dw.db") as sql:
        sql("CREATE TABLE stage (name text)")
    with serve(tmp_path, LIKEWISE_API_KEYS=json.dumps(keys), **connections({"dw": url})) as server:

        def status(key, method, path, body=None):
            return server.request(
                method, f"/v1/{path}", json=body, headers={"Authorization": f"Bearer {key}"}
            ).status_code

        attach = {name: {"steps": [{"attach": {"pipeline": name, "as": "k"}}]} for name in ("mine", "theirs")}
        for name in attach:
            steps = [{"lookup": {"index": name}}, {"insert": {"index": name}}]
            assert status("root", "PUT", f"indexes/{name}", {"columns": ["name"]}) == 200
            assert status("root", "PUT", f"pipelines/{name}", {"steps": steps}) == 200
        staged = attach["mine"] | {"input": {"connection": "dw", "table": "stage"}}
        assert [status("own", "PUT", "pipelines/a", body) for body in (*attach.values(), staged)] == [200, 403, 403]
        assert [status("reader", "POST", "pipelines/a/run", {"rows": [], "dry_run": d}) for d in (False, True)] == [
            403,
            200,
        ]
        assert status("root", "PUT", "pipelines/b", attach["theirs"]) == 200
        assert status("root", "PUT", "pipelines/c", staged) == 200
        assert [status("own", "POST", f"pipelines/{name}/run", {}) for name in "bc"] == [404, 404]
        # It could read the staging table through the pipeline that `c` attaches.
        assert status("own", "PUT", "pipelines/mine", {"steps": [{"lookup": {"index": "mine"}}]}) == 403
        assert status("own", "DELETE", "pipelines/mine") == 403
        assert status("root", "POST", "pipelines/c/run", {}) == 200


def test_a_dry_run_passes_on_the_rows_that_an_attached_merge_would_change(server, name, customers):
    path = define(server, f"{name}-outer", {"attach": {"pipeline": name, "as": "sk"}})
    feed = [FOUR[0] | {"limit": 1}, *FOUR[1:], FOUR[0] | {"id": 5}]
    for dry in (True, False):
        assert {each["outcome"] for each in run(server, path, feed, dry_run=dry)} == {"new"}


@pytest.mark.parametrize("way", ["direct", "derived", "attached"])
def test_a_row_that_attach_has_not_keyed_does_not_end_its_member(server, people, name, way):
    server.load(name, [], columns=["who"])
    define(server, f"{name}-key", {"lookup": {"index": "people", "on": ["name"]}})
    checks, attach = {"validate": {"columns": {"n": {"min": 0}}}}, {"attach": {"pipeline": f"{name}-key", "as": "k"}}
    merge = {"index": name, "on": ["who"], "valid": {"current": "held"}, "missing": "expire"}
    define(server, f"{name}-merge", {"merge": merge})
    rest = {
        "direct": [{"merge": merge | {"map": {"k": "who"}}}],
        "derived": [{"derive": {"who": {"add": ["k", 1]}}}, {"merge": merge}],
        "attached": [{"attach": {"pipeline": f"{name}-merge", "map": {"k": "who"}, "as": "sk"}}],
    }[way]
    feed = [{"name": text, "n": 1} for text in ("John Sward", "Priya Natarajan", "Matthew Harris")]
    run(server, path := define(server, name, checks, attach, *rest), feed)
    for first in ({"n": -1}, {"name": "JOHN SWARD"}):
        assert "Row 1 was settled" in refusal(server.post(path, json={"rows": [feed[0] | first, *feed[1:]]}), 409)
    run(server, define(server, name, attach, checks, *rest), [feed[0] | {"n": -1}, feed[1], {"name": "Nobody"}])
    assert [row["held"] for row in rows_of(server, name)] == [True, True, False]
