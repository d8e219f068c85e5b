"""The review queue."""

import json
import queue
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from databases import Session
from servers import ASYNC, CSV, finished, likewise, refusal, serve

from likewise import Client
from likewise.catalog.catalog import Catalog
from likewise.config.settings import Settings
from likewise.reviews.queue import Reviews
from likewise.state.data_directory import reserved

ROWS = [
    {"id": 1, "name": "Ada Byron", "city": "London"},
    {"id": 2, "name": "Ada Byron", "city": "London"},
    {"id": 3, "name": "Grace Hopper", "city": "Arlington"},
    {"id": 4, "name": "Zoë Müller", "city": "Köln"},
]
ADA, GRACE, ZOE = ({"name": row["name"], "city": row["city"]} for row in ROWS[1:])
MISSPELT = GRACE | {"name": "Grace Hoper"}
STRICT = {"accept": {"similarity": 1}}
"""With this, a misspelt row is doubtful whatever the network says."""
STEPS = {"steps": [{"fuzzy_lookup": {"index": "people", "queue": True}}]}


@pytest.fixture
def index(server, name):
    return server.load(name, ROWS, key="id", columns=["name", "city"])


def fill(server, index, rows, **options):
    return server.call("POST", f"{index}/fuzzy-lookup", {"rows": rows, "queue": True, **options})["results"]


def listed(server, index, **query):
    return server.call("GET", f"{index}/reviews", params=query)


def counts(server, index):
    return tuple(listed(server, index, limit=0)["items"].values())


def decide(server, index, item, **verdict):
    decision = {"row": item["row"]} | {word.removesuffix("_"): value for word, value in verdict.items()}
    body = {"decisions": [decision], "on": item["on"], "map": item["map"]}
    return server.call("POST", f"{index}/decisions", body)["decisions"][0]["id"]


def twins(server, name, count):
    """An index with so many inputs that each equal two of its rows, and those inputs."""
    asked = [{"name": f"Depot {7919 * n}"} for n in range(count)]
    return server.load(name, [{"id": at, **row} for at, row in enumerate(asked * 2)], key="id", columns=["name"]), asked


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_equal_doubtful_rows_are_one_item(server, index):
    server.call("POST", f"{index}/fuzzy-lookup", {"rows": [ADA]})
    assert listed(server, index)["total"] == 0
    rows = [ADA | {"order": 1}, GRACE, {"name": "ADA  byron.", "city": "Löndon"}, {"name": "Xq", "city": "Zz"}]
    assert [each["decision"] for each in fill(server, index, rows)] == ["review", "match", "review", "no_match"]
    file = "Customer,city\nada byron,London\n"
    options = {"queue": True, "map": '{"Customer": "name"}'}
    assert finished(server, server.post(f"{index}/fuzzy-lookup", content=file, params=options, headers=CSV | ASYNC))
    answer = listed(server, index)
    (item,) = answer["reviews"]
    assert (answer["total"], answer["rows"]["waiting"], item["seen"]) == (1, 3, 3)
    assert item["row"] == {"name": "ada byron", "city": "London"}
    assert [candidate["key"] for candidate in item["candidates"][:2]] == [1, 2]
    assert "explanation" in listed(server, index, explain=True)["reviews"][0]["candidates"][0]
    assert f'likewise_reviews{{index="{index[12:]}",state="waiting"}} 1' in server.get("/metrics").text
    assert "queue" in refusal(server.post(f"{index}/lookup", json={"rows": [ADA], "queue": True}), 422)


def test_a_decision_takes_its_item_off_until_it_is_taken_back(server, index):
    fill(server, index, [ADA, ADA])
    (item,) = listed(server, index)["reviews"]
    first, second = decide(server, index, item, is_=1), decide(server, index, item, is_=2)
    assert listed(server, index)["rows"] == {"waiting": 0, "decided": 2, "settled": 0}
    server.call("DELETE", f"{index}/decisions/{first}")
    assert [each["decision_id"] for each in listed(server, index, state="decided")["reviews"]] == [second]
    server.call("DELETE", f"{index}/decisions/{second}")
    assert listed(server, index)["reviews"] == [item]

    decide(server, index, item, is_not=[3])
    assert counts(server, index) == (0, 1, 0)
    fill(server, index, [ADA])
    assert counts(server, index) == (1, 0, 0)
    server.call("DELETE", f"{index}/decisions/{decide(server, index, item, none=True)}")
    assert counts(server, index) == (1, 0, 0)


def test_an_item_says_how_to_decide_it_whatever_the_shape_of_its_input(server, index):
    whole = {"rows": [{"text": "Ada Byron, London"}], "map": {"text": ["name", "city"]}}
    fill(server, index, **whole)
    fill(server, index, [ADA], on=["name"])
    for item in listed(server, index)["reviews"]:
        assert item["decision"] == "review"
        decide(server, index, item, is_=2)
    assert counts(server, index) == (0, 2, 0)
    assert fill(server, index, **whole)[0]["key"] == fill(server, index, [ADA], on=["name"])[0]["key"] == 2


def test_an_item_is_settled_while_a_lookup_has_no_doubt(server, index):
    fill(server, index, [ADA, MISSPELT], **STRICT)
    server.call("DELETE", f"{index}/rows/1")
    assert [item["row"] for item in server.call("POST", f"{index}/reviews/next")["reviews"]] == [MISSPELT]
    (item,) = listed(server, index, state="settled")["reviews"]
    assert (item["row"], item["decision"], item["candidates"][0]["key"]) == (ADA, "match", 2)
    server.call("POST", f"{index}/rows", {"rows": ROWS[:1]})
    eventually(lambda: counts(server, index) == (2, 0, 0))


def test_items_follow_a_new_definition(server, index):
    fill(server, index, [ADA, ADA | {"city": None}, ADA | {"city": "Londn"}])
    assert counts(server, index) == (3, 0, 0)
    server.call("PUT", index, {"key": "id", "columns": ["name"]})
    (item,) = listed(server, index)["reviews"]
    assert (item["row"], item["seen"]) == ({"name": "Ada Byron"}, 3)
    decide(server, index, item, is_=1)
    assert counts(server, index) == (0, 1, 0)


def test_items_can_be_dropped_and_go_with_their_index(server, index, name):
    fill(server, index, [ADA, MISSPELT], **STRICT)
    number = listed(server, index)["reviews"][0]["id"]
    other = server.load(f"{name}-other", ROWS, columns=["name"])
    refusal(server.delete(f"{other}/reviews/{number}"), 404)
    server.call("DELETE", f"{index}/reviews/{number}")
    for gone in (number, "x", 10**30):
        refusal(server.delete(f"{index}/reviews/{gone}"), 404)
    assert counts(server, index) == (1, 0, 0)
    server.call("DELETE", f"{index}/reviews")
    assert counts(server, index) == (0, 0, 0)
    fill(server, index, [ADA])
    server.call("DELETE", index)
    assert counts(server, server.load(name, ROWS, columns=["name"])) == (0, 0, 0)


def test_a_claim_holds_for_a_while_and_is_its_reviewers(server, name):
    index, asked = twins(server, name, 6)
    fill(server, index, [*asked, asked[4]])

    def take(**options):
        return [item["id"] for item in server.call("POST", f"{index}/reviews/next", options)["reviews"]]

    ids = [item["id"] for item in listed(server, index)["reviews"]]
    assert listed(server, index, limit=1)["reviews"][0]["row"] == asked[4]
    assert [item["id"] for item in listed(server, index, offset=4)["reviews"]] == ids[4:]
    assert take(reviewer="ada", limit=2) == take(reviewer="ada", limit=2) == ids[:2]
    assert take(reviewer="ada", limit=2, skip=ids[:1]) == ids[1:3]
    assert take(seconds=1) == [ids[0], *ids[3:]]
    eventually(lambda: listed(server, index)["claimed"] == 2)
    assert take(reviewer="ada", limit=0) == []
    assert take() == ids and take() == []


def test_an_item_keeps_its_filters_for_as_long_as_they_can_be_applied(server, name):
    dated = [row | {"since": "2020-01-01", "until": "2025-01-01" if row["id"] == 1 else None} for row in ROWS]
    index = server.load(name, dated, key="id", columns=["name", "city"])
    fill(server, index, [ADA | {"day": "2024-01-01"}], between={"day": ["since", "until"]}, where={"city": "London"})
    (item,) = listed(server, index, candidates=9)["reviews"]
    assert (item["row"], [candidate["key"] for candidate in item["candidates"]]) == (ADA, [1, 2])
    server.call("POST", f"{index}/rows", {"rows": [dated[0] | {"until": "2023-01-01"}]})
    server.call("POST", f"{index}/refresh")
    assert counts(server, index) == (0, 0, 1)
    server.call("PUT", f"{index}/rows", {"rows": ROWS})
    server.call("POST", f"{index}/refresh")
    assert [item["row"] for item in listed(server, index)["reviews"]] == [ADA]


def test_doubtful_members_of_entities_wait_too(server, name):
    names = ["Ada Byron", "Ada Brown", "Grace Hopper", "Grace Harper", "Alan Turing", "Alan Tuning", "Zoë Müller"]
    rows = [{"system": "crm", "id": at, "name": each} for at, each in enumerate([*names, "ZOË MÜLLER"])]
    # With `min_similarity`, rows are grouped however doubtful that is.
    index = server.load(name, rows, key=["system", "id"], columns=["name"], resolve={"min_similarity": 0.5})
    server.call("POST", f"{index}/resolve")
    entities = server.call("GET", f"{index}/entities?min_size=2")["entities"]
    items = listed(server, index)["reviews"]
    assert len(items) == sum(entity["confidence"] < 0.9 for entity in entities) >= 2
    pairs = [[item["member"], item["candidates"][0]["key"]] for item in items]
    for item, ((_, one), (_, other)) in zip(items, pairs, strict=True):
        assert (item["row"], one ^ 1, len(item["candidates"])) == ({"name": names[one]}, other, 1)

    def say(**decision):
        return server.call("POST", f"{index}/decisions", {"decisions": [decision]})["decisions"][0]["id"]

    server.call("DELETE", f"{index}/decisions/{say(together=pairs[0])}")
    server.call("POST", f"{index}/resolve", {"force": True})
    assert listed(server, index)["reviews"] == items
    say(apart=pairs[0])
    assert counts(server, index) == (len(items) - 1, 1, 0)
    server.call("DELETE", f"{index}/rows/crm,{pairs[1][1][1]}")
    assert len(server.call("POST", f"{index}/reviews/next")["reviews"]) == len(items) - 2
    server.call("POST", f"{index}/resolve")
    assert counts(server, index)[1:] == (1, 1)
    server.call("PUT", index, {"key": "id", "columns": ["name"]})
    assert counts(server, index)[0] == 0 and listed(server, index, state="settled")["reviews"]


@contextmanager
def listening():
    """A URL, and the bodies that are posted to it."""
    posted = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if posted.qsize() > 5 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{hook.server_port}/Secret", posted
        finally:
            hook.shutdown()


def test_runs_queue_and_give_notice_and_the_queue_survives_a_kill(tmp_path):
    keys = '[{"key": "all", "role": "admin"}, {"key": "reader"}]'
    settings = {"LIKEWISE_API_KEYS": keys, "LIKEWISE_LIMITS_QUEUED_REVIEWS": "2", "NO_PROXY": "127.0.0.1"}
    reader, run = {"headers": {"Authorization": "Bearer reader"}}, "/v1/pipelines/orders/run"
    with listening() as (url, posted):
        settings["LIKEWISE_NOTIFY_URL"] = url
        with serve(tmp_path, **settings) as server:
            server.headers["Authorization"] = "Bearer all"
            index = server.load("people", ROWS, key="id", columns=["name", "city"])
            server.call("PUT", "/v1/pipelines/orders", STEPS)
            refusal(server.post(f"{index}/fuzzy-lookup", json={"rows": [ADA], "queue": True}, **reader), 403)
            refusal(server.post(run, json={"rows": [ADA]}, **reader), 403)
            server.call("POST", run, {"rows": [ADA], "dry_run": True}, **reader)
            server.call("POST", run, {"rows": [GRACE]})
            server.call("POST", run, {"rows": [ADA, ZOE, ADA]})
            notice = posted.get(timeout=60)
            assert notice["indexes"] == [{"index": "people", "queued": 1, "new": 1, "waiting": 1}]
            assert notice["pipeline"] == "orders" and "Ada" not in str(notice)

            many = {"rows": [ADA | {"city": None}, ADA | {"city": "Londn"}], "queue": True}
            assert "queued_reviews" in refusal(server.post(f"{index}/fuzzy-lookup", json=many), 409)
            before = server.call("POST", f"{index}/reviews/next")
        (tmp_path / "nightly.json").write_text(json.dumps(STEPS))
        (tmp_path / "in.csv").write_text("name,city\nAda Byron,London\n")
        done = likewise("run", "nightly.json", "in.csv", "--data-dir", "data", cwd=tmp_path, env=settings)
        assert done.returncode == 0, done.stderr
        notice = posted.get_nowait()
        assert (notice["pipeline"], notice["new"], notice["waiting"], posted.qsize()) == ("nightly", 0, 1, 0)
    # As if an earlier version, which read values otherwise, had queued it.
    with closing(sqlite3.connect(next(server.data_dir.glob("*.db")))) as state, state:
        state.execute("UPDATE reviews SET input = 'earlier', basis = 'earlier'")
    with serve(tmp_path, **settings) as server:
        server.headers["Authorization"] = "Bearer all"
        server.call("POST", f"{index}/refresh")
        assert listed(server, index)["reviews"] == [before["reviews"][0] | {"seen": 3}]
        fill(server, index, [ADA])
        assert counts(server, index) == (1, 0, 0)
        server.wait_for_log("did not reach notify_url")
        assert "Secret" not in server.log


@pytest.mark.parametrize("state", ["sqlite", "postgresql"])
def test_people_on_several_workers_are_never_given_the_same_item(tmp_path, postgres, state):
    settings = {}
    if state == "postgresql":
        with Session(postgres.url()) as sql:
            sql("CREATE DATABASE reviews")
        settings["LIKEWISE_DATABASE"] = postgres.url("reviews")
    with serve(tmp_path, "--workers", "2", **settings) as server:
        index, asked = twins(server, "depots", 60)

        def work(reviewer):
            with server.another() as own:
                fill(own, index, asked)
                ready.wait()
                given = []
                while items := own.call("POST", f"{index}/reviews/next", {"limit": 4, "reviewer": reviewer})["reviews"]:
                    given += [
                        (item["id"], decide(own, index, item, is_=item["candidates"][0]["key"])) for item in items
                    ]
                return given

        ready = threading.Barrier(4, timeout=60)
        with ThreadPoolExecutor(4) as pool:
            given = [each for own in pool.map(work, ["a", "b", "c", None]) for each in own]
        assert len(given) == len(dict(given)) == 60
        assert listed(server, index)["rows"] == {"waiting": 0, "decided": 240, "settled": 0}
        server.call("DELETE", f"{index}/decisions/{given[0][1]}")
        server.call("POST", f"{index}/refresh")
        assert [item["id"] for item in listed(server, index)["reviews"]] == [given[0][0]]
        assert "ERROR" not in server.log


def test_the_python_client(server, index, name):
    with Client(str(server.base_url)) as client:
        people = client.index(name)
        people.fuzzy_lookup([ADA, MISSPELT], queue=True, **STRICT)
        (item,) = people.next_reviews(limit=1)
        people.decide([{"row": item["row"], "none": True}], on=item["on"], map=item["map"])
        people.delete_review(people.reviews(explain=True)["reviews"][0]["id"])
        assert people.reviews(limit=0)["items"] == {"waiting": 0, "decided": 1, "settled": 0}
        people.clear_reviews()
        assert people.reviews(state="decided")["total"] == 0


def test_an_item_that_waits_again_is_not_settled_by_a_process_that_still_has_its_decision(tmp_path):
    with serve(tmp_path) as server:
        index = server.load("people", ROWS, key="id", columns=["name", "city"])
        fill(server, index, [ADA])
        server.call("POST", f"{index}/decisions", {"decisions": [{"row": ADA, "is": 2}]})
    with reserved(tmp_path / "data") as folder, closing(Catalog(folder)) as ahead, closing(Catalog(folder)) as behind:
        ahead.open(), behind.open()
        entry = ahead.get("people")
        ahead.decisions.remove(entry.record, entry.index, ahead.decisions.listed(entry.record).last)
        with closing(Reviews(Settings(), behind)) as reviews:
            assert reviews.check_some(behind.get("people"))
            assert reviews.store.counts(entry.record)["waiting"].items == 1
