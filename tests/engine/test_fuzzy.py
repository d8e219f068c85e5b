"""The rules of a fuzzy lookup. None of them depends on how the network was trained."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from faker import Faker
from rapidfuzz.distance import JaroWinkler, Levenshtein

from likewise_engine.definition import FuzzyOptions
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.lookup.fuzzy import fuzzy_lookup
from likewise_engine.tables.table import Table

from .samples import CITIES, build, dirty, fuzzy, named, one, people, slip, word

ANYTHING = {"confidence": 0}
SIZES = [20, 2_000, 40_000]
"""One for each way of searching: all rows, every tier, and only the tiers that doubt calls for."""


@cache
def sample(size):
    rng = random.Random(size)
    rows = people(rng, size)
    asked = [dirty(rng, row) for row in rng.choices(rows, k=150)] + rng.choices(rows, k=30)
    return rows, build(rows), asked + [row | {"id": None} for row in people(rng, 30)]


@pytest.mark.parametrize("size", SIZES)
def test_the_search_finds_what_comparing_with_every_row_does(size):
    _, index, asked = sample(size)
    asked = asked[: 20 if size > 10_000 else 180]
    pairs = list(zip(fuzzy(index, asked), fuzzy(index, asked, exhaustive=True), strict=True))
    assert sum(found.keys == scanned.keys for found, scanned in pairs) >= 0.95 * len(pairs)
    assert sum(found.keys == [row["id"]] for (found, _), row in zip(pairs, asked, strict=True)) >= 0.9 * len(pairs)
    assert all(a.candidates[0].columns == b.candidates[0].columns for a, b in pairs if a.keys == b.keys)


@pytest.mark.parametrize("size", SIZES)
def test_answers_depend_on_neither_the_limit_nor_the_other_rows(size):
    _, index, asked = sample(size)
    first, few, many = (fuzzy(index, asked, limit=limit) for limit in (1, 3, 60))
    assert fuzzy(index, asked[::-1], limit=3) == few[::-1]
    assert [one(index, row, limit=3) for row in asked[::5]] == few[::5]
    for short, middle, long in zip(first, few, many, strict=True):
        assert short == (middle.decision, middle.candidates[:1]) == (long.decision, long.candidates[:1])
        assert [c for c in middle.candidates if c.confidence] == [c for c in long.candidates[:3] if c.confidence]


@pytest.mark.parametrize("size", SIZES)
def test_scores_keep_their_promises(size):
    rows, index, asked = sample(size)
    for query, answer in zip(asked, fuzzy(index, asked, limit=30), strict=True):
        confidences = [candidate.confidence for candidate in answer.candidates]
        assert confidences == sorted(confidences, reverse=True) and sum(confidences) <= 1 + 1e-9
        assert len(set(answer.keys)) == len(answer.keys)
        assert (answer.decision == "match") == (max(confidences, default=0) >= 0.9)
        for candidate in answer.candidates:
            for name, similarity in candidate.columns.items():
                assert (similarity is None) == (query[name] is None)
                assert (similarity == 1) == ((query[name] or "").lower() == rows[candidate.key][name].lower())
            filled = [value for value in candidate.columns.values() if value is not None]
            assert candidate.similarity == pytest.approx(sum(filled) / len(filled), abs=2e-4)
            assert (candidate.similarity == 1) == (min(filled) == 1) and min(filled) >= 0


@pytest.mark.parametrize("size", SIZES)
def test_filters_apply_after_scoring(size):
    rows, index, asked = sample(size)
    strict = build(rows, [{"name": "name", "min_similarity": 0.93}, "street", "city"])
    for answer, overall, by_column in zip(
        fuzzy(index, asked, limit=60),
        fuzzy(index, asked, limit=60, min_similarity=0.97),
        fuzzy(strict, asked, limit=60),
        strict=True,
    ):
        assert overall.candidates == [c for c in answer.candidates if c.similarity >= 0.97]
        kept = [c for c in answer.candidates if c.columns["name"] >= 0.93]
        assert by_column.candidates[: len(kept)] == kept
        assert all(c.columns["name"] >= 0.93 for c in by_column.candidates)
        assert all(filtered.candidates or filtered.decision == "no_match" for filtered in (overall, by_column))


def test_thresholds_mean_at_least():
    _, index, asked = sample(2_000)
    best = one(index, asked[0]).candidates[0]
    met = {"similarity": best.similarity, "confidence": best.confidence}
    assert one(index, asked[0], min_similarity=best.similarity, accept=met).decision == "match"
    for name, value in met.items():
        assert one(index, asked[0], accept=met | {name: min(value + 1e-4, 1)}, review=ANYTHING).decision == (
            "review" if value < 1 else "match"
        )
    assert one(index, asked[0], accept={"similarity": 1}, review={"similarity": 1}).decision == "no_match"


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("tied", [2, 3000])
def test_a_tie_is_never_a_match(size, tied):
    rng = random.Random(tied)
    same = [{"id": -1 - at, "name": "Odile Wrexham", "street": word(rng, 5), "city": "Leeds"} for at in range(tied)]
    copies = [{"id": f"c{at}", "name": "Hugh Quayle", "street": "1 Elm Way", "city": "Graz"} for at in range(tied)]
    rows, index, _ = sample(size)
    split = build(rows + same[:1] + copies[:1]).changed(Table.from_rows(same[1:] + copies[1:]))
    asked = [{"name": name, "city": city} for name in ("Odile Wrexham", "Odile Wrexam") for city in ("Leeds", None)]
    asked += [copies[0], copies[0] | {"name": "Hugh Quale"}]
    for index in (build(rows + same + copies), split):
        for on in (None, ["name"], ["name", "city"]):
            assert {answer.decision for answer in fuzzy(index, asked, on=on, accept=ANYTHING)} == {"review"}


@pytest.mark.parametrize("size", SIZES[1:])
def test_a_match_has_no_twin_in_the_compared_columns(size):
    rows, index, asked = sample(size)
    for on in (["name"], ["street"], ["street", "city"], ["city"]):
        counts = {}
        for row in rows:
            counts[values] = counts.get(values := tuple(row[name] for name in on), 0) + 1
        for answer in fuzzy(index, asked, on=on, accept=ANYTHING):
            assert answer.decision != "match" or counts[tuple(rows[answer.keys[0]][name] for name in on)] == 1


@pytest.mark.parametrize("size", SIZES[1:])
@pytest.mark.parametrize("limit", [7, 100, 1000])
def test_the_limit_is_filled_when_there_are_enough_plausible_rows(size, limit):
    rng = random.Random(1)
    many = [{"id": -1 - at, "name": f"Wrexham {word(rng, 4)}", "street": word(rng, 4)} for at in range(1100)]
    index = sample(size)[1].changed(Table.from_rows(many))
    for name in ("Wrexham", "Wrexam", many[0]["name"]):
        assert len(one(index, name, limit=limit).keys) == limit


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("values", [2, 5000])
def test_an_exact_column_must_be_equal(size, values):
    rng = random.Random(values)
    rows = [row | {"zone": f"Z-{rng.randrange(values)}"} for row in sample(size)[0]]
    index, picked = build(rows, ["name", "street", {"name": "zone", "match": "exact"}]), rng.choices(rows, k=100)
    asked = [row | {"name": slip(rng, row["name"]), "zone": f" {row['zone'].lower()}"} for row in picked]
    found = fuzzy(index, asked, limit=5)
    assert sum(answer.keys[:1] == [row["id"]] for row, answer in zip(picked, found, strict=True)) >= 98
    assert all(rows[key]["zone"] == row["zone"] for row, a in zip(picked, found, strict=True) for key in a.keys)
    for zone in (None, "Z", picked[0]["zone"].replace("-", "+")):
        assert one(index, picked[0] | {"zone": zone}) == ("no_match", [])
        assert one(index, picked[0] | {"zone": zone}, on=["name", "street"]).keys == [picked[0]["id"]]


def test_a_rare_exact_value_finds_a_row_with_a_common_name():
    rng = random.Random(1)
    rows = [{"id": at, "name": f"Wrexham {rng.choice('ABC')}", "zone": at} for at in range(40_000)]
    index = build(rows, ["name", {"name": "zone", "match": "exact"}])
    asked = [{"name": name, "zone": str(at)} for at in range(0, 40_000, 997) for name in ("Wrexham", "Wrexam")]
    assert [answer.keys for answer in fuzzy(index, asked)] == [[int(row["zone"])] for row in asked]


def test_blanks_match_nothing():
    index = build(named(None, "", " ", "Ada"), ["name"])
    for exhaustive in (False, True):
        assert fuzzy(index, [*named(None, "", " ", "--"), {}], exhaustive=exhaustive) == [("no_match", [])] * 5
        assert one(index, "Ada", limit=9, exhaustive=exhaustive, min_similarity=0.01).keys == [3]


def test_weights_share_out_the_similarity():
    index = build(sample(20)[0], [{"name": "name", "weight": 3}, "street", {"name": "city", "weight": 0.5}])
    for answer in fuzzy(index, [row for row in sample(20)[2] if row["street"]], limit=3):
        for _, similarity, _, of in answer.candidates:
            assert similarity == pytest.approx((3 * of["name"] + of["street"] + of["city"] / 2) / 4.5, abs=2e-4)


@pytest.mark.parametrize(
    ("numerals", "keys"), [("leading", [0, 2]), ("trailing", [0, 1]), ("both", [0]), ("neither", [0, 1, 2, 3])]
)
def test_numerals_must_agree_where_asked(numerals, keys):
    rows = named(*(f"{first} Mill Lane Flat {last}" for last in (4, 5) for first in (12, 13)))
    index = build(rows, [{"name": "name", "numerals": numerals}])
    assert sorted(one(index, "12 Mill Lane Flat 4", limit=9).keys) == keys


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "pair", [("Quox", "Wyjib"), ("Big Blue", "Quox"), ("Old Quox Works", "New Quox Hall"), ("a b c d e f g h", "Quox")]
)
def test_synonyms_are_found_and_nearly_equal(size, pair):
    rows = sample(size)[0]
    for stored, asked in (pair, pair[::-1]):
        index = build([*rows, {"id": -1, "name": stored}], ["name"], synonyms=[pair])
        best = one(index, asked.upper()).candidates[0]
        assert best.key == -1 and 0.9 <= best.similarity < 1


@pytest.mark.parametrize("size", SIZES)
def test_aliases_are_not_rivals(size):
    spellings = ["Odile Wrexham", "Odile Wrexham", "Odile Wrexam", "Wrexham, Odile"]
    aliases = [{"id": -1 - at, "name": name, "person": "w"} for at, name in enumerate(spellings)]
    index = build(sample(size)[0] + aliases, ["name"], entity="person")
    answer = one(index, "Odile Wrexham", limit=9)
    assert answer.decision == "match" and [key for key in answer.keys if key < 0] == [-1]
    for person in ("other", None):
        rivalled = index.changed(Table.from_rows([{"id": -9, "name": "Odile Wrexham", "person": person}]))
        assert one(rivalled, "Odile Wrexham", accept=ANYTHING).decision == "review"


@pytest.mark.parametrize("size", [300, 6_000])
@pytest.mark.parametrize(
    ("scorer", "measure"),
    [("jaro_winkler", JaroWinkler.similarity), ("levenshtein", Levenshtein.normalized_similarity)],
)
def test_textbook_candidates_are_ordered_by_their_measure(size, scorer, measure):
    rng = random.Random(size)
    rows = people(rng, size)
    index, asked = build(rows, [{"name": "name", "scorer": scorer}]), [dirty(rng, row) for row in rows[:40]]
    asked += named(*(word(rng, 5) for _ in range(20)))
    for options in ({}, {"exhaustive": True}):
        first, many = (fuzzy(index, asked, limit=limit, **options) for limit in (1, 30))
        for query, short, answer in zip(asked, first, many, strict=True):
            scores = [measure(query["name"].lower(), row["name"].lower()) for row in rows]
            found = [candidate.similarity for candidate in answer.candidates]
            assert short == (answer.decision, answer.candidates[:1])
            assert found == sorted(found, reverse=True) == pytest.approx([scores[k] for k in answer.keys], abs=5.1e-5)
            if options or size < 1000:
                assert found == pytest.approx(sorted(scores, reverse=True)[:30], abs=5.1e-5)


def test_textbook_columns_are_weighed_over_short_long_blank_and_changed_rows():
    rng = random.Random(1)

    def row(key):
        return {"id": key} | {name: " ".join(word(rng) for _ in range(rng.choice([0, 1, 3, 14]))) for name in "ab"}

    rows, asked = [row(key) for key in range(400)], [row(0) | {"a": word(rng) * size} for size in range(1, 20)]
    columns = [{"name": "a", "scorer": "jaro_winkler", "weight": 3}, {"name": "b", "scorer": "levenshtein"}]
    index = build(rows[:390], columns).changed(Table.from_rows(rows[380:]))
    for query, answer in zip(asked, fuzzy(index, asked, limit=12), strict=True):
        scores = [JaroWinkler.similarity(query["a"].lower(), each["a"].lower()) for each in rows]
        if query["b"]:
            others = [Levenshtein.normalized_similarity(query["b"].lower(), each["b"].lower()) for each in rows]
            scores = [(3 * score + other) / 4 for score, other in zip(scores, others, strict=True)]
        found = [candidate.similarity for candidate in answer.candidates]
        assert found == pytest.approx(sorted(scores, reverse=True)[:12], abs=5.1e-5)


def test_textbook_candidates_stay_in_order_where_not_all_rows_are_measured():
    rng, index = random.Random(1), build(sample(40_000)[0], [{"name": "name", "scorer": "jaro_winkler"}])
    asked = named(*(f"{word(rng, 4)} {word(rng)}" for _ in range(40)))
    for short, answer in zip(fuzzy(index, asked), fuzzy(index, asked, limit=100), strict=True):
        found = [candidate.similarity for candidate in answer.candidates]
        assert found == sorted(found, reverse=True) and short.candidates == answer.candidates[:1]


def test_a_subset_of_the_words_is_not_taken_for_an_equal_row():
    rows = named("Wrexham Water Board Pension Trustees", "Odile Quayle", "Hugh Marsh")
    by_set, by_edits = (build(rows, [{"name": "name", "scorer": scorer}]) for scorer in ("token_set", "levenshtein"))
    subset, edited = (one(index, "Water").candidates[0] for index in (by_set, by_edits))
    assert subset.similarity == 1
    assert subset.confidence == next(c for c in one(by_edits, "Water", limit=3).candidates if c.key == 0).confidence
    assert edited.similarity < 1 and one(by_set, rows[0]).decision == "match"


def test_threads_get_the_answers_that_one_does():
    _, index, asked = sample(2_000)
    expected = fuzzy(index, asked, limit=3)
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(lambda size: fuzzy(index, asked[:size], limit=3), range(0, 210, 7))
        assert list(found) == [expected[:size] for size in range(0, 210, 7)]


def test_progress_is_reported_and_can_cancel():
    (_, index, asked), seen = sample(20), []
    fuzzy_lookup(index, Table.from_rows(asked), FuzzyOptions(), lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen) and seen[-1] == (210, 210)
    with pytest.raises(ZeroDivisionError):
        fuzzy_lookup(index, Table.from_rows(asked), FuzzyOptions(), lambda done, total: 1 / 0)


@pytest.mark.parametrize("scorer", ["auto", "jaro"])
def test_bad_input_is_named(scorer):
    index = build(named("Ada"), [{"name": "name", "scorer": scorer}])
    with pytest.raises(InvalidInput, match="Row 251 is too long to compare in column 'name'"):
        fuzzy(index, named(*["Ada"] * 250, "x" * 32_769))
    with pytest.raises(UnknownColumn, match="'id'"):
        one(index, "Ada", on=["id"])
    assert len(fuzzy(index, named("x" * 32_768))) == 1


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("count", [30, 300])
def test_many_aliases_do_not_hide_a_tie_with_another_entity(size, count):
    rng = random.Random(count)
    aliases = [{"id": -1 - at, "name": "Odile Wrexham", "street": word(rng, 5), "person": "w"} for at in range(count)]
    for _ in range(4):
        other = {"id": "other", "name": "Odile Wrexham", "street": word(rng, 5), "person": "other"}
        for tied in (build([*sample(size)[0], *aliases, other], entity="person"),):
            found = fuzzy(tied, named("Odile Wrexham", "Odile Wrexam"), on=["name"], accept=ANYTHING)
            assert [answer.decision for answer in found] == ["review", "review"]


@pytest.mark.parametrize("on", [["name"], ["name", "street"]])
def test_rows_of_common_words_are_found_with_a_slip_and_their_twins_seen(on):

    rng = random.Random(2)
    words = [word(rng) for _ in range(25)]
    rows = [
        {
            "id": at,
            "name": " ".join(rng.sample(words, 3)),
            "street": " ".join(rng.sample(words, 2)),
            "city": rng.choice(CITIES),
        }
        for at in range(40_000)
    ]
    texts = [tuple(row[name] for name in on) for row in rows]
    index, counts = build(rows), Counter(texts)
    asked = [row | {"name": slip(rng, row["name"])} for row in rows[:100]]
    found = fuzzy(index, asked, on=on, accept=ANYTHING)
    scanned = fuzzy(index, asked[:20], on=on, exhaustive=True)
    twins = sum(a.decision == "match" and counts[texts[a.keys[0]]] > 1 for a in found)
    as_good = sum(
        a.candidates[0].similarity >= b.candidates[0].similarity for a, b in zip(found, scanned, strict=False)
    )
    assert (twins, as_good >= 19) == (0, True), (twins, as_good)


@pytest.mark.parametrize("size", SIZES)
def test_a_half_typed_last_word_finds_its_row(size):
    rows = [
        {"id": "wanted", "name": "Ottoline Wrexham", "street": "48213 Larkhollow Road", "city": "Dunmere"},
        *(
            {"id": f"other {at}", "name": f"Ottoline {letter}arrow", "street": "1 Mill Lane"}
            for at, letter in enumerate("bcdfghjklmnpqrstvz")
        ),
    ]
    index = build([*sample(size)[0], *rows])
    typed = [*named("Ottoline W", "Ottoline Wre", "Otoline Wrex", "wrexh"), {"name": "Ottol", "street": "4821"}]
    found = fuzzy(index, typed, prefix=True)
    assert [answer.keys[0] for answer in found] == ["wanted"] * len(typed)
    assert all(answer.candidates[0].similarity < 1 for answer in found)
    assert one(index, typed[1]).candidates[0].similarity < found[1].candidates[0].similarity


def test_a_half_typed_word_is_completed_in_its_own_column():
    names, streets = ["William", "Rosa", "Elmer", "Ashley"], ["Willow", "Rose", "Elm", "Ash"]
    rows = [
        {
            "id": at,
            "name": f"{names[at % 4] if at < 40 else 'Noa'} Q{at}",
            "street": f"{streets[at % 4]} Street",
            "city": ("York", "Bath", "Hull")[at % 3],
        }
        for at in range(6000)
    ]
    index, typed = build(rows), [(name, name[:size]) for name in names for size in range(2, len(name))]
    for more in ({}, {"city": "York"}):
        found = fuzzy(index, [{"name": start, **more} for _, start in typed], prefix=True, limit=20)
        # So little is no evidence, and the order of confidences near 0 is the network's.
        likest = [max(zip(each.keys, each.candidates, strict=True), key=lambda c: c[1].similarity)[0] for each in found]
        assert [rows[key]["name"].split()[0] for key in likest] == [name for name, _ in typed]


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("Blood group A+", "Blood group A-"), ("5", "-5"), ("-120.5", "120.5"), ("Intro to C++", "Intro to C")],
)
def test_another_sign_is_no_match(stored, asked):
    index = build([*sample(20)[0], {"id": -1, "name": stored}], ["name"])
    assert (one(index, stored).decision, one(index, asked).decision != "match") == ("match", True)


def test_what_sounded_alike_in_one_index_is_not_remembered_for_another():
    names = ["Yevgeniy Shcherbakov", "Lyudmila Khvostova", "Fyodor Zhuravlyov"]
    asked = named("Евгений Щербаков", "Людмила Хвостова", "Фёдор Журавлёв") * 2
    for seed in range(3):
        rng = random.Random(seed)
        rows = named(*names, *(row["name"] for row in people(rng, 100 + 50 * seed)))
        index = build(rows[1:], ["name"]).changed(Table.from_rows(rows[:1]), None)
        assert [answer.keys for answer in fuzzy(index, asked, review={"confidence": 0})] == [[0], [1], [2]] * 2


@pytest.mark.parametrize(("lindas", "matches"), [(1, False), (300, True)])
def test_a_name_that_the_table_hardly_has_is_a_slip_of_a_common_one(lindas, matches):
    rng = random.Random(1)
    fake = Faker("en_US")
    fake.seed_instance(1)
    rows = [
        row | {"name": f"{'Linda' if row['id'] < lindas else fake.first_name_male()} {fake.last_name()}"}
        for row in people(rng, 2000)
    ]
    answer = one(build(rows), rows[0] | {"name": rows[0]["name"].replace("Linda", "Lina")})
    assert (answer.decision == "match") == matches
