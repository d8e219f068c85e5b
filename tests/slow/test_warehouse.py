"""Loads beside dbt, and under kills at every stored change. Run by `python3 scripts/run.py loads`."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from databases import Session
from servers import ROOT, SOURCES, environment, serve
from warehouses import Dimension, Model, connections, nights

from benchmarks.peers.snapshot import Snapshot
from scripts.databases import PASSWORD
from scripts.dbt import QUIET, dbt_program


def test_many_nights_leave_what_dbt_snapshot_makes(postgres, tmp_path):
    """A snapshot knows no overwriting, no inferred member and no invalid row."""
    with serve(tmp_path, **connections({"postgresql": postgres.url()})) as server, Session(postgres.url()) as sql:
        dimension, model = Dimension(server, "dim_plain", sql), Model()
        snapshot = Snapshot(tmp_path / "dbt", postgres, "snapshot", "dim_plain_feed", "number", ["street"])
        for day, feed, _ in nights(3, 8, size=200, plain=True):
            assert dimension.merge(dimension.stage(feed), day) == model.merge(feed, day)
            snapshot.take(day)
            ours = sql("SELECT number, email, street, valid_from, valid_to FROM dim_plain")
            theirs = sql("SELECT number, email, street, dbt_valid_from::date, dbt_valid_to::date FROM snapshot")
            assert Counter(ours) == Counter(theirs)
        assert Counter(dimension.by_key().values()) == model.versions() and len(ours) > 300


@pytest.mark.parametrize("dialect", [None, "postgresql", "sqlite", "mysql"])
def test_many_nights_with_kills(postgres, mariadb, tmp_path, dialect):
    """Every other night, one of its two runs is killed, each time a stored change later, and then sent again."""
    (tmp_path / "dw.db").touch()
    urls = {"postgresql": postgres.url(), "mysql": mariadb.url("shop"), "sqlite": f"sqlite:///{tmp_path}/dw.db"}
    counter, model, kills = tmp_path / "kill-after", Model(), 0
    killer = {"KILL_AFTER": str(counter), "PYTHONPATH": os.pathsep.join([str(ROOT / "tests/killer"), SOURCES])}
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:

        def start():
            return stack.enter_context(serve(tmp_path, **connections(urls), **killer))

        def through_a_kill(changes, run):
            """It is sent twice at once. Whatever the kill leaves is the state before it or after it."""
            nonlocal kills
            before = dimension.by_key()
            if changes is not None:
                counter.write_text(str(changes))
            errors = [each.exception() for each in [pool.submit(run) for _ in range(2)]]
            counter.unlink(missing_ok=True)
            assert all(error is None or isinstance(error, httpx.TransportError) for error in errors)
            if changes is not None:
                kills += any(errors)
                dimension.server.process.kill()
                dimension.server.process.wait()
                dimension.server = start()
            left, answer = dimension.by_key(), run()
            assert left in (before, dimension.by_key())
            return answer

        dimension = Dimension(start(), "dim_killed", dialect and stack.enter_context(Session(urls[dialect])))
        for night, (day, feed, sold) in enumerate(nights(29, 24)):
            body, changes = dimension.stage(feed), [None, None]
            changes[night // 2 % 2] = night // 4 + 1 if night % 2 else None
            retry = {"headers": {"Idempotency-Key": day}}
            through_a_kill(changes[0], partial(dimension.merge, body, day, **retry))
            model.merge(feed, day)
            keys = through_a_kill(changes[1], partial(dimension.sell, sold, day))
            for number in sold:
                model.infer(number)
            dimension.check(model, sold, keys, day)
    assert kills >= 6


def test_the_dbt_recipe(postgres, tmp_path):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    login = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": "postgres", "PGPASSWORD": PASSWORD}
    with serve(tmp_path, **connections({"dw": postgres.url()})) as server, Session(postgres.url()) as sql:
        path = os.pathsep.join([os.environ["PATH"], str(dbt_program().parent)])
        variables = environment(URL=str(server.base_url), no_proxy="127.0.0.1", PATH=path, PGDATABASE="postgres")
        for key, city in ((1, "Portland"), (3, "Savannah")):
            seed = examples / "dbt/seeds/raw_customers.csv"
            seed.write_text(seed.read_text().replace("Portland", city))
            subprocess.run([examples / "dbt/run.sh"], env=variables | login | QUIET, check=True)
            assert sql("SELECT * FROM current_customers WHERE number = 'C1'") == [(key, "C1", "Priya Natarajan", city)]


def test_the_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.warehouse", "--members", "1000", "--facts", "1000", "--runs", "1"]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    figures = dict(line.strip("| ").split(" | ") for line in output.stdout.splitlines()[2:])
    assert (figures["Versions in which the two differ"], figures["Both write the same facts"]) == ("0", "yes")
