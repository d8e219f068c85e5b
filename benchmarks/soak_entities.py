"""The soak run's entities: rows come, change and go, and each resolving is checked against the one before."""

import random
import uuid
from collections import defaultdict
from collections.abc import Hashable, Mapping

from benchmarks.soak_replicas import Cluster, Replica, expect
from benchmarks.soak_work import invent

PEOPLE = "/v1/indexes/people"
_KEYS = range(600)
_Person = tuple[str, str]
_Crosswalk = dict[int, int]


class Entities:
    """Rows are one entity if they are copies of one invented person, or if a decision joins their persons."""

    def __init__(self, cluster: Cluster, draw: random.Random) -> None:
        self._cluster, self._draw = cluster, draw
        self._rows: dict[int, _Person] = {}
        self._crosswalk: _Crosswalk = {}
        self._last_event = self._highest = 0

    def set_up(self) -> None:
        self._cluster.call("PUT", PEOPLE, {"key": "id", "columns": ["name", "street"], "resolve": {}})
        self._write(list(_KEYS))

    def _write(self, keys: list[int]) -> None:
        draw = self._draw
        for key in keys:
            copies = self._rows and draw.random() < 0.4
            self._rows[key] = draw.choice(list(self._rows.values())) if copies else (invent(draw), invent(draw))
        spell = draw.choice([str.upper, str.lower, str.title])
        rows = [{"id": key, "name": spell(self._rows[key][0]), "street": self._rows[key][1]} for key in keys]
        self._cluster.call("POST", f"{PEOPLE}/rows", {"rows": rows})

    def resolve(self) -> None:
        cluster, draw = self._cluster, self._draw
        self._write(draw.sample(_KEYS, draw.choice([1, 5, 40])))
        for key in draw.sample(list(self._rows), draw.randrange(3)):
            cluster.call("DELETE", f"{PEOPLE}/rows/{key}")
            del self._rows[key]
        # Taking it back makes the next resolving split what this one merges.
        together = draw.sample(list(self._rows), 2)
        body = {"decisions": [{"together": together, "retry_key": uuid.uuid4().hex}]}
        (decision,) = cluster.call("POST", f"{PEOPLE}/decisions", body)["decisions"]
        replica = cluster.pick()
        counts = cluster.job(f"{PEOPLE}/resolve", None) if draw.random() < 0.2 else None
        counts = counts or cluster.call("POST", f"{PEOPLE}/resolve", first=replica)
        other = cluster.pick(rather_not=replica)
        crosswalk, (kept, joined) = self._read(other), (self._rows[key] for key in together)
        expected = _groups({key: kept if person == joined else person for key, person in self._rows.items()})
        expect(_groups(crosswalk) == expected, "The entities are not the invented persons.")
        expect(counts["entities"] == len(expected), f"{counts['entities']} entities are counted, of {len(expected)}.")
        self._check_ids(crosswalk)
        self._crosswalk = crosswalk
        self.check(other)
        cluster.call("DELETE", f"{PEOPLE}/decisions/{decision['id']}")
        cluster.count("resolvings")

    def _check_ids(self, new: _Crosswalk) -> None:
        old, events = self._crosswalk, self._cluster.call("GET", f"{PEOPLE}/events?after={self._last_event}")["events"]
        self._last_event, living = events[-1]["id"] if events else self._last_event, set(old.values())
        for event in events:
            self._cluster.count(f"entities {event['kind']}")
            if event["kind"] == "created":
                expect(event["entity"] > self._highest, f"The entity {event['entity']} was given out before.")
                self._highest = event["entity"]
                living.add(event["entity"])
            elif event["kind"] != "split":
                ended = event["other"] if event["kind"] == "merged" else event["entity"]
                expect(ended in living, f"The log ends the entity {ended}, which is not there.")
                living.remove(ended)
        expect(living == set(new.values()), "The log leads to other entities than the crosswalk has.")
        logged = {frozenset((event["entity"], event["other"])) for event in events}
        for key in old.keys() & new.keys():
            told = old[key] == new[key] or {old[key], new[key]} in logged
            expect(told, f"Row {key} went from entity {old[key]} to {new[key]}, and no event says so.")
        for members in _groups(old) & _groups(new):
            expect(old[min(members)] == new[min(members)], f"The unchanged entity {old[min(members)]} lost its id.")

    def check(self, replica: Replica) -> None:
        """Call this only between resolvings."""
        expect(self._read(replica) == self._crosswalk, "The crosswalk has changed without a resolving.")
        keys = self._draw.sample(list(self._crosswalk), min(20, len(self._crosswalk)))
        body = {"rows": [{"name": self._rows[key][0][:-1], "street": self._rows[key][1]} for key in keys]}
        results = self._cluster.call("POST", f"{PEOPLE}/fuzzy-lookup", body, first=replica)["results"]
        found = [each["candidates"][0]["entity"] if each["decision"] == "match" else None for each in results]
        expect(found == [self._crosswalk[key] for key in keys], "A lookup did not match the entity of its row.")

    def _read(self, replica: Replica) -> _Crosswalk:
        listed = self._cluster.call("GET", f"{PEOPLE}/crosswalk", first=replica)["rows"]
        return {each["key"]: each["entity"] for each in listed}


def _groups(labels: Mapping[int, Hashable]) -> set[frozenset[int]]:
    groups = defaultdict(list)
    for key, label in labels.items():
        groups[label].append(key)
    return set(map(frozenset, groups.values()))
