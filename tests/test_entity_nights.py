"""Entities over time: against a plain model of the rules, through crashes, and on several servers."""

import random
import shutil
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from itertools import count

import httpx
import pytest
from databases import Session
from servers import PATIENCE, ROOT, SOURCES, serve

from likewise.catalog import pushed_rows
from likewise.catalog.catalog import Catalog
from likewise.config.settings import Settings
from likewise.entities.resolver import Resolver
from likewise.limits.caps import Limits
from likewise.options import IndexDefinition
from likewise.reviews.queue import Reviews
from likewise.service.demo import customers
from likewise.state.data_directory import reserved
from likewise.state.store import Change
from likewise_engine.tables.table import Table

PATH, COLUMNS = "/v1/indexes/people", ["name", "street", "city"]
SURVIVE = {"zip": "longest", "*": "filled"}
DEFINITION = {"key": "id", "columns": COLUMNS, "resolve": {"survive": SURVIVE}}


class Model:
    """The rules as the manual states them."""

    def __init__(self):
        self.ids, self.survivors, self.events, self.next = {}, {}, [], 1

    def resolve(self, groups):
        groups, former = sorted(map(sorted, groups)), defaultdict(list)
        shares = [Counter(self.ids[key] for key in keys if key in self.ids) for keys in groups]
        for at, share in enumerate(shares):
            for old, members in share.items():
                first = next(key for key in groups[at] if self.ids.get(key) == old)
                former[old].append((-members, share.total() - members, first, at))
        heirs, ids = {old: min(places)[-1] for old, places in former.items()}, []
        for at, share in enumerate(shares):
            if offered := [old for old in share if heirs[old] == at]:
                ids.append(min(offered, key=lambda old, share=share: (-share[old], old)))
            else:
                ids.append(self.next)
                self.events.append(("created", self.next, None))
                self.next += 1
        moves = [(old, at) for old, places in former.items() for *_, at in places]
        self.events += sorted(("split", old, ids[at]) for old, at in moves if at != heirs[old])
        self.events += sorted(("merged", ids[at], old) for old, at in heirs.items() if ids[at] != old)
        self.events += sorted(("retired", old, None) for old in set(self.ids.values()) - set(former))
        self.survivors |= {old: ids[at] for old, at in heirs.items() if ids[at] != old}
        self.ids = {key: number for keys, number in zip(groups, ids, strict=True) for key in keys}

    def leads_to(self, number):
        return self.leads_to(self.survivors[number]) if number in self.survivors else number


def holding(said, rows):
    """The options `together` and `apart` that pairs come to, when the later of two that disagree holds."""
    sets, apart = {key: {key} for _, pair in said for key in pair}, []
    for kind, (one, other) in reversed(said):
        both = sets[one] | sets[other]
        if kind == "apart" and other not in sets[one]:
            apart.append((one, other))
        elif kind == "together" and not any(set(pair) <= both for pair in apart):
            sets |= dict.fromkeys(both, both)
    left = {key: sorted(keys & rows.keys()) for key, keys in sets.items()}
    return {"together": [*left.values()], "apart": [left[one][:1] + left[other][:1] for one, other in apart]}


def test_ten_nights_agree_with_a_plain_model(tmp_path):
    draw, keys, people = random.Random(16), count(1), customers()[:260]
    rows, said, model = {}, [], Model()

    def row(key):
        person = draw.choice(people) | {"id": key}
        return person | draw.choice([{}, {}, {"name": person["name"][:-1]}, {"city": None}, {"zip": None}])

    with ExitStack() as running:
        for night in range(10):
            if night % 3 == 0:
                running.close()
                server = running.enter_context(serve(tmp_path))
                server.call("PUT", PATH, DEFINITION)
            edited = draw.sample(sorted(rows), 12) if night else []
            written = {key: row(key) for key in [*edited, *(next(keys) for _ in range(10 if night else 400))]}
            rows |= written
            method, sent = ("PUT", rows) if night == 5 else ("POST", written)
            server.call(method, f"{PATH}/rows", {"rows": list(sent.values())})
            for key in draw.sample(sorted(rows), 8):
                del rows[key]
                server.call("DELETE", f"{PATH}/rows/{key}")
            for _ in range(6 if night else 0):
                named = sorted({key for _, pair in said for key in pair} & rows.keys())
                one = draw.choice(draw.choice([named or sorted(rows), sorted(rows)]))
                fellows = [key for key in rows if key != one and model.ids.get(key) == model.ids.get(one)]
                kind, strangers = draw.choice(["together", "apart"]), sorted(rows.keys() - {one})
                said.append((kind, [one, draw.choice(fellows if kind == "apart" and fellows else strangers)]))
                server.call("POST", f"{PATH}/decisions", {"decisions": [dict([said[-1]])]})

            given = [each | {"old": model.ids.get(key)} for key, each in rows.items()]
            options = {"key": "id", "columns": COLUMNS, "survive": SURVIVE, "previous": "old", **holding(said, rows)}
            batch = server.call("POST", "/v1/group", {"rows": given, "next_entity": model.next, **options})["results"]
            groups, logged = defaultdict(list), len(model.events)
            for result in batch:
                groups[result["key_out"]].append(result["key_in"])
            model.resolve(groups.values())
            assert {result["key_in"]: result["entity"] for result in batch} == model.ids

            counts = Counter(server.call("POST", f"{PATH}/resolve"))
            assert +counts == Counter(kind for kind, *_ in model.events[logged:]) + Counter(entities=len(groups))
            if night == 7:
                server.call("POST", f"{PATH}/refresh")
            assert {
                each["key"]: each["entity"] for each in server.call("GET", f"{PATH}/crosswalk")["rows"]
            } == model.ids
            listed = server.call("GET", f"{PATH}/entities")["entities"]
            assert {each["entity"]: each["clean"] for each in listed} == {r["entity"]: r["clean"] for r in batch}
            events = server.call("GET", f"{PATH}/events")["events"]
            assert [(each["kind"], each["entity"], each["other"]) for each in events] == model.events
            assert [each["id"] for each in events] == list(range(1, len(events) + 1))
            for old in draw.sample(sorted(model.survivors), min(len(model.survivors), 15)):
                survivor = model.leads_to(old) if model.leads_to(old) in model.ids.values() else None
                assert server.get(f"{PATH}/entities/{old}").json().get("entity") == survivor
            for result in server.call("POST", f"{PATH}/fuzzy-lookup", {"rows": people, "limit": 2})["results"]:
                assert all(each["entity"] == model.ids[each["key"]] for each in result["candidates"])
    assert min(Counter(kind for kind, *_ in model.events).values()) > 10


def state(server):
    return [server.call("GET", f"{PATH}/{listing}")["total"] for listing in ("crosswalk", "events")]


def test_a_crash_leaves_all_of_a_resolution_or_none(tmp_path):
    counter, seen = tmp_path / "counter", []
    killer = {"KILL_AFTER": str(counter), "PYTHONPATH": f"{ROOT / 'tests' / 'killer'}:{SOURCES}"}
    for commits in count():
        counter.unlink(missing_ok=True)
        with serve(tmp_path, **killer) as server:
            if not commits:
                server.load("people", customers()[:20], **DEFINITION)
            seen.append(state(server))
            counter.write_text(str(commits))
            try:
                server.call("POST", f"{PATH}/resolve")
            except httpx.TransportError:
                continue
            break
    counter.unlink()
    shutil.copytree(tmp_path / "data", tmp_path / "restored" / "data", ignore=shutil.ignore_patterns("index-files"))
    with serve(tmp_path / "restored") as server:
        assert [*seen, state(server)] == [[0, 0], [0, 0], [20, 20]]


def test_servers_resolve_once_and_see_the_same_entities(tmp_path, postgres):
    with Session(postgres.url()) as sql:
        sql("CREATE DATABASE entities")
    with ExitStack() as stack:
        servers = []
        for name in ("one", "other"):
            (tmp_path / name).mkdir()
            servers.append(stack.enter_context(serve(tmp_path / name, LIKEWISE_DATABASE=postgres.url("entities"))))
        one, other = servers
        one.load("people", customers()[:300], **DEFINITION)
        with ThreadPoolExecutor() as threads:
            answers = list(threads.map(lambda server: server.call("POST", f"{PATH}/resolve"), servers))
        assert sorted(answer["created"] for answer in answers) == [0, answers[0]["entities"]]
        assert (one.log + other.log).count("Resolved the index") == 1
        other.call("POST", f"{PATH}/decisions", {"decisions": [{"together": [1, 2]}]})
        assert one.call("POST", f"{PATH}/resolve")["merged"] == 1
        (result,) = other.call("POST", f"{PATH}/lookup", {"rows": [customers()[1]]})["results"]
        assert (result["key"], result["candidates"][0]["entity"]) == (2, 1)
        other.call("PUT", PATH, DEFINITION | {"key": "name"})
        assert one.call("GET", f"{PATH}/entities/2") == other.call("GET", f"{PATH}/entities/1")
        assert state(one) == state(other) == [300, answers[0]["entities"] + 1]


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize("key", ["id", "name"])
def test_writes_go_on_while_rows_are_grouped(tmp_path, key):
    """With another key, the result would be of no use, and resolving begins again."""
    limits, rows = Limits(), Table.from_rows(customers()[:301])
    with reserved(tmp_path) as directory, closing(Catalog(directory)) as catalog, ThreadPoolExecutor() as threads:
        entry = pushed_rows.define(catalog, "people", IndexDefinition(**DEFINITION), limits)
        catalog.reset(entry.record, rows.slice(0, 300))

        def write():
            with catalog.writing("people"):
                change = Change(rows.slice(300, 301), rows.slice(0, 1).select(["id"]))
                catalog.change(catalog.get("people").record, change, limits)
            pushed_rows.define(catalog, "people", IndexDefinition(**DEFINITION | {"key": key}), limits)

        resolver, once = (
            Resolver(catalog, Reviews(Settings(), catalog), None),
            cache(lambda: threads.submit(write).result(PATIENCE)),
        )
        resolver.resolve("people", progress=lambda *_: once())
        entry = catalog.get("people")
        has_id = entry.index.entities(entry.index.find(rows)) > 0
        assert has_id.tolist() == [False, *[True] * 299, key == "name"]
        assert resolver.is_pending(entry) == (key == "id")
