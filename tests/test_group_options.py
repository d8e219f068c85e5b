"""Grouping's confidence, `accept`, `together`, `apart`, `only` and `explain`, in each interface."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest
from servers import CSV, finished, lines, refusal
from servers import likewise as command

import likewise

FILE = """system,id,name,street
crm,1,Matthew Harris,18 Alder Road
crm,2,Priya Natarajan,480 Kestrel Avenue
erp,3,Matthew Harris,18 Alder Road
erp,4,Wulfric Dray,9 Osprey Quay
web,5,MATTHEW HARRIS,18 Alder Road
"""
ROWS = [row | {"id": int(row["id"])} for row in lines(FILE)]
SLIP = ROWS[2] | {"name": "Matthew Harri"}
BODY = {"columns": ["name", "street"], "key": "id", "rows": ROWS}
PATH = "/v1/group?columns=name,street&key=id"


def results(server, **options):
    return server.call("POST", "/v1/group", BODY | options)["results"]


def groups(found):
    labels = [json.dumps(result["key_out"]) for result in found]
    return sorted({tuple(at for at, other in enumerate(labels, 1) if other == label) for label in labels})


@pytest.fixture(params=["here", "served"])
def either(request, server):
    with likewise.Client(str(server.base_url)) as client:
        yield likewise if request.param == "here" else client


def test_a_row_alone_is_certain_and_raising_accept_splits(server):
    found = results(server)
    assert groups(found) == [(1, 3, 5), (2,), (4,)]
    assert [0.5 <= result["confidence"] < 1 for result in found] == [True, False, True, False, True]
    assert (found[1]["confidence"], "explanation" in found[0]) == (1, False)
    assert results(server, accept={}) == found
    alike = {"rows": [ROWS[0], SLIP], "min_similarity": 0.5}
    assert [len(groups(results(server, accept={"confidence": least}, **alike))) for least in (0, 1)] == [1, 2]


@pytest.mark.parametrize(
    ("key", "of"),
    [
        ("id", int),
        ("id", str),
        (None, int),
        (["system", "id"], lambda at: [ROWS[at - 1]["system"], at]),
        (["system", "id"], lambda at: json.dumps([ROWS[at - 1]["system"], at])),
    ],
)
def test_together_and_apart_hold_whatever_the_scores_say(server, key, of):
    found = results(server, key=key, together=[[of(2), of(4)], []], apart=[[of(1), of(3), of(5)]])
    assert groups(found) == [(1,), (2, 4), (3,), (5,)]
    assert found[1]["confidence"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"together": [[1, 77], [None, "x"]]}, '`together` names keys that no row has: 77, null, "x".'),
        ({"apart": [list(range(1, 100))]}, "and 84 more"),
        ({"apart": [[1, 2]], "rows": []}, "no row has: 1, 2"),
        ({"apart": [[2, 1, "1"]]}, "key 1 from itself"),
        ({"together": [[1, 2], [2, 4]], "apart": [[4, 1]], "rows": ROWS[::-1]}, "The keys 4 and 1"),
        ({"key": ["system", "id"], "together": [["crm", 1]]}, "values of system, id"),
        ({"together": [1, 2]}, "together"),
        ({"only": ["representatives", "duplicates"]}, "only"),
        ({"accept": {"similarity": 0.9}}, "similarity"),
    ],
)
def test_what_cannot_hold_is_refused(server, options, cause):
    assert cause in refusal(server.post("/v1/group", json=BODY | options), 422)


def test_only_keeps_the_same_results_in_json_and_files(server):
    whole, file = results(server), lines(server.post(PATH, content=FILE, headers=CSV))
    for only, kept in (("representatives", [0, 1, 3]), ("duplicates", [0, 2, 4])):
        answer = server.call("POST", "/v1/group", BODY | {"only": only})
        assert answer == {"groups": 3, "results": [whole[at] for at in kept]}
        assert lines(server.post(f"{PATH}&only={only}", content=FILE, headers=CSV)) == [file[at] for at in kept]
    none = {"only": "duplicates", "rows": ROWS[:2], "explain": True, "survive": {"*": "filled"}}
    assert results(server, **none) == []
    assert lines(server.post("/v1/group", json=BODY | none, headers={"Accept": "text/csv"})) == []


def test_a_file_has_the_reasons_and_then_the_confidence(server):
    found = results(server, explain=True, only="duplicates")
    file = lines(server.post(f"{PATH}&explain=true&only=duplicates", content=FILE, headers=CSV))
    assert list(file[0])[-4:] == ["street_clean", "_For", "_Against", "_group_confidence"]
    assert [line["_For"] for line in file] == [" ".join(result["explanation"]["for"]) for result in found]
    assert [float(line["_group_confidence"]) for line in file] == [result["confidence"] for result in found]
    assert "row" in found[2]["explanation"]["for"][0] and found[2]["explanation"]["pairs"]


def explained(names, column=(), **options):
    rows = likewise.group(
        [{"a": name} for name in names], columns=[{"name": "a", **dict(column)}], explain=True, **options
    )
    return [row | {"why": f"{row['_For']} {row['_Against']}"} for row in rows]


def test_an_explanation_agrees_with_the_decision():
    copies, slips = ["Ada Byron", "Ada Byron", "Bo Li", "Bo Li"], ["Matthew Harris", "Matthew Harri"]
    assert "most like row 1." in explained(copies, together=[[1, 3]])[1]["why"]
    assert "row 2 has the same values" in explained(copies, apart=[[1, 2]])[0]["why"]
    assert "Row 2 came nearest, but is below `min_similarity`" in explained(slips, min_similarity=0.999)[0]["why"]
    member = min(explained(slips, {"scorer": "jaro_winkler"}, min_similarity=0.5), key=lambda row: row["_score"])
    assert float(member["why"].split("gives ")[1].split()[0].rstrip(".")) == pytest.approx(member["_score"], abs=2e-4)


def test_explaining_shows_progress_and_can_be_stopped():
    names, shares = [f"Depot {number}" for number in range(1000)], []
    explained(names, progress=lambda done, total: shares.append(done / total))
    assert shares == sorted(shares) and shares[-1] == 1 and len({share for share in shares if 0.5 < share < 1}) > 2

    def stop(done, total):
        if 0.5 < done / total < 1:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        explained(names, progress=stop)


def test_a_job_takes_a_form(server):
    form = {"files": {"rows": ("rows.csv", FILE)}, "data": {"together": "[[2, 4]]"}}
    now, accepted = server.post(PATH, **form), server.post(PATH, **form, headers={"Prefer": "respond-async"})
    finished(server, accepted)
    assert lines(server.get(f"/v1/jobs/{accepted.json()['id']}/result")) == lines(now)
    assert len({line["_key_out"] for line in lines(now)}) == 2


def test_python_keeps_one_clean_row_for_each_group(either):
    days = [dt.date(2026, 1, day) for day in range(1, 6)]
    rows = pd.DataFrame(ROWS, index=list("abcde")).assign(day=days, phone=[None, "2", "N/A", None, "5"])
    options = {"columns": ["name", "street"], "only": "representatives", "survive": {"*": "filled"}}
    found = either.group(rows, key="day", apart=[{days[1], days[3]}], **options)
    assert (list(found.index), list(found["phone_clean"][:2])) == (["a", "b", "d"], ["5", "2"])
    assert {name for name in found if name.endswith("_clean")} == {f"{name}_clean" for name in rows}
    assert len(either.group(rows, key="id", together=np.tile([2, 4], (20_000, 1)), **options)) == 2


def test_dicts_with_different_fields_keep_their_places(either):
    rows = [ROWS[1], ROWS[0] | {"note": "x"}, ROWS[2]]
    assert [row["id"] for row in either.group(rows, columns=["name", "street"], only="duplicates")] == [1, 3]


def test_the_command_takes_them_all():
    flags = ["--columns", "name,street", "--key", "id", "--accept", '{"confidence": 0.4}', "--explain"]
    run = command(
        "group", "-", *flags, "--together", "[[2,4]]", "--apart", "[[1,3,5]]", "--only", "duplicates", input=FILE
    )
    assert [(line["id"], line["_For"][:10]) for line in lines(run.stdout)] == [("2", "`together`"), ("4", "`together`")]


def test_a_pipeline_takes_accept_and_a_star(server, name):
    index, path = server.load(name, [], columns=["name", "street"]), f"/v1/pipelines/{name}"
    rows = [row | {"phone": phone} for row, phone in zip(ROWS, ["", "2", "n/a", "", "5"], strict=True)]

    def run(*steps, rows=rows):
        server.call("PUT", path, {"steps": steps})
        return lines(server.post(f"{path}/run", json={"rows": rows}, headers={"Accept": "text/csv"}))

    group = {"columns": ["name", "street"], "survive": {"*": "filled"}}
    for least, outcomes in ((0, {"new", "duplicate"}), (1, {"new"})):
        step = {"group": group | {"min_similarity": 0.5, "accept": {"confidence": least}}}
        assert {line["_Outcome"] for line in run(step, rows=[ROWS[0], SLIP])} == outcomes
    assert float(run({"group": group})[2]["_Confidence"]) == results(server)[2]["confidence"]
    insert = {"index": name, "columns": ["name", "street", "phone"]}
    first = run({"lookup": {"index": name}}, {"group": group}, {"insert": insert})[0]
    assert server.call("GET", f"{index}/rows/{first['_Key']}")["phone"] == "5"
    assert "name_clean" not in first
