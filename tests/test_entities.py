"""An index with `resolve`, and the option `previous`."""

import json
import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import ASYNC, PATIENCE, finished, likewise, lines, refusal

from likewise import Client, Index, group

AS_CSV = {"Accept": "text/csv"}
COLUMNS = ["name", "street"]
ROWS = [
    {"system": "crm", "id": 1, "name": "Matthew Harris", "street": "18 Alder Road", "phone": None},
    {"system": "crm", "id": 2, "name": "Priya Natarajan", "street": "480 Kestrel Avenue", "phone": "555-0150"},
    {"system": "crm", "id": 3, "name": "Wulfric Dray", "street": "9 Osprey Quay", "phone": "555-0177"},
    {"system": "erp", "id": 1, "name": "MATTHEW HARRIS", "street": "18 Alder Rd", "phone": "555-0111"},
    {"system": "web", "id": 1, "name": "Priya Natarajan", "street": "480 Kestrel Avenue", "phone": "555-0151"},
]
NOTHING = {"created": 0, "merged": 0, "split": 0, "retired": 0}


@pytest.fixture
def path(server, name):
    """Matthew is 1, Priya 2 and Wulfric 3."""
    path = server.load(name, ROWS, key=["system", "id"], columns=COLUMNS, resolve={"survive": {"phone": "filled"}})
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 3, "created": 3}
    return path


def crosswalk(server, path):
    return [row["entity"] for row in sorted(server.call("GET", f"{path}/crosswalk")["rows"], key=lambda r: r["key"])]


def decide(server, path, **decision):
    return server.call("POST", f"{path}/decisions", {"decisions": [decision]})["decisions"][0]


def found(server, path, row, operation="fuzzy-lookup"):
    (result,) = server.call("POST", f"{path}/{operation}", {"rows": [row], "limit": 2})["results"]
    return result["decision"], [each["entity"] for each in result["candidates"] if each["similarity"] > 0.9]


def test_an_entity_has_its_members_and_a_clean_row(server, path):
    entity = server.call("GET", f"{path}/entities/1")
    assert (entity["entity"], entity["clean"]["phone"], list(entity["clean"])) == (1, "555-0111", [*COLUMNS, "phone"])
    members = sorted(entity["members"], key=lambda member: member["key"])
    assert [(each["key"], each["row"]) for each in members] == [(["crm", 1], ROWS[0]), (["erp", 1], ROWS[3])]
    assert all(0.5 < each["confidence"] <= 1 for each in members)
    listed = server.call("GET", f"{path}/entities")
    assert [(each["entity"], each["size"]) for each in listed["entities"]] == [(1, 2), (2, 2), (3, 1)]
    assert listed["entities"][0]["clean"] == entity["clean"]
    assert listed["entities"][0]["confidence"] == min(each["confidence"] for each in members)
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 3}
    assert server.call("POST", f"{path}/resolve?force=true") == NOTHING | {"entities": 3}
    for wrong in ("0", "4", "-1", "x", "9" * 30, "²"):
        assert "never had" in refusal(server.get(f"{path}/entities/{wrong}"), 404)


def test_listings_come_in_pages_and_as_files(server, path):
    def ids(query):
        answer = server.call("GET", f"{path}/entities?{query}")
        return answer["total"], [each["entity"] for each in answer["entities"]]

    assert [ids(each) for each in ("limit=1&offset=1", "min_size=2", "offset=9")] == [(3, [2]), (2, [1, 2]), (3, [])]
    assert ids("order=confidence")[1][-1] == ids("order=size")[1][-1] == 3
    assert lines(server.get(f"{path}/entities", headers=AS_CSV))[2] == {
        **{"_Entity": "3", "_Size": "1", "_Confidence": "1"},
        **{name: ROWS[2][name] for name in (*COLUMNS, "phone")},
    }
    last = lines(server.get(f"{path}/crosswalk", params={"rename": '{"_Entity": "person"}'}, headers=AS_CSV))[-1]
    assert last == {"_Key": '["crm",3]', "person": "3", "system": "crm", "id": "3"}
    typed = server.get(f"{path}/events?after=1", headers={"Accept": "application/vnd.apache.parquet"}).content
    events = pq.read_table(pa.BufferReader(typed))
    assert events["_Event"].to_pylist() == events["_Entity"].to_pylist() == [2, 3]
    assert pa.types.is_timestamp(events["_At"].type)
    assert [each["id"] for each in server.call("GET", f"{path}/events?after=1&offset=1&limit=5")["events"]] == [3]
    assert server.call("GET", f"{path}/events?after={2**63 - 1}") == {"total": 0, "events": []}
    assert "only to a file" in refusal(server.get(f"{path}/entities?output_prefix=x"), 422)


def test_an_empty_index_has_empty_listings(server, name):
    server.call("PUT", path := f"/v1/indexes/{name}", {"columns": COLUMNS, "resolve": {"survive": {"*": "longest"}}})
    for _ in range(2):
        for listing, field in (("entities", "entities"), ("crosswalk", "rows"), ("events", "events")):
            assert server.call("GET", f"{path}/{listing}") == {"total": 0, field: []}
            assert lines(server.get(f"{path}/{listing}", headers=AS_CSV)) == []
        assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 0}


def test_members_are_no_rivals_and_a_new_row_has_no_entity(server, path):
    priya = {name: ROWS[1][name] for name in COLUMNS}
    for operation in ("fuzzy-lookup", "lookup"):
        assert found(server, path, priya, operation) == ("match", [2])
    many = server.call("POST", f"{path}/fuzzy-lookup", {"rows": [priya] * 400})["results"]
    assert {each["candidates"][0]["entity"] for each in many} == {2}
    server.call("POST", f"{path}/rows", {"rows": [ROWS[1] | {"id": 9}]})
    decision, entities = found(server, path, priya, "lookup")
    assert (decision, set(entities)) == ("review", {2, None})
    (line,) = lines(server.post(f"{path}/fuzzy-lookup", json={"rows": [priya]}, headers=AS_CSV))
    assert (line["_Decision"], line["_Entity"], line["_Candidate_entity"]) == ("review", "", "2")
    assert server.call("GET", path)["resolved"]["pending"]
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 3}
    (line,) = lines(server.post(f"{path}/fuzzy-lookup", json={"rows": [priya]}, headers=AS_CSV))
    assert (line["_Decision"], line["_Entity"]) == ("match", "2")
    assert not server.call("GET", path)["resolved"]["pending"]


def test_a_pipeline_gives_each_keys_entity(server, path, name):
    server.call(
        "PUT", f"/v1/pipelines/{name}", {"steps": [{"fuzzy_lookup": {"index": name}}, {"insert": {"index": name}}]}
    )
    rows = [ROWS[2], ROWS[2] | {"id": 7, "name": "Ingrid Okafor", "street": "77 Heron Court"}, ROWS[1]]
    answer = lines(server.post(f"/v1/pipelines/{name}/run", json={"rows": rows}, headers=AS_CSV))
    assert [(line["_Outcome"], line["_Entity"]) for line in answer] == [
        ("match", "3"),
        ("inserted", ""),
        ("match", "2"),
    ]


def test_corrections_hold_and_the_later_one_wins(server, path):
    priya, both = {name: ROWS[1][name] for name in COLUMNS}, [["crm", 2], ["web", 1]]
    apart = decide(server, path, apart=both, by="ada")
    assert (apart["apart"], apart["applies"], apart["by"]) == (both, True, "ada")
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 4, "created": 1, "split": 1}
    assert crosswalk(server, path) == [1, 2, 3, 1, 4]
    assert found(server, path, priya) == ("review", [2, 4])
    together = decide(server, path, together=both)
    server.call("POST", f"{path}/rows", {"rows": [ROWS[4] | {"name": "Somebody Else", "street": "1 Far Lane"}]})
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 3, "merged": 1}
    decide(server, path, together=[["crm", 1], ["web", 1]])
    server.call("POST", f"{path}/resolve")
    assert [server.call("GET", f"{path}/entities/{number}")["entity"] for number in (1, 2, 3, 4)] == [1, 1, 3, 1]
    events = [(each["kind"], each["entity"], each["other"]) for each in server.call("GET", f"{path}/events")["events"]]
    assert events[3:] == [("created", 4, None), ("split", 2, 4), ("merged", 2, 4), ("merged", 1, 2)]
    # What followed through a row outlasts it.
    server.call("DELETE", f"{path}/rows/web,1")
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 2}
    server.call("DELETE", f"{path}/decisions/{together['id']}")
    assert server.call("POST", f"{path}/resolve")["split"] == 1
    assert crosswalk(server, path) == [1, 5, 3, 1]


@pytest.mark.parametrize(
    ("said", "entities"),
    [
        ([{"together": [1, 2, 3, 4]}, {"apart": [1, 2]}, {"apart": [3, 1]}], [1, 2, 2, 1]),
        ([{"apart": [1, 2, 3, 4]}, {"together": [2, 4]}], [1, 2, 3, 2]),
    ],
)
def test_all_that_can_hold_of_an_earlier_list_does(server, name, said, entities):
    rows = [{"id": key, "code": f"C{key}"} for key in range(1, 5)]
    path = server.load(name, rows, key="id", columns=[{"name": "code", "match": "exact"}], resolve={})
    server.call("POST", f"{path}/decisions", {"decisions": said})
    server.call("POST", f"{path}/resolve")
    assert crosswalk(server, path) == entities


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"together": [["crm", 1], ["crm", 8]]}, "no row with key number 2"),
        ({"apart": [["crm", 1], ["crm", "1"]]}, "twice"),
        ({"apart": [["crm", 1]]}, "at least 2"),
        ({"together": [1, 2]}, "a list of 2 values"),
        ({"together": [["crm", 1], ["crm", 2]], "row": {"name": "Ada"}}, "alone"),
        ({"is": ["crm", 1]}, "`row`"),
    ],
)
def test_a_wrong_correction_is_refused_whole(server, path, decision, message):
    body = {"decisions": [{"apart": [["crm", 1], ["erp", 1]]}, decision]}
    assert message in refusal(server.post(f"{path}/decisions", json=body), 422)
    assert server.call("GET", f"{path}/decisions")["total"] == 0


def test_only_an_index_with_resolve_has_entities(server, people, name):
    for call in ("POST resolve", "GET entities", "GET entities/1", "GET crosswalk", "GET events"):
        assert '"resolve"' in refusal(server.request(call.split()[0], f"{people}/{call.split()[1]}"), 409)
    refusal(server.post(f"{people}/decisions", json={"decisions": [{"together": [1, 2]}]}), 409)
    assert "resolved" not in server.call("GET", people)
    both = {"columns": COLUMNS, "entity": "id", "resolve": {}}
    assert "either" in refusal(server.put(f"/v1/indexes/{name}", json=both), 422)


def test_a_deleted_row_leaves_its_entity_at_once(server, path):
    for key in ("erp,1", "crm,3"):
        server.call("DELETE", f"{path}/rows/{key}")
    entity = server.call("GET", f"{path}/entities/1")
    assert (entity["clean"], len(entity["members"])) == ({name: ROWS[0][name] for name in (*COLUMNS, "phone")}, 1)
    assert [each["size"] for each in server.call("GET", f"{path}/entities")["entities"]] == [1, 2]
    assert crosswalk(server, path) == [1, 2, 2]
    assert "retired" in refusal(server.get(f"{path}/entities/3"), 404)
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 2, "retired": 1}
    server.call("POST", f"{path}/rows", {"rows": [ROWS[2]]})
    server.call("POST", f"{path}/resolve")
    assert crosswalk(server, path) == [1, 2, 4, 2]


def test_ids_outlast_changes_of_the_definition(server, name):
    rows = [{**row, "number": 10 - at} for at, row in enumerate(ROWS)]
    path = server.load(name, rows, key="number", columns=COLUMNS, resolve={})
    decide(server, path, together=[10, 8])
    server.call("POST", f"{path}/resolve")
    before = crosswalk(server, path)[::-1]
    server.call("PUT", path, {"key": ["system", "id"], "columns": COLUMNS})
    server.call("PUT", path, {"key": ["system", "id"], "columns": [*COLUMNS, "system"], "resolve": {}})
    assert crosswalk(server, path) == before == [2, 1, 2, 2, 1]
    server.call("PUT", path, {"key": ["system", "id"], "columns": COLUMNS, "resolve": {"survive": {"name": "longest"}}})
    assert server.call("POST", f"{path}/resolve") == NOTHING | {"entities": 2}
    server.call("DELETE", path)
    server.load(name, rows, key="number", columns=COLUMNS, resolve={})
    assert server.call("GET", f"{path}/events")["total"] == server.call("GET", f"{path}/crosswalk")["total"] == 0


def settled(server, path, is_so):
    deadline = time.monotonic() + PATIENCE
    while not is_so(status := server.call("GET", path)["resolved"]):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return status


def test_an_interval_resolves_unasked_and_tells_of_a_failure(server, name):
    resolve = {"interval": 0.1, "survive": {"phone": {"newest": "changed"}}}
    rows = [row | {"changed": "2026-01-31"} for row in ROWS]
    path = server.load(name, rows, key=["system", "id"], columns=COLUMNS, resolve=resolve)
    assert settled(server, path, lambda status: not status["pending"])["entities"] == 3
    decide(server, path, together=[["crm", 2], ["crm", 3]])
    assert settled(server, path, lambda status: not status["pending"])["entities"] == 2
    server.call("POST", f"{path}/rows", {"rows": [rows[2] | {"changed": "soon"}]})
    status = settled(server, path, lambda status: status["error"])
    assert (status["entities"], status["pending"]) == (2, True)
    assert status["error"] == refusal(server.post(f"{path}/resolve"), 422)
    assert "'changed'" in status["error"]
    metrics = server.get("/metrics").text
    assert f'likewise_index_resolve_pending{{index="{name}"}} 1' in metrics
    assert f'likewise_entity_events_total{{index="{name}",kind="merged"}} 1' in metrics
    server.call("DELETE", path)


def test_a_job_resolves_after_the_writes_before_it(server, path):
    more = [ROWS[2] | {"id": 7, "name": "Ingrid Okafor", "street": "77 Heron Court"}]
    server.post(f"{path}/rows", json={"rows": more}, headers=ASYNC)
    job = finished(server, server.post(f"{path}/resolve", headers=ASYNC))
    assert server.call("GET", f"/v1/jobs/{job['id']}/result") == NOTHING | {"entities": 4, "created": 1}


def test_the_client_and_an_export_have_the_entities(server, path, name, tmp_path):
    with Client(str(server.base_url)) as client:
        index, asked = client.index(name), pd.DataFrame(ROWS)[COLUMNS]
        index.decide([{"together": [("crm", 2), ("crm", 3)]}])
        assert index.resolve()["merged"] == 1
        assert index.entity(3)["entity"] == 2
        assert index.entities(order="size")["_Size"].to_pylist() == [3, 2]
        assert index.crosswalk()["_Entity"].to_pylist() == [1, 1, 2, 2, 2]
        assert index.events(after=3)["_Kind"].to_pylist() == ["merged"]
        index.export(tmp_path / "saved")
        Index.load(tmp_path / "saved").save(tmp_path / "again")
        served = index.fuzzy_lookup(asked)
    assert served["_Entity"].tolist() == [1, 2, 2, 1, 2]
    pd.testing.assert_frame_equal(Index.load(tmp_path / "again").fuzzy_lookup(asked), served)


def test_a_followed_table_is_resolved_as_it_is_now(following, table):
    followed = table("sqlite")
    source = {"connection": "sqlite", "table": followed.table, "sync": "poll", "interval": 3600}
    following.call("PUT", followed.path, {"columns": ["name"], "source": source, "resolve": {}})
    assert following.call("POST", f"{followed.path}/resolve")["created"] == 3
    following.call("POST", f"{followed.path}/lookup", {"rows": [], "fresh": True})
    assert not following.call("GET", followed.path)["resolved"]["pending"]
    followed.sql(f"DELETE FROM {followed.table} WHERE id = 1", f"INSERT INTO {followed.table} VALUES (4, 'Bo')")
    assert following.call("POST", f"{followed.path}/resolve") == NOTHING | {"entities": 2, "retired": 1}
    following.call("POST", f"{followed.path}/refresh")
    assert crosswalk(following, followed.path) == [2, 3, 2]


def batch(previous):
    return [{"name": row["name"], "street": row["street"], "old": old} for row, old in zip(ROWS, previous, strict=True)]


@pytest.mark.parametrize(
    ("previous", "options", "entities", "next_entity"),
    [
        ([None] * 5, {}, [1, 2, 3, 1, 2], 4),
        ([7, 9, None, "", 4], {}, [7, 4, 10, 7, 4], 11),
        ([7, 7, None, " 7.0", 0], {"next_entity": 50}, [7, 0, 50, 7, 0], 51),
        # On a tie, an id goes where it is not merged away.
        ([7, None, 7, 5, None], {}, [5, 8, 7, 5, 8], 9),
        ([2**62] * 5, {"only": "representatives"}, None, 2**62 + 3),
    ],
)
def test_a_batch_keeps_previous_ids(server, previous, options, entities, next_entity):
    answer = server.call(
        "POST", "/v1/group", {"rows": batch(previous), "columns": COLUMNS, "previous": "old"} | options
    )
    given = [each["entity"] for each in answer["results"]]
    assert given == entities if entities else sorted(given) == [2**62, 2**62 + 1, 2**62 + 2]
    assert answer["next_entity"] == next_entity


@pytest.mark.parametrize(
    ("old", "options", "message"),
    [
        ("E7", {}, "Row 3 has no id"),
        (-1, {}, "Row 3 has no id"),
        (1.5, {}, "Row 3 has no id"),
        (2**63, {}, "Row 3 has no id"),
        (2**63 - 2, {}, "64 bits"),
        (7, {"next_entity": 7}, "given out twice"),
        (7, {"previous": "name"}, "of their own"),
        (7, {"previous": "odl"}, "odl"),
    ],
)
def test_wrong_previous_ids_are_refused(server, old, options, message):
    body = {"rows": batch([1, 2, old, 1, 2]), "columns": COLUMNS, "previous": "old"} | options
    assert message in refusal(server.post("/v1/group", json=body), 422)


@pytest.mark.usefixtures("server")
def test_python_and_the_command_line_keep_previous_ids(tmp_path):
    frame = pd.DataFrame(batch([7, 9, None, None, 4]))
    answer = group(frame, columns=COLUMNS, previous="old", survive={"*": "filled"})
    assert answer["_Entity"].tolist() == [7, 4, 10, 7, 4]
    assert list(answer)[-4:] == ["street_clean", "_Entity", "_next_entity", "_group_confidence"]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--columns", "name,street", "--previous", "old", "--next-entity", 20, "-o", tmp_path / "out.json"]
    assert likewise("group", tmp_path / "rows.csv", *flags).returncode == 0
    assert [each["entity"] for each in json.loads((tmp_path / "out.json").read_text())["results"]] == [7, 4, 20, 7, 4]
