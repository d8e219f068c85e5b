"""CSV in and out."""

import csv
import gzip
import io
import random

import pytest
from servers import CSV, lines, refusal

CLEAN = "no,name,city\n007,Zoë Müller,Köln\n1e3,John Sward,Redmond\nNA,Xu Qwfp,\n"
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "stated separator": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "title": 'Customers, by name\n"As of ""today""",,\n\n' + CLEAN,
    "title that is a column's name": "Name\n" + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip("\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "pasted from Markdown": f"```csv\n{CLEAN}```\n",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "short row": CLEAN.replace("Qwfp,", "Qwfp"),
    "spaces in the header": CLEAN.replace("no,name,city", "no, name , city"),
}
BROKEN = {
    "unclosed quote": (b'name,city\na,b\nc,"d\ne,f\n', "line 3"),
    "unclosed quote before a closed one": (b'name,city\na,"b\nc,"d"\n', "line 2"),
    "unclosed quote in the header": (b'name,"city\na,b\n', "quote"),
    "too many cells": (b'Title\nname,city\n"a\nb",c\nSward, John,Redmond\n', "Line 5"),
    "a value in an unnamed last column": (b"name,city,\nSward, John,Redmond\n", "Row 1"),
    "repeated column": (b"name,city,name\na,b,c\n", "'name' twice"),
    "repeated header": (b"name,city\na,b\nname,city\nc,d\n", "Row 2"),
    "cut-off row": (b"name,city\na,b\nJohn Swa", "cut off"),
    "other encoding": (CLEAN.encode("cp1252"), "Line 2"),
    "UTF-16 without a mark": (CLEAN.encode("utf-16-le"), "encoding"),
    "cut-off gzip": (gzip.compress(CLEAN.encode())[:-12], "cut off"),
    "damaged gzip": (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "damaged"),
    "misspelt column": (b"nmae;city\na;b\n", "Expected: 'name', 'city'. Found: 'nmae', 'city'"),
    "missing column": (b"name\na\n", "'city'"),
    "no header": (b"John Sward,Redmond\nname,x\n", "'John Sward'"),
    "empty": (b"", "empty"),
}


@pytest.fixture
def look_up(server, people):
    def send(content=CLEAN, headers=None, operation="fuzzy-lookup", **params):
        return server.post(f"{people}/{operation}", content=content, headers=CSV | (headers or {}), params=params)

    return send


def test_the_flat_answer(look_up):
    response = look_up()
    assert response.text.splitlines()[0] == (
        "no,name,city,_Row,_Rank,_Decision,_Key,_Similarity,_Confidence,_Similarity_name,_Similarity_city,"
        "match_id,match_name,match_city,match_email"
    )
    first, second, _ = lines(response)
    assert [first[name] for name in ("no", "_Row", "_Rank", "_Decision", "_Key")] == ["007", "1", "1", "match", "4"]
    assert [second[name] for name in ("no", "_Similarity", "match_email")] == ["1e3", "1", "john@example.com"]
    assert response.text.splitlines()[3] == "NA,Xu Qwfp,,3,1,no_match,,0,0,0,0,,,,"


def test_rows_without_fields_have_a_line_each(server, people):
    response = server.post(f"{people}/fuzzy-lookup", json={"rows": [{}, {}]}, headers={"Accept": "text/csv"})
    assert [line["_Decision"] for line in lines(response)] == ["no_match"] * 2


def test_each_candidate_has_a_line(look_up):
    found = lines(look_up("email\nfamily@example.com\njohn@example.com\n", operation="lookup", on="email", limit=3))
    assert [(line["_Row"], line["_Rank"], line["_Key"]) for line in found] == [
        ("1", "1", ""),
        ("1", "2", ""),
        ("2", "1", "1"),
    ]


def test_scores_do_not_depend_on_the_format(look_up):
    text = "name,city\nPriya Natarajn,\n"
    (candidate,) = look_up(text, {"Accept": "application/json"}).json()["results"][0]["candidates"]
    (line,) = lines(look_up(text))
    assert (float(line["_Similarity"]), float(line["_Confidence"])) == (
        candidate["similarity"],
        candidate["confidence"],
    )
    assert (line["_Similarity_city"], candidate["column_similarity"]["city"]) == ("", None)


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(look_up, kind):
    assert look_up(SAVED[kind]).text == look_up().text


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_refused_by_its_cause(look_up, kind):
    content, cause = BROKEN[kind]
    assert cause in refusal(look_up(content), 422)


def test_encoding_delimiter_and_gzip(look_up):
    clean = look_up().text
    assert look_up(CLEAN.encode("utf-16-le"), encoding="utf-16-le").text == clean
    assert look_up(CLEAN.encode("cp1252"), {"Content-Type": "text/csv; charset=windows-1252"}).text == clean
    assert look_up(CLEAN.replace(",", "~"), delimiter="~").text == clean
    packed = gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode())
    assert look_up(packed, {"Content-Encoding": "gzip"}).text == clean
    assert look_up(packed, {"Content-Type": "application/gzip"}).text == clean
    assert "klingon" in refusal(look_up(encoding="klingon"), 422)
    assert "cut off" in refusal(look_up(b"PK\x03\x04"), 422)


def test_a_large_answer_is_gzipped_on_request(look_up):
    text = CLEAN + "1,John Sward,Redmond\n" * 100
    packed, plain = look_up(text, {"Accept-Encoding": "gzip"}), look_up(text, {"Accept-Encoding": "gzip;q=0"})
    assert (packed.headers["content-encoding"], plain.headers.get("content-encoding")) == ("gzip", None)
    assert packed.text == plain.text


@pytest.mark.parametrize("last", ["", " \n"], ids=["regular", "irregular"])
def test_any_cell_survives_reading_and_writing(look_up, last):
    draw, text = random.Random(1), io.StringIO()
    pieces = ['"', ",", ";", "\n", "\r\n", "\r", " ", "\t", "é", "=", "a", "\\", "\0", "\ufeff"]
    rows = [[*("".join(draw.choices(pieces, k=draw.randrange(5))) for _ in "ab"), "x"] for _ in range(500)]
    rows[0][0] = "\ufeffa"
    csv.writer(text).writerows([["note", "name", "city"], *rows])
    found = lines(look_up(text.getvalue() + last, operation="lookup", raw=True))
    assert [[line["note"], line["name"], line["city"]] for line in found] == rows


def test_formulas_are_guarded(server, people):
    formulas = [
        "=1+1",
        "+A1",
        "-2+3",
        "@SUM(A1)",
        "\t=1",
        " =1",
        "-1+cmd|' /C x'!A0",
        "＝1",
        "-1 EUR+A1",
        "-A1",
        "-SUM (1)",
    ]
    amounts = ["-12.5 EUR", "-EUR 12.50", "-R$ 1.200,50", "-1\u00a0200\u00a0€", "+3 kg", "-5 °C", "-12,- €"]
    harmless = [*amounts, "-5", "+1.5e3", "-1,234.50", "+44 (20) 7946-0958", "@ada_b", "-", "a=b", "a;=b", ""]
    body = {"rows": [{"name": "", "city": "", "=note": cell} for cell in formulas + harmless]}
    guarded = server.post(f"{people}/lookup", json=body, headers={"Accept": "text/csv"})
    assert [line["'=note"] for line in lines(guarded)] == ["'" + cell for cell in formulas] + harmless
    assert '"a;=b"' in guarded.text
    plain = [cell for cell in formulas + harmless if cell.isascii()]
    rows = {"rows": [{"name": "", "city": "", "note": cell} for cell in plain]}
    guarded = server.post(f"{people}/lookup", json=rows, headers={"Accept": "text/csv"})
    assert [line["note"] for line in lines(guarded)] == ["'" * (cell in formulas) + cell for cell in plain]
    raw = server.post(f"{people}/lookup", json=body | {"raw": True}, headers={"Accept": "text/csv"})
    assert [line["=note"] for line in lines(raw)] == formulas + harmless


def test_only_prefix_and_rename(look_up):
    (line,) = lines(look_up(only="review,no_match", output_prefix="c", rename='{"_Key": "customer"}'))
    assert (line["c_Row"], line["c_Decision"], line["customer"], line["cmatch_id"]) == ("3", "no_match", "", "")
    assert lines(look_up(only="review")) == []
    assert "'_Kye'" in refusal(look_up(rename='{"_Kye": "k"}'), 422)
    assert "JSON" in refusal(look_up(rename="_Key=k"), 422)


def test_an_added_column_never_overwrites(look_up):
    answer = look_up().text
    assert "output_prefix" in refusal(look_up(answer), 422)
    assert [line["again_Key"] for line in lines(look_up(answer, output_prefix="again"))] == ["4", "1", ""]
    assert "'no'" in refusal(look_up(rename='{"_Key": "no"}'), 422)
    assert "another added" in refusal(look_up(rename='{"_Key": "_Row"}'), 422)


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("*/*", "text/csv"),
        ("application/json, */*", "application/json"),
        ("text/csv;q=0.5, application/*", "application/json"),
        ("text/html, text/*;q=0.1", "text/csv"),
        ("image/png", "application/problem+json"),
    ],
)
def test_accept_chooses_the_format(look_up, accept, chosen):
    assert look_up(headers={"Accept": accept}).headers["content-type"].startswith(chosen)


def test_group_as_a_file(server):
    text = "id,Name\na,Matthew Harris\nb,Priya Natarajan\nc,Matthew Harris\n"
    first, other, twin = lines(server.post("/v1/group?columns=name&key=id", content=text, headers=CSV))
    assert other == {"id": "b", "Name": "Priya Natarajan"} | {
        "_key_in": "b",
        "_key_out": "b",
        "_score": "1",
        "name_clean": "Priya Natarajan",
        "_group_confidence": "1",
    }
    assert first["_key_out"] == twin["_key_out"] != "b"
