"""What the soak run's clients do, each checked against a dictionary. No index grows, so memory need not either."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.soak_replicas import Cluster, Replica, expect

ACCOUNTS, PRODUCTS, MEMBERS = (f"/v1/indexes/{name}" for name in ("accounts", "products", "members"))
_PIPELINE = "/v1/pipelines/members"
_LEDGER_KEYS, _MOST_MEMBERS = 1000, 300
Names = dict[int, str]


def invent(draw: random.Random) -> str:
    syllables = [draw.choice("bdfgklmnprstvz") + draw.choice("aeiou") for _ in range(10)]
    return " ".join("".join(syllables[start:stop]).title() for start, stop in ((0, 3), (3, 6), (6, 10)))


def _rows(names: Names) -> dict[str, Any]:
    return {"rows": [{"id": key, "name": name} for key, name in names.items()]}


def _definition(weight: int = 1) -> dict[str, Any]:
    return {"key": "id", "columns": [{"name": "name", "weight": weight}]}


def set_up(cluster: Cluster, settled: Names) -> None:
    for index in (ACCOUNTS, PRODUCTS):
        cluster.call("PUT", index, _definition())
    cluster.call("PUT", f"{ACCOUNTS}/rows", _rows(settled))
    cluster.call("PUT", MEMBERS, {"columns": ["name"]})
    cluster.call("PUT", _PIPELINE, {"steps": [{"lookup": {"index": "members"}}, {"insert": {"index": "members"}}]})


class Ledger:
    """A range of an index's keys that one client writes. A read of it must show a state that it has had meanwhile."""

    def __init__(self, cluster: Cluster, index: str, first: int, draw: random.Random, whole: bool = False) -> None:
        """With `whole`, no other client writes to the index."""
        self._cluster, self._index, self._draw, self._whole = cluster, index, draw, whole
        self._keys = range(first, first + _LEDGER_KEYS)
        self._names: Names = {}
        self._states = [_fingerprint({})]
        self._certain = 0
        """The place in `_states` of the last acknowledged one. A later one is under way."""

    def write(self) -> None:
        cluster, draw, path = self._cluster, self._draw, f"{self._index}/rows"
        (kind,) = draw.choices(["upsert", "delete", "job", "replace"], [20, 6, 2, self._whole])
        size = 600 if kind == "replace" else draw.choice([1, 1, 5, 50, 300])
        new = {key: invent(draw) for key in draw.sample(self._keys, size)}
        after = new if kind == "replace" else self._names | new
        if kind == "delete":
            gone = draw.choice(self._keys)
            after, path = {key: name for key, name in self._names.items() if key != gone}, f"{path}/{gone}"
        self._states.append(_fingerprint(after))
        replica = cluster.pick()
        if kind == "job":
            # With the key, sending it again after a kill leaves no second job to write later.
            answer = cluster.job(path, _rows(new), uuid.uuid4().hex)
        else:
            method = {"upsert": "POST", "delete": "DELETE", "replace": "PUT"}[kind]
            answer = cluster.once(replica, method, path, None if kind == "delete" else _rows(new))
        if answer is None:
            after = self._outcome(after)
        else:
            cluster.count("writes acknowledged")
        self._names, self._certain = after, len(self._states) - 1
        other = cluster.pick(rather_not=replica)
        self.check(other)
        cluster.count("writes read next on the other replica", other is not replica and kind != "job")

    def _outcome(self, after: Names) -> Names:
        # Writes to an index take turns, so once a later one is through, the doubtful one cannot land any more.
        self._cluster.call("POST", f"{self._index}/rows", _rows({-1: "Fence"}))
        found = self._read()
        expect(found in (self._names, after), f"A write to {self._index} that was cut off is neither whole nor absent.")
        self._cluster.count("writes in doubt, found whole" if found == after else "writes in doubt, found absent")
        self._states.append(_fingerprint(found))
        return found

    def check(self, replica: Replica | None = None) -> None:
        """Call this only between writes."""
        found = self._read(replica)
        wrong = sorted(key for key in self._keys if found.get(key) != self._names.get(key))
        expect(not wrong, f"{self._index} lacks an acknowledged write: {len(wrong)} keys differ, such as {wrong[:3]}.")

    def watch(self) -> None:
        since = self._certain
        found = _fingerprint(self._read())
        expect(found in self._states[since:], f"A read of {self._index} saw half a write, or missed an earlier one.")
        self._cluster.count("reads during writes")

    def _read(self, replica: Replica | None = None) -> Names:
        body = {"rows": [{"id": key} for key in self._keys], "on": ["id"]}
        results = self._cluster.call("POST", f"{self._index}/lookup", body, first=replica)["results"]
        return {each["key"]: each["candidates"][0]["row"]["name"] for each in results if each["candidates"]}


def _fingerprint(names: Names) -> int:
    return hash(frozenset(names.items()))


class Members:
    """Each new member comes to both replicas at once."""

    def __init__(self, cluster: Cluster, draw: random.Random) -> None:
        self._cluster, self._draw = cluster, draw
        self._keys: dict[str, int] = {}
        self._highest = 0

    def insert(self) -> None:
        cluster, new = self._cluster, [invent(self._draw) for _ in range(self._draw.randint(1, 8))]
        body = {"rows": [{"name": name} for name in new]}

        def run(replica: Replica) -> Any:
            retry = {"Idempotency-Key": uuid.uuid4().hex} if random.random() < 0.2 else None
            return cluster.call("POST", f"{_PIPELINE}/run", body, retry, replica)["results"]

        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(run, cluster.replicas))
        highest = self._highest
        for name, *results in zip(new, *answers, strict=True):
            outcomes, keys = sorted(each["outcome"] for each in results), {each["key"] for each in results}
            # A run that is repeated after a kill may find what it has inserted itself.
            once = outcomes in (["inserted", "match"], ["match", "match"]) and len(keys) == 1
            expect(once, f"A member was not inserted once: {outcomes}, with the keys {keys}.")
            self._keys[name] = keys.pop()
            expect(self._keys[name] > highest, f"The key {self._keys[name]} was given out before.")
            self._highest = max(self._highest, self._keys[name])
        cluster.count("members inserted once", len(new))
        for name in list(self._keys)[:-_MOST_MEMBERS]:
            cluster.call("DELETE", f"{MEMBERS}/rows/{self._keys.pop(name)}")
        self.check()

    def check(self, replica: Replica | None = None) -> None:
        body = {"rows": [{"name": name} for name in self._keys]}
        results = self._cluster.call("POST", f"{MEMBERS}/lookup", body, first=replica)["results"]
        expect([each["key"] for each in results] == list(self._keys.values()), "A member is lost, or is there twice.")
        count = self._cluster.call("GET", MEMBERS, first=replica)["rows"]
        expect(count == len(self._keys), f"There are {count} members in place of {len(self._keys)}.")


def look_up(cluster: Cluster, settled: Names, draw: random.Random) -> None:
    """Rows that no client writes are found through every rebuild, each with its last letter missing."""
    keys = draw.sample(range(len(settled)), draw.choice([1, 1, 1, 20, 500]))
    path, body = f"{ACCOUNTS}/fuzzy-lookup", {"rows": [{"name": settled[key][:-1]} for key in keys]}
    answer = cluster.job(path, body) if draw.random() < 0.03 else cluster.call("POST", path, body)
    if answer:
        best = [each["candidates"][0]["key"] if each["candidates"] else None for each in answer["results"]]
        expect(best == keys, "A fuzzy lookup did not find a row that no client writes.")
        cluster.count("rows looked up fuzzily", len(keys))


def group(cluster: Cluster, draw: random.Random) -> None:
    rows = [{"name": invent(draw)} for _ in range(1000)]
    if answer := cluster.job("/v1/group", {"columns": ["name"], "rows": rows * 2, "min_similarity": 0.95}):
        groups = [each["key_out"] for each in answer["results"]]
        expect(groups[: len(rows)] == groups[len(rows) :], "A grouping left equal rows apart.")


def rebuild(cluster: Cluster, others: list[str], draw: random.Random) -> None:
    """The `others` are indexes that keep their definitions."""
    if draw.random() < 0.3:
        cluster.call("PUT", draw.choice([ACCOUNTS, PRODUCTS]), _definition(draw.randint(1, 1000)))
    else:
        cluster.call("POST", f"{draw.choice([ACCOUNTS, PRODUCTS, *others])}/refresh")
    cluster.count("rebuilds asked for")
