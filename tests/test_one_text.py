"""A value has one text, whichever format it comes in, and goes back unchanged."""

import io
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from urllib.parse import quote

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from servers import lines
from test_formats import encode, table_of

import likewise
from likewise.formats.media import ARROW_STREAM, CSV, JSON_LINES, PARQUET, TYPED, XLSX
from likewise.tables.one_text import binary_text, column_text, text_binary, value_text
from likewise.tables.spellings import common_spelling

NEW_YORK = timezone(timedelta(hours=-5))
VALUES = [
    (date(2024, 2, 1), "2024-02-01"),
    (date.min, "0001-01-01"),
    (date.max, "9999-12-31"),
    (datetime(2024, 2, 1), "2024-02-01"),
    (datetime(2024, 2, 1, 10), "2024-02-01T10:00:00"),
    (datetime(2024, 2, 1, 0, 0, 0, 120_000), "2024-02-01T00:00:00.12"),
    (datetime(1899, 12, 31, 6), "1899-12-31T06:00:00"),
    (datetime.min, "0001-01-01"),
    (datetime.max, "9999-12-31T23:59:59.999999"),
    (datetime(2024, 2, 1, tzinfo=UTC), "2024-02-01T00:00:00Z"),
    (datetime(2024, 2, 1, 22, 0, 0, 120_000, NEW_YORK), "2024-02-02T03:00:00.12Z"),
    (time(), "00:00:00"),
    (time(9, 30, 10, 120_000), "09:30:10.12"),
    (timedelta(hours=2), "02:00:00"),
    (timedelta(days=1, hours=2, milliseconds=500), "26:00:00.5"),
    (timedelta(minutes=-90), "-01:30:00"),
    (7, "7"),
    (-(2**63), "-9223372036854775808"),
    (7.0, "7"),
    (0.1, "0.1"),
    (12345678901.0, "12345678901"),
    (1.5e-8, "0.000000015"),
    (1e22, "10000000000000000000000"),
    (1e300, "1E+300"),
    (Decimal("12.50"), "12.50"),
    (Decimal("9" * 38), "9" * 38),
    (True, "true"),
    (b"Zo\xc3\xab", "Zoë"),
    (b"\x00\x01", "\\x0001"),
    (b"\xff", "\\xff"),
    (b"\\xff", "\\x5c786666"),
    (uuid.UUID(int=255), "00000000-0000-0000-0000-0000000000ff"),
]


def column(value):
    return pa.array([value.bytes, None], pa.uuid()) if isinstance(value, uuid.UUID) else pa.array([value, None])


@pytest.mark.parametrize(("value", "text"), [*VALUES, (-0.0, "0"), (float("nan"), None)], ids=repr)
def test_a_value_and_a_column_of_it_have_the_same_text(value, text):
    found, kind = column_text(column(value))
    assert found.to_pylist() == [text, None]
    assert value_text(value) == (text, kind if text else 0)
    if isinstance(value, bytes):
        assert text_binary(binary_text(value)) == value


def test_values_that_python_or_arrow_cannot_hold():
    assert value_text(datetime.max.replace(tzinfo=NEW_YORK))[0] == "10000-01-01T04:59:59.999999Z"
    assert value_text(time(22, tzinfo=NEW_YORK))[0] == "03:00:00Z"
    for values, text in [
        (pa.array([1, None], pa.timestamp("ns")), "1970-01-01T00:00:00.000000001"),
        (pa.array([2**62, None], pa.timestamp("us", "UTC")), "148108-07-06T14:00:27.387904Z"),
        (pa.array([2**31 - 1, None], pa.date32()), "5881580-07-11"),
        (pa.array([86_400_000, None], pa.date64()), "1970-01-02"),
        (pa.array([1, None], pa.duration("ns")), "00:00:00.000000001"),
        (pa.array([(14, 1, 0), None], pa.month_day_nano_interval()), "14 mons 24:00:00"),
    ]:
        assert column_text(values)[0].to_pylist() == [text, None]


SPELLINGS = [
    ["2024-02-01", "2024-02-01T00:00:00", "2024-02-01 00:00:00.000", "2024-02-01 00:00"],
    ["2024-02-01T00:00:00Z", "2024-02-01T00:00:00+00:00", "2024-01-31 19:00:00-05"],
    ["2024-02-01T00:00:00.12", "2024-02-01T00:00:00.120000"],
    ["2024-02-01T10:00:00.1234567Z", "2024-02-01 11:00:00.1234567 +01:00"],
    ["09:30:00.12", "09:30:00.120000", "9:30:00.120000"],
    ["26:00:00", "1 day, 2:00:00", "1 day 02:00:00"],
    ["-01:30:00", "-1 day, 22:30:00"],
    ["\\xff00", "ff00"],
    ["abc", "\\x616263"],
    ["9:30"],
    ["2024-13-01 00:00:00"],
]


def test_spellings_of_one_value_and_of_no_other_are_the_same():
    common = [set(map(common_spelling, texts)) for texts in SPELLINGS]
    assert [len(each) for each in common] == [1] * len(SPELLINGS) == [1] * len(set().union(*common))


@pytest.mark.parametrize("texts", SPELLINGS[:-2], ids=str)
def test_a_stored_spelling_is_found_by_every_other_and_keeps_its_key(server, name, texts):
    for at, stored in enumerate(texts):
        rows = [{"id": stored, "name": "Ada Byron"}, {"id": "2024-02-01T00:00:01", "name": "Alan Turing"}]
        path = server.load(f"{name}-{at}", rows, key="id", columns=["name", {"name": "id", "match": "exact"}])
        asked = [{"id": text, "name": "Ada Byron"} for text in texts]
        for call in ("lookup", "fuzzy-lookup"):
            results = server.post(f"{path}/{call}", json={"rows": asked}).json()["results"]
            assert [result["key"] for result in results] == [stored] * len(texts)
        assert server.post(f"{path}/rows", json={"rows": [{"id": texts[at - 1], "name": "Ada King"}]}).is_success
        assert server.get(path).json()["rows"] == 2
        assert server.get(f"{path}/rows/{quote(texts[at - 1])}").json() == {"id": stored, "name": "Ada King"}


def test_two_stored_spellings_stay_two_rows(server, name):
    texts = SPELLINGS[0][:2]
    path = server.load(name, [{"id": text} for text in texts], key="id", columns=["id"])
    asked = [{"id": text} for text in (*texts, "2024-02-01T00:00:00Z")]
    results = server.post(f"{path}/lookup", json={"rows": asked}).json()["results"]
    assert [result["key"] for result in results] == [*texts, None]


@pytest.mark.parametrize(("decision", "key"), [({"is_not": [1]}, 2), ({"none": True}, None)], ids=str)
def test_a_decision_holds_for_an_input_that_is_spelt_otherwise(server, name, decision, key):
    path = server.load(name, [{"id": 1, "at": "2024-02-01"}, {"id": 2, "at": "2024-02-01"}], key="id", columns=["id"])
    row = {"at": "2024-02-01 00:00:00.000"}
    server.call("POST", f"{path}/decisions", {"decisions": [{"row": row} | decision], "on": ["at"]})
    (result,) = server.call("POST", f"{path}/lookup", {"rows": [row], "on": ["at"]})["results"]
    assert (result["decision"], result["key"]) == ("match" if key else "no_match", key)


def test_an_insert_replaces_no_row_whose_key_is_spelt_otherwise(server, name):
    path = server.load(name, [{"id": "2024-02-01", "name": "Ada Byron"}], key="id", columns=["name"])
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"lookup": {"index": name}}, {"insert": {"index": name}}]})
    rows = [{"id": "2024-02-01 00:00:00.000", "name": "Alan Turing"}]
    (result,) = server.call("POST", f"/v1/pipelines/{name}/run", {"rows": rows})["results"]
    assert (result["outcome"], result["reasons"][0]["rule"]) == ("invalid", "unique")
    assert server.call("GET", f"{path}/rows/2024-02-01")["name"] == "Ada Byron"


@pytest.mark.parametrize(
    ("stored", "keys"), [((False, True), [1, 2, 1, 2, 1, 2]), ((0, 1), [1, 2, 1, 2, None, None])], ids=str
)
def test_a_boolean_finds_its_other_spellings_but_a_letter_finds_no_code(server, name, stored, keys):
    path = server.load(name, [{"flag": value} for value in stored], columns=["flag"])
    asked = [{"flag": value} for value in (False, "TRUE", 0, "1", "F", "t")]
    assert [result["key"] for result in server.call("POST", f"{path}/lookup", {"rows": asked})["results"]] == keys


def in_a_sheet(value):
    """The cell, or None for what a sheet cannot hold."""
    if isinstance(value, datetime):
        return (value, "dd/mm/yy hh:mm") if value.year > 1900 and value != datetime.max and not value.tzinfo else None
    if isinstance(value, date):
        return (value, "d mmm yy") if value.year > 1900 else None
    if isinstance(value, time | timedelta):
        return (value, "[h]:mm" if getattr(value, "days", 0) else "h:mm") if value != timedelta(minutes=-90) else None
    return value if isinstance(value, int | float) and abs(value) < 2**53 else None


def file_of(form):
    """One row with each value that the format holds, and their texts."""
    cells = {f"v{at}": (in_a_sheet(value) if form == XLSX else value, text) for at, (value, text) in enumerate(VALUES)}
    if form == JSON_LINES:
        cells = {
            name: (value if isinstance(value, int | float) else text, text) for name, (value, text) in cells.items()
        }
    cells = {name: cell for name, cell in cells.items() if cell[0] is not None}
    values, texts = ({name: cell[at] for name, cell in cells.items()} for at in (0, 1))
    if form in TYPED:
        return encode(pa.table({name: column(value)[:1] for name, value in values.items()}), form), texts
    return encode([texts if form == CSV else values], form), texts


FORMATS = [CSV, JSON_LINES, PARQUET, ARROW_STREAM, XLSX]


@pytest.mark.parametrize("stored_as", FORMATS)
def test_every_value_of_every_format_finds_itself_in_every_other(server, name, stored_as):
    path, (content, stored) = f"/v1/indexes/{name}", file_of(stored_as)
    server.call("PUT", path, {"columns": ["v0"]})
    server.call("PUT", f"{path}/rows", content=content, headers={"Content-Type": stored_as})
    for asked_as in FORMATS:
        content, asked = file_of(asked_as)
        both = [name for name in asked if name in stored]
        headers = {"Content-Type": asked_as, "Accept": CSV}
        options = {"on": ",".join(both), "raw": True}
        (line,) = lines(server.post(f"{path}/lookup", content=content, headers=headers, params=options))
        assert {name: same_number(line[name]) for name in both} == {name: same_number(asked[name]) for name in both}
        assert line["_Decision"] == "match"


@pytest.mark.parametrize("sent_as", FORMATS)
def test_every_value_goes_back_unchanged_in_every_format(server, sent_as):
    def through(content, form, accept, prefix):
        headers, options = {"Content-Type": form, "Accept": accept}, {"output_prefix": prefix, "raw": True}
        return server.post("/v1/group", content=content, headers=headers, params=options | {"columns": "v0"})

    content, texts = file_of(sent_as)
    for form in FORMATS:
        (line,) = lines(through(through(content, sent_as, form, "a").content, form, CSV, "b"))
        assert {name: same_number(line[name]) for name in texts} == {name: same_number(texts[name]) for name in texts}
    if sent_as in (PARQUET, ARROW_STREAM):
        answer = table_of(through(content, sent_as, sent_as, "a").content, sent_as)
        assert answer.select(list(texts)).equals(table_of(content, sent_as))
    if sent_as == XLSX:
        sent, back = (
            list(openpyxl.load_workbook(io.BytesIO(file)).active.values)[1]
            for file in (content, through(content, XLSX, XLSX, "a").content)
        )
        assert back[: len(sent)] == sent


def same_number(text):
    """A sheet has no scale, and JSON's 7.0 keeps its zero."""
    return {"12.50": "12.5"}.get(text, text.removesuffix(".0"))


@pytest.mark.parametrize("library", ["pandas", "pandas of objects", "polars"])
def test_every_value_of_a_data_frame_finds_its_text_and_goes_back(library):
    content, texts = file_of(ARROW_STREAM)
    table = table_of(content, ARROW_STREAM)
    if library == "polars":
        # Polars has no UUIDs.
        frame = pl.from_arrow(table.drop_columns([field.name for field in table.schema if field.type == pa.uuid()]))
    else:
        frame = table.to_pandas(types_mapper=pd.ArrowDtype) if library == "pandas" else None
        frame = pd.DataFrame([[value for value, _ in VALUES]], None, list(texts), object) if frame is None else frame
    found = likewise.Index([texts], columns=["v0"]).lookup(frame, on=list(frame.columns))
    assert list(found["_Decision"]) == ["match"]
    assert found[list(frame.columns)].equals(frame)
