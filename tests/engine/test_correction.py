"""The correction's kernels and its fit, against plain twins."""

import numpy as np
import pytest

from likewise_engine.definition import Definition
from likewise_engine.index import Index
from likewise_engine.lookup.correction import MOST_CHANGE, Correction, doubts_among
from likewise_engine.lookup.fit_correction import _Lists, _minimise
from likewise_engine.lookup.fuzzy import Lookup
from likewise_engine.retrieval.search import Request, search
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.tables.table import Table

WORDS = ["river", "mill", "north", "école", "works", "amber", "東", "quarry", "lodge"]


def test_a_correction_is_the_sum_of_its_weights():
    rng = np.random.default_rng(1)
    rows, asked = (
        [{"id": at} | {name: " ".join(rng.choice(WORDS, rng.integers(4))) for name in "ab"} for at in range(size)]
        for size in (20, 30)
    )
    index = Index.build(Definition(key=("id",), columns=["a", "b"]), Table.from_rows(rows))
    lookup, none = Lookup(index, None, ()), np.empty(0, np.uint64)
    reader, request = lookup.reader(index.plan, Table.from_rows(asked)), Request(lookup.effort, lookup.profile.learnt)
    key = {
        word: phrase.words[0] << 1 & 2**64 - 1 for word, phrase in zip(WORDS, index.plan.phrases(0, WORDS), strict=True)
    }
    worth = {key[word] | side: rng.normal() for word in WORDS[1:] for side in (0, 1)}
    words, changed = sorted(worth), 0
    for start, found in search(index.plan, lookup.forms, reader, request, 0, len(asked)):
        by_feature = rng.normal(0, 0.1, found.evidence.shape[1:]).astype(np.float32)
        weights = rng.normal(0, 0.3, 3), by_feature, np.array(words, np.uint64), np.array([worth[w] for w in words])
        correction = Correction(*weights, np.array([[False, True], [True, True]]))
        odds = rng.normal(-5, 5, len(found.items))
        expected = odds.copy()
        for number, row in enumerate(asked[start : start + len(found.scored)]):
            first, filled = found.offsets[number], [name for name in "ab" if row[name]]
            own = odds[first : found.offsets[number + 1]]
            if "a" not in filled or not len(own) or own.max() - max([0, *np.sort(own)[:-1]]) > 6:
                continue
            for at in np.flatnonzero(own >= -8):
                held = rows[index.segments[0].firsts[found.items[first + at] >> LEVEL_BITS]]
                mine, theirs = ({word for name in filled for word in each[name].split()} for each in (row, held))
                anywhere = {*held["a"].split(), *held["b"].split()}
                unshared = [key[word] for word in mine - anywhere] + [key[word] | 1 for word in theirs - mine]
                clipped = np.clip(own, -6, 6)
                lead = np.tanh((clipped[at] - np.delete(clipped, at).max(initial=-6)) / 3)
                change = correction.general @ [1, clipped[at], lead] + (found.evidence[first + at] * by_feature).sum()
                change += sum(worth.get(word, 0) for word in unshared)
                expected[first + at] += np.clip(change, -MOST_CHANGE, MOST_CHANGE)
        moved = np.flatnonzero(expected != odds)
        assert np.isin(moved, doubts_among(found, odds, none, lookup.forms, reader, start).places).all()
        correction.apply(found, odds, none, lookup.forms, reader, start)
        assert odds == pytest.approx(expected, abs=1e-4)
        changed += len(moved)
    assert changed > 50


def test_the_fit_follows_the_true_slope_to_its_end():
    rng, starts = np.random.default_rng(1), np.arange(0, 120, 3)
    features = rng.normal(size=(120, 12)).astype(np.float32)
    lists = _Lists(starts, np.arange(120) // 3, rng.normal(size=120), features[:, 0] > 1, starts % 2 == 0, features)
    used, point = starts > 10, rng.normal(0, 0.3, 12)
    rises = [lists.loss(used, point + step)[0] - lists.loss(used, point - step)[0] for step in np.eye(12) / 200]
    assert lists.loss(used, point)[1] == pytest.approx(np.array(rises) * 100, abs=0.01)
    assert np.abs(lists.loss(used, lists.fit(used))[1]).max() < 0.1
    scales = np.arange(1.0, 13)
    lowest = _minimise(lambda at: (float(scales @ (at - point) ** 2), 2 * scales * (at - point)), np.zeros(12))
    assert lowest == pytest.approx(point, abs=0.02)
