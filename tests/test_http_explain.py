import pytest
from servers import CSV, lines

ROWS = [
    {"id": 1, "name": "Robert Kestrelman", "street": "18 Juniper Street", "city": "Dunmere"},
    {"id": 2, "name": "Odile Kestrelman", "street": "18 Juniper Street", "city": "Dunmere"},
    {"id": 3, "name": "Blue Thistle Catering", "street": "2814 Larkhollow Road", "city": None},
]


@pytest.fixture(scope="module")
def path(server):
    return server.load("explained", ROWS, key="id", columns=["name", "street", "city"]) + "/fuzzy-lookup"


def test_an_explanation_names_the_pairs_and_what_speaks_for_and_against(server, path):
    row = {"name": "Bob Kestrelmann", "street": "18 Juniper St", "city": "N/A"}
    first, second = server.call("POST", path, {"rows": [row], "explain": True, "limit": 2})["results"][0]["candidates"]
    assert [tuple(pair.values()) for pair in first["explanation"]["pairs"]] == [
        ("name", "bob", "robert", "nickname"),
        ("name", "kestrelmann", "kestrelman", "sound"),
        ("street", "18", "18", "same"),
        ("street", "juniper", "juniper", "same"),
        ("street", "st", "street", "synonym"),
    ]
    assert "name: “bob” and “robert” are forms of one first name." in first["explanation"]["for"]
    assert "city: only a placeholder in the input, so it cannot confirm." in first["explanation"]["against"]
    assert "name: the input has “bob” where the reference has “odile”." in second["explanation"]["against"]
    assert second["explanation"]["against"][-1].startswith("Other rows fit too")


def test_explaining_changes_no_score(server, path):
    rows = [{"name": "Bluethistle Catering", "street": "2815 Larkhollow Rd", "city": "Hull"}, {"name": "Zq"}, {}]
    plain, told = (server.call("POST", path, {"rows": rows, "explain": flag})["results"] for flag in (False, True))
    explanation = told[0]["candidates"][0]["explanation"]
    assert {"column": "name", "input": "bluethistle", "reference": "blue thistle", "how": "joined"} in explanation[
        "pairs"
    ]
    assert "street: the numbers “2815” and “2814” differ." in explanation["against"]
    assert "city: blank in the reference, so it cannot confirm." in explanation["against"]
    for result in told:
        for candidate in result["candidates"]:
            del candidate["explanation"]
    assert told == plain


def test_a_file_gets_the_sentences_in_two_columns(server, path):
    found = lines(server.post(f"{path}?explain=true&on=name", content="name\nOdile Kestrelmen\nZq\n", headers=CSV))
    assert "“kestrelmen” and “kestrelman” sound alike" in found[0]["_For"]
    assert (found[1]["_For"], found[1]["_Against"]) == ("", "")
