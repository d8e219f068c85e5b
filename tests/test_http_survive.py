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
