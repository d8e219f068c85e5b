"""What holds for every grouping."""

import random
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from faker import Faker

from likewise_engine.definition import Comparison
from likewise_engine.grouping.constraints import Contradiction
from likewise_engine.grouping.group import group
from likewise_engine.tables.table import Table

from .samples import dirty, grouped, named, people, slip, word

THRESHOLDS = [None, 0.6, 0.8, 0.95]


def with_duplicates(size):
    rng = random.Random(size)
    rows = [row | {"truth": row["id"]} for row in people(rng, size)]
    for at, row in enumerate(rng.choices(rows[: size // 3], k=size // 2)):
        rows.append(row | {"id": size + at, "name": rng.choice([slip(rng, row["name"]), row["name"].upper()])})
    return rows


@pytest.mark.parametrize("least", THRESHOLDS)
@pytest.mark.parametrize("size", [12, 600])
def test_groups_are_stars_whatever_the_order_of_the_rows(size, least):
    rows = with_duplicates(size)
    groups = grouped(rows, min_similarity=least)
    assert grouped(random.Random(1).sample(rows, len(rows)), min_similarity=least) == groups
    for leader, score in groups.values():
        assert groups[leader] == (leader, 1) and (least or 0) <= score <= 1


@pytest.mark.parametrize("least", [None, 0.8, 0.9])
def test_obvious_duplicates_are_together_and_strangers_apart(least):
    rows = with_duplicates(600)
    groups = grouped(rows, min_similarity=least)
    assert sum(groups[row["id"]][0] == groups[row["truth"]][0] for row in rows[600:]) >= 0.97 * 300
    assert sum(rows[groups[row["id"]][0]]["truth"] == row["truth"] for row in rows) >= 0.97 * 900


def test_a_threshold_of_one_groups_equal_rows():
    rows = with_duplicates(600)
    groups, texts = (
        grouped(rows, min_similarity=1.0),
        [(row["name"].lower(), row["street"], row["city"]) for row in rows],
    )
    assert all(texts[leader] == texts[key] for key, (leader, _) in groups.items())
    assert len({leader for leader, _ in groups.values()}) == len(set(texts))


@pytest.mark.parametrize("least", [None, 0.8])
def test_many_variants_of_one_row_are_one_group(least):
    rng = random.Random(1)
    rows = people(rng, 300)
    rows += [rows[0] | {"id": 300 + at, "name": slip(rng, rows[0]["name"])} for at in range(200)]
    groups = grouped(rows, min_similarity=least)
    assert Counter(groups[key][0] for key in range(300, 500)).most_common(1)[0][1] >= 190


@pytest.mark.parametrize("least", THRESHOLDS)
def test_a_group_agrees_in_its_exact_columns(least):
    rng = random.Random(1)
    rows = [row | {"zone": rng.choice(["a", "a", "b", None])} for row in with_duplicates(300)]
    groups = grouped(rows, ["name", "street", {"name": "zone", "match": "exact"}], least)
    members = [(key, leader) for key, (leader, _) in groups.items() if key != leader]
    assert len(members) > 20
    assert all(rows[key]["zone"] == rows[leader]["zone"] is not None for key, leader in members)


@pytest.mark.parametrize("least", [*THRESHOLDS, 0])
def test_blank_rows_stay_alone(least):
    groups = grouped(named(None, None, "", " ", "-", "-", "Odile Wrexham", "ODILE WREXHAM"), ["name"], least)
    assert [groups[key][0] for key in range(6)] == list(range(6))
    assert groups[6] == groups[7]
    assert grouped([], ["name"], least) == {}


def essays(width):
    """The groups of ten rows of random words, and of a copy of the first with one slip."""
    rng, columns = random.Random(1), [f"c{at}" for at in range(width)]
    rows = [{"id": at} | {name: " ".join(word(rng) for _ in range(50)) for name in columns} for at in range(10)]
    rows.append(rows[0] | {"id": 10, "c0": slip(rng, rows[0]["c0"])})
    return grouped(rows, columns)


@pytest.mark.parametrize("width", [16, 60])
def test_rows_of_many_long_columns_are_not_grouped_by_chance(width):
    groups = essays(width)
    assert len({groups[key][0] for key in range(10)}) == 10


def test_a_row_of_many_long_columns_joins_its_copy_with_a_slip():
    groups = essays(16)
    assert groups[0][0] == groups[10][0]


def labels(rows, **options):
    comparison = Comparison(columns=["name", "street", "city"])
    return group(Table.from_rows(rows), comparison, **options)


def test_raising_accept_only_splits():
    rng = random.Random(2)
    rows = people(rng, 150)
    rows += [dirty(rng, row | {"name": slip(rng, row["name"])}) for row in rng.choices(rows[:40], k=200)]
    found = [labels(rows, accept=accept).representative for accept in (0.05, 0.3, 0.5, 0.8, 0.97, 0.9999)]
    for loose, strict in pairwise(found):
        assert (loose[strict] == loose).all()
    assert len(set(found[0])) < len(set(found[-1]))


@pytest.mark.parametrize("least", [None, 0.8])
def test_together_and_apart_hold_whatever_the_scores(least):
    rng, rows = random.Random(3), with_duplicates(60)
    rows += rows[:3] * 2
    plain = labels(rows, min_similarity=least).representative
    for _ in range(20):
        named = rng.sample(range(len(rows)), 9)
        together, apart = [named[:2], named[2:5]], [named[4:], [0, 90, 93]]
        try:
            found = labels(rows, min_similarity=least, together=together, apart=apart)
        except Contradiction:
            assert any(len({0, 90, 93} & set(listed)) > 1 for listed in together)
            continue
        leaders = found.representative
        assert [len(set(leaders[listed])) for listed in together + apart] == [1, 1, 5, 3]
        assert (leaders[leaders] == leaders).all() and (found.confidence[named[:5]] == 1).all()
        untouched = ~np.isin(plain, plain[[*named, 0]])
        assert (leaders[untouched] == plain[untouched]).all()


def test_identical_rows_with_a_blank_stay_together_among_many_clean_ones():
    rows = people(random.Random(4), 20_000)
    sparse = [row | {"street": None} for row in rows[:100]]
    leaders = labels(rows[100:] + sparse + sparse).representative
    assert (leaders[-100:] == leaders[-200:-100]).all()


def wrongly_merged(rows, columns):
    groups = grouped(rows, columns)
    return sum(rows[leader]["truth"] != rows[key]["truth"] for key, (leader, _) in groups.items())


def with_copies(rng, rows, count):
    """The first rows are there a second time, with a slip in the name."""
    rows = [row | {"truth": at} for at, row in enumerate(rows)]
    rows += [row | {"name": slip(rng, row["name"])} for row in rows[:count]]
    return [row | {"id": at} for at, row in enumerate(rows)]


def test_things_of_one_owner_do_not_become_one_group():
    rng = random.Random(1)
    owners = [f"{word(rng)} {word(rng, 2)} Power and Light Company" for _ in range(12)]
    sorts = "Solar Energy Center", "Wind Farm", "Generating Station", "", ""
    rows = [{"name": f"{word(rng)} {rng.choice(sorts)}", "owner": rng.choice(owners)} for _ in range(600)]
    assert wrongly_merged(with_copies(rng, rows, 200), ("name", "owner")) <= 6


def test_shops_under_one_roof_stay_apart():
    rng = random.Random(2)
    malls = [
        {
            "street": f"{rng.randint(1, 99)} {word(rng)} Drive",
            "postcode": f"EH{10 + at} {at % 9}{word(rng, 1).upper()}",
            "latitude": f"{55.9 + at / 500:.5f}",
            "longitude": f"{-3.1 - at / 400:.5f}",
        }
        for at in range(40)
    ]
    rows = [{"name": f"{word(rng)} {word(rng, 2)}"} | rng.choice(malls) for _ in range(300)]
    assert wrongly_merged(with_copies(rng, rows, 150), tuple(rows[0])) <= 3


def test_housemates_of_one_first_name_stay_apart_where_no_duplicate_changes_its_surname():
    rng, fake = random.Random(3), Faker("en_US")
    fake.seed_instance(3)
    rows = [row | {"name": f"{fake.first_name()} {fake.last_name()}"} for row in people(rng, 3000)]
    rows += [row | {"name": f"{row['name'].split()[0]} {word(rng)}"} for row in rows[-60:]]
    assert wrongly_merged(with_copies(rng, rows, 300), ("name", "street", "city")) <= 6


def test_two_garbled_copies_both_join_the_row_that_is_well_written():
    home = {"street": "14 Alder Grove Road", "city": "Leeds"}
    names = "Margaret Whitfield", "Peggy Whitfeild", "M. Whitfielld"
    rows = with_duplicates(600)
    groups = grouped(rows + [{"id": -1 - at, "name": name} | home for at, name in enumerate(names)])
    assert groups[-1][0] == groups[-2][0] == groups[-3][0]


@pytest.mark.parametrize("columns", [("name", "vendor"), ("name", "vendor", "mail"), ("invoice", "vendor", "day")])
def test_a_vendor_does_not_make_its_articles_or_invoices_one(columns):
    rng, rows = random.Random(4), []
    for _ in range(120):
        vendor, sort, number = word(rng), rng.choice(["Wing nut", "Hose clip", "Door hinge"]), rng.randrange(10**5)
        sizes = rng.sample(list(product(["zinc", "copper", "grey"], [3, 5, 9, 14], [25, 35, 60])), 5)
        rows += [
            {
                "name": f"{sort} {stuff} {width} x {length} mm",
                "vendor": f"{vendor} Supplies Ltd",
                "mail": f"orders@{vendor.lower()}.example",
                "invoice": f"RE-{100_000 + number + at}",
                "day": f"2026-0{at + 1}-15",
            }
            for at, (stuff, width, length) in enumerate(sizes)
        ]
    assert wrongly_merged(with_copies(rng, rows, 60), columns) <= 6


def test_relatives_stay_apart_when_each_has_many_copies():
    rng, rows = random.Random(5), []
    for home in people(rng, 25):
        family = rng.choice(["Bakker", "Visser", "Mulder", "Dekker", "Jansen"])
        for given in rng.sample(["Joost", "Femke", "Anouk", "Wouter", "Maarten", "Sanne", "Ruben", "Eline"], 3):
            row = home | {"name": f"{given} {family}", "truth": len(rows)}
            rows += [row, *(row | {name: slip(rng, row[name])} for name in rng.choices(["street", "city"], k=15))]
    assert not wrongly_merged([row | {"id": at} for at, row in enumerate(rows)], ("name", "street", "city"))


@pytest.mark.parametrize("names", [("Lily", "Emily"), ("Ella", "Stella")])
def test_usual_first_names_two_slips_apart_are_two_people(names):
    home = {"street": "14 Alder Grove Road", "city": "Leeds"}
    rows = [{"id": at, "name": f"{name} Whitfield"} | home for at, name in enumerate(names)]
    assert grouped(rows) == {0: (0, 1), 1: (1, 1)}
