"""Remembered decisions."""

import random
import sqlite3
import unicodedata
import zlib
from contextlib import closing

import numpy as np
import pytest
from servers import CSV, lines, refusal, serve

from likewise.matching.decided_rows import digests
from likewise_engine.definition import Definition
from likewise_engine.index import Index
from likewise_engine.tables.table import Table

ROWS = [
    {"id": 1, "name": "Ada Byron", "city": "London", "email": "ada@example.com"},
    {"id": 2, "name": "Ada Byron", "city": "London", "email": "ada@example.com"},
    {"id": 3, "name": "Grace Hopper", "city": "Arlington", "email": "grace@example.com"},
    {"id": 4, "name": "Zoë Müller", "city": "Köln", "email": None},
]
ADA = {"name": "Ada Byron", "city": "London"}
RELEASED = """{"row":{"name":"Ada Byron","city":"London"},"chosen":{"id":2},"rejected":[],"floor":null,
"by":"A. Reviewer","at":"%s"}"""
"""A decision as the first release stores it. Every later one must read it."""


@pytest.fixture
def index(server, name):
    return server.load(name, ROWS, key="id", columns=["name", "city"])


def decide(server, index, row, on=None, **verdict):
    decision = {"row": row} | {word.removesuffix("_"): value for word, value in verdict.items()}
    return server.call("POST", f"{index}/decisions", {"decisions": [decision], "on": on})["decisions"][0]


def look(server, index, row, path="fuzzy-lookup", **options):
    (result,) = server.call("POST", f"{index}/{path}", {"rows": [row], **options})["results"]
    return result


def outcome(*arguments, **options):
    result = look(*arguments, **options)
    return result["decision"], result["key"]


def offered(*arguments, **options):
    return {candidate["key"] for candidate in look(*arguments, limit=50, **options)["candidates"]}


def test_a_choice_holds_for_equal_inputs_until_it_is_taken_back(server, index):
    assert outcome(server, index, ADA) == ("review", None)
    made = decide(server, index, ADA | {"order": 17}, is_="2", by="Grace")
    assert (made["is"], made["by"], made["row"], made["applies"]) == (2, "Grace", ADA, True)
    assert server.call("GET", f"{index}/decisions") == {"decisions": [made], "total": 1}
    result = look(server, index, {"Name": " ADA  byron.", "city": "Löndon"}, limit=5)
    assert [(c["key"], c["similarity"], c["confidence"]) for c in result["candidates"]] == [(2, 1, 1)]
    assert "person" in look(server, index, ADA, explain=True)["candidates"][0]["explanation"]["for"][0]
    assert outcome(server, index, ADA, "lookup") == ("match", 2)
    for other in (ADA | {"city": None}, ADA | {"name": "Ada Byrom"}, {"name": "Ada", "city": "Byron London"}):
        assert outcome(server, index, other)[1] is None
    assert outcome(server, index, ADA, on=["name"]) == ("review", None)

    server.call("DELETE", f"{index}/decisions/{made['id']}")
    assert outcome(server, index, ADA) == ("review", None)
    for number in (made["id"], "x", "9" * 5000):
        refusal(server.delete(f"{index}/decisions/{number}"), 404)
    assert decide(server, index, ADA, is_=1)["id"] > made["id"]


def test_a_choice_holds_whatever_the_scores_and_only_while_its_row_exists(server, name):
    index = server.load(name, ROWS, key="id", columns=["name", {"name": "city", "match": "exact"}])
    row = {"name": "Amazing Grace", "city": "New York"}
    decide(server, index, row, is_=3)
    result = look(server, index, row, min_similarity=0.9, accept={"similarity": 1})
    (candidate,) = result["candidates"]
    assert (result["key"], candidate["column_similarity"]["city"]) == (3, 0)
    assert 0 < candidate["similarity"] < candidate["column_similarity"]["name"] < 1
    assert outcome(server, index, row | {"city": "Boston"}) == ("no_match", None)
    server.call("DELETE", f"{index}/rows/3")
    assert outcome(server, index, row) == ("no_match", None)
    assert server.call("GET", f"{index}/decisions")["decisions"][0]["applies"] is False


def test_a_rejected_row_is_as_if_absent_for_that_input_alone(server, index):
    decide(server, index, ADA, is_not=[1])
    assert outcome(server, index, ADA) == outcome(server, index, ADA, "lookup") == ("match", 2)
    assert 1 not in offered(server, index, ADA)
    assert {1, 2} <= offered(server, index, {"name": "Ada Byron"})
    decide(server, index, ADA, is_not=[2])
    assert outcome(server, index, ADA) == ("no_match", None)
    decide(server, index, ADA, is_=1)
    assert outcome(server, index, ADA) == ("match", 1)
    last = decide(server, index, ADA, is_not=["1"])
    assert outcome(server, index, ADA) == ("no_match", None)
    server.call("DELETE", f"{index}/decisions/{last['id']}")
    assert outcome(server, index, ADA) == ("match", 1)


def test_the_aliases_of_a_rejected_row_go_with_it(server, name):
    rows = [{"id": 1, "name": "Ada Byron", "who": "a"}, {"id": 2, "name": "Byron, Ada", "who": "a"}]
    index = server.load(name, rows, key="id", columns=["name"], entity="who")
    decide(server, index, {"name": "Ada Byron"}, is_not=[1])
    assert offered(server, index, {"name": "Ada Byron"}) == set()


def test_none_of_these_is_never_asked_again_but_a_new_row_is_found(server, name):
    rows = [{"id": key, "name": "Ada Byron", "city": "London"} for key in range(30)]
    rows += [{"id": 30, "name": "Ada Myron", "city": "Londonderry"}]
    index, row = server.load(name, rows, key="id", columns=["name", "city"]), ADA | {"name": "Ada Byronn"}
    for each in (row, ADA):
        decide(server, index, each, none=True)
        assert outcome(server, index, each, review={"confidence": 0}) == ("no_match", None)
    server.call("POST", f"{index}/rows", {"rows": [{"id": 31} | row, {"id": 32} | ADA]})
    assert (outcome(server, index, row), outcome(server, index, ADA)) == (("match", 31), ("match", 32))


def test_an_exact_lookup_on_other_columns_takes_decisions(server, index):
    row = {"email": "ada@example.com"}
    decide(server, index, row, on=["email"], is_=2)
    assert outcome(server, index, {"email": "Ada@example.com "}, "lookup", on=["email"]) == ("match", 2)
    for other in ("ada.example@com", "x" * 40_000):
        assert outcome(server, index, {"email": other}, "lookup", on=["email"]) == ("no_match", None)


def test_keys_of_several_columns_and_of_64_bits(server, name):
    rows = [{"shop": "a", "no": 2**63 + at, "name": "Ada Byron"} for at in range(2)]
    index = server.load(name, rows, key=["shop", "no"], columns=["name"])
    assert decide(server, index, {"name": "Ada Byron"}, is_=["a", str(2**63 + 1)])["is"] == ["a", 2**63 + 1]
    assert outcome(server, index, {"name": "Ada Byron"}) == ("match", ["a", 2**63 + 1])


def test_a_batch_in_any_format_answers_as_its_rows_do_alone(server, name):
    draw = random.Random(1)
    names = [f"{first} {last}" for first in ("Ada", "Grace", "Mei", "Omar") for last in ("Byron", "Hopper", "Chen")]
    rows = [{"id": key, "name": draw.choice(names)} for key in range(400)]
    index = server.load(name, rows[:350], key="id", columns=["name"])
    server.call("POST", f"{index}/rows", {"rows": rows[350:]})
    expected = {}
    for text in names[:8]:
        *others, expected[text] = draw.sample(keys := [row["id"] for row in rows if row["name"] == text], len(keys))
        decide(server, index, {"name": text}, **({"is_not": others} if len(expected) % 2 else {"is_": expected[text]}))
    asked, options = draw.choices(names, k=300), {"limit": 3, "explain": True}
    results = server.call("POST", f"{index}/fuzzy-lookup", {"rows": [{"name": t} for t in asked], **options})
    alone = {text: look(server, index, {"name": text}, **options) for text in names}
    assert results["results"] == [alone[text] for text in asked]
    assert [result["key"] for result in results["results"]] == [expected.get(text) for text in asked]
    answer = server.post(f"{index}/fuzzy-lookup", content="\n".join(["name", *asked]), headers=CSV)
    assert [line["_Key"] for line in lines(answer)] == [str(expected.get(text, "")) for text in asked]


@pytest.mark.parametrize(
    ("decision", "cause"),
    [
        ({"row": ADA}, "give `is`, `is_not` or `none`"),
        ({"row": ADA, "is": 1, "iss": 2}, "Decision 2: There is no field 'iss'"),
        ({"row": ADA, "is": 1, "by": 7}, "Decision 2: The field 'by' is not valid"),
        (7, "Decision 2: It must be an object"),
        ({"row": ADA, "is": 99}, "Decision 2: The index has no row"),
        ({"row": ADA, "is": 1, "is_not": ["1"]}, "also in `is_not`"),
        ({"row": ADA, "is": [1, 2]}, "a text or a number"),
        ({"row": {"nmae": "Ada Byron", "city": "London"}, "is": 1}, "'nmae'"),
        ({"row": {"name": " - "}, "is": 1}, "blank"),
        ({"row": {}, "is": 1}, "blank"),
        ({"row": {"name": "a" * 40_000}, "is": 1}, "too long"),
    ],
)
def test_a_bad_decision_is_refused_with_all_the_others(server, index, decision, cause):
    body = {"decisions": [{"row": ADA, "is": 1}, decision]}
    assert cause in refusal(server.post(f"{index}/decisions", json=body), 422)
    assert server.call("GET", f"{index}/decisions")["total"] == 0


def test_decisions_outlive_rebuilds_and_kills_and_go_with_their_index(tmp_path):
    with serve(tmp_path) as server:
        index = server.load("people", ROWS, key="id", columns=["name", "city"])
        decide(server, index, ADA, is_=2, by="A. Reviewer")
        decide(server, index, {"name": "Grace Hopper", "city": 1.50}, none=True)
        server.call("DELETE", f"{index}/decisions/{decide(server, index, ADA, is_=1)['id']}")
        server.call("POST", f"{index}/refresh")
        server.load("people", ROWS[::-1], key="id", columns=["city", {"name": "name", "weight": 2}])
        assert outcome(server, index, ADA) == ("match", 2)
        listed = server.call("GET", f"{index}/decisions")
    with closing(sqlite3.connect(server.data_dir / "likewise.db")) as database, database:
        database.execute("UPDATE decisions SET data = ? WHERE id = 1", [RELEASED % listed["decisions"][0]["at"]])
    with serve(tmp_path) as server:
        assert server.call("GET", f"{index}/decisions") == listed
        assert server.call("GET", f"{index}/decisions?offset=1&limit=1")["decisions"] == listed["decisions"][1:]
        assert outcome(server, index, ADA) == ("match", 2)
        assert offered(server, index, {"name": "Grace Hopper", "city": "1.5"}) == set()
        # The decision is about a row, and not about the number 2.
        server.call("PUT", f"{index}/rows", {"rows": [row | {"no": 5 - row["id"]} for row in ROWS]})
        server.call("PUT", index, {"key": "no", "columns": ["name", "city"]})
        server.call("PUT", f"{index}/rows", {"rows": [{"no": 2 + at, **ADA} for at in range(2)]})
        assert outcome(server, index, ADA) == ("match", 3)
        assert server.call("GET", f"{index}/decisions")["decisions"][0]["is"] == 3
        server.call("DELETE", index)
        assert not any(b"A. Reviewer" in path.read_bytes() for path in server.data_dir.glob("likewise.db*"))
        server.load("people", ROWS, key="id", columns=["name", "city"])
        assert outcome(server, index, ADA) == ("review", None)


GRACE = {"name": "Grace Hopper", "city": "Arlington", "email": "grace@example.com"}


def as_file(server, index, row):
    (line,) = lines(server.post(f"{index}/fuzzy-lookup", json={"rows": [row]}, headers={"Accept": "text/csv"}))
    return line["_Decision"], int(line["_Key"]) if line["_Key"] else None


def in_a_pipeline(server, index, row, **options):
    name = index.rpartition("/")[2]
    server.call("PUT", f"/v1/pipelines/{name}", {"steps": [{"fuzzy_lookup": {"index": name, **options}}]})
    (result,) = server.call("POST", f"/v1/pipelines/{name}/run", {"rows": [row]})["results"]
    return result["outcome"].replace("new", "no_match"), result["key"]


@pytest.mark.parametrize("columns", [["name"], ["name", "city", "email"], ["email", "name"]])
def test_decisions_hold_when_columns_are_added_or_removed(server, index, columns):
    nickname = {"name": "The Admiral", "city": "Paris", "email": "navy@example.com"}
    decide(server, index, GRACE, is_not=[3])
    decide(server, index, nickname, is_=3)
    server.call("PUT", index, {"key": "id", "columns": columns})
    for ask in (outcome, as_file, in_a_pipeline):
        assert (ask(server, index, GRACE), ask(server, index, nickname)) == (("no_match", None), ("match", 3))
    assert 3 not in offered(server, index, {name: GRACE[name] for name in columns})


def test_inputs_that_only_a_removed_column_told_from_a_decided_one_are_for_review(server, index):
    decide(server, index, {"name": "The Admiral", "city": "Paris"}, is_=3)
    decide(server, index, {"name": "Zoë Müller", "city": "Bonn"}, is_not=[4])
    server.call("PUT", index, {"key": "id", "columns": ["name"]})
    others = [{"name": "The Admiral", "city": "Rome"}, {"name": "The Admiral"}, {"name": "Zoë Müller", "city": "Köln"}]
    for row, key in zip(others, (3, 3, 4), strict=True):
        assert outcome(server, index, row) == in_a_pipeline(server, index, row) == ("review", None)
        assert key in offered(server, index, row)
    decide(server, index, others[1], is_=3)
    assert outcome(server, index, others[0]) == ("match", 3)


def test_a_decision_on_a_key_that_is_now_somebody_elses_is_for_review(server, index):
    nickname, omar = {"name": "The Admiral", "city": "Paris"}, {"name": "Omar Haddad", "city": "Leeds"}
    decide(server, index, nickname, is_=3)
    decide(server, index, omar, is_not=[3])
    server.call("POST", f"{index}/rows", {"rows": [{"id": 3, "name": "GRACE HOPPER.", "city": "New York"}]})
    assert outcome(server, index, nickname) == ("match", 3)
    server.call("PUT", f"{index}/rows", {"rows": [{"id": 3} | omar, *ROWS[:2]]})
    assert outcome(server, index, nickname) == outcome(server, index, omar) == ("review", None)
    assert in_a_pipeline(server, index, nickname, on_review="accept") == ("review", None)
    assert [each["applies"] for each in server.call("GET", f"{index}/decisions")["decisions"]] == [False, False]
    decide(server, index, omar, is_=3)
    assert outcome(server, index, omar) == ("match", 3)


def test_a_row_that_is_reloaded_unchanged_keeps_its_generated_key(server, name):
    ada, bo, cy = (
        {"name": text, "city": city} for text, city in (("Ada Byron", "London"), ("Bo", None), ("Cy", "Hull"))
    )
    index = server.load(name, [ada, bo, bo, cy], columns=["name"])
    decide(server, index, ada, is_not=[1])
    reloaded = [bo, cy | {"city": "York"}, ada, bo, bo]
    assert server.call("PUT", f"{index}/rows", {"rows": reloaded})["keys"] == [2, 5, 1, 3, 6]
    assert outcome(server, index, ada) == ("no_match", None)
    content = "note,city,name\nx,London,Ada Byron\ny,,Bo\n"
    assert server.call("PUT", f"{index}/rows", content=content, headers=CSV)["keys"] == [1, 2]
    assert server.call("PUT", f"{index}/rows", {"rows": [bo, cy | {"_key": 2}]})["keys"] == [7, 2]


def test_an_index_with_a_key_cannot_be_defined_without_it(server, index):
    assert "'id'" in refusal(server.put(index, json={"columns": ["name", "city"]}), 409)
    assert outcome(server, index, GRACE) == ("match", 3)


def test_many_decisions_at_once_are_what_each_is_alone(server, index):
    kinds = [
        {"row": ADA, "is": "2", "is_not": [3, 99, 1]},
        {"row": {"NAME": "Grace Hoper"}, "none": True},
        {"row": {"city": "Köln", "name": None}, "is_not": [4]},
        {"row": ADA, "none": True, "is_not": [4]},
        {"row": {"name": "Zoe Muller", "city": 1.5, "other": 1}, "is": 4},
    ]

    def post(decisions):
        made = server.call("POST", f"{index}/decisions", {"decisions": decisions})["decisions"]
        return [each | {"id": None, "at": None} for each in made]

    alone = [post([each])[0] for each in kinds]
    assert post(kinds * 250) == alone * 250
    faulty = [*kinds * 220, {"row": ADA, "is": 99}, *kinds, {"row": {"name": " "}, "is": 1}]
    assert "Decision 1101: " in refusal(server.post(f"{index}/decisions", json={"decisions": faulty}), 422)
    assert server.call("GET", f"{index}/decisions?limit=1")["total"] == 1255


def test_a_decision_keeps_every_digit_of_its_numbers_as_a_lookup_does(server, name):
    index = server.load(name, ROWS, key="id", columns=["name", {"name": "city", "match": "exact"}])

    def post(path, body):
        answer = server.post(f"{index}/{path}", content=body, headers={"Content-Type": "application/json"})
        return answer.raise_for_status().json()

    row = '{"name": "Ada", "city": 0.12345678901234567890}'
    post("decisions", f'{{"decisions": [{{"row": {row}, "is": 3}}]}}')
    assert post("fuzzy-lookup", f'{{"rows": [{row}]}}')["results"][0]["key"] == 3


def test_decisions_are_those_of_a_dictionary_as_they_come_and_go(server, index):
    draw, held = random.Random(1), {}
    # These have the same letters, and only some of them the same words.
    names = [f"{first}{space}ann {number}" for number in range(400) for first, space in [("Jo", " "), ("Jo", "")]]
    for size in (1, 1030, 3, 1000, 1):
        new = [{"row": {"name": draw.choice(names)}, "is": draw.choice([3, 4])} for _ in range(size)]
        held |= {
            each["id"]: each for each in server.call("POST", f"{index}/decisions", {"decisions": new})["decisions"]
        }
        for number in {max(held), *draw.sample(list(held), min(len(held), 4))}:
            server.call("DELETE", f"{index}/decisions/{held.pop(number)['id']}")
        assert server.call("GET", f"{index}/decisions?order=newest")["decisions"] == list(held.values())[::-1]
        expected = {each["row"]["name"]: each["is"] for each in held.values()}
        results = server.call(
            "POST", f"{index}/lookup", {"rows": [{"name": name.upper(), "city": None} for name in names]}
        )["results"]
        assert [each["key"] for each in results] == list(map(expected.get, names))


def test_the_stored_digests_of_a_row_never_change():
    cells = ["Zoë Müller-Lüdenscheidt", "O'Neil, JR. 3", "ΟΔΟΣ ﬁ½ ß", "", None, "e-\u0301\u0345"]
    row = {f"c{at}": cell for at, cell in enumerate(cells)}
    index = Index.build(Definition(key=("c1",), columns=[{"name": "c0"}]), Table.from_rows([row]))
    letters = ["".join(filter(str.isalnum, unicodedata.normalize("NFKD", cell or "").casefold())) for cell in cells]
    expected = [f"{zlib.crc32(each.encode()):08x}" for each in letters]
    assert digests(index, np.array([0, -1]), list(row)) == [expected, ["00000000"] * len(cells)]
