"""A value has one text, whichever format it comes in, and goes back unchanged."""

import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pytest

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
