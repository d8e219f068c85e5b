"""The demo's invented customers: once as pushed rows, and once as a live table."""

import logging
import random
import sqlite3
from contextlib import closing

import msgspec
from pydantic import SecretStr
from sqlalchemy import URL

from likewise.catalog import pushed_rows
from likewise.catalog.catalog import Catalog
from likewise.config.connections import ConnectionSettings
from likewise.formats.json_reader import JsonRows
from likewise.limits.caps import Limits
from likewise.options import IndexDefinition, Replace, parse_options
from likewise.service.definitions import Definitions
from likewise.sources.registry import Sources

log = logging.getLogger("likewise")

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
_SHOP = "shop.db"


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


def connect_demo(catalog: Catalog, sources: Sources) -> None:
    url = URL.create("sqlite", database=str(catalog.directory.path / _SHOP)).render_as_string()
    sources.databases.add("demo", ConnectionSettings(url=SecretStr(url), write=True))


def load_demo(catalog: Catalog, definitions: Definitions, limits: Limits) -> None:
    """The first of the workers does it."""
    with catalog.directory.alone("demo"):
        if not (catalog.directory.path / _SHOP).exists():
            _load(catalog, definitions, limits)


def _load(catalog: Catalog, definitions: Definitions, limits: Limits) -> None:
    people, columns = customers(), ["name", "street", "city", "zip"]
    definitions.define("customers", parse_options(IndexDefinition, values={"key": "id", "columns": columns}))
    rows = JsonRows(msgspec.Raw(msgspec.json.encode(people)), limits, "rows")
    pushed_rows.write(catalog, "customers", rows, parse_options(Replace), limits)

    file = catalog.directory.path / _SHOP
    with closing(sqlite3.connect(file)) as shop, shop:
        shop.execute("PRAGMA journal_mode = WAL")
        shop.execute("CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, street TEXT, city TEXT, zip TEXT)")
        shop.executemany("INSERT INTO customers VALUES (:id, :name, :street, :city, :zip)", people)
    source = {"connection": "demo", "table": "customers", "sync": "triggers"}
    definitions.define("live_customers", parse_options(IndexDefinition, values={"columns": columns, "source": source}))
    log.info("The index 'live_customers' follows the table customers in the SQLite file %s", file)
