"""Mixed work on two replicas that share a PostgreSQL, with random kills.

The work is lookups, writes, rebuilds, inserts, jobs, resolvings, merges and reviews, each checked against what it must
give. The run also fails if a call gets a 500, or memory grows.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import soak_work as work
from benchmarks.soak_entities import PEOPLE, Entities
from benchmarks.soak_merges import Dimension
from benchmarks.soak_replicas import Broken, Cluster, Replica
from benchmarks.soak_reviews import SUPPLIERS, Reviews
from scripts.databases import postgres

_BOTH_KILLED = 0.35
"""The share of the run after which the first replica is spared. A kill would hide a leak, which needs a long life."""
_GROWTH = 0.1
"""Memory is flat if its median grows by no more than this share, from a life's second quarter to its last."""
_LEAST_LIFE = 240
"""Seconds. In a shorter life, warming up cannot be told from a leak."""


class Soak:
    def __init__(self, cluster: Cluster, warehouse: str, seconds: float, rows: int, seed: int) -> None:
        self.cluster, self._seconds, self._seeds = cluster, seconds, random.Random(seed)
        self.failures: list[str] = []
        self._over, self._began = threading.Event(), 0.0
        self._memory: dict[str, list[tuple[float, int, float]]] = {each.name: [] for each in cluster.replicas}
        """For each replica and second: the time, which life it is in, and its megabytes."""
        self._settled = {key: work.invent(self._seeds) for key in range(rows)}
        self._members = work.Members(cluster, self._draw())
        self._ledgers = [
            work.Ledger(cluster, work.ACCOUNTS, 10**9, self._draw()),
            work.Ledger(cluster, work.ACCOUNTS, 2 * 10**9, self._draw()),
            work.Ledger(cluster, work.PRODUCTS, 0, self._draw(), whole=True),
        ]
        self._entities, self._reviews = Entities(cluster, self._draw()), Reviews(cluster, self._draw())
        self._dimensions = [Dimension(cluster, self._draw(), place) for place in (warehouse, None)]
        self._flows: list[Entities | Reviews | Dimension] = [self._entities, self._reviews, *self._dimensions]

    def _draw(self) -> random.Random:
        return random.Random(self._seeds.random())

    def run(self) -> None:
        cluster = self.cluster
        for replica in cluster.replicas:
            replica.start()
        work.set_up(cluster, self._settled)
        for flow in self._flows:
            flow.set_up()
        others = [work.MEMBERS, PEOPLE, SUPPLIERS, *(dimension.index for dimension in self._dimensions)]
        # Each client, and its pause in seconds.
        clients: list[tuple[Callable[[], None], float]] = [
            *((ledger.write, 0.02) for ledger in self._ledgers),
            *((ledger.watch, 0.1) for ledger in self._ledgers),
            (self._members.insert, 0.1),
            (self._entities.resolve, 0.5),
            (self._reviews.review, 0.5),
            *((dimension.merge, 0.5) for dimension in self._dimensions),
            *((dimension.watch, 0.3) for dimension in self._dimensions),
            (partial(work.look_up, cluster, self._settled, self._draw()), 0.01),
            (partial(work.group, cluster, self._draw()), 2),
            (partial(work.rebuild, cluster, others, self._draw()), 2),
            (partial(self._kill, self._draw()), 0),
            (self._measure, 1),
        ]
        self._began = time.monotonic()
        threads = [threading.Thread(target=self._repeat, args=client, daemon=True) for client in clients]
        for thread in threads:
            thread.start()
        try:
            self._over.wait(self._seconds)
        finally:
            self._over.set()
            for thread in threads:
                thread.join()
        if not self.failures:
            self._check_database()

    def _repeat(self, step: Callable[[], None], pause: float) -> None:
        try:
            while not self._over.wait(pause):
                step()
        except Exception as error:
            cause = str(error) if isinstance(error, Broken) else repr(error)
            self.failures.append(f"After {time.monotonic() - self._began:.0f} s: {cause}")
            self._over.set()

    def _kill(self, draw: random.Random) -> None:
        if self._over.wait(draw.uniform(1, min(20, self._seconds / 8 + 1))):
            return
        first, second = self.cluster.replicas
        early = time.monotonic() - self._began < _BOTH_KILLED * self._seconds
        victims = draw.choice([[first], [first], [second], [first, second]]) if early else [second]
        for replica in victims:
            replica.kill()
            self.cluster.count("kills")
        time.sleep(draw.uniform(0, 2))
        for replica in victims:
            replica.start()

    def _measure(self) -> None:
        for replica in self.cluster.replicas:
            life = replica.kills
            if megabytes := replica.megabytes():
                self._memory[replica.name].append((time.monotonic() - self._began, life, megabytes))

    def _check_database(self) -> None:
        """In the end both replicas die, and one loses its disk."""
        for replica in self.cluster.replicas:
            replica.kill()
        shutil.rmtree(self.cluster.replicas[0].data_dir)
        for replica in self.cluster.replicas:
            replica.start()
            self._members.check(replica)
            for ledger in self._ledgers:
                ledger.check(replica)
            for flow in self._flows:
                flow.check(replica)

    def judge_memory(self) -> list[str]:
        """One replica's long life shows a leak, and the other's many lives show stored state that piles up."""
        (first, spared), (second, killed) = self._memory.items()
        spans = {
            f"the last life of {first}": [sample for sample in spared if sample[1] == spared[-1][1]],
            f"all lives of {second}": killed,
        }
        lines = []
        for name, samples in spans.items():
            if len(samples) < 4:
                continue
            quarters, seconds = _medians([sample[2] for sample in samples]), samples[-1][0] - samples[0][0]
            grows = quarters[3] > quarters[1] * (1 + _GROWTH)
            verdict = "too short to judge" if seconds < _LEAST_LIFE else "grows" if grows else "flat"
            sizes = ", ".join(f"{size:.0f}" for size in quarters)
            lines.append(f"Resident MB by quarter of {name} ({seconds:.0f} s): {sizes}; {verdict}")
            if verdict == "grows":
                self.failures.append(f"Memory grows over {name}.")
        return lines


def _medians(values: Sequence[float]) -> list[float]:
    return [median(values[len(values) * at // 4 : len(values) * (at + 1) // 4]) for at in range(4)]


def main() -> None:
    parser = argparse.ArgumentParser("python3 scripts/run.py soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: 20; memory is judged from about 7 on")
    parser.add_argument("--rows", type=int, default=50_000, help="of the largest index (default: 50000)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the rows and the kills")
    arguments = parser.parse_args()
    if arguments.rows < 1000:
        parser.error("--rows must be at least 1000")
    # As an exception, a stop ends the servers on its way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    folder = Path(tempfile.mkdtemp(prefix="likewise-soak-"))
    print(f"Soaking for {arguments.minutes:g} minutes with the seed {arguments.seed}", file=sys.stderr)
    with postgres() as database, ExitStack() as stack:
        cluster = Cluster([Replica(name, folder, database.url()) for name in "AB"])
        for replica in cluster.replicas:
            stack.callback(replica.kill)
        soak = Soak(cluster, database.url(), arguments.minutes * 60, arguments.rows, arguments.seed)
        try:
            soak.run()
        except Broken as error:
            soak.failures.append(str(error))
    for name, count in sorted(cluster.counts.items()):
        print(f"{count:>10,} {name}")
    print(*soak.judge_memory(), sep="\n")
    if soak.failures:
        sys.exit("\n".join(["Failed.", *soak.failures, f"The replicas' logs are in {folder}."]))
    shutil.rmtree(folder)
    print("Passed: no write was lost or half seen, every answer was as expected, and there was no 500.")


if __name__ == "__main__":
    main()
