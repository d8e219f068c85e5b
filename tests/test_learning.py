"""Learning from decisions."""

import random
import sqlite3
from contextlib import closing

import pytest
from servers import serve
from test_reviews import counts, eventually, fill

import likewise

_rng = random.Random(1)
_SYLLABLES = [first + second for first in "bdfgklmnprstv" for second in "aeiou"]
ROWS = [
    {"id": at, "name": " ".join("".join(_rng.sample(_SYLLABLES, 3)) for _ in "ab").title(), "town": f"Town {at % 7}"}
    for at in range(400)
]
HARMLESS = [{"name": f"{row['name']} Kraftwerk Anlage"} for row in ROWS[:100]]
"""Each is its row."""
TELLING = [{"name": f"{row['name']} Stiftung Verein"} for row in ROWS[100:200]]
"""Each is something else, which the index lacks."""
CONFIRMED = [{"row": row, "is": at} for at, row in enumerate(HARMLESS[:30])]
DECISIONS = [*CONFIRMED, *({"row": row, "none": True} for row in TELLING[:30])]
OTHERS = [*HARMLESS[30:], *TELLING[30:]]
DEFINITION = {"key": "id", "columns": ["name", "town"]}


@pytest.fixture
def index(server, name):
    return server.load(name, ROWS, **DEFINITION)


def teach(server, index, decisions=DECISIONS, **options):
    server.call("POST", f"{index}/decisions", {"decisions": decisions, **options})
    return server.call("POST", f"{index}/refresh")["learned"]


def look(server, index, rows=OTHERS, **options):
    return server.call("POST", f"{index}/fuzzy-lookup", {"rows": rows, **options})["results"]


def confidences(*arguments, **options):
    """As in a flat answer, which shows no candidate for a `no_match`."""
    found = look(*arguments, **options)
    return [result["candidates"][0]["confidence"] * (result["decision"] != "no_match") for result in found]


def assert_has_learnt(results):
    assert sum(result["key"] == at for at, result in enumerate(results[:70], 30)) >= 63
    assert [result["key"] for result in results[70:]] == [None] * 70


def test_answers_settle_other_rows_until_they_are_taken_back(server, index):
    before = look(server, index)
    assert server.call("GET", index)["learned"] == {"decisions": 0, "in_use": False}
    made = server.call("POST", f"{index}/decisions", {"decisions": DECISIONS})["decisions"]
    eventually(lambda: server.call("GET", index)["learned"] == {"decisions": 60, "in_use": True})
    assert_has_learnt(after := look(server, index))
    assert [look(server, index, [row], limit=3)[0]["candidates"][0] for row in OTHERS[60:80]] == [
        result["candidates"][0] for result in after[60:80]
    ]
    assert look(server, index, on=["name"]) == [
        each | {"candidates": [c | {"column_similarity": {"name": c["column_similarity"]["name"]}}]}
        for each in after
        for c in each["candidates"]
    ]
    assert "Learnt from decisions" in str(look(server, index, explain=True))
    for decision in made[:-5]:
        server.call("DELETE", f"{index}/decisions/{decision['id']}")
    assert server.call("POST", f"{index}/refresh")["learned"] == {"decisions": 5, "in_use": False}
    assert look(server, index) == before


def test_the_queue_counts_what_the_answers_have_settled(server, index):
    teach(server, index, [{"row": row, "is": at} for at, row in enumerate(TELLING[:30], 100)])
    server.call("PUT", index, DEFINITION | {"learn": False})
    # Half of them are doubtful at this threshold, whatever the network says.
    middle = sorted(confidences(server, index, TELLING[30:]))[35]
    fill(server, index, TELLING[30:], accept={"confidence": middle}, review={"confidence": 0})
    waiting, _, _ = counts(server, index)
    assert server.call("PUT", index, DEFINITION)["learned"]["in_use"]
    assert counts(server, index)[2] > waiting / 2 > 10


def test_a_stored_run_counts_what_the_answers_have_settled(server, index):
    def in_review():
        return [result["decision"] == "review" for result in look(server, index, **options)]

    options = {"accept": {"confidence": max(sorted(confidences(server, index))[70], 0.5)}}
    run = "/v1/runs/" + server.call("POST", f"{index}/runs", {"rows": OTHERS, **options})["id"]
    before = in_review()
    assert teach(server, index)["in_use"]
    counts, after = server.call("GET", run)["counts"], in_review()
    assert counts["settled"] == sum(was and not now for was, now in zip(before, after, strict=True)) > 0
    assert (counts["review"], counts["decided"]) == (sum(after), 0)


def test_some_wrong_answers_are_outweighed_and_noise_teaches_nothing(server, index, name):
    wrong = [{"row": row, "none": True} for row in HARMLESS[:3]]
    wrong += [{"row": row, "is": at} for at, row in enumerate(TELLING[:3], 100)]
    assert teach(server, index, DECISIONS + wrong)["in_use"]
    assert_has_learnt(look(server, index))

    other, rng = server.load(f"{name}-other", ROWS, **DEFINITION), random.Random(2)
    drawn = [
        {"row": row} | ({"is": at} if rng.random() < 0.1 + 0.8 * confidence else {"none": True})
        for at, (row, confidence) in enumerate(zip(HARMLESS, confidences(server, other, HARMLESS), strict=True))
    ]
    assert teach(server, other, drawn) == {"decisions": 100, "in_use": False}


def test_confirmations_alone_do_not_teach_that_everything_is_right(server, name):
    """The inputs leave a word out, so that a row's sibling looks right where the row is missing."""
    family = [{"id": at, "name": f"{ROWS[at // 2]['name']} {('Nord', 'Sud')[at % 2]} Werk"} for at in range(400)]
    kept = [row for row in family if row["id"] % 2 or row["id"] < 200]
    index = server.load(name, kept, key="id", columns=["name"])
    asked = [{"name": row["name"].replace("Werk", "Kraftwerk Anlage Zwei")} for row in family[::2]]
    before = sum(result["decision"] == "match" for result in look(server, index, asked[100:]))
    teach(server, index, [{"row": row, "is": 2 * at} for at, row in enumerate(asked[:60])])
    assert sum(result["decision"] == "match" for result in look(server, index, asked[100:])) <= before


def test_inputs_of_another_shape_are_left_alone(server, index):
    fuller = [row | {"town": "Town 3"} for row in OTHERS]
    before = look(server, index, fuller), look(server, index, prefix=True)
    assert teach(server, index)["in_use"]
    assert (look(server, index, fuller), look(server, index, prefix=True)) == before


def test_it_learns_from_one_value_for_several_columns_and_among_aliases(server, name):
    rows = [
        {"id": at + 1000 * copy, "thing": at, "first": first, "last": last + "a" * copy}
        for at, (first, last) in enumerate(row["name"].split() for row in ROWS)
        for copy in (0, 1)
    ]
    index = server.load(name, rows, key="id", columns=["first", "last"], entity="thing")
    spread = {"map": {"name": ["first", "last"]}}
    assert teach(server, index, **spread)["in_use"]
    assert_has_learnt([each | {"key": each["key"] and each["key"] % 1000} for each in look(server, index, **spread)])


def test_the_same_rows_and_decisions_give_the_same_scores_everywhere(server, index, tmp_path):
    unlearnt = confidences(server, index)
    teach(server, index)
    expected = confidences(server, index)

    def exported():
        (tmp_path / "saved").write_bytes(server.get(f"{index}/export").content)
        likewise.Index.load(tmp_path / "saved").save(tmp_path / "again")
        return [row["_Confidence"] for row in likewise.Index.load(tmp_path / "again").fuzzy_lookup(OTHERS, on="name")]

    assert exported() == expected != unlearnt
    assert server.call("PUT", index, DEFINITION | {"learn": False})["learned"] == {"decisions": 0, "in_use": False}
    assert exported() == confidences(server, index) == unlearnt

    with serve(tmp_path, "--workers", "2") as other:
        path = other.load("plants", ROWS[::-1], **DEFINITION)
        teach(other, path, DECISIONS[::-1])
        for _ in range(6):
            with other.another() as client:
                assert confidences(client, path) == expected
    # As if another version had learnt it.
    with closing(sqlite3.connect(next(other.data_dir.glob("*.db")))) as state, state:
        state.execute("""UPDATE lessons SET data = '{"fits": "old", "arrays": "AAAA", "more": 1}'""")
    with serve(tmp_path) as other:
        eventually(lambda: other.call("GET", path)["learned"]["in_use"])
        assert confidences(other, path) == expected
