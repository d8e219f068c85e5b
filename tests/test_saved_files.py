"""Files as Excel, LibreOffice, Spark and SQL Server's tools save them."""

import io
import json
import re
import subprocess
import sys
import zipfile
from datetime import date, datetime

import psutil
import pyarrow as pa
import pytest
import xlwt
from databases import eventually
from servers import environment, likewise, lines, refusal
from test_formats import encode, table_of, workbook

from likewise.formats.media import CSV, JSON_LINES, PARQUET, TSV, XLSX
from likewise.formats.sheet_reading import open_sheets
from likewise.limits.caps import Limits
from likewise_engine.errors import InvalidInput

TABLE = [
    ["no", "name", "city"],
    ["S-1", "John Sward", "Redmond"],
    ["S-2", "Ada Byron", "London"],
    ["S-3", "Bo", "Rome"],
]


@pytest.fixture
def preview(server):
    def post(content, form=CSV, **params):
        return server.post("/v1/preview", content=content, headers={"Content-Type": form}, params=params)

    return post


@pytest.fixture
def read(server):
    """A file's own columns and rows, as a grouping gives them back."""

    def post(content, form=CSV, **params):
        headers = {"Content-Type": form, "Accept": JSON_LINES}
        answer = server.post("/v1/group", content=content, headers=headers, params={"columns": "name"} | params)
        assert answer.is_success, answer.text
        rows = [json.loads(line) for line in answer.content.splitlines()]
        return [list(rows[0])[: (width := list(rows[0]).index("_key_in"))], *(list(r.values())[:width] for r in rows)]

    return post


def shape(response):
    assert response.is_success, response.text
    return [column["name"] for column in response.json()["columns"]], response.json()["rows"]


def as_csv(rows):
    return "".join(",".join(str(cell or "") for cell in row) + "\r\n" for row in rows)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def rewritten(content, *changes):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for old, new in changes:
        assert any(re.search(old, part) for part in parts.values()), old
        parts = {name: re.sub(old, new, part) for name, part in parts.items()}
    return zipped(parts)


@pytest.mark.parametrize("names", [{}, {"columns": "other"}])
def test_an_irregular_file_never_previews_as_empty(preview, names):
    start = "id,name,city\r\n1,John Sward,Redmond\r\n"
    assert shape(preview(start + "2,Priya\r\n3,Ada,London\r\n", **names)) == (["id", "name", "city"], 3)
    assert "Line 3 has 4" in refusal(preview(start + "2,Natarajan, Priya,Portland\r\n3,Ada,London\r\n", **names), 422)
    assert "line 3 has a quote" in refusal(preview(start + '2,"Priya,Portland\r\n3,Ada,London\r\n', **names), 422)
    assert "Line 2 has 3" in refusal(preview("name,city\nSward, John,Redmond\nByron, Ada,London\n", **names), 422)


TITLES = {
    "with commas": [["Customers", " by name", " exported 2 January"], []],
    "with a date at its right": [["Suppliers", "As of", "2026-12-31"], []],
    "with a label": [["Suppliers"], ["Exported:", "2026-12-31"], []],
    "with a label and no gap": [["Suppliers"], ["Exported:", "2026-12-31"]],
    "of five lines": [["ACME Ltd"], ["Purchasing"], ["Suppliers"], ["As of 31 Dec 2026"], ["Confidential"], []],
    "of two words": [["Suppliers", "Confidential"], []],
}


@pytest.mark.parametrize("title", TITLES)
def test_the_header_is_found_below_a_title_with_or_without_names(preview, read, title):
    rows = [*TITLES[title], *TABLE]
    for content, form in ((as_csv(rows), CSV), (workbook(Rows=rows), XLSX)):
        assert shape(preview(content, form)) == (TABLE[0], 3)
        assert read(content, form) == TABLE


@pytest.mark.parametrize(
    "text",
    [
        "name,city\n\nJohn Sward,Redmond\nAda Byron,London\n",
        "name,city\n\nJohn Sward,Redmond\n\nAda Byron,London\n\n",
        "name,2025,2026\nJohn Sward,none,unknown\nAda Byron,1,2\n",
        ",name,city\na,John Sward,Redmond\nb,Ada Byron,London\n",
        'name\n"Sward, John"\n"Byron, Ada"\n',
        "name;street\nJohn Sward;1, High Street, Redmond\nAda Byron;2, Low Street, London\n",
    ],
)
def test_a_header_is_not_taken_for_a_title(preview, text):
    names, rows = shape(preview(text))
    assert ("name" in names, rows) == (True, 2)


def test_a_preview_lists_the_sheets_and_reads_the_table(preview):
    content = workbook(About=[["About this workbook"], ["Kept by purchasing"], ["Do not edit"]], Suppliers=TABLE)
    answer = preview(content, XLSX).json()
    assert (answer["sheets"], answer["sheet"], answer["rows"]) == (["About", "Suppliers"], "Suppliers", 3)
    assert preview(content, XLSX, sheet=1).json()["sheet"] == "About"
    assert "sheets" not in preview(as_csv(TABLE)).json()


CODES = [["name", "zip", "ssn"], ["𠮷 Café", (5401, "00000"), (1, "000-00-0000")], ["_x0041_", 98052, (7, "0.00")]]
OTHER_PROGRAMS = {
    "escapes": [("𠮷 Café".encode(), b"_xD842__xDFB7_ Caf_x00E9_")],
    "Strict": [
        (b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"),
        (b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument"),
    ],
    "a wrong dimension": [(rb'<dimension ref="[^"]*"', b'<dimension ref="A1"')],
    "no places": [(rb' r="\w+"', b"")],
    "an empty style": [(b'<c r="B3"', b'<c s="" r="B3"')],
    "whole paths": [(b'Target="worksheets', b'Target="/xl/worksheets')],
}


@pytest.mark.parametrize("kind", OTHER_PROGRAMS)
def test_xlsx_as_other_programs_write_it(read, kind):
    content = rewritten(workbook(Rows=CODES), *OTHER_PROGRAMS[kind])
    assert read(content, XLSX) == [CODES[0], ["𠮷 Café", "05401", "000-00-0001"], ["_x0041_", 98052, 7]]


def test_long_integers_errors_and_codes_away_from_the_corner(read):
    content = workbook(Rows=[[], [], [None, "name", "id", "zip", "sum"], [None, "Ada", 77, (12, "0000"), 88]])
    content = rewritten(content, (b"<v>77<", b"<v>9007199254740993<"), (b"><v>88<", b' t="e"><v>#N/A<'))
    assert read(content, XLSX)[1] == ["Ada", 2**53 + 1, "0012", "#N/A"]


def test_a_sheet_may_repeat_or_lack_the_names_that_are_not_read(read, preview):
    content = workbook(Rows=[["name", "charge", None, "charge"], ["Ada", "a", "b", "c", "d"]])
    assert read(content, XLSX)[0] == ["name", "charge", "column_3", "charge_2", "column_5"]
    assert "'charge' twice" in refusal(preview(content, XLSX, columns="name,charge"), 422)


def xls():
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Rows")
    for place, (name, value, shown) in enumerate(
        [
            ("name", "Zoë", "General"),
            ("zip", 5401, "00000"),
            ("sum", 1200, "#,##0"),
            ("born", date(1980, 2, 1), "D-MMM-YY"),
        ]
    ):
        sheet.write(1, place, name)
        for line in (2, 3):
            sheet.write(line, place, value, xlwt.easyxf(num_format_str=shown))
    book.save(file)
    return file.getvalue()


def ods(repeated=2):
    def cell(shown, kind="string", value=""):
        return f'<table:table-cell office:value-type="{kind}" {value}><text:p>{shown}</text:p></table:table-cell>'

    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cells = [cell("Zoë"), cell("05401", "float", 'office:value="5401"'), cell("1 200", "float", 'office:value="1200"')]
    content = (
        f'<office:document-content {" ".join(spaces)}><office:body><office:spreadsheet><table:table table:name="Rows">'
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
        f"<table:table-row>{''.join(map(cell, ['name', 'zip', 'sum', 'born']))}</table:table-row>"
        f'<table:table-row table:number-rows-repeated="{repeated}">{"".join(cells)}'
        + cell("01.02.80", "date", 'office:date-value="1980-02-01"')
        + "</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


@pytest.mark.parametrize(
    ("make", "form"), [(xls, "application/vnd.ms-excel"), (ods, "application/vnd.oasis.opendocument.spreadsheet")]
)
def test_xls_and_ods_are_read_and_codes_keep_their_zeros(server, read, make, form):
    assert read(make(), form) == [["name", "zip", "sum", "born"], *[["Zoë", "05401", 1200, "1980-02-01"]] * 2]
    answer = server.post(
        "/v1/match?columns=name", files=dict.fromkeys(("reference", "rows"), (f"a.{make.__name__}", make()))
    )
    assert answer.headers["content-type"] == XLSX


def test_a_sheet_that_no_memory_holds_is_refused_and_the_service_lives(preview):
    far = rewritten(
        workbook(Rows=TABLE), (b"</sheetData>", b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>\\g<0>')
    )
    assert "limit" in refusal(preview(far, XLSX), 422)
    assert shape(preview(workbook(Rows=TABLE), XLSX)) == (TABLE[0], 3)


def test_int96_keeps_its_years_and_its_nanoseconds(server, read):
    far = [datetime.min, datetime(9999, 12, 31), datetime.max]
    table = pa.table({"name": list("abc"), "far": far, "fine": pa.array([1, None, 0], pa.timestamp("ns"))})
    table = table.append_column("inside", pa.array([{"at": [moment]} for moment in far]))
    content = encode(table, PARQUET, use_deprecated_int96_timestamps=True, store_schema=False)
    _, first, second, _ = read(content, PARQUET)
    assert first[1:3] == ["0001-01-01", "1970-01-01T00:00:00.000000001"]
    assert second[1:] == ["9999-12-31", None, {"at": ["9999-12-31"]}]
    answer = server.post("/v1/group?columns=name", content=content, headers={"Content-Type": PARQUET})
    assert table_of(answer.content, PARQUET).select(table.column_names).equals(table)


@pytest.mark.parametrize("seconds", [2**44, -(2**38)])
@pytest.mark.parametrize("nested", [False, True])
def test_int96_past_what_microseconds_hold_is_refused(preview, seconds, nested):
    moment, kind = ([seconds], pa.list_(pa.timestamp("s"))) if nested else (seconds, pa.timestamp("s"))
    table = pa.table({"name": ["a", "b"], "far": pa.array([None, moment], kind)})
    content = encode(table, PARQUET, use_deprecated_int96_timestamps=True, store_schema=False)
    assert re.search("'far.*too far", refusal(preview(content, PARQUET), 422))


def test_a_workbook_whose_reader_is_killed_is_an_error():
    others = psutil.Process().children()
    with pytest.raises(InvalidInput, match="damaged"), open_sheets(workbook(Rows=TABLE), Limits()) as sheets:
        (reader,) = set(psutil.Process().children()) - set(others)
        reader.kill()
        eventually(lambda: reader.status() == psutil.STATUS_ZOMBIE)
        next(sheets.rows("Rows"))


def test_nested_values_that_python_cannot_hold(read):
    moments = pa.array([2**60, 1], pa.timestamp("us", "UTC"))
    columns = {
        "name": ["a", "b"],
        "range": pa.StructArray.from_arrays([moments, pa.array([b"\xff", None])], ["max", "hash"]),
        "pairs": pa.array([[("k", 1.0)], None], pa.map_(pa.string(), pa.float64())),
    }
    _, first, second = read(encode(pa.table(columns), PARQUET), PARQUET)
    assert first[1:] == [{"max": "38504-08-17T21:30:06.846976Z", "hash": "\\xff"}, [["k", 1]]]
    assert second[1:] == [{"max": "1970-01-01T00:00:00.000001Z", "hash": None}, None]


RESULT = [["id", "name", "city"], ["1", '"Big" John', "Redmond"], ["2", "Priya", None], [None, None, None]]
FROM_SQL_SERVER = {
    "sqlcmd": (
        'id,name,city\n--,----,----\n1,"Big" John,Redmond\n2,Priya,NULL\nNULL,NULL,NULL\n\n(3 rows affected)\n',
        {},
    ),
    "sqlcmd, padded and in German": (
        "Changed database context to 'dw'.\nid  ;name      ;city   \n----;----------;-------\n"
        '   1;"Big" John;Redmond\n   2;Priya     ;NULL   \nNULL;NULL      ;NULL   \n\n(3 Zeilen betroffen)\n',
        {},
    ),
    "sqlcmd without a header": (
        '1,"Big" John,Redmond\n2,Priya,NULL\nNULL,NULL,NULL\n\n(3 rows affected)\n',
        {"header": "id,name,city", "null": "NULL", "quote": "none"},
    ),
    "a grid": ('\ufeffid,name,city\n1,"""Big"" John",Redmond\n2,Priya,NULL\nNULL,NULL,NULL\n', {"null": "NULL"}),
    "a grid without a header": (
        '\ufeff1,"""Big"" John",Redmond\n2,Priya,NULL\nNULL,NULL,NULL\n',
        {"header": "id,name,city", "null": "NULL"},
    ),
    "a header that is given and there": (
        "ID,Name,City\n1,'\"Big\" John',Redmond\n2,Priya,\\N\n\\N,\\N,\\N\n",
        {"header": "id,name,city", "null": "\\N", "quote": "'"},
    ),
    "bcp": ('id\tname\tcity\n1\t"Big" John\tRedmond\n2\tPriya\t-\n-\t-\t-\n', {"quote": "none", "null": "-"}),
}


@pytest.mark.parametrize("kind", FROM_SQL_SERVER)
def test_results_from_sql_servers_tools(read, kind):
    text, options = FROM_SQL_SERVER[kind]
    names, *rows = read(text.replace("\n", "\r\n"), **options)
    assert [[name.lower() for name in names], *rows] == RESULT


def test_what_only_looks_like_a_report_stays(read, preview):
    assert read("name,city\n-,-\nNULL,x\n(3 rows affected)\n")[1:] == [
        ["-", "-"],
        ["NULL", "x"],
        ["(3 rows affected)", ""],
    ]
    assert "-W" in refusal(preview("id  name \n--- -----\n  1 Ada  \n"), 422)
    assert "`quote` to none" in refusal(preview('id\tname\n1\t"Big" John\n', TSV), 422)
    assert "2 names" in refusal(preview("1,Ada,London\n", header="id,name"), 422)
    assert read(workbook(Rows=[[1, "NULL"]]), XLSX, header="id,name", null="NULL") == [["id", "name"], [1, None]]


def test_a_zipped_file_is_read_as_gzip_is(read, preview):
    assert read(zipped({"a/rows.csv": as_csv(TABLE), "__MACOSX/._rows.csv": "x"}), "application/zip") == TABLE
    assert read(zipped({"rows.xlsx": workbook(Rows=TABLE)}), XLSX) == TABLE
    assert "2 files, such as 'a.csv', 'b.csv'" in refusal(preview(zipped({"a.csv": "a", "b.csv": "b"})), 422)
    assert "cut off" in refusal(preview(zipped({"a.csv": as_csv(TABLE)})[:-30]), 422)


def test_the_command_line_has_the_options_and_reads_by_name(tmp_path):
    (tmp_path / "known.xls").write_bytes(xls())
    (tmp_path / "new.csv.zip").write_bytes(zipped({"new.csv": '"7,Zoë,NULL\n'}))
    options = ["--columns", "name", "--header", "no,name,note", "--null", "NULL", "--quote", "none"]
    line, *_ = lines(likewise("match", "known.xls", "new.csv.zip", *options, cwd=tmp_path, check=True).stdout)
    assert [line[name] for name in ("no", "name", "note", "match_zip")] == ['"7', "Zoë", "", "05401"]


def test_reading_csv_leaves_the_standard_module_alone():
    program = """
import csv
before = csv.field_size_limit()
from likewise.formats.files import FileInput, Limits, open_file
rows = open_file(b"a,b\\n" + b"x" * 200_000 + b"\\n", "text/csv", FileInput(), Limits()).read_frame(["a"])
assert (len(rows.columns[0].text[0].as_py()), csv.field_size_limit()) == (200_000, before)
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)


def test_a_key_is_never_guarded(server, name):
    path = server.load(
        name, [{"id": "-A1", "name": "Ada Byron"}, {"id": "-5", "name": "Bo"}], key="id", columns=["name"]
    )

    def post(path, text, **params):
        return server.post(path, content=text, headers={"Content-Type": CSV}, params=params)

    steps = [{"lookup": {"index": name}}, {"insert": {"index": name}}]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": steps})
    server.call("PUT", f"/v1/pipelines/{name}-reads", {"steps": steps[:1]})
    for call, text, options, column in [
        (f"{path}/fuzzy-lookup", "name\nAda Byron\n", {}, "_Key"),
        ("/v1/group", "id,name\n-A1,Ada\n", {"columns": "name", "key": "id"}, "_key_out"),
        (f"/v1/pipelines/{name}-reads/run", "name\nAda Byron\n", {}, "_Key"),
        (f"/v1/pipelines/{name}/run", "id,name\n7,Ada Byron\n8,Cy\n", {}, "_Key"),
    ]:
        assert re.search("'-A1'.*`raw`.*xlsx", refusal(post(call, text, **options), 422))
        assert server.call("GET", path)["rows"] == 2
        assert lines(post(call, text, raw=True, **options))[0][column] == "-A1"
    assert "'=B2'" in refusal(post(f"/v1/pipelines/{name}/run", "id,name\n=B2,Di\n"), 422)
    assert server.call("GET", path)["rows"] == 3
    assert lines(post(f"{path}/lookup", "name\nBo\n"))[0]["_Key"] == "-5"
    assert lines(post(f"{path}/lookup", "name\nAda Byron\n", only="no_match")) == []
