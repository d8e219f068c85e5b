"""The exact join against a plain one."""

import random
from decimal import Decimal

import pytest

from likewise_engine.errors import UnknownColumn

from .samples import build, exact, named

VALUES = [None, "", " ", "ab", "AB", " ab ", "a b", "äb", "Äb", "ß", "SS", 7, 7.0, "7", "07", 70, 7.5, "😀", "a\0"]


def read(row, any_case):
    texts = [f"{v:g}" if isinstance(v, float) else "" if v is None else str(v).strip() for v in (row["a"], row["b"])]
    return all(texts) and [text.casefold() if any_case else text for text in texts]


@pytest.mark.parametrize("entity", [None, "thing"])
@pytest.mark.parametrize("ignore_case", [False, True])
@pytest.mark.parametrize("size", [150, 2000])
def test_the_join_finds_what_a_scan_does(size, ignore_case, entity):
    rng = random.Random(size)
    rows = [
        {"id": at, "a": rng.choice(VALUES), "b": rng.choice(VALUES), "thing": rng.choice([None, "x", "x", "y"])}
        for at in range(size)
    ]
    index, asked = (
        build(rng.sample(rows, size), ["a"], entity=entity),
        [{"a": a, "b": b} for a in VALUES for b in VALUES],
    )
    every, first = (exact(index, asked, on=["a", "b"], ignore_case=ignore_case, limit=limit) for limit in (1000, 1))
    readings = {any_case: [read(row, any_case) for row in rows] for any_case in (False, True)}
    for query, answer, short in zip(asked, every, first, strict=True):
        equal, alike = (
            [row for row, reading in zip(rows, readings[any_case], strict=True) if wanted and reading == wanted]
            for any_case in (ignore_case, True)
            for wanted in [read(query, any_case)]
        )
        things = {}
        for row in equal or alike:
            things.setdefault((entity and row["thing"]) or row["id"], row["id"])
        assert answer.keys == list(things.values())
        assert answer.decision == ("match" if equal and len(things) == 1 else "review" if things else "no_match")
        assert short == (answer.decision, answer.candidates[:1])
        assert sum(candidate.confidence for candidate in answer.candidates) <= 1 + 1e-9


def test_text_is_a_number_only_beside_a_number():
    index = build(named(Decimal("12.50"), "250.0", 2**63 + 1), ["name"])
    asked = named("12.50", "12.5", 12.5, 250, "250", str(2**63 + 1), 2**63)
    assert [answer.keys for answer in exact(index, asked)] == [[0], [0], [0], [1], [], [2], []]


def test_an_unknown_column_is_named():
    with pytest.raises(UnknownColumn, match="'nmae'"):
        exact(build(named("a"), ["name"]), [], on=["nmae"])
