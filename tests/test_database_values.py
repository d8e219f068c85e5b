"""A value has one text in every database and format, and goes into a table as the database's own client puts it."""

import csv
import io
import itertools
import json
import os
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databases import Session
from servers import CSV, refusal, serve
from test_replicas import new_database

from scripts import databases

DIALECTS = ["postgresql", "mariadb", "mysql", "sqlite"]
FORMATS = {
    "csv": "text/csv",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def urls(postgres, mariadb, tmp_path_factory):
    """The servers' zones are behind UTC."""
    found = {"postgresql": new_database(postgres), "mariadb": mariadb.url("typed")}
    found["sqlite"] = f"sqlite:///{tmp_path_factory.mktemp('typed')}/shop.db"
    with Session(found["postgresql"]) as sql:
        for setting in ("TimeZone = 'America/New_York'", "DateStyle = 'German'", "IntervalStyle = 'iso_8601'"):
            sql(f"ALTER DATABASE {found['postgresql'].rpartition('/')[2]} SET {setting}")
    with ExitStack() as stack:
        servers = [mariadb]
        if databases.install_mysql():
            servers.append(stack.enter_context(databases.mysql()))
            found["mysql"] = servers[1].url("typed")
        for server in servers:
            sql = stack.enter_context(Session(server.url()))
            sql("CREATE DATABASE typed", "SET GLOBAL time_zone = '-05:00'")
            stack.callback(sql, "SET GLOBAL time_zone = DEFAULT")
        yield found


@pytest.fixture(scope="module")
def writer(urls, tmp_path_factory):
    variables = {f"LIKEWISE_CONNECTIONS_{name.upper()}_URL": url for name, url in urls.items()}
    variables |= {f"LIKEWISE_CONNECTIONS_{name.upper()}_WRITE": "true" for name in urls}
    with serve(tmp_path_factory.mktemp("values"), **variables) as server:
        yield server
    assert "failed" not in server.log


@dataclass
class Shop:
    server: object
    dialect: str
    sql: Session

    def table(self, columns, *rows):
        name = f"typed_{next(_numbers)}"
        self.sql(f"CREATE TABLE {name} ({columns})", *(f"INSERT INTO {name} VALUES ({row})" for row in rows))
        return name

    def follow(self, table, columns, sync="manual", **definition):
        source = {"connection": self.dialect, "table": table, "sync": sync}
        self.server.call("PUT", f"/v1/indexes/{table}", {"columns": columns, "source": source, **definition})
        return f"/v1/indexes/{table}"

    def inserting(self, table, on, columns, **definition):
        """The path that runs a pipeline into the table."""
        self.follow(table, on, **definition)
        steps = [{"lookup": {"index": table}}, {"insert": {"index": table, "columns": columns}}]
        self.server.call("PUT", f"/v1/pipelines/{table}", {"steps": steps})
        return f"/v1/pipelines/{table}/run"

    def keys(self, path, *rows):
        return [result["key"] for result in self.server.call("POST", path, {"rows": rows})["results"]]


@pytest.fixture
def shop(writer, urls, dialect):
    if dialect not in urls:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Installing MySQL needs micromamba or conda")
    with Session(urls[dialect]) as sql:
        yield Shop(writer, dialect, sql)


@dataclass
class Value:
    """`types` are for PostgreSQL, MySQL and SQLite. `literal` is for all, or has one for each."""

    types: tuple
    literal: object
    typed: object
    text: str
    in_sheets: bool = True

    def of(self, dialect):
        at = {"postgresql": 0, "sqlite": 2}.get(dialect, 1)
        return self.types[at], self.literal if isinstance(self.literal, str) else self.literal[at]


MOMENT, ZONED = ("timestamp", "datetime(6)", "datetime"), ("timestamptz", None, "datetime")
FLOAT, BINARY = ("float8", "double", "real"), ("bytea", "varbinary(4)", "blob")
LENGTH, UUID = ("interval", "time(6)", "interval"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
VALUES = [
    Value(("bigint",) * 3, "-9223372036854775808", -(2**63), "-9223372036854775808", False),
    Value(
        (None, "bigint unsigned", None),
        "18446744073709551615",
        pa.scalar(2**64 - 1, pa.uint64()),
        str(2**64 - 1),
        False,
    ),
    Value(("int",) * 3, "-7", -7.0, "-7"),
    Value(("numeric(8, 2)", "decimal(8, 2)", None), "12.50", Decimal("12.50"), "12.50"),
    Value(
        ("numeric", "decimal(38, 9)", None),
        f"{'9' * 29}.000000001",
        Decimal(f"{'9' * 29}.000000001"),
        f"{'9' * 29}.000000001",
        False,
    ),
    Value(("money", None, "money"), "-1234.56", Decimal("-1234.56"), "-1234.56"),
    Value(FLOAT, "0.1", 0.1, "0.1"),
    Value(FLOAT, "1e20", 1e20, "100000000000000000000"),
    Value(FLOAT, "1.5e300", 1.5e300, "1.5E+300"),
    Value(FLOAT, "-2.5e-7", -2.5e-7, "-0.00000025"),
    Value(("real", "float", None), "0.1", pa.scalar(0.1, pa.float32()), "0.1", False),
    Value(("boolean",) * 3, "true", True, "true"),
    Value(("boolean",) * 3, "false", False, "false"),
    Value(("date",) * 3, "'9999-12-31'", date(9999, 12, 31), "9999-12-31"),
    Value(("date",) * 3, "'0001-01-01'", date(1, 1, 1), "0001-01-01", False),
    Value(MOMENT, ("'2024-02-01 00:00'",) * 2 + ("'2024-02-01'",), datetime(2024, 2, 1), "2024-02-01"),
    Value(MOMENT, "'2024-02-01T10:00:00.12'", datetime(2024, 2, 1, 10, 0, 0, 120000), "2024-02-01T10:00:00.12"),
    Value(MOMENT, "'2024-02-01T00:00:00.5'", datetime(2024, 2, 1, 0, 0, 0, 500000), "2024-02-01T00:00:00.5"),
    Value(MOMENT, "'2024-03-10T02:30:00'", datetime(2024, 3, 10, 2, 30), "2024-03-10T02:30:00"),
    Value(MOMENT, "'9999-12-31T23:59:59.999999'", datetime.max, "9999-12-31T23:59:59.999999", False),
    Value(ZONED, "'2024-02-01T00:00:00Z'", datetime(2024, 2, 1, tzinfo=UTC), "2024-02-01T00:00:00Z", False),
    Value(
        ("timestamptz", None, None),
        "'1880-07-01 12:00:00.12+05:30'",
        datetime(1880, 7, 1, 12, 0, 0, 120000, timezone(timedelta(hours=5.5))),
        "1880-07-01T06:30:00.12Z",
        False,
    ),
    Value(("timestamptz", None, None), "'infinity'", "infinity", "infinity"),
    Value(("time", "time(6)", "time"), "'09:30:00.12'", time(9, 30, 0, 120000), "09:30:00.12"),
    Value(("timetz", None, None), "'09:30Z'", "09:30:00Z", "09:30:00Z"),
    Value(LENGTH, ("'1 day 2 hours'", "'26:00'", "'26:00:00'"), timedelta(hours=26), "26:00:00"),
    Value(LENGTH, "'-01:30:00.5'", -timedelta(minutes=90, seconds=0.5), "-01:30:00.5", False),
    Value(("interval", None, None), "'1 year 2 mons -1 day'", "14 mons -24:00:00", "14 mons -24:00:00"),
    Value(BINARY, ("'\\x00ff5c27'", "x'00ff5c27'", "x'00ff5c27'"), b"\0\xff\\'", "\\x00ff5c27", False),
    Value(BINARY, ("'\\x615c62'", "x'615c62'", "x'615c62'"), b"a\\b", "a\\b", False),
    Value((None, "bit(8)", None), "5", b"\5", "\\x05", False),
    Value(("uuid", "char(36)", "uuid"), f"'{UUID}'", pa.array([uuid.UUID(UUID).bytes], pa.uuid())[0], UUID, False),
    Value(("text",) * 3, "'007 𠮷'", "007 𠮷", "007 𠮷"),
    Value(("text[]", None, None), "ARRAY['a \"b\" c', NULL]", ['a "b" c', None], '["a \\"b\\" c",null]', False),
    Value(
        ("timestamptz[]", None, None),
        "'{2024-02-01 10:00Z}'",
        [datetime(2024, 2, 1, 10, tzinfo=UTC)],
        '["2024-02-01T10:00:00Z"]',
        False,
    ),
    Value(("jsonb", None, None), """'{"a": [1, "b c"]}'""", '{"a":[1,"b c"]}', '{"a":[1,"b c"]}'),
]


def file_of(values, form):
    """One row, as another program would write it."""
    buffer, row = io.BytesIO(), {"id": 1} | {name: value.typed for name, value in values.items()}
    texts = {"id": 1} | {name: value.text for name, value in values.items()}
    if form == "parquet":
        arrays = [pa.repeat(cell, 1) if isinstance(cell, pa.Scalar) else pa.array([cell]) for cell in row.values()]
        pq.write_table(pa.table(arrays, list(row)), buffer)
    elif form == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(row))
        book.active.append([1, *(value.typed if value.in_sheets else value.text for value in values.values())])
        book.save(buffer)
    elif form == "json":
        return json.dumps({"rows": [texts | {k: v for k, v in row.items() if isinstance(v, int | float | dict)}]})
    else:
        csv.writer(text := io.StringIO()).writerows([texts, texts.values()])
        return text.getvalue()
    return buffer.getvalue()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_value_is_found_from_every_format_and_goes_back_unchanged(shop, dialect):
    values = {f"c{at}": value for at, value in enumerate(VALUES) if value.of(dialect)[0] is not None}
    columns = "id int PRIMARY KEY, " + ", ".join(f"{name} {value.of(dialect)[0]}" for name, value in values.items())
    table = shop.table(columns, "1, " + ", ".join(value.of(dialect)[1] for value in values.values()))
    index, faults = shop.follow(table, ["id"], include=list(values)), []

    def stored(table):
        # PostgreSQL too takes a day for equal to 24 hours.
        cells = [f"justify_hours({name})" if value.types[0] == "interval" else name for name, value in values.items()]
        listed = [f"to_jsonb({cell})" for cell in cells] if dialect == "postgresql" else values
        return shop.sql(f"SELECT {', '.join(listed)} FROM {table}")[0]

    def post(path, form, body, accept="application/json"):
        response = shop.server.post(path, content=body, headers={"Content-Type": FORMATS[form], "Accept": accept})
        assert response.is_success, (form, response.text)
        return response

    for form in FORMATS:
        for name, value in values.items():
            body = file_of({name: value}, form)
            body = json.dumps(json.loads(body) | {"on": [name]}) if form == "json" else body
            found = post(f"{index}/lookup" + f"?on={name}" * (form != "json"), form, body).json()["results"][0]
            faults += [(form, "not found", value.text)] * (found["key"] != 1)

        # What another program wrote, and what Likewise itself gave, both become the first table's row.
        if form == "json":
            given = f'{{"rows": [{shop.server.get(f"{index}/rows/1").text}]}}'
        else:
            given = post(
                f"{index}/lookup?raw=true" if form == "csv" else f"{index}/lookup", "csv", "id\n1", FORMATS[form]
            ).content
        for body, prefix in ((file_of(values, form), ""), (given, "" if form == "json" else "match_")):
            copy = shop.table(columns)
            shop.follow(copy, ["id"])
            insert = {"index": copy, "map": {prefix + name: name for name in values}}
            shop.server.call(
                "PUT", f"/v1/pipelines/{copy}", {"steps": [{"lookup": {"index": copy}}, {"insert": insert}]}
            )
            post(f"/v1/pipelines/{copy}/run", form, body)
            faults += [(form, prefix, a, b) for a, b in zip(stored(table), stored(copy), strict=True) if a != b]
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_sqlite_column_without_a_type_gets_the_values_own(shop):
    table, values = shop.table("id INTEGER PRIMARY KEY, cell"), [-7, 1.5, "8"]
    shop.keys(shop.inserting(table, ["cell"], ["cell"]), *({"cell": value} for value in values))
    assert shop.sql(f"SELECT cell FROM {table} ORDER BY id") == [(value,) for value in values]


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb", "mysql"])
def test_inserted_times_are_what_the_databases_client_stores(shop, dialect):
    zoned, plain = ("timestamptz", "timestamp") if dialect == "postgresql" else ("timestamp NULL", "datetime")
    table = shop.table(f"id int PRIMARY KEY, name text, at {zoned}, made {plain} DEFAULT now()")
    shop.sql(f"INSERT INTO {table} (id, name, at) VALUES (0, 'By hand', '2024-02-01 10:00')")
    times = ["2024-02-01 10:00", "2024-02-01T15:00:00Z", "2024-02-01T16:00:00+01:00"]
    rows = [{"id": key, "name": f"Row {key}", "at": at} for key, at in enumerate(times, 1)]
    assert shop.keys(shop.inserting(table, ["name"], ["name", "at"]), *rows) == [1, 2, 3]
    (at, made), *others = shop.sql(f"SELECT at, made FROM {table} ORDER BY id")
    assert [(other[0], other[1] - made < timedelta(minutes=30)) for other in others] == [(at, True)] * 3


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_view_is_read_in_the_databases_zone(shop):
    shop.sql("CREATE VIEW evenings AS SELECT 1 AS id, '2024-02-02 01:00Z'::timestamptz::date AS day")
    assert shop.server.call("GET", shop.follow("evenings", ["day"], key="id") + "/rows/1")["day"] == "2024-02-01"


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_logged_keys_have_the_text_of_those_that_were_read(shop):
    values = {f"c{at}": value for at, value in enumerate(VALUES) if value.types[0] and value.types[0] != "boolean"}
    columns = ", ".join(f"{name} {value.types[0]}" for name, value in values.items())
    row = ", ".join(value.of("postgresql")[1] for value in values.values())
    for key in (list(values)[at : at + 6] for at in range(0, len(values), 6)):
        table = shop.table(f"id int, {columns}", f"1, {row}", f"2, {row}")
        index = shop.follow(table, ["id"], "triggers", key=["id", *key])
        shop.sql(f"UPDATE {table} SET id = 3 WHERE id = 2")
        results = shop.server.call("POST", f"{index}/lookup", {"rows": [{"id": 2}, {"id": 3}], "fresh": True})
        assert [result["decision"] for result in results["results"]] == ["no_match", "match"]
        assert f"Compared the index {table!r}" not in shop.server.log


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_a_decision_holds_for_a_key_as_0_2_0_spelt_it(shop):
    columns = "at timestamptz, day timestamp, code bytea, name text, PRIMARY KEY (at, day, code)"
    index = shop.follow(shop.table(columns, "'2024-02-01 10:00Z', '2024-02-01', 'abc', 'Ada'"), ["name"])
    decision = {"row": {"name": "Ada"}, "is_not": [["2024-02-01T10:00:00+00:00", "2024-02-01T00:00:00", "\\x616263"]]}
    assert shop.keys(f"{index}/lookup", {"name": "Ada"}) == [["2024-02-01T10:00:00Z", "2024-02-01", "abc"]]
    shop.server.call("POST", f"{index}/decisions", {"decisions": [decision]})
    assert shop.keys(f"{index}/lookup", {"name": "Ada"}) == [None]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_own_and_generated_keys_go_together(shop, dialect):
    key = {"postgresql": "int GENERATED ALWAYS AS IDENTITY", "sqlite": "INTEGER"}.get(dialect, "int AUTO_INCREMENT")
    table = shop.table(f"id {key} PRIMARY KEY, name text")
    path = shop.inserting(table, ["name"], ["id", "name"])
    assert shop.keys(path, {"id": None, "name": "Ada"}, {"id": 1, "name": "Bo"}, {"id": 7, "name": "Cy"}) == [8, 1, 7]
    assert shop.keys(path, {"id": 3, "name": "Di"}, {"id": -1, "name": "Unknown"}) == [3, -1]
    shop.sql(f"INSERT INTO {table} (name) VALUES ('By hand')")
    assert shop.sql(f"SELECT id FROM {table} WHERE name = 'By hand'") == [(9,)]


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
@pytest.mark.parametrize(
    "key",
    [
        "char(36) DEFAULT (uuid())",
        "binary(16) DEFAULT (unhex(replace(uuid(), '-', '')))",
        "varchar(40) DEFAULT (concat('50%:x ', name))",
        "char(36) DEFAULT ''",
    ],
)
def test_mysql_keys_from_a_default_or_a_trigger(shop, key):
    table = shop.table(f"name varchar(9), id {key} PRIMARY KEY")
    if key.endswith("''"):
        shop.sql(f"CREATE TRIGGER {table}_key BEFORE INSERT ON {table} FOR EACH ROW SET new.id = uuid()")
    keys = shop.keys(shop.inserting(table, ["name"], ["name"]), {"name": "Ada"}, {"name": "Bo"})
    stored = [key for (key,) in shop.sql(f"SELECT id FROM {table} ORDER BY name")]
    assert keys == [key if isinstance(key, str) else "\\x" + key.hex() for key in stored] and len(set(keys)) == 2


@pytest.mark.parametrize("dialect", ["mysql"])
def test_the_first_login_to_mysql_needs_no_tls(shop):
    table = shop.table("id int PRIMARY KEY")
    # It empties the server's cache of passwords.
    shop.sql("FLUSH PRIVILEGES")
    assert f"typed.{table}" in shop.server.call("GET", "/v1/connections/mysql/tables")["tables"]


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_a_lenient_mysql_stores_no_zero_for_a_wrong_date(shop):
    table = shop.table("id int AUTO_INCREMENT PRIMARY KEY, name text, born date")
    path = shop.inserting(table, ["name"], ["name", "born"])
    shop.sql("SET GLOBAL sql_mode = ''")
    try:
        answer = shop.server.post(path, content="name,born\nAda,1980-02-31", headers=CSV)
    finally:
        shop.sql("SET GLOBAL sql_mode = DEFAULT")
    assert "refuses a new row" in refusal(answer, 422) and shop.sql(f"SELECT * FROM {table}") == []
