"""The statements for SQL Server, as its dialect gives them to the driver. No server runs them."""

import re
from unittest.mock import MagicMock

import pyarrow as pa
from sqlalchemy import create_engine
from sqlalchemy.dialects import mssql

from likewise.databases.describe import TableName
from likewise.sources import bulk
from likewise.sources.inserts import Batch, insert
from likewise.sources.reader import select_all
from likewise.tables.frame import Frame, Series

NAME, TABLE = TableName("dbo", "Dim.Customer"), "[dbo].[Dim.Customer]"
COLUMNS = {
    "Key": {"type": mssql.INTEGER(), "identity": {"start": 1, "increment": 1}},
    "a]b :c%": {"type": mssql.NVARCHAR(9)},
    "Since": {"type": mssql.DATETIME()},
    "Hash": {"type": mssql.VARBINARY(2)},
}


def sent_by(write, rows=1, **values):
    driver = MagicMock(paramstyle="pyformat", Error=OSError, __version__="2.3.0")
    cursor = driver.connect().cursor()
    cursor.description = [("Key", None, None, None, None, None, None)]
    cursor.fetchall.return_value = [(7,)]
    frame = Frame.of({name: Series.of(pa.array([value] * rows)) for name, value in values.items()}, rows)
    with create_engine("mssql+pymssql://", module=driver, _initialize=False).connect() as connection:
        write(connection, Batch(NAME, COLUMNS, frame, ["Key"], ["Key"]))
    return [call.args for call in cursor.execute.call_args_list]


def statements(**values):
    return sent_by(insert, **values)


def test_the_query():
    query = select_all(NAME, ["Key", "a]b"]).compile(dialect=mssql.dialect())
    assert str(query).split() == ["SELECT", f"{TABLE}.[Key],", f"{TABLE}.[a]]b]", "FROM", TABLE]


def test_output_goes_into_a_table_as_triggers_demand():
    sent = statements(**{"a]b :c%": "Ada", "Since": "2024-02-01T10:00", "Hash": "\\x00ff"})
    shape = "SELECT TOP 0 0 AS place, [Key] AS k0"
    assert [statement for statement, _ in sent] == [
        "SET NOCOUNT ON; SET DATEFORMAT ymd",
        f"{shape} INTO #likewise_new FROM {TABLE} UNION ALL {shape} FROM {TABLE}",
        f"INSERT INTO {TABLE} ([a]]b :c%], [Since], [Hash]) OUTPUT %(place)s, inserted.[Key] INTO #likewise_new "
        "VALUES (%(v0)s, %(v1)s, %(v2)s)",
        f"SELECT r.[Key] FROM #likewise_new n JOIN {TABLE} r ON r.[Key] = n.k0 ORDER BY n.place",
        "DROP TABLE #likewise_new",
    ]
    assert sent[2][1] == {"place": 0, "v0": "Ada", "v1": "2024-02-01T10:00:00", "v2": b"\0\xff"}


def test_own_keys_go_into_an_identity_while_that_is_allowed():
    before, inserting, after = (statement for statement, _ in statements(Key="7")[2:5])
    assert (before, after) == (f"SET IDENTITY_INSERT {TABLE} ON", f"SET IDENTITY_INSERT {TABLE} OFF")
    assert inserting.startswith(f"INSERT INTO {TABLE} ([Key])")


def test_many_rows_stay_within_the_limits_of_a_statement():
    """At most 1,000 rows of values, and 2,100 parameters."""
    assert [len(values) for _, values in sent_by(bulk.append, 1500, Since="2024-02-01")[1:]] == [1000, 500]
    first, before, *inserts, after = sent_by(bulk.append, 700, Key="7", Since="2024-02-01", Hash="\\x00")
    assert (first[0], before[0], after[0]) == (
        "SET DATEFORMAT ymd",
        *(f"SET IDENTITY_INSERT {TABLE} {state}" for state in ("ON", "OFF")),
    )
    assert [len(values) for _, values in inserts] == [1998, 102]
    assert inserts[0][0].startswith(f"INSERT INTO {TABLE} ([Key], [Since], [Hash]) VALUES (%(Key_m0)s, ")


def test_an_update_joins_a_temporary_table_that_has_no_identity():
    sent = sent_by(bulk.update, **{"a]b :c%": "Ada", "Key": "7"})
    stage = "[dbo].[#stage]"
    assert [re.sub("likewise_[0-9a-f]+", "stage", statement) for statement, _ in sent] == [
        f"SELECT n.place, r.[a]]b :c%] AS c0, r.[Key] AS c1 INTO {stage} "
        f"FROM (SELECT 0 AS place) n LEFT JOIN {TABLE} r ON 1 = 0 WHERE 1 = 0",
        "SET DATEFORMAT ymd",
        f"INSERT INTO {stage} ([c0], [c1], [place]) VALUES (%(c0_m0)s, %(c1_m0)s, %(place_m0)s)",
        f"UPDATE {TABLE} SET [a]]b :c%]=s.[c0] FROM {TABLE}, {stage} AS s WHERE {TABLE}.[Key] = s.[c1]",
        f"DROP TABLE {stage}",
    ]
