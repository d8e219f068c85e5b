"""Small differences that make another thing, in a few rows and among many."""

import random

import pytest
from faker import Faker

import likewise

PEOPLE = [
    ("Antonio Beltrán Osuna", "Antonia Beltrán Osuna", "Antonio Beltran Ossuna"),
    ("Christian Vollmer", "Christiane Vollmer", "Dr. Christian Volmer"),
    ("Tim Aldous", "Tom Aldous", "ALDOUS, TIM"),
    ("José María Tejedor", "María José Tejedor", "Jose Maria Tejedor"),
    ("Jean-Pierre Vasseur", "Jean-Paul Vasseur", "Jean Pierre Vaseur"),
    ("Paulo Teixeira Neto", "Paulo Teixeira Filho", "Paulo Teixiera Neto"),
]
GOODS = [
    ("Citalopram 20 mg Filmtabletten", "Escitalopram 20 mg Filmtabletten", "Citalopramm 20mg Filmtabletten"),
    ("Kochsalzlösung 0,9% 500 ml", "Kochsalzlösung 0,09% 500 ml", "Kochsalzloesung 0.9% 0,5 l"),
    ("Brenn Coffee Decaf 500 g", "Brenn Coffee 500 g", "Brenn Cofee Decaf 500g"),
    ("USB-C to HDMI Adapter", "HDMI to USB-C Adapter", "USB C to HDMI Adaptor"),
    ("Tarn Running Shoe Size 9", "Tarn Running Shoe Size 9.5", "Tarn Runing Shoe Size 9"),
    ("Norda Camiseta talla M azul", "Norda Camiseta talla L azul", "Norda Camiseta, talla M, azul"),
    ("Zenix Slate 11", "Zenix Slate 11 Pro", "Zenix Slate11"),
]
HOMES = [
    ("Kerkstraat 12", "Kerkstraat 12B", "Kerkstr. 12"),
    ("Molenlaan 7", "Molenplein 7", "Molen laan 7"),
    ("Tweede Jan Steenstraat 40", "Eerste Jan Steenstraat 40", "2e Jan Steenstraat 40"),
    ("Via XX Settembre 8", "Via XXIV Settembre 8", "Via Venti Settembre 8"),
]
"""Each is a stored value, another thing, and another spelling."""


@pytest.mark.parametrize("others", [0, 1500])
@pytest.mark.parametrize("values", [PEOPLE, GOODS, HOMES], ids=["people", "goods", "homes"])
def test_a_conflict_is_no_match_whatever_else_is_shared(values, others):
    fake = Faker("nl_NL")
    fake.seed_instance(1)
    value, shared = (
        (fake.name, fake.street_address)
        if values is PEOPLE
        else (fake.street_address, fake.city)
        if values is HOMES
        else (lambda: f"{fake.last_name()} {fake.word()} {fake.random_int(1, 900)} g", lambda: "in stock")
    )
    rows = [{"id": at, "a": texts[0], "b": shared()} for at, texts in enumerate(values)]
    rows += [{"id": 100 + at, "a": value(), "b": shared()} for at in range(others)]
    index = likewise.Index(rows, columns=["a", "b"], key="id")
    other, same = (
        index.fuzzy_lookup([{"a": texts[at], "b": row["b"]} for texts, row in zip(values, rows, strict=False)])
        for at in (1, 2)
    )
    assert [row["a"] for row in other if row["_Decision"] == "match"] == []
    assert [row["_Key"] for row in same] == list(range(len(values)))


def test_an_identifier_outweighs_a_conflict_and_a_home_does_not():
    rows = [
        {"name": "Daniel Ostrander", "street": "14 Kiln Lane", "email": "ostrander71@example.org"},
        {"name": "Priya Haldane", "street": "3 Vine Court", "email": "ph@example.net"},
    ]
    asked = [rows[0] | {"name": "Daniela Ostrander", "email": email} for email in (None, rows[0]["email"])]
    told = [row["_Against"] for row in likewise.match(rows, asked, columns=list(rows[0]), explain=True)]
    assert ["the first names differ, and no other column outweighs that" in text for text in told] == [True, False]


def test_tenants_of_one_building_stay_apart():
    names = ["Harbour Arts Council", "Cool Culture Inc", "Creative Outlet Theatre", "Writers Coalition Inc"]
    rows = [
        {"name": spelt, "address": f"{number} Hanson {street} Brooklyn"}
        for number in (80, 212)
        for name in (names if number == 80 else ["Quayside Dental Clinic", "Orchard Legal Services"])
        for spelt, street in ((name, "Place"), (name + ", The", "Pl"))
    ]
    groups = [row["_key_out"] for row in likewise.group(rows, columns=["name", "address"])]
    assert groups[::2] == groups[1::2] and len(set(groups)) == 6


def test_listings_join_by_the_words_that_most_of_a_large_group_has():
    rng, fake = random.Random(1), Faker()
    fake.seed_instance(1)
    patter, models = fake.words(12, unique=True), [fake.bothify("?## ##.# mp") for _ in range(30)]
    rows = [
        {"title": " ".join([f"Norvik {model} digital slr camera", *rng.sample(patter, rng.randint(0, 6)), "| shop"])}
        for model in models
        for _ in range(40)
    ]
    groups = [row["_key_out"] for row in likewise.group(rows, columns=["title"])]
    each = [groups[at : at + 40] for at in range(0, len(rows), 40)]
    assert sum(len(set(own)) for own in each) == len(set(groups))
    assert sum(max(map(own.count, own)) for own in each) > 0.9 * len(rows)
