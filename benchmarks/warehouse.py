"""Measure a warehouse load on PostgreSQL: a merge beside `dbt snapshot`, and facts beside COPY and plain lookups."""

import argparse
import asyncio
import io
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import asyncpg
import pyarrow as pa
import pyarrow.csv

from benchmarks.figures import timed
from benchmarks.peers.snapshot import Snapshot
from benchmarks.server import Server, serve
from likewise.formats.media import ARROW_STREAM
from scripts import databases

Line = tuple[str, str]

_TRACKED = ["name", "email", "street", "city"]
_VALID = {"from": "valid_from", "to": "valid_to", "current": "is_current"}
_CUSTOMERS = """
CREATE TABLE stage_customers AS SELECT 'C' || n AS number, initcap(translate(left(md5(n::text), 7) || ' ' ||
    left(md5((n % 50000)::text), 9), '0123456789', 'ghilmnorst')) AS name, 'c' || n || '@example.com' AS email,
    n % 900 + 1 || ' Street ' || n % 7919 AS street, 'City ' || n % 2003 AS city FROM generate_series(1, {members}) n;
CREATE TABLE dim_customer (sk int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, number text NOT NULL, name text, email text,
    street text, city text, valid_from timestamp, valid_to timestamp, is_current boolean)
"""
_SALES = """
CREATE TABLE dim_product AS SELECT n AS sk, 'P' || n AS code FROM generate_series(1, 20000) n;
CREATE TABLE dim_date AS SELECT n AS sk, date '2023-12-31' + n AS day FROM generate_series(1, 3660) n;
CREATE TABLE stage_sales AS SELECT n AS line, date '2024-01-01' + (random() * 9)::int AS ordered,
    'P' || 1 + (random() * 19999)::int AS product, 'C' || 1 + (random() * ({members} - 1))::int AS customer,
    1 + n % 9 AS quantity, (random() * 999)::numeric(10, 2) AS amount FROM generate_series(1, {facts}) n;
CREATE TABLE fct_sales (line int, date_sk int, product_sk int, customer_sk int, quantity int, amount numeric(10, 2))
"""
_LOOKUPS: dict[str, dict[str, Any]] = {
    "date": {"on": ["day"], "map": {"ordered": "day"}},
    "product": {"on": ["code"], "map": {"product": "code"}},
    "customer": {"on": ["number"], "map": {"customer": "number"}, "between": {"ordered": ["valid_from", "valid_to"]}},
}


@dataclass
class _Warehouse:
    postgres: databases.Postgres
    server: Server

    def on_database(self, work: Callable[[Any], Awaitable[Any]]) -> Any:
        async def connected() -> Any:
            connection = await asyncpg.connect(self.postgres.url())
            try:
                return await work(connection)
            finally:
                await connection.close()

        return asyncio.run(connected())

    def sql(self, *statements: str) -> None:
        for statement in statements:
            self.on_database(lambda connection, statement=statement: connection.execute(statement))  # type: ignore[misc]

    def value(self, query: str) -> Any:
        return self.on_database(lambda connection: connection.fetchval(query))

    def call(self, method: str, path: str, body: object) -> Any:
        self.server.reconnect()
        return json.loads(self.server.call(method, f"/v1/{path}", json.dumps(body).encode()))

    def follow(self, table: str, **definition: object) -> None:
        source = {"connection": "dw", "table": table, "sync": "triggers"}
        self.call("PUT", f"indexes/{table}", {"key": "sk", "source": source, **definition})

    def settle(self) -> None:
        """Leave nothing for the background to do while something else is timed."""
        self.sql("VACUUM ANALYZE", "CHECKPOINT")
        while self.server.process.cpu_percent(0.5) > 10:
            pass


def _merges(warehouse: _Warehouse, members: int, runs: int, scratch: Path) -> Iterator[Line]:
    warehouse.sql(_CUSTOMERS.format(members=members))
    warehouse.follow("dim_customer", columns=["name", "street", "city"], include=["number", "email", *_VALID.values()])
    merge = {"index": "dim_customer", "on": ["number"], "history": _TRACKED, "valid": _VALID, "missing": "expire"}
    pipeline = {"input": {"connection": "dw", "table": "stage_customers"}, "steps": [{"merge": merge}]}
    warehouse.call("PUT", "pipelines/customers", pipeline)
    snapshot = Snapshot(scratch / "dbt", warehouse.postgres, "snapshot", "stage_customers", "number", _TRACKED)
    nights = []
    for night in range(runs + 1):
        if night:
            moved = f"abs(hashtext(number)) % 50 = {night}"
            warehouse.sql(f"UPDATE stage_customers SET street = street || 'a' WHERE {moved}")
        as_of = f"2024-01-{night + 1:02}"
        warehouse.settle()
        answer, own = timed(partial(warehouse.call, "POST", "pipelines/customers/run", {"as_of": as_of}))
        warehouse.settle()
        nights.append((own, *timed(partial(snapshot.take, as_of))))
    columns = f"SELECT number, {', '.join(_TRACKED)}"
    ours, theirs = (
        f"{columns}, valid_from, valid_to FROM dim_customer",
        f"{columns}, dbt_valid_from, dbt_valid_to FROM snapshot",
    )
    unequal = warehouse.value(
        f"SELECT count(*) FROM (({ours} EXCEPT ALL {theirs}) UNION ({theirs} EXCEPT ALL {ours})) d"
    )
    own, inner, whole = (statistics.median(each) for each in zip(*nights[1:], strict=True))
    yield f"The first merge of {members:,} members, with the index's build", f"{nights[0][0]:.2f} s"
    yield "The first dbt snapshot", f"{nights[0][2]:.2f} s"
    yield f"A merge in which {answer['outcomes']['changed']:,} have changed", f"{own:.2f} s"
    yield "dbt snapshot", f"{whole:.2f} s, {whole / own:.1f} times as long"
    yield "The same without dbt's start", f"{inner:.2f} s, {inner / own:.1f} times as long"
    yield "Versions in which the two differ", f"{unequal:,}"


def _plainly(warehouse: _Warehouse) -> tuple[float, float, float]:
    """The seconds of COPY out, three lookups in their quickest format, and COPY in. Nothing between them counts."""
    staged, keyed = io.BytesIO(), io.BytesIO()

    async def receive(data: bytes) -> None:
        staged.write(data)

    copy_out = {"output": receive, "format": "csv", "header": True}
    _, reading = timed(lambda: warehouse.on_database(lambda on: on.copy_from_table("stage_sales", **copy_out)))
    rows, lookups = pyarrow.csv.read_csv(pa.BufferReader(staged.getvalue())), 0.0
    facts = rows.select(["line", "quantity", "amount"])
    for name, options in _LOOKUPS.items():
        asked, body = rows.select([*options["map"], *options.get("between", ())]), io.BytesIO()
        with pa.ipc.new_stream(body, asked.schema) as writer:
            writer.write_table(asked)
        path = f"/v1/indexes/dim_{name}/lookup?{urlencode({name: json.dumps(each) for name, each in options.items()})}"
        warehouse.server.reconnect()
        answer, seconds = timed(partial(warehouse.server.call, "POST", path, body.getvalue(), ARROW_STREAM))
        facts, lookups = (
            facts.append_column(f"{name}_sk", pa.ipc.open_stream(answer).read_all()["_Key"]),
            lookups + seconds,
        )
    pyarrow.csv.write_csv(facts, keyed)
    keyed.seek(0)
    copy_in = {"source": keyed, "columns": facts.column_names, "format": "csv", "header": True}
    return (
        reading,
        lookups,
        timed(lambda: warehouse.on_database(lambda on: on.copy_to_table("fct_sales", **copy_in)))[1],
    )


def _facts(warehouse: _Warehouse, members: int, facts: int, runs: int) -> Iterator[Line]:
    warehouse.sql(_SALES.format(members=members, facts=facts))
    warehouse.follow("dim_date", columns=["day"])
    warehouse.follow("dim_product", columns=["code"])
    for name, options in _LOOKUPS.items():
        warehouse.call("PUT", f"pipelines/{name}", {"steps": [{"lookup": {"index": f"dim_{name}", **options}}]})
    pipeline = {
        "input": {"connection": "dw", "table": "stage_sales"},
        "steps": [{"attach": {"pipeline": name, "as": f"{name}_sk"}} for name in _LOOKUPS],
        "outputs": [{"connection": "dw", "table": "fct_sales", "only": ["new"], "mode": "append"}],
    }
    warehouse.call("PUT", "pipelines/sales", pipeline)
    digest, digests, times = "SELECT sum(hashtext(f::text)) FROM fct_sales f", set(), []
    # The first round, which prepares the joins, is left out.
    for _ in range(runs + 1):
        measured: list[float] = []
        for way in (
            partial(_plainly, warehouse),
            lambda: timed(partial(warehouse.call, "POST", "pipelines/sales/run", {}))[1:],
        ):
            warehouse.sql("TRUNCATE fct_sales")
            warehouse.settle()
            measured += way()
            digests.add(warehouse.value(digest))
        times.append(measured)
    *parts, own = (statistics.median(each) for each in zip(*times[1:], strict=True))
    yield f"{facts:,} facts: COPY out + three plain lookups + COPY in", f"{' + '.join(f'{s:.2f}' for s in parts)} s"
    yield "The same in one run", f"{own:.2f} s, {own / sum(parts):.2f} times as long"
    yield "Both write the same facts", "yes" if len(digests) == 1 else "no"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.warehouse", description=__doc__)
    for flag, default, text in (
        ("--members", 1_000_000, "rows of the dimension, of which 2%% change each night"),
        ("--facts", 2_000_000, "rows that get three keys; 0 for none"),
        ("--runs", 3, "how often each is measured, up to 9; the median counts"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{text} (default: %(default)s)")
    args = parser.parse_args()
    print(f"Measuring on {os.cpu_count()} cores", file=sys.stderr)
    print("| What | Figure |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder, databases.postgres("--max_wal_size=8GB") as postgres:
        scratch = Path(folder)
        (settings := scratch / "likewise.toml").write_text(
            f'[connections.dw]\nurl = "{postgres.url()}"\nwrite = true\nchange = ["dim_*"]'
        )
        with serve("likewise", "serve", "--data-dir", str(scratch / "data"), "--config", str(settings)) as server:
            warehouse = _Warehouse(postgres, server)
            facts = _facts(warehouse, args.members, args.facts, args.runs) if args.facts else ()
            for label, value in chain(_merges(warehouse, args.members, args.runs, scratch), facts):
                print(f"| {label} | {value} |", flush=True)


if __name__ == "__main__":
    main()
