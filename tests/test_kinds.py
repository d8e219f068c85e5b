"""Kinds of value, through the Python API: how columns are recognised, and which spellings are one value."""

import random
from datetime import date, timedelta

import pytest
from babel.dates import format_date
from faker import Faker
from phonenumbers import PhoneNumberFormat, example_number, format_number

import likewise


def best(stored, asked, kind="auto", **options):
    """The first candidate for each value, as a row of the flat answer."""
    rows = [{"id": at, "value": value} for at, value in enumerate(stored)]
    columns = [{"name": "value", "kind": kind}]
    return likewise.match(rows, [{"value": value} for value in asked], columns=columns, key="id", **options)


@pytest.mark.parametrize("locale", ["en_US", "de_DE", "fr_FR", "nl_NL", "es_ES"])
def test_columns_are_recognised_by_their_values(server, name, locale):
    fake = Faker(locale)
    fake.seed_instance(1)
    makers = {
        "person": fake.name,
        "address": fake.street_address
        if locale != "en_US"
        else lambda: (
            f"{fake.building_number()} {fake.last_name()} {fake.random_element(('St', 'Road', 'Ave', 'Drive'))}"
        ),
        "date": lambda: format_date(fake.date_object(), "long", locale),
        "phone": fake.phone_number,
        "email": fake.email,
        "url": fake.url,
        "code": fake.iban,
        "number": lambda: str(fake.latitude()),
        "text": lambda: fake.sentence(20),
    }
    rows = [{f"c{at}": make() for at, make in enumerate(makers.values())} for _ in range(80)]
    path = server.load(name, rows, columns=list(rows[0]))
    assert list(server.call("GET", path)["kinds"].values()) == list(makers)


@pytest.mark.parametrize("locale", ["en_US", "en_GB", "de", "fr", "pt", "pl", "fi", "tr", "ru", "el", "ja", "ko", "hu"])
def test_a_date_is_one_in_every_spelling_of_a_language(locale):
    rng = random.Random(1)
    days = [date(1950, 1, 13) + timedelta(rng.randrange(25_000)) for _ in range(60)]
    days = list(dict.fromkeys(day for day in days if day.day > 12))
    for length in ("medium", "long", "full"):
        found = best(map(str, days), [format_date(day, length, locale) for day in days])
        assert [(row["_Key"], row["_Similarity"]) for row in found] == [(at, 1) for at in range(len(days))]


def test_a_date_that_reads_two_ways_agrees_with_both_for_less():
    (either,), (one,) = (
        best(stored, ["03/07/1984"]) for stored in (["1984-03-07", "1984-07-03"], ["1984-03-07", "1990-01-22"])
    )
    assert (either["_Decision"] != "match", one["_Key"], 0.9 < one["_Similarity"] < 1) == (True, 0, True)


def test_a_column_shows_which_way_round_its_own_dates_are():
    stored = ["03/07/1984", "07/03/1984", "12/25/1990", "01/30/1962"]
    assert [(row["_Key"], row["_Decision"]) for row in best(stored, ["1984-03-07", "07/03/1984"])] == [
        (0, "match"),
        (1, "match"),
    ]


@pytest.mark.parametrize("placeholder", ["1900-01-01", "31.12.9999", "1/1/1753", "0000-00-00"])
def test_a_placeholder_date_is_a_blank(placeholder):
    rows = [{"name": "Odile Wrexham", "born": "1984-03-27"}, {"name": "Hugh Quayle", "born": placeholder}]
    asked = [{"name": "Odile Wrexam", "born": born} for born in (placeholder, None)]
    given, blank = likewise.match(rows, asked, columns=["name", "born"])
    assert (
        given["_Confidence"] == pytest.approx(blank["_Confidence"], abs=0.02)
        and given["_Similarity"] == blank["_Similarity"]
    )


@pytest.mark.parametrize("country", ["US", "GB", "DE", "FR", "IT", "DK", "RU", "HU", "BR", "IN", "JP", "AU"])
def test_a_phone_number_is_one_with_and_without_its_country(country):
    numbers = [example_number(country) for _ in range(13)]
    for at, number in enumerate(numbers):
        number.national_number += 37 * at + 1
    styles = PhoneNumberFormat.NATIONAL, PhoneNumberFormat.INTERNATIONAL, PhoneNumberFormat.E164
    home, abroad, bare = ([format_number(number, style) for number in numbers] for style in styles)
    for stored, asked in ((home, abroad), (bare, home), (home, [text.replace("+", "00") for text in abroad])):
        *found, stranger = best(stored[:-1], asked, "phone")
        assert [(row["_Key"], row["_Decision"]) for row in found] == [(at, "match") for at in range(12)]
        assert stranger["_Decision"] != "match"


@pytest.mark.parametrize(
    ("kind", "stored", "asked"),
    [
        ("number", "1299.5", "1,299.50"),
        ("number", "-0,25", "-.25"),
        ("email", "ada@example.com", "Ada Byron <ADA+news@example.com>"),
        ("url", "example.com/shop", "https://www.example.com/shop/"),
        ("phone", "+44 20 7946 0312", "Tel. (020) 7946-0312"),
        ("phone", "(937) 555-0111", "9375550111.0"),
        ("text", 'Pipe 6"', "Pipe 6 inch"),
        ("address", "Kerkstraat 12", "Kerkstr. 12"),
        ("organisation", "Olmedilla S.L.", "Olmedilla SL"),
        ("text", "Flour 1,5 kg", "Flour 1500g"),
        ("text", "Müller Söhne", "Mueller Soehne"),
        ("text", "Peñalmejía", "PeÃ±almejÃ\xada"),
    ],
)
def test_other_spellings_are_nearly_equal(kind, stored, asked):
    assert best([stored], [asked], kind)[0]["_Similarity"] >= 0.95


@pytest.mark.parametrize(
    ("kind", "stored", "asked"),
    [
        ("number", "12.5", "12.6"),
        ("number", "$50", "€50"),
        ("phone", "+44 20 7946 0312", "+33 20 7946 0312"),
        ("date", "2024-03-01 10:00", "2024-03-01 11:00"),
        ("code", "DE811234567", "DE811234568"),
        ("date", "2020-05-01", "5 jui 2020"),
        ("date", "SO-2021-03-14", "PO-2021-03-14"),
        ("date", "2020-01-05 3:00 a.m.", "2020-01-05 3:00 p.m."),
        ("url", "a-b.example", "a.b.example"),
        ("number", "500", "(500)"),
        ("number", "500", "500-"),
        ("phone", "1-800-555-CALL", "1-800-555-HELP"),
        ("text", "Digoxin 5 mg", "Digoxin .5 mg"),
        ("text", "Lens +2.00", "Lens -2.00"),
        ("text", "Butter 2000 g", "Butter 1/2 kg"),
        ("text", "Bolt 1/2 in", "Bolt 1.2 in"),
    ],
)
def test_another_value_is_no_match(kind, stored, asked):
    assert [row["_Decision"] == "match" for row in best([stored], [stored, asked], kind)] == [True, False]


@pytest.mark.parametrize(
    "values",
    [["E11.9", "E11.90", "J45.0"], ["90210-1234", "02134-0001"], ["1.2.10", "2.4.11"], ["INV-2023-01", "INV-2023-02"]],
)
def test_identifiers_are_not_taken_for_values_with_a_format(values):
    assert likewise.Index([{"value": value} for value in values], columns=["value"]).kinds == {"value": "code"}


def test_goods_named_with_a_street_type_are_no_addresses():
    stored = ["Brisa extension cable 250 cm", "Brisa extension cable 5 m", "Park bench oil 750 ml", "Via balm 50 mg"]
    same, other = best(stored, ["Park bench oil 0.75 L", "Via balm 50 mcg"])
    assert (same["_Key"], other["_Key"]) == (2, None)


def test_a_symbol_in_an_email_address_counts():
    assert best(["kim@my-co.example"], ["kim@myco.example"], "email")[0]["_Similarity"] < 0.9


def test_a_value_that_is_not_of_its_kind_is_compared_as_text():
    (found,) = best(["1984-03-27", "spring of the flood year"], ["spring of the flod year"], "date")
    assert found["_Key"] == 1


@pytest.mark.parametrize(
    ("native", "latin"),
    [
        (["Ярослава Щербина", "Тарас Гнатюк"], ["Yaroslava Shcherbina", "Taras Hnatiuk"]),
        (["Ελένη Βλαχοπούλου", "Νίκος Καραμάνης"], ["Eleni Vlachopoulou", "Nikos Karamanis"]),
        (["מרים גולדברג", "דניאל רוזנטל"], ["Miriam Goldberg", "Daniel Rosental"]),
        (["سمير منصور", "ليلى حداد"], ["Samir Mansour", "Layla Haddad"]),
        (["郑海岚", "林雨桐"], ["Zheng Hailan", "Yutong Lin"]),
        pytest.param(
            ["김민준", "박서연"],
            ["Kim Minjun", "Bak Seoyeon"],
            marks=pytest.mark.xfail(strict=True, reason="A Western name outranks the second Korean one."),
        ),
        (["カトリン・ベルガー", "マルコ・ポンティ"], ["Katrin Berger", "Marco Ponti"]),
    ],
)
def test_other_scripts_are_found_both_ways_among_many_rows(native, latin):
    fake = Faker()
    fake.seed_instance(2)
    others = [fake.name() for _ in range(1500)]
    for stored, asked in ((native, latin), (latin, native)):
        assert [row["match_id"] for row in best(stored + others, asked, review={"confidence": 0})] == [0, 1]


def test_explanations_say_what_was_read():
    rows = [{"item": "Levothyroxine 50 mcg", "made": "2024-03-27"}, {"item": "Ramipril 5 mg", "made": "2023-01-15"}]
    (found,) = likewise.match(
        rows,
        [{"item": "Levothyroxine 50 mg", "made": "27 mars 2024"}],
        columns=list(rows[0]),
        explain=True,
        review={"confidence": 0},
    )
    assert "the same date, written differently" in found["_For"] and "“50 mg” is not “50 mcg”" in found["_Against"]


def test_a_blank_column_and_one_that_is_left_out_give_the_same_answer():
    fake = Faker()
    fake.seed_instance(3)
    rows = [{"name": fake.name(), "city": fake.state(), "email": fake.email()} for _ in range(400)]
    index = likewise.Index(rows, columns=[{"name": "name", "weight": 3}, "city", "email"])
    for on in (["email"], ["name"], ["city"], ["name", "city"]):
        asked = [
            {name: row[name][at % 2 :] if name in on else None for name in row} for at, row in enumerate(rows[:60])
        ]
        blank, left_out = (
            [(row["_Key"], row["_Decision"], row["_Confidence"]) for row in index.fuzzy_lookup(asked, **options)]
            for options in ({}, {"on": on})
        )
        assert blank == left_out
        assert on != ["email"] or {decision for _, decision, _ in blank[::2]} == {"match"}
