"""Tables of so many distinct rows that a search saves effort, and batches whose pairs come from sketches."""

import random
from collections import defaultdict
from itertools import product

import pytest

from likewise_engine.definition import Comparison
from likewise_engine.grouping import find_pairs
from likewise_engine.grouping.group import group
from likewise_engine.tables.table import Table

from .samples import build, dirty, fuzzy, grouped, one, people, slip, word

COLUMNS = ("name", "street", "city")
SIZE, EACH = 30_000 + 1000, 100
CHANGES = {
    "punctuation": lambda _, row: {"name": row["name"].replace(" ", ", "), "city": ".".join(row["city"])},
    "spacing": lambda _, row: {name: row[name].replace(" ", "") for name in COLUMNS},
    "no city": lambda *_: {"city": None},
    "no street": lambda *_: {"street": None},
    "slip": lambda rng, row: {"name": slip(rng, row["name"])},
}
CLUSTERS = (3, 6, 9, 30, 200)
"""Either side of the number of partners that a sketch keeps, and of the length of the lists that are scanned."""


@pytest.fixture(params=["searched", "sketched"])
def _either_way(request, monkeypatch):
    if request.param == "sketched":
        monkeypatch.setattr(find_pairs, "LEAST_SKETCHED", 0)
        # In so small a batch the search would go on, and hide what the sketches miss.
        monkeypatch.setattr(find_pairs, "_TOLERATED", 1000)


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


@pytest.mark.usefixtures("_either_way")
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


@pytest.mark.usefixtures("_either_way")
def test_progress_only_rises(batch):
    told = []
    group(Table.from_rows(batch[0]), Comparison(columns=COLUMNS), progress=lambda *now: told.append(now))
    assert len(told) > 3 and told == sorted(told) and len({total for _, total in told}) == 1
    assert told[-1][0] == told[-1][1]


@pytest.mark.usefixtures("_either_way")
def test_a_large_batch_keeps_to_its_exact_column(batch):
    rng, (rows, copies) = random.Random(3), batch
    rows = [row | {"zone": rng.choice(["a", "a", "b", None])} for row in rows]
    groups = grouped(rows, [*COLUMNS, {"name": "zone", "match": "exact"}])
    members = [(key, leader) for key, (leader, _) in groups.items() if key != leader]
    assert all(rows[key]["zone"] == rows[leader]["zone"] is not None for key, leader in members)
    allowed = [(a, b) for a, b in copies["slip"] if rows[a]["zone"] == rows[b]["zone"] is not None]
    assert sum(groups[a][0] == groups[b][0] for a, b in allowed) >= 0.9 * len(allowed) > 10


@pytest.mark.usefixtures("_either_way")
def test_a_customer_of_many_branches_is_grouped_within_each(batch):
    rows = [row | {"branch": row.get("original", row["id"]) % 50} for row in batch[0]]
    pairs = []
    for row, branch in product(batch[0][5000:5002], range(50, 90)):
        pairs.append((-1 - 2 * len(pairs), -2 - 2 * len(pairs)))
        names = row["name"], " ".join(row["name"].split()[::-1])
        rows += [row | {"id": key, "name": name, "branch": branch} for key, name in zip(pairs[-1], names, strict=True)]
    groups = grouped(rows, [*COLUMNS, {"name": "branch", "match": "exact"}])
    assert sum(groups[one][0] == groups[other][0] for one, other in pairs) >= 0.97 * len(pairs)


def test_a_low_threshold_means_the_same_in_a_batch_of_any_size(batch, monkeypatch):
    searched = grouped(batch[0][:2000], min_similarity=0.4)
    monkeypatch.setattr(find_pairs, "LEAST_SKETCHED", 0)
    assert grouped(batch[0][:2000], min_similarity=0.4) == searched


def test_an_answer_depends_neither_on_the_limit_nor_on_the_other_rows(batch):
    rng, (rows, _) = random.Random(4), batch
    index, asked = build(rows), [dirty(rng, row) for row in rng.sample(rows[:1000], 300)]
    answers = fuzzy(index, asked)
    assert {answer.decision for answer in answers} >= {"match", "review"}
    assert [(answer.decision, answer.candidates[:1]) for answer in fuzzy(index, asked, limit=30)] == answers
    assert [one(index, row) for row in asked] == answers


@pytest.fixture(scope="module")
def commonplace():
    """Every word is common, so that many rows get as many votes as the right one."""
    rng = random.Random(5)
    words = [[word(rng) for _ in range(count)] for count in (12, 12, 14, 14, 10)]
    picks = rng.sample(list(product(*words)), SIZE + 4000)
    return [{"id": at, "name": f"{a} {b}", "street": f"{c} {d}", "city": e} for at, (a, b, c, d, e) in enumerate(picks)]


def test_a_tie_among_common_words_is_never_a_match(commonplace):
    rng, rows, asked = random.Random(6), list(commonplace), []
    for row in commonplace[:300]:
        if row["id"] % 2:
            names, typed = (row["name"], row["name"].replace(" ", ", ")), slip(rng, row["name"])
        else:
            names, typed = (row["name"][:-1] + "x", row["name"][:-1] + "y"), row["name"]
        rows[row["id"]] = row | {"name": names[0]}
        rows.append(row | {"id": -1 - row["id"], "name": names[1]})
        asked.append(row | {"name": typed})
    answers = fuzzy(build(rows), asked)
    assert [row for row, answer in zip(asked, answers, strict=True) if answer.decision == "match"] == []


@pytest.mark.usefixtures("_either_way")
def test_equal_rows_of_common_words_are_grouped():
    rng = random.Random(7)
    picks = rng.sample(list(product(*([word(rng) for _ in range(6)] for _ in range(7)))), SIZE)
    rows = [
        {"id": at, "name": " ".join(p[:2]), "street": " ".join(p[2:5]), "city": " ".join(p[5:])}
        for at, p in enumerate(picks)
    ]
    for row in rows[:100]:
        rows.append(row | {"id": -1 - row["id"], "name": row["name"].replace(" ", ", ")})
        # A close neighbour ends the search before the loose tier.
        rows.append(row | {"id": SIZE + row["id"], "name": row["name"].replace(" ", "")})
    groups = grouped(rows, min_similarity=1.0)
    assert [key for key in range(100) if groups[key][0] != groups[-1 - key][0]] == []
