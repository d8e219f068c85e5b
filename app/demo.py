"""The demo's invented customers."""

import random

import msgspec

from app import pushed
from app.catalog import Catalog
from app.formats.json_reader import JsonRows
from app.limits import Limits
from app.options import IndexDefinition, Replace, parse_options

_FIRST_NAMES = """Aaliyah Andrew Anika Benjamin Camille Carlos Charlotte Daniel Dmitri Elena Emeka Fatima Gabriel Grace
Hannah Hiroshi Ingrid Isaac Jasmine Katherine Liam Lucía Margaret Mateo Mei Michael Nadia Noah Olivia Omar Patrick
Rebecca Robert Samuel Sofia Thomas Valentina William Yusuf Zoë""".split()  # noqa: SIM905
_LAST_NAMES = """Abbott Adeyemi Alvarez Bergström Brennan Castillo Chen Dubois Eriksen Fairbanks Fischer Gallagher Gupta
Haddad Holloway Ivanov Jensen Kaplan Kim Kowalski Lindqvist MacLeod Moreau Müller Nakamura Nguyen Novak O'Connor Okafor
Patel Quinn Ramirez Rossi Santos Schneider Tanaka Thornton Underwood Vasquez Whitfield Yilmaz Zimmer""".split()  # noqa: SIM905
_STREETS = """Alder Aspen Birch Canal Cedar Chestnut Dogwood Foundry Garnet Harbor Heron Juniper Lantern Magnolia Meadow
Orchard Pioneer Quarry Ridge Sycamore Tamarack Willow""".split()  # noqa: SIM905
_WAYS = ("Street", "Avenue", "Road", "Lane", "Drive", "Court")
_TOWNS = (
    ("Redmond", "98052"),
    ("Portland", "97205"),
    ("Boulder", "80302"),
    ("Madison", "53703"),
    ("Burlington", "05401"),
    ("Santa Fe", "87501"),
    ("Savannah", "31401"),
    ("Ann Arbor", "48104"),
    ("Providence", "02903"),
    ("Saint Paul", "55102"),
)
_IN_THE_DOCS = (
    ("John Sward", "12 Larkspur Street", "Redmond", "98052"),
    ("Priya Natarajan", "480 Kestrel Avenue", "Portland", "97205"),
    ("Matthew Harris", "7 Millrace Lane", "Burlington", "05401"),
    ("Elizabeth Okonkwo", "2215 Bluebell Road", "Savannah", "31401"),
)
_CUSTOMERS = 1000


def customers() -> list[dict[str, object]]:
    draw = random.Random(1)
    names = draw.sample([f"{first} {last}" for first in _FIRST_NAMES for last in _LAST_NAMES], _CUSTOMERS)
    people = [
        (name, f"{draw.randint(1, 2999)} {draw.choice(_STREETS)} {draw.choice(_WAYS)}", *draw.choice(_TOWNS))
        for name in names
    ]
    people[: len(_IN_THE_DOCS)] = _IN_THE_DOCS
    return [
        {"id": key, "name": name, "street": street, "city": city, "zip": code}
        for key, (name, street, city, code) in enumerate(people, 1)
    ]


def load_demo(catalog: Catalog, limits: Limits) -> None:
    definition = IndexDefinition.model_validate({"key": "id", "columns": ["name", "street", "city", "zip"]})
    pushed.define(catalog, "customers", definition, limits)
    rows = JsonRows(msgspec.Raw(msgspec.json.encode(customers())), limits, "rows")
    pushed.write(catalog, "customers", rows, parse_options(Replace), limits)
