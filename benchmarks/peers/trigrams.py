"""PostgreSQL's `pg_trgm` with a GIN index, its default threshold and ample memory; one connection for each core."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import asyncpg

from benchmarks import figures
from benchmarks.figures import CORES, Measured, timed
from benchmarks.peers import Hit, Query, sampled
from benchmarks.workload import Workload
from scripts.databases import postgres

# The planner underrates the cost of `%`, and would scan the table.
_SETTINGS = (
    "--shared_buffers=1GB",
    "--maintenance_work_mem=1GB",
    "--work_mem=256MB",
    "--jit=off",
    "--enable_seqscan=off",
)
_BEST = "SELECT id, similarity(text, $1) AS score FROM reference WHERE text % $1 ORDER BY score DESC LIMIT 1"


def measure(workload: Workload, scratch: Path, seconds: float) -> Measured:
    rows = [(key, text) for key, (text, _) in zip(workload.keys, workload.texts(workload.table), strict=True)]
    with postgres(*_SETTINGS) as server, asyncio.Runner() as runner:
        pool = runner.run(_connect(server.url()))
        try:
            _, building = timed(lambda: runner.run(_build(pool, rows)))
            found = sampled(workload, lambda queries: runner.run(_search(pool, queries)), seconds)
        finally:
            pool.terminate()
    found.figures[figures.BUILD] = building
    return found


async def _connect(url: str) -> asyncpg.Pool:
    return await asyncpg.create_pool(url, min_size=CORES, max_size=CORES)


async def _build(pool: asyncpg.Pool, rows: list[tuple[str, str]]) -> None:
    await pool.execute("CREATE EXTENSION pg_trgm; CREATE UNLOGGED TABLE reference (id text, text text)")
    await pool.copy_records_to_table("reference", records=rows)
    await pool.execute("CREATE INDEX ON reference USING gin (text gin_trgm_ops); ANALYZE reference")


async def _search(pool: asyncpg.Pool, queries: Sequence[Query]) -> list[Hit]:
    found = await asyncio.gather(*(pool.fetchrow(_BEST, text) for text, _ in queries))
    return [(row["id"], row["score"]) if row else (None, 0) for row in found]
