"""`where` and `between`, in both lookups."""

import json
import random
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from servers import CSV, likewise, lines, refusal

import likewise as library

VALID = {"ordered": ["valid_from", "valid_to"]}
VERSIONS = [
    dict(zip(("sk", "number", "name", "city", "valid_from", "valid_to", "is_current"), row, strict=True))
    for row in [
        (1, "C1", "Priya Natarajan", "Portland", None, "2024-03-01", False),
        (2, "C1", "Priya Natarajan", "Savannah", "2024-03-01", "2024-06-01 12:00:00", False),
        (3, "C1", "Priya Natarajan", "Portland", "2024-06-01T12:00:00Z", "9999-12-31 23:59:59.9999999", True),
        (4, "C2", "Wulfric Dray", "Hull", "2024-02-01", "2024-04-01", False),
        (5, "C3", "Matthew Harris", "Burlington", "2024-02-01", "", True),
    ]
]


@pytest.fixture
def versions(server, name):
    return server.load(name, VERSIONS, key="sk", columns=["name", "city"])


def keys(server, path, rows, **options):
    return [result["key"] for result in server.call("POST", path, {"rows": rows, **options})["results"]]


@pytest.mark.parametrize("lookup", ["lookup", "fuzzy-lookup"])
def test_the_version_on_a_date(server, versions, lookup):
    days = ["1999-01-01", "2024-03-01", "2024-06-01T13:59:59.5+02:00", "2024-06-01 12:00", " ", None]
    rows = [{"name": "Priya Natarajan", "Ordered": day} for day in days]
    assert keys(server, f"{versions}/{lookup}", rows, on=["name"], between=VALID) == [1, 2, 2, 3, None, None]
    assert keys(server, f"{versions}/{lookup}", rows[:1], on=["name"], where={"IS_CURRENT": True}) == [3]
    gone = [{"name": "Wulfric Dray", "city": "Hull"}]
    (result,) = server.call("POST", f"{versions}/{lookup}", {"rows": gone, "where": {"is_current": True}})["results"]
    assert result["decision"] == "no_match" and 4 not in [each["key"] for each in result["candidates"]]


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"v": True}, [1, 2, 3]),
        ({"v": 12.5}, [4, 5]),
        ({"v": "12.50"}, [4, 5]),
        ({"v": "12.5"}, [4]),
        ({"v": None}, [6, 7]),
        ({"v": ["EU", None]}, [6, 7, 8]),
        ({"v": "eu"}, []),
        ({"v": "2024-02-01"}, [9]),
        ({"v": True, "id": [2, 9]}, [2]),
    ],
)
def test_where_compares_as_an_exact_lookup_does(where, found):
    values = [True, 1, "TRUE", 12.5, "12.50", None, " ", " EU", "2024-02-01 00:00:00.000", False]
    index = library.Index([{"id": at, "a": "x", "v": v} for at, v in enumerate(values, 1)], columns="a", key="id")
    answer = index.lookup([{"a": "x"}], where=where, limit=10)
    assert [line["match_id"] for line in answer if line["match_id"]] == found


def test_bands_need_nothing_equal_and_keep_every_digit(server, name):
    top = 4_000_000_000_000_000_001
    bands = [("low", None, "9.99"), ("mid", 9.99, 100), ("card", top, top + 1)]
    path = server.load(name, [dict(zip("bft", row, strict=True)) for row in bands], key="b", columns=["b"]) + "/lookup"
    rows = [{"price": price} for price in (-1, "9.990", 100, top - 1, top, top + 1)]
    assert keys(server, path, rows, on=[], between={"price": ["f", "t"]}) == ["low", "mid", None, None, "card", None]
    assert "between" in refusal(server.post(path, json={"rows": rows, "on": []}), 422)


def test_what_cannot_be_ordered_is_refused(server, versions):
    def refused(rows, **options):
        return refusal(server.post(f"{versions}/lookup", json={"rows": rows, "on": ["number"], **options}), 422)

    for day in ("01/02/2024", 20240201, "2024-02-30"):
        rows = [{"number": "C1", "ordered": "2024-01-01"}, {"number": "C1", "ordered": day}]
        assert "Row 2, column 'ordered' is not a date" in refused(rows, between=VALID)
    assert "'ordered'" in refused([{"number": "C1", "orderd": "2024-01-01"}], between=VALID)
    assert "stored rows" in refused(rows[:1], between={"ordered": ["city", "valid_to"]})
    assert "is_curent" in refused(rows[:1], where={"is_curent": True})


def test_a_decision_does_not_bring_back_a_row_that_fails(server, versions, name):
    server.call("POST", f"{versions}/decisions", {"decisions": [{"row": {"name": "Zed"}, "is": 2}], "on": ["name"]})
    rows = [{"name": "Zed", "ordered": day} for day in ("2024-04-01", "2025-01-01", "2024-05-01")]
    for lookup in ("lookup", "fuzzy-lookup"):
        assert keys(server, f"{versions}/{lookup}", rows, on=["name"], between=VALID) == [2, None, 2]
        assert keys(server, f"{versions}/{lookup}", rows[:1], on=["name"], where={"is_current": True}) == [None]
    server.call("PUT", versions, {"key": "sk", "columns": ["name", "city"], "entity": "number"})
    assert keys(server, f"{versions}/fuzzy-lookup", rows, on=["name"], between=VALID) == [2, 3, 2]


def test_a_member_without_a_version_for_the_day_is_not_inserted_again(server, name):
    server.load(name, [{k: v for k, v in row.items() if k != "sk"} for row in VERSIONS], columns=["number"])
    steps = [{"lookup": {"index": name, "between": VALID}}, {"insert": {"index": name}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    text = "number,ordered\nC2,2024-03-01\nC2,2025-01-01\nC9,2025-01-01\n"
    for last in ("inserted", "match"):
        found = lines(server.post(f"/v1/pipelines/{name}/run", content=text, headers=CSV))
        assert [(line["_Outcome"], line["_Key"]) for line in found] == [("match", "4"), ("review", ""), (last, "6")]


def test_data_frames_and_the_command_line(server, tmp_path):
    rates = pl.DataFrame(
        {
            "id": [1, 2, 3],
            "currency": ["EUR", "EUR", "JPY"],
            "rate": [Decimal("1.10"), Decimal("1.20"), Decimal("0.01")],
            "from": [date(2024, 1, 1), date(2024, 2, 1), date(2024, 1, 1)],
            "to": [date(2024, 2, 1), None, None],
        }
    )
    sales = pl.DataFrame({"currency": ["EUR", "EUR"], "at": [datetime(2024, 1, 31, 23, 59), datetime(2024, 2, 1)]})
    index, between = library.Index(rates, columns="currency", key="id"), {"at": ("from", "to")}
    assert index.lookup(sales, between=between)["_Key"].to_list() == [1, 2]
    assert index.lookup(sales, where={"rate": Decimal("1.2"), "from": date(2024, 2, 1)})["_Key"].to_list() == [2, 2]
    rates.write_csv(tmp_path / "rates.csv")
    sales.write_csv(tmp_path / "sales.csv")
    flags = "--columns", "currency", "--between", json.dumps(between), "--where", '{"to": null}'
    found = lines(likewise("match", "rates.csv", "sales.csv", *flags, cwd=tmp_path).stdout)
    assert [line["_Key"] for line in found] == ["", "2"]


@pytest.mark.parametrize("scorer", ["auto", "levenshtein"])
def test_filters_against_a_plain_model(server, name, scorer):
    """Overlaps, gaps and copies, in all of an index's segments."""
    draw = random.Random(17)
    words = ["".join(draw.choices("bcdfghklmnprstvz", k=9)) for _ in range(60)]

    def row(key):
        low, other = draw.randrange(40), draw.randrange(10)
        ends = {"a": low, "b": low + draw.choice([0, 1, 3, 30]), "c": other, "d": other + 6}
        ends = {name: None if draw.random() < 0.1 else end for name, end in ends.items()}
        return {"id": key, "word": draw.choice(words), "kind": draw.choice("xy"), **ends}

    rows = {key: row(key) for key in range(600)}
    path = server.load(name, list(rows.values()), key="id", columns=[{"name": "word", "scorer": scorer}])
    rows |= (changed := {key: row(key) for key in draw.sample(range(640), 25)})
    server.call("POST", f"{path}/rows", {"rows": list(changed.values())})
    asked = [{"word": draw.choice(words), "p": draw.randrange(90) / 2, "q": draw.randrange(12)} for _ in range(200)]
    one, two = {"p": ["a", "b"]}, {"p": ["a", "b"], "q": ["c", "d"]}
    for kind, between, on in [("x", {}, ["word"]), (None, one, ["word"]), ("y", two, ["word"]), ("x", two, [])]:
        options = {"where": {"kind": kind} if kind else None, "between": between, "on": on, "limit": 200}
        for lookup in ("lookup", "fuzzy-lookup")[: 1 + len(on)]:
            results = server.call("POST", f"{path}/{lookup}", {"rows": asked, **options})["results"]
            for query, result in zip(asked, results, strict=True):
                passing = {
                    key
                    for key, stored in rows.items()
                    if kind in (None, stored["kind"])
                    and all(
                        (stored[low] is None or stored[low] <= query[point])
                        and (stored[high] is None or query[point] < stored[high])
                        for point, (low, high) in between.items()
                    )
                }
                equal = {key for key in passing if not on or rows[key]["word"] == query["word"]}
                assert {each["key"] for each in result["candidates"]} <= passing
                assert {each["key"] for each in result["candidates"] if each["similarity"] == 1} == equal
                assert not equal or result["decision"] == ("match" if len(equal) == 1 else "review")


def test_a_queued_review_keeps_its_filters(server, name):
    twin = VERSIONS[1] | {"sk": 6, "number": "C4"}
    path = server.load(name, [*VERSIONS, twin], key="sk", columns=["name"])
    rows = [{"name": "Priya Natarajan", "ordered": "2024-04-01"}]
    server.call("POST", f"{path}/fuzzy-lookup", {"rows": rows, "between": VALID, "queue": True})
    (item,) = server.call("GET", f"{path}/reviews")["reviews"]
    assert item["row"] == {"name": "Priya Natarajan"}
    assert {each["key"] for each in item["candidates"] if each["similarity"] == 1} == {2, 6}


def test_an_insert_leaves_blank_what_only_a_filter_names(server, name):
    server.load(name, [], columns=["number"])
    steps = [{"lookup": {"index": name, "where": {"valid_to": None}}}, {"insert": {"index": name}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    for outcome in ("inserted", "match"):
        (result,) = server.call("POST", f"/v1/pipelines/{name}/run", {"rows": [{"number": "C1"}]})["results"]
        assert (result["outcome"], result["key"]) == (outcome, 1)


def test_earlier_versions_do_not_make_a_table_look_crowded():
    """Otherwise a customer who has moved again would pass for one of many namesakes."""
    draw = random.Random(5)

    def text(words):
        return " ".join("".join(draw.choices("bdfgklmnprstaeiou", k=7)) for _ in range(words))

    names = [text(2) for _ in range(300)]
    current, ended = (
        [{"name": name, "street": text(2), "from": start, "to": end} for name in names]
        for start, end in (("2024-01-01", None), (None, "2024-01-01"))
    )
    moved = [{"name": name, "street": text(2), "day": "2025-01-01"} for name in names[:50]]

    def confidence(rows, **options):
        found = library.match(rows, moved, columns=["name", "street"], review={"confidence": 0}, **options)
        return sum(line["_Confidence"] for line in found) / len(found)

    alone, crowded = confidence(current), confidence(current + ended) * 2
    for options in ({"where": {"to": None}}, {"between": {"day": ["from", "to"]}}):
        filtered = confidence(current + ended, **options)
        assert abs(filtered - alone) < abs(filtered - crowded)


@pytest.mark.parametrize(
    ("options", "detail"),
    [
        ({"where": {"city": []}}, "'where.city' is not valid: List should have at least 1 item, not 0."),
        ({"where": {"city": ["Hull", []]}}, "'where.city.1' is not valid: Input should be a valid string, or a"),
        ({"map": {"town": 3}}, "'map.town' is not valid: Input should be a valid string, or a valid list."),
    ],
)
def test_a_value_that_may_have_several_types_gets_one_sentence(server, people, options, detail):
    told = refusal(server.post(f"{people}/lookup", json={"rows": [], **options}), 422)
    assert told.startswith(f"The option {detail}") and told.count("The option") == 1
