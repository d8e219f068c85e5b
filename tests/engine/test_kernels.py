"""Kernels against plain twins."""

import random
from collections import defaultdict
from decimal import Decimal
from itertools import combinations, pairwise

import numba
import numpy as np
import pytest
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, Jaro, JaroWinkler, Levenshtein

from likewise_engine.definition import Comparison
from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.cluster import Graph, unjoined_neighbours
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.runtime.arrays import among, distinct
from likewise_engine.segments.build import index_rows
from likewise_engine.similarity.all_pairs import LONGEST, InLanes
from likewise_engine.similarity.token_sets import TokenSets
from likewise_engine.similarity.workspace import workspace
from likewise_engine.tables.keys import check_keys, file_hashes, find_rows
from likewise_engine.tables.postings import UNUSED, Builder, bucket_count, find, item, shared_lists
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.edit_distance import distance, least_edits

from .samples import plain, slip, word


@numba.njit
def edits(left, right, works):
    return distance(left, 1, len(left), right, 1, len(right), works[0])


@numba.njit
def bound(letters, other):
    return least_edits(letters, other)


@numba.njit
def listed(postings, key, out):
    start, stop = find(postings, key)
    for at in range(start, stop):
        out[at - start] = item(postings, at)
    return stop - start


@pytest.mark.parametrize("letters", ["ab", "abcdefgh", "aжあ😀\0\U0010ffff"])
def test_the_edit_distance_is_optimal_string_alignment(letters):
    rng = random.Random(1)
    for _ in range(1500):
        left = rng.choices(letters, k=rng.choice([0, 1, 3, 9, 63, 64, 65, 66, 127, 128, 129, 130, 200]))
        right = rng.choices(letters, k=rng.randrange(200))
        if rng.random() < 0.7:
            # Unlike ends keep the blocks whole, so that swaps fall on their borders.
            left, right = ["<", *left, ">"], ["(", *left, ")"]
            for at in rng.choices([63, 127, *rng.choices(range(200), k=3)], k=4):
                right[at : at + 2] = rng.choice([right[at : at + 2][::-1], right[at + 1 : at + 2], [letters[0]] * 3])
        arrays = (np.array([0, *map(ord, text)], np.int32) for text in (left, right))
        assert edits(*arrays, workspace()) == OSA.distance("".join(left), "".join(right))


@pytest.mark.parametrize("letters", ["ab", "abcdefgh ", "aжあ😀\0\U0010ffff"])
def test_texts_in_lanes_get_the_scores_of_rapidfuzz(letters):
    rng = random.Random(1)
    stored = ["".join(rng.choices(letters[1:] + "c", k=size)) for size in [*range(LONGEST + 1)] * 3 + [*range(12)] * 20]
    asked = ["".join(rng.choices(letters, k=size)) for size in [*range(1, 70), 127, 128, 129, 300]]
    asked += [text + "c" * rng.randrange(3) for text in rng.sample([*filter(None, stored)], 60)]
    for scorer, measure in (("jaro", Jaro), ("jaro_winkler", JaroWinkler), ("levenshtein", Levenshtein)):
        expected = process.cdist(asked, stored, scorer=measure.normalized_similarity)
        in_lanes = InLanes(scorer, stored)
        assert np.abs(in_lanes.scores(asked)[:, in_lanes.places] - expected).max() < 1e-7
        assert not in_lanes.scores([]).size


def test_token_sets_get_the_scores_of_rapidfuzz():
    rng = random.Random(1)
    words = [word(rng) for _ in range(40)] + ["ж", "éa", "😀"]
    stored, asked = ([" ".join(rng.choices(words, k=rng.randrange(least, 9))) for _ in range(150)] for least in (0, 1))
    asked.append("unheard of")
    expected = process.cdist(asked, stored, scorer=fuzz.token_set_ratio)
    assert np.abs(TokenSets(stored).scores(asked) - expected).max() < 1e-5
    assert not TokenSets(stored).scores([]).size


# The second lot has letters that share a bit, and one for the highest bit.
@pytest.mark.parametrize("letters", ["abcdefgh", "aсбпяbт"])
def test_the_letters_of_two_words_never_promise_more_edits_than_there_are(letters):
    rng = random.Random(1)
    rows = Table.from_rows([{"a": "".join(rng.choices(letters, k=rng.randint(1, 6)))} for _ in range(200)])
    forms = index_rows(plan_for(Comparison(columns=["a"])), rows, ["a"], None, None).forms
    words = [
        ("".join(map(chr, forms.chars[start : start + size])), bits)
        for start, size, bits in forms.words[["start", "size", "letters"]].tolist()
    ]
    slack = {OSA.distance(a, b) - bound(mine, theirs) for (a, mine), (b, theirs) in combinations(words, 2)}
    assert min(slack) == 0


@pytest.mark.parametrize(("size", "count"), [(1, 0), (2, 1), (2, 2), (30, 10), (30, 600)])
def test_a_graph_has_the_edges_of_a_dictionary(size, count):
    rng, twin = random.Random(count), defaultdict(list)
    pairs = rng.sample([(a, b) for a in range(size) for b in range(size) if a != b], count)
    strengths = np.array([rng.random() for _ in pairs])
    for (a, b), strength in zip(pairs, strengths, strict=True):
        twin[a, b].append(strength)
        twin[b, a].append(strength)
    graph = Graph.of(size, *np.array(pairs, np.int32).reshape(-1, 2).T.copy(), strengths)
    edges = list(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    assert sorted(edges) == sorted(twin)
    assert graph.strengths.tolist() == pytest.approx([np.mean(twin[edge]) for edge in edges])
    assert graph.sources.tolist() == np.repeat(np.arange(size), np.diff(graph.starts)).tolist()


@pytest.mark.parametrize(("size", "kinds"), [(0, 1), (1, 1), (2, 2), (255, 9), (256, 256), (5000, 1), (5000, 3000)])
def test_postings_list_what_a_dictionary_does(size, kinds):
    rng = np.random.default_rng(size)
    keys = rng.integers(1, 2**64, kinds + 50, np.uint64)
    hashes, twin = rng.choice(keys[:kinds], size), defaultdict(list)
    for row, key in enumerate(hashes):
        twin[key].append(row)
    postings, out = file_hashes(hashes), np.empty(size, np.int64)
    for key in keys:
        assert out[: listed(postings, key, out)].tolist() == twin[key]


@pytest.mark.parametrize(("size", "keys"), [(0, 1), (2, 1), (300, 9), (5000, 900)])
def test_the_shared_lists_are_those_of_a_dictionary(size, keys):
    rng = np.random.default_rng(size)
    hashes, twin = rng.choice(rng.integers(1, 2**64, keys, np.uint64), size), defaultdict(list)
    for row, key in enumerate(hashes):
        twin[key].append(row)
    postings, found = file_hashes(hashes), []
    for first in range(0, bucket_count(postings), 7):
        items, ends = shared_lists(postings, first, min(first + 7, bucket_count(postings)))
        found += [items[start:end].tolist() for start, end in pairwise([0, *ends])]
    assert sorted(found) == sorted(rows for rows in twin.values() if len(rows) > 1)


@pytest.mark.parametrize("size", [0, 1, 500])
def test_sets_of_numbers_are_as_in_python(size):
    rng = np.random.default_rng(size)
    pool = rng.integers(2**64, size=300, dtype=np.uint64)
    values, others = rng.choice(pool, 400), rng.choice(pool, size)
    assert distinct(others).tolist() == sorted(set(others.tolist()))
    assert among(values, others).tolist() == [value in set(others.tolist()) for value in values.tolist()]


def test_two_forms_that_each_share_much_with_a_third_are_listed_once_and_not_without_end():
    left, right = np.array([[0, 0, 3, 3, 4], [1, 2, 4, 5, 5]], np.int32)
    assert [each.tolist() for each in unjoined_neighbours(Graph.of(6, left, right, np.ones(5)))] == [[1], [2]]
    # Each spoke of a hub leads on to a rim that the hub has not met.
    spokes = np.arange(1, 1001, dtype=np.int32)
    graph = Graph.of(2001, np.concatenate([spokes * 0, spokes]), np.concatenate([spokes, spokes + 1000]), np.ones(2000))
    assert 0 < len(unjoined_neighbours(graph)[0]) < 100


def test_postings_built_in_many_parts_hold_each_entry_once():
    rng, builder = np.random.default_rng(3), Builder(900_000, 5000)
    keys = rng.integers(builder.head[0], size=900_000) << 32 | rng.integers(2, size=900_000) << 31
    # One key has a tenth of all entries, and so has each of its items many times.
    keys[::10] = keys[0]
    builder.entries[:] = keys | np.sort(rng.integers(5000, size=900_000))
    builder.entries[5::7] = UNUSED
    twin = np.array(sorted(set(builder.entries.tolist()) - {int(UNUSED)}))
    postings = builder.finish()
    starts = postings[2 : 3 + postings[0]]
    assert np.array_equal(np.repeat(np.arange(postings[0]), np.diff(starts)), twin >> 32)
    assert np.array_equal(postings[starts[0] : starts[-1]], twin & 0xFFFFFFFF)


def test_keys_are_found_as_in_a_dictionary():
    rng = random.Random(2)
    keys = [tuple("".join(rng.choices("a\0é1", k=rng.randint(1, n))) for n in (2, 10)) for _ in range(3000)]
    twin = {key: at for at, key in enumerate(dict.fromkeys(keys[:2000]))}
    table, wanted = (Table.from_rows([{"a": a, "b": b} for a, b in some]) for some in (twin, keys))
    found = find_rows(table, check_keys(table, ["a", "b"]), np.ones(len(table), np.bool_), wanted, ["a", "b"])
    assert found.tolist() == [twin.get(key, -1) for key in keys]


@pytest.mark.parametrize("same", [120, 120.0, "120", " 120\t", Decimal("120.00"), Decimal("1.2E+2")])
def test_one_number_is_one_key_however_it_is_written(same):
    others = [{"id": value} for value in (120, 12, "0120", 1200, 120.5, -120)]
    with pytest.raises(InvalidInput, match="Row 7 repeats the key of row 1 "):
        check_keys(Table.from_rows([*others, {"id": same}]), ["id"])


@pytest.mark.parametrize("blank", [None, "", "".join(filter(str.isspace, map(chr, range(0x3001)))), "\ufeff\u200b"])
def test_any_white_space_is_a_blank_key(blank):
    with pytest.raises(InvalidInput, match="Row 2 has a blank key"):
        check_keys(Table.from_rows([{"a": 1, "b": 1}, {"a": 1, "b": blank}]), ["a", "b"])


@pytest.mark.parametrize("seed", range(20))
def test_a_table_gives_back_what_it_was_given(seed):
    rng = random.Random(seed)
    values = [None, "", " a ", "00123", "é😀\0", 0, -5, 2**63 + 1, 1.5, True, [1, "x"], {"a": None}]
    names = list("abcd"[: rng.randint(1, 4)])
    rows = [{name: rng.choice(values) for name in names} for _ in range(rng.choice([0, 1, 30]))]
    table, cut = Table.from_rows(rows, names), rng.randint(0, len(rows))
    head, tail, picks = table.slice(0, cut), table.slice(cut, 99), rng.choices(range(-1, len(rows)), k=9)
    assert plain(table) == plain(Table.concat([head, tail])) == rows
    assert plain(tail) == plain(Table.from_arrow(tail.to_arrow(), tail.kinds)) == rows[cut:]
    assert plain(table.take(np.array(picks), ["z", "a"])) == [
        {"z": None, "a": rows[at]["a"] if at >= 0 else None} for at in picks
    ]
    assert plain(table.beside(table.select(["a"]).renamed(["z"]))) == [row | {"z": row["a"]} for row in rows]


@pytest.mark.parametrize(
    ("scorer", "measure"),
    [
        ("jaro", Jaro.similarity),
        ("jaro_winkler", JaroWinkler.similarity),
        ("levenshtein", Levenshtein.normalized_similarity),
        ("token_set", lambda left, right: fuzz.token_set_ratio(left, right) / 100),
    ],
)
def test_textbook_scores_are_those_of_rapidfuzz(scorer, measure):
    rng = random.Random(3)
    texts = [f"{word(rng)} {word(rng)}" for _ in range(200)]
    pairs = [(text, rng.choice([slip(rng, text), text.upper(), rng.choice(texts)])) for text in texts]
    table = Table.from_rows([{"a": a, "b": b} for a, b in [*pairs, ("x", " "), (None, "x")]])
    expected = [measure(a.lower(), b.lower()) for a, b in pairs]
    assert compare(table, scorer).tolist() == pytest.approx([*expected, np.nan, np.nan], abs=5.1e-5, nan_ok=True)
    assert len(compare(table.slice(0, 0), scorer)) == 0
