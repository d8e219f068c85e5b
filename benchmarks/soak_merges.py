"""The soak run's warehouse: nightly merges into a dimension, checked against a plain list of its versions."""

import asyncio
import random
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from typing import Any, NamedTuple

import asyncpg

from benchmarks.soak_replicas import Cluster, Replica, expect
from benchmarks.soak_work import invent

_NUMBERS = [f"C{number}" for number in range(300)]
_KEPT_NIGHTS = 5
"""Older versions are deleted, so that the dimension does not grow."""
_TABLES = """
CREATE TABLE dim_customer (sk int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, number text, email text, street text,
                           valid_from date, valid_to date);
CREATE TABLE journal (number text, street text)
"""


class _Version(NamedTuple):
    number: str
    email: str
    street: str
    valid_from: str
    valid_to: str | None


class Dimension:
    """Each night's rows come to both replicas at once. The email is overwritten, and the street has a history."""

    def __init__(self, cluster: Cluster, draw: random.Random, warehouse: str | None) -> None:
        """With a `warehouse` it is a table there, and each run also appends to a journal. Else its rows are pushed."""
        self._cluster, self._draw, self._warehouse = cluster, draw, warehouse
        self._name = "dim_customer" if warehouse else "dim_pushed"
        self.index, self._pipeline = f"/v1/indexes/{self._name}", f"/v1/pipelines/{self._name}"
        self._versions: list[_Version] = []
        self._night = date(2000, 1, 1)
        self._states = [_fingerprint([])]
        self._certain = 0
        """The place in `_states` of the last acknowledged one. A later one is under way."""

    def set_up(self) -> None:
        definition: dict[str, Any] = {"columns": ["number"], "include": list(_Version._fields[1:])}
        merge = {"index": self._name, "on": ["number"], "overwrite": ["email"], "history": ["street"]}
        valid = {"from": "valid_from", "to": "valid_to"}
        pipeline: dict[str, Any] = {"steps": [{"merge": {**merge, "valid": valid, "missing": "expire"}}]}
        if self._warehouse:
            for statement in _TABLES.split(";"):
                self._sql(statement)
            definition["source"] = {"connection": "dw", "table": self._name, "sync": "triggers"}
            journal = {"connection": "dw", "table": "journal", "only": ["inserted", "changed"], "mode": "append"}
            pipeline |= {"outputs": [journal], "discard": ["unchanged"]}
        self._cluster.call("PUT", self.index, definition)
        self._cluster.call("PUT", self._pipeline, pipeline)

    def _sql(self, statement: str, *values: object) -> list[Any]:
        async def run() -> list[Any]:
            connection = await asyncpg.connect(self._warehouse)
            try:
                return list(await connection.fetch(statement, *values))
            finally:
                await connection.close()

        return asyncio.run(run())

    def merge(self) -> None:
        cluster, draw = self._cluster, self._draw
        self._night += timedelta(1)
        old = {each.number: (each.email, each.street) for each in self._versions if not each.valid_to}
        new = {number: old.get(number) or (invent(draw), invent(draw)) for number in _NUMBERS}
        for number in draw.sample(_NUMBERS, draw.choice([0, 3, 60])):
            new[number] = draw.choice([(invent(draw), new[number][1]), (new[number][0], invent(draw))])
        for number in draw.sample(_NUMBERS, draw.randrange(4)):
            del new[number]
        self._versions = _merged(self._versions, new, self._night.isoformat())
        self._states.append(_fingerprint(self._versions))
        rows = [{"number": number, "email": email, "street": street} for number, (email, street) in new.items()]

        def run(replica: Replica) -> Any:
            retry = {"Idempotency-Key": uuid.uuid4().hex} if random.random() < 0.3 else None
            body = {"rows": rows, "as_of": self._night.isoformat()}
            return cluster.call("POST", f"{self._pipeline}/run", body, retry, replica)["results"]

        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(run, cluster.replicas))
        self._certain, keys = len(self._states) - 1, self.check(cluster.pick())
        current = {each.number: key for each, key in keys.items() if not each.valid_to}
        for results in answers:
            expect(
                [each["key"] for each in results] == [current[n] for n in new], "A merge gave other keys than it wrote."
            )
        changed = Counter((number, values[1]) for number, values in new.items() if old.get(number) != values)
        if self._warehouse:
            journal = Counter(map(tuple, self._sql("DELETE FROM journal RETURNING number, street")))
            expect(journal == changed, f"The journal has {journal.total()} rows for {len(changed)} changed members.")
        cluster.count(f"merges into {'a table' if self._warehouse else 'pushed rows'}")
        cluster.count("members changed by merges", len(changed))
        self._prune(keys)

    def _prune(self, keys: dict[_Version, int]) -> None:
        oldest = (self._night - timedelta(_KEPT_NIGHTS)).isoformat()
        ended = {each: key for each, key in keys.items() if each.valid_to and each.valid_to < oldest}
        self._versions = [each for each in self._versions if each not in ended]
        if self._warehouse:
            self._sql("DELETE FROM dim_customer WHERE sk = ANY($1)", list(ended.values()))
        else:
            for key in ended.values():
                self._cluster.call("DELETE", f"{self.index}/rows/{key}")

    def check(self, replica: Replica) -> dict[_Version, int]:
        """Gives each version's key. Call this only between merges."""
        found = self._read(replica, fresh=True)
        wrong = Counter(each for each, _ in found).items() ^ Counter(self._versions).items()
        expect(not wrong, f"{self._name} has other versions than were merged, such as {list(wrong)[:2]}.")
        if self._warehouse:
            rows = self._sql("SELECT sk, number, email, street, valid_from::text, valid_to::text FROM dim_customer")
            expect({(_Version(*row[1:]), row[0]) for row in rows} == set(found), "The table differs from its index.")
        return dict(found)

    def watch(self) -> None:
        since = self._certain
        found = _fingerprint([each for each, _ in self._read(None, fresh=False)])
        expect(found in self._states[since:], f"A read of {self._name} saw half a merge, or missed an earlier one.")
        self._cluster.count("reads during merges")

    def _read(self, replica: Replica | None, fresh: bool) -> list[tuple[_Version, int]]:
        body = {"rows": [{"number": number} for number in _NUMBERS], "limit": 4 * _KEPT_NIGHTS, "fresh": fresh}
        results = self._cluster.call("POST", f"{self.index}/lookup", body, first=replica)["results"]
        return [(_version(each["row"]), each["key"]) for result in results for each in result["candidates"]]


def _version(row: dict[str, Any]) -> _Version:
    """Pushed rows have a time with their days."""
    days = row["valid_from"][:10], row["valid_to"] and row["valid_to"][:10]
    return _Version(row["number"], row["email"], row["street"], *days)


def _merged(versions: list[_Version], members: dict[str, tuple[str, str]], night: str) -> list[_Version]:
    after, staying = [], set()
    for each in versions:
        email, street = members.get(each.number, (each.email, None))
        if not each.valid_to and street == each.street:
            staying.add(each.number)
        after.append(each._replace(email=email, valid_to=each.valid_to or (None if street == each.street else night)))
    return after + [_Version(number, *members[number], night, None) for number in members if number not in staying]


def _fingerprint(versions: list[_Version]) -> int:
    return hash(tuple(sorted(each for each in versions if not each.valid_to)))
