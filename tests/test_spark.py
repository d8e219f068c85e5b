"""Lookups on a real Spark with two executors, against the server's answers."""

import datetime
import json
import os
import random
import re
import shutil
import sys
import zipfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyspark
import pytest
import test_learning
from conftest import PEOPLE
from engine import samples
from pyspark.errors import PythonException
from pyspark.sql import SparkSession
from servers import ROOT, SOURCES, refusal, serve

from likewise.matching.saved_index import read_saved
from likewise.spark import look_up
from likewise_engine import index_file
from likewise_engine.errors import InvalidInput
from scripts.java import java_home

ARROW = "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def spark(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.execution.arrow.maxRecordsPerBatch": 700,
        "spark.sql.shuffle.partitions": 2,
        "spark.task.maxFailures": 1,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.cores.max": 2,
        "spark.executorEnv.PYTHONPATH": SOURCES,
        # Optimising costs these short lives more than it saves.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", str(java_home()))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config(map={name: str(value) for name, value in settings.items()}).getOrCreate()
    java = session.sparkContext._gateway.proc
    work = Path(os.environ.get("SPARK_HOME") or pyspark.__path__[0], "work", session.sparkContext.applicationId)
    yield session
    session.stop()
    java.stdin.close()
    java.wait(60)
    shutil.rmtree(work, ignore_errors=True)


def export(server, index, path):
    response = server.get(f"{index}/export")
    assert (response.status_code, response.headers["content-type"]) == (200, "application/zip")
    path.write_bytes(response.content)
    return path


def served(server, path, table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in options.items()}
    response = server.post(path, content=sink.getvalue().to_pybytes(), params=texts, headers={"Content-Type": ARROW})
    assert response.is_success, response.text
    return pa.ipc.open_stream(response.content).read_all()


def assert_same(found, expected, row="_Row"):
    """But for the gaps in `_Row`."""
    found = found.toArrow()
    assert found.column_names == expected.column_names
    numbers = np.unique(found[row], return_inverse=True)[1], np.unique(expected[row], return_inverse=True)[1]
    assert numbers[0].tolist() == numbers[1].tolist()
    assert found.drop_columns(row).to_pylist() == expected.drop_columns(row).to_pylist()


@pytest.fixture(scope="module")
def customers(server, tmp_path_factory):
    """An index with later changes and decisions: its path, its saved file, and dirty rows to look up."""
    draw = random.Random(1)
    rows = samples.people(draw, 3000)
    queries = [samples.dirty(draw, row) for row in rows] + rows[:50] + samples.people(draw, 200)
    index = server.load("spark", rows[:2900], key="id", columns=["name", "street", "city"])
    server.call("POST", f"{index}/rows", {"rows": [*rows[2900:], rows[5] | {"city": "Moved"}]})
    server.call("DELETE", f"{index}/rows/{rows[6]['id']}")
    asked = [{name: query[name] for name in ("name", "street", "city")} for query in queries[:2]]
    decisions = [{"row": asked[0], "is": rows[77]["id"]}, {"row": asked[1], "is_not": [rows[1]["id"]]}]
    server.call("POST", f"{index}/decisions", {"decisions": decisions})
    saved = export(server, index, tmp_path_factory.mktemp("saved") / "customers.likewise")
    server.call("POST", f"{index}/refresh")
    return index, saved, pa.Table.from_pylist(queries)


def test_entities_hold_on_spark(spark, server, name, tmp_path):
    index = server.load(name, [*PEOPLE, PEOPLE[0] | {"id": 5}], key="id", columns=["name", "city"], resolve={})
    server.call("POST", f"{index}/resolve")
    server.call("POST", f"{index}/rows", {"rows": [new := {"id": 6, "name": "Wulfric Dray", "city": "Leeds"}]})
    queries = pa.Table.from_pylist([*PEOPLE, new]).select(["name", "city"])
    expected = served(server, f"{index}/fuzzy-lookup", queries)
    assert (expected["_Key"].to_pylist(), expected["_Entity"].to_pylist()) == ([1, 2, 3, 4, 6], [1, 2, 3, 4, None])
    assert_same(look_up(spark.createDataFrame(queries), export(server, index, tmp_path / "saved")), expected)


@pytest.mark.parametrize(
    ("exact", "options"),
    [
        (False, {}),
        (False, {"limit": 3, "explain": True, "on": ["NAME", "street"], "only": ["review", "match"]}),
        (True, {"on": ["city"], "limit": 2, "output_prefix": "x.", "rename": {"_Row": "_Row"}}),
    ],
)
def test_the_answer_is_the_servers(spark, server, customers, exact, options):
    index, saved, queries = customers
    rows = spark.createDataFrame(queries)
    assert rows.rdd.getNumPartitions() > 1
    expected = served(server, f"{index}/{'lookup' if exact else 'fuzzy-lookup'}", queries, **options)
    assert len(expected) > 2500
    assert_same(look_up(rows, saved, exact=exact, **options), expected)
    if not options:
        assert expected["_Key"].to_pylist()[:3] == [queries["id"][77].as_py(), None, queries["id"][2].as_py()]


def test_row_tells_rows_apart_however_partitions_are_joined(spark, customers):
    _, saved, queries = customers
    rows = spark.createDataFrame(queries.take([2] * 20)).repartition(3)
    numbers = [line["_Row"] for line in look_up(rows, saved).coalesce(1).collect()]
    assert (len(set(numbers)), min(numbers)) == (20, 1)
    assert look_up(rows.limit(0), saved).count() == 0


def test_each_executor_maps_the_index_once_and_keeps_to_its_cores(spark, server, customers, tmp_path):
    # A small index is read, and not mapped.
    people, queries = samples.people(random.Random(2), 100_000), customers[2]
    index = server.load("spark-large", people, key="id", columns=["name", "street", "city"])
    saved, rows = export(server, index, tmp_path / "again"), spark.createDataFrame(queries).repartition(4)

    def maps():
        found = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found |= {(process.pid, area.addr): area.path for area in process.memory_maps(grouped=False)}
        return {place: path for place, path in found.items() if re.search(r"/likewise-\w+\.index$", path)}

    def threads(batches):
        import threading

        list(batches)
        yield pa.record_batch({"count": [sum("likewise" in thread.name for thread in threading.enumerate())]})

    before = maps()
    for _ in range(2):
        assert look_up(rows, saved).count() == len(queries)
    new = [path for place, path in maps().items() if place not in before]
    assert (len(new), len(set(new)), len(set(map(os.path.basename, new)))) == (2, 2, 1)
    assert max(line[0] for line in rows.mapInArrow(threads, "count long").collect()) == 1


def test_typed_columns_and_odd_names(spark, server, name, tmp_path):
    rows = [
        {"id": 2**64 - 1, "a.b": "Zoë Müller", "born": "1990-02-03", "price": 1.5, "ok": True, "tags": ["x"]},
        {"id": 7, "a.b": "John Sward", "born": "1985-12-31", "price": 20, "ok": None, "tags": None},
    ]
    index = server.load(name, rows, key="id", columns=["a.b", {"name": "born", "match": "exact"}, "price"])
    queries = {
        "who `is`.it": ["Zoe Muller", "Jonh Sward", None],
        "BORN": [datetime.date(1990, 2, 3), datetime.date(1985, 12, 31), None],
        "price": [Decimal("1.50"), Decimal("20.00"), None],
        "row": [{"a": [1, 2]}, None, {"a": []}],
        "c0": [b"\xff", b"", None],
    }
    table, options = pa.table(queries), {"map": {"who `is`.it": "a.b"}}
    given = spark.createDataFrame(table).withMetadata("price", {"comment": "net"})
    found = look_up(given, export(server, index, tmp_path / "saved"), **options)
    assert found.schema[: len(queries)] == given.schema
    expected = served(server, f"{index}/fuzzy-lookup", table, **options)
    assert expected["_Key"].to_pylist() == [2**64 - 1, 7, None]
    assert_same(found, expected)


def test_an_empty_index_and_the_services_own_weights(spark, server, customers, tmp_path):
    weights = np.load(ROOT / "indexes" / "likewise_engine" / "model" / "weights" / "lookup.npy")
    weights["out_bias"] -= 4
    np.save(tmp_path / "weights.npy", weights)
    table, answers = pa.table({"name": ["Jonh Sward", "Priya N"]}), []
    with serve(tmp_path, LIKEWISE_LOOKUP_WEIGHTS=str(tmp_path / "weights.npy")) as other:
        for each, rows in ((other, PEOPLE), (server, PEOPLE), (server, [])):
            index = f"/v1/indexes/weighed-{len(rows)}"
            each.call("PUT", index, {"key": "id", "columns": ["name"]})
            each.call("POST", f"{index}/rows", {"rows": rows})
            answers.append(served(each, f"{index}/fuzzy-lookup", table))
            # The same path each time, as a nightly job would use it.
            assert_same(look_up(spark.createDataFrame(table), export(each, index, tmp_path / "saved")), answers[-1])
    assert answers[0]["_Confidence"] != answers[1]["_Confidence"]


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ("nmae street city", {}, "lacks the column 'name'"),
        ("name name street city", {}, "'name' appears twice"),
        ("name street city _key", {}, "'_Key' clashes"),
        ("name street city", {"limt": 2}, "no option 'limt'"),
        ("name street city", {"limit": 10**6}, "limits.candidates"),
        ("name street city", {"fresh": True}, "'fresh' does not apply"),
    ],
)
def test_a_wrong_call_is_refused_before_any_job(spark, customers, columns, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        look_up(spark.range(1).selectExpr(*(f"'a' AS {name}" for name in columns.split())), customers[1], **options)


@pytest.mark.parametrize(
    ("value", "cause"), [("cast(x'ff' AS string)", "not UTF-8"), ("repeat('a', 40000)", "too long")]
)
def test_a_bad_value_fails_the_job_by_its_cause(spark, customers, value, cause):
    with pytest.raises(PythonException, match=f"from _Row 1 on: .*{cause}"):
        look_up(spark.range(1, numPartitions=1).selectExpr(f"{value} AS name"), customers[1], on=["name"]).collect()


def test_a_damaged_foreign_or_newer_file_is_refused(spark, customers, tmp_path):
    whole, path = customers[1].read_bytes(), tmp_path / "saved"
    middle = len(whole) // 2
    with pytest.raises(InvalidInput, match="No such file"):
        look_up(spark.range(1), path)
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:middle], flipped, b'{"status": 404}'):
        path.write_bytes(content)
        with pytest.raises(InvalidInput, match=r"damaged.*its export"):
            look_up(spark.range(1), path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("format", "2")
    with pytest.raises(InvalidInput, match="newer Likewise"):
        look_up(spark.range(1), path)


def test_executors_with_another_version_say_so(spark, server, people, tmp_path, monkeypatch):
    monkeypatch.setattr(index_file, "_writer", lambda: ["another version"])
    found = look_up(spark.createDataFrame(PEOPLE), export(server, people, tmp_path / "saved"))
    with pytest.raises(PythonException, match="same versions"):
        found.collect()


def test_the_export_holds_no_token_and_catches_up_with_a_source(following, table, tmp_path):
    followed = table("sqlite")
    source = {"connection": "sqlite", "table": followed.table, "sync": "manual"}
    following.call("PUT", followed.path, {"columns": ["name"], "source": source, "reconcile_token": "hush"})
    followed.run("INSERT INTO ref VALUES (4, 'Di')")
    saved = export(following, followed.path, tmp_path / "saved")
    assert (len(read_saved(saved)[0]), b"hush" in saved.read_bytes()) == (4, False)
    refusal(following.get("/v1/indexes/absent/export"), 404)


def test_the_first_format_opens_and_the_manuals_example_runs(spark, tmp_path, monkeypatch, capsys):
    """The stored file is the demo's index with one decision. Never make it again."""
    page = (ROOT / "docs" / "spark.md").read_text("utf-8")
    code, printed = re.search(r"(?s)```python\n(.*?)```\s+```text\n(.*?)```", page).groups()
    saved = ROOT / "tests" / "stored" / "customers.likewise"
    monkeypatch.chdir(saved.parent)
    exec(code, {})
    assert capsys.readouterr().out.strip() == printed.strip()
    (line,) = look_up(spark.createDataFrame([{"name": "The usual"}]), saved, on=["name"]).collect()
    assert (line["_Key"], line["_Confidence"]) == (2, 1)


def test_a_timestamp_finds_a_reference_with_or_without_a_zone(server, spark, name, tmp_path):
    rows = [{"id": 1, "day": "2024-02-01", "moment": "2024-02-01T05:00:00Z"}]
    saved = export(server, server.load(name, rows, key="id", columns=["day"]), tmp_path / "saved.likewise")
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        given = spark.sql("SELECT timestamp'2024-02-01 00:00' AS since, timestamp'2024-02-01 00:00' AS moment")
        found = look_up(given, saved, exact=True, on=["day", "moment"], map={"since": "day"})
        assert found.select("since", "moment", "_Key").collect() == [(*given.first(), 1)]
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)


def test_what_was_learnt_from_decisions_holds_on_the_executors(spark, server, name, tmp_path):
    index = server.load(name, test_learning.ROWS, **test_learning.DEFINITION)
    assert test_learning.teach(server, index)["in_use"]
    rows = pa.Table.from_pylist(test_learning.OTHERS)
    found = look_up(spark.createDataFrame(rows), export(server, index, tmp_path / "saved"), on=["name"])
    assert_same(found, served(server, f"{index}/fuzzy-lookup", rows, on=["name"]))


@pytest.mark.parametrize("exact", [True, False])
def test_filters(server, spark, name, tmp_path, exact):
    """Where only an end has a zone, a timestamp is still compared as the moment that it is."""
    versions = [(1, "PL", "2024-02-01T03:00:00Z"), (2, "DE", None), (3, "PL", "2024-02-01T06:00:00Z")]
    rows = [{"id": at, "name": "Łukasz Żółć", "land": land, "since": None, "until": end} for at, land, end in versions]
    saved = export(server, server.load(name, rows, key="id", columns=["name"]), tmp_path / "saved.likewise")
    filters = {"where": {"land": "PL"}, "between": {"sold": ["since", "until"]}}
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        moments = "timestamp'2024-01-31 23:00', timestamp'2024-02-01 01:00', NULL"
        given = spark.sql(f"SELECT 'Łukasz Żółć' AS name, explode(array({moments})) AS sold")
        found = look_up(given, saved, exact=exact, **filters).select("_Decision", "_Key").collect()
        assert found == [("match", 3), ("no_match", None), ("no_match", None)]
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)
