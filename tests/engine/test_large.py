"""Tables of so many distinct rows that a search saves effort, and a batch compares most pairs from one side only."""

import random
from collections import defaultdict

import pytest

from indexes.effort import SMALL

from .samples import build, dirty, fuzzy, grouped, one, people, slip

COLUMNS = ("name", "street", "city")
SIZE, EACH = SMALL + 1000, 100
CHANGES = {
    "punctuation": lambda _, row: {"name": row["name"].replace(" ", ", "), "city": ".".join(row["city"])},
    "spacing": lambda _, row: {name: row[name].replace(" ", "") for name in COLUMNS},
    "no city": lambda *_: {"city": None},
    "no street": lambda *_: {"street": None},
    "slip": lambda rng, row: {"name": slip(rng, row["name"])},
}
CLUSTERS = (3, 6, 9, 30, 200)
"""Either side of the number of neighbours up to which a pair is left to one of its rows."""


@pytest.fixture(scope="module")
def batch():
    """The rows, and for each kind of copy the ids of the originals and their copies."""
    rng = random.Random(1)
    rows, copies = people(rng, SIZE), defaultdict(list)
    originals = iter(rows[:SIZE])

    def copy(kind, row, change):
        copies[kind].append((row["id"], len(rows)))
        rows.append(row | change | {"id": len(rows), "original": row["id"]})

    for kind, change in CHANGES.items():
        for _, row in zip(range(EACH), originals, strict=False):
            copy(kind, row, change(rng, row))
    for size, row in zip(CLUSTERS, originals, strict=False):
        for _ in range(size):
            copy(f"cluster of {size}", row, {"name": slip(rng, row["name"])})
    return rows, copies


@pytest.mark.parametrize("least", [None, 0.8])
def test_copies_of_every_kind_are_grouped_whatever_the_order_of_the_rows(batch, least):
    rows, copies = batch
    groups = grouped(rows, min_similarity=least)
    for kind, pairs in copies.items():
        assert sum(groups[a][0] == groups[b][0] for a, b in pairs) >= 0.97 * len(pairs), kind
    truths = [row.get("original", row["id"]) for row in rows]
    assert sum(truths[key] != truths[leader] for key, (leader, _) in groups.items()) <= 0.002 * len(rows)
    assert all(groups[leader] == (leader, 1) and (least or 0) <= score <= 1 for leader, score in groups.values())
    assert grouped(random.Random(2).sample(rows, len(rows)), min_similarity=least) == groups


def test_a_large_batch_keeps_to_its_exact_column(batch):
    rng, (rows, copies) = random.Random(3), batch
    rows = [row | {"zone": rng.choice(["a", "a", "b", None])} for row in rows]
    groups = grouped(rows, [*COLUMNS, {"name": "zone", "match": "exact"}])
    members = [(key, leader) for key, (leader, _) in groups.items() if key != leader]
    assert all(rows[key]["zone"] == rows[leader]["zone"] is not None for key, leader in members)
    allowed = [(a, b) for a, b in copies["slip"] if rows[a]["zone"] == rows[b]["zone"] is not None]
    assert sum(groups[a][0] == groups[b][0] for a, b in allowed) >= 0.9 * len(allowed) > 10


def test_an_answer_depends_neither_on_the_limit_nor_on_the_other_rows(batch):
    rng, (rows, _) = random.Random(4), batch
    index, asked = build(rows), [dirty(rng, row) for row in rng.sample(rows[:1000], 300)]
    answers = fuzzy(index, asked)
    assert {answer.decision for answer in answers} >= {"match", "review"}
    assert [(answer.decision, answer.candidates[:1]) for answer in fuzzy(index, asked, limit=30)] == answers
    assert [one(index, row) for row in asked] == answers
