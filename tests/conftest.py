import itertools

import pytest
from databases import Session
from servers import serve

from scripts import databases

PEOPLE = [
    {"id": 1, "name": "John Sward", "city": "Redmond", "email": "john@example.com"},
    {"id": 2, "name": "Priya Natarajan", "city": "Portland", "email": "priya@example.com"},
    {"id": 3, "name": "Matthew Harris", "city": "Burlington", "email": "family@example.com"},
    {"id": 4, "name": "Zoë Müller", "city": "Köln", "email": "family@example.com"},
]
_numbers = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings for every test that needs no other. Each test names its own indexes."""
    with serve(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def name():
    """An index name that no other test uses."""
    return f"index-{next(_numbers)}"


@pytest.fixture(scope="session")
def people(server):
    """The path of an index that tests only read."""
    return server.load("people", PEOPLE, key="id", columns=["name", "city"])


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server that no test may stop. `postgres.url()` leads to it, and `Session(url)` runs SQL."""
    with databases.postgres("--fsync=off", "--wal_level=logical") as running:
        yield running


@pytest.fixture(scope="session")
def mariadb():
    with databases.mariadb() as running:
        with Session(running.url()) as sql:
            sql("CREATE DATABASE shop")
        yield running
