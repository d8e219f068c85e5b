import compileall
import itertools
import subprocess
import sys
from contextlib import ExitStack

import pytest
from databases import Followed, Session
from servers import ROOT, environment, serve

from scripts import databases

PEOPLE = [
    {"id": 1, "name": "John Sward", "city": "Redmond", "email": "john@example.com"},
    {"id": 2, "name": "Priya Natarajan", "city": "Portland", "email": "priya@example.com"},
    {"id": 3, "name": "Matthew Harris", "city": "Burlington", "email": "family@example.com"},
    {"id": 4, "name": "Zoë Müller", "city": "Köln", "email": "family@example.com"},
]
_numbers = itertools.count()


def pytest_sessionstart(session):
    """With PYTHONDONTWRITEBYTECODE, as in many containers, each server would compile the source again."""
    for folder in ("app", "indexes"):
        compileall.compile_dir(ROOT / folder, quiet=2)
    if getattr(session.config.option, "numprocesses", None):
        # Or each of the processes that run tests would compile the kernels.
        code = "from likewise_engine.warm_up import compile_for; compile_for()"
        subprocess.run([sys.executable, "-c", code], env=environment(), check=True)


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


@pytest.fixture(scope="session")
def following(tmp_path_factory, postgres, mariadb):
    """A server with a connection to each kind of database, named after it. `following.urls` has them."""
    folder = tmp_path_factory.mktemp("following")
    urls = {"postgresql": postgres.url(), "mysql": mariadb.url("shop"), "sqlite": f"sqlite:///{folder}/shop.db"}
    with Session(urls["sqlite"]) as sql:
        sql("PRAGMA journal_mode = WAL")
    with Session(urls["postgresql"]) as sql:
        sql(f"CREATE ROLE reader LOGIN PASSWORD '{databases.PASSWORD}'", "CREATE ROLE writer")
    queries = """queries.active = "select id, name, '50%:x' as note from queried where name like 'A%'; "
    queries.leaky = "select id, name::int as name from queried"
    """
    (folder / "likewise.toml").write_text(f"""
    [connections.postgresql]
    url = "{urls["postgresql"]}"
    {queries}
    [connections.mysql]
    url = "{urls["mysql"]}"
    {queries}
    [connections.sqlite]
    url = "sqlite:///shop.db"
    {queries}
    [connections]
    reader.url = "{postgres.url(user="reader")}"
    listed = {{url = "{postgres.url()}", tables = ["listed.dim_*", "dim_*"]}}
    stranger.url = "{postgres.url(user="stranger")}"
    lost.url = "sqlite:///lost.db"
    exotic.url = "nosuchkind://me:{databases.PASSWORD}@127.0.0.1/shop"
    """)
    with serve(folder, "--config", folder / "likewise.toml") as running:
        running.urls, running.config = urls, folder / "likewise.toml"
        yield running
        assert not [
            secret for secret in (databases.PASSWORD, "Secret", "unexpected", "failed") if secret in running.log
        ]


@pytest.fixture
def table(following, name):
    """Makes a table of three rows, and gives the index over it, which is still to be defined."""
    with ExitStack() as stack:

        def make(dialect="postgresql", columns="id int PRIMARY KEY, name text", after=""):
            sql, table = stack.enter_context(Session(following.urls[dialect])), name.replace("-", "_")
            stack.callback(following.delete, f"/v1/indexes/{name}")
            sql(f"CREATE TABLE {table} ({columns}) {after}")
            if not after:
                sql(f"INSERT INTO {table} (id, name) VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Cy')")
            return Followed(following, name, table, sql)

        yield make
