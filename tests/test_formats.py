"""TSV, JSON Lines, Parquet, Arrow and xlsx, in and out."""

import csv
import gzip
import io
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from servers import likewise, lines, refusal, serve

from likewise.formats.media import ARROW_FILE, ARROW_STREAM, CSV, FILES, JSON_LINES, PARQUET, TSV, XLSX
from likewise_engine.tables.json_list import split_list

ROWS = [
    {"no": "007", "name": "Zoë Müller", "city": "Köln"},
    {"no": "1e3", "name": "John Sward", "city": "Redmond"},
    {"no": "NA", "name": 'Xu "Qwfp",\n\\', "city": "<r>&</r>"},
]


def workbook(**sheets):
    """A cell is a value, or a value and its number format."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for line, row in enumerate(rows):
                for place, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write(line, place, cell[0], book.add_format({"num_format": cell[1]}))
                    elif str(cell).startswith("<r>"):
                        sheet.write_rich_string(line, place, cell[0], cell[1], cell[2:])
                    else:
                        sheet.write(line, place, cell)
    return file.getvalue()


def encode(rows, form, **options):
    if form == JSON_LINES:
        return "".join(json.dumps(row) + "\r\n\n" for row in rows).encode()
    if form == XLSX:
        return workbook(Rows=[list(rows[0]), *(row.values() for row in rows)])
    if form in (CSV, TSV):
        text = io.StringIO()
        csv.writer(text, delimiter="\t" if form == TSV else ",").writerows([rows[0], *(row.values() for row in rows)])
        return text.getvalue().encode()
    table, file = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), io.BytesIO()
    if form == PARQUET:
        pq.write_table(table, file, **options)
    else:
        start = pa.ipc.new_file if form == ARROW_FILE else pa.ipc.new_stream
        with start(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table)
    return file.getvalue()


def table_of(data, form):
    if form == PARQUET:
        return pq.read_table(io.BytesIO(data))
    return (pa.ipc.open_file if form == ARROW_FILE else pa.ipc.open_stream)(data).read_all()


def decode(response, form):
    assert response.is_success, response.text
    assert response.headers["content-type"].startswith(form)
    if form == JSON_LINES:
        return list(map(json.loads, response.content.splitlines()))
    if form == XLSX:
        header, *rows = openpyxl.load_workbook(io.BytesIO(response.content), data_only=True).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if form in (CSV, TSV):
        return list(csv.DictReader(io.StringIO(response.text, newline=""), delimiter="\t" if form == TSV else ","))
    return table_of(response.content, form).to_pylist()


@pytest.fixture
def send(server, people):
    def post(content, form, accept=None, path=f"{people}/fuzzy-lookup", **params):
        return server.post(
            path, content=content, headers={"Content-Type": form, "Accept": accept or "*/*"}, params=params
        )

    return post


@pytest.mark.parametrize("form", FILES)
def test_every_format_gives_the_same_answer(send, form):
    clean = send(encode(ROWS, CSV), CSV).text
    assert send(encode(ROWS, form), form, CSV).text == clean
    assert send(gzip.compress(encode(ROWS, form)), form, CSV).text == clean
    found = decode(send(encode(ROWS, form), form), form)
    assert [{name: line[name] for name in ROWS[0]} for line in found] == ROWS
    assert list(found[0]) == clean.partition("\n")[0].split(",")
    assert [line["_Key"] for line in found] == (["4", "1", ""] if form in (CSV, TSV) else [4, 1, None])
    assert decode(send(encode(ROWS, form), form, only="review"), form) == []
    grouped = decode(send(encode(ROWS * 2, form), form, path="/v1/group", columns="name"), form)
    assert [line["name_clean"] for line in grouped] == [row["name"] for row in ROWS * 2]


TYPED = {
    "name": (["John Sward", None], None, "John Sward"),
    "city": (["Redmond", None], pa.dictionary(pa.int8(), pa.string()), "Redmond"),
    "big": ([2**63 + 1, None], pa.uint64(), "9223372036854775809"),
    "phone": ([12345678901.0, None], None, "12345678901"),
    "tiny": ([1.5e-8, None], None, "0.000000015"),
    "price": ([Decimal("0.00000000"), None], pa.decimal128(12, 8), "0.00000000"),
    "day": ([date(2024, 2, 1), None], None, "2024-02-01"),
    "midnight": ([datetime(2024, 2, 1), None], pa.timestamp("ns"), "2024-02-01"),
    "moment": ([datetime(2024, 2, 1, 10, 0, 0, 500_000), None], None, "2024-02-01T10:00:00.5"),
    "zoned": ([datetime(2024, 2, 1, tzinfo=UTC), None], None, "2024-02-01T00:00:00Z"),
    "time": ([time(10, 0), None], None, "10:00:00"),
    "flag": ([True, None], None, "true"),
    "tags": ([[{"a": "x"}], None], None, '[{"a":"x"}]'),
    "uuid": ([uuid.UUID(int=1).bytes, None], pa.uuid(), "00000000-0000-0000-0000-000000000001"),
    "bytes": ([b"\xff", None], None, "\\xff"),
    "nothing": ([None, None], None, ""),
}


@pytest.mark.parametrize("form", [PARQUET, ARROW_FILE, ARROW_STREAM])
def test_typed_columns_come_back_untouched_and_read_as_plain_text(send, form):
    content = encode(pa.table({name: pa.array(values, kind) for name, (values, kind, _) in TYPED.items()}), form)
    answer = table_of(send(content, form, limit=2).content, form)
    assert answer.select(list(TYPED)).equals(table_of(content, form))
    assert [str(answer[name].type) for name in ("_Row", "_Key", "_Similarity")] == ["int64", "int64", "double"]
    first, second = lines(send(content, form, CSV))
    assert {name: first[name] for name in TYPED} == {name: text for name, (_, _, text) in TYPED.items()}
    assert {second[name] for name in TYPED} == {""}
    assert decode(send(content, form, JSON_LINES), JSON_LINES)[0]["tags"] == [{"a": "x"}]
    (cells, _) = decode(send(content, form, XLSX), XLSX)
    assert [cells[name] for name in ("big", "phone", "day")] == [str(2**63 + 1), 12345678901, datetime(2024, 2, 1)]


def test_views_and_delta_encodings_are_read(send):
    clean, table = send(encode(ROWS, CSV), CSV).text, pa.Table.from_pylist(ROWS)
    views = pa.Table.from_pylist(ROWS, pa.schema([(name, pa.string_view()) for name in table.column_names]))
    assert send(encode(views, ARROW_FILE), ARROW_FILE, CSV).text == clean
    text = pa.array(["a", "b", "a"], pa.string_view())
    nested = views.append_column("kind", pa.DictionaryArray.from_arrays([0, 1, 0], text))
    nested = nested.append_column("tags", pa.LargeListArray.from_arrays([0, 1, 2, 3], text))
    found = decode(send(encode(nested, ARROW_STREAM), ARROW_STREAM, only="match"), ARROW_STREAM)
    assert (found[1]["kind"], found[1]["tags"]) == ("b", ["b"])
    deltas = encode(table, PARQUET, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY", row_group_size=2)
    assert send(deltas, PARQUET, CSV).text == clean


def test_stored_types_do_not_depend_on_what_was_found(server, send, name):
    rows = [
        {"id": 2**62 + 1, "name": "Ada Byron", "mixed": 1, "price": 1.5, "exact": 2**53 + 1, "on": True},
        {"id": 2, "name": "Alan Turing", "mixed": "x", "price": 2, "exact": 0.5, "on": None},
    ]
    path = server.load(name, rows, key="id", columns=["name"]) + "/lookup"
    found, missed = (table_of(send(f"name\n{who}", CSV, PARQUET, path).content, PARQUET) for who in ("Ada Byron", "X"))
    assert found.schema == missed.schema
    (line,) = found.to_pylist()
    assert list(line.values())[-6:] == [2**62 + 1, "Ada Byron", "1", 1.5, str(2**53 + 1), True]


def test_a_sheet_as_people_save_it(send):
    rows = [
        ["Customers of 2024"],
        [],
        [None, " Name ", "CITY", "zip", "born", "sum", "amount", "calculated", "ssn"],
        [None, "John Sward", "Redmond", (5401, "00000"), date(1980, 2, 1), 0.1 + 0.2, 7.0, "=1-1", (1, "000-00-0000")],
        [None, " "],
        [None, "Zoë Müller", "Köln", (98052, "00000"), datetime(1980, 2, 1, 9, 30), (None, "0.0"), 12345678901],
    ]
    content = workbook(Notes=[["Read me"], ["first"]], Data=rows)
    assert [list(line.values())[:8] for line in lines(send(content, XLSX, CSV))] == [
        ["John Sward", "Redmond", "05401", "1980-02-01", "0.3", "7", "0", "000-00-0001"],
        ["Zoë Müller", "Köln", "98052", "1980-02-01T09:30:00", "", "12345678901", "", ""],
    ]
    first, second = decode(send(content, XLSX), XLSX)
    assert (first["zip"], first["amount"], second["born"]) == ("05401", 7, datetime(1980, 2, 1, 9, 30))
    assert decode(send(content, XLSX, PARQUET), PARQUET)[0]["born"] == datetime(1980, 2, 1)


def test_choosing_the_sheet(send):
    content = workbook(May=[["name", "city"], ["John Sward", "Redmond"]], June=[["name", "city"], ["Zoë Müller"]])
    assert "May, June" in refusal(send(content, XLSX), 422)
    assert "May, June" in refusal(send(content, XLSX, sheet="July"), 422)
    for sheet in ("june", 2):
        assert [line["name"] for line in lines(send(content, XLSX, CSV, sheet=sheet))] == ["Zoë Müller"]


def test_any_text_comes_back_from_xlsx_in_its_own_column(send):
    texts = [" a", "b\n", "c\r\nd", "\x01\x1f", "_x0041_x0042_", "_x0041\x02", "]]></t>&amp;", "😀", "007", None]
    rows = [
        {"name": "John Sward", "city": "Redmond"} | {f"<{at}>": texts[(at + line) % len(texts)] for at in range(710)}
        for line in range(3)
    ]
    book = send(encode(rows, JSON_LINES), JSON_LINES, XLSX).content
    assert openpyxl.load_workbook(io.BytesIO(book)).active["AAJ1"].value == "<709>"
    back = decode(send(book, XLSX, JSON_LINES, output_prefix="again"), JSON_LINES)
    assert [{name: line[name] for name in rows[0]} for line in back] == rows


def test_formulas_stay_text_in_xlsx(send):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["name", "city"], ["a", "b"], [], ["=1+1", "{=A1}"], ["http://example.com", "=B2"]):
        book.active.append(row)
    book.save(file)
    sheet = openpyxl.load_workbook(io.BytesIO(send(file.getvalue(), XLSX).content)).active
    cells = [*sheet[3][:2], *sheet[4][:2]]
    assert [cell.value for cell in cells] == ["=1+1", "{=A1}", "http://example.com", "=B2"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert "32,767" in refusal(send(f"name,city,note\na,b,{'x' * 32_768}", CSV, XLSX), 422)


@pytest.mark.parametrize("form", [JSON_LINES, PARQUET, ARROW_FILE, ARROW_STREAM, XLSX])
def test_a_cut_off_or_foreign_file_is_refused(send, form):
    content = encode(ROWS, form)
    for broken in (content[:-8], content[: len(content) // 2 + 9], b"name,city\na,b\n"):
        assert ("Line" if form == JSON_LINES else "not a whole") in refusal(send(broken, form), 422)
    assert "'nmae'" in refusal(send(encode([{"nmae": "a", "city": "b"}], form), form), 422)
    if form != JSON_LINES:
        assert form in refusal(send(content, CSV), 415)


def test_a_bad_line_is_named(send):
    assert "Line 3 " in refusal(send('{"name": "a"}\n\n[1]\n', JSON_LINES), 422)


def test_expansion_is_counted_before_it_happens(tmp_path):
    repeated = pa.DictionaryArray.from_arrays(pa.array(np.zeros(100_000, np.int32)), ["x" * 1_000_000])
    zeros = pa.table({"name": np.zeros(2_000_000, np.int64)})
    bombs = [
        (PARQUET, encode(pa.table({"name": repeated}), PARQUET, store_schema=False)),
        (PARQUET, encode(zeros, PARQUET)),
        (ARROW_FILE, encode(pa.table({"name": repeated}), ARROW_FILE)),
        (ARROW_STREAM, encode(pa.table({"name": pa.array([b"\0" * 20_000_000]).dictionary_encode()}), ARROW_STREAM)),
        (XLSX, workbook(Rows=[["name"], *[["x" * 30_000]] * 400])),
    ]
    with serve(tmp_path, LIKEWISE_LIMITS_DECODED_BYTES="10MB", LIKEWISE_LIMITS_REQUEST_ROWS="3000000") as server:
        for form, content in bombs:
            response = server.post("/v1/group?columns=name", content=content, headers={"Content-Type": form})
            assert "limits.decoded_bytes" in refusal(response, 413)
        tiny = b'{"columns": ["name"], "rows": [%b{}]}' % (b"{}," * 3_000_000)
        assert "limits.request_rows" in refusal(server.post("/v1/group", content=tiny), 422)
        path = server.load("wide", [{"name": "Ada", "note": "x" * 100_000}], columns=["name"])
        assert "answer" in refusal(server.post(f"{path}/lookup", json={"rows": [{"name": "Ada"}] * 200}), 413)


def test_a_list_is_cut_where_a_decoder_would():
    draw = random.Random(1)
    values = [{}, [], 0, "", "\\", '",', "]}", {"a,": [1, {"b": '\\"['}]}]
    for size in range(40):
        items = draw.choices(values, k=size)
        text = json.dumps(items, indent=draw.choice([None, 1])).encode()
        count, cuts = split_list(np.frombuffer(text, np.uint8), 3)
        parts = [json.loads(b"[%b]" % text[start + 1 : end]) for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        assert (count, parts) == (size, [items[at : at + 3] for at in range(0, max(size, 1), 3)])


def test_large_inputs_keep_their_order_in_every_part(server, send, people):
    rows = [{"no": number, "name": "John Sward" if number % 3 else "Nobody", "city": "x"} for number in range(70_000)]
    expected = [(number, 1) for number in range(70_000) if number % 3]
    options = {"path": f"{people}/lookup", "on": "name", "only": "match"}
    for content, form in (
        (json.dumps({"rows": rows}), "application/json"),
        (encode(rows, JSON_LINES), JSON_LINES),
        (encode(rows, PARQUET, row_group_size=9_000), PARQUET),
    ):
        found = decode(send(content, form, ARROW_FILE, **options), ARROW_FILE)
        assert [(line["no"], line["_Key"]) for line in found] == expected


def test_a_form_and_the_command_line_go_by_file_names(server, tmp_path):
    files = {"known.parquet": encode([{"id": 7, "name": "John Sward"}], PARQUET), "new.xlsx": encode(ROWS, XLSX)}
    parts = dict(zip(("reference", "rows"), files.items(), strict=True))
    assert decode(server.post("/v1/match?key=id&columns=name", files=parts), XLSX)[1]["_Key"] == 7
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    likewise("match", *files, "--columns", "name", "--key", "id", "-o", "out.parquet", cwd=tmp_path, check=True)
    assert pq.read_table(tmp_path / "out.parquet")["_Key"].to_pylist() == [None, 7, None]
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    assert len(lines(likewise("group", "rows.json", "--columns", "name", cwd=tmp_path).stdout)) == 3
