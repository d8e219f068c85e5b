import pytest
from servers import CSV, lines, refusal

ROWS = [
    {"id": 1, "name": "Corwin Ashgrove", "phone": 111, "note": "", "changed": "2024-03-01"},
    {"id": 2, "name": "CORWIN ASHGROVE", "phone": 222, "note": "prefers letters", "changed": "2025-01-15"},
    {"id": 3, "name": "corwin ashgrove", "phone": 111, "note": "calls", "changed": None},
    {"id": 4, "name": "Corwin Ashgrove", "phone": " ", "note": None, "changed": "2026-01-01"},
    {"id": 5, "name": "Odile Marchbank", "phone": None, "note": None, "changed": None},
]


def clean(server, rows, **survive):
    body = {"key": "id", "columns": ["name"], "rows": rows, "survive": survive}
    return {result["key_in"]: result["clean"] for result in server.call("POST", "/v1/group", body)["results"]}


@pytest.mark.parametrize(
    ("rule", "phone"), [("representative", 111), ("most_common", 111), ({"newest": "changed"}, 222)]
)
def test_each_rule_picks_its_value_and_never_a_blank(server, rule, phone):
    found = clean(server, ROWS, phone=rule, note="longest")
    assert found[1] == found[4] == {"name": "Corwin Ashgrove", "phone": phone, "note": "prefers letters"}
    assert found[5] == {"name": "Odile Marchbank", "phone": None, "note": None}
    assert clean(server, ROWS[::-1], phone=rule, note="longest") == found


@pytest.mark.parametrize(
    "dates",
    [
        ("9", "10"),
        ("31/01/2025", "01/02/2025"),
        ("12/31/2024", "01/02/2025"),
        ("2025-01-01 09:00", "2025-01-01T10:00:00"),
    ],
)
def test_newest_reads_numbers_and_dates_as_people_write_them(server, dates):
    rows = [row | {"changed": date} for row, date in zip(ROWS, dates, strict=False)]
    assert clean(server, rows, phone={"newest": "changed"})[1]["phone"] == 222


@pytest.mark.parametrize(
    ("dates", "cause"), [(("01/02/2025", "02/01/2025"), "day or the month"), (("2025-01-01", "soon"), "row 2")]
)
def test_newest_never_guesses(server, dates, cause):
    rows = [row | {"changed": date} for row, date in zip(ROWS, dates, strict=False)]
    body = {"columns": ["name"], "rows": rows, "survive": {"phone": {"newest": "changed"}}}
    assert cause in refusal(server.post("/v1/group", json=body), 422)


def test_a_file_gets_a_clean_column_for_each_rule(server):
    path, file = '/v1/group?columns=name&survive={"%s":"longest"}', "name,note\nAda Byron,a\nADA BYRON,abc\n"
    assert [line["note_clean"] for line in lines(server.post(path % "note", content=file, headers=CSV))] == [
        "abc",
        "abc",
    ]
    assert "'noet'" in refusal(server.post(path % "noet", content=file, headers=CSV), 422)


def of_one_group(server, rule, values, **more):
    """The first row is the representative, by its key."""
    rows = [
        {"id": at, "name": "Ada Byron", "value": value, **{name: each[at] for name, each in more.items()}}
        for at, value in enumerate(values)
    ]
    return clean(server, rows, value=rule)[0]["value"]


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        (["555-0111", "555-0122 or 555-0133"], "555-0111"),
        ([" ", "N/A", "555-0111"], "555-0111"),
        (["unknown", "-", "Hull"], "Hull"),
        (["1900-01-01", "1984-03-07"], "1984-03-07"),
        (["9999-12-31", "2024-03-07"], "9999-12-31"),
        ([0, 5], 0),
        ([None, False], False),
        (["NA", "ZA"], "NA"),
        ([None, "n/a"], None),
        ([None, None], None),
        ([None, "x" * 40_000], "x" * 40_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_filled_replaces_only_what_is_no_value(server, values, kept):
    assert of_one_group(server, "filled", values) == kept


@pytest.mark.parametrize("rule", ["longest", "most_common"])
def test_no_rule_keeps_a_placeholder_over_a_value(server, rule):
    assert of_one_group(server, rule, ["not available", "not available", "Hull"]) == "Hull"


@pytest.mark.parametrize(
    ("systems", "values", "kept"),
    [
        (["web", "erp", " CRM"], ["a", "b", "c"], "c"),
        (["web", "erp", "crm"], ["a", "b", "N/A"], "b"),
        ([None, "web", "crm"], ["", "b", ""], "b"),
        (["web", "shop", 7], ["a", "b", "c"], "c"),
    ],
)
def test_prefer_takes_the_most_trusted_row_that_has_a_value(server, systems, values, kept):
    assert of_one_group(server, {"prefer": {"System": ["crm", "erp", 7]}}, values, system=systems) == kept


def test_a_star_names_all_other_columns(server):
    found = clean(server, ROWS, phone="most_common", **{"*": {"newest": "changed"}})
    assert found[1] == ROWS[3] | {"phone": 111, "note": "prefers letters"}
    file = "Name,a,b\nAda Byron,,x\nAda Byron,y,\n"
    first, _ = lines(server.post('/v1/group?columns=name&survive={"*":"filled"}', content=file, headers=CSV))
    assert list(first.items())[6:9] == [("name_clean", "Ada Byron"), ("a_clean", "y"), ("b_clean", "x")]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [({"prefer": {"sytem": ["crm"]}}, "'sytem'"), ({"prefer": {"note": []}}, "prefer"), ("fill", "filled")],
)
def test_a_bad_rule_is_refused(server, rule, cause):
    body = {"columns": ["name"], "rows": ROWS, "survive": {"phone": rule}}
    assert cause in refusal(server.post("/v1/group", json=body), 422)
