"""The default limits, and degenerate input below them, on a server with a cap on memory and processor time."""

import gzip
import io
import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from capped import LOOKUP, MIB, begin, capped_server, within
from servers import CSV, ROOT, environment, lines, refusal

from likewise.formats.media import ARROW_STREAM, JSON, JSON_LINES, PARQUET, XLSX
from likewise.limits.caps import Limits

TEXT = "text/csv"


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with capped_server(tmp_path_factory.mktemp("capped"), memory_bytes="1GiB") as server:
        server.call("PUT", "/v1/indexes/many", {"columns": ["name"]})
        server.call("PUT", "/v1/indexes/many/rows", content=b"name\n" + b"John Smith\n" * 50_000, headers=CSV)
        steps = [{"dedupe": {"on": ["name"]}}, {"fuzzy_lookup": {"index": "one"}}, {"group": {"columns": ["name"]}}]
        server.call("PUT", "/v1/pipelines/all", {"steps": steps})
        yield server


def bomb(start, repeated, mebibytes, end=b""):
    """gzip members may follow each other."""
    return gzip.compress(start) + gzip.compress(repeated * (MIB // len(repeated))) * mebibytes + gzip.compress(end)


def as_json(**body):
    return json.dumps(body).encode()


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **{"compression": "zstd"} | options)
    return file.getvalue()


def arrow(columns):
    file, table = io.BytesIO(), pa.table(columns)
    with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return file.getvalue()


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), value)


def views(rows):
    """Each shows the same text of 1 MiB."""
    _, view, text = pa.array(["é" * (MIB // 2)], pa.string_view()).buffers()
    return pa.Array.from_buffers(pa.string_view(), rows, [None, pa.py_buffer(view.to_pybytes()[:16] * rows), text])


def varint(number, width=0):
    """As Thrift writes a number that is not negative, in at least so many bytes."""
    width = max(width, -(-(2 * number).bit_length() // 7))
    return bytes((2 * number >> 7 * at) & 127 | 128 * (at < width - 1) for at in range(width))


def understated_parquet(mebibytes):
    """Its footer says that the column expands to one byte."""
    data = parquet({"name": ["a" * (mebibytes * MIB)]}, use_dictionary=False, write_statistics=False)
    about = pq.read_metadata(io.BytesIO(data))
    true, start = varint(about.row_group(0).column(0).total_uncompressed_size), len(data) - 8 - about.serialized_size
    data = data[:start] + data[start:].replace(true, varint(1, len(true)))
    assert pq.read_metadata(io.BytesIO(data)).row_group(0).column(0).total_uncompressed_size == 1
    return data


def fixed_length_parquet():
    return parquet({"name": repeated(pa.array([b"a" * 100_000], pa.binary(100_000)), 1000)}, store_schema=False)


def delta_parquet(values, **options):
    encodings = {"name": "DELTA_BYTE_ARRAY", "name.list.element": "DELTA_BYTE_ARRAY"}
    return parquet({"name": values}, use_dictionary=False, column_encoding=encodings, write_statistics=False, **options)


def workbook(part, old, new, compression=zipfile.ZIP_DEFLATED):
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["name"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed, "w", compression, compresslevel=1) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new + old) if part in name else source.read(name))
    return changed.getvalue()


MANY = "/v1/indexes/many/fuzzy-lookup"
PAST_A_LIMIT = {
    "gzipped JSON": ("json_bytes", 413, LOOKUP, JSON, lambda: bomb(b"", b" ", 600)),
    "gzipped CSV": ("decoded_bytes", 413, LOOKUP, TEXT, lambda: bomb(b"name\n", b"a\n", 5000)),
    "Parquet dictionary": (
        *("decoded_bytes", 413, LOOKUP, PARQUET),
        lambda: parquet({"name": repeated(["a" * MIB], 5000)}),
    ),
    "Arrow dictionary": (
        *("decoded_bytes", 413, LOOKUP, ARROW_STREAM),
        lambda: arrow({"name": repeated(["a" * MIB], 5000)}),
    ),
    "Arrow views": ("decoded_bytes", 413, LOOKUP, ARROW_STREAM, lambda: arrow({"name": views(MIB)})),
    "Arrow dictionary of views": (
        "decoded_bytes",
        413,
        LOOKUP,
        ARROW_STREAM,
        lambda: arrow({"name": repeated(views(MIB), 1)}),
    ),
    "one long value for a large group": (
        *("decoded_bytes", 413, '/v1/group?columns=name&survive={"note":"longest"}', TEXT),
        lambda: b"name,note\nAda," + b"x" * MIB + b"\n" + b"Ada,y\n" * 5000,
    ),
    "expanded past the memory": ("memory_bytes", 413, LOOKUP, TEXT, lambda: bomb(b"name\n", b"a\n", 1100)),
    "cells past the memory": (
        *("memory_bytes", 413, LOOKUP, JSON),
        lambda: as_json(rows=[{}] * 30_000 + [dict.fromkeys(map(str, range(2000)))]),
    ),
    "candidates past the memory": (
        *("memory_bytes", 413, f"{MANY}?limit=1000", TEXT),
        lambda: b"name\n" + b"John Smith\n" * 19_000,
    ),
    "JSON rows": ("request_rows", 422, LOOKUP, JSON, lambda: bomb(b'{"rows": [', b"{},", 30, b"{}]}")),
    "pairs": ("request_rows", 422, "/v1/compare", JSON, lambda: bomb(b'{"pairs": [', b"[],", 30, b"[]]}")),
    "Arrow rows": ("request_rows", 422, LOOKUP, ARROW_STREAM, lambda: arrow({"name": pa.nulls(10**7 + 1)})),
    "columns": ("stored_columns", 422, LOOKUP, TEXT, lambda: b"name" + b"," * 2000 + b"\n"),
    "key columns": (
        *("stored_columns", 422, "/v1/group", JSON),
        lambda: as_json(rows=[{}], columns=["name"], key=list(map(str, range(30_000)))),
    ),
    "cell": ("cell_bytes", 422, LOOKUP, TEXT, lambda: bomb(b"name,note\na,", b"x", 5)),
    "endless CSV row": ("row_values", 422, LOOKUP, TEXT, lambda: bomb(b"name,note\na", b",", 20)),
    "lists in a JSON row": ("row_values", 422, LOOKUP, JSON, lambda: bomb(b'{"rows": [{"a": [', b"[],", 20, b"0]}]}")),
    "endless JSON line": ("row_values", 422, LOOKUP, JSON_LINES, lambda: bomb(b"", b"{}", 20)),
    "list in Parquet": (
        *("row_values", 422, LOOKUP, PARQUET),
        lambda: parquet({"name": pa.ListArray.from_arrays([0, 5_000_001], np.zeros(5_000_001, np.int8))}),
    ),
    "xlsx styles": ("row_values", 422, LOOKUP, XLSX, lambda: workbook("styles", b"</cellXfs>", b"<xf/>" * 5_000_001)),
    "options": ("option_values", 422, LOOKUP, JSON, lambda: as_json(rows=[], on=[1] * 300_000)),
    "fuzzy cell": ("compared_characters", 422, LOOKUP, TEXT, lambda: b"name\n" + b"x" * 40_000),
    "limit": ("candidates", 422, f"{LOOKUP}?limit=1001", TEXT, lambda: b"name\nAda\n"),
    "answer": ("answer_candidates", 422, f"{MANY}?limit=1000", TEXT, lambda: b"name\n" + b"Ada\n" * 20_001),
    "exhaustive": ("exhaustive_pairs", 422, f"{MANY}?exhaustive=true", TEXT, lambda: b"name\n" + b"Ada\n" * 20_001),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_default_limit_the_refusal_is_cheap_and_names_it(capped, case):
    limit, status, path, media_type, body = PAST_A_LIMIT[case]
    with within(capped, mebibytes=250, seconds=10):
        response = capped.post(path, content=body(), headers={"Content-Type": media_type})
    assert f"limits.{limit}" in refusal(response, status)


@pytest.mark.parametrize(
    ("limit", "media_type", "length"),
    [("json_bytes", JSON, 513 * MIB), ("file_bytes", TEXT, 2049 * MIB), ("memory_bytes", TEXT, 1025 * MIB)],
)
def test_a_body_that_is_announced_as_too_large_is_not_waited_for(capped, limit, media_type, length):
    with within(capped, mebibytes=20, seconds=2):
        response = begin(capped, LOOKUP, b"", length, media_type=media_type).getresponse()
    assert response.status == 413
    assert f"limits.{limit}" in response.read().decode()


@pytest.fixture(scope="module")
def low(tmp_path_factory):
    limits = {"decoded_bytes": "20MiB", "index_rows": 2, "compared_columns": 1, "row_values": 1000, "row_bytes": "1MiB"}
    with capped_server(tmp_path_factory.mktemp("low"), **limits) as server:
        yield server


@pytest.mark.parametrize(
    ("limit", "status", "path", "media_type", "body"),
    [
        ("decoded_bytes", 413, LOOKUP, PARQUET, lambda: understated_parquet(100)),
        ("decoded_bytes", 413, LOOKUP, ARROW_STREAM, lambda: arrow({"name": ["a" * (100 * MIB)]})),
        ("decoded_bytes", 413, LOOKUP, XLSX, lambda: workbook("sheet1", b"</sheetData>", b" " * (100 * MIB))),
        ("decoded_bytes", 413, LOOKUP, XLSX, lambda: workbook("sheet1", b"</row>", b"<c><v>1</v></c>" * MIB)),
        ("decoded_bytes", 413, LOOKUP, XLSX, lambda: workbook("sheet1", b"</row>", b'<c r="Z999999"><v>1</v></c>')),
        ("decoded_bytes", 413, LOOKUP, PARQUET, fixed_length_parquet),
        ("decoded_bytes", 413, LOOKUP, PARQUET, lambda: delta_parquet(["a" * 100_000] * 1000)),
        (
            "decoded_bytes",
            413,
            LOOKUP,
            PARQUET,
            lambda: delta_parquet([["a" * 100_000] * 1000], data_page_version="2.0"),
        ),
        ("row_bytes", 422, LOOKUP, TEXT, lambda: bomb(b"name,note\na,", b"x", 15)),
        ("index_rows", 422, "/v1/indexes/one/rows", TEXT, lambda: b"id,name\n2,Ada\n3,Bo\n"),
        ("compared_columns", 422, "/v1/group?columns=a,b", TEXT, lambda: b"a,b\n1,2\n"),
    ],
    ids=[
        "Parquet with false sizes",
        "Arrow",
        "xlsx",
        "xlsx row",
        "xlsx with a far cell",
        "Parquet of fixed length",
        "deltas",
        "deltas in a list",
        "endless cell",
        "index",
        "compared",
    ],
)
def test_past_a_lowered_limit_nothing_is_expanded(low, limit, status, path, media_type, body):
    with within(low, mebibytes=70, seconds=5):
        response = low.post(path, content=body(), headers={"Content-Type": media_type})
    assert f"limits.{limit}" in refusal(response, status)


@pytest.mark.parametrize(
    ("cause", "status", "path", "media_type", "body"),
    [
        ("fields", 422, LOOKUP, JSON, lambda: as_json(**dict.fromkeys(map(str, range(200_000))))),
        ("faults", 422, LOOKUP, JSON, lambda: as_json(rows=[], on=[1] * 100_000)),
        ("too deep", 422, LOOKUP, JSON_LINES, lambda: b'{"name": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
        ("too deep", 422, "/v1/compare", JSON, lambda: b'{"pairs": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
        ("Line 1", 422, "/v1/pipelines/all/run", JSON_LINES, lambda: b'{"name": "\\ud800"}'),
        ("Line 1", 422, "/v1/pipelines/all/run", JSON_LINES, lambda: b'{"\\udc00": "a"}'),
        ("Line 2", 422, "/v1/group?columns=name", TEXT, lambda: b"name\n\xed\xa0\x80\n"),
        ("utf-16", 422, LOOKUP, TEXT, lambda: "name\n\ud800a".encode("utf-16", "surrogatepass")),
        ("utf-7", 422, f"{LOOKUP}?encoding=utf-7", TEXT, lambda: b"name\n+2AA-\n"),
        ("zlib", 422, f"{LOOKUP}?encoding=zlib", TEXT, lambda: b"name\n"),
        ("punycode", 422, f"{LOOKUP}?encoding=punycode", TEXT, lambda: b"name-" + b"a" * MIB),
        ("entities", 422, LOOKUP, XLSX, lambda: workbook("sheet1", b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]>')),
        ("compressed", 422, LOOKUP, XLSX, lambda: workbook("none", b"", b"", zipfile.ZIP_BZIP2)),
    ],
)
def test_malformed_input_gets_its_cause(capped, cause, status, path, media_type, body):
    with within(capped, mebibytes=100, seconds=5):
        response = capped.post(path, content=body(), headers={"Content-Type": media_type})
    assert cause in refusal(response, status)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_parquet_with_deltas_is_measured_by_what_it_holds(low, compression, version):
    """It is within the limit, though each value could be as long as its page."""
    names = [f"{'John Smith'[: at % 11]} {at * at}" if at % 7 and at < 9000 else None for at in range(12_000)]
    for values in (names, [[name] for name in names]):
        body = delta_parquet(values, compression=compression, data_page_version=version, row_group_size=9000)
        answer = low.post("/v1/preview", content=body, headers={"Content-Type": PARQUET})
        assert answer.json().get("rows") == len(names), answer.text


@pytest.mark.parametrize("write", [delta_parquet, lambda values: parquet({"name": values}, compression="none")])
def test_no_damaged_byte_of_a_parquet_file_crashes_the_service(low, write):
    """pyarrow aborts the process when asked about a chunk whose statistics do not fit the schema."""
    whole, statuses = write([["Ada", None], [], None]), set()
    with within(low, mebibytes=70, seconds=20):
        for at in range(len(whole) - 8 - pq.read_metadata(io.BytesIO(whole)).serialized_size + 250):
            body = whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]
            statuses.add(low.post("/v1/preview", content=body, headers={"Content-Type": PARQUET}).status_code)
    assert {200, 422} <= statuses <= {200, 413, 422}


def test_a_million_identical_rows(capped):
    rows = b"name\n" + b"John Smith\n" * 1_000_000

    def last_line(path):
        with within(capped, mebibytes=500, seconds=30):
            answer = capped.post(path, content=rows, headers=CSV)
        assert answer.content.count(b"\n") == 1_000_001
        return lines(answer.text.partition("\n")[0] + "\n" + answer.text[:-1].rpartition("\n")[2])[0]

    assert last_line(LOOKUP)["_Key"] == "1"
    assert last_line("/v1/group?columns=name")["_key_out"] == "1"
    assert last_line("/v1/pipelines/all/run")["_DuplicateOf"] == "0"
    with within(capped, mebibytes=500, seconds=30):
        files = {"reference": ("reference.csv", rows), "rows": ("rows.csv", b"name\nJohn Smith\n")}
        assert lines(capped.post("/v1/match?columns=name", files=files))[0]["_Decision"] == "review"


@pytest.mark.parametrize("accept", [JSON, TEXT, JSON_LINES])
@pytest.mark.parametrize("path", ["/v1/indexes/long/fuzzy-lookup", "/v1/pipelines/long/run"])
def test_an_answer_that_repeats_a_long_row_is_made_in_parts(capped, path, accept):
    capped.load("long", [{"id": 1, "name": "Ada", "note": "x" * MIB}], key="id", columns=["name"])
    capped.call("PUT", "/v1/pipelines/long", {"steps": [{"lookup": {"index": "long"}}]})
    with (
        within(capped, mebibytes=120, seconds=10),
        capped.stream("POST", path, json={"rows": [{"name": "Ada"}] * 150}, headers={"Accept": accept}) as answer,
    ):
        assert answer.headers["content-encoding"] == "gzip"
        assert 150 * MIB < sum(map(len, answer.iter_bytes())) < 151 * MIB


def test_long_rows_among_short_ones_are_read_whole_and_in_order(capped):
    notes = {7: "é," * MIB, 5000: '"\r\n' * 50_000, 5001: "[" * MIB}
    rows = [{"name": f"n{at}", "note": notes.get(at, "")} for at in range(6000)]
    quoted = (f'{row["name"]},"{row["note"].replace(chr(34), chr(34) * 2)}"' for row in rows)
    bodies = {
        JSON: as_json(rows=rows),
        JSON_LINES: "\n".join(map(json.dumps, rows)).encode(),
        # The short row makes the file irregular.
        f"{TEXT}; charset=utf-16": "\r\n".join(["name,note", "n0", *list(quoted)[1:]]).encode("utf-16-le"),
    }
    for media_type, body in bodies.items():
        with within(capped, mebibytes=200, seconds=10):
            answer = capped.post(LOOKUP, content=body, headers={"Content-Type": media_type, "Accept": PARQUET})
        assert pq.read_table(io.BytesIO(answer.content), columns=["name", "note"]).to_pylist() == rows


@pytest.mark.parametrize("operation", ["fuzzy-lookup", "lookup"])
def test_a_large_json_answer_is_the_small_ones_joined(capped, operation):
    values = [None, 'a "b"\n\\é', 12, 1.5, True, [1, {"a": None}], ""]
    stored = [
        {
            "k": at % 9,
            'k"2': f"t{at}",
            "name": f"Ada {at // 3}",
            "city": "Rome" if at % 5 else None,
            "v": values[at % 7],
        }
        for at in range(300)
    ]
    path = capped.load("mixed", stored, key=["k", 'k"2'], columns=["name", "city"])
    rows = [{"name": f"Ada {at % 110}" if at % 13 else None, "city": "Rome" if at % 7 else None} for at in range(400)]
    capped.call("POST", f"{path}/rows", {"rows": [{"k": 0, 'k"2': "new", "name": "Ada 105", "city": "Rome"}]})

    def results(some):
        text = capped.post(f"{path}/{operation}", json={"rows": some, "limit": 4}).text
        return text.removeprefix('{"stale":false,"results":[').removesuffix("]}")

    whole = results(rows)
    assert whole == ",".join(results(rows[at : at + 50]) for at in range(0, len(rows), 50))
    assert {result["decision"] for result in json.loads(f"[{whole}]")} == {"match", "review", "no_match"}


def test_the_manual_has_every_limit():
    assert re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/limits.md").read_text(), re.MULTILINE) == list(
        Limits.model_fields
    )


def test_the_settings_are_read_before_the_kernels_look_for_their_cache():
    code = "import sys, likewise.config.settings; sys.exit('likewise_engine.runtime.jit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=environment()).returncode == 0
