"""Stored runs, and the other calls that the console rests on."""

import codecs
import io
import random
import sqlite3
from contextlib import closing
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from databases import Session
from servers import ASYNC, CSV, finished, lines, refusal, serve

from likewise.formats.media import PARQUET, XLSX

AS_CSV = {"Accept": "text/csv"}
NAMES = [f"{a} {b}" for a in ("Ada", "Grace", "Mei", "Omar", "Noa") for b in ("Byron", "Hopper", "Chen", "Haddad")]
TWINS = [{"id": 1, "name": "Ada Byron"}, {"id": 2, "name": "Ada Byron"}, {"id": 3, "name": "Grace Hopper"}]
CONTACTS = "name,city,phone\nAda Byron,London,\nGrace Hopper,Arlington,1\nADA BYRON,London,2\nOmar Haddad,Tunis,\n"


def store(server, path, content, headers=CSV, **options):
    return "/v1/runs/" + server.call("POST", f"{path}/runs", content=content, headers=headers, params=options)["id"]


def test_a_run_answers_as_a_lookup_does_whatever_is_decided_and_changed(server, name):
    index = server.load(name, [{"id": at, "name": text} for at, text in enumerate(NAMES)], key="id", columns=["name"])
    spoilt = [text[:at] + text[at + gap :] for text in NAMES for at in range(4) for gap in range(4)]
    file = "who\n" + "".join(f"{text}\n{text.upper()}\n" for text in spoilt)
    options, chance, made = {"map": '{"who": "name"}'}, random.Random(1), []
    run = store(server, index, file, **options)
    for step in range(16):
        if step % 3 == 0:
            accept = {"confidence": chance.choice([0.5, 0.7, 0.9, 0.99, 1])}
            options["accept"] = str(accept).replace("'", '"')
            server.call("PATCH", run, {"accept": accept})
        verdict = chance.choice([{"is": chance.randrange(10)}, {"is_not": [chance.randrange(10)]}, {"none": True}])
        decision = {"row": {"name": chance.choice(spoilt)}, **verdict}
        made += server.call("POST", f"{index}/decisions", {"decisions": [decision]})["decisions"]
        if step % 7 == 6:
            server.call("DELETE", f"{index}/decisions/{made.pop(chance.randrange(len(made)))['id']}")
            server.call("DELETE", f"{index}/rows/{10 + step // 7}")
        if step >= 9:
            # Learning in the background would otherwise come between the calls that are compared.
            server.call("POST", f"{index}/refresh")
        expected = lines(server.post(f"{index}/fuzzy-lookup", content=file, headers=CSV, params=options))
        assert lines(server.get(f"{run}/rows", headers=AS_CSV)) == expected
        status, decisions = server.call("GET", run), [line["_Decision"] for line in expected]
        for kind, bins in status["histogram"].items():
            assert status["counts"][kind] == sum(bins) == decisions.count(kind)
        listed = server.call("GET", f"{run}/rows?limit=1000")["rows"]
        assert [row["decision"] for row in listed] == decisions
        assert status["counts"]["decided"] == sum(row["decided"] is not None for row in listed) > 0


def test_doubtful_inputs_are_listed_once_and_can_be_skipped_and_queued(server, name):
    rows = [*TWINS, {"id": 4, "name": "Grace Hopper"}]
    index = server.load(name, rows, key="id", columns=["name"])
    run = store(server, index, "name\nGrace Hopper\nAda Byron\nADA BYRON\nWulfric Dray\n", queue="true")
    listed = server.call("GET", f"{run}/reviews?candidates=5")
    assert [(row["number"], row["seen"], len(row["candidates"])) for row in listed["rows"]] == [(2, 2, 2), (1, 1, 2)]
    assert [row["number"] for row in server.call("GET", f"{run}/reviews?skip=3")["rows"]] == [1]
    assert server.call("GET", f"{index}/reviews")["rows"]["waiting"] == 3
    assert server.get(f"{run}/rows", headers=AS_CSV).headers["likewise-stale"] == "false"
    assert [row["number"] for row in server.call("GET", f"{run}/rows?search=BYR a&decision=review")["rows"]] == [2, 3]
    for change, number in (({"id": 2, "name": "Mei Chen"}, 1), ({"id": 4, "name": "Ada Byron"}, 2)):
        server.call("POST", f"{index}/rows", {"rows": [change]})
        assert [row["number"] for row in server.call("GET", f"{run}/reviews?limit=1")["rows"]] == [number]
        server.call("GET", run)
    refusal(server.get(f"{run}/groups"), 409)
    refusal(server.post(f"{run}/decisions", json={"decisions": [{"apart": [1, 2]}]}), 409)


def test_a_run_is_not_stored_when_its_queue_cannot_be_written(tmp_path):
    with serve(tmp_path) as server:
        index = server.load("people", TWINS, key="id", columns=["name"])
        with closing(sqlite3.connect(next(tmp_path.rglob("likewise.db")))) as state:
            state.execute("CREATE TRIGGER fails BEFORE INSERT ON reviews BEGIN SELECT RAISE(ABORT, 'no'); END")
        assert server.post(f"{index}/runs", json={"rows": [{"name": "Ada Byron"}], "queue": True}).status_code >= 500
        assert server.call("GET", "/v1/runs")["runs"] == []


def test_a_run_outlives_a_crash_and_a_change_of_columns_but_not_its_index(tmp_path):
    table = pa.table({"name": ["Ada Byron"] * 2, "born": [None, date(1815, 12, 10)], "n": pa.array([1, 2], pa.int8())})
    pq.write_table(table, parquet := io.BytesIO())
    book = openpyxl.Workbook()
    for row in (["name", "born"], ["Ada Byron", None], ["Ada Byron", date(1990, 12, 10)]):
        book.active.append(row)
    book.save(workbook := io.BytesIO())
    with serve(tmp_path) as server:
        typed, sheet = (
            store(server, "/v1/group", file.getvalue(), {"Content-Type": form}, columns="name")
            for file, form in ((parquet, PARQUET), (workbook, XLSX))
        )
        index = server.load("people", [{"name": "Ada Byron", "city": "London"}], columns=["name", "city"])
        run = store(server, index, "who,city\nAda Byron,Canaryville\n", map='{"who": "name"}', on="name", title="a.csv")
        before = server.call("PATCH", run, {"accept": {"confidence": 0.6}})
    with serve(tmp_path) as server:
        answer = server.get(f"{typed}/rows", headers={"Accept": PARQUET})
        assert pq.read_table(io.BytesIO(answer.content)).select(table.column_names) == table
        answer = server.get(f"{sheet}/groups", headers={"Accept": XLSX})
        assert openpyxl.load_workbook(io.BytesIO(answer.content)).active["B2"].value.date() == date(1990, 12, 10)
        assert server.call("GET", run) == before
        assert "nothing" in refusal(server.patch(run, json={"on": ["nothing"]}), 422)
        refusal(server.patch(run, json={"accept": {"confidence": 0.2}}), 422)
        refusal(server.patch(run, json={"columns": ["who"]}), 422)
        assert server.call("GET", run) == before
        server.call("PUT", index, {"columns": ["city"]})
        assert "'name'" in server.call("GET", run)["error"]
        assert server.call("PATCH", run, {"on": ["city"], "map": None})["counts"]["no_match"] == 1
        assert "likewise_stored_runs 3" in server.get("/metrics").text
        server.call("DELETE", index)
        refusal(server.get(run), 404)
        assert [each["index"] for each in server.call("GET", "/v1/runs")["runs"]] == [None, None]
        assert not any(b"Canaryville" in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())


def test_groups_are_corrected_and_the_later_decision_holds(server):
    run = store(server, "/v1/group", CONTACTS, columns="name,city")

    def groups():
        listed = server.call("GET", f"{run}/groups")["groups"]
        found = sorted(sorted(member["key"] for member in group["members"]) for group in listed)
        assert len(found) == len(lines(server.get(f"{run}/groups", headers=AS_CSV)))
        assert len(found) == len({line["_key_out"] for line in lines(server.get(f"{run}/rows", headers=AS_CSV))})
        assert len(found) == server.call("GET", run)["counts"]["groups"]
        return found

    assert groups() == [[1, 3], [2], [4]]
    (clean,) = lines(server.get(f"{run}/groups?min_size=2", headers=AS_CSV))
    assert (clean["phone"], clean["_Size"]) == ("2", "2")
    said = {"decisions": [{"together": [1, 3, 4], "retry_key": "a"}, *[{"apart": [1, 3], "retry_key": "b"}] * 2]}
    assert server.call("POST", f"{run}/decisions", said) == server.call("POST", f"{run}/decisions", said)
    assert groups() == [[1, 4], [2], [3]]
    server.call("DELETE", f"{run}/decisions/2")
    assert groups() == [[1, 3, 4], [2]]
    assert server.call("GET", f"{run}/groups?search=tunis")["groups"][0]["size"] == 3
    refusal(server.delete(f"{run}/decisions/2"), 404)
    assert "no row 5" in refusal(server.post(f"{run}/decisions", json={"decisions": [{"apart": [1, 5]}]}), 422)
    refusal(server.patch(run, json={"survive": {"fax": "longest"}}), 422)
    server.call("PATCH", run, {"survive": {"PHONE": {"prefer": {"City": ["tunis"]}}}})
    assert lines(server.get(f"{run}/groups?min_size=2", headers=AS_CSV))[0]["phone"] == "2"
    assert lines(server.get(f"{run}/rows", headers=AS_CSV))[0]["phone_clean"] == "2"
    server.call("DELETE", run)
    refusal(server.get(run), 404)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_a_download_for_excel_is_written_as_the_upload_was(server, name, delimiter, encoding):
    people = server.load(name, [{"name": "Zoë Müller", "city": "Köln", "rate": 1.125}], columns=["name", "city"])
    file = "name|city|_Row\nZoe Müler|Köln|1.5\n".replace("|", delimiter)
    run = store(server, people, file.encode("cp1252"), encoding="cp1252")
    content = server.get(f"{run}/rows?excel=true", headers=AS_CSV).content
    assert content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))
    header, row = (line.split(delimiter) for line in content.decode(encoding).splitlines())
    assert row[:3] == ["Zoe Müler", "Köln", "1.5"]
    assert row[header.index("new__Similarity")].strip('"')[:2] == ("0," if delimiter == ";" else "0.")
    assert row[header.index("new_match_rate")].strip('"') == ("1,125" if delimiter == ";" else "1.125")


def test_a_link_is_for_keys_with_the_index_and_runs_have_limits(tmp_path, postgres):
    keys = '[{"key": "a"}, {"key": "b"}, {"key": "w", "role": "write"}, {"key": "x", "indexes": ["other"]}]'
    limits = {"LIKEWISE_LIMITS_STORED_RUNS": "1", "LIKEWISE_LIMITS_RUN_BYTES": "1000"}
    with Session(postgres.url()) as sql:
        sql("CREATE DATABASE runs")
    settings = {"LIKEWISE_API_KEY": "admin", "LIKEWISE_API_KEYS": keys, "LIKEWISE_DATABASE": postgres.url("runs")}
    (tmp_path / "second").mkdir()
    with serve(tmp_path, **settings, **limits) as server, serve(tmp_path / "second", **settings) as second:

        def by(key, method, path, body=None, at=server):
            return at.request(method, path, json=body, headers={"Authorization": f"Bearer {key}"})

        by("admin", "POST", index := "/v1/indexes/people", {"key": "id", "columns": ["name"], "rows": TWINS})
        new, stricter = {"rows": [{"name": "Ada Byron"}]}, {"accept": {"confidence": 1}}
        assert "run_bytes" in refusal(by("a", "POST", f"{index}/runs", {"rows": new["rows"] * 99}), 422)
        refusal(by("a", "POST", f"{index}/runs", new | {"queue": True}), 403)
        for nothing in ([], [{}]):
            refusal(by("a", "POST", f"{index}/runs", {"rows": nothing}), 422)
        run = "/v1/runs/" + by("a", "POST", f"{index}/runs", new).json()["id"]
        assert "stored_runs" in refusal(by("a", "POST", f"{index}/runs", new), 409)
        assert [len(by(key, "GET", "/v1/runs").json()["runs"]) for key in ("a", "b", "admin")] == [1, 0, 1]
        assert [by(key, "GET", run, at=second).status_code for key in "abwx"] == [200, 200, 200, 404]
        assert [by(key, "PATCH", run, stricter).status_code for key in "abwx"] == [200, 403, 200, 404]
        by("w", "POST", f"{index}/decisions", {"decisions": [{"row": {"name": "Ada Byron"}, "is": 2}]})
        seen = by("b", "GET", run, at=second).json()
        assert (seen["counts"]["match"], seen["options"]["accept"]) == (1, stricter["accept"])
        assert [by(key, "DELETE", run).status_code for key in "bwxa"] == [403, 403, 404, 204]
        refusal(by("a", "GET", f"{run}/rows", at=second), 404)
        run = "/v1/runs/" + by("a", "POST", f"{index}/runs", new).json()["id"]
        with Session(postgres.url("runs")) as sql:
            for days, status in ((20, 200), (20, 200), (31, 404)):
                sql(f"UPDATE likewise_state.runs SET opened = opened - {days} * 86400")
                assert by("a", "GET", run).status_code == status


def test_an_index_is_created_whole_or_not_at_all(server, name):
    path = f"/v1/indexes/{name}"
    assert "repeats" in refusal(
        server.post(f"{path}?columns=name&key=id", content="id,name\n1,A\n1,B\n", headers=CSV), 422
    )
    refusal(server.get(path), 404)
    job = finished(server, server.post(f"{path}?columns=name", content=CONTACTS, headers=CSV | ASYNC))
    assert job["state"] == "done"
    refusal(server.post(path, json={"columns": ["name"], "rows": []}), 409)
    written = server.call("POST", f"{path}/rows", {"rows": [{"name": "Mei Chen"}]})
    assert (written["rows"], written["keys"], written["stored"]) == (5, [5], ["_key", "name", "city", "phone"])


def test_a_retried_decision_is_made_once_and_decisions_are_searched(server, name):
    path = server.load(name, TWINS, key="id", columns=["name"]) + "/decisions"
    first = {"decisions": [{"row": {"name": "G. H."}, "is": 3, "by": "noa", "retry_key": "k"}] * 2}
    faulty = {"decisions": [{"row": {"name": "G. H."}, "is": 9, "retry_key": "k"}, *first["decisions"]]}
    assert "Decision 1" in refusal(server.post(path, json=faulty), 422)
    assert server.call("POST", path, first) == server.call("POST", path, first)
    server.call("POST", path, {"decisions": [{"row": {"name": "A. B."}, "is_not": [1, 9]}]})
    listed = server.call("GET", f"{path}?order=newest&named=true")["decisions"]
    assert [each["named"] for each in listed] == [[TWINS[0], None], [TWINS[2]]]
    found = [
        server.call("GET", path, params={"search": text})["total"] for text in ("HOPPER noa", "a.", "hopper byron")
    ]
    assert found == [1, 1, 0]
