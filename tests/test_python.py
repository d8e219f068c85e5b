"""`import likewise`. What holds both in this process and through a client is tested on both."""

import datetime as dt
import gzip
import io
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PEOPLE
from servers import ROOT, environment

import likewise
from likewise.library import client as client_module
from likewise_engine.model.network import WEIGHTS
from scripts import keywords

ARROW = "application/vnd.apache.arrow.stream"
ON = {"columns": ["name", "city"], "key": "id"}
ORDERS = [
    {"order": 7, "name": "Priya Natarajn", "city": "Portland"},
    {"order": 8, "name": "Wulfric Dray", "city": "Hull"},
    {"order": 9, "name": "ZOE MULLER", "city": "Koln"},
    {"order": 10, "name": None, "city": None},
    {"order": 11, "name": "Priya Natarajn", "city": "Portland"},
]
KEYS = [2, None, 4, None, 2]


def as_stream(rows):
    return pa.Table.from_pylist(rows).to_reader(2)


def as_relation(rows):
    return duckdb.connect().from_arrow(pa.Table.from_pylist(rows))


KINDS = {
    "pandas": (pd.DataFrame, pd.DataFrame),
    "polars": (pl.DataFrame, pl.DataFrame),
    "arrow": (pa.Table.from_pylist, pa.Table),
    "stream": (as_stream, pa.Table),
    "duckdb": (as_relation, pa.Table),
    "dicts": (list, list),
}


def dicts(table):
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    return table if isinstance(table, list) else pa.table(table).to_pylist()


def column(table, name):
    return [row[name] for row in dicts(table)]


def python(code, **options):
    run = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stderr
    return run


@pytest.fixture(scope="module")
def client(server):
    with likewise.Client(str(server.base_url)) as client:
        yield client


@pytest.fixture(params=["here", "served"])
def either(request, client):
    return likewise if request.param == "here" else client


@pytest.fixture(scope="module")
def index(server):
    return likewise.Index(PEOPLE, **ON)


def served(server, path, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ORDERS), file)
    headers = {"Content-Type": "application/vnd.apache.parquet", "Accept": ARROW}
    response = server.post(path, params=options, content=file.getvalue(), headers=headers)
    return pa.ipc.open_stream(response.content).read_all().to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gets_the_servers_answer(server, people, client, either, kind):
    make, answered = KINDS[kind]
    found = either.match(make(PEOPLE), make(ORDERS), limit=3, explain=True, **ON)
    assert (type(found), dicts(found)) == (answered, served(server, f"{people}/fuzzy-lookup", limit=3, explain=True))
    grouped = either.group(make(ORDERS), columns=["name", "city"], key="order")
    assert dicts(grouped) == served(server, "/v1/group", columns="name,city", key="order")
    assert column(grouped, "_key_out") == [7, 8, 9, 10, 7]
    index = client.index("people") if either is client else likewise.Index(make(PEOPLE), **ON)
    assert column(index.fuzzy_lookup(make(ORDERS)), "_Key") == KEYS
    assert dicts(index.lookup(make(ORDERS), on="city")) == served(server, f"{people}/lookup", on="city")


def test_paths_give_arrow(either, tmp_path):
    (tmp_path / "known.csv.gz").write_bytes(gzip.compress(pd.DataFrame(PEOPLE).to_csv(sep=";", index=False).encode()))
    pq.write_table(pa.Table.from_pylist(ORDERS), tmp_path / "new.parquet")
    (tmp_path / "new.json").write_text(json.dumps(ORDERS))
    found = either.match(str(tmp_path / "known.csv.gz"), tmp_path / "new.parquet", **ON)
    assert (found["order"].type, found["_Key"].to_pylist()) == (pa.int64(), ["2", None, "4", None, "2"])
    assert column(either.group(tmp_path / "new.json", columns="name"), "_key_out") == [1, 2, 3, 4, 1]
    with pytest.raises(likewise.InvalidInput, match=r"absent\.csv: It cannot be read"):
        either.group(tmp_path / "absent.csv", columns="name")


def test_pandas_keeps_its_index_and_types_and_keys_stay_exact(either):
    known = pd.DataFrame(PEOPLE).assign(id=lambda rows: rows["id"] + 2**62, vip=True).set_index("id")
    rows = pd.DataFrame(ORDERS, index=pd.MultiIndex.from_tuples([("b", 1), ("a", 1), ("a", 1), ("z", 0), ("c", 2)]))
    rows = rows.astype({"order": "int8", "city": "category", "name": object}).assign(
        seen=pd.Timestamp("2026-03-01", tz="Europe/Oslo"),
        count=pd.array([1, None, 3, 4, 5], "Int16"),
        any=[1, "a", 2.5, None, []],
    )
    rows.iloc[3, 1] = np.nan
    before, found = rows.copy(), either.match(known, rows, **ON)
    pd.testing.assert_frame_equal(rows, before)
    pd.testing.assert_frame_equal(found[rows.columns], rows)
    assert found["_Key"].tolist() == [pd.NA if key is None else key + 2**62 for key in KEYS]
    assert list(map(str, found.dtypes[["_Key", "match_vip", "_Confidence"]])) == ["Int64", "boolean", "float64"]


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "dicts"])
def test_several_candidates_repeat_a_row_and_only_drops_some(either, kind):
    twins = [*PEOPLE, {"id": 5, "name": "Priya Natarajan", "city": "Portland"}]
    found = either.match(twins, KINDS[kind][0](ORDERS), limit=2, only="review", rename={"_Row": "line"}, **ON)
    assert [(row["order"], row["line"], row["_Rank"]) for row in dicts(found)] == [
        (7, 1, 1),
        (7, 1, 2),
        (11, 5, 1),
        (11, 5, 2),
    ]
    assert kind != "pandas" or found.index.tolist() == [0, 0, 4, 4]


def test_arrow_and_polars_keep_their_types(either):
    rows = pl.DataFrame(ORDERS, schema_overrides={"city": pl.Categorical, "order": pl.UInt8})
    rows = rows.with_columns(tags=pl.lit(["a"]), day=dt.date(2026, 3, 1))
    for table in (rows, pa.table(rows)):
        found = either.match(PEOPLE, table, only=["match"], **ON)
        assert (list(found.schema)[:5], column(found, "_Key")) == (list(table.schema), [2, 4, 2])
    assert either.match(PEOPLE, rows, **ON).select(rows.columns).schema == rows.schema


@pytest.mark.parametrize("make", [pd.DataFrame, list])
def test_a_value_is_the_same_whatever_holds_it(either, make):
    known = pa.table({"id": [1, 2, 3, 4], "code": ["12345678901", "2026-03-01", "0.1", "nan"]})
    values = [
        12345678901.0,
        np.int64(12345678901),
        Decimal(12345678901),
        pd.Timestamp("2026-03-01"),
        dt.date(2026, 3, 1),
    ]
    values += [np.datetime64("2026-03-01", "ns"), np.float32(0.1), np.nan, pd.NA, pd.NaT, None]
    columns = [{"name": "code", "match": "exact"}, "name"]
    found = either.match(
        known.append_column("name", [["Ada"] * 4]),
        make([{"code": value, "name": "Ada"} for value in values]),
        columns=columns,
        key="id",
    )
    keys = found["_Key"].fillna(0).tolist() if make is pd.DataFrame else [row["_Key"] or 0 for row in found]
    assert keys == [1, 1, 1, 2, 2, 2, 3, 0, 0, 0, 0]


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "dicts"])
def test_empty_tables(either, kind):
    make = KINDS[kind][0]
    assert len(found := either.match(PEOPLE, make(ORDERS)[:0], **ON)) == 0
    assert kind != "pandas" or str(found["_Key"].dtype) == "Int64"
    assert column(either.match(make(PEOPLE)[:0], make(ORDERS), **ON), "_Decision") == ["no_match"] * 5
    assert len(either.group(make(ORDERS)[:0], columns="name")) == 0


def test_a_period_is_read_as_it_is_written(either):
    known = pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M")})
    assert column(either.match(known, [{"month": "2026-02"}], columns="month"), "match_month") == ["2026-02"]


def test_labels_need_not_be_text(either):
    known, rows = pd.DataFrame([[7, "Ada Byron"]]), pd.DataFrame([["Byron", "Ada"]], columns=[5, 4])
    found = either.match(known, rows, columns=[{"name": 1}], key=known.columns[:1], entity=0, map={4: 1, 5: 1})
    assert (found.columns[:2].tolist(), found["_Key"].tolist()) == ([5, 4], [7])


def test_columns_that_are_not_compared_are_not_read(index):
    rows = pd.DataFrame(
        [[threading.Lock(), "John Sward", "\ud800", "Redmond"]], columns=["x", "name", "x", "city"], dtype=object
    )
    found = index.fuzzy_lookup(rows)
    assert (found.iloc[0, :4].tolist(), found["_Key"].tolist()) == (rows.iloc[0].tolist(), [1])


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (pd.DataFrame({"nmae": ["a"], "city": ["b"]}), {}, "lacks the column 'name'"),
        ([{"nmae": "a", "city": "b"}], {}, "No row has the column 'name'"),
        (pd.DataFrame([["a", "b", "c"]], columns=["name", "name", "city"]), {}, "'name'.* twice"),
        ([{"name": "\ud800"}], {}, "not UTF-8"),
        (pd.DataFrame({"name": ["\ud800"], "city": ["b"]}, dtype=object), {}, "not UTF-8"),
        ([{"name": "a", "city": "b", "_key": 1}], {}, "'_Key' clashes"),
        (ORDERS, {"limt": 2}, "no option 'limt'"),
        (ORDERS, {"limits": 3}, "'limits'"),
        (ORDERS, {"accept": 0.9}, "'accept'"),
        (ORDERS, {"key": "email"}, "In `reference`.*key"),
        (["Ada"], {}, "Row 1 is of the type str"),
        (ORDERS[0], {}, "Put one row in a list"),
        (pd.Series(["Ada"]), {}, "to_frame"),
        (pl.LazyFrame(ORDERS), {}, "collect"),
        (pa.chunked_array([["Ada"]]), {}, "cannot be read as a table"),
        (None, {}, "NoneType"),
    ],
)
def test_bad_input_raises_our_error_with_its_cause(either, rows, options, cause):
    with pytest.raises(likewise.Error, match=cause):
        either.match(PEOPLE, rows, **ON | options)


def test_limits_and_weights_belong_to_a_call(index, tmp_path):
    with pytest.raises(likewise.InvalidInput, match=r"limits\.request_rows"):
        likewise.Index(PEOPLE, limits={"request_rows": 4}, **ON).lookup(ORDERS)
    weights = np.zeros(1, WEIGHTS)
    weights["out_bias"] = -20
    np.save(tmp_path / "doubting.npy", weights)
    doubting = likewise.Index(PEOPLE, weights=tmp_path / "doubting.npy", **ON)
    assert [column(each.fuzzy_lookup(ORDERS[:1]), "_Key") for each in (doubting, index)] == [[None], [2]]
    pair = [ORDERS[0], PEOPLE[1], *PEOPLE[2:]]
    groups = [
        likewise.group(pair, columns=["name", "city"], weights=each) for each in (tmp_path / "doubting.npy", None)
    ]
    assert [len(set(column(each, "_key_out"))) for each in groups] == [4, 3]


def test_threads_share_an_index(index):
    rows = pd.DataFrame(ORDERS * 60)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda size: column(index.fuzzy_lookup(rows[:size]), "_Key"), range(5, 300, 25)))
    assert answers == [(KEYS * 60)[:size] for size in range(5, 300, 25)]


def test_an_export_loads_with_its_decisions_and_saves_again(client, name, tmp_path):
    served, asked = client.index(name), [{"name": "The Countess", "city": "Hull"}, *ORDERS]
    served.define(**ON)
    served.replace(pd.DataFrame(PEOPLE))
    served.decide([{"row": asked[0], "is": np.int64(3)}])
    served.export(tmp_path / "export")
    likewise.Index.load(tmp_path / "export").save(tmp_path / "again")
    loaded = likewise.Index.load(tmp_path / "again")
    assert pickle.loads(pickle.dumps(loaded)).fuzzy_lookup(asked) == served.fuzzy_lookup(asked)
    assert (len(loaded), column(loaded.fuzzy_lookup(asked), "_Key")) == (4, [3, *KEYS])
    with pytest.raises(likewise.Error, match="cannot be written"):
        loaded.save(tmp_path / "absent" / "saved")
    with pytest.raises(likewise.Error, match="cannot be read"):
        likewise.Index.load(ROOT / "README.md")


def test_a_loaded_decision_reads_a_column_that_is_no_longer_compared(client, name, tmp_path):
    served, asked = client.index(name), [{"name": "The Countess", "city": city} for city in ("Hull", "Rome")]
    served.define(**ON)
    served.replace(PEOPLE)
    served.decide([{"row": asked[0], "is": 3}])
    served.define(key="id", columns=["name"])
    served.export(tmp_path / "export")
    for index in (served, likewise.Index.load(tmp_path / "export")):
        assert column(index.fuzzy_lookup(asked), "_Decision") == ["match", "review"]


def test_a_client_keeps_an_index(client, name):
    index = client.index(name)
    with pytest.raises(likewise.NotFound, match=name):
        index.status()
    index.define(key="code", columns="name")
    price = Decimal("0.12345678901234567890123")
    assert index.replace([{"code": code, "name": "Ada", "price": price} for code in ("..", "a/b?", 7)])["rows"] == 3
    assert index.upsert(pl.DataFrame({"code": ["x"], "who": ["Bo"]}), map={"who": "name"})["written"] == 1
    index.delete_row("..")
    assert (index.row("a/b?")["price"], index.row(7.0)["code"], index.refresh()["rows"]) == (price, 7, 3)
    with pytest.raises(likewise.Conflict):
        index.replace([])
    (decision,) = index.decide([{"row": {"who": "Cy"}, "is": "x"}], map={"who": "name"})
    assert index.decisions() == [decision]
    index.delete_decision(decision["id"])
    assert (index.decisions(), name in [each["name"] for each in client.indexes()]) == ([], True)
    index.delete()
    assert name not in [each["name"] for each in client.indexes()]


@pytest.mark.parametrize("kind", ["pandas", "dicts"])
def test_a_client_runs_a_pipeline(client, people, name, kind):
    pipeline, rows = client.pipeline(name), KINDS[kind][0](ORDERS)
    steps = [{"validate": {"columns": {"name": {"required": True}}}}, {"fuzzy_lookup": {"index": "people"}}]
    assert pipeline.define(steps) == pipeline.definition() in client.pipelines()
    assert column(pipeline.run(rows), "_Outcome") == ["match", "new", "match", "invalid", "match"]
    some = dicts(pipeline.run(rows, only=["new", "invalid"]))
    assert [(row["order"], list(row)[3]) for row in some] == [(8, "_Outcome"), (10, "_Outcome")]
    pipeline.delete()


@pytest.mark.parametrize("kind", ["pandas", "dicts"])
def test_a_client_stores_runs(client, people, kind):
    rows = KINDS[kind][0](ORDERS)
    matched = client.index("people").store_run(rows, title="Orders, März", on="name")
    assert column(client.run(matched.id).rows(), "_Key") == KEYS
    assert matched.change(accept={"confidence": 1})["counts"]["review"] == len(matched.rows(decision="review")) > 0
    assert matched.reviews(limit=1)["rows"][0]["input"].keys() == {"name"}
    assert client.runs("people")[0]["title"] == "Orders, März"
    grouped = client.store_group_run(rows, columns=["name", "city"], survive={"order": {"newest": "order"}})
    assert column(grouped.groups(min_size=2), "order") == [11]
    (decision,) = grouped.decide([{"apart": (1, 5)}])
    assert len(grouped.groups()) == len(set(column(grouped.rows(rename={"_key_out": "group"}), "group"))) == 5
    grouped.delete_decision(decision["id"])
    assert grouped.status()["counts"]["groups"] == 4
    for run in (matched, grouped):
        run.delete()
        with pytest.raises(likewise.NotFound):
            run.status()


def test_a_large_call_is_a_job_that_leaves_nothing(server, people, monkeypatch):
    monkeypatch.setattr(client_module, "_WORTH_A_JOB", 0)
    before = server.call("GET", "/v1/jobs")
    with likewise.Client(str(server.base_url)) as client:
        assert column(client.index("people").fuzzy_lookup(ORDERS), "_Key") == KEYS
        assert column(client.match(PEOPLE, ORDERS, **ON), "_Key") == KEYS
        with pytest.raises(likewise.InvalidInput, match="'nmae'"):
            client.group([{"nmae": "Ada"}], columns="name")
    assert server.call("GET", "/v1/jobs") == before


@contextmanager
def answering(*answers):
    """A server that gives these statuses and `Retry-After`s in turn. Gives its URL, and the keys that it is sent."""
    left, keys = list(answers), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, retry = left.pop(0)
            keys.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if status == 502 else "application/problem+json")
            self.send_header("Retry-After", retry)
            self.end_headers()
            self.wfile.write(b'{"indexes": [], "detail": "Busy."}')

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{mock.server_port}", keys
        finally:
            mock.shutdown()


def test_a_client_heeds_retry_after(monkeypatch):
    waits = []
    monkeypatch.setattr("likewise.library.connection.time.sleep", waits.append)
    answers = [(429, "5"), (503, "Thu, 01 Jan 2026 00:00:00 GMT"), (200, ""), (429, "301"), (503, ""), (502, "1")]
    with answering(*answers) as (url, keys), likewise.Client(url, api_key="secret\n") as client:
        assert (client.indexes(), waits, keys) == ([], [5, 0.1], ["Bearer secret"] * 3)
        for error, cause in ((likewise.Overloaded, "Busy"), (likewise.Unavailable, "Busy"), (likewise.Error, "502")):
            with pytest.raises(error, match=cause):
                client.indexes()
        assert len(waits) == 2
    with pytest.raises(likewise.InvalidInput, match="http://"):
        likewise.Client("localhost:8000")


def test_progress(index, capsys):
    told = []
    index.fuzzy_lookup(ORDERS * 200, progress=lambda done, total: told.append((done, total)))
    index.fuzzy_lookup(ORDERS)
    assert (told[-1], told == sorted(told), capsys.readouterr().err) == ((1000, 1000), True, "")
    likewise.group(ORDERS, columns="name", progress=True)
    assert "Grouping #################### 100%" in capsys.readouterr().err


def test_a_notebook_shows_long_work_and_the_first_compiling(index, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr("likewise.library.arguments._QUICK", 3600)
    index.fuzzy_lookup(ORDERS)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("likewise.library.arguments._QUICK", 0)
    monkeypatch.setattr("likewise.library.progress.is_compiled", lambda task: False)
    index.fuzzy_lookup(ORDERS)
    shown = capsys.readouterr().err
    assert ("Compiling" in shown, "100%" in shown) == (True, True)


def test_the_callers_process_is_left_alone(server, tmp_path):
    (tmp_path / "rows.csv").write_text("name\nAda Byron\n")
    code = """if True:
        import csv, gc, logging, os, signal, sys
        def state():
            os.umask(mask := os.umask(0))
            hooks = [each for each in sys.meta_path if "likewise" in type(each).__module__]
            return (dict(os.environ), mask, gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), hooks,
                    csv.field_size_limit(), logging.root.handlers[:], signal.getsignal(signal.SIGTERM))
        before = state()
        import likewise
        assert not {"numpy", "pyarrow", "pydantic", "numba"} & set(sys.modules)
        assert likewise.match("rows.csv", [{"name": "Ada Byron"}], columns="name")[0]["_Key"] == 1
        likewise.group("rows.csv", columns="name")
        assert not {"fastapi", "starlette", "sqlalchemy", "httpx", "polars"} & set(sys.modules)
        assert state() == before
    """
    assert python(code, cwd=tmp_path).stderr == ""


def test_the_keywords_are_the_options():
    assert keywords.TARGET.read_text("utf-8") == keywords.source(), "Run python -m scripts.keywords"
