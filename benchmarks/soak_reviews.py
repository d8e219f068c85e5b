"""The soak run's reviews: rows are queued, two reviewers take them at once, and the oldest answers are taken back."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.soak_replicas import Cluster, Replica, expect
from benchmarks.soak_work import invent

SUPPLIERS = "/v1/indexes/suppliers"
_ROWS, _MOST_DECISIONS = 2000, 60
_DOUBTING = {"accept": {"similarity": 1}, "review": {"similarity": 0.5, "confidence": 0}}
"""Only a decision makes a misspelt name a `match`, and nothing that is learnt takes it off the queue."""


class Reviews:
    def __init__(self, cluster: Cluster, draw: random.Random) -> None:
        self._cluster, self._draw = cluster, draw
        self._names = [invent(draw) for _ in range(_ROWS)]
        self._decided: dict[int, tuple[int, int]] = {}
        """For each row whose misspelt name is decided, the oldest first: the ids of the item and of the decision."""

    def set_up(self) -> None:
        self._cluster.call("PUT", SUPPLIERS, {"key": "id", "columns": ["name"]})
        rows = [{"id": key, "name": name} for key, name in enumerate(self._names)]
        self._cluster.call("PUT", f"{SUPPLIERS}/rows", {"rows": rows})

    def _misspelt(self, key: int) -> dict[str, str]:
        return {"name": self._names[key][:-1] + "x"}

    def _look_up(self, keys: list[int], replica: Replica | None = None, queue: bool = False) -> list[tuple[str, Any]]:
        body = {"rows": list(map(self._misspelt, keys)), "queue": queue, **_DOUBTING}
        results = self._cluster.call("POST", f"{SUPPLIERS}/fuzzy-lookup", body, first=replica)["results"]
        return [(each["decision"], each["key"]) for each in results]

    def review(self) -> None:
        cluster, draw = self._cluster, self._draw
        new = [key for key in draw.sample(range(_ROWS), draw.choice([1, 4, 16])) if key not in self._decided]
        # Decided rows stay off the queue, and a row that comes twice is one item.
        self._look_up([*new, *self._decided, *new], queue=True)

        def claim(replica: Replica) -> Any:
            body = {"reviewer": replica.name, "limit": len(new) // 2 + 1}
            return cluster.call("POST", f"{SUPPLIERS}/reviews/next", body, first=replica)["reviews"]

        with ThreadPoolExecutor() as pool:
            items = [item for given in pool.map(claim, cluster.replicas) for item in given]
        keys = [item["candidates"][0]["key"] for item in items]
        expect(sorted(keys) == sorted(new), f"The rows {new} were queued, and the reviewers were given {keys}.")
        answers = [
            {"row": item["row"], "is": key, "retry_key": uuid.uuid4().hex}
            for item, key in zip(items, keys, strict=True)
        ]
        replica = cluster.pick()
        made = cluster.call("POST", f"{SUPPLIERS}/decisions", {"decisions": answers}, first=replica)["decisions"]
        self._decided |= {key: (item["id"], each["id"]) for key, item, each in zip(keys, items, made, strict=True)}
        self.check(cluster.pick(rather_not=replica))
        cluster.count("reviews decided", len(items))
        self._take_back(list(self._decided)[:-_MOST_DECISIONS])

    def _take_back(self, keys: list[int]) -> None:
        cluster, ids = self._cluster, [self._decided.pop(key) for key in keys]
        for _, decision in ids:
            cluster.call("DELETE", f"{SUPPLIERS}/decisions/{decision}")
        expect(self._look_up(keys) == [("review", None)] * len(keys), "A decision holds after it was taken back.")
        queue = cluster.call("GET", f"{SUPPLIERS}/reviews")
        waiting, reopened = {each["id"] for each in queue["reviews"]}, {item for item, _ in ids}
        expect(waiting == reopened, f"The items {reopened} must wait again, and {waiting} do, of {queue['items']}.")
        for item in waiting:
            cluster.call("DELETE", f"{SUPPLIERS}/reviews/{item}")
        cluster.count("decisions taken back", len(keys))

    def check(self, replica: Replica) -> None:
        """Call this only while no item waits."""
        keys = list(self._decided)
        expect(self._look_up(keys, replica) == [("match", key) for key in keys], "A lookup does not heed a decision.")
        listed = self._cluster.call("GET", f"{SUPPLIERS}/decisions", first=replica)["decisions"]
        made = [decision for _, decision in self._decided.values()]
        expect([each["id"] for each in listed] == made, "A decision is lost, or is there twice.")
        counts = self._cluster.call("GET", f"{SUPPLIERS}/reviews?limit=0", first=replica)["items"]
        expect(counts == {"waiting": 0, "decided": len(keys), "settled": 0}, f"{len(keys)} are decided, not {counts}.")
